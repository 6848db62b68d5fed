"""Training and test rows for cross-validation, with their Gram matrices where that saves passes."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data import statistics
from gramian.data.partitioned import Batch, Partitioned
from gramian.data.source import InMemory, Source
from gramian.runtime.threads import each

# The folds' Gram matrices may always take this many values.
_AFFORDABLE = 4_000_000


class Fold(NamedTuple):
    train: Source
    test: Source
    #: The test rows' positions among the caller's rows, unless they stream.
    test_rows: Indices
    #: If they stream, the label that they have in each batch.
    label: int | None = None


def make_folds(
    data: InMemory, splits: Iterable[tuple[Array, Array]], weights: Array | None = None
) -> list[Fold]:
    """Folds of `data`, from splits of the caller's rows, which had these weights."""
    count = data.n_rows if weights is None else len(weights)
    everyone, folds = np.arange(count), []
    places = everyone if weights is None else np.where(weights > 0, np.cumsum(weights > 0) - 1, -1)
    for number, split in enumerate(splits):
        train, test = (everyone[rows] if len(rows) else everyone[:0] for rows in split)
        if count > data.n_rows:
            train, test = train[places[train] >= 0], test[places[test] >= 0]
        if not len(train):
            raise ValueError(
                f"Fold {number} of cv has no training rows of positive weight. Use other folds."
            )
        if len(test):
            folds.append(Fold(data.select(places[train]), data.select(places[test]), test))
    if not folds:
        raise ValueError("cv gave no test rows of positive weight. Use other folds.")
    return folds


def share_grams(data: InMemory, folds: list[Fold]) -> None:
    """Where the test rows partition the data, get every Gram matrix from one pass."""
    owner = np.full(data.n_rows, -1)
    for number, fold in enumerate(folds):
        owner[_index(fold.test)] = number
    if owner.min() < 0 or sum(fold.test.n_rows for fold in folds) != data.n_rows:
        return
    if len(folds) * data.width**2 > max(data.size, _AFFORDABLE):
        return
    grams = each(statistics.gram, [fold.test for fold in folds])
    data.gram, others = complements(grams)
    for number, fold in enumerate(folds):
        times_used = np.bincount(_index(fold.train), minlength=data.n_rows)
        if np.array_equal(times_used, owner != number):
            fold.train.gram = others[number]


def complements(parts: list[Floats]) -> tuple[Floats, list[Floats]]:
    """The total, and for each part that of the rest. Subtracting would cancel at an outlier."""
    later = [np.zeros(())]
    for part in reversed(parts):
        later.insert(0, later[0] + part)
    earlier = np.zeros(())
    for number, part in enumerate(parts, 1):
        later[number], earlier = earlier + later[number], earlier + part
    return later[0], later[1:]


def owners(splits: Iterable[tuple[Array, Array]], n_rows: int) -> Indices:
    """Each row's fold, from splits that test each row once and train on all the others."""
    owner, fair = np.full(n_rows, -1), True
    for number, (train, test) in enumerate(splits):
        fair &= bool((owner[test] < 0).all())
        owner[test] = number
        fair &= np.array_equal(np.sort(np.arange(n_rows)[train]), np.flatnonzero(owner != number))
    if not fair or owner.min() < 0:
        raise ValueError(
            "On Dask, cv must test each row once and train on the rest, as KFold does. Other "
            "splits need X in memory."
        )
    return owner


def labelled_folds(data: Partitioned, held: Indices, count: int, with_grams: bool) -> list[Fold]:
    """Folds by each batch's labels, from one pass. `held` labels the rows of the sample."""
    shift = data.target_shift if with_grams else None
    sizes, weights, grams = data.sum_batches(partial(_fold_sums, count, shift))
    statistics.require_finite(grams)
    if np.count_nonzero(sizes) < 2:
        raise ValueError("All rows of positive weight are in one fold of cv. Use other folds.")
    total, others = complements(list(grams))
    if with_grams:
        data.gram = total

    def part(chosen: Array, gram: Floats) -> Source:
        rows = np.flatnonzero(chosen[held]) if chosen[held].any() else np.arange(len(held))
        source = data.among(chosen, rows, int(sizes[chosen].sum()), float(weights[chosen].sum()))
        source.gram = gram if with_grams else None
        return source

    marks, unknown = np.eye(count, dtype=bool), np.empty(0, np.intp)
    return [
        Fold(part(~marks[k], others[k]), part(marks[k], grams[k]), unknown, int(k))
        for k in np.flatnonzero(sizes)
    ]


def _fold_sums(count: int, shift: Any, batch: Batch) -> tuple[Array, Array, Floats]:
    rows, owner = batch
    side = 0 if shift is None else rows.width + 1
    sizes, grams = np.bincount(owner, minlength=count), np.zeros((count, side, side))
    for k in () if shift is None else np.flatnonzero(sizes):
        grams[k] = statistics.block_gram(shift, rows.select(np.flatnonzero(owner == k)).whole)
    return sizes, np.bincount(owner, rows.weights, count), grams


def _index(source: Source) -> Indices:
    assert isinstance(source, InMemory)
    assert source.index is not None
    return source.index
