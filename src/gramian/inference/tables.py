"""Coefficient tables, and intervals for new rows."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy

from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.inference.result import Covariance, Inference
from gramian.losses import Logistic, Softmax
from gramian.losses.tweedie import LogLink

_CHUNK = 1_000_000
# In a separated fit, a log or logit with this variance rests on a diverging coefficient.
_DIVERGING = 100.0


class Intervals(NamedTuple):
    fit: Floats
    #: Of the linear predictor.
    std_error: Floats
    low: Floats
    high: Floats


def table(
    fit: Inference,
    covariance: Covariance | None = None,
    level: float = 0.95,
    exponentiate: bool = False,
) -> pl.DataFrame:
    """A row for each coefficient. Null marks what is not offered, NaN what is undefined.

    With `exponentiate`, estimates and limits are odds or rate ratios.
    """
    if exponentiate and not isinstance(fit.loss, Logistic | Softmax | LogLink):
        raise ValueError("Only a logit or log link has ratios to show. Leave out exponentiate.")
    covariance = covariance or fit.covariance
    estimate = fit.coef
    error = np.sqrt(covariance.variances(fit.loadings)).reshape(estimate.shape)
    margin = _critical_value(fit, covariance, level) * error
    columns = np.arange(len(estimate))
    has_error = np.isin(columns, fit.basis) & ~np.isin(columns, fit.separated)
    has_limits, has_test = (
        has_error & (fit.kind != "penalised"),
        has_error & (fit.kind == "sampling"),
    )
    restate = np.exp if exponentiate else np.asarray
    with np.errstate(all="ignore"):
        statistic = estimate / error
        values = {
            "estimate": (restate(estimate), ~np.isin(columns, fit.aliased)),
            "std_error": (error, has_error),
            "statistic": (statistic, has_test),
            "p_value": (2 * scipy.special.stdtr(covariance.df, -np.abs(statistic)), has_test),
            "conf_low": (restate(estimate - margin), has_limits),
            "conf_high": (restate(estimate + margin), has_limits),
        }
    first, repeats = int(not fit.intercept), estimate[0].size
    names = fit.names[first:]
    frame = {"term": pl.Series(names * repeats)}
    if fit.loss.shape:
        frame["class"] = pl.Series([label for label in fit.classes[1:] for _ in names])
    for name, (numbers, offered) in values.items():
        cells = np.where(offered, numbers.T.astype(object), np.array(None))[..., first:]
        frame[name] = pl.Series(cells.ravel().tolist(), dtype=pl.Float64)
    return pl.DataFrame(frame)


def covariance_matrix(fit: Inference, covariance: Covariance) -> Floats:
    """Of the estimates, in the order of `table`; NaN where there is none."""
    order = np.arange(fit.coef.size).reshape(fit.coef.shape)[int(not fit.intercept) :].T.ravel()
    loadings = fit.loadings[order]
    known = np.isfinite(table(fit, covariance)["std_error"].to_numpy())
    return np.where(np.outer(known, known), loadings @ covariance.matrix @ loadings.T, np.nan)


def intervals(
    fit: Inference,
    X: Any,
    kind: str = "confidence",
    level: float = 0.95,
    offset: Floats | None = None,
    weights: Floats | None = None,
) -> Intervals:
    """Limits for the mean at each row of X, an unshifted matrix or block, or for a new response."""
    if kind not in ("confidence", "prediction"):
        raise ValueError(f"The interval must be 'confidence' or 'prediction', not {kind!r}.")
    fit.require("Intervals", "sampling", "posterior")
    if fit.loss.shape:
        raise ValueError("Multinomial fits have no intervals for new rows.")
    if kind == "prediction" and not fit.is_least_squares:
        raise ValueError("Prediction intervals need least squares. Ask for 'confidence'.")
    covariance, block = fit.covariance, inputs.as_block(X)
    eta, variance = np.empty((2, block.n_rows))
    step = max(_CHUNK // block.width, 1)
    for start in range(0, block.n_rows, step):
        span = slice(start, start + step)
        design = block.rows(span).to_array()
        design[:, 0] = fit.intercept
        design[:, 1:] -= fit.shift - block.shift
        eta[span], variance[span] = design @ fit.centred, covariance.variances(design @ fit.root)
    eta += 0.0 if offset is None else offset
    variance[inestimable(fit, block)] = np.nan
    if fit.separated:
        variance[variance > _DIVERGING] = np.nan
    error = np.sqrt(variance)
    if kind == "prediction":
        with np.errstate(divide="ignore"):
            variance += np.float64(fit.statistics.dispersion) / (1 if weights is None else weights)
    margin, mean = _critical_value(fit, covariance, level) * np.sqrt(variance), fit.loss.mean
    with np.errstate(over="ignore"):
        return Intervals(mean(eta), error, mean(eta - margin), mean(eta + margin))


def inestimable(fit: Inference, block: Block) -> Array:
    """The rows that break a relation among aliased columns, so that no data decides their mean."""
    found = np.zeros(block.n_rows, bool)
    if fit.relations is not None:
        relations = fit.restate(fit.relations, block.shift)
        step = max(_CHUNK // relations.shape[1], 1)
        for start in range(0, block.n_rows, step):
            span = slice(start, start + step)
            found[span] = (np.abs(block.rows(span).matvec(relations)) > 1).any(axis=1)
    return found


def _critical_value(fit: Inference, covariance: Covariance, level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, but it is {level!r}.")
    # Like R's confint.default, Gamma and Tweedie limits are normal although their tests use t.
    df = np.inf if isinstance(fit.loss, LogLink) else covariance.df
    return float(-scipy.special.stdtrit(df, (1 - level) / 2))
