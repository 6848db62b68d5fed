"""What must never change a fit: storage, dtype, row order, units and offsets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramian as g

from support import STORAGES, correlated, draw_target

MODELS = [
    (g.LinearRegression(), "gaussian"),
    (g.ElasticNet(0.05, standardize=True), "gaussian"),
    (g.LogisticRegression(standardize=True), "binomial"),
    (g.LogisticRegression(l1_ratio=0.5, standardize=True), "multinomial"),
    (g.PoissonRegressor(alpha=0), "poisson"),
    (g.HuberRegressor(standardize=True), "gaussian"),
    (g.QuantileRegressor(quantile=0.3, alpha=0.01, standardize=True), "gaussian"),
    (g.TweedieRegressor(power=1.5, alpha=0.1, l1_ratio=1, standardize=True), "tweedie"),
]


@pytest.mark.parametrize(("model", "family"), MODELS)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    seed=st.integers(0, 1000),
    storage=st.sampled_from(list(STORAGES)),
    dtype=st.sampled_from(["f8", "f4", "i8"]),
    powers=st.lists(st.integers(-60, 60), min_size=4, max_size=4),
    shift=st.sampled_from([0, 2**10, 2**22]),
)
def test_the_same_problem_in_another_form(model, family, seed, storage, dtype, powers, shift):
    rng = np.random.default_rng(seed)
    X = np.round(4 * correlated(rng, 80, 4))
    y, order = draw_target(rng, family, X[:, :3] / 8), rng.permutation(80)
    units = 2.0 ** np.clip(powers, *((0, 30) if dtype == "i8" else (-60, 60)))
    other = STORAGES[storage](((X + shift) * units).astype(dtype)[order])
    expected = clone(model).fit(X, y).coef_
    assert_allclose(clone(model).fit(other, y[order]).coef_ * units, expected, rtol=1e-7, atol=1e-9)
