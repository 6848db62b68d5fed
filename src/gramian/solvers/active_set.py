"""An exact minimiser of a quadratic plus L1, L2 and bounds, on an explicit Hessian.

Active coefficients lie between two kinks (a bound, or zero), where the objective is quadratic and
one Cholesky solve minimises it. A coefficient that reaches a kink leaves; one that would lower
the objective joins. The factor is updated, not rebuilt, and is kept from one call to the next.
"""

from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.penalty import Penalty, penalty_change
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.solvers.gap import duality_gap
from gramian.solvers.objective import Point, Step
from gramian.solvers.roots import upper_root
from gramian.solvers.triangular import backward, forward, remove

# A column is dependent when the active ones leave this share of its sum of squares.
_DEPENDENT = 1e-13
_ROUNDING = 4e-15
_ROUNDS_AT_ONCE = 20


class _Face(NamedTuple):
    coef: Floats
    #: The active coefficients in the factor's order, and the sign each must keep.
    members: Indices
    signs: Floats
    upper: Floats
    #: The gradient of the quadratic at `coef`, without any penalty.
    gradient: Floats
    work: Floats
    spare: Floats


class ActiveSet:
    def __init__(self, hessian: Floats, most_rounds: int | None = None) -> None:
        self.hessian = np.ascontiguousarray(hessian)
        self.diagonal = hessian.diagonal().copy()
        self.most_rounds = most_rounds or 1000 + 10 * len(hessian)
        #: The quadratic's gradient at the last minimum.
        self.gradient = np.empty(len(hessian))
        self._face: _Face | None = None
        self._l2 = np.zeros(0)
        self._size = 0

    def step(self, point: Point, penalty: Penalty) -> Step:
        """Minimise the quadratic with this gradient at `point`, starting from the last minimum."""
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
                self.hessian, self.diagonal, face, self._size, penalty, *point, allowed
            )
            rounds += used
        return Step(face.coef - point.coef, gain, remainder, max(rounds, 1))

    def restart(self, coef: Floats, penalty: Penalty) -> None:
        """Begin at `coef`, with its free coefficients active if they are independent."""
        width = len(coef)
        inside = (coef != 0) & (penalty.lower < coef) & (coef < penalty.upper) & (self.diagonal > 0)
        members = np.flatnonzero(inside)
        root = upper_root(self.hessian.take(members, 0).take(members, 1), penalty.l2[members])
        if root is None or (root.diagonal() ** 2 < _DEPENDENT * self.diagonal[members]).any():
            members, root = members[:0], np.zeros((0, 0))
        upper = np.empty((width, width)) if self._face is None else self._face.upper
        places, scratch = np.zeros(width, np.intp), np.empty((2, width))
        self._face = _Face(coef.copy(), places, np.sign(coef), upper, self.gradient, *scratch)
        self._size, self._l2 = len(members), penalty.l2
        self._face.members[: self._size], upper[: self._size, : self._size] = members, root


@kernel
def _minimise(
    hessian: Floats,
    diagonal: Floats,
    face: _Face,
    size: int,
    penalty: Penalty,
    origin: Floats,
    loss: float,
    base: Floats,
    allowed: int,
) -> tuple[int, int, bool, float, float]:
    """Returns the new size, the rounds used, whether more are needed, the gain and the gap."""
    rounds, changes, unreachable = 0, 1, 0.0
    _update_gradient(hessian, face.coef, origin, base, face.gradient)
    while changes:
        size = _descend(face, size, penalty)
        reach = _update_gradient(hessian, face.coef, origin, base, face.gradient)
        if rounds == allowed:
            break
        noise = _ROUNDING * (reach + np.sqrt(2 * abs(loss)))
        size, changes, unreachable = _grow(hessian, face, size, penalty, noise)
        rounds += changes > 0
    fall = rise = 0.0
    for j in range(len(origin)):
        fall -= 0.5 * (base[j] + face.gradient[j]) * (face.coef[j] - origin[j])
        rise += penalty_change(penalty.l1[j], penalty.l2[j], origin[j], face.coef[j])
    gap = duality_gap(face.coef, face.gradient, diagonal, penalty, max(loss - fall, 0.0))
    return size, rounds, changes > 0, max(fall - rise, 0.0), gap + unreachable


@inlined_loop
def _update_gradient(
    hessian: Floats, coef: Floats, origin: Floats, base: Floats, out: Floats
) -> float:
    """out = base + hessian @ (coef - origin). Returns the size of the terms, in scaled units."""
    reach = 0.0
    for j in range(len(coef)):
        out[j] = base[j]
    for k in range(len(coef)):
        move = coef[k] - origin[k]
        if move != 0:
            reach += abs(move) * np.sqrt(hessian[k, k])
            for j in range(len(coef)):
                out[j] += move * hessian[k, j]
    return reach


@inlined_loop
def _kink(face: _Face, penalty: Penalty, j: int, direction: float) -> float:
    """Where coefficient j must stop when it moves in this direction."""
    crossing = penalty.l1[j] > 0 and face.signs[j] * direction < 0
    if direction > 0:
        return min(penalty.upper[j], 0.0) if crossing else penalty.upper[j]
    return max(penalty.lower[j], 0.0) if crossing else penalty.lower[j]


@inlined_loop
def _room(face: _Face, size: int, penalty: Penalty, length: float) -> tuple[float, int]:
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
def _advance(face: _Face, size: int, penalty: Penalty, length: float, blocker: int) -> None:
    for place in range(size):
        j, direction = face.members[place], face.work[place]
        moved = face.coef[j] + length * direction
        face.coef[j] = _kink(face, penalty, j, direction) if place == blocker else moved


@inlined_loop
def _leave(face: _Face, size: int, place: int) -> int:
    remove(face.upper, size, place)
    for later in range(place, size - 1):
        face.members[later] = face.members[later + 1]
    return size - 1


@inlined_loop
def _descend(face: _Face, size: int, penalty: Penalty) -> int:
    """Minimise over the members, dropping each that meets a kink. Returns how many remain."""
    pull = face.spare
    for place in range(size):
        j = face.members[place]
        pull[j] = -face.gradient[j] - penalty.l1[j] * face.signs[j] - penalty.l2[j] * face.coef[j]
    share = 1.0
    while True:
        for place in range(size):
            face.work[place] = share * pull[face.members[place]]
        forward(face.upper, size, face.work)
        backward(face.upper, size, face.work)
        length, blocker = _room(face, size, penalty, 1.0)
        _advance(face, size, penalty, length, blocker)
        if blocker < 0:
            return size
        share *= 1 - length
        size = _leave(face, size, blocker)


@inlined_loop
def _descent(face: _Face, penalty: Penalty, j: int) -> float:
    """The rate at which the objective falls as coefficient j moves, signed by the direction."""
    coef, l1 = face.coef[j], penalty.l1[j]
    slope = face.gradient[j] + penalty.l2[j] * coef
    up, down = -slope - (l1 if coef >= 0 else -l1), slope - (l1 if coef <= 0 else -l1)
    if up > 0 and coef < penalty.upper[j]:
        return up
    return -down if down > 0 and coef > penalty.lower[j] else 0.0


@inlined_loop
def _project(hessian: Floats, face: _Face, size: int, j: int) -> float:
    """Put column j of the factor in `work`. Returns the sum of squares that members explain."""
    for place in range(size):
        face.work[place] = hessian[j, face.members[place]]
    forward(face.upper, size, face.work)
    explained = 0.0
    for place in range(size):
        explained += face.work[place] ** 2
    return explained


@inlined_loop
def _grow(
    hessian: Floats, face: _Face, size: int, penalty: Penalty, noise: float
) -> tuple[int, int, float]:
    """Let the coefficients with the steepest descent join.

    Returns the new size, how many changes were made, and the gain that dependence may have put out
    of reach.
    """
    scores = face.spare
    for j in range(len(scores)):
        rate, length = abs(_descent(face, penalty, j)), np.sqrt(hessian[j, j] + penalty.l2[j])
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
        rate, diagonal = _descent(face, penalty, j), hessian[j, j] + penalty.l2[j]
        face.signs[j] = np.sign(face.coef[j] if face.coef[j] != 0 else rate)
        pivot = diagonal - _project(hessian, face, size, j)
        if pivot > _DEPENDENT * diagonal:
            for place in range(size):
                face.upper[place, size] = face.work[place]
            face.upper[size, size], face.members[size] = np.sqrt(pivot), j
            size, joined = size + 1, joined + 1
        elif joined:
            break
        else:
            blocker = _trade(face, size, penalty, j, rate / (_DEPENDENT * diagonal))
            if blocker >= 0:
                return (_leave(face, size, blocker) if blocker < size else size), 1, 0.0
            # A pull well clear of rounding means near dependence, whose gain could be anything.
            unreachable += score**2 / (_ROUNDING if score < 100 * noise else _ROUNDING**2)
    return size, joined, unreachable


@inlined_loop
def _trade(face: _Face, size: int, penalty: Penalty, j: int, furthest: float) -> int:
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
