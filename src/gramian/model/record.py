"""What a model remembers of how it was fitted."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    """The cross-validated error at each penalty."""

    #: "cv" chose the least error, "1se" the largest penalty within a standard error of it.
    rule: str
    folds: int
    alphas: tuple[float, ...]
    mean: tuple[float | None, ...]
    standard_error: tuple[float | None, ...]


@dataclass(frozen=True, kw_only=True)
class Record:
    formula: str
    family: str
    #: Tweedie's power, the quantile, or Huber's scale.
    parameters: dict[str, float]
    alpha: float
    l1_ratio: float
    curve: Curve | None
    keep_rate: float
    #: Whether the fit had weights, and their column if they came from one.
    weighted: bool
    weights: str | None
    n_dropped: int
    dropped: dict[str, int]
    imputed: dict[str, int]
    solver: str
    status: str
    iterations: int
    certificate: float | None
