"""`gramian predict`."""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gramian
from gramian.cli.fit import Data, Encoding
from gramian.cli.output import check_outputs

if TYPE_CHECKING:
    import polars as pl

_MOST_WARNINGS = 10


def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file written by --save.")],
    data: Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file to write."),
    ] = None,
    interval: Annotated[
        str | None, Option(metavar="confidence|prediction", help="Add intervals.")
    ] = None,
    level: Annotated[float, Option(metavar="X", help="The intervals' coverage.")] = 0.95,
    encoding: Encoding = "utf-8",
) -> None:
    """Print or write a prediction for each row.

    A classifier gives probabilities. A row that lacks a value gets an empty cell.

    \b
    Example:
      gramian predict model.json new.csv --output predictions.csv
    """
    from gramian.io.locate import expand
    from gramian.io.writing import write_csv, write_table
    from gramian.runtime.progress import progress

    paths = expand(data)
    check_outputs({"--output": output}, [model, *paths])
    frames = _predictions(gramian.load(model), paths, interval, level, encoding)
    if output is None:
        write_csv(frames, sys.stdout.buffer)
    else:
        with progress("Predicting") as bar:
            write_table(bar.track(frames), output)


def _predictions(
    model: Any, paths: list[str], interval: str | None, level: float, encoding: str
) -> Iterator["pl.DataFrame"]:
    from gramian.io.tables import open_table
    from gramian.model.training import is_svmlight

    options: dict[str, Any] = {"interval": interval, "level": level}
    if not isinstance(model, gramian.Model):
        if interval:
            raise ValueError("A streamed model has no intervals. Leave out --interval.")
        yield from (_frame(model.predict(path, encoding=encoding), None) for path in paths)
        return
    if all(map(is_svmlight, paths)):
        yield from (_frame(model.predict(path, **options), model.classes) for path in paths)
        return
    table = open_table(
        paths, model.columns, encoding=encoding, text=model.text_columns, keep_empty=True
    )
    done, warned = 0, 0
    for batch in table.batches(model.columns):
        # The model counts rows from the start of the batch.
        place = f"After the first {done:,} rows: " if done else ""
        with warnings.catch_warnings(record=True) as caught:
            try:
                values = model.predict(batch, **options)
            except ValueError as error:
                raise ValueError(f"{place}{error}") from None
        for warning in caught:
            warned += 1
            if warned <= _MOST_WARNINGS:
                warnings.warn(f"{place}{warning.message}", stacklevel=1)
        done += batch.height
        yield _frame(values, model.classes)
    if warned > _MOST_WARNINGS:
        warnings.warn(f"Later rows gave {warned - _MOST_WARNINGS:,} more warnings.", stacklevel=1)
    if not done:
        raise ValueError("The data has no rows.")


def _frame(values: Any, classes: list[str] | None) -> "pl.DataFrame":
    import polars as pl

    if not isinstance(values, pl.DataFrame):
        # The prefix also keeps a spreadsheet from taking a class such as "=1+1" for a formula.
        names = [f"p_{label}" for label in classes or ()] if values.ndim == 2 else ["prediction"]
        values = pl.DataFrame(values.reshape(len(values), len(names)), names, orient="row")
    return values.fill_nan(None)
