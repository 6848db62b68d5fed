"""From separate columns to a matrix that is stored by row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gramian.arrays import Array, Floats
from gramian.data.products import FEW
from gramian.runtime.compiler import kernel


def interleave(columns: Sequence[Array], out: Floats) -> None:
    """out[:, j] = columns[j]. A column at a time would sweep all of `out` for each."""
    grouped = len(columns) // 4 * 4 if out.size > FEW else 0
    for first in range(0, grouped, 4):
        _write_four(tuple(map(_read_only, columns[first : first + 4])), out, np.uintp(first))
    for j in range(grouped, len(columns)):
        out[:, j] = columns[j]


def _read_only(column: Array) -> Floats:
    """Polars' columns are read-only, and each mix of flags would be compiled anew."""
    view = np.ascontiguousarray(column, np.float64).view()
    view.flags.writeable = False
    return view


@kernel
def _write_four(columns: tuple[Floats, ...], out: Floats, first: Any) -> None:
    a, b, c, d = columns
    for i in range(len(out)):
        row = out[i, first:]
        row[0], row[1], row[2], row[3] = a[i], b[i], c[i], d[i]
