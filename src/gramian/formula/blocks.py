"""Build a learned design's block for some rows."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
import scipy

from gramian.arrays import Array, Floats, ones
from gramian.data.block import Block
from gramian.data.coded import Coded
from gramian.data.dense import Dense
from gramian.data.interleave import interleave
from gramian.data.sparse import Sparse
from gramian.formula.columns import compute, numbers
from gramian.formula.design import Design, IndexedDesign, Input
from gramian.formula.layout import Entry, entries
from gramian.formula.tree import Column
from gramian.formula.variables import UNSEEN, Category, argument
from gramian.runtime.threads import each

# Rows are filled in runs that stay in the cache while each column is written across them.
_RUN_VALUES, _LEAST_RUN = 600_000, 2000


class Encoded(NamedTuple):
    block: Block
    offset: Floats | None
    #: False where a value is missing. One outside a function's domain shows in the block.
    complete: Array


def encode(
    design: Design, frame: pl.DataFrame, shift: Floats | None = None, order: Literal["C", "F"] = "C"
) -> Encoded:
    """The block of these rows: dense, with codes for large categories, or sparse if it must be.

    The block's numbers take their `shift`, which has an entry for each column, unless it is sparse.
    """
    n_rows, filled = len(frame), fill_numbers(frame, design.inputs)
    codes, complete = _codes(design, frame, filled)
    # A fixed entry has the same column in every row. A moving one's depends on the row's levels.
    stored = list(entries(design))
    fixed, moving = [e for e in stored if not e.steps], [e for e in stored if e.steps]
    is_sparse = any(entry.factors for entry in moving)  # Codes can stand only for ones.
    valued = fixed + moving if is_sparse else fixed
    values = np.empty((n_rows, len(valued)), np.float64, order)
    places = np.empty((n_rows, len(moving)), np.int32, order)
    step = max(_RUN_VALUES // max(len(stored), 1), _LEAST_RUN)

    def fill(start: int) -> None:
        run = slice(start, start + step)
        levels = {k: column[run] for k, column in codes.items()}
        _write_values(design, valued, filled.slice(start, step), levels, values[run])
        _write_places(moving, levels, places[run])

    each(fill, range(0, n_rows or 1, step))
    columns = np.array([entry.place for entry in fixed], np.intp)
    block: Block
    if is_sparse:
        block = _compress(values, columns, places, design.width - 1)
        # A baseline's rows store nothing, so their NaN would not show.
        complete &= np.isfinite(values).all(axis=1)
    else:
        dense = Dense(values) if shift is None else Dense(values, shift[columns], far=True)
        block = Coded(dense, columns, places, design.width - 1) if moving else dense
    offsets = [compute(offset, filled) for offset in design.offsets]
    return Encoded(block, reduce(np.add, offsets) if offsets else None, complete)


def _write_values(
    design: Design, valued: list[Entry], rows: pl.DataFrame, codes: dict[int, Array], out: Floats
) -> None:
    with np.errstate(all="ignore"):
        bases = {
            k: variable.basis(compute(argument(variable.expression), rows))
            for k, variable in enumerate(design.variables)
            if not isinstance(variable, Category)
        }
        columns = []
        for entry in valued:
            factors = [bases[k][c] if k in bases else codes[k] == c for k, c in entry.factors]
            columns.append(reduce(np.multiply, factors) if factors else ones(len(out)))
    interleave(columns, out)


def _write_places(moving: list[Entry], codes: dict[int, Array], out: Array) -> None:
    """Each entry's column in each row, or -1 at a baseline."""
    for j, entry in enumerate(moving):
        place: Any = entry.place
        present: Any = True
        for k, skipped, stride in entry.steps:
            level = codes[k] - skipped
            place, present = place + level * stride, present & (level >= 0)
        out[:, j] = np.where(present, place, -1)


def encode_indexed(design: IndexedDesign, matrix: Any) -> Block:
    """The block of a sparse file's rows. Features that training never saw have no effect."""
    known = np.array([*design.indices, -1])
    places = np.searchsorted(known[:-1], matrix.indices)
    kept = known[places] == matrix.indices
    starts = np.append(0, np.cumsum(kept))[matrix.indptr]
    shape = (matrix.shape[0], design.width - 1)
    return Sparse.from_scipy(
        scipy.sparse.csr_array((matrix.data[kept], places[kept], starts), shape)
    )


def fill_numbers(frame: pl.DataFrame, inputs: Iterable[Input]) -> pl.DataFrame:
    """The frame, with stand-ins for the missing values of columns that are used as numbers."""
    filled = []
    for given in inputs:
        if given.fill is not None and given.low is not None and frame[given.name].has_nulls():
            fill = {"TRUE": 1.0, "FALSE": 0.0}.get(str(given.fill), given.fill)
            values = pl.Series(given.name, numbers(frame[given.name]))
            filled.append(values.fill_nan(float(fill)))
    return frame.with_columns(filled) if filled else frame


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


def _compress(values: Floats, fixed: Array, moving: Array, n_columns: int) -> Sparse:
    """The block of values whose columns are `fixed` for all rows, and then `moving` by row."""
    places = np.hstack([np.broadcast_to(fixed.astype(np.int32), (len(values), len(fixed))), moving])
    kept = (places >= 0) & (values != 0)
    starts = np.append(0, np.cumsum(kept.sum(axis=1)))
    matrix = scipy.sparse.csr_array((values[kept], places[kept], starts), (len(values), n_columns))
    matrix.sort_indices()
    return Sparse.from_scipy(matrix)
