"""An exact minimiser of a quadratic plus L1, L2 and bounds, on an explicit Hessian.

Active coefficients lie between two kinks (a bound, or zero), where the objective is quadratic and
one Cholesky solve minimises it. A coefficient that reaches a kink leaves; one that would lower
the objective joins. The factor is updated, not rebuilt, and is kept from one call to the next.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gramian.arrays import Floats
from gramian.penalty import Penalty, penalty_change
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.solvers.faces import ROUNDING, Face, OnHessian, OnRoot, pull
from gramian.solvers.gap import duality_gap
from gramian.solvers.objective import Point, Step
from gramian.solvers.problem import PERFECT_FIT, TOLERANCE
from gramian.solvers.roots import root_by_qr, upper_root
from gramian.solvers.triangular import backward, forward

_ROUNDS_AT_ONCE = 20


class ActiveSet:
    """`by_rows` gives the Hessian's R from a QR decomposition, in case rounding calls for it."""

    def __init__(
        self,
        hessian: Floats,
        by_rows: Callable[[], Floats] | None = None,
        most_rounds: int | None = None,
    ) -> None:
        excused = 100.0 if by_rows is None else 1.0
        self._plain = OnHessian(np.ascontiguousarray(hessian), hessian.diagonal().copy(), excused)
        self._matrix: OnHessian | OnRoot = self._plain
        self._root: Floats | None = None
        self._by_rows, self._limited = by_rows, most_rounds is not None
        self.most_rounds = most_rounds or 1000 + 10 * len(hessian)
        #: The quadratic's gradient at the last minimum.
        self.gradient = np.empty(len(hessian))
        self._face: Face | None = None
        self._l2 = np.zeros(0)
        self._size = 0

    def step(self, point: Point, penalty: Penalty, tol: float = TOLERANCE) -> Step:
        """Minimise the quadratic with this gradient at `point`, starting from the last minimum."""
        step = self._step(point, penalty)
        if self._by_rows is None or (self._limited and step.iterations >= self.most_rounds):
            return step
        objective = point.loss + penalty.value(point.coef) - step.gain
        if step.remainder <= tol * (max(objective, 0) + PERFECT_FIT * point.loss):
            return step
        self._root, self._by_rows, self._face = self._by_rows(), None, None
        return self._step(point, penalty)

    def _step(self, point: Point, penalty: Penalty) -> Step:
        if self._face is None:
            self.restart(penalty.clip(point.coef), penalty)
        elif penalty.l2 is not self._l2 and penalty.l2.tobytes() != self._l2.tobytes():
            self.restart(self._face.coef, penalty)
        face, rounds, changed = self._face, 0, True
        assert face is not None
        while changed and rounds < self.most_rounds:
            # A few rounds at a time, so that Ctrl-C is heard.
            allowed = min(_ROUNDS_AT_ONCE, self.most_rounds - rounds)
            self._size, used, changed, gain, remainder = _minimise(
                self._matrix, face, self._size, penalty, *point, allowed
            )
            rounds += used
        return Step(face.coef - point.coef, gain, remainder, max(rounds, 1))

    def restart(self, coef: Floats, penalty: Penalty) -> None:
        """Begin at `coef`, with its free coefficients active if they are independent."""
        (hessian, diagonal, _, dependent), width = self._plain, len(coef)
        inside = (coef != 0) & (penalty.lower < coef) & (coef < penalty.upper) & (diagonal > 0)
        members, root = np.flatnonzero(inside), None
        if self._root is None:
            root = upper_root(hessian.take(members, 0).take(members, 1), penalty.l2[members])
        else:
            self._matrix = OnRoot(root_by_qr(self._root, penalty.l2), penalty.l2, diagonal)
        if root is None or (root.diagonal() ** 2 < dependent * diagonal[members]).any():
            members, root = members[:0], np.zeros((0, 0))
        upper = np.empty((width, width)) if self._face is None else self._face.upper
        places, scratch = np.zeros(width, np.intp), np.empty((2, width))
        self._face = Face(coef.copy(), places, np.sign(coef), upper, self.gradient, *scratch)
        self._size, self._l2 = len(members), penalty.l2
        self._face.members[: self._size], upper[: self._size, : self._size] = members, root


@kernel
def _minimise(
    matrix: Any,
    face: Face,
    size: int,
    penalty: Penalty,
    origin: Floats,
    loss: float,
    base: Floats,
    allowed: int,
) -> tuple[int, int, bool, float, float]:
    """Returns the new size, the rounds used, whether more are needed, the gain and the gap."""
    rounds, changes, hidden, unreachable = 0, 1, 0.0, 0.0
    matrix.update_gradient(face, origin, base)
    while changes:
        size = _descend(matrix, face, size, penalty)
        matrix.update_gradient(face, origin, base)
        noise, hidden = matrix.rounding(face, size, penalty, origin, loss)
        if rounds == allowed:
            break
        size, changes, unreachable = _grow(matrix, face, size, penalty, noise)
        rounds += changes > 0
    fall = rise = 0.0
    for j in range(len(origin)):
        fall -= 0.5 * (base[j] + face.gradient[j]) * (face.coef[j] - origin[j])
        rise += penalty_change(penalty.l1[j], penalty.l2[j], origin[j], face.coef[j])
    gap = duality_gap(face.coef, face.gradient, matrix.diagonal, penalty, max(loss - fall, 0.0))
    return size, rounds, changes > 0, max(fall - rise, 0.0), gap + hidden + unreachable


@inlined_loop
def _kink(face: Face, penalty: Penalty, j: int, direction: float) -> float:
    """Where coefficient j must stop when it moves in this direction."""
    crossing = penalty.l1[j] > 0 and face.signs[j] * direction < 0
    if direction > 0:
        return min(penalty.upper[j], 0.0) if crossing else penalty.upper[j]
    return max(penalty.lower[j], 0.0) if crossing else penalty.lower[j]


@inlined_loop
def _room(face: Face, size: int, penalty: Penalty, length: float) -> tuple[float, int]:
    """How far, up to `length`, members can move along `work`, and who then meets a kink, or -1."""
    blocker = -1
    for place in range(size):
        j, direction = face.members[place], face.work[place]
        if direction != 0:
            room = max((_kink(face, penalty, j, direction) - face.coef[j]) / direction, 0.0)
            if room < length:
                length, blocker = room, place
    return length, blocker


@inlined_loop
def _advance(face: Face, size: int, penalty: Penalty, length: float, blocker: int) -> None:
    for place in range(size):
        j, direction = face.members[place], face.work[place]
        moved = face.coef[j] + length * direction
        face.coef[j] = _kink(face, penalty, j, direction) if place == blocker else moved


@inlined_loop
def _leave(matrix: Any, face: Face, size: int, place: int) -> int:
    for later in range(place, size - 1):
        face.members[later] = face.members[later + 1]
    matrix.drop(face, size - 1, place)
    return size - 1


@inlined_loop
def _descend(matrix: Any, face: Face, size: int, penalty: Penalty) -> int:
    """Minimise over the members, dropping each that meets a kink. Returns how many remain."""
    pulls = face.spare
    for place in range(size):
        pulls[face.members[place]] = pull(face, penalty, face.members[place])
    share = 1.0
    while True:
        for place in range(size):
            face.work[place] = share * pulls[face.members[place]]
        forward(face.upper, size, face.work)
        backward(face.upper, size, face.work)
        length, blocker = _room(face, size, penalty, 1.0)
        _advance(face, size, penalty, length, blocker)
        if blocker < 0:
            return size
        share *= 1 - length
        size = _leave(matrix, face, size, blocker)


@inlined_loop
def _descent(face: Face, penalty: Penalty, j: int) -> float:
    """The rate at which the objective falls as coefficient j moves, signed by the direction."""
    coef, l1 = face.coef[j], penalty.l1[j]
    slope = face.gradient[j] + penalty.l2[j] * coef
    up, down = -slope - (l1 if coef >= 0 else -l1), slope - (l1 if coef <= 0 else -l1)
    if up > 0 and coef < penalty.upper[j]:
        return up
    return -down if down > 0 and coef > penalty.lower[j] else 0.0


@inlined_loop
def _grow(
    matrix: Any, face: Face, size: int, penalty: Penalty, noise: float
) -> tuple[int, int, float]:
    """Let the coefficients with the steepest descent join.

    Returns the new size, how many changes were made, and the gain that dependence may have put out
    of reach.
    """
    scores = face.spare
    for j in range(len(scores)):
        rate, length = abs(_descent(face, penalty, j)), np.sqrt(matrix.diagonal[j] + penalty.l2[j])
        scores[j] = 0
        if length == 0:
            face.coef[j] = min(max(0.0, penalty.lower[j]), penalty.upper[j])
        elif rate > noise * length + 1e-12 * penalty.l1[j]:
            scores[j] = rate / length
    for place in range(size):
        scores[face.members[place]] = 0
    joined, unreachable = 0, 0.0
    while joined < 4 + size // 6:
        j = 0
        for other in range(len(scores)):
            j = other if scores[other] > scores[j] else j
        if scores[j] == 0:
            break
        score, scores[j] = scores[j], 0
        rate, diagonal = _descent(face, penalty, j), matrix.diagonal[j] + penalty.l2[j]
        face.signs[j] = np.sign(face.coef[j] if face.coef[j] != 0 else rate)
        pivot = matrix.project(face, size, penalty.l2, j)
        if pivot > matrix.dependent * diagonal:
            matrix.join(face, size, j)
            for place in range(size):
                face.upper[place, size] = face.work[place]
            face.upper[size, size], face.members[size] = np.sqrt(pivot), j
            size, joined = size + 1, joined + 1
        elif joined:
            break
        else:
            blocker = _trade(face, size, penalty, j, rate / (matrix.dependent * diagonal))
            if blocker >= 0:
                return (_leave(matrix, face, size, blocker) if blocker < size else size), 1, 0.0
            # A pull well clear of rounding means near dependence, whose gain could be anything.
            unreachable += score**2 / (ROUNDING if score < matrix.excused * noise else ROUNDING**2)
    return size, joined, unreachable


@inlined_loop
def _trade(face: Face, size: int, penalty: Penalty, j: int, furthest: float) -> int:
    """Move a dependent coefficient against the members, keeping the fit, until one meets a kink.

    Returns that one's place (`size` for j itself), or -1 after no move if none is near enough.
    """
    backward(face.upper, size, face.work)
    direction = np.sign(furthest)
    for place in range(size):
        face.work[place] *= -direction
    face.members[size], face.work[size] = j, direction
    length, blocker = _room(face, size + 1, penalty, abs(furthest))
    if blocker >= 0:
        _advance(face, size + 1, penalty, length, blocker)
    return blocker
