"""Names for the largest weights, in bounded memory.

A weight grows large only if its feature comes often, so looking at a share of the rows finds it.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from gramian.io.hashed_crosses import Batch
from gramian.solvers.ftrl import FTRL

KEPT_NAMES = 1000
# Every row is looked at until this many entries have come, and then a share that dwindles.
_OPENING = 2**17
_LEAST_SHARE = 1 / 32
_NAMED_AT_ONCE = 12
_MASK = 2**16 - 1
# Weights can shrink, so the floor is set again after this many entries.
_PERIOD = 2**21


@dataclass
class Names:
    by_slot: dict[int, str] = field(default_factory=dict)
    #: A weight must be larger than this to be given a name.
    floor: float = 0.0
    entries: int = 0

    def __post_init__(self) -> None:
        # Most large weights have a name already. This table spots nearly all of those at once.
        self._named = np.full(_MASK + 1, -1)

    def review(self, batch: Batch, learner: FTRL) -> None:
        """Name the large weights among a batch that has just been learned."""
        share = max(_OPENING / max(self.entries, _OPENING), _LEAST_SHARE)
        looked = math.ceil(share * (len(batch.indptr) - 1))
        before, self.entries = self.entries, self.entries + len(batch.slots)
        if before // _PERIOD != self.entries // _PERIOD:
            self._forget_small(learner)
        slots = batch.slots[: batch.indptr[looked]]
        sizes = abs(learner.weights(slots))
        large = np.flatnonzero(sizes > self.floor)
        large = large[self._named[slots[large] & _MASK] != slots[large]]
        # Early weights are soon overtaken, so after the opening only the largest few are named.
        most = KEPT_NAMES
        if before >= _OPENING and len(large) > (most := _NAMED_AT_ONCE) * 4:
            large = np.sort(large[np.argpartition(-sizes[large], 4 * most)[: 4 * most]])
        entries = large[np.unique(slots[large], return_index=True)[1]]
        entries = entries[[slot not in self.by_slot for slot in slots[entries].tolist()]]
        entries = np.sort(entries[np.argsort(-sizes[entries], kind="stable")[:most]])
        rows, last = np.searchsorted(batch.indptr, entries, "right") - 1, None
        for row, entry in zip(rows.tolist(), entries.tolist(), strict=True):
            if row != last:
                name, last = batch.namer(row), row
            self.by_slot[int(batch.slots[entry])] = name(entry - batch.indptr[row])
        self._named[slots[entries] & _MASK] = slots[entries]
        if len(self.by_slot) >= 2 * KEPT_NAMES:
            self._forget_small(learner)

    def of_nonzero(self, learner: FTRL) -> dict[int, str]:
        slots = np.array(sorted(self.by_slot), np.intp)
        return {slot: self.by_slot[slot] for slot in slots[learner.weights(slots) != 0].tolist()}

    def _forget_small(self, learner: FTRL) -> None:
        slots = np.array(sorted(self.by_slot), np.intp)
        sizes = abs(learner.weights(slots))
        kept = np.argsort(-sizes, kind="stable")[:KEPT_NAMES]
        self.by_slot = {slot: self.by_slot[slot] for slot in slots[kept].tolist()}
        self._named[:] = -1
        self._named[slots[kept] & _MASK] = slots[kept]
        self.floor = float(sizes[kept[-1]]) if len(kept) == KEPT_NAMES else 0.0
