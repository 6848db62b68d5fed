"""A table's columns as hashed features."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats, Indices
from gramian.io.hashed_rows import LONGEST_NAME, tamed
from gramian.io.hashing import hash_name, hash_spans
from gramian.io.scanning import padded
from gramian.runtime.compiler import exact_kernel

# A float32 without these bits keeps three significant ones: four bins to each doubling.
_DROPPED_BITS = 21
#: Smaller whole numbers are mostly counts, which predict worse with a weight for each value.
_LEAST_CODE = 64
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # Times 2**-64. It mixes bits upwards.
#: Numbers from here up are identifiers or timestamps, and would overflow the learner.
_HUGE = 1e15


class Field(NamedTuple):
    """At most one feature for each row. A value of zero means none."""

    group: int
    hashes: Array
    values: Array
    name: Callable[[int], str]


def text_fields(columns: Iterable[tuple[str, int, pl.Series]]) -> list[Field]:
    """From each column's name, group and levels. Missing and empty text are no feature.

    They are hashed as Vowpal Wabbit hashes `|name level`, and together: a call to Polars is dear.
    """
    columns = list(columns)
    if not columns:
        return []
    cells = pl.concat([levels.alias("") for _, _, levels in columns])
    lengths = cells.str.len_bytes().fill_null(0).to_numpy().reshape(len(columns), -1)
    text, fields = padded(cells.str.join("").cast(pl.Binary).item()), []
    for (name, group, levels), sizes in zip(columns, lengths, strict=True):
        ends = sizes.cumsum(dtype=np.int64)
        hashes, text = hash_spans(text, ends, hash_name(name)), text[ends[-1] :]
        fields.append(Field(group, hashes, sizes > 0, partial(_level, name, levels)))
    return fields


def _level(name: str, levels: pl.Series, row: int) -> str:
    return f"{name}={levels[row][:LONGEST_NAME]}"


def number_fields(name: str, group: int, x: Floats, given: pl.Series | None) -> list[Field]:
    """The number itself. If its column is `given` it is tamed, and a whole one is a level too.

    Whole numbers are mostly counts, which act by their range, or codes, which act by their value.
    """
    seed, huge, bins = np.uint32(hash_name(name)), abs(x) >= _HUGE, given is not None
    linear = np.where(np.isnan(x) | huge, 0, x)
    linear = tamed(linear) if bins else linear
    fields = [Field(group, np.broadcast_to(seed, len(x)), linear, lambda _: name)]
    binned = x == np.floor(x) if bins else huge
    if binned.any():
        codes = (x + 0.0).astype(np.float32).view(np.uint32) >> _DROPPED_BITS
        fields.append(Field(group, codes + 1 + seed, binned, lambda row: _bin(name, codes[row])))
    if given is not None and (coded := binned & (abs(x) >= _LEAST_CODE)).any():
        raw = np.asarray(x, np.float64).view(np.uint64)
        if given.dtype.is_integer() and huge.any():  # A float drops a long one's last digits.
            dropped = (given.cast(pl.Int128) - given.cast(pl.Float64).cast(pl.Int128)).fill_null(0)
            raw = raw ^ dropped.cast(pl.Int64).to_numpy().view(np.uint64) * _GOLDEN_RATIO
        mixed = ((raw ^ raw >> 32) * _GOLDEN_RATIO >> 32).astype(np.uint32)
        fields.append(Field(group, mixed + seed, coded, lambda row: f"{name}={int(given[row])}"))
    return fields


def _bin(name: str, code: int) -> str:
    near, far = (np.array([code, code + 1], np.uint32) << _DROPPED_BITS).view(np.float32).tolist()
    if abs(far - near) <= 1:
        return f"{name}={near:.0f}"
    low, high = sorted([near, far - np.sign(far)])
    return f"{name}={low:.15g}..{high:.15g}"


def compress(fields: list[Field], count: int) -> tuple[Indices, Array, Array, Array, Array]:
    """CSR rows: `indptr`, and each entry's hash, value, group and field."""
    # Rows of a length that is a power of two would all compete for the same cache lines.
    shape = (len(fields), count | 16)
    hashes, values = np.empty(shape, np.uint32), np.empty(shape, np.float32)
    for k, field in enumerate(fields):
        hashes[k, :count], values[k, :count] = field.hashes, field.values
    groups = np.array([field.group for field in fields], np.uint32)
    return _compress(hashes, values, groups, count)


@exact_kernel
def _compress(
    hashes: Array, values: Array, groups: Array, count: int
) -> tuple[Indices, Array, Array, Array, Array]:
    indptr, room = np.zeros(count + 1, np.int64), count * len(groups)
    kept_hashes, kept_values = np.empty(room, np.uint32), np.empty(room, np.float32)
    kept_groups, origins = np.empty(room, np.uint32), np.empty(room, np.uint32)
    size = np.uint64(0)
    for row in range(count):
        for k in range(len(groups)):
            kept_hashes[size], kept_values[size] = hashes[k, row], values[k, row]
            kept_groups[size], origins[size] = groups[k], k
            size += np.uint64(values[k, row] != 0)
        indptr[row + 1] = size
    return indptr, kept_hashes[:size], kept_values[:size], kept_groups[:size], origins[:size]
