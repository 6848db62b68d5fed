"""What a reader should worry about: in the fit, in its data and in its residuals."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from gramian.errors import listed
from gramian.report.faults import Concern, Severity, faults
from gramian.report.residual_checks import check_residuals
from gramian.report.results import FittedRows, Results, slopes
from gramian.report.summary import Summary
from gramian.report.wording import counted, number, percent

# A name in a term, back-quoted or plain, that is not a function's.
_VARIABLE = re.compile(r"`[^`]*`|\b[^\W\d][\w.]*+(?!\()")


def concerns(results: Results) -> list[Concern]:
    """Most serious first."""
    summary, rows = results.summary, results.rows
    found = [*faults(summary), *_dropped(summary), *_scarcity(summary, rows)]
    if summary.is_settled:
        if rows is not None:
            found += check_residuals(summary, rows, results.breusch_pagan)
        found += _collinearity(results)
    return sorted(found, key=lambda concern: concern.severity)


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


def _scarcity(summary: Summary, rows: FittedRows | None) -> Iterator[Concern]:
    if summary.is_classifier and rows is not None:
        count, what, needed = _rarest_events(rows), "events", 10
        subject = f"{counted(count, 'event')} of the rarest class"
    else:
        count, what, needed = summary.n_rows, "rows", 5
        subject = counted(count, "row")
    terms = slopes(summary.table)["term"].n_unique()
    if not summary.penalty and count < needed * terms:
        yield Concern(
            Severity.SERIOUS if 2.5 * count < needed * terms else Severity.CAUTION,
            f"Too few {what}",
            f"With {subject} for {counted(terms, 'coefficient')}, under {needed} for each, the fit "
            "will look better here than on new data.",
            'Use fewer terms, or add a penalty with alpha="cv".',
        )


def _rarest_events(rows: FittedRows) -> int:
    # A weight counts trials, but however small it is, its row is one observation.
    trials = np.ones(len(rows.y)) if rows.weights is None else np.maximum(rows.weights, 1)
    if rows.fitted.ndim == 1:
        totals = np.array([trials @ rows.y, trials @ (1 - rows.y)])
    else:
        totals = np.bincount(rows.y.astype(np.intp), trials)
    return round(totals[totals > 0].min())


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
