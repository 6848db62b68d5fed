"""`gramian export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gramian
from gramian.cli.output import check_outputs


def export(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file written by fit --save.")],
    sql: Annotated[
        str | None, Option(metavar="sqlite|duckdb|postgres", help="Print an SQL expression.")
    ] = None,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="Write an ONNX graph.")] = None,
) -> None:
    """Turn a model into SQL or ONNX that gives the same predictions.

    \b
    Example:
      gramian export model.json --sql postgres > score.sql
      gramian export model.json --onnx model.onnx
    """
    if sql is None and onnx is None:
        raise ValueError("Say what to export: --sql sqlite|duckdb|postgres, or --onnx FILE.")
    check_outputs({"--onnx": onnx}, [model])
    loaded = gramian.load(model)
    if not isinstance(loaded, gramian.Model):
        raise ValueError(
            "A streamed model hashes its features, so it cannot be exported. Score it with "
            "gramian predict, or export a model from gramian fit."
        )
    expression = "" if sql is None else loaded.to_sql(sql) + "\n"
    if onnx is not None:
        loaded.to_onnx(onnx)
    # As bytes, so that no console's encoding or line ends can change a level.
    sys.stdout.buffer.write(expression.encode())
