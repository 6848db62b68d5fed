"""A learned design: all that is needed to turn any rows into the same columns."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from gramian.arrays import Indices
from gramian.formula.columns import Kind
from gramian.formula.tree import Expression
from gramian.formula.variables import Category, Variable
from gramian.inference.result import INTERCEPT


@dataclass(frozen=True)
class Input:
    """A column that the design reads."""

    name: str
    kind: Kind
    #: The training range, where the column is used as a number.
    low: float | None = None
    high: float | None = None
    #: What stands in for a missing value, if anything does: a number, or a category's level.
    fill: float | str | None = None


class Part(NamedTuple):
    """One variable of a term."""

    #: Its position in `Design.variables`.
    variable: int
    #: How many of its columns the term leaves out: 1 for a category's baseline, otherwise 0.
    skipped: int


@dataclass(frozen=True)
class Design:
    """Column 0 is the intercept's, even without one. A term's first variable varies fastest."""

    intercept: bool
    inputs: tuple[Input, ...]
    variables: tuple[Variable, ...]
    #: The variables of each term, by position.
    terms: tuple[tuple[int, ...], ...]
    offsets: tuple[Expression, ...] = ()

    @cached_property
    def parts(self) -> list[list[Part]]:
        """Marginality: a category drops its baseline if earlier terms span the term's rest."""
        categories = {k for k, v in enumerate(self.variables) if isinstance(v, Category)}
        # Earlier terms' categories, by their numeric variables.
        earlier: dict[frozenset[int], list[frozenset[int]]] = {}
        if self.intercept:
            earlier[frozenset()] = [frozenset()]
        parts = []
        for term in self.terms:
            own = frozenset(term) & categories
            spans = earlier.setdefault(frozenset(term) - own, [])
            spanned = {k for k in own if any(map((own - {k}).issubset, spans))}
            # A lone level keeps its column, so that it is reported as aliased.
            spanned = {k for k in spanned if len(self.variables[k].suffixes) > 1}
            parts.append([Part(k, int(k in spanned)) for k in term])
            spans.append(own)
        return parts

    def size(self, part: Part) -> int:
        return len(self.variables[part.variable].suffixes) - part.skipped

    @cached_property
    def edges(self) -> list[int]:
        """Each term's first column, and then the width."""
        return list(accumulate((math.prod(map(self.size, term)) for term in self.parts), initial=1))

    @property
    def width(self) -> int:
        return self.edges[-1]

    @cached_property
    def term_names(self) -> list[str]:
        labels = [str(variable.expression) for variable in self.variables]
        return [":".join(labels[k] for k in term) for term in self.terms]

    @cached_property
    def term_columns(self) -> dict[str, Indices]:
        return {
            name: np.arange(self.edges[k], self.edges[k + 1])
            for k, name in enumerate(self.term_names)
        }

    @cached_property
    def names(self) -> list[str]:
        """Each column's name."""
        labels = [[f"{v.expression}{suffix}" for suffix in v.suffixes] for v in self.variables]
        names = [INTERCEPT]
        for term in self.parts:
            choices = [labels[part.variable][part.skipped :] for part in reversed(term)]
            names += [":".join(reversed(choice)) for choice in product(*choices)]
        return names


@dataclass(frozen=True)
class IndexedDesign:
    """The features of a sparse file that occurred in training. Each is a term of its own."""

    intercept: bool
    indices: tuple[int, ...]

    @property
    def width(self) -> int:
        return len(self.indices) + 1

    @cached_property
    def names(self) -> list[str]:
        return [INTERCEPT, *(f"x{index}" for index in self.indices)]

    @property
    def terms(self) -> tuple[tuple[int, ...], ...]:
        return tuple((k,) for k in range(len(self.indices)))

    @cached_property
    def term_columns(self) -> dict[str, Indices]:
        return dict(zip(self.names[1:], np.arange(1, self.width)[:, None], strict=True))
