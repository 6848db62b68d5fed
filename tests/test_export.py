"""Exported models give `predict`'s numbers in real databases and in ONNX Runtime."""

import datetime
import json
import os
import sqlite3
import warnings
from contextlib import closing
from functools import cache

import duckdb
import numpy as np
import onnx
import polars as pl
import psycopg
import pytest
from numpy.testing import assert_allclose

import gramian
from gramian.cli import run
from gramian.errors import ExtrapolationWarning, RankWarning
from gramian.formula.columns import numbers

TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Float32: "REAL",
    pl.Int64: "BIGINT",
    pl.Int32: "INTEGER",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
}


def sql_type(dtype):
    return TYPES[dtype.base_type()] + "TZ" * bool(getattr(dtype, "time_zone", None))


def connect(dialect):
    if dialect != "postgres":
        return {"sqlite": sqlite3, "duckdb": duckdb}[dialect].connect(":memory:")
    if "GRAMIAN_POSTGRES" not in os.environ:
        pytest.skip("GRAMIAN_POSTGRES names no server; .ci/run starts one")
    return psycopg.connect(os.environ["GRAMIAN_POSTGRES"])


def in_database(dialect, model, frame):
    frame = frame.select(pl.int_range(pl.len()).alias("row"), *map(frame.get_column, model.columns))
    columns = ", ".join(
        '"{}" {}'.format(name.replace('"', '""'), sql_type(dtype))
        for name, dtype in frame.schema.items()
    )
    with closing(connect(dialect)) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE TEMPORARY TABLE t ({columns})")
        if dialect == "sqlite":
            frame = frame.with_columns(pl.selectors.temporal().cast(pl.String))
        marks = ", ".join(["%s" if dialect == "postgres" else "?"] * frame.width)
        if dialect == "duckdb":
            cursor.register("frame", frame.to_arrow()).execute("INSERT INTO t FROM frame")
        else:
            cursor.executemany(f"INSERT INTO t VALUES ({marks})", frame.rows())
        rows = cursor.execute(f'SELECT {model.to_sql(dialect)} FROM t ORDER BY "row"').fetchall()
    assert all(v is None or (isinstance(v, float) and v == v) for row in rows for v in row)
    values = np.array(rows, float)
    return values[:, 0] if values.shape[1] == 1 else values


def in_onnx(path, frame):
    onnx.checker.check_model(path, full_check=True)
    session = pytest.importorskip("onnxruntime").InferenceSession(path)
    feed = {
        given.name: frame[given.name].cast(pl.String).fill_null("").to_numpy()
        if given.type == "tensor(string)"
        else numbers(frame[given.name])
        for given in session.get_inputs()
    }
    return session.run(None, feed)[0]


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "onnx"])
def score(request, tmp_path):
    def score(model, frame):
        if request.param != "onnx":
            return in_database(request.param, model, frame)
        model.to_onnx(tmp_path / "model.onnx")
        return in_onnx(tmp_path / "model.onnx", frame)

    return score


def assert_agrees(score, model, frame):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExtrapolationWarning)
        expected = model.predict(frame)
    assert np.isfinite(expected).any()
    # A positive mean must be right in the tails too, where an absolute tolerance sees nothing.
    atol = 1e-9 if model.family in ("gaussian", "huber", "quantile") else 1e-300
    assert_allclose(score(model, frame), expected, rtol=1e-9, atol=atol)


def sample(n, seed):
    rng = np.random.default_rng(seed)
    x, start = rng.uniform(0.5, 3, n), datetime.datetime(2024, 3, 1)
    return pl.DataFrame(
        {
            "x": x,
            "z": rng.normal(size=n),
            "i": rng.integers(1, 6, n, np.int32),
            "j": rng.integers(1, 2_000_000_000, n, np.int32),
            "far": 1.7e9 + rng.normal(size=n),
            "g": rng.choice(list("abcde"), n),
            "h": rng.choice(["u", "v"], n),
            "digits": rng.choice(["1", "2.5", "10"], n),
            "code": 2**60 + rng.integers(0, 3, n),
            "dose": rng.choice([0.1, 0.7, 2], n).astype(np.float32),
            "flag": rng.random(n) < 0.4,
            "day": [start.date() + datetime.timedelta(int(k)) for k in rng.integers(0, 4, n)],
            "moment": [start + datetime.timedelta(seconds=s) for s in rng.uniform(0, 600, n)],
            "exposure": rng.uniform(0.5, 2, n),
            "y": rng.gamma(4, np.exp(x / 2) / 4),
            "count": rng.poisson(np.exp(x / 2)),
            "won": rng.random(n) < x / 4,
            "kind": rng.choice(["it's", 'say "b"', "c"], n),
        }
    )


def with_gaps(frame):
    """Each column lacks its value in a row of its own."""
    return frame.with_columns(c.clone().scatter(k, None) for k, c in enumerate(frame.get_columns()))


TRAIN = sample(400, 0)
ODD = [0.0, -1.0, -2.0, 1.0, 40.0, -40.0, 720.0, -720.0, 800.0, -800.0, 3e4, -3e4, np.nan]
NEW = pl.concat(
    [
        with_gaps(sample(25, 1)),
        *(sample(len(ODD), 2).with_columns(pl.Series(n, ODD)) for n in ("x", "z", "exposure")),
        sample(2, 3).with_columns(x=1.0, z=pl.Series([None, np.nan])),
        sample(2, 4).with_columns(x=pl.Series([np.inf, -np.inf])),
    ]
)


@pytest.mark.parametrize(
    "terms",
    [
        "x + z + far + flag + g",
        "0 + x + g",
        "x + z - z",
        "log(x) + sqrt(x) + exp(-x) + I(-(-z)) + I(x - (z - i)^2)",
        "I(i / j) + I(j * j / 1e18) + I(1 / i) + I(i^-1.5) + I(z / x / (2 * 3))",
        "I(x^z) + I(0.5^x) + I(x^0.3)",
        "I(x^z)",
        "exp(-1 / x) + I(x^-2 / (1 + z^2)^i)",
        "exp(-1 / x)",
        "poly(x, 3) + poly(far, 2) + poly(log(i), 1)",
        "poly(z, 12)",
        "spline(x, 5) + spline(far, 3) + spline(z, 1)",
        "g * h * x",
        "g:spline(x, 3) + h:poly(z, 2)",
        "spline(x, 2):poly(z, 2) + poly(x, 2):h:spline(i, 2) + x:z",
        "C(i) * flag + I(flag * x) + C(dose) + C(code)",
        "C(i * 2 - 1) + log(digits)",
        'C(g, ref="c") * C(i, ref=3) + C(code)',
        "day + moment",
        "C(day) + spline(moment, 3)",
        "spline(z, 60)",
        "x + offset(log(exposure)) + offset(z)",
    ],
)
def test_transforms(score, terms):
    assert_agrees(score, gramian.fit(f"y ~ {terms}", TRAIN), NEW)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("won ~ x + g", "binomial", {"keep_rate": 0.1}),
        ("won ~ x + offset(log(exposure))", "binomial", {"firth": True}),
        ("kind ~ x + z * h + spline(i, 2)", "multinomial", {}),
        ("kind ~ x + g", "multinomial", {"alpha": 0.001}),
        ("count ~ x + g + offset(log(exposure))", "poisson", {}),
        ("y ~ x + h", "gamma", {}),
        ("count ~ x + h", "tweedie", {}),
        ("y ~ x + h", "huber", {}),
        ("y ~ x + h", "quantile", {"quantile": 0.8}),
        ("y ~ x + log(exposure) + z + g", "gaussian", {"alpha": 0.2}),
    ],
)
def test_families(score, formula, family, options):
    assert_agrees(score, gramian.fit(formula, TRAIN, family, **options), NEW)


def test_imputation_in_a_loaded_model(score, tmp_path):
    formula = "y ~ spline(x, 3) + g * z + flag + I(flag * x) + C(i) + I(z * i) + moment + C(day)"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        model = gramian.fit(formula, with_gaps(TRAIN), missing="impute")
    model.save(tmp_path / "model.json")
    assert np.isfinite(model.predict(NEW[:25])).all()
    assert_agrees(score, gramian.load(tmp_path / "model.json"), NEW)


@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_an_unseen_level_has_no_prediction(score, missing):
    model = gramian.fit("y ~ x:g + C(i):h", TRAIN, alpha=0.01, missing=missing)
    new = TRAIN[:4].with_columns(g=pl.Series(["a", "A", "a", "aa"]), i=pl.Series([1, 1, 9, 1]))
    assert np.isnan(score(model, new)).tolist() == [False, True, True, True]


def aliased(formula, data, *arguments, **options):
    with pytest.warns(RankWarning):
        return gramian.fit(formula, data, *arguments, **options)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ g * C(i) + x", "gaussian"),
        ("y ~ 0 + g:C(i) + moment", "gaussian"),
        ("y ~ g:C(i):x + poly(z, 2)", "gaussian"),
        ("y ~ g:C(i):spline(x, 2)", "gaussian"),
        ("count ~ g * C(i) + offset(log(exposure))", "poisson"),
        ("h ~ g * C(i)", "multinomial"),
    ],
)
def test_an_empty_cell_has_no_prediction(score, formula, family):
    frame = sample(1500, 5)
    empty = frame.select(pl.format("{}{}", "g", "i").is_in(["a1", "a3", "c1", "d4", "e5"]))
    empty = empty.to_series()
    model = aliased(formula, frame.filter(~empty), family)
    assert_agrees(score, model, frame.filter(~empty))
    assert np.isnan(score(model, frame.filter(empty))).all()


@pytest.mark.parametrize(("scale", "origin"), [(1, 0), (1e-9, 0), (1e6, 1e12)])
def test_a_row_off_a_numeric_relation_has_no_prediction(score, scale, origin):
    x, z = TRAIN["x"] * scale + origin, TRAIN["z"] * scale
    frame = TRAIN.with_columns(x, z, s=x + 2 * z, d=x - z, zero=0.0, tenth=0.1)
    model = aliased("y ~ x + z + s + d + zero + tenth", frame)
    assert_agrees(score, model, frame)
    for steps in [
        {"s": 1},
        {"d": 1},
        {"s": 1, "d": -1},
        {"s": 1, "d": 1},
        {"zero": 1},
        {"tenth": 1},
    ]:
        off = frame[:9].with_columns(pl.col(n) + k * scale / 100 for n, k in steps.items())
        quiet = warnings.catch_warnings(action="ignore", category=ExtrapolationWarning)
        with quiet, pytest.raises(RankWarning, match="cannot estimate 9 row"):
            model.predict(off)
        assert np.isnan(score(model, off)).all()


def test_a_sparse_files_aliased_feature_is_read(score, tmp_path):
    path = tmp_path / "rows.svm"
    path.write_text("1 3:1 7:2\n2 3:2 7:4\n0 3:-1 7:-2\n4 3:4 7:8\n")
    model = aliased("y ~ .", path)
    model.columns = ["x3", "x7"]
    found = score(model, pl.DataFrame({"x3": [1, 1], "x7": [2, 3]}))
    assert_allclose(found, [model.predict(path)[0], np.nan])


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_a_spline_in_any_unit(score, unit):
    frame = TRAIN.with_columns(pl.col("z") * unit)
    assert_agrees(score, gramian.fit("y ~ spline(z, 4)", frame), frame[:30])


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_sql_reads_padded_levels_as_predict_does(dialect, dtype):
    frame = TRAIN.with_columns(pl.format(" {}  ", "g").cast(dtype))
    model = gramian.fit("y ~ g", frame)
    found = in_database(dialect, model, frame.cast({"g": pl.String}))
    assert_allclose(found, model.predict(frame), rtol=1e-9)


def test_sqlite_reads_an_imported_csv_file():
    """There every cell is text, and a column may compare without regard to case."""
    frame = TRAIN.with_columns(pl.col("h").replace("v", "U"))
    model = gramian.fit("y ~ x + flag + day + h", frame, missing="impute")
    cells = frame["x", "flag", "day", "h"].cast(pl.String)
    with closing(connect("sqlite")) as db:
        db.execute("CREATE TABLE t (x TEXT, flag TEXT, day TEXT, h TEXT COLLATE NOCASE)")
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", cells.rows())
        db.execute("UPDATE t SET flag = UPPER(flag) WHERE rowid % 2")
        found = db.execute(f"SELECT {model.to_sql('sqlite')} FROM t").fetchall()
    assert_allclose(np.ravel(found), model.predict(frame), rtol=1e-9)


def test_awkward_names_and_levels_stay_text(score):
    levels = [
        "it's",
        'a"b',
        "back\\",
        "\\'; --",
        "naïve 東京 🙂",
        "%s ? :a $1 {0}",
        "a\nb",
        "`",
        "",
    ]
    names = ['we"ird', "o'k`\\", "größe {0} %", "prediction", "_0", "select"]
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({name: rng.normal(size=200) for name in ["y", *names[1:]]})
    frame = frame.with_columns(pl.Series(names[0], rng.choice(levels, 200)))
    assert_agrees(score, gramian.fit("y ~ .", frame, missing="impute"), frame[:60])


def test_more_terms_than_sqlite_may_nest(score):
    values = np.random.default_rng(0).normal(size=(40, 1100)).astype(np.float32)
    frame = pl.DataFrame(values, [f"v{k}" for k in range(1100)])
    assert_agrees(score, gramian.fit("v0 ~ .", frame, alpha=1.0, l1_ratio=0), frame[:2])


@cache
def many_levels():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"g": [f"l{k % 6000}" for k in range(9000)], "y": rng.normal(size=9000)})
    return gramian.fit("y ~ g", frame, alpha=0.1, l1_ratio=0), frame[::449]


def test_thousands_of_levels(score):
    assert_agrees(score, *many_levels())


def test_time_zones_and_time_stamps_as_levels(score):
    moments = TRAIN["moment"].gather(np.arange(len(TRAIN)) % 3).dt.replace_time_zone("Asia/Kolkata")
    frame = TRAIN.with_columns(moments, at=pl.col("moment").dt.replace_time_zone("Europe/Paris"))
    assert_agrees(score, gramian.fit("y ~ C(moment) + at", frame), frame[:20])


def test_the_longest_arithmetic(score):
    assert_agrees(score, gramian.fit("y ~ I(z" + " / x * x" * 45 + ")", TRAIN), NEW)


def test_factors_close_to_one_are_kept(score):
    frame = TRAIN.with_columns(y=pl.col("x") * (1 + 2e-8) + pl.col("z") ** 2 * 3)
    model = gramian.fit("y ~ x + I(z^2 / 1.00000002)", frame, alpha=1e-14)
    assert_agrees(score, model, NEW)


def test_classes_whose_odds_are_close_to_overflow(score):
    # Classes b and c have the same rows, so their odds are equal, and overflow only when added.
    kinds = (pl.when("won").then(pl.lit("a")).otherwise(pl.lit(other)) for other in "bc")
    frame = pl.concat(TRAIN.with_columns(kind=kind) for kind in kinds)
    model = gramian.fit("kind ~ x", frame, "multinomial")
    slope = np.abs(model.inference.coef[1]).max()
    assert_agrees(score, model, pl.DataFrame({"x": np.linspace(-720, -700, 200) / slope}))


def test_an_intercept_alone(score):
    assert_agrees(score, gramian.fit("won ~ 1", TRAIN, "binomial"), TRAIN[:1])
    assert_agrees(score, gramian.fit("kind ~ 1", TRAIN, "multinomial"), TRAIN[:1])


def test_a_sparse_files_features_become_columns(score, tmp_path):
    path = tmp_path / "rows.svm"
    path.write_text("1 3:1 7:2\n2 3:2\n0 7:1\n4 3:1 7:5\n3 7:3\n")
    model = gramian.fit("y ~ .", path)
    expected, model.columns = model.predict(path), ["x3", "x7"]
    frame = pl.DataFrame({"x3": [1, 2, None, 1, 0], "x7": [2, None, 1, 5, 3]})
    assert_allclose(score(model, frame), expected, atol=1e-9)


def test_sqlite_takes_neither_text_for_zero_nor_a_lost_column_for_text():
    model = gramian.fit("y ~ x", TRAIN)
    sql = model.to_sql("sqlite")
    with closing(connect("sqlite")) as db:
        query = f"SELECT {sql} FROM (SELECT ? AS x)"
        found = [db.execute(query, [cell]).fetchone()[0] for cell in ("", "NA", "1.5")]
        assert found == [None, None, pytest.approx(model.predict({"x": [1.5]})[0], rel=1e-12)]
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            db.execute(f"SELECT {sql} FROM (SELECT 1 AS other)")


def test_classes_are_named(tmp_path):
    model = gramian.fit("kind ~ x", TRAIN, "multinomial")
    cursor = duckdb.connect().execute(f"SELECT {model.to_sql('duckdb')} FROM (SELECT 1 AS x)")
    assert [column[0] for column in cursor.description] == [f"p_{c}" for c in model.classes]
    model.to_onnx(tmp_path / "m.onnx")
    properties = {p.key: p.value for p in onnx.load(tmp_path / "m.onnx").metadata_props}
    assert json.loads(properties["classes"]) == model.classes


def test_refusals():
    with pytest.raises(ValueError, match=r"dialect.*postgres"):
        gramian.fit("y ~ x", TRAIN).to_sql("oracle")
    with pytest.raises(ValueError, match="only in case"):
        gramian.fit("y ~ x + X", TRAIN.rename({"z": "X"})).to_sql("duckdb")
    with pytest.raises(ValueError, match="NUL"):
        gramian.fit("y ~ h", TRAIN.with_columns(pl.col("h") + "\0x")).to_sql("sqlite")
    with pytest.raises(ValueError, match="Export to ONNX"):
        gramian.fit("y ~ " + "log(1 + " * 30 + "x" + ")" * 30, TRAIN).to_sql("sqlite")


def test_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = gramian.fit("y ~ log(x) + g", TRAIN)
    model.save("m.json")
    assert run(["export", "m.json", "--sql", "postgres"]) == 0
    assert capsys.readouterr().out == model.to_sql("postgres") + "\n"
    assert run(["export", "m.json", "--onnx", "m.onnx"]) == 0
    assert_allclose(in_onnx("m.onnx", TRAIN), model.predict(TRAIN), rtol=1e-9)
    for options, message in [
        ([], "Say what to export"),
        (["--onnx", "m.json"], "would overwrite"),
        (["--sql", "oracle", "--onnx", "other.onnx"], "dialect"),
    ]:
        assert run(["export", "m.json", *options]) == 1
        assert message in capsys.readouterr().err
    assert sorted(os.listdir()) == ["m.json", "m.onnx"]


@pytest.mark.parametrize("options", [["--sql", "sqlite"], ["--onnx", "m.onnx"]])
def test_a_streamed_model_is_refused(tmp_path, monkeypatch, capsys, options):
    monkeypatch.chdir(tmp_path)
    gramian.stream(TRAIN, "won ~ x + g", bits=10).save("m.json")
    assert run(["export", "m.json", *options]) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "hashes its features" in printed.err
    assert "gramian fit" in printed.err
    assert os.listdir() == ["m.json"]


@pytest.mark.parametrize(("no", "yes"), [("false", "true"), ("No", "Yes"), ("F", "T")])
def test_duckdb_scores_a_csv_file_with_truth_values(tmp_path, no, yes):
    (path := tmp_path / "b.csv").write_text(f"y,b\n1,{yes}\n2,{no}\n1.5,{yes}\n2.2,{no}\n")
    model = gramian.fit("y ~ b", path)
    found = duckdb.sql(f"SELECT {model.to_sql('duckdb')} FROM '{path}'").fetchall()
    assert_allclose(np.ravel(found), model.predict(path))
