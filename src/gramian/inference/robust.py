"""The curvature that a robust loss has on average, where its own says little."""

from functools import partial

import numpy as np
import scipy

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.losses import Huber, Pinball

# A robust loss's curvature is usually over a fifth of its secants'.
_HOLLOW = 0.03


def without_hollows(tangent: Floats, secant: Floats) -> Floats:
    """Where no row lies near the fit, as in a rare level, take the secants' curvature.

    The loss's own is next to nothing there, and would make the errors absurd.
    """
    _, shares, directions = np.linalg.svd(
        scipy.linalg.solve_triangular(secant, tangent.T, trans="T").T
    )
    if shares[-1] ** 2 >= _HOLLOW:
        return tangent
    shares[shares**2 < _HOLLOW] = 1
    return statistics.triangle(shares[:, None] * directions @ secant)


def secant_weights(loss: Huber | Pinball, centred: Floats, least: float, rows: Rows) -> Floats:
    """Each row's slope over its residual, which counts as no less than `least`."""
    if isinstance(loss, Huber):
        return rows.weights * least / np.maximum(np.abs(rows.y - rows.eta(centred)), least)
    residuals = _residuals(centred, rows)
    slopes = np.where(residuals > least, loss.quantile, 1 - loss.quantile)
    slopes[np.abs(residuals) <= least] = _normal_density(np.zeros(()))
    return rows.weights**2 * slopes / np.maximum(np.abs(residuals), least)


def _residuals(centred: Floats, rows: Rows) -> Floats:
    return rows.weights * (rows.y - rows.eta(centred))


def density_bandwidth(data: Source, quantile: float, centred: Floats) -> float:
    """Hall and Sheather's bandwidth, on the scale of the residuals."""
    z = scipy.special.ndtri(quantile)
    shape = 1.5 * _normal_density(z) ** 2 / (2 * z**2 + 1)
    reach = (scipy.special.ndtri(0.975) ** 2 * shape / data.n_rows) ** (1 / 3)
    while reach >= min(quantile, 1 - quantile):
        reach /= 2
    residuals = data.collect(partial(_residuals, centred))
    deviation = residuals.std(ddof=int(len(residuals) > 1))
    middle = np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34
    spread = middle if 1e-6 * deviation < middle < deviation else deviation
    return max(spread * np.ptp(scipy.special.ndtri([quantile - reach, quantile + reach])), 1e-100)


def density_weights(centred: Floats, bandwidth: float, rows: Rows) -> Floats:
    """Powell's kernel estimate of the curvature that the pinball loss has on average."""
    density = _normal_density((_residuals(centred, rows) / bandwidth).clip(-10, 10))
    return rows.weights**2 * density / bandwidth


def _normal_density(z: Floats) -> Floats:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
