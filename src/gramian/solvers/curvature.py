"""Decides which Hessian Newton's method uses: of a sample or all rows, fresh or from earlier."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Rows, Source
from gramian.data.statistics import largest
from gramian.losses import Loss
from gramian.penalty import Penalty
from gramian.solvers.hessian import Hessian, block_hessian, hessian_cost
from gramian.solvers.lbfgs import Memory
from gramian.solvers.objective import Objective, Point, Quadratic, Step
from gramian.solvers.problem import Problem

type Builder = Callable[[Source, Loss, Floats], Quadratic]

_SAMPLE_RATIO = 16
_ROWS_PER_COEFFICIENT = 30
_ITERATION_OVERHEAD = 50_000
# A sample is too small when a step on its Hessian leaves more than this share of the gain.
_POOR_SAMPLE = 0.1
# A step that gains this share of the loss changes the Hessian noticeably.
_FAR = 3e-3


class Doubts(NamedTuple):
    """Where a step leaves the region in which its quadratic model holds."""

    #: The part of its gain that rests on rows whose curvature it halves. A Newton decrement bounds
    #: the gap only without one: not when rows are separated, or one extreme row hides the rest.
    unsettled: float
    #: The loss that it adds on rows whose curvature it doubles, such as those certain before it.
    woken: float


class Curvature:
    """The loss's Hessian is at least `share` times the model's, apart from unsettled rows."""

    def __init__(self, problem: Problem, build: Builder, only_certifies: bool = False) -> None:
        self.problem, self.build = problem, build
        # A model that guides no more than the last step can do with one class's share of rows.
        self.sample = pilot_sample(problem, problem.data.width if only_certifies else problem.size)
        self.objective = objective = Objective(problem, self.sample)
        if self.sample and objective.null_loss < 1e-6:  # The sample may have missed every event.
            self.sample, self.objective = None, (objective := Objective(problem))
        self.explicit = build is Hessian
        self.anchor: Floats
        #: Of a fresh Hessian and its factor, in gradient passes.
        self.cost: float
        self._use(objective.data)
        if self.rows.streams:  # Beside the reading, an exact Hessian at each point is cheap.
            self.cost = 0.0
            objective.riders.append(partial(block_hessian, objective.loss))
            self.rows.anticipate(largest)
        if self.sample and (only_certifies or self.explicit) and self.cost > 2:
            self._use(self.sample)
        self.model: Quadratic | None = None
        #: The gains of all steps on this model.
        self.gained = 0.0
        self.begin()

    def begin(self, polish: bool = False) -> None:
        """Start on a new penalty. The model may still serve, unless the last digits matter."""
        self.last_gain, self.memory, self.polish = np.inf, Memory(), polish or self.rows.streams

    def step(self, point: Point, penalty: Penalty, goal: float) -> Step:
        cost = self.cost
        moved_far = _FAR * point.loss < self.last_gain < np.inf
        if self.model is None or not self.explicit or (cost < 1 and (moved_far or self.polish)):
            self.refresh(point)
        step = self._step(point, penalty, goal)
        # The dearer a Hessian, the slower the progress we accept from an old one.
        slow = step.gain > max(self.last_gain * min(0.3, 5e-3 ** (1 / max(cost, 1))), 2 * goal)
        # Near where it was built, a sample's Hessian is limited by the sample and not by its age.
        aged = self.share == 1 or self.gained > _FAR * point.loss
        if slow and aged and not self._is_fresh(point):
            self.refresh(point)
            step = self._step(point, penalty, goal)
        if self.share < 1 and step.gain > max(_POOR_SAMPLE * self.last_gain, 2 * goal):
            self.widen(point)
            step = self._step(point, penalty, goal)
        self.last_gain, self.gained = step.gain, self.gained + step.gain
        if isinstance(self.model, Hessian) and penalty.smooth:
            gradient = point.gradient + penalty.l2 * point.coef
            self.memory.add(point.coef, gradient)
            if self.share < 1 or not self._is_fresh(point):
                return step._replace(change=self.memory.direction(gradient, self.model.solve))
        return step

    def bend(self, point: Point, step: Step) -> Step:
        """Chebyshev's correction of an exact smooth step, with third derivatives from the sample.

        It leaves about a hundredth of the error, which is worth having only where passes are dear.
        """
        if not (isinstance(self.model, Hessian) and self.is_exact(point)):
            return step
        sample = Objective(self.problem._replace(data=self.rows.sample(self.rows.n_rows)))
        behind, here, ahead = (sample.at(point.coef + k * step.change).gradient for k in (-1, 0, 1))
        with np.errstate(invalid="ignore", over="ignore"):
            correction = self.model.solve(here - (behind + ahead) / 2)
            # A sample misjudges rare levels, so it may move no row far.
            trusted = self.drift(point, Step(correction, 0.0)) < 0.1
        return step._replace(change=step.change + correction) if trusted else step

    def refresh(self, point: Point) -> None:
        if not self._is_fresh(point):
            self.anchor, self.model, self.gained = point.coef, None, 0.0
            self.model = self.build(self.rows, self.objective.loss, self._shaped(point.coef))
            if self.share == 1:
                self.memory = Memory()

    def widen(self, point: Point) -> None:
        """Give up the sample, and any old model, for the exact Hessian."""
        if self.share < 1:
            self._use(self.objective.data)
        self.refresh(point)

    def improve(self, point: Point) -> None:
        """Refresh the model or, if it is fresh, widen it."""
        (self.widen if self._is_fresh(point) else self.refresh)(point)
        self.last_gain = np.inf

    def is_exact(self, point: Point) -> bool:
        return self.share == 1 and self._is_fresh(point)

    def doubts(self, point: Point, step: Step) -> Doubts:
        if self.drift(point, step) <= 1:
            return Doubts(0.0, 0.0)
        anchor, change = self._shaped(self.anchor), self._shaped(step.change)
        target = self._shaped(point.coef) + change
        part = partial(_doubts, self.objective.loss, anchor, target, change)
        return Doubts(*(total / self.rows.total_weight for total in self.rows.sum(part, size=1)))

    def drift(self, point: Point, step: Step) -> float:
        """A bound on any row's move from the anchor, where one of 1 cannot halve its curvature.

        It is worked out only for rows that stream, where it saves passes.
        """
        safe_move = self.objective.loss.safe_move
        if not (self.rows.streams and safe_move):
            return np.inf
        move = self._shaped(point.coef + step.change - self.anchor)
        return float((self.rows.sum(largest).sizes @ np.abs(move)).max()) / safe_move

    def _is_fresh(self, point: Point) -> bool:
        """Whether the model was built at this very point. Points never change their arrays."""
        return self.anchor is point.coef

    def _step(self, point: Point, penalty: Penalty, goal: float) -> Step:
        assert self.model is not None
        if self.share < 1 and point.gradient[self.model.unseen].any():
            self.widen(point)
        return self.model.step(point, penalty, goal)

    def _shaped(self, coef: Floats) -> Floats:
        return coef.reshape(self.objective.shape)

    def _use(self, rows: Source) -> None:
        data, loss, size = self.problem.data, self.problem.loss, self.problem.size
        self.rows, self.anchor = rows, np.zeros(0)
        self.share = rows.total_weight / data.total_weight
        summed = rows if self.explicit else data
        hessian = summed.n_rows * hessian_cost(data, loss) + size**3 / 150
        self.cost = hessian / (self.problem.pass_cost + _ITERATION_OVERHEAD)


def pilot_sample(problem: Problem, size: int) -> Source | None:
    """A share of the rows, if that leaves enough of them for each of `size` coefficients."""
    count = problem.data.n_rows // _SAMPLE_RATIO
    if count < max(_ROWS_PER_COEFFICIENT * size, 1000):
        return None
    return problem.data.sample(count).in_memory()


def _doubts(loss: Loss, anchor: Floats, target: Floats, change: Floats, rows: Rows) -> Doubts:
    if loss.safe_move and np.abs(rows.X.matvec(target - anchor)).max() <= loss.safe_move:
        return Doubts(0.0, 0.0)
    end = rows.eta(target)
    before, after = (loss.evaluate(rows.y, eta, rows.weights)[2] for eta in (rows.eta(anchor), end))
    flattening, steepening = after < 0.5 * before, after > 2 * before
    if not (flattening.any() or steepening.any()):
        return Doubts(0.0, 0.0)
    moves, woken = rows.X.matvec(change), 0.0
    if steepening.any():
        weights = rows.weights * steepening.reshape(len(moves), -1).any(axis=1)
        start, slopes, _ = loss.evaluate(rows.y, end - moves, weights)
        woken = loss.evaluate(rows.y, end, weights)[0] - start - float(np.vdot(slopes, moves))
    if loss.shape:
        moves = moves - (before * moves).sum(axis=1, keepdims=True) / rows.weights[:, None]
    return Doubts(float((before * moves**2)[flattening].sum()) / 2, woken)
