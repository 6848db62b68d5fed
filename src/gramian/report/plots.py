"""Which plots a fit has, by name, and what to look for in each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramian.report import canvas, residual_plots
from gramian.report.classifier_plots import plot_precision_recall, plot_reliability, plot_roc
from gramian.report.fit_plots import plot_coefficients, plot_cv, plot_loss, plot_path
from gramian.report.results import FittedRows, Results, slopes

__all__ = ["available", "plot", "plot_cv", "plot_loss", "plot_path", "plot_reliability"]


class Plot(NamedTuple):
    #: Takes `ax`.
    draw: Callable[..., Figure]
    caption: str


def plot(results: Results, kind: str | None = None, ax: Axes | None = None) -> Figure:
    """One plot, or with no `kind` an overview of up to six.

    Kinds: residuals, order, qq, histogram, leverage, coefficients, path, cv, loss, roc,
    precision_recall, reliability. One that does not apply is a ValueError listing those that do.
    """
    plots = available(results)
    if kind in plots:
        return plots[kind].draw(ax=ax)
    if kind is not None or ax is not None or not plots:
        problem = "Name the plot to draw on ax" if kind is None else f"There is no plot {kind!r}"
        why = " The plots of rows need the training data." if results.rows is None else ""
        offered = ", ".join(map(repr, plots))
        raise ValueError(
            f"{problem}: kind is one of {offered}.{why}" if plots else f"No plots.{why}"
        )
    fits_a_panel = len(results.summary.table) <= 16
    kinds = [name for name in plots if name != "coefficients" or fits_a_panel][:6]
    if not kinds:
        return plots["coefficients"].draw(ax=None)
    columns = 2 if len(kinds) == 4 else min(len(kinds), 3)
    lines = -(-len(kinds) // columns)
    figure = canvas.Sheet((4.3 * columns, 3.3 * lines), layout="constrained")
    for place, name in enumerate(kinds, 1):
        plots[name].draw(ax=figure.add_subplot(lines, columns, place))
    return figure


def available(results: Results) -> dict[str, Plot]:
    """The plots that these results allow, the most telling first."""
    summary, rows, plots = results.summary, results.rows, {}
    if results.validation is not None:
        plots["cv"] = Plot(
            partial(plot_cv, results.validation),
            "Error on held-out rows, give or take a standard error. The dashed line is the choice.",
        )
    if results.path is not None:
        plots["path"] = Plot(
            partial(plot_path, replace(results.path, classes=summary.classes or None)),
            "How the coefficients shrink as the penalty grows, each in its column's units.",
        )
    if results.loss_history is not None:
        plots["loss"] = Plot(
            partial(plot_loss, results.loss_history), "A loss that still falls needs more passes."
        )
    if rows is not None:
        plots |= _of_classes(results, rows) if summary.is_classifier else _of_residuals(rows)
        plots |= _of_rows(rows)
    finite = slopes(summary.table).filter(~pl.col("term").is_in(list(summary.diverging)))
    if len(finite):
        caption = "Each is per unit of its term, so sizes compare only where units do."
        if summary.se:
            caption += f" Bars are {100 * summary.level:g}% intervals; hollow marks include zero."
        plots["coefficients"] = Plot(partial(plot_coefficients, finite), caption)
    return plots


def _of_residuals(rows: FittedRows) -> dict[str, Plot]:
    return {
        "residuals": Plot(
            partial(residual_plots.plot_residuals, rows.fitted, rows.errors),
            "Hope for a level band. A bend in the orange mean is a missing term; a funnel is "
            "unequal variance.",
        ),
        "qq": Plot(
            partial(residual_plots.plot_qq, rows.errors),
            "Normal errors follow the line. Ends that peel away are heavy tails or outliers.",
        ),
        "histogram": Plot(
            partial(residual_plots.plot_histogram, rows.errors),
            "A long tail suggests a transformed response; two peaks, a missing category.",
        ),
    }


def _of_classes(results: Results, rows: FittedRows) -> dict[str, Plot]:
    given = (rows.y, rows.fitted, results.summary.classes, rows.weights)
    plots = {
        "roc": Plot(
            partial(plot_roc, *given),
            "The nearer the top left corner, the better the ranking. The diagonal is chance.",
        ),
        "precision_recall": Plot(
            partial(plot_precision_recall, *given),
            "How many flagged rows are right, as the threshold falls and more are found.",
        ),
    }
    if not rows.is_fractional:
        classes = range(rows.fitted.shape[1] if rows.fitted.ndim == 2 else 2)
        plots["reliability"] = Plot(
            partial(
                plot_reliability,
                rows.y,
                rows.fitted,
                sample_weight=rows.weights,
                strategy="quantile",
                classes=classes,
            ),
            "Honest probabilities lie on the diagonal, within the bars.",
        )
    if rows.fitted.ndim == 1:
        plots["residuals"] = Plot(
            partial(residual_plots.plot_binned_residuals, rows.y, rows.fitted, rows.weights),
            "Each mark averages similar rows. About 19 in 20 should fall inside the band.",
        )
    return plots


def _of_rows(rows: FittedRows) -> dict[str, Plot]:
    plots = {}
    influence = (rows.leverage, rows.studentized, rows.cooks_distance)
    if all(measure is not None for measure in influence):
        plots["leverage"] = Plot(
            partial(residual_plots.plot_leverage, *influence, rows.places),  # type: ignore[arg-type]
            "Rows far to the right and far from zero pull hardest. The top three are numbered.",
        )
    if rows.fitted.ndim == 1:
        plots["order"] = Plot(
            partial(residual_plots.plot_order, rows.places, rows.errors),
            "Waves, drifts or steps mean that neighbouring rows have something in common.",
        )
    return plots
