"""The loss of binary logistic regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from gramian.arrays import Array, Floats, ones, zeros
from gramian.losses.base import Loss, require
from gramian.runtime.elementary import exp, log1p

#: Cross-validation holds probabilities this far from 0 and 1, so that no one row decides it.
LEAST_PROBABILITY = 1e-5


@dataclass(frozen=True)
class Logistic(Loss):
    """softplus(eta) - y·eta, for y between 0 and 1."""

    safe_move = 0.69

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        # Work with the less likely class: 1 - p would round to zero in the far tails.
        odds = exp(-abs(eta))
        unlikely = odds / (1 + odds)
        surprise = 1 - y if eta > 0 else -y
        slope = surprise - unlikely if eta > 0 else surprise + unlikely
        return surprise * eta + log1p(odds), slope, unlikely * (1 - unlikely)

    def link(self, mean: Any) -> Any:
        return scipy.special.logit(mean)

    def mean(self, eta: Floats) -> Floats:
        # SciPy has this as expit, but takes longer to load than most predictions take.
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(np.negative(eta)))

    def fisher(self, eta: Floats) -> Floats:
        return self.evaluate(zeros(len(eta)), eta, ones(len(eta)))[2]  # It does not depend on y.

    def held_out_deviance(self, y: Floats, eta: Floats, weights: Floats) -> float:
        limit = -self.link(LEAST_PROBABILITY)
        return super().held_out_deviance(y, eta.clip(-limit, limit), weights)

    def check(self, y: Array) -> None:
        require(
            (y >= 0) & (y <= 1), y, "A binomial fit needs y between 0 and 1", "Code it as 0 and 1."
        )
