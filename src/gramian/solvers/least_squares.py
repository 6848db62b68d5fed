"""Least squares and ridge, directly: factor, solve, then refine in doubled precision."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gramian.arrays import EPSILON, Floats
from gramian.data import statistics
from gramian.data.residuals import residual_products
from gramian.data.source import Source
from gramian.penalty import no_penalty
from gramian.runtime.compiler import kernel
from gramian.solvers.factor import Factor
from gramian.solvers.factorise import factorise
from gramian.solvers.problem import PERFECT_FIT, TIGHTEST, Problem, Settings
from gramian.solvers.solution import Solution, Status

DIRECT = ("cholesky", "qr", "svd")
# Above this many values, refine only if the error may exceed _GOOD_ENOUGH.
_COSTLY = 20_000
_GOOD_ENOUGH = 1e-10
_MOST_STEPS = 10


def least_squares(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None = None
) -> Iterator[Solution]:
    """Solve for all targets at once. Of several optima, return the one of minimum norm."""
    data, _, penalty = problem
    method = settings.solver if settings.solver in DIRECT else "cholesky"
    for strength in strengths:
        ridge = None
        if penalty is not no_penalty(data.width) and penalty.l2.any():
            ridge = penalty.l2 * (strength * data.total_weight)
        factor = factorise(data, ridge, method)
        rows, squares, gap, steps = _solve(data, factor, ridge)
        coef = rows.T if data.target_shift.ndim else rows[0]
        dependent: tuple[int, ...] = ()
        if len(factor.dependent):
            coef = coef + data.uncentre(factor.towards_minimum_norm(coef))
            dependent = tuple(int(j) - 1 for j in factor.involved() if penalty.l2[j] == 0)
        status = Status.of(gap, max(settings.tol, TIGHTEST))
        loss = squares / (2 * data.total_weight)
        rank = factor.rank if ridge is None else None
        yield Solution(
            coef, factor.method, status, gap, steps, loss, 0.0, rank, dependent, (), factor
        )


def _solve(data: Source, factor: Factor, ridge: Floats | None) -> tuple[Floats, float, float, int]:
    """A row of coefficients for each target, their residual sum of squares, the gap, the steps."""
    width, shift = data.width, data.X.shift
    coef = np.zeros((data.target_shift.size, width))
    coef[:, 0] = data.target_shift
    if data.gram is not None:
        gram = statistics.gram(data)
        pulls, squares_left = gram[width:, :width], gram.diagonal()[width:].copy()
    else:
        pulls, squares_left = residual_products(data, coef)
    # The share of its error that a step leaves.
    contraction = min(10 * EPSILON * factor.amplification, 0.5)
    enough = _GOOD_ENOUGH if data.size * len(coef) > _COSTLY else 0.1 * EPSILON
    totals, last_size = squares_left, math.inf
    for steps in range(1, _MOST_STEPS + 1):
        right = pulls if ridge is None else pulls - ridge * coef
        size, gap, squares = _apply(coef, factor.solve(right), right, squares_left, totals, shift)
        if ridge is not None:
            squares = float(squares_left.sum()) if steps > 1 else squares - np.sum(ridge * coef**2)
        if steps == 1:
            # The first solution comes through the normal equations, whatever the factor.
            done = 10 * EPSILON * factor.condition <= enough
        else:
            error_left = size * contraction * math.sqrt(factor.condition)
            done, last_size = error_left <= enough or size > last_size / 2, size
        if done:
            break
        pulls, squares_left = residual_products(data, coef)
    return coef, max(squares, 0.0), gap * contraction**2, steps


@kernel
def _apply(
    coef: Floats, change: Floats, right: Floats, squares: Floats, totals: Floats, shift: Floats
) -> tuple[float, float, float]:
    """Add a change stated for shifted columns to coefficients for the given ones.

    Returns the largest change in fitted values relative to the target, the largest relative fall
    in the objective, and the sum of squares that remains.
    """
    size = gap = remaining = 0.0
    for k in range(len(coef)):
        fall, intercept_change = change[k, 0] * right[k, 0], change[k, 0]
        for j in range(1, coef.shape[1]):
            coef[k, j] += change[k, j]
            intercept_change -= shift[j - 1] * change[k, j]
            fall += change[k, j] * right[k, j]
        coef[k, 0] += intercept_change
        left = max(squares[k] - fall, 0.0)
        remaining += left
        if totals[k] > 0:
            size = max(size, np.sqrt(abs(fall) / totals[k]))
            gap = max(gap, abs(fall) / (left + PERFECT_FIT * totals[k]))
    return size, gap, remaining
