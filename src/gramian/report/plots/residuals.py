"""Plots with a mark for each row, or for each bin of rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from gramian.arrays import Array, Floats
from gramian.report import bins
from gramian.report.plots import canvas
from gramian.report.plots.canvas import BLUE, GREY, ORANGE
from gramian.report.wording import counted


def plot_residuals(fitted: Floats, residuals: Floats, ax: Axes | None = None) -> Figure:
    ax = canvas.prepare(ax, "Residuals against fitted values", "Fitted value", "Residual")
    return _with_trend(ax, fitted, residuals)


def plot_order(positions: Array, residuals: Floats, ax: Axes | None = None) -> Figure:
    ax = canvas.prepare(ax, "Residuals in row order", "Row", "Residual")
    canvas.count_along_x(ax)
    return _with_trend(ax, positions + 1, residuals)


def _with_trend(ax: Axes, x: Array, residuals: Floats) -> Figure:
    canvas.scatter(ax, x, residuals)
    canvas.guide(ax, (0, 0), 0)
    if len(x) >= 30:
        trend = bins.by_quantile(x, residuals, int(min(len(x) ** 0.5 / 2.5 + 1, 60)))
        ax.plot(trend.centre, trend.mean, color=ORANGE, linewidth=1.6)
    return canvas.figure_of(ax)


def plot_binned_residuals(
    y: Array, probabilities: Floats, weights: Floats | None = None, ax: Axes | None = None
) -> Figure:
    """For a yes-or-no response, whose single residuals only trace two curves."""
    ax = canvas.prepare(ax, "Binned residuals", "Predicted probability", "Observed − predicted")
    count = int(np.clip(len(y) ** 0.5, 2, 60))
    binned = bins.by_quantile(probabilities, y - probabilities, count, weights)
    noise = 2 * np.sqrt(binned.centre * np.maximum(1 - binned.centre, 0) / binned.size)
    ax.fill_between(binned.centre, -noise, noise, color=GREY, alpha=0.18, linewidth=0)
    canvas.scatter(ax, binned.centre, binned.mean)
    canvas.guide(ax, (0, 0), 0)
    return canvas.figure_of(ax)


def plot_qq(residuals: Floats, ax: Axes | None = None) -> Figure:
    ax = canvas.prepare(ax, "Normal Q-Q", "Normal quantile", "Residual")
    ordered = np.sort(residuals)
    expected = special.ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    canvas.scatter(ax, expected, ordered)
    low, high = np.quantile(ordered, [0.25, 0.75])
    canvas.guide(ax, (0, (low + high) / 2), (high - low) / (2 * special.ndtri(0.75)))
    return canvas.figure_of(ax)


def plot_histogram(residuals: Floats, ax: Axes | None = None) -> Figure:
    """Far outliers are counted at the edges, so that they do not squeeze the rest into one bar."""
    ax = canvas.prepare(ax, "Distribution of residuals", "Residual", "Rows")
    low, high = np.quantile(residuals, [0.02, 0.98])
    reach = 1.5 * (high - low) or np.inf
    low, high = max(low - reach, residuals.min()), min(high + reach, residuals.max())
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1), high + (abs(high) or 1)
    count = int(np.clip(3 * len(residuals) ** (1 / 3), 5, 80))
    counts, edges = np.histogram(residuals, count, (low, high))
    ax.bar(edges[:-1], counts, np.diff(edges) * 0.92, align="edge", color=BLUE, alpha=0.8)
    for beyond, side, text in (
        (residuals[residuals < low], 0, "← {}\ndown to {:.3g}"),
        (residuals[residuals > high], 1, "{} →\nup to {:.3g}"),
    ):
        if len(beyond):
            label = text.format(counted(len(beyond), "row"), beyond[abs(beyond).argmax()])
            style = {"ha": ("left", "right")[side], "color": ORANGE, "fontsize": 8}
            ax.text(0.02 + 0.97 * side, 0.15, label, style, transform=ax.transAxes)
    return canvas.figure_of(ax)


def plot_leverage(
    leverage: Floats, studentized: Floats, cooks: Floats, positions: Array, ax: Axes | None = None
) -> Figure:
    """The three rows of largest Cook's distance are numbered, from 1."""
    ax = canvas.prepare(ax, "Leverage and influence", "Leverage", "Studentised residual")
    canvas.scatter(ax, leverage, studentized)
    canvas.guide(ax, (0, 0), 0)
    ax.margins(0.09)
    ax.locator_params("x", nbins=4)
    cooks = np.where(np.isfinite(studentized), np.nan_to_num(cooks), 0)
    largest = np.argpartition(-cooks, min(3, len(cooks) - 1))[:3]
    largest = largest[cooks[largest] > 0]
    largest = largest[np.argsort(-studentized[largest])]
    ax.scatter(leverage[largest], studentized[largest], 22, ORANGE, linewidths=0, zorder=3)
    # Above, beside and below, so that neighbours' numbers do not collide.
    places = [(0, 7, "center"), (6, 0, "left"), (0, -8, "center")]
    for row, (right, up, align) in zip(largest, places, strict=False):
        ax.annotate(
            f"{positions[row] + 1:,}",
            (leverage[row], studentized[row]),
            (right, up),
            textcoords="offset points",
            fontsize=8,
            color=ORANGE,
            ha=align,
            va="center",
        )
    return canvas.figure_of(ax)
