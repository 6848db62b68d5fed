"""Dense matrix products, a register tile at a time.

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
    buffer = _aligned_zeros(_ROWS, padded)
    sums = _aligned_zeros(padded, padded)
    strips = (size + TILE_HEIGHT - 1) // TILE_HEIGHT
    for start in range(0, n, _ROWS):
        count = min(_ROWS, n - start)
        _pack(values, shift, constant, weights, beside, start, count, buffer)
        for strip in range(strips):
            _prefetch_share(values, start + _ROWS, strip, strips)
            for j in range(strip * TILE_HEIGHT, size, TILE_WIDTH):
                add_tile(sums, buffer, buffer, (strip * TILE_HEIGHT, j), (0, count))
    out = np.empty((size, size))
    for top in range(0, size, 32):
        for j in range(top, size):
            for i in range(top, min(top + 32, j + 1)):
                out[i, j] = out[j, i] = sums[i, j]
    return out


@inlined_loop
def _aligned_zeros(height: int, width: int) -> Floats:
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
        for j in range(d):
            buffer[i, j + 1] = root * (values[row, j] - shift[j])
        for k in range(beside.shape[1]):
            buffer[i, 1 + d + k] = root * beside[row, k]


@inlined_loop
def _prefetch_share(values: Array, start: int, share: int, shares: int) -> None:
    """Fetch one share of the next rows, so that memory and arithmetic overlap."""
    row_bytes, column_bytes = values.strides
    if column_bytes <= row_bytes:
        runs, between, length = _ROWS, row_bytes, values.shape[1] * column_bytes
    else:
        runs, between, length = values.shape[1], column_bytes, _ROWS * row_bytes
    for run in range(runs * share // shares, runs * (share + 1) // shares):
        for offset in range(0, length, CACHE_LINE):
            prefetch(values, start * row_bytes + run * between + offset)


@kernel
def add_product(left: Floats, right: Floats, out: Floats, depth: int) -> None:
    """out += left.T @ right, taking `depth` of their rows at a time.

    BLAS would first copy both, which for a thin matrix takes longer than the product.
    """
    height, width = out.shape
    tiled_height, tiled_width = height - height % TILE_HEIGHT, width - width % TILE_WIDTH
    for start in range(0, len(right), depth):
        stop = min(start + depth, len(right))
        for i in range(0, tiled_height, TILE_HEIGHT):
            for j in range(0, tiled_width, TILE_WIDTH):
                add_tile(out, left, right, (i, j), (start, stop))
        for i in range(0 if tiled_width < width else tiled_height, height):
            for row in range(start, stop):
                for j in range(np.uintp(tiled_width if i < tiled_height else 0), np.uintp(width)):
                    out[i, j] += left[row, i] * right[row, j]
