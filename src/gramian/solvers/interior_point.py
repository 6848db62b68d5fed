"""The Frisch-Newton method for quantile regression, with Mehrotra's corrector.

It minimises Σ mass·pinball(target - row·coef) - pull·coef. An L1 term or a bound is one more row,
which holds a single coefficient. Each row has a dual value in (0, 1): at the optimum that is 1 if
its residual is positive and 0 if negative.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.data import statistics
from gramian.data.source import InMemory
from gramian.penalty import Penalty
from gramian.runtime.threads import stop_if_abandoned
from gramian.solvers.factor import solve_upper, stable_root

_INSIDE = 0.99995


class Result(NamedTuple):
    #: For shifted columns.
    coef: Floats
    #: Minus the slope of each data row's weighted loss.
    duals: Floats
    #: In the units of the summed loss.
    gap: float
    iterations: int


class _Rows:
    """The data's rows, followed by those for the penalty. All are in the units of y."""

    def __init__(
        self, data: InMemory, quantile: float, penalty: Penalty, total_weight: float
    ) -> None:
        self.data, rows = data, data.whole
        spread = np.ones(data.width) if penalty.smooth else statistics.spread(data)
        kinds = [penalty.l1 > 0, penalty.lower > -np.inf, penalty.upper < np.inf]
        self.columns: Indices = np.concatenate([np.flatnonzero(kind) for kind in kinds])
        self.lengths = spread[self.columns]

        def extend(for_data: Floats, *for_kinds: Floats | float) -> Floats:
            parts = [
                np.broadcast_to(v, kind.shape)[kind]
                for v, kind in zip(for_kinds, kinds, strict=True)
            ]
            return np.concatenate([for_data, *parts])

        # A bound is exact once it costs more than the data and the L1 term could ever gain.
        sizes = (
            np.sqrt(rows.X.squares(rows.weights) / data.total_weight) if not penalty.smooth else 0
        )
        l1, wall = (
            2 * total_weight * penalty.l1 / spread,
            10 * total_weight * (sizes + penalty.l1) / spread + total_weight,
        )
        self.kinks = extend(rows.y[:0], 0.0, penalty.lower, penalty.upper)
        self.targets = np.append(rows.shifted_targets(np.zeros(())), self.kinks * self.lengths)
        self.masses = extend(rows.weights, l1, wall, wall)
        self.quantiles = extend(np.full(data.n_rows, quantile), 0.5, 1.0, 0.0)

    def matvec(self, coef: Floats) -> Floats:
        return np.append(
            self.data.collect(lambda rows: rows.X.matvec(coef)), self.lengths * coef[self.columns]
        )

    def rmatvec(self, vector: Floats) -> Floats:
        return self.data.rmatvec(vector[: self.data.n_rows]) + self._gather(
            self.lengths * vector[self.data.n_rows :]
        )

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
    quantile: float,
    penalty: Penalty,
    precision: float,
    limit: int,
    pull: Floats | None = None,
    total_weight: float | None = None,
    start: Floats | None = None,
) -> Result:
    """Stop when the gap for a unit of weight is `precision` times the typical residual."""
    rows, n = _Rows(data, quantile, penalty, total_weight or data.total_weight), data.n_rows
    masses, pull = rows.masses, np.zeros(data.width) if pull is None else pull
    coef = (
        solve_upper(rows.factor(masses), rows.rmatvec(masses * rows.targets))
        if start is None
        else start.copy()
    )
    residuals = rows.targets - rows.matvec(coef)
    spread = (
        masses[:n] @ np.abs(residuals[:n]) / data.total_weight
        + 1e-14 * np.abs(rows.targets).max()
        + 1e-200
    )
    above, below = np.maximum(residuals, 0) + spread, np.maximum(-residuals, 0) + spread
    dual = np.append(1 - rows.quantiles[:n], np.full(len(masses) - n, 0.5))
    slack, unmet = 1 - dual, 1.0
    for iteration in range(limit + 1):
        stop_if_abandoned()
        gap = masses @ (dual * below + slack * above)
        duals = masses * (dual - 1 + rows.quantiles)
        typical = np.median(np.abs(residuals[: n : n // 500 + 1]))
        rounding = 1e-15 * np.median(np.abs(rows.targets[: n : n // 500 + 1])) + 1e-22 * spread
        done = gap <= data.total_weight * max(precision * typical, rounding) and unmet <= precision
        if (
            done
            or iteration == limit
            or not 1e-28 * spread < gap / data.total_weight < 1e12 * spread
        ):
            break
        ease = 1 / (below / dual + above / slack)
        upper = rows.factor(masses * ease)
        corrections: tuple[Floats | float, Floats | float] = (0.0, 0.0)
        for predicting in (True, False):
            low, high = corrections[0] / dual, corrections[1] / slack
            aim = ease * (residuals + low - high)
            change = solve_upper(upper, rows.rmatvec(masses * aim + duals) + pull)
            moved = rows.matvec(change)
            to_dual = aim - ease * moved
            to_below, to_above = (
                low - below * (1 + to_dual / dual),
                high - above * (1 - to_dual / slack),
            )
            dual_length = _length(max(-(to_dual / dual).min(), (to_dual / slack).max()))
            length = _length(-min((to_below / below).min(), (to_above / above).min()))
            if predicting:
                step = dual_length * to_dual
                left = masses @ (
                    (dual + step) * (below + length * to_below)
                    + (slack - step) * (above + length * to_above)
                )
                target = (left / gap) ** 3 * gap / (2 * masses.sum())
                corrections = (target - to_dual * to_below, target + to_dual * to_above)
        dual, slack = dual + dual_length * to_dual, slack - dual_length * to_dual
        coef = coef + length * change
        residuals = rows.targets - rows.matvec(coef)
        above, below, unmet = (
            above + length * to_above,
            below + length * to_below,
            unmet * (1 - dual_length),
        )
    # A coefficient is at its kink if its own row's residual vanishes, and not its dual.
    at_kink = (np.maximum(above, below) < np.minimum(dual, slack) * max(typical, 1e-3 * spread))[n:]
    coef[rows.columns[at_kink]] = rows.kinks[at_kink]
    coef = penalty.clip(coef)
    residuals = rows.targets - rows.matvec(coef)
    gap = masses @ (residuals * np.where(residuals > 0, slack, -dual))
    defect = np.abs(rows.rmatvec(duals) + pull) @ (np.abs(coef) + spread / statistics.spread(data))
    return Result(coef, duals[:n], float(gap + defect), max(iteration, 1))


def _length(fastest_fall: float) -> float:
    """The longest step, up to 1, that keeps positive what falls by this share in a full one."""
    return min(1.0, _INSIDE / fastest_fall) if fastest_fall > 0 else 1.0
