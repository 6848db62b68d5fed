"""What a table is made of: frames or files that give their rows a piece at a time."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

SAMPLE_ROWS = 1000
BATCH_ROWS = 1 << 17
# Missing in any column of a text file. "None" and "N/A" can be answers, so they stay levels.
MISSING = ["", "NA", "NaN", "#N/A"]
_PADDING = " \t\r\n\0\xa0"


class FileOptions(NamedTuple):
    hints: Collection[str]
    encoding: str
    keep_empty: bool
    lenient: bool


class Piece(NamedTuple):
    """Some rows, and where each came from."""

    rows: pl.DataFrame
    label: str  # Such as "sales.csv, line".
    numbers: Sequence[int]

    def head(self, count: int) -> Piece:
        return self._replace(rows=self.rows.head(count))

    def cell(self, column: str, row: int) -> str:
        return f"{self.label} {self.numbers[row]} holds {self.rows[column][row][:60]!r}"


class Part(ABC):
    name: str
    #: May hold repeats, and "" for a column without a name.
    header: list[str]
    #: False if every cell is text, whatever it spells. Such a part gives its text `tidy`.
    declares_types = False
    separator: str | None = None
    #: Whether it spells its own numbers, with a point, whichever mark its author's text has.
    spells_numbers = False
    #: How many rows of its file precede this part.
    start = 0

    @abstractmethod
    def pieces(
        self, columns: dict[str, int], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        """All rows, in order. `columns` gives each wanted name's position in the header.

        Text columns in `floats` may come already parsed. If `whole`, a piece may be of any size.
        """

    def sample(self, columns: dict[str, int]) -> Piece:
        """The first rows."""
        return next(self.pieces(columns)).head(SAMPLE_ROWS)

    def read_ahead(self, columns: dict[str, int], floats: Collection[str]) -> None:  # noqa: B027
        """A hint that these `pieces` will soon be asked for, whole."""

    def dtype(self, position: int) -> pl.DataType:
        """The type in which a column is stored."""
        return pl.String()

    def require_aligned(self, values: Any, name: str) -> None:  # noqa: B027
        """Refuse values for each row that say that they are in another order."""

    def estimate_rows(self) -> float:
        """About how many rows there are, or 0 if they are in memory already."""
        return 0

    def split(self, length: int) -> Iterator[Part]:
        """Runs of at most `length` rows that can be read apart, if the format has such."""
        yield self


def without_index(names: list[str]) -> list[str]:
    """A pandas index without a name stays without one, whatever Arrow calls it."""
    return ["" if re.fullmatch(r"__index_level_\d+__", name) else name for name in names]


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
