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
from sklearn.model_selection import GridSearchCV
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
