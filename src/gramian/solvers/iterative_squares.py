"""Least squares without a Gram matrix: the quadratic model is the loss itself."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from gramian.arrays import Floats
from gramian.penalty import Penalty
from gramian.solvers.conjugate_gradients import ConjugateGradients
from gramian.solvers.coordinate_descent import CoordinateDescent
from gramian.solvers.gap import LEAST_CURVATURE
from gramian.solvers.objective import Objective
from gramian.solvers.problem import TIGHTEST, Problem, Settings
from gramian.solvers.solution import Solution, Status

_MOST_RESTARTS = 6


def iterative_squares(
    name: str,
    problem: Problem,
    strengths: Sequence[float],
    settings: Settings,
    start: Floats | None,
) -> Iterator[Solution]:
    """By conjugate gradients ("cg") or coordinate descent ("cd")."""
    objective = Objective(problem)
    build = ConjugateGradients if name == "cg" else CoordinateDescent
    model = build(problem.data, problem.loss, objective.null, settings.max_iter)
    # A gap is quadratic in the error of ridge coefficients, which should match a direct solve.
    aim = settings.aim(problem, len(strengths))
    aim = aim**1.6 if problem.penalty.smooth else max(aim, TIGHTEST)

    def minimise(guess: Floats | None, penalty: Penalty) -> Solution:
        point, done = objective.first_point(guess, penalty), 0
        # The goal is relative to an objective that is known only at the end: repeat if it fell far.
        for _ in range(_MOST_RESTARTS):
            step = model.step(point, penalty, aim * objective.scale(point, penalty) / 2, True)
            done += step.iterations
            solution = objective.after(point, step, penalty, name, 0.0, done)
            end = point._replace(coef=solution.coef, loss=solution.loss)
            gap = float(step.remainder / objective.scale(end, penalty))
            if gap <= aim or done >= model.limit:
                break
            point = objective.at(solution.coef)
            # No objective is negative, which certifies a perfect fit.
            gap = min(gap, 1 - objective.floor / objective.scale(point, penalty))
            if name == "cd" and gap <= settings.tol:
                break
        status = Status.of(gap, settings.tol, done >= model.limit)
        return solution._replace(status=status, certificate=gap)

    solutions = objective.follow(minimise, strengths, objective.centre(start))
    if not isinstance(model, ConjugateGradients):
        return solutions
    if start is None and not problem.penalty.l2.any() and _is_evenly_wide(model):
        model.scaled, everything = False, tuple(range(problem.data.width - 1))
        return (solution._replace(dependent=everything) for solution in solutions)
    return map(partial(_with_minimum_norm, model, problem), strengths, solutions, strict=True)


def _is_evenly_wide(model: ConjugateGradients) -> bool:
    """Whether columns outnumber rows, and enough are alike in size to need no scaling."""
    squares, n_rows = model.diagonal[1:], model.data.n_rows
    return len(squares) > n_rows and squares.max() < 1e5 * np.partition(squares, -n_rows)[-n_rows]


def _with_minimum_norm(
    model: ConjugateGradients, problem: Problem, strength: float, solution: Solution
) -> Solution:
    """Undo the effect of dependent columns on a fit with no penalty, or next to none."""
    data, l2, none = problem.data, strength * problem.penalty.l2[1:], np.zeros(problem.data.width)
    least = model.diagonal[1:].min(where=model.diagonal[1:] > 0, initial=np.inf)
    if not len(l2) or l2[0] > LEAST_CURVATURE * least or np.ptp(l2) > 0:
        return solution

    def recover(coef: Floats, scaled: bool, share: float = 1e-16) -> tuple[Floats, bool]:
        """Coefficients with the same fitted values and the least norm, scaled or as given."""
        right = model.multiply(coef)
        goal = share * float(coef @ right)
        model.scaled = scaled
        step = model.solve(right, none, goal)
        model.scaled = True
        return step.change, step.remainder <= 1e4 * goal

    lengths = np.sqrt(model.diagonal)
    lost = lengths > 0
    if data.width <= data.n_rows:
        probe = np.random.default_rng(0).standard_normal(data.width) / np.where(lost, lengths, 1)
        # A rough solve is enough to show that nothing is lost.
        for share in (1e-5, 1e-16):
            if not (lost := np.abs(probe - recover(probe, True, share)[0]) * lengths > 1e-5).any():
                break
    dependent = tuple(np.flatnonzero((lost | (lengths == 0))[1:]).tolist()) if l2[0] == 0 else ()
    if not lost.any():
        return solution._replace(dependent=dependent, rank=int((lengths[1:] > 0).sum()))
    centred, reached = recover(data.centre(solution.coef), False)
    if not reached:
        return solution._replace(dependent=dependent, status=Status.STALLED)
    return solution._replace(coef=data.uncentre(centred), dependent=dependent)
