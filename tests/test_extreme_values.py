"""Codes such as 999999 in several columns, time stamps, and targets that dwarf a threshold."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import gramian as g

ALPHA = 0.05


def coded(seed, n, d, code):
    """A tenth of the rows hold `code` in half of the columns."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    y = X[:, :4] @ [1, -2, 0.5, 1] + rng.normal(size=n)
    X[::10, ::2] = code
    return X, y


def assert_lasso_optimum(X, y, coef):
    """Solve on the fit's support in 60 digits: that must be optimal, and no better than the fit."""
    with mpmath.workdps(60):
        X, y = (np.vectorize(mpmath.mpf)(values) for values in (X, y))
        X, y, support = X - X.mean(axis=0), y - y.mean(), np.flatnonzero(coef)
        used, signs = X[:, support], np.sign(coef[support])
        right = used.T @ y - len(y) * ALPHA * signs
        exact = np.array(list(mpmath.lu_solve((used.T @ used).tolist(), right.tolist())))
        pulls = (X.T @ (y - used @ exact) / len(y)).astype(float)
        ours, least = (
            ((y - used @ slopes) ** 2).mean() / 2 + ALPHA * abs(slopes).sum()
            for slopes in (coef[support], exact)
        )
    assert np.abs(pulls).max() <= ALPHA * (1 + 1e-6)
    assert (exact * signs > 0).all()
    assert ours <= least * (1 + g.Lasso().tol)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("code", [999_999, 99_999_999, 2**31 - 1])
@pytest.mark.parametrize("shape", [(300, 20), (15, 20), (40, 600)])
def test_lasso_beside_missing_value_codes(shape, code, store):
    X, y = coded(0, *shape, code)
    assert_lasso_optimum(X, y, g.Lasso(ALPHA).fit(store(X), y).coef_)


@pytest.mark.parametrize("seed", range(3))
def test_coordinate_descent_says_that_codes_stop_it(seed):
    with pytest.warns(ConvergenceWarning):
        g.Lasso(ALPHA, solver="cd", max_iter=500).fit(*coded(seed, 300, 8, 2**31 - 1))


def test_l1_logistic_has_one_limit_as_codes_grow():
    fits = [
        g.LogisticRegression(l1_ratio=1).fit(X, y > 0).coef_
        for X, y in (coded(1, 300, 8, code) for code in (1e5, 1e9))
    ]
    assert_allclose(*fits, atol=1e-3)


@pytest.mark.parametrize("seed", [12, 14, 19, 21])
def test_the_last_step_keeps_a_rare_class_of_the_first_days(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(500, 3))
    X[:, 2] = (1.7e9 + 86_400 * np.arange(500)) * 1e9
    y = np.digitize(X[:, 0] + rng.normal(size=500), [-0.5, 0.5])
    y[: 1 + seed % 5] = 3
    model = g.LogisticRegression(l1_ratio=1).fit(X, y)
    loss = -model.predict_log_proba(X)[np.arange(500), y].mean()
    assert loss == pytest.approx(model.solution_.loss, rel=1e-7)
    assert loss < 0.9


@pytest.mark.parametrize("seed", range(3))
def test_huber_on_wide_indicators_interpolates_with_the_least_norm(seed):
    rng = np.random.default_rng(seed)
    X, y = 1.0 * (rng.random((200, 600)) < 0.03), 1.0 * (rng.random(200) < 0.2)
    expected = np.linalg.pinv(X - X.mean(axis=0)) @ (y - y.mean())
    assert_allclose(g.HuberRegressor().fit(sparse.csr_array(X), y).coef_, expected, atol=1e-7)


@pytest.mark.parametrize("penalty", ["l1", None])
def test_stochastic_huber_on_prices_far_above_its_threshold(penalty):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(2000, 30)) + rng.normal(size=(2000, 1))
    y = 2e5 + 1e4 * (X @ rng.normal(size=30) + rng.standard_t(3, 2000))
    least = special.huber(0.1, y - g.QuantileRegressor(alpha=0).fit(X, y).predict(X)).mean()
    X = np.c_[X, X[:, :3].sum(axis=1)]
    model = g.SGDRegressor(loss="huber", penalty=penalty, random_state=0).fit(X, y)
    assert special.huber(0.1, y - model.predict(X)).mean() < 1.02 * least


def test_a_warm_start_far_off_still_reaches_the_optimum():
    X, y = coded(2, 300, 8, 2**31 - 1)
    model = g.Lasso(ALPHA, warm_start=True).fit(X, -y)
    assert_lasso_optimum(X, y, model.fit(X, y).coef_)


def test_held_out_errors_are_those_of_the_rows():
    X, y = coded(3, 300, 8, 2**31 - 1)
    scores = cross_val_score(g.Lasso(ALPHA), X, y, cv=3, scoring="neg_mean_squared_error")
    assert_allclose(g.LassoCV(alphas=[ALPHA], cv=3).fit(X, y).mse_path_[0], -scores, rtol=1e-5)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("code", [99_999_999, 2**31 - 1])
def test_wide_ridge_tells_apart_rows_that_share_codes(code, store):
    X, y = coded(4, 40, 400, code)
    with mpmath.workdps(60):
        rows = np.vectorize(mpmath.mpf)(X)
        rows -= rows.mean(axis=0)
        pulls = mpmath.lu_solve((rows @ rows.T + np.eye(40)).tolist(), (y - y.mean()).tolist())
        expected = (rows.T @ np.array(list(pulls))).astype(float)
    assert_allclose(g.Ridge().fit(store(X), y).coef_, expected, atol=1e-6)
