"""A Dask array or frame as X. Its chunks stay where they are; what has one value a row does not."""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NoReturn, Self

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data.batches import Batches
from gramian.data.block import Block
from gramian.data.dense import Dense
from gramian.data.partitioned import SAMPLE_ROWS, SAMPLE_VALUES, Batch, Partitioned
from gramian.data.source import InMemory


class Remote(Block):
    """Stands for X until `source` joins it with its targets."""

    def __init__(self, X: Any) -> None:
        kinds = X.dtypes.items() if hasattr(X, "columns") else [("X", X.dtype)]
        for name, dtype in kinds:
            if dtype.kind not in "fiub":
                raise ValueError(
                    f"A Dask X must hold numbers, but {name!r} has the type {dtype}. For "
                    "categories, use gramian.fit with a formula."
                )
        if hasattr(X, "columns"):
            X = X.astype(np.float64)
        array = X.to_dask_array() if hasattr(X, "to_dask_array") else X
        if np.isnan(array.shape).any():
            array = array.copy().compute_chunk_sizes()
        if array.ndim != 2 or 0 in array.shape:
            raise ValueError(f"X must be a matrix with rows and columns, not shape {array.shape}.")
        self.array = array.rechunk({1: -1})
        self.n_rows, self.row_size = array.shape
        self.width, self.shift, self.constant = array.shape[1] + 1, np.zeros(array.shape[1]), 1.0

    def source(
        self, y: Array, weights: Array | None, offset: Array | None, intercept: bool
    ) -> Partitioned:
        import dask

        per_row = y, weights, offset
        spans = [slice(*ends) for ends in pairwise(accumulate(self.array.chunks[0], initial=0))]
        with warnings.catch_warnings():  # The targets travel once, and so in one large graph.
            warnings.filterwarnings("ignore", "Sending large graph")
            targets = dask.persist(
                *(dask.delayed(_same)(span.start, *_select(per_row, span)) for span in spans)
            )
        parts = list(map(dask.delayed(_same), self._chunks(), targets, strict=True))
        kept = np.arange(self.n_rows) if weights is None else np.flatnonzero(weights)
        count = min(len(kept), SAMPLE_VALUES // self.width, SAMPLE_ROWS)
        chosen = np.sort(np.random.default_rng(0).choice(kept, count, replace=False))
        X = self.rows(chosen)
        held = InMemory(X.for_fit(intercept), *_select(per_row, chosen))
        total = float(len(kept) if weights is None else weights.sum())
        data = Partitioned(Batches(parts, client=True).then(_batch), held, len(kept), total)
        data.places = chosen
        return data

    def matvec(self, coef: Floats) -> Floats:
        return np.concatenate(Batches(self._chunks(), client=True).sum(partial(_product, coef)))

    def rows(self, selection: slice | Indices) -> Any:
        return _dense(self.array[selection].compute())

    def take(self, columns: Indices) -> Self:
        part = type(self)(self.array)
        part.array = self.array[:, columns[1:] - 1].rechunk({1: -1})
        part.width, part.shift = len(columns), self.shift[columns[1:] - 1]
        return part

    def entries(self, constant: float = 1.0) -> NoReturn:
        raise ValueError("This estimator needs X in memory. Call X.compute() first.")

    centred = unshifted = entries

    def _chunks(self) -> list[Any]:
        return list(self.array.to_delayed().ravel())


def _same(*values: Any) -> tuple[Any, ...]:
    return values


def _select(per_row: tuple[Array | None, ...], rows: slice | Indices) -> list[Any]:
    return [None if values is None else values[rows] for values in per_row]


def _dense(chunk: Any) -> Dense:
    if not isinstance(chunk, np.ndarray) or np.ma.is_masked(chunk):
        raise ValueError(f"A Dask X must have plain NumPy chunks, not {type(chunk).__name__}.")
    return Dense(np.asarray(chunk))


def _batch(part: Any) -> Iterator[Batch]:
    chunk, (start, y, weights, offset) = part
    if len(y) and (weights is None or weights.any()):
        kept = None if weights is None or weights.all() else np.flatnonzero(weights)
        rows = InMemory(_dense(chunk), y, weights, offset, kept).in_memory()
        yield Batch(rows, start + (np.arange(len(y)) if kept is None else kept))


def _product(coef: Floats, chunk: Any) -> list[Floats]:
    return [_dense(chunk).matvec(coef) if chunk.shape[0] else np.empty((0, *coef.shape[1:]))]
