"""The command line, in this process where that is enough."""

import inspect
import io
import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import gramian
from gramian import cli
from gramian.io import tables

from support import OLS, Z, w, y, yb

COMMAND = [sys.executable, "-m", "gramian"]
FORMULA = "y ~ a + b + c"
KINDS = np.array(["=1+1", "@x", "[red]\x1b[2J"])[np.arange(60) % 3]
FRAME = pl.DataFrame(Z, ["a", "b", "c"]).with_columns(y=y, yb=yb, w=w, kind=pl.Series(KINDS))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.write_csv("data.csv")
    return tmp_path


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        found = cli.run(list(arguments))
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def estimates(printed):
    return [row["estimate"] for row in json.loads(printed.out)["coefficients"]]


def test_fit_prints_a_summary_and_writes_its_files(run, folder):
    printed = run("fit", "data.csv", FORMULA, "--save", "m.json", "--report", "r.html")
    assert "-2.007" in printed.out
    assert printed.err == ""
    assert_allclose(gramian.load("m.json").table()["estimate"], OLS, rtol=1e-5)
    assert "</html>" in (folder / "r.html").read_text()


def test_a_mistake_in_the_errors_asked_for_does_not_lose_the_fit(run):
    assert "HC3" in run("fit", "data.csv", FORMULA, "--se", "HC9", "--save", "m", status=1).err
    assert_allclose(gramian.load("m").table()["estimate"], OLS, rtol=1e-5)


def test_ratios_reach_the_report(run, folder):
    options = ["--family", "binomial", "--exponentiate", "--report", "r.html"]
    printed = run("fit", "data.csv", "yb ~ a", *options)
    ratio = np.exp(gramian.fit("yb ~ a", FRAME, "binomial").table()["estimate"][1])
    page = re.sub("<.*?>", "", (folder / "r.html").read_text("utf-8"))
    for text in (printed.out, page):
        assert "Ratio" in text
        assert f"{ratio:#.4g}" in text
    assert "hollow marks include one" in page


def test_every_option_of_fit_is_on_the_command_line():
    ours = inspect.signature(cli.fit).parameters
    for name, parameter in inspect.signature(gramian.fit).parameters.items():
        if name != "client":
            assert ours[name].default == parameter.default, name


@pytest.mark.parametrize(
    ("arguments", "options", "errors"),
    [
        ("--se HC3 --weights w", {"weights": "w"}, {"se": "HC3"}),
        ("--cluster kind", {}, {"cluster": "kind"}),
        ("--lags 2", {}, {"lags": 2}),
        ("--alpha 1se --cv 4 --seed 3", {"alpha": "1se", "cv": 4, "seed": 3}, {}),
        (
            "--alpha .3 --l1-ratio .5 --penalty-factor a=3 --lower b=-1 --lower c=0.5 --upper 0.6",
            {"alpha": 0.3, "l1_ratio": 0.5, "penalty_factor": {"a": 3}}
            | {"lower": {"b": -1, "c": 0.5}, "upper": 0.6},
            {},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*under a tenth")  # There are very few clusters.
def test_json_holds_the_rows_of_the_table(run, arguments, options, errors):
    found = json.loads(run("fit", "data.csv", FORMULA, "--json", *arguments.split()).out)
    table = gramian.fit(FORMULA, FRAME, **options).table(**errors)
    assert found["coefficients"] == [pytest.approx(row) for row in table.fill_nan(None).to_dicts()]


def test_json_is_strict_and_warnings_take_one_line(run):
    printed = run("fit", "data.csv", "y ~ a + I(2 * a)", "--json")
    found = json.loads(printed.out, parse_constant=pytest.fail)
    assert found["coefficients"][2]["std_error"] is None
    assert printed.err.startswith("Warning: ")
    assert printed.err.count("\n") == 1


def test_several_files_standard_input_and_svmlight(run, monkeypatch, folder):
    FRAME[:20].write_csv("p1.csv")
    FRAME[20:].write_csv("p2.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRAME.write_csv().encode())))
    for data in (["p1.csv", "p2.csv"], ["p?.csv"], ["-"]):
        assert_allclose(estimates(run("fit", *data, FORMULA, "--json")), OLS, rtol=1e-5)
    lines = (f"{t} 1:{a} 2:{b} 3:{c}\n" for t, (a, b, c) in zip(y, Z, strict=True))
    (folder / "d.svm").write_text("".join(lines))
    assert_allclose(estimates(run("fit", "d.svm", "y ~ .", "--json", "--save", "m")), OLS, 1e-5)
    found = pl.read_csv(run("predict", "m", "d.svm").out.encode())["prediction"]
    assert_allclose(found, OLS[0] + Z @ OLS[1:], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fit", "absent.csv", FORMULA], 1, "absent.csv"),
        (["fit", "data.csv", "y ~ kinds"], 1, "Did you mean 'kind'"),
        (["fit", "data.csv", "y ~ (a"], 1, "formula"),
        (["fit", "data.csv", FORMULA, "--family", "normal"], 1, "gaussian"),
        (["fit", "data.csv", FORMULA, "--alpha", "big"], 2, "a number, cv or 1se"),
        (["fit", "data.csv", FORMULA, "--lower", "0", "--lower", "a=1"], 2, "TERM=X"),
        (["fit", "data.csv", FORMULA, "--encoding", "klingon"], 1, "not an encoding"),
        (["fit", "data.csv", FORMULA, "--save", "./data.csv"], 1, "overwrite an input"),
        (["fit", "data.csv", FORMULA, "--save", "m", "--report", "m"], 1, "overwrite"),
        (["fit", "data.csv", FORMULA, "--report", "no/r.html"], 1, "folder"),
        (["fit", "data.csv", FORMULA, "--colour"], 2, "--colour"),
        (["fit", FORMULA, "data.csv"], 1, "The formula comes last"),
        (["fit"], 2, "Missing"),
        (["predict", "data.csv", "data.csv"], 1, "model"),
        (["predict", "absent.json", "data.csv"], 1, "absent.json"),
    ],
)
def test_errors_take_one_line(run, folder, arguments, status, message):
    printed = run(*arguments, status=status)
    assert printed.out == ""
    assert printed.err.startswith("Error: ")
    assert message in printed.err
    assert printed.err.count("\n") == 1
    assert os.listdir(folder) == ["data.csv"]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_predict_writes_a_row_for_each_row(run, monkeypatch, name):
    monkeypatch.setattr(tables, "BATCH_ROWS", 16)
    run("fit", "data.csv", FORMULA, "--save", "m.json")
    new = FRAME["c", "a", "b"]
    new[3, "a"] = new[20, "a"] = new[20, "b"] = new[20, "c"] = None
    new.write_csv("new.csv")
    run("predict", "m.json", "new.csv", "--output", name)
    found = (pd.read_csv if name == "out.csv" else pd.read_parquet)(name)["prediction"]
    expected = OLS[0] + Z @ OLS[1:]
    expected[[3, 20]] = np.nan
    assert_allclose(found, expected, atol=1e-4)


def test_predict_gives_intervals(run):
    run("fit", "data.csv", FORMULA, "--save", "m.json")
    printed = run("predict", "m.json", "data.csv", "--interval", "prediction", "--level", "0.8")
    expected = gramian.load("m.json").predict(FRAME, "prediction", level=0.8)
    assert_allclose(pl.read_csv(printed.out.encode()), expected)


def test_predict_takes_a_streamed_model(run):
    run("stream", "data.csv", "yb ~ a + kind", "--save", "m.json")
    found = pl.read_csv(run("predict", "m.json", "data.csv").out.encode())["prediction"]
    assert_allclose(found, gramian.load("m.json").predict(FRAME))
    assert found.std() > 0


def test_class_names_and_levels_stay_text(run):
    printed = run("fit", "data.csv", "kind ~ a", "--family", "multinomial", "--save", "m.json")
    assert "\x1b" not in printed.out
    found = pl.read_csv(run("predict", "m.json", "data.csv").out.encode())
    assert found.columns[:2] == ["p_=1+1", "p_@x"]
    assert_allclose(found.sum_horizontal(), 1)


def test_predict_never_damages_a_file(run, folder, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 16)
    run("fit", "data.csv", "y ~ kind", "--save", "m.json")
    (folder / "link.csv").symlink_to("data.csv")
    (folder / "old.csv").write_text("kept")
    (folder / "new.csv").write_text("kind\n" + "@x\n" * 40 + "unseen\n")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for output in ("data.csv", "link.csv", "m.json"):
        assert "overwrite" in run("predict", "m.json", "d*.csv", "-o", output, status=1).err
    for output in ("old.csv", "new.parquet"):
        assert "'unseen'" in run("predict", "m.json", "new.csv", "-o", output, status=1).err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def loaded_by(*arguments):
    program = "import sys, gramian.cli as c; assert not c.run(sys.argv[1:]); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


def test_commands_load_only_what_they_need(run):
    assert run("--version").out == f"gramian {gramian.__version__}\n"
    assert "houses.csv" in run("fit", "--help").out
    assert not loaded_by("--help") & {"numpy", "polars", "numba", "rich"}
    unwanted = {"sklearn", "matplotlib", "scipy.stats", "pandas", "pyarrow", "jinja2", "rich.text"}
    assert not loaded_by("fit", "data.csv", FORMULA, "--save", "model.json") & unwanted
    unwanted |= {"numba", "scipy.linalg", "scipy.special", "scipy.sparse"}
    assert not loaded_by("predict", "model.json", "data.csv") & unwanted


def test_the_copy_of_standard_input_is_removed(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    done = subprocess.run(
        [*COMMAND, "fit", "-", "y ~ x"],
        input=b"y,x\n1,2\n3,5\n4,9\n",
        capture_output=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    assert b"Intercept" in done.stdout
    assert not list(scratch.iterdir())


def test_a_closed_pipe_is_quiet_and_loses_no_file(folder):
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (["fit", "data.csv", FORMULA, "--save", "m"], ["predict", "m", "data.csv"]):
        done = subprocess.run([*COMMAND, *arguments], stdout=writer, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (1, b"")
    os.close(writer)


def test_an_interrupt_is_quiet_and_leaves_nothing(folder):
    command = [*COMMAND, "fit", "-", FORMULA, "--save", "m.json"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        # More than a pipe holds, so the write ends only once the child is reading.
        child.stdin.write(b"y,a,b,c\n" + b"1,2,3,4\n" * 100_000)
        child.stdin.flush()
        child.send_signal(signal.SIGINT)
        _, errors = child.communicate(timeout=60)
    assert (child.returncode, errors.strip()) == (130, b"")
    assert os.listdir(folder) == ["data.csv"]
