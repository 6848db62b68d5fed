import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import KFold

import gramian
from gramian.report import plots
from gramian.report.plots import canvas, classes
from gramian.report.plots.residuals import plot_histogram, plot_qq, plot_residuals
from gramian.report.results import Results

from support import Z, y, yb

COLUMNS = {"a": Z[:, 0], "b": Z[:, 1], "c": Z[:, 2]}


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=40)
    return figure.axes[0]


def labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_million_rows_are_thinned_and_the_outliers_kept():
    x, residuals = np.random.default_rng(0).standard_normal((2, 1_000_000))
    x[:3], residuals[:3] = [0, 1, 9], [40, 25, 0]
    for figure in (plot_residuals(x, residuals), plot_qq(residuals)):
        marks = figure.axes[0].collections[0].get_offsets()
        assert len(marks) < 16_000
        assert {40, 25, residuals.min()} <= set(marks[:, 1].tolist())
    assert canvas.thin(x, residuals)[1].sum() == len(x)
    ax = plot_histogram(residuals).axes[0]
    assert sum(bar.get_height() for bar in ax.patches) == len(x) - 2
    assert [text.get_text() for text in ax.texts] == ["2 rows →\nup to 40"]


@pytest.mark.parametrize("residuals", [np.zeros(5), np.full(9000, 1e20), np.ones(1)])
def test_residuals_without_spread(residuals):
    assert len(drawn(plot_qq(residuals)).collections[0].get_offsets())
    bars = drawn(plot_histogram(residuals)).patches
    assert sum(bar.get_height() for bar in bars) == len(residuals)


@pytest.mark.parametrize("places", [1, 9])
def test_curves_match_scikit_learn_with_ties_and_weights(places):
    rng = np.random.default_rng(1)
    scores, weights = rng.random(50_000).round(places), rng.integers(0, 4, 50_000) / 2
    happened = 1 * (rng.random(50_000) < scores**2)
    area = roc_auc_score(happened, scores, sample_weight=weights)
    ax = classes.plot_roc(happened, scores, weights=weights).axes[0]
    assert labels(ax) == [f"AUC {area:.3f}"]
    across, up = ax.lines[0].get_data()
    assert len(across) < 5000
    assert np.trapezoid(up, across) == pytest.approx(area, abs=1e-4)
    ax = classes.plot_precision_recall(happened, scores, weights=weights).axes[0]
    precision = average_precision_score(happened, scores, sample_weight=weights)
    assert labels(ax) == [f"Average precision {precision:.3f}"]


def test_reliability_marks_each_bin_on_the_given_axes():
    ax = Figure().subfigures(1, 2)[0].subplots()
    figure = gramian.plot_reliability(list("nnnyny"), [0.15] * 4 + [0.85] * 2, ax=ax)
    assert isinstance(figure, Figure)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.15, 0.25], [0.85, 0.5]])
    with pytest.raises(ValueError, match="between 0 and 1"):
        gramian.plot_reliability([0, 1], [-2, 3])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_path_names_the_largest_coefficient_first(store):
    path = gramian.path(Z, y, alphas=[0.1, 1, 0])
    ax = drawn(plots.plot_path(replace(path, coefs=store(path.coefs)), ["_a", r"$\b$", "c"]))
    assert labels(ax) == [r"$\b$", "_a", "c"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), path.coefs[[2, 0, 1], 1])
    with pytest.raises(ValueError, match="3 columns"):
        plots.plot_path(path, ["a"])


@pytest.mark.parametrize("store", [np.asarray, sparse.coo_array])
def test_path_of_several_classes(store):
    path = gramian.path(Z, np.array(list("pqr"))[yb + (y > 5)], "multinomial", alphas=5, eps=0.1)
    k, j = np.unravel_index(abs(path.coefs).max(axis=0).argmax(), (3, 3))
    ax = drawn(plots.plot_path(replace(path, coefs=store(path.coefs))))
    assert labels(ax)[0] == f"{'pqr'[k]}: x{j}"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("ElasticNetCV", {"l1_ratio": [0.1, 0.9]}),
        ("RidgeCV", {"alphas": [10, 0.1, 100, 1]}),
        ("LogisticRegressionCV", {"use_legacy_attributes": True}),
        ("LogisticRegressionCV", {"use_legacy_attributes": True, "l1_ratios": [0, 1]}),
        ("LogisticRegressionCV", {"use_legacy_attributes": False, "l1_ratios": [0, 1]}),
    ],
)
def test_cv_curve_is_lowest_at_the_choice(name, options):
    curve, choice = plots.plot_cv(getattr(gramian, name)(**options).fit(Z, yb)).axes[0].lines
    assert curve.get_xdata()[curve.get_ydata().argmin()] == choice.get_xdata()[0]


def test_loss_history():
    model = gramian.SGDRegressor(random_state=0).fit(Z, y)
    np.testing.assert_equal(drawn(plots.plot_loss(model)).lines[0].get_ydata(), model.loss_history_)


@pytest.mark.parametrize("plot", [plots.plot_cv, plots.plot_loss, plots.plot_path])
def test_the_wrong_estimator_is_named(plot):
    with pytest.raises(ValueError, match="Ridge"):
        plot(gramian.Ridge().fit(Z, y))


def test_a_model_plots_its_own_numbers():
    target = np.where(np.arange(60) == 2, np.nan, y + 30 * (np.arange(60) == 41))
    with pytest.warns(UserWarning, match="missing"):
        model = gramian.fit("y ~ .", COLUMNS | {"y": target})
    bars = np.array(model.plot("coefficients").axes[0].collections[0].get_segments())
    np.testing.assert_allclose(bars[:, :, 0], model.table()[1:, ["conf_low", "conf_high"]])
    assert model.plot("leverage").axes[0].texts[0].get_text() == "42"
    overview = model.plot()
    assert len(overview.axes) == 6
    assert overview._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match=r"no plot 'roc'.*'qq'"):
        model.plot("roc")
    with pytest.raises(ValueError, match="no plot 'cv', which needs alpha="):
        model.plot("cv")


@pytest.mark.parametrize("unit", [1, 1e3, 1e-2, 1e-6])
def test_ratios_are_drawn_about_one(unit):
    rng = np.random.default_rng(0)
    strong, idle = rng.standard_normal((2, 500))
    columns = {"y": rng.logistic(size=500) < strong, "strong": strong * unit, "idle": idle}
    summary = gramian.fit("y ~ .", columns, "binomial").summary(exponentiate=True)
    ax = drawn(plots.plot(Results(summary), "coefficients"))
    assert (ax.get_xscale(), ax.lines[0].get_xdata()[0]) == ("log", 1)
    marks = ax.collections[1]
    assert marks.get_offsets()[1, 0] == summary.table["estimate"][2]
    assert [tuple(colour) == (1, 1, 1, 1) for colour in marks.get_facecolors()] == [False, True]


@pytest.mark.parametrize("alpha", [None, 1e-3])
def test_the_strongest_of_many_coefficients_are_shown(alpha):
    X = np.random.default_rng(0).standard_normal((400, 41))
    columns = {f"x{j}": X[:, j] for j in range(40)} | {"y": X[:, 5:35].sum(axis=1) + X[:, 40]}
    ax = gramian.fit("y ~ .", columns, alpha=alpha).plot("coefficients").axes[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == [f"x{j}" for j in range(5, 35)]
    assert ax.get_title("left").endswith(f"the 30 {'largest' if alpha else 'clearest'} of 40")


def test_pyplot_and_scikit_learn_stay_unloaded():
    code = (
        "import sys, gramian; gramian.plot_reliability([0, 1], [0.2, 0.7])._repr_png_()\n"
        "assert not {'matplotlib.pyplot', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_path_is_labelled_with_its_frames_names():
    path = gramian.path(pl.DataFrame(Z, schema=["age", "rent", "size"]), y)
    legend = plots.plot_path(path).axes[0].get_legend()
    assert {text.get_text() for text in legend.get_texts()} == {"age", "rent", "size"}


def test_the_logistic_curve_counts_folds_by_weight_as_the_choice_does():
    weights, folds = np.where(np.arange(60) < 20, 30.0, 1.0), KFold(3)
    model = gramian.LogisticRegressionCV(cv=folds).fit(Z, yb, weights)
    expected = -np.average(model.scores_[:, 0], axis=0, weights=[30, 1, 1])
    assert_allclose(plots.plot_cv(model).axes[0].lines[0].get_ydata(), expected)
