"""Linear models that are right by default, and fast. Names load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "errors": (
        "ConvergenceWarning",
        "ExtrapolationWarning",
        "InferenceWarning",
        "MissingValuesWarning",
        "RankWarning",
        "SeparationWarning",
    ),
    "estimators.glm": ("GammaRegressor", "PoissonRegressor", "TweedieRegressor"),
    "estimators.lasso_cv": ("ElasticNetCV", "LassoCV"),
    "estimators.least_squares": ("ElasticNet", "Lasso", "LinearRegression", "Ridge"),
    "estimators.logistic": ("LogisticRegression",),
    "estimators.logistic_cv": ("LogisticRegressionCV",),
    "estimators.ridge_cv": ("RidgeCV",),
    "estimators.robust": ("HuberRegressor", "QuantileRegressor"),
    "estimators.calibration": ("PlattScaling", "TemperatureScaling"),
    "estimators.ftrl": ("FTRLClassifier", "FTRLRegressor"),
    "estimators.infer": ("infer",),
    "estimators.sgd": ("SGDClassifier", "SGDRegressor"),
    "inference.calibration": ("calibration_error",),
    "model.files": ("load",),
    "model.fitting": ("fit",),
    "model.model": ("Model",),
    "model.stream_model": ("StreamModel",),
    "model.streaming": ("stream",),
    "report.plots": ("plot_cv", "plot_loss", "plot_path", "plot_reliability"),
    "selection.paths": ("Path", "path"),
    "solvers.solution": ("Solution", "Status"),
}

if TYPE_CHECKING:
    from gramian.errors import ConvergenceWarning as ConvergenceWarning
    from gramian.errors import ExtrapolationWarning as ExtrapolationWarning
    from gramian.errors import InferenceWarning as InferenceWarning
    from gramian.errors import MissingValuesWarning as MissingValuesWarning
    from gramian.errors import RankWarning as RankWarning
    from gramian.errors import SeparationWarning as SeparationWarning
    from gramian.estimators.calibration import PlattScaling as PlattScaling
    from gramian.estimators.calibration import TemperatureScaling as TemperatureScaling
    from gramian.estimators.ftrl import FTRLClassifier as FTRLClassifier
    from gramian.estimators.ftrl import FTRLRegressor as FTRLRegressor
    from gramian.estimators.glm import GammaRegressor as GammaRegressor
    from gramian.estimators.glm import PoissonRegressor as PoissonRegressor
    from gramian.estimators.glm import TweedieRegressor as TweedieRegressor
    from gramian.estimators.infer import infer as infer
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
    from gramian.estimators.sgd import SGDClassifier as SGDClassifier
    from gramian.estimators.sgd import SGDRegressor as SGDRegressor
    from gramian.inference.calibration import calibration_error as calibration_error
    from gramian.model.files import load as load
    from gramian.model.fitting import fit as fit
    from gramian.model.model import Model as Model
    from gramian.model.stream_model import StreamModel as StreamModel
    from gramian.model.streaming import stream as stream
    from gramian.report.plots import plot_cv as plot_cv
    from gramian.report.plots import plot_loss as plot_loss
    from gramian.report.plots import plot_path as plot_path
    from gramian.report.plots import plot_reliability as plot_reliability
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
