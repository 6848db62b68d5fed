"""From hashed rows to the learner's entries: features, then their pairs and triples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gramian.arrays import Array, Indices
from gramian.io.hashed_rows import HashedRows
from gramian.io.hashing import CONSTANT, CROSS_PRIME
from gramian.runtime.compiler import exact_kernel, inlined

MAX_CROSSES = 1_000_000
#: Crosses are made for about this many entries at a time.
_BATCH_ENTRIES = 2**21
_NOTHING = -1


class Crosses(NamedTuple):
    """Which groups of entries make features."""

    #: For each group, whether its entries are features by themselves.
    alone: Array
    #: Three groups for each triple; a pair's third is -1.
    terms: Indices
    #: Whether each row gets Vowpal Wabbit's constant feature.
    constant: bool

    @classmethod
    def of(cls, alone: Array, terms: list[tuple[int, ...]], constant: bool) -> Crosses:
        padded = [(*term, _NOTHING)[:3] for term in terms]
        return cls(alone, np.array(padded, np.int64).reshape(-1, 3), constant)


@dataclass(frozen=True)
class Batch:
    """The rows `span` of `rows`, with each entry's slot in the table of weights."""

    rows: HashedRows
    crosses: Crosses
    span: slice
    indptr: Indices
    slots: Array
    values: Array
    #: How many of each row's entries are not crosses, or None if all are not.
    n_plain: Indices | None

    def names(self, entries: Indices) -> list[str]:
        """The names of some entries, which must ascend."""
        if self.n_plain is None:
            return self.rows.names(entries)
        # Their rows are crossed again, this time noting what each entry was made from.
        rows = np.searchsorted(self.indptr, entries, "right") - 1
        distinct, which = np.unique(rows, return_inverse=True)
        room = int(np.diff(self.indptr)[distinct].sum())
        noted = np.empty((room, 3), np.int32)
        starts = _cross_rows(self.rows, self.crosses, self.span.start + distinct, room, noted)[0]
        parents = noted[starts[which] + entries - self.indptr[rows]]
        members = np.unique(parents[parents != _NOTHING])
        name = dict(zip(members.tolist(), self.rows.names(members), strict=True))
        return [
            "*".join([name[k] for k in made_from if k != _NOTHING]) or "Constant"
            for made_from in parents.tolist()
        ]


def batches(rows: HashedRows, crosses: Crosses, bits: int) -> Iterator[Batch]:
    """The rows in order, in batches of bounded size."""
    mask = np.uint32(2**bits - 1)
    if not len(crosses.terms) and not crosses.constant and crosses.alone.all():
        span = slice(0, len(rows))
        yield Batch(rows, crosses, span, rows.indptr, rows.hashes & mask, rows.values, None)
        return
    counts = _count(rows.indptr, rows.groups, crosses)
    if (over := np.flatnonzero(counts > MAX_CROSSES)).size:
        raise ValueError(
            f"{rows.locate(rows.numbers[over[0]])}: {counts[over[0]]:,.0f} crosses are over the "
            f"limit of {MAX_CROSSES:,} for a row. Cross fewer or smaller namespaces."
        )
    ends = np.append(0, np.cumsum(counts + np.diff(rows.indptr) + 1)).astype(np.int64)
    start = 0
    while start < len(rows):
        stop = min(int(np.searchsorted(ends, ends[start] + _BATCH_ENTRIES)), len(rows))
        span, room = slice(start, stop), int(ends[stop] - ends[start])
        indptr, slots, values, n_plain = _cross_rows(
            rows, crosses, np.arange(start, stop), room, np.empty((0, 3), np.int32)
        )
        slots &= mask
        yield Batch(rows, crosses, span, indptr, slots, values, n_plain)
        start = stop


class _CrossedEntries(NamedTuple):
    hashes: Array
    values: Array
    #: The entries that each was made from. Left alone if it has no rows.
    parents: Array


def _cross_rows(
    rows: HashedRows, crosses: Crosses, chosen: Indices, room: int, parents: Array
) -> tuple[Indices, Array, Array, Indices]:
    out = _CrossedEntries(np.empty(room, np.uint32), np.empty(room, np.float32), parents)
    indptr, n_plain = _cross(
        chosen, rows.indptr, rows.hashes, rows.values, rows.groups, crosses, out
    )
    return indptr, out.hashes[: indptr[-1]], out.values[: indptr[-1]], n_plain


@exact_kernel
def _count(indptr: Indices, groups: Array, crosses: Crosses) -> Array:
    """Each row's number of crosses. Neighbours in a term that share a group count i ≤ j."""
    sizes, counts = np.zeros(len(crosses.alone)), np.zeros(len(indptr) - 1)
    for row in range(len(counts)):
        for k in range(indptr[row], indptr[row + 1]):
            sizes[groups[k]] += 1
        for term in range(len(crosses.terms)):
            count, run = sizes[crosses.terms[term, 0]], 1
            for place in range(1, 3):
                group = crosses.terms[term, place]
                if group != _NOTHING:
                    run = run + 1 if group == crosses.terms[term, place - 1] else 1
                    count = count * (sizes[group] + run - 1) / run
            counts[row] += count
        for k in range(indptr[row], indptr[row + 1]):
            sizes[groups[k]] = 0
    return counts


@inlined
def _put(
    out: _CrossedEntries, count: int, hashed: Any, value: Any, parents: tuple[int, int, int]
) -> int:
    out.hashes[np.uint64(count)], out.values[np.uint64(count)] = hashed, value
    if len(out.parents):
        out.parents[count, 0], out.parents[count, 1], out.parents[count, 2] = parents
    return count + 1


@exact_kernel
def _cross(
    chosen: Indices,
    indptr: Indices,
    hashes: Array,
    values: Array,
    groups: Array,
    crosses: Crosses,
    out: _CrossedEntries,
) -> tuple[Indices, Indices]:
    ends, n_plain = np.zeros(len(chosen) + 1, np.int64), np.empty(len(chosen), np.int64)
    # A row's entries in each group form a linked list.
    first = np.full(len(crosses.alone), _NOTHING)
    following = np.empty(np.diff(indptr).max(), np.int64)
    count = 0
    for row in range(len(n_plain)):
        start, stop = indptr[chosen[row]], indptr[chosen[row] + 1]
        for i in range(stop - 1, start - 1, -1):
            following[i - start], first[groups[i]] = first[groups[i]], i
        for i in range(start, stop):
            if crosses.alone[groups[i]]:
                count = _put(out, count, np.int64(hashes[i]), values[i], (i, -1, -1))
        if crosses.constant:
            count = _put(out, count, CONSTANT, np.float32(1), (-1, -1, -1))
        n_plain[row] = count - ends[row]
        for term in range(len(crosses.terms)):
            a, b, c = crosses.terms[term, 0], crosses.terms[term, 1], crosses.terms[term, 2]
            i = first[a]
            while i != _NOTHING:
                j = i if b == a else first[b]
                while j != _NOTHING:
                    pair, value = (CROSS_PRIME * hashes[i]) ^ hashes[j], values[i] * values[j]
                    if c == _NOTHING:
                        count = _put(out, count, pair, value, (i, j, -1))
                    else:
                        k = j if c == b else first[c]
                        while k != _NOTHING:
                            triple = (CROSS_PRIME * pair) ^ hashes[k]
                            count = _put(out, count, triple, value * values[k], (i, j, k))
                            k = following[k - start]
                    j = following[j - start]
                i = following[i - start]
        for i in range(start, stop):
            first[groups[i]] = _NOTHING
        ends[row + 1] = count
    return ends, n_plain
