"""Signs that a fit should not be trusted: influential rows, collinearity, patterned residuals."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import scipy

from gramian.arrays import Floats, Indices
from gramian.data.source import Rows, Source
from gramian.data.statistics import triangle
from gramian.inference import scores
from gramian.inference.hypotheses import Test, judge
from gramian.inference.information import expected_curvatures, with_first_class
from gramian.inference.likelihood import binary_entropy
from gramian.inference.result import Inference, has_unit_dispersion, is_robust
from gramian.losses import Logistic, Loss
from gramian.runtime.compiler import kernel


@dataclass(frozen=True)
class Diagnostics:
    #: Each row's position, as `row`, and its `influence`.
    rows: pl.DataFrame
    #: See `inflation`.
    vif: pl.DataFrame
    condition_number: float | None
    aliased: tuple[str, ...]
    breusch_pagan: Test | None
    durbin_watson: float | None


def diagnose(data: Source, fit: Inference, positions: Indices | None = None) -> Diagnostics:
    """All that applies to this fit. `data` are its rows or a sample, at these `positions`."""
    places = np.arange(data.n_rows) if positions is None else positions
    is_sample = data.n_rows < fit.statistics.n_rows  # If so, its rows are not neighbours.
    return Diagnostics(
        rows=influence(data, fit).select(pl.Series("row", places), pl.all()),
        vif=inflation(fit),
        condition_number=condition_number(fit),
        aliased=tuple(fit.names[j] for j in fit.aliased),
        breusch_pagan=breusch_pagan(data, fit),
        durbin_watson=None if is_sample else durbin_watson(data, fit),
    )


def influence(data: Source, fit: Inference) -> pl.DataFrame:
    """For each row: fitted, residual, deviance_residual, leverage, standardised_residual,
    studentised_residual and cooks_distance. NaN where one is undefined for the row or the fit.

    For a multinomial fit, `fitted` is the probability of the row's own class.
    """
    values = data.collect(partial(_row_values, fit), scores.pass_cost(data, fit)[0])
    fitted, residual, deviance, pearson, leverage = values.T
    whole, room = fit.statistics, np.where(1 - leverage < scores.SELF_FITTED, np.nan, 1 - leverage)
    dispersion = whole.dispersion or np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        without_row = (whole.deviance - deviance**2 / room) / (whole.df_residual - 1)
        squares = deviance**2 + leverage * pearson**2 / room
        squares /= 1.0 if has_unit_dispersion(fit.loss) else without_row
        return pl.DataFrame(
            {
                "fitted": fitted,
                "residual": residual,
                "deviance_residual": deviance,
                "leverage": leverage,
                "standardised_residual": deviance / np.sqrt(dispersion * room),
                "studentised_residual": np.sign(deviance) * np.sqrt(squares),
                "cooks_distance": (pearson / room) ** 2 * leverage / (dispersion * whole.rank),
            }
        )


def inflation(fit: Inference) -> pl.DataFrame:
    """Fox and Monette's GVIF for each term, and `adjusted`, GVIF**(1/(2·df)), to compare them."""
    upper, first = _slopes_root(fit)
    inverse, rows = fit.root[fit.basis].reshape(fit.upper.shape), []
    for term in fit.terms:
        own = fit.coordinates(term)
        if len(own):
            logarithm = _log_volume(upper[:, own - first]) + _log_volume(inverse[own].T)
            growth = np.exp(np.minimum([2 * logarithm, logarithm / len(own)], 700))
            rows.append((term.name, len(own), *growth))
    schema = {"term": pl.String, "df": pl.Int64, "gvif": pl.Float64, "adjusted": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


def condition_number(fit: Inference) -> float | None:
    """Of the estimated columns, weighted, centred and scaled to unit length: it has no units."""
    upper, _ = _slopes_root(fit)
    if not len(upper):
        return None
    values = scipy.linalg.svdvals(upper / np.linalg.norm(upper, axis=0))
    return float(values[0] / values[-1])


def breusch_pagan(data: Source, fit: Inference) -> Test | None:
    """Whether the columns predict the squared, weighted residuals of least squares."""
    if not (fit.is_least_squares and fit.statistics.dispersion and len(fit.basis)):
        return None
    gram = data.sum(partial(_auxiliary_gram, fit), *scores.pass_cost(data, fit))
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:] / data.n_rows)
    values, vectors = np.linalg.eigh(centred[:-1, :-1])
    kept = values > 1e-10 * gram.diagonal()[1:-1].max()
    if not kept.any() or centred[-1, -1] <= 0:
        return None
    explained = np.sum((centred[-1, :-1] @ vectors[:, kept]) ** 2 / values[kept])
    return judge(data.n_rows * explained / centred[-1, -1], int(kept.sum()))


def durbin_watson(data: Source, fit: Inference) -> float | None:
    """Of the weighted residuals of least squares, in row order. About 2 if they are independent."""
    if not fit.is_least_squares:
        return None
    squares, run = data.sum(partial(_neighbours, fit), size=4)
    steps = 4 * squares - 2 * run.products - run.head**2 - run.tail**2
    return steps.item() / squares if squares > 0 else None


def _slopes_root(fit: Inference) -> tuple[Floats, int]:
    """The root of the information with the intercept taken out, and that one's coordinates."""
    first = fit.intercept * fit.coef[0].size
    return fit.upper[first:, first:], first


def _log_volume(columns: Floats) -> float:
    return float(np.log(np.abs(triangle(columns).diagonal())).sum())


def _weighted_residuals(fit: Inference, rows: Rows) -> Floats:
    return np.sqrt(rows.weights) * (rows.y - rows.eta(fit.centred))


def _auxiliary_gram(fit: Inference, rows: Rows) -> Floats:
    squares = _weighted_residuals(fit, rows) ** 2 / np.float64(fit.statistics.dispersion)
    columns = np.column_stack([np.ones(len(squares)), rows.X.matvec(fit.root), squares])
    return columns.T @ columns


def _neighbours(fit: Inference, rows: Rows) -> tuple[float, scores.Serial]:
    residuals = _weighted_residuals(fit, rows)
    return float(residuals @ residuals), scores.Serial.of(residuals[:, None], 1)


def _row_values(fit: Inference, rows: Rows) -> Floats:
    """Fitted values; plain, deviance and Pearson residuals; leverages."""
    loss, y, eta = fit.loss, rows.y, rows.eta(with_first_class(fit.centred))
    pearson = leverage = np.full(len(y), np.nan)
    if loss.shape:
        halves = -scipy.special.log_softmax(eta, axis=1)[np.arange(len(y)), y.astype(np.intp)]
        fitted, y = np.exp(-halves), np.ones(len(y))
    else:
        fitted, halves = loss.mean(eta), loss.specialise(_row_losses)(loss.fields, y, eta)
        halves -= binary_entropy(y) if isinstance(loss, Logistic) else 0.0
    if not (loss.shape or is_robust(loss)) and len(fit.basis):
        pearson = -scores.slopes(fit, rows) / np.sqrt(expected_curvatures(loss, fit.centred, rows))
        leverage = np.minimum(scores.leverages(fit, rows, rows.X.matvec(fit.root)), 1.0)
    deviance = np.sign(y - fitted) * np.sqrt(2 * rows.weights * np.maximum(halves, 0))
    return np.column_stack([fitted, y - fitted, deviance, pearson, leverage])


@kernel
def _row_losses(loss: Loss, y: Floats, eta: Floats) -> Floats:
    values = np.empty(len(y))
    for i in range(len(y)):
        values[i] = loss.pointwise(y[i], eta[i])[0]
    return values
