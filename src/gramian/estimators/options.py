"""Parameters that estimators share, declared once."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, dataclass_transform

from gramian.solvers.problem import TOLERANCE


@dataclass_transform(eq_default=False)
def estimator[Class: type](cls: Class) -> Class:
    """Write the `__init__` that scikit-learn expects: it stores each annotated parameter."""
    dataclass(cls, eq=False, repr=False)
    return cls


@estimator
class Common:
    _: KW_ONLY
    fit_intercept: bool = True
    #: Penalise the coefficients of standardised columns. They are still reported in X's units.
    standardize: bool = False
    #: A multiplier of the penalty for each column; 0 leaves that column unpenalised.
    penalty_factor: Any = None
    #: Bounds on the coefficients: one number, or one for each column.
    lower: Any = None
    upper: Any = None
    #: "ignore" gives no effect to a category's level that the fit did not see.
    handle_unknown: str = "error"
    #: The most threads to use. None is all cores.
    n_jobs: int | None = None


@estimator
class Iterative(Common):
    _: KW_ONLY
    solver: str = "auto"
    #: The relative gap to the optimal objective that the solver must certify.
    tol: float = TOLERANCE
    #: None is the chosen solver's own limit.
    max_iter: int | None = None
