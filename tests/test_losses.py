import subprocess
import sys

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.metrics import mean_tweedie_deviance

from gramian import TweedieRegressor
from gramian.losses import Gamma, Huber, Logistic, Poisson, Softmax, Squared, Tweedie, tweedie
from gramian.runtime import elementary

from support import Z, w, y, yb, yc

WEIGHTS = w + 0.5


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        (Squared(), y),
        (Logistic(), yb),
        (Poisson(), yc),
        (Gamma(), yc + 1),
        (Tweedie(1.3), yc),
        (Softmax(3), yc % 3),
        (Huber(2), y),
    ],
)
def test_derivatives_match_finite_differences(loss, target):
    eta, change = (Z, Z[::-1]) if loss.shape else (Z[:, 0].copy(), Z[:, 1].copy())
    below, at, above = (
        loss.evaluate(target * 1.0, eta + h * change, WEIGHTS) for h in (-1e-5, 0, 1e-5)
    )
    assert np.sum(at[1] * change) == pytest.approx((above[0] - below[0]) / 2e-5, rel=1e-7)
    assert_allclose(loss.curve(at[2], change), (above[1] - below[1]) / 2e-5, atol=1e-7)


def test_the_softmax_hessian_is_its_curvature_on_each_coefficient():
    loss = Softmax(3)
    curvatures = loss.evaluate(yc % 3.0, Z, WEIGHTS)[2]
    columns = [Z.T @ loss.curve(curvatures, Z @ unit.reshape(3, 3)) for unit in np.eye(9)]
    hessian = loss.hessian(curvatures, lambda weights: Z.T * weights @ Z)
    assert_allclose(hessian, np.reshape(columns, (9, 9)), atol=1e-12)
    assert_allclose(((Z**2).T @ loss.diagonal(curvatures)).ravel(), hessian.diagonal())


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_the_loss_is_half_the_deviance(power):
    total = tweedie(power).evaluate(yc + 1.0, Z[:, 0].copy(), np.ones(60))[0]
    assert total / 30 == pytest.approx(mean_tweedie_deviance(yc + 1, np.exp(Z[:, 0]), power=power))


@pytest.mark.parametrize("power", [-1, 1, 1.001, 1.5, 2, 3])
@pytest.mark.parametrize("miss", [-0.5, -0.021, -1e-7, 1e-7, 1e-4, 0.019, 3])
def test_a_deviance_keeps_its_digits_near_a_perfect_fit(power, miss):
    with mpmath.workdps(40):
        exact = mpmath.quad(lambda mean: (mean - 1) / mean**power, [1, mpmath.exp(miss)])
    total = tweedie(power).evaluate(np.ones(1), np.array([miss], float), np.ones(1))[0]
    assert_allclose(total, float(exact), rtol=1e-11)


@pytest.mark.parametrize("power", [1, 1.2, 1.8, 2])
def test_a_saturated_fit_converges(power):
    rng = np.random.default_rng(0)
    for _ in range(100):
        X, target = rng.normal(size=(6, 5)), rng.gamma(2, 10 ** rng.uniform(-3, 5), 6)
        model = TweedieRegressor(power=power, alpha=0).fit(X, target)
        assert_allclose(model.predict(X), target, rtol=1e-9)


def test_log_loss_keeps_its_digits_in_the_tails():
    for eta in (40.0, 600.0):
        value, slopes, _ = Logistic().evaluate(np.ones(1), np.array([eta]), np.ones(1))
        assert_allclose([value, -slopes[0]], np.exp(-eta), rtol=1e-14)
    assert Logistic().evaluate(np.zeros(1), np.array([1e4]), np.ones(1))[0] == 1e4


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", np.linspace(-706, 709, 5001)),
        ("log", np.append(np.geomspace(1e-300, 1e300, 2001), np.linspace(0.5, 2, 3001))),
        ("log1p", np.geomspace(1e-30, 1e3, 5001)),
    ],
)
def test_elementary_functions(name, values):
    assert_allclose(
        [getattr(elementary, name)(x) for x in values], getattr(np, name)(values), rtol=6e-16
    )


def test_exp_at_the_extremes():
    assert_array_equal(
        [elementary.exp(x) for x in (-np.inf, -800.0, 800.0, np.inf, np.nan)],
        [0, 0, np.inf, np.inf, np.nan],
    )


@pytest.mark.parametrize("shape", [(0, 3), (3,), (700, 3)])
def test_softmax_probabilities_match_scipy(shape):
    eta = np.random.default_rng(0).standard_normal(shape) * 100
    assert_allclose(Softmax(3).mean(eta), special.softmax(eta, axis=-1), rtol=1e-14, atol=1e-300)


def test_a_loss_from_a_script_works_in_other_processes():
    script = """
import dataclasses, pickle, joblib, numpy as np, gramian
from gramian.losses import Loss
from gramian.runtime.elementary import exp

@dataclasses.dataclass(frozen=True)
class Shifted(Loss):
    by: float

    def pointwise(self, y, eta):
        return (eta - y - self.by) ** 2 / 2, eta - y - self.by, exp(0.0)

assert pickle.loads(pickle.dumps(exp)) is exp
X = np.arange(20.0)[:, None]
jobs = [joblib.delayed(gramian.path)(X, X[:, 0], family=Shifted(k), alphas=[0]) for k in (1, 2)]
found = [fits.intercepts[0] for fits in joblib.Parallel(2, batch_size=2)(jobs)]
np.testing.assert_allclose(found, [1, 2])
"""
    subprocess.run([sys.executable, "-c", script], check=True)
