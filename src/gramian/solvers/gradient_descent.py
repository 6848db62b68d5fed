"""Full-batch proximal gradient descent, as if the columns were centred and scaled."""

from dataclasses import replace
from typing import Literal

import numpy as np

from gramian.arrays import Floats
from gramian.data.statistics import Moments, column_sums, require_finite
from gramian.losses import Huber, Loss
from gramian.losses.margin import Hinge, Insensitive
from gramian.penalty import Penalty, proximal
from gramian.runtime.compiler import kernel
from gramian.solvers.gap import duality_gap
from gramian.solvers.objective import Objective, Point
from gramian.solvers.problem import TOLERANCE, Problem
from gramian.solvers.solution import Solution, Status
from gramian.solvers.stochastic import diverged
from gramian.solvers.stochastic_learner import Schedule

#: The default gap for a loss with corners, on which gradients close in only slowly.
CORNER_TOLERANCE = 1e-3
# Certificates assume this many times `gap.LEAST_CURVATURE`. With less, the last steps before
# the tolerance would lower the objective by less than its rounding error.
_STIFFER = 100
# Corners are sharpened once their rounding costs more than this many steps would gain.
_PATIENCE = 300


def gradient_descent(
    problem: Problem,
    start: Floats | None,
    schedule: Schedule | None,
    momentum: float | bool,
    tol: float | Literal["auto"] | None,
    limit: int,
) -> tuple[Solution, list[float]]:
    """Returns the fit, and the objective after each step. `momentum=True` is Nesterov's.

    A loss with corners is descended with them rounded, less and less. That is a lower bound, so it
    gives a certificate; the best point under the true loss is kept.
    """
    objective, (data, loss, penalty) = Objective(problem), problem
    before = data.passes
    best = objective.at(penalty.clip(objective.null if start is None else data.centre(start)))
    require_finite(np.append(best.gradient, best.loss))
    descent, width = _Descent(objective, best, schedule, momentum), _corner_width(loss, best)
    aim = (CORNER_TOLERANCE if width else TOLERANCE) if tol is None or tol == "auto" else tol
    if rounded := bool(width) and schedule is None:
        descent.momentum = momentum or True
        descent.switch_to(_Rounded(problem, width))
    history: list[float] = []
    while len(history) < limit:
        gain = descent.step(len(history) + 1)
        point = objective.at(descent.point.coef) if rounded else descent.point
        rise = point.loss - best.loss + penalty.rise(best.coef, point.coef) if rounded else 0.0
        best = best if rise > 0 else point
        value = best.loss + penalty.value(best.coef)
        # Rounding errors in the sum of the loss must not look like a rise.
        history.append(min(value, history[-1]) if history and gain >= 0 else value)
        scale, bias = objective.scale(best, penalty), point.loss - descent.point.loss
        gap = max(descent.gap() + bias - max(rise, 0.0), 0.0) / scale
        if tol is not None and gap <= aim:
            break
        if rounded and bias > max(aim * scale / 2, _PATIENCE * gain):
            width /= 3
            descent.switch_to(_Rounded(problem, width))
    status = Status.CONVERGED if gap <= aim else Status.ITERATION_LIMIT
    coef, passes = objective.uncentre(best.coef), data.passes - before
    return Solution(coef, "gd", status, gap, len(history), best.loss, passes), history


def _corner_width(loss: Loss, start: Point) -> float:
    """A typical residual at the start if the loss has corners on that scale, or else 0."""
    if isinstance(loss, Huber) and start.loss > 100 * loss.threshold**2:
        return start.loss / loss.threshold
    return start.loss if isinstance(loss, Hinge | Insensitive) else 0.0


class _Rounded(Objective):
    """The objective with its corners rounded over this width."""

    def __init__(self, problem: Problem, width: float) -> None:
        loss, self.factor = problem.loss, 1.0
        if isinstance(loss, Huber):
            width = max(width, loss.threshold)
            loss, self.factor = Huber(width), loss.threshold / width
        elif isinstance(loss, Hinge | Insensitive):
            loss = replace(loss, width=width)
        super().__init__(problem._replace(loss=loss))

    def at(self, coef: Floats) -> Point:
        _, loss, gradient = super().at(coef)
        return Point(coef, self.factor * loss, self.factor * gradient)


class _Descent:
    """Steps of 1/L, where L bounds the curvature met along the step, or else a schedule's."""

    def __init__(
        self, objective: Objective, point: Point, schedule: Schedule | None, momentum: float | bool
    ) -> None:
        self.objective, self.penalty, self.data = objective, objective.penalty, objective.data
        self.schedule, self.momentum = schedule, momentum
        self.point, self.earlier, self.streak = point, point.coef, 0
        self.ceiling = objective.scale(point, self.penalty)
        moments = Moments.from_sums(*self.data.sum(column_sums))
        self.variances = moments.squares / self.data.total_weight
        self.means = np.where(self.variances > 0, moments.means, 0.0)
        self.metric = np.where(self.variances > 0, self.variances, 1.0)
        self.lipschitz = 1.0

    def switch_to(self, objective: Objective) -> None:
        self.objective, self.point = objective, objective.at(self.point.coef)

    def step(self, count: int) -> float:
        """Take step number `count`, and return how far the objective fell."""
        point = self.point
        share = self.streak / (self.streak + 3) if self.momentum is True else float(self.momentum)
        new = None
        if share and self.streak:
            ahead = self.objective.at(point.coef + share * (point.coef - self.earlier))
            new = self._from(ahead, count)
        if new is None or self._fall(new) <= 0:  # Momentum that overshoots is dropped.
            new, self.streak = self._from(point, count), 0
        gain = self._fall(new)
        if self.schedule and not new.loss <= 10 * self.ceiling:
            diverged(self.data, self.schedule)
        self.point, self.earlier, self.streak = new, point.coef, self.streak + 1
        return gain if self.schedule else max(gain, 0.0)

    def gap(self) -> float:
        """A bound on how far the objective can still fall."""
        coef, loss, _ = self.point
        gradient = self._gradient(self.point, self.means)
        # A loss far flatter than squared loss shows as a small L.
        diagonal = _STIFFER * min(self.lipschitz, 1.0) * self.variances
        return duality_gap(coef, gradient, diagonal, self.penalty, loss)

    def _fall(self, new: Point) -> float:
        old = self.point
        fall = old.loss - new.loss
        if abs(fall) < 1e-10 * old.loss:  # Too small to read from the values.
            fall = float((old.gradient + new.gradient) @ (old.coef - new.coef)) / 2
        return fall - self.penalty.rise(old.coef, new.coef)

    def _from(self, point: Point, count: int) -> Point:
        if self.schedule is not None:
            size, delay, power = self.schedule
            given = np.append(0.0, -self.data.X.shift)
            curvatures = np.full(len(given), (delay + count) ** power / size)
            return self._move(point, given, curvatures)[0]
        while True:
            new, move = self._move(point, self.means, self.lipschitz * self.metric)
            met = float((new.gradient - point.gradient) @ (new.coef - point.coef))
            allowed = self.lipschitz * float(move @ (self.metric * move))
            # By convexity the objective cannot have risen if the curvature met is within L.
            if met <= allowed or allowed == 0:
                if allowed > 0:
                    self.lipschitz *= 0.5 if met < allowed / 100 else 0.9
                return new
            self.lipschitz *= 2
            require_finite(np.array(self.lipschitz))

    def _move(self, point: Point, centre: Floats, curvatures: Floats) -> tuple[Point, Floats]:
        """A proximal step for the columns less `centre`: the new point, and the move in those."""
        coef = _proximal_step(point.coef, self._gradient(point, centre), curvatures, self.penalty)
        move = coef - point.coef
        coef[0] -= centre @ move
        return self.objective.at(coef), move

    @staticmethod
    def _gradient(point: Point, centre: Floats) -> Floats:
        return point.gradient - centre * point.gradient[0]


@kernel
def _proximal_step(coef: Floats, gradient: Floats, curvatures: Floats, penalty: Penalty) -> Floats:
    out = np.empty(len(coef))
    for j in range(len(coef)):
        out[j] = proximal(penalty, j, curvatures[j] * coef[j] - gradient[j], curvatures[j])
    return out
