"""A quadratic model minimised one coefficient at a time, by soft-thresholding.

Anderson extrapolation (Bertrand and Massias, 2021) speeds up the slow final phase.
"""

from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices, reciprocal
from gramian.data.source import Source
from gramian.losses import Loss, Squared
from gramian.penalty import Penalty, penalty_change, proximal
from gramian.runtime.compiler import compiled_methods, kernel
from gramian.runtime.threads import stop_if_abandoned
from gramian.solvers.gap import duality_gap
from gramian.solvers.objective import Point, Step
from gramian.solvers.row_curvatures import RowCurvatures

_HISTORY = 5
# From a gap of up to this many times the goal, three sweeps are often enough.
_NEAR = 1000


@compiled_methods
class CentredColumns(NamedTuple):
    """Tracks Hessian @ change.

    `values`, and each row's change of eta in `state`, are scaled by the root of its curvature, so
    that a sweep visits only one array by row. `state[-1]` is the change in the slopes' sum.
    """

    starts: Array
    rows: Array
    values: Floats
    means: Floats
    sums: Floats
    state: Floats

    def product(self, j: int) -> float:
        even = odd = 0.0
        position, stop = self.starts[j], self.starts[j + 1]
        while position + np.uintp(1) < stop:
            following = position + np.uintp(1)
            even += self.values[position] * self.state[self.rows[position]]
            odd += self.values[following] * self.state[self.rows[following]]
            position += np.uintp(2)
        if position < stop:
            even += self.values[position] * self.state[self.rows[position]]
        return even + odd - self.means[j] * self.state[-1]

    def move(self, j: int, change: float) -> None:
        for position in range(self.starts[j], self.starts[j + 1]):
            self.state[self.rows[position]] += change * self.values[position]
        self.state[-1] += change * self.sums[j]


@compiled_methods
class ClassColumns(NamedTuple):
    """The same for softmax. `state[k]` is curvature times change in eta; `state[-1]` the sum."""

    starts: Array
    rows: Array
    values: Floats
    curvatures: Floats
    probabilities: Floats
    state: Floats

    def product(self, coordinate: int) -> float:
        j, k = divmod(coordinate, len(self.curvatures))
        own, shares, sums = self.state[k], self.probabilities[k], self.state[-1]
        total = 0.0
        for position in range(self.starts[j], self.starts[j + 1]):
            i = self.rows[position]
            total += self.values[position] * (own[i] - shares[i] * sums[i])
        return total

    def move(self, coordinate: int, change: float) -> None:
        j, k = divmod(coordinate, len(self.curvatures))
        own, curvatures, sums = self.state[k], self.curvatures[k], self.state[-1]
        for position in range(self.starts[j], self.starts[j + 1]):
            i = self.rows[position]
            moved = change * self.values[position] * curvatures[i]
            own[i] += moved
            sums[i] += moved


class CoordinateDescent(RowCurvatures):
    def __init__(self, data: Source, loss: Loss, coef: Floats, limit: int | None = None) -> None:
        super().__init__(data, loss, coef)
        self.limit = limit or (100_000 if type(loss) is Squared else 5000)
        starts, rows, values = self.data.X.by_column
        self.columns: Any
        if loss.shape:
            self.moments = self.moments._replace(means=np.zeros(coef.shape), squares=self.sums[1])
            by_class = np.ascontiguousarray(self.curvatures.T)
            shares = by_class * reciprocal(by_class.sum(axis=0))
            state: Floats = np.zeros((len(by_class) + 1, data.n_rows))
            self.columns = ClassColumns(starts, rows, values, by_class, shares, state)
        else:
            scaled, state = np.empty(len(values)), np.zeros(data.n_rows + 1)
            _scale(rows, values, np.sqrt(self.curvatures), scaled)
            means = self.moments.means
            self.columns = CentredColumns(starts, rows, scaled, means, self.sums[0], state)
        self.diagonal = self.moments.squares.reshape(-1).copy()
        # Centred columns leave a single intercept a problem of its own.
        self.first = 0 if loss.shape else 1
        self.diagonal[: self.first] = 0

    def step(self, point: Point, penalty: Penalty, goal: float, exact: bool = False) -> Step:
        base = self.centre_gradient(point.gradient, np.where(self.diagonal > 0, 1.0, 0.0))
        coef, gradient = point.coef.copy(), base.copy()
        everything = np.arange(self.first, len(coef))
        self.columns.state[:] = 0
        gain, sweeps, rough, objective = 0.0, 0, False, point.loss + penalty.value(coef)
        trusted = self.diagonal_to_trust(penalty.l2 + penalty.l1**2 / (objective or 1.0))
        while True:
            remainder = duality_gap(coef, gradient, trusted, penalty, point.loss)
            if (remainder <= goal and sweeps) or sweeps >= self.limit or rough:
                break
            stop_if_abandoned()
            moving = everything[((coef != 0) | (np.abs(gradient) > penalty.l1))[self.first :]]
            confirming = not sweeps and remainder < _NEAR * goal
            count = min(3 if confirming else _HISTORY, self.limit - sweeps)
            gains = self._sweeps(count, moving, coef, base, penalty)
            gain, sweeps = gain + sum(gains), sweeps + count
            _gradient(self.columns, everything, base, gradient)
            forcing = min(0.01, max(gain / point.loss, 1e-5)) if point.loss > 0 else 0.0
            rough = not exact and gain > goal and gains[-1] <= gain * forcing
            # The last of these is a perfect fit, as far as this start can tell.
            rough = rough or gains[0] == 0 or (exact and gain > (1 - 1e-13) * objective)
            self.data.meter.values += self.data.size * (1 + count * len(moving) / len(coef))
        change = coef - point.coef
        if self.first and self.moments.total > 0:
            change[0] = -point.gradient[0] / self.moments.total
            gain -= 0.5 * point.gradient[0] * change[0]
        return Step(self.uncentre_change(change), gain, remainder, sweeps)

    def _sweeps(
        self, count: int, moving: Indices, coef: Floats, base: Floats, penalty: Penalty
    ) -> list[float]:
        """Sweep, extrapolate from those sweeps, and return what each gained."""
        state = self.columns.state
        coefs, states = np.empty((count + 1, len(moving))), np.empty((count, state.size))
        coefs[0], gains = coef[moving], []
        for k in range(count):
            gains.append(_sweep(self.columns, moving, coef, base, self.diagonal, penalty))
            coefs[k + 1], states[k] = coef[moving], state.reshape(-1)
        mixture = _anderson(np.diff(coefs, axis=0) * np.sqrt(self.diagonal[moving]))
        if mixture is not None:
            far, far_state = mixture @ coefs[1:], mixture @ states
            gains[-1] += self._jump(moving, coef, base, penalty, far, far_state)
        return gains

    def _jump(
        self,
        moving: Indices,
        coef: Floats,
        base: Floats,
        penalty: Penalty,
        far: Floats,
        far_state: Floats,
    ) -> float:
        """Move to an extrapolated point if that is better. Returns the gain."""
        state, near, trial = self.columns.state, coef[moving], coef.copy()
        near_state, midway = state.copy(), np.empty(len(coef))
        state[:] = far_state.reshape(state.shape)
        # Do not extrapolate through a kink.
        trial[moving] = np.where((far * near > 0) | (penalty.l1[moving] == 0), far, 0.0)
        trial = penalty.clip(trial)
        _move(self.columns, moving, trial[moving] - far)
        # A quadratic rises along a line by its slope halfway.
        _gradient(self.columns._replace(state=(state + near_state) / 2), moving, base, midway)
        rise = midway[moving] @ (trial[moving] - near) + penalty.rise(coef, trial)
        if rise < 0:
            coef[:] = trial
            return -float(rise)
        state[:] = near_state
        return 0.0


def _anderson(differences: Floats) -> Floats | None:
    """The weights, summing to 1, whose mixture of these differences is shortest."""
    products = differences @ differences.T
    if len(products) < 2 or not products[-1, -1] > 0:
        return None
    products += 1e-14 * products.trace() * np.eye(len(products))
    weights = np.linalg.solve(products / products.trace(), np.ones(len(products)))
    return weights / weights.sum()


@kernel
def _scale(rows: Array, values: Floats, factors: Floats, out: Floats) -> None:
    for position in range(len(out)):
        out[position] = values[position] * factors[rows[position]]


@kernel
def _sweep(
    columns: Any, moving: Indices, coef: Floats, base: Floats, diagonal: Floats, penalty: Penalty
) -> float:
    gain = 0.0
    for j in moving:
        slope = base[j] + columns.product(j) if diagonal[j] > 0 else 0.0
        best = proximal(penalty, j, diagonal[j] * coef[j] - slope, diagonal[j])
        change = best - coef[j]
        if change != 0:
            columns.move(j, change)
            gain -= change * (slope + 0.5 * diagonal[j] * change)
            gain -= penalty_change(penalty.l1[j], penalty.l2[j], coef[j], best)
            coef[j] = best
    return gain


@kernel
def _gradient(columns: Any, which: Indices, base: Floats, out: Floats) -> None:
    for j in which:
        out[j] = base[j] + columns.product(j)


@kernel
def _move(columns: Any, which: Indices, changes: Floats) -> None:
    for place, j in enumerate(which):
        if changes[place] != 0:
            columns.move(j, changes[place])
