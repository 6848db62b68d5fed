"""Random folds that depend on what the rows hold, and not on their order, units or storage.

Each row has a key, a random combination of its values. The rows of a small class are dealt evenly,
which takes a sight of all their keys. Those of a large class go by a hash of their own key. Where
the response has no classes, all rows are one class.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats, Indices
from gramian.data import statistics
from gramian.data.batches import Batches
from gramian.data.source import InMemory
from gramian.formula.columns import distinct, numbers
from gramian.io.partitions import Placed
from gramian.model.encoder import Encoder
from gramian.model.options import Options

# A class is small up to this many rows. Beyond it, hashing gives ten folds their share within 10%.
_MOST_DEALT = 10_000
# Keys are cut to this precision, so that rounding in a change of units seldom moves a row.
_CELLS = 2.0**28


@dataclass(frozen=True, eq=False)
class Dealer:
    """Gives the rows of a table their folds."""

    encoder: Encoder
    count: int
    seed: int
    #: By column, the range of its numbers or the place of each of its levels.
    scales: dict[str, tuple[float, float] | dict[str, int]]
    y_range: tuple[float, float]
    heaviest: float
    #: For rows that stream: which classes are small, and for each batch the folds of its rows of
    #: those classes, in the order of their keys.
    small: Array = field(default_factory=lambda: np.empty(0, np.intp))
    dealt: dict[Hashable, Indices] = field(default_factory=dict)

    @classmethod
    def learn(cls, encoder: Encoder, frame: pl.DataFrame, options: Options) -> Self:
        """From rows that include every extreme and level."""
        scales: dict[str, tuple[float, float] | dict[str, int]] = {}
        for given in sorted(encoder.design.inputs, key=lambda given: given.name):
            if given.low is not None and given.high is not None:
                scales[given.name] = (given.low, given.high)
            else:
                levels = distinct(frame[given.name])[1]
                scales[given.name] = {level: place for place, level in enumerate(levels)}
        y, weights = encoder.response.encode(frame), encoder.plan.weights(frame)
        heaviest = 1.0 if weights is None else float(weights.max())
        return cls(encoder, options.cv, options.seed, scales, (y.min(), y.max()), heaviest)

    def deal(self, frame: pl.DataFrame) -> Indices:
        """The folds of all rows at once."""
        keys, classes = self._keys(frame)
        owner = _hash(keys, self.count)
        small = (np.bincount(classes) <= _MOST_DEALT)[classes]
        owner[small] = _deal(keys[small], classes[small], self.count, self.seed)
        return owner

    def prepare(self, batches: Batches, sample: pl.DataFrame, n_rows: int) -> Self:
        """Deal the small classes of rows that stream: a pass, unless there can be none."""
        at_least = self._class_sizes(self._classes(self.encoder.response.encode(sample)))
        if (at_least.min() if len(at_least) > 1 else n_rows) > _MOST_DEALT:
            return self
        found = batches.sum(self._small_classes)
        rows = found.rows.sort("key")
        owner = _deal(rows["key"].to_numpy(), rows["class"].to_numpy(), self.count, self.seed)
        groups = rows.with_columns(owner=owner).group_by("partition", "start")
        dealt: dict[Hashable, Indices] = {at: part["owner"].to_numpy() for at, part in groups}
        return replace(self, small=np.flatnonzero(found.sizes <= _MOST_DEALT), dealt=dealt)

    def deal_batch(self, batch: Placed) -> Indices:
        """The folds of one batch, after `prepare`."""
        (keys, classes), place = self._keys(batch.rows), (batch.partition, batch.start)
        owner = _hash(keys, self.count, salt=hash(place) % 2**20)
        small = np.flatnonzero(np.isin(classes, self.small))
        dealt = self.dealt.get(place, small[:0])
        if len(dealt) != len(small):
            raise ValueError("The data changed while it was being read. Fit again.")
        owner[small[np.argsort(keys[small])]] = dealt
        return owner

    def _small_classes(self, batch: Placed) -> _SmallClasses:
        keys, classes = self._keys(batch.rows)
        rows = {"key": keys, "class": classes, "partition": batch.partition, "start": batch.start}
        return _SmallClasses.of(self._class_sizes(classes), pl.DataFrame(rows))

    def _classes(self, y: Floats) -> Indices:
        return y.astype(np.intp) if self.encoder.response.labels else np.zeros(len(y), np.intp)

    def _class_sizes(self, classes: Indices) -> Array:
        return np.bincount(classes, minlength=len(self.encoder.response.labels) or 1)

    def _keys(self, frame: pl.DataFrame) -> tuple[Floats, Indices]:
        """Each row's key and class. Values are scaled by their ranges over all rows."""
        random, weights = np.random.default_rng(self.seed), self.encoder.plan.weights(frame)
        y = self.encoder.response.encode(frame)
        keys = random.uniform(1, 2) * _share(y, *self.y_range)
        keys += random.uniform(1, 2) * (1.0 if weights is None else weights / self.heaviest)
        for name, scale in self.scales.items():
            column = frame[name]
            if isinstance(scale, dict):
                values, labels = distinct(column)
                if labels:
                    places = [scale[level] for level in labels]
                    column = column.replace_strict(values, places, return_dtype=pl.Float64)
                scale = (0, len(scale))
            keys += random.uniform(1, 2) * np.nan_to_num(_share(numbers(column), *scale), nan=-1)
        return keys, self._classes(y)


@dataclass
class _SmallClasses:
    """The size of each class so far, and the rows of those that are still small."""

    sizes: Array
    rows: pl.DataFrame

    @classmethod
    def of(cls, sizes: Array, rows: pl.DataFrame) -> _SmallClasses:
        return cls(sizes, rows.filter(sizes[rows["class"].to_numpy()] <= _MOST_DEALT))

    def __iadd__(self, other: _SmallClasses) -> _SmallClasses:
        return self.of(self.sizes + other.sizes, pl.concat([self.rows, other.rows]))


def deal_block(data: InMemory, stratified: bool, options: Options) -> Indices:
    """The folds of rows that come from no table. All are dealt."""
    random = np.random.default_rng(options.seed)
    direction = random.standard_normal(data.width) / statistics.spread(data)
    keys = data.collect(lambda rows: rows.X.matvec(direction))
    for values in (data.y, data.weights):
        if values is not None:
            keys += random.standard_normal() * (values - values.mean()) / (values.std() or 1.0)
    return _deal(keys, data.y if stratified else np.zeros(len(keys)), options.cv, options.seed)


def _deal(keys: Floats, classes: Array, count: int, seed: int) -> Indices:
    """Shuffle, then deal one class after another, so that each fold has its share of each."""
    order = np.argsort(keys)[np.random.default_rng(seed).permutation(len(keys))]
    owner = np.empty(len(keys), np.intp)
    owner[order[np.argsort(classes[order], kind="stable")]] = np.arange(len(keys)) % count
    return owner


def _hash(keys: Floats, count: int, salt: int = 0) -> Indices:
    """Copies of one row go to the folds in turn, from one that `salt` picks: in a single fold,
    they would never be predicted well."""
    order = np.argsort(keys)
    keys = keys[order]
    new = np.append(True, keys[1:] != keys[:-1])
    copied = ~(new & np.append(new[1:], True))
    turns = np.arange(len(keys)) - np.flatnonzero(new)[new.cumsum() - 1]
    cells = np.rint(keys * _CELLS).astype(np.int64) + copied * (salt << 40)
    owner = np.empty(len(keys), np.intp)
    owner[order] = ((_mix(cells.view(np.uint64)) >> 32).astype(np.intp) + turns) % count
    return owner


def _share(values: Array, low: float, high: float) -> Array:
    return (values - low) / (high - low or 1.0)


def _mix(bits: Array) -> Array:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
