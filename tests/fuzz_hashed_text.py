"""Seeded fuzzing of the text parsers and the crosses. Run with NUMBA_BOUNDSCHECK=1."""

import random

import numpy as np
import pytest

from gramian.io.hashed_crosses import Crosses, batches
from gramian.io.hashing import hash_spans
from gramian.io.lines import Chunk
from gramian.io.scanning import padded
from gramian.io.svmlight import parse_svmlight
from gramian.io.vw import parse_vw

SEEDS = [
    b"1 2 0.5 'tag|a:2 x y:1.5 z:red |b 12 w:-1e-3",
    b"-1 qid:3 0:1 7:2.5e+3 # note",
    b"1 1:1 2:1 3:1",
    b"|a b c d e f g|a|a|b b",
    b"",
]
PARTS = [b"|", b":", b" ", b"\n", b"\r", b"\0", b"#", b"e", b"-", b".", b"9" * 40, b"qid:", b"nan"]
CROSSES = Crosses.of(np.ones(256, bool), [(97, 97), (97, 98, 98), (32, 97), (97, 97, 97)], True)


def mutated(rng):
    text = bytearray(b"\n".join(rng.choices(SEEDS, k=rng.randint(1, 3))))
    for _ in range(rng.randint(0, 5)):
        at = rng.randint(0, len(text))
        text[at : at + rng.choice([0, 0, 1, 3, 99])] = rng.choice([*PARTS, rng.randbytes(2), b""])
    return bytes(text)


def main():
    # Without bounds checks, nothing below could fail. The bytes past this view are real.
    with pytest.raises(IndexError):
        hash_spans(padded(b"abcdefgh")[:6], np.array([6]), 0)
    rng, sound, spoilt = random.Random(0), 0, 0
    for _ in range(5000):
        text = mutated(rng)
        chunk = Chunk("text", 1, text.count(b"\n") + 1, padded(text), 0)
        for rows in (parse_vw(chunk), parse_svmlight(chunk)):
            for row in np.flatnonzero(rows.faults):
                rows.culprit(rows.numbers[row], rows.faults[row])
            kept = rows.sound()
            sound, spoilt = sound + len(kept), spoilt + len(rows) - len(kept)
            assert np.isfinite(kept.values).all(), text
            for batch in batches(kept, CROSSES, 8):
                names = batch.names(np.arange(len(batch.slots)))
                assert sum(map(bool, names)) == len(batch.slots), text
    assert min(sound, spoilt) > 2500


if __name__ == "__main__":
    main()
