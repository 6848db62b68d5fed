"""A source whose rows are never all in memory: each sum is a pass over files or Dask partitions."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import scipy

from gramian.arrays import Array, Indices
from gramian.data.batches import Batches
from gramian.data.block import Block
from gramian.data.coded import Coded
from gramian.data.dense import Dense
from gramian.data.source import InMemory, Meter, Rows, Source
from gramian.data.sparse import Sparse

#: The size of the sample that stays in memory, and of a batch.
SAMPLE_VALUES, BATCH_VALUES = 4_000_000, 2_000_000
SAMPLE_ROWS = 200_000


class Batch(NamedTuple):
    rows: InMemory
    #: Whole numbers for each row: its place, its fold, or a column for each way of clustering.
    labels: Any = None


class Partitioned(Source):
    """`batches` yields a `Batch` at a time. `held` is a random sample, whose shift they take."""

    streams = True
    #: The sample's places among the caller's rows, if batches are labelled with theirs.
    places: Indices

    def __init__(self, batches: Batches, held: InMemory, n_rows: int, total_weight: float) -> None:
        self.held, self.X, self.target_shift = held, held.X, held.target_shift
        self.batches = batches.then(partial(_align, held.X.rows(np.arange(1))))
        self.n_rows, self.total_weight = n_rows, total_weight
        self.meter = Meter()
        self._waiting: dict[Any, Callable[[Rows], Any]] = {}
        self._ready: dict[Any, Any] = {}

    def sum[Statistic](
        self, function: Callable[[Rows], Statistic], cost: float | None = None, size: int = 0
    ) -> Statistic:
        if (key := _identify(function)) in self._ready:
            return copy.deepcopy(self._ready[key])
        return self.sum_batches(partial(_sum_rows, function, cost, size))

    def sum_batches[Statistic](self, function: Callable[[Batch], Statistic]) -> Statistic:
        """One pass, which also serves all that was anticipated."""
        self.meter.values += self.size
        riders, self._waiting = self._waiting, {}
        found = self.batches.sum(partial(_with, function, list(riders.values())))
        if (count := found[0] if found else 0) != self.n_rows:
            raise ValueError(
                f"The data changed: it had {self.n_rows:,} rows, and now has {count:,}. Fit again."
            )
        # A function's results replace its earlier ones.
        renewed = {key[0] for key in riders}
        self._ready = {key: value for key, value in self._ready.items() if key[0] not in renewed}
        self._ready.update(zip(riders, found[2:], strict=True))
        return found[1]

    def anticipate(self, function: Callable[[Rows], Any]) -> None:
        if (key := _identify(function)) not in self._ready:
            self._waiting[key] = function

    def take(self, columns: Indices) -> Self:
        if len(columns) == self.width:
            return self
        part = self._derive(partial(_take, columns), self.held.take(columns))
        part.gram = self._gram_of(columns)
        return part

    def sample(self, count: int) -> InMemory:
        return self.held if count >= self.held.n_rows else self.held.sample(count)

    def in_memory(self) -> NoReturn:
        raise ValueError(
            "This method needs all rows in memory, so it cannot work on streamed files or on Dask. "
            "Load the rows, or use a least-squares, GLM or Huber fit with solver='auto'."
        )

    y = weights = offset = whole = property(in_memory)

    def collect(self, function: Callable[[Rows], Array], cost: float | None = None) -> NoReturn:
        self.in_memory()

    def centred(self) -> Partitioned:
        held = InMemory(self.X.centred(), self.held.y, self.held.weights)
        return Partitioned(self.batches, held, self.n_rows, self.total_weight)

    def reweighted(self, weigh: Callable[[Rows], Array]) -> Self:
        return self._derive(partial(_reweigh, weigh), self.held)

    def labelled(self, owner: Indices) -> Self:
        """With `owner[place]` for each row's label, in place of its place. Runs travel as one."""
        starts = np.flatnonzero(np.diff(owner, prepend=-1))
        part = self._derive(partial(_relabel, starts, owner[starts]), self.held)
        part.gram = self.gram
        return part

    def among(self, labels: Array, held: Indices, n_rows: int, total_weight: float) -> Self:
        """The rows whose label is marked in `labels`. `held` are those of the sample."""
        part = self._derive(partial(_among, labels), self.held.select(held).in_memory())
        part.n_rows, part.total_weight = n_rows, total_weight
        return part

    def _derive(self, step: Callable[[Batch], Iterator[Batch]], held: InMemory) -> Self:
        part = copy.copy(self)
        part.batches, part.held, part.X = self.batches.then(step), held, held.X
        part.gram, part._waiting, part._ready = None, {}, {}
        return part


def _identify(value: Any) -> Any:
    """Equal for two partial functions that would compute the same."""
    if isinstance(value, partial):
        return (value.func, *map(_identify, value.args), *value.keywords.items())
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return (value,)


def _with(function: Callable[[Batch], Any], riders: list[Any], batch: Batch) -> tuple[Any, ...]:
    rows = batch.rows
    extras = (rows.sum(rider, rows.X.gram_cost, rows.width**2) for rider in riders)
    return rows.n_rows, function(batch), *extras


def _sum_rows(function: Callable[[Rows], Any], cost: float | None, size: int, batch: Batch) -> Any:
    return batch.rows.sum(function, cost, size)


def _align(model: Block, batch: Batch) -> Iterator[Batch]:
    rows = batch.rows
    yield batch._replace(rows=InMemory(_like(model, rows.X), rows.y, rows.weights, rows.offset))


def _like(model: Any, X: Any) -> Any:
    """The block with the shift and the constant of another of its kind."""
    if isinstance(X, Dense):
        return Dense(X.values, model.shift, model.constant, model.far)
    if isinstance(X, Coded):
        return Coded(_like(model.numbers, X.numbers), X.places, X.codes, X.width - 1)
    # A sparse column can be shifted only if every row stores it, so store its zeros too.
    starts = X.given.starts
    columns, values = (array[starts[0] : starts[-1]] for array in X.given[1:])
    shifted, everyone = np.flatnonzero(model.shift), np.arange(X.n_rows)
    owners = everyone.repeat(np.diff(starts.astype(np.intp)))
    places = (
        np.append(owners, everyone.repeat(len(shifted))),
        np.append(columns.astype(np.intp), np.tile(shifted, X.n_rows)),
    )
    values = np.pad(values, (0, X.n_rows * len(shifted)))
    matrix = scipy.sparse.csr_array((values, places), (X.n_rows, X.width - 1))
    return Sparse(Sparse.from_scipy(matrix).given, model.shift, model.constant)


def _take(columns: Indices, batch: Batch) -> Iterator[Batch]:
    yield batch._replace(rows=batch.rows.take(columns))


def _reweigh(weigh: Callable[[Rows], Array], batch: Batch) -> Iterator[Batch]:
    yield batch._replace(rows=batch.rows.reweighted(weigh))


def _relabel(starts: Indices, labels: Indices, batch: Batch) -> Iterator[Batch]:
    yield batch._replace(labels=labels[np.searchsorted(starts, batch.labels, "right") - 1])


def _among(labels: Array, batch: Batch) -> Iterator[Batch]:
    chosen = np.flatnonzero(labels[batch.labels])
    if len(chosen):
        yield Batch(batch.rows.select(chosen).in_memory(), batch.labels[chosen])
