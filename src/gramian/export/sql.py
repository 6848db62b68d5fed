"""A model as one SQL expression, without subqueries, so that it fits wherever a column does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from gramian import parameters
from gramian.arrays import Floats
from gramian.export.scoring import Scoring
from gramian.export.target import Key, Value
from gramian.formula.design import Input

DIALECTS = ("sqlite", "duckdb", "postgres")
LONGEST = 20_000_000
# A longer sum is split into bracketed groups: parsers limit the depth of its tree.
_GROUP = 40

_RANKS = {"or": 1, "and": 2, "<": 3, "<=": 3, "=": 3, "+": 4, "-": 4, "*": 5, "/": 5}
_NEGATIVE, _ATOM = 6, 7

# Databases raise an error, or give NULL, where IEEE arithmetic gives an infinity or NaN.
_FUNCTIONS = {
    "abs": "ABS({0})",
    "exp": "EXP({0})",
    "odds": "EXP({0})",
    "log": "CASE WHEN {0} > 0 THEN LN({0}) WHEN {0} = 0 THEN -{inf} END",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
    "^": "CASE WHEN {0} = 0 AND {1} < 0 THEN {inf} "
    "WHEN {0} >= 0 OR {1} = FLOOR({1}) THEN POWER({0}, {1}) END",
    "whole power": "POWER({0}, {1})",
    "one for zero": "CASE WHEN {0} = 0 THEN 1 ELSE {0} END",
    "infinite for zero": "CASE WHEN {0} = 0 THEN {inf} ELSE 1 END",
}
# PostgreSQL also raises on overflow and underflow, so an exponent outside -708 to 709.78 is made
# infinite. Testing its distance from the middle of that range spares a copy of it.
_POSTGRES_FUNCTIONS = {
    "exp": "EXP(({0}) * CASE WHEN ABS({0} - 0.89) > 708.8927 THEN {inf} ELSE 1 END)",
    # With room to add up a thousand of them.
    "odds": "EXP(({0}) * CASE WHEN ABS({0}) > 700 THEN {inf} ELSE 1 END)",
    "^": "CASE WHEN {0} = 0 THEN CASE WHEN {1} < 0 THEN {inf} ELSE POWER({0}, ABS({1})) END "
    "WHEN {0} < 0 AND {1} <> FLOOR({1}) THEN NULL "
    "WHEN ABS(({1}) * LN(ABS(NULLIF({0}, 0))) - 0.89) > 708.8927 "
    "THEN EXP(({1}) * LN(ABS(NULLIF({0}, 0))) * {inf}) ELSE POWER({0}, {1}) END",
}
# DuckDB reads a CSV file's column of these as Boolean.
_TRUTH_WORDS = (("no", "yes"), ("f", "t"))
# Since 1970. SQLite's own functions round to milliseconds, so the fraction is read apart.
_MICROSECONDS = {
    "sqlite": "STRFTIME('%s', SUBSTR({0}, 1, 19) || LTRIM(SUBSTR({0}, 20), '.0123456789'))"
    " * 1000000 + ROUND(CAST('0' || SUBSTR({0}, 20) AS REAL) * 1000000)",
    "duckdb": "EPOCH_US({0})",
    "postgres": "EXTRACT(EPOCH FROM {0}) * 1000000",
}


def to_sql(scoring: Scoring, dialect: str) -> str:
    parameters.check("dialect", dialect, parameters.one_of(*DIALECTS))
    names = [given.name for given in scoring.design.inputs]
    if dialect != "postgres" and len({name.encode().lower() for name in names}) < len(names):
        raise ValueError(
            f"Two columns' names differ only in case, which {dialect} ignores. Rename one."
        )
    target = _Sql(dialect)
    outputs = [output.text for output in scoring.outputs(target)]
    if not scoring.classes:
        return outputs[0]
    labels = [target.name(f"p_{label}") for label in scoring.classes]
    return ",\n".join(map("{} AS {}".format, outputs, labels, strict=True))


class _Code(NamedTuple):
    text: str
    #: How tightly its outermost operator binds.
    rank: int = _ATOM


class _Sql:
    """The `Target` that writes text."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        self.functions = _FUNCTIONS | (_POSTGRES_FUNCTIONS if dialect == "postgres" else {})
        self.types = {
            name: exp.DataType.build(name).sql(dialect) for name in ("double", "int", "text")
        }
        self.inf = "9e999" if dialect == "sqlite" else self._cast("'Infinity'", "double")

    def name(self, name: str) -> str:
        # SQLite takes a misspelt name in double quotes for a string, but not one in back-quotes.
        style = "mysql" if self.dialect == "sqlite" else self.dialect
        return exp.to_identifier(_writable(name), quoted=True).sql(style)

    def number(self, given: Input, fill: float | None) -> _Code:
        column = self.name(given.name)
        if given.kind == "time":
            microseconds = self._cast(_MICROSECONDS[self.dialect].format(column), "double")
            text = f"({microseconds} / 864e8)"
        elif self.dialect == "sqlite":  # A bare cast would turn '' or 'NA' into 0.
            text = f"CASE WHEN {column} = CAST({column} AS NUMERIC) THEN {column} * 1.0"
            if given.kind == "boolean":  # An imported CSV file leaves them as words.
                text += f" WHEN {column} LIKE 'true' THEN 1.0 WHEN {column} LIKE 'false' THEN 0.0"
            text += " END"
        elif given.kind == "boolean":
            # DuckDB would hand a bare cast to its CSV reader, which cannot make 1 of "true".
            text = self._cast(self._cast(f"COALESCE({column}, NULL)", "int"), "double")
        else:
            text = self._cast(column, "double")
        if fill is None:
            return _Code(text)
        if self.dialect != "sqlite":
            text = f"NULLIF({text}, 'NaN')"
        return _Code(f"COALESCE({text}, {self._write(fill)})")

    def text(self, given: Input, fill: str | None, levels: Sequence[str]) -> _Code:
        text = f"TRIM({self._cast(self.name(given.name), 'text')})"
        spelt = {level.lower(): level for level in levels}
        for no, yes in _TRUTH_WORDS if self.dialect == "duckdb" else ():
            if spelt.keys() == {no, yes}:
                words = f"WHEN 'true' THEN '{spelt[yes]}' WHEN 'false' THEN '{spelt[no]}'"
                text = f"CASE {text} {words} ELSE {text} END"
        return _Code(text if fill is None else f"COALESCE({text}, {self._write(fill)})")

    def apply(self, operation: str, *arguments: Value) -> _Code:
        first, last = arguments[0], arguments[-1]
        constant = isinstance(last, float)
        if operation == "negative":  # Two signs in a row would begin a comment.
            return _Code(f"-({self._write(first)})", _NEGATIVE)
        if operation == "reciprocal":
            return self._join("/", 1.0, first)
        if operation == "/" and not (constant and last):
            quotient = self._join("/", first, self.apply("one for zero", last))
            return self._join("*", quotient, self.apply("infinite for zero", last))
        if operation in _RANKS:
            return self._join(operation, *arguments)
        if operation == "^" and constant and last > 0 and last.is_integer():
            operation = "whole power"
        return _checked(
            self.functions[operation].format(*map(self._write, arguments), inf=self.inf)
        )

    def total(self, values: Sequence[Value]) -> Value:
        if len(values) <= _GROUP:
            return values[0] if len(values) == 1 else self._join("+", *values)
        return self.total(
            [self.total(values[k : k + _GROUP]) for k in range(0, len(values), _GROUP)]
        )

    def choose(self, cases: Sequence[tuple[Value, Value]], otherwise: Value) -> _Code:
        branches = " ".join(f"WHEN {self._write(a)} THEN {self._write(b)}" for a, b in cases)
        return _checked(f"CASE {branches} ELSE {self._write(otherwise)} END")

    def lookup(self, keys: Sequence[Key], table: Floats) -> Value:
        if not keys:
            return float(table)
        branches = " ".join(
            f"WHEN {self._write(level)} THEN {self._write(self.lookup(keys[1:], row))}"
            for level, row in zip(keys[0].levels, table, strict=True)
        )
        return _checked(f"CASE {self._write(keys[0].value)} {branches} END")

    def softmax(self, scores: Sequence[Value]) -> list[Value]:
        """1 / Σⱼ exp(sⱼ - sₖ) for each class k, in which an overflow only means zero."""
        _require_short(len(scores) * sum(len(self._write(score)) for score in scores))
        shares = []
        for k, own in enumerate(scores):
            others = [*scores[:k], *scores[k + 1 :]]
            odds = [self.apply("odds", self.apply("-", other, own)) for other in others]
            shares.append(self.apply("reciprocal", self.total([1.0, *odds])))
            _require_short(len(scores) * len(shares[-1].text))
        return shares

    def _join(self, sign: str, first: Value, *rest: Value) -> _Code:
        rank = _RANKS[sign]
        operands = [self._write(first, rank), *(self._write(value, rank + 1) for value in rest)]
        return _checked(f" {sign.upper()} ".join(operands), rank)

    def _cast(self, text: str, kind: str) -> str:
        return f"CAST({text} AS {self.types[kind]})"

    def _write(self, value: Value, least_rank: int = 0) -> str:
        if isinstance(value, _Code):
            return value.text if value.rank >= least_rank else f"({value.text})"
        if isinstance(value, str):
            if self.dialect == "postgres" and "\\" in value:
                # A server setting decides what a backslash means, except in an escape string.
                return "E" + self._string(value.replace("\\", "\\\\"))
            return self._string(value)
        if not math.isfinite(value):
            return "NULL" if math.isnan(value) else "-" * bool(value < 0) + self.inf
        # A plain 0.1 would be a decimal, with arithmetic of its own.
        digits = repr(float(value))
        if self.dialect == "postgres":
            return f"{digits}::float8"
        return digits if "e" in digits or self.dialect == "sqlite" else f"{digits}e0"

    def _string(self, text: str) -> str:
        return exp.Literal.string(_writable(text)).sql(self.dialect)


def _writable(text: str) -> str:
    if "\0" in text:
        raise ValueError(
            f"SQL cannot hold the NUL character in {text!r}. Remove it, and fit again."
        )
    return text


def _checked(text: str, rank: int = _ATOM) -> _Code:
    _require_short(len(text))
    return _Code(text, rank)


def _require_short(length: int) -> None:
    if length > LONGEST:
        raise ValueError(
            f"The SQL would have over {LONGEST:,} characters. Export to ONNX, or use fewer "
            "classes, levels or nested functions."
        )
