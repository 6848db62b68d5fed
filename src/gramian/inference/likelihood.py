"""Deviances, likelihoods and the other measures of a whole fit."""

import math
from functools import partial
from typing import Any

import numpy as np
import scipy

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.residuals import residual_products
from gramian.data.source import Rows, Source
from gramian.inference.hypotheses import judge
from gramian.inference.information import (
    ALWAYS_QR,
    against_first_class,
    expected_curvatures,
    with_first_class,
)
from gramian.inference.result import Statistics, has_unit_dispersion, is_robust
from gramian.losses import Gamma, Logistic, Loss, Poisson, Squared
from gramian.penalty import no_penalty
from gramian.solvers import Problem, Settings, Solution, Status, solve
from gramian.solvers.loss_sums import null_coef, target_totals


def measure(
    problem: Problem, solution: Solution, centred: Floats, rank: float, tested: bool
) -> Statistics:
    """Unless the fit may be `tested`, there is no p-value and no information criterion."""
    data, loss, _ = problem
    n, df_residual = data.n_rows, max(data.n_rows - rank, 0)
    if is_robust(loss):
        return Statistics(n, rank, df_residual, float(2 * solution.loss * data.total_weight))
    if problem.is_least_squares:
        deviance, null = _sums_of_squares(data, solution)
        pearson, constant = deviance, data.sum(_log_weights, 2, 1)
    else:
        deviance, pearson, constant = data.sum(partial(_sums, loss, centred), None, 3)
        null = _null_deviance(data, loss)
        if solution.status is Status.SEPARATED and not solution.diverging:
            null = 0.0  # The intercept alone runs off to a perfect fit.
    known = has_unit_dispersion(loss)
    dispersion = 1.0 if known else _ratio(pearson, df_residual)
    null_rank = data.X.constant * centred[0].size
    likelihood = _log_likelihood(data, loss, deviance, constant)
    values = {
        "null_deviance": null,
        "dispersion": dispersion,
        "r_squared": 1 - _ratio(deviance, null),
        "log_likelihood": likelihood,
    }
    if problem.is_least_squares:
        values["sigma"] = math.sqrt(dispersion)
        values["adjusted_r_squared"] = 1 - _ratio(dispersion * (n - null_rank), null)
    if tested:
        parameters = rank + (not known)
        values["aic"] = 2 * parameters - 2 * likelihood
        values["bic"] = math.log(n) * parameters - 2 * likelihood
    if tested and rank > null_rank:
        fall = _ratio(null - deviance, dispersion)
        test = judge(fall, rank - null_rank, np.inf if known else df_residual)
        values["chi_squared" if known else "f_statistic"] = test.statistic
        values |= {"df_model": test.df, "p_value": test.p_value}
    finite = {name: float(value) for name, value in values.items() if math.isfinite(value)}
    return Statistics(n, rank, df_residual, max(float(deviance), 0.0), **finite)


def anticipate(data: Source, loss: Loss, centred: Floats | None = None) -> None:
    """Let what `measure` needs join earlier passes: first before the fit, then after it."""
    if not data.streams or is_robust(loss):
        return
    if type(loss) is Squared:
        data.anticipate(_log_weights)
    elif centred is None:
        data.anticipate(partial(target_totals, loss))
    else:
        data.anticipate(partial(_sums, loss, centred))
        if _has_plain_null(data):
            data.anticipate(partial(_sums, loss, _contrasts(null_coef(data, loss), data, loss)))


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom > 0 else math.nan


def _sums_of_squares(data: Source, solution: Solution) -> tuple[float, float]:
    """Of the residuals, and of the target about its mean or, without an intercept, about zero."""
    if data.gram is not None:
        total, squares = statistics.gram(data)[[0, -1], -1]
    else:
        total, squares = data.sum(partial(_target_sums, data.target_shift), 3, 2)
    null = squares - data.X.constant * total**2 / data.total_weight
    residual = 2 * solution.loss * data.total_weight
    # The solver's figure is a difference of sums, which cancels when the fit is close.
    indirect = solution.factor is None and not (data.streams and data.gram is not None)
    if data.size <= ALWAYS_QR or residual < 1e-3 * squares or indirect:
        pull, (residual,) = residual_products(data, np.ascontiguousarray(solution.coef[None]))
        if solution.factor is not None and solution.rank is not None and solution.iterations:
            # Discount what the rounding of the intercept adds.
            residual -= pull[0, 0] ** 2 / data.total_weight
    return max(residual, 0.0), null


def _target_sums(shift: Floats, rows: Rows) -> Floats:
    targets = rows.shifted_targets(shift)[:, 0]
    return np.array([rows.weights @ targets, rows.weights @ targets**2])


def _log_weights(rows: Rows) -> float:
    return float(np.log(rows.weights[rows.weights != 1]).sum())


def _sums(loss: Loss, centred: Floats, rows: Rows) -> Floats:
    """The deviance, Pearson's statistic, and the part of the likelihood that only y decides."""
    y, weights = rows.y, rows.weights
    total, slopes, _ = loss.evaluate(y, rows.eta(with_first_class(centred)), weights)
    pearson: Any = 0.0
    constant: Any = 0.0
    if not has_unit_dispersion(loss):
        pearson = np.sum(slopes**2 / expected_curvatures(loss, centred, rows))
    if isinstance(loss, Poisson):
        constant = weights @ (scipy.special.xlogy(y, y) - y - _log_factorial(y))
    elif isinstance(loss, Gamma):
        constant = -weights @ np.log(y)
    elif isinstance(loss, Logistic):
        # A share is that of successes in `weights` trials.
        shares = (y > 0) & (y < 1)
        trials, y = weights[shares], y[shares]
        entropy = float(trials @ binary_entropy(y))
        ways = (
            _log_factorial(trials) - _log_factorial(trials * y) - _log_factorial(trials * (1 - y))
        )
        total, constant = total - entropy, ways.sum() - entropy
    return np.array([2 * total, pearson, constant])


def _log_factorial(x: Floats) -> Floats:
    return scipy.special.gammaln(x + 1)


def binary_entropy(y: Floats) -> Floats:
    """The logistic loss of a perfect fit, which is not zero for a share."""
    return -scipy.special.xlogy(y, y) - scipy.special.xlogy(1 - y, 1 - y)


def _null_deviance(data: Source, loss: Loss) -> float:
    """Of the intercept, if there is one, and the offset."""
    if _has_plain_null(data):
        coef = null_coef(data, loss)
    else:
        data = data.take(np.zeros(1, np.intp))
        coef = np.zeros((1, *loss.shape))
        if data.X.constant:
            coef = solve(Problem(data, loss, no_penalty(1)), Settings(tol=1e-12)).coef
    return data.sum(partial(_sums, loss, _contrasts(coef, data, loss)), None, 3)[0]


def _has_plain_null(data: Source) -> bool:
    """Whether passes can be saved: without an offset, the null model predicts the mean."""
    return data.streams and data.sample(data.n_rows).offset is None


def _contrasts(coef: Floats, data: Source, loss: Loss) -> Floats:
    return against_first_class(coef.reshape(data.width, *loss.shape))


def _log_likelihood(data: Source, loss: Loss, deviance: float, constant: float) -> float:
    if has_unit_dispersion(loss):
        return constant - deviance / 2
    if deviance <= 0:
        return math.inf
    if type(loss) is Squared:
        return (constant - data.n_rows * (math.log(2 * math.pi * deviance / data.n_rows) + 1)) / 2
    if isinstance(loss, Gamma):
        shape = data.total_weight / deviance
        return constant + data.total_weight * (
            shape * (math.log(shape) - 1) - math.lgamma(shape) - 0.5
        )
    return math.nan
