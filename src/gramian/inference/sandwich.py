"""Covariances that stay valid under unequal variances, clustering or serial correlation."""

import warnings
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gramian import errors
from gramian.arrays import Floats, zeros
from gramian.data.source import Rows, Source
from gramian.errors import InferenceWarning
from gramian.inference import scores
from gramian.inference.clusters import clustered
from gramian.inference.information import GRAM_LIMIT
from gramian.inference.result import Covariance, Inference
from gramian.losses import Huber, Pinball
from gramian.solvers import triangular

ERRORS = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "newey-west")
_POWERS = {"HC2": 1, "HC3": 2}
_SPELLINGS = {name.lower(): name for name in ERRORS} | {"hac": "newey-west"}


def choose(se: str | None = None, cluster: Any = None, lags: int | None = None) -> str:
    """The one of `ERRORS` that these arguments ask for. All but "classical" need the rows."""
    name = _SPELLINGS.get(str("classical" if se is None else se).lower().replace("_", "-"))
    if name is None:
        raise ValueError(f"se={se!r} is not offered. Use one of {', '.join(ERRORS)}.")
    if cluster is not None and lags is not None:
        raise ValueError("cluster and lags cannot be combined. Give one of them.")
    if cluster is None and name == "cluster":
        raise ValueError("se='cluster' needs cluster, which says what group each row is in.")
    if lags is not None and (not isinstance(lags, Integral) or lags < 0):
        raise ValueError(f"lags must be a whole number, 0 or more, but it is {lags!r}.")
    if cluster is None and lags is None:
        return name
    argument, implied = ("cluster", "cluster") if lags is None else ("lags", "newey-west")
    if se is not None and name not in ("HC0", "HC1", implied):
        raise ValueError(f"se={se!r} is not offered with {argument}. Use 'HC0', 'HC1' or none.")
    return implied if name == "classical" else name


def covariance(
    data: Source,
    fit: Inference,
    se: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
) -> Covariance:
    """`data` is what was fitted. `cluster` has one or two columns of labels for its rows.

    Clustered errors have HC1's correction unless `se` is "HC0"; Newey-West's only if it is "HC1".
    """
    name = choose(se, cluster, lags)
    if name == "classical":
        return fit.covariance
    fit.require(f"{name} errors", "sampling")
    if fit.is_collapsed:
        return fit.covariance._replace(name=name)
    if name in _POWERS and (fit.loss.shape or isinstance(fit.loss, Pinball)):
        raise ValueError(f"{name} needs leverages, which this loss lacks. Use 'HC0' or 'HC1'.")
    if cluster is not None:
        found = clustered(data, fit, cluster, name != "HC0")
    else:
        unknown, correction = None, _correction(fit) if name == "HC1" else 1.0
        if lags is not None or name == "newey-west":
            lags = _check_lags(lags, data.n_rows)
            name = f"Newey-West, {lags} lags"
            meat = data.sum(partial(_serial, fit, lags), *scores.pass_cost(data, fit)).products
        else:
            meat, alone = _meat(data, fit, name)
            unknown = np.array(alone) if alone else None
        found = Covariance(name, meat * correction, fit.df, unknown)
    usual = np.trace(fit.covariance.matrix) / max(len(fit.upper), 1)
    found = found._replace(least=1e-14 * usual if usual > 0 else 0.0)
    _warn_if_unsound(fit, found)
    return found


def default_sandwich(data: Source, fit: Inference) -> Floats | None:
    """A quantile's scores have a variance that is known in advance. A user's loss gets HC1.

    Under Huber's, a row's squared score lacks its leverage's share of the pooled variance.
    """
    if not fit.statistics.df_residual:
        return None
    if isinstance(fit.loss, Pinball):
        variance = fit.loss.quantile * (1 - fit.loss.quantile)
        return variance * _meat(data, fit, "design")[0]
    if not isinstance(fit.loss, Huber):
        return _correction(fit) * _meat(data, fit, "HC0")[0]
    own, lost, squares = data.sum(partial(_own_and_lost, fit), *scores.pass_cost(data, fit))
    return own + lost * squares / fit.statistics.df_residual


def _own_and_lost(fit: Inference, rows: Rows) -> tuple[Floats, Floats, float]:
    whitened, squares = rows.X.matvec(fit.root), np.square(scores.slopes(fit, rows))
    shares = rows.weights * scores.leverages(fit, rows, whitened)
    own, lost = ((whitened.T * weights) @ whitened for weights in (squares, shares))
    return own, lost, float(np.sum(squares / rows.weights))


def _correction(fit: Inference) -> float:
    return fit.statistics.n_rows / (fit.statistics.df_residual or np.nan)


def _check_lags(lags: int | None, n_rows: int) -> int:
    if lags is not None and lags >= n_rows:
        raise ValueError(f"lags must be less than the number of rows, {n_rows}, but it is {lags}.")
    return int(4 * (n_rows / 100) ** (2 / 9) if lags is None else lags)


def _meat(data: Source, fit: Inference, kind: str) -> tuple[Floats, list[Floats]]:
    """The sum of the scores' squares, and the directions of the rows that fit themselves."""
    if fit.loss.shape:
        return data.sum(partial(_squared_scores, fit), *scores.pass_cost(data, fit)), []
    # Whitening the rows first keeps more digits. Whitening their sum is much quicker.
    condition, _ = triangular.condition(np.ascontiguousarray(fit.upper), zeros(len(fit.upper)))
    direct = condition < GRAM_LIMIT
    cost, size = scores.pass_cost(data, fit)
    if direct and kind not in _POWERS:
        cost = data.X.pass_cost + data.X.gram_cost
    meat, alone = data.sum(partial(_block_meat, fit, kind, direct), cost, size)
    return fit.root.T @ meat @ fit.root if direct else meat, alone


def _block_meat(fit: Inference, kind: str, direct: bool, rows: Rows) -> tuple[Floats, list[Floats]]:
    weights = np.square(rows.weights if kind == "design" else scores.slopes(fit, rows))
    if direct and kind not in _POWERS:
        return rows.X.gram(weights), []
    whitened, directions = rows.X.matvec(fit.root), []
    if kind in _POWERS:
        room = 1 - scores.leverages(fit, rows, whitened)
        alone = np.flatnonzero(room < scores.SELF_FITTED)
        directions = [row / np.linalg.norm(row) for row in whitened[alone]]
        room[alone] = np.inf
        weights /= room ** _POWERS[kind]
    return rows.X.gram(weights) if direct else (whitened.T * weights) @ whitened, directions


def _squared_scores(fit: Inference, rows: Rows) -> Floats:
    values = scores.scores(fit, rows)
    return values.T @ values


def _serial(fit: Inference, lags: int, rows: Rows) -> scores.Serial:
    return scores.Serial.of(scores.scores(fit, rows), lags)


def _warn_if_unsound(fit: Inference, found: Covariance) -> None:
    loadings, shown = fit.loadings, [j for j in fit.basis if j not in fit.separated]
    variances, reason = found.variances(loadings), "there are too few rows or clusters for them"
    if found.unknown is not None:
        reason = "they rest on a row of leverage 1. Drop or merge such columns"
    faults = {
        f"are NaN: {reason}": np.isnan(variances),
        "are under a tenth of the default ones. Do not trust them if they rest on a few rows or "
        "clusters, as a rare level's do": variances < fit.covariance.variances(loadings) / 100,
    }
    for fault, marked in faults.items():
        names = [repr(fit.names[j]) for j in shown if marked.reshape(len(fit.names), -1)[j].any()]
        if names:
            warnings.warn(
                f"The standard errors ({found.name}) of {errors.listed(names, 10)} {fault}.",
                InferenceWarning,
                errors.caller_depth(),
            )
