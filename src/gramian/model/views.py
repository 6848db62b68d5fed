"""A model's findings as the plain results that `gramian.report` shows."""

import math
from dataclasses import asdict, replace

import numpy as np

from gramian.arrays import Floats
from gramian.errors import listed
from gramian.inference import hypotheses, tables
from gramian.inference.diagnostics import Diagnostics
from gramian.inference.information import with_first_class
from gramian.inference.result import Covariance, Inference
from gramian.model.estimation import Estimation
from gramian.model.record import Record
from gramian.model.training import Training
from gramian.report.results import FittedRows, PenaltyPath, Results, ValidationCurve
from gramian.report.summary import Summary

_ERROR_NAMES = {
    "gaussian": "Mean squared error",
    "huber": "Mean absolute error",
    "quantile": "Twice the mean pinball loss",
}
# A plot of the path shows the columns that enter first, up to this many.
_MOST_PATHS = 2000


def summary(
    record: Record, fit: Inference, covariance: Covariance, level: float, exponentiate: bool
) -> Summary:
    notes = []
    if exponentiate:
        notes.append("Estimates and limits are ratios. Standard errors are of their logarithms.")
    if fit.at_bound:
        held = listed([fit.names[j] for j in fit.at_bound])
        notes.append(f"Held at a bound, and so without a standard error: {held}.")
    statistics = _statistics(fit, covariance)
    if statistics["p_value"] is None and fit.statistics.p_value is not None:
        notes.append("These standard errors rest on too few rows or clusters for an overall test.")
    if record.keep_rate != 1:
        notes.append(
            f"The intercept is corrected for keeping {record.keep_rate:g} of the negative rows. "
            "The statistics describe the rows as sampled."
        )
    if record.weighted:
        notes.append(f"Weighted by {record.weights or 'the values given'}.")
    return Summary(
        formula=record.formula,
        family=record.family,
        table=tables.table(fit, covariance, level, exponentiate),
        n_rows=fit.statistics.n_rows,
        n_dropped=record.n_dropped,
        dropped=record.dropped,
        imputed=record.imputed,
        classes=fit.classes,
        parameters=record.parameters,
        penalty="Firth's correction" if fit.firth else _penalty(record),
        se=None if fit.kind == "penalised" or fit.is_collapsed else covariance.name,
        level=level,
        exponentiate=exponentiate,
        statistics=statistics,
        solver=record.solver,
        status=record.status,
        iterations=record.iterations,
        certificate=math.nan if record.certificate is None else record.certificate,
        aliased=[fit.names[j] for j in fit.aliased],
        diverging=[fit.names[j] for j in fit.separated],
        collapsed=fit.is_collapsed,
        notes=notes,
    )


def _statistics(fit: Inference, covariance: Covariance) -> dict[str, float | None]:
    """Under robust or clustered errors, the overall test is Wald's with the same covariance."""
    values = asdict(fit.statistics)
    if covariance.name == "classical" or values["p_value"] is None:
        return values
    test = hypotheses.all_terms(fit, covariance)
    values |= dict.fromkeys(["f_statistic", "chi_squared", "p_value"])
    if math.isfinite(test.statistic) and not fit.separated:
        name = "wald_chi_squared" if test.df_residual is None else "f_statistic"
        values |= {name: test.statistic, "p_value": test.p_value}
    return values


def streaming_note(passes: int, training: Training) -> str:
    note, held = f"Streamed in {passes:,} passes over the rows.", training.held.n_rows
    if held == training.data.n_rows:
        return note
    return f"{note} Diagnostics and plots use a random sample of {held:,} of them."


def _penalty(record: Record) -> str | None:
    if not record.alpha:
        return None
    mixed = f"elastic net (l1_ratio {record.l1_ratio:g})"
    words = (
        f"{({0.0: 'ridge', 1.0: 'lasso'}).get(record.l1_ratio, mixed)}, alpha {record.alpha:.4g}"
    )
    if record.curve is None:
        return words
    return f"{words} ({record.curve.folds}-fold CV{', 1se' * (record.curve.rule == '1se')})"


def with_rows(results: Results, training: Training, fit: Inference, found: Diagnostics) -> Results:
    test = found.breusch_pagan
    return replace(
        results,
        rows=_fitted_rows(training, fit, found),
        vif={term: adjusted**2 for term, adjusted in found.vif["term", "adjusted"].rows()},
        breusch_pagan=None if test is None else (test.statistic, test.p_value),
    )


def _fitted_rows(training: Training, fit: Inference, found: Diagnostics) -> FittedRows:
    data, rows = training.held, found.rows
    fitted = rows["fitted"].to_numpy()
    if fit.loss.shape:
        coef = with_first_class(fit.centred)
        fitted = data.collect(lambda part: fit.loss.mean(part.eta(coef)))

    def defined(name: str) -> Floats | None:
        return None if rows[name].is_nan().all() else rows[name].to_numpy()

    robust = not fit.classes and fit.statistics.dispersion is None
    return FittedRows(
        y=data.y,
        fitted=fitted,
        residuals=None if robust else defined("deviance_residual"),
        weights=data.weights,
        leverage=defined("leverage"),
        cooks_distance=defined("cooks_distance"),
        studentized=defined("studentised_residual"),
        positions=training.positions,
    )


def validation_curve(record: Record) -> ValidationCurve | None:
    curve = record.curve
    if curve is None:
        return None
    mean, error = np.array(curve.mean, float), np.array(curve.standard_error, float)
    name = _ERROR_NAMES.get(record.family, "Mean deviance")
    return ValidationCurve(np.array(curve.alphas), mean, error, record.alpha, name)


def penalty_path(record: Record, estimation: Estimation) -> PenaltyPath:
    alphas = np.array(record.curve.alphas) if record.curve else estimation.alphas()[0]
    shown, kept = np.empty(0, np.intp), []
    training = estimation.training
    data = training.data if estimation.from_gram else training.held
    for solution in estimation.path(alphas.tolist(), data):
        slopes = solution.coef[1:].reshape(len(solution.coef) - 1, -1)
        new = np.setdiff1d(np.flatnonzero(slopes.any(axis=1)), shown)
        shown = np.append(shown, new)[:_MOST_PATHS]
        kept.append(solution.coef[1 + shown].T)
    coefs = np.zeros((len(alphas), *kept[-1].shape))
    for row, values in zip(coefs, kept, strict=True):
        row[..., : values.shape[-1]] = values
    names = training.design.names
    return PenaltyPath(alphas, coefs, [names[1 + j] for j in shown], record.alpha)
