"""A source sums a function over blocks of rows. Solvers reach the data only through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from gramian.arrays import Array, Floats, Indices, ones
from gramian.data.block import Block
from gramian.runtime.threads import fold

# A block takes about this many nanoseconds: long against the cost of a call, short enough to
# share out evenly and to keep temporary arrays small.
_BLOCK_TIME = 600_000
_MERGE_TIME = 8
# Fewer values than this are one block.
_SMALL = 30_000
#: The limit for a source that streams: a pass holds several square matrices of this side.
MOST_COEFFICIENTS = 2000


class Rows(NamedTuple):
    """A block with its targets, weights and offsets."""

    X: Block
    y: Floats
    weights: Floats
    offset: Floats | None

    def eta(self, coef: Floats) -> Floats:
        return self.X.matvec(coef) if self.offset is None else self.X.matvec(coef) + self.offset

    def etas(self, coefs: Floats, shape: tuple[int, ...]) -> list[Floats]:
        """The linear predictors, each of this shape, of several fits that lie side by side."""
        products = self.X.matvec(coefs).reshape(len(self.y), -1, *shape)
        etas = products.swapaxes(0, 1).copy()
        return list(etas if self.offset is None else etas + self.offset)

    def shifted_targets(self, shift: Floats) -> Floats:
        """What least squares must explain, with a column for each target."""
        targets = _less_offset(self.y, self.offset) - shift
        return targets.reshape(len(targets), -1)


def _less_offset(y: Any, offset: Any) -> Any:
    """An offset for each class has nothing to do with a class number."""
    return y if offset is None or offset.ndim > y.ndim else y - offset


class Meter:
    """Counts the values that have been read."""

    values = 0.0


class Source(ABC):
    """All the rows of one fit. Their weights are positive."""

    #: A block that stands for all of them: it has their width, shift, constant and costs.
    X: Block
    n_rows: int
    total_weight: float
    #: A typical row of y - offset, which plays the part of the shift for least squares.
    target_shift: Any
    #: What `statistics.gram` gives, once that is summed.
    gram: Floats | None = None
    #: Shared with the sources that derive from this one.
    meter: Meter
    #: If so, passes are dear, and nothing can be kept for each row.
    streams = False

    @abstractmethod
    def sum[Statistic](
        self, function: Callable[[Rows], Statistic], cost: float | None = None, size: int = 0
    ) -> Statistic:
        """Merge `function(rows)` over all blocks, in a fixed order.

        It takes about `cost` nanoseconds a row and returns about `size` numbers; by default,
        those of a gradient.
        """

    @abstractmethod
    def take(self, columns: Indices) -> Self:
        """The source restricted to some columns, as in `Block.take`."""

    @abstractmethod
    def sample(self, count: int) -> InMemory:
        """About `count` rows spread over all the data, the same ones each time."""

    @abstractmethod
    def in_memory(self) -> InMemory:
        """These rows as one block: for many passes, or to keep something for each row."""

    def anticipate(self, function: Callable[[Rows], Any]) -> None:  # noqa: B027
        """A hint that this will be summed soon. A source that streams adds it to its next pass."""

    def centred(self) -> Source:
        """The same rows with an intercept, and shifted columns."""
        rows = self.in_memory()
        return InMemory(rows.X.centred(), rows.y, rows.weights, meter=self.meter)

    def reweighted(self, weigh: Callable[[Rows], Array]) -> Any:
        """The same design with other weights, which may be zero, and no offset."""
        rows = self.in_memory()
        return rows.beside(rows.y, rows.collect(weigh).astype(np.float64))

    def _gram_of(self, columns: Indices) -> Floats | None:
        if self.gram is None:
            return None
        kept = np.append(columns, np.arange(self.width, len(self.gram)))
        return self.gram[np.ix_(kept, kept)]

    @property
    def passes(self) -> float:
        """The values read so far, in units of this source's size."""
        return self.meter.values / self.size

    @property
    def width(self) -> int:
        return self.X.width

    @property
    def size(self) -> float:
        """The number of values in the design."""
        return self.n_rows * (self.X.row_size + 1)

    @property
    def is_dense(self) -> bool:
        """Whether the design as a full matrix would be about the size it has now, or small."""
        return self.width * self.n_rows <= max(4 * self.size, 1e6)

    def collect(self, function: Callable[[Rows], Array], cost: float | None = None) -> Array:
        """`function(rows)`, which has a value for each row, joined over all blocks."""
        parts = self.sum(partial(_listed, function), cost, 1)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def centre(self, coef: Floats) -> Floats:
        """Coefficients for the given columns, restated for the shifted ones."""
        centred = coef.copy()
        centred[0] = self.X.constant * coef[0] + self.X.shift @ coef[1:]
        return centred

    def uncentre(self, centred: Floats, dot: Callable[[Floats, Floats], Any] = np.dot) -> Floats:
        """The inverse of `centre`."""
        coef = centred.copy()
        coef[0] = self.X.constant * centred[0] - dot(self.X.shift, centred[1:])
        return coef


def _listed(function: Callable[[Rows], Array], rows: Rows) -> list[Array]:
    return [function(rows)]


class InMemory(Source):
    """Rows of arrays, summed by threads. `index` selects some of them without a copy."""

    def __init__(
        self,
        X: Block,
        y: Array,
        weights: Array | None = None,
        offset: Array | None = None,
        index: Indices | None = None,
        meter: Meter | None = None,
    ) -> None:
        self.X, self.y, self.weights, self.offset, self.index = X, y, weights, offset, index
        self.n_rows = X.n_rows if index is None else len(index)
        self.total_weight = float(self.n_rows)
        if weights is not None:
            self.total_weight = float((weights if index is None else weights[index]).sum())
        middle = self.n_rows // 2 if index is None else index[self.n_rows // 2]
        level = _less_offset(y[middle], None if offset is None else offset[middle])
        self.target_shift = X.constant * level
        self.meter = meter or Meter()
        self._whole: Rows | None = None

    def sum[Statistic](
        self, function: Callable[[Rows], Statistic], cost: float | None = None, size: int = 0
    ) -> Statistic:
        values = self.size
        self.meter.values += values
        if values < _SMALL:
            return function(self.whole)
        gathering = 0 if self.index is None else 3 * self.X.row_size
        work = self.n_rows * ((cost or self.X.pass_cost) + gathering)
        count = min(int(work / max(_BLOCK_TIME, _MERGE_TIME * (size or self.width))), self.n_rows)
        if work > max(_BLOCK_TIME / 2, _MERGE_TIME * (size or self.width)):
            count = min(max(count, 2), self.n_rows)
        count = max(count, self.n_rows // self.X.most_rows if size < 1000 else 0)
        if count < 2:
            return function(self.whole)
        count -= count % 2
        edges = [self.n_rows * k // count for k in range(count + 1)]
        return fold(lambda span: function(self._rows(slice(*span))), list(pairwise(edges)))

    def sum_bands(self, function: Callable[[slice], Array]) -> Array:
        """Add up a matrix with a side for each row, over bands of the columns after column 0."""
        count = 2 + 2 * int(self.size / max(2e6, 8 * self.n_rows**2))
        edges = np.unique(np.linspace(1, self.width, count + 1).astype(int))
        self.meter.values += self.size
        return fold(function, [slice(*span) for span in pairwise(edges)])

    @property
    def whole(self) -> Rows:
        """All rows as one block."""
        if self._whole is None:
            self._whole = self._rows(None)
        return self._whole

    def take(self, columns: Indices) -> Self:
        if len(columns) == self.width:
            return self
        part = self._derive(self.X.take(columns), self.index)
        part.gram = self._gram_of(columns)
        return part

    def select(self, rows: Indices) -> Self:
        """Some of this source's rows, without a copy."""
        return self._derive(self.X, rows if self.index is None else self.index[rows])

    def _derive(self, X: Block, index: Indices | None) -> Self:
        derived = type(self)(X, self.y, self.weights, self.offset, index, self.meter)
        derived.target_shift = self.target_shift
        return derived

    def beside(self, y: Array, weights: Array | None = None) -> InMemory:
        """The same design with other values for its rows, for use in `sum`."""
        return InMemory(self.in_memory().X, y, weights, meter=self.meter)

    def matvec(self, coef: Floats) -> Floats:
        """design @ coef."""
        return self.collect(lambda rows: rows.X.matvec(coef))

    def rmatvec(self, vector: Floats) -> Floats:
        """design.T @ vector."""
        if self.size < _SMALL and vector.ndim == 1:
            return self.sum(lambda rows: rows.X.rmatvec(vector))
        columns = vector[0].size
        cost = self.X.pass_cost * (1 + columns / 8)
        return self.beside(vector).sum(
            lambda rows: rows.X.rmatvec(rows.y), cost, self.width * columns
        )

    def sample(self, count: int) -> InMemory:
        # A short run at random from each stretch: rows may be sorted, or repeat with a period.
        run = int(np.clip(count // 2000, 1, 16))
        edges = np.arange(count // run + 1) * self.n_rows // (count // run)
        jitter = np.random.default_rng(count).random(len(edges) - 1) * (np.diff(edges) - run + 1)
        return self.select(
            np.add.outer(edges[:-1] + jitter.astype(np.intp), np.arange(run)).ravel()
        )

    def in_memory(self) -> InMemory:
        if self.index is None:
            return self
        data = InMemory(*self.whole, meter=self.meter)
        data.target_shift, data.gram = self.target_shift, self.gram
        return data

    def _rows(self, span: slice | None) -> Rows:
        chosen: Any = span if self.index is None else _as_run(self.index[span or slice(None)])
        X = self.X if chosen is None else self.X.rows(chosen)
        return Rows(
            X,
            _part(self.y, chosen),
            ones(X.n_rows) if self.weights is None else _part(self.weights, chosen),
            None if self.offset is None else _part(self.offset, chosen),
        )


def _as_run(index: Indices) -> slice | Indices:
    """A slice if the rows are consecutive, as a fold's often are: they then need no copy."""
    consecutive = len(index) and index[-1] - index[0] == len(index) - 1
    return slice(index[0], index[-1] + 1) if consecutive and (np.diff(index) == 1).all() else index


def _part(values: Array, chosen: Any) -> Floats:
    """Contiguous, writable float64: any other kind of array would compile kernels again."""
    part = values if chosen is None else values[chosen]
    return part if part.dtype == np.float64 and part.flags.carray else part.astype(np.float64, "C")
