"""Frozen dataclasses to plain JSON values, and back with every type checked."""

import math
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, Literal, TypeAliasType, Union, get_args, get_origin, get_type_hints

import numpy as np

from gramian import losses
from gramian.arrays import Floats, Indices
from gramian.formula import Expression
from gramian.formula.grammar import parse_arithmetic, parse_variable

_hints = cache(get_type_hints)
_LOSSES = {name: getattr(losses, name) for name in losses.__all__ if name[0].isupper()}


class WrongShape(ValueError):
    """A value is not of the type that its place calls for."""


def plain(value: Any) -> Any:
    """Expressions become their text, so that only the grammar can bring them back."""
    if isinstance(value, Expression.__value__):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if is_dataclass(value):
        name = {"name": type(value).__name__} if isinstance(value, losses.Loss) else {}
        return name | {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return [plain(item) for item in value] if isinstance(value, tuple) else value


def restore(hint: Any, value: Any, place: str) -> Any:
    """The inverse of `plain`, for a value of the type `hint` that a message calls `place`."""
    origin, inner = get_origin(hint), get_args(hint)
    if hint == Expression:
        text = restore(str, value, place)
        return parse_variable(text) if place.endswith(".expression") else parse_arithmetic(text)
    if hint is losses.Loss and type(value) is dict and str(value.get("name")) in _LOSSES:
        parameters = {key: item for key, item in value.items() if key != "name"}
        return restore(_LOSSES[value["name"]], parameters, place)
    if hint in (Floats, Indices) and type(value) is list:
        with suppress(TypeError, ValueError):
            return np.array(value, np.float64 if hint == Floats else np.intp)
    if isinstance(hint, TypeAliasType):
        return restore(hint.__value__, value, place)
    if hasattr(hint, "_fields") and type(value) is list and len(value) == len(hint._fields):
        parts = zip(_hints(hint).values(), value, strict=True)
        return hint(*(restore(part, item, place) for part, item in parts))
    if origin is Union:
        for option in inner:
            if _has_fields(option, value):
                return restore(option, value, place)
            with suppress(WrongShape):
                return restore(option, value, place)
    if _has_fields(hint, value):
        hints = _hints(hint)
        return hint(**{k: restore(hints[k], v, f"{place}.{k}") for k, v in value.items()})
    if origin is tuple and type(value) is list:
        return tuple(restore(inner[0], item, f"{place}[{k}]") for k, item in enumerate(value))
    if origin is dict and type(value) is dict:
        return {key: restore(inner[1], item, f"{place}.{key}") for key, item in value.items()}
    if hint is float and type(value) in (int, float) and abs(value) < math.inf:
        return value
    if value in inner if origin is Literal else type(value) is hint is not float:
        return value
    raise WrongShape(f"{place} cannot be {value!r:.60}")


def _has_fields(hint: Any, value: Any) -> bool:
    is_record = is_dataclass(hint) and hint is not losses.Loss and type(value) is dict
    return is_record and value.keys() == {field.name for field in fields(hint)}
