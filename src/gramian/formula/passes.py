"""What a design learns from all rows, found exactly in passes over batches of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats
from gramian.data.batches import Batches
from gramian.formula.columns import compute, distinct, numbers
from gramian.formula.variables import Polynomial, Spline, Variable, argument

_MOST_DISTINCT = 4_000_000


@dataclass
class _Counts:
    """Each distinct value, and how often it occurs."""

    table: pl.DataFrame

    @classmethod
    def of(cls, values: pl.Series) -> _Counts:
        return cls(values.alias("value").drop_nulls().value_counts().cast({"count": pl.Int64}))

    def __iadd__(self, other: _Counts) -> _Counts:
        table = pl.concat([self.table, other.table]).group_by("value").sum()
        if len(table) > _MOST_DISTINCT:
            raise ValueError(
                f"A spline with tied knots takes up to {_MOST_DISTINCT:,} distinct values when "
                "rows are streamed. Round its column, or use streaming=False."
            )
        return _Counts(table)

    def sorted(self) -> tuple[Floats, Array]:
        table = self.table.sort("value")
        return table["value"].to_numpy(), table["count"].to_numpy()


def typical(frames: Batches, labelled: dict[str, bool]) -> dict[str, float | str]:
    """For each column, the commonest level, the first of equals, or else the mean."""
    found: dict[str, float | str] = {}
    for name, total in zip(labelled, frames.sum(partial(_totals, labelled)), strict=True):
        if isinstance(total, _Counts):
            values, counts = total.table
            found[name] = distinct(values.filter(counts == counts.max()))[1][0]
        else:
            found[name] = float(total[0] / total[1])
    return found


def _totals(labelled: dict[str, bool], frame: pl.DataFrame) -> tuple[_Counts | Floats, ...]:
    return tuple(
        _Counts.of(frame[name])
        if is_label
        else np.array([np.nansum(numbers(frame[name])), frame[name].count()], float)
        for name, is_label in labelled.items()
    )


def complete(variable: Variable, sample: pl.DataFrame, frames: Batches) -> Variable:
    """The variable for all rows, from the one for a sample that holds their extremes."""
    if isinstance(variable, Polynomial):
        return _polynomial(variable, frames)
    if isinstance(variable, Spline):
        return _spline(variable, np.unique(_values(variable, sample)), frames)
    return variable


def _values(variable: Variable, frame: pl.DataFrame) -> Floats:
    return compute(argument(variable.expression), frame)


def _polynomial(rough: Polynomial, frames: Batches) -> Polynomial:
    """A few weighted points have all the moments that matter (Golub and Welsch, 1969)."""
    count, gram, with_x = frames.sum(partial(_moments, rough))
    inverse = np.linalg.inv(np.linalg.cholesky(gram))
    nodes, vectors = np.linalg.eigh(inverse @ with_x @ inverse.T)
    origin, degree = rough.centres[0], len(rough.centres)
    return Polynomial.orthonormal(rough.expression, origin, nodes, vectors[0], count, degree)


def _moments(rough: Polynomial, frame: pl.DataFrame) -> tuple[int, Floats, Floats]:
    x = _values(rough, frame)
    basis = np.array([np.full(len(x), 1 / rough.scales[0]), *rough.basis(x)])
    return len(x), basis @ basis.T, (basis * (x - rough.centres[0])) @ basis.T


def _spline(rough: Spline, edges: Floats, frames: Batches) -> Spline:
    """Count the rows between the sample's values, then read the stretches that hold the knots."""
    df = len(rough.knots) - 1
    sizes = frames.sum(partial(_histogram, rough, edges))
    places = np.linspace(0, 1, df + 1) * (sizes.sum() - 1)
    ranks = np.array([np.floor(places), np.ceil(places)], np.int64)
    wanted = np.zeros(len(sizes), bool)
    bins = np.searchsorted(sizes.cumsum(), ranks, "right")
    wanted[bins] = True
    values, counts = frames.sum(partial(_within, rough, edges, wanted)).sorted()
    passed_over = np.where(wanted, 0, sizes).cumsum()[bins]
    low, high = values[np.searchsorted(counts.cumsum(), ranks - passed_over, "right")]
    knots = low + (high - low) * (places - ranks[0])
    if np.diff(knots).all():
        return Spline(rough.expression, tuple(knots.tolist()))
    everywhere = frames.sum(partial(_within, rough, edges, np.ones(len(sizes), bool)))
    return Spline.learn(rough.expression, everywhere.sorted()[0], df)


def _histogram(variable: Variable, edges: Floats, frame: pl.DataFrame) -> Array:
    bins = np.searchsorted(edges, np.sort(_values(variable, frame)))
    return np.bincount(bins, minlength=len(edges) + 1)


def _within(variable: Variable, edges: Floats, wanted: Array, frame: pl.DataFrame) -> _Counts:
    x = np.sort(_values(variable, frame))
    return _Counts.of(pl.Series(x[wanted[np.searchsorted(edges, x)]]))
