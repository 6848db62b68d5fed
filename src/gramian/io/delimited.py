"""CSV and its kin.

Polars parses a clean file at once, or else a block of lines at a time. It pads short rows and
cannot name a line, so a block that it rejects, or may have misread, goes to the slower `csv` module
for the verdict.
"""

import csv
import io
import mmap
import re
from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from gramian.io.header import FOOT_ROWS, HEAD_ROWS, find_header, find_totals, totals_error
from gramian.io.locate import unzipped
from gramian.io.parts import SAMPLE_ROWS, FileOptions, Part, Piece, tidy
from gramian.io.quick_csv import Lines, parse_quickly
from gramian.io.records import as_utf8, is_utf8, record_blocks, split_line, split_records

BLOCK_BYTES = 16 << 20
_HEAD_BYTES = 128 << 10  # Also the longest cell that the `csv` module takes.
_SEPARATORS = ",;\t|"


class DelimitedFile(Part):
    separator: str

    def __init__(self, path: Path, name: str, options: FileOptions) -> None:
        self.name, self._path, self._options = name, path, options
        self._ahead: dict[Any, Future[Piece | None]] = {}
        with self._open() as (file, _):
            head, _ = next(record_blocks(file, _HEAD_BYTES), (b"", True))
            self._find_layout(head.decode().replace("\r\n", "\n").split("\n")[:HEAD_ROWS])
        #: The lines up to the end of the header.
        self._opening = b"".join(io.BytesIO(head).readlines()[: self._skip])

    def _find_layout(self, lines: list[str]) -> None:
        if not any(line.strip() for line in lines):
            raise ValueError(f"{self.name} is empty. It needs a header and some rows.")
        if "\0" in lines[0]:
            raise UnicodeError
        heads = {mark: [split_line(line, mark) for line in lines] for mark in _SEPARATORS}
        found = {mark: find_header(rows, self._options.hints) for mark, rows in heads.items()}
        self.separator = max(found, key=lambda mark: found[mark][0])
        start = found[self.separator][1]
        rest = io.StringIO("\n".join(lines[start:]), newline=None)
        reader = csv.reader(rest, delimiter=self.separator, skipinitialspace=True)
        self.header = [cell.strip() for cell in next(reader)]
        self._skip = start + reader.line_num
        while self.header and not self.header[-1]:
            self.header.pop()
        # Spreadsheets may end every row with empty cells.
        widths = [len(row) for row in heads[self.separator][self._skip :] if any(row)]
        self._width = max(len(self.header), max(set(widths), key=widths.count, default=0))

    def estimate_rows(self) -> float:
        with self._open() as (file, stored):
            head = file.read(8 * _HEAD_BYTES)
            lines = max(head.count(b"\n"), head.count(b"\r"), 1)
            return lines * self._path.stat().st_size / stored.tell()

    def sample(self, columns: dict[str, int]) -> Piece:
        with closing(self._in_blocks(columns, (), _HEAD_BYTES)) as pieces:
            piece = next((piece for piece in pieces if piece.rows.height), None)
        return (piece or self._parse_slowly(b"", 1, columns)).head(SAMPLE_ROWS)

    def pieces(
        self, columns: dict[str, int], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        if whole:
            ahead = self._ahead.pop((*columns.items(), *floats), None)
            if piece := ahead.result() if ahead else self._at_once(columns, floats):
                return iter([piece])
        return self._in_blocks(columns, floats, BLOCK_BYTES)

    def read_ahead(self, columns: dict[str, int], floats: Collection[str]) -> None:
        reader = ThreadPoolExecutor(1)
        self._ahead[*columns.items(), *floats] = reader.submit(self._at_once, columns, floats)
        reader.shutdown(wait=False)

    def _at_once(self, columns: dict[str, int], floats: Collection[str]) -> Piece | None:
        """All rows, read by Polars from the file itself, or None unless that is clean."""
        # Unwanted columns are parsed too, so at once they could take far more memory than the rest.
        if 2 * len(columns) < self._width or not is_utf8(self._options.encoding):
            return None
        with (
            self._path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            # Three bytes leave room for a byte-order mark. In gzip, the opening is not found.
            start, end = text.find(self._opening, 0, len(self._opening) + 3), text[-_HEAD_BYTES:]
            if start < 0 or self._without_blank_end(end) != end or self._totals(end):
                return None
            lines = Lines(text, start + len(self._opening), self._path, self._skip)
            return self._parse(lines, self._skip + 1, columns, floats)

    def _in_blocks(
        self, columns: dict[str, int], floats: Collection[str], size: int
    ) -> Generator[Piece]:
        line = self._skip + 1
        with self._open() as (file, _):
            for index, (block, is_last) in enumerate(record_blocks(file, size)):
                if index == 0:
                    block = b"".join(block.split(b"\n", self._skip)[self._skip :])
                if is_last:
                    block = self._without_blank_end(block)
                totals = is_last and not self._options.lenient and self._totals(block)
                if totals and (totals[1] or index):
                    raise totals_error(f"{self.name}, line {line + totals[1]}", totals[0])
                if piece := self._parse(Lines(block, 0, block, 0), line, columns, floats):
                    line += piece.rows.height
                else:
                    piece = self._parse_slowly(block, line, columns)
                    line += block.count(b"\n")
                yield piece

    def _without_blank_end(self, block: bytes) -> bytes:
        """Lines of bare separators below the data are a spreadsheet's padding."""
        blank = "\r\n " + self.separator * (not self._options.keep_empty)
        end = block.find(b"\n", len(block.rstrip(blank.encode())))
        return block if end < 0 else block[: end + 1]

    def _totals(self, block: bytes) -> tuple[str, int] | None:
        """The label of a closing row of totals, unless it is a level, and the lines above it."""
        block = block.rstrip(f"\r\n {self.separator}".encode())
        lines = block[-_HEAD_BYTES:].decode(errors="replace").split("\n")[-FOOT_ROWS:]
        found = find_totals([split_line(line.rstrip("\r"), self.separator) for line in lines])
        if found is None:
            return None
        label, index = found
        cell = rf'(?m)(^|[{_SEPARATORS}])[ "]*{label}[ "\r]*($|[{_SEPARATORS}])'
        is_level = len(re.findall(cell.encode(), block)) > 1
        return None if is_level else (label, block.count(b"\n") + 1 - len(lines) + index)

    def _parse(
        self, lines: Lines, first: int, columns: dict[str, int], floats: Collection[str]
    ) -> Piece | None:
        numeric = {columns[name] for name in floats}
        dtypes = [pl.Float64 if j in numeric else pl.String for j in range(self._width)]
        rows = parse_quickly(lines, self.separator, dtypes, len(self.header))
        if rows is None:
            return None
        is_tidy = len(floats) == len(columns) or lines.are_plain()
        return self._piece(rows.get_columns(), columns, range(first, first + len(rows)), is_tidy)

    def _parse_slowly(self, block: bytes, first: int, columns: dict[str, int]) -> Piece:
        """The rows as text. With leniency, a malformed one is all empty."""
        named, keep_empty = len(self.header), self._options.keep_empty
        rows, numbers = [], []
        for offset, row in split_records(block.decode(), self.separator):
            if isinstance(row, list) and not (
                "".join(row).strip() or (keep_empty and len(row) == self._width)
            ):
                continue
            if (
                isinstance(row, csv.Error)
                or len(row) not in (named, self._width)
                or any(row[named:])
            ):
                if not self._options.lenient:
                    raise self._malformed(row, first + offset)
                row = [""] * named
            rows.append(row[:named])
            numbers.append(first + offset)
        cells = list(zip(*rows, strict=True)) or [()] * named
        wanted = {j: pl.Series(cells[j], dtype=pl.String) for j in columns.values()}
        return self._piece(wanted, columns, numbers, is_tidy=False)

    def _piece(
        self, cells: Any, columns: dict[str, int], numbers: Sequence[int], is_tidy: bool
    ) -> Piece:
        rows = pl.DataFrame({name: cells[j] for name, j in columns.items()})
        return Piece(rows if is_tidy else tidy(rows), f"{self.name}, line", numbers)

    def _malformed(self, row: list[str] | csv.Error, line: int) -> ValueError:
        if isinstance(row, csv.Error):
            return ValueError(
                f"{self.name}, line {line} is not valid CSV ({row}). Close each quoted cell, and "
                "double the quotes inside it."
            )
        fields = f"{len(row)} field" + "s" * (len(row) > 1)
        remedy = (
            f"Put quotes around cells that contain {self.separator!r}, and name every column."
            if len(row) > len(self.header)
            else "Complete or delete the row; the file may have been cut short."
        )
        return ValueError(
            f"{self.name}, line {line} has {fields}, but the header has "
            f"{len(self.header)}: {self.separator.join(row)[:60]!r}. {remedy}"
        )

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        """The content, and the file as stored. Errors in reading them name the file."""
        try:
            with (
                self._path.open("rb") as stored,
                unzipped(stored, self.name) as content,
                as_utf8(content, self._options.encoding) as file,
            ):
                yield file, stored
        except UnicodeError:
            raise ValueError(
                f"{self.name} is not {self._options.encoding.upper()} text. Name its encoding "
                "with --encoding or encoding=, such as cp1252 or utf-16."
            ) from None
        except csv.Error as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}.") from None
