"""Random problems over family × penalty × storage × weights × conditioning, judged by an oracle.

Set GRAMIAN_PROBLEMS to run more than the quick slice.
"""

import os
import warnings

import numpy as np
import pytest
from scipy import optimize, sparse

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


def draw_design(rng, intercept, shapes=SHAPES):
    n, d = pick(rng, shapes)
    X = correlated(rng, n, d, pick(rng, [0, 0.5, 0.95, 0.999]))
    X *= rng.random((n, d)) < pick(rng, [1, 1, 0.5, 0.1])
    eta = X[:, :3] @ rng.standard_normal((3, 3)) * 0.6
    if rng.random() < 0.3:
        X[:, -1] = pick(rng, [X[:, 0], X[:, 0] - X[:, 1], 0.1 * intercept, 0.0])
    X *= pick(rng, [1, 10 ** rng.uniform(-1, 2, d), 10 ** rng.uniform(-4, 4, d)])
    if intercept and rng.random() < 0.3:
        X[:, 1] += 1e5 * X[:, 1].std()
    return X.astype(pick(rng, ["f8", "f8", "f4"])), eta


def draw_weights(rng, n):
    counts = [None, rng.random(n) + 0.01, np.append([1, 1, 1], rng.integers(0, 4, n - 3))]
    return pick(rng, counts)


def check_path(seed):
    rng = np.random.default_rng(seed)
    family, intercept = pick(rng, FAMILIES), bool(rng.random() < 0.85)
    X, eta = draw_design(rng, intercept)
    (n, d), y = X.shape, draw_target(rng, family, eta)
    weights = draw_weights(rng, n)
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


def fit_robust(rng, model, shapes):
    """Returns the design, the weights and the residuals."""
    model.fit_intercept = bool(rng.random() < 0.85)
    model.lower, model.upper = pick(rng, [(-np.inf, np.inf)] * 3 + [(0, np.inf), (-0.3, 0.1)])
    X, eta = draw_design(rng, model.fit_intercept, shapes)
    y = eta[:, 0] + rng.standard_t(pick(rng, [1, 2, 30]), len(X)) + 5 * model.fit_intercept
    weights = draw_weights(rng, len(X))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gramian.RankWarning)
        model.fit(pick(rng, list(STORAGES.values()))(X), y, weights)
    X, weights = X.astype(float), np.ones(len(X)) if weights is None else weights
    assert np.all((model.lower <= model.coef_) & (model.coef_ <= model.upper))
    # In float64, a large intercept's rounding would swamp the gap of a nearly perfect fit.
    residuals = (y - (model.intercept_ + X.astype(np.longdouble) @ model.coef_)).astype(float)
    return X - model.fit_intercept * np.average(X, 0, weights), weights, residuals


def gain_by_programme(model, X, weights, residuals, quantile, l1):
    """What the best change of coefficients takes off mean pinball loss + l1·‖w‖₁, as a share."""
    lengths = np.where(np.ptp(X, axis=0) > 0, np.linalg.norm(X, axis=0), 1.0)
    design, eye, weights = X / lengths, sparse.eye(len(X)), weights / weights.mean()
    constant, l1 = np.full((len(X), 1), float(model.fit_intercept)), l1 * len(X)
    best = optimize.linprog(
        np.r_[0, l1 / lengths, l1 / lengths, quantile * weights, (1 - quantile) * weights],
        A_eq=sparse.hstack([constant, design, -design, eye, -eye]),
        b_eq=residuals + X @ model.coef_,
        bounds=[(None, None)]
        + [(0, side * length) for side in (model.upper, -model.lower) for length in lengths]
        + [(0, None)] * 2 * len(X),
    )
    intercept, (up, down) = best.x[0], best.x[1 : 1 + 2 * len(lengths)].reshape(2, -1) / lengths
    theirs = (up - down).clip(model.lower, model.upper)

    def value(coef, left):
        return weights @ (left * (quantile - (left < 0))) + l1 * abs(coef).sum()

    left = residuals + X @ (model.coef_ - theirs) - intercept * model.fit_intercept
    rounding = len(X) * np.spacing(abs(model.intercept_))  # No float64 answer can avoid this.
    return 1 - (value(theirs, left) + rounding) / value(model.coef_, residuals)


def check_quantile(seed):
    rng = np.random.default_rng(seed)
    quantile, alpha = pick(rng, [0.5, 0.9, 0.03]), pick(rng, [0, 1e-3, 0.05])
    model = gramian.QuantileRegressor(quantile=quantile, alpha=alpha)
    found = fit_robust(rng, model, [(40, 3), (200, 12), (120, 30)] + [(30, 320)] * (alpha > 0))
    assert gain_by_programme(model, *found, quantile, alpha) < 1e-7, f"seed {seed}"


def check_huber(seed):
    rng = np.random.default_rng(seed)
    epsilon, alpha = pick(rng, [1.35, 1.35, 2.5]), pick(rng, [0, 1e-4, 10])
    model = gramian.HuberRegressor(epsilon=epsilon, alpha=alpha)
    X, weights, residuals = fit_robust(rng, model, [(60, 3), (200, 12), (400, 40), (17_000, 6)])
    pulls, total = (residuals / model.scale_).clip(-epsilon, epsilon), weights.sum()
    slopes = (weights * pulls) @ X - alpha * model.coef_
    slopes[np.where(slopes > 0, model.coef_ == model.upper, model.coef_ == model.lower)] = 0
    curvatures = np.where(np.ptp(X, axis=0) > 0, weights @ X**2 + alpha * model.scale_, np.inf)
    gains = np.append(slopes**2 / (curvatures + 1e-300), (weights @ pulls) ** 2 / total)
    assert gains[: X.shape[1] + model.fit_intercept].max() / total < 1e-7, f"seed {seed}"
    assert (weights @ pulls**2 / total - 1) ** 2 < 1e-7, f"seed {seed}"


def check_one(seed):
    {0: check_huber, 5: check_quantile}.get(seed % 10, check_path)(seed)


@pytest.mark.parametrize(
    "first", range(0, int(os.environ.get("GRAMIAN_PROBLEMS", "200")), PER_TEST)
)
def test_fits_are_optimal_or_say_they_are_not(first):
    for seed in range(first, first + PER_TEST):
        check_one(seed)


@pytest.mark.parametrize("seed", [3983, 4467, 4768, 8181, 9474])
def test_rare_hard_problems(seed):
    check_path(seed)


@pytest.mark.parametrize("seed", [28, 57, 126, 202, 347, 396, 450])
def test_quantile_with_bounds_or_a_weak_penalty_in_mixed_units(seed):
    check_quantile(seed)
