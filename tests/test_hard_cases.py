"""Small inputs on which linear-model fits often go wrong without saying so."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, PredefinedSplit
from sklearn.preprocessing import StandardScaler

import gramian as g

from support import OLS, T, Z, coefficients, e, w, y, yb, yc

LASSO = np.array([2.987806, 0.830696, -1.894318, 0.553822])
LOGISTIC = np.array([0.057396, 1.565578, -2.237669, 0.463761])
POISSON = np.array([1.018978, 0.204525, -0.457206, 0.143346])

BATCH = [
    (g.LinearRegression(), y),
    (g.Ridge(), y),
    (g.Ridge(standardize=True), y),
    (g.Lasso(0.1), y),
    (g.ElasticNet(0.1, standardize=True), y),
    (g.LogisticRegression(), yb),
    (g.LogisticRegression(l1_ratio=1, class_weight="balanced"), yb),
    (g.LogisticRegression(class_weight="balanced"), np.minimum(yc, 3)),
    (g.PoissonRegressor(alpha=0.1, l1_ratio=0.5), yc),
    (g.GammaRegressor(), yc + 1),
    (g.TweedieRegressor(power=1.5), yc),
    (g.HuberRegressor(), y),
    (g.QuantileRegressor(alpha=0.1), y),
]
VALIDATED = [
    (g.RidgeCV(), y),
    (g.LassoCV(), y),
    (g.ElasticNetCV(), y),
    (g.LogisticRegressionCV(), yb),
]
STREAMING = [
    (g.SGDRegressor(random_state=0), y),
    (g.SGDClassifier(random_state=0), yb),
    (g.FTRLRegressor(), y),
    (g.FTRLClassifier(), yb),
]


def matches(model, expected):
    assert_allclose(coefficients(model), expected, rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    ("model", "target", "expected"),
    [
        (g.LinearRegression(), y, OLS),
        (g.Lasso(0.1), y, LASSO),
        (g.LogisticRegression(C=np.inf), yb, LOGISTIC),
        (g.PoissonRegressor(alpha=0), yc, POISSON),
    ],
)
def test_plain_fits(model, target, expected):
    matches(model.fit(Z, target), expected)


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("factors", "shift"),
    [([1e5, 1e-2, 1], 0), ([1e7, 1, 1], 1.7e9), ([1e16, 1, 1], 1.7e18), ([1, 1, 1], 1.7e9)],
)
def test_units_and_timestamps(store, factors, shift):
    X = store(Z * factors + [shift, 0, 0])
    model = g.LinearRegression().fit(X, y)
    assert_allclose(model.coef_ * factors, OLS[1:], rtol=1e-5)
    assert model.score(X, y) == pytest.approx(0.962638, abs=1e-6)
    assert model.rank_ == 3
    assert_allclose(
        g.LogisticRegression(C=np.inf).fit(X, yb).coef_[0] * factors, LOGISTIC[1:], rtol=1e-5
    )


@pytest.mark.parametrize("solver", ["auto", "lbfgs", "cg", "cd"])
def test_logistic_with_a_timestamp(solver):
    matches(
        g.LogisticRegression(C=np.inf, solver=solver).fit(T, yb),
        [-266.0909, 1.565578e-7, -2.237669, 0.463761],
    )
    matches(
        g.LogisticRegression(solver=solver).fit(T, yb),
        [-229.7774, 1.351629e-7, -1.730641, 0.338682],
    )


def test_poisson_with_a_large_column():
    model = g.PoissonRegressor(alpha=0).fit(Z * [1e4, 1, 1] + [5e4, 0, 0], yc)
    assert_allclose(model.coef_, [2.045254e-5, -0.457206, 0.143346], rtol=1e-5)


def test_lasso_on_tiny_targets():
    matches(g.Lasso(1e-7).fit(Z, y * 1e-6), LASSO * 1e-6)


@pytest.mark.parametrize("order", "CF")
def test_float32_with_many_rows(order):
    X = np.tile((Z + np.array([2020, 0, 0])).astype("f4"), (3000, 1)).copy(order)
    matches(
        g.LinearRegression().fit(X, np.tile(y.astype("f4"), 3000)),
        [-1839.08, 0.911924, -2.006532, 0.661882],
    )


def test_duplicate_and_constant_columns():
    with pytest.warns(g.RankWarning, match="rank 3.*columns 0 and 3"):
        matches(
            g.LinearRegression().fit(np.c_[Z, Z[:, 0]], y), [OLS[0], 0.455966, *OLS[2:], 0.455966]
        )
    with pytest.warns(g.RankWarning, match="rank 3.*column 3"):
        matches(g.LinearRegression().fit(np.c_[Z, np.full(60, 0.1)], y), [*OLS, 0])


@pytest.mark.parametrize("solver", ["auto", "cd"])
def test_highly_correlated_lasso(solver):
    X = Z[:, [0]] + 0.02 * Z * [0, 1, 1]
    matches(g.Lasso(1e-3, solver=solver).fit(X, y), [2.982998, 63.37898, -95.02721, 32.56373])
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        model = g.Lasso(1e-3, solver=solver, max_iter=1).fit(X, y)
    assert model.solution_.status == "iteration limit"


@pytest.mark.parametrize(
    ("free", "penalised", "target", "column"),
    [
        (
            g.LogisticRegression(C=np.inf),
            g.LogisticRegression(),
            yb,
            (yb == 1) & (np.cumsum(yb) <= 4),
        ),
        (g.PoissonRegressor(alpha=0), g.PoissonRegressor(), yc, yc == 0),
    ],
)
def test_quasi_separation(free, penalised, target, column):
    X = pd.DataFrame(Z, columns=list("abc")).assign(flag=column * 1.0)
    with pytest.warns(g.SeparationWarning, match="by column 'flag':"):
        free.fit(X, target)
    assert penalised.fit(X, target).solution_.status == "converged"


def test_heavy_tailed_gamma():
    matches(
        g.GammaRegressor(alpha=0).fit(Z, np.exp(Z[:, 0] + 4 * e)),
        [5.341218, -1.052186, -0.906611, 2.318016],
    )


@pytest.mark.parametrize(
    "model", [g.LinearRegression(), g.Ridge(), g.Lasso(), g.LassoCV(), g.Ridge(solver="cg")]
)
def test_constant_target(model):
    assert_array_equal(coefficients(model.fit(np.arange(20.0)[:, None], np.full(20, 7))), [7, 0])


@pytest.mark.parametrize("solver", ["auto", "cg"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, sparse.csc_matrix])
def test_sparse_equals_dense(store, solver):
    X = store(np.where(abs(Z) > 0.5, Z, 0) * [1e5, 1, 1])
    matches(g.Ridge(solver=solver).fit(X, y), [2.980321, 8.793142e-6, -1.993231, 0.613785])


@pytest.mark.parametrize(("model", "target"), STREAMING)
def test_wide_indices_and_read_only_input_in_a_stream(model, target, tmp_path):
    narrow, wide = sparse.csr_array(Z), sparse.csr_array(Z)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    np.save(tmp_path / "X.npy", Z)
    target, weights = target.copy(), w + 1.0
    for array in (wide.data, wide.indices, wide.indptr, target, weights):
        array.flags.writeable = False
    for plain, X in ((narrow, wide), (Z, np.load(tmp_path / "X.npy", mmap_mode="r"))):
        expected, found = (
            clone(model).fit(V, target, sample_weight=weights).partial_fit(V, target)
            for V in (plain, X)
        )
        assert_array_equal(coefficients(found), coefficients(expected))
        assert_allclose(found.predict(X), expected.predict(plain), rtol=1e-12)


@pytest.mark.parametrize(("model", "target"), BATCH + VALIDATED)
def test_wide_indices_and_read_only_input(model, target, tmp_path):
    weights = w + 1.0
    expected = coefficients(clone(model).fit(Z, target, weights))
    wide = sparse.csr_array(Z)
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    np.save(tmp_path / "X.npy", Z)
    target = target.copy()
    target.flags.writeable = weights.flags.writeable = False
    for X in (wide, np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_allclose(
            coefficients(clone(model).fit(X, target, weights)), expected, rtol=1e-7, atol=1e-10
        )


@pytest.mark.parametrize(("model", "target"), BATCH + VALIDATED + STREAMING)
def test_the_callers_arrays_are_not_changed(model, target):
    given = T.copy(), target.astype(float), w.astype(float)
    unsorted = sparse.csr_matrix(T)[:, ::-1]
    before = unsorted.indices.copy(), unsorted.data.copy()
    for X in (given[0], unsorted):
        model.fit(X, given[1], sample_weight=given[2]).score(X, *given[1:])
    for now, then in zip(
        (*given, unsorted.indices, unsorted.data), (T, target, w, *before), strict=True
    ):
        assert_array_equal(now, then)


@pytest.mark.parametrize(("model", "target"), BATCH)
def test_weights_are_repeats(model, target):
    repeated = coefficients(clone(model).fit(Z.repeat(w, 0), target.repeat(w)))
    assert_allclose(coefficients(model.fit(Z, target, w)), repeated, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    ("model", "target"), [*VALIDATED, (g.LogisticRegressionCV(class_weight="balanced"), yb)]
)
def test_weights_are_repeats_when_folds_keep_repeats_together(model, target):
    folds = np.arange(60) % 4
    weighted = clone(model).set_params(cv=PredefinedSplit(folds)).fit(Z, target, w)
    repeated = clone(model).set_params(cv=PredefinedSplit(folds.repeat(w)))
    repeated.fit(Z.repeat(w, 0), target.repeat(w))
    assert_allclose(coefficients(weighted), coefficients(repeated), rtol=1e-7, atol=1e-10)


def test_weighted_least_squares():
    matches(g.LinearRegression().fit(Z, y, w), [3.012847, 0.896281, -1.983426, 0.723704])


@pytest.mark.parametrize("weights", [-w, np.where(w == 1, np.nan, w), 0 * w])
@pytest.mark.parametrize(("model", "target"), BATCH + VALIDATED + STREAMING)
def test_bad_weights(model, target, weights):
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(Z, target, sample_weight=weights)


def test_standardisation_stays_inside_each_fold():
    X, alphas = Z.copy(), [0.5, 0.1, 0.01]
    X[0, 1] = 60
    errors = g.LassoCV(alphas=alphas, cv=5, standardize=True).fit(X, y).mse_path_
    for fold, (train, test) in enumerate(KFold(5).split(X)):
        scaled = StandardScaler().fit(X[train]).transform(X)
        for k, alpha in enumerate(alphas):
            predicted = g.Lasso(alpha).fit(scaled[train], y[train]).predict(scaled[test])
            assert errors[k, fold] == pytest.approx(np.mean((predicted - y[test]) ** 2), rel=1e-9)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_training_fold_lacks_a_class(l1_ratio):
    model = g.LogisticRegressionCV(cv=KFold(5), l1_ratios=[l1_ratio]).fit(
        Z, np.append([2, 2], yb[2:])
    )
    assert model.predict_proba(Z).shape == (60, 3)
    assert np.isfinite(model.predict_log_proba(Z)).all()
    assert np.log(1e-5) <= model.scores_.min() <= 2 / 12 * np.log(1e-5)


@pytest.mark.parametrize("count", [2, 3])
def test_validation_clips_probabilities_at_both_ends(count):
    labels = np.tile(np.arange(count), 10)
    X = 1e4 * np.eye(count)[labels]
    labels[0] = 1  # The first fold tests one row that is certainly wrong, the second a right one.
    splits = [(np.arange(2, len(X)), [row]) for row in (0, 1)]
    scores = g.LogisticRegressionCV(Cs=[1e4], cv=splits).fit(X, labels).scores_
    assert_allclose(scores.ravel(), np.log([1e-5, 1 - 1e-5]))


def test_reordered_columns_are_not_matched_by_position():
    frame = pd.DataFrame(Z, columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        g.Ridge().fit(frame, y).predict(frame[["c", "a", "b"]])


@pytest.mark.parametrize(("model", "target"), BATCH + VALIDATED + STREAMING)
def test_nan_in_y(model, target):
    with pytest.raises(ValueError, match="y contains NaN, first in row 5"):
        model.fit(Z, np.where(np.arange(60) == 5, np.nan, target))


def test_far_tails():
    model, far = g.LogisticRegression().fit(Z, yb), [[0, -30, 0], [0, -1000, 0]]
    assert_allclose(model.predict_log_proba(far)[:, 0], -model.decision_function(far))
    assert np.isfinite(model.predict_log_proba(far)).all()


@pytest.mark.parametrize(
    "model",
    [g.SGDClassifier("log_loss", shuffle=False, max_iter=1, tol=None), g.FTRLClassifier()],
)
def test_resuming_and_label_codes(model):
    whole = clone(model).fit(Z, yb)
    for labels in (yb, 2 * yb - 1):
        half = clone(model).partial_fit(Z[:30], labels[:30], np.unique(labels))
        resumed = pickle.loads(pickle.dumps(half)).partial_fit(Z[30:], labels[30:])
        assert_array_equal(coefficients(resumed), coefficients(whole))


def test_a_stream_keeps_the_index_base_of_its_svmlight_file(tmp_path):
    (tmp_path / "train.svm").write_text("1 0:1 2:5\n0 1:2\n")
    (tmp_path / "test.svm").write_text("1 2:5\n")
    g.stream(tmp_path / "train.svm", bits=10, l1=0).save(tmp_path / "model.json")
    model = g.load(tmp_path / "model.json")
    second, third = model.predict(sparse.csr_array([[0, 5.0, 0], [0, 0, 5.0]]))
    assert model.predict(tmp_path / "test.svm")[0] == third > second


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (g.Lasso(0.05, penalty_factor=[0, 0, 0, 0, 1, 1, 1]), y),
        (g.LinearRegression(solver="cd"), y),
        (g.QuantileRegressor(alpha=0), y),
        (g.LogisticRegression(C=np.inf), yc % 3),
    ],
)
def test_raw_powers_of_the_year_fit_as_centred_ones_do(model, target):
    raw, centred = (
        np.c_[(np.arange(60.0) + start)[:, None] ** [1, 2, 3, 4], Z] for start in (1960, -30)
    )
    predict = "decision_function" if hasattr(model, "decision_function") else "predict"
    assert_allclose(*(getattr(model.fit(X, target), predict)(X) for X in (raw, centred)), atol=1e-5)


def test_a_bounded_fit_resolves_its_columns_or_says_so():
    model = g.LinearRegression(lower=[-np.inf, -1e15, 0])
    near, nearer = (np.c_[Z[:, 0], Z[:, 0] + k * Z[:, 1], -Z[:, 2]] for k in (1e-11, 1e-13))
    expected = g.LinearRegression().fit(Z[:, :2], y).predict(Z[:, :2])
    assert_allclose(model.fit(near, y).predict(near), expected, atol=1e-3)
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model.fit(nearer, y)


def test_exposure_clipped_to_nearly_zero():
    idle = (yc == 0) & (w > 0)
    model = g.PoissonRegressor(alpha=0).fit(Z, yc, offset=np.log(np.where(idle, 1e-300, 1)))
    assert_allclose(
        coefficients(model), coefficients(g.PoissonRegressor(alpha=0).fit(Z[~idle], yc[~idle]))
    )


@pytest.mark.filterwarnings("ignore::gramian.ConvergenceWarning")  # The gap asked for is rounding.
@pytest.mark.parametrize("solver", ["lbfgs", "cg", "cd", "newton"])
@pytest.mark.parametrize("model", [g.GammaRegressor(), g.TweedieRegressor(power=1.5)])
def test_a_perfect_glm_fit_whose_loss_rounds_to_zero(model, solver):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((4, 3))
        means = np.exp(X @ rng.standard_normal(3))
        fitted = clone(model).set_params(alpha=0, solver=solver, tol=1e-12).fit(X, means)
        assert_allclose(fitted.predict(X), means, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::gramian.RankWarning")
@pytest.mark.parametrize("apart", [0, 1e-6])
def test_a_warm_start_on_dependent_columns_needs_no_more_steps(apart):
    X = np.c_[Z, Z[:, 0] + apart * e]
    model = g.PoissonRegressor(alpha=0, warm_start=True)
    expected = model.fit(X, yc).predict(X)
    assert_allclose(model.fit(X, yc).predict(X), expected, rtol=1e-6)
    assert model.n_iter_ == 1
