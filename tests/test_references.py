"""Answers from NIST and R. These need the shared data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import PredefinedSplit

import gramian as g

from support import Objective, coefficients, reference, shared, table

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{k}" for k in range(1, 6)),
]
INSURANCE = {
    "car_insurance": (
        ["veh_value"],
        ["veh_body", "veh_age", "gender", "area", "agecat"],
        "numclaims",
        "claimcst0",
    ),
    "motorcycle": (
        ["owner_age", "vehicle_age"],
        ["sex", "zone", "mc_class", "bonus_class"],
        "claims",
        "cost",
    ),
}
PATHS = [
    *["a9a", "car_insurance", "colon", "diabetes", "endometrial", "imdb5k", "leukemia"],
    *["motorcycle", "prostate", "rcv1", "riboflavin", "saheart", "sms_spam"],
]


def load(name):
    """A frame or matrix with the columns of R's model matrices, and the target."""
    if name in ("a9a", "rcv1", "imdb5k", "sms_spam"):
        X, y = load_svmlight_file(
            shared(f"sparse/{name}{'.train' * (name in ('a9a', 'rcv1'))}.svm.gz")
        )
        return X, (y > 0) * 1.0
    if name in ("colon", "leukemia", "riboflavin"):
        data = table(f"wide/{name}.csv.gz")
        return data.iloc[:, 1:].to_numpy(), data["y"].to_numpy()
    if name in INSURANCE:
        data = table(f"tables/{name}.csv.gz")
        return pd.get_dummies(data, columns=INSURANCE[name][1], prefix_sep="", dtype=float), data[
            INSURANCE[name][2]
        ]
    data = pd.get_dummies(table(f"tables/{name}.csv"), prefix_sep="", dtype=float)
    if name == "prostate":
        predictors = data.columns[:8]
        data[predictors] = (data[predictors] - data[predictors].mean()) / data[predictors].std()
        data = data[data["train"] == 1]
    return data, data[{"prostate": "lpsa", "saheart": "chd", "endometrial": "HG"}.get(name, "y")]


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", NIST)
def test_nist_to_the_float64_ceiling(name, store):
    case = json.loads(shared("nist/certified.json").read_text())["sets"][name]
    data = np.genfromtxt(shared(f"nist/{case['file']}"), delimiter=",", names=True)
    X = np.column_stack([data[column] for column in case["predictors"]])
    if case["degree"] > 1:
        X = np.array([[float(x) ** k for k in range(1, case["degree"] + 1)] for x in X[:, 0]])
    model = g.LinearRegression(fit_intercept=case["intercept"]).fit(store(X), data["y"])
    error = abs(
        coefficients(model)[not case["intercept"] :] / np.array(case["coef"], float) - 1
    ).max()
    assert error <= 10 ** (0.5 - case["digits"]["ceiling_float64_design"])


@pytest.mark.parametrize(
    ("name", "case", "model"),
    [
        ("diabetes", "ols", g.LinearRegression()),
        ("diabetes", "wls", g.LinearRegression()),
        ("prostate", "ols", g.LinearRegression()),
        ("saheart", "logistic", g.LogisticRegression(C=np.inf)),
        ("saheart", "logistic_weighted", g.LogisticRegression(C=np.inf)),
    ],
)
def test_unpenalised_fits(name, case, model):
    (X, y), expected = load(name), reference(name)[case]
    weights = 1 + np.arange(len(y)) % 3 if "weights" in expected["call"] else None
    assert_allclose(
        coefficients(model.fit(X[expected["terms"][1:]], y, weights)), expected["coef"], rtol=1e-9
    )


@pytest.mark.parametrize("name", INSURANCE)
def test_insurance_models(name):
    (data, claims), cases = load(name), reference(name)
    cost, exposure, some = data[INSURANCE[name][3]], data["exposure"], claims > 0
    for case, model, rows, y, weights, offset in [
        ("poisson_offset", g.PoissonRegressor(alpha=0), data, claims, None, np.log(exposure)),
        (
            "gamma_severity",
            g.GammaRegressor(alpha=0),
            data[some],
            (cost / claims)[some],
            claims[some],
            None,
        ),
        (
            "tweedie_1_5",
            g.TweedieRegressor(power=1.5, alpha=0),
            data,
            cost / exposure,
            exposure,
            None,
        ),
    ]:
        model.fit(rows[cases[case]["terms"][1:]], y, weights, offset)
        assert np.all(
            abs(coefficients(model) - cases[case]["coef"]) < 1e-3 * np.array(cases[case]["se"])
        )


def test_gamma_on_engel():
    data = table("tables/engel.csv")
    model = g.GammaRegressor(alpha=0).fit(np.log(data[["income"]]), data["foodexp"])
    assert_allclose(coefficients(model), reference("engel")["gamma_log"]["coef"], rtol=1e-9)


def test_separation_in_endometrial():
    data, y = load("endometrial")
    with pytest.warns(g.SeparationWarning, match="by column 'NV':"):
        model = g.LogisticRegression(C=np.inf).fit(data[["NV", "PI", "EH"]], y)
    assert_allclose(
        np.delete(coefficients(model), 1),
        reference("endometrial")["limit_without_nv"]["coef"],
        rtol=1e-7,
    )


@pytest.mark.parametrize("name", PATHS)
def test_glmnet_paths(name):
    data, y = load(name)
    for case in (case for case in reference(name).values() if case["kind"] == "glmnet"):
        X = data[case["columns"]].to_numpy(float) if isinstance(data, pd.DataFrame) else data
        weights, ratio = case["weights"] and np.array(case["weights"], float), case["l1_ratio"]
        offset = np.log(data["exposure"].to_numpy()) if case["offset"] else np.zeros(len(y))
        options = case["standardize"], weights, offset, case["penalty_factor"]
        fits = g.path(X, y, case["family"], ratio, case["alphas"], *options)
        spread = (
            np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())
            if case["standardize"]
            else 1.0
        )
        for k, alpha in enumerate(fits.alphas):
            strength = alpha * np.array(case["penalty_factor"] or 1.0)
            l1, l2 = strength * ratio * spread, strength * (1 - ratio) * spread**2
            value = Objective(case["family"], X, np.asarray(y), l1, l2, weights, offset).value(
                fits.intercepts[k], fits.coefs[k]
            )
            if case["family"] == "poisson":  # R's objective leaves out the part that is constant.
                value += np.mean(y - y * np.log(np.maximum(y, 1)))
            assert value <= case["objective"][k] * (1 + 1e-7)
            assert value >= case["objective"][k] * (1 - 1e-4)
        if ratio > 0:
            assert g.path(X, y, case["family"], ratio, 1, *options).alphas[0] == pytest.approx(
                case["alpha_max"], rel=1e-6
            )


@pytest.mark.parametrize("name", ["colon", "diabetes", "prostate", "riboflavin", "saheart"])
def test_glmnet_cross_validation(name):
    (data, y), cases = load(name), reference(name)
    X, case = (
        data[cases["lasso"]["columns"]] if isinstance(data, pd.DataFrame) else data,
        cases["cv_lasso"],
    )
    folds = PredefinedSplit(np.arange(len(y)) % case["n_folds"])
    if case["family"] == "gaussian":
        model = g.LassoCV(alphas=case["alphas"], cv=folds).fit(X, y)
        chosen = model.alpha_min_, model.alpha_1se_
        assert_allclose([model.cv_mean_, model.cv_se_], [case["cv_mean"], case["cv_se"]], rtol=2e-3)
    else:
        training_rows = len(y) * (1 - 1 / case["n_folds"])
        model = g.LogisticRegressionCV(
            Cs=1 / np.array(case["alphas"]) / training_rows, l1_ratios=[1], cv=folds
        ).fit(X, y)
        chosen = 1 / np.array([model.C_min_, model.C_1se_]) / training_rows
    assert_allclose(chosen, [case["alpha_min"], case["alpha_1se"]], rtol=1e-12)


def test_multinomial_on_vowel():
    data, cases = table("tables/vowel.csv").query("train == 1"), reference("vowel")
    X, y = data[[f"x{k}" for k in range(1, 11)]].to_numpy(), data["y"].to_numpy()
    model = g.LogisticRegression(C=np.inf).fit(X, y)
    coef = np.column_stack([model.intercept_, model.coef_])
    assert_allclose(coef[1:] - coef[0], cases["multinomial"]["coef"], rtol=1e-6)
    for case in (cases["ridge"], cases["enet"]):
        ratio = case["l1_ratio"]
        fits = g.path(X, y, "multinomial", ratio, [fit["alpha"] for fit in case["fits"]], False)
        for fit, intercept, coef in zip(case["fits"], fits.intercepts, fits.coefs, strict=True):
            objective = Objective(
                "multinomial", X, y - 1, fit["alpha"] * ratio, fit["alpha"] * (1 - ratio)
            )
            assert objective.value(intercept, coef) == pytest.approx(fit["objective"], rel=1e-7)
