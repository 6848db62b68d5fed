"""What stochastic descent knows: each column's scale, and the penalty that it has yet to pay."""

from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.penalty import Penalty
from gramian.runtime.compiler import inlined, inlined_views, kernel

# A sparse column is centred, and so visited in every row, if this share of the rows store it.
_COMMON = 0.25

#: A record of the numbers that kernels carry from call to call.
TALLY = np.dtype(
    [
        ("intercept", float),
        ("clock", float),  # The sum of the steps, each times its rows' weight.
        ("age", float),  # The sum of the steps of new rows, each taken as of the mean weight.
        ("rows", np.int64),
        ("loss", float),
        # The number and the weight of the rows in the columns' moments.
        ("distinct", np.int64),
        ("observed", float),
        # Fading sums of losses and of squared slopes, and the curvature that they imply.
        ("recent_loss", float),
        ("recent_slopes", float),
        ("curvature", float),
        # The unfinished batch: how many rows and columns it has, and its sums.
        ("filled", np.int64),
        ("touched", np.int64),
        ("batch_loss", float),
        ("batch_slope", float),
        ("batch_weight", float),
        # How many updates are averaged, and the sum of their intercepts.
        ("averaged", float),
        ("intercept_total", float),
    ],
    align=True,
)


class Columns(NamedTuple):
    """What is kept for each column. The model is intercept + (x - centre) @ coef.

    For sparse rows a column's fields fill two cache lines, and most steps need only the first.
    """

    coef: Floats
    #: The column's multiplier of the step; 0 until it has varied.
    rate: Floats
    #: Its L2 penalty in the last call of `learn`, and the clock when it last paid its penalty.
    l2: Floats
    settled: Floats
    centre: Floats
    #: Its value while a sparse row is read. It is cleared, and used, only if it has a centre.
    held: Floats
    #: The sum of its coefficient over the updates that are averaged, and how many that covers.
    total: Floats
    averaged: Floats
    #: The weight of the rows that store it, and weighted sums of x - centre and of its square.
    stored: Floats
    sums: Floats
    squares: Floats
    #: How far the L1 penalty may still move it down, and up.
    owed_down: Floats
    owed_up: Floats
    #: The unfinished batch's gradient; 1 if the column is in it; and a list of those that are.
    gradient: Floats
    marked: Floats
    touched: Floats


@inlined_views
def columns_in(t: Floats) -> Columns:
    """A table's fields. Split inside a kernel, they share one address and one stride."""
    first_line = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7]
    second_line = t[8], t[9], t[10], t[11], t[12], t[13], t[14], t[15]
    return Columns(*first_line + second_line)


@inlined
def set_rate(columns: Columns, j: int, tally: Any) -> float:
    """The inverse of the objective's curvature along column j. Returns the loss's share of that.

    The L2 term's curvature is certain, so it counts for more with age: steps fall as 1/(l2·rows).
    """
    curvature = tally.curvature * columns.squares[j] / tally.observed
    certain = columns.l2[j] * (1 + tally.age)
    columns.rate[j] = 1 / (curvature + certain) if curvature > 1e-300 else 0.0
    return curvature * columns.rate[j]


@inlined
def _penalised(
    columns: Columns, penalty: Penalty, j: int, tally: Any
) -> tuple[float, float, float]:
    """Column j's coefficient after the penalty that it has run up, and what it then owes.

    L1 that finds the coefficient at zero stays owed, so that noise does not lift it off again
    (the cumulative penalty of Tsuruoka, Tsujii and Ananiadou).
    """
    elapsed = (tally.clock - columns.settled[j]) * columns.rate[j]
    coef, down, up = columns.coef[j], 0.0, 0.0
    if not penalty.smooth:
        down = columns.owed_down[j] + elapsed * penalty.l1[j]
        up = columns.owed_up[j] + elapsed * penalty.l1[j]
        paid = min(max(coef, -up), down) if penalty.l1[j] else 0.0
        coef, down, up = coef - paid, down - paid, up + paid
    coef /= 1 + elapsed * columns.l2[j]
    if penalty.bounded:
        coef = min(max(coef, penalty.lower[j]), penalty.upper[j])
    return coef, down, up


@inlined
def _total(columns: Columns, j: int, coef: float, tally: Any) -> float:
    return columns.total[j] + coef * (tally.averaged - columns.averaged[j])


@inlined
def settle(columns: Columns, penalty: Penalty, j: int, tally: Any) -> None:
    coef, down, up = _penalised(columns, penalty, j, tally)
    columns.coef[j], columns.settled[j] = coef, tally.clock
    if not penalty.smooth:
        columns.owed_down[j], columns.owed_up[j] = down, up
    if tally.averaged:
        columns.total[j], columns.averaged[j] = _total(columns, j, coef, tally), tally.averaged


@kernel
def current(table: Floats, tallies: Any, penalty: Penalty) -> Floats:
    """The intercept and the slopes that settling would give. No batch may be unfinished."""
    tally, columns, out = tallies[0], columns_in(table), np.empty(table.shape[1] + 1)
    intercept = tally.intercept_total / tally.averaged if tally.averaged else tally.intercept
    for j in range(table.shape[1]):
        coef = _penalised(columns, penalty, j, tally)[0]
        out[j + 1] = _total(columns, j, coef, tally) / tally.averaged if tally.averaged else coef
        intercept -= out[j + 1] * columns.centre[j]
    out[0] = intercept
    return out


@kernel
def rescale(chosen: Indices, table: Floats, tallies: Any, constant: float) -> tuple[float, Indices]:
    """Centre and scale by the moments so far.

    Returns a scaled row's mean squared length, and the columns that have a centre.
    """
    tally, columns, length = tallies[0], columns_in(table), constant
    centred, count = np.empty(len(chosen), np.intp), 0
    for j in chosen:
        if columns.stored[j]:
            common = constant != 0 and columns.stored[j] >= _COMMON * tally.observed
            _move_centre(columns, j, tally, common)
            length += set_rate(columns, j, tally)
        centred[count] = j
        count += columns.centre[j] != 0
    return length, centred[:count]


@inlined
def _move_centre(columns: Columns, j: int, tally: Any, to_mean: bool) -> None:
    centre = columns.centre[j] + columns.sums[j] / tally.observed if to_mean else 0.0
    move = centre - columns.centre[j]
    columns.centre[j] = centre
    columns.squares[j] += move * (move * tally.observed - 2 * columns.sums[j])
    columns.sums[j] -= move * tally.observed
    tally.intercept += move * columns.coef[j]
    tally.intercept_total += move * columns.total[j]
