"""Vowpal Wabbit's feature hashing, so that both programs give a feature the same weight."""

import numpy as np

from gramian.arrays import Array
from gramian.io.scanning import ZERO, byte, is_digit, padded, word
from gramian.runtime.compiler import exact_kernel, inlined

#: The hash of the feature that is 1 in every row.
CONSTANT = 11650396
#: A pair of features hashes to (CROSS_PRIME · i) ^ j.
CROSS_PRIME = 16777619
_LOW = 0xFFFFFFFF


@inlined
def hash_span(text: Array, start: int, stop: int, seed: int) -> int:
    """32-bit MurmurHash3 of text[start:stop], except that digits alone give their number + seed."""
    number, at = 0, start
    while at < stop and is_digit(byte(text, at)):
        number = (10 * number + byte(text, at) - ZERO) & _LOW
        at += 1
    return (number + seed) & _LOW if at == stop else _murmur(text, start, stop, seed)


@inlined
def _murmur(text: Array, start: int, stop: int, seed: int) -> int:
    state, at = seed, start
    while at + 4 <= stop:
        state = (_rotate(state ^ _scramble(word(text, at)), 13) * 5 + 0xE6546B64) & _LOW
        at += 4
    # An empty tail scrambles to zero, so it needs no branch.
    state ^= _scramble(word(text, at) & ((1 << 8 * (stop - at)) - 1))
    state ^= stop - start
    state = ((state ^ state >> 16) * 0x85EBCA6B) & _LOW
    state = ((state ^ state >> 13) * 0xC2B2AE35) & _LOW
    return state ^ state >> 16


@inlined
def _scramble(block: int) -> int:
    return (_rotate((block * 0xCC9E2D51) & _LOW, 15) * 0x1B873593) & _LOW


@inlined
def _rotate(value: int, count: int) -> int:
    # Narrowing each half lets the compiler see a 32-bit rotation.
    return np.int64(np.uint32(value << count) | np.uint32(value >> 32 - count))  # type: ignore[return-value]


@exact_kernel
def hash_spans(text: Array, ends: Array, seed: int) -> Array:
    """The hashes of strings that lie end to end in `text`."""
    hashes, start = np.empty(len(ends), np.uint32), 0
    for k in range(len(ends)):
        hashes[k] = hash_span(text, start, ends[k], seed)
        start = ends[k]
    return hashes


def hash_name(name: str, seed: int = 0) -> int:
    encoded = name.encode()
    return int(hash_spans(padded(encoded), np.array([len(encoded)]), seed)[0])
