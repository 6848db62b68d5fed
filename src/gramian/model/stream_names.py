"""Names for the largest weights, in bounded memory.

A weight changes only when its feature comes, and then the feature's name is at hand. So the
learner points out each weight that rises to the size of those that are kept, and no other entry
is looked at.
"""

from dataclasses import dataclass, field

import numpy as np

from gramian.arrays import Array, Indices
from gramian.io.hashed_crosses import Batch
from gramian.solvers.ftrl import FTRL, Watch

#: Twice the number promised, since a kept weight may shrink below one that was passed over.
KEPT_NAMES = 2000
#: The floor is set again after this many entries, so that it follows weights that shrink.
_PERIOD = 2**21
_LEAST_FLOOR = float(np.finfo(np.float32).tiny)
_EVERY_NEWCOMER = Watch(_LEAST_FLOOR, 0.0)


@dataclass
class Names:
    #: For each slot, whether it is in `by_slot`.
    named: Array
    by_slot: dict[int, str] = field(default_factory=dict)
    #: The floor is the size of the smallest kept weight. The ceiling is the highest floor so far,
    #: so every weight above it has a name.
    watch: Watch = _EVERY_NEWCOMER
    entries_since_ranking: int = 0

    def note(self, batch: Batch, risen: Indices, learner: FTRL) -> None:
        """Name the entries that the learner pointed out in a batch, if they are still large."""
        unnamed = risen[~self.named[batch.slots[risen]]]
        slots, first = np.unique(batch.slots[unnamed], return_index=True)
        self.entries_since_ranking += len(batch.slots)
        if len(self.by_slot) + len(slots) > 2 * KEPT_NAMES or self.entries_since_ranking > _PERIOD:
            large = self._rank(slots, learner)
        else:
            large = abs(learner.weights(slots)) >= self.watch.floor
        if len(entries := np.sort(unnamed[first[large]])):
            self.by_slot.update(
                zip(batch.slots[entries].tolist(), batch.names(entries), strict=True)
            )
            self.named[batch.slots[entries]] = True

    def of_largest(self, learner: FTRL) -> dict[int, str]:
        self._rank(np.empty(0, np.intp), learner)
        return self.by_slot

    def _rank(self, newcomers: Array, learner: FTRL) -> Array:
        """Forget all but the largest weights. Returns which newcomers are among those."""
        count = len(self.by_slot)
        slots = np.append(np.fromiter(self.by_slot, np.intp, count), newcomers)
        sizes = abs(learner.weights(slots))
        place = len(sizes) - KEPT_NAMES
        floor = max(float(np.partition(sizes, place)[place]) if place >= 0 else 0, _LEAST_FLOOR)
        kept, tied = sizes > floor, np.flatnonzero(sizes == floor)
        # Among equal weights, `top_weights` shows the lowest slots.
        kept[tied[np.argsort(slots[tied])[: KEPT_NAMES - kept.sum()]]] = True
        forgotten = slots[:count][~kept[:count]]
        self.named[forgotten] = False
        for slot in forgotten.tolist():
            del self.by_slot[slot]
        self.watch, self.entries_since_ranking = Watch(floor, max(floor, self.watch.ceiling)), 0
        return kept[count:]
