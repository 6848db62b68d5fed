"""Estimates and their intervals, a line for each."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from gramian.arrays import Floats
from gramian.report.plots import canvas
from gramian.report.plots.canvas import BLUE, GREY
from gramian.report.wording import shortened

_MOST_TERMS = 30
# Matplotlib's logarithmic axes overflow well before a double does.
_LARGEST_RATIO = 1e100


def plot_coefficients(table: pl.DataFrame, ratios: bool, ax: Axes | None = None) -> Figure:
    """A mark is hollow if its interval includes no effect: zero, or a ratio of one."""
    estimate, no_effect = pl.col("estimate"), float(ratios)
    if ratios:
        drawn = pl.col("estimate", "conf_low", "conf_high")
        table = table.with_columns(drawn.clip(1 / _LARGEST_RATIO, _LARGEST_RATIO))
    table, title = _strongest(
        table.filter(estimate.is_finite()), estimate.log() if ratios else estimate
    )
    values, low, high = (table[name].to_numpy() for name in ("estimate", "conf_low", "conf_high"))
    ax = canvas.prepare(ax, title, "Estimate", size=(6.4, 1.1 + 0.22 * max(len(table), 4)))
    if ratios:
        _scale_ratios(ax, np.concatenate([[1.0], values, low, high]))
    else:
        _scale_sizes(ax, abs(values[values != 0]))
    places = np.arange(len(table))
    ax.axvline(no_effect, color=GREY, **canvas.DASHED)
    ax.hlines(places, low, high, BLUE, linewidth=1.6, alpha=0.7)
    unsure = ((low <= no_effect) & (high >= no_effect)) | (values == no_effect)
    ax.scatter(values, places, 26, np.where(unsure, "white", BLUE), edgecolors=BLUE, zorder=3)
    names = [
        f"{row['class']}: {row['term']}" if "class" in row else row["term"]
        for row in table.iter_rows(named=True)
    ]
    ax.set_yticks(places, [shortened(name, 36) for name in names], **canvas.LITERAL)
    ax.set_ylim(max(len(table), 1) - 0.4, -0.6)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    return canvas.figure_of(ax)


def _strongest(table: pl.DataFrame, effect: pl.Expr) -> tuple[pl.DataFrame, str]:
    """As many rows as can be read, and a title that says which they are."""
    if len(table) <= _MOST_TERMS:
        return table, "Coefficients"
    tested = table["statistic"].is_finite().any()
    measure = table.select("statistic" if tested else effect).to_series().to_numpy()
    strength = np.nan_to_num(abs(measure))
    count = int(np.clip(np.count_nonzero(strength), 1, _MOST_TERMS))
    title = f"Coefficients: the {count} {'clearest' if tested else 'largest'} of {len(table):,}"
    return table[np.sort(np.argsort(-strength, kind="stable")[:count])], title


def _scale_sizes(ax: Axes, sizes: Floats) -> None:
    """Keep one large estimate from pressing the others against zero."""
    if len(sizes) and sizes.max() > 100 * (small := np.quantile(sizes, 0.25, method="lower")):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(max(small, 1e-4 * sizes.max()))))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xlabel("Estimate (logarithmic away from zero)")


def _scale_ratios(ax: Axes, ratios: Floats) -> None:
    """Halving and doubling lie equally far from 1."""
    ax.set(xscale="log", xlabel="Ratio")
    spread = np.nanmax(ratios) / np.nanmin(ratios)
    if spread < 1000:
        ax.xaxis.set_major_locator(MaxNLocator(6) if spread < 8 else LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.minorticks_off()
