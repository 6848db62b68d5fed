"""exp and log for kernels. The C library's are opaque calls, which stop a loop from vectorising.

These are accurate to two units in the last place; exp flushes results below 1e-307 to zero.
"""

import math

import numpy as np

from gramian.runtime.compiler import inlined
from gramian.runtime.instructions import fma

_LN2_HIGH, _LN2_LOW = math.log(2), 2.3190468138462996e-17
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / k for k in range(21, 0, -2))


@inlined
def exp(x: float) -> float:
    """e**x as 2**k times a Taylor series in the remainder."""
    held = min(max(x, -707.0), 710.0) if x == x else 0.0
    k = np.floor(held * (1 / _LN2_HIGH) + 0.5)
    remainder = fma(-k, _LN2_LOW, fma(-k, _LN2_HIGH, held))
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = fma(series, remainder, coefficient)
    half_power = np.int64((np.int64(np.int32(k)) + 1022) << 52).view(np.float64)
    result = 2 * series * half_power
    return result if x >= -707.0 else (0.0 if x == x else x)


@inlined
def log(x: float) -> float:
    """The logarithm of a positive x, from its exponent and 2·atanh((m - 1) / (m + 1))."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (k << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = 0.0
    for coefficient in _ATANH_SERIES:
        series = fma(series, ratio * ratio, coefficient)
    return fma(float(np.int32(k)), _LN2_HIGH, 2 * ratio * series)


@inlined
def log1p(x: float) -> float:
    """log(1 + x), with the part of a small x that the sum rounds away put back."""
    total = 1 + x
    return log(total) + (x - (total - 1)) / total


@inlined
def above_tangent(x: float, exp_x: float) -> float:
    """exp(x) - 1 - x, given exp(x). Near zero those terms would cancel."""
    series = x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x / 5040)))))
    return series if abs(x) < 0.02 else exp_x - 1 - x
