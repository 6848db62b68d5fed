"""Newton's method (IRLS) with step halving; proximal Newton where there is L1 or a bound."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from gramian.arrays import Floats
from gramian.penalty import Penalty
from gramian.solvers import separation
from gramian.solvers.curvature import Builder, Curvature
from gramian.solvers.objective import Objective, Point, Step
from gramian.solvers.pilot import pilot
from gramian.solvers.problem import Problem, Settings
from gramian.solvers.solution import Solution, Status

#: A cheaper method that gets near the optimum first. It takes a relative gap and an iteration
#: limit, and returns its point and its iterations.
type Approach = Callable[[Objective, Point, Penalty, float, int], tuple[Point, int]]

_MOST_STEPS = 200
_MOST_APPROACH_STEPS = 5000
# After so many steps within the tolerance, rounding is what keeps the gap above its aim.
_LINGERING = 30
# In the cost of a Hessian. Newton's method needs about two from a point that is fairly near.
_PATIENCE = 1.5
# Rows whose part in the loss is below this share of it are predicted perfectly.
_NEGLIGIBLE = 1e-13
# Whoever asks for this gap wants the coefficients' digits, which takes the exact Hessian.
_FULL_NEWTON = 1e-11


class Method(NamedTuple):
    name: str
    build: Builder
    approach: Approach | None = None
    #: What takes over once iterations have cost more than forming Hessians would have.
    fallback: Method | None = None


def newton(
    method: Method,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    solver = _Newton(method, problem, settings, len(strengths))
    objective = solver.objective
    guess = pilot(solver.curvature, strengths[0]) if start is None else objective.centre(start)
    return objective.follow(solver.minimise, strengths, guess)


class _Newton:
    def __init__(self, method: Method, problem: Problem, settings: Settings, fits: int) -> None:
        self.method, self.problem, self.settings = method, problem, settings
        self.aim, self.alone = settings.aim(problem, fits), fits == 1
        self.curvature = Curvature(problem, method.build, method.approach is not None)
        self.objective = self.curvature.objective
        #: The iterations of one fit after which the fallback takes over.
        self.patience = math.inf
        if method.fallback is not None:
            most = settings.max_iter if method.approach else None
            self.patience = math.ceil(min(_PATIENCE * self.curvature.cost, (most or math.inf) / 2))
        self.may_separate = problem.loss.levels_off and bool(problem.penalty.free[1:].any())
        if problem.data.streams and self.may_separate:
            count = partial(separation.count_certain, problem.loss, self.objective.null_loss)
            self.objective.riders.append(count)

    def minimise(self, guess: Floats | None, penalty: Penalty) -> Solution:
        objective, tol = self.objective, self.settings.tol
        point, approached, limit = self._approach(objective.first_point(guess, penalty), penalty)
        self.curvature.begin(polish=self.aim < tol)
        receding, work, lingered = None, approached, 0
        for steps in range(approached + 1, limit + 1):
            curvature = self._fall_back() if work >= self.patience else self.curvature
            step, gap = self._step(point, penalty)
            work += step.iterations
            stopped = Solution(point.coef, self.method.name, Status.STALLED, gap, steps, point.loss)
            if self.may_separate and separation.separates_all(objective, point, penalty):
                return self._judge(stopped, receding=point.coef)
            if curvature.is_exact(point) and not step.remainder > 1e-4 * self.aim * point.loss:
                # The step leaves at most this, since no row's curvature changes faster.
                gap *= min(curvature.drift(point, step), 1.0) ** 2
            lingered += gap <= tol
            if gap <= (self.aim if steps < limit and lingered < _LINGERING else tol):
                unsettled, woken = curvature.doubts(point, step)
                receding = step.change if unsettled > step.gain / 2 else None
                if self._trusts_gap(point, unsettled):
                    # Take the last step too: it costs nothing, and gains several more digits.
                    # But it may overshoot: on rows that were certain, or on a huge row that an
                    # untried sample lacks.
                    untried = curvature.share < 1 and steps == approached + 1
                    if untried or not woken <= step.gain + _NEGLIGIBLE * point.loss:
                        step = Step(0 * step.change, 0.0)
                    last = objective.after(point, step, penalty, self.method.name, gap, steps)
                    # If it changes no row's standing, judge by the pass that is already made.
                    judged = point.coef if objective.data.streams and not unsettled else last.coef
                    verdict = self._judge(last._replace(coef=judged), receding)
                    return verdict._replace(coef=last.coef)
                if not curvature.is_exact(point):
                    curvature.improve(point)
                    continue
            if objective.data.streams and penalty.smooth:
                step = curvature.bend(point, step)
            better, length = objective.search(point, step.change, penalty)
            if better is None and curvature.is_exact(point):
                if curvature.doubts(point, step).unsettled > step.gain / 2:
                    receding = step.change
                return self._judge(stopped._replace(status=Status.of(gap, tol)), receding)
            point = better or point
            if length < 1:
                curvature.widen(point)
        return stopped._replace(coef=point.coef, loss=point.loss, status=Status.ITERATION_LIMIT)

    def _approach(self, point: Point, penalty: Penalty) -> tuple[Point, int, int]:
        """The point to take Newton steps from, the iterations used, and their limit."""
        most, done = self.settings.max_iter, 0
        if self.method.approach is not None:
            budget = int(min((most or _MOST_APPROACH_STEPS) - 1, self.patience))
            point, done = self.method.approach(self.objective, point, penalty, self.aim, budget)
        return point, done, most or done + _MOST_STEPS

    def _fall_back(self) -> Curvature:
        assert self.method.fallback is not None
        self.method, self.patience = self.method.fallback, math.inf
        self.curvature = Curvature(self.problem, self.method.build)
        return self.curvature

    def _step(self, point: Point, penalty: Penalty) -> tuple[Step, float]:
        """The next step, and the relative gap that its decrement suggests."""
        curvature, scale = self.curvature, self.objective.scale(point, penalty)
        # Only an accurate step shows separation, however little it gains.
        careful = self.may_separate and not curvature.explicit
        goal = 1e-22 if careful else self.aim * curvature.share / 4
        step = curvature.step(point, penalty, goal * scale)
        return step, float(2 * (step.gain + step.remainder) / curvature.share / scale)

    def _trusts_gap(self, point: Point, unsettled: float) -> bool:
        curvature = self.curvature
        if curvature.is_exact(point):
            return unsettled <= _NEGLIGIBLE * self.objective.null_loss
        # A lone fit can afford a last step on the exact Hessian if that costs about a pass.
        cheap = self.alone and curvature.share == 1 and curvature.cost < 2
        return not (unsettled or cheap or self.settings.tol <= _FULL_NEWTON)

    def _judge(self, solution: Solution, receding: Floats | None) -> Solution:
        if receding is None and not self.may_separate:
            return solution
        return separation.judge(self.problem, solution, receding, self.objective.null_loss)
