"""What a column of text means: numbers, dates, truth values, or just text."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import combinations

import polars as pl

from gramian.errors import caller_depth
from gramian.io import dates
from gramian.io.cells import (
    LONG_INTEGERS,
    POINT,
    SPELLINGS,
    TEXT,
    TRUTHS,
    VALUE,
    Spelling,
    without_absent,
)
from gramian.io.parts import Piece, folded

_MOST_LEVELS = 1000
# Likely marks a missing value, so it is no evidence of text.
_PLACEHOLDER = r"^[-–—.?*]+$"
_QUANTITY = (
    r"^[-+−(]?(?<before>[$€£¥₹] ?)?[-+−]?\d[\d.,' ]*?"
    r"(?<after>\s?[%$€£¥₹°\p{L}][\p{L}/²³.]{0,7})?\)?$"
)
_LOOKALIKES = {
    "numbers": ("numbers with units or signs", "Save plain numbers"),
    "dates": ("dates in an unclear spelling", "Write them as YYYY-MM-DD"),
}


class Survey:
    """Evidence about one column's spelling, gathered a piece at a time in bounded memory."""

    def __init__(self, column: str, trusted: list[Spelling], keep_digits: bool) -> None:
        self.column, self._trusted, self._keep_digits = column, trusted, keep_digits
        self.cells = self._placeholders = 0
        self._hits: Counter[Spelling] = Counter()
        self._first_miss: dict[Spelling, str] = {}
        self._first_clash: dict[frozenset[Spelling], str] = {}
        self._whole, self._long, self._overflows = True, False, False
        self._code_widths: set[int | None] = set()
        self._lookalikes: Counter[str] = Counter()
        self._first_lookalike: dict[str, str] = {}

    def add(self, piece: Piece) -> None:
        cells = without_absent(piece.rows[self.column].alias("").cast(pl.String))
        present = cells.is_not_null()
        if not present.any():
            return

        def first(rows: pl.Series) -> str:
            return piece.cell(self.column, rows.arg_true()[0])

        self.cells += cells.count()
        distinct = cells.drop_nulls().unique()
        hopeful = distinct.filter(distinct.str.contains(VALUE))
        opening, perfect = first(present), {}
        for spelling in SPELLINGS:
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
        if distinct.str.contains(_PLACEHOLDER).any():
            self._placeholders += int(cells.str.contains(_PLACEHOLDER).sum())
        if perfect or not distinct.str.contains(r"\d").any():
            return
        alike = {} if hopeful.is_empty() else {"numbers": _with_unit(cells)}
        alike["dates"] = cells.str.contains(dates.RESEMBLANCE)
        for kind, rows in alike.items():
            if rows.any():
                self._lookalikes[kind] += int(rows.sum())
                self._first_lookalike.setdefault(kind, first(rows))

    def _note_codes(self, distinct: pl.Series) -> None:
        self._whole = self._whole and distinct.str.contains(LONG_INTEGERS.shape).all()
        if self._whole:
            self._long |= (POINT.parse(distinct).abs() >= 2**53).any()
            self._overflows |= LONG_INTEGERS.parse(distinct).has_nulls()
        is_hex = distinct.str.contains("^[0-9a-fA-F]{6,}$").all()
        self._code_widths.update(distinct.str.len_bytes().unique() if is_hex else [None])

    def verdict(self, lenient: bool = False) -> Spelling:
        """If `lenient`, the spelling of most cells will do."""
        if not self.cells:
            return self._trusted[0]
        if self._whole and (self._overflows or self._keep_digits):
            return TEXT  # Identifiers: as floats, neighbours would merge.
        if self._whole and self._long:
            return LONG_INTEGERS
        fitting = [s for s in (*self._trusted, *SPELLINGS) if s not in self._first_miss]
        if fitting:
            if fitting[0] not in self._trusted:
                self._refuse_ambiguity(fitting)
            return fitting[0]
        # Hashes such as 68fd1e64 can look like numbers by chance.
        if len(self._code_widths) > 1 or None in self._code_widths:
            best = max((*self._trusted, *SPELLINGS), key=lambda spelling: self._hits[spelling])
            if lenient and 2 * self._hits[best] > self.cells and best != TRUTHS:
                return best
            self._refuse_near_miss(best)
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

    def _refuse_near_miss(self, best: Spelling) -> None:
        name = self.column if self.column.isidentifier() else f"`{self.column}`"
        otherwise = f"or write C({name}) if it is a category"
        if 2 * self._hits[best] > self.cells - self._placeholders and best != TRUTHS:
            raise ValueError(
                f"Column {self.column!r} is mostly {best.kind}, but {self._first_miss[best]}. "
                f"Correct or empty that cell, {otherwise}."
            )
        for kind, count in self._lookalikes.items():
            if 2 * (count + self._hits[best] * (best.kind == kind == "numbers")) > self.cells:
                finding, remedy = _LOOKALIKES[kind]
                raise ValueError(
                    f"Column {self.column!r} has {finding}: {self._first_lookalike[kind]}. "
                    f"{remedy}, {otherwise}."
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


def survey_columns(
    pieces: Iterable[Piece], columns: Iterable[str], trusted: list[Spelling], keep_digits: bool
) -> list[Survey]:
    surveys = [Survey(column, trusted, keep_digits) for column in columns]
    for piece in pieces:
        for each in surveys:
            each.add(piece)
    return surveys


def warn_of_near_twins(column: pl.Series) -> None:
    """Levels such as North and north are likely a slip, but only their author can say."""
    levels = column.alias("level").unique().drop_nulls()
    if len(levels) > _MOST_LEVELS:
        return
    seen: dict[str, str] = {}
    for level in sorted(levels):
        key = folded(unicodedata.normalize("NFKC", level)).removesuffix(".")
        if len(key) > 2 and seen.setdefault(key, level) != level:  # Codes such as Aa and aa differ.
            warnings.warn(
                f"Column {column.name!r} has both {seen[key]!r} and {level!r}, which count as "
                "two levels. If they mean the same, spell them alike.",
                stacklevel=caller_depth(),
            )
            return
