import io
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from rich.cells import cell_len
from rich.console import Console

from gramian.report import wording
from gramian.report.summary import Summary


def summary(terms=("(Intercept)", "x"), estimates=None, **fields):
    count = len(terms)
    estimates = np.arange(1.0, count + 1) if estimates is None else np.array(estimates)
    table = {"term": terms, "estimate": estimates, "std_error": [0.5] * count}
    table |= {"statistic": [2.0] * count, "p_value": [0.25] * count}
    table |= {"conf_low": estimates - 1, "conf_high": estimates + 1}
    given = {"formula": "y ~ x", "family": "gaussian", "table": pl.DataFrame(table), "n_rows": 1234}
    return Summary(**given | fields)


def through_rich(shown, width=100):
    Console(file=(text := io.StringIO()), width=width, color_system=None).print(shown)
    return text.getvalue()


VIEWS = pytest.mark.parametrize("view", [str, repr, through_rich, Summary._repr_html_])


@pytest.mark.parametrize("power", [-300, -12, -4, -3, -1, 0, 3, 6, 7, 18, 300])
@pytest.mark.parametrize("mantissa", [1.0, -1.23456, 9.99996])
def test_numbers_keep_four_digits_in_little_room(mantissa, power):
    text = wording.number(value := mantissa * 10.0**power)
    assert float(text.replace(",", "")) == pytest.approx(value, rel=5e-4, abs=0)
    assert len(text) <= 11


def test_special_numbers():
    values = [None, np.nan, -0.0, -np.inf]
    assert [wording.number(value) for value in values] == [".", ".", "0", "-inf"]
    values = [0.0, 3.2e-9, 0.000999, 0.0412, 1.0, None]
    expected = ["<1e-16", "3.2e-9", "0.001", "0.041", "1.000", "."]
    assert [wording.p_value(value) for value in values] == expected


@VIEWS
def test_every_view_states_the_facts(view):
    text = view(
        summary(
            family="binomial",
            classes=["no", "yes"],
            n_dropped=12,
            dropped={"age": 3, "income": 11},
            penalty="ridge, alpha 2",
            se="HC3",
            statistics={"aic": 123456.789, "bic": None, "r_squared": np.nan},
            solver="newton",
            status="iteration limit",
            aliased=["twin"],
            notes=["Weighted by w."],
        )
    )
    for fact in ("y ~ x", "1,234", "12, missing income (11) and age (3)", "yes (against no)"):
        assert fact in text
    for fact in ("ridge, alpha 2", "HC3", "123,456.79", "stopped short", "twin", "Weighted by w."):
        assert fact in text
    assert "BIC" not in text
    assert "R²" not in text


@VIEWS
def test_missing_tests_are_gaps_and_empty_columns_go(view):
    table = {"term": ["a", "b"], "estimate": [1.0, None], "std_error": [np.nan, 0.1]}
    text = view(summary(table=pl.DataFrame(table | {"p_value": [None, None]})))
    assert "Std. error" in text
    assert not any(word in text for word in ("p-value", "nan", "None"))


@VIEWS
def test_a_multinomial_table_is_grouped_and_names_its_baseline(view):
    table = pl.DataFrame({"term": ["x", "x"], "class": ["q", "r"], "estimate": [1.0, 2.0]})
    text = view(summary(table=table, family="multinomial", classes=["p", "q", "r"]))
    assert text.index("Baseline class") < text.index("Class q") < text.index("Class r")


def test_decimal_points_line_up_after_wide_characters():
    lines = str(summary(["a", "東京都", "c"], [12345.6e-2, -1e-9, 0.05])).splitlines()[-4:-1]
    assert len({cell_len(line[: line.index(".")]) for line in lines}) == 1


def test_a_long_name_costs_no_digits_in_a_narrow_terminal():
    name = "district" + "Very long " * 5 + "end"
    text = through_rich(summary(["a", name], [1.0, -1.234e-7]), 80)
    assert name in text
    assert "-1.234e-7" in text
    assert max(map(len, text.splitlines())) <= 80


def test_long_tables_say_what_they_leave_out():
    terms = [f"x{j}" for j in range(1200)]
    assert "x599 " in str(summary(terms[:600]))
    assert "the last 200 rows" in str(summary(terms))
    text = str(summary(terms, np.eye(1200)[1100], penalty="lasso"))
    assert "x1100 " in text
    assert "1,199 coefficients equal to zero" in text


def test_names_stay_text():
    shown = summary(["[red]a[/red]:smile:", "\x1b[2Jb\nc", "<b>$d$"], formula="y ~ `[/x]`")
    text = through_rich(shown)
    assert all(part in text for part in ("[red]a[/red]:smile:", r"\x1b[2Jb\nc", "`[/x]`"))
    assert "&lt;b&gt;$d$" in shown._repr_html_()


def test_printing_loads_no_plotting_or_templates():
    code = (
        "import sys, polars as pl; from gramian.report.summary import Summary\n"
        "table = pl.DataFrame({'term': ['x'], 'estimate': [1.0]})\n"
        "str(Summary(formula='y ~ x', family='gaussian', table=table, n_rows=3))\n"
        "assert not {'matplotlib', 'jinja2', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
