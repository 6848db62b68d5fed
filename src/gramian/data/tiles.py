"""A dense Gram matrix, a register tile at a time.

BLAS would need a shifted, weighted, float64 copy of its input. Making that copy a few rows at a
time, inside the product, costs almost nothing.
"""

import numpy as np

from gramian.arrays import Array, Floats
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.runtime.instructions import CACHE_LINE, TILE_HEIGHT, TILE_WIDTH, add_tile, prefetch

_ROWS = 48


@kernel
def gram(values: Array, shift: Floats, constant: float, weights: Floats, beside: Floats) -> Floats:
    """A.T @ diag(weights) @ A, where A = [constant, values - shift, beside]."""
    n, d = values.shape
    size = 1 + d + beside.shape[1]
    # An odd number of cache lines in a row keeps a column from crowding one cache set.
    padded = (size + TILE_WIDTH + 7) // 8 * 8 | 8
    buffer = aligned_zeros(_ROWS, padded)
    sums = aligned_zeros(padded, padded)
    # The next rows lie in runs. Fetch a few lines at each tile, so memory and arithmetic overlap.
    row_bytes, column_bytes = values.strides
    runs, between, length = _ROWS, row_bytes, d * column_bytes
    if column_bytes > row_bytes:
        runs, between, length = d, column_bytes, _ROWS * row_bytes
    tiles = (size + TILE_HEIGHT) * (size + TILE_WIDTH) // (2 * TILE_HEIGHT * TILE_WIDTH)
    lines = runs * (abs(length) // CACHE_LINE + 1) // max(tiles - 1, 1) + 1
    for start in range(0, n, _ROWS):
        count = min(_ROWS, n - start)
        _pack(values, shift, constant, weights, beside, start, count, buffer)
        run = offset = 0
        for i in range(0, size, TILE_HEIGHT):
            for j in range(i, size, TILE_WIDTH):
                for _ in range(lines if run < runs else 0):
                    prefetch(values, (start + _ROWS) * row_bytes + run * between + offset)
                    offset += CACHE_LINE
                    if offset >= length:
                        run, offset = run + 1, 0
                add_tile(sums, buffer, buffer, (i, j), (0, count), (0, 8 * TILE_WIDTH))
    out = np.empty((size, size))
    for top in range(0, size, 32):
        for j in range(top, size):
            for i in range(top, min(top + 32, j + 1)):
                out[i, j] = out[j, i] = sums[i, j]
    return out


@kernel
def aligned_zeros(height: int, width: int) -> Floats:
    memory = np.zeros(height * width + 8)
    skip = -np.intp(memory.ctypes.data // np.uintp(8)) % 8
    return memory[skip : skip + height * width].reshape(height, width)


@inlined_loop
def _pack(
    values: Array,
    shift: Floats,
    constant: float,
    weights: Floats,
    beside: Floats,
    start: int,
    count: int,
    buffer: Floats,
) -> None:
    d = values.shape[1]
    for i in range(count):
        row, root = np.uintp(start + i), np.sqrt(weights[start + i])
        buffer[i, 0] = root * constant
        for j in range(np.uintp(d)):
            buffer[np.uintp(i), j + np.uintp(1)] = root * (values[row, j] - shift[j])
        for k in range(beside.shape[1]):
            buffer[i, 1 + d + k] = root * beside[row, k]
