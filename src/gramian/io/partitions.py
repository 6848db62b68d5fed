"""A table in partitions that threads or Dask's workers can read on their own."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from gramian.data.batches import Batches, is_dask
from gramian.io.parts import SAMPLE_ROWS
from gramian.io.tables import Table
from gramian.io.typed import Frame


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
    for part in frame.partitions:
        head = part.map_partitions(lambda rows: rows.head(SAMPLE_ROWS)).compute()
        if len(head):
            break
    return head


def read_in_batches(data: Any, table: Table, names: list[str], client: Any) -> Batches:
    """Batches of `Placed` rows. For a Dask frame, `table` is that of its `first_rows`."""
    if not is_dask(data):
        return Batches(list(enumerate(table.split(names))), client=client).then(
            partial(_read, names)
        )
    from dask.delayed import delayed

    wanted = [data.columns[j] for j in dict.fromkeys(table.positions(names))]
    model = delayed(table.settled(names))
    parts = [
        delayed(_as_table)(number, model, names, part)
        for number, part in enumerate(_with_fixed_levels(data)[wanted].to_delayed())
    ]
    return Batches(parts, client=client or True).then(partial(_read, names))


def _with_fixed_levels(frame: Any) -> Any:
    """Categories that each partition declares for itself have no common order, so are text."""
    declared = [name for name, dtype in frame.dtypes.items() if hasattr(dtype, "categories")]
    unknown = {name: "string" for name in declared if not frame[name].cat.known}
    return frame.astype(unknown) if unknown else frame


def _as_table(number: int, model: Table, names: list[str], rows: Any) -> tuple[int, Table]:
    part = Frame(rows)
    part.name = f"partition {number}"
    return number, model.holding(part, names)


def _read(names: list[str], partition: tuple[int, Table]) -> Iterator[Placed]:
    number, table = partition
    start = table.start
    for rows in table.batches(names):
        if len(rows):
            yield Placed(rows, number, table.name, start)
        start += len(rows)
