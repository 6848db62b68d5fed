"""Sums over a source that several solvers need."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data import walks
from gramian.data.source import Rows, Source
from gramian.errors import NonFiniteError


def require_finite(sums: Floats) -> None:
    if not np.isfinite(sums).all():
        raise NonFiniteError


def gram(data: Source) -> Floats:
    """The weighted Gram matrix of the design beside the shifted targets, less their offset."""
    if data.gram is None:
        matrix = data.sum(partial(block_gram, data.target_shift), data.X.gram_cost, data.width**2)
        # Any NaN or overflow reaches the diagonal.
        if not math.isfinite(sum(matrix.diagonal().tolist())):
            raise NonFiniteError
        data.gram = matrix
    return data.gram


def block_gram(target_shift: Floats, rows: Rows) -> Floats:
    return rows.X.gram(rows.weights, rows.shifted_targets(target_shift))


@dataclass
class _Triangle:
    upper: Floats

    def __iadd__(self, other: _Triangle) -> _Triangle:
        return _Triangle(triangle(np.vstack([self.upper, other.upper])))


def triangle(matrix: Floats) -> Floats:
    """The R of a QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def r_factor(
    data: Source, weigh: Callable[[Rows], Floats] | None = None, with_targets: bool = False
) -> Floats:
    """R with R.T @ R the design's weighted Gram matrix, found without squaring its condition."""
    function = partial(_r_factor, weigh, data.target_shift if with_targets else None)
    upper = data.sum(function, 50 + data.width**2 / 10, data.width**3 // 10).upper
    require_finite(upper)
    return upper


def _r_factor(
    weigh: Callable[[Rows], Floats] | None, target_shift: Floats | None, rows: Rows
) -> _Triangle:
    design = rows.X.to_array()
    if target_shift is not None:
        design = np.hstack([design, rows.shifted_targets(target_shift)])
    require_finite(design)
    design *= np.sqrt(rows.weights if weigh is None else weigh(rows))[:, None]
    return _Triangle(triangle(design))


@dataclass
class _Largest:
    sizes: Floats

    def __iadd__(self, other: _Largest) -> _Largest:
        return _Largest(np.maximum(self.sizes, other.sizes))


def largest(rows: Rows) -> _Largest:
    """The greatest size in each column of the design."""
    sizes = np.append(rows.X.constant, np.zeros(rows.X.width - 1))
    walks.largest(rows.X.entries(), rows.X.n_rows, sizes[1:])
    return _Largest(sizes)


class Moments(NamedTuple):
    """Each column's weighted mean, and its weighted sum of squares about that mean."""

    total: Floats
    means: Floats
    squares: Floats

    @classmethod
    def from_sums(cls, sums: Floats, squares: Floats) -> Moments:
        """From design.T @ weights and (design**2).T @ weights. With no intercept, means are 0."""
        require_finite(squares)
        total = squares[0]
        means = sums / np.where(total > 0, total, np.inf)
        means[0] = 0
        centred = squares - means * sums
        return cls(total, means, np.where(centred > 1e-13 * squares, centred, 0.0))


def column_sums(rows: Rows) -> tuple[Floats, Floats]:
    return rows.X.column_sums(rows.weights)


def means(data: Source) -> Floats:
    """The weighted mean of each shifted column. Streamed rows are not read again for it."""
    if data.gram is not None:
        return data.gram[0, : data.width] / data.total_weight
    rows = data.sample(data.n_rows) if data.streams else data
    return rows.sum(_weighted_sums) / rows.total_weight


def _weighted_sums(rows: Rows) -> Floats:
    return rows.X.rmatvec(rows.weights)


def spread(data: Source) -> Floats:
    """Each column's weighted standard deviation (divisor n), or 1 where it is constant."""
    if not data.X.constant:
        return spread(data.centred())
    if data.gram is not None:
        matrix = data.gram[: data.width, : data.width]
        moments = Moments.from_sums(matrix[0], matrix.diagonal())
    else:
        moments = Moments.from_sums(*data.sum(column_sums))
    return np.where(moments.squares > 0, np.sqrt(moments.squares / data.total_weight), 1.0)
