"""Quantile regression on small data, by Barrodale and Roberts's walk from vertex to vertex.

A vertex passes through one row for each coefficient. Each coefficient has a row of its own too,
which costs its L1 weight, so the walk can start from zero.
"""

from typing import Any

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data.source import InMemory
from gramian.data.statistics import require_finite
from gramian.penalty import Penalty
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.solvers.interior_point import Result

# Of rows times squared columns. Beyond this, the interior point method is quicker.
_MOST_WORK = 2e6
# A dual this close to its limit may belong to a tie.
_MARGIN = 1e-7


def simplex(data: InMemory, limit: int, quantile: float, penalty: Penalty) -> Result | None:
    """The optimum, if it is quickly found and the only one. Of several, row order would choose."""
    if penalty.bounded or data.n_rows * data.width**2 > _MOST_WORK:
        return None
    rows, n, own = data.whole, data.n_rows, np.eye(data.width)
    design = np.concatenate([rows.X.to_array(), own])
    require_finite(design)
    targets = np.append(rows.shifted_targets(data.target_shift), np.zeros(data.width))
    l1 = penalty.l1 * data.total_weight
    l1[0] = 1 - rows.X.constant  # Without an intercept, its row holds it at zero.
    upper = np.concatenate([quantile * rows.weights, l1])
    lower = np.concatenate([(quantile - 1) * rows.weights, -l1])
    basis, duals = np.arange(n, len(design)), np.where(targets < 0, lower, upper)
    limit = min(limit, 20 + 12 * data.width)  # Tied rows can make a walk go in circles.
    steps = _walk(design.T.copy(), targets.copy(), lower, upper, basis, duals, limit)
    if steps > limit:
        return None
    # The walk gathers rounding errors, so only its choice of rows is kept.
    try:
        inverse = np.linalg.inv(design[basis])
    except np.linalg.LinAlgError:
        return None
    coef = inverse @ targets[basis]
    coef[basis[basis >= n] - n] = 0
    duals[basis] = -(duals @ design) @ inverse
    gap = _gap(design, targets, coef, lower, upper, basis, duals)
    if not np.isfinite(gap):
        return None
    coef[0] += data.target_shift
    return Result(coef, duals[:n], gap, max(steps, 1), "simplex")


@kernel
def _walk(
    edges: Floats,
    residuals: Floats,
    lower: Floats,
    upper: Floats,
    basis: Indices,
    duals: Floats,
    limit: int,
) -> int:
    """Exchange rows of `basis`, whose duals end as zero, and return the number of steps.

    Along edges[k], every fitted value in the basis stays as it is but the k-th.
    """
    lengths, jumps = np.empty(len(residuals)), np.empty(len(residuals))
    candidates = np.empty(len(residuals), np.uintp)
    for row in basis:
        duals[row] = 0.0
    for step in range(limit + 1):
        k, sign, fall = _steepest(edges, lower, upper, basis, duals)
        if k < 0:
            return step
        edge, count = edges[k], np.uintp(0)
        for i in range(len(edge)):
            lengths[i], jumps[i] = (
                sign * residuals[i] / edge[i],
                abs(edge[i]) * (upper[i] - lower[i]),
            )
        for i in range(len(edge)):
            candidates[count] = i
            count += np.uintp(sign * edge[i] * duals[i] > 0)
        row = _cross(candidates[:count], lengths, jumps, fall, lower, upper, duals)
        if row < 0:
            break
        duals[basis[k]] = lower[basis[k]] if sign > 0 else upper[basis[k]]
        basis[k], duals[row] = row, 0.0
        _eliminate(residuals, edge, residuals[row] / edge[row])
        for other in range(len(edges)):
            if other != k:
                _eliminate(edges[other], edge, edges[other, row] / edge[row])
        scale = 1 / edge[row]
        for i in range(len(edge)):
            edge[i] *= scale
    return limit + 1


@inlined_loop
def _steepest(
    edges: Floats, lower: Floats, upper: Floats, basis: Indices, duals: Floats
) -> tuple[int, float, float]:
    """The edge to follow, or -1; the direction along it; and how fast the objective then falls."""
    best, chosen = 0.0, (-1, 0.0, 0.0)
    for k in range(len(edges)):
        pull = size = 0.0
        for i in range(len(duals)):
            pull += duals[i] * edges[k, i]
            size += abs(edges[k, i]) * (upper[i] - lower[i])
        fall = max(pull + lower[basis[k]], -pull - upper[basis[k]])
        if fall > max(best, 1e-14) * size:
            best, chosen = fall / size, (k, np.sign(pull), fall)
    return chosen


@inlined_loop
def _cross(
    rows: Array,
    lengths: Floats,
    jumps: Floats,
    fall: float,
    lower: Floats,
    upper: Floats,
    duals: Floats,
) -> Any:
    """Cross rows, nearest first, until their jumps use up `fall`. Returns the row to stop at."""
    while len(rows):
        pivot = rows[len(rows) // 2]
        rows[len(rows) // 2], nearer, total = rows[-1], 0, 0.0
        length = lengths[pivot]
        for place in range(len(rows) - 1):
            # Always exchange, and advance only to keep: a branch here is unpredictable.
            i = rows[place]
            rows[place], rows[nearer] = rows[nearer], i
            is_nearer = (lengths[i] < length) | ((lengths[i] == length) & (i < pivot))
            total, nearer = total + jumps[i] * is_nearer, nearer + is_nearer
        if total >= fall:
            rows = rows[:nearer]
            continue
        rows[-1], rows[nearer] = rows[nearer], pivot
        for i in rows[: nearer + 1]:
            duals[i] = lower[i] if duals[i] > 0 else upper[i]
        fall -= total + jumps[pivot]
        if fall <= 0:
            return np.intp(pivot)
        rows = rows[nearer + 1 :]
    return -1


@inlined_loop
def _eliminate(values: Floats, edge: Floats, multiple: float) -> None:
    for i in range(len(values)):
        values[i] -= multiple * edge[i]


@kernel
def _gap(
    design: Floats,
    targets: Floats,
    coef: Floats,
    lower: Floats,
    upper: Floats,
    basis: Indices,
    duals: Floats,
) -> float:
    """The duality gap, if it is only rounding and every edge clearly rises. Otherwise infinity."""
    for i in basis:
        if not min(upper[i] - duals[i], duals[i] - lower[i]) > _MARGIN * (upper[i] - lower[i]):
            return np.inf
    gap = 0.0
    for i in range(len(targets)):
        residual, size = targets[i], abs(targets[i])
        for j in range(len(coef)):
            residual, size = residual - design[i, j] * coef[j], size + abs(design[i, j] * coef[j])
        excess = residual * ((upper[i] if residual > 0 else lower[i]) - duals[i])
        if not excess <= 1e-12 * size * (upper[i] - lower[i]):
            return np.inf
        gap += excess
    return gap
