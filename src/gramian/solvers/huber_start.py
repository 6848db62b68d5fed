"""A quick way towards Huber's coefficients and scale, with no promise of arriving.

Given which rows lie within the threshold, and the signs of the rest, both have a closed form.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Rows, Source
from gramian.data.statistics import require_finite
from gramian.penalty import Penalty
from gramian.solvers.roots import solve_upper, stable_root

_MOST_ROUNDS = 15


def approach(
    data: Source, epsilon: float, penalty: Penalty, coef: Floats, scale: float, precision: float
) -> tuple[Floats, float]:
    """Improve coefficients for shifted columns, and the scale, under a smooth penalty."""
    best, least, width = (coef, scale), math.inf, data.width
    for _ in range(_MOST_ROUNDS):
        sums = data.sum(partial(_sides, coef, epsilon * scale), data.X.gram_cost, width**2)
        gram, pull, outside, distance = (total / data.total_weight for total in sums)
        require_finite(gram)
        inside, products = gram[width, width], gram[width, :width]
        objective = scale * (1 - epsilon**2 * outside) + inside / scale + 2 * epsilon * distance
        if not (objective := objective + penalty.value(coef)) < least:
            break
        best, least, ridge = (coef, scale), objective, penalty.l2 * scale / 2
        # The change in the coefficients is fit + threshold * drift.
        upper = stable_root(gram[:width, :width], ridge)
        fit, drift = solve_upper(upper, np.array([products - ridge * coef, pull]))
        inside -= fit @ (products + ridge * (coef + fit))
        room = 1 - epsilon**2 * (outside + pull @ drift)
        ratio = min(max(math.sqrt(max(inside, 0) / max(room, 1e-9)) / scale, 0.05), 1.5)
        change = fit + epsilon * ratio * scale * drift
        move = abs(ratio - 1) + math.sqrt(np.square(upper @ change).sum()) / scale
        coef, scale = coef + change, ratio * scale
        if move**2 <= precision:  # The error that a step leaves is about its square.
            return coef, scale
    return best


def _sides(coef: Floats, threshold: float, rows: Rows) -> tuple[Any, ...]:
    """Of rows within the threshold, the Gram matrix beside their residuals. Of the rest, their
    pull, their weight and their summed distance."""
    residuals = rows.y - rows.eta(coef)
    beyond = rows.weights * (np.abs(residuals) > threshold)
    signs = np.copysign(beyond, residuals)
    gram = rows.X.gram(rows.weights - beyond, residuals[:, None])
    return gram, rows.X.rmatvec(signs), beyond.sum(), signs @ residuals
