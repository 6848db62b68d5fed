"""Rows of hashed features: what every streaming reader gives the learner."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gramian.arrays import Array, Floats, Indices
from gramian.io import faults
from gramian.io.faults import LARGEST_VALUE

#: Names are cut to this length, so that keeping some takes bounded memory.
LONGEST_NAME = 200
_LARGEST_PLAIN = 4


def tamed(values: Array) -> Array:
    """Values beyond ±4 grow only as their logarithm, so that no count can swamp a logit."""
    if values.min(initial=0) >= -_LARGEST_PLAIN and values.max(initial=0) <= _LARGEST_PLAIN:
        return values
    sizes = abs(values)
    plain = np.minimum(sizes, _LARGEST_PLAIN)
    return np.copysign(plain + np.log1p(sizes - plain), values)


@dataclass(frozen=True, kw_only=True)
class HashedRows:
    """CSR rows whose columns are 32-bit hashes."""

    indptr: Indices
    # One for each entry. Its group is its namespace or column; its origin leads to its name.
    hashes: Array
    values: Array
    groups: Array
    origins: Array
    # One for each row. Its number is its line in a file or its row in a table.
    y: Floats
    weights: Floats
    offset: Floats
    numbers: Indices
    faults: Array
    #: Where the row with a number is, in words.
    locate: Callable[[int], str]
    #: The text at fault in the row with a number, given the fault.
    culprit: Callable[[int, int], str]
    #: The names of entries, given their origins and the numbers of their rows.
    spell: Callable[[Array, Indices], list[str]]

    def __len__(self) -> int:
        return len(self.y)

    def names(self, entries: Indices) -> list[str]:
        """The names of some entries, which must ascend."""
        rows = np.searchsorted(self.indptr, entries, "right") - 1
        return self.spell(self.origins[entries], self.numbers[rows])

    def checksum(self) -> int:
        """A CRC-32 of what a learner takes from these rows."""
        checksum = 0
        for part in (self.indptr, self.hashes, self.values, self.y, self.weights, self.offset):
            checksum = zlib.crc32(np.ascontiguousarray(part).data, checksum)
        return checksum

    def labelled(self, binary: bool, largest: float = LARGEST_VALUE) -> HashedRows:
        """These rows with unusable labels marked as faults, and binary labels as 0 and 1."""
        y, found = self.y, self.faults
        unusable = (abs(y) != 1) & (y != 0) if binary else ~(abs(y) <= largest)
        if unusable.any():
            fault = np.where(
                np.isnan(y), faults.NO_LABEL, faults.NOT_BINARY if binary else faults.LABEL
            )
            found = np.where(unusable & (found == faults.NONE), fault, found)
        return replace(self, y=np.maximum(y, 0) if binary else y, faults=found)

    def require_sound(self, remedy: str) -> None:
        """Raise ValueError at the first row with a fault."""
        if self.faults.any():
            row = np.flatnonzero(self.faults)[0]
            number, fault = int(self.numbers[row]), int(self.faults[row])
            problem = faults.MESSAGES[fault].format(self.culprit(number, fault))
            raise ValueError(f"{self.locate(number)}: {problem}. {remedy}")

    def sound(self) -> HashedRows:
        """The rows without a fault."""
        if not self.faults.any():
            return self
        kept, lengths = self.faults == faults.NONE, np.diff(self.indptr)
        entries = np.repeat(kept, lengths)
        return replace(
            self,
            indptr=np.append(0, lengths[kept].cumsum()),
            **{key: getattr(self, key)[entries] for key in _BY_ENTRY},
            **{key: getattr(self, key)[kept] for key in _BY_ROW},
        )


_BY_ENTRY = ("hashes", "values", "groups", "origins")
_BY_ROW = ("y", "weights", "offset", "numbers", "faults")
