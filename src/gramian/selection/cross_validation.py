"""Cross-validation of a path, for every interface."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data import statistics
from gramian.data.partitioned import Batch, Partitioned
from gramian.data.source import InMemory, Rows, Source
from gramian.losses import Loss, Squared
from gramian.runtime.progress import progress
from gramian.runtime.threads import each
from gramian.solvers import Solution, Status
from gramian.solvers.targets import worst

#: Fits a path to a training source. It must derive any standardisation from that source alone.
FitPath: TypeAlias = Callable[[Source], Iterator[Solution]]


class Fold(NamedTuple):
    train: Source
    test: Source
    #: The test rows' positions among the caller's rows, unless they stream.
    test_rows: Indices
    #: If they stream, the label that they have in each batch.
    label: int | None = None


#: The error, lower being better, of each of some fits on a fold's test rows.
Judge: TypeAlias = Callable[[Fold, list[Solution]], Floats]

# Judge fits a few at a time, so that a path over millions of columns is never held whole.
_VALUES_AT_ONCE = 4_000_000


class Validation:
    """`errors[fold, k]` for strengths in decreasing order. Folds count by their weight."""

    def __init__(self, errors: Floats, weights: Floats, worst_fit: Solution | None = None) -> None:
        self.errors, self.weights, self.worst_fit = errors, weights, worst_fit

    @classmethod
    def of(cls, folds: list[Fold], errors: Floats, fits: Iterable[Solution]) -> Self:
        # A fold may lack a class or a level. That is no fault of the fit that will be returned.
        unfinished = [fit for fit in fits if fit.status in (Status.ITERATION_LIMIT, Status.STALLED)]
        weights = np.array([fold.test.total_weight for fold in folds])
        return cls(
            errors, weights, worst(unfinished)._replace(dependent=()) if unfinished else None
        )

    @cached_property
    def mean(self) -> Floats:
        return np.average(self.errors, axis=0, weights=self.weights)

    @cached_property
    def standard_error(self) -> Floats:
        with np.errstate(invalid="ignore"):
            variance = np.average((self.errors - self.mean) ** 2, axis=0, weights=self.weights)
        return np.sqrt(variance / max(len(self.errors) - 1, 1))

    def choose(self, rule: str) -> int:
        """The strength of least error, or for "1se" the largest within a standard error of it."""
        if not np.isfinite(self.mean).any():
            raise ValueError(
                "No penalty has a finite cross-validated score. Use larger folds or another score."
            )
        best = int(np.nanargmin(self.mean))
        if rule == "min":
            return best
        return int(np.argmax(self.mean <= self.mean[best] + self.standard_error[best]))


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
    if len(folds) * data.width**2 > max(data.size, _VALUES_AT_ONCE):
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


def cross_validate(folds: list[Fold], fit_path: FitPath, count: int, judge: Judge) -> Validation:
    """Fit a path of `count` strengths on each fold, and judge each fit."""

    def run(fold: Fold) -> tuple[Floats, Solution]:
        train = fold.train
        if train.gram is None and not train.streams:
            train = train.in_memory()
        errors, waiting, trouble = [], [], None
        for number, solution in enumerate(bar.track(fit_path(train)), 1):
            waiting.append(solution)
            if number == count or len(waiting) * solution.coef.size >= _VALUES_AT_ONCE:
                errors.append(judge(fold, waiting))
                trouble, waiting = worst([*waiting, trouble or solution]), []
        assert trouble is not None
        return np.concatenate(errors), trouble

    with progress("Cross-validating") as bar:
        bar.expect(len(folds) * count)
        errors, troubles = zip(*each(run, folds), strict=True)
    return Validation.of(folds, np.array(errors), troubles)


def mean_deviance(loss: Loss, fold: Fold, solutions: list[Solution]) -> Floats:
    """The default judge. For least squares, this is the mean squared error."""
    test = fold.test
    coefs = test.centre(
        np.stack([solution.coef for solution in solutions], axis=1).reshape(test.width, -1)
    )
    if type(loss) is Squared and test.gram is not None:
        coefs[0] -= test.target_shift
        residual = np.vstack([coefs, -np.ones(len(solutions))])
        squares = np.einsum("jk,jk->k", residual, test.gram @ residual)
        return np.maximum(squares, 0) / test.total_weight
    cost = test.X.pass_cost * (1 + coefs.shape[1] / 4) + 5 * coefs.shape[1]
    return test.sum(partial(deviances, loss, coefs), cost, 1) / test.total_weight


def deviances(loss: Loss, coefs: Floats, rows: Rows) -> Floats:
    """The held-out deviance of each of several fits that lie side by side."""
    return np.array(
        [loss.held_out_deviance(rows.y, eta, rows.weights) for eta in rows.etas(coefs, loss.shape)]
    )
