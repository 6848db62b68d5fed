"""Cross-validation of a smooth loss on rows that stream, with all fits sharing each pass.

There is a fit for each fold and penalty. Each starts from the path on the sample and takes proximal
Newton steps on its exact gradient. Hessians cost most, so the folds of one penalty take theirs at a
common anchor: one sum for each fold's own rows then serves them all. A fit that strays so far from
the anchor that some row's curvature might halve goes on alone, with a Hessian at its own point.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data.partitioned import Batch, Partitioned
from gramian.data.source import Rows, Source
from gramian.losses import Loss
from gramian.runtime.progress import progress
from gramian.selection.cross_validation import Validation, deviances
from gramian.selection.folds import Fold, complements
from gramian.solvers import Problem, Settings, Solution, Status, solve_path
from gramian.solvers.active_set import ActiveSet
from gramian.solvers.hessian import block_hessian
from gramian.solvers.objective import Point
from gramian.solvers.problem import PERFECT_FIT

# Penalties are taken in groups whose Hessians have this many values.
_VALUES_AT_ONCE = 4_000_000
_MOST_ROUNDS = 100


def cross_validate(
    problem_on: Callable[[Source], Problem],
    data: Source,
    folds: list[Fold],
    strengths: Sequence[float],
    null: Solution,
    settings: Settings,
) -> Validation:
    """The held-out deviances of `problem_on(fold.train)` with its penalty times each strength.

    `folds` are the `labelled_folds` of `data`, and `null` its fit at the strongest penalty.
    """
    assert isinstance(data, Partitioned)
    whole, problems = problem_on(data), [problem_on(fold.train) for fold in folds]
    starts = solve_path(whole._replace(data=data.held), strengths, settings)
    grid = [
        [_Fit(problem, strength, start, null, settings.tol) for problem in problems]
        for strength, start in zip(strengths, starts, strict=True)
    ]
    labels = [fold.label for fold in folds]
    at_once = max(_VALUES_AT_ONCE // (len(folds) * null.coef.size**2), 1)
    with progress("Cross-validating") as bar:
        bar.expect(len(range(0, len(grid), at_once)))
        for first in bar.track(range(0, len(grid), at_once)):
            group = grid[first : first + at_once]
            while group := [fits for fits in group if not all(fit.done for fit in fits)]:
                _advance(data, whole.loss, labels, group)
    coefs = [np.stack([fit.coef for fit in path], axis=1) for path in zip(*grid, strict=True)]
    totals = data.sum_batches(partial(_held_out, whole.loss, labels, coefs))
    errors = totals / np.array([[fold.test.total_weight] for fold in folds])
    return Validation.of(folds, errors, (fit.solution() for fits in grid for fit in fits))


class _Fit:
    """Newton's method with backtracking, told what the rows say at each `coef` that it proposes."""

    def __init__(
        self, problem: Problem, strength: float, start: Solution, null: Solution, tol: float
    ) -> None:
        self.data, self.null, self.tol = problem.data, null, tol
        self.penalty = problem.penalty.scaled(strength).flattened(problem.loss.shape)
        self.coef = self.data.centre(start.coef)
        #: The best point so far, and the relative gap there.
        self.best: Point | None = None
        self.gap, self.rounds = np.inf, 0
        self.alone = self.done = False

    def advance(self, total: float, gradient: Floats, hessian: Floats, strayed: bool) -> None:
        """Take in sums over the training rows at `coef`, and move it."""
        weight, penalty = self.data.total_weight, self.penalty
        point = Point(self.coef.ravel(), total / weight, gradient.ravel() / weight)
        self.rounds += 1
        self.alone |= strayed
        objective = self._objective(point)
        if self.rounds == 1 and not point.loss < 1.1 * self.null.loss:
            self.coef = self.data.centre(self.null.coef)  # The sample misled, as with rare events.
        elif self.best is not None and not objective <= self._objective(self.best) * (1 + 1e-13):
            # Each try costs a pass, so retreat further than by half.
            self.coef = (0.2 * point.coef + 0.8 * self.best.coef).reshape(self.coef.shape)
            self.alone = True
        else:
            step = ActiveSet(hessian / weight).step(point, penalty)
            self.best, self.gap = point, 2 * (step.gain + step.remainder) / objective
            self.coef = penalty.clip(point.coef + step.change).reshape(self.coef.shape)
            self.done = self.gap <= self.tol and not strayed
        self.done |= self.rounds == _MOST_ROUNDS

    def solution(self) -> Solution:
        status = Status.CONVERGED if self.gap <= self.tol else Status.ITERATION_LIMIT
        loss = np.nan if self.best is None else self.best.loss
        coef = self.data.uncentre(self.coef)
        return Solution(coef, "newton", status, self.gap, self.rounds, loss)

    def _objective(self, point: Point) -> float:
        return point.loss + self.penalty.value(point.coef) + PERFECT_FIT * self.null.loss


class _Request(NamedTuple):
    coef: Floats
    #: Where its Hessian is taken, or None for at `coef`.
    anchor: Floats | None


def _advance(data: Partitioned, loss: Loss, labels: list[Any], group: list[list[_Fit]]) -> None:
    """One pass, and a step for each unfinished fit. `group[a][k]` is that of penalty a, fold k."""
    anchors = {}
    for a, fits in enumerate(group):
        if sharing := [fit.coef for fit in fits if not (fit.done or fit.alone)]:
            anchors[a] = np.mean(sharing, axis=0)
    waiting = [
        {a: fit for a, fit in enumerate(path) if not fit.done} for path in zip(*group, strict=True)
    ]
    requests = [
        [_Request(fit.coef, None if fit.alone else anchors[a]) for a, fit in path.items()]
        for path in waiting
    ]
    parts, answers = data.sum_batches(partial(_sums, loss, labels, [*anchors.values()], requests))
    for path, hessians, found in zip(waiting, complements(list(parts))[1], answers, strict=True):
        shared = dict(zip(anchors, hessians, strict=True))
        for (a, fit), (total, gradient, own, strays) in zip(path.items(), found, strict=True):
            fit.advance(total, gradient, own if fit.alone else shared[a], strays > 0)


def _sums(
    loss: Loss,
    labels: list[Any],
    anchors: list[Floats],
    requests: list[list[_Request]],
    batch: Batch,
) -> tuple[Floats, tuple[Any, ...]]:
    """For each fold: the anchors' Hessians on its own rows, and its answers from all others."""
    size = batch.rows.width * int(np.prod(loss.shape))
    parts, answers = np.zeros((len(labels), len(anchors), size, size)), []
    for part, label, asked in zip(parts, labels, requests, strict=True):
        own = batch.labels == label
        if anchors and own.any():
            rows = batch.rows.select(np.flatnonzero(own)).whole
            part[:] = [block_hessian(loss, anchor, rows) for anchor in anchors]
        if asked and not own.all():
            others = batch.rows.select(np.flatnonzero(~own))
            answers.append(others.sum(partial(_answer, loss, asked)))
        else:
            answers.append(((0.0, 0.0, 0.0, 0),) * len(asked))
    return parts, tuple(answers)


def _answer(loss: Loss, requests: list[_Request], rows: Rows) -> tuple[Any, ...]:
    """For each: the loss, its gradient, any Hessian of its own, and how many rows have strayed."""
    answers = []
    for coef, anchor in requests:
        total, gradient = rows.X.gradient(loss, coef, rows.y, rows.weights, rows.offset)
        if anchor is None:
            answers.append((total, gradient, block_hessian(loss, coef, rows), 0))
        else:
            strays = np.count_nonzero(np.abs(rows.X.matvec(coef - anchor)) > loss.safe_move)
            answers.append((total, gradient, np.zeros(()), int(strays)))
    return tuple(answers)


def _held_out(loss: Loss, labels: list[Any], coefs: list[Floats], batch: Batch) -> Floats:
    totals = np.zeros((len(labels), coefs[0].shape[1]))
    for total, label, path in zip(totals, labels, coefs, strict=True):
        if len(own := np.flatnonzero(batch.labels == label)):
            judge = partial(deviances, loss, path.reshape(len(path), -1))
            total[:] = batch.rows.select(own).sum(judge, batch.rows.X.pass_cost * len(total), 1)
    return totals
