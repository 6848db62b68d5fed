"""A caller's arrays, checked and made into a source."""

from collections.abc import Sequence
from typing import Any, NoReturn, cast

import numpy as np
import scipy

from gramian.arrays import Array, Floats
from gramian.data.batches import is_dask
from gramian.data.block import Block
from gramian.data.dense import Dense
from gramian.data.device import Device, can_stay, on_device, to_host
from gramian.data.remote import Remote
from gramian.data.source import InMemory
from gramian.data.sparse import Sparse

#: Squares of values within 1 / LIMIT and LIMIT can be summed.
LIMIT = 1e140


def as_block(X: Any) -> Block:
    """Wrap a matrix. Its values are not read here: NaN shows up in the first sum over them."""
    if isinstance(X, Block):
        return X
    if is_dask(X):
        return Remote(X)
    device = type(X) is not np.ndarray and on_device(X) and can_stay(X)
    if not device and (type(X) is not np.ndarray or X.dtype.kind not in "fiub"):
        X = X if scipy.sparse.issparse(X) and X.dtype.kind != "c" else as_numbers("X", X)
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X must be a matrix with at least one row and one column, but its shape is {X.shape}."
            + (" For a single column, pass X.reshape(-1, 1)." if X.ndim == 1 else "")
        )
    if device:
        return Device(X)
    return Dense(X) if isinstance(X, np.ndarray) else Sparse.from_scipy(X)


def on_host(values: Any) -> Any:
    if is_dask(values):
        return values.compute()
    return to_host(values) if on_device(values) else values


def as_numbers(name: str, values: Any) -> Array:
    """A numeric array, copied only if it must be converted."""
    try:
        values = on_host(values)
        if np.ma.is_masked(values):
            raise ValueError("some are masked")
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"they have type {array.dtype}")
        return array if array.dtype.kind in "fiub" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}. Convert it first.") from None


def per_row(name: str, values: Any, n_rows: int, shape: tuple[int, ...] | None = ()) -> Array:
    """Finite numbers, one entry of this shape (None for any) for each row of X."""
    if type(values) is not np.ndarray or values.dtype.kind not in "fiub":
        values = as_numbers(name, values)
    if values.shape[:1] != (n_rows,):
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, but {name} has shape "
            f"{values.shape}. Give one entry for each row."
        )
    if values.ndim > 2 or values.size == 0 or (shape is not None and values.shape[1:] != shape):
        wanted = "one or more columns" if shape is None else f"shape {(n_rows, *shape)}"
        raise ValueError(f"{name} must have {wanted}, but its shape is {values.shape}.")
    # A long dot product would wake BLAS's threads, which then spin on the cores that we need.
    is_plain = values.size < 5000 and 1e-30 < np.vdot(values, values) < 1e30
    if values.dtype.kind == "f" and not is_plain:
        _check_size(name, values)
    return values


def _check_size(name: str, values: Array) -> None:
    largest = float(np.maximum(values.max(), -values.min()))
    if not largest < np.inf:
        row = int(np.argmin(np.isfinite(values).reshape(len(values), -1).all(axis=1)))
        _refuse_non_finite(name, values[row], f"row {row}")
    if largest > LIMIT or (0 < largest < 1 / LIMIT and name == "y"):
        raise ValueError(f"{name} has values of size {largest:.0e}. {_RESCALE}")


def as_weights(weights: Any, n_rows: int, name: str = "sample_weight") -> Array | None:
    if weights is None:
        return None
    weights = as_numbers(name, weights)
    weights = per_row(name, np.full(n_rows, weights) if weights.ndim == 0 else weights, n_rows)
    if weights.min() < 0:
        row = int(np.argmin(weights))
        raise ValueError(f"Negative values in {name}: row {row} is {weights[row]}. Use 0 or more.")
    if not weights.any():
        raise ValueError(f"All of {name} is zero. At least one weight must be positive.")
    return weights.astype(np.float64, copy=False)


def in_memory(
    X: Block, y: Array, weights: Array | None, offset: Array | None, intercept: bool
) -> InMemory:
    """The source for checked arrays. Rows of weight zero are not observations, and are left out."""
    if type(X) is Remote:  # Its source refuses what only rows in memory can do.
        return cast(InMemory, X.source(y, weights, offset, intercept))
    if weights is not None and not weights.all():
        check_finite(X)
        kept = InMemory(X, y, weights, offset, np.flatnonzero(weights)).in_memory()
        X, y, weights, offset = kept.X, kept.y, kept.weights, kept.offset
    return InMemory(X.for_fit(intercept), y, weights, offset)


def product(X: Block, coef: Floats) -> Floats:
    """X.matvec(coef), shared among threads."""
    if type(X) is Remote:
        return X.matvec(coef)
    return InMemory(X, np.zeros(X.n_rows)).matvec(coef)


def check_finite(X: Block, names: Sequence[str] | None = None) -> None:
    """Raise ValueError naming the first value of X that is NaN or infinite."""
    sums = product(X, np.zeros(X.width))
    if np.isnan(sums).any():
        row = int(np.argmax(np.isnan(sums)))
        values = X.rows(slice(row, row + 1)).to_array()[0, 1:]
        column = int(np.argmin(np.isfinite(values)))
        label = column if names is None else repr(str(names[column]))
        _refuse_non_finite("X", values[column], f"row {row}, column {label}")


def explain_non_finite(X: Block, names: Sequence[str] | None = None) -> NoReturn:
    """Say why a sum over X was not finite."""
    check_finite(X, names)
    raise ValueError(f"X or offset has values too large or too small to compute with. {_RESCALE}")


def _refuse_non_finite(name: str, value: Any, place: str) -> NoReturn:
    kind = "NaN" if np.isnan(value).any() else "infinity"
    raise ValueError(
        f"Input {name} contains {kind}, first in {place}. Drop such rows or impute the values."
    ) from None


_RESCALE = f"Change units so that sizes lie between {1 / LIMIT:.0e} and {LIMIT:.0e}."
