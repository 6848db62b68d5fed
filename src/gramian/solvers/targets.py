"""Several least-squares targets, for solvers that take one at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import InMemory, Source
from gramian.solvers.problem import PathSolver, Problem, Settings
from gramian.solvers.solution import Solution, Status

_SEVERITY = {Status.CONVERGED: 0, Status.SEPARATED: 1, Status.STALLED: 2, Status.ITERATION_LIMIT: 3}


def one_target(data: Source, target: int) -> Source:
    rows = data.in_memory()
    offset = None if rows.offset is None else rows.offset[:, target]
    single = InMemory(rows.X, rows.y[:, target], rows.weights, offset, meter=rows.meter)
    if rows.gram is not None:
        kept = np.append(np.arange(rows.width), rows.width + target)
        single.gram = rows.gram[np.ix_(kept, kept)]
        single.target_shift = rows.target_shift[target]
    return single


def each_target(
    solve: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    paths = []
    for target in range(len(problem.data.target_shift)):
        single = problem._replace(data=one_target(problem.data, target))
        guess = None if start is None else start[:, target]
        paths.append(list(solve(single, strengths, settings, guess)))
    return map(side_by_side, zip(*paths, strict=True))


def worst(solutions: Sequence[Solution]) -> Solution:
    """The solution that most needs a warning."""
    return max(solutions, key=lambda s: (_SEVERITY[s.status], len(s.dependent), s.certificate))


def side_by_side(solutions: Sequence[Solution]) -> Solution:
    """One solution with a column for each of these, and the status of the worst."""
    return worst(solutions)._replace(
        coef=np.column_stack([solution.coef for solution in solutions]),
        iterations=max(solution.iterations for solution in solutions),
        loss=sum(solution.loss for solution in solutions),
    )
