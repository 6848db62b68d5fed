"""One way to read named columns from frames and files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from gramian.io import cells
from gramian.io.column_types import ColumnTypes
from gramian.io.formats import open_file
from gramian.io.frames import Frame
from gramian.io.locate import expand, is_paths, naming, stamps
from gramian.io.names import NamedParts
from gramian.io.parts import BATCH_ROWS, FileOptions, Part, Piece
from gramian.io.survey import warn_of_near_twins

# A partition of a Parquet file, which is read at once, has at most this many values.
_PARTITION_VALUES = 12_000_000


class _LateChange(ValueError):
    """Later rows gave a column another type than earlier batches had."""


class Unsettled(ValueError):
    """A partition spells some columns in another way than the table's first rows do."""

    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


def open_table(
    data: Any,
    hints: Iterable[str] = (),
    *,
    encoding: str = "utf-8",
    text: Iterable[str] = (),
    keep_empty: bool = False,
    lenient: bool = False,
) -> Table:
    """Open a frame, a dict of columns, a path, a list of paths, a glob, or "-".

    `hints` are columns that must exist. They locate the header under a title, and
    `Table.columns` takes their letter case. `text` names columns whose text stays text.
    `keep_empty` keeps a row of empty cells between other rows, so that predictions line up.
    `lenient` gives a row of missing values for a ragged row or one with text among numbers.
    """
    hints = list(hints)
    if isinstance(data, Table):
        parts, paths, opened = data.source.parts, data.paths, data.opened
    elif is_paths(data):
        options, paths = FileOptions(hints, encoding, keep_empty, lenient), expand(data)
        opened, parts = stamps(paths), [open_file(path, options) for path in paths]
    else:
        parts, paths, opened = [Frame(data)], [], []
    table = Table(NamedParts(parts, hints), ColumnTypes(set(text), lenient), paths, opened)
    table.positions(hints)  # Refuses a name that is not there.
    return table


@dataclass
class Table:
    """Named columns: numbers, Boolean, Date or Datetime, String or Enum. Missing is null.

    Numbers from text are Float64, or Int64 where they are whole and too long for a float.
    """

    source: NamedParts
    types: ColumnTypes
    #: The files behind the table; none for a frame.
    paths: list[str] = field(default_factory=list)
    #: Their stamps when they were opened.
    opened: list[tuple[int, int]] = field(default_factory=list)
    #: A partition shares its types with others, and so may not change them.
    is_partition: bool = False

    @cached_property
    def columns(self) -> list[str]:
        renamed = {self.source.position(hint): hint for hint in self.source.hints}
        names = (renamed.get(j, name) for j, name in enumerate(self.source.first.header))
        return [name for name in dict.fromkeys(names) if name]

    @property
    def text(self) -> set[str]:
        return self.types.text

    @property
    def name(self) -> str:
        return self.source.first.name

    @property
    def start(self) -> int:
        """How many rows of its file precede this partition."""
        return self.source.first.start

    def read(self, names: Iterable[str]) -> pl.DataFrame:
        """The columns `names`, under those names."""
        names, rows = self.settle(names), None
        while rows is None:
            with suppress(_LateChange):  # Each column changes at most once.
                rows = pl.concat(self._frames(names, whole=True), rechunk=False)
        self.warn_of_twins(rows)
        return rows

    def warn_of_twins(self, rows: pl.DataFrame) -> None:
        """Warn of levels that are likely slips, given rows that show them all."""
        for name in () if self.source.first.declares_types else rows.columns:
            if self.types.spellings.get(name) == cells.TEXT:
                warn_of_near_twins(rows[name])

    def read_ahead(self, names: Iterable[str]) -> None:
        """Start on the first file, in another thread. Any table of the same parts can `read` it."""
        names = self.settle(names)
        columns = dict(zip(names, self.positions(names), strict=True))
        self.source.first.read_ahead(columns, self._floats(names))

    def batches(self, names: Iterable[str]) -> Iterator[pl.DataFrame]:
        """The rows of `read(names)` in order, in bounded memory, with the same types each time."""
        for frame in self._frames(self.settle(names), whole=False):
            yield from frame.iter_slices(BATCH_ROWS)

    def locate(self, row: int) -> str:
        """Where a row is, counting from 0, such as "a.csv, line 7". It reads the table again."""
        for piece in self._first_column():
            if row < piece.rows.height:
                return f"{piece.label} {piece.numbers[row]}"
            row -= piece.rows.height
        raise IndexError("The table has fewer rows than that.")

    def require_unchanged(self) -> None:
        """Rows that are read now must be those that were fitted."""
        if stamps(self.paths) != self.opened:
            files = self.name if len(self.paths) == 1 else "One of the files"
            raise ValueError(f"{files} has changed or gone since the fit. Fit again.")

    def require_aligned(self, values: Any, name: str) -> None:
        """`values` has an entry for each row, or is a list of one or two such columns."""
        for column in values[:2] if isinstance(values, list | tuple) else [values]:
            self.source.first.require_aligned(column, name)

    def positions(self, names: Iterable[str]) -> list[int]:
        return [self.source.position(name) for name in names]

    def estimate_rows(self) -> float:
        """Of the files; rows that are in memory already do not count."""
        total = 0.0
        for part in self.source.parts:
            with naming(part.name):
                total += part.estimate_rows()
        return total

    def settle(self, names: Iterable[str]) -> list[str]:
        """Work out the types of `names`. Returns them without repeats."""
        names = list(dict.fromkeys(names))
        self.types.settle(self.source, names)
        return names

    def learn_spellings(self, names: list[str]) -> None:
        self.types.survey(self.source, names)

    def with_text(self, text: Iterable[str], hints: Iterable[str]) -> Table:
        """The table with further columns in view, and the types that are settled so far."""
        table = open_table(self, [*self.source.hints, *hints], text={*self.text, *text})
        table.types.stored.update(self.types.stored)
        table.types.spellings.update(self.types.spellings)
        return table

    def split(self, names: list[str]) -> list[Table]:
        """Partitions that can be read apart, and give `names` the types that they have here."""
        self.settle(names)
        length = 1 << (_PARTITION_VALUES // max(len(names), 8)).bit_length() - 1
        runs: list[Part] = []
        for part in self.source.parts:
            with naming(part.name):
                runs += part.split(length)
        hints = self.source.hints
        return [Table(NamedParts([run], hints), self.types, is_partition=True) for run in runs]

    def _first_column(self) -> Iterator[Piece]:
        """Some column has to be read for the rows to be counted."""
        return self.source.pieces(self.columns[:1])

    def _frames(self, names: list[str], whole: bool) -> Iterator[pl.DataFrame]:
        if not names:
            yield from (pl.DataFrame(height=piece.rows.height) for piece in self._first_column())
            return
        started = False
        for piece in self.source.pieces(names, self._floats(names), whole):
            columns = self._convert(piece.rows)
            if misspelt := [name for name, column in columns.items() if column is None]:
                if self._reconsider(misspelt, piece, started) and not started:
                    yield from self._frames(names, whole)  # Since `_floats` has changed.
                    return
                rows = piece.rows
                if self.types.lenient:
                    rows = cells.without_misspelt(rows, self.types.spellings)
                columns = self._convert(rows)
            started = True
            yield pl.DataFrame(columns)
        if not started:
            yield pl.DataFrame(self._convert(pl.Series(name, []) for name in names))

    def _floats(self, names: list[str]) -> list[str]:
        return [name for name in names if self.types.spellings.get(name) == cells.POINT]

    def _convert(self, columns: Iterable[pl.Series]) -> dict[str, pl.Series | None]:
        untidy = any(part.declares_types for part in self.source.parts)
        return self.types.convert(list(columns), untidy)

    def _reconsider(self, misspelt: list[str], piece: Piece, started: bool) -> bool:
        """Judge columns by all their rows. Returns whether any had not been judged so."""
        if self.is_partition:
            raise Unsettled(
                f"Column {misspelt[0]!r} is written in another way in {self.name} than in the "
                "first rows. Write it one way throughout.",
                misspelt,
            )
        types, before = self.types, dict(self.types.spellings)
        unsure = [name for name in misspelt if not (types.lenient and name in types.surveyed)]
        self.learn_spellings(unsure)
        for name in unsure if started else ():
            if before[name].dtype != types.spellings[name].dtype:
                raise _LateChange(
                    f"Column {name!r} starts with {before[name].kind} but changes type after "
                    f"{piece.label} {piece.numbers[0]}. Write it one way throughout, or use "
                    f"C({name}) if it is a category."
                )
        return bool(unsure)
