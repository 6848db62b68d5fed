"""Clustered covariances, one-way and two-way."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from gramian.arrays import Array, Floats, Indices
from gramian.data.source import InMemory, Rows, Source
from gramian.inference import scores
from gramian.inference.result import Covariance, Inference


def as_columns(cluster: Any, n_rows: int) -> list[Array]:
    """One or two columns of labels, from a column, a matrix, a frame or a list of columns."""
    listed = isinstance(cluster, list | tuple) and 0 < len(cluster) < 3 and np.ndim(cluster[0])
    columns = list(cluster) if listed else list(np.atleast_2d(np.asarray(cluster).T))
    if len(columns) > 2 or any(np.shape(column) != (n_rows,) for column in columns):
        raise ValueError(f"cluster must be one or two columns with a label for all {n_rows} rows.")
    return [np.asarray(column) for column in columns]


def clustered(data: Source, fit: Inference, cluster: Any, corrected: bool) -> Covariance:
    """Two ways add up, less their intersection (Cameron, Gelbach and Miller, 2011)."""
    ways = [_codes(column) for column in as_columns(cluster, data.n_rows)]
    fewest = min(int(codes.max()) + 1 for codes in ways)
    if fewest < 2:
        raise ValueError("cluster has only one group. Clustered errors need two, and trust many.")
    if len(ways) == 2:
        ways.append(_codes(ways[0] * (ways[1].max() + 1) + ways[1]))
    whole, meat = data.in_memory().whole, np.zeros(fit.upper.shape)
    for sign, codes in zip((1, 1, -1), ways, strict=False):
        count = int(codes.max()) + 1
        labelled = InMemory(whole.X, np.column_stack([whole.y, codes]), whole.weights, whole.offset)
        sums = labelled.sum(partial(_cluster_sums, fit, count), *scores.pass_cost(data, fit)).sums
        meat += sign * (count / (count - 1) if corrected else 1) * (sums.T @ sums)
    if corrected:
        meat *= (data.n_rows - 1) / (fit.statistics.df_residual or np.nan)
    return Covariance("clustered", meat, fit.df if np.isinf(fit.df) else fewest - 1)


def _codes(labels: Array) -> Indices:
    try:
        levels, codes = np.unique(labels, return_inverse=True)
        if (levels == levels).all() and levels[0] is not None:
            return codes
    except TypeError:
        pass
    raise ValueError("cluster has missing labels, or labels of mixed types. Label every row.")


@dataclass
class _Sums:
    """A row of `sums` for each of the sorted `clusters`, out of `count`."""

    clusters: Indices
    sums: Floats
    count: int

    def __iadd__(self, other: "_Sums") -> "_Sums":
        if len(self.clusters) < self.count:
            sums = np.zeros((self.count, self.sums.shape[1]))
            sums[self.clusters] = self.sums
            self.clusters, self.sums = np.arange(self.count), sums
        self.sums[other.clusters] += other.sums
        return self


def _cluster_sums(fit: Inference, count: int, rows: Rows) -> _Sums:
    """Each row's cluster travels in a second column of y."""
    y, codes = rows.y.T.copy()
    clusters, places = np.unique(codes.astype(np.intp), return_inverse=True)
    members = sparse.csc_array((np.ones(len(y)), places, np.arange(len(y) + 1)))
    return _Sums(clusters, members @ scores.scores(fit, rows._replace(y=y)), count)
