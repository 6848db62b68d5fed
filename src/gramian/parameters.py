"""What each parameter may be, in every interface that does not state another rule."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    wanted: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda value: self.allows(value) or other.allows(value),
            f"{self.wanted}, or {other.wanted}",
        )


def number(low: float = 0.0, high: float = math.inf, ends: str = "[)") -> Rule:
    def allows(value: Any) -> bool:
        if type(value) is not float and not isinstance(value, Real):
            return False
        value = float(value)
        return (
            low < value < high
            or (value == low and ends[0] == "[")
            or (value == high and ends[1] == "]")
        )

    return Rule(allows, f"a number in {ends[0]}{low:g}, {high:g}{ends[1]}")


def count(low: int = 1) -> Rule:
    return Rule(
        lambda value: isinstance(value, Integral) and int(value) >= low, f"an integer from {low} up"
    )


def one_of(*options: Any) -> Rule:
    def allows(value: Any) -> bool:
        return (value is None or isinstance(value, str)) and value in options

    return Rule(allows, " or ".join(map(repr, options)))


def list_of(rule: Rule) -> Rule:
    def allows(value: Any) -> bool:
        return np.ndim(value) == 1 and len(value) > 0 and all(map(rule.allows, value))

    return Rule(allows, f"a list in which each is {rule.wanted}")


FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
NONE = one_of(None)
POSITIVE = number(ends="()")
SHARE = number(0, 1, "[]")

RULES = {
    "C": number(ends="(]"),
    "alpha": number(),
    "alphas": count() | list_of(number()),
    "beta": number(),
    "class_weight": one_of(None, "balanced")
    | Rule(lambda value: isinstance(value, dict), "a dict"),
    "eps": number(0, 1, "(]"),
    "fit_intercept": FLAG,
    "handle_unknown": one_of("error", "ignore"),
    "keep_rate": number(0, 1, "(]"),
    "l1": number(),
    "l1_ratio": SHARE,
    "l2": number(),
    "learning_rate": POSITIVE,
    "max_iter": count() | NONE,
    "n_jobs": Rule(lambda value: isinstance(value, Integral) and value != 0, "a non-zero integer")
    | NONE,
    "positive": FLAG,
    "power": number(-math.inf, 0, "(]") | number(1),
    "quantile": number(0, 1, "()"),
    "rule": one_of("min", "1se"),
    "selection": one_of("cyclic", "random"),
    "standardize": FLAG,
    "tol": number(),
    "warm_start": FLAG,
}


def check(name: str, value: Any, rule: Rule | None = None) -> None:
    rule = rule or RULES[name]
    if not rule.allows(value):
        raise ValueError(f"The {name!r} parameter must be {rule.wanted}. Got {value!r} instead.")
