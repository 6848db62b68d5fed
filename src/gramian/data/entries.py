"""How kernels read a row: as (column, value) entries, whatever the storage.

Each view has `span(i)`, the positions of row i's entries; `entry(i, position)`; `prefetch(i)` and
`prefetch_span(i)`; `prefetch_column(position, array)`, for the element of `array` that a later
entry will need; and `aligned()`, whether a position is the same column in every row. Columns do
not count the intercept.
"""

from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats
from gramian.runtime.compiler import compiled_methods, inlined_loop
from gramian.runtime.instructions import CACHE_LINE, prefetch

#: An array of more numbers than this outgrows a core's cache, and is fetched many entries ahead.
CACHED, _LEAD = 150_000, 192
_ROWS_AHEAD = 16


@compiled_methods
class DenseEntries(NamedTuple):
    values: Array
    shift: Floats

    def span(self, i: int) -> Any:
        return range(np.uintp(self.values.shape[1]))

    def entry(self, i: int, position: int) -> tuple[Any, float]:
        return position, self.values[np.uintp(i), position] - self.shift[position]

    def prefetch_span(self, i: int) -> None:
        pass

    def prefetch(self, i: int, near: bool = False) -> None:
        _fetch_rows(self.values, i, 1, near)

    def prefetch_column(self, position: int, array: Floats) -> None:
        pass

    def aligned(self) -> bool:
        return True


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

    def prefetch_span(self, i: int) -> None:
        prefetch(self.starts, 8 * i, True)

    def prefetch(self, i: int, near: bool = False) -> None:
        if i + 1 < len(self.starts):
            for position in range(np.intp(self.starts[i]), np.intp(self.starts[i + 1]), 8):
                prefetch(self.values, 8 * position, near)
                prefetch(self.columns, self.columns.itemsize * position, near)

    def prefetch_column(self, position: int, array: Floats) -> None:
        if array.size > CACHED:
            later = min(position + np.uintp(_LEAD), np.uintp(len(self.columns) - 1))
            prefetch(array, array.strides[0] * np.intp(self.columns[later]))

    def aligned(self) -> bool:
        return False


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
            value = self.values[row, position] - self.shift[position]
            return np.uintp(self.places[position]), value
        code = self.codes[row, position - n_numbers]
        return np.uintp(max(code, 0)), 1.0 if code >= 0 else 0.0

    def prefetch_span(self, i: int) -> None:
        pass

    def prefetch(self, i: int, near: bool = False) -> None:
        prefetch(self.values, i * self.values.strides[0], near)
        prefetch(self.codes, i * self.codes.strides[0], near)

    def prefetch_column(self, position: int, array: Floats) -> None:
        pass

    def aligned(self) -> bool:
        return False


@inlined_loop
def _fetch_rows(matrix: Array, first: int, count: int, near: bool) -> None:
    row_bytes = matrix.strides[0]
    for offset in range(first * row_bytes, (first + count) * row_bytes, CACHE_LINE):
        prefetch(matrix, offset, near)


@inlined_loop
def join_halves(matrix: Floats) -> None:
    """Add the parts above and below the diagonal, and put their sum in both."""
    for top in range(0, len(matrix), 32):
        for b in range(top, len(matrix)):
            for a in range(top, min(top + 32, b)):
                matrix[a, b] = matrix[b, a] = matrix[a, b] + matrix[b, a]


@inlined_loop
def row_dot(entries: Any, i: int, coef: Floats) -> float:
    """X[i] @ coef."""
    total = 0.0
    for position in entries.span(i):
        j, value = entries.entry(i, position)
        entries.prefetch_column(position, coef)
        total += value * coef[j]
    return total


@inlined_loop
def add_row(entries: Any, i: int, scale: float, out: Floats, fetched: bool) -> None:
    """out += scale * X[i]. Unless they are already `fetched`, ask for later elements of `out`."""
    for position in entries.span(i):
        j, value = entries.entry(i, position)
        if not fetched:
            entries.prefetch_column(position, out)
        out[j] += scale * value


@inlined_loop
def dot_rows(entries: Any, start: int, stop: int, coef: Floats, out: Floats) -> None:
    """out = X[start:stop] @ coef. Aligned rows go four at a time, and share each load.

    It fetches half of some later rows, and `add_rows` the rest, so that memory is never idle.
    """
    rest = start + (stop - start) // 4 * 4 if entries.aligned() else start
    for i in range(start, rest, 4):
        k = i - start
        _fetch_rows(entries.values, (start + i) // 2 + _ROWS_AHEAD, 2, False)
        a = b = c = d = 0.0
        for position in entries.span(i):
            a += entries.entry(i, position)[1] * coef[position]
            b += entries.entry(i + 1, position)[1] * coef[position]
            c += entries.entry(i + 2, position)[1] * coef[position]
            d += entries.entry(i + 3, position)[1] * coef[position]
        out[k], out[k + 1], out[k + 2], out[k + 3] = a, b, c, d
    for i in range(rest, stop):
        out[i - start] = row_dot(entries, i, coef)


@inlined_loop
def add_rows(
    entries: Any, start: int, stop: int, scales: Floats, out: Floats, after_dots: bool
) -> None:
    """out += X[start:stop].T @ scales, while fetching what `dot_rows`, if it ran, did not."""
    rest = start + (stop - start) // 4 * 4 if entries.aligned() else start
    for i in range(start, rest, 4):
        k = i - start
        first, count = ((i + stop) // 2, 2) if after_dots else (i, 4)
        _fetch_rows(entries.values, first + _ROWS_AHEAD, count, False)
        a, b, c, d = scales[k], scales[k + 1], scales[k + 2], scales[k + 3]
        for position in entries.span(i):
            out[position] += (
                a * entries.entry(i, position)[1]
                + b * entries.entry(i + 1, position)[1]
                + c * entries.entry(i + 2, position)[1]
                + d * entries.entry(i + 3, position)[1]
            )
    for i in range(rest, stop):
        entries.prefetch(i + _ROWS_AHEAD)
        add_row(entries, i, scales[i - start], out, after_dots)
