"""A problem's objective as iterative solvers see it: on flat coefficients for shifted columns."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from gramian.arrays import EPSILON, Array, Floats
from gramian.data.source import Rows, Source
from gramian.data.statistics import require_finite
from gramian.losses import Loss, Squared
from gramian.penalty import Penalty
from gramian.solvers.loss_sums import constant_loss, null_coef, total_gradient
from gramian.solvers.problem import PERFECT_FIT, Problem
from gramian.solvers.solution import Solution, Status

_MOST_BACKTRACKS = 60
# Changes in the loss below this share of it may be rounding.
_BLUR = 1e-9


class Point(NamedTuple):
    """Coefficients, with the mean loss and its gradient there."""

    coef: Floats
    loss: float
    gradient: Floats


class Step(NamedTuple):
    """A step to the minimum of a quadratic model of the loss, plus the penalty."""

    change: Floats
    #: How far the step lowers the model, and a bound on how much further it could fall.
    gain: float
    remainder: float = 0.0
    iterations: int = 1


class Quadratic(Protocol):
    """The curvature of the loss at some point, and a way to minimise with it."""

    #: Coefficients on which its rows say nothing.
    unseen: Array

    def step(self, point: Point, penalty: Penalty, goal: float, exact: bool = False) -> Step:
        """Leave a remainder under `goal`. Unless `exact`, a gain above it permits a rough step."""


class Objective:
    def __init__(self, problem: Problem, sample: Source | None = None) -> None:
        self.sample = sample or problem.data
        self.data, self.loss, self.shape = problem.data, problem.loss, problem.shape
        self.penalty = problem.penalty.flattened(problem.loss.shape)
        #: Functions of coefficients and rows that are likely to be summed at each point.
        self.riders: list[Callable[[Floats, Rows], object]] = []

    @cached_property
    def null(self) -> Floats:
        """The fit of the intercept alone. As a mere start and scale, it can use a sample."""
        return null_coef(self.sample, self.loss)

    @cached_property
    def null_loss(self) -> float:
        total = partial(constant_loss, self.loss, self.null.reshape(self.shape)[0])
        return self.sample.sum(total, 5, 1) / self.sample.total_weight

    @cached_property
    def floor(self) -> float:
        # A constant target leaves only rounding to compare a gap with.
        return max(PERFECT_FIT * self.null_loss, EPSILON**1.3 * self.null[0] ** 2, 1e-300)

    def at(self, coef: Floats) -> Point:
        """One pass over the data."""
        data, classes = self.data, len(coef) // self.data.width
        for rider in self.riders:
            data.anticipate(partial(rider, coef.reshape(self.shape)))
        total, gradient = data.sum(
            partial(total_gradient, self.loss, coef.reshape(self.shape)),
            data.X.cost_for(classes),
            len(coef),
        )
        gradient /= data.total_weight
        return Point(coef, total / data.total_weight, gradient.reshape(-1))

    def first_point(self, start: Floats | None, penalty: Penalty) -> Point:
        """The point at `start`, unless the intercept alone is much better."""
        if start is not None:
            point = self.at(balanced(start, self.loss) if penalty.smooth else penalty.clip(start))
            if point.loss <= 2 * self.null_loss and np.isfinite(point.gradient).all():
                return point
        point = self.at(penalty.clip(self.null))
        require_finite(point.gradient)
        return point

    def scale(self, point: Point, penalty: Penalty) -> float:
        """What gaps are relative to."""
        return abs(point.loss) + penalty.value(point.coef) + self.floor

    def after(
        self, point: Point, step: Step, penalty: Penalty, solver: str, gap: float, iterations: int
    ) -> Solution:
        """The solution at the end of a step so exact that the model can be trusted for its loss."""
        coef = penalty.clip(point.coef + step.change)
        loss = max(float(point.loss - step.gain - penalty.rise(point.coef, coef)), 0.0)
        return Solution(coef, solver, Status.CONVERGED, float(gap), iterations, loss)

    def follow(
        self,
        minimise: Callable[[Floats | None, Penalty], Solution],
        strengths: Sequence[float],
        guess: Floats | None,
    ) -> Iterator[Solution]:
        """Minimise at each strength, starting from a line through the two solutions before it."""
        # A lasso path is linear between kinks. Under other losses it follows the logarithm.
        places = list(strengths) if type(self.loss) is Squared else [math.log(s) for s in strengths]
        earlier = np.zeros(0)
        for index, strength in enumerate(strengths):
            solution = minimise(guess, self.penalty.scaled(strength))
            yield solution._replace(coef=self.uncentre(solution.coef))
            guess = coef = solution.coef
            if 0 < index < len(strengths) - 1 and places[index - 1] > places[index]:
                ahead = (places[index + 1] - places[index]) / (places[index] - places[index - 1])
                guess = coef + min(max(ahead, 0.0), 1.0) * (coef - earlier)
                guess[(guess * coef <= 0) & (self.penalty.l1 > 0)] = 0
            earlier = coef

    def search(self, point: Point, change: Floats, penalty: Penalty) -> tuple[Point | None, float]:
        """Shorten a step until it lowers the objective. Returns the new point and the length."""
        blur = _BLUR * self.scale(point, penalty)
        length = 1.0
        for attempt in range(_MOST_BACKTRACKS):
            trial = self.at(penalty.clip(point.coef + length * change))
            penalty_rise = penalty.rise(point.coef, trial.coef)
            rise = trial.loss - point.loss + penalty_rise
            moved = trial.coef - point.coef
            slope = float(point.gradient @ moved) + penalty_rise
            if abs(rise) <= blur:
                # Too small to read from the values, but the gradients still show it.
                rise = (slope + float(trial.gradient @ moved) + penalty_rise) / 2
            if rise < 0 and rise <= 1e-4 * slope:
                return trial, length
            length *= 0.5 if attempt < 2 else 0.1
            if np.array_equal(point.coef + length * change, point.coef):
                break
        return None, 0.0

    def centre(self, coef: Floats | None) -> Floats | None:
        return None if coef is None else self.data.centre(coef).reshape(-1)

    def uncentre(self, flat: Floats) -> Floats:
        coef = self.data.uncentre(flat.reshape(self.shape))
        if self.loss.shape:
            # Adding a constant to every class changes nothing: report the sum as zero.
            free = self.penalty.free.reshape(self.shape)[:, 0]
            coef[free] -= coef[free].mean(axis=1, keepdims=True)
        return coef


def balanced(flat: Floats, loss: Loss) -> Floats:
    """Each column's coefficients with a sum of zero over classes: the same loss, the least L2 term.

    Smooth solvers keep to such points, since their models misjudge the curvature of that sum.
    """
    if not loss.shape:
        return flat
    shaped = flat.reshape(-1, *loss.shape)
    return (shaped - (shaped @ np.full(loss.shape, 1 / loss.shape[0]))[:, None]).reshape(-1)
