"""CSV and its kin, a block of lines at a time.

Polars parses each block. It pads short rows and cannot name a line, so a block that it rejects,
or may have misread, goes to the slower `csv` module for the verdict.
"""

import csv
import gzip
import io
import zlib
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from gramian.io.header import HEAD_ROWS, find_header, totals_error, totals_label
from gramian.io.parts import MISSING, SAMPLE_ROWS, FileOptions, Piece, tidy
from gramian.io.records import record_blocks

BLOCK_BYTES = 16 << 20
_HEAD_BYTES = 128 << 10  # Also the longest cell that the `csv` module takes.


class DelimitedFile:
    declares_types = False

    def __init__(self, path: Path, name: str, options: FileOptions) -> None:
        self.path, self.name, self.encoding = path, name, options.encoding
        self._keep_empty, self._lenient = options.keep_empty, options.lenient
        with (
            self._reading(),
            closing(record_blocks(self.path, self.encoding, _HEAD_BYTES)) as blocks,
        ):
            lines = (
                next(blocks, (b"", True))[0].decode().replace("\r\n", "\n").split("\n")[:HEAD_ROWS]
            )
        heads = {mark: [_split(line, mark) for line in lines] for mark in ",;\t|"}
        found = {mark: find_header(rows, options.hints) for mark, rows in heads.items()}
        separator = max(found, key=lambda mark: found[mark][0])
        if not any(line.strip() for line in lines):
            raise ValueError(f"{name} is empty. It needs a header and some rows.")
        if "\0" in lines[0]:
            raise ValueError(self._not_text())
        start = found[separator][1]
        reader = _reader("\n".join(lines[start:]), separator)
        with self._reading():
            self.header = [cell.strip() for cell in next(reader)]
        self.separator: str | None = separator
        self._separator, self._skip = separator, start + reader.line_num
        while self.header and not self.header[-1]:
            self.header.pop()
        # Spreadsheets may end every row with empty cells.
        widths = [len(row) for row in heads[separator][self._skip :] if any(row)]
        self._width = max(len(self.header), max(set(widths), key=widths.count, default=0))

    def dtype(self, position: int) -> pl.DataType:
        return pl.String()

    def estimate_rows(self) -> float:
        with self._reading(), self.path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            head = (
                gzip.GzipFile(fileobj=file).read(8 * _HEAD_BYTES)
                if packed
                else file.read(_HEAD_BYTES)
            )
            lines = max(head.count(b"\n"), head.count(b"\r"), 1)
            return lines * self.path.stat().st_size / file.tell()

    def sample(self, columns: dict[str, int]) -> Piece:
        with closing(self._pieces(columns, (), _HEAD_BYTES)) as pieces:
            piece = next((piece for piece in pieces if piece.rows.height), None)
        piece = piece or self._piece(self._parse_slowly(b"", 1)[0], columns, ())
        return piece._replace(rows=piece.rows.head(SAMPLE_ROWS))

    def pieces(self, columns: dict[str, int], floats: Collection[str] = ()) -> Iterator[Piece]:
        return self._pieces(columns, floats, BLOCK_BYTES)

    def _pieces(
        self, columns: dict[str, int], floats: Collection[str], size: int
    ) -> Generator[Piece, None, None]:
        numeric = {columns[name] for name in floats}
        schema = {str(j): pl.Float64 if j in numeric else pl.String for j in range(self._width)}
        line, has_text = self._skip + 1, len(floats) < len(columns)
        with self._reading():
            for index, (block, is_last) in enumerate(record_blocks(self.path, self.encoding, size)):
                if index == 0:
                    block = b"".join(block.split(b"\n", self._skip)[self._skip :])
                if is_last:
                    block = self._without_blank_end(block)
                if (rows := self._parse(block, schema)) is not None:
                    numbers: Any = range(line, line + rows.height)
                    count = rows.height
                    plain = not has_text or _is_plain(block)
                else:
                    rows, numbers = self._parse_slowly(block, line)
                    count, plain = block.count(b"\n"), False
                if is_last and not self._lenient:
                    self._refuse_totals(block, numbers)
                yield self._piece(rows, columns, numbers, plain)
                line += count

    def _without_blank_end(self, block: bytes) -> bytes:
        """Lines of bare separators below the data are a spreadsheet's padding."""
        end = block.find(b"\n", len(block.rstrip(f"\r\n {self._separator}".encode())))
        return block if end < 0 else block[: end + 1]

    def _piece(
        self, rows: pl.DataFrame, columns: dict[str, int], numbers: Any, plain: bool = True
    ) -> Piece:
        cells = rows.get_columns()
        rows = pl.DataFrame({name: cells[j] for name, j in columns.items()})
        return Piece(rows if plain else tidy(rows), f"{self.name}, line", numbers)

    def _parse(self, block: bytes, schema: dict[str, Any]) -> pl.DataFrame | None:
        """The rows, one to a line, or None unless the block is beyond doubt."""
        mark, quoted = self._separator, b'"' in block
        if quoted and f'{mark} "'.encode() in block:
            return None
        try:
            # All columns are read: Polars checks nothing past the last one that it is asked for.
            rows = pl.read_csv(
                block, has_header=False, separator=mark, schema=schema, null_values=MISSING[1:]
            )
        except pl.exceptions.PolarsError:
            return None
        if quoted and block.count(b"\n") + (not block.endswith(b"\n")) != rows.height:
            return None
        nulls = rows.null_count().row(0)
        if any(count < rows.height for count in nulls[len(self.header) :]):
            return None
        blank_text = quoted and f'""{mark}""'.encode() in block
        if (all(nulls) or blank_text) and self._has_blank_row(rows):
            return None
        if nulls[-1]:  # Either missing values or short rows.
            inside = pl.col(pl.String).str.count_matches(mark, literal=True).sum()
            in_cells = sum(column.item() for column in rows.select(inside)) if quoted else 0
            if block.count(mark.encode()) - in_cells != rows.height * (self._width - 1):
                return None
        return rows

    @staticmethod
    def _has_blank_row(rows: pl.DataFrame) -> bool:
        numbers, text = pl.col(pl.Float64), pl.col(pl.String).str.strip_chars()
        return rows.select(
            pl.all_horizontal(numbers.is_null(), text.fill_null("") == "").any()
        ).item()

    def _parse_slowly(self, block: bytes, line: int) -> tuple[pl.DataFrame, list[int]]:
        """The rows as text, and the line on which each starts."""
        named = len(self.header)
        rows, numbers = [], []
        for start, row in self._records(block.decode(), line):
            if row is None:
                row = [""] * named
            elif not ("".join(row).strip() or (self._keep_empty and len(row) == self._width)):
                continue
            elif len(row) not in (named, self._width) or any(row[named:]):
                if not self._lenient:
                    raise self._ragged(row, start)
                row = [""] * named
            rows.append(row[:named])
            numbers.append(start)
        columns = list(zip(*rows, strict=True)) or [()] * named
        series = [pl.Series(str(j), cells, pl.String) for j, cells in enumerate(columns)]
        return pl.DataFrame(series), numbers

    def _records(self, text: str, line: int) -> Iterator[tuple[int, list[str] | None]]:
        """Each record's first line and its cells, or None for a line that leniency passes over."""
        lines, done = io.StringIO(text, newline=None).readlines(), 0
        while done < len(lines):
            first, rest = done, (lines[k] for k in range(done, len(lines)))
            reader = csv.reader(rest, delimiter=self._separator, skipinitialspace=True, strict=True)
            try:
                for row in reader:
                    yield line + done, row or [""]
                    done = first + reader.line_num
            except csv.Error as error:
                if not self._lenient:
                    raise ValueError(
                        f"{self.name}, line {line + done} is not valid CSV ({error}). Close each "
                        "quoted cell, and double the quotes inside it."
                    ) from None
                yield line + done, None
                done += 1

    def _ragged(self, row: list[str], line: int) -> ValueError:
        fields = f"{len(row)} field" + "s" * (len(row) > 1)
        remedy = (
            f"Put quotes around cells that contain {self._separator!r}, and name every column."
            if len(row) > len(self.header)
            else "Complete or delete the row; the file may have been cut short."
        )
        return ValueError(
            f"{self.name}, line {line} has {fields}, but the header has "
            f"{len(self.header)}: {self._separator.join(row)[:60]!r}. {remedy}"
        )

    def _refuse_totals(self, block: bytes, numbers: Any) -> None:
        last = block[-_HEAD_BYTES:].rstrip(b'\r\n ,;\t|"').rpartition(b"\n")[2]
        label = totals_label(_split(last.decode(errors="replace"), self._separator))
        if label and len(numbers) > 1 and block.count(label.encode()) == 1:
            raise totals_error(f"{self.name}, line {numbers[-1]}", label)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise ValueError(self._not_text()) from None
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding. Try 'cp1252'.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}.") from None

    def _not_text(self) -> str:
        return (
            f"{self.name} is not {self.encoding.upper()} text. Name its encoding with --encoding "
            "or encoding=, such as cp1252 or utf-16."
        )


def _reader(text: str, separator: str) -> Any:
    lines = io.StringIO(text, newline=None)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _is_plain(block: bytes) -> bool:
    """Whether `tidy` would change nothing."""
    return block.isascii() and not any(byte in block for byte in b' "\0')
