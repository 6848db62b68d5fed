"""Learn a design from training rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from gramian.arrays import Floats, Indices
from gramian.data.batches import Batches
from gramian.formula import passes
from gramian.formula.blocks import fill_numbers
from gramian.formula.columns import compute, kind_of, numbers
from gramian.formula.design import Design, Input
from gramian.formula.terms import Terms
from gramian.formula.tree import Column, Expression, columns_of
from gramian.formula.variables import Category, argument, is_category, learn_variable

# With this many rows, a level for each is an identifier and not a coincidence.
_MANY_ROWS = 50


def learn(
    terms: Terms,
    frame: pl.DataFrame,
    positions: Indices | None = None,
    impute: bool = False,
    frames: Batches | None = None,
) -> Design:
    """The design of these rows, which lack no values unless `impute` is set.

    `positions` are the rows' places in the caller's data, for messages. If there are too many
    rows for memory, `frames` yields them, and `frame` is a sample with every level and extreme.
    """
    if not terms.terms and not terms.intercept:
        raise ValueError("The formula has no terms and no intercept. Add one or the other.")
    expressions = terms.variables
    levelled = [v for v in expressions if is_category(v, frame) and isinstance(argument(v), Column)]
    labelled, as_labels = set(columns_of(*levelled)), set(levelled)
    arithmetic = [argument(v) for v in expressions if v not in as_labels]
    inputs = _describe(frame, terms.columns, columns_of(*arithmetic, *terms.offsets))
    if impute:
        fillable = set(columns_of(*expressions)) - set(columns_of(*terms.offsets))
        wanted = {name: name in labelled for name in sorted(fillable)}
        fills = passes.typical(frames or Batches([frame]), wanted)
        inputs = [replace(given, fill=fills.get(given.name)) for given in inputs]
    filled = fill_numbers(frame, inputs)
    finite = {Column(i.name) for i in inputs if np.isfinite([i.low or 0, i.high or 0]).all()}
    for expression in (*arithmetic, *terms.offsets):
        if expression not in finite:
            finite_values(expression, filled, positions)
    variables = tuple(
        learn_variable(v, frame if v in as_labels else filled, terms.baselines.get(v))
        for v in expressions
    )
    if frames is not None:
        frames = frames.then(partial(_filled, inputs))
        variables = tuple(passes.complete(variable, filled, frames) for variable in variables)
    for variable in variables:
        if isinstance(variable, Category) and len(variable.levels) == len(frame) >= _MANY_ROWS:
            raise ValueError(
                f"The term {variable.expression} has a different level in each of its "
                f"{len(frame):,} rows, as an ID has. Leave it out: '- {variable.expression}'."
            )
    place = {expression: k for k, expression in enumerate(expressions)}
    numbered = tuple(tuple(place[v] for v in term) for term in terms.terms)
    return Design(terms.intercept, tuple(inputs), variables, numbered, terms.offsets)


def finite_values(expression: Expression, frame: pl.DataFrame, positions: Indices | None) -> Floats:
    """The value of arithmetic on rows where it must exist."""
    values = compute(expression, frame)
    if not np.isfinite(values).all():
        rows = np.flatnonzero(~np.isfinite(values))
        first = int(rows[0])
        given = ", ".join(f"{name} is {frame[name][first]}" for name in columns_of(expression))
        raise ValueError(
            f"{expression} is not finite in {len(rows):,} row(s), first in row "
            f"{first if positions is None else positions[first]} (counting from 0), where {given}. "
            "Drop those rows or change the formula."
        )
    return values


def _describe(frame: pl.DataFrame, names: list[str], numeric: list[str]) -> list[Input]:
    ranges: dict[str, list[float]] = {}
    for name in numeric:
        column = frame.get_column(name)
        if kind_of(column) == "text":
            column = pl.Series(numbers(column), nan_to_null=True)
        ranges[name] = numbers(pl.Series([column.min(), column.max()], dtype=column.dtype)).tolist()
    return [Input(name, kind_of(frame.get_column(name)), *ranges.get(name, ())) for name in names]


def _filled(inputs: list[Input], frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
    yield fill_numbers(frame, inputs)
