"""Seeded synthetic data, the variations on it, and real sets."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse, special

from benchmarks.task import Task

VARIANTS = (
    "small",
    "large",
    "fortran",
    "float32",
    "frame",
    "weights",
    "correlated",
    "sorted",
    "rare",
)
REAL = Path(os.environ.get("GRAMIAN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Maker:
    variant: str | None = None

    def __post_init__(self) -> None:
        self.random = np.random.default_rng(0)

    def rows(self, n: int) -> int:
        return {"small": n // 10, "large": n * 10}.get(self.variant or "", n)

    def dense(self, n: int, d: int) -> Any:
        """Normal columns, correlated with neighbours. Size variants change the longer side."""
        n, d = (self.rows(n), d) if n > d else (n, self.rows(d))
        correlation = 0.95 if self.variant == "correlated" else 0.5
        X = self.random.standard_normal((n, d))
        for start in range(0, n, 2000):
            part = X[start : start + 2000]
            for j in range(1, d):
                part[:, j] = correlation * part[:, j - 1] + np.sqrt(1 - correlation**2) * part[:, j]
        return X

    def text(self, n: int, d: int) -> Any:
        """75 Zipf-distributed draws a row, weighted as tf-idf and scaled to unit length."""
        n, d = self.rows(n), self.rows(d)
        chances = np.cumsum(1 / np.arange(1, d + 1))
        words = self.random.permutation(d)[
            np.searchsorted(chances, self.random.random(75 * n) * chances[-1])
        ]
        starts = np.arange(0, 75 * n + 1, 75, dtype=np.int32)
        X = sparse.csr_matrix((np.ones(75 * n), words.astype(np.int32), starts), (n, d))
        X.sum_duplicates()
        rarity = 1 + np.log((1 + n) / (1 + np.bincount(X.indices, minlength=d)))
        X.data = (1 + np.log(X.data)) * rarity[X.indices]
        X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
        return X

    def signal(self, X: Any, support: int | None = None) -> Any:
        """A linear predictor of unit spread. In text, its support lies among the commoner words."""
        pool = np.arange(X.shape[1])
        if support and sparse.issparse(X):
            pool = np.argsort(-X.getnnz(axis=0))[: 25 * support]
        chosen = self.random.choice(pool, support, replace=False) if support else pool
        coef = np.zeros(X.shape[1])
        coef[chosen] = self.random.standard_normal(len(chosen))
        signal = X @ coef
        return (signal - signal.mean()) / signal.std()

    def task(self, family: str, X: Any, support: int | None = None, raw: bool = False) -> Task:
        n, signal, rare = X.shape[0], self.signal(X, support), self.variant == "rare"
        if family == "binomial":
            y = 1 * (self.random.random(n) < special.expit(2 * signal - 7 * rare))
        elif family in ("poisson", "tweedie"):
            y = self.random.poisson(np.exp(signal / 2 - 5 * rare))
            y = y if family == "poisson" else self.random.gamma(y)
        elif family == "gamma":
            y = self.random.gamma(2, np.exp(signal / 2))
        elif family == "multinomial":
            scores = np.column_stack([self.signal(X) for _ in range(10)])
            y = (scores + self.random.gumbel(size=scores.shape)).argmax(axis=1)
        elif family == "gaussian":
            y = signal + self.random.standard_normal(n) / 2
        else:
            y = signal + self.random.standard_t(2, n)
        if raw:
            X += self.random.uniform(-3, 3, X.shape[1])
            X *= 10 ** self.random.uniform(-1, 2, X.shape[1])
        return self.vary(Task(family, X, y))

    def vary(self, task: Task) -> Task:
        if self.variant == "sorted":
            order = np.argsort(task.y, kind="stable")
            task.X, task.y = task.X[order], task.y[order]
        elif self.variant == "weights":
            task.weights = self.random.uniform(0.1, 1.9, len(task.y))
        elif self.variant == "float32":
            task.X = task.X.astype(np.float32)
        elif self.variant == "fortran":
            task.X = task.X.tocsc() if sparse.issparse(task.X) else np.asfortranarray(task.X)
        elif self.variant == "frame" and not sparse.issparse(task.X):
            import pandas as pd

            task.X = pd.DataFrame(task.X).add_prefix("x")
        return task

    def levels(self, n: int) -> Task:
        """Counts on five numbers and six categories."""
        import pandas as pd

        X = self.dense(n, 5)
        eta, parts = self.signal(X) / 4 - 1, [sparse.csr_matrix(X)]
        frame = pd.DataFrame(X).add_prefix("x")
        for count in (5, 10, 20, 50, 200, 1000):
            codes = self.random.integers(count, size=len(X))
            eta += self.random.normal(0, 0.2, count)[codes]
            frame[f"c{count}"] = pd.Categorical(codes)
            parts.append(sparse.csr_matrix((np.ones(len(X)), codes, np.arange(len(X) + 1))))
        design = sparse.hstack(parts, "csr")
        y = self.random.poisson(np.exp(eta - 4 * (self.variant == "rare")))
        task = Task("poisson", frame, y, [1e-4], extra={"design": design})
        return self.vary(task) if self.variant == "weights" else task


def real(family: str, name: str) -> Task:
    if name.endswith(".csv.gz"):
        values = np.loadtxt(REAL / name, delimiter=",", skiprows=1)
        X, y = np.ascontiguousarray(values[:, 1:]), values[:, 0].copy()
    else:
        from sklearn.datasets import load_svmlight_file

        X, y = load_svmlight_file(str(REAL / name))
        X = sparse.csr_matrix(
            (X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape
        )
    return Task(family, X, (y > 0) * 1 if family == "binomial" else y)


def with_c(task: Task, C: float, l1_ratio: float = 0.0) -> Task:
    task.alphas, task.l1_ratio = [1 / (C * task.total_weight)], l1_ratio
    return task


def with_path(task: Task, eps: float) -> Task:
    weights = np.ones(len(task.y)) if task.weights is None else task.weights
    residuals = weights * (task.y - np.average(task.y, weights=weights)) / weights.sum()
    task.alphas, task.l1_ratio = np.abs(task.X.T @ residuals).max() * np.geomspace(1, eps, 100), 1.0
    return task
