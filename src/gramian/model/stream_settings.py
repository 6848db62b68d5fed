"""Everything that decides what a stream learns."""

from collections.abc import Sequence
from dataclasses import dataclass

from gramian import parameters
from gramian.losses import Logistic, Loss, Squared
from gramian.solvers.ftrl import FTRLSettings

MAX_BITS = 28
ANY_NAMESPACE = ":"

_TEXT = parameters.Rule(lambda value: isinstance(value, str), "a string") | parameters.NONE
_RULES = parameters.RULES | {
    "formula": _TEXT,
    "family": parameters.one_of("binomial", "gaussian"),
    "bits": parameters.Rule(
        lambda value: parameters.count().allows(value) and value <= MAX_BITS,
        f"an integer from 1 to {MAX_BITS}",
    ),
    "cross_penalty": parameters.number(),
    "weights": _TEXT,
    "like_vw": parameters.FLAG,
}


@dataclass(frozen=True)
class StreamSettings:
    """The arguments of `stream`, checked. Models and checkpoints hold them."""

    formula: str | None
    family: str
    bits: int
    learning_rate: float
    beta: float
    l1: float
    l2: float
    cross_penalty: float
    quadratic: Sequence[str]
    cubic: Sequence[str]
    weights: str | None
    keep_rate: float
    like_vw: bool

    def __post_init__(self) -> None:
        for name in filter(_RULES.get, list(vars(self))):
            parameters.check(name, value := getattr(self, name), _RULES[name])
            # JSON cannot hold NumPy's scalars.
            object.__setattr__(self, name, value.item() if hasattr(value, "item") else value)
        for name, size in (("quadratic", 2), ("cubic", 3)):
            object.__setattr__(self, name, _namespace_crosses(name, getattr(self, name), size))
        if self.keep_rate != 1 and not self.binary:
            raise ValueError("keep_rate corrects probabilities, so it needs the family 'binomial'.")
        if self.formula is None and self.weights is not None:
            raise ValueError("weights names a column, so it needs a table and a formula.")
        if self.formula is not None and self.namespace_crosses:
            raise ValueError(
                "quadratic and cubic cross Vowpal Wabbit's namespaces. In a formula, write a:b."
            )

    @property
    def binary(self) -> bool:
        return self.family == "binomial"

    @property
    def namespace_crosses(self) -> tuple[str, ...]:
        return (*self.quadratic, *self.cubic)

    @property
    def loss(self) -> Loss:
        return Logistic() if self.binary else Squared()

    def for_learner(self, intercept: bool) -> FTRLSettings:
        ours = not self.like_vw
        rates = (self.learning_rate, self.beta, self.l1, self.l2, self.cross_penalty)
        return FTRLSettings(*rates, fit_intercept=intercept and ours, normalize=ours)


def _namespace_crosses(name: str, given: Sequence[str], size: int) -> tuple[str, ...]:
    crosses = (given,) if isinstance(given, str) else tuple(given)
    for cross in crosses:
        if not (isinstance(cross, str) and cross.isascii() and len(cross) == size):
            raise ValueError(
                f"{name} takes the first letters of {size} namespaces, such as {'abc'[:size]!r}, "
                f"or {ANY_NAMESPACE!r} for any. Got {cross!r} instead."
            )
    return crosses
