"""The coefficient table of a fitted estimator."""

import copy
import warnings
from typing import Any, NoReturn

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from gramian import errors
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.estimators.base import ConvergenceWarning, LinearModel, SeparationWarning
from gramian.estimators.logistic import LogLoss
from gramian.estimators.robust import HuberRegressor
from gramian.estimators.sgd_base import Descent
from gramian.inference import clusters, sandwich, tables
from gramian.inference.analyse import analyse
from gramian.losses import Pinball
from gramian.runtime.threads import use_threads
from gramian.solvers import Problem, Settings, Solution, Status, solve
from gramian.solvers.huber_scale import at_scale, fit_huber
from gramian.solvers.objective import Objective
from gramian.solvers.problem import LARGEST_MATRIX

_FINISH = Settings(tol=1e-12)


def infer(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    offset: Any = None,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
    *,
    level: float = 0.95,
    exponentiate: bool = False,
) -> pl.DataFrame:
    """Estimates, standard errors, tests and intervals, given the data that were fitted.

    `se` is "classical", "HC0" to "HC3", "cluster" or "newey-west". `cluster` holds one or two
    columns of labels, and `lags` is Newey-West's. Weights are precision weights.

    A penalised fit has no p-values, and many defaults are penalties: for tests use
    `LogisticRegression(C=np.inf)`, and `alpha=0` in quantile and generalised linear models.
    Huber's default penalty is so slight that it is dropped, unless it would change the estimates.
    """
    sandwich.choose(se, cluster, lags)
    model = _private_copy(estimator)
    block, y, weights, offset = model._read(X, y, sample_weight, offset, reset=False)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(f"y has {y.shape[1]} columns. Fit and infer one target at a time.")
    if y.ndim == 2:
        y, offset = y[:, 0], None if offset is None else offset[:, 0]
    classes = _fitted_classes(model)
    if not np.array_equal(classes, _fitted_classes(estimator)):
        _refuse("y has other classes")
    if cluster is not None:
        observed = slice(None) if weights is None else weights > 0
        cluster = [labels[observed] for labels in clusters.as_columns(cluster, len(y))]
    with use_threads(model.n_jobs, block.fit_size):
        try:
            problem, start, names = _restate(model, block, y, weights, offset)
            problem, solution = _finish(model, problem, start)
            if isinstance(model, HuberRegressor) and problem.penalty.l2.any():
                problem, solution = _without_slight_ridge(model, problem, solution)
        except errors.NonFiniteError:
            inputs.explain_non_finite(block, model._names())
        solution._replace(dependent=()).warn(names, ConvergenceWarning, SeparationWarning)
        fit = analyse(problem, solution, names, classes=classes)
        fit.require("Standard errors", "sampling", "posterior", "penalised")
        covariance = sandwich.covariance(problem.data, fit, se, cluster, lags)
    return tables.table(fit, covariance, level, exponentiate)


def _private_copy(estimator: Any) -> LinearModel:
    if isinstance(estimator, LinearModel):
        check_is_fitted(estimator)
    is_batch = isinstance(estimator, LinearModel) and not isinstance(estimator, Descent)
    if not (is_batch and hasattr(estimator, "solution_")):
        raise TypeError(
            f"infer needs one of gramian's batch estimators, not {type(estimator).__name__} from "
            f"{type(estimator).__module__}. Fit one such as gramian.LinearRegression."
        )
    if not getattr(estimator, "refit", True):
        raise ValueError("With refit=False the coefficients are an average. Use refit=True.")
    if estimator.solution_.coef[0].size > 1 and not hasattr(estimator, "classes_"):
        raise ValueError("The estimator has several targets. Fit and infer one at a time.")
    return copy.copy(estimator)


def _restate(
    model: LinearModel, X: Block, y: Array, weights: Array | None, offset: Array | None
) -> tuple[Problem, Floats, list[str]]:
    """The problem that the estimator solved, its answer, and the names of its columns."""
    data = inputs.in_memory(X, y, weights, offset, model.fit_intercept)
    problem = model._problem(data, *model._penalty())
    columns = np.arange(data.width)
    if model._encoding is not None:
        columns = model._encoding.without_baselines(problem.penalty.free, model.fit_intercept)
    given = model._names()
    names = [f"x{j}" if given is None else str(given[j]) for j in columns[1:] - 1]
    return problem.take(columns), model.solution_.coef.reshape(problem.shape)[columns], names


def _fitted_classes(model: Any) -> Any:
    return model.classes_[model._fitted_classes] if isinstance(model, LogLoss) else ()


def _finish(model: LinearModel, problem: Problem, start: Floats) -> tuple[Problem, Solution]:
    """Take the fit to full precision, after which it must still be the estimator's."""
    data, _, penalty = problem
    if isinstance(model, HuberRegressor):
        solution, scale = fit_huber(data, model.epsilon, penalty, _FINISH, start)
        problem, before = (at_scale(problem, model.epsilon, s) for s in (scale, model.scale_))
    else:
        # The pinball loss has no Newton steps.
        settings = model._settings() if isinstance(problem.loss, Pinball) else _FINISH
        solution, before = solve(problem, settings, start), problem
    stored = model.solution_._replace(coef=start)
    if not np.allclose(
        np.append(solution.coef, solution.loss), np.append(start, stored.loss), 1e-9, 0
    ):
        _require_same_data(before, stored, solution)
    return problem, _within(model.tol, solution)


def _without_slight_ridge(
    model: HuberRegressor, problem: Problem, solution: Solution
) -> tuple[Problem, Solution]:
    """The unpenalised fit, if the penalty moves it by under 1% of a standard error."""
    data, penalty = problem.data, problem.penalty.scaled(0.0)
    if data.width < min(data.n_rows, LARGEST_MATRIX):
        free, scale = fit_huber(data, model.epsilon, penalty, _FINISH, solution.coef)
        unpenalised = at_scale(problem._replace(penalty=penalty), model.epsilon, scale)
        rise = Objective(unpenalised).at(data.centre(solution.coef)).loss - free.loss
        if 2 * data.n_rows * rise <= (0.01 * scale) ** 2:
            return unpenalised, _within(model.tol, free)
    warnings.warn(
        f"alpha={model.alpha} shrinks the estimates, so there are no p-values or intervals. "
        "For tests, fit with alpha=0.",
        errors.InferenceWarning,
        stacklevel=errors.caller_depth(),
    )
    return problem, solution


def _within(tol: float, solution: Solution) -> Solution:
    """Rounding may stop a fit short of full precision, and yet within the estimator's `tol`."""
    met = solution.status is Status.STALLED and solution.certificate <= tol
    return solution._replace(status=Status.CONVERGED) if met else solution


def _require_same_data(problem: Problem, stored: Solution, finished: Solution) -> None:
    objective = Objective(problem)
    old, new = (objective.at(problem.data.centre(s.coef).ravel()) for s in (stored, finished))
    scale = objective.scale(old, objective.penalty)
    slack = (1e-5 + 10 * stored.certificate) * scale + objective.floor
    if abs(old.loss - stored.loss) > slack:
        _refuse(f"its mean loss was {stored.loss:.6g} then and is {old.loss:.6g} now")
    gain = old.loss - new.loss + objective.penalty.rise(new.coef, old.coef)
    if gain > slack and stored.status is Status.CONVERGED:
        _refuse("its coefficients are not the optimum for them")


def _refuse(evidence: str) -> NoReturn:
    raise ValueError(
        f"The estimator was not fitted on these data with its present parameters: {evidence}. "
        "Pass the X, y, sample_weight and offset that were given to fit."
    )
