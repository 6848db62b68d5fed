"""Kernels on the leading `size` rows and columns of an upper triangular factor U."""

import numpy as np

from gramian.arrays import Floats
from gramian.runtime.compiler import inlined_loop, kernel


@inlined_loop
def forward(upper: Floats, size: int, vector: Floats) -> None:
    """vector = inv(U.T) @ vector."""
    for i in range(size):
        vector[i] /= upper[i, i]
        known = vector[i]
        for j in range(np.uintp(i + 1), np.uintp(size)):
            vector[j] -= known * upper[i, j]


@inlined_loop
def backward(upper: Floats, size: int, vector: Floats) -> None:
    """vector = inv(U) @ vector."""
    for i in range(size - 1, -1, -1):
        known = 0.0
        for j in range(np.uintp(i + 1), np.uintp(size)):
            known += upper[i, j] * vector[j]
        vector[i] = (vector[i] - known) / upper[i, i]


@inlined_loop
def remove(upper: Floats, size: int, place: int) -> None:
    """Drop one row and column of U.T @ U, and make U triangular again by rotations."""
    for i in range(size):
        for j in range(np.uintp(max(place, i - 1)), np.uintp(size - 1)):
            upper[i, j] = upper[i, j + np.uintp(1)]
    for i in range(place, size - 1):
        rotate(upper[i], upper[i + 1], i, i, size - 1)


@inlined_loop
def rotate(top: Floats, bottom: Floats, column: int, start: int, stop: int) -> None:
    """Turn two rows, between `start` and `stop`, until `bottom` is zero in this column."""
    length = np.hypot(top[column], bottom[column])
    cosine, sine = top[column] / length, bottom[column] / length
    for j in range(np.uintp(start), np.uintp(stop)):
        top[j], bottom[j] = cosine * top[j] + sine * bottom[j], cosine * bottom[j] - sine * top[j]


@kernel
def solve_rows(upper: Floats, rows: Floats) -> None:
    """Replace each row b by the x with U.T @ U @ x = b."""
    for k in range(len(rows)):
        forward(upper, len(upper), rows[k])
        backward(upper, len(upper), rows[k])


@kernel
def condition(upper: Floats, noise: Floats) -> tuple[float, float]:
    """Estimate 1 / the least eigenvalue of U.T @ U with unit diagonal, by inverse iteration.

    Also returns the largest squared ratio of a column's `noise` to its length.
    """
    size = len(upper)
    lengths, vector = np.zeros(size), np.empty(size)
    for i in range(size):
        for j in range(np.uintp(i), np.uintp(size)):
            lengths[j] += upper[i, j] ** 2
    blur = 0.0
    for j in range(size):
        blur = max(blur, noise[j] ** 2 / lengths[j])
        lengths[j] = np.sqrt(lengths[j])
        vector[j] = (j * j * 0.7548776662 + 0.3) % 1 - 0.5  # No structure to be orthogonal to.
    growth = 1.0
    for _ in range(3):
        for j in range(size):
            vector[j] *= lengths[j] / growth
        forward(upper, size, vector)
        backward(upper, size, vector)
        growth = 0.0
        for j in range(size):
            vector[j] *= lengths[j]
            growth += vector[j] ** 2
        growth = np.sqrt(growth)
    return (max(growth, 1.0) if growth == growth else np.inf), blur
