"""Half the unit deviance of the Poisson, Gamma and Tweedie families, under the log link."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian.arrays import Array, Floats
from gramian.losses.base import Loss, require
from gramian.runtime.elementary import above_tangent, exp, log

_SIGNED = "For a signed response, use least squares."


@dataclass(frozen=True)
class LogLink(Loss):
    def link(self, mean: Any) -> Any:
        return np.log(mean)

    def mean(self, eta: Floats) -> Floats:
        return np.exp(eta)


@dataclass(frozen=True)
class Poisson(LogLink):
    safe_move = 0.69

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        # Relative to y, so that large counts do not cancel.
        unit = y if y > 0 else 1.0
        excess = eta - log(unit)
        ratio = exp(excess)
        mean = unit * ratio
        return y * above_tangent(excess, ratio) if y > 0 else mean, mean - y, mean

    def check(self, y: Array) -> None:
        require(y >= 0, y, "A Poisson fit needs y >= 0", _SIGNED)


@dataclass(frozen=True)
class Gamma(LogLink):
    safe_move = 0.69

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        shortfall = log(y) - eta
        ratio = exp(shortfall)
        return above_tangent(shortfall, ratio), 1 - ratio, ratio

    def check(self, y: Array) -> None:
        require(y > 0, y, "A Gamma fit needs y > 0", "With zeros, use Tweedie with power 1.5.")


@dataclass(frozen=True)
class Tweedie(LogLink):
    """Variance proportional to mean**power, for a power other than 1 and 2."""

    power: float

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        low, high = 1 - self.power, 2 - self.power
        level = log(y if y > 0 else 1.0)
        scale, down, up = exp(high * level), low * (eta - level), high * (eta - level)
        falling, rising = exp(down), exp(up)
        pull, push = (scale if y > 0 else y) * falling, scale * rising
        misfit = above_tangent(up, rising) / high - above_tangent(down, falling) / low
        # For powers outside 1 to 2 the loss is not convex: keep Newton's steps downhill.
        curvature = max(high * push - low * pull, 1e-3 * min(abs(high), 1.0) * push)
        return scale * misfit if y > 0 else push / high - pull / low, push - pull, curvature

    def check(self, y: Array) -> None:
        if self.power > 2:
            require(y > 0, y, "A Tweedie fit of power above 2 needs y > 0", "Use a lower power.")
        elif self.power > 1:
            require(y >= 0, y, "A Tweedie fit of power above 1 needs y >= 0", _SIGNED)


def tweedie(power: float) -> Loss:
    """The loss for any power outside the open interval from 0 to 1."""
    return Poisson() if power == 1 else Gamma() if power == 2 else Tweedie(power)
