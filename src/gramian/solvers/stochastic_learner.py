"""The state of stochastic descent, which depends on the rows seen but not on how they arrived."""

import math
from copy import copy
from typing import Literal, NamedTuple, Self

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.data.dense import Dense
from gramian.data.source import Rows
from gramian.data.statistics import require_finite
from gramian.data.tiles import aligned_zeros
from gramian.losses import Loss
from gramian.penalty import Penalty
from gramian.runtime.instructions import CACHE_LINE
from gramian.runtime.threads import stop_if_abandoned
from gramian.solvers import stochastic_kernels as kernels
from gramian.solvers.stochastic_kernels import Steps
from gramian.solvers.stochastic_state import TALLY, Columns, current, rescale

# The automatic step starts at this share of the step that would fit a typical row exactly, and
# falls as 1/√rows once there have been this many rows for each column.
_FIRST_STEP, _WARM = 0.5, 5
# Values read in one call of a kernel, which Ctrl-C cannot interrupt.
_MOST_VALUES = 4_000_000


class Schedule(NamedTuple):
    """A caller's step: size / (delay + t) ** power at update t, on the columns as given."""

    size: float
    delay: float = 0.0
    power: float = 0.0


class Kind(NamedTuple):
    """What cannot change during a learner's life."""

    #: The intercept's column: 1, or 0 for none.
    constant: float
    #: Whether it chooses its own steps.
    automatic: bool
    #: The row from which updates are averaged, or 0 for never.
    average: int


class Learner:
    """Without a schedule, it steps as if the columns were centred and scaled.

    Scales and step are revised in stages that end at fixed counts of rows, and never at the end of
    a call. A row that the scales do not suit yet is made harmless by the kernel's guard.
    """

    def __init__(self, start: Floats, kind: Kind) -> None:
        constant, automatic, average = self.kind = kind
        self.table = np.zeros((len(Columns._fields), len(start) - 1))
        #: The columns that may have moved, and those that have a centre.
        self.visited, self.centred = np.full(len(start) - 1, not automatic), np.empty(0, np.intp)
        self.tallies = np.zeros(1, TALLY)
        self.tally["intercept"], self.tally["curvature"] = constant * start[0], 1.0
        self.columns.coef[:] = start[1:]
        self.columns.rate[:] = not automatic
        self.steps = Steps(0.0, 0.0, 0.0, 1, automatic, automatic, constant, constant, average)
        self.stage_end = 1 if automatic else math.inf
        #: What the passes of a fit multiply the step by.
        self.damping = 1.0
        #: The loss that shows divergence if it is far exceeded.
        self.reference = 0.0

    @property
    def columns(self) -> Columns:
        return Columns(*self.table)

    @property
    def tally(self) -> np.void:
        return self.tallies[0]

    def copy(self) -> Self:
        twin = copy(self)
        twin.table, twin.tallies = self.table.copy("K"), self.tallies.copy()
        twin.visited = self.visited.copy()
        return twin

    def resumed(self) -> Self:
        """A copy that is ready for new rows."""
        twin = self.copy()
        if self.kind.automatic and not self.steps.observing:
            twin.steps = self.steps._replace(observing=True)
            twin.stage_end = int(self.tally["rows"]) + 1
        return twin

    def coef(self, penalty: Penalty) -> Floats:
        """The intercept and the slopes as they stand, in the caller's units."""
        learner, slopes = self, _of_slopes(penalty)
        if self.tally["filled"]:
            learner = self.copy()
            learner._catch_up(slopes)
        return penalty.clip(current(learner.table, learner.tallies, slopes))

    def move_to(self, coef: Floats, penalty: Penalty) -> None:
        """Take another solver's intercept and slopes, and keep the scales and the step."""
        self.next_pass(penalty, 1.0)
        self.columns.coef[:] = coef[1:]
        self.tally["intercept"] = coef[0] + coef[1:] @ self.columns.centre

    def learn(
        self,
        rows: Rows,
        entries: object,
        order: Indices,
        loss: Loss,
        penalty: Penalty,
        batch_size: int,
        schedule: Schedule | None,
    ) -> float:
        """Step through rows in this order. Returns their total loss, each before its own step."""
        # Dense rows sweep each field. Sparse ones visit a column, whose fields should lie together.
        self.table = _laid_out(self.table, "C" if isinstance(rows.X, Dense) else "F")
        penalty, columns = _of_slopes(penalty), self.columns
        columns.l2[:] = penalty.l2
        if batch_size != self.steps.batch_size:
            self._catch_up(penalty)
            self.steps = self.steps._replace(batch_size=batch_size)
        if schedule is not None:
            size, delay, power = map(float, schedule)
            size *= self.damping / batch_size
            self.steps = self.steps._replace(size=size, delay=delay, power=power)
        elif self.tally["distinct"] == 0 and self.steps.constant:
            columns.centre[:] = rows.X.rows(order[:1]).to_array()[0, 1:]
            require_finite(columns.centre)
            self.centred = np.flatnonzero(columns.centre)
            self.tally["intercept"] += (columns.centre * columns.coef).sum()
        targets = rows.y, rows.weights, np.zeros(1) if rows.offset is None else rows.offset
        learn, most = loss.specialise(kernels.learn), 1 + _MOST_VALUES // (rows.X.row_size + 20)
        self.tally["loss"] = 0.0
        while len(order) and math.isfinite(self.tally["loss"]):
            stop_if_abandoned()
            count = int(min(most, self.stage_end - int(self.tally["rows"])))
            part, order = order[:count], order[count:]
            state = self.centred, self.visited, self.table, self.tallies, penalty, self.steps
            learn(entries, loss.fields, targets, part, *state)
            if self.tally["rows"] == self.stage_end:
                self._next_stage(penalty)
        if self.steps.observing:
            require_finite(columns.squares)
        return float(self.tally["loss"])

    def survey(self, rows: Rows, entries: object, loss: Loss, penalty: Penalty, size: int) -> None:
        """Learn the scales without moving: those of a few rows would spoil a warm start."""
        self.steps, self.damping = self.steps._replace(average=0), 0.0
        self.learn(rows, entries, np.arange(len(rows.y)), loss, penalty, size, None)
        self.next_pass(penalty, 1.0)
        self.steps, self.tally["rows"] = self.steps._replace(average=self.kind.average), 0

    def next_pass(self, penalty: Penalty, damping: float) -> None:
        """Prepare to see the same rows again. Their moments are now known."""
        penalty, self.damping = _of_slopes(penalty), damping
        if self.kind.automatic:
            self._next_stage(penalty)
            self.steps, self.stage_end = self.steps._replace(observing=False), math.inf
        elif self.tally["filled"] or not penalty.smooth:
            self._catch_up(penalty)
        if not penalty.smooth:
            # Over a whole pass the noise cancels, so older debts would only hold wrong zeros.
            self.columns.owed_down[:] = self.columns.owed_up[:] = 0

    def _catch_up(self, penalty: Penalty) -> Indices:
        moved = np.flatnonzero(self.visited)
        kernels.catch_up(moved, self.table, self.tallies, penalty, self.steps)
        return moved

    def _next_stage(self, penalty: Penalty) -> None:
        tally, steps, seen = self.tally, self.steps, int(self.tally["rows"])
        distinct = int(tally["distinct"])
        moved = self._catch_up(penalty)
        if min(tally["recent_loss"], tally["recent_slopes"]) > 1e-300:
            # The parabola with the recent slopes and losses gives the step the target's units.
            tally["curvature"] = tally["recent_slopes"] / (2 * tally["recent_loss"])
        tally["recent_slopes"] /= 4
        tally["recent_loss"] /= 4
        length, self.centred = rescale(moved, self.table, self.tallies, steps.constant)
        # Rows of one batch push the same way as far as the columns are correlated.
        length = max(length, 1.0)
        length += (min(steps.batch_size, distinct) - 1) * math.sqrt(length)
        decay = math.sqrt(1 + distinct / (_WARM * length))
        mean_weight = tally["observed"] / distinct
        self.steps = steps._replace(
            size=float(self.damping * _FIRST_STEP / (length * decay * mean_weight)),
            mean_weight=float(mean_weight),
            intercept_rate=float(steps.constant / tally["curvature"]),
        )
        more = 1 + distinct // 2
        self.stage_end = seen + (more - more % steps.batch_size or more)


def _laid_out(table: Floats, order: Literal["C", "F"]) -> Floats:
    """The table in this order, starting at a cache line."""
    if table.flags[order] and table.ctypes.data % CACHE_LINE == 0:
        return table
    aligned = aligned_zeros(1, table.size).reshape(table.shape, order=order)
    aligned[:] = table
    return aligned


def _of_slopes(penalty: Penalty) -> Penalty:
    l1, l2, lower, upper, smooth, bounded = penalty
    return Penalty(l1[1:], l2[1:], lower[1:], upper[1:], smooth, bounded)
