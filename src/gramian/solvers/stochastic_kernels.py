"""The steps of stochastic descent. Each row costs as much as it has entries."""

from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.penalty import Penalty
from gramian.runtime.compiler import inlined, inlined_loop, kernel
from gramian.runtime.instructions import prefetch
from gramian.solvers.stochastic_state import Columns, columns_in, set_rate, settle

_AHEAD = 8
# Dense rows touch every column, so they pay the penalty only this often.
_SETTLE_EVERY = 16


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
    (y, weights, offsets), columns = targets, columns_in(table)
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
                settle(columns, penalty, slot, tally)

        eta, length = 0.0, steps.intercept_rate
        for slot in range(count):
            j = _column(entries, places, slot)
            if not entries.aligned():
                _fetch_column(entries, coming, slot, columns, steps)
                settle(columns, penalty, j, tally)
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
            settle(columns, penalty, j, tally)
            set_rate(columns, j, tally)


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
def catch_up(chosen: Indices, table: Floats, tallies: Any, penalty: Penalty, steps: Steps) -> None:
    """End an unfinished batch, and apply the penalty that is due. Other columns must owe none."""
    tally, columns = tallies[0], columns_in(table)
    if tally.filled:
        _end_batch(columns, tally, steps)
    for j in chosen:
        settle(columns, penalty, j, tally)
        columns.settled[j] = 0.0
    tally.clock = 0.0  # Late steps are short, and would be lost in rounding beside all the others.


@kernel
def shuffle(order: Indices, seed: int) -> None:
    """Fisher and Yates's shuffle on Knuth's linear congruential generator, for its speed."""
    state = np.uint64(seed)
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = np.intp(np.intp(state >> np.uint64(12)) * 2.0**-52 * (last + 1))
        order[last], order[other] = order[other], order[last]
