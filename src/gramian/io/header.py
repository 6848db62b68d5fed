"""Telling a sheet's header and its totals from its data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from gramian.io.parts import folded

HEAD_ROWS, FOOT_ROWS = 100, 30

_NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d\s*")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)


def find_header(
    rows: Sequence[Sequence[str]], hints: Collection[str]
) -> tuple[tuple[int, ...], int]:
    """How well the likeliest header fits, for comparing separators or sheets, and its index."""
    wanted = {folded(hint) for hint in hints}
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widths = Counter(len(row) for row, count in zip(rows, filled, strict=True) if count)
    usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
    best: tuple[tuple[int, ...], int] = ((), 0)
    in_table = False
    for index, row in enumerate(rows):
        if not filled[index]:
            continue
        matches = len(wanted.intersection(map(folded, row)))
        # One cell that happens to spell a column's name does not make a header of data.
        is_data = in_table and matches < 2 and any(map(_NUMBER.fullmatch, row))
        aligned = len(row) == usual_width or (len(row) > 1 and usual_width > 1)
        full = aligned and 2 * filled[index] > max(filled)
        if not is_data:
            has_words = not all(map(_NUMBER.fullmatch, row))
            best = max(best, ((matches, has_words, full, len(row) > 1, -index, len(row)), index))
        elif full and len(row) > 2:  # Two cells may still be a title's "Rows,30".
            break
        in_table = full and len(row) > 1
    return best


def find_totals(last_rows: Sequence[Sequence[str]]) -> tuple[str, int] | None:
    """The word, such as "Total", and the index of a row of totals with only notes below it."""
    for index in reversed(range(len(last_rows))):
        filled = [cell.strip() for cell in last_rows[index] if cell.strip()]
        if filled and _TOTAL.fullmatch(filled[0]):
            return filled[0], index
        if len(filled) > 1:
            break
    return None


def totals_error(place: str, label: str) -> ValueError:
    return ValueError(f"{place} starts with {label!r}: it is a row of totals, not data. Delete it.")
