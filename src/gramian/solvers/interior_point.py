"""The Frisch-Newton method for quantile regression, with Mehrotra's corrector.

It minimises Σ mass·pinball(target - row·coef) - pull·coef. An L1 term or a bound is one more row,
which holds a single coefficient. Each row has a dual value in (0, 1): at the optimum that is 1 if
its residual is positive and 0 if negative.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats, Indices, zeros
from gramian.data import statistics
from gramian.data.source import InMemory
from gramian.penalty import Penalty
from gramian.runtime.compiler import inlined_loop, kernel
from gramian.runtime.threads import stop_if_abandoned
from gramian.solvers.roots import solve_upper, stable_root

_INSIDE = 0.99995


class Result(NamedTuple):
    #: For shifted columns.
    coef: Floats
    #: Minus the slope of each data row's weighted loss.
    duals: Floats
    #: In the units of the summed loss.
    gap: float
    iterations: int
    solver: str = "interior-point"


class LeftOut(NamedTuple):
    """Rows whose side of the fit is taken as known, so that their loss is linear."""

    pull: Floats
    #: Of all rows, those that are left in too.
    total_weight: float
    #: The fit that told their sides.
    coef: Floats


class _Iterate(NamedTuple):
    """For each row, all positive. At the optimum, above - below is the residual."""

    dual: Floats
    #: 1 - dual, kept apart for its digits.
    slack: Floats
    above: Floats
    below: Floats


class _Rows:
    """The data's rows, followed by those for the penalty, which weigh as much as a mean row."""

    def __init__(
        self, data: InMemory, quantile: float, penalty: Penalty, total_weight: float
    ) -> None:
        self.data, rows, mass = data, data.whole, data.total_weight / data.n_rows
        squares = rows.X.squares(rows.weights) if penalty.bounded else np.ones(data.width)
        # A bound alone would push the coefficient of an empty column away without limit.
        l1 = np.where(squares + penalty.free > 0, penalty.l1, 1.0)
        kinds = [l1 > 0, penalty.lower > -np.inf, penalty.upper < np.inf]

        def extend(for_data: Floats, *for_kinds: Floats | float) -> Floats:
            pairs = zip(for_kinds, kinds, strict=True)
            return np.concatenate([for_data, *(np.broadcast_to(v, k.shape)[k] for v, k in pairs)])

        # A bound is exact once it costs more than the data and the L1 term could ever gain.
        wall = 4 * (np.sqrt(squares / data.total_weight) + l1)
        self.columns: Indices = np.concatenate([np.flatnonzero(kind) for kind in kinds])
        self.extended = len(self.columns) > 0
        self.lengths = extend(rows.y[:0], 2 * l1, wall, wall) * total_weight / mass
        self.kinks = extend(rows.y[:0], 0.0, penalty.lower, penalty.upper)
        self.targets = np.append(rows.shifted_targets(np.zeros(())), self.kinks * self.lengths)
        self.spreads = statistics.spread(data)
        self.masses = extend(rows.weights, mass, mass, mass)
        self.quantiles = extend(np.full(data.n_rows, quantile), 0.5, 1.0, 0.0)

    def matvec(self, coef: Floats) -> Floats:
        fitted = self.data.matvec(coef)
        return np.append(fitted, self.lengths * coef[self.columns]) if self.extended else fitted

    def rmatvec(self, vector: Floats) -> Floats:
        n, total = self.data.n_rows, self.data.rmatvec(vector[: self.data.n_rows])
        return total + self._gather(self.lengths * vector[n:]) if self.extended else total

    def residuals(self, coef: Floats) -> Floats:
        return self.targets - self.matvec(coef)

    def typical(self, values: Floats) -> float:
        """A size that few of the data's rows exceed. Unlike the mean, it ignores outliers."""
        sizes = np.abs(values[: self.data.n_rows : self.data.n_rows // 500 + 1])
        return np.partition(sizes, place := 3 * len(sizes) // 4)[place]

    def factor(self, weights: Floats) -> Floats:
        data = self.data.beside(self.data.y, weights[: self.data.n_rows])
        gram = data.sum(lambda rows: rows.X.gram(rows.weights), data.X.gram_cost, data.width**2)
        statistics.require_finite(gram.diagonal())
        ridge = self._gather(self.lengths**2 * weights[data.n_rows :])
        return stable_root(gram, ridge, partial(statistics.r_factor, data))

    def _gather(self, values: Floats) -> Floats:
        return np.bincount(self.columns, values, self.data.width).astype(np.float64)


def interior_point(
    data: InMemory,
    limit: int,
    quantile: float,
    penalty: Penalty,
    precision: float = 1e-11,
    rest: LeftOut | None = None,
) -> Result:
    """Stop when the gap for a unit of weight is `precision` times a typical row's objective."""
    rows = _Rows(data, quantile, penalty, (rest or data).total_weight)
    pull = np.zeros(data.width) if rest is None else rest.pull
    coef = penalty.clip(_least_squares(rows) if rest is None else rest.coef)
    residuals = rows.residuals(coef)
    now, spread = _start(rows, residuals)
    rounding = 1e-15 * rows.typical(rows.targets) + 1e-22 * spread
    results, unmet = [], 1.0
    for iteration in range(limit + 1):
        stop_if_abandoned()
        gap = _complementarity(rows.masses, now, now, 0.0, 0.0) / data.total_weight
        duals = rows.masses * (rows.quantiles * now.dual - (1 - rows.quantiles) * now.slack)
        typical = rows.typical(residuals) + penalty.value(coef)
        goal = max(precision * typical, rounding)
        must_stop = iteration == limit or not 1e-28 * spread < gap < 1e12 * spread
        # Rounding may spoil the last steps, so certify each of them and keep the best.
        if must_stop or (gap <= 1e3 * goal and unmet <= 1e3 * precision):
            vertex = penalty.clip(_snap(rows, now, coef, max(typical, 1e-3 * spread)))
            certified = _certify(rows, now, vertex, duals, pull, typical)
            results.append(Result(vertex, duals[: data.n_rows], certified, max(iteration, 1)))
            if must_stop or certified <= goal * data.total_weight or gap <= 1e-8 * goal:
                break
        change, dual_length = _step(rows, now, residuals, duals, pull)
        coef, unmet = coef + change, unmet * (1 - dual_length)
        residuals = rows.residuals(coef)
    return min(results, key=lambda result: result.gap)


def _least_squares(rows: _Rows) -> Floats:
    """With the L1 rows as a ridge, and without the bounds."""
    masses = rows.masses * (rows.quantiles % 1 > 0)
    return solve_upper(rows.factor(masses), rows.rmatvec(masses * rows.targets))


def _start(rows: _Rows, residuals: Floats) -> tuple[_Iterate, float]:
    """An iterate well inside its limits, and the mean size of the data's residuals."""
    n, sizes = rows.data.n_rows, np.abs(residuals)
    spread = float(rows.masses[:n] @ sizes[:n]) / rows.data.total_weight
    spread += 1e-3 * rows.typical(rows.targets - rows.data.target_shift)
    spread += 1e-14 * np.abs(rows.targets[:n]).max() + 1e-200
    above, below = (np.maximum(sign * residuals, 0) + spread / 10 for sign in (1, -1))
    dual = np.append(1 - rows.quantiles[:n], (above / (above + below))[n:])
    slack = np.append(rows.quantiles[:n], (below / (above + below))[n:])
    return _Iterate(dual, slack, above, below), spread


def _snap(rows: _Rows, now: _Iterate, coef: Floats, typical: float) -> Floats:
    """A coefficient is at its kink if its own row's residual vanishes, and not its dual."""
    dual, slack, above, below = (values[rows.data.n_rows :] for values in now)
    at_kink = np.maximum(above, below) < np.minimum(dual, slack) * typical
    coef = coef.copy()
    coef[rows.columns[at_kink]] = rows.kinks[at_kink]
    return coef


def _certify(
    rows: _Rows, now: _Iterate, coef: Floats, duals: Floats, pull: Floats, typical: float
) -> float:
    """The duality gap, with an allowance for duals that are not quite feasible."""
    residuals = rows.residuals(coef)
    gap = rows.masses @ (residuals * np.where(residuals > 0, now.slack, -now.dual))
    reach = np.abs(coef) + typical / rows.spreads
    return float(gap + np.abs(rows.rmatvec(duals) + pull) @ reach)


def _step(
    rows: _Rows, now: _Iterate, residuals: Floats, duals: Floats, pull: Floats
) -> tuple[Floats, float]:
    """Predict, correct, and move `now`. Returns the coefficients' change and the duals' length."""
    masses, ease = rows.masses, 1 / (now.below / now.dual + now.above / now.slack)
    upper, rates = rows.factor(masses * ease), _Iterate(*np.empty((4, len(masses))))

    def direction(low: Floats, high: Floats, solves: int) -> tuple[Floats, float, float]:
        change, to_dual = np.zeros(len(pull)), ease * (residuals + low - high)
        for _ in range(solves):
            more = solve_upper(upper, rows.rmatvec(masses * to_dual + duals) + pull)
            change, to_dual = change + more, to_dual - ease * rows.matvec(more)
        return change, *_fill_rates(now, to_dual, low, high, rates)

    _, length, dual_length = direction(zeros(len(masses)), zeros(len(masses)), 1)
    gap = _complementarity(masses, now, rates, 0.0, 0.0)
    left = _complementarity(masses, now, rates, length, dual_length)
    target = (left / gap) ** 3 * gap / (2 * masses.sum())
    change, length, dual_length = direction(
        (target - rates.dual * rates.below) / now.dual,
        (target - rates.slack * rates.above) / now.slack,
        # A weak L1 term leaves the matrix nearly singular. Repeating the solve refines it.
        3 if rows.extended else 1,
    )
    for value, rate, share in zip(now, rates, [dual_length] * 2 + [length] * 2, strict=True):
        value += share * rate
    return length * change, dual_length


@kernel
def _fill_rates(
    now: _Iterate, to_dual: Floats, low: Floats, high: Floats, rates: _Iterate
) -> tuple[float, float]:
    """Returns the longest primal and dual steps, up to 1, that keep `now` positive."""
    for i in range(len(to_dual)):
        rates.dual[i] = to_dual[i]
        rates.below[i] = low[i] - now.below[i] * (1 + to_dual[i] / now.dual[i])
    for i in range(len(to_dual)):
        rates.slack[i] = -to_dual[i]
        rates.above[i] = high[i] - now.above[i] * (1 - to_dual[i] / now.slack[i])
    length = min(_room(now.above, rates.above), _room(now.below, rates.below))
    return length, min(_room(now.dual, rates.dual), _room(now.slack, rates.slack))


@inlined_loop
def _room(values: Floats, rates: Floats) -> float:
    room = 1 / _INSIDE
    for i in range(len(values)):
        if values[i] + room * rates[i] < 0:
            room = -values[i] / rates[i]
    return _INSIDE * room


@kernel
def _complementarity(
    masses: Floats, now: _Iterate, rates: _Iterate, length: float, dual_length: float
) -> float:
    """The duality gap after steps of these lengths."""
    total = 0.0
    for i in range(len(masses)):
        move = dual_length * rates.dual[i]
        below = now.below[i] + length * rates.below[i]
        above = now.above[i] + length * rates.above[i]
        total += masses[i] * ((now.dual[i] + move) * below + (now.slack[i] - move) * above)
    return total
