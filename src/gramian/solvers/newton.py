"""Newton's method (IRLS) with step halving; proximal Newton where there is L1 or a bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Source
from gramian.penalty import Penalty
from gramian.solvers import separation
from gramian.solvers.curvature import Builder, Curvature
from gramian.solvers.objective import Objective, Point
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.solution import Solution, Status

#: A cheaper method that gets near the optimum first. It takes a relative gap and an iteration
#: limit, and returns its point and its iterations.
Approach: TypeAlias = Callable[[Objective, Point, Penalty, float, int], tuple[Point, int]]

_MOST_STEPS = 200
_MOST_APPROACH_STEPS = 5000
_SAMPLE_RATIO = 16
_ROWS_PER_COEFFICIENT = 30
# Rows whose part in the loss is below this share of it are predicted perfectly.
_NEGLIGIBLE = 1e-13
# Whoever asks for this gap wants the coefficients' digits, which takes the exact Hessian.
_FULL_NEWTON = 1e-11


class Method(NamedTuple):
    name: str
    build: Builder
    approach: Approach | None = None


def newton(
    method: Method,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    solver = _Newton(method, problem, settings, len(strengths))
    guess = solver.start(strengths[0]) if start is None else solver.objective.centre(start)
    return solver.objective.follow(solver.minimise, strengths, guess)


class _Newton:
    def __init__(self, method: Method, problem: Problem, settings: Settings, fits: int = 1) -> None:
        self.method, self.problem, self.settings = method, problem, settings
        self.aim, self.alone = settings.aim(problem.data, fits), fits == 1
        self.sample = _sample(problem.data, math.prod(problem.shape))
        self.objective = Objective(problem, self.sample)
        if self.objective.null_loss < 1e-6:  # The sample may have missed every event.
            self.sample, self.objective = None, Objective(problem)
        self.has_free_slopes = bool(problem.penalty.free[1:].any())
        self.curvature = Curvature(self.objective, method.build, self.sample)
        if problem.data.streams and problem.loss.levels_off and self.has_free_slopes:
            count = partial(separation.count_certain, problem.loss, self.objective.null_loss)
            self.objective.riders.append(count)

    def start(self, strength: float) -> Floats | None:
        """The pilot fit, improved by a step on a quarter of the rows. That usually saves a pass."""
        guess, data = self.pilot(strength), self.problem.data
        if guess is None or self.curvature.share == 1:
            return guess
        quarter = Objective(self.problem._replace(data=data.sample(data.n_rows // 4)))
        point, penalty = quarter.at(guess), quarter.penalty.scaled(strength)
        if not np.isfinite(point.gradient).all():
            return None
        step = self.curvature.step(point, penalty, 0.0)
        return guess + step.change if step.gain < 0.1 * point.loss else guess

    def pilot(self, strength: float) -> Floats | None:
        """A start from a fit to the sample, good to about the sample's own error."""
        if self.sample is None:
            return None
        small = _Newton(self.method, self.problem._replace(data=self.sample), Settings())
        penalty = small.objective.penalty.scaled(strength)
        point = small.objective.first_point(small.pilot(strength), penalty)
        for _ in range(10):
            enough = len(penalty.l1) / self.sample.n_rows * point.loss
            step = small.curvature.step(point, penalty, enough / 10)
            if step.gain <= enough:
                return penalty.clip(point.coef + step.change)
            better, _ = small.objective.search(point, step.change, penalty)
            if better is None:
                break
            point = better
        return None

    def minimise(self, guess: Floats | None, penalty: Penalty) -> Solution:
        objective, curvature = self.objective, self.curvature
        point, done, limit = self._approach(objective.first_point(guess, penalty), penalty)
        curvature.begin(polish=self.aim < self.settings.tol)
        may_separate = self.problem.loss.levels_off and self.has_free_slopes
        # A lone fit can afford a last step on the exact Hessian if that costs about a pass.
        cheap = self.alone and curvature.share == 1 and curvature.cost < 2
        may_approximate = self.settings.tol > _FULL_NEWTON and not cheap
        status, receding = Status.ITERATION_LIMIT, None
        while done < limit:
            done += 1
            scale = objective.scale(point, penalty)
            goal = self.aim * scale * curvature.share / 4
            # Only an accurate step shows separation, however little it gains.
            step = curvature.step(
                point, penalty, 1e-22 * scale if may_separate and not curvature.explicit else goal
            )
            gap = 2 * (step.gain + step.remainder) / curvature.share / scale
            if may_separate and separation.separates_all(objective, point, penalty):
                receding = point.coef
                break
            if gap <= (self.aim if done < limit else self.settings.tol):
                unsettled, exact = curvature.unsettled(point, step), curvature.is_exact(point)
                receding = step.change if unsettled > step.gain / 2 else None
                if (
                    unsettled <= _NEGLIGIBLE * objective.null_loss
                    if exact
                    else may_approximate and not unsettled
                ):
                    # Take the last step too: it costs nothing, and gains several more digits.
                    last = objective.after(point, step, penalty, self.method.name, gap, done)
                    if objective.data.streams and not unsettled:
                        # The step changes no row's standing, and this point's pass is made.
                        judged = self._judge(last._replace(coef=point.coef), receding)
                        return judged._replace(coef=last.coef)
                    return self._judge(last, receding)
                if not exact:
                    curvature.improve(point)
                    continue
            better, length = objective.search(point, step.change, penalty)
            if better is None and curvature.is_exact(point):
                status = Status.CONVERGED if gap <= self.settings.tol else Status.STALLED
                receding = (
                    receding if curvature.unsettled(point, step) <= step.gain / 2 else step.change
                )
                break
            point = better or point
            if length < 1:
                curvature.widen(point)
        else:
            receding = None
        return self._judge(
            Solution(point.coef, self.method.name, status, float(gap), done, point.loss), receding
        )

    def _approach(self, point: Point, penalty: Penalty) -> tuple[Point, int, int]:
        """The point to take Newton steps from, the iterations used, and their limit."""
        most = self.settings.max_iter
        done = 0
        if self.method.approach is not None:
            budget = (most or _MOST_APPROACH_STEPS) - 1
            point, done = self.method.approach(self.objective, point, penalty, self.aim, budget)
        return point, done, most or done + _MOST_STEPS

    def _judge(self, solution: Solution, receding: Floats | None) -> Solution:
        if receding is None and not self.has_free_slopes:
            return solution
        return separation.judge(self.problem, solution, receding, self.objective.null_loss)


def _sample(data: Source, coefficients: int) -> Source | None:
    count = data.n_rows // _SAMPLE_RATIO
    return (
        data.sample(count).in_memory()
        if count >= max(_ROWS_PER_COEFFICIENT * coefficients, 1000)
        else None
    )
