"""Plots by name."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gramian.report.results import Results


def plot(results: Results, kind: str | None = None, ax: Axes | None = None) -> Figure:
    """One plot, or with no `kind` an overview, for `Model.plot`.

    Kinds: residuals, order, qq, histogram, leverage, coefficients, path, cv, loss, roc,
    precision_recall, reliability. One that does not apply is a ValueError listing those that do.
    """
    raise NotImplementedError
