"""Vowpal Wabbit text: `label [weight [offset]] [tag]|namespace[:scale] feature[:value] ...`."""

from typing import NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.io import faults
from gramian.io.hashed_rows import LONGEST_NAME, HashedRows
from gramian.io.hashing import hash_span
from gramian.io.lines import Chunk
from gramian.io.scanning import (
    BAR,
    COLON,
    MINUS,
    NEWLINE,
    PLUS,
    POINT,
    QUOTE,
    SPACE,
    byte,
    is_blank,
    is_digit,
    line_end,
    name_end,
    read_number,
    skip_blanks,
    word,
)
from gramian.runtime.compiler import exact_kernel, inlined

_LOWER_CASE = 0x20202020
_NAN, _INF, _INFI, _NITY = (
    int.from_bytes(text, "little") for text in (b"nan", b"inf", b"infi", b"nity")
)
_CARET = ord("^")


class _VWEntries(NamedTuple):
    hashes: Array
    values: Array
    groups: Array
    origins: Array


def parse_vw(chunk: Chunk) -> HashedRows:
    """A row for each line that is not blank. A group is the first byte of a namespace."""
    room = chunk.size // 2
    kinds = (np.uint32, np.float32, np.uint32, np.uint32)
    entries = _VWEntries(*(np.empty(room, kind) for kind in kinds))
    indptr, headers, lines, found, spots = _parse(chunk.text, chunk.lines, entries)
    hashes, values, groups, origins = (part[: indptr[-1]] for part in entries)
    y, weights, offset = np.ascontiguousarray(headers.T)
    return HashedRows(
        indptr=indptr,
        hashes=hashes,
        values=values,
        groups=groups,
        origins=origins,
        y=y,
        weights=weights,
        offset=offset,
        numbers=chunk.line + lines,
        faults=found,
        locate=chunk.locate,
        culprit=lambda line, _: chunk.word(spots[line - chunk.line]),
        spell=lambda origins, _: _names(chunk.text, origins),
    )


def _names(text: Array, origins: Array) -> list[str]:
    return _name_lines(text, origins).tobytes().decode(errors="backslashreplace").split("\n")[:-1]


@exact_kernel
def _name_lines(text: Array, origins: Array) -> Array:
    """A line of `namespace^feature` for each of the ascending places where a feature starts."""
    out = np.empty(len(origins) * 2 * (LONGEST_NAME + 1), np.uint8)
    size, namespace, searched = 0, 0, 0
    for k in range(len(origins)):
        start = int(origins[k])
        for at in range(start, searched, -1):
            if byte(text, at - 1) == BAR:
                namespace = at
                break
        searched = start
        stop = name_end(text, namespace)
        if stop > namespace:
            size = _copy(text, namespace, stop, _CARET, out, size)
        stop = name_end(text, start)
        if byte(text, stop) == COLON and _is_text(text, stop + 1, name_end(text, stop + 1)):
            stop = name_end(text, stop + 1)
        size = _copy(text, start, stop, NEWLINE, out, size)
    return out[:size]


@inlined
def _copy(text: Array, start: int, stop: int, ending: int, out: Array, size: int) -> int:
    length = min(stop - start, LONGEST_NAME)
    for k in range(length):
        out[size + k] = text[start + k]
    out[size + length] = ending
    return size + length + 1


@exact_kernel
def _parse(
    text: Array, lines: int, entries: _VWEntries
) -> tuple[Indices, Floats, Indices, Array, Indices]:
    indptr, headers = np.zeros(lines + 1, np.int64), np.empty((lines, 3))
    numbers, found = np.empty(lines, np.int64), np.empty(lines, np.int64)
    spots = np.empty(lines, np.int64)
    at, row = 0, 0
    for line in range(lines):
        at = spots[line] = skip_blanks(text, at)
        if byte(text, at) != NEWLINE:
            count = indptr[row]
            fault, at = _read_header(text, at, headers, row)
            while fault == faults.NONE and byte(text, at) == BAR:
                fault, at, count = _read_namespace(text, at + 1, entries, count)
            if fault != faults.NONE:
                spots[line], at = at, line_end(text, at)
            numbers[row], found[row], indptr[row + 1] = line, fault, count
            row += 1
        at += 1
    return indptr[: row + 1], headers[:row], numbers[:row], found[:row], spots


@inlined
def _ends_token(character: int) -> bool:
    return is_blank(character) | (character == BAR) | (character == NEWLINE)


@inlined
def _read_header(text: Array, at: int, headers: Floats, row: int) -> tuple[int, int]:
    """Read the label, weight and offset. Returns a fault and its place, or the bar's place."""
    headers[row, 0], headers[row, 1], headers[row, 2] = np.nan, 1.0, 0.0
    bar, field = at, 0
    while byte(text, bar) != BAR:
        if byte(text, bar) == NEWLINE:
            return faults.NO_BAR, at
        bar += 1
    while at < bar:
        stop = at
        while not _ends_token(byte(text, stop)):
            stop += 1
        following = skip_blanks(text, stop)
        number, end = read_number(text, at)
        sound = end == stop and abs(number) <= faults.LARGEST_VALUE
        # A lone number against the bar would be a tag to VW, and the row would go unlearned.
        touching = stop == bar and not (field == 0 and sound)
        if touching or (following == bar and byte(text, at) == QUOTE):
            break
        if field == 0 and not sound:
            return faults.LABEL, at
        if field == 1 and not (sound and number >= 0):
            return faults.WEIGHT, at
        if field > 2 or not sound:
            return faults.HEADER, at
        headers[row, field] = number
        at, field = following, field + 1
    return faults.NONE, bar


@inlined
def _read_namespace(text: Array, at: int, entries: _VWEntries, count: int) -> tuple[int, int, int]:
    """Read up to the next bar or newline. Returns a fault, the place reached and the count."""
    stop = name_end(text, at)
    group = byte(text, at) if stop > at else SPACE
    seed, scale = hash_span(text, at, stop, 0), 1.0
    if byte(text, stop) == COLON and stop > at:
        scale, stop = read_number(text, stop + 1)
        if not (_ends_token(byte(text, stop)) and abs(scale) <= faults.LARGEST_VALUE):
            return faults.VALUE, at, count
    while True:
        at = skip_blanks(text, stop + (byte(text, stop) == SPACE))
        stop = name_end(text, at)
        if stop == at:
            return (faults.NONE if _ends_token(byte(text, at)) else faults.NAME), at, count
        hashed, value = hash_span(text, at, stop, seed), scale
        if byte(text, stop) != SPACE:
            if byte(text, stop) == COLON:
                start, stop = stop + 1, name_end(text, stop + 1)
                if _is_text(text, start, stop):
                    hashed = hash_span(text, start, stop, hashed)
                else:
                    number, end = read_number(text, start)
                    value = scale * number
                    if end != stop or not abs(value) <= faults.LARGEST_VALUE:
                        return faults.VALUE, at, count
            if not _ends_token(byte(text, stop)):
                return faults.NAME, at, count
        k = np.uint64(count)
        entries.hashes[k], entries.values[k] = hashed, value
        entries.groups[k], entries.origins[k] = group, at
        count += value != 0


@inlined
def _is_text(text: Array, start: int, stop: int) -> bool:
    """Whether a value is a word: it neither starts like a number nor spells NaN or infinity."""
    first, letters = byte(text, start), word(text, start) | _LOWER_CASE
    if stop == start or is_digit(first) | (first == PLUS) | (first == MINUS) | (first == POINT):
        return False
    if stop - start == 3:
        return (letters & 0xFFFFFF != _NAN) & (letters & 0xFFFFFF != _INF)
    return stop - start != 8 or letters != _INFI or word(text, start + 4) | _LOWER_CASE != _NITY
