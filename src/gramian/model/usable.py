"""Which columns a fit reads, and which of their rows it can use."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gramian.arrays import Array, Indices
from gramian.data import inputs
from gramian.formula import Call, Column, Expression, Formula, Terms
from gramian.formula.columns import numbers
from gramian.formula.tree import columns_of
from gramian.formula.variables import declares_category
from gramian.io.tables import Table, open_table
from gramian.model.options import Options


class Plan(NamedTuple):
    response: Expression
    terms: Terms
    #: The formula's columns, and those of them that it declares to be categories.
    used: list[str]
    declared: list[str]
    #: The column of weights.
    weight: str | None
    missing: str

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.used, *([] if self.weight is None else [self.weight])]))


def open_for(
    formula: Formula, data: Any, weights: Any, options: Options, encoding: str
) -> tuple[Table, Plan]:
    weight_columns = [weights] if isinstance(weights, str) else []
    declared = _declared_categories(formula.right)
    if options.family == "multinomial" and isinstance(formula.response, Column):
        declared.append(formula.response.name)
    table = open_table(data, formula.columns + weight_columns, encoding=encoding, text=declared)
    terms = formula.expand(name for name in table.columns if name not in weight_columns)
    used = columns_of(formula.response, *terms.variables, *terms.offsets)
    declared = [name for name in used if name in declared]
    weight = weights if weight_columns else None
    return table, Plan(formula.response, terms, used, declared, weight, options.missing)


def _declared_categories(node: Expression) -> list[str]:
    """Columns inside C(). A file's reader leaves them as text: "A1" may stand among numbers."""
    if not isinstance(node, Call):
        return []
    if declares_category(node):
        return [inner.name for inner in node.arguments if isinstance(inner, Column)]
    return [name for part in node.arguments for name in _declared_categories(part)]


@dataclass
class Tally:
    """Counts of rows, which add up over batches."""

    n_given: int
    n_complete: int
    n_kept: int
    first_incomplete: int | None
    #: Missing values by column: all, those that cost their row, and those in rows that were kept.
    absent: Counter[str]
    dropped: Counter[str]
    imputed: Counter[str] = field(default_factory=Counter)

    def __iadd__(self, other: "Tally") -> "Tally":
        if self.first_incomplete is None and other.first_incomplete is not None:
            self.first_incomplete = self.n_given + other.first_incomplete
        for name in ("n_given", "n_complete", "n_kept", "absent", "dropped", "imputed"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def check(self, missing: str) -> None:
        for name in (name for name, count in self.absent.items() if count == self.n_given):
            raise ValueError(f"Column {name!r} has no values. Leave it out: '- {Column(name)}'.")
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


class Usable(NamedTuple):
    frame: pl.DataFrame
    #: The rows' places among those given, unless all were kept.
    positions: Indices | None
    weights: Array | None
    tally: Tally


def usable_rows(plan: Plan, frame: pl.DataFrame, weights: Any = None) -> Usable:
    """The rows that have the values they need, and a positive weight."""
    n_given = len(frame)
    absent = dropped = _count_missing(frame, plan.used)
    if plan.missing == "impute":
        dropped = _count_missing(frame, columns_of(plan.response, *plan.terms.offsets))
    complete = kept = None
    if dropped:
        complete = kept = np.all([frame[name].is_not_null().to_numpy() for name in dropped], axis=0)
    if plan.weight is not None:  # A missing weight is an error, unless its row is left out anyway.
        weights = numbers(frame[plan.weight])
        weights = weights if complete is None else np.where(complete, weights, 0.0)
    if plan.weight is None or weights.any():
        weights = inputs.as_weights(weights, n_given, "weights")
    if weights is not None and not weights.all():
        kept = weights > 0 if complete is None else complete & (weights > 0)
    positions = None if kept is None else np.flatnonzero(kept)
    if positions is not None:
        frame = frame.filter(pl.Series(kept))
        weights = None if weights is None else weights[positions]
    n_complete = n_given if complete is None else int(np.count_nonzero(complete))
    first = None if complete is None else int(np.argmin(complete))
    imputed = _count_missing(frame, plan.used) if absent else absent
    tally = Tally(n_given, n_complete, len(frame), first, absent, dropped, imputed)
    return Usable(frame, positions, weights, tally)


def _count_missing(frame: pl.DataFrame, names: list[str]) -> Counter[str]:
    return +Counter({name: frame.get_column(name).null_count() for name in names})


def by_column(counts: dict[str, int], most: int = 10) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown = ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:most])
    return shown + (f" and some in {len(ranked) - most} more columns" if ranked[most:] else "")
