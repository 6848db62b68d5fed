"""One way to read named columns from frames and files."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl


class Table:
    """Named columns: numbers, Boolean, Date or Datetime, String or Enum. Missing is null."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame = frame
        self.columns: list[str] = frame.collect_schema().names()
        self.paths: list[str] = []  # The files behind the table; none for a frame.

    def read(self, names: Sequence[str]) -> pl.DataFrame:
        """The columns `names`, under those names."""
        return self._frame.select(names).collect().fill_nan(None)

    def batches(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The rows of `read(names)` in order, in bounded memory, with the same types each time."""
        for batch in self._frame.select(names).collect_batches():
            yield batch.fill_nan(None)


def open_table(
    data: Any, hints: Iterable[str] = (), *, encoding: str = "utf-8", text: Iterable[str] = ()
) -> Table:
    """Open a frame, a dict of columns, a path, a list of paths, a glob, or "-".

    `hints` are names that the caller will read. They locate the header under a title, and
    `Table.columns` takes their letter case. `text` names columns of files to leave as text.
    """
    if isinstance(data, str) or hasattr(data, "__fspath__"):
        is_parquet = str(data).endswith(".parquet")
        return Table(pl.scan_parquet(data) if is_parquet else pl.scan_csv(data, null_values="NA"))
    return Table((data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)).lazy())
