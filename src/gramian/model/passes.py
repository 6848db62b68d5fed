"""Training rows that stay in their files, or on Dask's workers, and are read for each pass."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from gramian.arrays import Array
from gramian.data.batches import Batches, is_dask
from gramian.data.partitioned import BATCH_VALUES, SAMPLE_ROWS, SAMPLE_VALUES, Batch, Partitioned
from gramian.data.source import InMemory, Source
from gramian.formula import Call, Expression, Number, blocks
from gramian.formula.columns import compute, keeps_levels, numbers, restore_numbers
from gramian.formula.design import Design
from gramian.formula.variables import Category
from gramian.io.partitions import Placed, read_in_batches
from gramian.io.tables import Table, Unsettled, open_table
from gramian.model import training
from gramian.model.census import ROW, Census, Enquiry
from gramian.model.folds import Hasher
from gramian.model.options import Options
from gramian.model.training import Training
from gramian.model.usable import Plan, usable_rows

# A fit in memory holds the table, the design and some vectors: three times this is near 1 GB.
_MOST_VALUES = 40_000_000


def is_large(table: Table, plan: Plan) -> bool:
    """Whether files would take too much memory to load, going by their numeric columns."""
    widths: dict[Expression, float] = {}
    for variable in plan.terms.variables:
        match variable:
            case Call("poly" | "spline", (_, Number(count))):
                widths[variable] = count
    stored = sum(math.prod(widths.get(v, 1) for v in term) for term in plan.terms.terms)
    return bool(table.estimate_rows() * max(stored, len(plan.names), 4) > _MOST_VALUES)


class _Reading(NamedTuple):
    """How to read the usable rows again."""

    data: Any
    table: Table
    plan: Plan
    client: Any
    #: The types of declared categories whose text is all numbers.
    casts: dict[str, Any]

    def batches(self, *more: str) -> Batches:
        names = list(dict.fromkeys([*self.plan.names, *more]))
        table = self.table.with_text(set(more) - set(self.plan.names), more) if more else self.table
        found = read_in_batches(self.data, table, names, self.client)
        return found.then(partial(_usable, self.plan, self.casts))


def _usable(plan: Plan, casts: dict[str, Any], batch: Placed) -> Iterator[Placed]:
    frame = usable_rows(plan, _cast(batch.rows, casts)).frame
    if len(frame):
        yield batch._replace(rows=frame)


def _cast(frame: pl.DataFrame, casts: dict[str, Any]) -> pl.DataFrame:
    columns = [frame[name].cast(dtype, strict=False) for name, dtype in casts.items()]
    return frame.with_columns(columns) if columns else frame


@dataclass(frozen=True, eq=False)
class _Encoder:
    """Turns usable rows into batches for the solvers."""

    plan: Plan
    design: Design
    #: For a response of labels, its levels. For one of numbered classes, their values.
    category: Category | None
    classes: Array | None
    hasher: Hasher | None = None
    clusters: tuple[str, ...] = ()

    def __call__(self, batch: Placed) -> Iterator[Batch]:
        frame = batch.rows
        with batch.naming():
            labels = self.labels(frame, hash((batch.partition, batch.start)) % 2**20)
            step = max(BATCH_VALUES // sum(blocks.stored_columns(self.design), 1), 1)
            step = -(-len(frame) // -(-len(frame) // step))
            for start in range(0, len(frame), step):
                part = None if labels is None else labels[start : start + step]
                yield Batch(self.rows(frame.slice(start, step)), part)

    def rows(self, frame: pl.DataFrame) -> InMemory:
        block, offset, _ = blocks.encode(self.design, frame)
        return InMemory(block, self.y(frame), self.weights(frame), offset)

    def y(self, frame: pl.DataFrame) -> Array:
        if self.category is not None:
            return self.category.codes(frame).astype(np.float64)
        y = compute(self.plan.response, frame)
        return y.copy() if self.classes is None else _positions(self.classes, y)

    def weights(self, frame: pl.DataFrame) -> Array | None:
        return None if self.plan.weight is None else numbers(frame[self.plan.weight]).copy()

    def labels(self, frame: pl.DataFrame, number: int) -> Any:
        if not self.clusters:
            hasher = self.hasher
            return hasher and hasher.owners(frame, self.y(frame), self.weights(frame), number)
        if any(frame[name].has_nulls() for name in self.clusters):
            raise ValueError("cluster has missing labels. Label every row.")
        ways = [
            frame[name].cast(pl.String).hash(seed).to_numpy()
            for seed, name in enumerate(self.clusters)
        ]
        return np.column_stack(ways if len(ways) == 1 else [*ways, 3 * ways[0] + ways[1]])


def _positions(classes: Array, y: Array) -> Array:
    return (y > classes[0] if len(classes) == 2 else np.searchsorted(classes, y)).astype(float)


@dataclass(frozen=True, eq=False, kw_only=True)
class Streamed(Training):
    """`positions` and `owners` describe the sample."""

    data: Partitioned = field(kw_only=False)
    reading: _Reading
    encoder: _Encoder
    #: Passes made before the design was known.
    learning_passes: int

    def with_clusters(self, cluster: Any) -> tuple[Source, Any]:
        names = training.cluster_names(cluster)
        if names is None:
            raise ValueError("Streamed rows take cluster as one or two column names, not values.")
        encoder, data = replace(self.encoder, clusters=tuple(names)), self.data
        batches = self.reading.batches(*names).then(encoder)
        return Partitioned(batches, data.held, data.n_rows, data.total_weight), names

    def explain_non_finite(self) -> NoReturn:
        raise ValueError(
            "The design has values that are infinite, or too large or too small to compute with. "
            "Change units, or check what imputed values make of the formula's functions."
        )


def refuse_if_unable(options: Options, weights: Any) -> None:
    if options.family == "quantile":
        reason = "Quantile regression keeps values for every row"
    elif not (weights is None or isinstance(weights, str)):
        reason = "weights is not the name of a column"
    else:
        return
    raise ValueError(
        f"{reason}, so this fit cannot stream. If the rows fit in this machine's memory, load them "
        "with streaming=False (--no-streaming)."
    )


def from_partitions(data: Any, table: Table, plan: Plan, options: Options, client: Any) -> Streamed:
    reading = _Reading(data if is_dask(data) else None, table, plan, client, {})
    reading, census, passes = _take_census(reading, options)
    tally, batches = census.tally, reading.batches()

    # These rows have the ranges, levels and classes of all. Learning reads on only if it must.
    seen = pl.concat([census.witnesses, census.sample]).unique(ROW).sort(ROW)
    positions = seen[ROW].to_numpy()
    try:
        design = training.learn(plan.terms, seen, positions, options, batches.then(_frames))
        given, labels = training.read_response(plan.response, seen, positions, options.family_name)
        loss, y, classes = training.target(plan.response, given, labels, positions, options)
    except ValueError as error:
        text = re.sub(r" in [\d,]+ row\(s\), first in row", ", as in row", str(error))
        raise ValueError(text) from None
    category = None if labels is None else Category(plan.response, labels)
    encoder = _Encoder(plan, design, category, None if classes is None else np.unique(given))
    if isinstance(options.alpha, str):
        hasher = Hasher.learn(design, seen, y, encoder.weights(seen), options)
        encoder = replace(encoder, hasher=hasher)

    census.thin(SAMPLE_VALUES // sum(blocks.stored_columns(design), 1))
    sample = encoder.rows(census.sample)
    held = training.as_source(design, loss, sample.X, sample.y, sample.weights, sample.offset)
    passes += batches.passes[0]
    encoded = replace(batches.then(encoder), passes=[0])
    return Streamed(
        design,
        Partitioned(encoded, held, tally.n_kept, census.total_weight),
        loss,
        classes,
        tally.n_given,
        census.sample[ROW].to_numpy(),
        tally.n_given - tally.n_complete,
        dict(tally.dropped),
        dict(tally.imputed),
        table,
        encoder.labels(census.sample, 0),
        reading=reading,
        encoder=encoder,
        learning_passes=passes,
    )


def _frames(batch: Placed) -> Iterator[pl.DataFrame]:
    yield batch.rows


def _take_census(reading: _Reading, options: Options) -> tuple[_Reading, Census, int]:
    """Usually one pass. A column whose type shows late, or a poor sample, costs another."""
    data, table, plan, client, _ = reading
    wanted, passes = min(SAMPLE_VALUES // (len(plan.names) + 2), SAMPLE_ROWS), 0

    def take(table: Table, count: int | None = None) -> Census:
        nonlocal passes
        while True:
            batches = read_in_batches(data, table, plan.names, client)
            guess = (count, 1) if count else (table.estimate_rows(), len(batches.parts))
            passes += 1
            try:
                census = batches.sum(Enquiry(plan, options.family_name, wanted, *guess))
            except Unsettled as doubt:
                if data is not None:
                    raise
                table.learn_spellings(doubt.columns)
                continue
            if census is None:
                raise ValueError("The data has no rows.")
            census.tally.check(plan.missing)
            census.thin(wanted)
            return census

    census, casts = take(table), {}
    for name in plan.declared:
        text = census.witnesses[name]
        if (values := restore_numbers(text)).dtype != text.dtype:
            if keeps_levels(text, values):
                casts[name] = values.dtype
        elif training.may_be_values(text):
            with suppress(ValueError):  # Only the reader knows the file's decimal mark and dates.
                typed = open_table(table, plan.names, text=table.text - {name})
                if keeps_levels(text, (again := take(typed)).witnesses[name]):
                    census, table = again, typed
    if len(census.sample) < min(census.tally.n_kept, wanted // 4):
        census = take(table, census.tally.n_kept)
    census.witnesses, census.sample = _cast(census.witnesses, casts), _cast(census.sample, casts)
    return reading._replace(table=table, casts=casts), census, passes
