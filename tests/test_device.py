"""Arrays of other libraries, on a GPU if there is one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramian as g
from gramian.data.device import Device

from support import Z, coefficients, correlated, draw_target, y


@pytest.fixture(params=["array_api_strict", "torch", "cupy", "jax.numpy"])
def there(request):
    """Puts an array on a device. NumPy cannot read from array-api-strict's."""
    xp = pytest.importorskip(request.param)
    if request.param == "array_api_strict":
        return lambda values: xp.asarray(values, device=xp.Device("device1"))
    if request.param == "torch":
        device = "cuda" if xp.cuda.is_available() else "cpu"
        return lambda values: xp.asarray(values, device=device)
    if request.param == "jax.numpy":
        pytest.importorskip("jax").config.update("jax_enable_x64", True)
    return xp.asarray


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (g.LinearRegression(), "gaussian"),
        (g.Ridge(standardize=True), "gaussian"),
        (g.Lasso(0.01), "gaussian"),
        (g.LassoCV(), "gaussian"),
        (g.LogisticRegression(l1_ratio=0.5), "binomial"),
        (g.LogisticRegression(), "multinomial"),
        (g.PoissonRegressor(alpha=0), "poisson"),
        (g.TweedieRegressor(power=1.5), "tweedie"),
    ],
)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_fit_is_numpys_and_x_stays_on_its_device(model, family, dtype, there, monkeypatch):
    rng = np.random.default_rng(0)
    X = correlated(rng, 20_000, 6)
    y, weights = draw_target(rng, family, X[:, :3] / 2), rng.random(20_000)
    X = (X * [1, 1, 1, 1, 1, 1e7] + [0, 0, 0, 0, 0, 1.7e9]).astype(dtype)
    copied, on_host = [], Device._on_host
    monkeypatch.setattr(
        Device, "_on_host", lambda self: copied.append(self.n_rows * self.row_size) or on_host(self)
    )
    fitted = clone(model).set_params(tol=1e-12).fit(there(X), there(y), there(weights))
    expected = clone(fitted).fit(X, y, weights)
    assert_allclose(coefficients(fitted), coefficients(expected), rtol=1e-6)
    assert_allclose(fitted.predict(there(X)), expected.predict(X), rtol=1e-6)
    assert sum(copied) < 1000


def test_nan_on_a_device_is_located(there):
    X = np.ones((5, 2))
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="row 3, column 1"):
        g.Ridge().fit(there(X), np.arange(5))


def test_a_device_without_float64_is_fitted_on_the_host():
    xp = pytest.importorskip("array_api_strict", "2.6")
    X = Z.astype("f4")
    fitted = g.Ridge().fit(xp.asarray(X, device=xp.Device("no_float64")), y)
    assert_allclose(coefficients(fitted), coefficients(g.Ridge().fit(X, y)), rtol=1e-12)


def test_complex_numbers_on_a_device_are_refused(there):
    with pytest.raises(ValueError, match="X must hold real numbers"):
        g.Ridge().fit(there(Z + 1j), y)
