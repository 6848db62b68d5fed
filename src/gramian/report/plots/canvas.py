"""Figures made without pyplot, their shared look, and scatter plots of any size."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from gramian.arrays import Array, Floats, Indices
from gramian.report.wording import shortened

BLUE, ORANGE, GREY = "#2f6fad", "#d9662b", "#8a939e"
COLOURS = (BLUE, ORANGE, "#2a9470", "#8e5fb5", "#c9a227", "#c94f7c", "#4fb0c6", "#7a5c43")
SIZE = (4.8, 3.5)
#: For text that holds a user's names, in which a dollar sign is not mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
DASHED: dict[str, Any] = {"linewidth": 1, "linestyle": (0, (4, 3))}
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8db4dc", BLUE, "#0d2742"])
_MOST_POINTS, _GRID = 5000, (150, 100)


class Sheet(Figure):
    """A figure that a notebook shows although pyplot has never heard of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def prepare(
    ax: Axes | None, title: str, x: str, y: str = "", size: tuple[float, float] = SIZE
) -> Axes:
    if ax is None:
        ax = Sheet(size, dpi=120, layout="constrained").add_subplot()
    ax.set_title(title, loc="left", fontsize=10.5, fontweight="bold", pad=9, **LITERAL)
    ax.set_xlabel(x, fontsize=9, **LITERAL)
    ax.set_ylabel(y, fontsize=9, **LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color("#b9c0c9")
    ax.tick_params(which="both", labelsize=8.5, color="#b9c0c9")
    for axis in (ax.xaxis, ax.yaxis):
        axis.get_offset_text().set_fontsize(8.5)
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    ax.grid(color=GREY, alpha=0.15, linewidth=0.7)
    ax.set_axisbelow(True)
    return ax


def figure_of(ax: Axes) -> Figure:
    return ax.figure.figure  # The second step leaves a subfigure.


def count_along_x(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))


def guide(ax: Axes, through: tuple[float, float], slope: float) -> None:
    """The line that a perfect result would follow."""
    if slope == 0:
        ax.axhline(through[1], color=GREY, **DASHED)
    else:
        ax.axline(through, slope=slope, color=GREY, **DASHED)


def legend(ax: Axes, handles: list[Any], labels: list[str], place: str | None = None) -> None:
    """At `place`, or else beside the axes."""
    style: dict[str, Any] = {"fontsize": 8, "edgecolor": "none", "handlelength": 1}
    style |= {"loc": place} if place else {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    # Labels come second, since Matplotlib hides any that start with an underscore.
    box = ax.legend(handles, [""] * len(handles), **style)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=shortened(label, 36), **LITERAL)


def scatter(ax: Axes, x: Array, y: Array) -> None:
    """Every row or, where there are many, one for each cell of a fine grid, shaded by its count."""
    finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[finite], y[finite]
    if len(x) <= _MOST_POINTS:
        size, opacity = (16, 0.65) if len(x) < 600 else (9, 0.4)
        ax.scatter(x, y, size, BLUE, alpha=opacity, linewidths=0, rasterized=len(x) > 600)
        return
    rows, counts = thin(x, y)
    shades = _DENSITY(np.log(counts) / np.log(max(counts[-1], 20)))
    ax.scatter(x[rows], y[rows], 11, shades, linewidths=0, rasterized=True)


def thin(x: Array, y: Array) -> tuple[Indices, Array]:
    """A row from each occupied cell, and the cell's count, fullest last. A lone row is kept."""
    cells = _steps(x, _GRID[0]) * (_GRID[1] + 1) + _steps(y, _GRID[1])
    counts = np.bincount(cells)
    rows = np.empty(len(counts), np.intp)
    rows[cells] = np.arange(len(cells))
    extremes = [x.argmin(), x.argmax(), y.argmin(), y.argmax()]
    rows[cells[extremes]] = extremes
    occupied = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    return rows[occupied], counts[occupied]


def _steps(values: Floats, count: int) -> Indices:
    return ((values - values.min()) / (np.ptp(values) or 1.0) * count).astype(np.intp)
