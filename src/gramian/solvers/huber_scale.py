"""Huber regression with its scale: a search over the scale around fits at a fixed threshold.

The objective, mean(s + 2·huber(r, epsilon·s) / s) + penalty, is convex in the coefficients and the
scale s together (Owen, 2007). At its minimum, mean(min(r², (epsilon·s)²)) = s².
"""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Rows, Source
from gramian.losses.robust import Huber
from gramian.penalty import Penalty
from gramian.solvers.choose import solve
from gramian.solvers.curvature import pilot_sample
from gramian.solvers.huber_start import approach
from gramian.solvers.huber_ties import central
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.row_space import is_wide, row_space
from gramian.solvers.solution import Solution, Status

_MOST_TRIALS, _MOST_ALTERNATIONS = 200, 8
# Wider than this, a few Gram matrices cost more than the search that they would shorten.
_NARROW = 300
_LONGEST_STEP = math.log(30)
_NEARLY_GONE = 1e-3
# A search begins above this share of the target's spread, where rounding cannot yet stop a fit.
_LEAST_START = 1e-12


class _Trial(NamedTuple):
    log_scale: float
    coef: Floats
    #: The logarithm of the scale that this fit's residuals suggest, less `log_scale`.
    excess: float


class _Residuals(NamedTuple):
    """What a fit's residuals say of the scale."""

    slope: float
    #: The best scale, if no row crosses the threshold. It is 0 only for an exact fit.
    suggested: float
    #: The root mean square of the fitted values.
    fitted: float

    @classmethod
    def of(cls, data: Source, coef: Floats, epsilon: float, scale: float) -> Self:
        sums = data.sum(partial(_residual_sums, data.centre(coef), epsilon * scale))
        inside, outside, fitted = sums / data.total_weight
        room = 1 - epsilon**2 * outside
        slope = room - inside / scale**2
        suggested = math.sqrt(inside / room) if room > 0.05 else scale * (1 - slope)
        return cls(slope, max(suggested, 1e-9 * scale * bool(outside)), math.sqrt(fitted))


def fit_huber(
    data: Source, epsilon: float, penalty: Penalty, settings: Settings, start: Floats | None = None
) -> tuple[Solution, float]:
    """The solution and its scale."""
    problem = Problem(data, Huber(1.0), penalty)
    if is_wide(problem) and (reduction := row_space(problem)):
        # Reduce once, so that each trial can start from the last.
        data, _, penalty = reduction.reduced
        solution, scale = fit_huber(data, epsilon, penalty, settings)
        return reduction.restore(solution), scale
    precision = math.sqrt(settings.aim(problem, 1)) / 10
    sample = pilot_sample(problem, problem.size) if start is None else None
    spread = _root_mean_square(sample or data, None)
    if sample:
        pilot, scale = fit_huber(sample, epsilon, penalty, Settings(tol=1e-2))
        start, scale = pilot.coef, scale or _root_mean_square(data, pilot.coef)
    else:
        scale = spread if start is None else _root_mean_square(data, start)
    if penalty.smooth and settings.solver == "auto" and data.width <= _NARROW:
        centred, scale = approach(data, epsilon, penalty, _centred(data, start), scale, precision)
        start = data.uncentre(centred)
    elif start is None:
        start, scale = _alternate(problem, epsilon, settings, scale)
    scale = max(scale, _LEAST_START * spread)
    solution, scale = _search(problem, epsilon, settings, start, scale, precision)
    return central(at_scale(problem, epsilon, scale), solution), scale


def _centred(data: Source, coef: Floats | None) -> Floats:
    if coef is None:
        return np.append(data.target_shift, np.zeros(data.width - 1))
    return data.centre(coef)


def _root_mean_square(data: Source, coef: Floats | None) -> float:
    """Of the residuals, or 1 if they are all zero."""
    squares = data.sum(partial(_residual_sums, _centred(data, coef), np.inf))[0]
    return math.sqrt(squares / data.total_weight) or 1.0


def _alternate(
    problem: Problem, epsilon: float, settings: Settings, scale: float
) -> tuple[Floats | None, float]:
    """One Newton step for each scale, for as long as the scale moves much."""
    coef, one_step = None, settings._replace(max_iter=1)
    for _ in range(_MOST_ALTERNATIONS):
        coef = solve(at_scale(problem, epsilon, scale), one_step, coef).coef
        ratio = _Residuals.of(problem.data, coef, epsilon, scale).suggested / scale
        scale *= min(max(ratio, 0.1), 2.0)
        if abs(ratio - 1) < 3e-3:
            break
    return coef, scale


def at_scale(problem: Problem, epsilon: float, scale: float) -> Problem:
    """The problem with its scale held. A trace of scale keeps an exact fit's penalty alive."""
    scale = scale or 1e-100
    return Problem(problem.data, Huber(epsilon * scale), problem.penalty.scaled(scale / 2))


def _search(
    problem: Problem,
    epsilon: float,
    settings: Settings,
    start: Floats | None,
    scale: float,
    precision: float,
) -> tuple[Solution, float]:
    trials: list[_Trial] = []
    iterations, reserve = 0, None
    for _ in range(_MOST_TRIALS):
        solution = solve(at_scale(problem, epsilon, scale), settings, start)
        iterations = max(iterations, solution.iterations)
        if reserve and solution.status is not Status.CONVERGED:
            return reserve
        slope, suggested, fitted = _Residuals.of(problem.data, solution.coef, epsilon, scale)
        objective = scale + 2 * solution.loss / scale
        # The scale falls to zero when enough rows can be fitted exactly.
        vanished = slope > 0 and scale <= max(1e-12 * fitted, 1e-18 * objective)
        if vanished or suggested == 0 or abs(slope) < 1e-12:
            move = 1.0 * vanished
            break
        # By convexity, no smaller scale gains more than this. Rounding may stop the fit at one.
        gap = slope * scale / (objective + problem.penalty.value(solution.coef))
        if solution.status is Status.CONVERGED and 0 < gap < _NEARLY_GONE:
            gap += solution.certificate
            status = Status.of(gap, settings.tol)
            reserve = solution._replace(status=status, certificate=gap, collapsed=True), scale
        excess = math.log(max(suggested / scale, 1e-9))
        trials.append(_Trial(math.log(scale), solution.coef, excess))
        move = _next_log_scale(trials) - math.log(scale)
        if abs(move) <= precision:
            break
        scale *= math.exp(move)
        start = _extrapolate(trials, scale)
    else:
        solution = solution._replace(status=Status.ITERATION_LIMIT)
    scale_gap = abs(slope * move) * scale / max(objective, 1e-4 * fitted)
    solution = solution._replace(certificate=solution.certificate + scale_gap)
    solution = solution._replace(iterations=iterations, collapsed=bool(vanished or not suggested))
    return solution, scale if suggested else 0.0


def _residual_sums(coef: Floats, threshold: float, rows: Rows) -> Floats:
    """The squared residuals within the threshold, the weight beyond it, and the squared fit."""
    eta = rows.eta(coef)
    residuals = rows.y - eta
    inside = np.abs(residuals) <= threshold
    terms = np.square(residuals * inside), ~inside, eta**2
    return np.array([rows.weights @ term for term in terms])


def _next_log_scale(trials: list[_Trial]) -> float:
    """A secant step, kept between the trials that bracket the optimum."""
    last = trials[-1]
    move = last.excess
    if len(trials) > 1:
        before = trials[-2]
        rate = (before.excess - last.excess) / (last.log_scale - before.log_scale)
        move = last.excess / max(rate, 1e-9)
    proposal = last.log_scale + min(max(move, -_LONGEST_STEP), _LONGEST_STEP)
    low = max((trial.log_scale for trial in trials if trial.excess > 0), default=-math.inf)
    high = min((trial.log_scale for trial in trials if trial.excess < 0), default=math.inf)
    stuck = len(trials) > 8 and len(trials) % 2 and math.isfinite(high - low)
    return proposal if low <= proposal <= high and not stuck else (low + high) / 2


def _extrapolate(trials: list[_Trial], scale: float) -> Floats:
    """While no row crosses the threshold, the coefficients are linear in the scale."""
    last = trials[-1]
    if len(trials) == 1:
        return last.coef
    now, before = math.exp(last.log_scale), math.exp(trials[-2].log_scale)
    return last.coef + min((scale - now) / (now - before), 2.0) * (last.coef - trials[-2].coef)
