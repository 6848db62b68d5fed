"""FTRL-Proximal: the learner, its estimators and the wide-and-deep example."""

import gzip
import math
import pickle
import runpy
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.datasets import load_svmlight_file
from sklearn.utils.estimator_checks import parametrize_with_checks

from gramian import FTRLClassifier, FTRLRegressor, LinearRegression
from gramian.losses import Logistic, Squared
from gramian.solvers.ftrl import FTRL, FTRLSettings

from support import STORAGES, Z, coefficients, shared, table, w, y, yb

both = pytest.mark.parametrize(("kind", "target"), [(FTRLClassifier, yb), (FTRLRegressor, y)])
VW_CONSTANT = 11650396


def paper(X, y, weights, offset, mean, alpha, beta, l1, l2):
    """Algorithm 1 of McMahan et al. (2013), with an unpenalised constant as feature -1."""
    z, n = defaultdict(float), defaultdict(float)

    def weight(i):
        lasso, ridge = (0, 0) if i == -1 else (l1, l2)
        if abs(z[i]) <= lasso:
            return 0.0
        return -(z[i] - math.copysign(lasso, z[i])) / ((beta + math.sqrt(n[i])) / alpha + ridge)

    scores, slopes = [], []
    for row, label, importance, known in zip(X, y, weights, offset, strict=True):
        x = {i: value for i, value in enumerate(row) if value} | {-1: 1.0}
        now = {i: weight(i) for i in x}
        scores.append(known + sum(now[i] * x[i] for i in x))
        slopes.append(importance * (mean(scores[-1]) - label))
        for i in x:
            g = slopes[-1] * x[i]
            sigma = (math.sqrt(n[i] + g * g) - math.sqrt(n[i])) / alpha
            z[i] += g - sigma * now[i]
            n[i] += g * g
    return np.array([weight(i) for i in range(-1, X.shape[1])]), scores, slopes


def learn_table(learner, indices, values, y, **more):
    """Learn from rows of equal length."""
    starts = np.arange(len(indices) + 1) * indices.shape[1]
    return learner.learn(starts, indices.astype(np.uint32).ravel(), values.ravel(), y, **more)[:2]


def vowpal_wabbit(lines, bits):
    """Its progressive logits, and the settings that should reproduce them."""
    workspace = pytest.importorskip("vowpalwabbit").Workspace(
        "--quiet --ftrl --ftrl_alpha 0.5 --ftrl_beta 1 --l1 0.05 --l2 0.3 "
        f"--loss_function logistic -b {bits}"
    )
    logits = []
    for line in lines:
        example = workspace.example(line)
        workspace.learn(example)
        logits.append(example.get_simplelabel_prediction())
        workspace.finish_example(example)
    workspace.finish()
    return logits, FTRLSettings(0.5, 1, 0.05, 0.3, fit_intercept=False, normalize=False)


@pytest.mark.parametrize(("beta", "l1", "l2"), [(1, 0, 0), (0.5, 2, 3), (0, 0.1, 0)])
@pytest.mark.parametrize(
    ("kind", "mean", "normalize", "largest"),
    [
        (FTRLClassifier, special.expit, True, 1),
        (FTRLClassifier, special.expit, False, 3),
        (FTRLRegressor, float, False, 3),
    ],
)
def test_the_update_is_the_papers(kind, mean, normalize, largest, beta, l1, l2):
    rng = np.random.default_rng(0)
    X = rng.uniform(-largest, largest, (400, 70)) * (rng.random((400, 70)) < rng.random((400, 1)))
    target = (X[:, :3].sum(axis=1) + rng.logistic(size=400) > 0) * 1.0
    weights, offset = rng.integers(0, 4, 400) / 2, rng.normal(size=400)
    model = kind(learning_rate=0.05, beta=beta, l1=l1, l2=l2, normalize=normalize)
    model.partial_fit(X, target, sample_weight=weights, offset=offset)
    coef, scores, slopes = paper(X, target, weights, offset, mean, 0.05, beta, l1, l2)
    assert_allclose(coefficients(model), coef, atol=1e-5)
    assert_array_equal(coefficients(model) == 0, coef == 0)
    assert_allclose(model.progressive_scores_, scores, atol=1e-4)
    assert_allclose(model.gradients_, slopes, atol=1e-4)


@both
def test_a_progressive_score_is_the_prediction_just_before(kind, target):
    model = kind().fit(Z, target)
    for row in Z[:4, None] * [[[1, 1000, 1]], [[1, 1, 1]], [[1e6, 1, -50]], [[1, 1e5, 1]]]:
        expected = getattr(model, "decision_function", model.predict)(row)
        assert_allclose(model.partial_fit(row, [1]).progressive_scores_, expected, rtol=1e-5)


def test_the_default_rate_is_safe_for_long_rows():
    rng = np.random.default_rng(0)
    X = (rng.random((3000, 2000)) < 0.5).astype(np.float32)
    labels = rng.logistic(size=3000) < X[:, :200].sum(axis=1) / 5 - 20
    model = FTRLClassifier().fit(X, labels)
    assert model.progressive_loss_ < 0.71  # A coin scores 0.693.
    assert FTRLClassifier(normalize=False).fit(X, labels).progressive_loss_ > 1


@pytest.mark.parametrize("seed", range(4))
def test_long_rows_of_words_take_longer_steps(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(2000) < 0.5
    rates = 0.05 * np.exp(np.outer(labels - 0.5, rng.normal(0, 0.3, 3000)))
    words = rng.random(rates.shape) < rates
    # Full steps give about 0.33, and steps that are always short about 0.46.
    assert FTRLClassifier().fit(words, labels).progressive_loss_ < 0.42


def test_long_rows_learn_alike_in_any_batches():
    X = np.random.default_rng(0).integers(2, size=(300, 200))
    labels = X[:, :20].sum(axis=1) > 10
    halves = FTRLClassifier().partial_fit(X[:150], labels[:150]).partial_fit(X[150:], labels[150:])
    assert_array_equal(coefficients(halves), coefficients(FTRLClassifier().fit(X, labels)))


def test_repeated_indices_are_treated_as_by_vowpal_wabbit():
    rng = np.random.default_rng(0)
    indices, values = rng.integers(1, 30, (2000, 11)), rng.normal(size=(2000, 11)).round(2)
    indices[:, -1], values[:, -1] = VW_CONSTANT % 1024, 1
    labels = (rng.normal(size=1024)[indices] * values).sum(axis=1) > rng.logistic(size=2000)
    weights = rng.integers(1, 4, 2000) / 2
    lines = [
        f"{2 * label - 1} {weight} | "
        + " ".join(map("{}:{}".format, row[:-1], x[:-1], strict=True))
        for label, weight, row, x in zip(labels, weights, indices, values, strict=True)
    ]
    expected, settings = vowpal_wabbit(lines, 10)
    learner = FTRL.start(Logistic(), settings, 1024)
    logits, _ = learn_table(learner, indices, values.astype(np.float32), labels, weights=weights)
    assert_allclose(logits, expected, atol=1e-4)


def test_rcv1_agrees_with_vowpal_wabbit():
    with gzip.open(shared("sparse/rcv1.train.svm.gz")) as file:
        text = file.read().decode()
        file.seek(0)
        X, labels = load_svmlight_file(file, zero_based=True, n_features=2**18)
    lines = [line.replace(" ", " | ", 1) for line in text.splitlines()]
    expected, settings = vowpal_wabbit(lines, 18)
    X = X.tolil()
    X[:, VW_CONSTANT % 2**18] = 1
    options = {name: value for name, value in settings._asdict().items() if name != "cross_penalty"}
    model = FTRLClassifier(**options).fit(X.tocsr(), labels)
    assert_allclose(model.progressive_scores_, expected, atol=1e-4)


def test_float32_state_keeps_growing_after_a_billion_rows():
    count, root, rate = 200_000, 1.5e4, 0.1
    labels = np.random.default_rng(0).random(count) < 0.03
    start = special.logit(0.02)
    learner = FTRL.start(Logistic(), FTRLSettings(rate, 0, fit_intercept=False), 1)
    learner.slots[0] = -start * root / rate, root
    learner.rows = 10**9
    _, slopes = learn_table(learner, np.zeros((count, 1)), np.ones((count, 1)), labels)
    roots = np.sqrt(root**2 + np.cumsum(slopes**2))
    assert learner.slots[0, 1] - root == pytest.approx(roots[-1] - root, rel=0.2)
    assert learner.weights()[0] - start == pytest.approx(-rate * sum(slopes / roots), rel=0.02)


@pytest.mark.parametrize("value", [1.0, 3.0])
def test_crosses_carry_the_heavier_penalty(value):
    labels = np.random.default_rng(0).random(300) < 0.8

    def weight(l1, l2, factor, n_plain):
        learner = FTRL.start(Logistic(), FTRLSettings(0.1, 1, l1, l2, factor, False), 1)
        learn_table(learner, np.zeros((300, 1)), np.full((300, 1), value), labels, n_plain=n_plain)
        return learner.weights()[0]

    crossed, plain = np.zeros(300, int), np.ones(300, int)
    assert weight(1, 2, 4, crossed) == weight(4, 8, 1, plain) < weight(1, 2, 1, plain)
    assert weight(1, 2, 4, plain) == weight(1, 2, 1, plain)
    # A slot that a plain feature has used stays plain when a cross collides with it.
    assert weight(1, 2, 4, np.arange(300) == 0) == weight(1, 2, 1, plain)


def test_squared_loss_does_not_diverge_on_long_rows_of_repeats():
    rng = np.random.default_rng(0)
    indices = rng.zipf(1.5, (2000, 200)) % 1000
    target = rng.normal(size=1000)[indices].sum(axis=1)
    learner = FTRL.start(Squared(), FTRLSettings(0.5), 1000)
    predictions, _ = learn_table(learner, indices, np.ones(indices.shape), target)
    assert np.mean((predictions - target)[100:] ** 2) < target.var()
    assert abs(predictions - target)[1:].max() < 10 * target.std()


@both
@pytest.mark.parametrize("cuts", [[30], range(1, 60)])
def test_batches_and_pickles_change_nothing(kind, target, cuts):
    model, gradients = kind(l1=0.1), []
    for rows in np.split(np.arange(60), cuts):
        model = pickle.loads(pickle.dumps(model)).partial_fit(Z[rows], target[rows])
        gradients.extend(model.gradients_)
        model.predict(Z)
    whole = kind(l1=0.1).fit(Z, target)
    assert_array_equal(coefficients(model), coefficients(whole))
    assert_array_equal(gradients, whole.gradients_)
    assert model.progressive_loss_ == pytest.approx(whole.progressive_loss_)


@both
def test_further_passes_are_further_batches(kind, target):
    once = kind().fit(Z, target)
    loss = once.progressive_loss_
    twice = kind(max_iter=2).fit(Z, target)
    assert_array_equal(coefficients(twice), coefficients(once.partial_fit(Z, target)))
    assert twice.progressive_loss_ == loss


@both
def test_storage_changes_nothing_and_input_is_not_written(kind, target):
    X = Z * (abs(Z) > 0.5)
    expected = coefficients(kind().fit(X, target, w))
    wide = sparse.csr_array(Z)
    wide.data[abs(wide.data) <= 0.5] = 0
    wide.indices, wide.indptr = wide.indices.astype(np.int64), wide.indptr.astype(np.int64)
    frozen = [X.copy(), target.copy(), w.astype(float), np.zeros(60)]
    for array in (*frozen, wide.data, wide.indices, wide.indptr):
        array.flags.writeable = False
    for stored in (wide, frozen[0], *(store(X) for store in STORAGES.values())):
        assert_allclose(coefficients(kind().fit(stored, *frozen[1:])), expected, atol=1e-6)


@both
def test_categories_are_their_indicators(kind, target):
    frame = pd.DataFrame({"x": Z[:, 0], "level": pd.Categorical(w)})
    expected = kind().fit(pd.get_dummies(frame).to_numpy(float), target)
    assert_allclose(coefficients(kind().fit(frame, target)), coefficients(expected), atol=1e-6)


@both
@pytest.mark.parametrize(
    ("bad", "message"), [(np.nan, "X contains NaN, first in row 5"), (1e30, "overflowed")]
)
def test_a_bad_batch_leaves_the_model_whole(kind, target, bad, message):
    model, X = kind().partial_fit(Z, target), Z.copy()
    X[5, 1] = bad
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, target)
    with pytest.raises(ValueError, match="y contains NaN"):
        model.partial_fit(Z, np.where(np.arange(60) == 5, np.nan, target))
    expected = kind(max_iter=2).fit(Z, target)
    assert_array_equal(coefficients(model.partial_fit(Z, target)), coefficients(expected))


@pytest.mark.parametrize("names", [[-1, 1], [False, True], ["no", "yes"], [1, 2]])
def test_labels_are_only_names(names):
    labels = np.array(names)[yb]
    model, expected = FTRLClassifier().fit(Z, labels), FTRLClassifier().fit(Z, yb)
    assert_array_equal(coefficients(model), coefficients(expected))
    assert_array_equal(model.predict(Z), np.array(names)[expected.predict(Z)])


def test_batches_of_one_label():
    model = FTRLClassifier().partial_fit(Z[:1], [1]).partial_fit(Z[1:2], [-1])
    assert model.classes_.tolist() == [-1, 1]
    model.partial_fit(Z[2:3], [0])
    assert_array_equal(model.coef_, FTRLClassifier().fit(Z[:3], [1, 0, 0]).coef_)
    named = FTRLClassifier().partial_fit(Z[:1], ["b"], classes=["b", "a"])
    assert named.predict(Z[:1]) == ["b"]
    for labels, classes in [(["c"], None), (["a"], ["a", "c"])]:
        with pytest.raises(ValueError, match="not among"):
            named.partial_fit(Z[:1], labels, classes)
    with pytest.raises(ValueError, match="classes="):
        FTRLClassifier().partial_fit(Z[:1], ["b"])
    with pytest.raises(ValueError, match="Only binary"):
        model.partial_fit(Z[:3], [-1, 0, 1])


def test_far_tails_are_finite():
    model, far = FTRLClassifier().fit(Z, yb), np.array([[0, -1e3, 0], [0, -1e5, 0]])
    assert_allclose(model.predict_log_proba(far)[:, 0], -model.decision_function(far))


def test_the_intercept_is_free_of_the_penalty():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(20_000, 3)), rng.random(20_000) < 0.1
    model = FTRLClassifier(l1=1e6, l2=1e6).fit(X, labels)
    assert not model.coef_.any()
    assert special.expit(model.intercept_[0]) == pytest.approx(0.1, abs=0.01)


def test_keep_rate_restores_the_true_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 2))
    labels = rng.logistic(size=len(X)) < X @ [1, -1] - 4
    kept = labels | (rng.random(len(X)) < 0.1)
    model = FTRLClassifier(keep_rate=0.1).fit(X[kept], labels[kept])
    plain = FTRLClassifier().fit(X[kept], labels[kept])
    assert_allclose(model.decision_function(X), plain.decision_function(X) + np.log(0.1))
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(labels.mean(), rel=0.05)


def test_regression_copes_with_any_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 10))
    target = X @ rng.normal(size=10) + rng.normal(size=5000)
    X *= np.logspace(0, 9, 10)
    model = FTRLRegressor().fit(X, target)
    assert model.score(X, target) > LinearRegression().fit(X, target).score(X, target) - 0.01
    for scale, origin in [(1e6, 1e12), (1e-6, 0)]:
        moved = FTRLRegressor().fit(X, origin + scale * target)
        assert_allclose((moved.predict(X) - origin) / scale, model.predict(X), atol=1e-3)


def test_criteos_raw_counts_help_under_the_defaults():
    frame = table("sparse/criteo.csv.gz")
    labels = frame.pop("label")
    counts, levels = frame.iloc[:, :13].fillna(0), frame.iloc[:, 13:].fillna("").astype("category")
    with_counts = FTRLClassifier().fit(pd.concat([counts, levels], axis=1), labels)
    without = FTRLClassifier().fit(levels, labels)
    constant = special.entr([labels.mean(), 1 - labels.mean()]).sum()
    assert with_counts.progressive_loss_ < without.progressive_loss_ < constant


@pytest.mark.parametrize(
    "option", [{"learning_rate": 0}, {"l1": -1}, {"beta": np.nan}, {"keep_rate": 0}]
)
def test_bad_parameters_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        FTRLClassifier(**option).fit(Z, yb)


def test_wide_and_deep_beats_either_half():
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "wide_and_deep.py"))
    losses = example["compare"]()
    assert losses["wide and deep"] < min(losses["wide"], losses["deep"]) - 0.05
    assert max(losses.values()) < 0.6  # Each half does learn alone.


@parametrize_with_checks(
    [FTRLClassifier(), FTRLRegressor()],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{storage}_data": "One long step is not two short ones."
        for storage in ("dense", "sparse")
    },
)
def test_scikit_learn_check(estimator, check):
    check(estimator)
