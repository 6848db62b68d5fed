"""`fit`: from a formula and a table to a `Model`."""

from collections.abc import Mapping
from typing import Any

from gramian.model.model import Model


def fit(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    alpha: float | str | None = None,
    l1_ratio: float = 1.0,
    cv: int = 10,
    seed: int = 0,
    weights: Any = None,
    lower: Mapping[str, float] | float | None = None,
    upper: Mapping[str, float] | float | None = None,
    penalty_factor: Mapping[str, float] | None = None,
    power: float = 1.5,
    quantile: float = 0.5,
    firth: bool = False,
    keep_rate: float = 1.0,
    missing: str = "drop",
    encoding: str = "utf-8",
    n_jobs: int | None = None,
) -> Model:
    """`data` is a frame, path(s), glob or open `Table`. `missing`: drop, error or impute."""
    raise NotImplementedError
