"""Random folds that depend on what the rows hold, and not on their order or their units."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from gramian.arrays import Array, Indices
from gramian.data import statistics
from gramian.data.source import InMemory
from gramian.formula.columns import distinct, numbers
from gramian.formula.design import Design
from gramian.model.options import Options

#: Up to this many rows are dealt evenly, which takes a sight of them all. More are hashed.
MOST_DEALT = 10_000
# Keys are cut to this precision, so that rounding in a change of units seldom moves a row.
_CELLS = 2.0**28


def deal(data: InMemory, count: int, seed: int, stratified: bool) -> Indices:
    """Each row's fold, in equal shares."""
    random = np.random.default_rng(seed)
    direction = random.standard_normal(data.width) / statistics.spread(data)
    keys = data.collect(lambda rows: rows.X.matvec(direction))
    for values in (data.y, data.weights, data.offset):
        if values is not None:
            keys += random.standard_normal() * (values - values.mean()) / (values.std() or 1.0)
    order = np.argsort(keys)[random.permutation(data.n_rows)]
    if stratified:  # Dealing one class after another gives each fold its share.
        order = order[np.argsort(data.y[order], kind="stable")]
    owner = np.empty(data.n_rows, np.intp)
    owner[order] = np.arange(data.n_rows) % count
    return owner


class Hasher(NamedTuple):
    """Gives each row a fold from its own values, scaled by their ranges over all rows."""

    folds: int
    seed: int
    #: By column, the range of its numbers or the place of each of its levels.
    scales: dict[str, tuple[float, float] | dict[str, int]]
    y_range: tuple[float, float]
    heaviest: float

    @classmethod
    def learn(
        cls, design: Design, frame: pl.DataFrame, y: Array, weights: Array | None, options: Options
    ) -> Self:
        """From rows that include every extreme and level."""
        scales: dict[str, tuple[float, float] | dict[str, int]] = {}
        for given in sorted(design.inputs, key=lambda given: given.name):
            if given.low is not None and given.high is not None:
                scales[given.name] = (given.low, given.high)
            else:
                levels = distinct(frame[given.name])[1]
                scales[given.name] = {level: place for place, level in enumerate(levels)}
        heaviest = 1.0 if weights is None else float(weights.max())
        return cls(options.cv, options.seed, scales, (float(y.min()), float(y.max())), heaviest)

    def owners(self, frame: pl.DataFrame, y: Array, weights: Array | None, batch: int) -> Indices:
        random = np.random.default_rng(self.seed)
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
        # Copies of one row are dealt in turn: in a single fold, they would never be predicted well.
        order = np.argsort(keys)
        keys = keys[order]
        new = np.append(True, keys[1:] != keys[:-1])
        copied = ~(new & np.append(new[1:], True))
        turns = np.arange(len(keys)) - np.flatnonzero(new)[new.cumsum() - 1]
        cells = np.rint(keys * _CELLS).astype(np.int64) + copied * (batch << 40)
        owner = np.empty(len(keys), np.intp)
        owner[order] = ((_mix(cells.view(np.uint64)) >> 32).astype(np.intp) + turns) % self.folds
        return owner


def _share(values: Array, low: float, high: float) -> Array:
    return (values.astype(np.float64, copy=False) - low) / (high - low or 1.0)


def _mix(bits: Array) -> Array:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
