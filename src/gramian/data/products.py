"""Products of a dense matrix with a thin one. BLAS would first copy both, which takes longer."""

import numpy as np

from gramian.arrays import Array, Floats, zeros
from gramian.runtime.compiler import inlined, kernel
from gramian.runtime.instructions import TILE_HEIGHT, TILE_WIDTH, add_tile

#: Products with fewer multiplications are not worth compiling a kernel for.
FEW = 400_000
# Rows longer than this are read a few at a time, from end to end.
_WIDE = 1000
# Rows up to this long are prefetched whole.
_SHORT = 300


def matmul(values: Array, coef: Floats, plus: Floats | None = None) -> Floats:
    """values @ coef, plus a row."""
    if coef.ndim == 1 or values.size * coef.shape[1] < FEW:
        product = values.astype(np.float64, copy=False) @ coef
        return product if plus is None else np.add(product, plus, out=product)
    right = _padded(coef, TILE_WIDTH)
    out = np.zeros((len(values), right.shape[1]))
    _add_product(values.T, right, out, 256 if values.flags.c_contiguous else 32)
    return _resized(out, zeros(coef.shape[1]) if plus is None else plus)


def transposed_matmul(vector: Floats, values: Array) -> Floats:
    """vector.T @ values."""
    if vector.ndim == 1 or values.size * vector.shape[1] < FEW:
        return vector.T @ values.astype(np.float64, copy=False)
    if not values.flags.c_contiguous or (
        vector.shape[1] > TILE_HEIGHT and values.shape[1] <= _WIDE
    ):
        right = _padded(vector, TILE_WIDTH)
        out = np.zeros((values.shape[1], right.shape[1]))
        _add_product(values, right, out, 32 if values.flags.c_contiguous else 512)
        return out[:, : vector.shape[1]].T
    left = _padded(vector, TILE_HEIGHT)
    out = np.zeros((left.shape[1], values.shape[1]))
    _add_product(left, values, out, 16 if values.shape[1] > _WIDE else 64)
    return out[: vector.shape[1]]


def _padded(matrix: Floats, multiple: int) -> Floats:
    count = matrix.shape[1]
    return _resized(np.ascontiguousarray(matrix), zeros(count + -count % multiple))


@kernel
def _resized(matrix: Floats, plus: Floats) -> Floats:
    """`plus` added to each row, cut or padded to its length. NumPy is slow on such short rows."""
    out, shared = np.empty((len(matrix), len(plus))), min(len(plus), matrix.shape[1])
    for i in range(len(matrix)):
        for j in range(len(plus)):
            out[i, j] = plus[j] + matrix[i, j] if j < shared else plus[j]
    return out


@kernel
def _add_product(left: Array, right: Array, out: Floats, depth: int) -> None:
    """out += left.T @ right, taking `depth` of their rows at a time."""
    height, width = out.shape
    tiled_height, tiled_width = height - height % TILE_HEIGHT, width - width % TILE_WIDTH
    # The last few rows of `out` come from a tile that overlaps the one before it.
    overlapping, last = 0 < tiled_height < height, left[:, max(height - TILE_HEIGHT, 0) :]
    spare = np.zeros((TILE_HEIGHT, width if overlapping else 0))
    ahead = _lead(left, depth, 2 * TILE_HEIGHT), _lead(right, depth, 2 * TILE_WIDTH)
    for start in range(0, len(right), depth):
        stop = min(start + depth, len(right))
        for i in range(0, tiled_height, TILE_HEIGHT):
            for j in range(0, tiled_width, TILE_WIDTH):
                add_tile(out, left, right, (i, j), (start, stop), ahead)
        for j in range(0, tiled_width if overlapping else 0, TILE_WIDTH):
            add_tile(spare, last, right, (0, j), (start, stop), ahead)
        first = tiled_width if tiled_height else 0
        for i in range(height if first < width else 0):
            for row in range(start, stop):
                for j in range(np.uintp(first), np.uintp(width)):
                    out[i, j] += left[row, i] * right[row, j]
    for i in range(tiled_height, height if overlapping else 0):
        for j in range(tiled_width):
            out[i, j] += spare[i - height + TILE_HEIGHT, j]


@inlined
def _lead(matrix: Array, depth: int, columns: int) -> int:
    """How many bytes ahead to fetch: the next rows if they are short, else later columns."""
    return depth * matrix.strides[0] if matrix.shape[1] <= _SHORT else columns * matrix.strides[1]
