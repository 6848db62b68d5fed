import base64
import warnings
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import gramian
from gramian.report import page
from gramian.report.concerns import concerns
from gramian.report.results import Results
from gramian.report.summary import Summary

rng = np.random.default_rng(0)
a, b, noise = rng.standard_normal((3, 2000))
chance, first = rng.random(2000), np.arange(2000) == 0


def titles(formula="y ~ .", family="gaussian", errors=None, rows=None, alpha=None, **columns):
    frame = pl.DataFrame({"a": a, "b": b} | columns if len(columns["y"]) == 2000 else columns)
    with warnings.catch_warnings(action="ignore"):
        return titles_of(gramian.fit(formula, frame[:rows], family, alpha=alpha), **errors or {})


def titles_of(model, **errors):
    return [concern.title for concern in concerns(model._results(model.summary(**errors), "qq"))]


OVERDISPERSED = {"y": rng.poisson(np.exp(2 + a / 4) * rng.gamma(3, 1 / 3, 2000))}
FUNNEL = {"y": 3 * a + noise * np.exp(a / 3)}
WAVES = {"y": a + lfilter([1], [1, -0.6], noise)}
TROUBLES = {
    "Separation": {"y": (chance < expit(a)) | first, "c": 1 * first, "family": "binomial"},
    "Aliased terms": {"y": a + noise, "c": a + b},
    "Many rows left out": {"y": a + noise, "c": np.where(chance < 0.2, np.nan, chance)},
    "Collinearity": {"y": a + noise, "c": a + chance / 10},
    "Unequal variance": FUNNEL,
    "Autocorrelation": WAVES,
    "Curvature": {"y": 2 * a + np.cos(2 * a) + noise},
    "Influential rows": {"y": a + noise, "a": a + 40 * first},
    "Outliers": {"y": a + noise + 15 * first},
    "Overdispersion": OVERDISPERSED | {"family": "poisson"},
    "Poor calibration": {"y": chance < expit(a + a**2 - 1), "family": "binomial"},
    "Too few rows": {"y": a + noise, "rows": 9},
    "Too few events": {"y": chance < 0.005, "family": "binomial"},
}


@pytest.mark.parametrize("title", TROUBLES)
def test_each_trouble_is_found_first(title):
    assert titles(**TROUBLES[title])[0] == title


@pytest.mark.parametrize(
    "clean",
    [
        {"y": a + noise},
        {"y": 1 + 2 * a},
        {"y": np.full(2000, 7.0)},
        {"y": noise, "formula": "y ~ 1"},
        {"y": a + noise, "alpha": 0.5},
        {"y": a + noise, "a": a + 50, "formula": "y ~ a * b + I(a^2)"},
        {"y": a + rng.standard_cauchy(2000), "family": "huber"},
        {"y": a + rng.exponential(size=2000), "family": "quantile"},
        {"y": chance < expit(3 * a), "family": "binomial"},
        {"y": np.sort(chance < 0.5), "family": "binomial"},
        {"y": np.argmax(np.c_[a, b, -a] + rng.gumbel(size=(2000, 3)), 1), "family": "multinomial"},
        {"y": rng.poisson(np.exp(a - 3)), "family": "poisson"},
        {"y": rng.gamma(1, np.exp(a)), "family": "gamma"},
        FUNNEL | {"errors": {"se": "HC3"}},
        WAVES | {"errors": {"lags": 10}},
        WAVES | {"errors": {"cluster": np.arange(2000) // 50}},
        OVERDISPERSED | {"family": "poisson", "errors": {"se": "HC3"}},
    ],
)
def test_no_alarm_for_a_sound_fit_or_after_the_remedy(clean):
    assert titles(**clean) == []


def test_spread_that_follows_a_predictor_and_not_the_fitted_values():
    assert titles(y=3 * a + noise * np.exp(b / 3)) == ["Unequal variance"]


def test_significant_but_slight_flaws_in_a_million_rows_raise_no_alarm():
    x, errors, draws = np.random.default_rng(1).standard_normal((3, 1_000_000))
    errors = lfilter([1], [1, -0.03], errors) * np.exp(x / 40)
    assert titles(x=x, y=x + x**2 / 40 + errors) == []
    assert titles(x=x, y=x + draws > 0, family="binomial") == []


def test_shares_of_trials_count_their_events_and_can_be_overdispersed():
    for rate, expected in ((expit(a), []), (expit(a + noise / 2), ["Overdispersion"])):
        columns = {"y": np.random.default_rng(2).binomial(50, rate) / 50, "a": a}
        model = gramian.fit("y ~ a", columns, "binomial", weights=np.full(2000, 50))
        assert titles_of(model) == expected


def test_the_most_serious_comes_first():
    found = titles(**WAVES, c=a + chance / 3, d=np.where(chance < 0.4, np.nan, b), e=b)
    assert found[:3] == ["Aliased terms", "Many rows left out", "Autocorrelation"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    levels = ["#", "<script>alert(1)</script>", r"$\oops$ & {{ 7 }}", "東京"]
    columns = {"y": a + noise, "<i>a": a, "g": np.array(levels)[np.arange(2000) % 4]}
    before = matplotlib.rcParams["svg.fonttype"]
    gramian.fit("y ~ .", columns).report(tmp_path / "r.html", title="</title><u>")
    assert matplotlib.rcParams["svg.fonttype"] == before
    found = Page(tmp_path / "r.html")
    assert not found.tags & {"script", "i", "u", "link"}
    assert not any(word in found.text for word in ("url(", "@import"))
    assert found.text.index("Nothing stands out") < found.text.index("Coefficients")
    assert len(found.sources) == 6
    prefix = "data:image/svg+xml;base64,"
    assert all(source.startswith(prefix) for source in found.sources)
    drawing = ElementTree.fromstring(base64.b64decode(found.sources[0].removeprefix(prefix)))
    for level in levels[1:]:
        assert level in found.text
        assert level in "".join(drawing.itertext())


def test_a_penalised_classifier_gets_its_own_plots(tmp_path):
    columns = {"y": np.where(chance < expit(a), "yes", "no"), "a": a, "b": b}
    gramian.fit("y ~ .", columns, "binomial", alpha="cv", cv=3).report(tmp_path / "r.html")
    text = (tmp_path / "r.html").read_text("utf-8")
    for title in ("Cross-validation", "Penalty path", "ROC", "Precision", "Reliability"):
        assert f'alt="{title}' in text


def unfinished():
    table = pl.DataFrame({"term": ["(Intercept)"], "estimate": [1.0]})
    fields = {"formula": "y ~ 1", "family": "poisson", "status": "iteration limit"}
    return Results(Summary(table=table, n_rows=50, **fields))


def test_the_page_admits_what_it_could_not_check():
    text = page.page(unfinished())
    assert "No convergence" in text
    assert "residuals were not checked" in text
    assert "Nothing stands out" not in text


def test_a_failure_leaves_the_old_page(tmp_path, monkeypatch):
    (path := tmp_path / "r.html").write_text("old")
    monkeypatch.setattr(page, "concerns", lambda results: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        page.write_report(unfinished(), path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
