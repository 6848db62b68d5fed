"""The options of `fit`, checked, and those that go by a term's name."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramian import parameters
from gramian.arrays import Floats, Indices
from gramian.formula import Column, parse
from gramian.formula.design import Design, IndexedDesign
from gramian.formula.variables import argument, declares_category
from gramian.losses import Loss, Pinball
from gramian.selection.families import SMOOTH_FAMILIES

FAMILIES = (*SMOOTH_FAMILIES, "huber", "quantile")
_SMOOTH_LOSS = parameters.Rule(
    lambda loss: isinstance(loss, Loss) and not (loss.shape or isinstance(loss, Pinball)),
    "a smooth Loss with one linear predictor",
)
_RULES = parameters.RULES | {
    "family": parameters.one_of(*FAMILIES) | _SMOOTH_LOSS,
    "alpha": parameters.number() | parameters.one_of("cv", "1se", None),
    "cv": parameters.count(2),
    "seed": parameters.count(0),
    "firth": parameters.FLAG,
    "streaming": parameters.FLAG | parameters.NONE,
    "missing": parameters.one_of("drop", "error", "impute"),
}
# The value for a term that is not named, and what may be given for one that is.
_BY_TERM = {
    "lower": (-np.inf, parameters.number(-np.inf, np.inf, "[)")),
    "upper": (np.inf, parameters.number(-np.inf, np.inf, "(]")),
    "penalty_factor": (1.0, parameters.number()),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    family: str | Loss
    alpha: float | str | None
    l1_ratio: float
    cv: int
    seed: int
    lower: Any
    upper: Any
    penalty_factor: Any
    power: float
    quantile: float
    firth: bool
    keep_rate: float
    missing: str
    n_jobs: int | None
    streaming: bool | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _RULES:
                parameters.check(name, value, _RULES[name])
        for name, used in (("firth", self.firth), ("keep_rate", self.keep_rate != 1)):
            if used and self.family != "binomial":
                raise ValueError(f"{name} needs family='binomial', not {self.family!r}.")
        for name, default, family in (("power", 1.5, "tweedie"), ("quantile", 0.5, "quantile")):
            if getattr(self, name) != default and self.family != family:
                raise ValueError(f"{name} needs family={family!r}, not {self.family!r}.")
        bounded = self.lower is not None or self.upper is not None
        if bounded and self.family == "multinomial":
            raise ValueError(
                "lower and upper are not offered with family='multinomial', whose estimates are "
                "contrasts between classes. Leave them out, or fit two classes with 'binomial'."
            )
        if self.firth and (self.alpha or bounded):
            raise ValueError("firth=True is a penalty of its own. Leave out alpha and bounds.")
        if self.penalty_factor is not None and self.alpha is None:
            raise ValueError("penalty_factor scales a penalty. Give alpha too: a number or 'cv'.")
        if self.l1_ratio != 1 and self.alpha is None:
            raise ValueError("l1_ratio shapes a penalty. Give alpha too: a number or 'cv'.")

    @property
    def family_name(self) -> str:
        return self.family if isinstance(self.family, str) else type(self.family).__name__

    @property
    def chooses_alpha(self) -> bool:
        return isinstance(self.alpha, str)

    def per_column(self, design: Design | IndexedDesign) -> dict[str, Floats | None]:
        """`lower`, `upper` and `penalty_factor`, with an entry for each column but the first."""
        found = {name: _spread(name, getattr(self, name), design) for name in _BY_TERM}
        lower, upper = found["lower"], found["upper"]
        if lower is not None and upper is not None and (lower > upper).any():
            name = design.names[1 + int(np.argmax(lower > upper))]
            raise ValueError(f"The lower bound of {name!r} is above its upper bound. Swap them.")
        return found


def _spread(option: str, given: Any, design: Design | IndexedDesign) -> Floats | None:
    if given is None:
        return None
    default, rule = _BY_TERM[option]
    if not isinstance(given, Mapping):
        by_name = parameters.Rule(lambda _: False, "a dict by term name")
        parameters.check(option, given, rule | by_name)
        return np.full(design.width - 1, float(given))
    values = np.full(design.width, default)
    chosen = [(_columns(option, str(name), design), value) for name, value in given.items()]
    # A single coefficient's entry overrides its term's.
    for columns, value in sorted(chosen, key=lambda pair: -len(pair[0])):
        parameters.check(option, value, rule)
        values[columns] = value
    return values[1:]


def _columns(option: str, name: str, design: Design | IndexedDesign) -> Indices:
    """The columns of a term, however it is spelt, or of one coefficient."""
    if name in design.term_columns:
        return design.term_columns[name]
    if name in design.names[1:]:
        return np.array([design.names.index(name, 1)])
    if isinstance(design, Design):
        spellings: list[set[Any]] = [{Column(name)}]
        with suppress(ValueError):
            (term,) = parse(f"`~` ~ {name}").expand().terms
            spellings.append(set(term))
        for places, columns in zip(design.terms, design.term_columns.values(), strict=True):
            written = {design.variables[k].expression for k in places}
            plain = {argument(v) if declares_category(v) else v for v in written}
            if written in spellings or plain in spellings:
                return columns
    terms = list(design.term_columns)
    close = difflib.get_close_matches(name, terms, 1)
    advice = f"Did you mean {close[0]!r}?" if close else f"Its terms are {', '.join(terms[:10])}."
    raise ValueError(f"{option} names {name!r}, which is not a term of the model. {advice}")
