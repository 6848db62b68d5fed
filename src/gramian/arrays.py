"""Names for the array types used throughout, and constant arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]

EPSILON = 2.0**-52
_SHARED = 2**16
_ONES, _ZEROS = np.ones(_SHARED), np.zeros(_SHARED)


def ones(count: int) -> Floats:
    """Ones that may be shared, and so must not be written to."""
    return _ONES[:count] if count <= _SHARED else np.ones(count)


def zeros(count: int) -> Floats:
    """Zeros that may be shared, and so must not be written to."""
    return _ZEROS[:count] if count <= _SHARED else np.zeros(count)


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 where they are 0."""
    return np.divide(1.0, values, out=np.zeros(values.shape), where=values > 0)
