"""The least-squares gradient in doubled precision, for refining a solution.

A number is carried as high + low, where low is what rounding took from high.
"""

from functools import partial
from typing import Any

import numpy as np

from gramian.arrays import Floats, zeros
from gramian.data.source import Rows, Source
from gramian.runtime.compiler import exact_kernel, inlined
from gramian.runtime.instructions import fma


class _Doubled:
    """A mergeable sum: `parts` is high and low stacked."""

    def __init__(self, parts: Floats) -> None:
        self.parts = parts

    def __iadd__(self, other: _Doubled) -> _Doubled:
        high, error = _two_sum.py_func(self.parts[0], other.parts[0])  # type: ignore[attr-defined]
        return _Doubled(np.stack([high, self.parts[1] + other.parts[1] + error]))


def residual_products(data: Source, coef: Floats) -> tuple[Floats, Floats]:
    """For each row of `coef`, design.T @ (weights * r) and the sum of weights * r².

    `coef` has a row for each target, on the columns as given: subtracting the shift would round.
    """
    cost = 6 * len(coef) * data.X.pass_cost
    parts = data.sum(partial(_block_products, coef), cost, coef.size).parts
    total = parts[0] + parts[1]
    return total[:, :-1], total[:, -1]


def _block_products(coef: Floats, rows: Rows) -> _Doubled:
    X, y = rows.X, rows.y.reshape(len(rows.y), -1)
    offset = (zeros(y.size) if rows.offset is None else rows.offset).reshape(y.shape)
    entries = X.unshifted(X.constant).entries()
    return _Doubled(_products(entries, X.constant, X.shift, coef, y, offset, rows.weights))


@inlined
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@inlined
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    product = a * b
    high, error = _two_sum(high, product)
    return high, low + (error + fma(a, b, -product))


@exact_kernel
def _products(
    entries: Any,
    constant: float,
    shift: Floats,
    coef: Floats,
    y: Floats,
    offset: Floats,
    weights: Floats,
) -> Floats:
    targets, width = coef.shape
    parts = np.zeros((2, targets, width + 1))
    for k in range(targets):
        slopes, highs, lows = coef[k, 1:], parts[0, k, 1:], parts[1, k, 1:]
        sum_high = sum_low = 0.0
        for i in range(len(y)):
            high, low = _two_sum(y[i, k], -offset[i, k])
            high, low = _add_product(high, low, -constant, coef[k, 0])
            for position in entries.span(i):
                j, value = entries.entry(i, position)
                high, low = _add_product(high, low, -value, slopes[j])
            parts[0, k, width] += weights[i] * (high + low) ** 2
            high, low = _two_sum(high, low)
            high, low = _add_product(0.0, weights[i] * low, weights[i], high)
            sum_high, sum_low = _add_product(sum_high, sum_low + constant * low, constant, high)
            for position in entries.span(i):
                j, value = entries.entry(i, position)
                highs[j], lows[j] = _add_product(highs[j], lows[j] + value * low, value, high)
        parts[0, k, 0], parts[1, k, 0] = sum_high, sum_low
        for column in range(width - 1):
            highs[column], lows[column] = _add_product(
                highs[column], lows[column] - shift[column] * sum_low, -shift[column], sum_high
            )
    return parts
