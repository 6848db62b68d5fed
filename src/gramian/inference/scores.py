"""Each row's part in a fit, in the coordinates where the information is the identity."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Rows, Source
from gramian.inference.information import expected_curvatures, with_first_class
from gramian.inference.result import Inference

#: A row whose leverage is this close to 1 fits itself, and so says nothing of its error.
SELF_FITTED = 1e-10


def pass_cost(data: Source, fit: Inference) -> tuple[float, int]:
    """What `Source.sum` asks about a function that whitens its rows."""
    size = len(fit.upper)
    return 30 + size * (2 + (data.X.row_size + size) / 20), size**2


def slopes(fit: Inference, rows: Rows) -> Floats:
    return fit.loss.evaluate(rows.y, rows.eta(with_first_class(fit.centred)), rows.weights)[1]


def scores(fit: Inference, rows: Rows) -> Floats:
    """The gradient of each row's loss."""
    pulls = slopes(fit, rows)
    if not fit.loss.shape:
        whitened = rows.X.matvec(fit.root)
        whitened *= pulls[:, None]
        return whitened
    total = np.zeros((len(pulls), len(fit.upper)))
    for k in range(1, pulls.shape[1]):
        total += pulls[:, k, None] * rows.X.matvec(fit.root[:, k - 1])
    return total


def leverages(fit: Inference, rows: Rows, whitened: Floats) -> Floats:
    """`whitened` is `rows.X.matvec(fit.root)`."""
    lengths = np.einsum("ij,ij->i", whitened, whitened)
    return expected_curvatures(fit.loss, fit.centred, rows) * lengths


@dataclass
class Serial:
    """The products of a run of rows up to `lags` apart, with Bartlett's weights. Runs merge."""

    products: Floats
    head: Floats
    tail: Floats
    lags: int

    @classmethod
    def of(cls, values: Floats, lags: int) -> Self:
        head, tail = values[:lags].copy(), values[max(len(values) - lags, 0) :].copy()
        return cls(_bartlett(values, lags), head, tail, lags)

    def __iadd__(self, other: Serial) -> Serial:
        lags = self.lags
        across = _bartlett(np.vstack([self.tail, other.head]), lags)
        across -= _bartlett(self.tail, lags) + _bartlett(other.head, lags)
        head, tail = np.vstack([self.head, other.head]), np.vstack([self.tail, other.tail])
        products = self.products + other.products + across
        return Serial(products, head[:lags], tail[max(len(tail) - lags, 0) :], lags)


def _bartlett(values: Floats, lags: int) -> Floats:
    """Rows k apart share lags + 1 - k windows of lags + 1 rows, so square the windows' sums."""
    running = np.pad(values, ((lags + 1, lags), (0, 0))).cumsum(axis=0)
    windows = running[lags + 1 :] - running[: -lags - 1]
    return windows.T @ windows / (lags + 1)
