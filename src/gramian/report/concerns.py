"""What a reader should worry about.

A pattern in the residuals counts only if it is both too clear for chance and large enough to
matter. With few rows the first condition prevents false alarms, and with many the second.
"""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy import special

from gramian.arrays import Floats, Indices
from gramian.inference.calibration import reliability
from gramian.report import bins
from gramian.report.faults import Concern, Severity, faults
from gramian.report.results import FittedRows, Results, slopes
from gramian.report.summary import Summary
from gramian.report.wording import counted, listed, number, percent

_CHANCE = 2e-4
_VARIABLE = re.compile(r"`[^`]*`|\b[^\W\d][\w.]*+(?!\()")
_VARIANCE_POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}


def concerns(results: Results) -> list[Concern]:
    """Most serious first."""
    summary, rows = results.summary, results.rows
    found = [*faults(summary), *_dropped(summary), *_scarcity(results)]
    if is_settled(summary):
        if rows is not None and has_noise(summary, rows):
            found += [*_influence(summary, rows)] or _outliers(summary, rows)
            for check in (_curvature, _calibration, _dispersion, _variance, _order):
                found += check(results, rows)
        found += _collinearity(results)
    return sorted(found, key=lambda concern: concern.severity)


def is_settled(summary: Summary) -> bool:
    """Short of an optimum, residuals and covariances describe the solver and not the data."""
    return summary.status == "converged" and not summary.diverging


def has_noise(summary: Summary, rows: FittedRows) -> bool:
    """An exact fit leaves only rounding errors, whose patterns mean nothing."""
    if summary.is_classifier:
        return True
    return bool(np.std(rows.y - rows.fitted) > 1e-10 * np.std(rows.y) + 1e-14 * abs(rows.y).max())


def _dropped(summary: Summary) -> Iterator[Concern]:
    share = summary.n_dropped / max(summary.n_dropped + summary.n_rows, 1)
    if share >= 0.05:
        columns = sorted(summary.dropped, key=lambda name: -summary.dropped[name])
        where = f" in {listed(columns, 3)}" if columns else ""
        yield Concern(
            Severity.SERIOUS if share >= 0.3 else Severity.CAUTION,
            "Many rows left out",
            f"Missing values{where} removed {counted(summary.n_dropped, 'row')}, {percent(share)} "
            "of the data, and the rest may not be typical.",
            'Drop the sparse columns from the formula, or compare with missing="impute".',
        )


def _scarcity(results: Results) -> Iterator[Concern]:
    summary, rows = results.summary, results.rows
    terms = slopes(summary.table)["term"].n_unique()
    count, what, needed = summary.n_rows, "rows", 5
    if summary.is_classifier and rows is not None:
        # A weight counts trials, but however small it is, its row is one observation.
        trials = np.ones(len(rows.y)) if rows.weights is None else np.maximum(rows.weights, 1)
        if summary.family == "binomial":
            totals = np.array([trials @ rows.y, trials @ (1 - rows.y)])
        else:
            totals = np.bincount(rows.y.astype(np.intp), trials)
        count, what, needed = round(totals[totals > 0].min()), "events", 10
    if not summary.penalty and count < needed * terms:
        subject = counted(count, what[:-1]) + (" of the rarest class" if what == "events" else "")
        yield Concern(
            Severity.SERIOUS if 2.5 * count < needed * terms else Severity.CAUTION,
            f"Too few {what}",
            f"With {subject} for {counted(terms, 'coefficient')}, under {needed} for each, the fit "
            "will look better here than on new data.",
            'Use fewer terms, or add a penalty with alpha="cv".',
        )


def _collinearity(results: Results) -> Iterator[Concern]:
    # x is bound to be correlated with I(x^2) and x:z, which is no reason to drop it.
    variables = {term: set(_VARIABLE.findall(term)) for term in results.vif}
    uses = Counter(name for names in variables.values() for name in names)
    high = [
        term
        for term, vif in results.vif.items()
        if 10 < vif < np.inf and all(uses[name] == 1 for name in variables[term])
    ]
    if high and not results.summary.penalty:
        high.sort(key=lambda term: -results.vif[term])
        worst = results.vif[high[0]]
        yield Concern(
            Severity.CAUTION if worst > 100 else Severity.NOTE,
            "Collinearity",
            f"Other terms nearly determine {listed(high)} (VIF up to {number(worst, 2)}), which "
            f"widens intervals up to {number(worst**0.5, 2)} times but does not harm predictions.",
            "To read their effects separately, drop or combine some, or add a ridge penalty.",
        )


def _pearson(summary: Summary, rows: FittedRows) -> Floats:
    """Residuals with mean zero and one variance throughout, if the model is right."""
    errors = (rows.y - rows.fitted) * (1 if rows.weights is None else np.sqrt(rows.weights))
    if summary.family == "quantile":
        return np.where(errors == 0, 0, summary.parameters.get("quantile", 0.5) - (errors < 0))
    if summary.family == "huber":
        reach = 2 * np.median(abs(errors))
        return np.clip(errors, -reach, reach)
    if summary.family == "binomial":
        return errors / np.sqrt(np.maximum(rows.fitted * (1 - rows.fitted), 1e-3))
    if summary.family in _VARIANCE_POWERS:
        power = summary.parameters.get("power", _VARIANCE_POWERS[summary.family])
        return errors / np.maximum(rows.fitted, 1e-100) ** (power / 2)
    return errors


def _trusts_variance(summary: Summary) -> bool:
    return summary.se == "classical"


def _curvature(results: Results, rows: FittedRows) -> Iterator[Concern]:
    if (results.summary.is_classifier and not rows.is_fractional) or len(rows.y) < 20:
        return
    residuals = _pearson(results.summary, rows)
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


def _calibration(results: Results, rows: FittedRows) -> Iterator[Concern]:
    summary = results.summary
    if not summary.is_classifier or rows.is_fractional:
        return
    classes = range(rows.fitted.shape[1] if rows.fitted.ndim == 2 else 2)
    weights = None if rows.weights is None else rows.weights / rows.weights.mean()
    table = reliability(rows.y, rows.fitted, 10, weights, strategy="quantile", classes=classes)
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


def _dispersion(results: Results, rows: FittedRows) -> Iterator[Concern]:
    summary = results.summary
    shares = summary.family == "binomial" and rows.is_fractional
    if not (summary.family == "poisson" or shares) or not _trusts_variance(summary):
        return
    df, total = len(rows.y) - len(summary.table), np.sum(_pearson(summary, rows) ** 2)
    # Where counts are rare, Pearson's statistic varies far more than a chi-squared does.
    expected = rows.fitted * (1 - rows.fitted if shares else 1)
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


def _variance(results: Results, rows: FittedRows) -> Iterator[Concern]:
    summary = results.summary
    if summary.family not in ("gaussian", "gamma", "tweedie") or not _trusts_variance(summary):
        return
    sizes, finding = abs(_pearson(summary, rows)), ""
    binned = bins.by_quantile(rows.fitted, sizes, int(np.clip(len(sizes) // 25, 2, 5)))
    df, rest = len(binned.size) - 1, len(sizes) - len(binned.size)
    within = binned.size @ binned.variance
    spread = np.sqrt(binned.mean**2 + binned.variance)
    if df and rest > 0 and within > 0 and spread.max() > 1.5 * spread.min() > 0:
        between = binned.size @ (binned.mean - sizes.mean()) ** 2
        # Tweedie residuals change shape with the mean, which this test would mistake for spread.
        chance = special.fdtrc(df, rest, between / df / (within / rest))
        if chance < _CHANCE and summary.family != "tweedie":
            ratio = number(spread.max() / spread.min(), 2)
            finding = f"Residuals spread {ratio} times as widely at some fitted values as at others"
    # Breusch and Pagan's test squares the residuals, so one wild row can carry it alone.
    one_row = np.sum((sizes / sizes.max()) ** 4) < 2
    if not finding and not one_row and results.breusch_pagan is not None:
        statistic, chance = results.breusch_pagan
        if chance < _CHANCE and statistic - len(summary.table) > 0.05 * len(sizes):
            finding = "The spread of the residuals changes with the predictors (Breusch-Pagan test)"
    if finding:
        yield Concern(
            Severity.CAUTION,
            "Unequal variance",
            f"{finding}, so classical standard errors and prediction intervals are off.",
            'Use se="HC3", or steady the spread with weights or a transformed response.',
        )


def _order(results: Results, rows: FittedRows) -> Iterator[Concern]:
    summary, steps = results.summary, np.diff(rows.y.astype(np.float64))
    # Sorting by the response lines up the residuals of any model.
    if rows.fitted.ndim == 2 or (steps >= 0).all() or (steps <= 0).all():
        return
    if re.search("cluster|newey|hac", summary.se or "", re.IGNORECASE):
        return
    residuals = _pearson(summary, rows)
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
