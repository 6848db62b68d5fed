"""What a language must offer for a model to be written in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from gramian.arrays import Floats
from gramian.formula.design import Input

#: A float, or the target's own handle on something that it computes for each row.
type Value = Any


class Key(NamedTuple):
    """A category: each row's value, and the values that stand for its levels."""

    value: Value
    levels: Sequence[str] | Sequence[float]
    #: Which of the category's levels each of those is.
    codes: Sequence[int]


class Target(Protocol):
    """Arithmetic is IEEE's and never raises. What is unknown stays so, and compares as false."""

    def number(self, given: Input, fill: float | None) -> Value:
        """A column as doubles, with `fill` for a missing value."""

    def text(self, given: Input, fill: str | None, levels: Sequence[str]) -> Value:
        """A category as text, with `fill` for a missing value."""

    def apply(self, operation: str, *arguments: Value) -> Value:
        """An operation of a formula, or abs, reciprocal (of 1 or more), <, <=, =, and, or."""

    def total(self, values: Sequence[Value]) -> Value:
        """The sum of one or more values."""

    def choose(self, cases: Sequence[tuple[Value, Value]], otherwise: Value) -> Value:
        """The value of the first (condition, value) that holds."""

    def lookup(self, keys: Sequence[Key], table: Floats) -> Value:
        """The entry of a table with an axis for each key; unknown for an unseen level."""

    def softmax(self, scores: Sequence[Value]) -> list[Value]:
        """The outputs that hold the classes' probabilities."""
