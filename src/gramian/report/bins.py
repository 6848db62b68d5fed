"""Means of one quantity within bins of another, for trend lines and for checks."""

from typing import NamedTuple

import numpy as np

from gramian.arrays import Array, Floats


class Bins(NamedTuple):
    size: Array
    centre: Floats
    mean: Floats
    variance: Floats


def by_quantile(x: Array, values: Floats, most: int, weights: Floats | None = None) -> Bins:
    """Up to `most` bins with about equally many rows. Rows with equal `x` stay together."""
    edges = np.unique(np.quantile(x, np.arange(1, most) / most, method="lower"))
    places = np.searchsorted(edges, x)
    count = np.bincount(places)
    used = count > 0
    weights = np.ones(len(x)) if weights is None else weights
    total = np.where(used, np.bincount(places, weights), 1)
    centre, mean = (np.bincount(places, weights * v) / total for v in (x, values))
    variance = np.bincount(places, weights * (values - mean[places]) ** 2) / total
    return Bins(count[used], centre[used], mean[used], variance[used])
