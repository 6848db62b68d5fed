"""Build a learned design's block for some rows."""

import math
import os
from collections.abc import Iterable
from functools import reduce
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from gramian.arrays import Array, Floats
from gramian.data.block import Block
from gramian.data.coded import Coded
from gramian.data.dense import Dense
from gramian.data.sparse import Sparse
from gramian.formula.columns import compute, kind_of, numbers
from gramian.formula.design import Design, IndexedDesign, Input
from gramian.formula.tree import Column
from gramian.formula.variables import UNSEEN, Category, argument
from gramian.runtime.threads import each

# Up to this many combinations of levels, a term's columns are stored in full. A number that is
# crossed with more makes the whole block sparse, so it gets more room.
_FEW_LEVELS, _FEW_CROSSED = 3, 24
# Rows are filled in runs that stay in the cache while each column is written across them.
_RUN_VALUES, _LEAST_RUN = 300_000, 2000


class Encoded(NamedTuple):
    block: Block
    offset: Floats | None
    #: False where a value is missing. One outside a function's domain shows in the block.
    complete: Array


class _Entry(NamedTuple):
    """One stored value of each row: a product of numeric columns and of categories' indicators."""

    #: Where it goes, not counting the intercept.
    place: int
    #: (variable, column of its basis) for each factor of the product.
    factors: list[tuple[int, int]]
    #: (variable, skipped, stride) for each category whose code moves it along from `place`.
    steps: list[tuple[int, int, int]]


def encode(design: Design, frame: pl.DataFrame, shift: Floats | None = None) -> Encoded:
    """The block of these rows: dense, with codes for large categories, or sparse if it must be.

    The block's numbers take their `shift`, which has an entry for each column, unless it is sparse.
    """
    n_rows, filled = len(frame), fill_numbers(frame, design.inputs)
    codes, complete = _codes(design, frame, filled)
    entries = [entry for term in range(len(design.terms)) for entry in _entries(design, term)]
    fixed, moving = [e for e in entries if not e.steps], [e for e in entries if e.steps]
    scaled = any(entry.factors for entry in moving)
    values = np.empty((n_rows, len(fixed) + scaled * len(moving)))
    places = np.empty((n_rows, len(moving)), np.int32)
    step = max(_RUN_VALUES // max(len(entries), 1), _LEAST_RUN)

    def fill(start: int) -> None:
        run = slice(start, start + step)
        rows = filled.slice(start, step)
        with np.errstate(all="ignore"):
            bases = {
                k: variable.basis(compute(argument(variable.expression), rows))
                for k, variable in enumerate(design.variables)
                if not isinstance(variable, Category)
            }
            for j, entry in enumerate(fixed + moving if scaled else fixed):
                factors = [
                    bases[k][c] if k in bases else codes[k][run] == c for k, c in entry.factors
                ]
                values[run, j] = reduce(np.multiply, factors) if factors else 1.0
        for j, entry in enumerate(moving):
            found: Any = entry.place
            present: Any = True
            for k, skipped, stride in entry.steps:
                level = codes[k][run] - skipped
                found, present = found + level * stride, present & (level >= 0)
            places[run, j] = np.where(present, found, -1)

    each(fill, range(0, n_rows or 1, step))
    columns = np.array([entry.place for entry in fixed], np.intp)
    dense = Dense(values) if shift is None or scaled else Dense(values, shift[columns], far=True)
    block: Block = dense
    if scaled:
        places = np.hstack(
            [np.broadcast_to(columns.astype(np.int32), (n_rows, len(fixed))), places]
        )
        block = _compress(values, places, design.width - 1)
    elif moving:
        block = Coded(dense, columns, places, design.width - 1)
    if scaled:  # A baseline's rows store nothing, so their NaN would not show.
        complete &= np.isfinite(values).all(axis=1)
    offsets = [compute(offset, filled) for offset in design.offsets]
    return Encoded(block, reduce(np.add, offsets) if offsets else None, complete)


def encode_indexed(design: IndexedDesign, matrix: Any) -> Block:
    """The block of a sparse file's rows. Features that training never saw have no effect."""
    known = np.array([*design.indices, -1])
    places = np.searchsorted(known[:-1], matrix.indices)
    kept = known[places] == matrix.indices
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    shape = (matrix.shape[0], design.width - 1)
    return Sparse.from_scipy(sparse.csr_array((matrix.data[kept], places[kept], starts), shape))


def fill_numbers(frame: pl.DataFrame, inputs: Iterable[Input]) -> pl.DataFrame:
    """The frame, with stand-ins for the missing values of columns that are used as numbers."""
    filled = []
    for given in inputs:
        if given.fill is not None and given.low is not None and frame[given.name].has_nulls():
            fill = {"TRUE": 1.0, "FALSE": 0.0}.get(str(given.fill), given.fill)
            values = pl.Series(given.name, numbers(frame[given.name]))
            filled.append(values.fill_nan(float(fill)))
    return frame.with_columns(filled) if filled else frame


def check_kinds(design: Design, frame: pl.DataFrame) -> None:
    """Refuse dates where the fit saw numbers, and the reverse: their units would differ."""
    for given in design.inputs:
        column = frame.get_column(given.name)
        differs = (kind_of(column) == "time") != (given.kind == "time")
        if differs and given.low is not None and column.null_count() < len(column):
            raise ValueError(
                f"Column {given.name!r} has type {column.dtype}, but in the fit it held "
                f"{'dates' if given.kind == 'time' else 'numbers'}. Convert it."
            )


def check_size(design: Design, n_rows: int, most_columns: int, remedy: str = "") -> None:
    """Refuse a design that is too large, before any of it is built."""
    widths = [high - low for low, high in pairwise(design.edges)]
    if design.width > most_columns:
        raise ValueError(
            f"The design would have {design.width:,} columns, and the limit is {most_columns:,}. "
            f"{_largest(design, widths)} Leave it out or merge levels{remedy}."
        )
    stored = stored_columns(design)
    needed = 8 * n_rows * sum(stored)
    if needed > _memory() / 2:
        raise ValueError(
            f"The design would take {needed / 1e9:,.1f} GB, over half of this machine's memory. "
            f"{_largest(design, stored)} Use fewer terms or rows."
        )


def stored_columns(design: Design) -> list[int]:
    """For each term, how many values a row stores."""
    return [math.prod(map(len, _choices(design, term))) for term in range(len(design.terms))]


def _largest(design: Design, sizes: list[int]) -> str:
    term = sizes.index(max(sizes))
    count = design.edges[term + 1] - design.edges[term]
    return (
        f"The largest of its {len(sizes):,} term(s) is {design.term_names[term]}, with {count:,}."
    )


def _memory() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _codes(
    design: Design, frame: pl.DataFrame, filled: pl.DataFrame
) -> tuple[dict[int, Array], Array]:
    """Each category's codes, and which rows have every value. Only those need a known level."""
    complete = np.ones(len(frame), bool)
    for given in design.inputs:
        if given.fill is None and frame[given.name].has_nulls():
            complete &= frame[given.name].is_not_null().to_numpy()
    fills = {Column(i.name): i.fill for i in design.inputs if isinstance(i.fill, str)}
    codes = {}
    for k, variable in enumerate(design.variables):
        if isinstance(variable, Category):
            inner = argument(variable.expression)
            rows, fill = (frame, fills.get(inner)) if isinstance(inner, Column) else (filled, None)
            codes[k] = variable.codes(rows, fill)
            if (unseen := complete & (codes[k] == UNSEEN)).any():
                variable.refuse(rows, int(np.argmax(unseen)))
            complete &= codes[k] >= 0
    return codes, complete


def _choices(design: Design, term: int) -> list[range | list[None]]:
    """For each variable of a term, the columns that are stored, or [None] if its code is."""
    parts = design.parts[term]
    categories = [p for p in parts if isinstance(design.variables[p.variable], Category)]
    few = _FEW_LEVELS if len(categories) == len(parts) else _FEW_CROSSED
    coded = categories if math.prod(map(design.size, categories)) > few else []
    return [[None] if part in coded else range(design.size(part)) for part in parts]


def _entries(design: Design, term: int) -> Iterable[_Entry]:
    for choice in product(*reversed(_choices(design, term))):
        place, stride, factors, steps = design.edges[term] - 1, 1, [], []
        for part, column in zip(design.parts[term], reversed(choice), strict=True):
            if column is None:
                steps.append((part.variable, part.skipped, stride))
            else:
                place += column * stride
                factors.append((part.variable, column + part.skipped))
            stride *= design.size(part)
        yield _Entry(place, factors, steps)


def _compress(values: Floats, places: Array, n_columns: int) -> Sparse:
    kept = (places >= 0) & (values != 0)
    starts = np.append(0, np.cumsum(kept.sum(axis=1)))
    matrix = sparse.csr_array((values[kept], places[kept], starts), (len(values), n_columns))
    matrix.sort_indices()
    return Sparse.from_scipy(matrix)
