"""How kernels read a row: as (column, value) entries, whatever the storage.

Each view has `span(i)`, the positions of row i's entries; `entry(i, position)`; and
`prefetch(i)`. Columns here do not count the intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats
from gramian.runtime.compiler import compiled_methods, inlined_loop
from gramian.runtime.instructions import CACHE_LINE, prefetch


@compiled_methods
class DenseEntries(NamedTuple):
    values: Array
    shift: Floats

    def span(self, i: int) -> Any:
        return range(np.uintp(self.values.shape[1]))

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        return position, self.values[np.uintp(i), position] - self.shift[position]

    def prefetch(self, i: int) -> None:
        row_bytes = self.values.strides[0]
        for offset in range(i * row_bytes, (i + 1) * row_bytes, CACHE_LINE):
            prefetch(self.values, offset)


@compiled_methods
class SparseEntries(NamedTuple):
    """Compressed rows, with unsigned indices."""

    starts: Array
    columns: Array
    values: Floats

    def span(self, i: int) -> Any:
        return range(np.uintp(self.starts[np.uintp(i)]), np.uintp(self.starts[np.uintp(i + 1)]))

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        return np.uintp(self.columns[position]), self.values[position]

    def prefetch(self, i: int) -> None:
        if i + 1 < len(self.starts):
            for position in range(np.intp(self.starts[i]), np.intp(self.starts[i + 1]), 8):
                prefetch(self.values, 8 * position)
                prefetch(self.columns, self.columns.itemsize * position)


@compiled_methods
class CodedEntries(NamedTuple):
    """Numbers, then a 1 for each category."""

    values: Array
    shift: Floats
    places: Array
    codes: Array

    def span(self, i: int) -> Any:
        return range(np.uintp(len(self.places) + self.codes.shape[1]))

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        row, n_numbers = np.uintp(i), np.uintp(len(self.places))
        if position < n_numbers:
            return np.uintp(self.places[position]), self.values[row, position] - self.shift[position]
        code = self.codes[row, position - n_numbers]
        return np.uintp(max(code, 0)), 1.0 if code >= 0 else 0.0

    def prefetch(self, i: int) -> None:
        prefetch(self.values, i * self.values.strides[0])
        prefetch(self.codes, i * self.codes.strides[0])


@inlined_loop
def row_dot(entries: Any, i: int, coef: Floats) -> float:
    """X[i] @ coef."""
    total = 0.0
    for position in entries.span(i):
        j, value = entries.entry(i, position)
        total += value * coef[j]
    return total


@inlined_loop
def add_row(entries: Any, i: int, scale: float, out: Floats) -> None:
    """out += scale * X[i]."""
    for position in entries.span(i):
        j, value = entries.entry(i, position)
        out[j] += scale * value
