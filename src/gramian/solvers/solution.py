"""What a solver answers."""

# So that inspect.signature works on names that are imported only for type checking.
from __future__ import annotations

import warnings
from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple

from gramian import errors
from gramian.arrays import Floats

if TYPE_CHECKING:
    from gramian.solvers.factor import Factor


class Status(StrEnum):
    CONVERGED = "converged"
    ITERATION_LIMIT = "iteration limit"
    #: Rounding errors stopped progress before the tolerance was met.
    STALLED = "stalled"
    #: No finite optimum exists.
    SEPARATED = "separated"

    @staticmethod
    def of(gap: float, tol: float, out_of_steps: bool = False) -> Status:
        """Why a solver stopped, given how close it came."""
        if gap <= tol:
            return Status.CONVERGED
        return Status.ITERATION_LIMIT if out_of_steps else Status.STALLED


class Solution(NamedTuple):
    """Coefficients, and the evidence that they are optimal."""

    #: The intercept, then one row for each column, in the caller's units.
    coef: Floats
    solver: str
    status: Status
    #: A bound on (objective - optimum) / objective, from a duality gap or a Newton decrement.
    certificate: float
    iterations: int
    #: The weighted mean loss, without the penalty.
    loss: float
    #: How many times over the data were read.
    passes: float = 0.0
    #: The number of independent unpenalised columns, not counting the intercept, where known.
    rank: int | None = None
    #: Columns of X that take part in a linear dependence.
    dependent: tuple[int, ...] = ()
    #: Columns of X whose coefficients grow without limit, the strongest first.
    diverging: tuple[int, ...] = ()
    #: The factorisation behind a direct solution.
    factor: Factor | None = None
    #: Whether Huber's scale fell to zero, leaving the fit of least absolute deviations.
    collapsed: bool = False

    def warn(
        self,
        names: Sequence[str] | None = None,
        not_converged: type[Warning] = errors.ConvergenceWarning,
        separated: type[Warning] = errors.SeparationWarning,
    ) -> None:
        """Tell the caller whatever is wrong with this fit."""
        if self.dependent:
            rank = "lack full rank" if self.rank is None else f"have rank {self.rank}"
            arbitrary = self.solver in ("active-set", "cd")
            _warn(
                f"The unpenalised columns of X {rank}. Linearly dependent, with the intercept "
                f"if there is one: {_list(self.dependent, names)}. Many fits are equally good; "
                f"this one {'is one of them' if arbitrary else 'has the minimum norm'}. For a "
                "unique fit, drop columns or add an L2 penalty.",
                errors.RankWarning,
            )
        if self.status is Status.SEPARATED and not self.diverging:
            _warn(
                "No finite intercept exists: among the rows of positive weight, y lacks a class or "
                "is all zero. Check y and the weights.",
                separated,
            )
        elif self.status is Status.SEPARATED:
            _warn(
                "No finite estimate exists, because of separation by "
                f"{_list(self.diverging, names)}: some rows are predicted perfectly, and these "
                "coefficients grow without limit. Add a penalty, or drop or merge columns.",
                separated,
            )
        elif self.status is not Status.CONVERGED:
            remedy = "Raise max_iter"
            if self.status is Status.STALLED:
                remedy = "Drop nearly dependent columns or add an L2 penalty"
            _warn(
                f"Solver {self.solver!r} did not converge ({self.status}) in {self.iterations} "
                f"iterations: the objective may be {self.certificate:.1e} (relative) above its "
                f"minimum. {remedy}.",
                not_converged,
            )


def _list(columns: Sequence[int], names: Sequence[str] | None) -> str:
    shown = [j if names is None else repr(str(names[j])) for j in columns]
    return f"column{'s' if len(columns) > 1 else ''} {errors.listed(shown, 10)}"


def _warn(message: str, category: type[Warning]) -> None:
    warnings.warn(message, category, stacklevel=errors.caller_depth())
