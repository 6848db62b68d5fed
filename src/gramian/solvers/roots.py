"""Triangular square roots of a matrix plus a diagonal, and solves with them."""

from collections.abc import Callable

import numpy as np
import scipy

from gramian.arrays import Array, Floats
from gramian.data.statistics import triangle
from gramian.solvers import triangular

_STEP_LIMIT = 1e13


def upper_root(matrix: Array, ridge: Floats | None = None) -> Array | None:
    """U with U.T @ U = matrix + diag(ridge), or None if that is not positive definite."""
    work = matrix.copy()
    if ridge is not None:
        work.reshape(-1)[:: len(work) + 1] += ridge
    factor = scipy.linalg.get_lapack_funcs("potrf", dtype=work.dtype)
    lower, failed = factor(work.T, 1, 1, 1) if len(work) else (work, 0)
    return None if failed else lower.T


def root_by_qr(rows: Floats, ridge: Floats) -> Floats:
    """U with U.T @ U = rows.T @ rows + diag(ridge), found without forming that."""
    return np.ascontiguousarray(triangle(np.vstack([rows, np.diag(np.sqrt(ridge))])))


def stable_root(
    matrix: Floats, ridge: Floats, by_rows: Callable[[], Floats] | None = None
) -> Floats:
    """An `upper_root` for steps that correct their own errors. It always exists.

    If the matrix is nearly singular, use `by_rows`, its R from a QR decomposition, or else damp it.
    """
    diagonal = matrix.diagonal()
    ridge = np.where(diagonal + ridge > 0, ridge, 1.0)
    upper = upper_root(matrix, ridge)
    if upper is not None and triangular.condition(upper, ridge)[0] < _STEP_LIMIT:
        return upper
    if by_rows is not None:
        return root_by_qr(by_rows(), ridge + 1e-26 * diagonal)
    share = 1e-15
    while (upper := upper_root(matrix, ridge + share * diagonal)) is None:
        share *= 10
    return upper


def solve_upper(upper: Floats, right: Floats) -> Floats:
    """The x with U.T @ U @ x = right, for a vector or for each row of a matrix."""
    x = right.copy()
    triangular.solve_rows(upper, x[None] if x.ndim == 1 else x)
    return x
