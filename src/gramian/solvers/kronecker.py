"""A preconditioner for softmax that acts as if all rows had the same probabilities.

The Hessian is then the Kronecker product of the Gram matrix and one between classes.
"""

from collections.abc import Callable

import numpy as np

from gramian.arrays import Floats, reciprocal
from gramian.data import statistics
from gramian.data.source import Source
from gramian.runtime.compiler import kernel
from gramian.solvers.roots import stable_root
from gramian.solvers.triangular import backward, forward

_ENOUGH_ROWS = 10_000


class Kronecker:
    def __init__(self, data: Source, curvatures: Floats) -> None:
        curvatures = curvatures[:: len(curvatures) // _ENOUGH_ROWS + 1]
        weights = curvatures @ np.ones(curvatures.shape[1])
        pairs = curvatures.T @ (curvatures * reciprocal(weights * weights.sum())[:, None])
        np.fill_diagonal(pairs, 0)
        self.between = np.diag(pairs.sum(axis=1)) - pairs
        self.gram = statistics.gram(data)[: data.width, : data.width] / data.total_weight

    @staticmethod
    def is_affordable(data: Source, classes: int) -> bool:
        """Whether it costs no more than a few passes."""
        cost = data.n_rows * data.X.gram_cost + classes * data.width**3 / 150
        return cost < 3 * classes * data.n_rows * data.X.pass_cost + 1e5

    def column_sums(self) -> tuple[Floats, Floats]:
        shares = self.between.diagonal()
        return np.outer(self.gram[0], shares), np.outer(self.gram.diagonal(), shares)

    def inverse(self, l2: Floats) -> Callable[[Floats], Floats]:
        # Adding 1 makes the last vector the one in which all classes move alike.
        values, vectors = np.linalg.eigh(self.between + 1.0)
        classes, contrasts = len(values), vectors[:, :-1]
        ridge = l2[::classes].copy()
        roots = [stable_root(max(value, 1e-15) * self.gram, ridge) for value in values[:-1]]
        uppers = np.stack(roots)

        def precondition(vector: Floats) -> Floats:
            parts = contrasts.T @ vector.reshape(-1, classes).T
            _solve_each(uppers, parts)
            return (parts.T @ contrasts.T).reshape(-1)

        return precondition


@kernel
def _solve_each(uppers: Floats, rows: Floats) -> None:
    for k in range(len(rows)):
        forward(uppers[k], rows.shape[1], rows[k])
        backward(uppers[k], rows.shape[1], rows[k])
