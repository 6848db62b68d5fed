"""Text to trees. Whatever the grammar does not name is refused, so a formula never runs code."""

import math
import re
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, v_args

from gramian.formula.columns import label
from gramian.formula.terms import DOT, Formula
from gramian.formula.tree import FUNCTIONS, PLAIN_NAME, Call, Column, Expression, Number, columns_of

LONGEST = 100_000
#: Functions that say how a variable enters the model, with the name of their second argument.
_ROLES = {"C": "ref", "factor": "ref", "offset": None, "poly": "degree", "spline": "df"}
_LARGEST = {"degree": 30, "df": 100}

_GRAMMAR = rf"""
    formula: sum "~" terms

    terms: [SIGN] crossed (SIGN crossed)*
    ?crossed: joined ("*" joined)*
    ?joined: raised (":" raised)*
    ?raised: group | group _POWER number
    ?group: variable | number | "." -> dot | "(" terms ")"

    ?sum: product | sum SIGN product -> operation
    ?product: signed | product "*" signed -> multiply | product "/" signed -> divide
    ?signed: power | SIGN signed
    ?power: atom | atom _POWER signed
    ?atom: number | "(" sum ")" | variable -> arithmetic

    variable: NAME -> column
        | QUOTED -> quoted
        | NAME "(" sum ["," [NAME "="] (number | text)] ")" -> call
    number: NUMBER
    text: TEXT

    SIGN: "+" | "-"
    _POWER: "^" | "**"
    NAME: /{PLAIN_NAME}/
    QUOTED: /`(?:[^`\\]|\\[\s\S])*`/
    TEXT: /"(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\[\s\S])*'/
    NUMBER.2: /(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?/
    %ignore /\s+/
"""


def parse(text: str) -> Formula:
    """Read "response ~ terms"."""
    return Formula(*_parse(text, "formula"))


def parse_variable(text: str) -> Expression:
    """Read one variable of the right side, such as "log(area)"."""
    return _parse(text, "variable")


def parse_arithmetic(text: str) -> Expression:
    """Read what may stand on the left side, such as "cost / claims"."""
    return _parse(text, "sum")


def _parse(text: str, start: str) -> Any:
    if not isinstance(text, str):
        raise ValueError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    if len(text) > LONGEST:
        raise ValueError(f"The formula has over {LONGEST:,} characters. Use '.' for many columns.")
    try:
        return _parser().parse(text, start)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", None) == "$END"
        place = len(text) if ended else error.pos_in_stream or 0
    if start == "formula" and "~" not in text:
        raise ValueError(f"The formula {text[:60]!r} has no '~'. Write it as 'response ~ terms'.")
    found = "it ends too soon" if ended else f"{text[place : place + 20]!r} is unexpected"
    raise ValueError(
        f"Cannot read the formula at character {place + 1}: {found}. Write 'response ~ terms', "
        "with arithmetic on the right inside I(...), unusual column names in back-quotes, and a "
        'baseline in quotes, as in C(x, ref="a").'
    )


@cache
def _parser() -> Lark:
    return Lark(
        _GRAMMAR, parser="lalr", start=["formula", "variable", "sum"], transformer=_Builder()
    )


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """Builds each node as soon as it is parsed, so that nothing recurses on unchecked depth."""

    def formula(self, response: Expression, right: Expression) -> tuple[Expression, Expression]:
        if not columns_of(response):
            raise ValueError("The formula's left side names no column. Put the response there.")
        return response, right

    def terms(self, *parts: Any) -> Call:
        signed = zip(parts[::2], parts[1::2], strict=True)
        return Call("terms", tuple(Call("without", (p,)) if s == "-" else p for s, p in signed))

    def crossed(self, *parts: Expression) -> Call:
        return Call("crossed", parts)

    def joined(self, *parts: Expression) -> Call:
        return Call("joined", parts)

    def raised(self, *parts: Expression) -> Call:
        return Call("raised", parts)

    def dot(self) -> Call:
        return DOT

    def operation(self, left: Expression, sign: Token, right: Expression) -> Call:
        return Call(str(sign), (left, right))

    def multiply(self, *operands: Expression) -> Call:
        return Call("*", operands)

    def divide(self, *operands: Expression) -> Call:
        return Call("/", operands)

    def power(self, *operands: Expression) -> Call:
        return Call("^", operands)

    def signed(self, sign: Token, operand: Expression) -> Expression:
        return Call("negative", (operand,)) if sign == "-" else operand

    def arithmetic(self, variable: Expression) -> Expression:
        if isinstance(variable, Call) and variable.function in _ROLES:
            raise ValueError(
                f"{variable} cannot be part of arithmetic or of the response. Make it a term."
            )
        return variable

    def column(self, name: Token) -> Column:
        return Column(str(name))

    def quoted(self, name: Token) -> Column:
        return Column(re.sub(r"\\([`\\])", r"\1", name[1:-1]))

    def number(self, digits: Token) -> Number:
        if not math.isfinite(float(digits)):
            raise ValueError(f"The number {digits[:20]} in the formula is too large.")
        return Number(float(digits))

    def text(self, quoted: Token) -> str:
        return re.sub(r"\\(['\"\\])", r"\1", quoted[1:-1])

    def call(
        self, name: Token, argument: Expression, keyword: Token | None, second: Number | str | None
    ) -> Call:
        function, wanted = str(name), _ROLES.get(name)
        if function not in FUNCTIONS and function not in _ROLES:
            raise ValueError(
                f"A formula cannot call {function[:40]!r}. Its functions are "
                f"{', '.join([*FUNCTIONS, *_ROLES])}. Compute anything else as a column."
            )
        if wanted in _LARGEST:
            most = _LARGEST[wanted]
            named = keyword in (None, wanted)
            if not (named and isinstance(second, Number) and second.value in range(1, most + 1)):
                raise ValueError(
                    f"{function}() needs its {wanted}, a whole number from 1 to {most}, as in "
                    f"{function}({argument}, 3)."
                )
            return Call(function, (argument, second))
        if second is None:
            return Call(function, (argument,))
        if wanted == keyword == "ref":
            level = label(second.value) if isinstance(second, Number) else second
            return Call(function, (argument,), baseline=level)
        example = f'{argument}, ref="a"' if wanted else argument
        raise ValueError(
            f"{function}() takes one argument{' and a baseline' * bool(wanted)}, as in "
            f"{function}({example})."
        )
