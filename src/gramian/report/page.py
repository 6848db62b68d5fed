"""One self-contained web page about a fit."""

import base64
import io
import os
import warnings
from typing import NamedTuple

import matplotlib.style

from gramian.io.atomic import atomic_write
from gramian.report.concerns import concerns
from gramian.report.markup import render
from gramian.report.plots import Plot, available
from gramian.report.results import Results

_INK = "#1c2530"
_STYLE = {
    # Text stays text, so that the browser finds a font for any alphabet.
    "svg.fonttype": "none",
    "svg.hashsalt": "gramian",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": _INK,
    "axes.labelcolor": "#4a5563",
    "xtick.labelcolor": "#4a5563",
    "ytick.labelcolor": "#4a5563",
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str
    wide: bool


def write_report(results: Results, path: str | os.PathLike[str], title: str | None = None) -> None:
    """Write the page whole, or leave `path` as it was."""
    with atomic_write(path) as file:
        file.write(page(results, title).encode())


def page(results: Results, title: str | None = None) -> str:
    plots = available(results)
    coefficients = [plots.pop("coefficients")] if "coefficients" in plots else []
    tuning = [plots.pop(kind) for kind in ("cv", "path") if kind in plots]
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return render(
            "page.html",
            title=title,
            summary=results.summary,
            concerns=concerns(results),
            has_rows=results.rows is not None,
            coefficients=_pictures(coefficients),
            tuning=_pictures(tuning),
            checks=_pictures(list(plots.values())),
        )


def _pictures(plots: list[Plot]) -> list[Picture]:
    """They go in pairs, and one left over takes the whole width."""
    return [_picture(plot, k % 2 == 0 and k == len(plots) - 1) for k, plot in enumerate(plots)]


def _picture(plot: Plot, wide: bool) -> Picture:
    figure = plot.draw()
    if wide:
        figure.set_figwidth(10)
    figure.savefig(image := io.BytesIO(), format="svg", dpi=180, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
    return Picture(figure.axes[0].get_title("left"), plot.caption, source, wide)
