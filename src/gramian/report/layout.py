"""What a summary says, as strings. The terminal and the web page only arrange them."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gramian.errors import listed, printable
from gramian.report import wording
from gramian.report.wording import counted, known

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
_STATISTICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "r_squared": ("R²", partial(wording.decimals, places=4)),
    "adjusted_r_squared": ("Adjusted R²", partial(wording.decimals, places=4)),
    "sigma": ("Residual SD", wording.number),
    "deviance": ("Deviance", wording.number),
    "null_deviance": ("Null deviance", wording.number),
    "dispersion": ("Dispersion", wording.number),
    "f_statistic": ("F", wording.number),
    "chi_squared": ("Likelihood ratio", wording.number),
    "wald_chi_squared": ("Wald χ²", wording.number),
    "p_value": ("Overall p-value", wording.p_value),
    "df_model": ("Model df", wording.degrees),
    "df_residual": ("Residual df", wording.degrees),
    "log_likelihood": ("Log-likelihood", wording.decimals),
    "aic": ("AIC", wording.decimals),
    "bic": ("BIC", wording.decimals),
}
_MOST_ROWS, _MOST_ROWS_WITH_ZEROS = 1000, 20


class Row(NamedTuple):
    #: The class that this row starts, if any.
    group: str
    term: str
    #: Each number, split at its decimal point.
    cells: list[tuple[str, str]]
    significant: bool


class Column(NamedTuple):
    heading: str
    #: The most characters from a decimal point on.
    tail: int
    #: How many characters to leave after the heading, to centre it over ragged numbers.
    inset: int


class Layout(NamedTuple):
    title: str
    formula: str
    facts: list[tuple[str, str]]
    columns: list[Column]
    rows: list[Row]
    #: What the table leaves out.
    omitted: str
    statistics: list[tuple[str, str]]


def lay_out(summary: Summary) -> Layout:
    headings, rows, omitted = _table(summary)
    return Layout(
        _FAMILIES.get(summary.family, printable(summary.family)),
        printable(" ".join(summary.formula.split())),
        _facts(summary),
        [_column(heading, [row.cells[j] for row in rows]) for j, heading in enumerate(headings)],
        rows,
        omitted,
        _statistics(summary),
    )


def _by_column(counts: Mapping[str, int]) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    return listed([f"{name} ({count:,})" for name, count in ranked if count], 50)


def _facts(summary: Summary) -> list[tuple[str, str]]:
    family = [summary.family, *(f"{name} {value:g}" for name, value in summary.parameters.items())]
    if summary.family in _LINKS:
        family.append(f"{_LINKS[summary.family]} link")
    facts = {"Family": ", ".join(family), "Rows used": f"{summary.n_rows:,}"}
    if summary.n_dropped:
        where = f" {_by_column(summary.dropped)}" if summary.dropped else " values"
        facts["Rows left out"] = f"{summary.n_dropped:,}, missing{where}"
    facts["Imputed"] = _by_column(summary.imputed)
    if len(summary.classes) == 2 and summary.family != "multinomial":
        facts["Positive class"] = f"{summary.classes[1]} (against {summary.classes[0]})"
    else:
        facts["Classes"] = listed(summary.classes, 20)
        if "class" in summary.table.columns and summary.classes:
            first = str(summary.classes[0])
            facts["Baseline class"] = "" if first in summary.table["class"].to_list() else first
    facts["Penalty"], facts["Standard errors"] = summary.penalty or "", summary.se or ""
    steps = f" after {counted(summary.iterations, 'iteration')}" if summary.iterations > 1 else ""
    facts["Solver"] = summary.solver and f"{summary.solver}, {summary.status}{steps}"
    return [(name, printable(text)) for name, text in facts.items() if text]


def _statistics(summary: Summary) -> list[tuple[str, str]]:
    spellings = dict(_STATISTICS)
    if summary.family == "gaussian":  # R² and the residual SD say the same.
        del spellings["deviance"], spellings["null_deviance"], spellings["dispersion"]
    else:
        spellings["r_squared"] = ("Pseudo-R²", spellings["r_squared"][1])
    if summary.is_classifier or summary.family == "poisson":  # It is 1 by definition.
        del spellings["dispersion"]
    return [
        (label, spell(value))
        for name, (label, spell) in spellings.items()
        if (value := summary.statistics.get(name)) is not None and known(value)
    ]


def _table(summary: Summary) -> tuple[list[str], list[Row], str]:
    table, omitted, tail = summary.table, [], (1 - summary.level) / 2
    zeros = (table["estimate"] == 0).fill_null(False)
    if summary.penalty and len(table) > _MOST_ROWS_WITH_ZEROS and zeros.any():
        table = table.filter(~zeros)
        omitted.append(f"{counted(int(zeros.sum()), 'coefficient')} equal to zero")
    if len(table) > _MOST_ROWS:
        omitted.append(f"the last {counted(len(table) - _MOST_ROWS, 'row')}")
        table = table.head(_MOST_ROWS)
    offered = {
        "estimate": ("Ratio" if summary.exponentiate else "Estimate", wording.number),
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
        cells = [
            _split(spell(record[name]), name != "p_value") for name, (_, spell) in columns.items()
        ]
        group = "" if label == previous else f"Class {printable(label)}"
        rows.append(Row(group, printable(record["term"]), cells, p is not None and p < 2 * tail))
        previous = label
    note = f"Not shown: {listed(omitted)}. The model's table() has them all." if omitted else ""
    return [heading for heading, _ in columns.values()], rows, note


def _column(heading: str, cells: list[tuple[str, str]]) -> Column:
    head, tail = (max((len(cell[side]) for cell in cells), default=0) for side in (0, 1))
    return Column(heading, tail, max(head + tail - len(heading), 0) // 2 if tail else 0)


def _split(text: str, at_point: bool) -> tuple[str, str]:
    head = re.split(r"[.e]", text)[0] if at_point else text
    return head, text[len(head) :]
