"""A delimited file's bytes, in blocks that end where a record ends."""

import codecs
import csv
import gzip
import io
from collections.abc import Generator
from itertools import islice
from pathlib import Path
from typing import Any

LONGEST_LINE = 64 << 20


def record_blocks(
    path: Path, encoding: str, size: int
) -> Generator[tuple[bytes, bool], None, None]:
    """Whole records as UTF-8, about `size` bytes at a time, and whether they are the last."""
    with path.open("rb") as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            file = _Recoded(file, encoding)
        ahead = file.read(3).removeprefix(codecs.BOM_UTF8) + file.read(1)
        while ahead:
            parts = [ahead, file.read(size), file.readline(LONGEST_LINE)]
            if not any(b"\n" in part for part in parts):
                parts = [part.replace(b"\r", b"\n") for part in parts]
            if len(parts[-1]) >= LONGEST_LINE:
                raise csv.Error(f"a line is longer than {LONGEST_LINE >> 20} MB")
            quotes = sum(part.count(b'"') for part in parts if b'"' in part)
            # An odd count means a line break in a quoted cell, or else a stray inch mark.
            for line in islice(iter(file.readline, b""), 1000 * (quotes % 2)):
                parts.append(line)
                if (quotes := quotes + line.count(b'"')) % 2 == 0:
                    break
            ahead = file.read(1)
            yield b"".join(parts), not ahead


class _Recoded:
    """Text in any encoding, read as UTF-8."""

    def __init__(self, file: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(file, encoding)

    def read(self, size: int = -1) -> bytes:
        return self._text.read(size).encode()

    def readline(self, size: int = -1) -> bytes:
        return self._text.readline(size).encode()
