"""The duality gap of a penalised quadratic model."""

import numpy as np

from gramian.arrays import Floats
from gramian.penalty import Penalty, penalty_change, proximal
from gramian.runtime.compiler import inlined_loop, kernel

#: Nothing in the penalty bounds a free coefficient's distance from its optimum, so certificates
#: assume at least this curvature in every direction, on columns scaled to unit length.
LEAST_CURVATURE = 1e-9


@kernel
def duality_gap(
    coef: Floats, gradient: Floats, diagonal: Floats, penalty: Penalty, loss: float
) -> float:
    """The gap at the better of two dual points: the residual, and it shrunk to satisfy L1."""
    shrink = 1.0
    for j in range(len(coef)):
        open_side = penalty.upper[j] if gradient[j] < 0 else -penalty.lower[j]
        # An L1 weight that is lost in rounding would shrink the residual to nothing.
        if open_side == np.inf and penalty.l1[j] ** 2 > 1e-12 * diagonal[j] * loss:
            shrink = min(shrink, penalty.l1[j] / abs(gradient[j]))
    plain = _gap(coef, gradient, diagonal, penalty, 1.0)
    return min(plain, _gap(coef, gradient, diagonal, penalty, shrink) + (1 - shrink) ** 2 * loss)


@inlined_loop
def _gap(
    coef: Floats, gradient: Floats, diagonal: Floats, penalty: Penalty, shrink: float
) -> float:
    total = 0.0
    for j in range(len(coef)):
        if diagonal[j] > 0:
            slope, floor = shrink * gradient[j], LEAST_CURVATURE * diagonal[j]
            best = proximal(penalty, j, floor * coef[j] - slope, floor)
            move = best - coef[j]
            rise = move * (slope + 0.5 * floor * move) + penalty_change(
                penalty.l1[j], penalty.l2[j], coef[j], best
            )
            total += max(-rise, 0.0)
    return total
