"""Limited-memory BFGS, for smooth penalties."""

import math
from collections.abc import Callable

import numpy as np

from gramian.arrays import Floats
from gramian.penalty import Penalty
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.solvers.conjugate_gradients import ConjugateGradients
from gramian.solvers.objective import Objective, Point

_PAIRS = 20
_REFRESH_AT = (0, 30, 60)


class Memory:
    """Recent changes in coefficients and gradient, which correct an approximate Hessian."""

    def __init__(self) -> None:
        #: Each pair is divided by the root of its product. The newest is in the first row.
        self.moves = self.responses = np.empty((0, 0))
        self.last: tuple[Floats, Floats] | None = None

    def add(self, coef: Floats, gradient: Floats) -> None:
        if self.last is not None:
            move, response = coef - self.last[0], gradient - self.last[1]
            if (curvature := float(move @ response)) > 0:
                self.moves = _push(self.moves, move / math.sqrt(curvature))
                self.responses = _push(self.responses, response / math.sqrt(curvature))
        self.last = coef, gradient

    def direction(
        self, gradient: Floats, solve: Callable[[Floats], Floats], rescale: bool = False
    ) -> Floats:
        """The quasi-Newton step, by the two-loop recursion around an approximate inverse."""
        if not len(self.moves):
            return solve(-gradient)
        vector, amounts = -gradient, np.empty(len(self.moves))
        _first_loop(self.moves, self.responses, vector, amounts)
        vector = solve(vector)
        if rescale:
            vector /= self.responses[0] @ solve(self.responses[0])
        _second_loop(self.moves, self.responses, vector, amounts)
        return vector


def _push(rows: Floats, row: Floats) -> Floats:
    return np.concatenate([row[None], rows[: _PAIRS - 1].reshape(-1, len(row))])


@kernel
def _first_loop(moves: Floats, responses: Floats, vector: Floats, amounts: Floats) -> None:
    for k in range(len(moves)):
        amounts[k] = _dot(moves[k], vector)
        for j in range(len(vector)):
            vector[j] -= amounts[k] * responses[k, j]


@kernel
def _second_loop(moves: Floats, responses: Floats, vector: Floats, amounts: Floats) -> None:
    for k in range(len(moves) - 1, -1, -1):
        amount = amounts[k] - _dot(responses[k], vector)
        for j in range(len(vector)):
            vector[j] += amount * moves[k, j]


@inlined_loop
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for j in range(len(left)):
        total += left[j] * right[j]
    return total


def lbfgs(
    objective: Objective, point: Point, penalty: Penalty, goal: float, limit: int
) -> tuple[Point, int]:
    """Descend until a step would gain far less than `goal` times the objective.

    That is an estimate: a Newton decrement must certify the result.
    """
    memory = Memory()
    for iteration in range(limit):
        if iteration in _REFRESH_AT:
            model = ConjugateGradients(
                objective.data, objective.loss, point.coef.reshape(objective.shape)
            )
            precondition = model.preconditioner(penalty.l2)
        gradient = point.gradient + penalty.l2 * point.coef
        memory.add(point.coef, gradient)
        change = memory.direction(gradient, precondition, rescale=True)
        scale = objective.scale(point, penalty)
        if -np.dot(gradient, change) <= goal * scale / 25 or scale < 1e-7 * objective.null_loss:
            return point, iteration
        better, _ = objective.search(point, change, penalty)
        if better is None:
            return point, iteration
        point = better
    return point, limit
