"""What a solver is asked."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.data.source import Source
from gramian.losses import Loss, Squared
from gramian.penalty import Penalty
from gramian.solvers.solution import Solution

TOLERANCE = 1e-7
#: Rounding blurs any smaller gap.
TIGHTEST = 1e-12
#: Gaps are relative to the objective plus this share of the loss of the intercept alone, so that
#: a perfect fit can be certified too.
PERFECT_FIT = 1e-9
#: The side of the largest square matrix that is formed unless a solver is asked for by name.
LARGEST_MATRIX = 5000


class Problem(NamedTuple):
    """Minimise the weighted mean loss plus the penalty."""

    data: Source
    loss: Loss
    penalty: Penalty

    @property
    def is_least_squares(self) -> bool:
        return type(self.loss) is Squared

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the coefficients."""
        return (self.data.width, *self.loss.shape)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return math.prod(self.shape)

    @property
    def pass_cost(self) -> float:
        """Rough nanoseconds for a gradient."""
        return self.data.n_rows * self.data.X.pass_cost * math.prod(self.loss.shape)

    def take(self, columns: Indices) -> Problem:
        """The problem with all other coefficients held at zero."""
        return Problem(self.data.take(columns), self.loss, self.penalty.take(columns))

    def widen(self, solution: Solution, columns: Indices) -> Solution:
        """A solution of `self.take(columns)` as a solution of this problem."""
        coef = np.zeros((self.data.width, *solution.coef.shape[1:]))
        coef[columns] = solution.coef
        if not (solution.dependent or solution.diverging):
            return solution._replace(coef=coef)
        return solution._replace(
            coef=coef,
            dependent=tuple(int(columns[j + 1]) - 1 for j in solution.dependent),
            diverging=tuple(int(columns[j + 1]) - 1 for j in solution.diverging),
        )


class Settings(NamedTuple):
    solver: str = "auto"
    #: The relative objective gap to certify.
    tol: float = TOLERANCE
    max_iter: int | None = None

    def aim(self, problem: Problem, fits: int) -> float:
        """The gap to work towards: smaller than `tol` where steps are cheap."""
        work = problem.data.size * (1 + math.prod(problem.loss.shape)) / 2
        cheap = fits == 1 and work < 50_000
        return max(self.tol * (1e-6 if cheap else 1.0), 1e-13)


#: Solves a problem with its penalty multiplied by each strength in turn, from an optional start.
type PathSolver = Callable[[Problem, Sequence[float], Settings, Floats | None], Iterator[Solution]]
