"""What all estimators share: the course of a fit, and the linear predictor."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from gramian import errors
from gramian.arrays import Array, Floats
from gramian.data import inputs, statistics
from gramian.data.block import Block
from gramian.data.source import Source
from gramian.estimators.reading import SOLVER_NAMES, Reader, TargetReader
from gramian.penalty import elastic_net
from gramian.runtime.progress import progress
from gramian.runtime.threads import SMALL, use_threads
from gramian.solvers import Problem, Settings, Solution, solve
from gramian.solvers.problem import TIGHTEST

#: Fits checked X, y, weights and offset.
type Method = Callable[[Block, Array, Array | None, Array | None], Solution]


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Answers to a filter on either parent."""


class SeparationWarning(errors.SeparationWarning, exceptions.ConvergenceWarning):
    """Answers to a filter on either parent."""


class LinearModel(Reader):
    """A subclass says what its loss and its penalty are, and how it names the result."""

    # Values for parameters that not every subclass has.
    fit_intercept: bool = True
    lower: Any = None
    max_iter: int | None = None
    n_jobs: int | None = None
    penalty_factor: Any = None
    positive: bool = False
    solver: str = "auto"
    standardize: bool = False
    tol: float = 1e-7
    upper: Any = None
    warm_start: bool = False

    #: Whether alpha stands beside the sum of the rows' losses, or beside their mean.
    _sums_losses: ClassVar[bool] = False

    coef_: Any
    intercept_: Any
    solution_: Solution

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. `offset` is a known part of each row's linear predictor."""
        return self._fit_by(self._solve, X, y, sample_weight, offset)

    def _fit_by(
        self,
        method: Method,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        *,
        reset: bool = True,
        read_target: TargetReader | None = None,
        warn: bool = True,
    ) -> Self:
        """Check the input, solve, and store the result. Unless `reset`, X has the last columns."""
        before = self.__dict__.copy()
        try:
            self._check_parameters()
            block, y, weights, offset = self._read(X, y, sample_weight, offset, reset, read_target)
            size = block.fit_size
            try:
                if size < SMALL:
                    solution = method(block, y, weights, offset)
                else:
                    with use_threads(self.n_jobs, size), progress(f"Fitting {type(self).__name__}"):
                        solution = method(block, y, weights, offset)
            except errors.NonFiniteError:
                inputs.explain_non_finite(block, self._names())
            self._store(solution)
            self._had_offset = offset is not None
        except BaseException:
            self.__dict__ = before  # A failed fit leaves the last good one whole.
            raise
        if warn and (solution.dependent or solution.status != "converged"):
            solution.warn(self._names(), ConvergenceWarning, SeparationWarning)
        return self

    def _penalty(self) -> tuple[float, float]:
        """The elastic net's alpha and L1 ratio, whether given or chosen by validation."""
        return 0.0, 0.0

    def _solve(self, X: Block, y: Array, weights: Array | None, offset: Array | None) -> Solution:
        return self._minimise(inputs.in_memory(X, y, weights, offset, self.fit_intercept))

    def _minimise(self, data: Source) -> Solution:
        return self._optimum(self._problem(data, *self._penalty()))

    def _optimum(self, problem: Problem) -> Solution:
        start = self._warm_start(problem) if self.warm_start else None
        if self._encoding is None:
            return self._run(problem, start)
        columns = self._encoding.without_baselines(problem.penalty.free, self.fit_intercept)
        solution = self._run(problem.take(columns), None if start is None else start[columns])
        return problem.widen(solution, columns)

    def _run(self, problem: Problem, start: Floats | None) -> Solution:
        return solve(problem, self._settings(), start)

    def _settings(self) -> Settings:
        return Settings(SOLVER_NAMES[self.solver], max(self.tol, TIGHTEST), self.max_iter)

    def _problem(self, data: Source, alpha: float, ratio: float) -> Problem:
        spread = statistics.spread(data) if self.standardize and alpha else None
        alpha = alpha / data.total_weight if self._sums_losses else alpha
        factor, lower, upper = self.penalty_factor, self.lower, self.upper
        if self._encoding is not None:
            factor, lower, upper = map(self._encoding.expand, (factor, lower, upper))
        penalty = elastic_net(data.width, alpha, ratio, factor, lower, upper, spread, self.positive)
        return Problem(data, self._loss(), penalty)

    def _warm_start(self, problem: Problem) -> Floats | None:
        """The last fit, if it suits this problem."""
        if not hasattr(self, "coef_"):
            return None
        slopes, shape = self._dense_coef().T, problem.shape + problem.data.target_shift.shape
        if len(slopes) + 1 != shape[0] or slopes[0].size != math.prod(shape[1:]):
            return None
        start = _with_intercept(getattr(self, "intercept_", 0.0), slopes).reshape(shape)
        return start if np.isfinite(start).all() else None

    def _store(self, solution: Solution) -> None:
        self.solution_ = solution._replace(factor=None)
        self.coef_, self.intercept_ = solution.coef[1:].T.copy(), solution.coef[0]
        self.n_iter_, self.solver_ = self._count_iterations(solution), solution.solver

    def _count_iterations(self, solution: Solution) -> Any:
        return solution.iterations

    def _dense_coef(self) -> Floats:
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        return np.asarray(coef, np.float64)

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        coef = self.__dict__.get("coef_")
        # On a few plain rows, the checks below would cost far more than the product.
        if (
            type(X) is type(coef) is np.ndarray
            and X.ndim == 2
            and 0 < X.size < SMALL
            and X.dtype == coef.dtype
            and self._takes_plain(X)
            and offset is None
            and math.isfinite(np.vdot(X, X))
        ):
            return X.dot(coef.T) + self.intercept_
        check_is_fitted(self, "coef_")
        block = self._read_design(X, reset=False)
        slopes = self._dense_coef().T
        if len(slopes) != block.width - 1:
            raise ValueError(
                f"X has {block.width - 1} features, but the model has {len(slopes)} coefficients."
            )
        with use_threads(self.n_jobs, block.n_rows * block.row_size):
            eta = inputs.product(block, _with_intercept(self.intercept_, slopes))
            if not np.isfinite(eta).all():
                inputs.check_finite(block, self._names())
        if offset is not None:
            offset = inputs.per_row("offset", offset, len(eta), None)
            eta += offset.reshape(len(eta), *[-1] * (eta.ndim - 1))
        return eta

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, LinearModel):
    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted mean for each row. A model fitted with an offset usually wants one here."""
        return self._linear_predictor(X, offset)


def _with_intercept(intercept: Any, slopes: Floats) -> Floats:
    coef = np.empty((len(slopes) + 1, *slopes.shape[1:]))
    coef[0], coef[1:] = np.squeeze(intercept), slopes
    return coef
