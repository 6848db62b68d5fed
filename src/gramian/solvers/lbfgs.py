"""Limited-memory BFGS, for smooth penalties."""

from collections import deque
from collections.abc import Callable

import numpy as np

from gramian.arrays import Floats
from gramian.penalty import Penalty
from gramian.solvers.conjugate_gradients import ConjugateGradients
from gramian.solvers.objective import Objective, Point

_PAIRS = 20
_REFRESH_AT = (0, 15, 50)


class Memory:
    """Recent changes in coefficients and gradient, which correct an approximate Hessian."""

    def __init__(self) -> None:
        self.pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_PAIRS)
        self.last: tuple[Floats, Floats] | None = None

    def add(self, coef: Floats, gradient: Floats) -> None:
        if self.last is not None:
            move, response = coef - self.last[0], gradient - self.last[1]
            if (curvature := float(move @ response)) > 0:
                self.pairs.append((move, response, curvature))
        self.last = coef, gradient

    def direction(
        self, gradient: Floats, solve: Callable[[Floats], Floats], rescale: bool = False
    ) -> Floats:
        """The quasi-Newton step, by the two-loop recursion around an approximate inverse."""
        vector, amounts = -gradient, []
        for move, response, curvature in reversed(self.pairs):
            amounts.append(move @ vector / curvature)
            vector -= amounts[-1] * response
        vector = solve(vector)
        if rescale and self.pairs:
            _, response, curvature = self.pairs[-1]
            vector *= curvature / (response @ solve(response))
        for (move, response, curvature), amount in zip(self.pairs, reversed(amounts), strict=True):
            vector += (amount - response @ vector / curvature) * move
        return vector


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
        if -np.dot(gradient, change) <= goal * scale / 100 or scale < 1e-7 * objective.null_loss:
            return point, iteration
        better, _ = objective.search(point, change, penalty)
        if better is None:
            return point, iteration
        point = better
    return point, limit
