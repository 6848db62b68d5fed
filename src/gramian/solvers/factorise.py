"""Factor a design by the cheapest method that is accurate for it: Cholesky, then QR, then SVD."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gramian.arrays import EPSILON, Floats, Indices
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.errors import NonFiniteError
from gramian.runtime.compiler import kernel
from gramian.solvers.factor import Factor, cholesky, from_triangle

# Refinement through a Cholesky factor gains seven digits a step at this condition.
_CHOLESKY_LIMIT = 1e9


def factorise(data: Source, ridge: Floats | None = None, method: str = "cholesky") -> Factor:
    """Factor design.T @ diag(weights) @ design + diag(ridge), starting from `method`."""
    # With more columns than that, the Gram matrix is much larger than the QR factor.
    width = data.width
    if method == "cholesky" and width <= 2 * data.n_rows:
        gram = statistics.gram(data)[:width, :width]
        noise = _noise(gram.diagonal().copy(), data.X.shift, data.total_weight)
        factor = cholesky(gram, ridge, noise, _CHOLESKY_LIMIT)
        if factor is not None and len(factor.dependent):
            factor = _confirm_dependence(data, factor, ridge, noise)
        if factor is not None:
            return factor
    root = statistics.r_factor(data)
    with np.errstate(over="ignore"):
        squares = np.square(root).sum(axis=0)
    statistics.require_finite(squares)
    noise = _noise(squares, data.X.shift, data.total_weight)
    if ridge is not None:
        root = statistics.triangle(np.vstack([root, np.diag(np.sqrt(ridge))]))
    return _drop_traces(from_triangle(root, noise, method == "svd"), noise)


def factorise_columns(
    data: Source,
    columns: Indices,
    suffices: Callable[[Factor], bool],
    prepare: Callable[[Source], Source] = lambda rows: rows,
) -> Factor:
    """A factor of some columns of `prepare(data)`, from a mere sample if that `suffices`."""
    count = max(2000, 20 * len(columns))
    if data.n_rows > 4 * count:
        factor = factorise(prepare(data.sample(count).in_memory()).take(columns))
        if suffices(factor):
            return factor
    return factorise(prepare(data).take(columns))


@kernel
def _noise(squares: Floats, shift: Floats, total_weight: float) -> Floats:
    """How far rounding may have moved each column: in our sums, and in the caller's values."""
    noise = np.empty(len(squares))
    for j in range(len(squares)):
        given = abs(shift[j - 1]) * np.sqrt(total_weight) if j > 0 else 0.0
        noise[j] = EPSILON * (256 * np.sqrt(squares[j]) + 2 * given)
    return noise


def _confirm_dependence(
    data: Source, factor: Factor, ridge: Floats | None, noise: Floats
) -> Factor | None:
    """Check against the rows: a Gram matrix cannot tell dependence from near dependence."""
    gram = statistics.gram(data)
    nonzero = gram.diagonal()[factor.dependent] > 0
    if gram[factor.dependent[~nonzero]].any():
        raise NonFiniteError  # The column is not zero: its squares underflow.
    suspects = factor.dependent[nonzero]
    if len(suspects):
        null = np.zeros((data.width, len(suspects)))
        null[suspects, np.arange(len(suspects))] = 1
        null[factor.basis] = -factor.combination[:, nonzero]
        cost = data.X.pass_cost * len(suspects)
        squares, products = data.sum(partial(_leftovers, null), cost, null.size)
        if ridge is not None:
            squares, products = squares + ridge @ null**2, products + ridge[:, None] * null
        correction = factor.solve(products.T).T
        if (squares - (correction * products).sum(axis=0) > noise**2 @ null**2).any():
            return None
        factor.combination[:, nonzero] += correction[factor.basis]
    return _drop_traces(factor, noise)


def _leftovers(null: Floats, rows: Rows) -> tuple[Floats, Floats]:
    leftovers = rows.X.matvec(null)
    return rows.weights @ leftovers**2, rows.X.rmatvec(rows.weights[:, None] * leftovers)


def _drop_traces(factor: Factor, noise: Floats) -> Factor:
    """Zero the parts of each combination that are only rounding.

    In mixed units, the minimum norm would otherwise lean on them.
    """
    if len(factor.dependent):
        combination = factor.combination
        blur = np.sqrt(noise[factor.dependent] ** 2 + noise[factor.basis] ** 2 @ combination**2)
        lengths = np.linalg.norm(factor.upper, axis=0)[:, None]
        traces = np.abs(combination) * lengths <= blur * min(np.sqrt(factor.condition), 1e4)
        combination[traces & (factor.basis > 0)[:, None]] = 0
    return factor
