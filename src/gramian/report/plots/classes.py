"""How well probabilities rank the classes, and whether they mean what they say."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramian.arrays import Array, Floats
from gramian.inference.calibration import reliability
from gramian.report.plots import canvas
from gramian.report.plots.canvas import BLUE, COLOURS
from gramian.report.wording import shortened


def plot_reliability(
    y: Any,
    probabilities: Any,
    bins: int = 10,
    sample_weight: Any = None,
    *,
    strategy: str = "uniform",
    classes: Any = None,
    ax: Axes | None = None,
) -> Figure:
    """Observed against predicted rates, in the bins of `calibration_error`.

    A mark's area follows its bin's weight. Its bar is Wilson's 95% interval; weights are counts.
    """
    table = reliability(y, probabilities, bins, sample_weight, strategy=strategy, classes=classes)
    many = np.ndim(probabilities) == 2 and np.shape(probabilities)[1] > 2
    ax = canvas.prepare(
        ax,
        f"Reliability (calibration error {table.error:.3f})",
        "Probability of the likeliest class" if many else "Predicted probability",
        "Share correct" if many else "Observed rate",
    )
    rate, prior = table.observed, 1.96**2 / table.weight
    middle = (rate + prior / 2) / (1 + prior)
    reach = np.sqrt(prior * abs(rate * (1 - rate)) + prior**2 / 4) / (1 + prior)
    ax.vlines(table.predicted, middle - reach, middle + reach, BLUE, alpha=0.35, linewidth=1.5)
    ax.plot(table.predicted, rate, color=BLUE, linewidth=1.4)
    ax.scatter(table.predicted, rate, 8 + 45 * table.weight / table.weight.max(), BLUE, zorder=3)
    canvas.guide(ax, (0, 0), 1)
    # Rare events would otherwise huddle in a corner.
    top = max(table.predicted.max(), (middle + reach).max())
    return _square(ax, 1.0 if top > 0.5 else 1.1 * top)


def plot_roc(
    y: Array,
    probabilities: Floats,
    classes: Sequence[Any] = (),
    weights: Floats | None = None,
    ax: Axes | None = None,
) -> Figure:
    """`y` holds positions in `classes`. With more than two, each is set against the rest."""
    ax = canvas.prepare(
        ax, _title("ROC curve", probabilities), "False positive rate", "True positive rate"
    )
    lines, labels = [], []
    for colour, name, hits, alarms in _tallies(y, probabilities, classes, weights):
        hits, alarms = np.append(0, hits / hits[-1]), np.append(0, alarms / alarms[-1])
        lines.append(_curve(ax, alarms, hits, colour, "default"))
        labels.append(f"{name}AUC {np.trapezoid(hits, alarms):.3f}")
    canvas.guide(ax, (0, 0), 1)
    canvas.legend(ax, lines, labels, "lower right")
    return _square(ax)


def plot_precision_recall(
    y: Array,
    probabilities: Floats,
    classes: Sequence[Any] = (),
    weights: Floats | None = None,
    ax: Axes | None = None,
) -> Figure:
    ax = canvas.prepare(ax, _title("Precision and recall", probabilities), "Recall", "Precision")
    lines, labels = [], []
    for colour, name, hits, alarms in _tallies(y, probabilities, classes, weights):
        recall, precision = np.append(0, hits / hits[-1]), hits / (hits + alarms)
        lines.append(_curve(ax, recall, np.append(precision[0], precision), colour, "steps-pre"))
        labels.append(
            f"{name}{'AP' if name else 'Average precision'} {np.diff(recall) @ precision:.3f}"
        )
        if probabilities.ndim == 1:
            canvas.guide(ax, (0, precision[-1]), 0)
    canvas.legend(ax, lines, labels, "best" if probabilities.ndim == 1 else None)
    return _square(ax)


def _title(name: str, probabilities: Floats) -> str:
    crowded = probabilities.ndim == 2 and probabilities.shape[1] > len(COLOURS)
    return f"{name}: {len(COLOURS)} of {probabilities.shape[1]} classes" if crowded else name


def _tallies(
    y: Array, probabilities: Floats, classes: Sequence[Any], weights: Floats | None
) -> Iterator[tuple[str, str, Floats, Floats]]:
    """For the commonest classes, the true and false positives at each distinct threshold."""
    weights = np.ones(len(y)) if weights is None else weights
    contests = [("", y, probabilities)]
    if probabilities.ndim == 2:
        commonest = np.argsort(-np.bincount(y.astype(np.intp)), kind="stable")[: len(COLOURS)]
        contests = [
            (f"{shortened(classes[k] if len(classes) else k, 22)}: ", y == k, probabilities[:, k])
            for k in sorted(commonest)
        ]
    for colour, (name, happened, scores) in zip(COLOURS, contests, strict=False):
        order = np.argsort(-scores)
        order = order[weights[order] > 0]
        last_of_tie = np.append(np.diff(scores[order]) != 0, True)
        hits = np.cumsum((weights * happened)[order])[last_of_tie]
        alarms = np.cumsum((weights * (1 - happened))[order])[last_of_tie]
        if hits[-1] > 0 and alarms[-1] > 0:
            yield colour, name, hits, alarms


def _curve(ax: Axes, x: Floats, y: Floats, colour: str, steps: str) -> Any:
    """Skip points within a thousandth, along the curve, of those on both sides."""
    moved = np.diff(np.floor(1000 * np.cumsum(abs(np.diff(x)) + abs(np.diff(y)))), prepend=0) > 0
    keep = np.append(True, moved) | np.append(moved, True)
    return ax.plot(x[keep], y[keep], color=colour, linewidth=1.7, drawstyle=steps)[0]


def _square(ax: Axes, top: float = 1.0) -> Figure:
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    return canvas.figure_of(ax)
