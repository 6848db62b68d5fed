import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model, model_selection
from sklearn.pipeline import make_pipeline

import gramian as g

from support import T, Z, coefficients, correlated, w, y, yb, yc

ALPHAS = np.geomspace(1e-2, 1e3, 6)
FAMILIES = [
    ("gaussian", y),
    ("binomial", yb),
    ("multinomial", np.minimum(yc, 3)),
    ("poisson", yc),
    ("tweedie", yc),
]


@pytest.mark.parametrize(("family", "target"), FAMILIES)
@pytest.mark.parametrize("factor", [[1, 1, 1], [1, 0, 2]])
def test_the_grid_starts_where_the_first_coefficient_leaves_zero(family, target, factor):
    options = {"family": family, "l1_ratio": 0.7, "sample_weight": w, "penalty_factor": factor}
    fits, free = g.path(T, target, **options), factor.count(0)
    assert len(fits.alphas) == 100
    assert fits.df[0] == free < g.path(T, target, alphas=[fits.alphas[0] * 0.9999], **options).df[0]
    assert fits.certificates.max() <= 1e-7
    assert np.all(np.diff(fits.deviance_explained) > -1e-9)
    assert free or fits.deviance_explained[0] == pytest.approx(0, abs=1e-12)


def test_a_path_is_the_estimator_at_each_alpha_in_the_given_order():
    alphas = [0.01, 1.0, 0.0, 0.1]
    fits = g.path(T, y, l1_ratio=0.5, alphas=alphas)
    for k, alpha in enumerate(alphas):
        model = g.ElasticNet(alpha, standardize=True).fit(T, y)
        assert_allclose(np.append(fits.intercepts[k], fits.coefs[k]), coefficients(model))
        assert_allclose(fits.predict(T)[:, k], model.predict(T))
        assert fits.deviance_explained[k] == pytest.approx(model.score(T, y))


@pytest.mark.parametrize(("family", "target"), FAMILIES[::2])
def test_a_large_path_is_stored_sparse(family, target):
    X = sparse.hstack([sparse.csr_array((60, 10**5)), Z])
    large, small = (
        g.path(X, target, family, eps=0.1, tol=1e-12),
        g.path(Z, target, family, eps=0.1, tol=1e-12),
    )
    assert sparse.issparse(large.coefs)
    assert_allclose(large.predict(X), small.predict(Z), rtol=1e-4)


def test_the_static_path_is_scikit_learns():
    for ours, theirs in zip(
        g.ElasticNet.path(Z, y)[:2], linear_model.enet_path(Z, y, tol=1e-13), strict=False
    ):
        assert_allclose(ours, theirs, atol=1e-8)


@pytest.mark.parametrize("columns", [3, 25, 300])
@pytest.mark.parametrize("weights", [None, w[:20] + 0.5])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_equals_refits(columns, weights, intercept):
    X = correlated(np.random.default_rng(0), 20, columns) * np.append(1e7, np.ones(columns - 1))
    options = {"fit_intercept": intercept, "penalty_factor": np.arange(columns) != 1}
    model = g.RidgeCV(ALPHAS, store_cv_results=True, **options).fit(X, y[:20], weights)
    weights = np.ones(20) if weights is None else weights
    for k, alpha in enumerate(ALPHAS):
        ridge = g.Ridge(alpha, **options)
        left_out = [
            ridge.fit(X, y[:20], weights * (np.arange(20) != i)).predict(X)[i] for i in range(20)
        ]
        assert_allclose(model.cv_results_[:, k], weights * (y[:20] - left_out) ** 2, rtol=1e-6)
        hat = ridge.fit(X, np.eye(20), weights).predict(X)
        assert model.effective_df_[k] == pytest.approx(hat.trace() - intercept)
        gcv = (
            np.average((y[:20] - hat @ y[:20]) ** 2, weights=weights) / (1 - hat.trace() / 20) ** 2
        )
        assert model.gcv_errors_[k] == pytest.approx(gcv, rel=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"scoring": "neg_mean_absolute_error"}, {"cv": 4}, {"alpha_per_target": True}]
)
def test_ridge_cv_is_scikit_learns(options):
    Y = np.c_[y, yc]
    ours, theirs = (module.RidgeCV(ALPHAS, **options).fit(Z, Y) for module in (g, linear_model))
    for name in ("alpha_", "best_score_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), strict=True)


@pytest.mark.parametrize(
    "cv", [5, model_selection.TimeSeriesSplit(5), model_selection.ShuffleSplit(3, random_state=0)]
)
def test_elastic_net_cv_is_scikit_learns(cv):
    options = {"l1_ratio": [0.2, 1], "alphas": 12, "cv": cv}
    ours, theirs = (
        g.ElasticNetCV(**options).fit(Z, y),
        linear_model.ElasticNetCV(tol=1e-13, **options).fit(Z, y),
    )
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)


@pytest.mark.parametrize("target", [yb, np.minimum(yc, 3)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refit": False},
        {"class_weight": "balanced"},
        {"scoring": "accuracy", "class_weight": "balanced"},
    ],
)
def test_logistic_cv_is_scikit_learns(target, options):
    options = {
        "alphas": 1 / np.array([0.01, 0.3, 5]),
        "cv": 3,
        "scoring": "neg_log_loss",
        **options,
    }
    ours = g.LogisticRegressionCV(**options).fit(Z, target)
    theirs = linear_model.LogisticRegressionCV(solver="newton-cholesky", tol=1e-12, **options).fit(
        Z, target
    )
    for name in ("scores_", "alpha_", "coefs_paths_", "coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-5, strict=True)


def test_logistic_alpha_is_the_reciprocal_of_c():
    by_c = g.LogisticRegressionCV(Cs=[0.25, np.inf, 2]).fit(Z, yb)
    by_alpha = g.LogisticRegressionCV(alphas=[4, 0, 0.5]).fit(Z, yb)
    assert_array_equal(by_alpha.scores_, by_c.scores_)
    assert_array_equal(by_c.alphas_, [4, 0, 0.5])
    assert by_alpha.alpha_ == by_c.alpha_ == 1 / by_c.C_
    assert_allclose(g.LogisticRegression(alpha=by_c.alpha_).fit(Z, yb).coef_, by_c.coef_, 1e-3)
    assert_allclose(g.LogisticRegressionCV(alphas=3).fit(Z, yb).alphas_, [1e4, 1, 1e-4])


@pytest.mark.parametrize(
    "model", [g.LogisticRegression(C=2, alpha=3), g.LogisticRegressionCV(Cs=3, alphas=[1, 2])]
)
def test_logistic_refuses_both_alpha_and_c(model):
    with pytest.raises(ValueError, match="not both"):
        model.fit(Z, yb)


def test_scorers_cope_with_text_labels():
    options = {"Cs": 3, "scoring": "f1"}
    text = g.LogisticRegressionCV(**options).fit(Z, np.array(["no", "yes"])[yb])
    assert_array_equal(text.scores_, g.LogisticRegressionCV(**options).fit(Z, yb).scores_)


def test_groups_reach_the_splitter():
    groups, splitter = np.arange(60) % 7, model_selection.LeaveOneGroupOut()
    expected = g.LassoCV(cv=list(splitter.split(Z, y, groups))).fit(Z, y).mse_path_
    assert_array_equal(g.LassoCV(cv=splitter).fit(Z, y, groups=groups).mse_path_, expected)


def test_the_one_standard_error_rule():
    model = g.LassoCV(rule="1se").fit(Z, y)
    mean, errors = model.mse_path_.mean(axis=1), model.mse_path_.std(axis=1, ddof=1) / np.sqrt(5)
    assert (
        model.alpha_
        == model.alphas_[mean <= mean.min() + errors[mean.argmin()]].max()
        > model.alpha_min_
    )
    assert_allclose(model.coef_, g.Lasso(model.alpha_).fit(Z, y).coef_)


def test_tall_cross_validation_reads_the_data_once():
    X = correlated(np.random.default_rng(0), 5000, 30)
    assert (
        g.LassoCV(cv=10, standardize=True)
        .fit(X, X[:, 0] + np.sin(np.arange(5000)))
        .solution_.passes
        < 1.2
    )


@pytest.mark.parametrize("shape", [(30, 100), (30, 300), (60, 4)])
def test_leave_one_out_where_the_fit_nearly_interpolates(shape):
    X = 1e6 * np.random.default_rng(0).standard_normal(shape)
    X[1:, 0] = 0
    target, rows = y[: len(X)], np.arange(len(X))
    left_out = [g.Ridge().fit(X, target, rows != i).predict(X)[i] for i in rows]
    expected = np.mean((target - left_out) ** 2)
    assert_allclose(g.RidgeCV().fit(X, target).loo_errors_, expected, rtol=1e-6)


def test_the_automatic_ridge_grid_reaches_small_penalties():
    assert g.ElasticNetCV(l1_ratio=0).fit(Z, y).score(Z, y) > 0.96


def test_a_path_on_a_frame_knows_its_columns_and_categories():
    frame = pd.DataFrame(Z, columns=list("abc")).assign(level=pd.Categorical(w))
    fits = g.path(frame, y, alphas=[0.01], standardize=False)
    assert fits.names[-1] == "level[3]"
    assert_allclose(fits.predict(frame)[:, 0], g.Lasso(0.01).fit(frame, y).predict(frame))
    with pytest.raises(ValueError, match="in order"):
        fits.predict(frame[["c", "a", "b", "level"]])


def test_down_sampling_does_not_change_the_scores():
    scores = (
        g.LogisticRegressionCV(keep_rate=rate, scoring="neg_brier_score").fit(Z, yb).scores_
        for rate in (1, 0.1)
    )
    assert_array_equal(*scores)


def test_groups_are_routed_and_never_ignored():
    groups, model = np.arange(60) % 6, g.LassoCV(cv=model_selection.GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(model).fit(Z, y, groups=groups)[0].mse_path_
    assert_array_equal(routed, model.fit(Z, y, groups=groups).mse_path_)
    with pytest.raises(ValueError, match="groups needs folds"):
        g.RidgeCV().fit(Z, y, groups=groups)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_the_grid_of_an_l2_penalty_suits_a_target_in_any_units(l1_ratio, unit):
    expected = g.ElasticNetCV(l1_ratio=l1_ratio, standardize=True).fit(Z, y)
    model = g.ElasticNetCV(l1_ratio=l1_ratio, standardize=True).fit(Z, y * unit)
    assert model.score(Z, y * unit) == pytest.approx(expected.score(Z, y), abs=1e-3)
    assert model.mse_path_[0].mean() > 0.9 * np.var(y * unit)


@pytest.mark.parametrize("sentinel", [999_999, 1e9])
def test_leave_one_out_errors_are_exact_beside_a_huge_value(sentinel):
    X, alphas = Z / 10, [0.1, 1, 10]
    X[7, 2] = sentinel
    model = g.RidgeCV(alphas, store_cv_results=True).fit(X, y)
    for k, alpha in enumerate(alphas):
        held_out = model_selection.cross_val_predict(
            g.Ridge(alpha), X, y, cv=model_selection.LeaveOneOut()
        )
        assert_allclose(model.cv_results_[:, k], (y - held_out) ** 2, rtol=1e-5)
        assert model.loo_errors_[k] == pytest.approx(np.mean((y - held_out) ** 2), rel=1e-5)


def test_a_search_cannot_score_a_glm_without_its_offset():
    model = g.PoissonRegressor().fit(Z, yb, offset=Z[:, 0])
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.score(Z, yb)
    assert model.score(Z, yb, offset=Z[:, 0]) != model.fit(Z, yb).score(Z, yb)


def test_a_refit_with_folds_forgets_the_leave_one_out_curve():
    model = g.RidgeCV().fit(Z, y).set_params(cv=3).fit(Z, y)
    assert not {"loo_errors_", "gcv_errors_", "effective_df_"} & set(vars(model))


def test_the_estimators_path_keeps_a_bound():
    assert g.Lasso.path(Z, y, lower=-0.5)[1].min() == -0.5
