"""From separate columns to a matrix that is stored by row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian.arrays import Array, Floats
from gramian.data.products import FEW
from gramian.runtime.compiler import kernel


def interleave(columns: Sequence[Array], out: Floats) -> None:
    """out[:, j] = columns[j]. A column at a time would sweep all of `out` for each."""
    if out.size <= FEW or len(columns) < 4 or not out.flags.c_contiguous:
        for j, column in enumerate(columns):
            out[:, j] = column
        return
    views, group = tuple(map(_read_only, columns)), 8 if len(columns) >= 8 else 4
    for start in range(0, len(views), group):
        first = min(start, len(views) - group)  # The last group overlaps the one before it.
        _write(views[first : first + group], out, np.uintp(first))


def _read_only(column: Array) -> Floats:
    """Polars' columns are read-only, and each mix of flags would be compiled anew."""
    view = np.ascontiguousarray(column, np.float64).view()
    view.flags.writeable = False
    return view


@kernel
def _write(columns: tuple[Floats, ...], out: Floats, first: Any) -> None:
    for i in range(len(out)):
        row = out[i, first:]
        for j in range(len(columns)):
            row[j] = columns[j][i]
