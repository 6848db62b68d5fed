"""Wide & Deep (Cheng et al., 2016): FTRL and a small network, trained on one shared logit.

Clicks depend on which ad is shown, out of hundreds, and on a curved function of two numbers. The
wide half can only learn the first, and the deep half only the second.
"""

import numpy as np
from scipy import sparse, special

from gramian import FTRLClassifier

N_ADS, BATCH = 500, 100


class Network:
    """One hidden layer, trained by AdaGrad on the slope of the loss in its output."""

    def __init__(self, rng, n_inputs=2, n_hidden=16):
        self.first = rng.normal(size=(n_inputs, n_hidden))
        self.bias = rng.normal(size=n_hidden)
        self.last = np.zeros(n_hidden)
        self.squares = [np.ones_like(part) for part in (self.first, self.bias, self.last)]

    def hidden(self, X):
        return np.tanh(X @ self.first + self.bias)

    def logit(self, X):
        return self.hidden(X) @ self.last

    def step(self, X, slopes, rate=0.3):
        hidden = self.hidden(X)
        back = np.outer(slopes, self.last) * (1 - hidden**2)
        gradients = X.T @ back, back.sum(axis=0), hidden.T @ slopes
        parts = self.first, self.bias, self.last
        for part, gradient, squares in zip(parts, gradients, self.squares, strict=True):
            squares += gradient**2
            part -= rate * gradient / np.sqrt(squares)


def simulate(rng, appeal, n_rows):
    """One-hot ads, two numbers, and clicks."""
    ads, numbers = rng.integers(N_ADS, size=n_rows), rng.normal(size=(n_rows, 2))
    logit = appeal[ads] + 2 * np.tanh(2 * numbers[:, 0] * numbers[:, 1]) - 1
    return sparse.eye_array(N_ADS, format="csr")[ads], numbers, rng.logistic(size=n_rows) < logit


def log_loss(clicks, logit):
    return float(np.mean(np.logaddexp(0, logit) - clicks * logit))


def compare(seed=0):
    """The held-out log loss of each half alone, and of both together."""
    rng = np.random.default_rng(seed)
    appeal = rng.normal(scale=1.5, size=N_ADS)
    wide_alone, deep_alone = FTRLClassifier(learning_rate=0.5), Network(rng)
    wide, deep = FTRLClassifier(learning_rate=0.5), Network(rng)
    for _ in range(500):
        ads, numbers, clicks = simulate(rng, appeal, BATCH)
        wide_alone.partial_fit(ads, clicks)
        deep_alone.step(numbers, special.expit(deep_alone.logit(numbers)) - clicks)

        # Joint training: the network's logit goes in, and each row's gradient comes out.
        wide.partial_fit(ads, clicks, offset=deep.logit(numbers))
        deep.step(numbers, wide.gradients_)

    ads, numbers, clicks = simulate(rng, appeal, 20_000)
    return {
        "wide": log_loss(clicks, wide_alone.decision_function(ads)),
        "deep": log_loss(clicks, deep_alone.logit(numbers)),
        "wide and deep": log_loss(clicks, wide.decision_function(ads, offset=deep.logit(numbers))),
    }


if __name__ == "__main__":
    for name, loss in compare().items():
        print(f"{name:>13}: log loss {loss:.4f}")
