import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from sklearn import linear_model

import gramian as g

from support import T, Z, coefficients, correlated, reference, table, y

HUBER = np.array([3.013257, 0.904700, -1.991565, 0.667496])
MEDIAN = np.array([2.980842, 0.928642, -1.960204, 0.661073])


def noisy(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = correlated(rng, n, d)
    return X, X[:, :2] @ [1, -2] + (1 + abs(X[:, 0])) * rng.standard_t(2, n), rng.random(n) + 0.1


def pinball(model, X, target, weights):
    residuals = target - model.predict(X)
    losses = residuals * (model.quantile - (residuals < 0))
    return np.average(losses, weights=weights) + model.alpha * abs(model.coef_).sum()


@pytest.mark.parametrize(
    ("model", "expected"),
    [(g.HuberRegressor(alpha=0), HUBER), (g.QuantileRegressor(alpha=0), MEDIAN)],
)
def test_timestamps_and_tiny_targets(model, expected):
    assert_allclose(coefficients(model.fit(Z, y)), expected, rtol=1e-5)
    assert_allclose(model.fit(T, y).coef_ * [1e7, 1, 1], expected[1:], rtol=1e-5)
    assert_allclose(coefficients(model.fit(Z, y * 1e-9)), expected * 1e-9, rtol=1e-5)


@pytest.mark.parametrize("model", [g.HuberRegressor(), g.QuantileRegressor(alpha=0)])
def test_exact_fits(model):
    x = np.arange(20.0)[:, None]
    line = 1 + 2 * x[:, 0]
    assert_allclose(coefficients(model.fit(x, line)), [1, 2], rtol=1e-9)
    line[[4, 13]] += [50, -80]
    assert_allclose(coefficients(model.fit(x, line)), [1, 2], rtol=1e-9)
    assert not hasattr(model, "outliers_") or np.flatnonzero(model.outliers_).tolist() == [4, 13]
    for constant in (7, 0):
        assert_allclose(
            coefficients(model.fit(x, np.full(20, constant))), [constant, 0], atol=1e-12
        )


@pytest.mark.parametrize("model", [g.HuberRegressor(), g.QuantileRegressor(alpha=0)])
def test_how_far_out_an_outlier_lies_does_not_matter(model):
    near, far = (coefficients(model.fit(Z, np.append(size, y[1:]))) for size in (100, 1e12))
    assert_allclose(far, near, rtol=1e-6)


@pytest.mark.parametrize("shape", [(100, 4), (150, 40), (40_000, 8)])
@pytest.mark.parametrize("epsilon", [1.05, 1.35, 3])
@pytest.mark.parametrize("alpha", [0, 30])
def test_huber_meets_its_optimality_conditions(shape, epsilon, alpha):
    X, target, weights = noisy(*shape)
    model = g.HuberRegressor(epsilon=epsilon, alpha=alpha).fit(X, target, weights)
    scaled = (target - model.predict(X)) / model.scale_
    pulls = weights * scaled.clip(-epsilon, epsilon)
    if model.scale_ > 1e-6:
        assert_allclose(
            np.append(pulls.sum(), pulls @ X - alpha * model.coef_) / len(X), 0, atol=1e-6
        )
        assert pulls**2 @ (1 / weights) == pytest.approx(weights.sum(), rel=1e-4)
    else:  # The limit is least absolute deviations.
        median = g.QuantileRegressor(alpha=0).fit(X, target, weights)
        assert alpha or weights @ abs(scaled) * model.scale_ == pytest.approx(
            2 * weights.sum() * pinball(median, X, target, weights)
        )


@pytest.mark.parametrize("shape", [(100, 4), (40, 60), (50, 500), (9000, 3)])
@pytest.mark.parametrize(("quantile", "alpha"), [(0.5, 0.01), (0.9, 0.05), (0.02, 1e-4)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_quantile_matches_a_linear_programme(shape, quantile, alpha, store):
    X, target, weights = noisy(*shape)
    ours = g.QuantileRegressor(quantile=quantile, alpha=alpha).fit(store(X), target, weights)
    theirs = linear_model.QuantileRegressor(quantile=quantile, alpha=alpha, solver="highs-ipm").fit(
        X, target, weights
    )
    assert pinball(ours, X, target, weights) == pytest.approx(
        pinball(theirs, X, target, weights), rel=1e-9
    )
    assert_array_equal(ours.coef_ != 0, abs(theirs.coef_) > 1e-9)


@pytest.mark.parametrize("outlier", [50, 1e15])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_simplex_walk_agrees_with_the_interior_point_method(outlier, intercept):
    X, target, weights = noisy(300, 6)
    model = g.QuantileRegressor(quantile=0.7, alpha=0.02, fit_intercept=intercept)
    walked = coefficients(model.fit(X, np.append(target[1:], outlier), weights))
    assert model.solution_.solver == "simplex"
    model.set_params(lower=-1e3).fit(X, np.append(target[1:], 50), weights)
    assert model.solution_.solver == "interior-point"
    assert_allclose(walked, coefficients(model), atol=1e-8)


def test_row_order_does_not_choose_among_tied_quantile_fits():
    X, target = np.arange(40.0)[:, None] % 2, np.sin(np.arange(40))
    orders = [np.random.default_rng(seed).permutation(40) for seed in range(5)]
    fits = [coefficients(g.QuantileRegressor(alpha=0).fit(X[o], target[o])) for o in orders]
    # The tied vertices are about 0.1 apart. Rounding moves the fit a little between them.
    assert_allclose(fits[1:], fits[:-1], atol=1e-5)


def test_quantile_with_bounds():
    limits = [(None, None)] + [(-1, 0.8)] * 3 + [(0, None)] * 120
    equations = np.c_[np.ones(60), Z, np.eye(60), -np.eye(60)]
    expected = optimize.linprog(
        [0] * 4 + [0.3] * 60 + [0.7] * 60, A_eq=equations, b_eq=y, bounds=limits
    ).x[:4]
    model = g.QuantileRegressor(quantile=0.3, alpha=0, lower=-1, upper=0.8).fit(Z, y)
    assert_allclose(coefficients(model), expected, atol=1e-9)
    assert model.coef_[1] == -1


def test_tall_quantile_with_ties_and_a_rare_level():
    X, target, _ = noisy(30_000, 2)
    X, target = np.c_[X.round(), np.arange(30_000) < 3], target.round()
    ours = g.QuantileRegressor(alpha=0).fit(X, target)
    rows, counts = np.unique(np.c_[X, target], axis=0, return_counts=True)
    theirs = linear_model.QuantileRegressor(alpha=0).fit(rows[:, :3], rows[:, 3], counts)
    assert pinball(ours, X, target, None) == pytest.approx(
        pinball(theirs, X, target, None), rel=1e-9
    )


@pytest.mark.parametrize("name", ["engel", "stackloss", "diabetes"])
def test_quantile_matches_r(name):
    data, case = table(f"tables/{name}.csv"), reference(name)["quantile"]
    X, target = data[case["terms"][1:]], data[case["formula"].split()[0]]
    for fit in case["fits"]:
        model = g.QuantileRegressor(quantile=fit["tau"], alpha=0).fit(X, target)
        assert len(X) * pinball(model, X, target, None) == pytest.approx(
            fit["pinball_sum"], rel=1e-10
        )
        assert fit["may_be_nonunique"] or coefficients(model) == pytest.approx(
            fit["coef"], rel=1e-6, abs=1e-8
        )


def test_an_extreme_quantile_of_a_mostly_zero_target():
    rng = np.random.default_rng(0)
    X = np.eye(4)[rng.choice(4, 60_000, p=[0.9, 0.09, 0.009, 0.001])]
    target = (rng.random(60_000) < 0.01) * rng.lognormal(5, 2, 60_000)
    model = g.QuantileRegressor(quantile=0.995, alpha=0).fit(X[:, 1:], target)
    expected = [np.quantile(target[level > 0], 0.995, method="inverted_cdf") for level in X.T]
    assert_allclose(model.predict(np.eye(4)[:, 1:]), expected, atol=1e-6)


@pytest.mark.parametrize("columns", [45, 900])
def test_huber_interpolates_wide_data(columns):
    X, target, _ = noisy(30, columns)
    assert_allclose(
        g.HuberRegressor().fit(X, target).coef_, g.Ridge(1e-12).fit(X, target).coef_, atol=1e-7
    )


@pytest.mark.parametrize("seed", range(10))
def test_an_exact_quantile_fit_without_an_intercept_is_certified(seed):
    X = np.random.default_rng(seed).standard_normal((3, 3))
    model = g.QuantileRegressor(alpha=0, quantile=0.9, fit_intercept=False).fit(X, X @ [1, 2, 3])
    assert_allclose(model.coef_, [1, 2, 3], rtol=1e-9)
