"""A block holds some rows of the design and offers solvers a few verbs."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from gramian.arrays import Array, Floats, Indices, zeros
from gramian.data import walks
from gramian.data.entries import CACHED
from gramian.losses import Loss


class Block(ABC):
    """Rows of the design matrix [constant, X - shift].

    Column 0 belongs to the intercept: ones, or zeros in a model without one. The shift is a
    typical value of each column. It changes only the intercept, and keeps sums from cancelling
    when a column's mean dwarfs its spread.

    A storage need only supply `entries` and ways to select; it may override the arithmetic.
    """

    n_rows: int
    width: int
    shift: Floats
    constant: float
    #: The mean number of values stored for a row.
    row_size: float
    #: A source makes blocks of about this many rows at most, so that vectors stay in cache.
    most_rows = 30_000

    @abstractmethod
    def entries(self) -> Any:
        """The view through which kernels read the rows of X - shift."""

    @abstractmethod
    def rows(self, selection: slice | Indices) -> Self:
        """Some of the rows. A slice shares this block's memory."""

    @abstractmethod
    def take(self, columns: Indices) -> Self:
        """Some of the columns, in ascending order and starting with column 0."""

    @abstractmethod
    def centred(self) -> Self:
        """This block, which has no shift yet, with one chosen from its values."""

    @abstractmethod
    def unshifted(self, constant: float) -> Self:
        """The values as they were given, beside this constant."""

    def for_fit(self, intercept: bool) -> Self:
        """Only a model with an intercept can absorb a shift."""
        return self.centred() if intercept else self.unshifted(0.0)

    @property
    def pass_cost(self) -> float:
        """Rough nanoseconds per row for a gradient. Costs size the blocks and choose solvers."""
        return 10 + 1.5 * self.row_size

    @property
    def fit_size(self) -> float:
        """The values that a fit works on. A few sparse rows can still make a large Hessian."""
        return max(self.n_rows * self.row_size, self.width * min(self.width, self.n_rows))

    def cost_for(self, classes: int) -> float:
        """The same with a coefficient for each class."""
        return self.pass_cost * (1 + classes) / 2

    @property
    def gram_cost(self) -> float:
        """Rough nanoseconds per row for a Gram matrix."""
        return 10 + 0.5 * self.row_size * (self.row_size + 4)

    def matvec(self, coef: Floats) -> Floats:
        """design @ coef, for a vector or a matrix."""
        return walks.matvec(self.entries(), self.constant, np.ascontiguousarray(coef), self.n_rows)

    def rmatvec(self, vector: Floats) -> Floats:
        """design.T @ vector, for a vector or a matrix."""
        out = np.zeros((self.width, *vector.shape[1:]))
        out[0] = self.constant * vector.sum(axis=0)
        walks.rmatvec(self.entries(), np.ascontiguousarray(vector), out[1:])
        return out

    def column_sums(self, weights: Floats) -> tuple[Floats, Floats]:
        """design.T @ weights and (design**2).T @ weights, for a vector or a matrix."""
        sums, squares = self._zero_pair(*weights.shape[1:])
        sums[0] = squares[0] = self.constant * weights.sum(axis=0)
        walks.column_sums(self.entries(), np.ascontiguousarray(weights), sums[1:], squares[1:])
        return np.ascontiguousarray(sums), np.ascontiguousarray(squares)

    def squares(self, weights: Floats) -> Floats:
        return self.column_sums(weights)[1]

    def gram(self, weights: Floats, beside: Floats | None = None) -> Floats:
        """A.T @ diag(weights) @ A, where A is the design followed by the columns `beside`."""
        beside = np.empty((self.n_rows, 0)) if beside is None else beside
        return walks.gram(self.entries(), self.constant, self.width, weights, beside)

    def gradient(
        self, loss: Loss, coef: Floats, y: Floats, weights: Floats, offset: Floats | None
    ) -> tuple[float, Floats]:
        """The weighted total loss at `coef` and its gradient."""
        if coef.ndim > 1:
            return self._gradient_in_two_steps(loss, coef, y, weights, offset)
        offset = zeros(self.n_rows) if offset is None else offset
        paired, out = self._zero_pair()
        paired[:] = coef
        total = loss.specialise(walks.gradient)(
            self.entries(), self.constant, loss.fields, paired, y, weights, offset, out
        )
        return total, np.ascontiguousarray(out)

    def _zero_pair(self, *classes: int) -> tuple[Floats, Floats]:
        """Two arrays by column. Where visits miss the cache they interleave, and share a miss."""
        scattered = self.width > max(CACHED, 8 * self.row_size) and not classes
        pair = np.zeros((2, self.width, *classes), order="F" if scattered else "C")
        return pair[0], pair[1]

    def _gradient_in_two_steps(
        self, loss: Loss, coef: Floats, y: Floats, weights: Floats, offset: Floats | None
    ) -> tuple[float, Floats]:
        eta = self.matvec(coef) if offset is None else self.matvec(coef) + offset
        total, slopes, _ = loss.evaluate(y, eta, weights)
        return total, self.rmatvec(slopes)

    def to_array(self, dtype: type = np.float64) -> Array:
        """The design as a new dense matrix."""
        out: Array = np.zeros((self.n_rows, self.width), dtype)
        out[:, 0] = self.constant
        walks.scatter(self.entries(), out)
        return out

    @cached_property
    def by_column(self) -> tuple[Array, Array, Floats]:
        """The design's non-zero values as compressed columns: starts, rows and values."""
        return walks.transpose(self.entries(), self.constant, self.n_rows, self.width)

    def transposed(self) -> Block:
        """The design's transpose, after a column of zeros."""
        from gramian.data.sparse import Sparse

        return Sparse(self.by_column, np.zeros(self.n_rows), 0.0)
