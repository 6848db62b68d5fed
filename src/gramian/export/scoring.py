"""A fitted model's prediction, spelt in the operations of a target."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import compress

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from gramian.arrays import Floats
from gramian.export.levels import codes_by_number, stand_in, text_inputs
from gramian.export.target import Key, Target, Value
from gramian.formula.design import Design, IndexedDesign, Input
from gramian.formula.tree import Column, Expression, Number, columns_of, evaluate
from gramian.formula.variables import Category, Numeric, Polynomial, Spline, argument
from gramian.inference.result import Inference
from gramian.losses.logistic import Logistic
from gramian.losses.tweedie import LogLink


class Scoring:
    """A model as it is exported: its inputs, and a column of coefficients for each score."""

    def __init__(self, design: Design | IndexedDesign, fit: Inference) -> None:
        coef, relation = fit.centred.reshape(design.width, -1), _one_relation(fit)
        used = np.ones(design.width, bool)
        if isinstance(design, IndexedDesign):
            used[1:] = coef[1:].any(axis=1) | (relation[1:] != 0)
            design = _with_columns(design.intercept, list(compress(design.names, used))[1:])
        self.fit, self.design, self.text_inputs = fit, design, text_inputs(design)
        self.coef, self.relation, self.shift = coef[used], relation[used], fit.shift[used[1:]]
        #: The classes of a multinomial model, each of which has an output.
        self.classes = fit.classes if fit.centred.ndim == 2 else ()

    def outputs(self, target: Target) -> list[Value]:
        apply, walk = target.apply, _Walk(self, target)
        scores = [walk.linear(coef) for coef in self.coef.T]
        if self.design.offsets:
            offset = target.total([walk.arithmetic(e) for e in self.design.offsets])
            scores = [apply("+", score, offset) for score in scores]
        known = apply("<", target.total([apply("abs", score) for score in scores]), math.inf)
        if self.design.offsets:  # No exposure, whose logarithm is -inf, does have a prediction.
            unexposed = apply("and", *(apply("=", v, -math.inf) for v in (offset, scores[0])))
            known = apply("or", known, unexposed)
        if self.relation.any():
            known = apply("and", known, apply("<=", apply("abs", walk.linear(self.relation)), 1.0))
        for condition in walk.required.values():
            known = apply("and", known, condition)
        return [target.choose([(known, mean)], math.nan) for mean in self._means(target, scores)]

    def _means(self, target: Target, scores: list[Value]) -> list[Value]:
        apply = target.apply
        if self.classes:
            return target.softmax([0.0, *scores])
        if isinstance(self.fit.loss, Logistic):
            odds_against = apply("exp", apply("negative", *scores))
            return [apply("reciprocal", apply("+", 1.0, odds_against))]
        return [apply("exp", *scores)] if isinstance(self.fit.loss, LogLink) else scores


class _Walk:
    """From a design's expressions and terms to the values of a target."""

    def __init__(self, scoring: Scoring, target: Target) -> None:
        self.scoring, self.target, self.apply = scoring, target, target.apply
        self.inputs = {given.name: given for given in scoring.design.inputs}
        #: That a column is present, for those whose absence the arithmetic might hide.
        self.required: dict[str, Value] = {}

    def linear(self, coef: Floats) -> Value:
        design, shift = self.scoring.design, self.scoring.shift
        constant, terms = design.intercept * coef[0], []
        for parts, start, stop in zip(design.parts, design.edges, design.edges[1:], strict=False):
            variables = [design.variables[part.variable] for part in parts]
            if all(isinstance(variable, Numeric) for variable in variables):
                # Shifted columns keep a timestamp from cancelling against the intercept.
                column = self._product([self.arithmetic(v.expression) for v in variables])
                terms.append(self.apply("*", coef[start], self._less(column, shift[start - 1])))
                continue
            constant -= shift[start - 1 : stop - 1] @ coef[start:stop]
            table = coef[start:stop].reshape([design.size(part) for part in parts], order="F")
            table = np.pad(table, [(part.skipped, 0) for part in parts])
            keys = [self._key(v) for v in variables if isinstance(v, Category)]
            numeric = [v for v in variables if not isinstance(v, Category)]
            axes = np.argsort([isinstance(v, Category) for v in variables], kind="stable")
            terms.append(self._term(numeric, keys, table.transpose(axes)))
        return self.target.total([constant, *terms])

    def arithmetic(self, expression: Expression) -> Value:
        if isinstance(expression, Column):
            given = self.inputs[expression.name]
            return self.target.number(given, stand_in(given))
        if isinstance(expression, Number) or not columns_of(expression):
            return float(evaluate(expression, float))
        arguments = [self.arithmetic(inner) for inner in expression.arguments]
        if expression.function == "^" and not (isinstance(arguments[1], float) and arguments[1]):
            for name in columns_of(expression):  # NaN^0 and 1^NaN are 1.
                size = self.apply("abs", self.arithmetic(Column(name)))
                self.required[name] = self.apply("<=", size, math.inf)
        if expression.function == "I":
            return arguments[0]
        return self.apply(expression.function, *arguments)

    def _term(
        self, numeric: Sequence[Numeric | Polynomial | Spline], keys: list[Key], table: Floats
    ) -> Value:
        """`table` has an axis for each numeric variable's columns, then for each key's levels."""
        if not numeric:
            table = table[np.ix_(*(key.codes for key in keys))]
            return self.target.lookup(keys, table) if keys else float(table)
        variable, *rest = numeric
        x = self.arithmetic(argument(variable.expression))
        if isinstance(variable, Spline):
            if table.ndim == 1:
                return self._spline(variable, x, table)
            basis = [self._spline(variable, x, unit) for unit in np.eye(len(table))]
        else:
            basis = self._polynomials(variable, x) if isinstance(variable, Polynomial) else [x]
        weights = [self._term(rest, keys, row) for row in table]
        return self.target.total([self._product(p) for p in zip(weights, basis, strict=True)])

    def _polynomials(self, variable: Polynomial, x: Value) -> list[Value]:
        """Each as a product over its roots: written out, the recurrence grows exponentially."""
        middle, scales = variable.centres[0], np.array(variable.scales)
        x, centres = self._less(x, middle), np.array(variable.centres) - middle
        basis = []
        for degree in range(1, len(scales)):
            roots = eigvalsh_tridiagonal(centres[:degree], scales[1:degree])
            factors = [
                self.apply("/", self._less(x, root), scale)
                for root, scale in zip(roots, scales[1:], strict=False)
            ]
            basis.append(self.apply("/", self._product(factors), scales[0]))
        return basis

    def _spline(self, variable: Spline, x: Value, weights: Floats) -> Value:
        """A weighted sum of its columns: a cubic between knots, and a line beyond them."""
        knots = np.array(variable.knots)
        span = knots[-1] - knots[0]
        places = (knots - knots[0]) / span
        taylor = [variable.curves(places, nu=k) @ weights / math.factorial(k) for k in range(4)]

        def piece(knot: int, degree: int) -> Value:
            step, value = self.apply("/", self._less(x, knots[knot]), span), taylor[degree][knot]
            for k in reversed(range(degree)):
                value = self.apply("+", taylor[k][knot], self.apply("*", step, value))
            return value

        pieces = [piece(0, 1), *(piece(knot, 3) for knot in range(len(knots) - 1))]
        below = [self.apply("<", x, knot) for knot in knots]
        return self.target.choose(list(zip(below, pieces, strict=True)), piece(-1, 1))

    def _key(self, category: Category) -> Key:
        inner, levels = argument(category.expression), category.levels
        given = self.inputs[inner.name] if isinstance(inner, Column) else None
        if given and given.name in self.scoring.text_inputs:
            fill = given.fill if isinstance(given.fill, str) else None
            return Key(self.target.text(given, fill, levels), levels, range(len(levels)))
        codes = codes_by_number(levels, given.kind if given else "number")
        return Key(self.arithmetic(inner), list(codes), list(codes.values()))

    def _less(self, x: Value, amount: float) -> Value:
        return self.apply("-" if amount > 0 else "+", x, abs(amount)) if amount else x

    def _product(self, factors: Sequence[Value]) -> Value:
        return reduce(lambda left, right: self.apply("*", left, right), factors)


def _one_relation(fit: Inference) -> Floats:
    """Coefficients whose product with a row exceeds 1 in size if the fit cannot estimate it.

    A test for each relation among aliased columns would copy the formula once for each empty cell.
    Their sum needs one copy, and arbitrary weights keep two breaches from cancelling in it.
    """
    if fit.relations is None:
        return np.zeros(len(fit.centred))
    weights = np.random.default_rng(0).uniform(0.5, 1, fit.relations.shape[1])
    return fit.relations @ (weights / np.max(weights))


def _with_columns(intercept: bool, names: list[str]) -> Design:
    """A sparse file's features as columns, in which a missing value is zero."""
    return Design(
        intercept,
        tuple(Input(name, "number", fill=0.0) for name in names),
        tuple(Numeric(Column(name)) for name in names),
        tuple((k,) for k in range(len(names))),
    )
