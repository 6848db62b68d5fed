"""L1 problems with many columns: solve on the few that matter, then check the rest.

One pass over all columns checks several penalties of a path at once.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy

from gramian.arrays import Array, Floats, Indices
from gramian.data.source import Rows
from gramian.data.statistics import require_finite
from gramian.losses import Loss
from gramian.penalty import Penalty
from gramian.runtime.compiler import kernel
from gramian.solvers.loss_sums import null_coef
from gramian.solvers.problem import PathSolver, Problem, Settings
from gramian.solvers.solution import Solution, Status

# The penalties to check at once: a tile of them, or more where calls cost more than arithmetic.
_BATCH, _SMALL_BATCH, _SMALL = 8, 16, 500_000
# A batch spans at most this fall in strength, or its working set would be large and poorly chosen.
_SPAN = 0.5
# Columns are candidates when their gradient reaches this share of their L1 weight.
_NEAR = 0.93
_MOST_ROUNDS = 100
# An exact fit's own columns exceed its strength by this share only through rounding.
_BLURRED = 1e-3


def working_set(
    solve: PathSolver,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    data, loss, penalty = problem
    always = ~penalty.can_vanish
    coef = data.uncentre(null_coef(data, loss).reshape(problem.shape)) if start is None else start
    columns = np.flatnonzero(always | _nonzero(coef))
    entries = entry_strengths(problem, columns, problem.take(columns), [coef[columns]])
    outlook, done, rounds, is_warm = entries[0], 0, 0, start is not None
    most = _SMALL_BATCH if data.n_rows * data.width < _SMALL else _BATCH
    while done < len(strengths):
        batch = _next_batch(strengths, done, most)
        columns = _choose(problem, always | _nonzero(coef), outlook, batch[-1])
        part = problem.take(columns)
        solutions = list(solve(part, batch, settings, coef[columns] if is_warm else None))
        is_warm = True
        entries = entry_strengths(problem, columns, part, [solution.coef for solution in solutions])
        for k in _blurred(part, solutions, entries[:, columns] / np.array(batch)[:, None]):
            entries[k] = _sharp_entries(problem, problem.widen(solutions[k], columns), batch[k])
        entries[:, columns] *= -1  # Their own solver vouches for these.
        excess = entries.max(axis=1) / batch - 1
        np.abs(entries, out=entries)
        rounds += 1
        for solution, beyond in zip(solutions, excess, strict=True):
            solution = problem.widen(solution, columns)
            coef = solution.coef
            if beyond > 1e-9:
                if solution.status is not Status.ITERATION_LIMIT and rounds < _MOST_ROUNDS:
                    break
                solution = solution._replace(status=Status.ITERATION_LIMIT, certificate=2 * beyond)
            yield solution
            done, rounds = done + 1, 0
        if done < len(strengths):
            outlook = _outlook(entries, batch, _next_batch(strengths, done, most))


def _nonzero(coef: Floats) -> Array:
    return coef != 0 if coef.ndim == 1 else np.count_nonzero(coef, axis=1) > 0


def _next_batch(strengths: Sequence[float], done: int, most: int) -> list[float]:
    batch = list(strengths[done : done + most])
    return batch[: 1 + sum(strength >= _SPAN * batch[0] for strength in batch[1:])]


def _outlook(entries: Floats, batch: list[float], coming: list[float]) -> Floats:
    """Guess each column's entry strength over the coming batch, as a share of its last strength."""
    outlook = entries[-1]
    if len(batch) > 1 and batch[len(batch) // 2 - 1] > batch[-1]:
        middle = len(batch) // 2 - 1
        ahead = (batch[-1] - coming[-1]) / (batch[middle] - batch[-1])
        outlook = outlook + min(max(ahead, 0.0), 2.0) * (outlook - entries[middle])
    if coming[0] in batch:
        outlook = np.maximum(outlook, entries[batch.index(coming[0])] * (coming[-1] / coming[0]))
    return outlook


def _choose(problem: Problem, kept: Array, outlook: Floats, strength: float) -> Indices:
    """The kept columns, and the likeliest of the rest: at most about as many again."""
    candidates = np.flatnonzero((outlook > _NEAR * strength) & ~kept)
    # Columns are cheap when few rows hold them, and a round is not.
    most = int(max(100, 1.5 * kept.sum(), problem.data.width / (problem.data.X.row_size + 1)))
    if len(candidates) > most:
        candidates = candidates[np.argpartition(-outlook[candidates], most)[:most]]
    kept[candidates] = True
    # Half of a tall X would soon be outgrown. The whole needs no copy, and no pass to check it.
    if problem.is_least_squares and len(kept) <= min(2 * kept.sum(), problem.data.n_rows):
        kept[:] = True
    return np.flatnonzero(kept)


def entry_strengths(
    problem: Problem, columns: Indices, part: Problem, coefs: list[Floats]
) -> Floats:
    """For each fit to these columns, the strength under which each other column would join it."""
    data, centred = problem.data, np.stack([part.data.centre(coef) for coef in coefs], axis=1)
    centred = centred.reshape(len(centred), -1)
    if problem.is_least_squares and data.gram is not None:
        gram, centred[0] = data.gram[:-1], centred[0] - data.target_shift
        gradients = gram[:, columns] @ centred - gram[:, -1:]
    elif data.streams:
        widened = np.zeros((data.width, centred.shape[1]))
        widened[columns] = centred
        gradients = data.sum(partial(_gradients, problem.loss, widened))
    else:
        cost = part.data.X.pass_cost * (1 + centred.shape[1] / 8)
        slopes = part.data.collect(partial(_slopes, problem.loss, centred), cost)
        gradients = data.in_memory().rmatvec(slopes[:, 0] if slopes.shape[1] == 1 else slopes)
    gradients = gradients.reshape(data.width, len(coefs), -1)
    require_finite(gradients[:, 0])
    return _entries(gradients, problem.penalty, data.total_weight)


def _blurred(part: Problem, fits: list[Solution], shares: Floats) -> list[int]:
    """Beside huge values, the last digits of these exact fits move the gradient far."""
    data, _, penalty = part
    exact = [fit.solver == "active-set" and fit.status is Status.CONVERGED for fit in fits]
    if data.streams or not any(exact):
        return []
    coefs = np.array([fit.coef for fit in fits])
    pulls = penalty.l1 + penalty.l2 * np.abs(coefs)
    off = np.abs(shares * penalty.l1 - pulls) > _BLURRED * pulls
    blurred = (off & _inside(penalty, coefs) & (penalty.l1 > 0)).any(axis=1)
    return np.flatnonzero(blurred & exact).tolist()


def _inside(penalty: Penalty, coef: Floats) -> Array:
    return (coef != 0) & (penalty.lower < coef) & (coef < penalty.upper)


def _sharp_entries(problem: Problem, fit: Solution, strength: float) -> Floats:
    """Entry strengths at the residuals that this least-squares fit has, unrounded."""
    data, penalty, coef = problem.data.in_memory(), problem.penalty.scaled(strength), fit.coef
    rows, inside = data.whole, _inside(penalty, coef)
    inside[0] = True
    roots = np.sqrt(rows.weights / data.total_weight)
    residuals = roots * (rows.y - rows.eta(data.centre(coef)))
    design = roots[:, None] * data.X.take(np.flatnonzero(inside)).to_array()
    pulls = residuals @ design - (penalty.l1 * np.sign(coef) + penalty.l2 * coef)[inside]
    ridge = np.append(1 - data.X.constant, penalty.l2[inside][1:]) + 1e-28 * (design**2).sum(axis=0)
    q, r = np.linalg.qr(np.vstack([design, np.diag(np.sqrt(ridge))]))
    residuals -= q[: len(roots)] @ scipy.linalg.solve_triangular(r, pulls, trans="T")
    return _entries(data.rmatvec(-roots * residuals)[:, None, None], problem.penalty, 1.0)[0]


def _gradients(loss: Loss, coefs: Floats, rows: Rows) -> Floats:
    return rows.X.rmatvec(_slopes(loss, coefs, rows))


def _slopes(loss: Loss, coefs: Floats, rows: Rows) -> Floats:
    etas = rows.etas(coefs, loss.shape)
    return np.column_stack([loss.evaluate(rows.y, eta, rows.weights)[1] for eta in etas])


@kernel
def _entries(gradients: Floats, penalty: Penalty, total_weight: float) -> Floats:
    width, count, classes = gradients.shape
    entries = np.zeros((count, width))
    for j in range(width):
        if penalty.l1[j] > 0:
            up = 1 / (total_weight * penalty.l1[j]) if penalty.upper[j] > 0 else 0.0
            down = 1 / (total_weight * penalty.l1[j]) if penalty.lower[j] < 0 else 0.0
            for fit in range(count):
                for k in range(classes):
                    gradient = gradients[j, fit, k]
                    entries[fit, j] = max(entries[fit, j], -gradient * up, gradient * down)
    return entries
