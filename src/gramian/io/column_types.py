"""One type for each column of a table, whichever part or batch its cells come from."""

import math
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from gramian.io import cells
from gramian.io.cells import TEXT, Spelling
from gramian.io.names import NamedParts
from gramian.io.parts import tidy_levels
from gramian.io.survey import survey_columns


@dataclass
class ColumnTypes:
    """What is known so far. It holds no rows, so it can go to other processes."""

    #: The columns whose text stays text.
    text: set[str]
    #: Whether the spelling of most cells will do.
    lenient: bool = False
    #: A type that holds a column's cells in all parts. Categorical is text that is never parsed.
    stored: dict[str, pl.DataType] = field(default_factory=dict)
    #: What the cells of a String column spell.
    spellings: dict[str, Spelling] = field(default_factory=dict)
    #: The columns whose every row has been looked at.
    surveyed: set[str] = field(default_factory=set)
    #: Text on the evidence of the first rows alone.
    presumed_text: set[str] = field(default_factory=set)
    #: Known to lack no value, so that later passes need not look for NaN.
    complete: set[str] = field(default_factory=set)
    #: The spellings that settle a doubtful 1,234.
    trusted: list[Spelling] = field(default_factory=list)

    def settle(self, parts: NamedParts, names: list[str]) -> None:
        """Judge by the first rows, and by all of them where the first leave a doubt."""
        stored = {name: self._common_type(parts, name) for name in names if name not in self.stored}
        if unknown := [n for n in stored if stored[n] == pl.String and n not in self.text]:
            self.survey(parts, self._guess(parts, unknown))
        self.stored.update(stored)

    def survey(self, parts: NamedParts, names: list[str]) -> None:
        """Judge by all rows."""
        if names:
            surveys = survey_columns(
                parts.pieces(names), names, self.trusted, parts.first.declares_types
            )
            self.spellings |= {each.column: each.verdict(self.lenient) for each in surveys}
            self.surveyed |= set(names)
            self.presumed_text -= set(names)

    def convert(self, columns: list[pl.Series], untidy: bool) -> dict[str, pl.Series | None]:
        """Each column in its final type, or None if it is not spelt as expected."""
        changed = cells.like_values([c for c in columns if c.name in self.presumed_text])
        return {c.name: None if c.name in changed else self._convert(c, untidy) for c in columns}

    def _convert(self, column: pl.Series, untidy: bool) -> pl.Series | None:
        name, column = column.name, column.alias("")  # Polars takes a name such as * for a pattern.
        stored = pl.String() if self.stored[name] == pl.Categorical else self.stored[name]
        spelling = self.spellings.get(name, TEXT)
        if spelling == TEXT or column.dtype != spelling.dtype:
            column = column.cast(stored)
        if spelling == TEXT and untidy:
            column = tidy_levels(column)
        values = cells.convert(column, spelling)
        if values is None or name in self.complete or not values.dtype.is_float():
            return values
        return values.fill_nan(None) if math.isnan(values.sum()) else values

    def _guess(self, parts: NamedParts, names: list[str]) -> list[str]:
        """Judge by the first rows. Returns the columns that they leave in doubt."""
        sample, doubtful = parts.sample(names), []
        if parts.first.spells_numbers:
            self.trusted = [cells.POINT]
        self.trusted = self.trusted or cells.trusted_numbers(sample.rows, parts.first.separator)
        if self.trusted[0] == cells.POINT and not parts.first.declares_types:
            self.spellings |= dict.fromkeys(cells.plain_numbers(sample.rows, names), cells.POINT)
        rest = [name for name in names if name not in self.spellings]
        like_values = cells.like_values([sample.rows[name] for name in rest])
        for survey in survey_columns([sample], rest, self.trusted, parts.first.declares_types):
            name = survey.column
            with suppress(ValueError):
                self.spellings[name] = survey.verdict()
            if name not in self.spellings or not survey.cells:
                doubtful.append(name)
            elif self.spellings[name] == TEXT and name not in like_values:
                self.presumed_text.add(name)
        return doubtful

    def _common_type(self, parts: NamedParts, name: str) -> pl.DataType:
        found = parts.dtypes(name)
        kinds: dict[str, str] = {}
        for dtype, file in found.items():
            kinds.setdefault(_kind(dtype, name), file)
        if len(kinds) > 1:
            conflict = " but ".join(f"{kind} in {file}" for kind, file in kinds.items())
            if len({part.declares_types for part in parts.parts}) > 1:
                raise ValueError("The files mix Parquet with CSV or Excel. Save all in one format.")
            raise ValueError(
                f"Column {name!r} is stored as {conflict}. Save it with one type, even in a file "
                "where it is empty."
            )
        if len(found) == 1 and not isinstance(dtype := next(iter(found)), pl.Decimal):
            return dtype
        if found and all(dtype.is_integer() for dtype in found):
            return pl.Int64()
        widest = {"text": pl.Categorical(), "dates": pl.Datetime("us"), "numbers": pl.Float64()}
        return widest[next(iter(kinds), "text" if name in self.text else "numbers")]


def _kind(dtype: pl.DataType, name: str) -> str:
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration):
        return "numbers"
    if dtype in (pl.Date, pl.Datetime):
        return "dates"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    raise ValueError(
        f"Column {name!r} has the type {dtype}. Convert it to numbers, dates or text, or leave "
        "it out."
    )
