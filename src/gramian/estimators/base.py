"""What all estimators share: reading input, the course of a fit, and the linear predictor."""

import inspect
import math
from functools import cache
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from gramian import errors, parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs, statistics
from gramian.data.batches import is_dask
from gramian.data.block import Block
from gramian.data.device import on_device
from gramian.data.encoding import Encoding
from gramian.data.source import Source
from gramian.losses import Loss, Squared
from gramian.penalty import elastic_net
from gramian.runtime.progress import progress
from gramian.runtime.threads import SMALL, use_threads
from gramian.solvers import SOLVERS, Problem, Settings, Solution, solve
from gramian.solvers.problem import TIGHTEST

# scikit-learn's names for the methods we share with it, and those we lack.
_SOLVER_NAMES = {name: name for name in SOLVERS} | {
    "newton-cholesky": "newton",
    "newton-cg": "cg",
    "sparse_cg": "cg",
    "lsqr": "cg",
    **dict.fromkeys(["liblinear", "sag", "saga"], "auto"),
}
_SQUARED = Squared()


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Answers to a filter on either parent."""


class SeparationWarning(errors.SeparationWarning, exceptions.ConvergenceWarning):
    """Answers to a filter on either parent."""


class LinearModel(BaseEstimator):
    """A subclass says what its loss and its penalty are, and how it names the result."""

    #: Rules that differ from those in `gramian.parameters`.
    _rules: ClassVar[dict[str, parameters.Rule]] = {}
    _encoding: Encoding | None = None

    # Values for parameters that not every subclass has.
    fit_intercept: bool = True
    handle_unknown: str = "error"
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

    coef_: Any
    intercept_: Any
    n_features_in_: int
    solution_: Solution

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model. `offset` is a known part of each row's linear predictor."""
        return self._fit(X, y, sample_weight, offset)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, *more: Any, reset: bool = True
    ) -> Self:
        before = self.__dict__.copy()
        try:
            self._check_parameters()
            block = self._read_design(X, reset)
            weights = inputs.as_weights(sample_weight, block.n_rows)
            if y is None:
                raise ValueError(
                    f"{type(self).__name__} requires y to be passed, but the target y is None."
                )
            y, weights = self._read_target(y, weights, block.n_rows)
            if offset is not None:
                offset = self._read_offset(offset, y)
            size = block.n_rows * block.row_size
            try:
                if size < SMALL:
                    solution = self._solve(block, y, weights, offset, *more)
                else:
                    with use_threads(self.n_jobs, size), progress(f"Fitting {type(self).__name__}"):
                        solution = self._solve(block, y, weights, offset, *more)
            except errors.NonFiniteError:
                inputs.explain_non_finite(block, self._names())
            self._store(solution)
        except BaseException:
            self.__dict__ = before  # A failed fit leaves the last good one whole.
            raise
        if solution.dependent or solution.status != "converged":
            solution.warn(self._names(), ConvergenceWarning, SeparationWarning)
        return self

    def _loss(self) -> Loss:
        return _SQUARED

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        """The L1 and L2 weights beside the mean loss."""
        return 0.0, 0.0

    def _solve(
        self, X: Block, y: Array, weights: Array | None, offset: Array | None, *more: Any
    ) -> Solution:
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        return self._minimise(data, *self._strengths(data.total_weight))

    def _minimise(self, data: Source, l1: float, l2: float) -> Solution:
        problem = self._problem(data, l1, l2)
        start = self._warm_start(problem) if self.warm_start else None
        if self._encoding is None:
            return self._run(problem, start)
        columns = self._encoding.without_baselines(problem.penalty.free, self.fit_intercept)
        solution = self._run(problem.take(columns), None if start is None else start[columns])
        return problem.widen(solution, columns)

    def _run(self, problem: Problem, start: Floats | None) -> Solution:
        return solve(problem, self._settings(), start)

    def _settings(self) -> Settings:
        return Settings(_SOLVER_NAMES[self.solver], max(self.tol, TIGHTEST), self.max_iter)

    def _problem(self, data: Source, l1: float, l2: float) -> Problem:
        spread = statistics.spread(data) if self.standardize and (l1 or l2) else None
        factor, lower, upper = self.penalty_factor, self.lower, self.upper
        if self._encoding is not None:
            factor, lower, upper = map(self._encoding.expand, (factor, lower, upper))
        penalty = elastic_net(data.width, l1, l2, factor, lower, upper, spread, self.positive)
        return Problem(data, self._loss(), penalty)

    def _warm_start(self, problem: Problem) -> Floats | None:
        if not hasattr(self, "coef_"):
            return None
        slopes = self._dense_coef().T
        wanted = problem.shape + problem.data.target_shift.shape
        if len(slopes) + 1 != wanted[0] or slopes.size != math.prod(wanted) - math.prod(wanted[1:]):
            return None
        start = np.empty(wanted)
        start[0], start[1:] = (
            np.squeeze(getattr(self, "intercept_", 0.0)),
            slopes.reshape(start[1:].shape),
        )
        return start

    def _store(self, solution: Solution) -> None:
        self.solution_ = solution.without_factor()
        self.coef_, self.intercept_ = solution.coef[1:].T.copy(), solution.coef[0]
        self.n_iter_ = self._count_iterations(solution)

    def _count_iterations(self, solution: Solution) -> Any:
        return solution.iterations

    def _check_parameters(self) -> None:
        values = self.__dict__
        for name, default, rule in _parameter_rules(cast(type, type(self))):
            if values[name] is not default:
                parameters.check(name, values[name], rule)

    def _read_design(self, X: Any, reset: bool) -> Block:
        state = self.__dict__
        plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if reset and "n_features_in_" in state:
            for name in ("feature_names_in_", "coef_names_", "_encoding"):
                state.pop(name, None)
        if plain and reset:
            self.n_features_in_ = X.shape[1]
        elif not plain or X.shape[1] != state.get("n_features_in_") or "feature_names_in_" in state:
            X = self._validate(X, reset)
        return inputs.as_block(X)

    def _validate(self, X: Any, reset: bool) -> Any:
        if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
            raise ValueError("X has masked values. Drop such rows or impute the values.")
        block = None
        if is_dask(X) or on_device(X):
            named = X._meta if hasattr(X, "columns") else X  # A Dask frame, without its rows.
            validate_data(self, named, reset=reset, skip_check_array=True)
            return X
        if reset:
            self._encoding, block = Encoding.learn(X)
        if self._encoding is None:
            return validate_data(
                self, X, reset=reset, accept_sparse=["csr", "csc"], ensure_all_finite=False
            )
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self.coef_names_ = self._encoding.names()
        return block or self._encoding.encode(X, self.handle_unknown)

    def _read_target(
        self, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        if type(y) is not np.ndarray or y.ndim != 1:
            y = column_or_1d(inputs.as_numbers("y", y), warn=True)
        y = inputs.per_row("y", y, n_rows)
        self._loss().check(y)
        return y, weights

    def _read_offset(self, offset: Any, y: Array) -> Array:
        offset = inputs.as_numbers("offset", offset)
        if y.ndim == 2 and offset.ndim == 1:
            offset = np.repeat(offset[:, None], y.shape[1], axis=1)
        return inputs.per_row("offset", offset, len(y), y.shape[1:] or self._loss().shape)

    def _names(self) -> Any:
        return self.__dict__.get("coef_names_", self.__dict__.get("feature_names_in_"))

    def _dense_coef(self) -> Floats:
        return (
            self.coef_.toarray()
            if sparse.issparse(self.coef_)
            else np.asarray(self.coef_, np.float64)
        )

    def _linear_predictor(self, X: Any, offset: Any) -> Floats:
        state = self.__dict__
        coef = state.get("coef_")
        if (
            type(X) is type(coef) is np.ndarray
            and X.ndim == 2
            and 0 < X.size < SMALL
            and X.dtype == coef.dtype
            and X.shape[1] == state.get("n_features_in_")
            and "feature_names_in_" not in state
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
        coef = np.empty((block.width, *slopes.shape[1:]))
        coef[0], coef[1:] = np.squeeze(self.intercept_), slopes
        with use_threads(self.n_jobs, block.n_rows * block.row_size):
            eta = inputs.product(block, coef)
            if not np.isfinite(eta).all():
                inputs.check_finite(block, self._names())
        if offset is not None:
            eta += inputs.per_row("offset", offset, len(eta), None).reshape(
                len(eta), *[-1] * (eta.ndim - 1)
            )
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


@cache
def _parameter_rules(estimator: type) -> list[tuple[str, Any, parameters.Rule]]:
    rules = (
        parameters.RULES
        | {"solver": parameters.one_of(*_SOLVER_NAMES)}
        | getattr(estimator, "_rules", {})
    )
    signature = inspect.signature(estimator).parameters
    return [(name, signature[name].default, rules[name]) for name in signature if name in rules]
