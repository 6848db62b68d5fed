"""The loops of stochastic descent and their state. Each row costs as much as it has entries."""

from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.penalty import Penalty
from gramian.runtime.compiler import inlined, inlined_loop, inlined_views, kernel
from gramian.runtime.instructions import prefetch

_AHEAD = 8
# Dense rows touch every column, so they pay the penalty only this often.
_SETTLE_EVERY = 16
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


class Steps(NamedTuple):
    """After t rows the step on a batch's summed gradient is size / (delay + t) ** power."""

    size: float
    delay: float
    power: float
    batch_size: int
    #: Whether to shorten a step that would take its rows' loss past zero and up the other side.
    guarded: bool
    #: Whether to add the rows to the columns' moments.
    observing: bool
    #: The intercept's column, 1 or 0, and its multiplier of the step.
    constant: float
    intercept_rate: float
    #: The row from which updates are averaged, or 0 for never.
    average: int = 0
    mean_weight: float = 1.0


@kernel
def learn(
    entries: Any,
    loss: Any,
    targets: tuple[Floats, Floats, Floats],
    order: Indices,
    centred: Indices,
    visited: Array,
    table: Floats,
    tallies: Any,
    penalty: Penalty,
    steps: Steps,
) -> None:
    """Step through these rows. A weight or an offset may be one value for all of them."""
    (y, weights, offsets), columns = targets, _columns(table)
    tally, coef, rate = tallies[0], columns.coef, columns.rate
    places, values = np.empty(len(coef) + 1, np.uintp), np.empty(len(coef) + 1)
    for slot, column in enumerate(centred):
        places[slot], columns.held[column] = column, 0
    for k, i in enumerate(order):
        ahead = order[min(k + _AHEAD, len(order) - 1)]
        entries.prefetch_span(order[min(k + 2 * _AHEAD, len(order) - 1)])
        entries.prefetch(ahead, True)
        prefetch(y, 8 * ahead, True)
        prefetch(weights, 8 * min(ahead, len(weights) - 1), True)
        prefetch(offsets, 8 * min(ahead, len(offsets) - 1), True)
        coming = entries.span(order[min(k + 1, len(order) - 1)])
        weight = weights[min(i, len(weights) - 1)]
        count = _read(entries, i, centred, columns, places, values)
        if steps.observing:
            _count_entries(entries, i, weight, visited, columns)
            _observe(entries, places, values, count, weight, columns, tally, penalty)
            tally.age += steps.size * steps.mean_weight
        if entries.aligned() and (tally.averaged or tally.rows % _SETTLE_EVERY == 0):
            for slot in range(count):
                _settle(columns, penalty, slot, tally)

        eta, length = 0.0, steps.intercept_rate
        for slot in range(count):
            j = _column(entries, places, slot)
            if not entries.aligned():
                _fetch_column(entries, coming, slot, columns, steps)
                _settle(columns, penalty, j, tally)
            eta += values[slot] * coef[j]
            length += values[slot] * values[slot] * rate[j]
        value, slope = _weighted(
            loss, y[i], eta, tally.intercept, offsets[min(i, len(offsets) - 1)], weight, tally
        )

        if steps.batch_size == 1:
            step = _step(steps, tally.rows)
            move = slope * _guard(steps, step, value, slope * slope * length)
            for slot in range(count):
                j = _column(entries, places, slot)
                coef[j] -= move * rate[j] * values[slot]
            _end_update(tally, steps, move, step * weight)
        else:
            _add_to_batch(entries, places, values, count, slope, columns, tally)
            tally.batch_loss += value
            tally.batch_weight += weight
            if tally.filled == steps.batch_size:
                _end_batch(columns, tally, steps)


@inlined_views
def _columns(t: Floats) -> Columns:
    """A table's fields. Split inside a kernel, they share one address and one stride."""
    first_line = t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7]
    second_line = t[8], t[9], t[10], t[11], t[12], t[13], t[14], t[15]
    return Columns(*first_line + second_line)


@inlined
def _column(entries: Any, places: Array, slot: int) -> Any:
    return np.uintp(slot) if entries.aligned() else places[slot]


@inlined
def _fetch_column(entries: Any, span: Any, slot: int, columns: Columns, steps: Steps) -> None:
    """One column of a later row. Asking for all at once would stall on the first few misses."""
    if span.start + slot < span.stop:
        offset = columns.coef.strides[0] * np.intp(entries.entry(0, span.start + slot)[0])
        prefetch(columns.rate, offset, True)
        if steps.observing:
            prefetch(columns.squares, offset, True)


@inlined
def _read(
    entries: Any, i: int, centred: Indices, columns: Columns, places: Array, values: Floats
) -> Any:
    """Put row i less the centre in `values`, the centred columns first, and return its length."""
    if entries.aligned():
        for position in entries.span(i):
            values[position] = entries.entry(i, position)[1] - columns.centre[position]
        return np.uintp(len(columns.coef))
    count = np.uintp(len(centred))
    for position in entries.span(i):
        j, value = entries.entry(i, position)
        # Always write, and advance only to keep: a branch here is unpredictable.
        places[count], values[count] = j, value
        columns.held[j] += value
        count += np.uintp((columns.centre[j] == 0) & (value != 0))
    for slot in range(len(centred)):
        j = places[slot]
        values[slot], columns.held[j] = columns.held[j] - columns.centre[j], 0
    return np.uintp(count)


@inlined
def _count_entries(entries: Any, i: int, weight: float, visited: Array, columns: Columns) -> None:
    for position in entries.span(i):
        j, value = entries.entry(i, position)
        columns.stored[j] += weight * (entries.aligned() or value != 0)
        visited[j] = True


@inlined_loop
def _observe(
    entries: Any,
    places: Array,
    values: Floats,
    count: int,
    weight: float,
    columns: Columns,
    tally: Any,
    penalty: Penalty,
) -> None:
    """Add a row to the moments, and give a rate to any column that varies for the first time."""
    tally.observed += weight
    tally.distinct += 1
    fresh = 0
    for slot in range(count):
        j, value = _column(entries, places, slot), values[slot]
        columns.sums[j] += weight * value
        columns.squares[j] += weight * value * value
        fresh += (columns.rate[j] == 0) & (value != 0)
    for slot in range(count if fresh else np.uintp(0)):
        j = _column(entries, places, slot)
        if columns.rate[j] == 0:
            _settle(columns, penalty, j, tally)
            _set_rate(columns, j, tally)


@inlined
def _set_rate(columns: Columns, j: int, tally: Any) -> float:
    """The inverse of the objective's curvature along column j. Returns the loss's share of that.

    The L2 term's curvature is certain, so it counts for more with age: steps fall as 1/(l2·rows).
    """
    curvature = tally.curvature * columns.squares[j] / tally.observed
    certain = columns.l2[j] * (1 + tally.age)
    columns.rate[j] = 1 / (curvature + certain) if curvature > 1e-300 else 0.0
    return curvature * columns.rate[j]


@inlined
def _weighted(
    loss: Any, y: float, product: float, intercept: float, offset: float, weight: float, tally: Any
) -> tuple[float, float]:
    """A row's weighted loss and slope, which are added to the tally."""
    value, slope, _ = loss.pointwise(y, product + (intercept + offset))
    tally.rows += 1
    tally.loss += weight * value + 0 * product  # A flat loss would hide a NaN.
    tally.recent_loss += weight * value
    tally.recent_slopes += weight * slope * slope
    return weight * value, weight * slope


@inlined
def _step(steps: Steps, rows: int) -> float:
    return steps.size / (steps.delay + rows) ** steps.power if steps.power else steps.size


@inlined
def _guard(steps: Steps, step: float, loss: float, fall: float) -> float:
    """At most twice Polyak's step, which under squared loss fits a single row exactly."""
    return 2 * loss / fall if steps.guarded and 0 < 2 * loss < step * fall else step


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
def _settle(columns: Columns, penalty: Penalty, j: int, tally: Any) -> None:
    coef, down, up = _penalised(columns, penalty, j, tally)
    columns.coef[j], columns.settled[j] = coef, tally.clock
    if not penalty.smooth:
        columns.owed_down[j], columns.owed_up[j] = down, up
    if tally.averaged:
        columns.total[j], columns.averaged[j] = _total(columns, j, coef, tally), tally.averaged


@inlined
def _end_update(tally: Any, steps: Steps, intercept_move: float, elapsed: float) -> None:
    tally.intercept -= intercept_move * steps.intercept_rate
    tally.clock += elapsed
    if 0 < steps.average <= tally.rows:
        tally.averaged += 1
        tally.intercept_total += tally.intercept


@inlined_loop
def _add_to_batch(
    entries: Any,
    places: Array,
    values: Floats,
    count: int,
    slope: float,
    columns: Columns,
    tally: Any,
) -> None:
    for slot in range(count):
        columns.gradient[_column(entries, places, slot)] += slope * values[slot]
    for slot in range(count if tally.touched < len(columns.coef) else np.uintp(0)):
        j = _column(entries, places, slot)
        if not columns.marked[j]:
            columns.marked[j], columns.touched[tally.touched] = 1, j
            tally.touched += 1
    tally.batch_slope += slope
    tally.filled += 1


@inlined
def _end_batch(columns: Columns, tally: Any, steps: Steps) -> None:
    fall = tally.batch_slope**2 * steps.intercept_rate
    for k in range(tally.touched):
        j = np.uintp(columns.touched[k])
        fall += columns.gradient[j] ** 2 * columns.rate[j]
    step = _step(steps, (tally.rows - 1) // steps.batch_size + 1)
    move = _guard(steps, step, tally.batch_loss, fall)
    for k in range(tally.touched):
        j = np.uintp(columns.touched[k])
        columns.coef[j] -= move * columns.rate[j] * columns.gradient[j]
        columns.gradient[j] = columns.marked[j] = 0
    _end_update(tally, steps, move * tally.batch_slope, step * tally.batch_weight)
    tally.filled = tally.touched = 0
    tally.batch_loss = tally.batch_slope = tally.batch_weight = 0.0


@kernel
def current(table: Floats, tallies: Any, penalty: Penalty) -> Floats:
    """The intercept and the slopes that settling would give. No batch may be unfinished."""
    tally, columns, out = tallies[0], _columns(table), np.empty(table.shape[1] + 1)
    intercept = tally.intercept_total / tally.averaged if tally.averaged else tally.intercept
    for j in range(table.shape[1]):
        coef = _penalised(columns, penalty, j, tally)[0]
        out[j + 1] = _total(columns, j, coef, tally) / tally.averaged if tally.averaged else coef
        intercept -= out[j + 1] * columns.centre[j]
    out[0] = intercept
    return out


@kernel
def catch_up(chosen: Indices, table: Floats, tallies: Any, penalty: Penalty, steps: Steps) -> None:
    """End an unfinished batch, and apply the penalty that is due. Other columns must owe none."""
    tally, columns = tallies[0], _columns(table)
    if tally.filled:
        _end_batch(columns, tally, steps)
    for j in chosen:
        _settle(columns, penalty, j, tally)
        columns.settled[j] = 0.0
    tally.clock = 0.0  # Late steps are short, and would be lost in rounding beside all the others.


@kernel
def rescale(chosen: Indices, table: Floats, tallies: Any, constant: float) -> tuple[float, Indices]:
    """Centre and scale by the moments so far.

    Returns a scaled row's mean squared length, and the columns that have a centre.
    """
    tally, columns, length = tallies[0], _columns(table), constant
    centred, count = np.empty(len(chosen), np.intp), 0
    for j in chosen:
        if columns.stored[j]:
            common = constant != 0 and columns.stored[j] >= _COMMON * tally.observed
            _move_centre(columns, j, tally, common)
            length += _set_rate(columns, j, tally)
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


@kernel
def shuffle(order: Indices, seed: int) -> None:
    """Fisher and Yates's shuffle on Knuth's linear congruential generator, for its speed."""
    state = np.uint64(seed)
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp(np.intp(state >> np.uint64(12)) * 2.0**-52 * (last + 1))
        order[last], order[other] = order[other], order[last]
