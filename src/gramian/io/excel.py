"""A sheet of a workbook, as the text that a CSV export would hold, with every digit."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from gramian.io.header import HEAD_ROWS, find_header, totals_error, totals_label
from gramian.io.parts import FileOptions, Part, Piece, tidy


class Workbook(Part):
    """The first sheet whose header has the most of the hints."""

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
        cells = pl.DataFrame(map(_with_all_digits, cells, numbers))[start + 1 :]
        filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
        if options.keep_empty:
            filled = filled.fill_null(False).cum_max(reverse=True)
        self._cells = cells.filter(filled)
        self._numbers = (filled.arg_true() + start + 2).to_list()
        for last in _text(self._cells.tail(1)):
            label = totals_label(last)
            if label and sum((column == label).sum() for column in self._cells) == 1:
                raise totals_error(f"{name}, row {self._numbers[-1]}", label)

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


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The reader rounds a number when it makes text of it."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
