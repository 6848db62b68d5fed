"""The loss of multinomial logistic regression."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from gramian.arrays import Floats
from gramian.losses.base import Loss
from gramian.losses.logistic import LEAST_PROBABILITY
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.runtime.elementary import exp, log1p

_TINY = 1e-300
_TILE = 256


@dataclass(frozen=True)
class Softmax(Loss):
    """logsumexp(eta) - eta[y], for class numbers y and one column of `eta` per class.

    A row's Hessian is diag(p) - p·pᵀ, so its "curvatures" are the weighted probabilities.
    """

    n_classes: int

    safe_move = 0.34

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.n_classes,)

    def link(self, mean: Any) -> Any:
        eta = np.log(np.maximum(mean, 1e-12))
        return eta - eta.mean()

    def mean(self, eta: Floats) -> Floats:
        rows = np.require(eta, np.float64, ["C", "W"]).reshape(-1, self.n_classes)
        return _probabilities(rows).reshape(eta.shape)

    def target_sum(self, y: Floats, weights: Floats) -> Any:
        return np.bincount(y.astype(np.intp), weights, self.n_classes)

    def evaluate(self, y: Floats, eta: Floats, weights: Floats) -> tuple[float, Floats, Floats]:
        slopes, curvatures = np.empty(eta.shape), np.empty(eta.shape)
        total = _evaluate(y, np.ascontiguousarray(eta), weights, slopes, curvatures)
        return total, slopes, curvatures

    def held_out_deviance(self, y: Floats, eta: Floats, weights: Floats) -> float:
        own = self.mean(eta)[np.arange(len(y)), y.astype(np.intp)]
        return -2 * float(weights @ np.log(own.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)))

    def curve(self, curvatures: Floats, change: Floats) -> Floats:
        return _curve(curvatures, np.ascontiguousarray(change))

    def diagonal(self, curvatures: Floats) -> Floats:
        others = curvatures @ (1 - np.eye(self.n_classes))
        return curvatures * others / (curvatures + others + _TINY)

    def hessian(self, curvatures: Floats, gram: Callable[[Floats], Floats]) -> Floats:
        # Summing over pairs of classes avoids the cancellation in p - p².
        by_class, classes = curvatures.T.copy(), np.arange(self.n_classes)
        shares = by_class / (by_class.sum(axis=0) + _TINY)
        blocks = None
        for k, other in combinations(range(self.n_classes), 2):
            pair = gram(by_class[k] * shares[other])
            if blocks is None:
                blocks = np.zeros((self.n_classes, self.n_classes, *pair.shape))
            blocks[k, other] = blocks[other, k] = -pair
        assert blocks is not None
        blocks[classes, classes] = -blocks.sum(axis=1)
        return blocks.transpose(2, 0, 3, 1).reshape(self.n_classes * len(pair), -1)


@inlined_loop
def _odds(eta: Floats, below_top: Floats, odds: Floats) -> None:
    """Fill these flat arrays with each class's log odds and odds against the likeliest one."""
    n, n_classes = eta.shape
    for i in range(n):
        top = eta[i, 0]
        for k in range(n_classes):
            top = max(top, eta[i, k])
        for k in range(n_classes):
            below_top[np.uintp(i * n_classes + k)] = eta[i, k] - top
    # One flat loop vectorises; a loop over a few classes would not.
    for p in range(len(odds)):
        odds[p] = exp(below_top[p])


@kernel
def _probabilities(eta: Floats) -> Floats:
    out, n_classes = np.empty(eta.shape), eta.shape[1]
    below_top = np.empty(min(len(eta), _TILE) * n_classes)
    for start in range(0, len(eta), _TILE):
        odds = out[start : start + _TILE]
        _odds(eta[start : start + _TILE], below_top, odds.reshape(-1))
        for i in range(len(odds)):
            total = 0.0
            for k in range(n_classes):
                total += odds[i, k]
            for k in range(n_classes):
                odds[i, k] /= total
    return out


@kernel
def _evaluate(y: Floats, eta: Floats, weights: Floats, slopes: Floats, curvatures: Floats) -> float:
    n, n_classes = eta.shape
    _odds(eta, slopes.reshape(-1), curvatures.reshape(-1))
    total = 0.0
    excess = np.empty(n)
    for i in range(n):
        label = np.uintp(y[i])
        own, curvatures[i, label] = curvatures[i, label], 0.0
        others = 0.0
        for k in range(n_classes):
            others += curvatures[i, k]
        curvatures[i, label] = own
        excess[i] = others if own == 1 else others + own - 1
        total -= weights[i] * slopes[i, label]
        scale = weights[i] / (own + others)
        for k in range(n_classes):
            slopes[i, k] = curvatures[i, k] = scale * curvatures[i, k]
        slopes[i, label] = -scale * others
    for i in range(n):
        total += weights[i] * log1p(excess[i])
    return total


@kernel
def _curve(curvatures: Floats, change: Floats) -> Floats:
    out = np.empty(change.shape)
    for i in range(len(change)):
        weight, moved = _TINY, 0.0
        for k in range(change.shape[1]):
            weight += curvatures[i, k]
            moved += curvatures[i, k] * change[i, k]
        for k in range(change.shape[1]):
            out[i, k] = curvatures[i, k] * (change[i, k] - moved / weight)
    return out
