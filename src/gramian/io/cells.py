"""The ways in which cells spell numbers, dates and truth values."""

from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import NamedTuple

import polars as pl

from gramian.io import dates
from gramian.io.parts import MISSING

# Missing among numbers or dates, in any letter case.
_ABSENT = [word.lower() for word in MISSING] + ["n/a", "null", "none", "nat", "<na>", "\\n"]


class Spelling(NamedTuple):
    """One way to write values. `parse` gives null for a cell that is written otherwise."""

    kind: str
    dtype: pl.DataType
    shape: str  # A pattern that every such cell matches: a cheap first test.
    parse: Callable[[pl.Series], pl.Series]


def _floats(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Float64, strict=False)


def _numbers(shape: str, mark: str, cells: pl.Series) -> pl.Series:
    cells = cells.set(~cells.str.contains(shape).fill_null(False), None)
    digits = cells.str.replace("−", "-").str.replace_all(rf"[^-+\deE{mark}]", "")
    return _floats(digits.str.replace(",", "."))


def _number_spelling(mark: str, groups: str = "") -> Spelling:
    whole = rf"[0-9]+|[1-9]\d{{0,2}}([{groups}' \xa0\u202f]\d{{3}})+" if groups else "[0-9]+"
    shape = rf"^[-+−]?(({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)([eE][-+]?[0-9]+)?$"
    return Spelling("numbers", pl.Float64(), shape, partial(_numbers, shape, mark))


def _truths(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)


def _integers(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Int64, strict=False)


TEXT = Spelling("text", pl.String(), "", pl.Series.clone)
POINT = Spelling("numbers", pl.Float64(), r"(?i)^[-+]?([\d.]+(e[-+]?\d+)?|inf(inity)?)$", _floats)
_COMMA = _number_spelling(",")
_GROUPED_POINT, _GROUPED_COMMA = _number_spelling(".", ","), _number_spelling(",", ".")
LONG_INTEGERS = Spelling("numbers", pl.Int64(), r"^[-+]?\d+$", _integers)
TRUTHS = Spelling("truth values", pl.Boolean(), "(?i)^(true|false)$", _truths)
SPELLINGS = [POINT, _COMMA, _GROUPED_POINT, _GROUPED_COMMA, TRUTHS] + [
    Spelling("dates", dtype, dates.pattern(layout), partial(parse, layout))
    for dtype, parse in [(pl.Date(), dates.parse_dates), (pl.Datetime("us"), dates.parse_times)]
    for layout in dates.LAYOUTS
]
# Anything that one of those might match. Most text fails this one test.
VALUE = r"(?i)^([-+−$€£¥₹(]* ?[.,]?\d|[a-z]{3,9}[-/. ]+\d|(true|false|[-+]?inf(inity)?)$)"


def trusted_numbers(sample: pl.DataFrame, separator: str | None) -> list[Spelling]:
    """The spellings that settle a doubtful 1,234: those of the file's other columns of numbers."""
    text = [column.alias("") for column in sample if column.dtype == pl.String]
    cells = without_absent(pl.concat(text or [pl.Series(dtype=pl.String)]))
    present, point, comma = (
        found.fill_null(False).to_numpy().reshape(len(text), sample.height)
        for found in (
            cells.is_not_null(),
            cells.str.contains(_GROUPED_POINT.shape),
            cells.str.contains(_GROUPED_COMMA.shape),
        )
    )
    has_point = ((point & ~comma).any(axis=1) & (point == present).all(axis=1)).any()
    # Between commas, a few cells such as "1,2" are more likely lists.
    needed = present.sum(axis=1) / 2 if separator == "," else 0
    has_comma = (((comma & ~point).sum(axis=1) > needed) & (comma == present).all(axis=1)).any()
    if has_point != has_comma:
        return [POINT, _GROUPED_POINT] if has_point else [_COMMA, _GROUPED_COMMA]
    return [_COMMA if separator == ";" else POINT]


def plain_numbers(sample: pl.DataFrame, names: list[str]) -> list[str]:
    """The columns that plainly hold floats. One test for all, as there may be thousands."""
    rows = sample.height
    cells = pl.concat([sample[name].alias("") for name in names])
    is_number = (_floats(cells).abs() < 2**53).fill_null(False).to_numpy().reshape(len(names), rows)
    is_null = cells.is_null().to_numpy().reshape(len(names), rows)
    plain = (is_number | is_null).all(axis=1) & is_number.any(axis=1)
    return list(compress(names, plain))


def like_values(columns: list[pl.Series]) -> set[str]:
    """Those in which, at a quick look, most cells could be numbers or dates. One test for all."""
    if not columns:
        return set()
    step = len(columns[0]) // 1000 + 1
    cells = pl.concat([column.alias("").gather_every(step).cast(pl.String) for column in columns])
    votes = (2 * cells.str.contains(VALUE).cast(pl.Int8) - 1).fill_null(0).to_numpy()
    totals = votes.reshape(len(columns), len(cells) // len(columns)).sum(axis=1)
    return {column.name for column in compress(columns, totals > 0)}


def convert(cells: pl.Series, spelling: Spelling) -> pl.Series | None:
    """The values, or None if some cell is not spelt that way."""
    if spelling == TEXT or cells.dtype != pl.String:
        return cells
    values = spelling.parse(cells)
    if values.null_count() > cells.null_count():
        cells = without_absent(cells)
        values = spelling.parse(cells)
    return values if values.null_count() == cells.null_count() else None


def without_misspelt(rows: pl.DataFrame, spellings: dict[str, Spelling]) -> pl.DataFrame:
    """The rows, all empty where a cell is not spelt as its column is."""
    sound = pl.repeat(True, rows.height, eager=True)
    for column in rows:
        if column.dtype == pl.String and spellings.get(column.name, TEXT) != TEXT:
            cells = without_absent(column.alias(""))
            sound &= cells.is_null() | spellings[column.name].parse(cells).is_not_null()
    return rows.select(pl.when(sound).then(pl.all()))


def without_absent(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(_ABSENT).fill_null(False), None)
