"""How a fit was found: along a path, by cross-validation, or in passes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from gramian.arrays import Floats
from gramian.report.plots import canvas
from gramian.report.plots.canvas import BLUE, COLOURS, GREY, ORANGE
from gramian.report.results import PenaltyPath, ValidationCurve
from gramian.report.wording import shortened

_MOST_LINES = 200


def plot_path(path: Any, names: Sequence[str] | None = None, ax: Axes | None = None) -> Figure:
    """Coefficients against the penalty, from `gramian.path`. The largest are named."""
    if not hasattr(path, "alphas") or not hasattr(path, "coefs"):
        raise ValueError(f"path must be the result of gramian.path, not {type(path).__name__}.")
    width, classes = path.coefs.shape[-1], path.classes
    names = path.names if names is None else names
    chosen = path.chosen if isinstance(path, PenaltyPath) else None
    if names is not None and len(names := list(names)) != width:
        raise ValueError(f"names has {len(names)} entries, but the path has {width} columns.")
    order = np.argsort(path.alphas)
    alphas, coefs = path.alphas[order], path.coefs.reshape((len(order), -1))
    peaks = abs(coefs).max(axis=0)
    peaks = peaks.toarray().ravel() if sparse.issparse(peaks) else peaks
    shown = np.argsort(-peaks, kind="stable")[: min(np.count_nonzero(peaks), _MOST_LINES)]
    curves = coefs.tocsr()[:, shown].toarray() if sparse.issparse(coefs) else coefs[:, shown]
    if chosen is not None:  # Name those that count in the chosen fit.
        first = np.argsort(-abs(curves[abs(path.alphas - chosen).argmin()]), kind="stable")
        shown, curves = shown[first], curves[:, first]
    ax = canvas.prepare(ax, "Penalty path", "alpha", "Coefficient")
    lines = ax.plot(alphas, curves[order], color=GREY, linewidth=0.7, alpha=0.4)[: len(COLOURS)]
    labels = []
    for line, colour, place in zip(lines, COLOURS, shown, strict=False):
        line.set(color=colour, linewidth=1.5, alpha=1, zorder=3, marker="o" * (len(alphas) == 1))
        k, j = divmod(place, width)
        name = f"x{j}" if names is None else names[j]
        if path.coefs.ndim == 3:
            name = f"{k if classes is None else classes[k]}: {name}"
        labels.append(shortened(name, 22))
    canvas.legend(ax, lines, labels)
    return _along_strength(ax, alphas, chosen)


def plot_cv(fit: Any, ax: Axes | None = None) -> Figure:
    """Held-out error against the penalty, from a fitted estimator whose name ends in CV."""
    curve = fit if isinstance(fit, ValidationCurve) else _curve_of(fit)
    ax = canvas.prepare(ax, "Cross-validation", curve.strength_name, curve.error_name)
    order = np.argsort(curve.alphas)
    alphas, mean = curve.alphas[order], curve.mean[order]
    if curve.standard_error is not None:
        error = np.where(np.isfinite(mean), curve.standard_error[order], np.nan)
        ax.fill_between(alphas, mean - error, mean + error, color=BLUE, alpha=0.15, linewidth=0)
    ax.plot(alphas, mean, "o-", color=BLUE, linewidth=1.6, markersize=4 * (len(alphas) < 25))
    if curve.chosen is not None:
        label = f"chosen: {curve.chosen:.3g}"
        ax.set_title(label, loc="right", fontsize=8.5, color=ORANGE, pad=9)
    return _along_strength(ax, alphas, curve.chosen)


def _curve_of(fit: Any) -> ValidationCurve:
    if hasattr(fit, "Cs_"):
        sign, name = (1, "Log loss") if fit.scoring == "neg_log_loss" else (-1, "Score")
        chosen = np.ravel(fit.C_)[0]
        return ValidationCurve(fit.Cs_, sign * fit.cv_mean_, fit.cv_se_, chosen, name, "C")
    if hasattr(fit, "cv_mean_"):
        alphas = fit.alphas_
        if alphas.ndim == 2:
            alphas = alphas[list(fit.l1_ratio).index(fit.l1_ratio_)]
        return ValidationCurve(alphas, fit.cv_mean_, fit.cv_se_, fit.alpha_, "Mean squared error")
    if hasattr(fit, "loo_errors_") and fit.loo_errors_.ndim == 1:
        errors = fit.gcv_errors_ if fit.criterion == "gcv" else fit.loo_errors_
        alphas = np.atleast_1d(np.asarray(fit.alphas, np.float64))
        return ValidationCurve(alphas, errors, None, fit.alpha_, "Mean squared error")
    raise ValueError(
        f"This {type(fit).__name__} holds no cross-validation curve. Pass a fitted LassoCV, "
        "ElasticNetCV, LogisticRegressionCV, or leave-one-out RidgeCV with a single alpha_."
    )


def _along_strength(ax: Axes, alphas: Floats, chosen: float | None) -> Figure:
    if alphas.min() > 0:
        ax.set_xscale("log")
    elif alphas.max() > 0:
        ax.set_xscale("symlog", linthresh=alphas[alphas > 0].min())
    if chosen is not None:
        ax.axvline(chosen, color=ORANGE, **canvas.DASHED)
    return canvas.figure_of(ax)


def plot_loss(fit: Any, ax: Axes | None = None) -> Figure:
    """The loss after each pass, from an estimator's `loss_history_` or a list of losses."""
    losses = np.asarray(getattr(fit, "loss_history_", fit))
    if losses.ndim != 1 or not len(losses) or losses.dtype.kind not in "fiu":
        raise ValueError(
            f"This {type(fit).__name__} holds no loss history. Pass a list of losses, or an "
            "estimator that was fitted in passes, such as SGDRegressor."
        )
    ax = canvas.prepare(ax, "Loss history", "Pass", "Mean loss")
    passes = np.arange(1, len(losses) + 1)
    ax.plot(passes, losses, "o-", color=BLUE, linewidth=1.6, markersize=4 * (len(losses) < 40))
    canvas.count_along_x(ax)
    if 0 < 100 * losses.min() < losses.max():
        ax.set_yscale("log")
    return canvas.figure_of(ax)
