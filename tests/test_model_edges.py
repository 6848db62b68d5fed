"""Models at their edges: odd levels, rows that no data decides, and options that do not combine."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian
from gramian import cli, errors
from gramian.losses import Loss

from support import Z, w, y

N = 300
rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "x": rng.normal(size=N),
        "z": rng.normal(size=N),
        "g": rng.choice(list("abcde"), N),
        "h": rng.choice(list("uvw"), N),
        "bad": rng.integers(2, size=N),
    }
).assign(y=lambda d: d.x + rng.normal(size=N))
STREAMING = pytest.mark.parametrize("streaming", [False, True])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("data.csv", index=False)


def reloaded(model):
    model.save("m.json")
    return gramian.load("m.json")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("g ~ x", {"family": "multinomial", "upper": {"x": 0}}, "contrasts"),
        ("g ~ x", {"family": "multinomial", "lower": 0}, "contrasts"),
        ("y ~ x", {"l1_ratio": 0}, "l1_ratio .* Give alpha"),
        ("y ~ x + z", {"alpha": 0.1, "penalty_factor": np.ones(2)}, "dict by term name"),
    ],
)
def test_options_that_cannot_work_are_refused(formula, options, message):
    with pytest.raises(ValueError, match=message):
        gramian.fit(formula, DATA, **options)


@pytest.mark.parametrize("errors", [{"cluster": "g"}, {"lags": 2}])
def test_classical_errors_are_not_clustered_or_lagged(errors):
    with pytest.raises(ValueError, match="'classical' is not offered with"):
        gramian.fit("y ~ x", DATA).table("classical", **errors)


@STREAMING
@pytest.mark.parametrize(
    "levels",
    [("1.1", "1.10", "1.2"), ("001", "01", "1"), ("1", "12e999", "2"), ("1,1", "1,10", "1,2")],
)
def test_levels_that_would_merge_as_numbers_stay_text(levels, streaming):
    data = DATA.assign(v=np.tile(levels, N // 3))
    data.to_csv("v.csv", index=False, sep=";", decimal=",")
    for given in ("v.csv", data):
        model = reloaded(gramian.fit("y ~ 0 + C(v)", given, streaming=streaming))
        assert list(model.table()["term"]) == [f"C(v){level}" for level in levels]
        assert_allclose(model.predict(given), data.groupby("v").y.transform("mean"))
        assert gramian.fit("v ~ x", given, "multinomial", streaming=streaming).classes == [*levels]


@STREAMING
def test_a_saved_pandas_index_is_no_predictor(streaming):
    data = DATA[["x", "y"]].sort_values("y")
    data.to_parquet("d.parquet")
    for given in ("d.parquet", pa.Table.from_pandas(data)):
        table = gramian.fit("y ~ .", given, streaming=streaming).table()
        assert_allclose(table["estimate"], np.polyfit(data.x, data.y, 1)[::-1])


@STREAMING
@pytest.mark.parametrize("empty", [("a", "u"), ("a", "w"), ("c", "v")])
@pytest.mark.parametrize(
    ("formula", "family"),
    [("y ~ x + g*h", "gaussian"), ("bad ~ g*h", "poisson"), ("y ~ 0 + x:g:h", "gaussian")],
)
def test_an_empty_cell_has_no_interval(formula, family, empty, streaming):
    absent = (DATA.g == empty[0]) & (DATA.h == empty[1])
    with pytest.warns(errors.RankWarning):
        model = reloaded(gramian.fit(formula, DATA[~absent], family, streaming=streaming))
    model.predict(DATA[~absent])
    with pytest.warns(errors.RankWarning, match=f"cannot estimate {absent.sum()} row"):
        found = model.predict(DATA, "confidence")
    assert_array_equal(found["low"].is_nan(), absent)
    assert_array_equal(found["prediction"].is_nan(), absent)


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-9, 0), (1e6, 1e12)])
def test_a_row_off_a_numeric_relation_has_no_interval(scale, origin):
    data = DATA.assign(x=DATA.x * scale + origin, z=DATA.z * scale, s=lambda d: d.x + 2 * d.z)
    with pytest.warns(errors.RankWarning):
        model = gramian.fit("y ~ x + z + s", data)
    expected = gramian.fit("y ~ x + z", data).predict(data, "prediction")
    assert_allclose(model.predict(data, "prediction"), expected, atol=1e-8)
    with pytest.warns(errors.RankWarning, match="cannot estimate"):
        found = model.predict(data.assign(s=data.s + scale / 100), "prediction")
    assert found["low"].is_nan().all()


@pytest.mark.parametrize("level", ["a", "c"])
def test_separation_costs_only_its_own_rows_their_intervals(level):
    certain = DATA.g == level
    data = DATA.assign(bad=DATA.bad * ~certain)
    with pytest.warns(errors.SeparationWarning):
        found = gramian.fit("bad ~ x + g", data, "binomial").predict(data, "confidence")
    rest = gramian.fit("bad ~ x + g", data[~certain], "binomial")
    assert_array_equal(found["low"].is_nan(), certain)
    expected = rest.predict(data[~certain], "confidence")
    assert_allclose(found.filter(~certain.to_numpy()), expected, rtol=1e-5)


@STREAMING
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("h", "multinomial")])
def test_a_file_is_about_the_means_and_not_a_row(response, family, streaming):
    data = DATA[:101].assign(a=np.arange(1, 102.0) ** 1.5, b=np.log(np.arange(1, 102.0)))
    model = gramian.fit(f"{response} ~ a + b", data, family, streaming=streaming)
    loaded = reloaded(model)
    assert_allclose(loaded.inference.shift, data[["a", "b"]].mean())
    assert_array_equal(loaded.predict(data), model.predict(data))
    assert_allclose(loaded.inference.loadings, model.inference.loadings, atol=1e-12)


def test_a_fit_through_the_origin_of_centred_data_loads():
    x = np.array([-3.3, 0.7, 1.1, 1.5]) * np.pi
    model = reloaded(gramian.fit("y ~ x", {"x": x, "y": x / 3}))
    assert_allclose(model.predict({"x": x}), x / 3)


@pytest.mark.parametrize("key", ["coef", "centred"])
@pytest.mark.parametrize("column", [0, 1])
def test_an_edit_to_one_copy_of_the_coefficients_is_refused(key, column, tmp_path):
    gramian.fit("y ~ x", DATA).save("m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    document["inference"][key][column] += 1e-4
    (tmp_path / "m.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="disagree"):
        gramian.load("m.json")


def test_the_command_line_predicts_each_row_from_an_intercept():
    gramian.fit("y ~ 1", DATA).save("m.json")
    assert cli.run(["predict", "m.json", "data.csv", "-o", "p.csv"]) == 0
    assert_allclose(pl.read_csv("p.csv")["prediction"], np.full(N, DATA.y.mean()))


def test_the_command_line_gives_ratios_at_any_level(capsys):
    options = ["--family", "binomial", "--exponentiate", "--level", "0.8", "--json"]
    assert cli.run(["fit", "data.csv", "bad ~ x", *options]) == 0
    found = pl.DataFrame(json.loads(capsys.readouterr().out)["coefficients"])
    logs = gramian.fit("bad ~ x", DATA, "binomial").table()
    assert_allclose(found["estimate"], np.exp(logs["estimate"]))
    assert_allclose(found["conf_high"], np.exp(logs["estimate"] + 1.28155157 * logs["std_error"]))


def test_the_command_line_notices_swapped_arguments(capsys):
    assert cli.run(["fit", "y ~ .", "data.csv"]) == 1
    assert "Swap the arguments" in capsys.readouterr().err


@dataclass(frozen=True)
class Expectile(Loss):
    level: float

    levels_off = False

    def pointwise(self, y, eta):
        weight = self.level if y > eta else 1 - self.level
        return weight * (eta - y) ** 2 / 2, weight * (eta - y), weight


def test_a_loss_of_ones_own_has_cross_validation_and_sandwich_errors():
    chosen = gramian.fit("y ~ x + z", DATA, Expectile(0.9), alpha="cv", cv=3)
    residuals = DATA.y - chosen.predict(DATA)
    assert abs(np.average(residuals, weights=np.where(residuals > 0, 0.9, 0.1))) < 1e-7
    assert "Expectile" in str(chosen.summary())

    model = gramian.fit("y ~ x + z", DATA, Expectile(0.9))
    weights = np.where(DATA.y > model.predict(DATA), 0.9, 0.1)
    expected = gramian.fit("y ~ x + z", DATA, weights=weights).table("HC1")
    assert_allclose(model.table().drop("term"), expected.drop("term"), rtol=1e-6)
    for ask in (lambda: model.save("m.json"), lambda: model.to_sql("sqlite")):
        with pytest.raises(ValueError, match="a loss is code"):
            ask()


def test_counts_that_are_all_zero_have_no_r_squared():
    with pytest.warns(errors.SeparationWarning):
        model = gramian.fit("y ~ x", {"x": np.arange(20.0), "y": np.zeros(20)}, "poisson")
    assert model.statistics["null_deviance"] == 0
    assert "r_squared" not in model.statistics


RARE = DATA[["y"]].assign(g=["rare"] * 2 + ["a", "b"] * (N // 2 - 1))
RARE.loc[:1, "y"] = [100, 300]


@STREAMING
@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("formula", ["y ~ 0 + g", "y ~ C(g, ref='rare')"])
def test_a_huber_level_with_two_distant_rows_gets_their_mean(formula, step, streaming):
    model = gramian.fit(formula, RARE[::step], "huber", streaming=streaming)
    row = model.table().row(2 * ("0" in formula), named=True)
    assert row["estimate"] == pytest.approx(200, rel=1e-9)
    assert row["std_error"] == pytest.approx(100 / np.sqrt(2), rel=0.01)
    assert model.anova()["p_value"].is_finite().all()


def test_a_quantile_level_with_two_distant_rows_has_the_error_of_a_mean():
    table = gramian.fit("y ~ 0 + g", RARE, "quantile").table()
    assert table["std_error"][2] == pytest.approx(100 / np.sqrt(2), rel=0.01)


def test_huber_without_a_scale_has_no_errors():
    data = {"g": list("aaaaaaaabbbbbbbb"), "y": [3, 3, 3, 3, 3, 3, 1, 5, 4, 4, 4, 4, 4, 4, 1, 2]}
    with pytest.warns(errors.InferenceWarning, match="scale is zero"):
        model = gramian.fit("y ~ g", data, "huber")
    for table in (model.table(), model.table("HC1"), reloaded(model).table()):
        assert_allclose(table["estimate"], [3, 1])
        assert table["p_value"].is_nan().all()
    assert "scale is zero" in repr(reloaded(model).summary())


def test_row_order_does_not_change_a_quantile_fits_grid_of_penalties():
    data = DATA[["x"]].assign(y=DATA.y.round())
    first, second = (gramian.fit("y ~ x", d, "quantile", alpha="cv") for d in (data, data[::-1]))
    assert_allclose(first.record.curve.alphas, second.record.curve.alphas, rtol=1e-6)
    assert (
        gramian.fit("y ~ x", data, "quantile", alpha=first.record.curve.alphas[0]).table()[1, 1]
        == 0
    )


@STREAMING
def test_a_code_written_as_2_and_as_2_point_0_is_one_level_and_one_cluster(streaming):
    data = DATA[["y", "x"]].assign(k=np.arange(N) % 12)
    data[:100].to_csv("part-0.csv", index=False)
    data[100:].astype({"k": float}).to_csv("part-1.csv", index=False)
    for formula, asked in [("y ~ C(k)", {}), ("y ~ x", {"cluster": "k"})]:
        model, clean = (
            gramian.fit(formula, "part-*.csv", streaming=streaming),
            gramian.fit(formula, data),
        )
        assert_allclose(model.covariance(**asked), clean.covariance(**asked), atol=1e-12)
        assert_allclose(model.predict("part-*.csv"), clean.predict(data))


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_overall_test_uses_the_errors_that_were_asked_for(family):
    model = gramian.fit("up ~ x", DATA.assign(up=1 * (DATA.y > DATA.y.median())), family)
    summary = model.summary(cluster=np.arange(N) // 30)
    assert summary.statistics["p_value"] == pytest.approx(
        summary.table["p_value"][1], rel=1e-9, abs=0
    )
    assert summary.statistics["p_value"] != model.statistics["p_value"]


def test_files_that_cannot_be_read_are_refused_with_the_cause():
    DATA.to_csv("a.csv.xz")
    with pytest.raises(ValueError, match="only gzip"):
        gramian.fit("y ~ x", "a.csv.xz")
    DATA[["y", "x"]].to_csv("a.csv", index=False)
    DATA[["y", "x"]].to_parquet("b.parquet")
    with pytest.raises(ValueError, match="one format"):
        gramian.fit("y ~ x", ["a.csv", "b.parquet"])


LONE = DATA[["y", "x"]].assign(g=["lone"] + ["common"] * (N - 1))


def test_a_huber_level_with_one_row_has_about_the_error_of_least_squares():
    robust, plain = (gramian.fit("y ~ x + g", LONE, family) for family in ("huber", "gaussian"))
    assert 0.6 < robust.table()["std_error"][2] / plain.table()["std_error"][2] < 1.4


def test_robust_errors_of_a_level_with_one_row_come_with_a_warning():
    with pytest.warns(errors.InferenceWarning, match="'glone' are under a tenth"):
        gramian.fit("y ~ x + g", LONE).table("HC1")


def test_clustered_errors_that_are_only_rounding_are_nan():
    model = gramian.fit("y ~ C(k)", DATA.assign(k=np.arange(N) % 5))
    with pytest.warns(errors.InferenceWarning, match="are NaN"):
        summary = model.summary(cluster="k")
    assert summary.table["p_value"].is_nan().all()
    assert summary.statistics["p_value"] is None
    with pytest.warns(errors.InferenceWarning) as caught:
        model.anova(cluster="k")
    assert "'C(k)' has no test" in str(caught[-1].message)


def test_a_fit_that_a_bound_holds_back_has_no_test_against_a_smaller_one():
    model = gramian.fit("y ~ x + g", LONE, lower={"x": 50})
    assert "p_value" not in model.statistics
    with pytest.raises(ValueError, match="bound"):
        model.compare(gramian.fit("y ~ 1", LONE))


def test_a_column_named_like_a_pattern_is_refused_by_name():
    with pytest.raises(ValueError, match=r"'\^a\$' for a pattern\. Rename"):
        gramian.fit("y ~ .", {"y": [1, 2, 4], "^a$": [1, 2, 3]})


@pytest.mark.parametrize("streaming", [False, True])
def test_errors_are_not_made_from_a_file_that_has_changed(tmp_path, streaming):
    frame = pl.DataFrame({"y": y, "x": Z[:, 0], "firm": np.arange(60) // 6})
    frame.write_csv(path := tmp_path / "a.csv")
    model = gramian.fit("y ~ x", path, streaming=streaming)
    frame.sort("x").write_csv(path)
    with pytest.raises(ValueError, match="has changed or gone since the fit"):
        model.table(cluster="firm")


def test_series_in_another_order_are_refused():
    frame = pd.DataFrame({"y": y, "x": Z[:, 0], "w": w + 1})
    model, shuffled = gramian.fit("y ~ x", frame, weights=frame["w"]), frame.sort_values("x")
    for name, attempt in [
        ("'x'", lambda: gramian.fit("y ~ x", {"y": frame["y"], "x": shuffled["x"]})),
        ("weights", lambda: gramian.fit("y ~ x", frame, weights=shuffled["w"])),
        ("weights", lambda: model.predict(frame, "prediction", weights=shuffled["w"])),
        ("cluster", lambda: model.table(cluster=shuffled["w"])),
    ]:
        with pytest.raises(ValueError, match=f"The index of {name} differs"):
            attempt()


def test_several_svmlight_files_are_one_table(tmp_path):
    lines = [f"{target} 1:{a} 2:{b}\n" for target, (a, b, _) in zip(y, Z, strict=True)]
    paths = [tmp_path / "a.svm", tmp_path / "b.svm"]
    for path, part in zip(paths, (lines[:25], lines[25:]), strict=True):
        path.write_text("".join(part))
    expected = gramian.LinearRegression().fit(Z[:, :2], y).predict(Z[:, :2])
    for data in (paths, tmp_path / "*.svm"):
        assert_allclose(gramian.fit("y ~ .", data).predict(data), expected)
