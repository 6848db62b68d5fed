"""The levels of a data frame's categorical columns."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gramian.arrays import Array

_SAMPLE = 1000


class Factorized(NamedTuple):
    """`levels[codes[i]]` is row i's value. Levels are in their declared order, or else sorted."""

    levels: list[Any]
    codes: Array


def is_category(column: nw.Series[Any]) -> bool:
    """Declared categories and text are. Numbers written as text are not, but for codes like 007."""
    if column.dtype in (nw.Categorical, nw.Enum):
        return True
    if column.dtype != nw.String:
        return False
    sample = column.drop_nulls().gather_every(len(column) // _SAMPLE + 1).to_list()
    if 2 * sum(map(_is_number, sample)) <= len(sample):
        return True
    if column.str.contains(r"^0\d").any():
        return True
    for row, text in enumerate(column.fill_null("0").to_list()):
        if not _is_number(text):
            raise ValueError(
                f"Column {column.name!r} is mostly numbers, but row {row} is {text!r}. Correct "
                "that value, or make the column categorical."
            )
    return False


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def factorize(column: nw.Series[Any]) -> Factorized:
    """The levels that occur in a column, and its codes. Missing values are an error."""
    if column.null_count():
        row = int(column.is_null().arg_true()[0])
        raise ValueError(
            f"Column {column.name!r} has a missing value (NaN), first in row {row}. Drop such "
            "rows, or fill them with a level of their own."
        )
    native = column.to_native()
    if column.implementation.is_pandas():
        declared = native.astype("category").array
        codes, levels = declared.codes, declared.categories.tolist()
    else:
        series = column.to_polars()
        values = series.unique()
        if column.dtype == nw.Categorical:
            series, values = series.to_physical(), values[values.cast(str).arg_sort()]
            keys = values.to_physical()
        else:
            keys = values = values.sort()
        codes, levels = (
            series.replace_strict(keys, np.arange(len(keys))).to_numpy(),
            values.to_list(),
        )
    used = np.bincount(codes, minlength=len(levels)) > 0
    if used.all():
        return Factorized(levels, codes)
    return Factorized([levels[k] for k in np.flatnonzero(used)], (np.cumsum(used) - 1)[codes])
