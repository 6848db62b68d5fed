"""HuberRegressor and QuantileRegressor."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.estimators.base import Regressor
from gramian.estimators.options import Iterative, estimator
from gramian.losses import Loss, Pinball
from gramian.solvers import Problem, Settings, Solution
from gramian.solvers.huber_scale import fit_huber


@estimator
class HuberRegressor(Regressor, Iterative):
    """Minimises Σᵢ weightᵢ·(s + H(rᵢ / s)·s) + alpha·‖w‖² over the coefficients and the scale s.

    H(z) is z² up to `epsilon` and linear beyond. `scale_` is s, and `outliers_` marks the rows
    whose residual r exceeds epsilon·s.
    """

    _rules: ClassVar = {"epsilon": parameters.number(1)}
    _sums_losses = True

    _: KW_ONLY
    epsilon: float = 1.35
    alpha: float = 0.0001
    positive: bool = False
    warm_start: bool = False

    def _penalty(self) -> tuple[float, float]:
        return 2 * self.alpha, 0.0

    def _run(self, problem: Problem, start: Floats | None) -> Solution:
        solution, self.scale_ = fit_huber(
            problem.data, self.epsilon, problem.penalty, self._settings(), start
        )
        return solution

    def _solve(self, X: Block, y: Array, weights: Array | None, offset: Array | None) -> Solution:
        solution = super()._solve(X, y, weights, offset)
        fitted = inputs.product(X, solution.coef) + (0.0 if offset is None else offset)
        self.outliers_ = np.abs(y - fitted) > self.epsilon * self.scale_ + 1e-12 * np.abs(y).mean()
        return solution


@estimator
class QuantileRegressor(Regressor, Iterative):
    """Minimises mean(pinball(y - intercept - X·w)) + alpha·‖w‖₁, for the given `quantile`."""

    _rules: ClassVar = {
        "solver": parameters.one_of(
            "auto", "interior-point", "highs", "highs-ds", "highs-ipm", "revised simplex"
        )
    }

    _: KW_ONLY
    quantile: float = 0.5
    alpha: float = 1.0
    positive: bool = False
    solver_options: Any = None

    def _loss(self) -> Loss:
        return Pinball(self.quantile)

    def _penalty(self) -> tuple[float, float]:
        return self.alpha, 1.0

    def _settings(self) -> Settings:
        return Settings("auto", self.tol, self.max_iter)
