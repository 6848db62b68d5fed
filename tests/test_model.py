"""`fit` and `Model`: families, penalties, missing values and predictions."""

import gzip
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import gramian

from support import OLS, Objective, T, Z, draw_target, shared, w, y, yb, yc

ERRORS = [0.0638931, 0.0586919, 0.0614104, 0.0620993]
FAMILIES = [
    "gaussian",
    "binomial",
    "multinomial",
    "poisson",
    "gamma",
    "tweedie",
    "huber",
    "quantile",
]


def frame(X=Z, y=y, **more):
    return pd.DataFrame(X, columns=list("abc")).assign(y=y, **more)


def estimates(model):
    return model.table()["estimate"].to_numpy()


def target(family):
    smooth = "gaussian" if family in ("huber", "quantile") else family
    return draw_target(np.random.default_rng(1), smooth, Z * [1, 0.5, 0.2])


@pytest.mark.parametrize(
    ("family", "response", "expected"),
    [
        ("gaussian", y, OLS),
        ("huber", y, [3.013257, 0.904700, -1.991565, 0.667496]),
        ("quantile", y, [2.980842, 0.928642, -1.960204, 0.661073]),
        ("binomial", yb, [0.057396, 1.565578, -2.237669, 0.463761]),
        ("poisson", yc, [1.018978, 0.204525, -0.457206, 0.143346]),
    ],
)
def test_each_family_reaches_its_optimum_in_any_units(family, response, expected):
    plain, stamped = (gramian.fit("y ~ .", frame(X, response), family) for X in (Z, T))
    assert_allclose(estimates(plain), expected, atol=2e-6)
    for column in ("estimate", "std_error"):
        assert_allclose(
            stamped.table()[column][1:] * np.array([1e7, 1, 1]),
            plain.table()[column][1:],
            rtol=1e-5,
        )


@pytest.mark.parametrize(("unit", "origin"), [(1e16, 1.7e18), (1, 1.7e9)])
def test_timestamps_cost_no_digits(unit, origin):
    d = frame(Z * [unit, 1, 1] + [origin, 0, 0])
    model, moved = gramian.fit("y ~ .", d), d.assign(a=d.a - origin)
    assert_allclose(estimates(model)[1:] * [unit, 1, 1], OLS[1:], rtol=1e-5)
    assert_allclose(model.table()["std_error"].to_numpy()[1:] * [unit, 1, 1], ERRORS[1:], rtol=1e-5)
    assert_allclose(model.predict(d), gramian.fit("y ~ .", moved).predict(moved), atol=1e-6)


def test_every_kind_of_table_gives_one_fit(tmp_path):
    d = frame(g=np.tile(["u", "v", "w"], 20))
    d.to_csv(tmp_path / "d.csv.gz", index=False)
    d[:25].to_parquet(tmp_path / "1.parquet")
    d[25:].to_parquet(tmp_path / "2.parquet")
    tables = [
        pl.from_pandas(d),
        pa.table(d),
        d.to_dict("list"),
        d[::-1],
        d.astype({"g": "category"}),
    ]
    expected = estimates(gramian.fit("y ~ .", d))
    for data in (*tables, tmp_path / "d.csv.gz", str(tmp_path / "*.parquet")):
        assert_allclose(estimates(gramian.fit("y ~ .", data)), expected, rtol=1e-11)


@pytest.mark.parametrize("extra", [Z[:, 0], np.full(60, 0.1), np.full(60, "same")])
def test_an_aliased_column_is_named_and_has_no_estimate(extra):
    with pytest.warns(gramian.RankWarning, match="'d(same)?'"):
        model = gramian.fit("y ~ .", frame(d=extra))
    assert_allclose(estimates(model), [*OLS, np.nan], rtol=1e-5)
    assert_allclose(model.table()["std_error"].to_numpy(), [*ERRORS, np.nan], rtol=1e-5)
    assert model.statistics["df_residual"] == 56
    assert len(model.diagnostics().aliased) == 1
    assert_allclose(model.predict(frame(d=extra)), OLS[0] + Z @ OLS[1:], atol=1e-5)


@pytest.mark.parametrize(
    ("family", "response", "flag"),
    [("binomial", yb, (yb.cumsum() <= 4) * yb), ("poisson", yc, (yc == 0) * 1)],
)
def test_separation_is_named_and_gets_no_p_value(family, response, flag):
    d = frame(y=response, flag=flag)
    with pytest.warns(gramian.SeparationWarning, match="'flag'"):
        model = gramian.fit("y ~ .", d, family)
    assert model.table()["p_value"].is_null().to_list() == [False] * 4 + [True]
    assert abs(estimates(gramian.fit("y ~ .", d, family, alpha=0.01, l1_ratio=0))).max() < 10


def test_firth_solves_its_modified_score_equations():
    d = frame(y=yb, flag=(yb.cumsum() <= 4) * yb)
    p = gramian.fit("y ~ .", d, "binomial", firth=True).predict(d)
    X = sm.add_constant(d.drop(columns="y").to_numpy())
    leverage = (np.linalg.qr(X * np.sqrt(p * (1 - p))[:, None])[0] ** 2).sum(axis=1)
    assert_allclose(X.T @ (yb - p + leverage * (0.5 - p)), 0, atol=1e-7)


@pytest.mark.parametrize("weights", ["w", w])
def test_rows_of_zero_weight_are_not_observations(weights):
    model = gramian.fit("y ~ a + b + c", frame(w=w), weights=weights)
    assert model.statistics["df_residual"] == 43
    assert np.isfinite(model.statistics["log_likelihood"])
    assert_allclose(model.table()["std_error"], [0.0679585, 0.0599203, 0.0587419, 0.0683145], 1e-5)
    assert_array_equal(model.diagnostics().rows["row"], np.flatnonzero(w))


def test_dot_leaves_out_weights_and_offsets():
    model = gramian.fit("y ~ . + offset(c)", frame(w=w), weights="w")
    assert model.table()["term"].to_list() == ["(Intercept)", "a", "b"]


@pytest.mark.parametrize("bad", [np.append(-1, w[1:]), np.append(np.nan, w[1:]), 0 * w])
def test_bad_weights_are_refused(bad):
    for weights in ("w", bad):
        with pytest.raises(ValueError, match="weights"):
            gramian.fit("y ~ a", frame(w=bad), weights=weights)


def test_a_robust_covariance_is_what_its_name_says():
    model = gramian.fit("y ~ .", frame(y=yc), "poisson")
    found = [model.table(se)["std_error"][0] for se in ("HC0", "HC1", "HC3")]
    assert_allclose(found, [0.081870, 0.084743, 0.087864], rtol=1e-5)
    assert_allclose(np.sqrt(model.covariance("HC3")[0, 0]), found[2])
    with pytest.raises(ValueError, match="HC4"):
        model.table("HC4")


def test_an_undefined_covariance_says_so():
    model = gramian.fit("y ~ . - one", frame(first=np.arange(60) == 0, one=1))
    with pytest.warns(UserWarning, match="firstTRUE"):
        errors = model.table("HC3")["std_error"]
    assert_allclose(errors, [0.068290, 0.042958, 0.053169, 0.064340, np.nan], rtol=1e-4)
    with pytest.raises(ValueError, match="one group"):
        model.table(cluster="one")


def test_clusters_follow_the_rows_that_were_kept():
    d = frame(g=pd.Categorical(np.arange(60) // 6), w=w)
    expected = gramian.fit("y ~ a", d[w > 0], weights="w").table(cluster="g")["std_error"]
    for cluster in ("g", np.arange(60) // 6):
        found = gramian.fit("y ~ a", d, weights="w").table(cluster=cluster)["std_error"]
        assert_allclose(found, expected)


def test_ratios_and_the_positive_class():
    model = gramian.fit("y ~ .", frame(y=np.where(yb, "yes", "no")), "binomial")
    assert model.classes == ["no", "yes"]
    assert "yes" in str(model.summary())
    assert_allclose(model.table(exponentiate=True)["estimate"], np.exp(estimates(model)))
    for labels in (yb, 2 * yb - 1, yb == 1, yb * 1.0):
        assert_array_equal(
            estimates(gramian.fit("y ~ .", frame(y=labels), "binomial")), estimates(model)
        )


def test_keep_rate_moves_only_the_intercept():
    d = frame(y=yb)
    plain, kept = (gramian.fit("y ~ .", d, "binomial", keep_rate=rate) for rate in (1, 0.1))
    assert_allclose(estimates(kept) - estimates(plain), [np.log(0.1), 0, 0, 0])
    assert_allclose(special.logit(kept.predict(d)), special.logit(plain.predict(d)) + np.log(0.1))
    assert_allclose(kept.table("HC0")["std_error"], plain.table("HC0")["std_error"])


def test_nested_models_are_compared_and_others_refused():
    d = frame(w=w + 1)
    small, large = (gramian.fit(formula, d) for formula in ("y ~ a", "y ~ poly(a, 2) + c"))
    X = np.column_stack([np.ones(60), d.a, d.a**2, d.c])
    expected = sm.OLS(y, X).fit().compare_f_test(sm.OLS(y, X[:, :2]).fit())
    test = small.compare(large)
    assert_allclose([test.statistic, test.p_value, test.df], expected)
    assert large.compare(small) == test
    for other, message in [
        (gramian.fit("y ~ b + c", d), "nested"),
        (gramian.fit("y ~ a + b", d[1:]), "rows"),
        (gramian.fit("y ~ a + b", d.assign(y=y[::-1])), "rows"),
        (gramian.fit("I(y/2) ~ a + b", d), "responses"),
    ]:
        with pytest.raises(ValueError, match=message):
            small.compare(other)


@pytest.mark.parametrize("family", FAMILIES[:6])
@pytest.mark.parametrize("ratio", [1, 0.5])
def test_a_penalty_is_on_standardised_columns_and_goes_by_name(family, ratio):
    X, response = Z * [100, 1, 0.01], target(family)
    bounds = {} if family == "multinomial" else {"upper": {"a": 0.001}}
    options = {"alpha": 0.02, "l1_ratio": ratio, "penalty_factor": {"b": 3}, **bounds}
    model = gramian.fit("y ~ .", frame(X, response), family, **options)
    path = gramian.path(
        X,
        response,
        family,
        ratio,
        [0.02],
        penalty_factor=[1, 3, 1],
        tol=1e-12,
        upper=[0.001, np.inf, np.inf] if bounds else None,
    )
    assert_allclose(model.predict(frame(X)), path.predict(X)[:, 0], rtol=1e-4)
    assert model.table()["p_value"].null_count() == len(model.table())
    if bounds:
        strength, spread = 0.02 * np.array([1, 3, 1]), X.std(axis=0)
        l1, l2 = strength * ratio * spread, strength * (1 - ratio) * spread**2
        objective = Objective(family, X, response, l1, l2, upper=np.array([0.001, np.inf, np.inf]))
        assert objective.gap(estimates(model)[0], estimates(model)[1:]) < 1e-9


def test_a_term_is_found_however_it_is_spelt():
    d = frame(g=np.arange(60) % 3)
    options = {
        "alpha": 0.01,
        "penalty_factor": {"b : a": 1e6, "g": 1e6, "C(g)2": 0, "I(c**2)": 1e6},
    }
    found = gramian.fit("y ~ a*b + C(g) + I(c^2)", d, **options).table()
    assert found.filter(estimate=0)["term"].to_list() == ["C(g)1", "I(c^2)", "a:b"]


def test_a_bound_that_binds_leaves_no_p_value():
    model = gramian.fit("y ~ .", frame(), lower={"b": 0})
    assert_allclose(np.delete(estimates(model), 2), estimates(gramian.fit("y ~ a + c", frame())))
    assert model.table().row(2)[1:5] == (0, None, None, None)


def test_ridge_has_intervals_but_no_tests():
    found = gramian.fit("y ~ .", frame(), alpha=1e-9, l1_ratio=0).table()
    assert_allclose(found["std_error"], ERRORS, rtol=1e-5)
    assert found["p_value"].null_count() == 4


def test_cross_validation_standardises_each_training_set_alone():
    X = Z[:20] * [1, 10, 1]
    X[0, 2] = 60
    model = gramian.fit("y ~ .", frame(X, y[:20]), alpha="cv", cv=20)
    curve, errors = model.record.curve, []
    for row in range(20):
        path = gramian.path(np.delete(X, row, 0), np.delete(y[:20], row), alphas=curve.alphas)
        errors.append((path.predict(X[[row]])[0] - y[row]) ** 2)
    assert_allclose(curve.mean, np.mean(errors, axis=0), rtol=1e-5)
    assert model.alpha == curve.alphas[np.argmin(curve.mean)]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_chosen_penalty_ignores_row_order_and_units(family):
    d = frame(y=target(family))
    least, simple = (gramian.fit("y ~ .", d, family, alpha=rule, cv=3) for rule in ("cv", "1se"))
    other = gramian.fit("y ~ .", frame(T, d.y)[::-1], family, alpha="cv", cv=3)
    assert 0 < least.alpha <= simple.alpha
    assert_allclose(other.record.curve.mean, least.record.curve.mean, rtol=1e-3)
    assert_allclose(
        estimates(least), estimates(gramian.fit("y ~ .", d, family, alpha=least.alpha)), atol=1e-5
    )
    top = gramian.fit("y ~ .", d, family, alpha=least.record.curve.alphas[0] * 1.2).table()
    assert abs(top.remove(term="(Intercept)")["estimate"]).max() < 1e-8


def holed():
    d = frame(g=np.tile(["u", "v", "v"], 20))
    d.loc[[1, 2], "a"], d.loc[[2, 3], "g"], d.loc[5, "y"] = np.nan, None, np.nan
    return d


def test_incomplete_rows_are_left_out_and_counted():
    d = holed()
    d.loc[1, "g"] = "only here"
    with pytest.warns(UserWarning, match="4 of 60 rows.*2 in 'a', 2 in 'g', 1 in 'y'"):
        model = gramian.fit("y ~ .", d)
    assert_array_equal(estimates(model), estimates(gramian.fit("y ~ .", d.dropna())))
    assert model.summary().dropped == {"y": 1, "a": 2, "g": 2}
    assert np.flatnonzero(np.isnan(model.predict(d))).tolist() == [1, 2, 3]
    assert model.predict(d, "prediction")["low"].is_nan().arg_true().to_list() == [1, 2, 3]
    with pytest.raises(ValueError, match=r"row 1 .*1 in 'y'"):
        gramian.fit("y ~ .", d, missing="error")


def test_imputed_values_are_learned_once():
    d, formula = holed(), "y ~ poly(a, 2)*g + b"
    with pytest.warns(UserWarning, match="1 of 60 rows.*1 in 'y'"):
        model = gramian.fit(formula, d, missing="impute")
    filled = d.fillna({"a": d.a.drop(5).mean(), "g": "v"})
    assert model.summary().imputed == {"a": 2, "g": 2}
    assert_allclose(model.predict(d), gramian.fit(formula, filled.dropna()).predict(filled))
    assert_allclose(model.predict({"a": [None], "g": [None], "b": [d.b[2]]}), model.predict(d)[2])


def test_prediction_goes_by_name_and_by_level(tmp_path):
    d = frame(g=pd.Categorical(np.tile(["07", "1", "x"], 20)))
    model = gramian.fit("y ~ .", d)
    expected = model.predict(d)
    assert_array_equal(model.predict(d[["g", "c", "a", "b"]]), expected)
    assert_array_equal(
        model.predict(d.assign(g=d.g.cat.reorder_categories(["x", "1", "07"]))), expected
    )
    d[:1].to_csv(tmp_path / "one.csv", index=False)
    assert_allclose(model.predict(tmp_path / "one.csv"), expected[:1])
    assert model.predict(d[:0]).shape == (0,)
    with pytest.raises(ValueError, match="'g' has the level 'new'"):
        model.predict(d.assign(g="new"))
    with pytest.raises(ValueError, match="no column 'b'"):
        model.predict(d.drop(columns="b"))


@pytest.mark.filterwarnings("ignore:.*under a tenth")  # There are very few clusters.
def test_codes_and_classes_that_look_like_numbers(tmp_path):
    d = frame(y=np.tile(["1", "2", "10", "3+"], 15), zip=np.tile(["02134", "900", "10001"], 20))
    d.to_csv(tmp_path / "d.csv", index=False)
    model = gramian.fit("y ~ a + C(zip)", tmp_path / "d.csv", "multinomial")
    assert model.classes == ["1", "10", "2", "3+"]
    for data in (d, d.astype({"zip": int}), tmp_path / "d.csv"):
        assert_allclose(
            model.predict(data), gramian.fit(model.formula, d, "multinomial").predict(d)
        )
    assert pickle.loads(pickle.dumps(model)).table(cluster="zip").equals(model.table(cluster="zip"))


def test_changing_the_data_afterwards_changes_nothing():
    columns = {"y": y.copy(), "a": Z[:, 0].copy(), "b": Z[:, 1].copy(), "w": w + 1.0}
    first, second = (gramian.fit("y ~ a + offset(b)", columns, weights="w") for _ in range(2))
    expected = first.table("HC3")
    for values in columns.values():
        values[:] = 1
    assert second.table("HC3").equals(expected)


def test_rows_outside_a_domain_get_nan_and_no_exposure_gets_zero():
    model = gramian.fit("y ~ log(a) + offset(log(b))", frame(abs(Z), yc), "poisson")
    found = model.predict({"a": [-0.1, 0, 1, 1, 1], "b": [1, 1, 0, 1, 100]})
    assert_allclose(found, np.array([np.nan, np.nan, 0, 1, 100]) * np.exp(estimates(model)[0]))


def test_far_rows_get_a_warning_and_a_finite_prediction():
    model = gramian.fit("y ~ .", frame(y=yb), "binomial")
    with pytest.warns(UserWarning, match="far outside.*2 in 'b'"):
        found = model.predict({"a": [0, 0], "b": [30, -1000], "c": [0, 0]})
    assert_allclose(found, [np.exp(estimates(model) @ [1, 0, 30, 0]), 1])


def test_an_svmlight_index_means_the_same_column_in_every_file(tmp_path):
    (tmp_path / "train.svm.gz").write_bytes(gzip.compress(b"1 0:1 2:5\n0 1:2\n"))
    (tmp_path / "test.svm").write_text("1 2:5\n0 1:2 9:4\n")
    model = gramian.fit("y ~ .", tmp_path / "train.svm.gz", "binomial", alpha=0.1, l1_ratio=0)
    assert model.table()["term"].to_list() == ["(Intercept)", "x0", "x1", "x2"]
    model.save(tmp_path / "m.json")
    expected = special.expit([[1, 0, 0, 5], [1, 0, 2, 0]] @ estimates(model))
    assert_allclose(gramian.load(tmp_path / "m.json").predict(tmp_path / "test.svm"), expected)
    with pytest.raises(ValueError, match="no column names"):
        gramian.fit("y ~ x1", tmp_path / "test.svm")


def test_a_wide_sparse_file_gives_the_fit_of_its_matrix():
    from sklearn.datasets import load_svmlight_file

    path = shared("sparse/sms_spam.svm.gz")
    X, labels = load_svmlight_file(path)
    model = gramian.fit("y ~ .", path, "binomial", alpha=0.01)
    expected = gramian.path(X, labels, "binomial", alphas=[0.01], tol=1e-10).predict(X)[:, 0]
    assert_allclose(model.predict(path), expected, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_a_report_and_survives_pickling(family, tmp_path):
    d = frame(y=target(family))
    model = gramian.fit("y ~ .", d, family, alpha=0.01 if family in FAMILIES[::2] else None)
    model.report(tmp_path / "report.html")
    assert "(Intercept)" in (tmp_path / "report.html").read_text()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(d), model.predict(d))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"family": "normal"}, "'gaussian' or"),
        ("y ~ a", {"alpha": -1}, "alpha"),
        ("y ~ a", {"alpha": "cv", "cv": 61}, "cv=61"),
        ("y ~ 1", {"alpha": "cv"}, "No term is penalised"),
        ("y ~ a", {"missing": "zero"}, "'impute'"),
        ("y ~ a", {"firth": True}, "binomial"),
        ("y ~ a", {"quantile": 0.9}, "family='quantile'"),
        ("y ~ a", {"penalty_factor": {"a": 2}}, "Give alpha"),
        ("y ~ a", {"lower": {"aa": 0}}, "Did you mean 'a'"),
        ("y ~ a", {"lower": [0]}, "by term name"),
        ("y ~ a", {"lower": {"a": 1}, "upper": 0}, "bound of 'a'"),
        ("g ~ a", {}, "family='binomial'"),
        ("y ~ empty", {}, "'empty' has no values"),
        ("y ~ huge", {}, "huge is not finite.*row 59"),
        ("b ~ a", {"family": "poisson", "weights": "w"}, "response, b,.*row 1 "),
        ("g ~ a + offset(b)", {"family": "multinomial"}, "offset"),
        ("g ~ 0 + a", {"family": "binomial", "keep_rate": 0.5}, "intercept"),
    ],
)
def test_bad_options_and_data_are_explained(formula, options, message):
    more = {"empty": np.nan, "huge": np.append(y[1:], np.inf), "w": np.arange(60), "b": -1.0}
    with pytest.raises(ValueError, match=message):
        gramian.fit(formula, frame(g=np.tile(["u", "v"], 30), **more), **options)


def test_a_plain_fit_loads_no_heavy_library():
    code = (
        "import sys, gramian; "
        "str(gramian.fit('y ~ x', {'y': [1, 3, 2, 5], 'x': [1, 2, 3, 4]}).summary()); "
        "print({'sklearn', 'matplotlib', 'scipy.stats', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
