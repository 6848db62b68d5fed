"""The loss of least squares."""

from dataclasses import dataclass

from gramian.losses.base import Loss


@dataclass(frozen=True)
class Squared(Loss):
    """(y - eta)² / 2."""

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        residual = eta - y
        return 0.5 * residual * residual, residual, 1.0
