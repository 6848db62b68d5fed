"""The verbs of a block, written once for any view of its entries."""

from typing import Any

import numpy as np

from gramian.arrays import Array, Floats
from gramian.data.entries import add_row, add_rows, dot_rows, join_halves, row_dot
from gramian.losses.base import evaluate_rows
from gramian.runtime.compiler import kernel

_TILE = 16


@kernel
def matvec(entries: Any, constant: float, coef: Floats, n_rows: int) -> Floats:
    """[constant, X] @ coef."""
    out, column_coef = np.empty((n_rows,) + coef.shape[1:]), coef[1:]  # noqa: RUF005
    for i in range(n_rows):
        if coef.ndim == 1:
            if entries.aligned():
                entries.prefetch(i + _TILE)
            out[i] = constant * coef[0] + row_dot(entries, i, column_coef)
        else:
            for k in range(coef.shape[1]):
                out[i, k] = constant * coef[0, k]
            for position in entries.span(i):
                j, value = entries.entry(i, position)
                entries.prefetch_column(position, column_coef)
                for k in range(coef.shape[1]):
                    out[i, k] += value * column_coef[j, k]
    return out


@kernel
def rmatvec(entries: Any, vector: Floats, out: Floats) -> None:
    """out += X.T @ vector."""
    for start in range(0, len(vector), _TILE):
        stop = min(start + _TILE, len(vector))
        if vector.ndim == 1:
            add_rows(entries, start, stop, vector[start:stop], out, False)
        else:
            for i in range(start, stop):
                for position in entries.span(i):
                    j, value = entries.entry(i, position)
                    entries.prefetch_column(position, out)
                    for k in range(vector.shape[1]):
                        out[j, k] += value * vector[i, k]


@kernel
def column_sums(entries: Any, weights: Floats, sums: Floats, squares: Floats) -> None:
    """sums += X.T @ weights, and squares += (X**2).T @ weights."""
    for i in range(len(weights)):
        if entries.aligned():
            entries.prefetch(i + 4)
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            entries.prefetch_column(position, sums)
            if weights.ndim == 1:
                sums[j] += weights[i] * value
                squares[j] += weights[i] * value * value
            else:
                entries.prefetch_column(position, squares)
                for k in range(weights.shape[1]):
                    sums[j, k] += weights[i, k] * value
                    squares[j, k] += weights[i, k] * value * value


@kernel
def largest(entries: Any, n_rows: int, out: Floats) -> None:
    """out = maximum(out, abs(X).max(axis=0))."""
    for i in range(n_rows):
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            out[j] = max(out[j], abs(value))


@kernel
def gradient(
    entries: Any,
    constant: float,
    loss: Any,
    coef: Floats,
    y: Floats,
    weights: Floats,
    offset: Floats,
    out: Floats,
) -> float:
    """matvec, loss and rmatvec a tile of rows at a time, so that X leaves memory only once."""
    total = 0.0
    eta, slopes, curvatures = np.empty(_TILE), np.empty(_TILE), np.empty(_TILE)
    column_coef, column_out = coef[1:], out[1:]
    tile = _TILE // 2 if entries.aligned() else _TILE  # Short bursts keep memory evenly busy.
    for start in range(0, len(y), tile):
        stop = min(start + tile, len(y))
        dot_rows(entries, start, stop, column_coef, eta)
        offsets = offset[start:stop]
        for k in range(len(offsets)):
            eta[k] += constant * coef[0] + offsets[k]
        total += evaluate_rows(loss, y[start:stop], eta, weights[start:stop], slopes, curvatures)
        add_rows(entries, start, stop, slopes, column_out, True)
        for k in range(len(offsets)):
            out[0] += constant * slopes[k]
    return total


@kernel
def gram(entries: Any, constant: float, width: int, weights: Floats, beside: Floats) -> Floats:
    """The weighted Gram matrix of [constant, X, beside], from each row's pairs of entries."""
    size = width + beside.shape[1]
    out = np.zeros((size, size))
    columns, values = np.zeros(size, np.uintp), np.full(size, constant)
    for i in range(len(weights)):
        count = 1
        for position in entries.span(i):
            j, values[count] = entries.entry(i, position)
            columns[count] = j + np.uintp(1)
            count += values[count] != 0
        for k in range(beside.shape[1]):
            columns[count], values[count] = width + k, beside[i, k]
            count += 1
        for first in range(count):
            weighted = weights[i] * values[first]
            for second in range(np.uintp(first), np.uintp(count)):
                out[columns[first], columns[second]] += weighted * values[second]
    join_halves(out)  # Entries need not be sorted, so either half may hold a pair.
    return out


@kernel
def scatter(entries: Any, out: Floats) -> None:
    """out[:, 1:] += X."""
    for i in range(len(out)):
        add_row(entries, i, 1.0, out[i, 1:], False)


def transpose(
    entries: Any, constant: float, n_rows: int, width: int
) -> tuple[Array, Array, Floats]:
    """[constant, X] as compressed columns, by a counting sort."""
    counts = np.zeros(width + 1, np.uintp)
    counts[1] = n_rows
    _count_by_column(entries, n_rows, counts[2:])
    starts = counts.cumsum()
    # NumPy asks for large pages, which Numba does not. Scattered writes need them.
    rows, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
    rows[:n_rows], values[:n_rows] = np.arange(n_rows), constant
    _sort_by_column(entries, n_rows, starts[1:].copy(), rows, values)
    return starts, rows, values


@kernel
def _count_by_column(entries: Any, n_rows: int, counts: Array) -> None:
    for i in range(n_rows):
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            counts[j] += np.uintp(value != 0)


@kernel
def _sort_by_column(entries: Any, n_rows: int, cursors: Array, rows: Array, values: Floats) -> None:
    for i in range(n_rows):
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            if value != 0:
                rows[cursors[j]], values[cursors[j]] = i, value
                cursors[j] += np.uintp(1)
