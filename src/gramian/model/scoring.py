"""Predictions a batch at a time, for data of any size."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from gramian.io.locate import expand, is_paths, is_svmlight
from gramian.io.tables import open_table
from gramian.io.writing import write_table
from gramian.model.prediction import interval_weights

_MOST_WARNINGS = 10


def write_predictions(
    model: Any, data: Any, path: Path, interval: str | None, level: float, encoding: str
) -> None:
    if is_paths(data) and path.exists() and any(map(path.samefile, {*expand(data)} - {"-"})):
        raise ValueError(f"{path} is one of the files that are read. Write to another.")
    write_table(predictions(model, data, interval, level, encoding), path)


def predictions(
    model: Any, data: Any, interval: str | None, level: float, encoding: str
) -> Iterator[pl.DataFrame]:
    """A row for each row of `data`, in order."""
    if is_paths(data) and is_svmlight(paths := expand(data)):
        for path in paths:
            yield as_frame(model.predict(path, interval, level=level), model.classes)
        return
    weight = interval_weights(model.record, model.inference, interval)
    names = model.columns + ([] if weight is None else [weight])
    table = open_table(data, names, encoding=encoding, text=model.text_columns, keep_empty=True)
    done, warned = 0, 0
    for batch in table.batches(names):
        # The model counts rows from the start of the batch.
        place = f"After the first {done:,} rows: " if done else ""
        with warnings.catch_warnings(record=True) as caught:
            try:
                # A model without predictors still needs a column to count rows by.
                rows = batch if names else {"row": range(batch.height)}
                values = model.predict(rows, interval, level=level)
            except ValueError as error:
                raise ValueError(f"{place}{error}") from None
        for warning in caught:
            warned += 1
            if warned <= _MOST_WARNINGS:
                warnings.warn(f"{place}{warning.message}", warning.category, stacklevel=1)
        done += batch.height
        yield as_frame(values, model.classes)
    if warned > _MOST_WARNINGS:
        warnings.warn(f"Later rows gave {warned - _MOST_WARNINGS:,} more warnings.", stacklevel=1)
    if not done:
        raise ValueError("The data has no rows.")


def as_frame(values: Any, classes: list[str] | None) -> pl.DataFrame:
    if not isinstance(values, pl.DataFrame):
        # The prefix also keeps a spreadsheet from taking a class such as "=1+1" for a formula.
        names = [f"p_{label}" for label in classes or ()] if values.ndim == 2 else ["prediction"]
        values = pl.DataFrame(values.reshape(len(values), len(names)), names, orient="row")
    return values.fill_nan(None)
