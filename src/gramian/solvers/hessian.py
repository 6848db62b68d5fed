"""A quadratic model on the explicit Hessian."""

from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.losses import Loss
from gramian.penalty import Penalty
from gramian.solvers import triangular
from gramian.solvers.active_set import ActiveSet
from gramian.solvers.factor import upper_root
from gramian.solvers.objective import Point, Step, curvatures

# Newton steps correct their own errors, so they tolerate a worse factor than least squares does.
_CHOLESKY_LIMIT = 1e13


def hessian_cost(data: Source, loss: Loss) -> float:
    """Rough nanoseconds per row."""
    classes = loss.shape[0] if loss.shape else 1
    return data.X.pass_cost + data.X.gram_cost * max(1, classes * (classes - 1) // 2)


def mean_hessian(data: Source, loss: Loss, coef: Floats) -> Floats:
    """The Hessian of the mean loss in the flattened coefficients, which are for shifted columns."""
    matrix = data.sum(partial(_hessian, loss, coef), hessian_cost(data, loss), coef.size**2)
    matrix /= data.total_weight
    return matrix


def _hessian(loss: Loss, coef: Floats, rows: Rows) -> Floats:
    return loss.hessian(curvatures(loss, coef, rows), rows.X.gram)


class Hessian:
    """Steps by Cholesky or QR for a smooth penalty, otherwise by the active-set method."""

    def __init__(self, data: Source, loss: Loss, coef: Floats) -> None:
        self.data, self.loss, self.anchor = data, loss, coef
        self.matrix = mean_hessian(data, loss, coef)
        statistics.require_finite(self.matrix.diagonal())
        #: Coefficients on which these rows say nothing.
        self.unseen = self.matrix.diagonal() == 0
        self._active_set: ActiveSet | None = None
        self._upper = self._l2 = np.zeros(0)

    def step(self, point: Point, penalty: Penalty, goal: float, exact: bool = False) -> Step:
        if not penalty.smooth:
            if self._active_set is None:
                self._pin_class_sums(penalty.free)
                self._active_set = ActiveSet(self.matrix)
            return self._active_set.step(point, penalty)
        if penalty.l2 is not self._l2:
            if not len(self._l2):
                self._pin_class_sums(np.ones(len(self.matrix), bool))
            self._upper, self._l2 = self._factor(penalty.l2), penalty.l2
        pull = -point.gradient - penalty.l2 * point.coef
        change = self.solve(pull)
        return Step(change, 0.5 * pull @ change)

    def solve(self, vector: Floats) -> Floats:
        """Apply the inverse of the Hessian, L2 term included, of the last smooth step."""
        solved = vector.copy()
        triangular.solve_rows(self._upper, solved[None])
        return solved

    def _pin_class_sums(self, where: Floats) -> None:
        """Give curvature to the direction in which all classes move alike and the loss is flat."""
        if self.loss.shape:
            width, classes = self.anchor.shape
            blocks = self.matrix.reshape(width, classes, width, classes)
            for j in np.flatnonzero(where[::classes]):
                blocks[j, :, j, :] += blocks[j, :, j, :].trace() / classes**2

    def _factor(self, l2: Floats) -> Floats:
        diagonal = self.matrix.diagonal()
        ridge = np.where(diagonal + l2 > 0, l2, 1.0)
        upper = upper_root(self.matrix, ridge)
        if upper is not None and triangular.condition(upper, ridge)[0] < _CHOLESKY_LIMIT:
            return upper
        if not self.loss.shape:
            root = statistics.r_factor(self.data, partial(curvatures, self.loss, self.anchor))
            damping = np.diag(np.sqrt(ridge + 1e-26 * diagonal))
            stacked = np.vstack([root / np.sqrt(self.data.total_weight), damping])
            return np.ascontiguousarray(statistics.triangle(stacked))
        damping_share = 1e-15
        while (upper := upper_root(self.matrix, ridge + damping_share * diagonal)) is None:
            damping_share *= 10
        return upper
