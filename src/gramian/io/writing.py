"""Batches of rows to a CSV or Parquet file, in bounded memory."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from gramian.io.atomic import atomic_write

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t"}


def write_table(frames: Iterable[pl.DataFrame], path: Path) -> None:
    """Write all the frames, or nothing, in the format that the suffix names."""
    suffix = path.suffix.lower()
    if suffix != ".parquet" and suffix not in _SEPARATORS:
        raise ValueError(f"Cannot write {path}: its name must end in .csv, .tsv or .parquet.")
    with atomic_write(path) as file:
        if suffix != ".parquet":
            write_csv(frames, file, _SEPARATORS[suffix])
            return
        # Polars cannot append to a Parquet file, but it can join several as it reads them.
        with tempfile.TemporaryDirectory(dir=path.resolve().parent, prefix=".") as folder:
            parts = []
            for index, frame in enumerate(frames):
                parts.append(Path(folder, str(index)))
                frame.write_parquet(parts[-1], compression="uncompressed")
            pl.scan_parquet(parts, glob=False).sink_parquet(file)


def write_csv(frames: Iterable[pl.DataFrame], file: BinaryIO, separator: str = ",") -> None:
    for index, frame in enumerate(frames):
        # A lone empty cell is quoted, since most readers skip a blank line.
        empty = '""' if frame.width == 1 else ""
        text = frame.write_csv(include_header=index == 0, separator=separator, null_value=empty)
        file.write(text.encode())
    file.flush()
