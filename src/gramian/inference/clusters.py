"""Clustered covariances, one-way and two-way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy

from gramian.arrays import Array, Floats, Indices
from gramian.data.partitioned import Batch, Partitioned
from gramian.data.source import InMemory, Rows, Source
from gramian.inference import scores
from gramian.inference.result import Covariance, Inference

# Values in the clusters' sums.
_MOST_STREAMED = 6_000_000


def as_columns(cluster: Any, n_rows: int) -> list[Array]:
    """One or two columns of labels, from a column, a matrix, a frame or a list of columns."""
    listed = isinstance(cluster, list | tuple) and 0 < len(cluster) < 3 and np.ndim(cluster[0])
    columns = list(cluster) if listed else list(np.atleast_2d(np.asarray(cluster).T))
    if len(columns) > 2 or any(np.shape(column) != (n_rows,) for column in columns):
        raise ValueError(f"cluster must be one or two columns with a label for all {n_rows} rows.")
    return [np.asarray(column) for column in columns]


def clustered(data: Source, fit: Inference, cluster: Any, corrected: bool) -> Covariance:
    """Two ways add up, less their intersection (Cameron, Gelbach and Miller, 2011)."""
    if isinstance(data, Partitioned):  # Its batches carry their labels.
        ways: Iterable[Floats] = [way.sums for way in data.sum_batches(partial(_by_label, fit))]
    else:
        ways = _totals(data, fit, cluster)
    meat, fewest = np.zeros(fit.upper.shape), data.n_rows
    for sign, sums in zip((1, 1, -1), ways, strict=False):
        count = len(sums)
        fewest = min(fewest, count)
        if count < 2:
            raise ValueError(
                "cluster has only one group. Clustered errors need two, and trust many."
            )
        meat += sign * (count / (count - 1) if corrected else 1) * (sums.T @ sums)
    if corrected:
        meat *= (data.n_rows - 1) / (fit.statistics.df_residual or np.nan)
    return Covariance("clustered", meat, fit.df if np.isinf(fit.df) else fewest - 1)


def _totals(data: Source, fit: Inference, cluster: Any) -> Iterator[Floats]:
    """For each way, and then for both, the scores of each cluster."""
    ways = [_codes(column) for column in as_columns(cluster, data.n_rows)]
    if len(ways) == 2:
        ways.append(_codes(ways[0] * (ways[1].max() + 1) + ways[1]))
    whole = data.in_memory().whole
    for codes in ways:
        count = int(codes.max()) + 1
        labelled = InMemory(whole.X, np.column_stack([whole.y, codes]), whole.weights, whole.offset)
        yield labelled.sum(partial(_cluster_sums, fit, count), *scores.pass_cost(data, fit)).sums


@dataclass
class _Grouped:
    """A row of `sums` for each of the sorted `labels` that have been seen."""

    labels: Array
    sums: Floats

    @classmethod
    def of(cls, labels: Array, values: Floats) -> _Grouped:
        found, places = np.unique(labels, return_inverse=True)
        members = scipy.sparse.csc_array((np.ones(len(places)), places, np.arange(len(places) + 1)))
        return cls(found, members @ values)

    def __iadd__(self, other: _Grouped) -> _Grouped:
        if len(self.labels) > (most := _MOST_STREAMED // (self.sums.shape[1] + 4)):
            raise ValueError(
                f"cluster has over {most:,} groups, too many for streamed rows. Use coarser "
                "clusters, or streaming=False."
            )
        return self.of(np.append(self.labels, other.labels), np.vstack([self.sums, other.sums]))


def _by_label(fit: Inference, batch: Batch) -> tuple[_Grouped, ...]:
    values = scores.scores(fit, batch.rows.whole)
    return tuple(_Grouped.of(labels, values) for labels in batch.labels.T)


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

    def __iadd__(self, other: _Sums) -> _Sums:
        if len(self.clusters) < self.count:
            sums = np.zeros((self.count, self.sums.shape[1]))
            sums[self.clusters] = self.sums
            self.clusters, self.sums = np.arange(self.count), sums
        self.sums[other.clusters] += other.sums
        return self


def _cluster_sums(fit: Inference, count: int, rows: Rows) -> _Sums:
    """Each row's cluster travels in a second column of y."""
    y, codes = rows.y.T.copy()
    found = _Grouped.of(codes.astype(np.intp), scores.scores(fit, rows._replace(y=y)))
    return _Sums(found.labels, found.sums, count)
