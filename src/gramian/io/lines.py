"""Text files and standard input as large chunks of whole lines."""

import codecs
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array
from gramian.io.locate import describe, open_stored, unzipped
from gramian.io.scanning import NEWLINE, PADDING
from gramian.runtime.compiler import kernel

CHUNK_BYTES = 2**21
MAX_LINE_BYTES = 2**24
_SPARE = 2**12


class Chunk(NamedTuple):
    """Whole lines of `source`, the first of which has the number `line`."""

    source: str
    line: int
    lines: int
    text: Array
    #: Bytes of the file, as stored, that were read for this chunk.
    bytes_read: int

    @property
    def size(self) -> int:
        return len(self.text) - PADDING

    def locate(self, line: int) -> str:
        return f"{self.source}, line {line}"

    def word(self, at: int) -> str:
        """The text from `at` to the next blank, for a name or a message."""
        words = self.text[at : min(at + 200, self.size)].tobytes().split(maxsplit=1)
        return words[0].decode(errors="backslashreplace") if words else ""


def read_chunks(path: str | os.PathLike[str]) -> Iterator[Chunk]:
    """The file in chunks whose boundaries depend only on its content."""
    source, line, done = describe(os.fspath(path)), 1, 0
    with open_stored(os.fspath(path)) as stored, unzipped(stored, source) as file:
        while (text := _read_lines(file)) is not None:
            if line == 1:
                text = _opening(text, source)
            lines = _count_lines(text) - PADDING
            if _ends_in_long_line(text[:-PADDING]):
                raise ValueError(
                    f"{source}, line {line + lines - 1}: longer than the limit of "
                    f"{MAX_LINE_BYTES:,} bytes. Check that lines end in a line feed."
                )
            before, done = done, stored.tell() if stored.seekable() else 0
            yield Chunk(source, line, lines, text, done - before)
            line += lines


def _read_lines(file: Any) -> Array | None:
    text = np.empty(CHUNK_BYTES + _SPARE, np.uint8)
    size = file.readinto(text.data[:CHUNK_BYTES])
    if size == 0:
        return None
    rest = b""
    if text[size - 1] != NEWLINE:
        rest = file.readline(MAX_LINE_BYTES + 1).removesuffix(b"\n") + b"\n"
    ending = np.frombuffer(rest + b"\n" * PADDING, np.uint8)
    if len(ending) > _SPARE:
        return np.concatenate([text[:size], ending])
    text[size : size + len(ending)] = ending
    return text[: size + len(ending)]


def _opening(text: Array, source: str) -> Array:
    """The first chunk without a byte-order mark, unless the file is saved in a way we misread."""
    start = text[:3].tobytes()
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError(f"{source} is UTF-16 text. Save it as UTF-8.")
    if re.match(rb"[^\r\n]*+\r[^\r\n]", text.data):
        raise ValueError(
            f"{source}, line 1 ends in a lone carriage return. Save it with line feeds."
        )
    return text[3:] if start == codecs.BOM_UTF8 else text


@kernel
def _count_lines(text: Array) -> int:
    count = np.uint32(0)
    for i in range(len(text)):
        count = np.uint32(count + (text[i] == NEWLINE))
    return int(count)


def _ends_in_long_line(text: Array) -> bool:
    """Only the last line can be longer than a chunk."""
    return len(text) > MAX_LINE_BYTES + 1 and NEWLINE not in text[-MAX_LINE_BYTES - 2 : -1]
