"""Problems with far more columns than rows and an L2 penalty, or none, solved with n columns.

Such an optimum is a combination of the rows. So X can give way to any L with L @ L.T = X @ X.T.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from gramian.arrays import Floats, Indices, reciprocal
from gramian.data import statistics
from gramian.data.dense import Dense
from gramian.data.source import InMemory
from gramian.penalty import elastic_net
from gramian.solvers.factor import cholesky
from gramian.solvers.problem import LARGEST_MATRIX, Problem
from gramian.solvers.solution import Solution

# A column this much heavier than the n-th heaviest would drown the others in X @ X.T.
_DOMINANT = 1e4
_CONDITION_LIMIT = 1e8
# The share of its sum of squares that rounding may leave of a dependent row.
_LEFTOVER = 1e-23


class _Root(NamedTuple):
    columns: Floats
    #: From coefficients of these columns to those of the design.
    spread_out: Callable[[Floats], Floats]


class RowSpace:
    """`reduced` has the free and the dominant columns as they are, then L for all the others."""

    def __init__(self, problem: Problem, explicit: Indices, root: _Root) -> None:
        self.problem, self.explicit, self.root = problem, explicit, root
        data, l2 = problem.data.in_memory(), problem.penalty.l2
        design = Dense(np.hstack([data.X.take(explicit).to_array()[:, 1:], root.columns]))
        design = design.for_fit(bool(data.X.constant))
        factor = np.append(l2[explicit[1:]], np.full(root.columns.shape[1], float(l2.any())))
        self.reduced = Problem(
            InMemory(design, data.y, data.weights, data.offset, meter=data.meter),
            problem.loss,
            elastic_net(design.width, 1.0, factor=factor),
        )

    def restore(self, solution: Solution) -> Solution:
        """A solution of the reduced problem as one of the original."""
        data, count = self.problem.data, len(self.explicit)
        centred = self.root.spread_out(solution.coef[count:])
        centred[self.explicit] = solution.coef[:count]
        dependent = self._original(solution.dependent)
        if not self.problem.penalty.l2.any():
            dependent = tuple(range(data.width - 1))
        diverging = self._original(solution.diverging)
        coef = data.uncentre(centred)
        return solution._replace(coef=coef, dependent=dependent, diverging=diverging)

    def _original(self, columns: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(int(self.explicit[j + 1]) - 1 for j in columns if j + 1 < len(self.explicit))


def is_wide(problem: Problem) -> bool:
    """Whether a matrix with a side for each row is the cheap way to a smooth optimum."""
    data = problem.data
    if data.width < max(2 * data.n_rows + 2, 200) or data.n_rows > LARGEST_MATRIX or data.streams:
        return False
    if not problem.penalty.smooth:
        return False
    if not problem.penalty.l2.any():
        return problem.is_least_squares and (data.is_dense or data.n_rows <= 1000)
    return data.n_rows**3 / 50 < 300 * data.n_rows * data.X.pass_cost


def row_space(problem: Problem) -> RowSpace | None:
    """The reduction, or None where it would not be small or not be accurate."""
    data, l2 = problem.data.in_memory(), problem.penalty.l2
    scales = reciprocal(l2) if l2.any() else np.append(0.0, np.ones(data.width - 1))
    squares = data.sum(lambda rows: rows.X.squares(rows.weights))
    statistics.require_finite(squares)
    heaviness = squares * scales
    present = heaviness[heaviness > 0]
    if len(present) > data.n_rows:
        dominant = heaviness > _DOMINANT * np.partition(present, -data.n_rows)[-data.n_rows]
        if dominant.any():
            scales[np.argsort(-heaviness)[: min(dominant.sum(), data.n_rows // 4)]] = 0
    if (scales == 0).sum() > data.n_rows // 2 + 1:
        return None
    root = _by_cholesky(data, scales)
    if root is None and l2.any() and data.is_dense:
        root = _by_qr(data, scales)
    return root and RowSpace(problem, np.flatnonzero(scales == 0), root)


def _by_cholesky(data: InMemory, scales: Floats) -> _Root | None:
    products = _row_products(data, scales)
    factor = cholesky(products, None, np.zeros(data.n_rows), _CONDITION_LIMIT)
    if factor is None or not len(factor.basis):
        return None
    columns = np.empty((data.n_rows, len(factor.basis)))
    columns[factor.basis] = factor.upper.T
    if len(factor.dependent):
        columns[factor.dependent] = (factor.upper @ factor.combination).T
        # Products cannot tell equal rows from rows that share huge values. The data can.
        null, lengths = factor.null_space()
        probe = np.random.default_rng(0).normal(size=len(null)) * reciprocal(
            lengths[factor.dependent]
        )
        if scales @ data.rmatvec(probe @ null) ** 2 > _LEFTOVER * len(null):
            return None

    def spread_out(coef: Floats) -> Floats:
        mixture = np.zeros((data.n_rows, *coef.shape[1:]))
        mixture[factor.basis] = scipy.linalg.solve_triangular(factor.upper, coef)
        return (data.rmatvec(mixture).T * scales).T

    return _Root(columns, spread_out)


def _by_qr(data: InMemory, scales: Floats) -> _Root:
    roots = np.sqrt(scales)
    q, r = np.linalg.qr((data.X.to_array() * roots).T)
    return _Root(r.T, lambda coef: ((q @ coef).T * roots).T)


def _row_products(data: InMemory, scales: Floats) -> Floats:
    """design @ diag(scales) @ design.T, a band of columns at a time."""

    def band(span: slice) -> Floats:
        columns = np.append(0, np.arange(span.start, span.stop))
        return data.X.take(columns).transposed().gram(scales[columns])

    return data.sum_bands(band)[1:, 1:]
