"""Stochastic, mini-batch and full-batch descent."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn import datasets, linear_model, model_selection, svm
from sklearn.utils.estimator_checks import parametrize_with_checks

import gramian
from gramian import SGDClassifier, SGDRegressor
from gramian.losses import margin
from gramian.solvers import Settings, stochastic_finish
from gramian.solvers.stochastic_kernels import shuffle

from support import OLS, Objective, T, Z, coefficients, correlated, w, y, yb

MODES = [1, 8, None]
WITH_AND_WITHOUT_FINISH = [{"batch_size": size} for size in MODES] + [
    {"batch_size": size, "tol": None, "max_iter": 300} for size in (1, 8)
]
STORES = [np.asarray, sparse.csr_array]
HOLES = np.where(abs(Z) > [0.3, 1.3, 0], Z, 0) + np.array([0, 0, 1e9])
THREE = np.digitize(y, [2, 4])


@parametrize_with_checks(
    [
        SGDRegressor(),
        SGDClassifier(),
        SGDRegressor(batch_size=None),
        SGDClassifier("log_loss", batch_size=None, alpha=0.01),
    ],
)
def test_scikit_learn_check(estimator, check):
    with warnings.catch_warnings():
        if "sample_weight_equivalence" in check.func.__name__:
            # These have more columns than rows, where plain full-batch steps are truly slow.
            warnings.filterwarnings("ignore", "Solver 'gd' did not converge")
        check(estimator)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (margin.Hinge(), lambda z, r: max(0, 1 - z)),
        (margin.Hinge(0.0), lambda z, r: max(0, -z)),
        (margin.Hinge(1.0, 2.0), lambda z, r: special.huber(2, max(0, 1 - z)) / 2),
        (margin.SquaredHinge(), lambda z, r: max(0, 1 - z) ** 2),
        (margin.ModifiedHuber(), lambda z, r: max(0, 1 - z) ** 2 if z > -1 else -4 * z),
        (margin.Insensitive(0.4), lambda z, r: max(0, abs(r) - 0.4)),
        (margin.SquaredInsensitive(0.4), lambda z, r: max(0, abs(r) - 0.4) ** 2),
    ],
)
def test_losses_and_their_slopes(loss, formula):
    for label in (0.0, 1.0):
        for eta in (-2.5, -0.7, 0.2, 0.8, 3.0):
            value, slope, _ = loss.pointwise(label, eta)
            assert value == pytest.approx(formula((2 * label - 1) * eta, eta - label))
            assert slope == pytest.approx((loss.pointwise(label, eta + 1e-7)[0] - value) / 1e-7)


@pytest.mark.parametrize("momentum", [0.0, 0.5, True])
@pytest.mark.parametrize("ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("store", STORES)
def test_full_batches_lower_the_loss_at_every_step_to_the_direct_solution(store, ratio, momentum):
    X = correlated(np.random.default_rng(0), 60, 3, 0.8) + T * [1, 2, 30]
    model = SGDRegressor(
        penalty="elasticnet", alpha=0.1, l1_ratio=ratio, batch_size=None, momentum=momentum
    ).fit(store(X), y, sample_weight=w)
    direct = gramian.ElasticNet(0.1, l1_ratio=ratio).fit(X, y, sample_weight=w)
    assert (np.diff(model.loss_history_) < 0).all()
    assert_allclose(coefficients(model), coefficients(direct), rtol=1e-3)
    objective = Objective("gaussian", X, y, 0.1 * ratio, 0.1 * (1 - ratio), w)
    value = objective.value(model.intercept_, model.coef_)
    assert model.loss_history_[-1] == pytest.approx(value)
    assert value / objective.value(direct.intercept_, direct.coef_) - 1 < 1e-7


def test_momentum_saves_steps_on_correlated_columns():
    X = correlated(np.random.default_rng(0), 60, 8, 0.97)
    plain, fast = (
        SGDRegressor(batch_size=None, momentum=m, max_iter=9999).fit(X, y) for m in (0.0, True)
    )
    assert fast.n_iter_ < plain.n_iter_ / 2


@pytest.mark.parametrize("mode", WITH_AND_WITHOUT_FINISH)
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0), (1e9, 0)])
def test_units_and_offsets_do_not_matter(mode, store, scale, shift):
    X = Z * [1, 1e-8, 1e8] + [1.7e9, 0, 0]
    model = SGDRegressor(alpha=0, random_state=0, **mode)
    model.fit(store(X), y * scale + shift)
    assert_allclose(model.coef_ * [1, 1e-8, 1e8] / scale, OLS[1:], rtol=5e-3)
    assert model.score(X, y * scale + shift) > 0.9626


@pytest.mark.parametrize("batch_size", MODES)
@pytest.mark.parametrize("scale", [1, 1e6])
@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive"])
def test_losses_with_a_bounded_slope_converge_on_large_targets(loss, scale, batch_size):
    epsilon = 1e-3 if loss == "huber" else 0
    model = SGDRegressor(loss, epsilon=epsilon, alpha=0, batch_size=batch_size, random_state=0)
    median = gramian.QuantileRegressor(alpha=0).fit(T, y * scale)
    ours, least = (abs(m.predict(T) - y * scale).sum() for m in (model.fit(T, y * scale), median))
    assert ours < 1.003 * least


@pytest.mark.parametrize("batch_size", MODES)
def test_hinge_reaches_the_support_vector_machine(batch_size):
    def objective(model):
        losses = np.maximum(0, 1 - (2 * yb - 1) * model.decision_function(Z))
        return losses.mean() + 0.01 / 2 * np.sum(model.coef_**2)

    least = objective(svm.SVC(kernel="linear", C=1 / 0.6, tol=1e-9).fit(Z, yb))
    model = SGDClassifier(alpha=0.01, batch_size=batch_size, random_state=0).fit(Z, yb)
    assert objective(model) / least - 1 <= min(model.solution_.certificate, 2e-3)
    if batch_size is None:
        assert (np.diff(model.loss_history_) <= 0).all()
        assert model.loss_history_[-1] == pytest.approx(objective(model))


@pytest.mark.parametrize("mode", WITH_AND_WITHOUT_FINISH)
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("penalty", ["l1", "elasticnet"])
def test_l1_gives_the_exact_zeros_of_the_direct_solution(mode, store, penalty):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((500, 30)) * (rng.random((500, 30)) < 0.15)
    X[:, 0] *= 100
    target = X[:, :4] @ [0.02, -3, 2, 4] + rng.standard_normal(500) / 2
    options = {"alpha": 0.08, "l1_ratio": 1.0 if penalty == "l1" else 0.7}
    direct = gramian.ElasticNet(**options).fit(X, target)
    model = SGDRegressor(penalty=penalty, random_state=0, **mode, **options)
    assert np.count_nonzero(direct.coef_) == 4
    assert_allclose(model.fit(store(X), target).coef_, direct.coef_, rtol=1e-2)


def test_one_pass_is_nearly_enough_under_a_strong_l2_penalty():
    rng = np.random.default_rng(0)
    X = sparse.random_array((20_000, 2000), density=0.01, format="csr", rng=rng) / 3
    labels = X @ rng.standard_normal(2000) + rng.logistic(size=20_000) > 0

    def objective(model):
        margins = (2 * labels - 1) * model.decision_function(X)
        return np.logaddexp(0, -margins).mean() + 1e-3 / 2 * (model.coef_**2).sum()

    best = objective(gramian.LogisticRegression(C=1 / 20).fit(X, labels))
    model = SGDClassifier("log_loss", alpha=1e-3, max_iter=1, tol=None, random_state=0)
    assert objective(model.fit(X, labels)) < 1.005 * best


@pytest.mark.parametrize("mode", WITH_AND_WITHOUT_FINISH)
@pytest.mark.parametrize(
    "options",
    [
        {"standardize": True},
        {"penalty_factor": [0, 5, 1]},
        {"lower": [-1, -0.5, 0.7], "upper": [0.005, 1, 1]},
        {"fit_intercept": False},
    ],
)
def test_common_options_give_the_direct_solution(mode, options):
    X, rows = Z * [100, 1, 1], {"sample_weight": w * 1e3, "offset": Z[:, 1] ** 2}
    direct = gramian.LogisticRegression(C=1 / (0.1 * 1e3 * w.sum()), **options).fit(X, yb, **rows)
    model = SGDClassifier("log_loss", alpha=0.1, random_state=0, **mode, **options)
    model.fit(X, yb, **rows)
    assert_allclose(model.decision_function(X), direct.decision_function(X), atol=0.03)


@pytest.mark.parametrize("batch_size", MODES)
def test_frames_with_categories(batch_size):
    frame = pd.DataFrame({"time": T[:, 0], "level": pd.Categorical(np.sign(Z[:, 1]).astype(str))})
    model = SGDRegressor(alpha=0.1, batch_size=batch_size, random_state=0).fit(frame, y)
    direct = gramian.Ridge(6).fit(frame, y)
    assert_allclose(model.predict(frame), direct.predict(frame), atol=0.03)
    assert model.partial_fit(frame, y).score(frame, y) > 0.9 * direct.score(frame, y)


def test_five_passes_beat_scikit_learn():
    rng = np.random.default_rng(0)
    X = correlated(rng, 20_000, 20)
    target = X @ rng.standard_normal(20) / 5 + rng.standard_normal(len(X))
    ours, theirs = (
        kind(max_iter=5, tol=None, random_state=0).fit(X, target).score(X, target)
        for kind in (SGDRegressor, linear_model.SGDRegressor)
    )
    assert ours > theirs


@pytest.mark.parametrize("store", STORES)
def test_twenty_passes_on_raw_features(store):
    for X, target in ((Z * [100, 1, 1], y), (Z + np.array([3, 0, 0]), y + 100), (T, y)):
        streamed = SGDRegressor(random_state=0)
        for _ in range(20):
            streamed.partial_fit(store(X), target)
        assert streamed.score(X, target) > 0.955
        assert len(streamed.loss_history_) == 20
        model = SGDRegressor(max_iter=20, tol=None, random_state=0).fit(store(X), target)
        assert model.score(X, target) > 0.96


@pytest.mark.parametrize("batch_size", MODES)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_divergence_is_an_error_and_keeps_the_last_model(batch_size, method):
    model = SGDRegressor(eta0=0.01, batch_size=batch_size, max_iter=2, tol=None).fit(Z, y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"diverged.*Lower eta0"):
        getattr(model, method)(Z * [100, 1, 1], y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize(
    "options",
    [{}, {"penalty": "l1", "alpha": 0.05}, {"batch_size": 7}, {"average": 10}, {"eta0": 1e-19}],
)
@pytest.mark.parametrize(("kind", "target"), [(SGDRegressor, y), (SGDClassifier, THREE)])
def test_resuming_is_identical_to_one_pass(kind, target, options, store):
    X, weights = store(HOLES), w + 0.5
    more = {"classes": [0, 1, 2]} if kind is SGDClassifier else {}
    whole = kind(shuffle=False, max_iter=1, tol=None, **options).fit(
        X, target, sample_weight=weights
    )
    for cuts in ([30], range(1, 60, 4)):
        model = kind(shuffle=False, **options)
        for rows in np.split(np.arange(60), cuts):
            model.partial_fit(X[rows], target[rows], sample_weight=weights[rows], **more)
            model = pickle.loads(pickle.dumps(model))
        assert_array_equal(coefficients(model), coefficients(whole))
        assert model.t_ == whole.t_ == 61


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": "constant", "eta0": 0.05},
        {"learning_rate": "invscaling", "power_t": 0.4},
        {"eta0": 0.03, "average": True},
        {"eta0": 0.03, "average": 70, "loss": "huber"},
        {"learning_rate": "optimal", "alpha": 0.1, "loss": "epsilon_insensitive"},
    ],
)
def test_a_given_step_is_scikit_learns(options):
    options = options | {"penalty": None, "shuffle": False, "max_iter": 3, "tol": None}
    ours, theirs = (
        kind(**options).fit(Z, y, np.ones(3), np.ones(1), sample_weight=w + 0.5)
        for kind in (SGDRegressor, linear_model.SGDRegressor)
    )
    assert_allclose(coefficients(ours), coefficients(theirs), rtol=1e-9)


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("batch_size", [10, None])
def test_a_batch_steps_along_its_mean_gradient(batch_size, store):
    model = SGDRegressor(
        alpha=0, batch_size=batch_size, learning_rate="constant", eta0=0.1, shuffle=False
    )
    model.set_params(max_iter=2, tol=None).fit(store(Z + 1), y, np.zeros(3))
    design, coef = np.column_stack([np.ones(60), Z + 1]), np.zeros(4)
    for rows in 2 * np.split(np.arange(60), 60 // (batch_size or 60)):
        coef -= 0.1 * design[rows].T @ (design[rows] @ coef - y[rows]) / len(rows)
    assert_allclose(coefficients(model), coef)


def test_the_seed_decides_the_shuffle():
    first, again, other = (
        SGDRegressor(tol=None, max_iter=20, random_state=s).fit(Z, y).coef_ for s in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert (first != other).all()


def test_every_order_is_about_as_likely():
    orders = np.tile(np.arange(3), (6000, 1))
    for order, seed in zip(
        orders, np.random.default_rng(0).integers(2**63, size=6000), strict=True
    ):
        shuffle(order, seed)
    assert_allclose(np.unique(orders, axis=0, return_counts=True)[1], [1000] * 6, rtol=0.1)


@pytest.mark.parametrize("batch_size", MODES)
def test_wide_indices_read_only_input_and_label_codes(batch_size):
    X = sparse.csr_array(Z)
    wide, labels = X.copy(), 2 * yb - 1
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    for array in (wide.data, wide.indices, wide.indptr, labels):
        array.flags.writeable = False
    model = SGDClassifier("log_loss", batch_size=batch_size, random_state=0)
    assert_array_equal(coefficients(model.fit(wide, labels)), coefficients(model.fit(X, yb)))
    assert_array_equal(X.toarray(), Z)


@pytest.mark.parametrize("options", [{}, {"batch_size": 8}, {"batch_size": None}, {"eta0": 0.1}])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 59])
def test_nan_is_named(options, bad, row):
    X, target = Z.copy(), y.copy()
    X[row, 1] = target[row] = bad
    with pytest.raises(ValueError, match=f"Input y contains .* row {row}"):
        SGDRegressor(**options).fit(Z, target)
    with pytest.raises(ValueError, match=f"Input X contains .* row {row}, column 1"):
        SGDClassifier(shuffle=False, **options).fit(X, yb)


def test_log_probabilities_are_finite_in_the_far_tails():
    model = SGDClassifier("log_loss", alpha=0.01, random_state=0)
    far = np.array([[0, -30, 0], [0, -1000.0, 0]])
    assert_allclose(model.fit(Z, yb).predict_log_proba(far)[:, 0], -model.decision_function(far))
    assert np.isfinite(model.fit(Z, THREE).predict_log_proba(far)).all()
    assert not hasattr(SGDClassifier(), "predict_proba")


@pytest.mark.parametrize("loss", ["log_loss", "modified_huber"])
def test_several_classes_are_each_against_the_rest(loss):
    model = SGDClassifier(loss, alpha=0.01, random_state=0).fit(Z, np.array(list("abc"))[THREE])
    for k in range(3):
        one = SGDClassifier(loss, alpha=0.01, random_state=0).fit(Z, k == THREE)
        assert_array_equal(model.coef_[k], one.coef_[0])
    peer = linear_model.SGDClassifier(loss)
    peer.classes_, peer.coef_, peer.intercept_ = model.classes_, model.coef_, model.intercept_
    assert_allclose(model.predict_proba(Z), peer.predict_proba(Z))


@pytest.mark.parametrize("loss", SGDClassifier._losses)
def test_every_loss_classifies(loss):
    assert SGDClassifier(loss, random_state=0).fit(T, y > 3).score(T, y > 3) > 0.85


def test_class_weights_are_row_weights():
    plain = SGDClassifier(shuffle=False).partial_fit(Z, yb, [0, 1], sample_weight=1 + 2 * yb)
    model = SGDClassifier(shuffle=False, class_weight={1: 3}).partial_fit(Z, yb, [0, 1])
    assert_array_equal(model.coef_, plain.coef_)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_iris])
@pytest.mark.parametrize("ratio", [0, 1])
def test_the_defaults_reach_the_optimum_on_raw_correlated_columns(load, ratio):
    X, labels = load(return_X_y=True)
    model = SGDClassifier("log_loss", penalty="elasticnet", l1_ratio=ratio, random_state=0)
    model.fit(X, labels)
    ours = least = 0
    for k, label in enumerate(model.classes_[-len(model.coef_) :]):
        own = (labels == label) * 1
        direct = gramian.LogisticRegression(C=1e4 / len(X), l1_ratio=ratio).fit(X, own)
        objective = Objective("binomial", X, own, 1e-4 * ratio, 1e-4 * (1 - ratio))
        ours += objective.value(model.intercept_[k], model.coef_[k])
        least += objective.value(direct.intercept_, direct.coef_[0])
    assert 1 - least / ours <= min(0.01, model.solution_.certificate + 1e-9)


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_iris])
def test_the_default_hinge_is_silent_and_accurate_on_raw_columns(load):
    X, labels = load(return_X_y=True)
    assert SGDClassifier(random_state=0).fit(X, labels).score(X, labels) > 0.96


@pytest.mark.parametrize("alpha", [1e-4, 1e-2, 1])
def test_the_hinge_on_wide_counts_is_finished_in_few_passes(alpha):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.poisson(8 / np.arange(1, 2001), (400, 2000)).astype(float))
    labels, weights = X @ rng.standard_normal(2000) > 3, rng.uniform(0.5, 2, 400)

    def objective(model):
        losses = np.maximum(0, 1 - (2 * labels - 1) * model.decision_function(X.toarray()))
        return np.average(losses, weights=weights) + alpha / 2 * np.sum(model.coef_**2)

    exact = svm.SVC(kernel="linear", C=1 / (alpha * weights.sum()), tol=1e-9)
    least = objective(exact.fit(X.toarray(), labels, weights))
    model = SGDClassifier(alpha=alpha, random_state=0).fit(X, labels, sample_weight=weights)
    assert 1 - least / objective(model) <= model.solution_.certificate
    assert objective(model) <= 1.01 * least + 1e-4
    assert model.solution_.passes < 1000


def test_the_hinge_with_l1_reaches_its_linear_programme():
    X, labels = datasets.load_breast_cancer(return_X_y=True)
    (n, d), signs = X.shape, 2 * labels - 1
    margins = signs[:, None] * np.c_[np.ones(n), X]
    costs = np.r_[0, [1e-4] * d, 0, [1e-4] * d, [1 / n] * n]
    least = optimize.linprog(costs, -np.c_[margins, -margins, np.eye(n)], -np.ones(n)).fun
    model = SGDClassifier(penalty="l1", random_state=0).fit(X, labels)
    losses = np.maximum(0, 1 - signs * model.decision_function(X))
    ours = losses.mean() + 1e-4 * abs(model.coef_).sum()
    assert 0 <= 1 - least / ours <= min(0.01, model.solution_.certificate)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["hinge", "squared_error", "epsilon_insensitive"])
def test_more_columns_than_rows_are_fitted_silently(loss, penalty):
    X = np.random.default_rng(0).standard_normal((20, 60))
    model = SGDClassifier(loss, penalty=penalty, random_state=0).fit(X, yb[:20])
    assert model.solution_.status == "converged"
    assert model.score(X, yb[:20]) == 1


def test_partial_fit_goes_on_from_a_finished_fit():
    X, labels = datasets.load_breast_cancer(return_X_y=True)
    model = SGDClassifier("log_loss", random_state=0).fit(X, labels)
    before = model.decision_function(X)
    assert model.solution_.solver != "sgd"
    model.partial_fit(X[:1], labels[:1], sample_weight=[1e-9])
    assert_allclose(model.decision_function(X), before, atol=1e-3)


def test_a_fit_that_stays_short_of_the_optimum_says_so(monkeypatch):
    X, labels = datasets.load_breast_cancer(return_X_y=True)
    with pytest.warns(gramian.SeparationWarning):
        SGDClassifier("log_loss", penalty=None, random_state=0).fit(X, labels)
    monkeypatch.setattr(stochastic_finish, "_FINISH", Settings(max_iter=1))
    with pytest.warns(gramian.ConvergenceWarning, match="stalled"):
        SGDClassifier(random_state=0).fit(X, labels)


def test_early_stopping_trains_on_the_other_rows_in_their_order():
    options = {"eta0": 0.01, "max_iter": 3, "tol": None, "shuffle": False, "random_state": 1}
    train = np.sort(model_selection.train_test_split(range(60), test_size=0.1, random_state=1)[0])
    assert_array_equal(
        SGDRegressor(early_stopping=True, **options).fit(Z, y).coef_,
        SGDRegressor(**options).fit(Z[train], y[train]).coef_,
    )


def test_averaging_changes_nothing_before_it_starts():
    plain, late = (SGDRegressor(shuffle=False, average=a).partial_fit(Z, y) for a in (False, 61))
    assert_array_equal(late.coef_, plain.coef_)


def test_under_a_given_step_two_passes_are_two_calls():
    options = {"learning_rate": "optimal", "alpha": 0.01, "shuffle": False}
    calls = SGDClassifier(**options).partial_fit(Z, yb, [0, 1]).partial_fit(Z, yb)
    passes = SGDClassifier(max_iter=2, tol=None, **options).fit(Z, yb)
    assert_array_equal(passes.coef_, calls.coef_)


def test_stopping_rules():
    for batch_size in MODES:
        with pytest.warns(gramian.ConvergenceWarning, match="Raise max_iter"):
            SGDRegressor(batch_size=batch_size, max_iter=2).fit(Z, y)
    X = np.column_stack([Z, np.random.default_rng(0).standard_normal((60, 40))])
    early, late = (
        SGDRegressor(early_stopping=stop, random_state=0).fit(X, y) for stop in (True, False)
    )
    assert early.n_iter_ < late.n_iter_
    assert early.t_ == 1 + 54 * early.n_iter_
    adaptive = SGDRegressor(alpha=0, learning_rate="adaptive", eta0=0.2, random_state=0)
    assert_allclose(coefficients(adaptive.fit(Z, y)), OLS, rtol=2e-3)


@pytest.mark.parametrize("batch_size", MODES)
def test_a_warm_start_begins_at_the_last_fit(batch_size):
    model = SGDRegressor(batch_size=batch_size, warm_start=True, random_state=0).fit(T, y)
    cold = model.loss_history_[0]
    assert model.fit(T, y).loss_history_[0] < cold / 1.5


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: SGDRegressor("hinge").fit(Z, y), "'loss' parameter"),
        (lambda: SGDRegressor(batch_size=0).fit(Z, y), "'batch_size' parameter"),
        (lambda: SGDRegressor(learning_rate="pa1").fit(Z, y), "'learning_rate' parameter"),
        (lambda: SGDRegressor(learning_rate="optimal", alpha=0).fit(Z, y), "divides by alpha"),
        (lambda: SGDRegressor(momentum=0.9).fit(Z, y), "batch_size=None"),
        (lambda: SGDRegressor(batch_size=None, average=True).fit(Z, y), "average is not for"),
        (lambda: SGDRegressor().fit(Z, y, coef_init=[1, 2]), "coef_init"),
        (lambda: SGDRegressor().fit(Z * 1e200, y), "too large"),
        (lambda: SGDRegressor(standardize=True).partial_fit(Z, y), "standardize needs all"),
        (lambda: SGDClassifier().partial_fit(Z, yb), "classes must be passed"),
        (lambda: SGDClassifier().partial_fit(Z, THREE, [0, 1]), "label 2"),
        (lambda: SGDClassifier().fit(Z, yb).partial_fit(Z, yb, [0, 1, 2]), "not the same"),
        (lambda: SGDClassifier(class_weight="balanced").partial_fit(Z, yb, [0, 1]), "a dict"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_a_light_first_row_does_not_freeze_the_slopes():
    X = np.random.default_rng(0).standard_normal((20_000, 3))
    weights = np.append(1e-6, np.ones(len(X) - 1))
    model = SGDRegressor(alpha=0.01, shuffle=False).partial_fit(
        X, X @ [1, 2, 3], sample_weight=weights
    )
    assert_allclose(model.coef_, [1, 2, 3], rtol=0.05)
