import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model

import gramian as g

from support import Objective, Z, coefficients, correlated, w, yb, yc

THREE = np.minimum(yc, 3)


@pytest.mark.parametrize("target", [yb, THREE])
@pytest.mark.parametrize(
    "solver", ["auto", "newton", "cg", "lbfgs", "cd", "liblinear", "newton-cd", "newton-cd-gram"]
)
def test_every_solver_agrees_with_scikit_learn(solver, target):
    options = {"alpha": 2, "class_weight": {0: 2}}
    expected = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-13, **options).fit(
        Z, target, w
    )
    model = g.LogisticRegression(solver=solver, **options).fit(Z, target, w)
    assert_allclose(coefficients(model), coefficients(expected), atol=1e-7)
    assert_allclose(model.predict_proba(Z), expected.predict_proba(Z), atol=1e-7)
    assert model.solver_ == model.solution_.solver


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
def test_penalty_is_honoured(old, new):
    assert_array_equal(
        *(g.LogisticRegression(**options).fit(Z, yb).coef_ for options in (old, new))
    )


@pytest.mark.parametrize("labels", [[-1, 1], [False, True], ["no", "yes"], [2.0, 7.0]])
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pd.Categorical])
def test_any_label_type(labels, wrap):
    model, plain = (
        g.LogisticRegression().fit(Z, wrap([labels[k] for k in yb])),
        g.LogisticRegression().fit(Z, yb),
    )
    assert_array_equal(model.coef_, plain.coef_)
    assert model.predict(Z).tolist() == [labels[k] for k in plain.predict(Z)]


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "cg"])
@pytest.mark.parametrize("classes", [2, 3])
def test_complete_separation(classes, solver):
    target = np.digitize(Z[:, 1], [0, 0.7][: classes - 1])
    with pytest.warns(g.SeparationWarning, match="by columns? 1"):
        model = g.LogisticRegression(C=np.inf, solver=solver).fit(Z, target)
    assert model.score(Z, target) == 1
    assert g.LogisticRegression(C=1e6).fit(Z, target).solution_.status == "converged"


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "cg", "cd"])
@pytest.mark.parametrize("target", [yb, THREE])
def test_quasi_separation_under_every_solver(target, solver):
    with pytest.warns(g.SeparationWarning, match="by column 3:"):
        g.LogisticRegression(C=np.inf, solver=solver).fit(
            np.c_[Z, (target == 1) & (w == 0)], target
        )


def test_separation_by_an_unpenalised_column():
    with pytest.warns(g.SeparationWarning, match="by column 3:"):
        g.LogisticRegression(penalty_factor=[1, 1, 1, 0]).fit(np.c_[Z, yb * (w == 0)], yb)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("extreme", [1e6, 1e9])
def test_one_extreme_row_does_not_hide_the_rest(extreme, C):
    model = g.LogisticRegression(C=C).fit(np.vstack([Z, [extreme, 0, 0]]), np.append(yb, 1))
    assert_allclose(
        coefficients(model), coefficients(g.LogisticRegression(C=C).fit(Z, yb)), rtol=1e-6
    )


def test_down_sampled_negatives_are_corrected():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200_000, 1))
    target = rng.random(len(X)) < special.expit(X[:, 0] - 4)
    kept = target | (rng.random(len(X)) < 0.05)
    model = g.LogisticRegression(keep_rate=0.05).fit(X[kept], target[kept])
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(target.mean(), rel=0.05)


def test_a_multinomial_offset_moves_the_coefficients_that_it_stands_for():
    plain, shift = g.LogisticRegression(C=np.inf).fit(Z, yc % 3), np.eye(3) - 1 / 3
    model = g.LogisticRegression(C=np.inf).fit(Z, yc % 3, offset=Z @ shift)
    assert_allclose(model.coef_ + shift, plain.coef_, atol=1e-8)


def test_duplicate_columns_share_a_coefficient():
    with pytest.warns(g.RankWarning, match="columns 0 and 3"):
        model = g.LogisticRegression(C=np.inf).fit(np.c_[Z, Z[:, 0]], yb)
    assert_allclose(model.coef_[0], [1.565578 / 2, -2.237669, 0.463761, 1.565578 / 2], rtol=1e-5)


def test_an_ill_conditioned_basis_gives_the_same_probabilities():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 500)
    target = rng.random(500) < special.expit(np.sin(4 * x))
    bases = np.polynomial.legendre.legvander(x, 9)[:, 1:], (x[:, None] + 3) ** np.arange(1, 10)
    assert_allclose(
        *(g.LogisticRegression(C=np.inf).fit(X, target).predict_proba(X) for X in bases), atol=1e-4
    )


@pytest.mark.parametrize("trouble", ["none", "sorted", "rare events", "rare level", "heavy tails"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_tall_fits_that_start_from_a_sample(trouble, l1_ratio):
    rng, n = np.random.default_rng(0), 60_000
    X = correlated(rng, n, 100)
    if trouble == "rare level":
        X[:, -1] = np.arange(n) % 9000 == 5
    elif trouble == "heavy tails":
        X[:, -10:] = rng.standard_cauchy((n, 10))
    target = rng.random(n) < special.expit(
        X[:, :5].sum(axis=1) / 2 - 9 * (trouble == "rare events")
    )
    if trouble == "sorted":
        X, target = X[np.argsort(target)], np.sort(target)
    model = g.LogisticRegression(l1_ratio=l1_ratio).fit(X, target)
    objective = Objective("binomial", X, target, l1_ratio / n, (1 - l1_ratio) / n)
    assert objective.gap(model.intercept_[0], model.coef_[0]) <= model.solution_.certificate <= 1e-7


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_million_sparse_columns(l1_ratio, classes):
    rng = np.random.default_rng(0)
    columns = np.minimum(rng.zipf(1.2, (1500, 20)), 10**6) - 1
    X = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 20)), (1500, 10**6)
    )
    target = ((columns == 3).sum(axis=1) + (rng.random(1500) < 0.2)) % classes
    model = g.LogisticRegression(l1_ratio=l1_ratio).fit(X, target)
    slopes = (model.predict_proba(X) - np.eye(classes)[target])[:, -len(model.coef_) :]
    pull = -(X.T @ slopes).T - (1 - l1_ratio) * model.coef_
    assert_allclose(
        pull,
        np.where(model.coef_ != 0, l1_ratio * np.sign(model.coef_), pull.clip(-l1_ratio, l1_ratio)),
        atol=0.02,
    )
    assert_allclose(slopes.sum(axis=0), 0, atol=0.02)


def test_hessians_take_over_when_lbfgs_is_slow():
    rng = np.random.default_rng(0)
    X = correlated(rng, 2000, 800, 0.97)
    labels = X[:, :5].sum(axis=1) + rng.logistic(size=2000) > 0
    chosen, alone = (g.LogisticRegression(solver=name).fit(X, labels) for name in ("auto", "lbfgs"))
    assert chosen.solution_.solver == "newton"
    assert 30 < chosen.solution_.passes < alone.solution_.passes / 3
    assert_allclose(chosen.decision_function(X), alone.decision_function(X), atol=0.01)


@pytest.mark.filterwarnings("ignore::gramian.ConvergenceWarning")
@pytest.mark.parametrize(("shape", "solver"), [((400, 150), "cg"), ((1200, 850), "auto")])
def test_a_huge_row_gives_no_false_certificate(shape, solver):
    rng = np.random.default_rng(1)
    X = rng.standard_normal(shape)
    counts = rng.poisson(np.exp(X @ rng.standard_normal(shape[1]) / shape[1] ** 0.5))
    X[0] *= 1e8

    def objective(model):
        eta = X @ model.coef_ + model.intercept_
        deviance = np.exp(eta) - counts * eta + special.xlogy(counts, counts) - counts
        return deviance.mean() + 1e-3 / 2 * model.coef_ @ model.coef_

    model, exact = (
        g.PoissonRegressor(alpha=1e-3, solver=s).fit(X, counts) for s in (solver, "newton")
    )
    is_optimal = objective(model) < (1 + 1e-6) * objective(exact)
    assert is_optimal or (solver == "cg" and model.solution_.status != "converged")


@pytest.mark.parametrize("solver", ["auto", "newton", "cg", "lbfgs"])
def test_a_warm_start_whose_classes_do_not_sum_to_zero_reaches_the_same_fit(solver):
    X = Z * 1e4
    expected = g.LogisticRegression(solver="newton").fit(X, THREE)
    model = g.LogisticRegression(solver=solver, warm_start=True).fit(X, THREE)
    model.coef_ += 0.5
    assert_allclose(model.fit(X, THREE).coef_, expected.coef_, atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "lbfgs"])
def test_huge_rows_that_a_sample_lacks_do_not_spoil_the_last_step(solver):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((60_000, 100))
    labels = 1 * (rng.random(len(X)) < special.expit(X[:, 1:4].sum(axis=1) / 2))
    X[:2], X[:2, 0], labels[:2] = 0, 1e6, (0, 1)
    objective = Objective("binomial", X, labels, np.zeros(100), np.full(100, 1 / len(X)))
    model = g.LogisticRegression(solver=solver, warm_start=True)
    for _ in range(2):
        model.fit(X, labels)
        assert objective.gap(model.intercept_[0], model.coef_[0]) < 1e-7
