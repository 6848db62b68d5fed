"""A quadratic model that multiplies by the Hessian and never forms it. For smooth penalties."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.data.statistics import Moments, column_sums
from gramian.losses import Loss, Squared
from gramian.penalty import Penalty
from gramian.solvers.factor import solve_upper, stable_root
from gramian.solvers.gap import LEAST_CURVATURE
from gramian.solvers.objective import Point, Step, curvatures

_SQUARED = Squared()


class RowCurvatures:
    """Each row's share of the Hessian at some point, and the columns' moments under them."""

    def __init__(self, data: Source, loss: Loss, coef: Floats) -> None:
        self.data, self.loss, self.shape = data.in_memory(), loss, coef.shape
        if type(loss) is Squared:
            self.curvatures = self.data.whole.weights / data.total_weight
        else:
            self.curvatures = self.data.collect(partial(curvatures, loss, coef)) / data.total_weight
        self.sums = self._column_sums()
        self.moments = Moments.from_sums(*self.sums)

    def _column_sums(self) -> tuple[Floats, Floats]:
        diagonals = self.data.beside(self.data.y, self.loss.diagonal(self.curvatures))
        return diagonals.sum(column_sums, size=2 * math.prod(self.shape))

    def centre_gradient(self, gradient: Floats) -> Floats:
        """The gradient for columns centred at their means, which frees them from the intercept."""
        shaped = gradient.reshape(self.shape)
        return (shaped - self.moments.means * shaped[0]).reshape(-1)

    def uncentre_change(self, change: Floats) -> Floats:
        """Restate, in place, a change made for those centred columns."""
        shaped = change.reshape(self.shape)
        shaped[0] -= np.einsum("j...,j...->...", self.moments.means, shaped)
        return change


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where they are 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)


class ConjugateGradients(RowCurvatures):
    """Preconditioned as if the columns were centred and scaled."""

    def __init__(self, data: Source, loss: Loss, coef: Floats, limit: int | None = None) -> None:
        super().__init__(data, loss, coef)
        self.limit = limit or 1000 + 10 * min(coef.size, data.n_rows, 2000)
        self.diagonal = self.moments.squares.reshape(-1)
        self._weighted = self.data.beside(np.zeros(data.n_rows), self.curvatures)

    def step(self, point: Point, penalty: Penalty, goal: float, exact: bool = False) -> Step:
        pull = -point.gradient - penalty.l2 * point.coef
        objective = point.loss + penalty.value(point.coef)
        return self.solve(pull, penalty.l2, goal, None if exact else objective)

    def preconditioner(self, l2: Floats, scaled: bool = True) -> Callable[[Floats], Floats]:
        """An approximate inverse of the Hessian. Unless `scaled`, it keeps the caller's units."""
        if self._by_class:
            return self._class_preconditioner(l2)
        inverse = reciprocal(self.diagonal + l2)
        if not scaled:
            inverse[1:] = (inverse[1:] > 0) / self.diagonal[1:].max()
        return lambda vector: self.uncentre_change(inverse * self.centre_gradient(vector))

    def _column_sums(self) -> tuple[Floats, Floats]:
        """For softmax on few columns, act as if all rows had the same probabilities.

        The Hessian is then the Kronecker product of the Gram matrix and one between classes.
        """
        data = self.data
        classes = math.prod(self.loss.shape)
        cost = data.n_rows * data.X.gram_cost + classes * data.width**3 / 150
        self._by_class = classes > 1 and cost < 3 * classes * data.n_rows * data.X.pass_cost + 1e5
        if not self._by_class:
            return super()._column_sums()
        pairs = self.curvatures.T @ (
            self.curvatures * reciprocal(self.curvatures @ np.ones(self.shape[1]))[:, None]
        )
        np.fill_diagonal(pairs, 0)
        self._between = np.diag(pairs.sum(axis=1)) - pairs
        self._gram = statistics.gram(data)[: data.width, : data.width] / data.total_weight
        return np.outer(self._gram[0], self._between.diagonal()), np.outer(
            self._gram.diagonal(), self._between.diagonal()
        )

    def _class_preconditioner(self, l2: Floats) -> Callable[[Floats], Floats]:
        # Adding 1 makes the last vector the one in which all classes move alike.
        values, vectors = np.linalg.eigh(self._between + 1.0)
        ridge = l2[:: self.shape[1]].copy()
        roots = [stable_root(max(value, 1e-15) * self._gram, ridge) for value in values[:-1]]

        def precondition(vector: Floats) -> Floats:
            parts = vectors[:, :-1].T @ vector.reshape(self.shape).T
            return (vectors[:, :-1] @ list(map(solve_upper, roots, parts))).T.reshape(-1)

        return precondition

    def solve(
        self,
        right: Floats,
        l2: Floats,
        goal: float,
        objective: float | None = None,
        scaled: bool = True,
    ) -> Step:
        """Solve (Hessian + diag(l2)) @ change = right until at most `goal` is left to gain.

        Given the objective, stop early while the gain is above the goal: Newton's method will
        take another step anyway.
        """
        precondition = self.preconditioner(l2, scaled)
        # No direction has less curvature than the L2 term gives it.
        floor = np.maximum(l2, LEAST_CURVATURE * self.diagonal)
        if not self.loss.shape:
            floor[0] = self.diagonal[0]
        reach = 0.5 * reciprocal(floor)
        change, residual, gain = np.zeros(len(right)), right.copy(), 0.0
        direction = precondition(residual)
        first_size = size = float(residual @ direction)
        for iterations in range(self.limit + 1):
            remainder = reach @ np.square(self.centre_gradient(residual))
            if remainder <= goal or iterations == self.limit:
                break
            if objective and gain > goal and size <= first_size * min(0.05, gain / objective):
                break
            product = self.multiply(direction) + l2 * direction
            curvature = float(direction @ product)
            if not curvature > 0:
                break
            change += size / curvature * direction
            residual -= size / curvature * product
            gain += 0.5 * size * size / curvature
            preconditioned = precondition(residual)
            last_size, size = size, float(residual @ preconditioned)
            direction = preconditioned + size / last_size * direction
        return Step(change, gain, float(remainder), max(iterations, 1))

    def multiply(self, vector: Floats) -> Floats:
        """Hessian @ vector, in one pass."""
        return self._weighted.sum(partial(self._multiply, vector), size=len(vector)).reshape(-1)

    def _multiply(self, vector: Floats, rows: Rows) -> Floats:
        if not self.loss.shape:
            return rows.X.gradient(_SQUARED, vector, rows.y, rows.weights, None)[1]
        return rows.X.rmatvec(
            self.loss.curve(rows.weights, rows.X.matvec(vector.reshape(self.shape)))
        )
