"""Fits with no finite optimum: some rows can be pushed to certainty at no cost to the rest."""

from functools import partial

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.data import statistics
from gramian.data.source import Rows
from gramian.losses import Loss
from gramian.penalty import Penalty
from gramian.solvers.factor import cholesky
from gramian.solvers.factorise import factorise
from gramian.solvers.objective import Objective, Point
from gramian.solvers.problem import LARGEST_MATRIX, Problem
from gramian.solvers.solution import Solution, Status

# A row is certain once its slope and curvature are this small beside the mean loss of no model.
_CERTAIN = 1e-9


def separates_all(objective: Objective, point: Point, penalty: Penalty) -> bool:
    """Whether the loss is nearly gone, and doubling the coefficients would remove the rest."""
    if not 0 < point.loss < 1e-6 * objective.null_loss or penalty.value(point.coef) > 0:
        return False
    return objective.at(penalty.clip(2 * point.coef)).loss < point.loss / 100


def judge(
    problem: Problem, solution: Solution, receding: Floats | None, null_loss: float
) -> Solution:
    """Mark a flat, centred solution as separated if it is, and name the columns.

    `receding` is a direction in which the solver was still moving rows towards certainty.
    """
    if not problem.loss.levels_off:
        return solution
    if receding is not None:
        columns = _leading(problem, receding)
        if problem.penalty.l1[columns].any() or problem.penalty.l2[columns].any():
            return solution
    else:
        columns = _undetermined(problem, solution.coef.reshape(problem.shape), null_loss)
    if not len(columns):
        return solution
    diverging = tuple(int(j) - 1 for j in columns if j > 0)
    return solution._replace(status=Status.SEPARATED, diverging=diverging)


def _leading(problem: Problem, direction: Floats) -> Indices:
    sizes = np.abs(direction).reshape(problem.data.width, -1).max(axis=1)
    sizes *= statistics.spread(problem.data)
    return np.argsort(-sizes)[: np.count_nonzero(sizes > 1e-4 * sizes.max())]


def _undetermined(problem: Problem, coef: Floats, null_loss: float) -> Indices:
    """Free columns that only certain rows hold in place: a long step may have gone all the way."""
    data, loss, free = problem.data, problem.loss, np.flatnonzero(problem.penalty.free)
    if not data.sum(partial(count_certain, loss, null_loss, coef), size=1):
        return free[:0]
    doubtful = data.reweighted(partial(_uncertain, loss, null_loss, coef)).take(free)
    classes = coef[0].size
    if len(free) * classes > LARGEST_MATRIX:
        seen = doubtful.sum(lambda part: part.X.squares(loss.diagonal(part.weights)))
        present = data.take(free).sum(lambda part: part.X.squares(part.weights)) > 0
        return free[(seen.reshape(len(free), -1) == 0).any(axis=1) & present]
    if not loss.shape:
        return free[factorise(doubtful).involved()]
    # Hold the last class still: moving all alike changes nothing anyway.
    moving = np.flatnonzero(np.arange(len(free) * classes) % classes < classes - 1)
    hessian = doubtful.sum(lambda part: loss.hessian(part.weights, part.X.gram))
    factor = cholesky(hessian[np.ix_(moving, moving)], None, np.zeros(len(moving)), 1e9)
    if factor is None:
        return free[:0]
    columns = np.unique(moving[factor.dependent] // classes)
    return free[columns if data.X.constant else columns[columns > 0]]


def _uncertain(loss: Loss, null_loss: float, coef: Floats, rows: Rows) -> Array:
    _, slopes, curvatures = loss.evaluate(rows.y, rows.eta(coef), np.ones(len(rows.y)))
    return np.abs(slopes) + curvatures > _CERTAIN * min(null_loss, 1.0)


def count_certain(loss: Loss, null_loss: float, coef: Floats, rows: Rows) -> int:
    return int(np.count_nonzero(_uncertain(loss, null_loss, coef, rows) == 0))
