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


def record_blocks(path: Path, encoding: str, size: int) -> Generator[bytes, None, None]:
    """Whole records as UTF-8, about `size` bytes at a time."""
    with path.open("rb") as raw:
        file: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        if codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
            file = _Recoded(file, encoding)
        is_first = True
        while block := file.read(size):
            if b"\n" not in block and b"\r" in block[:-1]:
                block = (block + file.read()).replace(b"\r", b"\n")
            rest = [file.readline(LONGEST_LINE)]
            if len(rest[0]) >= LONGEST_LINE:
                raise csv.Error(f"a line is longer than {LONGEST_LINE >> 20} MB")
            quotes = (block.count(b'"') if b'"' in block else 0) + rest[0].count(b'"')
            # An odd count means a line break in a quoted cell, or else a stray inch mark.
            for line in islice(iter(file.readline, b""), 1000 * (quotes % 2)):
                rest.append(line)
                if (quotes := quotes + line.count(b'"')) % 2 == 0:
                    break
            block = b"".join([block, *rest])
            yield block.removeprefix(codecs.BOM_UTF8) if is_first else block
            is_first = False


class _Recoded:
    """Text in any encoding, read as UTF-8."""

    def __init__(self, file: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(file, encoding)

    def read(self, size: int = -1) -> bytes:
        return self._text.read(size).encode()

    def readline(self, size: int = -1) -> bytes:
        return self._text.readline(size).encode()
