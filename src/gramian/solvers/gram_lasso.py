"""Least squares with L1 or bounds, from the Gram matrix alone: one pass serves a whole path."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.solvers.active_set import ActiveSet
from gramian.solvers.hessian import mean_root
from gramian.solvers.objective import Point
from gramian.solvers.problem import PERFECT_FIT, Problem, Settings
from gramian.solvers.solution import Solution, Status


def gram_lasso(
    problem: Problem, strengths: Sequence[float], settings: Settings, start: Floats | None
) -> Iterator[Solution]:
    data, width = problem.data, problem.data.width
    gram = statistics.gram(data) / data.total_weight
    origin = Point(np.zeros(width), float(gram[width, width]) / 2, -gram[width, :width])
    solver = ActiveSet(gram[:width, :width], partial(mean_root, data), settings.max_iter)
    if start is not None:
        start = data.centre(start)
        start[0] -= data.target_shift
        solver.restart(problem.penalty.clip(start), problem.penalty.scaled(strengths[0]))
    for strength in strengths:
        penalty = problem.penalty.scaled(strength)
        step = solver.step(origin, penalty, settings.tol)
        coef = data.uncentre(step.change)
        coef[0] += data.target_shift
        loss = max(origin.loss + float((origin.gradient + solver.gradient) @ step.change) / 2, 0.0)
        scale = loss + penalty.value(step.change) + PERFECT_FIT * origin.loss
        gap = step.remainder / scale if scale > 0 else 0.0
        status = Status.of(gap, settings.tol, step.iterations >= solver.most_rounds)
        yield Solution(coef, "active-set", status, gap, step.iterations, loss)
