"""A delimited file's bytes as records, for what Polars cannot read at once or may misread."""

import codecs
import csv
import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from itertools import islice
from typing import Any

LONGEST_LINE = 64 << 20
_MOST_LINES_IN_CELL = 1000


def is_utf8(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding. Try 'cp1252'.") from None


def as_utf8(file: Any, encoding: str) -> AbstractContextManager[Any]:
    return nullcontext(file) if is_utf8(encoding) else closing(_Recoded(file, encoding))


def record_blocks(file: Any, size: int) -> Iterator[tuple[bytes, bool]]:
    """Whole records, about `size` bytes at a time, and whether they are the last."""
    ahead = file.read(3).removeprefix(codecs.BOM_UTF8) + file.read(1)
    while ahead:
        parts = [ahead, file.read(size), file.readline(LONGEST_LINE)]
        if not any(b"\n" in part for part in parts):
            parts = [part.replace(b"\r", b"\n") for part in parts]
        if len(parts[-1]) >= LONGEST_LINE:
            raise csv.Error(f"a line is longer than {LONGEST_LINE >> 20} MB")
        quotes = sum(part.count(b'"') for part in parts if b'"' in part)
        # An odd count means a line break in a quoted cell, or else a stray inch mark.
        for line in islice(iter(file.readline, b""), _MOST_LINES_IN_CELL * (quotes % 2)):
            parts.append(line)
            if (quotes := quotes + line.count(b'"')) % 2 == 0:
                break
        ahead = file.read(1)
        yield b"".join(parts), not ahead


def split_records(text: str, separator: str) -> Iterator[tuple[int, list[str] | csv.Error]]:
    """Each record's first line, from 0, and its cells. After an error, the next line is tried."""
    lines, done = io.StringIO(text, newline=None).readlines(), 0
    while done < len(lines):
        first, rest = done, (lines[k] for k in range(done, len(lines)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for row in reader:
                yield done, row or [""]
                done = first + reader.line_num
        except csv.Error as error:
            yield done, error
            done += 1


def split_line(line: str, separator: str) -> list[str]:
    """The cells of a line that need not be valid."""
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


class _Recoded:
    """Text in any encoding, read as UTF-8."""

    def __init__(self, file: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(file, encoding)
        self.close = self._text.close

    def read(self, size: int = -1) -> bytes:
        return self._text.read(size).encode()

    def readline(self, size: int = -1) -> bytes:
        return self._text.readline(size).encode()
