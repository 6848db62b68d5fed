"""What a summary says, as strings. The terminal and the web page only arrange them."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from gramian.report import wording
from gramian.report.wording import counted, known, listed, printable

if TYPE_CHECKING:
    from gramian.report.summary import Summary

_FAMILIES = {
    "gaussian": "Linear regression",
    "binomial": "Logistic regression",
    "multinomial": "Multinomial logistic regression",
    "poisson": "Poisson regression",
    "gamma": "Gamma regression",
    "tweedie": "Tweedie regression",
    "huber": "Huber regression",
    "quantile": "Quantile regression",
}
_LINKS = {"binomial": "logit", "poisson": "log", "gamma": "log", "tweedie": "log"}
_STATISTICS = {
    "r_squared": ("R²", wording.number),
    "adjusted_r_squared": ("Adjusted R²", wording.number),
    "pseudo_r_squared": ("Pseudo-R²", wording.number),
    "sigma": ("Residual SD", wording.number),
    "f_statistic": ("F", wording.number),
    "f_p_value": ("p-value of F", wording.p_value),
    "log_likelihood": ("Log-likelihood", wording.decimals),
    "aic": ("AIC", wording.decimals),
    "bic": ("BIC", wording.decimals),
    "df_model": ("Model df", lambda value: f"{value:,.10g}"),
    "df_residual": ("Residual df", lambda value: f"{value:,.10g}"),
}
_MOST_ROWS, _MOST_ROWS_WITH_ZEROS = 1000, 40


class Row(NamedTuple):
    #: The class that this row starts, if any.
    group: str
    term: str
    #: Each number, split at its decimal point.
    cells: list[tuple[str, str]]
    significant: bool


class Layout(NamedTuple):
    title: str
    formula: str
    facts: list[tuple[str, str]]
    headings: list[str]
    #: For each column, the most characters from a decimal point on.
    tails: list[int]
    rows: list[Row]
    #: What the table leaves out.
    omitted: str
    statistics: list[tuple[str, str]]


def lay_out(summary: "Summary") -> Layout:
    headings, rows, omitted = _table(summary)
    return Layout(
        _FAMILIES.get(summary.family, printable(summary.family)),
        printable(" ".join(summary.formula.split())),
        _facts(summary),
        headings,
        [max((len(row.cells[j][1]) for row in rows), default=0) for j in range(len(headings))],
        rows,
        omitted,
        [_statistic(name, value) for name, value in summary.statistics.items() if known(value)],
    )


def by_column(counts: Mapping[str, int], most: int) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return listed([f"{name} ({count:,})" for name, count in ranked if count], most)


def _facts(summary: "Summary") -> list[tuple[str, str]]:
    family = [summary.family, *(f"{name} {value:g}" for name, value in summary.parameters.items())]
    if summary.family in _LINKS:
        family.append(f"{_LINKS[summary.family]} link")
    facts = {"Family": ", ".join(family), "Rows used": f"{summary.n_rows:,}"}
    if summary.n_dropped:
        where = f" in {by_column(summary.dropped, 50)}" if summary.dropped else ""
        facts["Rows left out"] = f"{summary.n_dropped:,}, for missing values{where}"
    facts["Imputed"] = by_column(summary.imputed, 50)
    if len(summary.classes) == 2 and summary.family != "multinomial":
        facts["Positive class"] = f"{summary.classes[1]} (against {summary.classes[0]})"
    else:
        facts["Classes"] = listed(summary.classes, 20)
    facts["Penalty"], facts["Standard errors"] = summary.penalty or "", summary.se or ""
    steps = f" after {counted(summary.iterations, 'iteration')}" if summary.iterations > 1 else ""
    facts["Solver"] = summary.solver and f"{summary.solver}, {summary.status}{steps}"
    return [(name, printable(text)) for name, text in facts.items() if text]


def _statistic(name: str, value: float | None) -> tuple[str, str]:
    plain = (lambda count: f"{count:,}") if isinstance(value, int) else wording.number
    label, spell = _STATISTICS.get(name, (name[:1].upper() + name[1:].replace("_", " "), plain))
    return printable(label), spell(value)  # type: ignore[operator]


def _table(summary: "Summary") -> tuple[list[str], list[Row], str]:
    table, omitted, tail = summary.table, [], (1 - summary.level) / 2
    zeros = (table["estimate"] == 0).fill_null(False)
    if summary.penalty and len(table) > _MOST_ROWS_WITH_ZEROS and zeros.any():
        table = table.filter(~zeros)
        omitted.append(f"{counted(int(zeros.sum()), 'coefficient')} equal to zero")
    if len(table) > _MOST_ROWS:
        omitted.append(f"the last {counted(len(table) - _MOST_ROWS, 'row')}")
        table = table.head(_MOST_ROWS)
    offered = {
        "estimate": ("Estimate", wording.number),
        "std_error": ("Std. error", wording.number),
        "statistic": ("Statistic", wording.decimals),
        "p_value": ("p-value", wording.p_value),
        "conf_low": (f"{100 * tail:.4g}%", wording.number),
        "conf_high": (f"{100 - 100 * tail:.6g}%", wording.number),
    }
    columns = {
        name: column
        for name, column in offered.items()
        if name == "estimate" or (name in table.columns and any(map(known, table[name])))
    }
    rows, previous = [], None
    for record in table.iter_rows(named=True):
        label, p = record.get("class"), record.get("p_value")
        cells = [_split(spell(record[name])) for name, (_, spell) in columns.items()]  # type: ignore[operator]
        group = "" if label == previous else f"Class {printable(label)}"
        rows.append(Row(group, printable(record["term"]), cells, p is not None and p < 2 * tail))
        previous = label
    note = f"Not shown: {listed(omitted)}. The model's table() has them all." if omitted else ""
    return [heading for heading, _ in columns.values()], rows, note


def _split(text: str) -> tuple[str, str]:
    head = re.split(r"[.e]", text)[0]
    return head, text[len(head) :]
