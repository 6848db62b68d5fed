"""What the models that form no Hessian keep of it: one curvature for each row."""

import math
from functools import cached_property, partial

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Source
from gramian.data.statistics import Moments, column_sums
from gramian.losses import Loss, Squared
from gramian.runtime.compiler import kernel
from gramian.solvers.gap import LEAST_CURVATURE
from gramian.solvers.loss_sums import curvatures

# Any less of a column's sum of squares is lost in the rounding of its gradient.
_LEAST_TYPICAL = 1e-14


class RowCurvatures:
    """Each row's share of the Hessian at some point, and the columns' moments under them."""

    def __init__(self, data: Source, loss: Loss, coef: Floats) -> None:
        self.data, self.loss, self.shape = data.in_memory(), loss, coef.shape
        self._cost = data.X.cost_for(math.prod(loss.shape))
        if type(loss) is Squared:
            self.curvatures = self.data.whole.weights / data.total_weight
        else:
            each_row = self.data.collect(partial(curvatures, loss, coef), self._cost)
            self.curvatures = each_row / data.total_weight
        self.sums = self._column_sums()
        self.moments = Moments.from_sums(*self.sums)
        self.diagonal = self.moments.squares.reshape(-1)
        self.unseen = self.sums[1].reshape(-1) == 0

    def _column_sums(self) -> tuple[Floats, Floats]:
        diagonals = self.data.beside(self.data.y, self.loss.diagonal(self.curvatures))
        return diagonals.sum(column_sums, 2 * self._cost, 2 * math.prod(self.shape))

    def diagonal_to_trust(self, held: Floats) -> Floats:
        """The diagonal on which a certificate may rest, where the penalty acts like this curvature.

        A huge row swells every column's diagonal, yet curves only one direction.
        """
        doubtful = (held > 0) & (held < LEAST_CURVATURE * self.diagonal)
        if not doubtful.any():
            return self.diagonal
        typical = self._typical_diagonal.clip(_LEAST_TYPICAL * self.diagonal, self.diagonal)
        return np.where(doubtful, typical, self.diagonal)

    @cached_property
    def _typical_diagonal(self) -> Floats:
        """A low one of a few tiny samples' estimates. Rare columns get next to nothing."""
        n, diagonals = self.data.n_rows, self.loss.diagonal(self.curvatures)
        groups = np.linspace(0, n - 1, 21).astype(np.intp).reshape(3, 7).T.copy()
        sums = (self.data.X.rows(group).column_sums(diagonals[group]) for group in groups)
        squares = [Moments.from_sums(*pair).squares for pair in sums]
        return np.partition(squares, 1, axis=0)[1].reshape(-1) * n / 2

    def centre_gradient(self, gradient: Floats, scales: Floats) -> Floats:
        """`scales` times the gradient for centred columns, which are free of the intercept."""
        return _centred(gradient, self.moments.means, scales)

    def uncentre_change(self, change: Floats) -> Floats:
        """Restate, in place, a change made for those centred columns."""
        shaped = change.reshape(self.shape)
        shaped[0] -= np.einsum("j...,j...->...", self.moments.means, shaped)
        return change


@kernel
def _centred(gradient: Floats, means: Floats, scales: Floats) -> Floats:
    out, flat = np.empty(len(gradient)), means.reshape(-1)
    classes = np.uintp(means.shape[-1] if means.ndim > 1 else 1)
    for j in range(np.uintp(len(means))):
        for k in range(classes):
            at = j * classes + k
            out[at] = scales[at] * (gradient[at] - flat[at] * gradient[k])
    return out
