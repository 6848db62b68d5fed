"""The first pass over rows that do not fit in memory: counts, a sample, and every extreme."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from gramian.arrays import Array
from gramian.data.source import MOST_COEFFICIENTS
from gramian.formula import Column, Expression
from gramian.formula.columns import compute, kind_of, numbers
from gramian.formula.tree import columns_of
from gramian.formula.variables import argument, is_category
from gramian.io.partitions import Placed
from gramian.model.usable import Plan, Tally, usable_rows

#: Extra columns: a row's place among all that were given, and its ticket for the sample.
ROW, TICKET = "\0row", "\0ticket"
# More distinct values than a polynomial or a spline needs.
_VARIED = 102


@dataclass(frozen=True)
class Enquiry:
    """Takes the census of a batch."""

    plan: Plan
    family: str
    #: The size of the sample, and a guess at the number of rows and of their partitions.
    wanted: int
    expected: float
    partitions: int = 1

    def __call__(self, batch: Placed) -> Census:
        with batch.naming():
            frame, positions, tally = usable_rows(self.plan, batch.rows)
        places = np.arange(len(frame)) if positions is None else positions
        tickets = np.random.default_rng([batch.partition, batch.start]).random(len(frame))
        frame = frame.hstack([pl.Series(ROW, places, pl.Int64), pl.Series(TICKET, tickets)])
        rate = self.wanted / max(self.expected, len(frame) * self.partitions, 1)
        weights = self.plan.weights(frame)
        weight = float(len(frame) if weights is None else weights.sum())
        sample = frame[np.flatnonzero(tickets < rate)]
        return Census(self, tally, weight, self.witnesses(frame), sample, rate)

    def witnesses(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Rows that show each level, each end of a range, and any value that is not finite."""
        if not len(frame):
            return frame
        plan, rows = self.plan, [np.arange(1)]
        for variable in (plan.response, *plan.terms.variables):
            rows += self._variety(variable, frame)
        for inner in map(argument, (plan.response, *plan.terms.variables, *plan.terms.offsets)):
            if not isinstance(inner, Column):
                rows += _extremes(_values(inner, frame))
        numeric = self._used_as_numbers(frame)
        for name in plan.names:
            if kind_of(column := frame[name]) != "text":
                rows += _extremes(column.to_physical())
            elif name in numeric:
                rows += _extremes(pl.Series(numbers(column), nan_to_null=True))
        return frame[np.unique(np.concatenate(rows))]

    def _variety(self, variable: Expression, frame: pl.DataFrame) -> list[Array]:
        """The first row of each level or class, or enough distinct values for a curve."""
        if is_category(variable, frame):
            rows = _firsts(_values(argument(variable), frame), MOST_COEFFICIENTS + 1)
            if len(rows) > MOST_COEFFICIENTS:
                raise ValueError(
                    f"{variable} has over {MOST_COEFFICIENTS:,} levels, the limit for streamed "
                    "rows. Leave it out, merge levels, or use streaming=False."
                )
            return [rows]
        if variable is self.plan.response and self.family in ("binomial", "multinomial"):
            return [_firsts(_values(variable, frame), MOST_COEFFICIENTS)]
        is_curve = argument(variable) is not variable
        return [_firsts(_values(argument(variable), frame), _VARIED)] if is_curve else []

    def _used_as_numbers(self, frame: pl.DataFrame) -> list[str]:
        plan = self.plan
        parts = [
            argument(v)
            for v in (plan.response, *plan.terms.variables)
            if not (is_category(v, frame) and isinstance(argument(v), Column))
        ]
        return [*columns_of(*parts, *plan.terms.offsets), *plan.names[len(plan.used) :]]


def _values(expression: Expression, frame: pl.DataFrame) -> pl.Series:
    """Null where an input is missing, and infinite outside a function's domain."""
    if isinstance(expression, Column):
        return frame[expression.name]
    values = pl.Series(compute(expression, frame)).fill_nan(np.inf)
    for name in columns_of(expression):
        values = values.set(frame[name].is_null(), None) if frame[name].has_nulls() else values
    return values


def _firsts(values: pl.Series, most: int) -> Array:
    return values.arg_unique().sort().head(most).to_numpy().astype(np.intp)


def _extremes(values: pl.Series) -> list[Array]:
    return [np.array([row]) for row in (values.arg_min(), values.arg_max()) if row is not None]


@dataclass
class Census:
    enquiry: Enquiry
    tally: Tally
    total_weight: float
    witnesses: pl.DataFrame
    #: The rows whose ticket is under `rate`.
    sample: pl.DataFrame
    rate: float

    def __iadd__(self, other: Census) -> Census:
        def joined(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
            return pl.concat([first, second.with_columns(second[ROW] + self.tally.n_given)])

        self.witnesses = joined(self.witnesses, other.witnesses)
        if len(self.witnesses) > 2 * len(other.witnesses) + 500:
            self.witnesses = self.enquiry.witnesses(self.witnesses)
        self.sample, self.rate = joined(self.sample, other.sample), min(self.rate, other.rate)
        if len(self.sample) > 1.5 * self.enquiry.wanted:
            self.thin(self.enquiry.wanted)
        self.total_weight += other.total_weight
        self.tally += other.tally
        return self

    def thin(self, most: int) -> None:
        """Keep at most this many rows, all drawn at the same rate."""
        tickets = self.sample[TICKET].to_numpy()
        if len(tickets) > most:
            self.rate = min(self.rate, float(np.partition(tickets, most)[most]))
        self.sample = self.sample[np.flatnonzero(tickets < self.rate)]
