"""What a column of text means: numbers, dates, truth values, or just text."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations, compress
from typing import NamedTuple

import polars as pl

from gramian.io import dates
from gramian.io.parts import MISSING, Piece

# Missing among numbers or dates, in any letter case.
_ABSENT = [word.lower() for word in MISSING] + ["n/a", "null", "none", "nat", "<na>", "\\n"]
_QUANTITY = (
    r"^[-+−(]?(?<before>[$€£¥₹] ?)?[-+−]?\d[\d.,' ]*?"
    r"(?<after>\s?[%$€£¥₹°\p{L}][\p{L}/²³.]{0,7})?\)?$"
)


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
_LONG_INTEGERS = Spelling("numbers", pl.Int64(), r"^[-+]?\d+$", _integers)
_TRUTHS = Spelling("truth values", pl.Boolean(), "(?i)^(true|false)$", _truths)
_SPELLINGS = [POINT, _COMMA, _GROUPED_POINT, _GROUPED_COMMA, _TRUTHS] + [
    Spelling("dates", dtype, dates.pattern(layout), partial(parse, layout))
    for dtype, parse in [(pl.Date(), dates.parse_dates), (pl.Datetime("us"), dates.parse_times)]
    for layout in dates.LAYOUTS
]
# Anything that one of those might match. Most text fails this one test.
_VALUE = r"(?i)^([-+−$€£¥₹(]* ?[.,]?\d|[a-z]{3,9}[-/. ]+\d|(true|false|[-+]?inf(inity)?)$)"


def trusted_numbers(sample: pl.DataFrame, separator: str | None) -> list[Spelling]:
    """The spellings that settle a doubtful 1,234: those of the file's other numbers."""
    text = [column for column in sample if column.dtype == pl.String]
    cells = pl.concat(text or [pl.Series(dtype=pl.String)])
    point, comma = (cells.str.contains(s.shape) for s in (_GROUPED_POINT, _GROUPED_COMMA))
    has_point, has_comma = (point & ~comma).any(), (comma & ~point).any()
    if has_point != has_comma:
        return [POINT, _GROUPED_POINT] if has_point else [_COMMA, _GROUPED_COMMA]
    return [_COMMA if separator == ";" else POINT]


def plain_numbers(sample: pl.DataFrame, names: list[str]) -> list[str]:
    """The columns that plainly hold floats. One test for all, as there may be thousands."""
    rows = sample.height
    cells = pl.concat([sample[name] for name in names])
    is_number = (_floats(cells).abs() < 2**53).fill_null(False).to_numpy().reshape(len(names), rows)
    is_null = cells.is_null().to_numpy().reshape(len(names), rows)
    plain = (is_number | is_null).all(axis=1) & is_number.any(axis=1)
    return list(compress(names, plain))


def looks_like_values(cells: pl.Series) -> bool:
    """A quick look at whether most cells could be numbers or dates."""
    matches = cells.gather_every(len(cells) // 1000 + 1).cast(pl.String).str.contains(_VALUE)
    return 2 * matches.sum() > matches.count()


def convert(cells: pl.Series, spelling: Spelling) -> pl.Series | None:
    """The values, or None if some cell is not spelt that way."""
    if spelling is TEXT or cells.dtype != pl.String:
        return cells
    values = spelling.parse(cells)
    if values.null_count() > cells.null_count():
        cells = _present(cells)
        values = spelling.parse(cells)
    return values if values.null_count() == cells.null_count() else None


def _present(cells: pl.Series) -> pl.Series:
    cells = cells.str.strip_chars()
    return cells.set(cells.str.to_lowercase().is_in(_ABSENT).fill_null(False), None)


class Survey:
    """Evidence about one column's spelling, gathered a piece at a time in bounded memory."""

    def __init__(self, column: str, trusted: list[Spelling], keep_digits: bool) -> None:
        self.column, self._trusted, self._keep_digits = column, trusted, keep_digits
        self.cells = 0
        self._hits: Counter[Spelling] = Counter()
        self._first_miss: dict[Spelling, str] = {}
        self._first_clash: dict[frozenset[Spelling], str] = {}
        self._whole, self._long, self._overflows = True, False, False
        self._code_widths: set[int | None] = set()
        self._quantities, self._first_quantity = 0, ""

    def add(self, piece: Piece) -> None:
        cells = _present(piece.rows[self.column].cast(pl.String))
        present = cells.is_not_null()
        if not present.any():
            return

        def first(rows: pl.Series) -> str:
            return piece.cell(self.column, rows.arg_true()[0])

        self.cells += cells.count()
        distinct = cells.drop_nulls().unique()
        hopeful = distinct.filter(distinct.str.contains(_VALUE))
        opening, perfect = first(present), {}
        for spelling in _SPELLINGS:
            if hopeful.is_empty() or not hopeful.str.contains(spelling.shape).any():
                self._first_miss.setdefault(spelling, opening)
                continue
            values = spelling.parse(cells)
            self._hits[spelling] += values.count()
            if values.count() < cells.count():
                self._first_miss.setdefault(spelling, first(present & values.is_null()))
            elif spelling not in self._first_miss:
                perfect[spelling] = values.cast(pl.Datetime) if values.dtype == pl.Date else values
        for one, other in combinations(perfect, 2):
            if (differ := perfect[one] != perfect[other]).any():
                self._first_clash.setdefault(frozenset((one, other)), first(differ))
        self._note_codes(distinct)
        if not perfect and not hopeful.is_empty() and (units := _with_unit(cells)).any():
            self._quantities += int(units.sum())
            self._first_quantity = self._first_quantity or first(units)

    def _note_codes(self, distinct: pl.Series) -> None:
        self._whole = self._whole and distinct.str.contains(_LONG_INTEGERS.shape).all()
        if self._whole:
            self._long |= (_floats(distinct).abs() >= 2**53).any()
            self._overflows |= _integers(distinct).has_nulls()
        is_hex = distinct.str.contains("^[0-9a-fA-F]{6,}$").all()
        self._code_widths.update(distinct.str.len_bytes().unique() if is_hex else [None])

    def verdict(self) -> Spelling:
        if not self.cells:
            return self._trusted[0]
        if self._whole and (self._overflows or self._keep_digits):
            return TEXT  # Identifiers: as floats, neighbours would merge.
        if self._whole and self._long:
            return _LONG_INTEGERS
        fitting = [s for s in (*self._trusted, *_SPELLINGS) if s not in self._first_miss]
        if fitting:
            if fitting[0] not in self._trusted:
                self._refuse_ambiguity(fitting)
            return fitting[0]
        # Hashes such as 68fd1e64 can look like numbers by chance.
        if len(self._code_widths) > 1 or None in self._code_widths:
            self._refuse_near_miss()
        return TEXT

    def _refuse_ambiguity(self, fitting: list[Spelling]) -> None:
        for rival in fitting:
            if cell := self._first_clash.get(frozenset((fitting[0], rival))):
                doubt = (
                    "day and month could be in either order. Write dates as YYYY-MM-DD"
                    if rival.kind == "dates"
                    else "the mark could be decimal or group thousands. Save the numbers "
                    "without thousands separators"
                )
                raise ValueError(f"Column {self.column!r} is ambiguous: {cell}, where {doubt}.")

    def _refuse_near_miss(self) -> None:
        name = self.column if self.column.isidentifier() else f"`{self.column}`"
        otherwise = f"or write C({name}) if it is a category"
        best = max((*self._trusted, *_SPELLINGS), key=lambda spelling: self._hits[spelling])
        if 2 * self._hits[best] > self.cells and best is not _TRUTHS:
            raise ValueError(
                f"Column {self.column!r} is mostly {best.kind}, but {self._first_miss[best]}. "
                f"Correct or empty that cell, {otherwise}."
            )
        if 2 * (self._quantities + self._hits[best] * (best.kind == "numbers")) > self.cells:
            raise ValueError(
                f"Column {self.column!r} has numbers with units or signs: "
                f"{self._first_quantity}. Save plain numbers, {otherwise}."
            )


def _with_unit(cells: pl.Series) -> pl.Series:
    """Which cells are amounts such as $12 or 3.5 kg. A few labels such as "36 months" are not."""
    fields = cells.str.extract_groups(_QUANTITY).struct.unnest()
    unit = fields["before"].fill_null(fields["after"]).str.strip_chars()
    accounting = cells.str.contains(r"^(\([\d.,]+\)|[\d.,]+-)$").fill_null(False)
    if unit.count():
        commonest = unit.drop_nulls().mode().sort()[0]
        has_unit = (unit == commonest).fill_null(False)
        amounts = cells.filter(has_unit)
        if amounts.n_unique() > 12 or amounts.str.contains(r"\d[.,]\d|[%$€£¥₹]").any():
            return has_unit | accounting
    return accounting


def survey(
    pieces: Iterable[Piece], columns: Iterable[str], trusted: list[Spelling], keep_digits: bool
) -> list[Survey]:
    surveys = [Survey(column, trusted, keep_digits) for column in columns]
    for piece in pieces:
        for each in surveys:
            each.add(piece)
    return surveys
