"""A quadratic model on the explicit Hessian."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.losses import Loss
from gramian.penalty import Penalty
from gramian.solvers.active_set import ActiveSet
from gramian.solvers.loss_sums import curvatures
from gramian.solvers.objective import Point, Step
from gramian.solvers.roots import solve_upper, stable_root


def hessian_cost(data: Source, loss: Loss) -> float:
    """Rough nanoseconds per row."""
    classes = loss.shape[0] if loss.shape else 1
    return data.X.pass_cost + data.X.gram_cost * max(1, classes * (classes - 1) // 2)


def mean_hessian(data: Source, loss: Loss, coef: Floats) -> Floats:
    """The Hessian of the mean loss in the flattened coefficients, which are for shifted columns."""
    matrix = data.sum(partial(block_hessian, loss, coef), hessian_cost(data, loss), coef.size**2)
    matrix /= data.total_weight
    return matrix


def block_hessian(loss: Loss, coef: Floats, rows: Rows) -> Floats:
    return loss.hessian(curvatures(loss, coef, rows), rows.X.gram)


def mean_root(data: Source, weigh: Callable[[Rows], Floats] | None = None) -> Floats:
    return statistics.r_factor(data, weigh) / np.sqrt(data.total_weight)


class Hessian:
    """Steps by Cholesky or QR for a smooth penalty, otherwise by the active-set method."""

    def __init__(self, data: Source, loss: Loss, coef: Floats) -> None:
        self.data, self.loss, self.anchor = data, loss, coef
        self.matrix = mean_hessian(data, loss, coef)
        statistics.require_finite(self.matrix.diagonal())
        self.unseen = self.matrix.diagonal() == 0
        weigh = partial(curvatures, loss, coef)
        self._by_rows = None if loss.shape else partial(mean_root, data, weigh)
        self._active_set: ActiveSet | None = None
        self._upper = self._l2 = np.zeros(0)

    def step(self, point: Point, penalty: Penalty, goal: float, exact: bool = False) -> Step:
        if not penalty.smooth:
            if self._active_set is None:
                self._pin_class_sums(penalty)
                self._active_set = ActiveSet(self.matrix, self._by_rows)
            return self._active_set.step(point, penalty)
        if penalty.l2 is not self._l2:
            if not len(self._l2):
                self._pin_class_sums(penalty)
            self._upper, self._l2 = stable_root(self.matrix, penalty.l2, self._by_rows), penalty.l2
        pull = -point.gradient - penalty.l2 * point.coef
        change = self.solve(pull)
        return Step(change, float(pull @ change) / 2)

    def solve(self, vector: Floats) -> Floats:
        """Apply the inverse of the Hessian, L2 term included, of the last smooth step."""
        return solve_upper(self._upper, vector)

    def _pin_class_sums(self, penalty: Penalty) -> None:
        """Give curvature to the direction in which all classes move alike and the loss is flat."""
        if self.loss.shape:
            width, classes = self.anchor.shape
            blocks = np.einsum("jajb->jab", self.matrix.reshape(width, classes, width, classes))
            # A bound may need a move that way, so there the curvature must not stand in its way.
            unpenalised = (penalty.l1 + penalty.l2 == 0)[::classes]
            shares = np.where(penalty.free[::classes] | penalty.smooth, 1.0, 1e-8 * unpenalised)
            blocks += (shares * np.einsum("jaa->j", blocks) / classes**2)[:, None, None]
