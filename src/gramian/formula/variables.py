"""Variables, with what they learned from the training rows: levels, knots and polynomials."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats
from gramian.errors import listed
from gramian.formula.columns import compute, distinct, kind_of
from gramian.formula.tree import Call, Column, Expression, Number

UNSEEN = -2


def argument(expression: Expression) -> Expression:
    """The arithmetic that a variable rests on: what is inside C(), poly() or spline()."""
    match expression:
        case Call("C" | "factor" | "poly" | "spline", arguments):
            return arguments[0]
    return expression


def declares_category(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function in ("C", "factor")


def is_category(expression: Expression, frame: pl.DataFrame) -> bool:
    if isinstance(expression, Column):
        return kind_of(frame.get_column(expression.name)) in ("text", "boolean")
    return declares_category(expression)


@dataclass(frozen=True)
class Numeric:
    expression: Expression

    @property
    def suffixes(self) -> tuple[str, ...]:
        """What the name of each of its columns adds to the variable's own."""
        return ("",)

    def basis(self, x: Floats) -> list[Floats]:
        """Its columns, from the values of its argument."""
        return [x]


@dataclass(frozen=True)
class Polynomial:
    """R's orthonormal polynomials: sₖ₊₁·pₖ₊₁ = (x - cₖ)·pₖ - sₖ·pₖ₋₁, from p₀ = 1 / s₀."""

    expression: Expression
    centres: tuple[float, ...]
    scales: tuple[float, ...]

    def __post_init__(self) -> None:
        if not len(self.scales) == len(self.centres) + 1 > 1 or min(self.scales) <= 0:
            raise ValueError(f"{self.expression} needs a positive scale for each degree.")

    @classmethod
    def learn(cls, expression: Expression, x: Floats, degree: int) -> Self:
        _distinct_numbers(expression, x, degree)
        middle, roots = x.mean(), np.full(len(x), len(x) ** -0.5)
        return cls.orthonormal(expression, middle, x - middle, roots, len(x), degree)

    @classmethod
    def orthonormal(
        cls, expression: Expression, middle: float, x: Floats, roots: Floats, rows: int, degree: int
    ) -> Self:
        """Over the points middle + x, whose shares of the rows are the squares of `roots`."""
        centres, scales = [], [float(np.sqrt(rows))]
        before, now = np.zeros(len(x)), roots
        for _ in range(degree):
            centres.append(float(middle + np.sum(x * now**2)))
            after = (x - (centres[-1] - middle)) * now - scales[-1] * before
            scales.append(float(np.linalg.norm(after)))
            before, now = now, after / scales[-1]
        return cls(expression, tuple(centres), tuple(scales))

    @property
    def suffixes(self) -> tuple[str, ...]:
        return _numbered(len(self.centres))

    def basis(self, x: Floats) -> list[Floats]:
        found: list[Any] = [0.0, 1 / self.scales[0]]
        for k, centre in enumerate(self.centres):
            after = (x - centre) * found[-1] - self.scales[k] * found[-2]
            found.append(after / self.scales[k + 1])
        return found[2:]


@dataclass(frozen=True)
class Spline:
    """The natural cubic splines of R's `ns`: straight beyond the first and the last knot."""

    expression: Expression
    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.knots) < 2 or not (np.diff(self.knots) > 0).all():
            raise ValueError(f"{self.expression} needs two or more knots, in rising order.")

    @classmethod
    def learn(cls, expression: Expression, x: Floats, df: int) -> Self:
        shares = np.linspace(0, 1, df + 1)
        knots = np.quantile(x, shares)
        if not np.diff(knots).all():  # Ties would put two knots in one place.
            knots = np.quantile(_distinct_numbers(expression, x, df), shares)
        return cls(expression, tuple(knots.tolist()))

    @property
    def suffixes(self) -> tuple[str, ...]:
        return _numbered(len(self.knots) - 1)

    @cached_property
    def curves(self) -> Any:
        """The basis between the outer knots, which are moved to 0 and 1."""
        from scipy.interpolate import BSpline

        knots = np.pad(self._rescale(np.array(self.knots)), 3, "edge")
        beside_intercept = np.eye(len(knots) - 4)[:, 1:]
        bends = BSpline(knots, beside_intercept, 3)([0.0, 1.0], nu=2)
        unbent = np.linalg.qr(bends.T, mode="complete")[0][:, 2:]
        return BSpline(knots, beside_intercept @ unbent, 3)

    def basis(self, x: Floats) -> list[Floats]:
        x = self._rescale(x)
        inside = x.clip(0, 1)
        slopes = self.curves([0.0, 1.0], nu=1)[(x > 1).astype(np.intp)]
        return list((self.curves(inside) + (x - inside)[:, None] * slopes).T)

    def _rescale(self, x: Floats) -> Floats:
        return (x - self.knots[0]) / (self.knots[-1] - self.knots[0])


@dataclass(frozen=True)
class Category:
    """The first level is the baseline."""

    expression: Expression
    levels: tuple[str, ...]

    def __post_init__(self) -> None:
        if not 0 < len(self.levels) == len(set(self.levels)):
            raise ValueError(f"{self.expression} needs levels whose names differ.")

    @classmethod
    def learn(
        cls, expression: Expression, frame: pl.DataFrame, baseline: str | None = None
    ) -> Self:
        levels = distinct(_values(expression, frame))[1]
        if baseline is not None and baseline not in levels:
            raise ValueError(
                f"{expression} cannot have the baseline {baseline!r}, which no row of the fit has. "
                f"Use one of its levels: {_some(levels)}."
            )
        return cls(expression, tuple(sorted(levels, key=lambda level: level != baseline)))

    @property
    def suffixes(self) -> tuple[str, ...]:
        return self.levels

    def codes(self, frame: pl.DataFrame, fill: str | None = None) -> Array:
        """Each row's position among the levels, or UNSEEN. A missing value is `fill`, or -1."""
        column = _values(self.expression, frame)
        values, labels = distinct(column)
        places = {level: place for place, level in enumerate(self.levels)}
        absent = -1 if fill is None else places.get(fill, -1)
        if not labels:
            return np.full(len(column), absent, np.int32)
        found = [places.get(level, UNSEEN) for level in labels]
        coded = column.replace_strict(values, found, default=absent, return_dtype=pl.Int32)
        return coded.to_numpy()

    def refuse(self, frame: pl.DataFrame, row: int) -> NoReturn:
        """Say that this row's level is unseen."""
        (unseen,) = distinct(_values(self.expression, frame.slice(row, 1)))[1]
        raise ValueError(
            f"Column {str(argument(self.expression))!r} has the level {unseen!r}, which the fit "
            f"did not see. Drop those rows, or use one of its levels: {_some(self.levels)}."
        )


type Variable = Numeric | Polynomial | Spline | Category


def learn_variable(expression: Expression, frame: pl.DataFrame, baseline: str | None) -> Variable:
    match expression:
        case Call("poly", (x, Number(degree))):
            return Polynomial.learn(expression, compute(x, frame), int(degree))
        case Call("spline", (x, Number(df))):
            return Spline.learn(expression, compute(x, frame), int(df))
    if is_category(expression, frame):
        return Category.learn(expression, frame, baseline)
    return Numeric(expression)


def _values(expression: Expression, frame: pl.DataFrame) -> pl.Series:
    inner = argument(expression)
    if isinstance(inner, Column):
        return frame.get_column(inner.name)
    return pl.Series(compute(inner, frame), nan_to_null=True)


def _distinct_numbers(expression: Expression, x: Floats, columns: int) -> Floats:
    values = np.unique(x)
    if len(values) <= columns:
        raise ValueError(
            f"{expression} needs {columns + 1} distinct values, but {argument(expression)} has "
            f"{len(values)}. Ask for fewer columns."
        )
    return values


def _some(levels: Sequence[str]) -> str:
    return listed([repr(level) for level in levels], 8)


def _numbered(count: int) -> tuple[str, ...]:
    return ("",) if count == 1 else tuple(str(k + 1) for k in range(count))
