import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

import gramian as g

from support import Z, coefficients, w, y, yc


@pytest.mark.filterwarnings("ignore::gramian.RankWarning")
@pytest.mark.parametrize(
    "model",
    [
        g.LinearRegression(),
        g.Ridge(positive=True),
        g.Ridge(5, standardize=True),
        g.Ridge(fit_intercept=False),
    ],
)
@pytest.mark.parametrize(
    "X", [Z + np.array([1.7e9, 0, 0]), sparse.csr_array(Z * (Z > 0)), np.c_[Z, Z[:, 0], w * 0]]
)
@pytest.mark.parametrize("target", [y, np.c_[y, yc]])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_batches_give_the_fit_to_all_rows(model, X, target, first):
    weights, running = w + 1, clone(model)
    getattr(running, first)(X[:20], target[:20], weights[:20])
    for rows in (slice(20, 21), slice(21, 60)):
        running = pickle.loads(pickle.dumps(running)).partial_fit(
            X[rows], target[rows], weights[rows]
        )
    assert_allclose(
        coefficients(running),
        coefficients(clone(model).fit(X, target, weights)),
        rtol=1e-10,
        atol=1e-13,
    )


def test_one_row_at_a_time():
    model = g.Ridge()
    for i in range(60):
        model.partial_fit(Z[i : i + 1], y[i : i + 1])
    assert_allclose(coefficients(model), coefficients(g.Ridge().fit(Z, y)), rtol=1e-12)


def test_earlier_rows_are_never_silently_forgotten():
    with pytest.raises(ValueError, match="kept too little"):
        g.Ridge(solver="cg").fit(Z, y).partial_fit(Z, y)
    model = g.Ridge().partial_fit(Z[:30], y[:30])
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(Z * np.nan, y)
    assert_allclose(model.partial_fit(Z[30:], y[30:]).coef_, g.Ridge().fit(Z, y).coef_)
