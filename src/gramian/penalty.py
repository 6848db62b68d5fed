"""The penalty: Σⱼ l1ⱼ·|wⱼ| + ½·l2ⱼ·wⱼ², within bounds."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices, zeros
from gramian.runtime.compiler import inlined, kernel


class Penalty(NamedTuple):
    """One entry per coefficient. Entry 0 is the intercept's, which is always free."""

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats
    #: False once there is an L1 term or a bound.
    smooth: bool
    bounded: bool

    def scaled(self, strength: float) -> Penalty:
        if strength == 1:
            return self
        l1, l2, lower, upper, smooth, bounded = self
        smooth = smooth or (strength == 0 and not bounded)
        return Penalty(strength * l1, strength * l2, lower, upper, smooth, bounded)

    def take(self, entries: Indices) -> Penalty:
        return _from_arrays(*(array[entries] for array in self[:4]))

    def flattened(self, shape: tuple[int, ...]) -> Penalty:
        """The penalty on `coef.ravel()`, where each row of `coef` has this shape."""
        return self.take(np.arange(len(self.l1)).repeat(shape[0])) if shape else self

    @property
    def free(self) -> Array:
        """Which coefficients are neither penalised nor bounded."""
        unpenalised = (self.l1 == 0) & (self.l2 == 0)
        if not self.bounded:
            return unpenalised
        return unpenalised & np.isinf(self.lower) & np.isinf(self.upper)

    @property
    def can_vanish(self) -> Array:
        """Which coefficients a strong enough penalty makes exactly zero."""
        return (self.l1 > 0) & (self.lower <= 0) & (self.upper >= 0)

    def value(self, coef: Floats) -> float:
        """The penalty on flat coefficients."""
        return _rise(self.l1, self.l2, zeros(len(coef)), coef)

    def rise(self, old: Floats, new: Floats) -> float:
        """value(new) - value(old), without their cancellation."""
        return _rise(self.l1, self.l2, old, new)

    def clip(self, coef: Floats) -> Floats:
        """The nearest coefficients within the bounds."""
        return np.minimum(np.maximum(coef.T, self.lower), self.upper).T if self.bounded else coef


@lru_cache(maxsize=4)
def no_penalty(width: int) -> Penalty:
    return Penalty(
        zeros(width), zeros(width), np.full(width, -np.inf), np.full(width, np.inf), True, False
    )


def elastic_net(
    width: int,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    spread: Floats | None = None,
    positive: bool = False,
) -> Penalty:
    """Check a user's arguments, which leave out the intercept, and build their penalty.

    With `spread`, the penalty applies to the coefficients of columns divided by it.
    """
    none = no_penalty(width)
    if alpha == 0 and factor is None and lower is None and upper is None and not positive:
        return none
    factors = _per_coefficient("penalty_factor", 1.0 if factor is None else factor, 0.0, width)
    if factor is not None and not ((factors >= 0) & (factors < np.inf)).all():
        raise ValueError(
            "penalty_factor must be finite and at least 0. To exclude a column, set its "
            "lower and upper bounds to 0."
        )
    lowest = none.lower if lower is None else _per_coefficient("lower", lower, -np.inf, width)
    highest = none.upper if upper is None else _per_coefficient("upper", upper, np.inf, width)
    if positive:
        lowest = np.concatenate([[-np.inf], np.maximum(lowest[1:], 0.0)])
    possible = (lowest <= highest) & (lowest < np.inf) & (highest > -np.inf)
    if not possible.all():
        j = int(np.argmin(possible))
        raise ValueError(
            f"No coefficient for column {j - 1} lies between lower={lowest[j]} and "
            f"upper={highest[j]}. Use lower <= upper, with -inf or inf for an open side."
        )
    l1, l2 = alpha * l1_ratio * factors, alpha * (1 - l1_ratio) * factors
    if spread is not None:
        l1, l2 = l1 * spread, l2 * spread**2
    return _from_arrays(l1, l2, lowest, highest)


def _from_arrays(l1: Floats, l2: Floats, lower: Floats, upper: Floats) -> Penalty:
    bounded = bool(lower.max() > -np.inf or upper.min() < np.inf)
    return Penalty(l1, l2, lower, upper, not (bounded or l1.any()), bounded)


def _per_coefficient(name: str, values: Any, for_intercept: float, width: int) -> Floats:
    array = np.empty(width)
    array[0] = for_intercept
    try:
        if hasattr(values, "index") and getattr(values.index, "inferred_type", None) == "string":
            raise ValueError("values go by position, not by label, so pass a list or an array")
        if np.shape(values) not in ((), (width - 1,)):
            raise ValueError(f"its shape is {np.shape(values)}")
        array[1:] = values
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be one number, or one for each of the {width - 1} columns: {error}."
        ) from None
    return array


@inlined
def soft_threshold(value: float, threshold: float) -> float:
    """`value` moved towards zero by `threshold`, stopping at exactly zero."""
    return value - min(max(value, -threshold), threshold)


@inlined
def proximal(penalty: Penalty, j: int, pull: float, curvature: float) -> float:
    """The w that minimises ½·curvature·w² - pull·w plus entry j of the penalty."""
    shrunk = soft_threshold(pull, penalty.l1[j])
    unbounded = shrunk / (curvature + penalty.l2[j]) if shrunk != 0 else 0.0
    return min(max(unbounded, penalty.lower[j]), penalty.upper[j])


@inlined
def penalty_change(l1: float, l2: float, old: float, new: float) -> float:
    """How much one coefficient's penalty grows between two values."""
    return l1 * (abs(new) - abs(old)) + 0.5 * l2 * (new - old) * (new + old)


@kernel
def _rise(l1: Floats, l2: Floats, old: Floats, new: Floats) -> float:
    total = 0.0
    for j in range(len(old)):
        total += penalty_change(l1[j], l2[j], old[j], new[j])
    return total
