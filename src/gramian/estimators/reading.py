"""Checks an estimator's parameters and input, and remembers the columns of X."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import column_or_1d, validate_data

from gramian import parameters
from gramian.arrays import Array
from gramian.data import inputs
from gramian.data.batches import is_dask
from gramian.data.block import Block
from gramian.data.device import on_device
from gramian.data.encoding import Encoding
from gramian.losses import Loss, Squared
from gramian.solvers import SOLVERS

#: scikit-learn's names for the methods we share with it, and those we lack.
SOLVER_NAMES = {name: name for name in SOLVERS} | {
    "newton-cd": "cd",
    **dict.fromkeys(["newton-cholesky", "newton-cd-gram"], "newton"),
    **dict.fromkeys(["newton-cg", "sparse_cg", "lsqr"], "cg"),
    **dict.fromkeys(["liblinear", "sag", "saga"], "auto"),
}
_RULES = parameters.RULES | {"solver": parameters.one_of(*SOLVER_NAMES)}
_SQUARED = Squared()

#: From the caller's y, the weights and the number of rows, to the y and weights to fit.
type TargetReader = Callable[[Any, Array | None, int], tuple[Array, Array | None]]


class Reader(BaseEstimator):
    #: Rules that differ from those in `gramian.parameters`.
    _rules: ClassVar[dict[str, parameters.Rule]] = {}
    #: How a frame's categories become columns, if it has any.
    _encoding: Encoding | None = None

    handle_unknown: str = "error"
    n_features_in_: int

    def _loss(self) -> Loss:
        return _SQUARED

    def _check_parameters(self) -> None:
        values = self.__dict__
        for name, default, rule in _parameter_rules(cast(type, type(self))):
            if values[name] is not default:
                parameters.check(name, values[name], rule)

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        reset: bool,
        read_target: TargetReader | None = None,
    ) -> tuple[Block, Array, Array | None, Array | None]:
        block = self._read_design(X, reset)
        weights = inputs.as_weights(sample_weight, block.n_rows)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y, weights = (read_target or self._read_target)(y, weights, block.n_rows)
        return block, y, weights, None if offset is None else self._read_offset(offset, y)

    def _read_design(self, X: Any, reset: bool) -> Block:
        state = self.__dict__
        # A plain matrix skips scikit-learn's validation, which takes longer than a small fit.
        plain = type(X) is np.ndarray or (sparse.issparse(X) and X.format in ("csr", "csc"))
        plain = plain and X.ndim == 2 and X.size and X.dtype.kind == "f"
        if reset and "n_features_in_" in state:
            for name in ("feature_names_in_", "coef_names_", "_encoding"):
                state.pop(name, None)
        if plain and reset:
            self.n_features_in_ = X.shape[1]
        elif not (plain and self._takes_plain(X)):
            X = self._validate(X, reset)
        return inputs.as_block(X)

    def _takes_plain(self, X: Any) -> bool:
        """Whether this matrix, with neither names nor categories, is like the one fitted."""
        state = self.__dict__
        unnamed = "feature_names_in_" not in state and self._encoding is None
        return unnamed and X.shape[1] == state.get("n_features_in_")

    def _validate(self, X: Any, reset: bool) -> Any:
        if isinstance(X, np.ma.MaskedArray) and np.ma.is_masked(X):
            raise ValueError("X has masked values. Drop such rows or impute the values.")
        block = None
        if _is_frame_of_floats(X):  # The checks below take microseconds for each column.
            validate_data(self, X, reset=reset, skip_check_array=True)
            if reset or self._encoding is None:
                return X.to_numpy()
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


def _is_frame_of_floats(X: Any) -> bool:
    is_pandas = hasattr(X, "iloc") and X.ndim == 2 and not is_dask(X)
    return is_pandas and X.size and all(map(_is_float, set(X.dtypes.tolist())))


def _is_float(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind == "f"


@cache
def _parameter_rules(estimator: type[Reader]) -> list[tuple[str, Any, parameters.Rule]]:
    """The name, default and rule of each parameter that has a rule."""
    rules, signature = _RULES | estimator._rules, inspect.signature(estimator).parameters
    return [(name, signature[name].default, rules[name]) for name in signature if name in rules]
