"""Arrays of another library, on a device from which NumPy cannot read them."""

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import gramian as g
from gramian.data.device import Device

from support import coefficients, correlated, draw_target


def there(values):
    return xp.asarray(values, device=xp.Device("device1"))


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
def test_the_fit_is_numpys_and_x_stays_on_its_device(model, family, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    X = correlated(rng, 20_000, 6)
    y, weights = draw_target(rng, family, X[:, :3] / 2), rng.random(20_000)
    X = (X * [1, 1, 1, 1, 1, 1e7] + [0, 0, 0, 0, 0, 1.7e9]).astype(dtype)
    copied, on_host = [], Device._on_host
    monkeypatch.setattr(
        Device, "_on_host", lambda self: copied.append(self.values.size) or on_host(self)
    )
    fitted = clone(model).set_params(tol=1e-12).fit(there(X), there(y), there(weights))
    expected = clone(fitted).fit(X, y, weights)
    assert_allclose(coefficients(fitted), coefficients(expected), rtol=1e-6)
    assert_allclose(fitted.predict(there(X)), expected.predict(X), rtol=1e-6)
    assert sum(copied) < 1000


def test_nan_on_a_device_is_located():
    X = np.ones((5, 2))
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="row 3, column 1"):
        g.Ridge().fit(there(X), np.arange(5))
