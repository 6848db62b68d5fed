"""Unpenalised columns that depend on each other, or nearly do. Any basis of them gives the fit."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy

from gramian.arrays import Floats, Indices
from gramian.data.dense import Dense
from gramian.data.source import InMemory
from gramian.solvers.factor import Factor
from gramian.solvers.factorise import factorise_columns
from gramian.solvers.problem import PathSolver, Problem, Settings
from gramian.solvers.solution import Solution

# Beyond this, solvers that square the columns, or take one at a time, lose their way.
_ILL_CONDITIONED = 1e8


def without_dependence(
    solve: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """Solve on a basis of the free columns, then spread the result to its minimum norm."""
    data, free = problem.data, np.flatnonzero(problem.penalty.free)
    factor = factorise_columns(data, free, _is_sound)
    if _is_sound(factor):
        for solution in solve(problem, strengths, settings, start):
            yield solution._replace(rank=factor.rank)
        return
    kept = np.setdiff1d(np.arange(data.width), free[factor.dependent[factor.dependent > 0]])
    part, basis = problem.take(kept), np.searchsorted(kept, free[factor.basis])
    if start is not None:  # The same fitted values, from the basis alone.
        start = data.centre(start)
        if len(factor.dependent):
            start[free[factor.basis]] += factor.combination @ start[free[factor.dependent]]
        start = part.data.uncentre(start[kept])
    if factor.condition > _ILL_CONDITIONED and not data.streams and part.data.is_dense:
        solutions = _orthogonalised(solve, part, basis, factor.upper, strengths, settings, start)
    else:
        solutions = solve(part, strengths, settings, start)
    dependent = tuple((free[factor.involved()] - 1).tolist())
    for solution in solutions:
        solution = problem.widen(solution, kept)
        change = np.zeros(problem.shape)
        if dependent:
            change[free] = factor.towards_minimum_norm(solution.coef[free])
        coef = solution.coef + data.uncentre(change)
        yield solution._replace(coef=coef, dependent=dependent, rank=factor.rank)


def _is_sound(factor: Factor) -> bool:
    return factor.has_full_rank() and factor.condition <= _ILL_CONDITIONED


def _orthogonalised(
    solve: PathSolver,
    problem: Problem,
    basis: Indices,
    upper: Floats,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """Solve on a copy of X in which the `basis` columns are multiplied by inv(upper)."""
    rows = problem.data.in_memory()
    # With this scale, the intercept's column stays as it is.
    upper, design = upper / upper[0, 0], rows.X.to_array()
    design[:, basis] = scipy.linalg.solve_triangular(upper, design[:, basis].T, trans="T").T
    block = Dense(np.ascontiguousarray(design[:, 1:]), None, rows.X.constant)
    data = InMemory(block, rows.y, rows.weights, rows.offset, meter=rows.meter)
    if start is not None:
        start = rows.centre(start)
        start[basis] = upper @ start[basis]
    for solution in solve(problem._replace(data=data), strengths, settings, start):
        centred = solution.coef.copy()
        centred[basis] = scipy.linalg.solve_triangular(upper, centred[basis])
        yield solution._replace(coef=rows.uncentre(centred))
