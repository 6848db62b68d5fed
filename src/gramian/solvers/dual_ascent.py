"""Dual coordinate ascent for the hinge loss with an L2 penalty (Hsieh et al., 2008).

Each row has a dual between 0 and its share of the weight, and w = Σ dual·sign·x / l2. A free
intercept needs Σ dual·sign = 0. It follows that sum as a penalised one would, but from a centre
that moves to it after each pass: the method of multipliers.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramian.arrays import Floats, Indices, reciprocal
from gramian.data.entries import row_dot
from gramian.data.source import InMemory
from gramian.runtime.compiler import kernel
from gramian.runtime.threads import stop_if_abandoned
from gramian.solvers.stochastic_kernels import shuffle

_MOST_ROUNDS = 60
# The intercept responds to a row by this share of what the columns do.
_INTERCEPT_SHARE = 0.05


def dual_ascent(data: InMemory, l2: Floats) -> Iterator[tuple[Floats, float]]:
    """Ever better coefficients for shifted columns, each with a floor under the objective."""
    X, y, weights, offset = data.whole
    entries, signs, scales = X.entries(), 2 * y - 1, reciprocal(l2)
    margins = np.ones(len(y)) if offset is None else 1 - signs * offset
    lengths = _lengths(entries, scales[1:], len(y))
    scales[0] = X.constant * _INTERCEPT_SHARE * np.median(lengths)
    rows = signs, margins, weights / data.total_weight, reciprocal(lengths + scales[0])
    coef, duals, passes = np.zeros(data.width), np.zeros(len(y)), 0
    for number in range(_MOST_ROUNDS):
        order = np.arange(len(y))
        for _ in range(3 + 2 * number):
            stop_if_abandoned()
            shuffle(order, passes := passes + 1)
            data.meter.values += data.size * len(order) / len(y)
            order = _sweep(entries, rows, order, scales, duals, coef)
            coef[0] += scales[0] * (signs @ duals)
        feasible = _balanced(duals, signs) if X.constant else duals
        pull = data.rmatvec(signs * feasible)[1:]
        yield coef.copy(), float(margins @ feasible - scales[1:] @ pull**2 / 2)


def _balanced(duals: Floats, signs: Floats) -> Floats:
    """The duals, with those of the heavier class scaled down to match the other's."""
    classes = (signs > 0).astype(np.intp)
    totals = np.bincount(classes, duals, 2).astype(np.float64)
    return duals * (totals.min() * reciprocal(totals))[classes]


@kernel
def _lengths(entries: Any, scales: Floats, n_rows: int) -> Floats:
    out = np.zeros(n_rows)
    for i in range(n_rows):
        for position in entries.span(i):
            j, value = entries.entry(i, position)
            out[i] += value * value * scales[j]
    return out


@kernel
def _sweep(
    entries: Any,
    rows: tuple[Floats, Floats, Floats, Floats],
    order: Indices,
    scales: Floats,
    duals: Floats,
    coef: Floats,
) -> Indices:
    """Maximise over each row's dual. Returns the rows that are not held firmly at a limit."""
    signs, margins, limits, steps = rows
    slopes, rates, kept, count = coef[1:], scales[1:], np.empty_like(order), 0
    for k, i in enumerate(order):
        entries.prefetch(order[min(k + 4, len(order) - 1)])
        shortfall = margins[i] - signs[i] * (coef[0] + row_dot(entries, i, slopes))
        best = min(max(duals[i] + shortfall * steps[i], 0.0), limits[i])
        move, duals[i] = signs[i] * (best - duals[i]), best
        if move != 0:
            coef[0] += move * scales[0]
            for position in entries.span(i):
                j, value = entries.entry(i, position)
                slopes[j] += move * value * rates[j]
        kept[count] = i
        count += move != 0 or abs(shortfall) < 0.3
    return kept[:count]
