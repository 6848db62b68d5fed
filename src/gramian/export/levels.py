"""How an exported model recognises a category's levels: as text, or as numbers."""

import datetime
from collections.abc import Sequence

import numpy as np

from gramian.formula.columns import Kind
from gramian.formula.design import Design, Input
from gramian.formula.tree import Column
from gramian.formula.variables import Category, argument

_EPOCH, _DAY = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC), datetime.timedelta(days=1)
# Beyond this, two whole numbers can be the same double.
_LARGEST_EXACT = 2**53


def text_inputs(design: Design) -> set[str]:
    """The columns that are read as text: text itself, and codes too long for a double."""
    names = {given.name for given in design.inputs if given.kind == "text"}
    for variable in design.variables:
        column = argument(variable.expression)
        if isinstance(variable, Category) and isinstance(column, Column):
            digits = [level.removeprefix("-") for level in variable.levels]
            if all(map(str.isdecimal, digits)) and max(map(float, digits)) >= _LARGEST_EXACT:
                names.add(column.name)
    return names


def codes_by_number(levels: Sequence[str], kind: Kind) -> dict[float, int]:
    """Each level's position, by the numbers that stand for it."""
    codes = {_number_of(level, kind): code for code, level in enumerate(levels)}
    # The level 0.1 arrives from a column of single precision as 0.10000000149.
    with np.errstate(over="ignore"):
        singles = {number: np.float32(number) for number in codes}
    return {float(s): codes[n] for n, s in singles.items() if float(str(s)) == n} | codes


def stand_in(given: Input) -> float | None:
    """The number that replaces a missing value, if one does."""
    return _number_of(given.fill, given.kind) if isinstance(given.fill, str) else given.fill


def _number_of(level: str, kind: Kind) -> float:
    if kind == "time":
        moment = datetime.datetime.fromisoformat(level)
        return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / _DAY
    try:
        return float({"TRUE": 1, "FALSE": 0}.get(level, level))
    except ValueError:
        raise ValueError(
            f"The level {level!r} cannot be exported. Convert its column to text, and fit again."
        ) from None
