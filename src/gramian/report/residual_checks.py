"""Patterns in the residuals.

One counts only if it is both too clear for chance and large enough to matter. With few rows the
first condition prevents false alarms, and with many the second.
"""

from collections.abc import Iterator

import numpy as np
from scipy import special

from gramian.arrays import Floats, Indices
from gramian.errors import listed
from gramian.inference.calibration import reliability
from gramian.report import bins
from gramian.report.faults import Concern, Severity
from gramian.report.results import FittedRows
from gramian.report.summary import Summary
from gramian.report.wording import number, percent

_CHANCE = 2e-4
_VARIANCE_POWERS = {"poisson": 1.0, "gamma": 2.0}


def check_residuals(
    summary: Summary, rows: FittedRows, breusch_pagan: tuple[float, float] | None
) -> Iterator[Concern]:
    if not summary.is_classifier and _is_exact(rows):
        return
    yield from [*_influence(summary, rows)] or _outliers(summary, rows)
    has_labels = summary.is_classifier and not rows.is_fractional
    if has_labels:
        yield from _calibration(summary, rows)
    if rows.fitted.ndim == 2:
        return
    residuals = _pearson(summary, rows)
    if not has_labels:
        yield from _curvature(rows, residuals)
    # Errors that already allow for a flaw need no warning of it.
    if summary.se == "classical" and not has_labels:
        if summary.family in ("poisson", "binomial"):
            yield from _dispersion(summary, rows, residuals)
        elif summary.family in ("gaussian", "gamma"):
            yield from _variance(summary, rows, abs(residuals), breusch_pagan)
    if not any(kind in (summary.se or "").lower() for kind in ("cluster", "newey")):
        yield from _order(rows, residuals)


def _is_exact(rows: FittedRows) -> bool:
    """Such a fit leaves only rounding errors, whose patterns mean nothing."""
    return bool(np.std(rows.y - rows.fitted) <= 1e-10 * np.std(rows.y) + 1e-14 * abs(rows.y).max())


def _pearson(summary: Summary, rows: FittedRows) -> Floats:
    """Residuals with mean zero and one variance throughout, if the model is right."""
    errors = rows.misses
    if summary.family == "quantile":
        return np.where(errors == 0, 0, summary.parameters["quantile"] - (errors < 0))
    if summary.family == "huber":
        reach = 2 * np.median(abs(errors))
        return np.clip(errors, -reach, reach)
    if summary.family == "binomial":
        return errors / np.sqrt(np.maximum(rows.fitted * (1 - rows.fitted), 1e-3))
    power = summary.parameters.get("power", _VARIANCE_POWERS.get(summary.family))
    return errors / np.maximum(rows.fitted, 1e-100) ** (power / 2) if power else errors


def _curvature(rows: FittedRows, residuals: Floats) -> Iterator[Concern]:
    if len(residuals) < 20:
        return
    binned = bins.by_quantile(rows.fitted, residuals, int(np.clip(len(residuals) // 10, 4, 12)))
    if len(binned.size) < 3 or not binned.variance.any():
        return
    # Shrinkage tilts the residuals without bending them, so a straight line is taken out first.
    pooled = binned.size @ binned.variance / (len(residuals) - len(binned.size))
    precision = binned.size / np.maximum(binned.variance, pooled)
    place = (binned.centre - binned.centre.mean()) / np.ptp(binned.centre)
    line = np.polynomial.polynomial.polyfit(place, binned.mean, 1, w=np.sqrt(precision))
    bends = (binned.mean - line[0] - line[1] * place) ** 2
    share, df = min(binned.size @ bends / (residuals @ residuals), 1.0), len(bends) - 2
    chance = special.fdtrc(df, len(residuals) - len(bends), precision @ bends / df)
    if share > 0.02 and chance < _CHANCE:
        yield Concern(
            Severity.SERIOUS if share > 0.25 else Severity.CAUTION,
            "Curvature",
            f"The residuals bend with the fitted values ({percent(share)} of their variance), so "
            "predictions are too high in some ranges and too low in others.",
            "Try spline() or log() of a predictor, an interaction, or another response scale.",
        )


def _calibration(summary: Summary, rows: FittedRows) -> Iterator[Concern]:
    weights = None if rows.weights is None else rows.weights / rows.weights.mean()
    table = reliability(rows.y, rows.fitted, 10, weights, strategy="quantile", classes=rows.codes)
    effective = table.weight / (1 if weights is None else np.mean(weights**2))
    # One extra row's worth of variance keeps a single surprise in a near-certain bin from counting.
    variance = (table.predicted * (1 - table.predicted) + 1 / effective) / effective
    statistic = np.sum((table.observed - table.predicted) ** 2 / variance)
    rate = np.average(table.observed, weights=table.weight)
    matters = table.error > min(0.03, 0.2 * min(rate, 1 - rate))
    if matters and special.chdtrc(len(variance), statistic) < _CHANCE:
        worst = abs(table.observed - table.predicted).argmax()
        remedy = "Weaken the penalty" if summary.penalty else "Add spline() terms or interactions"
        yield Concern(
            Severity.CAUTION,
            "Poor calibration",
            f"The probabilities are off by {number(100 * table.error, 2)} points on average: rows "
            f"given {percent(table.predicted[worst])} came true {percent(table.observed[worst])} "
            "of the time.",
            f"{remedy}, or recalibrate on held-out rows.",
        )


def _dispersion(summary: Summary, rows: FittedRows, residuals: Floats) -> Iterator[Concern]:
    df, total = len(residuals) - len(summary.table), float(residuals @ residuals)
    # Where counts are rare, Pearson's statistic varies far more than a chi-squared does.
    expected = rows.fitted * (1 - rows.fitted if summary.is_classifier else 1)
    expected = expected * (1 if rows.weights is None else rows.weights)
    noise = np.sqrt(np.sum(2 + 1 / np.maximum(expected, 1e-100)))
    if df > 0 and total > 1.3 * df and total - df > 4.5 * noise:
        yield Concern(
            Severity.SERIOUS if total > 4 * df else Severity.CAUTION,
            "Overdispersion",
            f"The counts vary {number(total / df, 2)} times as much as the family allows, so "
            f"intervals should be about {number((total / df) ** 0.5, 2)} times as wide.",
            'Use se="HC3".',
        )


def _variance(
    summary: Summary, rows: FittedRows, sizes: Floats, breusch_pagan: tuple[float, float] | None
) -> Iterator[Concern]:
    statistic, chance = breusch_pagan or (0.0, 1.0)
    # Breusch and Pagan's test squares the residuals, so one wild row can carry it alone.
    one_row = np.sum((sizes / sizes.max()) ** 4) < 2
    if (ratio := _spread_ratio(rows.fitted, sizes)) > 1.5:
        times = number(ratio, 2)
        finding = f"Residuals spread {times} times as widely at some fitted values as at others"
    elif chance < _CHANCE and statistic - len(summary.table) > 0.05 * len(sizes) and not one_row:
        finding = "The spread of the residuals changes with the predictors (Breusch-Pagan test)"
    else:
        return
    yield Concern(
        Severity.CAUTION,
        "Unequal variance",
        f"{finding}, so classical standard errors and prediction intervals are off.",
        'Use se="HC3", or steady the spread with weights or a transformed response.',
    )


def _spread_ratio(fitted: Floats, sizes: Floats) -> float:
    """The widest spread among bins of fitted values over the narrowest; 1 if it may be chance."""
    binned = bins.by_quantile(fitted, sizes, int(np.clip(len(sizes) // 25, 2, 5)))
    df, rest = len(binned.size) - 1, len(sizes) - len(binned.size)
    between, within = binned.size @ (binned.mean - sizes.mean()) ** 2, binned.size @ binned.variance
    spread = np.sqrt(binned.mean**2 + binned.variance)
    if not (df and within and spread.min()):
        return 1.0
    chance = special.fdtrc(df, rest, between / df / (within / rest))
    return spread.max() / spread.min() if chance < _CHANCE else 1.0


def _order(rows: FittedRows, residuals: Floats) -> Iterator[Concern]:
    steps = np.diff(rows.y.astype(np.float64))
    if (steps >= 0).all() or (steps <= 0).all():  # Sorting lines up the residuals of any model.
        return
    residuals = residuals - residuals.mean()
    products = residuals[1:] * residuals[:-1]
    if not abs(products.sum()) > -special.ndtri(_CHANCE / 2) * np.linalg.norm(products):
        return
    correlation = products.sum() / (residuals @ residuals)
    if abs(correlation) > 0.2:
        yield Concern(
            Severity.CAUTION,
            "Autocorrelation",
            f"Neighbouring rows have related residuals (correlation {correlation:.2f}), so "
            "the data hold less independent evidence than the fit assumes.",
            "For rows in time order use Newey-West errors (lags=), and for groups cluster=.",
        )


def _influence(summary: Summary, rows: FittedRows) -> Iterator[Concern]:
    if rows.cooks_distance is None:
        return
    cooks = np.nan_to_num(rows.cooks_distance)
    strong = np.flatnonzero(cooks > (0.5 if len(cooks) >= 100 else 1))
    if len(strong):
        strong = strong[np.argsort(-cooks[strong])]
        other = 'family="huber"' if summary.family == "gaussian" else "a fit to the other rows"
        yield Concern(
            Severity.CAUTION,
            "Influential rows",
            f"The estimates depend heavily on {_name_rows(rows, strong)} (Cook's distance "
            f"{'up to ' * (len(strong) > 1)}{number(cooks[strong[0]], 2)}).",
            f"Check the data there, and compare with {other}.",
        )


def _outliers(summary: Summary, rows: FittedRows) -> Iterator[Concern]:
    df = len(rows.y) - len(summary.table) - 1
    if summary.family != "gaussian" or rows.studentized is None or df < 1:
        return
    sizes = np.nan_to_num(abs(rows.studentized))
    far = np.flatnonzero(sizes > max(-special.stdtrit(df, _CHANCE / 2 / len(sizes)), 6))
    if len(far) and np.sum(rows.errors[far] ** 2) > 0.02 * (rows.errors @ rows.errors):
        far = far[np.argsort(-sizes[far])]
        yield Concern(
            Severity.NOTE,
            "Outliers",
            f"The fit misses {_name_rows(rows, far)} by up to {number(sizes[far[0]], 2)} standard "
            "deviations, far more than normal errors allow, which widens every interval.",
            'Check the data there, and compare with family="huber".',
        )


def _name_rows(rows: FittedRows, which: Indices) -> str:
    return f"row{'s' * (len(which) > 1)} {listed((rows.places[which] + 1).tolist())}"
