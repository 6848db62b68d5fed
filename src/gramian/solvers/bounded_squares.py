"""Least squares with bounds and no penalty."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.penalty import no_penalty
from gramian.solvers.problem import PathSolver, Problem, Settings
from gramian.solvers.solution import Solution

# Enough L2 to choose the least norm among equal fits, and too little to move the fit.
_TIE_BREAK = 1e-10


def bounded_squares(
    solve_unbounded: PathSolver,
    solve: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """Try without the bounds first: that fit is more accurate, and tells the rank."""
    data, _, penalty = problem
    unbounded = problem._replace(penalty=no_penalty(data.width))
    (free,) = solve_unbounded(unbounded, (1.0,), settings, None)
    if np.array_equal(penalty.clip(free.coef), free.coef):
        return iter([free] * len(strengths))
    if free.dependent and data.width <= 2 * data.n_rows:
        tied, l2 = np.array(free.dependent) + 1, np.zeros(data.width)
        l2[tied] = _TIE_BREAK * statistics.spread(data)[tied].min() ** 2
        problem = problem._replace(penalty=penalty._replace(l2=l2))
    (bound,) = solve(problem, (1.0,), settings, start)
    bound = bound._replace(rank=free.rank, dependent=free.dependent, factor=free.factor)
    return iter([bound] * len(strengths))
