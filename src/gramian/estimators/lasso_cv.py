"""LassoCV and ElasticNetCV."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.source import Source
from gramian.estimators.base import LinearModel
from gramian.estimators.least_squares import ElasticNet, SparseSquares
from gramian.estimators.options import Iterative, estimator
from gramian.estimators.scoring import Given
from gramian.estimators.validated import Folds, Validated, best_of
from gramian.selection.grid import automatic_grid, threshold
from gramian.solvers import Solution


@estimator
class _ValidatedSquares(Validated, SparseSquares, Iterative, Folds):
    _: KW_ONLY
    eps: float = 1e-3
    alphas: Any = 100
    positive: bool = False
    copy_X: bool = True
    precompute: Any = "auto"
    random_state: Any = None
    selection: str = "cyclic"
    verbose: int = 0

    _read_target = LinearModel._read_target

    def _select(
        self, given: Given, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        folds = self._folds(data, y, weights, given.groups)
        ratios = np.atleast_1d(self.l1_ratio).tolist()
        grids = [self._grid(data, ratio) for ratio in ratios]
        runs = [
            self._validate_path(folds, grid, ratio)
            for ratio, grid in zip(ratios, grids, strict=True)
        ]
        best = best_of(runs)
        run, grid, ratio = runs[best], grids[best], ratios[best]
        self.alphas_ = grid if len(ratios) == 1 or np.ndim(self.alphas) else np.array(grids)
        self.mse_path_ = run.errors.T if len(ratios) == 1 else np.array([r.errors.T for r in runs])
        self.cv_mean_, self.cv_se_ = run.mean, run.standard_error
        self.alpha_min_ = float(grid[run.choose("min")])
        self.alpha_1se_ = float(grid[run.choose("1se")])
        self.alpha_ = self.alpha_min_ if self.rule == "min" else self.alpha_1se_
        if "l1_ratio" in self.__dict__:
            self.l1_ratio_ = ratio
        return self._minimise(data)

    def _penalty(self) -> tuple[float, float]:
        return self.alpha_, getattr(self, "l1_ratio_", 1.0)

    def _grid(self, data: Source, ratio: float) -> Floats:
        if np.ndim(self.alphas):
            return np.sort(np.asarray(self.alphas, np.float64))[::-1]
        top = threshold(self._problem(data, 1.0, ratio), self._settings())
        return automatic_grid(top, self.alphas, self.eps)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


@estimator
class LassoCV(_ValidatedSquares):
    """`Lasso` with `alpha_` chosen by cross-validation of the mean squared error.

    `cv_mean_` and `cv_se_` follow `alphas_`. `alpha_min_` and `alpha_1se_` are each rule's choice.
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]


@estimator
class ElasticNetCV(_ValidatedSquares):
    """`ElasticNet` as `LassoCV` is `Lasso`. Given a list as `l1_ratio`, it chooses that too."""

    _rules: ClassVar = {"l1_ratio": parameters.SHARE | parameters.list_of(parameters.SHARE)}

    _: KW_ONLY
    l1_ratio: Any = 0.5

    path = staticmethod(ElasticNet.path)
