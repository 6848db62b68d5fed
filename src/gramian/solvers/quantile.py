"""Quantile regression: leave out most rows or most columns, solve the rest, and check."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy

from gramian.arrays import Floats, reciprocal
from gramian.data import statistics
from gramian.data.source import InMemory
from gramian.losses.robust import Pinball
from gramian.penalty import Penalty
from gramian.solvers.interior_point import LeftOut, Result, interior_point
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.roots import stable_root
from gramian.solvers.simplex import simplex
from gramian.solvers.solution import Solution, Status

_MOST_STEPS = 300
_FEW_COLUMNS = 300
_LARGEST = 10_000


def quantile_regression(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    data, loss = problem.data.in_memory(), problem.loss
    assert isinstance(loss, Pinball)
    if problem.penalty.l2.any():
        raise ValueError("Quantile regression takes only an L1 penalty. Use l1_ratio=1.")
    limit, rows = settings.max_iter or _MOST_STEPS, data.whole
    y = rows.shifted_targets(data.target_shift)
    floor = 1e-7 * (np.abs(y).mean() + abs(data.target_shift)) + 1e-150  # For a perfect fit.
    for strength in strengths:
        penalty = problem.penalty.scaled(strength)
        result = _few_columns(data, loss.quantile, penalty, limit)
        total_loss = loss.evaluate(rows.y, rows.eta(result.coef), rows.weights)[0]
        mean_loss = total_loss / data.total_weight
        gap = result.gap / data.total_weight / (mean_loss + penalty.value(result.coef) + floor)
        status = Status.of(gap, max(settings.tol, 1e-9), result.iterations >= limit)
        # The loss rises in step with the intercept's rounding, so the shifts are summed exactly.
        coef = data.uncentre(result.coef, lambda left, right: math.fsum(left * right))
        yield Solution(coef, result.solver, status, gap, result.iterations, mean_loss)


def entry_strength(problem: Problem, part: Problem) -> float:
    """A strength just above that at which the first other column would join the fit of `part`.

    A row on the fit has no one slope. The interior point method's duals treat all such rows alike.
    """
    data, loss, penalty = problem
    assert isinstance(loss, Pinball)
    duals = interior_point(part.data.in_memory(), _MOST_STEPS, loss.quantile, part.penalty).duals
    return 1.001 * float(np.max(_pulls(data.in_memory(), duals, penalty) * reciprocal(penalty.l1)))


def _pulls(data: InMemory, duals: Floats, penalty: Penalty) -> Floats:
    """How hard the rows pull each coefficient from zero, where its bounds let it go that way."""
    pulls = data.rmatvec(duals) / data.total_weight
    statistics.require_finite(pulls)
    return np.abs(pulls) * np.where(pulls > 0, penalty.upper > 0, penalty.lower < 0)


def _few_columns(data: InMemory, quantile: float, penalty: Penalty, limit: int) -> Result:
    """Bring in penalised columns only as the duals call for them."""
    chosen = ~penalty.can_vanish | (data.width <= _FEW_COLUMNS)
    while True:
        columns = np.flatnonzero(chosen)
        if len(columns) > _LARGEST:
            raise ValueError(
                f"Quantile regression takes at most {_LARGEST} active columns. Raise alpha."
            )
        result = _few_rows(data.take(columns), quantile, penalty.take(columns), limit)
        if chosen.all():
            return result
        pulls = _pulls(data, result.duals, penalty)
        wanted = np.flatnonzero(~chosen & (pulls > penalty.l1))
        if not len(wanted):
            coef = np.zeros(data.width)
            coef[columns] = result.coef
            return result._replace(coef=coef)
        keenest = np.argsort(penalty.l1[wanted] / pulls[wanted])[: 50 + len(columns) // 2]
        chosen[wanted[keenest]] = True


def _few_rows(data: InMemory, quantile: float, penalty: Penalty, limit: int) -> Result:
    """Portnoy and Koenker (1997): rows far from a sample's fit matter only by their side of it."""
    solve = partial(interior_point, quantile=quantile, penalty=penalty)
    count = int(math.sqrt(data.width) * data.n_rows ** (2 / 3))
    if data.n_rows <= max(4 * count, 5000):
        return simplex(data, limit, quantile, penalty) or solve(data, limit)
    rows, pilot = data.whole, solve(data.sample(count).in_memory(), limit, precision=1e-3).coef
    residuals = rows.y - rows.eta(pilot)
    distances, near = np.abs(residuals) / _uncertainties(data), np.zeros(data.n_rows, bool)
    duals = rows.weights * (quantile - (residuals < 0))
    while 2 * count < data.n_rows:
        near |= distances <= np.partition(distances, count)[count]
        for _ in range(3):
            rest = LeftOut(data.rmatvec(duals * ~near), data.total_weight, pilot)
            result = solve(data.select(np.flatnonzero(near)).in_memory(), min(limit, 50), rest=rest)
            crossed = ((rows.y - rows.eta(result.coef)) * duals < 0) & ~near
            # With too few rows on one side, the smaller problem has no minimum.
            solved = result.gap <= 1e-8 * (rows.weights @ np.abs(residuals))
            if not solved or crossed.sum() > count / 10:
                break
            if not crossed.any():
                duals[near] = result.duals
                return result._replace(duals=duals)
            near |= crossed
        count *= 2
    return solve(data, limit)


def _uncertainties(data: InMemory) -> Floats:
    """Roughly the square root of each row's leverage, from a few random directions."""
    upper = stable_root(statistics.gram(data)[: data.width, : data.width], np.zeros(data.width))
    noise = np.random.default_rng(0).standard_normal((data.width, 16))
    directions = scipy.linalg.solve_triangular(upper, noise)
    return data.collect(lambda rows: np.linalg.norm(rows.X.matvec(directions), axis=1) + 1e-150)
