"""A block of numeric columns beside categories, which stay as one code a row."""

from typing import Self

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data.block import Block
from gramian.data.dense import Dense
from gramian.data.entries import CodedEntries, join_halves
from gramian.runtime.compiler import kernel


class Coded(Block):
    """Acts as the one-hot matrix with `n_columns` columns, not counting the intercept.

    Column k of `numbers` is its column `places[k]`. Each of a row's `codes` is a column in which
    that row has a 1, or -1 for none.
    """

    def __init__(self, numbers: Dense, places: Indices, codes: Array, n_columns: int) -> None:
        # Kernels read a code of -1 as a zero in the first column, so there must be one.
        codes = codes if n_columns else codes[:, :0]
        self.numbers, self.places, self.codes = numbers, places, codes
        self.n_rows, self.width, self.constant = len(codes), n_columns + 1, numbers.constant
        self.row_size = len(places) + codes.shape[1]
        self.shift = np.zeros(n_columns)
        self.shift[places] = numbers.shift

    def entries(self) -> CodedEntries:
        return CodedEntries(*self.numbers.entries(), self.places, self.codes)

    def rows(self, selection: slice | Indices) -> Self:
        return type(self)(
            self.numbers.rows(selection), self.places, self.codes[selection], self.width - 1
        )

    def take(self, columns: Indices) -> Self:
        # The extra last entry is where a code of -1 lands.
        moved = np.full(self.width, -1, np.int32)
        moved[columns[1:] - 1] = np.arange(len(columns) - 1)
        kept = np.flatnonzero(moved[self.places] >= 0)
        numbers = self.numbers
        if len(kept) < len(self.places):
            numbers = numbers.take(np.append(0, kept + 1))
        places = moved[self.places[kept]].astype(np.intp)
        return type(self)(numbers, places, moved.take(self.codes), len(columns) - 1)

    def centred(self) -> Self:
        return type(self)(self.numbers.centred(), self.places, self.codes, self.width - 1)

    def unshifted(self, constant: float) -> Self:
        return type(self)(self.numbers.unshifted(constant), self.places, self.codes, self.width - 1)

    @property
    def pass_cost(self) -> float:
        return 10 + self.row_size

    @property
    def gram_cost(self) -> float:
        return self.numbers.gram_cost + self.codes.shape[1] * (2 + 0.5 * self.row_size)

    def matvec(self, coef: Floats) -> Floats:
        if self.codes.flags.c_contiguous:
            return super().matvec(coef)
        product = self.numbers.matvec(coef[np.append(0, self.places + 1)])
        by_code = np.concatenate([coef[1:], np.zeros_like(coef[:1])])
        for codes in self.codes.T:
            product += by_code[codes]
        return product

    def gram(self, weights: Floats, beside: Floats | None = None) -> Floats:
        beside = np.empty((self.n_rows, 0)) if beside is None else beside
        size = self.width + beside.shape[1]
        dense = np.concatenate([[0], self.places + 1, np.arange(self.width, size)])
        out, sums = np.zeros((size, size)), np.zeros((size, len(dense)))
        _tabulate(*self.numbers.entries(), self.constant, beside, self.codes, weights, out, sums)
        out[:, dense], out[dense] = sums, sums.T
        out[np.ix_(dense, dense)] = self.numbers.gram(weights, beside)
        return out


@kernel
def _tabulate(
    values: Floats,
    shift: Floats,
    constant: float,
    beside: Floats,
    codes: Array,
    weights: Floats,
    counts: Floats,
    sums: Floats,
) -> None:
    """Weighted counts for each pair of levels, and each level's sums of the other columns."""
    n_numbers, row = values.shape[1], np.empty(sums.shape[1])
    for i in range(len(codes)):
        weight = weights[i]
        row[0] = weight * constant
        for k in range(n_numbers):
            row[1 + k] = weight * (values[i, k] - shift[k])
        for k in range(beside.shape[1]):
            row[1 + n_numbers + k] = weight * beside[i, k]
        # A code of -1 lands on the intercept's row and column, which the caller overwrites.
        for first in range(codes.shape[1]):
            level = np.uintp(codes[i, first] + 1)
            for k in range(len(row)):
                sums[level, k] += row[k]
            for second in range(first + 1):
                counts[level, np.uintp(codes[i, second] + 1)] += weight
    join_halves(counts)
