"""All that least squares needs to remember of the rows seen so far."""

from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.dense import Dense
from gramian.data.source import InMemory, Source


class RunningSquares(NamedTuple):
    """The R of a QR decomposition of [constant, X, y], weighted, after its shifts."""

    matrix: Floats
    #: If so, `matrix` is still R.T @ R: most fits never need the root.
    squared: bool
    shift: Floats
    target_shift: Floats
    total_weight: float

    @classmethod
    def of(cls, data: Source, gram: Floats | None = None) -> RunningSquares:
        """From the rows or, where they are known to be well conditioned, their Gram matrix."""
        matrix = statistics.r_factor(data, with_targets=True) if gram is None else gram
        return cls(matrix, gram is not None, data.X.shift, data.target_shift, data.total_weight)

    @property
    def upper(self) -> Floats:
        return _root(self.matrix) if self.squared else self.matrix

    @property
    def has_intercept(self) -> bool:
        return bool(self.matrix[0, 0])

    def add(self, other: RunningSquares) -> RunningSquares:
        moved = other.upper.copy()
        apart = np.append(other.shift - self.shift, other.target_shift - self.target_shift)
        moved[:, 1:] += np.outer(moved[:, 0], apart)
        upper = statistics.triangle(np.vstack([self.upper, moved]))
        return self._replace(
            matrix=upper, squared=False, total_weight=self.total_weight + other.total_weight
        )

    def as_rows(self) -> InMemory:
        """A few shifted rows with the same total weight, means and sums of products."""
        intercept = self.has_intercept
        means = self.upper[0, 1:] / self.upper[0, 0] if intercept else 0.0
        spread = self.upper[int(intercept) :, 1:]
        if not len(spread):
            spread = 0 * self.upper[:, 1:]
        spread = spread * np.sqrt(len(spread) / self.total_weight)
        rows, targets = np.vstack([means + spread, means - spread]), self.target_shift.size
        X = Dense(rows[:, :-targets].copy()).for_fit(intercept)
        y = rows[:, -targets:].reshape(-1, *self.target_shift.shape)
        return InMemory(X, y, np.full(len(rows), self.total_weight / len(rows)))

    def unshift(self, coef: Floats) -> Floats:
        """Coefficients for `as_rows`, restated for the rows as they were given."""
        coef = coef.copy()
        coef[0] += self.target_shift - self.shift @ coef[1:]
        return coef


def _root(gram: Floats) -> Floats:
    lengths = np.sqrt(gram.diagonal())
    scales = np.where(lengths > 0, lengths, 1.0)
    values, vectors = np.linalg.eigh(gram / np.outer(scales, scales))
    roots = np.sqrt(np.where(values > 1e-14 * len(gram), values, 0))
    return statistics.triangle(roots[:, None] * vectors.T * lengths)
