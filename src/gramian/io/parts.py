"""What a table is made of: frames or files that give their rows a piece at a time."""

import unicodedata
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol

import polars as pl

SAMPLE_ROWS = 1000
# Missing in any column of a text file. "None" and "N/A" can be answers, so they stay levels.
MISSING = ["", "NA", "NaN", "#N/A"]
_PADDING = " \t\r\n\0\xa0"


class FileOptions(NamedTuple):
    hints: Collection[str]
    encoding: str
    keep_empty: bool
    lenient: bool = False


class Piece(NamedTuple):
    """Some rows, and where each came from."""

    rows: pl.DataFrame
    label: str  # Such as "sales.csv, line".
    numbers: Sequence[int]

    def cell(self, column: str, row: int) -> str:
        return f"{self.label} {self.numbers[row]} holds {self.rows[column][row][:60]!r}"


class Part(Protocol):
    name: str
    header: list[str]  # May hold repeats, and "" for a column without a name.
    declares_types: bool
    separator: str | None

    def dtype(self, position: int) -> pl.DataType:
        """The type in which a column is stored."""

    def estimate_rows(self) -> float:
        """About how many rows there are, or 0 if they are in memory already."""

    def sample(self, columns: dict[str, int]) -> Piece:
        """The first rows. `columns` gives each wanted name's position in the header."""

    def pieces(
        self, columns: dict[str, int], floats: Collection[str] = ()
    ) -> Iterator[Piece | pl.LazyFrame]:
        """All rows, in order. Text columns in `floats` may come already parsed."""


def folded(name: str) -> str:
    """What is left of a column's name when letter case and padding do not count."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def tidy_levels(column: pl.Series) -> pl.Series:
    """A frame's text with the padding and accents that `tidy` gives a file's."""
    if isinstance(column.dtype, pl.Enum):
        levels = tidy_levels(column.dtype.categories)
        merged = pl.Enum(levels.unique(maintain_order=True))
        return levels.cast(merged).gather(column.to_physical()).alias(column.name)
    if column.dtype != pl.String:
        return column
    column = column.str.strip_chars(_PADDING)
    is_ascii = column.str.len_bytes().sum() == column.str.len_chars().sum()
    return column if is_ascii else column.str.normalize("NFC")


def tidy(cells: pl.DataFrame) -> pl.DataFrame:
    """Text without padding, with one form of each accent, and with null for what is missing."""
    text = pl.col(pl.String)
    cells = cells.with_columns(text.str.strip_chars(_PADDING).str.normalize("NFC"))
    return cells.with_columns(pl.when(~text.is_in(MISSING)).then(text))
