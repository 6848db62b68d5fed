"""A frame's columns as numbers or as labels, whatever their storage."""

import datetime
from functools import reduce
from operator import or_
from typing import Any, Literal

import numpy as np
import polars as pl

from gramian.arrays import Floats
from gramian.formula.tree import Expression, evaluate

type Kind = Literal["number", "boolean", "time", "text"]
_PER_DAY = {"ms": 864e5, "us": 864e8, "ns": 864e11}
_POINTS = ".,"


def kind_of(column: pl.Series) -> Kind:
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Null):
        return "number"
    if dtype == pl.Boolean:
        return "boolean"
    if dtype in (pl.Date, pl.Datetime):
        return "time"
    if dtype in (pl.String, pl.Enum, pl.Categorical):
        return "text"
    raise ValueError(f"Column {column.name!r} has type {dtype}. Convert it to numbers or text.")


def numbers(column: pl.Series) -> Floats:
    """The values, with NaN for missing ones. Time counts in days, since 1970 for a date."""
    if column.dtype == pl.Float64:
        return column.to_numpy()
    if kind_of(column) == "text":
        text = column.cast(pl.String)
        column = text.cast(pl.Float64, strict=False)
        if column.null_count() > text.null_count():
            example = text.filter(column.is_null()).drop_nulls()[0]
            raise ValueError(
                f"Column {column.name!r} is used as a number, but holds text such as {example!r}."
            )
    if isinstance(column.dtype, pl.Datetime | pl.Duration):
        return numbers(column.to_physical()) / _PER_DAY[column.dtype.time_unit]
    return (column.to_physical() if column.dtype == pl.Date else column).cast(pl.Float64).to_numpy()


def compute(expression: Expression, frame: pl.DataFrame) -> Floats:
    """The value of arithmetic on each row."""
    values = evaluate(expression, lambda name: numbers(frame.get_column(name)))
    return values if np.ndim(values) else np.full(len(frame), values)


def label(value: Any) -> str:
    """The name of a level. Equal values have the same name in every type: 2 and 2.0 are "2"."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def distinct(column: pl.Series) -> tuple[pl.Series, list[str]]:
    """The values that occur, in declared order or else sorted, and their labels."""
    values = column.unique().drop_nulls().sort()
    # Widening a float32 directly would turn 0.1 into 0.10000000149.
    shown = values.cast(pl.String).cast(pl.Float64) if values.dtype == pl.Float32 else values
    return values, [label(value) for value in shown.to_list()]


def as_whole(column: pl.Series) -> pl.Series:
    """As text, with "2" for "2.0": pandas writes that once a column has a missing value."""
    return column.cast(pl.String).str.replace(rf"^(-?\d+)[{_POINTS}]0$", "$1")


def as_wholes(texts: list[pl.Series]) -> list[pl.Series]:
    """`as_whole` is slow, so one look at all the columns picks those that it might change."""
    frame = pl.DataFrame({str(k): text for k, text in enumerate(texts)})
    found = frame.select(reduce(or_, (pl.all().str.ends_with(f"{p}0") for p in _POINTS)).any())
    return [as_whole(text) if ends[0] else text for text, ends in zip(texts, found, strict=True)]


def keeps_levels(text: pl.Series, values: pl.Series) -> bool:
    """Whether reading text as values loses no level, as it would with "1.1" and "1.10"."""
    if text.dtype == values.dtype:
        return True
    written, found = as_whole(text.unique().drop_nulls()).unique(), values.unique().drop_nulls()
    count = (written.str.to_lowercase() != "nan").sum()
    return len(found) == count and (not found.dtype.is_float() or found.is_finite().all())


def may_be_values(column: pl.Series) -> bool:
    """Whether text might be numbers, dates or truth values in some spelling."""
    pattern = r"(?i)^[-+\d]|^true$|^false$"
    return column.dtype == pl.String and column.unique().str.contains(pattern).all()


def restore_numbers(column: pl.Series) -> pl.Series:
    """Text that is all numbers, as those numbers, so that level 2 comes before level 10."""
    if column.dtype == pl.String:
        for dtype in (pl.Int128, pl.Float64):
            converted = column.cast(dtype, strict=False)
            if converted.null_count() == column.null_count():
                return converted if dtype is pl.Int128 else converted.fill_nan(None)
    return column
