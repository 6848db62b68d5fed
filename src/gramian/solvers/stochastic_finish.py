"""The end of a stochastic fit: a floor under the objective, and a better fit if one is needed."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from gramian.data import inputs
from gramian.data.statistics import spread
from gramian.losses import Huber, Logistic, Loss, Squared
from gramian.losses.margin import Hinge, Insensitive
from gramian.solvers.choose import solve
from gramian.solvers.dual_ascent import dual_ascent
from gramian.solvers.gap import LEAST_CURVATURE
from gramian.solvers.loss_sums import mean_loss
from gramian.solvers.objective import Objective
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.solution import Solution, Status

_FINISH = Settings(tol=1e-3)
_MOST_ROUNDINGS = 12
_WIDE = 500


def finish(problem: Problem, solution: Solution, allowed: float) -> Solution:
    """Go on by a method that gives a floor, until the best fit is within the `allowed` share of it.

    Scaling does not undo correlation, so passes can go quiet far from the optimum.
    """
    rows, loss, penalty = problem.data.in_memory(), problem.loss, problem.penalty
    data = inputs.in_memory(rows.X, rows.y, rows.weights, rows.offset, bool(rows.X.constant))
    objective = Objective(Problem(data, loss, penalty))

    def measured(fit: Solution) -> Solution:
        return fit._replace(loss=mean_loss(data, loss, data.centre(fit.coef)))

    def value(fit: Solution) -> float:
        return fit.loss + penalty.value(fit.coef)

    best, least = measured(solution), 0.0
    for fit, floor in chain(_dual_fits(objective), _newton_fits(objective, best)):
        best, least = min(best, measured(fit), key=value), max(least, floor)
        # The second term lets a fit that is all but perfect pass.
        enough = least + allowed * (least + objective.null_loss / 100) + objective.floor
        if value(best) <= enough or fit.status is not Status.CONVERGED:
            break
    status = Status.CONVERGED if value(best) <= enough else Status.STALLED
    if fit.status is Status.SEPARATED and isinstance(loss, Logistic):
        status = fit.status
    return best._replace(
        status=status,
        certificate=max(value(best) - least, 0.0) / (value(best) + objective.floor),
        iterations=solution.iterations,
        passes=solution.passes + data.passes,
        dependent=(),
        diverging=fit.diverging,
    )


def _dual_fits(objective: Objective) -> Iterator[tuple[Solution, float]]:
    """Where few rows bear on many columns, Newton's method crawls on the hinge loss."""
    data, penalty = objective.data.in_memory(), objective.penalty
    if objective.loss == Hinge() and penalty.smooth and penalty.l2[1:].all() and data.width > _WIDE:
        for coef, floor in dual_ascent(data, penalty.l2):
            yield Solution(data.uncentre(coef), "dual", Status.CONVERGED, 0.0, 0, 0.0), floor


def _newton_fits(objective: Objective, start: Solution) -> Iterator[tuple[Solution, float]]:
    """Fits with the loss's corners rounded less and less, each with a floor under the objective."""
    data, loss, penalty = objective.data.in_memory(), objective.loss, objective.penalty
    coef, residual = start.coef, start.loss + objective.null_loss / 10 + objective.floor
    if not isinstance(loss, Squared | Logistic | Huber):
        # Rows beyond a margin have no curvature, and Newton's method needs a trace of it.
        curvature = LEAST_CURVATURE * objective.null_loss / (data.y.var() or 1.0)
        trace = np.append(0.0, curvature * spread(data)[1:] ** 2)
        penalty = penalty._replace(l2=np.maximum(penalty.l2, trace))
    if start.loss < objective.null_loss / 1000:
        coef = coef / 2  # For the same reason, bring some rows back within the margin.
    for rounded, share in _roundings(loss, residual):
        fit = solve(Problem(data, rounded, penalty.scaled(1 / share)), _FINISH, coef)
        trusted = max(1 - fit.certificate, 0.0) if fit.status is Status.CONVERGED else 0.0
        yield fit, trusted * (share * fit.loss + objective.penalty.value(fit.coef))
        coef = fit.coef


def _roundings(loss: Loss, residual: float) -> list[tuple[Loss, float]]:
    """Smoother losses, each with a share of it that lies under `loss`, given its rough mean."""
    widths = [0.2**k for k in range(_MOST_ROUNDINGS)]
    if isinstance(loss, Hinge | Insensitive):
        first = 0.5 if isinstance(loss, Hinge) else residual
        return [(replace(loss, width=first * width), 1.0) for width in widths]
    if isinstance(loss, Huber) and (threshold := loss.threshold):
        # A threshold far below the residuals is all but a corner.
        wider = (width * residual / threshold for width in widths)
        wider = (width for width in wider if width > 5 * threshold)
        return [(Huber(width), threshold / width) for width in [*wider, threshold]]
    return [(loss, 1.0)]
