"""One way to read named columns from frames and files."""

import copy
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from gramian.io import cells
from gramian.io.cells import Spelling
from gramian.io.locate import expand, is_paths, naming, open_file
from gramian.io.names import Names
from gramian.io.parts import FileOptions, Part, Piece, tidy_levels
from gramian.io.survey import Survey, survey_columns, warn_of_near_twins
from gramian.io.typed import Frame, ParquetFile

BATCH_ROWS = 1 << 17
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
) -> "Table":
    """Open a frame, a dict of columns, a path, a list of paths, a glob, or "-".

    `hints` are columns that must exist. They locate the header under a title, and
    `Table.columns` takes their letter case. `text` names columns whose text stays text.
    `keep_empty` keeps a row of empty cells between other rows, so that predictions line up.
    `lenient` gives a row of missing values for a ragged row or one with text among numbers.
    """
    hints = list(hints)
    if isinstance(data, Table):
        return Table(data._parts, hints, text, data.paths, lenient)
    if not is_paths(data):
        return Table([Frame(data)], hints, text, [], lenient)
    paths = expand(data)
    options = FileOptions(hints, encoding, keep_empty, lenient)
    return Table([open_file(path, options) for path in paths], hints, text, paths, lenient)


class Table:
    """Named columns: numbers, Boolean, Date or Datetime, String or Enum. Missing is null.

    Numbers from text are Float64, or Int64 where they are whole and too long for a float.
    """

    def __init__(
        self,
        parts: Sequence[Part],
        hints: Sequence[str],
        text: Iterable[str],
        paths: list[str],
        lenient: bool = False,
    ) -> None:
        self.paths = paths  # The files behind the table; none for a frame.
        self._parts, self._hints, self.text = parts, hints, set(text)
        self._is_partition, self._lenient = False, lenient
        self._surveyed: set[str] = set()  # The columns whose every row has been looked at.
        self._headers = [Names(part, hints) for part in parts]
        first = self._headers[0]
        for header in self._headers[1:]:
            header.require_same(first)
        renamed = {first.position(hint): hint for hint in hints}
        names = (renamed.get(j, name) for j, name in enumerate(parts[0].header))
        self.columns = [name for name in dict.fromkeys(names) if name]
        self._dtypes: dict[str, pl.DataType] = {}
        self._spellings: dict[str, Spelling] = {}
        self._trusted: list[Spelling] = []
        self._presumed_text: set[str] = set()  # On the evidence of the first rows alone.

    def read(self, names: Iterable[str]) -> pl.DataFrame:
        """The columns `names`, under those names."""
        names = self._prepare(names)
        rows = None
        while rows is None:
            with suppress(_LateChange):  # Each column changes at most once.
                rows = pl.concat(self._frames(names, whole=True), rechunk=False)
        if not self._parts[0].declares_types:
            for name in names:
                if self._spellings.get(name) == cells.TEXT:
                    warn_of_near_twins(rows[name])
        return rows

    def batches(self, names: Iterable[str]) -> Iterator[pl.DataFrame]:
        """The rows of `read(names)` in order, in bounded memory, with the same types each time."""
        for frame in self._frames(self._prepare(names), whole=self._is_partition):
            yield from frame.iter_slices(BATCH_ROWS)

    @property
    def name(self) -> str:
        return self._parts[0].name

    @property
    def start(self) -> int:
        """How many rows of its file precede this partition."""
        return getattr(self._parts[0], "start", 0)

    def locate(self, row: int) -> str:
        """Where a row is, counting from 0, such as "a.csv, line 7". It reads the table again."""
        for piece in self._pieces(self.columns[:1]):
            if row < piece.rows.height:
                return f"{piece.label} {piece.numbers[row]}"
            row -= piece.rows.height
        raise IndexError("The table has fewer rows than that.")

    def positions(self, names: Iterable[str]) -> list[int]:
        return list(self._headers[0].positions(names).values())

    def estimate_rows(self) -> float:
        """Of the files; rows that are in memory already do not count."""
        total = 0.0
        for part in self._parts:
            with naming(part.name):
                total += part.estimate_rows()
        return total

    def with_text(self, text: Iterable[str], hints: Iterable[str]) -> "Table":
        """The table with further columns in view, and the types that are settled so far."""
        table = Table(self._parts, [*self._hints, *hints], {*self.text, *text}, self.paths)
        table._dtypes, table._spellings = dict(self._dtypes), dict(self._spellings)
        return table

    def split(self, names: list[str]) -> list["Table"]:
        """Partitions that can be read apart, and give `names` the types that they have here."""
        model = self.settled(names)
        parts: list[Part] = []
        length = 1 << (_PARTITION_VALUES // max(len(names), 8)).bit_length() - 1
        for part in self._parts:
            with naming(part.name):
                parts += list(part.slices(length)) if isinstance(part, ParquetFile) else [part]
        return [model._with_part(part) for part in parts]

    def settled(self, names: list[str]) -> "Table":
        """The types of `names`, without any rows."""
        self._prepare(names)
        model = copy.copy(self)
        model._parts, model._headers, model.paths, model._is_partition = [], [], [], True
        return model

    def holding(self, part: Part, names: list[str]) -> "Table":
        """A settled table's partition, from rows that it has not seen."""
        table = self._with_part(part)
        for name, position in table._headers[0].positions(names).items():
            found, dtype = part.dtype(position), self._dtypes[name]
            if found not in (dtype, pl.Null) and not (found.is_numeric() and dtype == pl.Float64):
                raise ValueError(
                    f"Column {name!r} has the type {found} in {part.name}, but {dtype} in the "
                    "first rows. Give it one type."
                )
        return table

    def _with_part(self, part: Part) -> "Table":
        table = copy.copy(self)
        table._parts, table._headers = [part], [Names(part, self._hints)]
        return table

    def _prepare(self, names: Iterable[str]) -> list[str]:
        """Settle the types of `names`, and drop repeats."""
        names = list(dict.fromkeys(names))
        new = [name for name in names if name not in self._dtypes]
        dtypes = {name: self._common_type(name) for name in new}
        unknown = [name for name in new if dtypes[name] == pl.String and name not in self.text]
        if unknown:
            self._guess_spellings(unknown)
        self._dtypes.update(dtypes)
        return names

    def _common_type(self, name: str) -> pl.DataType:
        found = {h.part.dtype(h.position(name)): h.part.name for h in reversed(self._headers)}
        found.pop(pl.Null(), None)
        kinds = {_kind(dtype, name): file for dtype, file in found.items()}
        if len(kinds) > 1:
            conflict = " but ".join(f"{kind} in {file}" for kind, file in reversed(kinds.items()))
            raise ValueError(f"Column {name!r} holds {conflict}. Save it with one type.")
        if len(found) == 1 and not isinstance(dtype := next(iter(found)), pl.Decimal):
            return dtype
        widest = {"text": pl.Categorical(), "dates": pl.Datetime("us"), "numbers": pl.Float64()}
        if found and all(dtype.is_integer() for dtype in found):
            return pl.Int64()
        return widest[next(iter(kinds), "text" if name in self.text else "numbers")]

    def _guess_spellings(self, names: list[str]) -> None:
        """Judge by the first rows, and by all of them where the first leave a doubt."""
        sample = self._sample(names)
        self._trusted = self._trusted or cells.trusted_numbers(
            sample.rows, self._parts[0].separator
        )
        if self._trusted[0] == cells.POINT and not self._parts[0].declares_types:
            self._spellings |= dict.fromkeys(cells.plain_numbers(sample.rows, names), cells.POINT)
        doubtful = []
        for survey in self._survey([sample], [n for n in names if n not in self._spellings]):
            name = survey.column
            with suppress(ValueError):
                self._spellings[name] = survey.verdict()
            if name not in self._spellings or not survey.cells:
                doubtful.append(name)
            elif self._spellings[name] == cells.TEXT and not cells.looks_like_values(
                sample.rows[name]
            ):
                self._presumed_text.add(name)
        self.learn_spellings(doubtful)

    def _sample(self, names: list[str]) -> Piece:
        for header in self._headers:
            columns = header.positions(names)
            if not header.part.declares_types:  # Other columns show the decimal mark too.
                others = set(range(len(header.part.header))) - set(columns.values())
                columns |= {f"\0{j}": j for j in sorted(others)[:100]}
            with naming(header.part.name):
                sample = header.part.sample(columns)
            if sample.rows.height:
                break
        return sample

    def _survey(self, pieces: Iterable[Piece], names: list[str]) -> list[Survey]:
        return survey_columns(pieces, names, self._trusted, self._parts[0].declares_types)

    def learn_spellings(self, names: list[str]) -> None:
        if names:
            surveys = self._survey(self._pieces(names), names)
            self._spellings |= {survey.column: survey.verdict(self._lenient) for survey in surveys}
            self._surveyed |= set(names)
            self._presumed_text -= set(names)

    def _pieces(
        self, names: list[str], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        for header in self._headers:
            with naming(header.part.name):
                for piece in header.part.pieces(header.positions(names), floats):
                    if isinstance(piece, Piece):
                        yield piece
                        continue
                    start = 1
                    for rows in (
                        [piece.collect()] if whole else piece.collect_batches(chunk_size=BATCH_ROWS)
                    ):
                        numbers = range(start, start := start + rows.height)
                        yield Piece(rows, f"{header.part.name}, row", numbers)

    def _frames(self, names: list[str], whole: bool) -> Iterator[pl.DataFrame]:
        if not names:  # Some column has to be read for the rows to be counted.
            yield from (pl.DataFrame(height=p.rows.height) for p in self._pieces(self.columns[:1]))
            return
        floats = [name for name in names if self._spellings.get(name) == cells.POINT]
        started = False
        for piece in self._pieces(names, floats, whole):
            columns = {column.name: self._convert(column) for column in piece.rows}
            if failed := [name for name, column in columns.items() if column is None]:
                if self._is_partition:
                    raise Unsettled(
                        f"Column {failed[0]!r} is written in another way in {self.name} than in "
                        "the first rows. Write it one way throughout.",
                        failed,
                    )
                before = {name: self._spellings[name] for name in failed}
                unsure = [n for n in failed if not (self._lenient and n in self._surveyed)]
                self.learn_spellings(unsure)
                if unsure and not started:  # Begin again, since `floats` is out of date.
                    yield from self._frames(names, whole)
                    return
                for name, old in before.items():
                    if old.dtype != self._spellings[name].dtype:
                        raise _LateChange(
                            f"Column {name!r} starts with {old.kind} but changes type after "
                            f"{piece.label} {piece.numbers[0]}. Write it one way throughout, or "
                            f"use C({name}) if it is a category."
                        )
                rows = piece.rows
                if self._lenient:
                    rows = cells.without_misspelt(rows, self._spellings)
                columns = {column.name: self._convert(column) for column in rows}
            started = True
            yield pl.DataFrame(columns)
        if not started:
            yield pl.DataFrame({name: self._convert(pl.Series(name, [])) for name in names})

    def _convert(self, column: pl.Series) -> pl.Series | None:
        """The column in its final type, or None if it is not spelt as expected."""
        name, column = column.name, column.alias("")  # Polars takes a name such as * for a pattern.
        if name in self._presumed_text and cells.looks_like_values(column):
            return None
        dtype = self._dtypes[name]
        dtype = pl.String() if dtype == pl.Categorical else dtype
        spelling = self._spellings.get(name, cells.TEXT)
        if spelling == cells.TEXT or column.dtype != spelling.dtype:
            column = column.cast(dtype)
        if spelling == cells.TEXT and any(part.declares_types for part in self._parts):
            column = tidy_levels(column)
        values = cells.convert(column, spelling)
        if values is not None and values.dtype.is_float() and values.is_nan().any():
            return values.fill_nan(None)
        return values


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
