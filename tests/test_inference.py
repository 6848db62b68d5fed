"""Inference against statsmodels, mathematics and hard cases."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import variance_inflation_factor
from statsmodels.stats.stattools import durbin_watson

import gramian as g
from gramian import losses
from gramian.data import inputs
from gramian.errors import InferenceWarning
from gramian.inference import diagnostics, hypotheses, sandwich, tables
from gramian.inference.analyse import analyse
from gramian.inference.result import Term
from gramian.model.documents import plain
from gramian.model.files import _read_inference
from gramian.penalty import elastic_net
from gramian.solvers import Problem, Settings, solve
from gramian.solvers.firth import fit_firth

from support import OLS, STORAGES, T, Z, e, w, y, yb, yc

ERRORS = np.array([0.0638931, 0.0586919, 0.0614104, 0.0620993])
DESIGN = sm.add_constant(Z)
POSITIVE = np.exp(Z[:, 0] / 2 + e / 3)
THREE = np.digitize(Z[:, 0] + 2 * e, [-1, 1])
SQUARED = losses.Squared()


def infer(model, X, y, sample_weight=None, offset=None, **options):
    model.fit(X, y, sample_weight, offset=offset)
    return g.infer(model, X, y, sample_weight, offset, **options)


def ols(X, y, *arguments, **options):
    return infer(g.LinearRegression(), X, y, *arguments, **options)


def fitted(X, y, loss=SQUARED, terms=None, solver=solve, weights=None, intercept=True, **penalty):
    data = inputs.in_memory(inputs.as_block(X), y, weights, None, intercept)
    problem = Problem(data, loss, elastic_net(data.width, **penalty))
    return data, analyse(problem, solver(problem, Settings(tol=1e-12)), terms=terms)


@pytest.fixture(scope="module")
def tall():
    """Enough rows for several blocks."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((70_000, 4)) + 3
    noise = np.convolve(rng.standard_normal(len(X) + 2), [1, 1, 1], "valid")
    return X, X @ [0.01, 1, 0, -1] + noise * X[:, 0], rng.integers(0, [50, 4000], (len(X), 2))


@pytest.mark.parametrize("se", ["classical", "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("store", STORAGES)
def test_weighted_least_squares(se, store):
    expected = sm.WLS(y, DESIGN, w + 1).fit(
        cov_type=se.replace("classical", "nonrobust"), use_t=True
    )
    found = ols(STORAGES[store](Z), y, w + 1, se=se)
    assert found.columns == [
        "term",
        "estimate",
        "std_error",
        "statistic",
        "p_value",
        "conf_low",
        "conf_high",
    ]
    numbers = [expected.params, expected.bse, expected.tvalues, expected.pvalues]
    assert_allclose(found.drop("term").to_numpy().T, [*numbers, *expected.conf_int().T], 1e-9)


@pytest.mark.parametrize("kind", ["classical", "HC3", "one-way", "two-way", "lags"])
def test_sums_merge_across_blocks(tall, kind):
    X, target, groups = tall
    ours, name, theirs = {
        "classical": ({}, "nonrobust", {}),
        "HC3": ({"se": "HC3"}, "HC3", {}),
        "one-way": ({"cluster": groups[:, 1]}, "cluster", {"groups": groups[:, 1]}),
        "two-way": ({"cluster": groups}, "cluster", {"groups": groups}),
        "lags": ({"lags": 9}, "HAC", {"maxlags": 9}),
    }[kind]
    expected = sm.OLS(target, sm.add_constant(X)).fit(cov_type=name, cov_kwds=theirs, use_t=True)
    found = ols(X, target, **ours)
    assert_allclose(found["std_error"], expected.bse, 1e-9)
    assert_allclose(found["conf_low"], expected.conf_int()[:, 0], 1e-8)


@pytest.mark.parametrize("se", ["classical", "HC0", "HC3"])
def test_nearly_dependent_columns_keep_their_digits(tall, se):
    X, target, _ = tall
    close = np.c_[X[:, :3], X[:, 0] + 1e-6 * X[:, 3]]
    expected = ols(X, target, se=se)["std_error"].to_numpy()[2:] * [1, 1, 1e6]
    assert_allclose(ols(close, target, se=se)["std_error"][2:], expected, 1e-7)


def test_diagnostics(tall):
    X, target, _ = tall
    data, fit = fitted(X, target)
    found, expected = diagnostics.diagnose(data, fit), sm.OLS(target, sm.add_constant(X)).fit()
    full, rows = expected.model.exog, expected.get_influence()
    assert_allclose(found.rows["leverage"], rows.hat_matrix_diag, 1e-9)
    assert_allclose(found.rows["cooks_distance"], rows.cooks_distance[0], 1e-6, 1e-15)
    assert_allclose(found.durbin_watson, durbin_watson(expected.resid), 1e-10)
    assert_allclose(found.breusch_pagan.statistic, het_breuschpagan(expected.resid, full)[0], 1e-9)
    assert_allclose(found.vif["gvif"], [variance_inflation_factor(full, j) for j in range(1, 5)])
    assert_allclose(found.condition_number, np.linalg.cond(stats.zscore(X)))


def test_studentised_residuals_leave_their_row_out():
    expected = sm.OLS(y, DESIGN).fit().get_influence().resid_studentized_external
    assert_allclose(diagnostics.influence(*fitted(Z, y))["studentised_residual"], expected)


@pytest.mark.parametrize(
    ("loss", "target", "family"),
    [
        (losses.Logistic(), yb, sm.families.Binomial()),
        (losses.Poisson(), yc, sm.families.Poisson()),
        (losses.Gamma(), POSITIVE, sm.families.Gamma(sm.families.links.Log())),
        (losses.Tweedie(1.5), yc, sm.families.Tweedie(var_power=1.5)),
    ],
)
@pytest.mark.parametrize("copies", [1, 200])
def test_generalised_linear_models(loss, target, family, copies):
    X, target = np.tile(Z, (copies, 1)), np.tile(target, copies)
    expected = sm.GLM(target, sm.add_constant(X), family).fit(tol=1e-14, tol_criterion="params")
    _, fit = fitted(X, target, loss)
    s, found = fit.statistics, tables.table(fit, exponentiate=True)
    assert_allclose(found["std_error"], expected.bse, 1e-6)
    assert_allclose(found["conf_high"], np.exp(expected.conf_int()[:, 1]), 1e-6)
    assert_allclose(
        [s.deviance, s.null_deviance, s.dispersion],
        [expected.deviance, expected.null_deviance, expected.scale],
    )
    limits = expected.get_prediction(DESIGN).conf_int()
    assert_allclose(np.transpose(tables.intervals(fit, Z)[2:]), limits, 1e-6)
    if s.dispersion == 1:
        assert_allclose([s.log_likelihood, s.aic], [expected.llf, expected.aic])


def test_the_gamma_likelihood_takes_its_dispersion_from_the_deviance():
    data, fit = fitted(Z, POSITIVE, losses.Gamma())
    means, shape = diagnostics.influence(data, fit)["fitted"], 60 / fit.statistics.deviance
    expected = stats.gamma.logpdf(POSITIVE, shape, scale=means.to_numpy() / shape).sum()
    assert_allclose(fit.statistics.aic, 2 * 5 - 2 * expected)


def test_shares_are_successes_in_trials():
    trials = w + 3.0
    successes = np.minimum(yc, trials)
    counts = np.c_[successes, trials - successes]
    expected = sm.GLM(counts, DESIGN, sm.families.Binomial()).fit()
    s = fitted(Z, successes / trials, losses.Logistic(), weights=trials)[1].statistics
    assert_allclose([s.deviance, s.log_likelihood], [expected.deviance, expected.llf])


@pytest.mark.parametrize(("se", "name"), [(None, "nonrobust"), ("HC0", "HC0")])
def test_multinomial_against_the_first_class(se, name):
    expected = sm.MNLogit(THREE, DESIGN).fit(disp=0, cov_type=name)
    found = infer(g.LogisticRegression(C=np.inf), Z, THREE, se=se)
    assert_allclose(found["estimate"], expected.params.T.ravel(), 1e-7)
    assert_allclose(found["std_error"], expected.bse.T.ravel(), 1e-7)
    data, fit = fitted(Z, THREE, losses.Softmax(3))
    s = fit.statistics
    assert_allclose([s.aic, s.chi_squared], [expected.aic, expected.llr], 1e-6)
    rows = diagnostics.diagnose(data, fit).rows
    assert_allclose((rows["deviance_residual"] ** 2).sum(), s.deviance)


def test_term_tests_are_comparisons_of_nested_fits():
    X = np.c_[Z, Z[:, 1:] * Z[:, :1]]
    terms = [Term("a", (0,)), Term("b", (1, 2)), Term("a:b", (3, 4), ("a", "b"))]
    _, fit = fitted(X, y, terms=terms)
    null, a, b, both, full = (
        sm.OLS(y, np.c_[np.ones(60), X[:, columns]]).fit()
        for columns in ([], [0], [1, 2], [0, 1, 2], range(5))
    )
    first = [null.ssr - a.ssr, a.ssr - both.ssr, both.ssr - full.ssr, full.ssr]
    assert_allclose(hypotheses.term_tests(fit, 1)["sum_sq"], first)
    assert_allclose(hypotheses.term_tests(fit, 2)["sum_sq"], [b.ssr - both.ssr, *first[1:]])
    test = hypotheses.compare(fitted(Z, y)[1], fit)
    assert_allclose([test.statistic, test.p_value, test.df], full.compare_f_test(both))


def test_a_robust_term_test_is_walds():
    data, fit = fitted(Z, y, terms=[Term("a", (0,)), Term("b", (1, 2))])
    found = hypotheses.term_tests(fit, 2, sandwich.covariance(data, fit, "HC3"))
    expected = sm.OLS(y, DESIGN).fit(cov_type="HC3").f_test(np.eye(4)[2:])
    assert_allclose(found["statistic"][1], expected.fvalue)


def test_likelihood_ratios():
    small, large = (fitted(Z[:, :k], yc, losses.Poisson())[1] for k in (2, 3))
    ratio = 2 * (large.statistics.log_likelihood - small.statistics.log_likelihood)
    assert_allclose(hypotheses.compare(small, large).p_value, stats.chi2.sf(ratio, 1))
    with pytest.raises(ValueError, match="same rows"):
        hypotheses.compare(small, fitted(Z[1:], yc[1:], losses.Poisson())[1])
    with pytest.raises(ValueError, match="response"):
        hypotheses.compare(small, fitted(Z, yc + 1, losses.Poisson())[1])
    with pytest.raises(ValueError, match="nested"):
        hypotheses.compare(large, large)


@pytest.mark.parametrize(
    ("loss", "target", "penalty"),
    [
        (SQUARED, y, {}),
        (SQUARED, y, {"alpha": 0.1, "l1_ratio": 1}),
        (losses.Softmax(3), THREE, {"alpha": 0.1}),
        (losses.Pinball(0.3), y, {}),
    ],
)
def test_json_keeps_everything(loss, target, penalty):
    _, fit = fitted(T, target, loss, **penalty)
    state = json.loads(json.dumps(plain(fit), allow_nan=False))
    assert tables.table(_read_inference(state)).equals(tables.table(fit))
    with pytest.raises(ValueError, match="wrong shapes"):
        _read_inference(state | {"shift": [1.0]})


@pytest.mark.parametrize(("factor", "shift"), [(1e16, 1.7e18), (1, 1.7e9)])
def test_timestamps_lose_nothing(factor, shift):
    X = Z * [factor, 1, 1] + [shift, 0, 0]
    assert_allclose(ols(X, y)["std_error"][1:], ERRORS[1:] / [factor, 1, 1], 1e-5)
    expected = sm.OLS(y, DESIGN).fit().get_prediction(DESIGN).conf_int(obs=True)
    found = tables.intervals(fitted(X, y)[1], X, "prediction")
    assert_allclose(np.transpose(found[2:]), expected, atol=1e-5)


@pytest.mark.parametrize("extra", [Z[:, 0], np.full(60, 0.1), 1e6 * Z[:, 0] - Z[:, 2] + 5])
def test_the_last_dependent_column_is_aliased(extra):
    X = np.c_[Z, extra]
    with pytest.warns(g.RankWarning):
        found = ols(X, y)
    assert_allclose(found["estimate"][:4], OLS, 1e-5)
    assert_allclose(found["std_error"][:4], ERRORS, 1e-5)
    assert found.row(4) == ("x3", *[None] * 6)
    data, fit = fitted(X, y)
    assert fit.statistics.df_residual == 56
    assert diagnostics.diagnose(data, fit).aliased == ("x3",)


def test_aliases_in_other_families():
    with pytest.warns(g.RankWarning):
        found = infer(g.LogisticRegression(C=np.inf), np.c_[Z, 2 * Z[:, 0]], THREE)
    expected = infer(g.LogisticRegression(C=np.inf), Z, THREE)
    assert_allclose(found.drop_nulls()[:, 2:], expected[:, 2:], 1e-6)


def test_no_degrees_of_freedom_leave_undefined_errors():
    with pytest.warns(g.RankWarning):
        found = ols(Z[:3], y[:3])
    assert found["std_error"][:3].is_nan().all()
    assert found["estimate"][3] is None


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_separated_columns_have_no_p_value(family, flip):
    if family == "logistic":
        model, target = g.LogisticRegression(C=np.inf), yb
        marked = (yb == 1) & (np.cumsum(yb) <= 4)
    else:
        model, target, marked = g.PoissonRegressor(alpha=0), yc, yc == 0
    X = np.c_[Z, marked != flip]
    with pytest.warns(g.SeparationWarning):
        model.fit(X, target)
    with pytest.warns(g.SeparationWarning, match="x3"):
        found = g.infer(model, X, target)
    assert found["p_value"].is_null().to_list() == [flip, False, False, False, True]
    limit = infer(model, Z[~marked], target[~marked])
    assert_allclose(found["std_error"][1:4], limit["std_error"][1:], 1e-6)


def test_complete_separation_leaves_no_p_values():
    with pytest.warns(g.SeparationWarning):
        found = infer(g.LogisticRegression(C=np.inf), Z, Z[:, 0] > 0)
    assert found["p_value"].is_null().all()


@pytest.mark.parametrize("intercept", [True, False])
def test_firth_maximises_the_penalised_likelihood(intercept):
    target, full = (Z[:, 0] > 0) * 1.0, DESIGN if intercept else Z

    def objective(coef):
        eta = full @ coef
        information = full.T * ((w + 1) * special.expit(eta) * special.expit(-eta)) @ full
        loss = (w + 1) @ (np.logaddexp(0, eta) - target * eta)
        return loss - np.linalg.slogdet(information)[1] / 2

    options = {"solver": fit_firth, "weights": w + 1.0, "intercept": intercept}
    found = tables.table(fitted(Z, target, losses.Logistic(), **options)[1])["estimate"].to_numpy()
    assert abs(optimize.approx_fprime(found, objective, 1e-7)).max() < 1e-5


def test_firth_adds_a_half_to_each_cell_of_a_table():
    X, target = np.repeat([[0.0], [1.0]], [8, 5], 0), np.repeat([0.0, 1, 1], [6, 2, 5])
    _, fit = fitted(np.c_[X, X], target, losses.Logistic(), solver=fit_firth)
    odds = tables.table(fit, exponentiate=True)["estimate"]
    assert_allclose(odds[:2], [2.5 / 6.5, 5.5 / 0.5 * 6.5 / 2.5])


def test_rows_of_zero_weight_are_not_observations():
    assert_allclose(ols(Z, y, w)["std_error"], [0.0679585, 0.0599203, 0.0587419, 0.0683145], 1e-5)
    s = fitted(Z, y, weights=w)[1].statistics
    kept, groups = w > 0, np.arange(60) % 7
    assert s.df_residual == 43
    assert_allclose(s.log_likelihood, sm.WLS(y[kept], DESIGN[kept], w[kept]).fit().llf)
    expected = ols(Z[kept], y[kept], w[kept], cluster=groups[kept])
    assert_allclose(ols(Z, y, w, cluster=groups)["std_error"], expected["std_error"])


@pytest.mark.parametrize(("se", "error"), [("HC0", 0.081870), ("HC1", 0.084743), ("HC3", 0.087864)])
def test_robust_poisson_errors(se, error):
    assert_allclose(infer(g.PoissonRegressor(alpha=0), Z, yc, se=se)["std_error"][0], error, 1e-5)


def test_a_leverage_of_one_leaves_one_error_undefined():
    with pytest.warns(InferenceWarning, match="x3.*leverage 1"):
        found = ols(np.c_[Z, np.arange(60) == 0], y, se="HC3")
    assert_allclose(found["std_error"], [0.068290, 0.042958, 0.053169, 0.064340, np.nan], 2e-5)


def test_hubers_sandwich():
    model = g.HuberRegressor(alpha=0)
    found = infer(model, Z, y)
    residuals, limit = y - model.predict(Z), 1.35 * model.scale_
    inside, scores = DESIGN[abs(residuals) <= limit], DESIGN.T * residuals.clip(-limit, limit)
    bread = np.linalg.inv(inside.T @ inside)
    errors = np.linalg.norm(bread @ scores, axis=1) * np.sqrt(60 / 56)
    assert_allclose(infer(model, Z, y, se="HC1")["std_error"], errors, 1e-5)
    lost = (inside @ bread * inside).sum(axis=1) * scores[0].dot(scores[0]) / 56
    meat = scores @ scores.T + inside.T * lost @ inside
    assert_allclose(found["std_error"], np.sqrt(np.diag(bread @ meat @ bread)), 1e-5)


def test_hubers_default_penalty_is_too_slight_to_cost_the_p_values():
    expected = infer(g.HuberRegressor(alpha=0), Z, y, w)
    assert_allclose(infer(g.HuberRegressor(), Z, y, w)[:, 1:], expected[:, 1:], 1e-4)


@pytest.mark.parametrize(("alpha", "unit"), [(1, 1), (1e-4, 1e-3)])
def test_a_huber_penalty_that_matters_is_named(alpha, unit):
    model = g.HuberRegressor(alpha=alpha)
    with pytest.warns(InferenceWarning, match="fit with alpha=0"):
        found = infer(model, Z * unit, y)
    assert found["p_value"].is_null().all()
    assert_allclose(found["estimate"][1:], model.coef_, 1e-5)


def test_quantile_errors_approach_the_asymptotic_ones():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((20_000, 2))
    found = infer(g.QuantileRegressor(quantile=0.25, alpha=0), X, rng.standard_normal(len(X)))
    expected = np.sqrt(0.25 * 0.75 / len(X)) / stats.norm.pdf(stats.norm.ppf(0.25))
    assert_allclose(found["std_error"], expected, 0.06)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (g.Lasso(0.1), y),
        (g.ElasticNet(0.1), y),
        (g.Ridge(), y),
        (g.RidgeCV(), y),
        (g.LassoCV(), y),
        (g.ElasticNetCV(l1_ratio=[0.3, 0.9]), y),
        (g.QuantileRegressor(alpha=0.01), y),
        (g.PoissonRegressor(standardize=True), yc),
        (g.LogisticRegression(class_weight="balanced"), yb),
        (g.LogisticRegression(), THREE),
        (g.LogisticRegressionCV(Cs=3), yb),
    ],
)
def test_no_p_values_after_a_penalty(model, target):
    found = infer(model, Z, target, w)
    assert found["p_value"].is_null().all()
    coef = model.solution_.coef
    coef = coef if coef.ndim == 1 else (coef[:, 1:] - coef[:, :1]).T.ravel()
    assert_allclose(found["estimate"], coef, atol=1e-5)
    with pytest.raises(ValueError, match="penalty"):
        g.infer(model, Z, target, w, se="HC0")


def test_ridge_has_its_gaussian_posterior():
    found = infer(g.Ridge(20), Z, y)
    inverse = np.linalg.inv(DESIGN.T @ DESIGN + np.diag([0, 20, 20, 20]))
    hat = DESIGN @ inverse @ DESIGN.T
    variance = np.sum((y - hat @ y) ** 2) / (60 - hat.trace())
    assert_allclose(found["std_error"], np.sqrt(variance * inverse.diagonal()))


def test_a_coefficient_at_its_bound_is_held_fixed():
    found = infer(g.LinearRegression(positive=True), Z, y)
    assert found.row(2) == ("x1", 0.0, *[None] * 5)
    assert_allclose(found.drop_nulls()[:, 1:], ols(Z[:, [0, 2]], y)[:, 1:], 1e-7)


@pytest.mark.parametrize("intercept", [True, False])
def test_categories_are_measured_from_their_first_level(intercept):
    frame = pd.DataFrame({"a": Z[:, 0], "g": np.array(list("uvw"))[THREE]})
    full = np.c_[np.ones(60), Z[:, 0], np.eye(3)[THREE]]
    expected = sm.OLS(y, np.delete(full, 2 * intercept, 1)).fit(cov_type="HC3")
    found = infer(g.LinearRegression(fit_intercept=intercept), frame, y, se="HC3")
    first = ["(Intercept)", "a"] if intercept else ["a", "g[u]"]
    assert found["term"].to_list() == [*first, "g[v]", "g[w]"]
    assert_allclose(found["std_error"], expected.bse)


def test_infer_finishes_a_rough_fit_and_leaves_the_estimator_alone():
    with pytest.warns(g.ConvergenceWarning):
        model = g.PoissonRegressor(alpha=0, max_iter=2).fit(sparse.csr_array(Z), yc, offset=e / 9)
    before = model.coef_.copy()
    expected = sm.GLM(yc, DESIGN, sm.families.Poisson(), offset=e / 9).fit(tol=1e-13)
    assert_allclose(g.infer(model, Z, yc, offset=e / 9)["estimate"], expected.params, 1e-9)
    assert np.array_equal(model.coef_, before)


@pytest.mark.parametrize(
    "model",
    [g.LinearRegression(), g.PoissonRegressor(), g.HuberRegressor(), g.QuantileRegressor(alpha=0)],
)
@pytest.mark.parametrize("data", [(Z[:50], yc[:50]), (Z, yc[::-1]), (Z[:, ::-1], yc), (Z, yc, w)])
def test_other_data_are_refused(model, data):
    with pytest.raises(ValueError, match="not fitted on these data"):
        g.infer(model.fit(Z, yc), *data)


@pytest.mark.parametrize(
    "model",
    [g.LinearRegression(), g.Lasso(), g.HuberRegressor(alpha=0), g.QuantileRegressor(alpha=0)],
)
@pytest.mark.parametrize("slope", [0, 2])
def test_an_exact_fit_is_accepted(model, slope):
    X = np.arange(20.0)[:, None]
    with warnings.catch_warnings(action="ignore", category=InferenceWarning):
        found = infer(model, X, 1 + slope * X[:, 0])
    assert_allclose(found["estimate"][1], model.coef_[0], atol=1e-9)
    assert not (found["std_error"].to_numpy() > 1e-6).any()  # Huber's are NaN.


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"se": "HC4"}, "not offered"),
        ({"se": "HC3", "cluster": THREE}, "not offered"),
        ({"se": "cluster"}, "needs cluster"),
        ({"cluster": np.ones(60)}, "only one group"),
        ({"cluster": THREE[1:]}, "all 60 rows"),
        ({"cluster": np.where(yb, np.nan, THREE)}, "missing"),
        ({"cluster": [None, *"ab" * 29, "a"]}, "missing"),
        ({"lags": -1}, "lags"),
        ({"lags": 60}, "lags"),
        ({"level": 95}, "level"),
        ({"exponentiate": True}, "ratios"),
        ({"y": np.where(np.arange(60) == 5, np.nan, y)}, "y contains NaN"),
        ({"X": np.where(Z > 2, np.nan, Z)}, "X contains NaN"),
        ({"sample_weight": -w}, "sample_weight"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        g.infer(g.LinearRegression().fit(Z, y), **{"X": Z, "y": y} | change)


def test_infer_refuses_a_stochastic_fit():
    with pytest.raises(TypeError, match="batch estimators, not SGDRegressor"):
        g.infer(g.SGDRegressor().fit(Z, y), Z, y)
