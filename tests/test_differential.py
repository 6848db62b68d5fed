"""Random problems over family × penalty × storage × weights × conditioning, judged by an oracle.

Set GRAMIAN_PROBLEMS to run more than the quick slice.
"""

import os
import warnings

import numpy as np
import pytest

import gramian

from support import STORAGES, Objective, correlated, draw_target

FAMILIES = [
    "gaussian",
    "gaussian",
    "binomial",
    "binomial",
    "multinomial",
    "poisson",
    "gamma",
    "tweedie",
]
SHAPES = [(40, 3), (200, 12), (120, 40), (30, 45), (25, 260), (60, 700), (600, 250), (17_000, 6)]
PER_TEST = 10


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_design(rng, intercept):
    n, d = pick(rng, SHAPES)
    X = correlated(rng, n, d, pick(rng, [0, 0.5, 0.95, 0.999]))
    X *= rng.random((n, d)) < pick(rng, [1, 1, 0.5, 0.1])
    eta = X[:, :3] @ rng.standard_normal((3, 3)) * 0.6
    if rng.random() < 0.3:
        X[:, -1] = pick(rng, [X[:, 0], X[:, 0] - X[:, 1], 0.1 * intercept, 0.0])
    X *= pick(rng, [1, 10 ** rng.uniform(-1, 2, d), 10 ** rng.uniform(-4, 4, d)])
    if intercept and rng.random() < 0.3:
        X[:, 1] += 1e5 * X[:, 1].std()
    return X.astype(pick(rng, ["f8", "f8", "f4"])), eta


def check_one(seed):
    rng = np.random.default_rng(seed)
    family, intercept = pick(rng, FAMILIES), bool(rng.random() < 0.85)
    X, eta = draw_design(rng, intercept)
    (n, d), y = X.shape, draw_target(rng, family, eta)
    weights = pick(
        rng, [None, rng.random(n) + 0.01, np.append([1, 1, 1], rng.integers(0, 4, n - 3))]
    )
    offset = rng.standard_normal(n) / 3 if family != "multinomial" and rng.random() < 0.3 else None
    factor = pick(rng, [np.ones(d), np.ones(d), rng.random(d) + 0.1, 1.0 * (np.arange(d) != 2)])
    lower, upper = pick(rng, [(-np.inf, np.inf)] * 4 + [(0, np.inf), (-0.3, 0.1)])
    ratio, standardize = pick(rng, [0, 0.3, 1, 1]), bool(rng.random() < 0.6)
    alphas = pick(rng, [6, [0.01], [0.1, 1e-3], [0.0] if n > 10 * d else 3])
    smooth = ratio == 0 and lower < -1
    solver = pick(rng, ["auto"] * 5 + (["cg", "lbfgs", "newton"] if smooth else ["cd", "newton"]))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        stored = pick(rng, list(STORAGES.values()))(X)
        options = {"lower": lower, "upper": upper, "fit_intercept": intercept, "solver": solver}
        fits = gramian.path(
            stored, y, family, ratio, alphas, standardize, weights, offset, factor, **options
        )
    kinds = {warning.category for warning in caught}
    # A solver chosen by name may fail if it says so. Separation is no failure.
    excused = {gramian.RankWarning, gramian.SeparationWarning}
    assert kinds <= (excused if solver == "auto" else excused | {gramian.ConvergenceWarning}), (
        caught[-1].message
    )
    assert fits.converged.all() or kinds - {gramian.RankWarning}
    X = X.astype(float)
    spread = (
        np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal()) if standardize else np.ones(d)
    )
    spread[np.ptp(X if weights is None else X[weights > 0], axis=0) == 0] = 1
    for alpha, b, coef in zip(
        *(a[fits.converged] for a in (fits.alphas, fits.intercepts, fits.coefs)), strict=True
    ):
        l1, l2 = alpha * ratio * factor * spread, alpha * (1 - ratio) * factor * spread**2
        objective = Objective(
            family,
            X,
            y,
            l1,
            l2,
            weights,
            0.0 if offset is None else offset,
            lower,
            upper,
            intercept,
        )
        assert objective.gap(b, coef) < 1e-7, f"seed {seed}"


@pytest.mark.parametrize(
    "first", range(0, int(os.environ.get("GRAMIAN_PROBLEMS", "200")), PER_TEST)
)
def test_fits_are_optimal_or_say_they_are_not(first):
    for seed in range(first, first + PER_TEST):
        check_one(seed)


@pytest.mark.parametrize("seed", [3983, 4768, 8181, 9474])
def test_rare_hard_problems(seed):
    check_one(seed)
