"""Data that is read a batch at a time, anew for each pass, by threads or by Dask's workers."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, Self

from gramian.runtime.threads import fold, merge, stop_if_abandoned, use_threads

_FAN_IN = 8


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


@dataclass(frozen=True, eq=False)
class Batches:
    """Each step turns an item into any number of others. Parts and steps must be picklable."""

    parts: Sequence[Any]
    steps: tuple[Callable[[Any], Iterable[Any]], ...] = ()
    #: A Dask client, or True for Dask's current scheduler. Parts may then be delayed objects.
    client: Any = None
    #: The number of passes so far, in a list that is shared with all that derive from these.
    passes: list[int] = field(default_factory=lambda: [0])

    def then(self, step: Callable[[Any], Iterable[Any]]) -> Self:
        return replace(self, steps=(*self.steps, step))

    def sum(self, function: Callable[[Any], Any]) -> Any:
        """One pass: merge `function(batch)` in a fixed order. None if there is no batch."""
        self.passes[0] += 1
        job = partial(_sum_part, self.steps, function)
        if self.client is None:
            return fold(job, self.parts).value
        return self._sum_on_dask(partial(_on_one_thread, job)).value

    def _sum_on_dask(self, job: Callable[[Any], _Total]) -> _Total:
        from dask.delayed import delayed

        # As a task of its own, the job travels once and not with every part.
        shared = delayed(job, traverse=False)
        level = [delayed(_apply)(shared, delayed(part, traverse=False)) for part in self.parts]
        while len(level) > 1:
            level = [
                delayed(_merge_copies)(*level[k : k + _FAN_IN])
                for k in range(0, len(level), _FAN_IN)
            ]
        return level[0].compute(scheduler=None if self.client is True else self.client)


@dataclass
class _Total:
    """A sum that may have no terms yet."""

    value: Any = None

    def __iadd__(self, other: _Total) -> _Total:
        if other.value is not None:
            self.value = other.value if self.value is None else merge(self.value, other.value)
        return self


def _items(steps: Sequence[Callable[[Any], Iterable[Any]]], item: Any) -> Iterator[Any]:
    if not steps:
        yield item
        return
    for made in steps[0](item):
        yield from _items(steps[1:], made)


def _sum_part(steps: Sequence[Any], function: Callable[[Any], Any], part: Any) -> _Total:
    total = _Total()
    for batch in _items(steps, part):
        stop_if_abandoned()
        total += _Total(function(batch))
    return total


def _on_one_thread(job: Callable[[Any], _Total], part: Any) -> _Total:
    with use_threads(1, float("inf")):  # Dask shares out the cores.
        return job(part)


def _apply(job: Callable[[Any], _Total], part: Any) -> _Total:
    return job(part)


def _merge_copies(*totals: _Total) -> _Total:
    """Merging changes its input, which Dask would use again after losing a worker."""
    return reduce(merge, map(copy.deepcopy, totals))
