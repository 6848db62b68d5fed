"""Logistic regression with Firth's (1993) correction, which is finite even under separation.

It minimises the total loss less half the log determinant of the information.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.losses import Logistic
from gramian.solvers.dependence import without_dependence
from gramian.solvers.loss_sums import curvatures
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.solution import Solution, Status

_LOGISTIC = Logistic()
_MOST_STEPS = 1000
_MOST_HALVINGS = 40
# Convergence is linear, so go on until a step is 1e-10 of a standard error.
_SETTLED = 1e-20


class _Point(NamedTuple):
    coef: Floats
    loss: float
    objective: float
    step: Floats
    decrement: float


def fit_firth(problem: Problem, settings: Settings) -> Solution:
    """The solution of an unpenalised logistic problem. Its `loss` leaves out the correction."""
    return next(without_dependence(_minimise, problem, (1.0,), settings, None))


def _minimise(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    data = problem.data
    point = _expand(data, np.zeros(data.width))
    steps, limit = 0, settings.max_iter or _MOST_STEPS
    while point.decrement > _SETTLED and steps < limit and (better := _search(data, point)):
        point, steps = better, steps + 1
    gap = point.decrement / point.loss
    status = Status.of(gap, settings.tol, steps == limit)
    loss = point.loss / data.total_weight
    yield Solution(data.uncentre(point.coef), "firth", status, gap, steps, loss)


def _search(data: Source, point: _Point) -> _Point | None:
    # A fall this small is lost in rounding, but shows in the decrement.
    blur = 1e-12 * (point.loss + abs(point.objective))
    for halvings in range(_MOST_HALVINGS if point.decrement > blur else 3):
        trial = _expand(data, point.coef + point.step / 2**halvings)
        rise = trial.objective - point.objective
        if rise < -blur or (rise <= blur and trial.decrement < point.decrement):
            return trial
    return None


def _expand(data: Source, coef: Floats) -> _Point:
    first = int(not data.X.constant)
    upper = statistics.r_factor(data, partial(_weights, coef))
    upper = statistics.triangle(upper[:, first:])
    root = np.zeros((data.width, len(upper)))
    root[first:] = scipy.linalg.solve_triangular(upper, np.eye(len(upper)))
    cost = 4 * data.X.gram_cost + data.X.pass_cost
    loss, score, hessian = data.sum(partial(_adjusted, coef, root), cost, root.size)
    step = np.linalg.lstsq(hessian, score)[0]
    objective = loss - np.log(np.abs(upper.diagonal())).sum()
    return _Point(coef, loss, objective, root @ step, float(score @ step))


def _weights(coef: Floats, rows: Rows) -> Floats:
    return np.maximum(curvatures(_LOGISTIC, coef, rows), 1e-30 * rows.weights)


def _adjusted(coef: Floats, root: Floats, rows: Rows) -> tuple[float, Floats, Floats]:
    """The correction gives each row half its leverage in extra successes, and in extra failures."""
    eta, whitened = rows.eta(coef), rows.X.matvec(root)
    loss, slopes, weights = _LOGISTIC.evaluate(rows.y, eta, rows.weights)
    leverages = weights * np.einsum("ij,ij->i", whitened, whitened)
    score = (leverages * (0.5 - scipy.special.expit(eta)) - slopes) @ whitened
    return loss, score, (whitened.T * (weights * (1 + leverages / rows.weights))) @ whitened
