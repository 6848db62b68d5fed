"""What each row of a design stores, and whether that fits."""

import math
import os
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

from gramian.formula.design import Design
from gramian.formula.variables import Category

# Up to this many combinations of levels, a term's columns are stored in full. A number that is
# crossed with more makes the whole block sparse, so it gets more room.
_FEW_LEVELS, _FEW_CROSSED = 3, 24


class Entry(NamedTuple):
    """One stored value of each row: a product of numeric columns and of categories' indicators."""

    #: Where it goes, not counting the intercept.
    place: int
    #: (variable, column of its basis) for each factor of the product.
    factors: list[tuple[int, int]]
    #: (variable, skipped, stride) for each category whose code moves it along from `place`.
    steps: list[tuple[int, int, int]]


def entries(design: Design) -> Iterator[Entry]:
    for term, parts in enumerate(design.parts):
        for choice in product(*reversed(_choices(design, term))):
            place, stride, factors, steps = design.edges[term] - 1, 1, [], []
            for part, column in zip(parts, reversed(choice), strict=True):
                if column is None:
                    steps.append((part.variable, part.skipped, stride))
                else:
                    place += column * stride
                    factors.append((part.variable, column + part.skipped))
                stride *= design.size(part)
            yield Entry(place, factors, steps)


def stored_columns(design: Design) -> list[int]:
    """For each term, how many values a row stores."""
    return [math.prod(map(len, _choices(design, term))) for term in range(len(design.terms))]


def _choices(design: Design, term: int) -> list[range | list[None]]:
    """For each variable of a term, the columns that are stored, or [None] if its code is."""
    parts = design.parts[term]
    categories = [p for p in parts if isinstance(design.variables[p.variable], Category)]
    few = _FEW_LEVELS if len(categories) == len(parts) else _FEW_CROSSED
    coded = categories if math.prod(map(design.size, categories)) > few else []
    return [[None] if part in coded else range(design.size(part)) for part in parts]


def check_size(design: Design, n_rows: int, most_columns: int, remedy: str = "") -> None:
    """Refuse a design that is too large, before any of it is built."""
    widths = [high - low for low, high in pairwise(design.edges)]
    if design.width > most_columns:
        raise ValueError(
            f"The design would have {design.width:,} columns, and the limit is {most_columns:,}. "
            f"{_largest(design, widths)} Leave it out or merge levels{remedy}."
        )
    stored = stored_columns(design)
    needed = 8 * n_rows * sum(stored)
    if needed > _memory() / 2:
        raise ValueError(
            f"The design would take {needed / 1e9:,.1f} GB, over half of this machine's memory. "
            f"{_largest(design, stored)} Use fewer terms or rows."
        )


def _largest(design: Design, sizes: list[int]) -> str:
    term = sizes.index(max(sizes))
    count = design.edges[term + 1] - design.edges[term]
    return (
        f"The largest of its {len(sizes):,} term(s) is {design.term_names[term]}, with {count:,}."
    )


def _memory() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
