"""What a stream has learned: its non-zero weights, and how to hash new rows."""

import json
import os
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from gramian import parameters
from gramian.arrays import Array, Floats, Indices
from gramian.io.atomic import atomic_write
from gramian.io.hashed_crosses import Crosses, batches
from gramian.io.hashed_rows import HashedRows
from gramian.io.svmlight import matrix_rows
from gramian.model.stream_settings import StreamSettings
from gramian.model.stream_sources import open_source
from gramian.model.stream_text import as_features
from gramian.runtime.compiler import exact_kernel
from gramian.runtime.pipeline import in_order

FORMAT, VERSION = "gramian-stream", 1
_RESULTS = ("rows", "skipped", "progressive_loss", "auc", "predicted_over_observed")


@dataclass(frozen=True, eq=False)
class StreamModel:
    """The result of `stream`. Its scores judge each row's prediction before it was learned."""

    settings: StreamSettings = field(repr=False)
    layout: dict[str, Any] = field(repr=False)
    #: With the correction for `keep_rate`.
    intercept: float = field(repr=False)
    #: The slots whose weight is not zero, ascending, and those weights.
    slots: Indices = field(repr=False)
    weights: Array = field(repr=False)
    names: dict[int, str] = field(repr=False)
    rows: int
    skipped: int
    #: The weighted mean log loss, or squared error.
    progressive_loss: float
    auc: float | None
    predicted_over_observed: float | None

    @property
    def results(self) -> dict[str, Any]:
        """The counts and scores, by name."""
        return {name: getattr(self, name) for name in _RESULTS}

    def predict(self, data: Any, *, encoding: str = "utf-8", n_jobs: int | None = None) -> Floats:
        """A probability or a mean for each row of data like the training data, less its labels.

        A model of svmlight text also takes a sparse matrix or an array: column k is index k.
        """
        parameters.check("n_jobs", n_jobs)
        is_matrix = isinstance(data, np.ndarray) or hasattr(data, "tocsr")
        if is_matrix and data.ndim == 2 and self.layout.get("format") == "svmlight":
            return self._score(*as_features(matrix_rows(data), self.settings))
        source, parts = open_source(data, self.settings, self.layout, encoding), [np.empty(0)]
        with closing(source.pieces()) as pieces:
            in_order(pieces, lambda piece: self._score(*source.hash(piece)), parts.append, n_jobs)
        return np.concatenate(parts)

    def _score(self, rows: HashedRows, crosses: Crosses) -> Floats:
        rows.require_sound("Correct or remove it.")
        eta = rows.offset + self.intercept
        for batch in batches(rows, crosses, self.settings.bits):
            _add_products(batch.indptr, batch.slots, batch.values, self._table, eta[batch.span])
        if (overflowed := rows.numbers[~np.isfinite(eta)]).size:
            raise ValueError(f"{rows.locate(overflowed[0])}: a cross overflows. Scale it down.")
        return self.settings.loss.mean(eta)

    def top_weights(self, n: int = 20) -> pl.DataFrame:
        """The `n` largest weights by size: feature, weight and slot.

        The largest 1,000 have names. Beyond those, a feature may show as #slot.
        """
        parameters.check("n", n, parameters.count(0))
        sizes = abs(self.weights)
        least = np.partition(sizes, -n)[-n] if 0 < n < len(sizes) else 0
        top = np.flatnonzero(sizes >= least)
        top = top[np.argsort(-sizes[top], kind="stable")[:n]]
        names = [self.names.get(slot, f"#{slot}") for slot in self.slots[top].tolist()]
        return pl.DataFrame(
            {"feature": names, "weight": self.weights[top], "slot": self.slots[top]},
            {"feature": pl.String, "weight": pl.Float64, "slot": pl.Int64},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `gramian.load`."""
        document = {
            "format": FORMAT,
            "version": VERSION,
            "settings": asdict(self.settings),
            "layout": self.layout,
            "results": self.results,
            "intercept": self.intercept,
            "names": sorted(self.names.items()),
            "slots": self.slots.tolist(),
            "weights": self.weights.tolist(),
        }
        with atomic_write(path) as file:
            file.write(json.dumps(document, allow_nan=False, separators=(",", ":")).encode())

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> StreamModel:
        """The model that `save` wrote as this JSON document."""
        if (version := document.get("version")) != VERSION:
            raise ValueError(
                f"The model has format version {version!r}, but this gramian reads {VERSION}. "
                "Upgrade gramian."
            )
        try:
            with np.errstate(over="ignore"):
                model = cls(
                    StreamSettings(**document["settings"]),
                    dict(document["layout"]),
                    float(document["intercept"]),
                    np.array(document["slots"], np.intp),
                    np.array(document["weights"], np.float32),
                    {int(slot): str(name) for slot, name in document["names"]},
                    **document["results"],
                )
            model._check()
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"The model file is damaged ({error!r}). Save it again.") from None
        return model

    def _check(self) -> None:
        slots, layout = self.slots, self.layout
        if slots.ndim != 1 or slots.shape != self.weights.shape:
            raise ValueError("slots and weights do not match")
        if (np.diff(slots, prepend=-1, append=2**self.settings.bits) <= 0).any():
            raise ValueError("slots are out of order or out of range")
        if not np.isfinite(np.append(self.weights, self.intercept)).all():
            raise ValueError("a weight is not finite")
        if self.settings.formula is None:
            sound = layout["format"] in ("vw", "svmlight")
        else:
            sound = all(isinstance(name, str) for name in layout["columns"] + layout["text"])
        if not sound:
            raise ValueError("the layout is not known")

    @cached_property
    def _table(self) -> Array:
        table = np.zeros(2**self.settings.bits, np.float32)
        table[self.slots] = self.weights
        return table


@exact_kernel
def _add_products(indptr: Indices, slots: Array, values: Array, table: Array, eta: Floats) -> None:
    for row in range(len(eta)):
        total = 0.0
        for k in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += np.float64(table[slots[k]]) * values[k]
        eta[row] += total
