"""A Parquet file, or a run of its rows."""

import copy
import math
from collections.abc import Collection, Iterator
from pathlib import Path

import polars as pl

from gramian.io.parts import BATCH_ROWS, SAMPLE_ROWS, Part, Piece, without_index


class ParquetFile(Part):
    declares_types = True

    def __init__(self, path: Path, name: str) -> None:
        self.name, self._path = name, path
        #: How many rows this part stands for, unless all.
        self._length: int | None = None
        schema = self._scan().collect_schema()
        self.header, self._dtypes = without_index(schema.names()), schema.dtypes()

    def dtype(self, position: int) -> pl.DataType:
        return self._dtypes[position]

    def estimate_rows(self) -> int:
        return self._scan().select(pl.len()).collect().item()

    def split(self, length: int) -> Iterator[Part]:
        count = self.estimate_rows() or 1
        length = math.ceil(count / math.ceil(count / length))
        for start in range(0, count, length):
            part = copy.copy(self)
            part.start, part._length = start, length
            yield part

    def sample(self, columns: dict[str, int]) -> Piece:
        return self._piece(self._select(columns).head(SAMPLE_ROWS).collect(), 0)

    def pieces(
        self, columns: dict[str, int], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        scan, before = self._select(columns), 0
        at_once = whole or self._length is not None
        for rows in [scan.collect()] if at_once else scan.collect_batches(chunk_size=BATCH_ROWS):
            yield self._piece(rows, before)
            before += rows.height

    def _scan(self) -> pl.LazyFrame:
        scan = pl.scan_parquet(self._path, glob=False, hive_partitioning=False)
        return scan if self._length is None else scan.slice(self.start, self._length)

    def _select(self, columns: dict[str, int]) -> pl.LazyFrame:
        return self._scan().select(pl.nth(j).alias(name) for name, j in columns.items())

    def _piece(self, rows: pl.DataFrame, before: int) -> Piece:
        first = self.start + before + 1
        return Piece(rows, f"{self.name}, row", range(first, first + rows.height))
