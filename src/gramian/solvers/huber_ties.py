"""One choice among equally good Huber fits, which row order and the coding of levels do not sway.

The loss is flat in a direction that moves only rows beyond the threshold, as when a level's two
rows lie on either side of its fit.
"""

from functools import partial

import numpy as np
import scipy

from gramian.arrays import Array, Floats
from gramian.data.source import Rows
from gramian.losses import Huber
from gramian.solvers.factor import Factor
from gramian.solvers.factorise import factorise_columns
from gramian.solvers.loss_sums import mean_loss
from gramian.solvers.problem import LARGEST_MATRIX, Problem
from gramian.solvers.solution import Solution, Status

# A solver may leave a row on the threshold itself, so the edge lies at this share of it.
_EDGE = 0.999
_MOST_STEPS = 200


def central(problem: Problem, solution: Solution) -> Solution:
    """Of the fits that tie with this one, the one that keeps its rows furthest from the edge."""
    data, loss, penalty = problem
    assert isinstance(loss, Huber)
    free, most = np.flatnonzero(penalty.free), min(LARGEST_MATRIX, data.n_rows)
    if solution.status is not Status.CONVERGED or not 1 < len(free) <= most:
        return solution
    coef, edge = data.centre(solution.coef), _EDGE * loss.threshold
    inside = partial(_is_inside, coef, edge)
    factor = factorise_columns(
        data, free, Factor.has_full_rank, lambda rows: rows.reweighted(inside)
    )
    if factor.has_full_rank():
        return solution
    null, lengths = factor.null_space()
    directions = np.zeros((data.width, len(null)))
    directions[free] = null.T
    noise = 1e-9 * np.abs(null) @ lengths / np.sqrt(data.total_weight)
    moved = np.vstack(data.sum(partial(_moved_rows, coef, edge, directions, noise)))
    if not len(moved):
        return solution
    weights, room, rates = moved[:, 0], moved[:, 1], moved[:, 2:]
    sizes = np.linalg.norm(rates, axis=0)
    rates, directions = (matrix / np.where(sizes > 0, sizes, 1) for matrix in (rates, directions))
    change = directions @ _analytic_centre(weights, room, rates)
    # Dependent columns give directions that move no row. Keep the minimum norm along those.
    idle = directions @ scipy.linalg.null_space(rates.T @ rates, 1e-12)
    change -= idle @ np.linalg.lstsq(idle[1:], change[1:])[0]
    if mean_loss(data, loss, coef + change) > (1 + 1e-10) * mean_loss(data, loss, coef):
        return solution
    return solution._replace(coef=data.uncentre(coef + change))


def _is_inside(coef: Floats, edge: float, rows: Rows) -> Array:
    return np.abs(rows.y - rows.eta(coef)) < edge


def _moved_rows(
    coef: Floats, edge: float, directions: Floats, noise: Floats, rows: Rows
) -> list[Floats]:
    """For each row that moves: its weight, its distance from the edge, and how fast that falls."""
    residuals, moves = rows.y - rows.eta(coef), rows.X.matvec(directions)
    moves[np.abs(moves) <= noise] = 0
    room, rates = np.abs(residuals) - edge, np.sign(residuals)[:, None] * moves
    return [np.column_stack([rows.weights, room, rates])[moves.any(axis=1) & (room > 0)]]


def _analytic_centre(weights: Floats, room: Floats, rates: Floats) -> Floats:
    """The x that maximises weights @ log(room - rates @ x), by damped Newton steps."""
    x, roots = np.zeros(rates.shape[1]), np.sqrt(weights)
    for _ in range(_MOST_STEPS):
        shares = rates / room[:, None]
        sizes = np.linalg.norm(shares, axis=0) + 1e-300
        step = np.linalg.lstsq(roots[:, None] * shares / sizes, -roots)[0] / sizes
        step *= 0.5 / max((shares @ step).max(), 0.5)
        x, room = x + step, room - rates @ step
        if not 1e-12 < np.abs(shares @ step).max() < np.inf:
            break
    return x
