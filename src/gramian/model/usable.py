"""Which columns a fit reads, and which of their rows it can use."""

import math
import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from gramian import errors
from gramian.arrays import Array, Indices
from gramian.formula import Call, Column, Expression, Formula, Number, Terms
from gramian.formula.columns import keeps_levels, numbers, restore_numbers
from gramian.formula.terms import calls
from gramian.formula.tree import columns_of
from gramian.formula.variables import argument, declares_category
from gramian.io.tables import Table, open_table

# A fit in memory holds the table, the design and some vectors: three times this is near 1 GB.
_MOST_VALUES = 40_000_000


class Plan(NamedTuple):
    response: Expression
    terms: Terms
    #: The formula's columns, and those of them that it declares to be categories.
    used: list[str]
    declared: list[str]
    #: The column of weights.
    weight: str | None
    missing: str
    #: The types of declared categories whose text is all numbers, so that levels sort by value.
    casts: dict[str, pl.DataType]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.used, *([] if self.weight is None else [self.weight])]))

    def weights(self, frame: pl.DataFrame) -> Array | None:
        return None if self.weight is None else numbers(frame[self.weight])

    def with_casts(self, usable: pl.DataFrame) -> Self:
        """Settle `casts`, from usable rows that show every level. No other row has a say."""
        casts = {}
        for name in self.declared:
            if usable[name].dtype == pl.String:
                text = usable[name].unique()
                values = restore_numbers(text)
                if values.dtype != pl.String and keeps_levels(text, values):
                    casts[name] = values.dtype
        return self._replace(casts=casts)

    def cast(self, usable: pl.DataFrame) -> pl.DataFrame:
        columns = [usable[name].cast(dtype, strict=False) for name, dtype in self.casts.items()]
        return usable.with_columns(columns) if columns else usable


def open_for(
    formula: Formula, data: Any, weights: Any, family: Any, missing: str, encoding: str
) -> tuple[Table, Plan]:
    weight_columns = [weights] if isinstance(weights, str) else []
    # A file's reader leaves the columns inside C() as text: "A1" may stand among numbers.
    inside = (argument(call) for call in calls(formula.right) if declares_category(call))
    declared = [inner.name for inner in inside if isinstance(inner, Column)]
    if family == "multinomial" and isinstance(formula.response, Column):
        declared.append(formula.response.name)
    table = open_table(data, formula.columns + weight_columns, encoding=encoding, text=declared)
    terms = formula.expand(name for name in table.columns if name not in weight_columns)
    used = columns_of(formula.response, *terms.variables, *terms.offsets)
    declared = [name for name in used if name in declared]
    weight = weights if weight_columns else None
    return table, Plan(formula.response, terms, used, declared, weight, missing, {})


def is_large(table: Table, plan: Plan) -> bool:
    """Whether files would take too much memory to load, going by their numeric columns."""
    widths: dict[Expression, float] = {}
    for variable in plan.terms.variables:
        match variable:
            case Call("poly" | "spline", (_, Number(count))):
                widths[variable] = count
    stored = sum(math.prod(widths.get(v, 1) for v in term) for term in plan.terms.terms)
    return bool(table.estimate_rows() * max(stored, len(plan.names), 4) > _MOST_VALUES)


@dataclass
class Tally:
    """Counts of rows, which add up over batches."""

    n_given: int
    n_complete: int
    n_kept: int
    first_incomplete: int | None = None
    #: Missing values by column: all, those that cost their row, and those in rows that were kept.
    absent: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    imputed: Counter[str] = field(default_factory=Counter)

    @property
    def n_dropped(self) -> int:
        return self.n_given - self.n_complete

    def __iadd__(self, other: Tally) -> Tally:
        if self.first_incomplete is None and other.first_incomplete is not None:
            self.first_incomplete = self.n_given + other.first_incomplete
        for name in ("n_given", "n_complete", "n_kept", "absent", "dropped", "imputed"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def check(self, missing: str) -> None:
        if not self.n_given:
            raise ValueError("The data has no rows.")
        for name, count in self.absent.items():
            if count == self.n_given:
                raise ValueError(
                    f"Column {name!r} has no values. Leave it out: '- {Column(name)}'."
                )
        if self.dropped and missing == "error":
            raise ValueError(
                f"The data has missing values (NaN), first in row {self.first_incomplete} "
                f"(counting from 0): {by_column(self.dropped)}. Fill them in, or use "
                "missing='drop' or 'impute'."
            )
        if not self.n_complete:
            raise ValueError(
                f"Every row has a missing value: {by_column(self.dropped)}. Leave out the emptiest "
                "columns, or use missing='impute'."
            )
        if not self.n_kept:
            raise ValueError(
                "No row is both complete and of positive weight: all their weights are zero."
            )

    def warn(self) -> None:
        if self.n_dropped:
            warnings.warn(
                f"Left out {self.n_dropped:,} of {self.n_given:,} rows for missing values: "
                f"{by_column(self.dropped)}. To keep rows that lack only predictors, use "
                "missing='impute'.",
                errors.MissingValuesWarning,
                stacklevel=errors.caller_depth(),
            )


class Usable(NamedTuple):
    frame: pl.DataFrame
    #: The rows' places among those given, unless all were kept.
    positions: Indices | None
    tally: Tally


def usable_rows(plan: Plan, frame: pl.DataFrame) -> Usable:
    """The rows that have the values they need, and a positive weight."""
    n_given = len(frame)
    for name, dtype in plan.casts.items():
        if dtype.is_float():  # Among numbers, the text "nan" is a missing value.
            is_nan = frame[name].cast(dtype, strict=False).is_nan().fill_null(False)
            frame = frame.with_columns(frame[name].set(is_nan, None))
    absent = dropped = _count_missing(frame, plan.used)
    if plan.missing == "impute":
        dropped = _count_missing(frame, columns_of(plan.response, *plan.terms.offsets))
    complete = kept = np.ones(n_given, bool)
    for name in dropped:
        complete &= frame[name].is_not_null().to_numpy()
    if (weights := plan.weights(frame)) is not None:
        # A missing weight is an error, unless its row is left out anyway.
        weights = np.where(complete, weights, 0.0) if dropped else weights
        if weights.any():
            from gramian.data.inputs import as_weights  # Opening a table must not load Numba.

            as_weights(weights, n_given, "weights")
        kept = weights > 0
    positions = None if kept.all() else np.flatnonzero(kept)
    if positions is not None:
        frame = frame.filter(pl.Series(kept))
    first = int(np.argmin(complete)) if dropped else None
    imputed = _count_missing(frame, plan.used) if absent else Counter()
    tally = Tally(
        n_given, int(np.count_nonzero(complete)), len(frame), first, absent, dropped, imputed
    )
    return Usable(plan.cast(frame), positions, tally)


def _count_missing(frame: pl.DataFrame, names: list[str]) -> Counter[str]:
    return +Counter({name: frame.get_column(name).null_count() for name in names})


def by_column(counts: dict[str, int], most: int = 10) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown = ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:most])
    return shown + (f" and some in {len(ranked) - most} more columns" if ranked[most:] else "")
