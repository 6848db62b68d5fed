"""Every kind of block against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from gramian.data import statistics
from gramian.data.batches import Batches
from gramian.data.coded import Coded
from gramian.data.dense import Dense
from gramian.data.entries import CACHED
from gramian.data.inputs import as_block
from gramian.data.interleave import interleave
from gramian.data.partitioned import Batch, Partitioned
from gramian.data.source import InMemory, Rows
from gramian.losses import Logistic

from support import STORAGES, row_terms

N, NUMBERS = 1203, 37
_random = np.random.default_rng(0)
CODES = np.column_stack(
    [_random.integers(NUMBERS, NUMBERS + 3, N), _random.integers(NUMBERS + 3, NUMBERS + 9, N)]
)
X = np.zeros((N, NUMBERS + 9))
X[:, :NUMBERS] = _random.integers(-4, 5, (N, NUMBERS))
X[:, 1] += 1e6
np.put_along_axis(X, CODES, 1, axis=1)

BLOCKS = {name: as_block(store(X)) for name, store in STORAGES.items()} | {
    "float32": Dense(X.astype("f4")),
    "int": Dense(X.astype(int)),
    "coded": Coded(Dense(X[:, :NUMBERS]), np.arange(NUMBERS), CODES.astype("i4"), X.shape[1]),
}


@pytest.mark.parametrize("rows", [slice(None), slice(100, 171), np.array([5, 900, 5, 7])])
@pytest.mark.parametrize(
    "columns", [np.arange(X.shape[1] + 1), np.array([0, 3, 39, 40, 45]), np.array([0])]
)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", BLOCKS)
def test_verbs(name, intercept, columns, rows):
    whole = BLOCKS[name].centred() if intercept else BLOCKS[name].unshifted(0.0)
    assert abs(whole.shift[1] - 1e6 * intercept) < 5
    block, design = (
        whole.take(columns).rows(rows),
        np.c_[np.full(N, intercept), X - whole.shift][rows][:, columns],
    )
    random = np.random.default_rng(1)
    coefs, vectors = (
        random.standard_normal((len(columns), 11)) / 1e3,
        random.random((len(design), 11)),
    )
    weights, y = vectors[:, 0].copy(), vectors[:, 1].round()

    def close(got, expected):
        assert_allclose(got, expected, rtol=1e-9, atol=1e-9)

    close(block.to_array(), design)
    for coef, vector in ((coefs, vectors), (coefs[:, 0].copy(), weights)):
        close(block.matvec(coef), design @ coef)
        close(block.rmatvec(vector), design.T @ vector)
        close(block.column_sums(vector)[0], design.T @ vector)
        close(block.squares(vector), (design**2).T @ vector)
    close(statistics.largest(Rows(block, y, weights, None)).sizes, abs(design).max(axis=0))
    joined = np.c_[design, vectors]
    close(block.gram(weights, vectors), joined.T * weights @ joined)
    close(block.transposed().to_array()[:, 1:], design.T)
    values, slopes, _ = row_terms("binomial", y, design @ coef + weights)
    total, gradient = block.gradient(Logistic(), coef, y, weights, weights)
    close(np.append(total, gradient), np.append(weights @ values, design.T @ (weights * slopes)))


def test_sums_over_more_sparse_columns_than_the_cache_holds():
    random = np.random.default_rng(2)
    wide = sparse.random_array((50, CACHED + 1), density=2e-4, format="csr", rng=random)
    design, block = sparse.hstack([np.ones((50, 1)), wide]), as_block(wide)
    coef, weights, y = random.standard_normal(CACHED + 2), random.random(50), np.arange(50.0) % 2
    slopes = weights * row_terms("binomial", y, design @ coef)[1]
    assert_allclose(block.gradient(Logistic(), coef, y, weights, None)[1], slopes @ design)
    assert_allclose(block.column_sums(weights), [weights @ design, weights @ design.power(2)])


@pytest.mark.parametrize("name", BLOCKS)
@pytest.mark.parametrize("streams", [False, True])
def test_a_run_of_rows_has_its_own_spreads(name, streams):
    data, run = InMemory(BLOCKS[name].unshifted(0.0), np.zeros(N)), np.arange(100, 900)
    part = data.select(run).in_memory()
    if streams:
        labels = np.isin(np.arange(N), run).astype(int)
        whole = Partitioned(Batches([Batch(data, labels)]), data, N, N)
        part = whole.among(np.array([False, True]), run, len(run), len(run))
    assert_allclose(statistics.spread(part)[1:], X[run].std(axis=0), rtol=1e-9)


@pytest.mark.parametrize("shape", [(50, 3), (60_000, 11)])
def test_columns_of_any_kind_are_interleaved(shape):
    values = np.random.default_rng(0).integers(0, 2, shape)
    columns = [column.astype(kind) for column, kind in zip(values.T, "d?if" * 3, strict=False)]
    interleave([values[:, 0], *columns[1:]], out := np.empty(shape))
    assert_allclose(out, values)


def test_repeated_sparse_entries_add_up():
    matrix = sparse.csr_matrix(([1.0, 2, 4], [1, 0, 1], [0, 3]), (1, 2))
    assert_allclose(as_block(matrix).squares(np.ones(1)), [1, 4, 25])
    assert matrix.nnz == 3


@pytest.mark.parametrize("index", [-1, 2])
def test_sparse_indices_out_of_range_are_refused(index):
    with pytest.raises(ValueError, match="outside its shape"):
        as_block(sparse.csr_matrix(([1.0], [index], [0, 1]), (1, 2)))
