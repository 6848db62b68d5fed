"""Data and oracles for the tests. The oracles share no code with the package."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

SHARED = Path(__file__).parents[2] / "shared" / "data"

_random = np.random.RandomState(0)
Z = _random.randn(60, 3)
e = _random.randn(60)
_signal = Z @ [1, -2, 0.5]
y = 3 + _signal + e / 2
yb = (_random.rand(60) < 1 / (1 + np.exp(-_signal))) * 1
yc = _random.poisson(np.exp(1 + _signal / 4))
w = _random.randint(0, 4, 60)
T = Z * [1e7, 1, 1] + [1.7e9, 0, 0]
OLS = np.array([3.005278, 0.911932, -2.006535, 0.661879])

STORAGES = {
    "C": np.ascontiguousarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


def shared(name):
    """The path of a reference file, or a skip."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs the reference data in {SHARED}")
    return SHARED / name


def reference(name):
    return json.loads(shared(f"reference/{name}.json").read_text())["cases"]


def table(name):
    return pd.read_csv(shared(name))


def coefficients(model):
    """The intercept, then the slopes."""
    return np.append(model.intercept_, model.coef_)


def correlated(rng, n, d, correlation=0.5):
    X = rng.standard_normal((n, d))
    for j in range(1, d):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X


def draw_target(rng, family, eta):
    """A target whose linear predictor is about `eta`, which has three columns."""
    if family == "multinomial":
        return np.append([0, 1, 2], (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)[3:])
    eta = eta[:, 0]
    if family == "binomial":
        return np.append([0, 1], (rng.random(len(eta)) < special.expit(eta))[2:])
    if family == "gaussian":
        return 5 + eta + rng.standard_normal(len(eta))
    counts = np.append(1, rng.poisson(np.exp(eta.clip(-3, 3)))[1:])
    amounts = rng.gamma(2, np.exp(eta.clip(-3, 3)))
    return {"poisson": counts, "gamma": amounts, "tweedie": counts * amounts}[family]


def row_terms(family, y, eta, power=1.5):
    """Each row's half deviance, slope and curvature."""
    if family == "gaussian":
        return (y - eta) ** 2 / 2, eta - y, np.ones_like(eta)
    if family == "binomial":
        p, q = special.expit(eta), special.expit(-eta)
        return np.logaddexp(0, np.where(y > 0, -eta, eta)), np.where(y > 0, -q, p), p * q
    if family == "multinomial":
        log_p, chosen = special.log_softmax(eta, axis=1), np.eye(eta.shape[1])[y]
        p = np.exp(log_p)
        return -(log_p * chosen).sum(axis=1), p - chosen, p * (1 - p)
    mu = np.exp(eta)
    if family == "poisson":
        return special.xlogy(y, y / mu) - y + mu, mu - y, mu
    if family == "gamma":
        return y / mu - 1 - np.log(y / mu), 1 - y / mu, y / mu
    a, b = 1 - power, 2 - power
    value = y**b / (a * b) - y * mu**a / a + mu**b / b
    return value, mu**b - y * mu**a, b * mu**b - a * y * mu**a


@dataclass
class Objective:
    """mean loss + Σ l1·|w| + l2·w²/2 within bounds, written out plainly."""

    family: str
    X: object
    y: np.ndarray
    l1: object = 0.0
    l2: object = 0.0
    weights: object = None
    offset: object = 0.0
    lower: object = -np.inf
    upper: object = np.inf
    intercept: bool = True

    def __post_init__(self):
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        self.weights = weights / weights.sum()

    def value(self, intercept, coef):
        eta = self.X @ coef.T + intercept + self.offset
        loss = self.weights @ row_terms(self.family, self.y, eta)[0]
        return loss + np.sum(self.l1 * abs(coef) + self.l2 * coef**2 / 2)

    def gap(self, intercept, coef):
        """The relative gain of one-coefficient moves, or of a Newton step on the support."""
        X = self.X.toarray() if sparse.issparse(self.X) else np.asarray(self.X, float)
        assert np.all((self.lower <= coef) & (coef <= self.upper))
        assert self.intercept or not np.any(intercept)
        centre = self.weights @ X * self.intercept
        X = X - centre
        eta = X @ coef.T + (intercept + coef @ centre) + self.offset
        _, slopes, curvatures = row_terms(self.family, self.y, eta)
        slopes, curvatures = slopes.T * self.weights, curvatures.T * self.weights
        gradient, diagonal = slopes @ X + self.l2 * coef, curvatures @ X**2 + self.l2
        diagonal = np.where(np.ptp(X, axis=0) > 0, diagonal, np.inf) + 1e-300
        free = coef - gradient / diagonal
        moved = np.sign(free) * np.maximum(abs(free) - self.l1 / diagonal, 0)
        move = np.clip(moved, self.lower, self.upper) - coef
        gains = [np.sum(np.where(move != 0, diagonal, 0) * move**2) / 2 / coef.size]
        if self.intercept:
            gains.append(np.sum(slopes.sum(axis=-1) ** 2 / curvatures.sum(axis=-1)) / 2)
        if coef.ndim == 1:
            gains.append(self._newton_gain(X, coef, slopes, curvatures))
        return max(gains) / (self.value(intercept, coef) + 1e-9)

    def _newton_gain(self, X, coef, slopes, curvatures):
        """What a step along Newton's direction really gains before it meets a kink."""
        l1, l2, lower, upper = (
            np.broadcast_to(v, coef.shape) for v in (self.l1, self.l2, self.lower, self.upper)
        )
        inside = (
            ((coef != 0) | (l1 == 0)) & (lower < coef) & (coef < upper) & (np.ptp(X, axis=0) > 0)
        )
        design = np.column_stack([np.full(len(X), float(self.intercept)), X[:, inside]])
        root = np.vstack(
            [np.sqrt(curvatures)[:, None] * design, np.diag(np.sqrt(np.append(0, l2[inside])))]
        )
        gradient = slopes @ design + np.append(0, (l1 * np.sign(coef) + l2 * coef)[inside])
        lengths = np.linalg.norm(root, axis=0) + 1e-300
        inverse = np.linalg.pinv(root / lengths, rcond=1e-9)
        step = -inverse @ (inverse.T @ (gradient / lengths)) / lengths
        now, change = coef[inside], step[1:]
        kink = np.where(change > 0, upper[inside], lower[inside])
        kink = np.where(
            (l1[inside] > 0) & (now * change < 0) & (abs(now) < abs(kink - now)), 0, kink
        )
        length = np.min(abs(kink - now) / (abs(change) + 1e-200), initial=1.0)
        return -gradient @ step * (length - length**2 / 2)
