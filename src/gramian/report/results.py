"""The input of the plots and the page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats
from gramian.inference.result import INTERCEPT
from gramian.report.summary import Summary


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedRows:
    """One entry for each row that the fit used, in the order of the data."""

    #: The response; for a classifier, positions in `Summary.classes`.
    y: Array
    #: Means; for a classifier, the positive class's probability, or (rows, classes) of them.
    fitted: Floats
    #: Deviance residuals, weighted, where the loss is a likelihood.
    residuals: Floats | None = None
    weights: Floats | None = None
    leverage: Floats | None = None
    cooks_distance: Floats | None = None
    studentized: Floats | None = None
    #: Where each row stood, from 0, before any were left out.
    positions: Array | None = None

    @property
    def places(self) -> Array:
        return np.arange(len(self.y)) if self.positions is None else self.positions

    @property
    def is_fractional(self) -> bool:
        """For a binomial fit: whether rows hold shares of trials, and not single outcomes."""
        return bool(np.any(self.y % 1))

    @property
    def codes(self) -> range:
        """For a classifier: the values that `y` may take."""
        return range(self.fitted.shape[1] if self.fitted.ndim == 2 else 2)

    @property
    def misses(self) -> Floats:
        """√weight·(y - fitted)."""
        return (self.y - self.fitted) * (1 if self.weights is None else np.sqrt(self.weights))

    @property
    def errors(self) -> Floats:
        """The residuals that plots show."""
        return self.misses if self.residuals is None else self.residuals


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """`coefs` is (alphas, columns) or (alphas, classes, columns), without intercepts."""

    alphas: Floats
    coefs: Any
    names: Sequence[str] | None = None
    chosen: float | None = None
    classes: Sequence[Any] | None = None


@dataclass(frozen=True, eq=False)
class ValidationCurve:
    alphas: Floats
    mean: Floats
    standard_error: Floats | None = None
    chosen: float | None = None
    error_name: str = "Mean deviance"
    strength_name: str = "alpha"


@dataclass(frozen=True, eq=False)
class Results:
    """All that is known of a fit. Plots and checks whose input is absent are left out."""

    summary: Summary
    rows: FittedRows | None = None
    #: Each term's variance inflation; for several columns, GVIF^(1/df).
    vif: Mapping[str, float] = field(default_factory=dict)
    #: Breusch-Pagan's n·R² and its p-value.
    breusch_pagan: tuple[float, float] | None = None
    path: PenaltyPath | None = None
    validation: ValidationCurve | None = None


def slopes(table: pl.DataFrame) -> pl.DataFrame:
    """A coefficient table without its intercepts."""
    return table.filter(pl.col("term") != INTERCEPT)
