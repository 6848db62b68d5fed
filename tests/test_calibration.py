"""Platt scaling, temperature scaling and the calibration error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.base import clone
from sklearn.calibration import calibration_curve

from gramian import PlattScaling, SeparationWarning, TemperatureScaling, calibration_error
from gramian.inference.calibration import reliability

_rng = np.random.default_rng(0)
LOGITS = 1.5 * _rng.normal(size=(5000, 4))
CLASSES = (LOGITS + _rng.gumbel(size=LOGITS.shape)).argmax(axis=1)
LOGIT = LOGITS[:, 0]
LABELS = (_rng.logistic(size=5000) < LOGIT) * 1
COUNTS = _rng.integers(0, 4, 5000)
both = pytest.mark.parametrize(
    ("model", "scores", "y"),
    [(PlattScaling(), LOGIT, LABELS), (TemperatureScaling(), LOGITS, CLASSES)],
)


def test_platt_minimises_the_loss_against_platts_targets():
    scores, positives = 4 * LOGIT + 3, LABELS.sum()
    fitted = PlattScaling().fit(scores, LABELS).predict_proba(scores)[:, 1]
    residuals = fitted - np.where(LABELS, (positives + 1) / (positives + 2), 1 / (5002 - positives))
    assert_allclose([residuals.mean(), (residuals * scores).mean()], 0, atol=1e-6)
    assert_allclose(fitted, special.expit(LOGIT), atol=0.03)
    assert calibration_error(LABELS, fitted) < calibration_error(LABELS, special.expit(scores)) / 5


def test_platt_is_finite_on_separated_scores():
    model = PlattScaling().fit([-1, -1, 1, 1, 1], ["a", "a", "b", "b", "b"])
    assert_allclose(model.predict_proba([-1, 1])[:, 1], [1 / 4, 4 / 5], rtol=1e-5)
    assert model.predict([-1, 1]).tolist() == ["a", "b"]


@pytest.mark.parametrize("masked", [False, True])
def test_the_temperature_minimises_the_log_loss(masked):
    scores = 3 * LOGITS
    if masked:
        scores = np.column_stack([scores, np.full(5000, -1e9)])

    def loss(temperature):
        return -special.log_softmax(scores / temperature, axis=1)[np.arange(5000), CLASSES].mean()

    best = optimize.minimize_scalar(loss, bounds=(0.1, 30), options={"xatol": 1e-9}).x
    model = TemperatureScaling().fit(scores, CLASSES)
    assert model.temperature_ == pytest.approx(best, rel=1e-6)
    assert model.temperature_ == pytest.approx(3, rel=0.05)
    assert_array_equal(model.predict(scores), scores.argmax(axis=1))
    assert_allclose(
        np.exp(model.predict_log_proba(scores)), special.softmax(scores / best, 1), 1e-5
    )


def test_one_logit_is_two_classes():
    pair = np.column_stack([-LOGIT, LOGIT]) / 2
    for model in (TemperatureScaling(), PlattScaling()):
        expected = clone(model).fit(pair, LABELS).predict_proba(pair)
        assert_allclose(model.fit(LOGIT, 2 * LABELS - 1).predict_proba(LOGIT), expected)


def test_temperatures_without_a_finite_optimum():
    with pytest.warns(SeparationWarning, match="left at 1"):
        assert TemperatureScaling().fit(LOGITS, LOGITS.argmax(axis=1)).temperature_ == 1
    assert_allclose(TemperatureScaling().fit(-LOGITS, CLASSES).predict_proba(LOGITS), 0.25)


@both
@pytest.mark.parametrize(("scale", "origin"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_the_units_of_scores_do_not_matter(model, scores, y, scale, origin):
    moved = origin + scale * scores
    expected = clone(model).fit(scores, y).predict_proba(scores)
    assert_allclose(clone(model).fit(moved, y).predict_proba(moved), expected, atol=1e-6)


@both
def test_a_weight_of_two_is_a_repeated_row(model, scores, y):
    repeated = clone(model).fit(scores.repeat(COUNTS, axis=0), y.repeat(COUNTS))
    expected = repeated.predict_proba(scores)
    assert_allclose(clone(model).fit(scores, y, COUNTS).predict_proba(scores), expected, atol=1e-6)
    shares = clone(model).fit(scores, y, COUNTS / COUNTS.sum())
    assert_allclose(shares.predict_proba(scores), expected, atol=1e-3)


@both
def test_bad_scores_are_refused(model, scores, y):
    with pytest.raises(ValueError, match="X contains NaN"):
        clone(model).fit(scores * np.nan, y)
    with pytest.raises(ValueError, match="5000 rows"):
        clone(model).fit(scores, y[1:])
    with pytest.raises(ValueError, match="classes"):
        clone(model).fit(scores, y).predict_proba(LOGITS[:, :3])
    with pytest.raises(ValueError, match="classes"):
        clone(model).fit(LOGIT, CLASSES)


def test_errors_worked_by_hand():
    table = reliability([0, 1, 1, 0, 1], [0.0, 0.5, 0.6, 0.9, 1.0], bins=2)
    assert_allclose(table, [[0, 0.5], [0.5, 1], [2, 3], [0.25, 2.5 / 3], [0.5, 2 / 3]])
    assert table.error == pytest.approx(0.2)
    several = [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7], [0.3, 0.4, 0.3]]
    expected = (2 * 0.2 + 0.6) / 3
    assert calibration_error([0, 1, 1], several) == pytest.approx(expected)
    assert calibration_error(list("caa"), several, classes=list("cab")) == pytest.approx(expected)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_the_table_agrees_with_scikit_learn(strategy):
    p = special.expit(2 * LOGIT)
    observed, predicted = calibration_curve(LABELS, p, n_bins=8, strategy=strategy)
    for y, given in [(LABELS, p), (2 * LABELS - 1, np.column_stack([1 - p, p]))]:
        table = reliability(y, given, 8, strategy=strategy)
        assert_allclose([table.observed, table.predicted], [observed, predicted])
    assert_allclose(
        reliability(LABELS, p, 8, COUNTS, strategy=strategy),
        reliability(LABELS.repeat(COUNTS), p.repeat(COUNTS), 8, strategy=strategy),
    )


@pytest.mark.parametrize(("label", "error"), [(1, 0.2), (0, 0.8), (-1, 0.8)])
def test_a_lone_label_keeps_its_meaning(label, error):
    assert calibration_error([label] * 2, [0.8, 0.8]) == pytest.approx(error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [0.2, 1.2]), "row 1"),
        (([0, 1], [np.nan, 0.2]), "row 0"),
        (([0, 1], [[0.5, 0.5], [0.2, 0.2]]), "sum to 1"),
        (([0, 1], [0.2]), "one label for each"),
        (([0, np.nan], [0.2, 0.2]), "y contains NaN"),
        (([0, 1, 2], [0.2] * 3), "column for each class"),
        ((["a"], [0.2]), "classes="),
        (([], []), "probabilities"),
        (([0, 1], [0.2, 0.2], 0), "bins"),
        (([0, 1], [0.2, 0.2], 10, [1, -1]), "sample_weight"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        calibration_error(*arguments)
