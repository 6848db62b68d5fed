"""Linear models that are right by default, and fast. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "errors": ("ConvergenceWarning", "RankWarning", "SeparationWarning"),
    "estimators.glm": ("GammaRegressor", "PoissonRegressor", "TweedieRegressor"),
    "estimators.lasso_cv": ("ElasticNetCV", "LassoCV"),
    "estimators.least_squares": ("ElasticNet", "Lasso", "LinearRegression", "Ridge"),
    "estimators.logistic": ("LogisticRegression",),
    "estimators.logistic_cv": ("LogisticRegressionCV",),
    "estimators.ridge_cv": ("RidgeCV",),
    "estimators.robust": ("HuberRegressor", "QuantileRegressor"),
    "selection.paths": ("Path", "path"),
    "solvers.solution": ("Solution", "Status"),
}

if TYPE_CHECKING:
    from gramian.errors import ConvergenceWarning as ConvergenceWarning
    from gramian.errors import RankWarning as RankWarning
    from gramian.errors import SeparationWarning as SeparationWarning
    from gramian.estimators.glm import GammaRegressor as GammaRegressor
    from gramian.estimators.glm import PoissonRegressor as PoissonRegressor
    from gramian.estimators.glm import TweedieRegressor as TweedieRegressor
    from gramian.estimators.lasso_cv import ElasticNetCV as ElasticNetCV
    from gramian.estimators.lasso_cv import LassoCV as LassoCV
    from gramian.estimators.least_squares import ElasticNet as ElasticNet
    from gramian.estimators.least_squares import Lasso as Lasso
    from gramian.estimators.least_squares import LinearRegression as LinearRegression
    from gramian.estimators.least_squares import Ridge as Ridge
    from gramian.estimators.logistic import LogisticRegression as LogisticRegression
    from gramian.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from gramian.estimators.ridge_cv import RidgeCV as RidgeCV
    from gramian.estimators.robust import HuberRegressor as HuberRegressor
    from gramian.estimators.robust import QuantileRegressor as QuantileRegressor
    from gramian.selection.paths import Path as Path
    from gramian.selection.paths import path as path
    from gramian.solvers.solution import Solution as Solution
    from gramian.solvers.solution import Status as Status
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"gramian.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'gramian' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _HOMES.values() for name in names)
