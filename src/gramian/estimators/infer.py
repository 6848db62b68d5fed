"""The coefficient table of a fitted estimator."""

import copy
from typing import Any, NoReturn

import numpy as np
import polars as pl
from sklearn.utils.validation import check_is_fitted

from gramian import errors
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.estimators.base import ConvergenceWarning, LinearModel, SeparationWarning
from gramian.estimators.robust import HuberRegressor
from gramian.inference import clusters, sandwich, tables
from gramian.inference.analyse import analyse
from gramian.losses import Huber, Pinball
from gramian.runtime.threads import use_threads
from gramian.solvers import Problem, Settings, Solution, Status, solve
from gramian.solvers.huber_scale import fit_huber
from gramian.solvers.objective import Objective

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
    `LogisticRegression(C=np.inf)`, and `alpha=0` in Huber, quantile and generalised linear models.
    """
    sandwich.choose(se, cluster, lags)
    model = _private_copy(estimator)
    block = model._read_design(X, reset=False)
    weights = inputs.as_weights(sample_weight, block.n_rows)
    y, weights = model._read_target(y, weights, block.n_rows)
    if y.ndim == 2 and y.shape[1] > 1:
        raise ValueError(f"y has {y.shape[1]} columns. Fit and infer one target at a time.")
    y, classes = y.ravel(), getattr(model, "classes_", ())
    if not np.array_equal(classes, getattr(estimator, "classes_", ())):
        _refuse("y has other classes")
    if offset is not None:
        offset = model._read_offset(offset, y)
    if cluster is not None:
        observed = slice(None) if weights is None else weights > 0
        cluster = [labels[observed] for labels in clusters.as_columns(cluster, len(y))]
    with use_threads(model.n_jobs, block.n_rows * block.row_size):
        try:
            problem, start, names = _restate(model, block, y, weights, offset)
            problem, solution = _finish(model, problem, start)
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
    if not (isinstance(estimator, LinearModel) and hasattr(estimator, "solution_")):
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
    problem = model._problem(data, *_strengths(model, data.total_weight))
    columns = np.arange(data.width)
    if model._encoding is not None:
        columns = model._encoding.without_baselines(problem.penalty.free, model.fit_intercept)
    given = model._names()
    names = [f"x{j}" if given is None else str(given[j]) for j in columns[1:] - 1]
    return problem.take(columns), model.solution_.coef.reshape(problem.shape)[columns], names


def _strengths(model: Any, total_weight: float) -> tuple[float, float]:
    """The penalty that was given, or else the one that cross-validation chose."""
    if hasattr(model, "C_"):
        strength, ratio = 1 / (np.ravel(model.C_)[0] * total_weight), np.ravel(model.l1_ratio_)[0]
    elif hasattr(model, "mse_path_"):
        strength, ratio = model.alpha_, getattr(model, "l1_ratio_", 1.0)
    elif hasattr(model, "alpha_") or type(model)._strengths is LinearModel._strengths:
        alpha = getattr(model, "alpha_", getattr(model, "alpha", 0.0))
        strength, ratio = np.ravel(alpha)[0] / total_weight, 0.0
    else:
        return model._strengths(total_weight)
    return strength * ratio, strength * (1 - ratio)


def _finish(model: LinearModel, problem: Problem, start: Floats) -> tuple[Problem, Solution]:
    """Take the fit to full precision, after which it must still be the estimator's."""
    data, _, penalty = problem
    if isinstance(model, HuberRegressor):
        solution, scale = fit_huber(data, model.epsilon, penalty, _FINISH, start)
        problem, before = (
            Problem(data, Huber(model.epsilon * s), penalty.scaled(s / 2))
            for s in (scale, model.scale_)
        )
    else:
        # The pinball loss has no Newton steps.
        settings = model._settings() if isinstance(problem.loss, Pinball) else _FINISH
        solution, before = solve(problem, settings, start), problem
    stored = model.solution_._replace(coef=start)
    if not np.allclose(
        np.append(solution.coef, solution.loss), np.append(start, stored.loss), 1e-9, 0
    ):
        _require_same_data(before, stored, solution)
    if solution.status is Status.STALLED and solution.certificate <= model.tol:
        solution = solution._replace(status=Status.CONVERGED)
    return problem, solution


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
