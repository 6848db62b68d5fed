"""How an exported model recognises a category's levels: as text, or as numbers."""

import datetime

from gramian.formula.columns import Kind
from gramian.formula.design import Design, Input
from gramian.formula.tree import Column
from gramian.formula.variables import Category, argument

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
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


def number_of(level: str | float, kind: Kind) -> float:
    """The number that a level stands for in arithmetic."""
    if not isinstance(level, str):
        return level
    if kind == "time":
        moment = datetime.datetime.fromisoformat(level)
        return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) / datetime.timedelta(
            1
        )
    try:
        return float({"TRUE": 1, "FALSE": 0}.get(level, level))
    except ValueError:
        raise ValueError(
            f"The level {level!r} cannot be exported. Convert its column to text, and fit again."
        ) from None


def stand_in(given: Input) -> float | None:
    """The number that replaces a missing value, if one does."""
    return None if given.fill is None else number_of(given.fill, given.kind)
