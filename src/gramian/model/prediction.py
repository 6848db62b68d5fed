"""Predictions for new rows."""

import warnings
from typing import Any

import numpy as np
import polars as pl

from gramian import errors
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.errors import listed
from gramian.formula import blocks
from gramian.formula.blocks import Encoded
from gramian.formula.columns import kind_of, numbers, restore_numbers
from gramian.formula.design import Design, IndexedDesign
from gramian.formula.tree import columns_of
from gramian.inference import tables
from gramian.inference.information import with_first_class
from gramian.inference.result import Inference
from gramian.io.locate import is_svmlight
from gramian.io.tables import open_table
from gramian.model.record import Record

# A value is far outside the training range once it is this many widths of it beyond an end.
_FAR = 0.5


def predict(
    design: Design | IndexedDesign,
    fit: Inference,
    data: Any,
    interval: str | None,
    level: float,
    weights: Any,
    encoding: str,
) -> Any:
    """`Model.predict`. `weights` are a column's name, values or None."""
    rows, column = _read_rows(design, fit.shift, data, weights, encoding)
    if interval is None:
        return _means(fit, rows)
    if not isinstance(weights, str):
        column = inputs.as_weights(weights, rows.block.n_rows, "weights")
    return _intervals(fit, rows, interval, level, column)


def interval_weights(
    record: Record, fit: Inference, interval: str | None, given: Any = None
) -> Any:
    """The weights that this interval needs, if any: those given, or else the fit's column."""
    if interval != "prediction" or not fit.is_least_squares:
        return None
    if given is None and record.weighted and record.weights is None:
        raise ValueError("A weighted fit's prediction interval needs the rows' weights.")
    return record.weights if given is None else given


def text_columns(design: Design) -> list[str]:
    return [given.name for given in design.inputs if given.kind == "text"]


def _read_rows(
    design: Design | IndexedDesign, shift: Floats, data: Any, weights: Any, encoding: str
) -> tuple[Encoded, Floats | None]:
    """The block for the caller's rows, and their column of weights if one is named."""
    if isinstance(design, IndexedDesign):
        from gramian.io.svmlight import read_svmlight

        if not (is_svmlight(data) or hasattr(data, "tocsr")):
            raise ValueError("This model predicts on an svmlight file or a sparse matrix.")
        matrix = read_svmlight(data)[0] if is_svmlight(data) else data.tocsr()
        block = blocks.encode_indexed(design, matrix)
        return Encoded(block, None, np.ones(block.n_rows, bool)), None
    weight = weights if isinstance(weights, str) else None
    names = [given.name for given in design.inputs] + ([] if weight is None else [weight])
    text = text_columns(design)
    table = open_table(data, names, encoding=encoding, text=text, keep_empty=True)
    table.require_aligned(weights, "weights")
    frame = table.read(names)
    numeric = (given.name for given in design.inputs if given.kind == "number")
    frame = frame.with_columns(
        restore_numbers(frame[n]) for n in numeric if frame[n].dtype == pl.String
    )
    _check_kinds(design, frame)
    # One product cannot repay a copy into rows, and one by columns needs no kernel.
    encoded = blocks.encode(design, frame, shift, "F")
    _warn_if_far(design, frame)
    return encoded, None if weight is None else numbers(frame[weight])


def _check_kinds(design: Design, frame: pl.DataFrame) -> None:
    """Refuse dates where the fit saw numbers, and the reverse: their units would differ."""
    for given in design.inputs:
        column = frame.get_column(given.name)
        differs = (kind_of(column) == "time") != (given.kind == "time")
        if differs and given.low is not None and column.null_count() < len(column):
            raise ValueError(
                f"Column {given.name!r} has type {column.dtype}, but in the fit it held "
                f"{'dates' if given.kind == 'time' else 'numbers'}. Convert it."
            )


def _means(fit: Inference, rows: Encoded) -> Floats:
    block = rows.block
    if not block.n_rows:
        return np.empty((0, *fit.loss.shape))
    # Shifted columns keep a timestamp from cancelling against the intercept.
    coef = fit.restate(fit.centred, block.shift)
    eta = inputs.product(block, with_first_class(coef))
    with np.errstate(over="ignore", invalid="ignore"):
        eta += 0.0 if rows.offset is None else rows.offset
        unknown = _unknown(rows, eta)
        eta[unknown] = 0.0
        predicted = np.array(fit.loss.mean(eta))
    inestimable = tables.inestimable(fit, block) & ~unknown
    predicted[unknown | inestimable] = np.nan
    _warn_if_inestimable(inestimable)
    return predicted


def _intervals(
    fit: Inference, rows: Encoded, kind: str, level: float, weights: Array | None
) -> pl.DataFrame:
    if weights is not None and (weights < 0).any():
        raise ValueError(f"weights has a negative value in row {np.argmax(weights < 0)}.")
    with np.errstate(invalid="ignore", over="ignore"):
        found = tables.intervals(fit, rows.block, kind, level, rows.offset, weights)
    prediction = _means(fit, rows)
    limits = np.where(np.isnan(prediction), np.nan, found[1:])
    names = ("prediction", "std_error", "low", "high")
    return pl.DataFrame(dict(zip(names, (prediction, *limits), strict=True)))


def _unknown(rows: Encoded, eta: Floats) -> Array:
    """Rows that lack a value, or lie outside a function's domain."""
    values = eta.reshape(len(eta), -1)
    finite = np.isfinite(values).all(axis=1)
    if rows.offset is not None:  # No exposure, whose logarithm is -inf, does have a prediction.
        finite |= np.isneginf(rows.offset) & np.isneginf(eta)
    return ~(rows.complete & finite)


def _warn_if_inestimable(rows: Array) -> None:
    if rows.any():
        warnings.warn(
            f"The fit cannot estimate {np.count_nonzero(rows):,} row(s), first row "
            f"{np.argmax(rows)} (counting from 0): they rest on an aliased coefficient, as an "
            "empty cell of an interaction does. Their predictions are NaN. Drop or merge terms.",
            errors.RankWarning,
            stacklevel=errors.caller_depth(),
        )


def _warn_if_far(design: Design, frame: pl.DataFrame) -> None:
    predictors = set(columns_of(*(variable.expression for variable in design.variables)))
    found = []
    for given in design.inputs:
        if given.low is None or given.high is None or given.name not in predictors:
            continue
        values, reach = numbers(frame[given.name]), _FAR * (given.high - given.low)
        count = np.count_nonzero((values < given.low - reach) | (values > given.high + reach))
        if count:
            low, high = (
                np.datetime64(int(end), "D") if given.kind == "time" else f"{end:g}"
                for end in (given.low, given.high)
            )
            found.append(f"{count:,} in {given.name!r} (fitted on {low} to {high})")
    if found:
        warnings.warn(
            f"Some values lie far outside the training range: {listed(found)}. Predictions for "
            "those rows are extrapolations. Check the units.",
            errors.ExtrapolationWarning,
            stacklevel=errors.caller_depth(),
        )
