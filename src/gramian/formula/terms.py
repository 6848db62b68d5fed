"""The algebra of a formula's right side (Wilkinson and Rogers, 1973), with R's order of terms."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from gramian.formula.tree import Call, Column, Expression, Number, columns_of

MOST_TERMS = 100_000
DOT = Call("dot", ())

#: The variables whose product is one term of the model.
type Term = tuple[Expression, ...]
# An ordered set of terms, each a set of variables by number.
type _Sum = dict[frozenset[int], None]


@dataclass(frozen=True)
class Terms:
    """A right side, multiplied out. Main effects come first, then interactions by their order."""

    intercept: bool
    terms: tuple[Term, ...]
    #: The arithmetic inside each `offset()`.
    offsets: tuple[Expression, ...]
    #: The level that comes first, for each category that names one.
    baselines: dict[Expression, str]

    @property
    def variables(self) -> list[Expression]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs."""
        return columns_of(*self.variables, *self.offsets)


@dataclass(frozen=True)
class Formula:
    response: Expression
    right: Expression

    @property
    def columns(self) -> list[str]:
        """The columns that it names."""
        return columns_of(self.response, self.right)

    def expand(self, available: Iterable[str] = ()) -> Terms:
        """The terms. "." stands for the available columns, less the response's and offsets'."""
        offsets = _offsets(self.right)
        taken = set(columns_of(self.response, *offsets))
        algebra = _Algebra([Column(name) for name in available if name not in taken])
        found = sorted(algebra.expand(self.right), key=len)
        variables = list(algebra.numbers)
        terms = tuple(tuple(variables[k] for k in sorted(term)) for term in found)
        if (self.response,) in terms:
            raise ValueError(f"The response {self.response} is on both sides of '~'. Remove one.")
        return Terms(
            algebra.intercept, terms, tuple(dict.fromkeys(offsets)), _baselines(self.right)
        )


def calls(node: Expression) -> Iterator[Call]:
    """Every call in a tree."""
    if isinstance(node, Call):
        yield node
        for part in node.arguments:
            yield from calls(part)


def _baselines(right: Expression) -> dict[Expression, str]:
    found: dict[Expression, str] = {}
    for call in calls(right):
        if call.baseline is not None and found.setdefault(call, call.baseline) != call.baseline:
            raise ValueError(
                f"{call} has two baselines, {found[call]!r} and {call.baseline!r}. Give one."
            )
    return found


def _offsets(node: Expression, added: bool = True) -> list[Expression]:
    if not isinstance(node, Call):
        return []
    if node.function != "offset":
        added = added and node.function == "terms"
        return [offset for part in node.arguments for offset in _offsets(part, added)]
    if not added:
        raise ValueError(f"{node} can only be added to the formula, with '+'.")
    return [node.arguments[0]]


class _Algebra:
    def __init__(self, dot: Sequence[Column]) -> None:
        self.dot, self.intercept = dot, True
        #: Each variable's place in the order of first appearance.
        self.numbers: dict[Expression, int] = {}
        self._products = 0

    def expand(self, node: Expression) -> _Sum:
        match node:
            case Number():
                raise ValueError(
                    f"The number {node} is not a term. Use '0 +' or '- 1' for no intercept, I(...) "
                    "for arithmetic, and back-quotes for a name that starts with a digit."
                )
            case Call("terms", parts):
                return self._add(parts)
            case Call("dot"):
                return self._add(self.dot)
            case Call("offset"):
                return {}
            case Call("joined", parts):
                return reduce(self._join, map(self.expand, parts))
            case Call("crossed", parts):
                return reduce(lambda a, b: a | b | self._join(a, b), map(self.expand, parts))
            case Call("raised", (base, Number(power))):
                return self._raise(base, power)
        return {frozenset([self.numbers.setdefault(node, len(self.numbers))]): None}

    def _add(self, parts: Sequence[Expression]) -> _Sum:
        total: _Sum = {}
        for part in parts:
            match part:
                case Number(0 | 1 as value):
                    self.intercept = value == 1
                case Call("without", (Number(0 | 1 as value),)):
                    self.intercept = value == 0
                case Call("without", (removed,)):
                    for term in self.expand(removed):
                        total.pop(term, None)
                case _:
                    total |= self.expand(part)
        return total

    def _join(self, left: _Sum, right: _Sum) -> _Sum:
        self._products += len(left) * len(right)
        if self._products > MOST_TERMS:
            first, second = (list(self.numbers)[min(next(iter(side)))] for side in (left, right))
            raise ValueError(
                f"The interactions of {first}, {second} and the rest multiply out to more than "
                f"{MOST_TERMS:,} terms. Cross fewer variables."
            )
        return dict.fromkeys(a | b for a in left for b in right)

    def _raise(self, base: Expression, power: float) -> _Sum:
        total = terms = self.expand(base)
        # R reads x^2 as x, which is never what was meant.
        if (len(terms) == 1 and base != DOT) or power < 1 or not power.is_integer():
            raise ValueError(
                "Outside I(), '^' crosses a sum of terms a whole number of times, as in (a + b)^2. "
                f"For a power, write I(x^{Number(power)}) or use poly()."
            )
        for _ in range(min(int(power), len(terms)) - 1):
            total = self._join(terms, total)
        return total
