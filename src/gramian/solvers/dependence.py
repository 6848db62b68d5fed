"""Unpenalised columns that depend on each other, for solvers that need a unique optimum."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.solvers.factor import Factor
from gramian.solvers.factorise import factorise
from gramian.solvers.problem import PathSolver, Problem, Settings
from gramian.solvers.solution import Solution


def find_dependence(problem: Problem, columns: Indices) -> Factor | None:
    """A factor of these columns if any of them is dependent. A sample can often rule that out."""
    data = problem.data
    count = max(2000, 20 * len(columns))
    if data.n_rows > 4 * count and not len(
        factorise(data.sample(count).in_memory().take(columns)).involved()
    ):
        return None
    factor = factorise(data.take(columns))
    return factor if len(factor.involved()) else None


def without_dependence(
    solve: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """Solve on a basis of the free columns, then spread the result to its minimum norm."""
    free = np.flatnonzero(problem.penalty.free)
    factor = find_dependence(problem, free)
    if factor is None:
        for solution in solve(problem, strengths, settings, start):
            yield solution._replace(rank=len(free) - 1)
        return
    kept = np.setdiff1d(np.arange(problem.data.width), free[factor.dependent[factor.dependent > 0]])
    dependent = tuple((free[factor.involved()] - 1).tolist())
    for solution in solve(problem.take(kept), strengths, settings, None):
        solution = problem.widen(solution, kept)
        change = np.zeros(problem.shape)
        change[free] = factor.towards_minimum_norm(solution.coef[free])
        coef = solution.coef + problem.data.uncentre(change)
        yield solution._replace(coef=coef, dependent=dependent, rank=factor.rank)
