"""A sheet of a workbook, as the text that a CSV export would hold, with every digit."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from gramian.io.header import FOOT_ROWS, HEAD_ROWS, find_header, find_totals, totals_error
from gramian.io.parts import FileOptions, Part, Piece, tidy


class Workbook(Part):
    """The first sheet whose header has the most of the hints."""

    spells_numbers = True

    def __init__(self, path: Path, name: str, options: FileOptions) -> None:
        try:
            import fastexcel
        except ImportError:
            raise ValueError(f"To read {name}, run: pip install 'gramian[excel]'") from None
        self.name = name
        try:
            book = fastexcel.read_excel(path.read_bytes())
            heads = [_text(_load(book, sheet, "string", HEAD_ROWS)) for sheet in book.sheet_names]
            found = [find_header(head, options.hints) for head in heads]
            best = max(range(len(found)), key=lambda sheet: found[sheet][0][:1])
            cells, numbers = (_load(book, best, dtype) for dtype in ("string", "float"))
        except fastexcel.FastExcelError as error:
            reason = str(error).splitlines()[0]
            raise ValueError(f"{name} is damaged or is not a workbook: {reason}.") from None
        if not found[best][0]:
            raise ValueError(f"{name} is empty. It needs a header and some rows.")
        start = found[best][1]
        self.header = [cell.strip() for cell in heads[best][start]]
        cells = pl.DataFrame(map(_with_all_digits, cells, numbers, strict=True))[start + 1 :]
        if spans := [j for j, column in enumerate(cells) if _looks_like_spans(column)]:
            durations = _load(book, best, "duration")[start + 1 :]
            cells = cells.with_columns(_in_days(cells[:, j], durations[:, j]) for j in spans)
        filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
        if options.keep_empty:
            filled = filled.fill_null(False).cum_max(reverse=True)
        self._cells = cells.filter(filled)
        self._numbers = (filled.arg_true() + start + 2).to_list()
        if totals := find_totals(_text(self._cells.tail(FOOT_ROWS))):
            label, index = totals
            if sum((column == label).sum() for column in self._cells) == 1:
                raise totals_error(f"{name}, row {self._numbers[-FOOT_ROWS:][index]}", label)

    def sample(self, columns: dict[str, int]) -> Piece:
        return next(self.pieces(columns))  # All rows are at hand, and they leave the least doubt.

    def pieces(
        self, columns: dict[str, int], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        rows = pl.DataFrame({name: self._cells.to_series(j) for name, j in columns.items()})
        yield Piece(tidy(rows), f"{self.name}, row", self._numbers)


def _load(book: Any, sheet: int | str, dtype: str, rows: int | None = None) -> pl.DataFrame:
    loaded = book.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)
    return pl.DataFrame(loaded) if loaded.width else pl.DataFrame()


def _text(cells: pl.DataFrame) -> list[tuple[str, ...]]:
    return cells.fill_null("").rows()


def _looks_like_spans(text: pl.Series) -> bool:
    """The reader spells durations and times of day as dates just after Excel's day 0."""
    dates = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    return len(dates) > 0 and dates.str.contains("^(1899|190[0-2])").all()


def _in_days(text: pl.Series, durations: pl.Series) -> pl.Series:
    days = (durations.dt.total_milliseconds() / 86_400_000).cast(pl.String)
    return days.zip_with(days.is_not_null(), text).alias(text.name)


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The reader rounds a number when it makes text of it."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
