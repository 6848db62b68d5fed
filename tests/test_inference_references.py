"""Inference against R and NIST. These need the shared data."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import gramian as g
from gramian import losses
from gramian.data import inputs
from gramian.inference import diagnostics, hypotheses, sandwich, tables
from gramian.inference.analyse import analyse
from gramian.inference.result import Term
from gramian.penalty import no_penalty
from gramian.solvers import Problem, Settings, solve
from gramian.solvers.firth import fit_firth

from support import reference, shared, table

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
ROBUST = {
    "cluster_firm": {"cluster": ["firm"]},
    "cluster_year": {"cluster": ["year"]},
    "cluster_firm_unadjusted": {"cluster": ["firm"], "se": "HC0"},
    "cluster_firm_year": {"cluster": ["firm", "year"]},
    "newey_west_7": {"lags": 7},
    "newey_west_7_adjusted": {"lags": 7, "se": "HC1"},
    "newey_west_14": {"lags": 14, "se": "newey-west"},
}


def close(found, expected, tolerance=1e-7):
    assert_allclose(np.array(found, float), np.array(expected, float), tolerance, 1e-300)


def design(frame, case):
    """The columns that R names, and its terms."""
    levels = case.get("factor_levels") or {}
    known = {name: frame[name] for name in frame}
    known |= {
        f"{name}{v}": frame[name].astype(str) == str(v) for name in levels for v in levels[name]
    }
    owner = {f"{name}{v}": name for name in levels for v in levels[name]}
    columns, terms = [], {}
    for j, name in enumerate(n for n in case["terms"] if n != "(Intercept)"):
        parts = name.split(":")
        columns.append(np.prod([known[part].to_numpy(float) for part in parts], axis=0))
        terms.setdefault(tuple(owner.get(part, part) for part in parts), []).append(j)
    return np.column_stack(columns), [Term(":".join(k), tuple(v), k) for k, v in terms.items()]


def fitted(frame, case, y, loss, weights=None, offset=None, solver=solve):
    X, terms = design(frame, case)
    y, weights, offset = (v if v is None else np.array(v, float) for v in (y, weights, offset))
    data = inputs.in_memory(inputs.as_block(X), y, weights, offset, "(Intercept)" in case["terms"])
    problem = Problem(data, loss, no_penalty(data.width))
    return X, data, analyse(problem, solver(problem, Settings(tol=1e-12)), terms=terms)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("grunfeld", "ols"),
        ("grunfeld", "wls"),
        ("grunfeld", "firm_effects"),
        ("grunfeld", "no_intercept"),
        ("petersen", "ols"),
        ("frozen_juice", "ols"),
        ("ames", "interaction"),
        ("ames", "rank_deficient"),
    ],
)
def test_lm(name, key):
    case, frame = reference(name)[key], table(f"tables/{name}.csv")
    if name == "frozen_juice":
        frame = frame.assign(change=100 * np.log(frame.price / frame.ppi).diff()).iloc[1:]
    if key == "firm_effects":
        frame = frame.assign(**{"factor(firm)": frame.firm})
    response = case["formula"].split(" ~")[0]
    y = np.log(frame.price) if response == "log(price)" else frame[response]
    weights = 1 / frame.value if key == "wls" else None
    X, data, fit = fitted(frame, case, y, losses.Squared(), weights)

    keys = ["coef", "se", "t", "p", "ci95_low", "ci95_high"]
    close(tables.table(fit).drop("term").to_numpy().T, [case[k] for k in keys])
    s = fit.statistics
    close(
        [s.rank, s.df_residual, s.sigma, s.deviance, s.r_squared, s.adjusted_r_squared],
        [case[k] for k in ["rank", "df_resid", "sigma", "rss", "r2", "adj_r2"]],
    )
    close(
        [s.f_statistic, s.p_value, s.log_likelihood, s.aic, s.bic],
        [case[k] for k in ["f", "f_p", "loglik", "aic", "bic"]],
    )
    for kind, title in enumerate(["anova", "anova_type2"], 1):
        if title in case:
            found = hypotheses.term_tests(fit, kind)
            found = found.filter(found["df"] > 0).drop("term").to_numpy().T
            close(found, [case[title][k] for k in ["df", "sum_sq", "f", "p"]])
    for title, expected in case.get("robust_se", {}).items():
        options = dict(ROBUST.get(title, {"se": title}))
        if "cluster" in options:
            options["cluster"] = frame[options["cluster"]]
        covariance = sandwich.covariance(data, fit, **options)
        close(tables.table(fit, covariance)["std_error"], expected["se"])
    if "predict" in case:
        expected = case["predict"]
        rows = np.array(expected["rows"]) - len(case["dropped_rows"])
        new_weights = None if weights is None else weights.to_numpy()[rows]
        close(
            tables.intervals(fit, X[rows]),
            [expected[k] for k in ["fit", "se_fit", "ci95_low", "ci95_high"]],
        )
        close(
            tables.intervals(fit, X[rows], "prediction", weights=new_weights)[2:],
            [expected["pi95_low"], expected["pi95_high"]],
        )

    found = diagnostics.diagnose(data, fit)
    columns = ["fitted", "leverage", "cooks_distance", "standardised_residual"]
    expected = [case["rows"][k] for k in ["fitted", "hat", "cooks", "rstandard", "rstudent"]]
    close(found.rows[*columns, "studentised_residual"][: len(expected[0])].to_numpy().T, expected)
    if "vif" in case:
        close(found.vif["gvif"], case["vif"]["gvif"])
    if "breusch_pagan" in case:
        test, expected = found.breusch_pagan, case["breusch_pagan"]
        close([*test[:2], test.p_value], [expected[k] for k in ["statistic", "df", "p"]])
        close(found.durbin_watson, case["durbin_watson"]["statistic"])


def glm_case(name):
    frame = table(f"tables/{name}.csv" + ".gz" * (name in ("car_insurance", "motorcycle")))
    if name == "saheart":
        return frame, "logistic_weighted", frame.chd, losses.Logistic(), 1 + frame.index % 3
    if name == "engel":
        frame["log(income)"] = np.log(frame.income)
        return frame, "gamma_log", frame.foodexp, losses.Gamma()
    if name == "motorcycle":
        return (
            frame,
            "tweedie_1_5",
            frame.cost / frame.exposure,
            losses.Tweedie(1.5),
            frame.exposure,
        )
    return frame, "poisson_offset", frame.numclaims, losses.Poisson(), None, np.log(frame.exposure)


@pytest.mark.parametrize("name", ["saheart", "engel", "car_insurance", "motorcycle"])
def test_glm(name):
    frame, key, *arguments = glm_case(name)
    case = reference(name)[key]
    _, data, fit = fitted(frame, case, *arguments)
    keys = ["coef", "se", "statistic", "p", "wald95_low", "wald95_high"]
    close(tables.table(fit).drop("term").to_numpy().T, [case[k] for k in keys], 1e-6)
    s = fit.statistics
    close(
        [s.df_residual, s.dispersion, s.deviance, s.null_deviance],
        [case[k] for k in ["df_resid", "dispersion", "deviance", "null_deviance"]],
    )
    if "loglik" in case:
        close([s.log_likelihood, s.aic, s.bic], [case[k] for k in ["loglik", "aic", "bic"]])
    robust = tables.table(fit, sandwich.covariance(data, fit, "HC0"))
    close(robust["std_error"], case["robust_se"]["HC0"]["se"], 1e-6)
    expected = [case["rows"][k] for k in ["fitted", "hat", "cooks", "deviance_resid"]]
    rows = diagnostics.influence(data, fit)[: len(expected[0])]
    columns = ["fitted", "leverage", "cooks_distance", "deviance_residual"]
    close(rows[columns].to_numpy().T, expected, 1e-6)


@pytest.mark.parametrize(("name", "response"), [("endometrial", "HG"), ("saheart", "chd")])
def test_firth(name, response):
    case, frame = reference(name)["firth"], table(f"tables/{name}.csv")
    *_, fit = fitted(frame, case, frame[response], losses.Logistic(), solver=fit_firth)
    found = tables.table(fit)["estimate", "std_error", "statistic", "p_value"]
    close(found.to_numpy().T, [case[k] for k in ["coef", "se", "statistic", "p"]])
    close(fit.statistics.deviance, case["deviance"])


def test_the_other_columns_of_a_separated_fit_have_their_limits():
    case, frame = reference("endometrial")["limit_without_nv"], table("tables/endometrial.csv")
    X = frame[["PI", "EH", "NV"]]
    with pytest.warns(g.SeparationWarning, match="NV"):
        found = g.infer(g.LogisticRegression(C=np.inf).fit(X, frame.HG), X, frame.HG)
    close(found["std_error"], [*case["se"], None], 1e-6)
    close(found["p_value"], [*case["p"], None], 1e-6)


def test_multinom():
    case, frame = reference("vowel")["multinomial"], table("tables/vowel.csv").query("train == 1")
    X = frame.drop(columns=["y", "train"])
    found = g.infer(g.LogisticRegression(C=np.inf).fit(X, frame.y), X, frame.y)
    close(found["estimate"], np.ravel(case["coef"]), 1e-6)
    close(found["std_error"], np.ravel(case["se"]), 1e-6)
    assert found["class"].to_list() == [str(k) for k in range(2, 12) for _ in range(11)]


def test_quantile_errors_are_those_of_powells_kernel():
    frame = table("tables/engel.csv")
    for case in reference("engel")["quantile"]["fits"]:
        model = g.QuantileRegressor(quantile=case["tau"], alpha=0)
        found = g.infer(
            model.fit(frame[["income"]], frame.foodexp), frame[["income"]], frame.foodexp
        )
        close(found["std_error"], case["se"]["ker"], 1e-6)


@pytest.mark.parametrize("name", NIST)
def test_nist_errors_have_the_digits_of_a_plain_qr(name):
    case = json.loads(shared("nist/certified.json").read_text())["sets"][name]
    frame = table(f"nist/{case['file']}")
    X, y = frame[case["predictors"]].to_numpy(float), frame.y.to_numpy(float)
    if case["degree"] > 1:
        X = np.array([[float(x) ** k for k in range(1, case["degree"] + 1)] for x in X[:, 0]])
    found = g.infer(g.LinearRegression(fit_intercept=case["intercept"]).fit(X, y), X, y)

    full = np.column_stack([np.ones(len(y)), X]) if case["intercept"] else X
    q, r = np.linalg.qr(full)
    residuals = y - full @ linalg.solve_triangular(r, q.T @ y)
    lengths = np.linalg.norm(linalg.solve_triangular(r, np.eye(len(r))), axis=1)
    plain = lengths * np.sqrt(residuals @ residuals / (len(y) - len(r)))

    certified = np.array(case["se"], float)
    ours, theirs = (
        np.max(abs(errors - certified) / np.where(certified > 0, certified, 1))
        for errors in (found["std_error"].to_numpy(), plain)
    )
    # A QR can be lucky, and land nearer than the exact answer for the rounded data.
    assert ours <= max(theirs, 2 * 10 ** -case["se_digits_ceiling_float64_design"])
