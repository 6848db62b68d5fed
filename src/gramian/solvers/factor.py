"""A triangular factor of a Gram matrix, over a basis of independent columns."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from gramian.arrays import Floats, Indices
from gramian.data.statistics import triangle
from gramian.solvers import triangular
from gramian.solvers.roots import solve_upper, upper_root

_NONE = np.empty(0, np.intp)
_DAMPING = 1e-13


class Factor(NamedTuple):
    """U.T @ U is the Gram matrix of the `basis` columns, and the rest are combinations of them."""

    upper: Floats
    basis: Indices
    #: Of the Gram matrix with unit diagonal; an estimate.
    condition: float
    method: str
    dependent: Indices = _NONE
    #: design[:, dependent] = design[:, basis] @ combination
    combination: Floats = np.empty((0, 0))

    def solve(self, right: Floats) -> Floats:
        """A solution x of Gram @ x = right that is zero outside the basis, for each row."""
        if not len(self.dependent):
            return solve_upper(self.upper, right)
        x = np.zeros(right.shape)
        x[..., self.basis] = solve_upper(self.upper, right[..., self.basis])
        return x

    @property
    def amplification(self) -> float:
        """How much a solve magnifies rounding. QR and SVD do not square the columns."""
        return self.condition if self.method == "cholesky" else self.condition**0.5

    @property
    def has_intercept(self) -> bool:
        return not len(self.dependent) or int(self.dependent[0]) > 0

    @property
    def rank(self) -> int:
        """The number of independent columns, not counting the intercept."""
        return len(self.basis) - self.has_intercept

    def has_full_rank(self) -> bool:
        """Whether no column depends on others. A model's lack of an intercept does not count."""
        return not len(self.involved())

    def involved(self) -> Indices:
        """The columns, other than the intercept, that take part in a dependence."""
        if not len(self.dependent):
            return _NONE
        columns = np.union1d(self.dependent, self.basis[self.combination.any(axis=1)])
        return columns[columns > 0]

    def null_space(self) -> tuple[Floats, Floats]:
        """A row for each combination of the columns that vanishes, and the columns' lengths."""
        lengths = np.zeros(len(self.basis) + len(self.dependent))
        lengths[self.basis] = np.linalg.norm(self.upper, axis=0)
        lengths[self.dependent] = np.linalg.norm(self.upper @ self.combination, axis=0)
        null = np.zeros((len(self.dependent), len(lengths)))
        null[np.arange(len(null)), self.dependent] = 1
        null[:, self.basis] = -self.combination.T
        return null, lengths

    def towards_minimum_norm(self, coef: Floats) -> Floats:
        """The change that keeps the fitted values and minimises the norm of the slopes.

        `coef` is zero outside the basis. The change applies to shifted columns.
        """
        change = np.zeros(coef.shape)
        sharing = self.combination.any(axis=1) & (self.basis > 0)
        if sharing.any():
            # The least-norm w with C @ w = c is Q @ inv(R.T) @ c, where C.T = Q @ R. Sorting and
            # pivoting keep the decomposition accurate when columns differ greatly in units.
            constraints = np.vstack([self.combination[sharing].T, np.eye(sharing.sum())])
            order = np.argsort(-np.abs(constraints).max(axis=1), kind="stable")
            q, r, pivots = scipy.linalg.qr(constraints[order], mode="economic", pivoting=True)
            least = q @ scipy.linalg.solve_triangular(
                r, coef[self.basis[sharing]][pivots], trans="T"
            )
            change[self.dependent] = least[np.argsort(order)][: len(self.dependent)]
            change[self.basis] = -self.combination @ change[self.dependent]
        return change

    def centred_root(self) -> Floats:
        """A small matrix with the singular values of the centred columns."""
        root = self.upper
        if len(self.dependent):
            root = np.hstack([root, root @ self.combination])
        if self.has_intercept:
            root = root[1:, 1:]
        return triangle(root.T) if root.shape[1] > 2 * len(root) > 0 else root


@lru_cache(maxsize=8)
def _all_columns(width: int) -> Indices:
    return np.arange(width)


def cholesky(matrix: Floats, ridge: Floats | None, noise: Floats, limit: float) -> Factor | None:
    """Factor matrix + diag(ridge), leaving out columns that seem to depend on earlier ones.

    None if the rest has a condition above `limit`, or is not clear of the columns' `noise`.
    """
    factor = _accept(upper_root(matrix, ridge), _all_columns(len(matrix)), noise, limit)
    if factor is not None:
        return factor
    if ridge is not None:
        matrix = matrix + np.diag(ridge)
    diagonal = matrix.diagonal()
    # Damping carries the factorisation past dependent columns, whose pivots grow with it.
    damped, doubly = (
        upper_root(matrix, np.where(diagonal > 0, share * diagonal, 1.0))
        for share in (_DAMPING, 4 * _DAMPING)
    )
    if damped is None or doubly is None:
        return None
    kept = (doubly.diagonal() < 1.3 * damped.diagonal()) & (diagonal > 0)
    basis, dependent = np.flatnonzero(kept), np.flatnonzero(~kept)
    factor = _accept(upper_root(matrix[np.ix_(basis, basis)]), basis, noise[basis], limit)
    if factor is None:
        return None
    combination = factor.solve(matrix[np.ix_(dependent, basis)]).T if len(basis) else matrix[:0]
    return factor._replace(dependent=dependent, combination=combination)


def _accept(upper: Floats | None, basis: Indices, noise: Floats, limit: float) -> Factor | None:
    if upper is None:
        return None
    condition, blur = triangular.condition(upper, noise)
    if condition > limit or condition * blur > 1e-2:
        return None
    return Factor(upper, basis, condition, "cholesky")


def from_triangle(root: Floats, noise: Floats, always_svd: bool = False) -> Factor:
    """Factor root.T @ root. Combinations of columns no longer than their `noise` count as zero."""
    width = root.shape[1]
    if len(root) == width and root.diagonal().all() and not always_svd:
        root = np.ascontiguousarray(root)
        condition, blur = triangular.condition(root, noise)
        if condition * blur < 1e-2:
            return Factor(root, _all_columns(width), condition, "qr")
    first = int(root[0, 0] != 0)  # The intercept, if there is one, stays in the basis.
    scaled = root[first:, 1:] / np.where(noise[1:] > 0, noise[1:], 1.0)
    rank = int((scipy.linalg.svdvals(scaled) > 1).sum())
    pivots = (
        scipy.linalg.qr(scaled, mode="r", pivoting=True)[1] if 0 < rank < width - 1 else range(rank)
    )
    basis = np.array([0] * first + sorted(j + 1 for j in pivots[:rank]), np.intp)
    dependent = np.setdiff1d(np.arange(width), basis)
    q, upper = np.linalg.qr(root[:, basis])
    combination = scipy.linalg.solve_triangular(upper, q.T @ root[:, dependent])
    upper = np.ascontiguousarray(upper)
    condition, _ = triangular.condition(upper, noise[basis])
    return Factor(upper, basis, condition, "svd", dependent, combination)
