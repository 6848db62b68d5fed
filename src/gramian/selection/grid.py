"""Penalty strengths worth trying, and the fits along them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Source
from gramian.losses import Pinball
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


def threshold(problem: Problem, settings: Settings) -> Threshold:
    penalty = problem.penalty
    exact = bool((penalty.can_vanish | (penalty.l1 + penalty.l2 == 0)).all())
    ridge = not penalty.l1.any()
    if ridge:
        problem = problem._replace(penalty=penalty._replace(l1=_RIDGE_AS_L1 * np.sqrt(penalty.l2)))
    columns = np.flatnonzero(problem.penalty.l1 == 0)
    part = problem.take(columns)
    null = solve(part, Settings(tol=min(settings.tol, 1e-12)))
    if isinstance(problem.loss, Pinball):
        strength = quantile.entry_strength(problem, part)
    else:
        strength = float(entry_strengths(problem, columns, part, [null.coef]).max())
    return Threshold(strength, problem.widen(null, columns), exact, ridge)


def automatic_grid(top: Threshold, count: int, eps: float) -> Floats:
    """Evenly spaced in logarithm, from the threshold to `eps` times it, or further for ridge."""
    eps *= _RIDGE_AS_L1 if top.ridge else 1
    return (top.strength or np.finfo(float).resolution) * np.geomspace(1, eps, count)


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
