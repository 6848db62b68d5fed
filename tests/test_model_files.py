"""Model files: what they keep, what they leave out, and what `load` refuses."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian
from gramian.model.files import VERSION

from support import Z, w, y, yb, yc

SAVED = Path(__file__).parent / "saved"
FORMULA = "y ~ spline(a, 3) + poly(b, 2) + I(-c^2)*g + day + offset(c/2)"
DATA = pd.DataFrame(Z, columns=list("abc")).assign(
    y=y,
    bad=yb,
    count=yc,
    w=w + 1,
    g=np.tile(["<u>", "v'", "wü"], 20),
    day=pd.date_range("2020-01-01", periods=60),
)


def first_fit():
    return gramian.fit(FORMULA, DATA, weights="w", missing="impute")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {"weights": "w", "missing": "impute"}),
        (FORMULA, {"alpha": "1se", "cv": 3}),
        ("y ~ 0 + g", {"alpha": 0.1, "l1_ratio": 0}),
        ("y ~ 1", {}),
        ("y ~ a + C(bad)", {"family": "huber"}),
        ("y ~ a + b", {"family": "quantile", "quantile": 0.8, "lower": 0}),
        ("bad ~ a*b", {"family": "binomial", "keep_rate": 0.2, "firth": True}),
        ("g ~ a + b", {"family": "multinomial"}),
        ("count ~ a", {"family": "tweedie", "power": 1.2}),
    ],
)
def test_a_loaded_model_predicts_and_summarises_identically(formula, options, tmp_path):
    model = gramian.fit(formula, DATA, **options)
    model.save(tmp_path / "first.json")
    loaded, new = gramian.load(tmp_path / "first.json"), DATA.assign(a=DATA.a.shift())
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert loaded.table().equals(model.table())
    assert str(loaded.summary()) == str(model.summary())
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "second.json").read_text() == (tmp_path / "first.json").read_text()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_file_of_each_version_still_loads(version):
    loaded, fresh = gramian.load(SAVED / f"model-{version}.json"), first_fit()
    new = DATA.assign(b=DATA.b.shift())
    assert_allclose(loaded.predict(new, "prediction"), fresh.predict(new, "prediction"), rtol=1e-9)
    assert_allclose(loaded.anova()["sum_sq"], fresh.anova()["sum_sq"], rtol=1e-9)


def test_a_file_holds_no_rows_and_says_what_needs_them(tmp_path):
    gramian.fit("y ~ a + g", pd.concat([DATA] * 100)).save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 3000
    loaded = gramian.load(tmp_path / "m.json")
    for ask in (
        loaded.diagnostics,
        lambda: loaded.table("HC3"),
        lambda: loaded.plot("qq"),
        lambda: loaded.report(tmp_path / "r.html"),
    ):
        with pytest.raises(ValueError, match="training rows"):
            ask()


def changed(tmp_path, place, value):
    document = json.loads((SAVED / f"model-{VERSION}.json").read_text())
    reduce(getitem, place[:-1], document)[place[-1]] = value
    (tmp_path / "m.json").write_text(json.dumps(document))
    return tmp_path / "m.json"


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format"], "other", "not a model file"),
        (["version"], 99, "version 99"),
        (["fit", "formula"], "y ~ open(x)", "cannot call 'open'"),
        (["design", "variables", 2, "expression"], "exec(c)", "cannot call 'exec'"),
        (["design", "offsets", 0], "c.real()", "Cannot read"),
        (["design", "variables", 0, "knots"], [3, 2, 1, 0], "rising order"),
        (["design", "variables", 3, "levels"], ["<u>", "v'"], "not those of its design"),
        (["design", "terms", 0], [17], "no variable"),
        (["inference", "centred", 1], float("nan"), "not all finite"),
        (["inference", "coef"], [1.0], "damaged"),
    ],
)
def test_a_damaged_file_is_refused(place, value, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        gramian.load(changed(tmp_path, place, value))


def places(node, above=()):
    keys = node if isinstance(node, dict) else range(min(len(node), 1))
    for key in keys:
        yield [*above, key]
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*above, key))


@pytest.mark.parametrize("value", [None, "text", -1, [[]], {}])
def test_no_wrong_value_gets_past_load_to_fail_obscurely(value, tmp_path):
    refused, everywhere = 0, list(places(json.loads((SAVED / "model-1.json").read_text())))
    for place in everywhere:
        try:
            model = gramian.load(changed(tmp_path, place, value))
        except ValueError:
            refused += 1
        else:
            assert "gaussian" in str(model.summary()), place
    assert refused > len(everywhere) / 2


@pytest.mark.parametrize(
    "content", [b"", b'{"format": "gramian-mo', b"\x80\x04K", b"[" * 99_999], ids=len
)
def test_other_bytes_are_not_a_model(content, tmp_path):
    (tmp_path / "m.json").write_bytes(content)
    with pytest.raises(ValueError, match="not a model file"):
        gramian.load(tmp_path / "m.json")


def test_a_numpy_number_as_an_option_can_be_saved(tmp_path):
    rows = {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}
    model = gramian.fit("y ~ x", rows, "tweedie", power=np.float32(1.25))
    model.save(tmp_path / "m.json")
    assert gramian.load(tmp_path / "m.json").table().equals(model.table())
