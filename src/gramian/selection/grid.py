"""Penalty strengths worth trying, and the fits along them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Source
from gramian.data.statistics import spread
from gramian.losses import Huber, Pinball, Squared
from gramian.solvers import Problem, Settings, Solution, quantile, solve, solve_path
from gramian.solvers.working_set import entry_strengths

# An L2 penalty never zeroes a coefficient: its grid starts where this much L1 beside it would.
_RIDGE_AS_L1 = 1e-3


class Threshold(NamedTuple):
    """The smallest strength at which every penalised coefficient is zero, and the fit there."""

    strength: float
    solution: Solution
    #: False where that fit is only a limit: with no L1, or with bounds that exclude zero.
    exact: bool
    ridge: bool
    #: The strength at which the L2 term halves a typical coefficient, whatever the target's units.
    halving: float = np.inf


def threshold(problem: Problem, settings: Settings) -> Threshold:
    penalty = problem.penalty
    exact = bool((penalty.can_vanish | (penalty.l1 + penalty.l2 == 0)).all())
    ridge, halving = not penalty.l1.any(), np.inf
    if penalty.l2.any() and isinstance(problem.loss, Squared | Huber):
        shrunk = penalty.l2 > 0
        halving = float(np.median(spread(problem.data)[shrunk] ** 2 / penalty.l2[shrunk]))
    if ridge:
        problem = problem._replace(penalty=penalty._replace(l1=_RIDGE_AS_L1 * np.sqrt(penalty.l2)))
    columns = np.flatnonzero(problem.penalty.l1 == 0)
    part = problem.take(columns)
    null = solve(part, Settings(tol=min(settings.tol, 1e-12)))
    if isinstance(problem.loss, Pinball):
        strength = quantile.entry_strength(problem, part)
    else:
        strength = float(entry_strengths(problem, columns, part, [null.coef]).max())
    return Threshold(strength, problem.widen(null, columns), exact, ridge, halving)


def automatic_grid(top: Threshold, count: int, eps: float) -> Floats:
    """Evenly spaced in logarithm, from the threshold to `eps` times it, or further for ridge.

    The threshold has the target's units and an L2 term has none, so the ends may have to move out.
    """
    first = top.strength or float(np.finfo(float).resolution)
    last = first * eps * (_RIDGE_AS_L1 if top.ridge else 1)
    if last > 10 * eps * top.halving:
        last = eps * top.halving
    if top.ridge and top.halving < np.inf:
        first = max(first, 100 * top.halving)
    return first * np.geomspace(1, last / first, count)


def default_eps(data: Source) -> float:
    return 1e-3 if data.n_rows >= data.width else 1e-2


def follow(
    problem: Problem, strengths: Sequence[float], settings: Settings, top: Threshold
) -> Iterator[Solution]:
    """The fits at decreasing strengths."""
    above = sum(strength >= top.strength for strength in strengths) if top.exact else 0
    yield from [top.solution] * above
    if above < len(strengths):
        yield from solve_path(
            problem, strengths[above:], settings, top.solution.coef if above else None
        )
