"""Polars' parse of CSV, kept only where it is beyond doubt.

Each doubt is checked only if the parsed rows leave room for it. Complete rows of numbers leave
none, so nothing but Polars reads their bytes.
"""

from collections.abc import Iterator
from mmap import mmap
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from gramian.io.parts import MISSING

_CACHED_BYTES = 1 << 18


class Lines(NamedTuple):
    """`text` from `start` on, which is also what follows the first `skip` lines of `source`."""

    text: bytes | mmap
    start: int
    source: bytes | Path
    skip: int

    def has(self, part: str) -> bool:
        return self.text.find(part.encode(), self.start) >= 0

    def tally(self, character: str) -> int:
        return sum(run.count(character.encode()) for run in self.runs())

    def number(self) -> int:
        return self.tally("\n") + (self.text[-1:] != b"\n")

    def are_plain(self) -> bool:
        """Whether their cells are `tidy` already."""
        return all(run.isascii() and not any(b in run for b in b' "\0') for run in self.runs())

    def runs(self) -> Iterator[bytes]:
        for at in range(self.start, len(self.text), _CACHED_BYTES):
            yield self.text[at : at + _CACHED_BYTES]


def parse_quickly(lines: Lines, mark: str, dtypes: list[Any], named: int) -> pl.DataFrame | None:
    """A row for each line, or None. Columns after the first `named` must be empty."""
    rows = None
    # Comparing each cell with the words for a missing value is a sixth of the work.
    if pl.String not in dtypes and b"N" not in next(lines.runs(), b""):
        rows = _read(lines, mark, dtypes, None)
    if rows is None and (rows := _read(lines, mark, dtypes, MISSING[1:])) is None:
        return None
    quoted, nulls = pl.String in dtypes and lines.has('"'), rows.null_count().row(0)
    if quoted and (lines.has(f'{mark} "') or lines.number() != rows.height):
        return None
    if any(count < rows.height for count in nulls[named:]):
        return None
    if (all(nulls) or (quoted and lines.has(f'""{mark}""'))) and _has_blank_row(rows):
        return None
    if nulls[-1]:  # Either missing values or short rows.
        between_cells = lines.tally(mark) - (_in_cells(rows, mark) if quoted else 0)
        if between_cells != rows.height * (rows.width - 1):
            return None
    return rows


def _read(lines: Lines, mark: str, dtypes: list[Any], missing: Any) -> pl.DataFrame | None:
    try:
        # All columns are read: Polars checks nothing past the last one that it is asked for.
        return pl.read_csv(
            lines.source,
            has_header=False,
            skip_lines=lines.skip,
            separator=mark,
            schema={str(j): dtype for j, dtype in enumerate(dtypes)},
            null_values=missing,
            glob=False,
        )
    except OSError, pl.exceptions.PolarsError:
        return None


def _in_cells(rows: pl.DataFrame, mark: str) -> int:
    return sum(rows.select(pl.col(pl.String).str.count_matches(mark, literal=True).sum()).row(0))


def _has_blank_row(rows: pl.DataFrame) -> bool:
    numbers, text = pl.col(pl.Float64), pl.col(pl.String).str.strip_chars()
    return rows.select(pl.all_horizontal(numbers.is_null(), text.fill_null("") == "").any()).item()
