"""What the models that form no Hessian keep of it: one curvature for each row."""

import math
from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Source
from gramian.data.statistics import Moments, column_sums
from gramian.losses import Loss, Squared
from gramian.solvers.objective import curvatures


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
        self.unseen = self.sums[1].reshape(-1) == 0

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
