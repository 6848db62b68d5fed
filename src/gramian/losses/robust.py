"""Losses that grow only linearly with the residual."""

from dataclasses import dataclass

from gramian.losses.base import Loss


@dataclass(frozen=True)
class Huber(Loss):
    """r²/2 while the residual r is within `threshold`, and linear beyond."""

    threshold: float

    levels_off = False

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        residual = eta - y
        slope = min(max(residual, -self.threshold), self.threshold)
        # A trace of curvature beyond the threshold keeps Newton's step finite.
        curvature = 1.0 if slope == residual else 1e-9 * slope / residual
        return slope * (residual - 0.5 * slope), slope, curvature


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss whose minimiser is a quantile. With no curvature, it needs a solver of its own."""

    quantile: float

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        slope = -self.quantile if y > eta else 1 - self.quantile
        return slope * (eta - y), slope, 0.0
