"""`gramian predict`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gramian
from gramian.cli.fit import Data, Encoding, Level
from gramian.cli.output import check_outputs

if TYPE_CHECKING:
    import polars as pl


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
    level: Level = 0.95,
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
) -> Iterator[pl.DataFrame]:
    from gramian.model.scoring import as_frame, predictions

    if isinstance(model, gramian.Model):
        return predictions(model, paths, interval, level, encoding)
    if interval:
        raise ValueError("A streamed model has no intervals. Leave out --interval.")
    return (as_frame(model.predict(path, encoding=encoding), None) for path in paths)
