"""Fits that stream from files equal those in memory."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scale_support import FITS, agree, make_table, write_parts

import gramian
from gramian import errors
from gramian.model import passes
from gramian.selection import cross_validation, lockstep
from gramian.solvers import Settings, solve_path


@pytest.fixture(autouse=True)
def _small_samples_and_partitions(monkeypatch):
    monkeypatch.setattr(passes, "SAMPLE_VALUES", 24_000)
    monkeypatch.setattr("gramian.io.tables._PARTITION_VALUES", 40_000)


@pytest.fixture(scope="module")
def table():
    return make_table()


@pytest.fixture(scope="module")
def files(table, tmp_path_factory):
    return write_parts(table, tmp_path_factory.mktemp("parts"))


@pytest.mark.parametrize(("formula", "options"), FITS)
def test_files_agree_with_memory(table, files, formula, options):
    agree(gramian.fit(formula, files, streaming=True, **options), formula, table, options)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(("target", "family"), [("y", "gaussian"), ("bought", "binomial")])
def test_files_sorted_by_the_target(table, tmp_path, suffix, target, family):
    files = write_parts(table.sort(target), tmp_path, suffix)
    formula = f"{target} ~ a + stamp + day + shop"
    agree(gramian.fit(formula, files, family, streaming=True), formula, table, {"family": family})


@pytest.mark.parametrize(
    "asked",
    [{"se": "HC1"}, {"se": "HC3"}, {"lags": 5}, {"cluster": "firm"}, {"cluster": ["firm", "day"]}],
)
@pytest.mark.parametrize(("target", "family"), [("y", "gaussian"), ("visits", "poisson")])
def test_robust_and_clustered_errors(table, files, asked, target, family):
    streamed, loaded = (
        gramian.fit(f"{target} ~ a + b + shop", data, family, weights="w", streaming=streaming)
        for data, streaming in [(files, True), (table, False)]
    )
    assert_allclose(streamed.table(**asked)["std_error"], loaded.table(**asked)["std_error"], 1e-7)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_missing_values(table, tmp_path, missing):
    row = pl.int_range(pl.len())
    table = table.with_columns(
        pl.when(row >= 3000).then("b"),
        pl.when(row % 7 > 0).then("shop"),
        pl.when(row > 5).then("y"),
    )
    formula, files = "y ~ a + poly(b, 2) + shop", write_parts(table, tmp_path)
    with pytest.warns(errors.MissingValuesWarning) as caught:
        agree(
            gramian.fit(formula, files, missing=missing, streaming=True),
            formula,
            table,
            {"missing": missing},
        )
    assert len(caught) == 2
    assert str(caught[0].message) == str(caught[1].message)


@pytest.mark.parametrize(
    ("formula", "options", "most"),
    [
        ("y ~ a + b + stamp + shop", {}, 2),
        ("y ~ a + b + stamp + shop", {"alpha": "cv", "weights": "w"}, 2),
        ("bought ~ a + b + stamp", {"family": "binomial"}, 5),
        ("visits ~ a + b + stamp", {"family": "poisson"}, 5),
        ("y ~ a + b + stamp", {"family": "huber"}, 10),
        ("bought ~ a + b + shop", {"family": "binomial", "alpha": "cv"}, 16),
    ],
)
def test_passes_are_few_and_counted(files, monkeypatch, formula, options, most):
    read, batches = [], gramian.io.tables.Table.batches

    def counted(table, names):
        read.append((table.name, table.start))
        return batches(table, names)

    monkeypatch.setattr(gramian.io.tables.Table, "batches", counted)
    model = gramian.fit(formula, files, streaming=True, **options)
    assert model.passes == read.count(read[0]) <= most
    assert f"Streamed in {model.passes} passes" in repr(model.summary())


def test_threads_do_not_change_a_bit(files):
    one, two = (
        gramian.fit("bought ~ a + shop", files, "binomial", streaming=True, n_jobs=n).table()
        for n in (1, 2)
    )
    assert one.equals(two)


def test_only_large_files_stream_by_default(files, monkeypatch):
    assert gramian.fit("y ~ a", files).passes is None
    monkeypatch.setattr(gramian.model.usable, "_MOST_VALUES", 10_000)
    assert gramian.fit("y ~ a", files).passes == 2
    assert gramian.fit("y ~ a", files, streaming=False).passes is None
    with pytest.raises(ValueError, match=r"Quantile regression .* streaming=False"):
        gramian.fit("y ~ a", files, "quantile")


def test_diagnostics_and_the_report_use_a_stated_sample(table, files, tmp_path):
    model = gramian.fit("y ~ a + shop", files, streaming=True)
    rows = model.diagnostics().rows
    assert 1000 < len(rows) < len(table)
    assert f"sample of {len(rows):,}" in " ".join(model.summary().notes)
    whole = gramian.fit("y ~ a + shop", table).diagnostics().rows
    assert_allclose(rows.to_numpy(), whole[rows["row"]].to_numpy(), 1e-7, 1e-10)
    model.report(tmp_path / "report.html")
    assert f"sample of {len(rows):,}" in (tmp_path / "report.html").read_text()


def test_comparison(table, files):
    formulas = "y ~ a", "y ~ a + b"
    small, large = (gramian.fit(formula, files, streaming=True) for formula in formulas)
    expected = gramian.fit(formulas[0], table).compare(gramian.fit(formulas[1], table))
    assert_allclose(small.compare(large).statistic, expected.statistic)
    with pytest.raises(ValueError, match="each column"):
        small.compare(gramian.fit("y ~ b + w", files, streaming=True))


def test_separation_and_aliasing_are_found(table, tmp_path):
    table = table.with_columns(
        sure=((pl.col("bought") == 1) & (pl.col("firm") < 3)).cast(float), twice=2 * pl.col("a")
    )
    files = write_parts(table, tmp_path)
    with pytest.warns(errors.SeparationWarning, match="'sure'"):
        gramian.fit("bought ~ a + sure", files, "binomial", streaming=True)
    with pytest.warns(errors.RankWarning, match="'twice'"):
        gramian.fit("bought ~ a + twice", files, "binomial", streaming=True)


def test_folds_ignore_order_and_units(table):
    other = table.reverse().with_columns(pl.col("a") * 1000 + 7)
    first, second = (gramian.fit("y ~ a + b + shop", t, alpha="cv") for t in (table, other))
    assert_allclose(first.record.curve.mean, second.record.curve.mean, 1e-9)


@pytest.mark.parametrize("formula", ["rare ~ a + shop", "rare ~ shop"])
def test_a_rare_class_is_dealt_evenly(table, tmp_path, monkeypatch, formula):
    table = table.with_columns(rare=pl.int_range(pl.len()) % 1200 == 7)
    events, validate = [], lockstep.Validation.of

    def counted(folds, *more):
        events.append([fold.test.sum(lambda rows: rows.y.sum()) for fold in folds])
        return validate(folds, *more)

    monkeypatch.setattr(cross_validation.Validation, "of", counted)
    given = [(table, False), (table.reverse(), False), (write_parts(table, tmp_path), True)]
    curves = [
        gramian.fit(formula, data, "binomial", alpha="cv", cv=5, streaming=streams).record.curve
        for data, streams in given
    ]
    assert events == [[4] * 5] * 3
    assert_allclose([curve.mean for curve in curves[1:]], [curves[0].mean] * 2, 1e-4)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("bought ~ a + I(2 * a) + spike + few", {"family": "binomial"}),
        ("rare ~ a + b", {"family": "binomial", "l1_ratio": 0.0}),
        ("tier ~ a + b", {"family": "multinomial", "penalty_factor": {"b": 0}}),
        ("visits ~ 0 + a * shop + offset(log(w))", {"family": "poisson", "lower": {"a": 0.4}}),
        ("exp(y) ~ a + b", {"family": "gamma", "weights": "w", "l1_ratio": 0.5}),
    ],
)
def test_fits_in_lockstep_reach_each_folds_optimum(table, tmp_path, monkeypatch, formula, options):
    row = pl.int_range(pl.len())
    table = table.with_columns(
        spike=pl.when(row == 5).then(300.0).otherwise("b"), few=row < 3, rare=row % 4000 == 7
    )
    files, seen, validate = write_parts(table, tmp_path), [], lockstep.Validation.of
    monkeypatch.setattr(lockstep, "_VALUES_AT_ONCE", 10_000)
    monkeypatch.setattr(
        cross_validation.Validation,
        "of",
        lambda folds, errors, fits: seen.append((folds, list(fits))) or validate(folds, errors, []),
    )
    gramian.fit(formula, files, alpha="cv", cv=3, streaming=True, **options)
    loaded = gramian.fit(formula, table, alpha="cv", cv=3, **options)
    (_, fits), (folds, _) = seen
    alphas = loaded.record.curve.alphas
    for k, fold in enumerate(folds):
        data, loss, penalty = problem = loaded._estimation._problem(fold.train.in_memory(), 1.0)
        rows, exact = data.whole, solve_path(problem, alphas, Settings(tol=1e-11))
        for alpha, *pair in zip(alphas, fits[k::3], exact, strict=True):
            found, least = (
                loss.evaluate(rows.y, rows.eta(data.centre(fit.coef)), rows.weights)[0]
                / data.total_weight
                + penalty.scaled(alpha).flattened(loss.shape).value(fit.coef.ravel())
                for fit in pair
            )
            assert pair[0].status == "converged"
            assert abs(found / least - 1) <= 1e-7


@pytest.mark.parametrize("streaming", [False, True])
def test_rows_that_are_left_out_have_no_say_in_levels_or_classes(table, tmp_path, streaming):
    row = pl.int_range(pl.len())
    code = (pl.col("firm") % 3 + 9).cast(pl.String)
    table = table.with_columns(
        code=pl.when(row == 20_000).then(pl.lit("A1")).otherwise(code),
        w=((row != 20_000) & (pl.col("shop") != "annex") & (pl.col("tier") != "low")) * 1.0,
    )
    files, options = write_parts(table, tmp_path, "csv"), {"weights": "w", "streaming": streaming}
    model = gramian.fit("tier ~ shop + C(code)", files, "multinomial", **options)
    assert model.classes == ["mid", "top"]
    assert " ".join(model.table()["term"][1:]) == "shopnorth shopsouth shopwest C(code)10 C(code)11"


def test_nan_among_a_categorys_numbers_is_missing(table, tmp_path):
    code = pl.when(pl.int_range(pl.len()) == 20_000).then(pl.lit("nan"))
    table = table.with_columns(code=code.otherwise((pl.col("firm") % 3).cast(pl.String)))
    files = write_parts(table, tmp_path, "csv")
    with pytest.warns(errors.MissingValuesWarning, match="1 in 'code'") as caught:
        agree(gramian.fit("y ~ C(code)", files, streaming=True), "y ~ C(code)", files, {})
    assert len(caught) == 2


def test_levels_that_differ_in_case_are_noticed(table, tmp_path):
    late = pl.when(pl.int_range(pl.len()) > 23_000).then(pl.lit("North"))
    files = write_parts(table.with_columns(shop=late.otherwise("shop")), tmp_path, "csv")
    with pytest.warns(UserWarning, match="both 'North' and 'north'"):
        gramian.fit("y ~ shop", files, streaming=True)


def test_zero_of_either_sign_is_one_cluster(table, tmp_path):
    table = table.with_columns(group=pl.col("a").round())
    streamed = gramian.fit("y ~ b", write_parts(table, tmp_path), streaming=True)
    wanted = gramian.fit("y ~ b", table).covariance(cluster="group")
    assert_allclose(streamed.covariance(cluster="group"), wanted, 1e-9)


def test_copies_of_a_row_are_spread_over_the_folds(table, tmp_path):
    files = write_parts(table.select("bought", "shop"), tmp_path)
    curve = gramian.fit("bought ~ shop", files, alpha="cv", streaming=True).record.curve
    # Whole cells in one fold would make each fold's error that of a single class.
    assert max(curve.standard_error) < 0.01 * curve.mean[0]


def test_small_data_gets_the_same_even_folds(table, tmp_path):
    table, options = table[:300], {"alpha": "cv", "family": "binomial", "cv": 3}
    model = gramian.fit("bought ~ a + b", write_parts(table, tmp_path), streaming=True, **options)
    agree(model, "bought ~ a + b", table, options)


def test_text_whose_type_shows_late(tmp_path):
    random = np.random.default_rng(0)
    columns = {"y": random.random(3000), "code": random.choice(["2", "10"], 3000)}
    table = pl.DataFrame(columns | {"when": random.choice(["2024-02-01", "2023-11-05"], 3000)})
    table.write_csv(tmp_path / "0.csv")
    formula, files = "y ~ C(code) + C(when)", str(tmp_path / "*.csv")
    agree(gramian.fit(formula, files, streaming=True), formula, files, {})
    table[:9].with_columns(code=pl.lit("A1")).write_csv(tmp_path / "1.csv")
    agree(gramian.fit(formula, files, streaming=True), formula, files, {})
    with pytest.raises(ValueError, match=r"mostly numbers.*1\.csv, line 2"):
        gramian.fit("y ~ code", files, streaming=True)


@pytest.mark.parametrize("fault", ["truncated", "garbled", "columns", "type"])
def test_a_bad_file_is_named(table, tmp_path, fault):
    files, bad = write_parts(table, tmp_path), tmp_path / "3.parquet"
    content = bad.read_bytes()
    if fault == "truncated":
        bad.write_bytes(content[: len(content) // 2])
    elif fault == "garbled":
        bad.write_bytes(content[:4] + b"\xff" * (len(content) - 5000) + content[-4996:])
    else:
        changed = table.drop("b") if fault == "columns" else table.with_columns(a="day")
        changed.write_parquet(bad)
    with pytest.raises(ValueError, match=r"3\.parquet"):
        gramian.fit("y ~ a", files, streaming=True)


def test_a_truncated_csv_file_is_named(table, tmp_path):
    files, bad = write_parts(table, tmp_path, "csv"), tmp_path / "3.csv"
    bad.write_bytes(bad.read_bytes()[:-60])
    with pytest.raises(ValueError, match=r"3\.csv, line"):
        gramian.fit("y ~ a", files, streaming=True)


@pytest.mark.parametrize(
    ("change", "formula", "options", "message"),
    [
        ({"a": np.inf}, "y ~ a", {}, "a is not finite, as in row 20000"),
        ({"w": -1.0}, "y ~ log(w)", {}, "log(w) is not finite, as in row 20000"),
        ({"visits": -1}, "visits ~ a", {"family": "poisson"}, "row 20000"),
        ({"bought": 2}, "bought ~ a", {"family": "binomial"}, "3 class"),
        ({"w": -1.0}, "y ~ a", {"weights": "w"}, "3.parquet"),
        ({"a": None}, "y ~ a", {"missing": "error"}, "first in row 20000"),
        ({}, "y ~ C(stamp)", {}, "over 2,000 levels"),
        ({}, "y ~ a", {"weights": np.ones(3)}, "name of a column"),
        ({}, "y ~ a", {"client": "here"}, "client must be"),
    ],
)
def test_refusals(table, tmp_path, change, formula, options, message):
    late = pl.int_range(pl.len()) == 20_000
    table = table.with_columns(
        pl.when(late).then(value).otherwise(name).alias(name) for name, value in change.items()
    )
    with pytest.raises(ValueError, match=re.escape(message)):
        gramian.fit(formula, write_parts(table, tmp_path), streaming=True, **options)


def test_lost_rows_are_noticed_without_the_files_stamps(table, tmp_path, monkeypatch):
    monkeypatch.setattr("gramian.io.tables.stamps", lambda paths: [])
    model = gramian.fit("y ~ a", write_parts(table, tmp_path), streaming=True)
    table[:10].write_parquet(tmp_path / "0.parquet")
    with pytest.raises(ValueError, match="The data changed"):
        model.table("HC1")


def test_predictions_go_to_a_file(table, files, tmp_path):
    model, output = gramian.fit("y ~ a + shop", table, weights="w"), tmp_path / "out.csv"
    model.predict_to_file(files, output, "prediction")
    assert_allclose(pl.read_csv(output).to_numpy(), model.predict(table, "prediction").to_numpy())
    with pytest.raises(ValueError, match="one of the files"):
        model.predict_to_file(output, output)
    with pytest.warns(errors.ExtrapolationWarning, match="in 'a'"):
        model.predict_to_file(table.with_columns(pl.col("a") + 100), output)


def test_the_command_line(table, files, tmp_path):
    model, output = tmp_path / "model.json", tmp_path / "out.parquet"
    command = [sys.executable, "-m", "gramian"]
    arguments = ["fit", files, "y ~ a + shop", "--streaming", "--json", "--save", model]
    printed = json.loads(
        subprocess.run(command + arguments, capture_output=True, check=True).stdout
    )
    assert "Streamed in 2 passes" in printed["notes"][0]
    subprocess.run([*command, "predict", model, files, "-o", output], check=True)
    expected = gramian.fit("y ~ a + shop", table).predict(table)
    assert_allclose(pl.read_parquet(output)["prediction"], expected, atol=1e-10)
