"""A table in partitions that threads or Dask's workers can read on their own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from gramian.data.batches import Batches, is_dask
from gramian.io.column_types import ColumnTypes
from gramian.io.frames import Frame
from gramian.io.names import NamedParts
from gramian.io.parts import SAMPLE_ROWS
from gramian.io.tables import Table


class Placed(NamedTuple):
    """A batch of rows, and where it lies: in which partition and file, and after how many rows."""

    rows: pl.DataFrame
    partition: int
    name: str
    start: int

    @contextmanager
    def naming(self) -> Iterator[None]:
        """Messages count rows from the start of the batch, so say where that is."""
        try:
            yield
        except ValueError as error:
            after = f", after its first {self.start:,} rows" if self.start else ""
            raise ValueError(f"In {self.name}{after}: {error}") from None


def first_rows(frame: Any) -> Any:
    """The start of a Dask frame, which settles the types of its columns."""
    if not hasattr(frame, "columns"):
        raise TypeError(
            "Dask data must be a frame with named columns. For arrays, use an estimator."
        )
    frame = _with_fixed_levels(frame)
    head = _start(frame)
    for name in head.columns[head.isna().all()]:  # Text shows its kind only by its values.
        if head[name].dtype.kind == "O" and len(values := _start(frame[[name]].dropna())):
            head[name] = values[name].array.take([k % len(values) for k in range(len(head))])
    return head


def _start(frame: Any) -> Any:
    for part in frame.partitions:
        head = part.map_partitions(lambda rows: rows.head(SAMPLE_ROWS)).compute()
        if len(head):
            break
    return head.copy()


def read_in_batches(data: Any, table: Table, names: list[str], client: Any) -> Batches:
    """Batches of `Placed` rows. For a Dask frame, `table` is that of its `first_rows`."""
    if not is_dask(data):
        return Batches(list(enumerate(table.split(names))), client=client).then(
            partial(_read, names)
        )
    from dask.delayed import delayed

    wanted = [data.columns[j] for j in dict.fromkeys(table.positions(names))]
    table.settle(names)
    # As one opaque function, so that Dask does not take the types apart and rebuild them.
    as_table = delayed(partial(_as_table, table.types, table.source.hints, names))
    frames = _with_fixed_levels(data)[wanted].to_delayed()
    parts = [as_table(number, rows) for number, rows in enumerate(frames)]
    return Batches(parts, client=client or True).then(partial(_read, names))


def _with_fixed_levels(frame: Any) -> Any:
    """Categories that each partition declares for itself have no common order, so are text."""
    declared = [name for name, dtype in frame.dtypes.items() if hasattr(dtype, "categories")]
    unknown = {name: "string" for name in declared if not frame[name].cat.known}
    return frame.astype(unknown) if unknown else frame


def _as_table(
    types: ColumnTypes, hints: Sequence[str], names: list[str], number: int, rows: Any
) -> tuple[int, Table]:
    source = NamedParts([Frame(rows, f"partition {number}")], hints)
    for name in names:
        expected = types.stored[name]
        for found, where in source.dtypes(name).items():
            if found != expected and not (found.is_numeric() and expected == pl.Float64):
                raise ValueError(
                    f"Column {name!r} has the type {found} in {where}, but {expected} in the "
                    "first rows. Give it one type."
                )
    return number, Table(source, types, is_partition=True)


def _read(names: list[str], partition: tuple[int, Table]) -> Iterator[Placed]:
    number, table = partition
    start = table.start
    for rows in table.batches(names):
        if len(rows):
            yield Placed(rows, number, table.name, start)
        start += len(rows)
