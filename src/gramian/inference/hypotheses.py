"""Tests of whole terms, and of one model against a larger one."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy

from gramian import errors
from gramian.arrays import Floats
from gramian.inference.result import Covariance, Inference, Term, is_robust


class Test(NamedTuple):
    #: F, or chi-squared where `df_residual` is None.
    statistic: float
    df: float
    df_residual: float | None
    p_value: float


def judge(chi_squared: float, df: float, df_residual: float = np.inf) -> Test:
    """Refer a statistic to chi-squared, or to F if its dispersion was estimated."""
    chi_squared = max(float(chi_squared), 0.0)
    if np.isinf(df_residual):
        return Test(chi_squared, df, None, float(scipy.special.chdtrc(df, chi_squared)))
    ratio = chi_squared / df
    return Test(ratio, df, df_residual, float(scipy.special.fdtrc(df, df_residual, ratio)))


def term_tests(fit: Inference, type: int = 2, covariance: Covariance | None = None) -> pl.DataFrame:
    """Test each term after those before it (type 1), or after all that do not contain it (type 2).

    For least squares this is the analysis of variance; for other fits these are Wald tests.
    """
    if type not in (1, 2):
        raise ValueError(f"type must be 1 (sequential) or 2, not {type!r}.")
    fit.require("P-values", "sampling")
    covariance = covariance or fit.covariance
    effects = fit.upper @ fit.centred[fit.basis].ravel()
    rows: list[tuple[str, int, float | None, float | None, float | None]] = []
    for place, term in enumerate(fit.terms):
        later = fit.terms[place + 1 :] if type == 1 else [t for t in fit.terms if _within(term, t)]
        df = len(fit.coordinates(term))
        if not df or np.isin(term.columns, np.subtract(fit.separated, 1)).any():
            rows.append((term.name, df, None, None, None))
            continue
        directions = _directions(fit, term, list(later))
        effect = directions @ effects
        test = judge(_wald(effect, directions, covariance), df, covariance.df)
        if np.isnan(test.statistic) and np.isfinite(covariance.matrix).all():
            warnings.warn(
                f"The term {term.name!r} has no test ({covariance.name}): too few rows or clusters "
                "bear on it. Merge its rare levels, or use classical errors.",
                errors.InferenceWarning,
                errors.caller_depth(),
            )
        squares = float(effect @ effect) if fit.is_least_squares else None
        rows.append((term.name, df, squares, test.statistic, test.p_value))
    if fit.is_least_squares:
        whole = fit.statistics
        rows.append(("Residuals", int(whole.df_residual), whole.deviance, None, None))
    numbers = dict.fromkeys(["sum_sq", "statistic", "p_value"], pl.Float64)
    return pl.DataFrame(rows, {"term": pl.String, "df": pl.Int64, **numbers}, orient="row")


def all_terms(fit: Inference, covariance: Covariance) -> Test:
    """The Wald test of every coefficient but the intercept."""
    # `upper` is triangular, so the slopes alone decide all coordinates after the intercept's.
    directions = np.eye(len(fit.upper))[fit.intercept * fit.coef[0].size :]
    effect = directions @ fit.upper @ fit.centred[fit.basis].ravel()
    return judge(_wald(effect, directions, covariance), len(effect), covariance.df)


def compare(first: Inference, second: Inference) -> Test:
    """The F or likelihood ratio test of two fits to the same rows, one nested in the other."""
    for fit in (first, second):
        fit.require("P-values", "sampling")
        if is_robust(fit.loss) or fit.firth:
            raise ValueError("Huber, quantile and Firth fits have no deviance test. Test a term.")
        if fit.at_bound:
            raise ValueError(
                "A fit with a coefficient at a bound has no such test. Drop the bound."
            )
    small, large = sorted((first.statistics, second.statistics), key=lambda whole: whole.rank)
    if first.loss != second.loss or small.n_rows != large.n_rows:
        raise ValueError(
            "The models differ in their family or their number of rows "
            f"({small.n_rows} and {large.n_rows}). Fit both to the same rows."
        )
    nulls = small.null_deviance or 0.0, large.null_deviance or 0.0
    if first.intercept == second.intercept and not np.isclose(*nulls, rtol=1e-6, atol=0):
        raise ValueError("The models differ in their response, weights or offset. Use the same.")
    if small.rank == large.rank or small.deviance < large.deviance * (1 - 1e-9):
        raise ValueError("Neither model is nested in the other. Compare their AIC instead.")
    fall = (small.deviance - large.deviance) / (large.dispersion or np.nan)
    return judge(fall, large.rank - small.rank, min(first.df, second.df))


def _within(term: Term, other: Term) -> bool:
    return set(term.variables or [term.name]) < set(other.variables)


def _directions(fit: Inference, term: Term, later: list[Term]) -> Floats:
    """Orthonormal rows for what a term adds to all but the later terms."""
    # A row of inv(upper) is orthogonal to every column of upper but its own.
    inverse = fit.root[fit.basis].reshape(fit.upper.shape)
    order = np.concatenate([fit.coordinates(t) for t in (*later, term)])
    return np.linalg.qr(inverse[order].T)[0].T[-len(fit.coordinates(term)) :]


def _wald(effect: Floats, directions: Floats, covariance: Covariance) -> float:
    """NaN where the covariance is singular, as with fewer clusters than coefficients."""
    if not np.isfinite(covariance.variances(directions)).all():
        return np.nan
    values, vectors = np.linalg.eigh(directions @ covariance.matrix @ directions.T)
    if values[0] <= 1e-12 * values[-1]:
        return np.nan
    return float(np.sum((effect @ vectors) ** 2 / values))
