"""svmlight text: `label [qid:n] index:value ... [# comment]`. Column k is index k as written."""

from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.io import faults
from gramian.io.hashed_rows import HashedRows
from gramian.io.lines import Chunk, read_chunks
from gramian.io.locate import describe, expand
from gramian.io.scanning import (
    COLON,
    HASH,
    NEWLINE,
    ZERO,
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

_MOST_COLUMNS = 2**31 - 1
_QID = int.from_bytes(b"qid:", "little")


class _SvmlightEntries(NamedTuple):
    indices: Array
    values: Array
    largest: float


def read_svmlight(path: Any, n_features: int | None = None) -> tuple[Any, Floats]:
    """A file or several, gzipped or not, as a float64 `scipy.sparse.csr_array` and its labels.

    Column k holds index k, so column 0 is empty in a file that counts from 1. Pass the training
    matrix's width as `n_features` to read a test file to the same width.
    """
    from scipy import sparse

    paths, parts, labels = expand(path), [], []
    for chunk in chain.from_iterable(map(read_chunks, paths)):
        rows = parse_svmlight(chunk, np.float64).labelled(False, np.inf)
        parts.append(_matrix(rows, _MOST_COLUMNS if n_features is None else n_features))
        labels.append(rows.y)
    if not any(map(len, labels)):
        raise ValueError(f"{describe(paths[0])} has no rows.")
    X = sparse.vstack(parts, "csr")
    width = 1 + int(X.indices.max(initial=0)) if n_features is None else n_features
    return sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width)), np.hstack(labels)


def _matrix(rows: HashedRows, width: int) -> Any:
    from scipy import sparse

    rows.require_sound("Correct that line.")
    if (beyond := np.flatnonzero(rows.hashes >= width)).size:
        line = rows.numbers[np.searchsorted(rows.indptr, beyond[0], "right") - 1]
        raise ValueError(
            f"{rows.locate(line)}: index {rows.hashes[beyond[0]]} does not fit in "
            f"n_features={width} columns. Raise n_features."
        )
    arrays = (rows.values, rows.hashes.view(np.int32), rows.indptr.astype(np.int32))
    X = sparse.csr_array(arrays, shape=(len(rows), width))
    X.sum_duplicates()
    if (shrunk := np.flatnonzero(X.indptr != rows.indptr)).size:
        line = rows.numbers[shrunk[0] - 1]
        raise ValueError(f"{rows.locate(line)}: an index appears twice. Keep one value for it.")
    return X


def matrix_rows(matrix: Any) -> HashedRows:
    """A sparse matrix or 2-D array as the unlabelled rows of its svmlight file."""
    from scipy import sparse

    X = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    X.check_format()
    X.sum_duplicates()
    count, indices = X.shape[0], X.indices.astype(np.uint32)
    bad, found = ~(abs(X.data) <= faults.LARGEST_VALUE), np.full(count, faults.NONE)
    found[np.searchsorted(X.indptr, np.flatnonzero(bad), "right") - 1] = faults.VALUE
    return _rows(
        indices,
        np.full(count, np.nan),
        indptr=X.indptr.astype(np.int64),
        values=np.where(bad, 0, X.data).astype(np.float32),
        numbers=np.arange(count),
        faults=found,
        locate="the row at position {}".format,
        culprit=lambda row, _: f"column {indices[bad][0]}",
    )


def parse_svmlight(chunk: Chunk, dtype: Any = np.float32) -> HashedRows:
    """A row for each line with more than a comment."""
    room = chunk.size // 4
    entries = _SvmlightEntries(
        np.empty(room, np.uint32), np.empty(room, dtype), float(np.finfo(dtype).max)
    )
    indptr, y, lines, found, spots = _parse(chunk.text, chunk.lines, entries)
    return _rows(
        entries.indices[: indptr[-1]],
        y,
        indptr=indptr,
        values=entries.values[: indptr[-1]],
        numbers=chunk.line + lines,
        faults=found,
        locate=chunk.locate,
        culprit=lambda line, _: chunk.word(spots[line - chunk.line]),
    )


def _rows(indices: Array, y: Floats, **rest: Any) -> HashedRows:
    """An index is its own hash and name. There are no namespaces, weights or offsets."""
    return HashedRows(
        hashes=indices,
        origins=indices,
        spell=lambda origins, _: list(map(str, origins.tolist())),
        groups=np.zeros(len(indices), np.uint32),
        y=y,
        weights=np.ones(len(y)),
        offset=np.zeros(len(y)),
        **rest,
    )


@exact_kernel
def _parse(
    text: Array, lines: int, entries: _SvmlightEntries
) -> tuple[Indices, Floats, Indices, Array, Indices]:
    indptr, y = np.zeros(lines + 1, np.int64), np.empty(lines)
    numbers, found = np.empty(lines, np.int64), np.empty(lines, np.int64)
    spots = np.empty(lines, np.int64)
    at, row = 0, 0
    for line in range(lines):
        at = spots[line] = skip_blanks(text, at)
        if not _ends_line(byte(text, at)):
            count = indptr[row]
            fault, at, y[row] = _read_label(text, at)
            if fault == faults.NONE:
                fault, at, count = _read_pairs(text, at, entries, count)
            if fault != faults.NONE:
                spots[line] = at
            numbers[row], found[row], indptr[row + 1] = line, fault, count
            row += 1
        at = line_end(text, at) + 1
    return indptr[: row + 1], y[:row], numbers[:row], found[:row], spots


@inlined
def _ends_line(character: int) -> bool:
    return (character == NEWLINE) | (character == HASH)


@inlined
def _ends_token(character: int) -> bool:
    return is_blank(character) | _ends_line(character)


@inlined
def _read_label(text: Array, at: int) -> tuple[int, int, float]:
    """A fault, the place reached, and the label, which is NaN if the line starts with a pair."""
    label, stop = read_number(text, at)
    if byte(text, stop) == COLON:
        return faults.NONE, at, np.nan
    if not (_ends_token(byte(text, stop)) and abs(label) < np.inf):
        return faults.LABEL, at, np.nan
    at = skip_blanks(text, stop)
    return faults.NONE, name_end(text, at + 4) if word(text, at) == _QID else at, label


@inlined
def _read_pairs(
    text: Array, stop: int, entries: _SvmlightEntries, count: int
) -> tuple[int, int, int]:
    while True:
        at = stop = skip_blanks(text, stop)
        if _ends_line(byte(text, at)):
            return faults.NONE, at, count
        index = 0
        while is_digit(byte(text, stop)):
            index = min(10 * index + byte(text, stop) - ZERO, _MOST_COLUMNS)
            stop += 1
        if stop == at or byte(text, stop) != COLON or index == _MOST_COLUMNS:
            return faults.PAIR, at, count
        value, stop = read_number(text, stop + 1)
        if not (_ends_token(byte(text, stop)) and abs(value) <= entries.largest):
            return faults.VALUE, at, count
        entries.indices[np.uint64(count)], entries.values[np.uint64(count)] = index, value
        count += 1
