"""Which plots a fit has, by name, and what to look for in each."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramian.report.plots import canvas, residuals
from gramian.report.plots.classes import plot_precision_recall, plot_reliability, plot_roc
from gramian.report.plots.coefficients import plot_coefficients
from gramian.report.plots.tuning import plot_cv, plot_loss, plot_path
from gramian.report.results import FittedRows, Results, slopes

__all__ = ["available", "plot", "plot_cv", "plot_loss", "plot_path", "plot_reliability"]

_NEEDS = {"cv": 'alpha="cv" or "1se"', "coefficients": "a term with a finite estimate"}


class Plot(NamedTuple):
    #: Takes `ax`.
    draw: Callable[..., Figure]
    caption: str


def plot(results: Results, kind: str | None = None, ax: Axes | None = None) -> Figure:
    """One plot, or with no `kind` an overview of up to six."""
    plots = available(results)
    if kind in plots:
        return plots[kind].draw(ax=ax)
    if kind in _NEEDS:
        raise ValueError(f"There is no plot {kind!r}, which needs {_NEEDS[kind]}.")
    if not plots:
        raise ValueError("No plots: the model has no slopes, and no training rows.")
    if kind is not None or ax is not None:
        problem = "Name the plot to draw on ax" if kind is None else f"There is no plot {kind!r}"
        raise ValueError(f"{problem}: kind is one of {', '.join(map(repr, plots))}.")
    return _overview(plots, len(results.summary.table))


def _overview(plots: dict[str, Plot], n_coefficients: int) -> Figure:
    kinds = [name for name in plots if name != "coefficients" or n_coefficients <= 16][:6]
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
    if rows is not None:
        plots |= _of_classes(results, rows) if summary.is_classifier else _of_residuals(rows)
        plots |= _of_rows(rows)
    finite = slopes(summary.table).filter(~pl.col("term").is_in(list(summary.diverging)))
    if len(finite):
        caption = "Each is per unit of its term, so sizes compare only where units do."
        if summary.se:
            caption += f" Bars are {100 * summary.level:g}% intervals; hollow marks include "
            caption += "one." if summary.exponentiate else "zero."
        plots["coefficients"] = Plot(
            partial(plot_coefficients, finite, summary.exponentiate), caption
        )
    return plots


def _of_residuals(rows: FittedRows) -> dict[str, Plot]:
    return {
        "residuals": Plot(
            partial(residuals.plot_residuals, rows.fitted, rows.errors),
            "Hope for a level band. A bend in the orange mean is a missing term; a funnel is "
            "unequal variance.",
        ),
        "qq": Plot(
            partial(residuals.plot_qq, rows.errors),
            "Normal errors follow the line. Ends that peel away are heavy tails or outliers.",
        ),
        "histogram": Plot(
            partial(residuals.plot_histogram, rows.errors),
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
        plots["reliability"] = Plot(
            partial(
                plot_reliability,
                rows.y,
                rows.fitted,
                sample_weight=rows.weights,
                strategy="quantile",
                classes=rows.codes,
            ),
            "Honest probabilities lie on the diagonal, within the bars.",
        )
    if rows.fitted.ndim == 1:
        plots["residuals"] = Plot(
            partial(residuals.plot_binned_residuals, rows.y, rows.fitted, rows.weights),
            "Each mark averages similar rows. About 19 in 20 should fall inside the band.",
        )
    return plots


def _of_rows(rows: FittedRows) -> dict[str, Plot]:
    plots = {}
    leverage, studentized, cooks = rows.leverage, rows.studentized, rows.cooks_distance
    if leverage is not None and studentized is not None and cooks is not None:
        plots["leverage"] = Plot(
            partial(residuals.plot_leverage, leverage, studentized, cooks, rows.places),
            "Rows far to the right and far from zero pull hardest. The top three are numbered.",
        )
    if rows.fitted.ndim == 1:
        plots["order"] = Plot(
            partial(residuals.plot_order, rows.places, rows.errors),
            "Waves, drifts or steps mean that neighbouring rows have something in common.",
        )
    return plots
