"""The expression tree. `str` writes an expression as R would, and the grammar reads that back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

DEEPEST = 100
#: A name that needs no back-quotes. Marks and symbols beyond ASCII count as letters.
PLAIN_NAME = r"(?:[A-Za-z_]|[^\x00-\x7f\s])(?:[A-Za-z0-9_.]|[^\x00-\x7f\s])*"

FUNCTIONS: dict[str, Any] = {"I": np.positive, "log": np.log, "sqrt": np.sqrt, "exp": np.exp}
OPERATORS: dict[str, Any] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "negative": np.negative,
    "^": np.power,
}
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3, "^": 4}


@dataclass(frozen=True)
class Column:
    name: str

    def __str__(self) -> str:
        if re.fullmatch(PLAIN_NAME, self.name):
            return self.name
        return "`" + re.sub(r"[`\\]", r"\\\g<0>", self.name) + "`"


@dataclass(frozen=True)
class Number:
    value: float

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Call:
    """A function or an operator, applied to its arguments."""

    function: str
    arguments: tuple[Expression, ...]
    #: The level that C() was given as `ref`. It is no part of the variable's name or identity.
    baseline: str | None = field(default=None, compare=False)
    depth: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        depth = 1 + max((a.depth for a in self.arguments if isinstance(a, Call)), default=0)
        if depth > DEEPEST:
            raise ValueError(
                f"The formula nests more than {DEEPEST} operations. Compute that part as a column."
            )
        object.__setattr__(self, "depth", depth)

    def __str__(self) -> str:
        function, arguments = self.function, self.arguments
        if function not in _PRECEDENCE:
            return f"{function}({', '.join(map(str, arguments))})"
        rank = _PRECEDENCE[function]
        if function == "negative":
            return f"-{_operand(arguments[0], rank)}"
        left, right = (rank + 1, rank - 1) if function == "^" else (rank, rank + 1)
        sign = function if function in "/^" else f" {function} "
        return f"{_operand(arguments[0], left)}{sign}{_operand(arguments[1], right)}"


type Expression = Column | Number | Call


def _operand(expression: Expression, least: int) -> str:
    loose = isinstance(expression, Call) and _PRECEDENCE.get(expression.function, least) < least
    return f"({expression})" if loose else str(expression)


def columns_of(*expressions: Expression) -> list[str]:
    """The columns that expressions read, in order of first use."""
    names: list[str] = []
    for expression in expressions:
        if isinstance(expression, Column):
            names.append(expression.name)
        elif isinstance(expression, Call):
            names += columns_of(*expression.arguments)
    return list(dict.fromkeys(names))


def evaluate(expression: Expression, column: Callable[[str], Any]) -> Any:
    """The value of arithmetic, given each column's numbers. Outside a domain it is not finite."""
    if isinstance(expression, Column):
        return column(expression.name)
    if isinstance(expression, Number):
        return expression.value
    function = FUNCTIONS.get(expression.function) or OPERATORS[expression.function]
    with np.errstate(all="ignore"):
        return function(*[evaluate(argument, column) for argument in expression.arguments])
