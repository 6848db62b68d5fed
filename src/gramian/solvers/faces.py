"""The active set's arithmetic: quick on a Hessian, or on its root with twice the digits."""

from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.penalty import Penalty
from gramian.runtime.compiler import compiled_methods, inlined_loop
from gramian.solvers.triangular import forward, remove, rotate

ROUNDING = 4e-15
_CANCELLING = 1e10


class Face(NamedTuple):
    coef: Floats
    #: The active coefficients in the factor's order, and the sign each must keep.
    members: Indices
    signs: Floats
    upper: Floats
    #: The gradient of the quadratic at `coef`, without any penalty.
    gradient: Floats
    work: Floats
    spare: Floats


@inlined_loop
def pull(face: Face, penalty: Penalty, j: int) -> float:
    """Minus the objective's slope in member j."""
    return -face.gradient[j] - penalty.l1[j] * face.signs[j] - penalty.l2[j] * face.coef[j]


@compiled_methods
class OnHessian(NamedTuple):
    hessian: Floats
    diagonal: Floats
    #: A dependent column's pull is put down to rounding up to this many times the noise.
    excused: float
    #: A column is dependent when the active ones leave this share of its sum of squares.
    dependent: float = 1e-13

    def update_gradient(self, face: Face, origin: Floats, base: Floats) -> None:
        """gradient = base + hessian @ (coef - origin)."""
        for j in range(len(base)):
            face.gradient[j] = base[j]
        for k in range(len(base)):
            _add(face.gradient, face.coef[k] - origin[k], self.hessian[k])

    def rounding(
        self, face: Face, size: int, penalty: Penalty, origin: Floats, loss: float
    ) -> tuple[float, float]:
        """At a face's minimum: a scaled gradient's noise, and the gain that rounding may hide."""
        reach, condition = np.sqrt(2 * abs(loss)), 0.0
        for j in range(len(origin)):
            reach += abs(face.coef[j] - origin[j]) * np.sqrt(self.diagonal[j])
        for place in range(size):
            condition += self.diagonal[face.members[place]] / face.upper[place, place] ** 2
        if reach**2 > _CANCELLING * abs(loss):  # The noise may cover a dependent column's pull.
            condition += 1 / self.dependent
        return ROUNDING * reach, (ROUNDING * reach) ** 2 * condition

    def project(self, face: Face, size: int, l2: Floats, j: int) -> float:
        """Put column j of the factor in `work`. Returns the sum of squares that members leave."""
        for place in range(size):
            face.work[place] = self.hessian[j, face.members[place]]
        forward(face.upper, size, face.work)
        return self.diagonal[j] + l2[j] - _dot(face.work, face.work, size)

    def join(self, face: Face, size: int, j: int) -> None:
        """Prepare for column j to become the last member."""

    def drop(self, face: Face, size: int, place: int) -> None:
        """Update the factor once the member at `place` has left, so that `size` remain."""
        remove(face.upper, size + 1, place)


@compiled_methods
class OnRoot(NamedTuple):
    """The same by Lawson and Hanson's method: rotations keep the members' columns triangular."""

    #: root.T @ root is the Hessian plus diag(l2).
    root: Floats
    l2: Floats
    diagonal: Floats
    excused: float = 10.0
    dependent: float = 1e-26

    def update_gradient(self, face: Face, origin: Floats, base: Floats) -> None:
        for j in range(len(base)):
            face.work[j] = face.coef[j] - origin[j]
            face.gradient[j] = base[j] - self.l2[j] * face.work[j]
        for row in self.root:
            _add(face.gradient, _dot(row, face.work, len(row)), row)

    def rounding(
        self, face: Face, size: int, penalty: Penalty, origin: Floats, loss: float
    ) -> tuple[float, float]:
        """Also moves the gradient to the face's exact minimum.

        Beside huge values, the coefficients' last digits alone change it by more than the penalty.
        """
        for place in range(size):
            face.work[place] = pull(face, penalty, face.members[place])
        forward(face.upper, size, face.work)
        for place in range(size):
            _add(face.gradient, face.work[place], self.root[place])
        return ROUNDING * np.sqrt(2 * abs(loss)), _dot(face.work, face.work, size) / 2

    def project(self, face: Face, size: int, l2: Floats, j: int) -> float:
        for place in range(size):
            face.work[place] = self.root[place, j]
        rest = self.root[size:, j]
        return _dot(rest, rest, len(rest))

    def join(self, face: Face, size: int, j: int) -> None:
        for i in range(size + 1, len(self.root)):
            _eliminate(self.root, size, i, j)
        if self.root[size, j] < 0:
            _add(self.root[size], -2.0, self.root[size])

    def drop(self, face: Face, size: int, place: int) -> None:
        for later in range(place, size):
            _eliminate(self.root, later, later + 1, face.members[later])
            for i in range(later + 1):
                face.upper[i, later] = self.root[i, face.members[later]]


@inlined_loop
def _eliminate(root: Floats, kept: int, cleared: int, j: int) -> None:
    if root[cleared, j] != 0:
        rotate(root[kept], root[cleared], j, 0, root.shape[1])
        root[cleared, j] = 0


@inlined_loop
def _add(out: Floats, factor: float, vector: Floats) -> None:
    if factor != 0:
        for i in range(len(out)):
            out[i] += factor * vector[i]


@inlined_loop
def _dot(left: Floats, right: Floats, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += left[i] * right[i]
    return total
