"""A block over a NumPy matrix of any layout and numeric type. The matrix is never copied whole."""

from typing import Self

import numpy as np

from gramian.arrays import Array, Floats, Indices, ones, zeros
from gramian.data import tiles
from gramian.data.block import Block
from gramian.data.entries import DenseEntries
from gramian.data.products import FEW, matmul, transposed_matmul
from gramian.losses import Loss
from gramian.runtime.compiler import kernel
from gramian.runtime.threads import each

_COMPILED_TYPES = (np.dtype(np.float64), np.dtype(np.float32))
_PROBES = 15
_NARROW = 64
# Products may apply the shift afterwards while that loses at most four digits.
_FAR = 1e4


class Dense(Block):
    def __init__(
        self, values: Array, shift: Floats | None = None, constant: float = 1.0, far: bool = False
    ) -> None:
        self.values = values
        self.n_rows, self.row_size = values.shape
        self.width = values.shape[1] + 1
        self.shift = zeros(values.shape[1]) if shift is None else shift
        self.constant = constant
        #: Whether some column lies so far from zero that it must be shifted before any product.
        self.far = far

    def entries(self) -> DenseEntries:
        return DenseEntries(np.ascontiguousarray(self._floats()), self.shift)

    def rows(self, selection: slice | Indices) -> Self:
        if isinstance(selection, slice):
            values = self.values[selection]
        else:
            values = _select(self.values, selection, 0)
        return type(self)(values, self.shift, self.constant, self.far)

    def take(self, columns: Indices) -> Self:
        chosen = columns[1:] - 1
        return type(self)(
            _select(self.values, chosen, 1), self.shift[chosen], self.constant, self.far
        )

    def centred(self) -> Self:
        step = max(1, self.n_rows // _PROBES)
        probes = np.array(self.values[step // 2 :: step][:_PROBES], np.float64, order="C")
        shift, far = _medians(probes)
        return type(self)(self.values, shift, 1.0, far)

    def unshifted(self, constant: float) -> Self:
        return type(self)(self.values, None, constant)

    @property
    def pass_cost(self) -> float:
        if self.values.flags.c_contiguous and self.values.dtype in _COMPILED_TYPES:
            return 8 + 0.3 * self.row_size
        return (
            8
            + (2.0 if self.far else 0.45 if self.values.dtype == np.float64 else 1) * self.row_size
        )

    @property
    def gram_cost(self) -> float:
        return 5 + self.row_size * (0.3 + self.row_size / 110)

    def matvec(self, coef: Floats) -> Floats:
        if coef.ndim == 1 and self._suits_loops():
            return super().matvec(coef)
        values, shift = self._for_products()
        with np.errstate(invalid="ignore", over="ignore"):
            return matmul(values, coef[1:], self.constant * coef[0] - shift @ coef[1:])

    def rmatvec(self, vector: Floats) -> Floats:
        if vector.ndim == 1 and self._suits_loops():
            return super().rmatvec(vector)
        values, shift = self._for_products()
        out = np.empty((self.width, *vector.shape[1:]))
        with np.errstate(invalid="ignore", over="ignore"):
            total = ones(self.n_rows) @ vector
            out[0] = self.constant * total
            products = transposed_matmul(vector, values)
            products -= np.multiply.outer(total, shift)
            out[1:] = products.T
        return out

    def column_sums(self, weights: Floats) -> tuple[Floats, Floats]:
        if weights.ndim == 1 and self.values.flags.c_contiguous:
            return super().column_sums(weights)
        if weights.ndim == 1 and not self._by_row():
            return _sums_by_column(self._floats(), self.shift, self.constant, weights)
        design = self.to_array()
        with np.errstate(invalid="ignore", over="ignore"):
            return design.T @ weights, np.square(design, out=design).T @ weights

    def gram(self, weights: Floats, beside: Floats | None = None) -> Floats:
        beside = np.empty((self.n_rows, 0)) if beside is None else beside
        return tiles.gram(self._floats(), self.shift, self.constant, weights, beside)

    def gradient(
        self, loss: Loss, coef: Floats, y: Floats, weights: Floats, offset: Floats | None
    ) -> tuple[float, Floats]:
        if self.values.flags.c_contiguous:
            return super().gradient(loss, coef, y, weights, offset)
        return self._gradient_in_two_steps(loss, coef, y, weights, offset)

    def to_array(self, dtype: type = np.float64) -> Array:
        out: Array = np.empty((self.n_rows, self.width), dtype, "C" if self._by_row() else "F")
        out[:, 0] = self.constant
        with np.errstate(invalid="ignore", over="ignore"):
            np.subtract(self.values, self.shift, out=out[:, 1:])
        return out

    def transposed(self) -> Block:
        return Dense(self.to_array().T, None, 0.0)

    def _suits_loops(self) -> bool:
        """Our own loops start sooner than BLAS, suit short rows, and need no copy."""
        values = self.values
        small = values.size < FEW or self.row_size < _NARROW
        return values.flags.c_contiguous and (small or self.far or values.dtype == np.float32)

    def _by_row(self) -> bool:
        return abs(self.values.strides[1]) <= abs(self.values.strides[0])

    def _floats(self) -> Array:
        values = self.values
        return values if values.dtype in _COMPILED_TYPES else values.astype(np.float64)

    def _for_products(self) -> tuple[Array, Floats]:
        """A matrix with contiguous rows or columns, and the shift that is still to be applied."""
        if self.far or self.values.itemsize not in self.values.strides:
            return self.to_array()[:, 1:], np.zeros_like(self.shift)
        return self._floats(), self.shift


def _select(values: Array, chosen: Indices, axis: int) -> Array:
    """A copy of some rows or columns, in the same layout. Threads share out a large one."""
    if values.flags.f_contiguous and not values.flags.c_contiguous:
        return _select(values.T, chosen, 1 - axis).T
    if not values.flags.c_contiguous:
        return values[chosen] if axis == 0 else values[:, chosen]
    out = np.empty(
        (len(values), len(chosen)) if axis else (len(chosen), values.shape[1]), values.dtype
    )

    def fill(part: slice) -> None:
        source, wanted = (values[part], chosen) if axis else (values, chosen[part])
        source.take(wanted, axis, out[part], "clip")  # Any other mode would buffer the result.

    step = len(out) // (2 if out.size > 50_000 else 1) // (1 + out.size // 4_000_000) + 1
    each(fill, [slice(start, start + step) for start in range(0, len(out) or 1, step)])
    return out


@kernel
def _sums_by_column(
    values: Array, shift: Floats, constant: float, weights: Floats
) -> tuple[Floats, Floats]:
    sums = np.full(len(shift) + 1, constant * weights.sum())
    squares = sums.copy()
    for j in range(len(shift)):
        total = square = 0.0
        for i in range(len(weights)):
            value = values[i, j] - shift[j]
            total += weights[i] * value
            square += weights[i] * value * value
        sums[j + 1], squares[j + 1] = total, square
    return sums, squares


@kernel
def _medians(probes: Floats) -> tuple[Floats, bool]:
    """Each column's median, and whether any dwarfs its column's range. Sorts `probes`.

    A median ignores outliers, and is one of the values, so a constant column shifts to exactly 0.
    """
    count, d = probes.shape
    for top in range(1, count):
        for i in range(top, 0, -1):
            for j in range(d):
                low, high = probes[i - 1, j], probes[i, j]
                probes[i - 1, j], probes[i, j] = min(low, high), max(low, high)
    medians, far = np.empty(d), False
    for j in range(d):
        medians[j] = probes[count // 2, j]
        far |= 0 < _FAR * (probes[count - 1, j] - probes[0, j]) < abs(medians[j])
    return medians, far
