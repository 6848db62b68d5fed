"""Large dense ridge from a rough factor, in float32 where that will do: it takes half as long.

The factor only proposes steps. A duality gap from the data as given judges the result.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from gramian.arrays import Array, Floats, reciprocal
from gramian.data.dense import Dense
from gramian.data.source import Rows
from gramian.solvers.objective import Objective
from gramian.solvers.problem import LARGEST_MATRIX, Problem
from gramian.solvers.roots import solve_upper, upper_root
from gramian.solvers.solution import Solution, Status

# On less, the passes that correct the answer cost more than they save.
_FEWEST_VALUES, _FEWEST_ROWS, _FEWEST_COLUMNS = 200_000, 100, 500
# The types to try, and for each the most that the mean diagonal may be, in units of the penalty.
# Wide data seldom lack rank, so they can risk more.
_TALL = {np.float32: 5e4}
_WIDE = {np.float32: 1e6, np.float64: 1e9}
_GOOD_ENOUGH = 1e-11


class _Corrected(NamedTuple):
    coef: Floats
    loss: float
    #: The duality gap before this correction.
    gap: float


def quick_ridge(problem: Problem, strength: float, tol: float) -> Solution | None:
    """A fit as exact as a direct one, or None where a rough factor cannot help."""
    if not _is_large_ridge(problem):
        return None
    data, l2 = problem.data, strength * problem.penalty.l2
    correct, limits = (_by_rows, _WIDE) if data.width > data.n_rows else (_by_columns, _TALL)
    sample = data.sample(8).whole
    with np.errstate(all="ignore"):
        trace = sample.X.squares(sample.weights / sample.weights.sum()) @ reciprocal(l2)
        for dtype, limit in limits.items():
            suits = trace <= limit * min(data.n_rows, data.width)
            if suits and (solution := _settle(correct(problem, l2, dtype), l2, tol)):
                return solution._replace(coef=data.uncentre(solution.coef))
    return None


def _is_large_ridge(problem: Problem) -> bool:
    data, _, penalty = problem
    fewest = _FEWEST_ROWS if data.width > data.n_rows else _FEWEST_COLUMNS
    if not (fewest <= min(data.n_rows, data.width) <= LARGEST_MATRIX):
        return False
    if data.size < _FEWEST_VALUES or data.streams or not isinstance(data.X, Dense):
        return False
    one_target = problem.is_least_squares and not data.target_shift.ndim
    return one_target and data.gram is None and penalty.smooth and bool(penalty.l2[1:].all())


def _settle(corrections: Iterator[_Corrected], l2: Floats, tol: float) -> Solution | None:
    """Where the corrections end, if they die away quickly."""
    last, last_size, first_gap = np.zeros(len(l2)), math.inf, 0.0
    for steps, (coef, loss, gap) in enumerate(corrections, 1):
        squares, first_gap = l2 @ coef**2, first_gap or gap
        # The gap shows errors in the fitted values that the coefficients' norm would hide.
        size = math.sqrt(np.maximum(l2 @ (coef - last) ** 2 / squares, np.divide(gap, first_gap)))
        if not size < last_size / 4:
            break
        next_size, share = size * size / last_size, float(gap / (loss + squares / 2))
        if steps > 1 and share <= tol and next_size <= _GOOD_ENOUGH:
            return Solution(coef, "cholesky", Status.CONVERGED, share, steps, loss)
        last, last_size = coef, size
    return None


def _by_columns(problem: Problem, l2: Floats, dtype: type) -> Iterator[_Corrected]:
    """Newton's steps with a rough Hessian."""
    data, objective = problem.data, Objective(problem)
    gram = data.sum(partial(_column_products, dtype), data.X.gram_cost, data.width**2)
    gram /= data.total_weight
    gram[0, 0] = 1  # Even with no intercept, whose gradient is then zero.
    upper, coef, means = upper_root(gram, l2), objective.null, gram[0]
    while upper is not None:
        _, loss, gradient = objective.at(coef)
        pull = -gradient - l2 * coef
        gap = (reciprocal(l2) @ (pull - means * pull[0]) ** 2 + pull[0] ** 2) / 2
        change = solve_upper(upper, pull)
        coef = coef + change
        # The loss changes by its mean gradient on the way, which ends at -l2 * coef.
        yield _Corrected(coef, float(loss + (gradient - l2 * coef) @ change / 2), float(gap))


def _by_rows(problem: Problem, l2: Floats, dtype: type) -> Iterator[_Corrected]:
    """The slopes are X.T @ pulls / l2. At the optimum, the pulls are the weighted residuals."""
    data, scales = problem.data.in_memory(), reciprocal(l2)
    weights = data.whole.weights / data.total_weight
    residuals = targets = data.whole.shifted_targets(data.target_shift)[:, 0]
    products = data.sum_bands(partial(_row_products, cast(Dense, data.X), scales, dtype))
    upper = upper_root(products, 1 / weights)
    if upper is None:
        return
    level = solve_upper(upper, np.ones(data.n_rows))
    pulls, coef = np.zeros(data.n_rows), np.zeros(data.width)
    while True:
        errors = residuals - pulls / weights
        change = solve_upper(upper, errors)
        # The intercept rises until the pulls sum to zero.
        rise = data.X.constant * (pulls.sum() + change.sum()) / level.sum()
        change -= rise * level
        pulls += change
        # Worked out afresh from all the pulls, a large column's slope would round anew each time.
        coef += data.rmatvec(change) * scales
        coef[0] += rise
        whole = np.append(coef[0] + data.target_shift, coef[1:])
        yield _Corrected(whole, float(pulls**2 @ (0.5 / weights)), float(weights @ errors**2 / 2))
        residuals = targets - data.matvec(coef)


def _column_products(dtype: type, rows: Rows) -> Array:
    return _products(rows.X.to_array(dtype), rows.weights)


def _row_products(X: Dense, scales: Floats, dtype: type, band: slice) -> Array:
    given = slice(band.start - 1, band.stop - 1)
    design = Dense(X.values[:, given], X.shift[given]).to_array(dtype)
    return _products(design.T, np.append(0.0, scales[band]))


def _products(design: Array, weights: Floats) -> Array:
    with np.errstate(all="ignore"):
        design *= np.sqrt(weights).astype(design.dtype)[:, None]
        return design.T @ design
