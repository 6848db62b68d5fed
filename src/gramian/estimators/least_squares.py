"""LinearRegression, Ridge, Lasso and ElasticNet."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.base import MultiOutputMixin

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.source import Source
from gramian.estimators.base import Regressor
from gramian.estimators.incremental import Incremental
from gramian.estimators.options import Iterative, estimator
from gramian.selection import paths
from gramian.solvers import Problem, Settings, Solution
from gramian.solvers.targets import one_target, side_by_side


class SquaredLoss(MultiOutputMixin, Regressor):
    """Least squares, with one column of y for each target."""

    def _read_target(
        self, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        return inputs.per_row("y", y, n_rows, None), weights

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        if not self.fit_intercept:
            self.intercept_ = 0.0


class PenalisedSquares(SquaredLoss):
    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        if self.coef_.shape[:-1] == (1,):
            self.coef_ = self.coef_[0]


@estimator
class LinearRegression(Incremental, SquaredLoss, Iterative):
    """Least squares: minimises Σᵢ weightᵢ·(yᵢ - intercept - xᵢ·w)².

    If columns depend on each other, the result is the optimum of least ‖w‖, with a `RankWarning`.
    `rank_` and `singular_` describe the centred, weighted X.
    """

    _: KW_ONLY
    positive: bool = False
    copy_X: bool = True

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        self.rank_ = solution.rank
        self._root = None if solution.factor is None else solution.factor.centred_root()

    @property
    def singular_(self) -> Floats:
        """Computed on request, since that can take longer than the fit."""
        if self.__dict__.get("_root") is None:
            raise AttributeError("singular_ needs a fit by a direct solver.")
        values = linalg.svdvals(self._root)
        return np.pad(values, (0, max(min(self._shape) - len(values), 0)))

    def _minimise(self, data: Source) -> Solution:
        self._shape = (data.n_rows, data.width - 1)
        return super()._minimise(data)


class RidgeSquares(PenalisedSquares):
    """What ridge regression is, with or without cross-validation."""

    _sums_losses = True

    def _alpha(self) -> Any:
        """One penalty, or one for each target."""
        raise NotImplementedError

    def _penalty(self) -> tuple[float, float]:
        return np.ravel(self._alpha())[0], 0.0

    def _minimise(self, data: Source) -> Solution:
        alphas = np.ravel(self._alpha())
        if len(alphas) == 1:
            return super()._minimise(data)
        if data.target_shift.shape != alphas.shape:
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {data.target_shift.size}. Give one, or one for each target."
            )
        problems = (self._problem(one_target(data, k), a, 0.0) for k, a in enumerate(alphas))
        return side_by_side([self._optimum(problem) for problem in problems])


@estimator
class Ridge(Incremental, RidgeSquares, Iterative):
    """Minimises Σᵢ weightᵢ·(yᵢ - intercept - xᵢ·w)² + alpha·‖w‖².

    `alpha` may have one value for each target.
    """

    _rules: ClassVar = {"alpha": parameters.number() | parameters.list_of(parameters.number())}

    alpha: Any = 1.0
    _: KW_ONLY
    positive: bool = False
    copy_X: bool = True
    random_state: Any = None

    def _alpha(self) -> Any:
        return self.alpha

    def _settings(self) -> Settings:
        # In scikit-learn, this solver is how one asks for positive coefficients.
        if self.positive and self.solver == "lbfgs":
            return super()._settings()._replace(solver="auto")
        return super()._settings()

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        self.n_iter_ = np.full(solution.coef[0].size, solution.iterations)


class SparseSquares(PenalisedSquares):
    """What the lasso and the elastic net share, with or without cross-validation."""

    l1_ratio: Any
    _penalty_value = 0.0

    @staticmethod
    def path(
        X: Any,
        y: Any,
        *,
        l1_ratio: float = 1.0,
        eps: float = 1e-3,
        alphas: Any = 100,
        positive: bool = False,
        precompute: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        **options: Any,
    ) -> tuple[Floats, Floats, Floats]:
        """Alphas, coefficients and gaps as from scikit-learn's `lasso_path`: see `gramian.path`."""
        alphas = alphas if np.ndim(alphas) == 0 else np.sort(alphas)[::-1]
        options = {"eps": eps, "fit_intercept": False, "lower": 0 if positive else None} | options
        fits = paths.path(X, y, "gaussian", l1_ratio, alphas, False, **options)
        coefs = fits.coefs.toarray() if sparse.issparse(fits.coefs) else fits.coefs
        return fits.alphas, coefs.T, fits.certificates

    def _run(self, problem: Problem, start: Floats | None) -> Solution:
        solution = super()._run(problem, start)
        penalty = problem.penalty.flattened(solution.coef.shape[1:])
        self._penalty_value = penalty.value(solution.coef.ravel())
        return solution

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        self.dual_gap_: Any = solution.certificate * (solution.loss + self._penalty_value)
        if self.coef_.ndim == 2:
            self.n_iter_ = [self.n_iter_] * len(self.coef_)
            self.dual_gap_ = np.full(len(self.coef_), self.dual_gap_)


@estimator
class _OnePenalty(SparseSquares, Iterative):
    alpha: float = 1.0
    _: KW_ONLY
    positive: bool = False
    warm_start: bool = False
    copy_X: bool = True
    precompute: Any = False
    random_state: Any = None
    selection: str = "cyclic"

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        offset: Any = None,
    ) -> Self:
        """Fit the model. `offset` is a known part of each row's prediction."""
        return self._fit_by(self._solve, X, y, sample_weight, offset)

    def _penalty(self) -> tuple[float, float]:
        return self.alpha, self.l1_ratio


@estimator
class ElasticNet(_OnePenalty):
    """Minimises mean(residual²)/2 + alpha·(r·‖w‖₁ + (1 - r)/2·‖w‖²), r = `l1_ratio`."""

    _: KW_ONLY
    l1_ratio: float = 0.5

    path = staticmethod(partial(SparseSquares.path, l1_ratio=0.5))


@estimator
class Lasso(_OnePenalty):
    """Minimises mean((y - intercept - X·w)²)/2 + alpha·‖w‖₁. Zeros are exact."""

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
