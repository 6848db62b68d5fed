"""What every loss offers, given its one compiled method."""

import inspect
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from gramian.arrays import Array, Floats
from gramian.runtime.compiler import expose_method, inlined_loop, kernel, uncached


@dataclass(frozen=True)
class Loss:
    """A smooth loss. A subclass is a frozen dataclass of floats that defines `pointwise`."""

    Fields: ClassVar[Any]
    #: The shape of one row's linear predictor.
    shape: ClassVar[tuple[int, ...]] = ()
    #: Whether a row's loss can approach its minimum without reaching it, as in separation.
    levels_off: ClassVar[bool] = True
    #: A change in `eta` too small to halve the curvature. Knowing one saves some work.
    safe_move: ClassVar[float] = 0.0

    def __init_subclass__(cls) -> None:
        # Kernels cannot take the object, so they take a named tuple of its fields.
        name = f"{cls.__module__}_{cls.__name__}".replace(".", "_").lstrip("_")
        parents = cls.__mro__[: cls.__mro__.index(Loss)]
        fields = [field for parent in parents[::-1] for field in inspect.get_annotations(parent)]
        names = [*dict.fromkeys(fields), "spare"]  # Numba cannot call an empty one.
        cls.Fields = namedtuple(name, names, module=cls.__module__)  # type: ignore[misc]
        cls.Fields.__qualname__ = f"{cls.__qualname__}.Fields"
        cls._expose()

    @classmethod
    def _expose(cls) -> None:
        expose_method(cls.Fields, "pointwise", cls.pointwise)

    def pointwise(self, y: float, eta: float) -> tuple[float, float, float]:
        """One row's loss, zero at a perfect fit, and its slope and curvature in `eta`."""
        raise NotImplementedError

    def link(self, mean: Any) -> Any:
        """The linear predictor that predicts `mean`."""
        return mean

    def mean(self, eta: Floats) -> Floats:
        """The prediction at `eta`."""
        return eta

    def check(self, y: Array) -> None:
        """Raise ValueError if `y` is outside the loss's domain."""

    def fisher(self, eta: Floats) -> Floats:
        """The expected curvature at `eta`, on which classical standard errors rest."""
        return self.evaluate(self.mean(eta), eta, np.ones(len(eta)))[2]

    def target_sum(self, y: Floats, weights: Floats) -> Any:
        """The weighted sum of the quantity whose mean is predicted."""
        return weights @ y

    def evaluate(self, y: Floats, eta: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        """The weighted total loss, and each row's weighted slope and curvature."""
        slopes, curvatures = np.empty(len(y)), np.empty(len(y))
        total = self.specialise(_evaluate)(self.fields, y, eta, weights, slopes, curvatures)
        return total, slopes, curvatures

    def held_out_deviance(self, y: Floats, eta: Floats, weights: Floats) -> float:
        """The weighted deviance by which cross-validation judges a fit."""
        return 2 * self.evaluate(y, eta, weights)[0]

    def curve(self, curvatures: Floats, change: Floats) -> Floats:
        """How the slopes respond to a small change in `eta`."""
        return curvatures * change

    def diagonal(self, curvatures: Floats) -> Floats:
        """The second derivative in each entry of `eta` alone."""
        return curvatures

    def hessian(self, curvatures: Floats, gram: Callable[[Floats], Floats]) -> Floats:
        """The Hessian in the flattened coefficients, from a weighted Gram function."""
        return gram(curvatures)

    @cached_property
    def fields(self) -> Any:
        """This loss as kernels take it."""
        return self.Fields(*(float(getattr(self, name, 0)) for name in self.Fields._fields))

    def specialise[Function: Callable[..., Any]](self, compiled: Function) -> Function:
        """The version of a kernel to call with `fields`: users' losses stay off the disk cache."""
        if type(self).__module__.startswith("gramian."):
            return compiled
        self._expose()  # A class that was sent to another process gets its methods late.
        return uncached(compiled)


@inlined_loop
def evaluate_rows(
    loss: Any, y: Floats, eta: Floats, weights: Floats, slopes: Floats, curvatures: Floats
) -> float:
    """`Loss.evaluate` inside a kernel."""
    total = 0.0
    for i in range(len(y)):
        value, slope, curvature = loss.pointwise(y[i], eta[i])
        total += weights[i] * value
        slopes[i] = weights[i] * slope
        curvatures[i] = weights[i] * curvature
    return total


@kernel
def _evaluate(
    loss: Any, y: Floats, eta: Floats, weights: Floats, slopes: Floats, curvatures: Floats
) -> float:
    return evaluate_rows(loss, y, eta, weights, slopes, curvatures)


def require(valid: Array, y: Array, needs: str, remedy: str) -> None:
    """Raise ValueError naming the first row of `y` that is not valid."""
    if not valid.all():
        row = int(np.argmin(valid))
        raise ValueError(f"{needs}, but row {row} of y is {y[row]}. {remedy}")
