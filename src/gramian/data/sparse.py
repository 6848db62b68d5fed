"""A block over compressed sparse rows. It is never made dense."""

from typing import Any, Self

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data.block import Block
from gramian.data.entries import SparseEntries
from gramian.runtime.compiler import kernel


class Sparse(Block):
    """Only columns that are stored in every row get a shift.

    A column with even one zero has a spread of at least mean / √n, so its sums do not cancel.
    """

    def __init__(
        self, arrays: tuple[Array, Array, Floats], shift: Floats, constant: float = 1.0
    ) -> None:
        #: Starts, columns and values, before the shift.
        self.given = SparseEntries(*arrays)
        self.n_rows = len(self.given.starts) - 1
        self.width = len(shift) + 1
        self.shift = shift
        self.constant = constant
        self.row_size = int(self.given.starts[-1] - self.given.starts[0]) / max(self.n_rows, 1)
        self._shifted: Floats | None = None

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        if matrix.format in ("csr", "csc"):
            _check_indices(matrix)
        matrix = matrix.tocsr()
        matrix = type(matrix)(matrix)  # SciPy notes its findings on the object: use our own.
        if not matrix.has_canonical_format:
            matrix = matrix.astype(np.float64)
            matrix.sum_duplicates()
        values = np.ascontiguousarray(matrix.data, np.float64)
        starts = matrix.indptr.astype(np.uintp)
        return cls((starts, _unsigned(matrix.indices), values), np.zeros(matrix.shape[1]))

    def entries(self) -> SparseEntries:
        starts, columns, values = self.given
        if self._shifted is None:
            self._shifted = values - self.shift[columns] if self.shift.any() else values
        return SparseEntries(starts, columns, self._shifted)

    def rows(self, selection: slice | Indices) -> Self:
        if not isinstance(selection, slice):
            return type(self)(_gather(self.given, selection), self.shift, self.constant)
        starts, columns, values = self.given
        start, stop, _ = selection.indices(self.n_rows)
        block = type(self)((starts[start : stop + 1], columns, values), self.shift, self.constant)
        block._shifted = self.entries().values
        return block

    def take(self, columns: Indices) -> Self:
        chosen = columns[1:] - 1
        places = np.full(self.width - 1, -1, np.int32)
        places[chosen] = np.arange(len(chosen))
        # Room for all entries saves a pass to count them. Pages that stay unused cost nothing.
        room = 1 + int(self.given.starts[-1] - self.given.starts[0])
        kept = SparseEntries(
            np.zeros(self.n_rows + 1, np.uintp), np.empty(room, np.uint32), np.empty(room)
        )
        if len(chosen):
            _keep(self.given, places, kept)
        for array in kept[1:]:
            array.resize(kept.starts[-1], refcheck=False)
        return type(self)(kept, self.shift[chosen], self.constant)

    def centred(self) -> Self:
        shift = np.zeros(self.width - 1)
        _shift_full_columns(self.given, shift)
        return type(self)(self.given, shift)

    def unshifted(self, constant: float) -> Self:
        return type(self)(self.given, np.zeros(self.width - 1), constant)


def _unsigned(indices: Array) -> Array:
    return np.ascontiguousarray(indices).view(f"u{indices.itemsize}")


def _check_indices(matrix: Any) -> None:
    """Kernels do not check bounds, and SciPy accepts any indices."""
    starts, indices = matrix.indptr, _unsigned(matrix.indices)
    limit = matrix.shape[matrix.format == "csr"]
    ordered = starts[0] == 0 and (np.diff(starts) >= 0).all()
    if not ordered or starts[-1] > len(indices) or indices.max(initial=0) >= limit:
        raise ValueError("The sparse matrix X has indices outside its shape. Build it again.")


@kernel
def _gather(entries: SparseEntries, rows: Indices) -> tuple[Array, Array, Floats]:
    starts = np.zeros(len(rows) + 1, np.uintp)
    for k, i in enumerate(rows):
        starts[k + 1] = starts[k] + (entries.starts[i + 1] - entries.starts[i])
    columns, values = np.empty(starts[-1], entries.columns.dtype), np.empty(starts[-1])
    slot = 0
    for i in rows:
        for position in entries.span(i):
            columns[slot], values[slot] = entries.entry(i, position)
            slot += 1
    return starts, columns, values


@kernel
def _keep(entries: SparseEntries, places: Array, out: SparseEntries) -> None:
    """Move column j to places[j], or drop it where that is negative."""
    (starts, columns, values), slot = out, np.uintp(0)
    for i in range(len(starts) - 1):
        for position in entries.span(i):
            # Always write, and advance only to keep: a branch here is unpredictable.
            j, values[slot] = entries.entry(i, position)
            columns[slot] = places[j]
            slot += np.uintp(places[j] >= 0)
        starts[i + 1] = slot


@kernel
def _shift_full_columns(entries: SparseEntries, shift: Floats) -> None:
    n = len(entries.starts) - 1
    streak = np.zeros(len(shift), np.uint32)
    for i in range(n):
        survivors = 0
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            if streak[j] == i and value != 0:
                streak[j] += 1
                survivors += 1
        if survivors == 0:
            return
    # The median of the first, middle and last rows.
    low, high = np.zeros(len(shift)), np.zeros(len(shift))
    for i, values in ((0, low), (n // 2, shift), (n - 1, high)):
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            values[j] = value if streak[j] == n else 0.0
    for j in range(len(shift)):
        shift[j] = min(max(shift[j], min(low[j], high[j])), max(low[j], high[j]))
