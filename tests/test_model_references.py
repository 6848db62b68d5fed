"""`fit` against R's lm, glm, multinom and brglm2, and against NIST's certified values."""

import json
import warnings
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import gramian

from support import reference, shared, table

CASES = {
    "ames": ["ols", "interaction", "rank_deficient"],
    "diabetes": ["ols", "wls"],
    "engel": ["ols", "wls", "gamma_log"],
    "frozen_juice": ["ols"],
    "grunfeld": ["ols", "wls", "firm_effects", "no_intercept"],
    "petersen": ["ols"],
    "prostate": ["ols"],
    "stackloss": ["ols"],
    "car_insurance": ["poisson_offset", "gamma_severity", "tweedie_1_5"],
    "motorcycle": ["poisson_offset", "gamma_severity", "tweedie_1_5"],
    "endometrial": ["firth", "limit_without_nv"],
    "saheart": ["logistic", "logistic_weighted", "firth"],
}
FACTORS = {
    "car_insurance": ["veh_age", "agecat"],
    "motorcycle": ["zone", "mc_class", "bonus_class"],
}
WEIGHTS = {"w": "w", "1 / income^2": "1 / income**2", "1 / value": "1 / value"}
ERRORS = {
    "cluster_firm": {"cluster": "firm"},
    "cluster_year": {"cluster": "year"},
    "cluster_neighborhood": {"cluster": "neighborhood"},
    "cluster_firm_unadjusted": {"cluster": "firm", "se": "HC0"},
    "cluster_firm_year": {"cluster": ["firm", "year"]},
    "newey_west_7": {"lags": 7},
    "newey_west_7_adjusted": {"lags": 7, "se": "HC1"},
    "newey_west_14": {"lags": 14},
}
COLUMNS = {
    "coef": "estimate",
    "se": "std_error",
    "t": "statistic",
    "statistic": "statistic",
    "p": "p_value",
    "ci95_low": "conf_low",
    "ci95_high": "conf_high",
    "wald95_low": "conf_low",
    "wald95_high": "conf_high",
}
STATISTICS = {
    "n": "n_rows",
    "rank": "rank",
    "df_resid": "df_residual",
    "sigma": "sigma",
    "rss": "deviance",
    "r2": "r_squared",
    "adj_r2": "adjusted_r_squared",
    "f": "f_statistic",
    "f_p": "p_value",
    "loglik": "log_likelihood",
    "aic": "aic",
    "bic": "bic",
    "deviance": "deviance",
    "null_deviance": "null_deviance",
    "dispersion": "dispersion",
}
ROWS = {
    "fitted": "fitted",
    "hat": "leverage",
    "cooks": "cooks_distance",
    "rstandard": "standardised_residual",
    "rstudent": "studentised_residual",
    "deviance_resid": "deviance_residual",
}


def close(found, expected, what, atol=1e-290):
    found = found.to_numpy() if hasattr(found, "to_numpy") else found
    assert_allclose(found, np.array(expected, float), rtol=1e-6, atol=atol, err_msg=what)


@cache
def prepared(name):
    """The table after the reference's `prepare` lines."""
    d = table(f"tables/{name}.csv{'.gz' * (name in FACTORS)}")
    d = d.astype(dict.fromkeys(FACTORS.get(name, []), "category"))
    if name == "frozen_juice":
        d["change"] = 100 * np.log(d.price / d.ppi).diff()
    if name == "prostate":
        columns = d.columns[:8]
        d = d.assign(**((d[columns] - d[columns].mean()) / d[columns].std()))[d.train == 1]
    return d.assign(w=1 + np.arange(len(d)) % 3)


def fitted(name, case):
    d, call = prepared(name), case["call"]
    if "data = sev" in call:
        d = d[d["numclaims" if name == "car_insurance" else "claims"] > 0]
    if "d$NV == 0" in call:
        d = d[d.NV == 0]
    options = {"firth": case["kind"] == "firth"}
    if "weights = " in call:
        weights = call.split("weights = ")[1].split(",")[0].rstrip(")")
        d, options["weights"] = d.assign(weight=d.eval(WEIGHTS.get(weights, weights))), "weight"
    family = call.split("family = ")[1] if "family" in call else "gaussian"
    family = family.split(",")[0].split("(")[0].lower()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = gramian.fit(case["formula"], d, family, **options)
    assert len(caught) == bool(case["dropped_rows"]) + (None in case["coef"])
    return d, model


@pytest.mark.parametrize(("name", "key"), [(name, key) for name in CASES for key in CASES[name]])
def test_a_fit_is_that_of_r(name, key):
    case = reference(name)[key]
    d, model = fitted(name, case)
    found, diagnostics = model.table(), model.diagnostics()
    assert found["term"].to_list() == case["terms"]
    for theirs in COLUMNS.keys() & case.keys():
        close(found[COLUMNS[theirs]], case[theirs], theirs)
    for theirs in STATISTICS.keys() & case.keys():
        close(model.statistics[STATISTICS[theirs]], case[theirs], theirs)
    assert np.setdiff1d(np.arange(len(d)), diagnostics.rows["row"]).tolist() == case["dropped_rows"]
    for theirs, values in case["rows"].items():
        close(diagnostics.rows[ROWS[theirs]][: len(values)], values, theirs, atol=1e-11)
    predicted = model.predict(d)[diagnostics.rows["row"]]
    close(predicted[: len(case["rows"]["fitted"])], case["rows"]["fitted"], "predict")
    if "vcov" in case:
        sizes = np.outer(case["se"], case["se"])
        close(model.covariance() / sizes, case["vcov"] / sizes, "vcov", atol=1e-9)
    for kind, robust in case.get("robust_se", {}).items():
        close(model.table(**ERRORS.get(kind, {"se": kind}))["std_error"], robust["se"], kind)
    if "f_df" in case:
        assert [model.statistics[key] for key in ("df_model", "df_residual")] == case["f_df"]
    if case.get("factor_levels"):
        levels = {str(v.expression): list(getattr(v, "levels", [])) for v in model.design.variables}
        assert case["factor_levels"].items() <= levels.items()
    check_term_tests(model, case)
    check_diagnostics(diagnostics, case)
    check_intervals(model, d, case)


def check_term_tests(model, case):
    for kind, key in enumerate(["anova", "anova_type2"], 1):
        if key in case:
            found = model.anova(kind).remove(df=0)
            assert found["term"].to_list() == case[key]["terms"]
            names = {"df": "df", "sum_sq": "sum_sq", "f": "statistic", "p": "p_value"}
            for theirs, ours in names.items():
                close(found[ours], case[key][theirs], f"{key} {theirs}")


def check_diagnostics(diagnostics, case):
    if "vif" in case:
        assert diagnostics.vif["term"].to_list() == case["vif"]["terms"]
        close(diagnostics.vif["gvif"], case["vif"]["gvif"], "vif")
    if "breusch_pagan" in case:
        test, theirs = diagnostics.breusch_pagan, case["breusch_pagan"]
        close([test.statistic, test.df, test.p_value], list(theirs.values())[1:], "Breusch-Pagan")
    if "durbin_watson" in case:
        close(diagnostics.durbin_watson, case["durbin_watson"]["statistic"], "Durbin-Watson")


def check_intervals(model, d, case):
    for kind, prefix in [("confidence", "ci95"), ("prediction", "pi95")] * ("predict" in case):
        theirs = case["predict"]
        found = model.predict(d.iloc[theirs["rows"]], kind)
        for ours, key in zip(
            found, ["fit", "se_fit", f"{prefix}_low", f"{prefix}_high"], strict=True
        ):
            close(ours, theirs[key], key)


def test_no_reference_case_is_forgotten():
    kinds, listed = ("lm", "glm", "firth"), {}
    for path in shared("reference").glob("*.json"):
        if keys := {key for key, case in reference(path.stem).items() if case["kind"] in kinds}:
            listed[path.stem] = keys
    assert listed == {name: set(keys) for name, keys in CASES.items()}


def test_a_multinomial_fit_is_that_of_r():
    case, d = reference("vowel")["multinomial"], table("tables/vowel.csv")
    train, test = d[d.train == 1], d[d.train == 0]
    model = gramian.fit("y ~ . - train", train, "multinomial")
    found = model.table()
    assert found["term"].to_list() == case["terms"] * 10
    assert found["class"].unique(maintain_order=True).to_list() == list(map(str, range(2, 12)))
    close(found["estimate"], np.ravel(case["coef"]), "coef")
    close(found["std_error"], np.ravel(case["se"]), "se")
    close(model.statistics["log_likelihood"], case["loglik"], "loglik")
    close(model.predict(train[:10]), case["prob_first_10_rows"], "probabilities")
    for rows, key in ((train, "train_error"), (test, "test_error")):
        close(np.mean(model.predict(rows).argmax(axis=1) + 1 != rows.y), case[key], key)


def digits(found, certified):
    errors = abs(np.asarray(found) - certified) / np.where(certified == 0, 1, abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


@pytest.mark.parametrize(
    "name",
    ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
    + [f"Wampler{k}" for k in range(1, 6)],
)
def test_standard_errors_have_the_digits_of_a_plain_qr(name):
    case = json.loads(shared("nist/certified.json").read_text())["sets"][name]
    d, powers = table(f"nist/{case['file']}"), range(1, case["degree"] + 1)
    terms = [f"I({x}^{k})" for x in case["predictors"] for k in powers]
    model = gramian.fit(f"y ~ {int(case['intercept'])} + {' + '.join(terms)}", d)
    columns = [d[x].astype(float) ** k for x in case["predictors"] for k in powers]
    X = np.column_stack([np.ones(len(d))] * case["intercept"] + columns)
    q, r = np.linalg.qr(X)
    inverse = linalg.solve_triangular(r, np.eye(len(r)))
    residuals = d.y - X @ linalg.solve_triangular(r, q.T @ d.y)
    plain = np.sqrt((inverse**2).sum(axis=1) * (residuals @ residuals) / (len(X) - len(r)))
    certified = np.array(case["se"], float)
    # A plain QR passes the ceiling, that of the exact solution for these floats, only by luck.
    wanted = min(digits(plain, certified), case["se_digits_ceiling_float64_design"] - 0.1)
    assert digits(model.table()["std_error"], certified) >= wanted
