"""Bad input, data frames, and scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian as g

from support import Z, coefficients, w, y, yb, yc

ZONES = np.array(["north", "east", "south", "west"])[w]
COLUMNS = {"a": Z[:, 0], "zone": ZONES.tolist(), "b": Z[:, 1]}
ONE_HOT = np.c_[Z[:, 0], ZONES[:, None] == np.unique(ZONES), Z[:, 1]]
FRAMES = {
    "pandas text": pd.DataFrame(COLUMNS),
    "pandas category": pd.DataFrame(COLUMNS).astype({"zone": "category"}),
    "polars text": pl.DataFrame(COLUMNS),
    "polars category": pl.DataFrame(COLUMNS).cast({"zone": pl.Categorical}),
    "polars enum": pl.DataFrame(COLUMNS).cast(
        {"zone": pl.Enum(["east", "unused", "north", "south", "west"])}
    ),
    "arrow": pa.table(COLUMNS),
}


@pytest.mark.parametrize(
    "model",
    [
        g.LinearRegression(),
        g.Ridge(solver="cg"),
        g.Lasso(),
        g.LogisticRegression(),
        g.LogisticRegression(l1_ratio=1),
        g.RidgeCV(),
    ],
)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 3), (20, 900), (40_000, 3)])
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_located(model, store, shape, bad, word):
    X = np.random.default_rng(0).standard_normal(shape)
    X[17, 2] = bad
    for weights in (None, np.arange(len(X)) != 17):
        with pytest.raises(ValueError, match=f"X contains {word}, first in row 17, column 2"):
            model.fit(store(X), np.arange(len(X)) % 2, weights)


def test_prediction_refuses_nan_even_beside_a_zero_coefficient():
    with pytest.raises(ValueError, match="row 1, column 2"):
        g.Lasso(100).fit(Z, y).predict(np.array([[0, 0, 0], [0, 0, np.nan]]))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (g.Ridge(), (Z[:0], y[:0]), "0 sample"),
        (g.Ridge(), (Z, y[:50]), "X has 60 rows, but y has shape"),
        (g.Ridge(), (Z, y, w[:50]), "sample_weight has shape"),
        (g.Ridge(), (Z, y, None, y[:50]), "offset has shape"),
        (g.Ridge(), (Z, ZONES), "y must hold real numbers"),
        (g.Ridge(), (np.ma.masked_less(Z, -2), y), "masked"),
        (g.LinearRegression(), (Z * 1e200, y), "too large or too small"),
        (g.LinearRegression(), (Z * 1e-200, y), "too large or too small"),
        (g.LinearRegression(), (Z, y * 1e200), "Change units"),
        (g.Ridge(-1), (Z, y), "'alpha' parameter"),
        (g.Lasso(np.nan), (Z, y), "'alpha' parameter"),
        (g.Ridge([1, 2]), (Z, y), "one for each target"),
        (g.ElasticNet(l1_ratio=2), (Z, y), "'l1_ratio' parameter"),
        (g.Lasso(solver="magic"), (Z, y), "'solver' parameter"),
        (g.Lasso(n_jobs=0), (Z, y), "'n_jobs' parameter"),
        (g.Lasso(penalty_factor=[1, 1]), (Z, y), "penalty_factor must be one number"),
        (g.Lasso(penalty_factor=[1, -1, 1]), (Z, y), "penalty_factor must be finite"),
        (g.Lasso(lower=[0, 2, 0], upper=1), (Z, y), "column 1 lies between"),
        (g.LogisticRegression(C=0), (Z, yb), "'C' parameter"),
        (g.LogisticRegression(), (Z, 0 * yb), "only one class"),
        (g.LogisticRegression(), (Z, yb, yb), "only one class"),
        (g.LogisticRegression(), (Z, y), "continuous"),
        (g.LogisticRegression(), (Z, ["a", None] * 30), "missing labels"),
        (g.LogisticRegression(class_weight={0: -1}), (Z, yb), "class_weight"),
        (g.LogisticRegression(solver="qr"), (Z, yb), "only least squares"),
        (g.PoissonRegressor(), (Z, yc - 1), r"y >= 0, but row \d+"),
        (g.GammaRegressor(), (Z, yc), "y > 0"),
        (g.TweedieRegressor(power=0.5), (Z, yc), "'power' parameter"),
        (g.TweedieRegressor(power=1, link="identity"), (Z, yc), "link='log'"),
        (g.Ridge(), (pl.DataFrame({"day": w}).cast(pl.Date), y), "'day' of X has type Date"),
        (g.Ridge(penalty_factor=pd.Series(1, list("cab"))), (Z, y), "by position"),
        (g.RidgeCV(lower=0), (Z, y), "needs folds"),
        (g.Ridge(), (pd.DataFrame({"x": [*map(str, range(59)), "n/a"]}), y), "row 59 is 'n/a'"),
        (g.Ridge(), (pd.DataFrame({"x": ["a", None] * 30}), y), "'x' has a missing value"),
    ],
)
def test_bad_input_is_named(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)


def test_a_failed_fit_leaves_the_last_one_whole():
    model = g.LogisticRegression().fit(Z, yb)
    before = model.predict(Z)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(Z[:, :2] * np.nan, ZONES)
    assert_array_equal(model.predict(Z), before)


@pytest.mark.parametrize("library", [pd, pl])
def test_feature_names(library):
    model = g.Lasso(0.1).fit(
        library.DataFrame(dict(zip("abc", Z.T, strict=True))), library.Series(y)
    )
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_allclose(model.coef_, g.Lasso(0.1).fit(Z, y).coef_)


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize(
    "model",
    [g.Ridge(), g.LassoCV(), g.PoissonRegressor(alpha=0.01), g.LogisticRegression(l1_ratio=0.5)],
)
def test_categories_act_as_one_hot_columns(name, model):
    expected, model = clone(model).fit(ONE_HOT, yc % 3), clone(model).fit(FRAMES[name], yc % 3)
    assert model.coef_names_.tolist() == [
        "a",
        "zone[east]",
        "zone[north]",
        "zone[south]",
        "zone[west]",
        "b",
    ]
    assert_allclose(coefficients(model), coefficients(expected), atol=1e-8)
    for frame in FRAMES.values():
        assert_allclose(model.predict(frame), expected.predict(ONE_HOT), atol=1e-8)


def test_an_unpenalised_category_has_a_baseline():
    model = g.LinearRegression().fit(FRAMES["pandas category"], y)
    assert_allclose(
        model.coef_, np.insert(g.LinearRegression().fit(np.delete(ONE_HOT, 1, 1), y).coef_, 1, 0)
    )


def test_levels_are_matched_by_value():
    frame = FRAMES["pandas category"]
    model = g.Ridge(penalty_factor=[0, 2, 1]).fit(frame, y)
    reordered = frame.assign(
        zone=frame["zone"].cat.reorder_categories(["west", "south", "north", "east"])
    )
    assert_array_equal(model.predict(reordered), model.predict(frame))
    assert_allclose(model.predict(FRAMES["pandas text"][7:8]), model.predict(frame)[7:8])
    unseen = frame.assign(zone="moon")
    with pytest.raises(ValueError, match="'zone' has the level 'moon'"):
        model.predict(unseen)
    assert_allclose(
        model.set_params(handle_unknown="ignore").predict(unseen),
        model.intercept_ + Z[:, :2] @ model.coef_[[0, -1]],
    )


def test_pipeline_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), g.Lasso())
    search = GridSearchCV(pipeline, {"lasso__alpha": [10, 0.01]}).fit(Z, y)
    assert search.best_params_ == {"lasso__alpha": 0.01}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(Z), search.predict(Z))


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.parametrize("absent", [0, 2])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_class_of_no_weight_has_probability_zero(C, count, absent, store):
    labels, offset = yc % count, np.random.default_rng(0).random((60, count))
    kept, others = labels != absent, np.arange(count) != absent
    fewer = offset[:, others] if count > 3 else np.diff(offset[:, others])[:, 0]
    expected = g.LogisticRegression(C=C).fit(Z[kept], labels[kept], offset=fewer[kept])
    model = g.LogisticRegression(C=C, warm_start=True).fit(store(Z), labels, kept, offset)
    found = model.predict_proba(store(Z), offset)
    assert model.classes_.tolist() == list(range(count))
    assert not found[:, absent].any()
    assert_allclose(found[:, others], expected.predict_proba(Z, fewer), rtol=1e-6)
    assert_array_equal(model.predict(Z), expected.predict(Z))
    assert_allclose(
        g.infer(model, Z, labels, kept, offset)["std_error"],
        g.infer(expected, Z[kept], labels[kept], offset=fewer[kept])["std_error"],
    )
    assert model.fit(Z, labels).predict_proba(Z).all()


@pytest.mark.parametrize("scoring", ["neg_log_loss", "neg_brier_score"])
def test_validation_leaves_out_a_class_of_no_weight(scoring):
    model = g.LogisticRegressionCV(Cs=3, scoring=scoring, class_weight={1: 0}).fit(Z, yc % 4)
    direct = g.LogisticRegression(C=model.C_).fit(Z[yc % 4 != 1], yc[yc % 4 != 1] % 4)
    assert_allclose(model.predict_proba(Z), np.insert(direct.predict_proba(Z), 1, 0, 1), 1e-6)
    assert model.coefs_paths_.shape == (5, 1, 3, 4, 4)


@pytest.mark.parametrize("model", [g.RidgeCV(), g.RidgeCV(cv=3), g.LogisticRegressionCV(Cs=3)])
@pytest.mark.parametrize("wrap", [False, True])
def test_a_scorer_need_not_take_weights(model, wrap):
    def metric(truth, predicted):
        return -np.abs(truth - predicted).mean()

    scoring = make_scorer(metric) if wrap else lambda fit, X, y: metric(y, fit.predict(X))
    model = clone(model).set_params(scoring=scoring)
    expected = coefficients(model.fit(Z, yb))
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        assert_allclose(coefficients(model.fit(Z, yb, np.ones(60))), expected)


def test_folds_of_one_row_are_scored_by_their_squared_error():
    alphas = np.logspace(-2, 2, 9)
    folds, closed = (g.RidgeCV(alphas, cv=cv).fit(Z, y) for cv in (LeaveOneOut(), None))
    assert folds.alpha_ == closed.alpha_
    assert folds.best_score_ == pytest.approx(closed.best_score_)


def test_a_subclass_may_override_the_decision_function_as_in_scikit_learn():
    class Contrary(g.LogisticRegression):
        def decision_function(self, X):
            return -super().decision_function(X)

    plain, contrary = g.LogisticRegression().fit(Z, yb), Contrary().fit(Z, yb)
    assert_array_equal(contrary.predict(Z), 1 - plain.predict(Z))
    assert_allclose(contrary.predict_proba(Z), plain.predict_proba(Z)[:, ::-1])


@pytest.mark.parametrize(("ratios", "axis"), [(None, (1,)), ((0.2, 0.8), (2,))])
def test_legacy_attributes_put_penalties_before_ratios(ratios, axis):
    given = {"l1_ratios": ratios} if ratios else {}
    model = g.LogisticRegressionCV(Cs=3, use_legacy_attributes=True, **given).fit(Z, yb)
    assert model.coefs_paths_[1].shape == (5, 3, *axis, 4)
    assert model.scores_[1].shape == model.n_iter_[0].shape == (5, 3, *axis)


def test_codes_with_leading_zeros_are_levels():
    frame = pd.DataFrame({"zip": np.tile(["01234", "02139", "90210"], 20)})
    assert len(g.Ridge().fit(frame, y).coef_) == 3


def test_a_level_may_be_text_in_one_frame_and_a_number_in_the_next():
    codes = np.tile([1, 2, 3], 20)
    frame = pd.DataFrame({"plan": pd.Categorical(codes.astype(str))})
    model = g.Ridge(handle_unknown="ignore").fit(frame, y)
    for same in (codes, codes * 1.0):
        assert np.array_equal(model.predict(pd.DataFrame({"plan": same})), model.predict(frame))


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_model_of_categories_refuses_a_plain_matrix(store):
    frame = pd.DataFrame({0: Z[:, 0], 1: pd.Categorical(["a"] * len(Z))})
    with pytest.raises(ValueError, match="data frame with categories"):
        g.Ridge().fit(frame, y).predict(store(np.ones((2, 2))))
