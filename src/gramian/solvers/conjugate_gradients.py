"""A quadratic model that multiplies by the Hessian and never forms it. For smooth penalties."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gramian.arrays import Floats, reciprocal
from gramian.data.source import Rows, Source
from gramian.losses import Loss, Squared
from gramian.penalty import Penalty
from gramian.runtime.compiler import kernel
from gramian.solvers.gap import LEAST_CURVATURE
from gramian.solvers.kronecker import Kronecker
from gramian.solvers.objective import Point, Step, balanced
from gramian.solvers.row_curvatures import RowCurvatures

_SQUARED = Squared()


class ConjugateGradients(RowCurvatures):
    """Preconditioned as if the columns were centred and scaled."""

    #: If not, steps keep to the caller's units, and so have the least norm in them.
    scaled = True
    _kronecker: Kronecker | None = None

    def __init__(self, data: Source, loss: Loss, coef: Floats, limit: int | None = None) -> None:
        super().__init__(data, loss, coef)
        self.limit = limit or 1000 + 10 * min(coef.size, data.n_rows, 2000)
        self._weighted = self.data.beside(np.zeros(data.n_rows), self.curvatures)

    def step(self, point: Point, penalty: Penalty, goal: float, exact: bool = False) -> Step:
        pull = -point.gradient - penalty.l2 * point.coef
        objective = point.loss + penalty.value(point.coef)
        return self.solve(pull, penalty.l2, goal, objective, exact)

    def preconditioner(self, l2: Floats) -> Callable[[Floats], Floats]:
        """An approximate inverse of the Hessian."""
        if self._kronecker is not None:
            return self._kronecker.inverse(l2)
        inverse = reciprocal(self.diagonal + l2)
        if not self.scaled:
            inverse[1:] = (inverse[1:] > 0) / self.diagonal[1:].max()

        def precondition(vector: Floats) -> Floats:
            return balanced(self.uncentre_change(self.centre_gradient(vector, inverse)), self.loss)

        return precondition

    def _column_sums(self) -> tuple[Floats, Floats]:
        if not (self.loss.shape and Kronecker.is_affordable(self.data, *self.loss.shape)):
            return super()._column_sums()
        self._kronecker = Kronecker(self.data, self.curvatures)
        return self._kronecker.column_sums()

    def solve(
        self,
        right: Floats,
        l2: Floats,
        goal: float,
        objective: float = np.inf,
        exact: bool = True,
    ) -> Step:
        """Solve (Hessian + diag(l2)) @ change = right until at most `goal` is left to gain.

        Unless `exact`, stop early while the gain is above the goal: Newton's method will
        take another step anyway.
        """
        precondition = self.preconditioner(l2)
        reach = np.sqrt(0.5 * reciprocal(self._least_curvatures(l2)))
        change, residual, gain = np.zeros(len(right)), right.copy(), 0.0
        direction = precondition(residual)
        first_size = size = float(residual @ direction)
        for iterations in range(self.limit + 1):
            scaled = self.centre_gradient(residual, reach)
            remainder = float(scaled @ scaled)
            if type(self.loss) is Squared and iterations:  # No sum of squares falls below zero.
                remainder = min(remainder, abs(objective - gain) + 1e-14 * objective)
            if remainder <= goal or iterations == self.limit:
                break
            forcing = min(0.05, gain / objective) if objective > 0 else 0.05
            if not exact and gain > goal and size <= first_size * forcing:
                break
            curvature = _advance(change, residual, direction, self.multiply(direction), l2, size)
            if not curvature > 0:
                break
            gain += 0.5 * size * size / curvature
            preconditioned = precondition(residual)
            last_size, size = size, float(residual @ preconditioned)
            direction *= size / last_size
            direction += preconditioned
        return Step(change, gain, remainder, max(iterations, 1))

    def _least_curvatures(self, l2: Floats) -> Floats:
        """What the L2 term guarantees, or what is assumed where that is next to nothing."""
        least = np.maximum(l2, LEAST_CURVATURE * self.diagonal_to_trust(l2))
        if not self.loss.shape:
            least[0] = self.diagonal[0]
        return least

    def multiply(self, vector: Floats) -> Floats:
        """Hessian @ vector, in one pass."""
        multiply = partial(self._multiply, vector)
        return self._weighted.sum(multiply, self._cost, len(vector)).reshape(-1)

    def _multiply(self, vector: Floats, rows: Rows) -> Floats:
        if not self.loss.shape:
            return rows.X.gradient(_SQUARED, vector, rows.y, rows.weights, None)[1]
        change = rows.X.matvec(vector.reshape(self.shape))
        return rows.X.rmatvec(self.loss.curve(rows.weights, change))


@kernel
def _advance(
    change: Floats, residual: Floats, direction: Floats, product: Floats, l2: Floats, size: float
) -> float:
    """Add the L2 term to `product`, and move to the minimum along `direction` if there is one.

    Returns the curvature that way.
    """
    curvature = 0.0
    for j in range(len(change)):
        product[j] += l2[j] * direction[j]
        curvature += direction[j] * product[j]
    if curvature > 0:
        for j in range(len(change)):
            change[j] += size / curvature * direction[j]
            residual[j] -= size / curvature * product[j]
    return curvature
