"""`gramian.stream`, its model and its checkpoints."""

import gzip
import inspect
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.metrics import log_loss, roc_auc_score

import gramian
from gramian.cli import run
from gramian.cli.stream import stream as command
from gramian.io import hashed_crosses, lines
from gramian.io.hashing import hash_name
from gramian.io.svmlight import read_svmlight
from gramian.model import stream_names, stream_tables

from support import shared

SAVED = Path(__file__).parent / "saved"


def clicks(n=3000, seed=0):
    """The ad "a1" does well everywhere, and "a0" only in the country "c0"."""
    rng = np.random.default_rng(seed)
    country, ad, x = rng.integers(4, size=n), rng.integers(6, size=n), rng.normal(size=n).round(3)
    eta = -1.5 + 4 * (country == 0) * (ad == 0) + (ad == 1) + x / 2
    return pl.DataFrame(
        {
            "click": (rng.random(n) < expit(eta)).astype(int),
            "country": [f"c{k}" for k in country],
            "ad": [f"a{k}" for k in ad],
            "x": x,
        }
    )


def as_vw(frame, labels=(-1, 1)):
    rows = frame.iter_rows()
    return "".join(f"{labels[y]} |country {c} |ad {a} | x:{x}\n" for y, c, a, x in rows)


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.vw").write_text(as_vw(clicks()))
    return tmp_path / "log.vw"


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(stream_tables, "PIECE_CELLS", 1000)


def assert_same(model, other):
    assert (model.results, model.intercept) == (other.results, other.intercept)
    assert_array_equal(model.slots, other.slots)
    assert_array_equal(model.weights, other.weights)


def vowpal_wabbit(options, train, test=()):
    """Progressive logits on the training lines, and logits on the test lines."""
    vw = pytest.importorskip("vowpalwabbit").Workspace(
        f"--ftrl --loss_function logistic -b 22 --quiet {options}"
    )
    progressive = []
    for line in train:
        example = vw.parse(line)
        vw.learn(example)
        progressive.append(example.get_simplelabel_prediction())
        vw.finish_example(example)
    predicted = [vw.predict(line) for line in test]
    vw.finish()
    return np.array(progressive), np.array(predicted)


def read_lines(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()


def piped(content):
    return io.TextIOWrapper(io.BufferedReader(io.BytesIO(content)))


def test_predictions_agree_with_vowpal_wabbit_on_rcv1():
    train, test = (shared(f"sparse/rcv1.{part}.vw.gz") for part in ("train", "test"))
    options = "--ftrl_alpha 2 --ftrl_beta 0.5 --l1 0.05 --l2 0.1"
    progressive, expected = vowpal_wabbit(options, read_lines(train), read_lines(test))
    model = gramian.stream(train, learning_rate=2, beta=0.5, l1=0.05, l2=0.1, like_vw=True)
    assert_allclose(logit(model.predict(test)), expected, atol=1e-4)
    y = [line[0] == "1" for line in read_lines(train)]
    assert model.progressive_loss == pytest.approx(log_loss(y, expit(progressive)), rel=1e-5)


@pytest.mark.parametrize(
    "crosses", [["ab"], ["ba"], ["aa"], ["ab", "ba"], ["::"], ["b:"], ["cab"], ["aba"], ["aaa"]]
)
def test_crosses_agree_with_vowpal_wabbit(tmp_path, crosses):
    rng = np.random.default_rng(0)
    text = [
        f"{rng.choice([-1, 1])} {w / 2 + 1} |a p{i}:0.5 q{j} |b r{k} s:v{i} |c {j} | t{k}"
        for i, j, k, w in rng.integers(4, size=(200, 4))
    ]
    (tmp_path / "log.vw").write_text("\n".join(text))
    kind = "quadratic" if len(crosses[0]) == 2 else "cubic"
    options = " ".join(f"--{kind} {cross}" for cross in crosses)
    expected = vowpal_wabbit(f"--ftrl_alpha 0.1 --ftrl_beta 1 {options}", text, text)[1]
    model = gramian.stream(tmp_path / "log.vw", l1=0, like_vw=True, **{kind: crosses})
    assert_allclose(logit(model.predict(tmp_path / "log.vw")), expected, atol=1e-4)


@pytest.mark.parametrize(("name", "label"), [("criteo", "label"), ("avazu", "click")])
def test_defaults_are_no_worse_than_vowpal_wabbit(name, label):
    path = shared(f"sparse/{name}.csv.gz")
    cells = pd.read_csv(path, dtype=str, keep_default_na=False)
    y = cells.pop(label).astype(int)
    text = [
        f"{2 * click - 1} | " + " ".join(f"{k}={v}" for k, v in row.items() if v)
        for click, row in zip(y, cells.to_dict("records"), strict=True)
    ]
    theirs = log_loss(y, expit(vowpal_wabbit("", text)[0]))
    model = gramian.stream(path, f"{label} ~ .")
    assert model.progressive_loss < theirs
    assert model.predicted_over_observed == pytest.approx(1, abs=0.05)


def test_scores_are_those_of_the_progressive_predictions(tmp_path):
    frame = clicks()
    text = (f"{y} {c[1]}:1 1{a[1]}:1 20:{x}" for y, c, a, x in frame.iter_rows())
    (tmp_path / "log.svm").write_text("\n".join(text))
    X, y = read_svmlight(tmp_path / "log.svm")
    estimator = gramian.FTRLClassifier(l1=0.5).fit(X, y)
    model, p = gramian.stream(tmp_path / "log.svm"), expit(estimator.progressive_scores_)
    assert model.progressive_loss == pytest.approx(log_loss(y, p), rel=1e-6)
    assert model.auc == pytest.approx(roc_auc_score(y, p), abs=1e-4)
    assert model.predicted_over_observed == pytest.approx(p.sum() / y.sum(), rel=1e-6)
    assert_allclose(model.predict(tmp_path / "log.svm"), estimator.predict_proba(X)[:, 1], 1e-5)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_chunks_threads_files_and_label_codes_change_nothing(log, monkeypatch, n_jobs):
    whole = gramian.stream(log, quadratic="ca")
    monkeypatch.setattr(lines, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(hashed_crosses, "_BATCH_ENTRIES", 50)
    for k, part in enumerate(clicks().iter_slices(1100)):
        (log.parent / f"part{k}.vw").write_text(as_vw(part, labels=(0, 1)))
    parts = gramian.stream(log.parent / "part*.vw", quadratic="ca", n_jobs=n_jobs)
    assert_same(parts, whole)
    assert_array_equal(parts.predict(log, n_jobs=n_jobs), whole.predict(log, n_jobs=1))


def test_standard_input(log, monkeypatch):
    monkeypatch.setattr(sys, "stdin", piped(log.read_bytes()))
    assert_same(gramian.stream("-"), gramian.stream(log))


def test_the_first_bad_line_is_the_one_reported(log, small_pieces):
    log.write_text(as_vw(clicks(2000)) + "2 | a\n" * 2000)
    with pytest.raises(ValueError, match=r"line 2001: the label '2' is not 0, 1 or -1"):
        gramian.stream(log)


def test_a_table_is_the_same_stream_in_every_storage(tmp_path, log, small_pieces):
    frame, formula = clicks(), "click ~ country * ad + I(x)"
    frame.write_csv(tmp_path / "log.csv")
    frame.write_parquet(tmp_path / "log.parquet", row_group_size=700)
    expected = gramian.stream(frame, formula)
    for data in (tmp_path / "log.csv", tmp_path / "log.parquet", frame.to_pandas()):
        assert_same(gramian.stream(data, formula), expected)
    assert_allclose(expected.predict(frame), gramian.stream(log, quadratic="ca").predict(log), 1e-6)
    assert expected.predict(frame["x", "ad", "country"][7]) == expected.predict(frame)[7]


def test_a_category_is_the_same_as_text_integer_or_float(tmp_path):
    frame = pl.DataFrame({"click": [1, 0, 0] * 50, "code": [7, 8, None] * 50})
    model = gramian.stream(frame, "click ~ C(code)")
    expected = model.predict(frame[:2])
    assert expected[0] > model.predict(frame[2])[0] > expected[1]
    (tmp_path / "new.csv").write_text("code\n7.0\n8\n")
    for data in (tmp_path / "new.csv", {"code": [7.0, 8.0]}, {"code": ["7", "8"]}):
        assert_array_equal(model.predict(data), expected)


def test_text_that_looks_like_numbers_in_new_data_stays_text(tmp_path):
    frame = pl.DataFrame({"click": [1, 0] * 50, "site": ["1e5", "abc"] * 50})
    model = gramian.stream(frame, "click ~ site")
    (tmp_path / "new.csv").write_text("site\n1e5\n")
    assert model.predict(tmp_path / "new.csv") == model.predict(frame)[0]


def test_whole_numbers_get_bins_so_that_a_count_need_not_act_linearly():
    count = np.random.default_rng(0).choice([0, 3, 130, 10**6], 2000)
    frame = pl.DataFrame({"click": count == 130, "count": count})
    model = gramian.stream(frame, "click ~ count")
    assert set(model.top_weights(2)["feature"]) == {"count=128..159", "count=130"}
    assert model.progressive_loss < gramian.stream(frame, "click ~ I(count)").progressive_loss / 2


def test_a_gaussian_stream_with_weights_and_an_offset():
    rng = np.random.default_rng(0)
    x, base, trusted = 100 * rng.normal(size=5000), rng.normal(size=5000), rng.random(5000) < 0.8
    y = np.where(trusted, 50 + 0.03 * x + base, -1000)
    frame = pl.DataFrame({"y": y, "x": x, "base": base, "w": trusted * 1.0})
    model = gramian.stream(frame, "y ~ . + offset(base)", family="gaussian", weights="w")
    assert model.top_weights()["feature"].to_list() == ["x"]
    assert_allclose(model.predict(frame.drop("y", "w")), 50 + 0.03 * x + base, atol=0.05)


@pytest.mark.parametrize("row", ["2,a,1", ",a,1", "1,a,0", "1,a,-1"])
def test_a_bad_row_of_a_table_is_named_or_skipped(tmp_path, row):
    (tmp_path / "a.csv").write_text("click,ad,x\n" + "1,a,1\n0,b,\n" * 3)
    (tmp_path / "b.csv").write_text(f"click,ad,x\n1,a,2\n{row}\n")
    with pytest.raises(ValueError, match=r"b\.csv, line 3: .*'(click|(log\(x\) at )?x)="):
        gramian.stream(tmp_path / "*.csv", "click ~ ad + log(x)")
    model = gramian.stream(tmp_path / "*.csv", "click ~ ad + log(x)", skip_bad_lines=True)
    assert (model.rows, model.skipped) == (7, 1)


def test_crosses_are_found_named_and_penalised_apart(log):
    model = gramian.stream(log, quadratic="ca")
    assert model.top_weights(1)["feature"][0] == "country^c0*ad^a0"
    assert model.progressive_loss < gramian.stream(log).progressive_loss - 0.01
    features = gramian.stream(log, quadratic="ca", cross_penalty=1e6).top_weights(99)["feature"]
    assert "ad^a1" in features
    assert not features.str.contains("*", literal=True).any()
    alone = gramian.stream(clicks(), "click ~ country:ad").top_weights(99)["feature"]
    assert alone[0] == "country=c0*ad=a0"
    assert alone.str.contains("*", literal=True).all()


def test_names_are_bounded_and_follow_features_that_come_late(tmp_path, small_pieces, monkeypatch):
    monkeypatch.setattr(stream_names, "KEPT_NAMES", 20)
    rng = np.random.default_rng(0)
    text = [f"{k % 2} | rare{k}" for k in range(20_000)]
    text += [f"{y} | rare{k} {'late' * y}" for k, y in enumerate(rng.integers(2, size=3000))]
    (tmp_path / "log.vw").write_text("\n".join(text))
    model = gramian.stream(tmp_path / "log.vw", l1=0)
    assert len(model.names) == 20 < len(model.slots)
    assert model.top_weights(1)["feature"][0] == "late"


@pytest.mark.parametrize("form", ["vw", "crossed", "svm", "csv"])
def test_each_of_the_largest_weights_has_its_own_name(tmp_path, monkeypatch, form):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(stream_tables, "PIECE_CELLS", 4000)
    rng = np.random.default_rng(0)
    levels = (1e5 ** rng.random((60_000, 3))).astype(int)
    y = rng.logistic(size=len(levels)) < rng.normal(size=10**5)[levels].sum(axis=1)
    line = {"svm": "{:d} {}:1 {}:1 {}:1", "csv": "{:d},v{},v{},v{}"}
    text = map(line.get(form, "{:d} |a v{} |b v{} |c v{}").format, y, *levels.T, strict=True)
    (tmp_path / "log").write_text("y,a,b,c\n" * (form == "csv") + "\n".join(text))
    options = {"crossed": {"quadratic": "ab"}, "csv": {"formula": "y ~ ."}}.get(form, {})
    model = gramian.stream(tmp_path / "log", **options)
    assert len(model.slots) > 2 * stream_names.KEPT_NAMES
    for name, _, slot in model.top_weights(1000).rows():
        hashed = 0
        for member in name.replace("=", "^").split("*"):
            space, _, level = member.rpartition("^")
            hashed = (16777619 * hashed) ^ hash_name(level, hash_name(space))
        assert hashed % 2**22 == slot, name


def test_equal_weights_have_names(tmp_path):
    rows = (f"{y} | " + " ".join(f"f{y}_{k}" for k in range(6000)) for y in (1, 0))
    (tmp_path / "log.vw").write_text("\n".join(rows))
    features = gramian.stream(tmp_path / "log.vw", l1=0).top_weights(1000)["feature"]
    assert features.str.starts_with("f").all()


def test_names_follow_when_the_largest_weights_shrink(tmp_path, small_pieces, monkeypatch):
    monkeypatch.setattr(stream_names, "KEPT_NAMES", 20)
    monkeypatch.setattr(stream_names, "_PERIOD", 1000)
    text = [f"{y} | early{k}" for y in (100, 0) for _ in range(20) for k in range(100)]
    text += [f"{k + 1} | late{k}" for _ in range(20) for k in range(10)]
    (tmp_path / "log.vw").write_text("\n".join(text))
    options = {"family": "gaussian", "like_vw": True, "learning_rate": 30}
    features = gramian.stream(tmp_path / "log.vw", **options).top_weights(10)["feature"]
    assert "late9" in features
    assert not features.str.starts_with("#").any()


@pytest.mark.parametrize(
    ("name", "formula", "most"),
    [
        ("imdb5k.svm", None, 0.436),
        ("criteo.csv", "label ~ .", 0.465),
        ("criteo.csv", "label ~ .^2", 0.47),
        ("avazu.csv", "click ~ .", 0.433),
        ("avazu.csv", "click ~ (. - id)^2", 0.433),
    ],
)
def test_one_default_rate_suits_documents_clicks_and_all_pairs(name, formula, most):
    # Full steps give 0.43 on the reviews but 0.79 on avazu's pairs; short ones 0.51 and 0.43.
    assert gramian.stream(shared(f"sparse/{name}.gz"), formula).progressive_loss < most


def test_the_command_has_the_defaults_of_the_function():
    options = inspect.signature(command).parameters
    for name, parameter in list(inspect.signature(gramian.stream).parameters.items())[2:]:
        assert (options[name].default or None) == (parameter.default or None), name


def test_the_keep_rate_restores_the_rate_of_clicks():
    frame = clicks(30_000)
    kept = frame.filter(
        (frame["click"].to_numpy() == 1) | (np.random.default_rng(1).random(30_000) < 0.2)
    )
    plain, corrected = (gramian.stream(kept, "click ~ .", keep_rate=r) for r in (1, 0.2))
    assert_allclose(logit(corrected.predict(frame)), logit(plain.predict(frame)) + np.log(0.2))
    assert corrected.predict(frame).mean() == pytest.approx(frame["click"].mean(), rel=0.06)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 29}, "from 1 to 28"),
        ({"family": "poisson"}, "'binomial' or 'gaussian'"),
        ({"quadratic": ["abc"]}, "first letters of 2"),
        ({"keep_rate": 0.5, "family": "gaussian"}, "needs the family 'binomial'"),
        ({"resume": True}, "name the checkpoint"),
        ({"formula": None}, "needs a formula"),
        ({"formula": "click ~ spline(x, 4)"}, "cannot stream"),
        ({"formula": "click ~ ad:country:x:log(x)"}, "pairs and triples"),
        ({"formula": "click ~ nothing"}, "nothing"),
        ({"formula": "ad ~ x"}, "label 'ad=a"),
        ({"quadratic": "ab"}, "write a:b"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        gramian.stream(clicks(10), **{"formula": "click ~ ."} | options)


def test_other_formats_and_empty_input_are_refused(log):
    model, other = gramian.stream(log), log.with_name("other")
    other.write_text("1 3:1\n")
    with pytest.raises(ValueError, match="is svmlight text, but the model learns from vw"):
        model.predict(other)
    with pytest.raises(ValueError, match="not tables"):
        model.predict(clicks(5))
    other.write_text("\n")
    with pytest.raises(ValueError, match="no rows"):
        gramian.stream(other)


def test_a_saved_model_holds_only_non_zero_weights_and_predicts_the_same(tmp_path):
    model = gramian.stream(clicks(), "click ~ . + country:ad", keep_rate=0.5, l1=np.float32(5))
    model.save(tmp_path / "model.json")
    loaded = gramian.load(tmp_path / "model.json")
    assert_same(loaded, model)
    assert 0 < len(loaded.weights) == np.count_nonzero(loaded.weights) < 35
    assert_array_equal(loaded.predict(clicks(seed=1)), model.predict(clicks(seed=1)))
    assert loaded.top_weights().equals(model.top_weights())


def test_a_file_of_version_one_still_loads():
    model = gramian.load(SAVED / "stream-1.json")
    weights = dict(model.top_weights(99).select("feature", "weight").rows())
    expected = sum(weights[name] for name in ("country=c0", "ad=a0", "country=c0*ad=a0"))
    predicted = model.predict({"country": ["c0"], "ad": ["a0"], "x": [0.5]})
    assert logit(predicted[0]) == pytest.approx(model.intercept + expected + weights["x"] / 2)


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"slots": [2**22], "weights": [1]}, {"weights": [1]}, {"layout": {}}],
)
def test_a_damaged_model_file_is_a_clear_error(tmp_path, change):
    document = json.loads((SAVED / "stream-1.json").read_text()) | change
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match=r"damaged|format version 2"):
        gramian.load(tmp_path / "model.json")


@pytest.mark.parametrize("formula", [None, "click ~ . + country:ad"])
def test_a_checkpoint_survives_a_bad_line_and_resumes_to_the_bit(tmp_path, small_pieces, formula):
    frame = clicks()
    frame[2000, "click"] = 2
    data = tmp_path / "log"
    data.write_text(frame.write_csv() if formula else as_vw(frame, (0, 1, 2)))
    options = {"formula": formula, "bits": 12, "checkpoint": tmp_path / "checkpoint"}
    with pytest.raises(ValueError, match=r"line 200[12]"):
        gramian.stream(data, **options, checkpoint_seconds=0)
    rows = json.loads(np.load(tmp_path / "checkpoint")["header"].tobytes())["counts"][0]
    assert 1700 < rows <= 2000
    for name in ("resumed", "finished"):
        gramian.stream(data, **options, resume=True, skip_bad_lines=True).save(tmp_path / name)
    gramian.stream(data, formula, 12, skip_bad_lines=True).save(tmp_path / "whole")
    assert len({(tmp_path / name).read_bytes() for name in ("resumed", "finished", "whole")}) == 1


def test_long_rows_and_changing_names_resume_to_the_bit(tmp_path, small_pieces, monkeypatch):
    monkeypatch.setattr(stream_names, "KEPT_NAMES", 20)
    words = np.random.default_rng(0).integers(500, size=(400, 60))
    text = [f"{int(row.mean() > 250)} | w" + " w".join(map(str, row)) for row in words]
    data, options = tmp_path / "log.vw", {"bits": 12, "checkpoint": tmp_path / "checkpoint"}
    data.write_text("\n".join([*text[:200], "oops", *text[200:]]))
    with pytest.raises(ValueError, match="line 201"):
        gramian.stream(data, **options, checkpoint_seconds=0)
    resumed = gramian.stream(data, **options, resume=True, skip_bad_lines=True)
    whole = gramian.stream(data, bits=12, skip_bad_lines=True)
    assert_same(resumed, whole)
    assert resumed.names == whole.names


def test_changed_settings_input_or_checkpoint_are_refused(log):
    path = log.with_name("checkpoint")
    gramian.stream(log, bits=10, checkpoint=path)
    saved, text = path.read_bytes(), log.read_text()

    def refused(message, **options):
        with pytest.raises(ValueError, match=message):
            gramian.stream(log, checkpoint=path, **{"bits": 10, "resume": True} | options)

    refused("exists", resume=False)
    refused("bits was 10, and is now 11", bits=11)
    refused("quadratic was", quadratic="ca")
    for changed in (text.replace("c1", "c2", 1), text + "1 | a\n"):
        log.write_text(changed)
        refused("the input has changed")
    assert path.read_bytes() == saved
    log.write_text(text)
    for damaged in (saved[:-100], saved[:5000] + b"junk" + saved[5004:], b""):
        path.write_bytes(damaged)
        refused("damaged")


def test_a_killed_command_resumes_to_the_same_file(tmp_path, monkeypatch):
    text = (as_vw(clicks()) * 50).encode()
    checkpoint, resumed, whole = (str(tmp_path / name) for name in ("state", "resumed", "whole"))
    arguments = ["stream", "-", "-q", "ca", "--bits", "16"]
    program = [sys.executable, "-c", "from gramian.cli import main; main()", *arguments]
    with subprocess.Popen([*program, "--checkpoint", checkpoint], stdin=subprocess.PIPE) as child:
        child.stdin.write(text[: lines.CHUNK_BYTES + 100_000])
        child.stdin.flush()
        while not Path(checkpoint).exists() and child.poll() is None:
            time.sleep(0.05)
        child.kill()
    assert Path(checkpoint).exists()
    for more in (["--checkpoint", checkpoint, "--resume", "--save", resumed], ["--save", whole]):
        monkeypatch.setattr(sys, "stdin", piped(text))
        assert run([*arguments, *more]) == 0
    assert Path(resumed).read_bytes() == Path(whole).read_bytes()


def test_a_pipe_cut_short_does_not_spoil_the_checkpoint(log, small_pieces, monkeypatch):
    for text in (log.read_bytes()[:-30_000].rpartition(b"\n")[0], log.read_bytes()):
        monkeypatch.setattr(sys, "stdin", piped(text))
        model = gramian.stream("-", bits=10, checkpoint=log.with_name("state"), resume=True)
    assert_same(model, gramian.stream(log, bits=10))


def test_the_command_prints_saves_and_predicts(tmp_path, capfd):
    data, saved, formula = str(tmp_path / "log.csv"), str(tmp_path / "model.json"), "click ~ ."
    clicks().write_csv(data)
    model = gramian.stream([data, data], formula)
    assert run(["stream", data, data, formula, "--json", "--save", saved]) == 0
    printed = json.loads(capfd.readouterr().out)
    assert (printed["rows"], printed["progressive_loss"]) == (6000, model.progressive_loss)
    assert run(["predict", saved, data]) == 0
    assert_allclose(np.array(capfd.readouterr().out.split()[1:], float), model.predict(data))
    assert run(["stream", data, formula]) == 0
    assert "ad=a1" in capfd.readouterr().out
    assert run(["stream", data, formula, "--save", data]) == 1
    assert "would overwrite an input" in capfd.readouterr().err


def test_progress_shows_the_scores(log, small_pieces, monkeypatch):
    seen = []
    monkeypatch.setattr("gramian.model.streaming._REFRESH_SECONDS", 0)
    monkeypatch.setattr(
        "gramian.runtime.progress.Bar.advance", lambda _, steps, label: seen.append((steps, label))
    )
    model = gramian.stream(log)
    assert sum(steps for steps, _ in seen) == log.stat().st_size
    assert seen[-1][1].startswith(f"3,000 rows, loss {model.progressive_loss:.4f}, AUC 0.")


def counts(n, seed):
    """Twelve heavy-tailed counts and twenty categories. One of each matters."""
    rng = np.random.default_rng(seed)
    columns = {f"n{k}": np.floor(rng.lognormal(k / 2, 2.5, n)) for k in range(12)}
    columns |= {f"c{k}": rng.choice(list("abcdef"), n) for k in range(20)}
    eta = -2.5 + 0.4 * np.log1p(columns["n3"]) + 1.5 * (columns["c0"] == "a")
    return pl.DataFrame({"label": rng.logistic(size=n) < eta, **columns})


def assert_holds_up(model, data, y, gap):
    held_out = log_loss(y, model.predict(data))
    assert held_out == pytest.approx(model.progressive_loss, abs=gap)
    assert max(held_out, model.progressive_loss) < log_loss(y, np.full(len(y), y.mean()))


@pytest.mark.parametrize("bits", [18, 22])
@pytest.mark.parametrize("terms", [".^2", ". + n3:c1 + n7:c2 + n9:n11 + n8:n10:c3"])
def test_crossed_counts_predict_as_well_as_the_progressive_loss_says(terms, bits):
    model, new = gramian.stream(counts(20_000, 0), f"label ~ {terms}", bits), counts(10_000, 1)
    assert_holds_up(model, new, new["label"].to_numpy(), 0.025)


def test_crossed_counts_in_vowpal_wabbit_text_hold_up_too(tmp_path):
    for seed in (0, 1):
        frame = counts(6000, seed)
        rows = frame["label", "n3", "n9", "c0", "c1"].iter_rows()
        text = (f"{y:d} |n a:{a} b:{b} |c c={c} d={d}\n" for y, a, b, c, d in rows)
        (tmp_path / f"{seed}.vw").write_text("".join(text))
    model = gramian.stream(tmp_path / "0.vw", quadratic="::")
    assert_holds_up(model, tmp_path / "1.vw", frame["label"].to_numpy(), 0.025)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("criteo", "label ~ .^2"),
        ("criteo", "label ~ . + I2:C3 + I5:C3 + I5:C4 + I5:C12"),
        ("avazu", "click ~ (. - id)^2"),
    ],
)
def test_crosses_of_real_logs_hold_up(name, formula):
    frame = pd.read_csv(shared(f"sparse/{name}.csv.gz"))
    model, new = gramian.stream(frame[:6000], formula), frame[6000:]
    assert_holds_up(model, new, new[formula.split()[0]].to_numpy(), 0.025)


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_a_rows_progressive_loss_is_that_of_predict_just_before(family):
    frame = clicks(201)
    frame[200, "x"] = 1000
    before, after = (
        gramian.stream(rows, "click ~ x * ad", family=family) for rows in (frame[:200], frame)
    )
    error = abs(frame["click"][200] - before.predict(frame[200])[0])
    expected = -np.log1p(-error) if family == "binomial" else error**2
    assert 201 * after.progressive_loss - 200 * before.progressive_loss == pytest.approx(
        expected, rel=1e-4
    )


@pytest.mark.parametrize("before", [10, 30_000])
@pytest.mark.parametrize("row", ["1,2,a,3", "1", "oops,1,a", "1,oops,a", '1,2,"a', '1,"2"x,a'])
def test_any_malformed_line_of_a_csv_is_skipped_and_counted(tmp_path, monkeypatch, row, before):
    monkeypatch.setattr("gramian.io.delimited.BLOCK_BYTES", 150_000)
    head, tail = "y,x,g\n" + "1,2,a\n0,,b\n" * before, "0,1,c\n" * 5
    (tmp_path / "bad.csv").write_text(f"{head}{row}\n{tail}{row}\n")
    (tmp_path / "clean.csv").write_text(head + tail)
    with pytest.raises(ValueError, match=f"line {2 * before + 2}"):
        gramian.stream(tmp_path / "bad.csv", "y ~ .")
    model = gramian.stream(tmp_path / "bad.csv", "y ~ .", skip_bad_lines=True)
    assert (model.rows, model.skipped) == (2 * before + 5, 2)
    assert_array_equal(model.weights, gramian.stream(tmp_path / "clean.csv", "y ~ .").weights)


@pytest.mark.parametrize("learn", [gramian.stream, lambda *given: gramian.fit(*given[::-1])])
def test_padding_around_a_level_does_not_count_in_any_storage(tmp_path, learn):
    frame = pd.DataFrame({"y": [0, 1, 0, 1, 1, 0] * 50, "g": ["a ", " é", "a", "e\u0301"] * 75})
    frame["y"] |= frame.index % 4 == 1
    frame.to_csv(tmp_path / "a.csv", index=False)
    pl.DataFrame(frame.to_dict("list")).write_parquet(tmp_path / "a.parquet")
    model = learn(tmp_path / "a.csv", "y ~ g")
    expected = np.asarray(model.predict(tmp_path / "a.csv"))
    assert expected[0] == expected[2] < expected[1] == expected[3]
    for data in (frame, frame.astype({"g": "category"}), tmp_path / "a.parquet"):
        assert_array_equal(model.predict(data), expected)
        assert_allclose(learn(data, "y ~ g").predict(tmp_path / "a.csv"), expected)


def test_a_cross_of_a_namespace_that_never_comes_warns(log):
    with pytest.warns(UserWarning, match="No namespace starts with 'z'"):
        gramian.stream(log, quadratic=["ca", "cz"])
    for _ in range(2):  # Resuming a finished pass does not warn.
        gramian.stream(log, bits=10, quadratic="c:", checkpoint=log.with_name("c"), resume=True)


def test_neighbouring_identifiers_are_told_apart():
    model = gramian.stream({"y": [0, 1] * 2000, "ad": [1001, 1002] * 2000}, "y ~ ad")
    assert set(model.top_weights(2)["feature"]) == {"ad=1001", "ad=1002"}
    assert_allclose(model.predict({"ad": [1001.0, 1002.0]}), [0, 1], atol=0.1)


@pytest.mark.parametrize("dtype", [pl.String, pl.Enum(["No", "yes"])])
def test_yes_and_no_are_labels(dtype):
    words = clicks().with_columns(pl.col("click").replace_strict({0: "No", 1: "yes"}).cast(dtype))
    assert_same(gramian.stream(words, "click ~ ."), gramian.stream(clicks(), "click ~ ."))
    with pytest.raises(ValueError, match="'y=won' is not 0, 1, -1, yes, no, true or false"):
        gramian.stream({"y": ["won", "lost"], "x": [1, 2]}, "y ~ x")


def test_a_formula_for_text_without_columns_is_refused(log):
    with pytest.raises(ValueError, match="is vw text, but a formula needs"):
        gramian.stream(log, "y ~ .")


@pytest.mark.parametrize("like_vw", [False, True])
def test_a_model_of_svmlight_text_scores_a_matrix(tmp_path, like_vw):
    path = tmp_path / "log.svm"
    path.write_text("1 0:1 300:50\n0 2:0.5\n0\n" * 20)
    model, X = gramian.stream(path, bits=8, like_vw=like_vw), read_svmlight(path)[0]
    for matrix in (X, X.tocsc(), X.toarray()):
        assert_array_equal(model.predict(matrix), model.predict(path))
    X[1, 2] = np.nan
    with pytest.raises(ValueError, match="position 1: the value in 'column 2'"):
        model.predict(X)


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        (
            ["2024-01-01", "2024-02-01T08:30:00.50"],
            np.array(["2024-01-01", "2024-02-01T08:30:00.5"], "M8[us]"),
        ),
        ([False, True], [0, 1]),
    ],
)
def test_a_category_keeps_its_effect_in_other_storage(trained, scored):
    model = gramian.stream({"k": trained * 200, "y": [0, 1] * 200}, "y ~ C(k)")
    found = model.predict({"k": scored})
    assert found[1] - found[0] > 0.5
    assert np.array_equal(found, model.predict({"k": trained}))


def test_three_classes_are_refused():
    with pytest.raises(ValueError, match="Both -1 and 0"):
        gramian.stream({"x": [1, 2, 3], "y": [-1, 0, 1]}, "y ~ x")


def test_a_value_outside_a_domain_names_the_function():
    with pytest.raises(ValueError, match=r"log\(x\) at x=0"):
        gramian.stream({"x": [2, 0], "y": [1, 0]}, "y ~ log(x)")


def test_long_identifiers_stay_apart():
    ids = [120208765432100001, 120208765432100002]
    model = gramian.stream({"ad": ids * 200, "y": [0, 1] * 200}, "y ~ ad")
    assert np.diff(model.predict({"ad": ids})) > 0.5


def test_a_code_in_a_text_column_may_come_back_as_a_float():
    model = gramian.stream(
        {"plan": ["1", "2", "A", "B", "C"] * 200, "y": [0, 1, 0, 0, 1] * 200}, "y ~ plan"
    )
    assert_array_equal(model.predict({"plan": ["1.0", "2.0"]}), model.predict({"plan": ["1", "2"]}))
    assert_array_equal(model.predict({"plan": ["1,0", "2,0"]}), model.predict({"plan": ["1", "2"]}))


def test_a_text_column_that_comes_back_as_truth_values_is_refused():
    model = gramian.stream({"k": ["True", "False", "unsure"] * 9, "y": [0, 1, 0] * 9}, "y ~ k")
    with pytest.raises(ValueError, match="k is Boolean, but in training it was text"):
        model.predict({"k": [True, False]})


def test_weights_that_sum_to_one_are_pointed_out():
    with pytest.warns(UserWarning, match="weights sum to only 1,"):
        gramian.stream(clicks().with_columns(w=pl.lit(1 / 3000)), "click ~ ad", weights="w")
