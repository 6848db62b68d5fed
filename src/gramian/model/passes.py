"""Training rows that stay in their files, or on Dask's workers, and are read for each pass."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
import polars as pl

from gramian.arrays import Array
from gramian.data.batches import Batches, is_dask
from gramian.data.partitioned import BATCH_VALUES, SAMPLE_ROWS, SAMPLE_VALUES, Batch, Partitioned
from gramian.data.source import Source
from gramian.formula import layout
from gramian.formula.columns import as_whole, keeps_levels, may_be_values
from gramian.io.partitions import Placed, read_in_batches
from gramian.io.tables import Table, Unsettled, open_table
from gramian.model.census import ROW, Census, Enquiry
from gramian.model.encoder import Encoder
from gramian.model.folds import Dealer
from gramian.model.options import Options
from gramian.model.training import Training, cluster_names
from gramian.model.usable import Plan, usable_rows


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


class _Reader(NamedTuple):
    """Reads the table, any number of times."""

    #: A Dask frame, or None for files.
    frame: Any
    table: Table
    plan: Plan
    client: Any
    #: The count that all its batches share.
    passes: list[int]

    def given(self, *more: str) -> Batches:
        """All rows, in the plan's columns and some more, which are read as text."""
        names = list(dict.fromkeys([*self.plan.names, *more]))
        table = self.table.with_text(set(more) - set(self.plan.names), more) if more else self.table
        return replace(read_in_batches(self.frame, table, names, self.client), passes=self.passes)

    def usable(self, *more: str) -> Batches:
        return self.given(*more).then(partial(_usable, self.plan))


@dataclass(frozen=True, eq=False, kw_only=True)
class Streamed(Training):
    reader: _Reader
    encoder: Encoder

    @property
    def passes(self) -> int:
        return self.reader.passes[0]

    def with_clusters(self, cluster: Any) -> tuple[Source, Any]:
        names = cluster_names(cluster)
        if names is None:
            raise ValueError("Streamed rows take cluster as one or two column names, not values.")
        encode = partial(_encode, self.encoder, partial(_cluster_labels, names))
        batches = self.reader.usable(*names).then(encode)
        return Partitioned(batches, self.held, self.data.n_rows, self.data.total_weight), names

    def explain_non_finite(self) -> NoReturn:
        raise ValueError(
            "The design has values that are infinite, or too large or too small to compute with. "
            "Change units, or check what imputed values make of the formula's functions."
        )


def from_partitions(data: Any, table: Table, plan: Plan, options: Options, client: Any) -> Streamed:
    reader = _Reader(data if is_dask(data) else None, table, plan, client, passes=[0])
    reader, census = _survey(reader, options.family_name)
    reader.table.warn_of_twins(census.witnesses)
    reader.table.types.complete = set(plan.used) - set(census.tally.absent)
    plan, batches = reader.plan, reader.usable()

    # These rows have the ranges, levels and classes of all. Learning reads on only if it must.
    seen = pl.concat([census.witnesses, census.sample]).unique(ROW).sort(ROW)
    try:
        encoder = Encoder.learn(plan, seen, seen[ROW].to_numpy(), options, batches.then(_frames))
    except ValueError as error:  # A count of the faulty rows among these would mislead.
        text = re.sub(r" in [\d,]+ row\(s\), first in row", ", as in row", str(error))
        raise ValueError(text) from None

    census.thin(_rows_within(SAMPLE_VALUES, encoder))
    owners = label = None
    if options.chooses_alpha:
        dealer = Dealer.learn(encoder, seen, options)
        owners = dealer.deal(census.sample)
        if len(census.sample) < census.tally.n_kept:  # Otherwise the folds are made in memory.
            label = dealer.prepare(batches, census.sample, census.tally.n_kept).deal_batch
    held, encoded = encoder.source(census.sample), batches.then(partial(_encode, encoder, label))
    return Streamed(
        design=encoder.design,
        response=encoder.response,
        data=Partitioned(encoded, held, census.tally.n_kept, census.total_weight),
        held=held,
        positions=census.sample[ROW].to_numpy(),
        owners=owners,
        tally=census.tally,
        table=reader.table,
        reader=reader,
        encoder=encoder,
    )


def _survey(reader: _Reader, family: str) -> tuple[_Reader, Census]:
    """The census, and a reader that gives each declared category its own type.

    Usually one pass. A column whose type shows late, or a poor sample, costs another.
    """
    census = _take_census(reader, family)
    plan = reader.plan.with_casts(census.witnesses)
    for name in plan.declared:
        if name not in plan.casts and may_be_values(text := census.witnesses[name]):
            with suppress(ValueError):  # Only the reader knows the file's decimal mark and dates.
                table = open_table(reader.table, plan.names, text=reader.table.text - {name})
                again = _take_census(reader._replace(table=table), family)
                if keeps_levels(text, again.witnesses[name]):
                    reader, census = reader._replace(table=table), again
    reader = reader._replace(plan=plan)
    typed = plan.cast(census.witnesses)
    has_nan = any(typed[name].is_nan().any() for name in plan.casts)
    if has_nan or len(census.sample) < min(census.tally.n_kept, census.enquiry.wanted // 4):
        return reader, _take_census(reader, family, census.tally.n_kept)
    return reader, replace(census, witnesses=typed, sample=plan.cast(census.sample))


def _take_census(reader: _Reader, family: str, n_rows: int | None = None) -> Census:
    plan, table, batches = reader.plan, reader.table, reader.given()
    wanted = min(SAMPLE_VALUES // (len(plan.names) + 2), SAMPLE_ROWS)
    expected, partitions = (n_rows, 1) if n_rows else (table.estimate_rows(), len(batches.parts))
    try:
        census: Census | None = batches.sum(Enquiry(plan, family, wanted, expected, partitions))
    except Unsettled as doubt:
        if reader.frame is not None:
            raise
        table.learn_spellings(doubt.columns)
        return _take_census(reader, family, n_rows)
    if census is None:
        raise ValueError("The data has no rows.")
    census.tally.check(plan.missing)
    census.thin(wanted)
    return census


def _usable(plan: Plan, batch: Placed) -> Iterator[Placed]:
    frame = usable_rows(plan, batch.rows).frame
    if len(frame):
        yield batch._replace(rows=frame)


def _frames(batch: Placed) -> Iterator[pl.DataFrame]:
    yield batch.rows


def _rows_within(values: int, encoder: Encoder) -> int:
    """How many encoded rows take this many values."""
    return max(values // (1 + sum(layout.stored_columns(encoder.design))), 1)


def _encode(
    encoder: Encoder, label: Callable[[Placed], Array] | None, batch: Placed
) -> Iterator[Batch]:
    """The batch as blocks of equal and bounded size, with each row's fold or clusters."""
    n_rows = len(batch.rows)
    step = math.ceil(n_rows / math.ceil(n_rows / _rows_within(BATCH_VALUES, encoder)))
    with batch.naming():
        labels = None if label is None else label(batch)
        for start in range(0, n_rows, step):
            rows = encoder.rows(batch.rows.slice(start, step))
            yield Batch(rows, None if labels is None else labels[start : start + step])


def _cluster_labels(names: list[str], batch: Placed) -> Array:
    """A column of hashes for each way of clustering, and with two ways one for their cells."""
    columns = [batch.rows[name] for name in names]
    if any(column.has_nulls() for column in columns):
        raise ValueError("cluster has missing labels. Label every row.")
    # A float's own hash is the same for 0.0 and -0.0. Other types may differ between partitions.
    columns = [column if column.dtype.is_float() else as_whole(column) for column in columns]
    ways = [column.hash(seed).to_numpy() for seed, column in enumerate(columns)]
    return np.column_stack(ways if len(ways) == 1 else [*ways, 3 * ways[0] + ways[1]])
