"""A short path on two threads, for solvers whose sweeps cannot be shared out."""

from collections.abc import Iterator, Sequence
from itertools import chain

from gramian.arrays import Floats
from gramian.runtime.threads import each
from gramian.solvers.problem import PathSolver, Problem, Settings
from gramian.solvers.solution import Solution

# On a longer path, the second half would start too far from its first optimum.
_SHORTEST, _LONGEST = 4, 16
_FEWEST_VALUES = 30_000


def in_halves(
    solve: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """Both halves begin at `start`. One thread does the same, so that results do not differ."""
    if not _SHORTEST <= len(strengths) <= _LONGEST or problem.data.size < _FEWEST_VALUES:
        return solve(problem, strengths, settings, start)
    middle = len(strengths) // 2 + 1  # The second half starts further away, so it gets fewer.
    halves = strengths[:middle], strengths[middle:]
    return chain(*each(lambda half: list(solve(problem, half, settings, start)), halves))
