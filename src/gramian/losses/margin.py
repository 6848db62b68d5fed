"""Losses that are zero beyond a margin or within a tube. Classes are coded 0 and 1."""

from dataclasses import dataclass

from gramian.losses.base import Loss
from gramian.runtime.compiler import inlined


@inlined
def _ramp(excess: float, sign: float, width: float) -> tuple[float, float, float]:
    """max(excess, 0) with its corner rounded over `width`. `sign` is d excess / d eta."""
    if excess >= width:
        return excess - 0.5 * width, sign, 0.0
    if excess <= 0:
        return 0.0, 0.0, 0.0
    return 0.5 * excess * excess / width, sign * excess / width, 1 / width


@inlined
def _square(excess: float, sign: float) -> tuple[float, float, float]:
    """max(excess, 0)²."""
    return (0.0, 0.0, 0.0) if excess <= 0 else (excess * excess, 2 * sign * excess, 2.0)


@dataclass(frozen=True)
class Hinge(Loss):
    """max(0, margin - z), for z = ±eta. A margin of 0 is the perceptron's loss."""

    margin: float = 1.0
    #: How far the corner is rounded. Rounding only ever lowers the loss.
    width: float = 0.0

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        sign = 1 - 2 * y
        return _ramp(self.margin + sign * eta, sign, self.width)


@dataclass(frozen=True)
class SquaredHinge(Loss):
    """max(0, 1 - z)², for z = ±eta."""

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        sign = 1 - 2 * y
        return _square(1 + sign * eta, sign)


@dataclass(frozen=True)
class ModifiedHuber(Loss):
    """The squared hinge, continued as a line below z = -1."""

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        sign = 1 - 2 * y
        value, slope, curvature = _ramp(1 + sign * eta, sign, 2.0)
        return 4 * value, 4 * slope, 4 * curvature


@dataclass(frozen=True)
class Insensitive(Loss):
    """max(0, |y - eta| - epsilon)."""

    epsilon: float
    #: How far the corners are rounded, as in `Hinge`.
    width: float = 0.0

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        sign = 1.0 if eta > y else -1.0 if eta < y else 0.0
        return _ramp(abs(eta - y) - self.epsilon, sign, self.width)


@dataclass(frozen=True)
class SquaredInsensitive(Loss):
    """max(0, |y - eta| - epsilon)²."""

    epsilon: float

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        return _square(abs(eta - y) - self.epsilon, 1.0 if eta > y else -1.0)
