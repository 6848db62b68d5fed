import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize, sparse
from sklearn import linear_model

import gramian as g

from support import Objective, Z, coefficients, correlated, w, y

SMOOTH_SOLVERS = ["auto", "cholesky", "qr", "svd", "cg", "cd", "newton", "lbfgs", "lsqr", "saga"]


def minimum_norm(X, target):
    coef = linalg.pinv(X - X.mean(axis=0), rtol=1e-10) @ (target - target.mean())
    return np.append(target.mean() - X.mean(axis=0) @ coef, coef)


def test_three_points():
    assert_allclose(
        coefficients(g.LinearRegression().fit([[1], [2], [3]], [2, 3, 5])), [1 / 3, 1.5], rtol=1e-15
    )


@pytest.mark.parametrize(("degree", "solver"), [(3, "cholesky"), (11, "qr")])
def test_polynomials_match_exact_arithmetic(degree, solver):
    X = np.linspace(1, 3, 60)[:, None] ** np.arange(1, degree + 1)
    with mpmath.workdps(80):
        exact = np.array(
            mpmath.lu_solve(mpmath.matrix(np.c_[np.ones(60), X]), mpmath.matrix(y)), float
        ).ravel()
    for copies in (1, 500):
        model = g.LinearRegression().fit(np.tile(X, (copies, 1)), np.tile(y, copies))
        assert model.solution_.solver == solver
        assert_allclose(coefficients(model), exact, rtol=1e-10)


@pytest.mark.parametrize("solver", SMOOTH_SOLVERS)
@pytest.mark.parametrize("intercept", [True, False])
def test_every_solver_gives_the_ridge_solution(solver, intercept):
    X = Z * [100, 1, 0.1] + 2
    expected = linear_model.Ridge(3, fit_intercept=intercept, solver="svd").fit(X, y, w)
    model = g.Ridge(3, fit_intercept=intercept, solver=solver).fit(X, y, w)
    assert_allclose(coefficients(model), coefficients(expected), rtol=1e-7)


@pytest.mark.parametrize("solver", ["cholesky", "qr", "svd", "cg", "lbfgs"])
def test_a_solver_says_what_it_cannot_do(solver):
    with pytest.raises(ValueError, match="cannot handle an L1 penalty"):
        g.Lasso(solver=solver).fit(Z, y)


@pytest.mark.parametrize("solver", ["auto", "qr", "svd", "cg", "lbfgs"])
@pytest.mark.parametrize("shape", [(50, 8), (20, 20), (20, 35), (20, 400)])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_minimum_norm(store, shape, solver):
    rng = np.random.default_rng(0)
    X, target = rng.standard_normal(shape) + 1, rng.standard_normal(shape[0])
    X[:, 5] = 3 * X[:, 1] - X[:, 2] + 7
    with pytest.warns(g.RankWarning, match=f"rank {min(shape) - 1}"):
        model = g.LinearRegression(solver=solver).fit(store(X), target)
    assert_allclose(coefficients(model), minimum_norm(X, target), atol=1e-7)
    assert shape != (50, 8) or model.solution_.dependent == (1, 2, 5)


def test_minimum_norm_in_mixed_units():
    with pytest.warns(g.RankWarning, match=r"columns 0 and 3\."):
        model = g.LinearRegression().fit(np.c_[Z * [1e12, 1e-6, 1], 3e12 * Z[:, 0]], y)
    a, b, c = g.LinearRegression().fit(Z, y).coef_
    assert_allclose(model.coef_, [a / 1e13, b * 1e6, c, 3 * a / 1e13], rtol=1e-10)


def test_dependence_blurred_by_the_callers_rounding():
    kelvin = 290 + Z[:, 0]
    with pytest.warns(g.RankWarning, match="rank 1"):
        g.LinearRegression().fit(np.c_[kelvin, kelvin * 1.8 + 1e4], y)


def test_near_dependence_is_not_dependence():
    X = np.c_[Z[:, 0], Z[:, 0] + 1e-9 * Z[:, 1]]
    expected = g.LinearRegression().fit(Z[:, :2], y).coef_[1] * 1e9
    assert g.LinearRegression().fit(X, y).coef_[1] == pytest.approx(expected, rel=1e-5)


def test_minimum_norm_on_a_large_sparse_design():
    rng = np.random.default_rng(0)
    X = np.c_[np.eye(1200)[np.arange(2000) % 1200], rng.standard_normal(2000)]
    target = rng.standard_normal(2000)
    with pytest.warns(g.RankWarning, match="and 1,190 more"):
        model = g.LinearRegression().fit(sparse.csr_array(X), target)
    assert model.solution_.solver == "cg"
    assert_allclose(coefficients(model), minimum_norm(X, target), atol=1e-6)


@pytest.mark.parametrize("kind", ["plain", "timestamp", "smooth", "repeated rows"])
def test_wide_ridge(kind):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 400))
    if kind == "timestamp":
        X[:, 3] = 1.7e9 + 1e7 * X[:, 3]
    elif kind == "smooth":
        X = np.exp(-(np.subtract.outer(np.linspace(0, 1, 30), np.linspace(0, 1, 400)) ** 2))
    elif kind == "repeated rows":
        X[10:20] = X[:10]
    assert_allclose(
        g.Ridge(1e-3).fit(X, y[:30]).predict(X),
        linear_model.Ridge(1e-3, solver="svd").fit(X, y[:30]).predict(X),
        rtol=1e-6,
    )


@pytest.mark.parametrize("shape", [(60, 4), (20, 400)])
@pytest.mark.filterwarnings("ignore::gramian.RankWarning")
def test_singular_values(shape):
    X = np.random.default_rng(0).standard_normal(shape)
    ours, theirs = (m.LinearRegression().fit(X, y[: len(X)]) for m in (g, linear_model))
    assert_allclose(ours.singular_, theirs.singular_, atol=1e-9)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge", "Lasso", "ElasticNet"])
@pytest.mark.parametrize("targets", [1, 2])
def test_several_targets_as_in_scikit_learn(name, targets):
    Y = np.c_[y, y**2][:, :targets]
    ours, theirs = getattr(g, name)().fit(Z, Y), getattr(linear_model, name)(tol=1e-12).fit(Z, Y)
    for got, expected in zip(
        *((m.coef_, m.intercept_, m.predict(Z)) for m in (ours, theirs)), strict=True
    ):
        assert_allclose(got, expected, atol=1e-8, strict=True)


def test_an_alpha_for_each_target():
    Y = np.c_[y, y**2]
    assert_allclose(g.Ridge([1, 50]).fit(Z, Y).coef_, linear_model.Ridge([1, 50]).fit(Z, Y).coef_)


def test_elastic_net_reduces_to_lasso_and_ridge():
    assert_allclose(g.ElasticNet(0.3, l1_ratio=1).fit(Z, y).coef_, g.Lasso(0.3).fit(Z, y).coef_)
    assert_allclose(
        g.ElasticNet(0.3, l1_ratio=0).fit(Z, y).coef_, g.Ridge(0.3 * 60).fit(Z, y).coef_
    )


@pytest.mark.parametrize("solver", ["auto", "cd"])
@pytest.mark.parametrize("shape", [(400, 50), (200, 3000)])
def test_lasso_recovers_a_planted_support(shape, solver):
    rng = np.random.default_rng(0)
    X, support = rng.standard_normal(shape), [3, 11, 20, 47]
    target = X[:, support] @ [2, -3, 2, 4] + 0.1 * rng.standard_normal(len(X))
    model = g.Lasso(0.3, solver=solver).fit(X, target)
    assert_array_equal(np.flatnonzero(model.coef_), support)
    pull = X.T @ (target - model.predict(X)) / len(X)
    assert_allclose(pull[support], 0.3 * np.sign(model.coef_[support]), rtol=1e-6)
    assert abs(np.delete(pull, support)).max() < 0.3


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("alpha", [0.2, 1e-3])
def test_a_lone_tall_lasso_takes_few_passes_whatever_its_support(order, alpha):
    rng = np.random.default_rng(0)
    X = np.array(rng.normal(size=(3000, 300)), order=order)
    target = X[:, :20].sum(axis=1) + 3 * rng.normal(size=3000)
    model = g.Lasso(alpha).fit(X, target)
    expected = linear_model.Lasso(alpha, tol=1e-14).fit(X, target)
    assert_allclose(coefficients(model), coefficients(expected), atol=1e-9)
    assert model.solution_.passes < 5  # One round on a third of the columns, then all of them.


def test_lasso_with_duplicates_and_a_support_as_large_as_n():
    rng = np.random.default_rng(0)
    X = np.tile(correlated(rng, 25, 200), 3)
    model = g.Lasso(1e-5).fit(X, y[:25])
    assert np.count_nonzero(model.coef_) == 24
    assert Objective("gaussian", X, y[:25], l1=1e-5).gap(model.intercept_, model.coef_) < 1e-10


def test_bounds_match_a_general_solver():
    X = correlated(np.random.default_rng(0), 60, 12, 0.9)
    lower, upper = np.linspace(-0.5, 0.2, 12), 0.3
    expected = optimize.lsq_linear(X - X.mean(axis=0), y - y.mean(), (lower, upper), "bvls").x
    assert_allclose(
        g.LinearRegression(lower=lower, upper=upper).fit(X, y).coef_, expected, atol=1e-10
    )
    assert_allclose(
        g.LinearRegression(positive=True).fit(X, y).coef_,
        optimize.nnls(X - X.mean(axis=0), y)[0],
        atol=1e-10,
    )


def test_bounded_fits_have_the_minimum_norm_too():
    with pytest.warns(g.RankWarning):
        model = g.LinearRegression(positive=True).fit(np.c_[Z, 2 * Z[:, 0]], y)
    a, b, c = g.LinearRegression(positive=True).fit(Z, y).coef_
    assert_allclose(model.coef_, [a / 5, b, c, 2 * a / 5], rtol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_a_vanishing_ridge_is_the_minimum_norm_fit(solver):
    X = np.random.default_rng(0).standard_normal((20, 50))
    assert_allclose(
        coefficients(g.Ridge(1e-16, solver=solver).fit(X, y[:20])),
        minimum_norm(X, y[:20]),
        atol=1e-7,
    )


def test_an_offset_is_subtracted_from_the_target():
    model = g.Lasso(0.1).fit(Z, y + w, offset=w)
    assert_allclose(model.predict(Z, offset=w), g.Lasso(0.1).fit(Z, y).predict(Z) + w)


def test_a_warm_start_needs_fewer_iterations():
    X = correlated(np.random.default_rng(0), 60, 40)
    model = g.Lasso(0.01, warm_start=True).fit(X, y)
    cold, coef = model.n_iter_, model.coef_
    assert model.fit(X, y).n_iter_ == 1 < cold
    assert_allclose(model.coef_, coef, atol=1e-10)


@pytest.mark.parametrize(("columns", "size"), [(40, 1e11), (200, 1e10)])
def test_sparse_ridge_is_solved_directly_when_conjugate_gradients_crawl(columns, size):
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 1200), density=0.003, format="lil", rng=rng)
    X[0, :columns] = size * rng.random(columns)
    target = rng.standard_normal(1500)
    expected = g.Ridge(solver="qr").fit(X.toarray(), target)
    model = g.Ridge().fit(X.tocsr(), target)
    assert model.solution_.solver != "cg"
    assert_allclose(model.coef_, expected.coef_, atol=1e-7)


def ridge_by_svd(X, target, alpha, weights, intercept):
    centre = intercept * np.average(X, axis=0, weights=weights)
    level = intercept * np.average(target, weights=weights)
    left, values, right = linalg.svd((X - centre) * np.sqrt(weights)[:, None], full_matrices=False)
    values[values < 1e-12 * values[0]] = 0
    coef = right.T @ (values / (values**2 + alpha) * ((target - level) * np.sqrt(weights) @ left))
    return np.append(level - centre @ coef, coef)


@pytest.mark.parametrize("shape", [(120, 1800), (700, 520)])
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "no intercept",
        "offsets",
        "twins",
        "huge row",
        "huge",
        "tiny",
        "weak",
        "strong",
        "low rank",
    ],
)
def test_large_ridge_loses_no_digits_to_a_rough_factor(shape, kind):
    rng = np.random.default_rng(3)
    X, weights = correlated(rng, *shape), rng.uniform(0.1, 3, shape[0])
    target = X[:, :30].sum(axis=1) + rng.standard_normal(len(X)) + 5
    unit = {"huge": 1e25, "tiny": 1e-25}.get(kind, 1.0)
    alpha = unit**2 * {"weak": 1e-2, "twins": 1e-2, "strong": 1e12}.get(kind, 1.0)
    X = X * unit + 1e3 * (kind == "offsets")
    if kind == "twins":
        X[:, 1::2], X[1::2] = X[:, ::2], X[::2]
    elif kind == "low rank":
        X, alpha = X[:, :30].round() @ X[:30].round(), 1e-1
    X[1] *= 1e4 if kind == "huge row" else 1
    intercept = kind != "no intercept"
    expected = ridge_by_svd(X, target, alpha, weights, intercept)
    for stored in (X, np.asfortranarray(X)):
        model = g.Ridge(alpha, fit_intercept=intercept).fit(stored, target, weights)
        assert linalg.norm(model.coef_ - expected[1:]) < 1e-9 * linalg.norm(expected[1:])
        assert model.intercept_ == pytest.approx(expected[0], rel=1e-9)
        assert_allclose(model.predict(X), expected[0] + X @ expected[1:], rtol=1e-9, atol=1e-9)
        loss = np.average((target - model.predict(X)) ** 2, weights=weights) / 2
        assert model.solution_.loss == pytest.approx(loss, rel=1e-6)


@pytest.mark.parametrize("shape", [(120, 1800), (700, 520)])
def test_large_ridge_needs_no_float64_factor(shape, monkeypatch):
    monkeypatch.delattr("gramian.solvers.choose.least_squares")
    X = correlated(np.random.default_rng(3), *shape)
    offset = np.arange(len(X))
    model = g.Ridge().fit(X, X[:, 0] + offset, offset=offset)
    assert_allclose(coefficients(model), ridge_by_svd(X, X[:, 0], 1, offset**0, True), atol=1e-10)
    X[1, 1] = np.nan
    monkeypatch.undo()
    with pytest.raises(ValueError, match="NaN"):
        g.Ridge().fit(X, X[:, 0])


@pytest.mark.parametrize(("rows", "factor"), [(slice(None), 3e4), ([5, 9, 11], 2e6)])
def test_wide_ridge_keeps_the_digits_of_a_large_column(rows, factor):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((510, 520))
    target = X[:, :5].sum(axis=1) + rng.standard_normal(len(X))
    X[rows, 0] *= factor
    model, exact = g.Ridge().fit(X, target), g.Ridge(solver="qr").fit(X, target)
    assert_allclose(model.predict(X), exact.predict(X), rtol=0, atol=1e-10)
    assert model.coef_[0] == pytest.approx(exact.coef_[0], rel=1e-10, abs=0)
