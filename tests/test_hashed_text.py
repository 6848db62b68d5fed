"""The text parsers, the hash and the crosses, against independent implementations."""

import gzip
import os
import subprocess
import sys
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file
from sklearn.utils import murmurhash3_32

import gramian
from gramian.io import hashed_crosses, lines
from gramian.io.hashing import hash_name
from gramian.io.scanning import padded
from gramian.io.svmlight import read_svmlight
from gramian.io.vw import parse_vw

from support import shared


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.vw"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def H(text, seed=0):
    if text.isascii() and text.isdigit():
        return (int(text) + seed) % 2**32
    return murmurhash3_32(text, seed, positive=True)


def parsed(line):
    return parse_vw(lines.Chunk("text", 1, 1, padded(line.encode()), 0))


def test_names_hash_by_murmurhash_and_digits_by_value():
    names = ["abcdefghi" * 5, "é日本", "007", "12a", "99999999999"]
    names += [names[0][:size] for size in range(1, 40)]
    for name, seed in product(names, [0, 1, 2**32 - 1]):
        assert hash_name(name, seed) == H(name, seed)


def test_every_part_of_a_vw_line():
    long = "x" * 70
    rows = parsed(f"-1 2.5 0.25 'tag |user:2 a b:1.5\t17 z:0 c:red|ad {long}| plain:-1e-2 ")
    user, ad = H("user"), H("ad")
    expected = [H("a", user), H("b", user), H("17", user), H("red", H("c", user)), H(long, ad)]
    assert rows.hashes.tolist() == [*expected, H("plain")]
    assert_array_equal(rows.values, np.float32([2, 3, 2, 2, 1, -0.01]))
    assert (rows.y[0], rows.weights[0], rows.offset[0], rows.faults[0]) == (-1, 2.5, 0.25, 0)
    names = rows.names(np.arange(6))
    assert names == ["user^a", "user^b", "user^17", "user^c:red", f"ad^{long}", "plain"]


@pytest.mark.parametrize(
    ("header", "weight"), [("1 tag", 1), ("1 7", 1), ("1 7 ", 7), ("1 7 8", 7), ("1", 1)]
)
def test_a_word_against_the_bar_is_a_tag(header, weight):
    rows = parsed(header + "| a")
    assert (rows.y[0], rows.weights[0], rows.offset[0], rows.faults[0]) == (1, weight, 0, 0)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("2 | a:1,5", "'a:1,5'"),
        ("3 | a:nan", "'a:nan'"),
        ("x | a:1", "label 'x'"),
        ("1 | a:-Inf", "not a finite"),
        ("1 | a:Infinity", "not a finite"),
        ("1 | a:1e39", "too large"),
        ("1 | a:", "'a:'"),
        ("1 | :3", "':3'"),
        ("1 | a:1:2", "'a:1:2'"),
        ("1 |n:x a", "'n:x'"),
        ("1 | a\0b", "not a name"),
        ("1 -2 | a", "weight '-2'"),
        ("1 1 0 0 | a", "unexpected"),
        ("| a", "label is missing"),
        ("1 a b", "no '|'"),
    ],
)
def test_a_malformed_vw_line_is_an_error_with_its_place(write, line, problem):
    path = write(f"1 | a\n\n{line}\n0 | b\n")
    with pytest.raises(ValueError, match=r"data\.vw, line 3: ") as caught:
        gramian.stream(path, bits=10, family="gaussian")
    assert problem in str(caught.value)
    model = gramian.stream(path, bits=10, family="gaussian", skip_bad_lines=True)
    clean = gramian.stream(write("1 | a\n0 | b\n"), bits=10, family="gaussian")
    assert (model.rows, model.skipped) == (2, 1)
    assert_array_equal(model.weights, clean.weights)


@pytest.mark.parametrize(
    "line", ["1 2", "1 a:1", "1 -1:1", "1 1:1,5", "1 1:nan", "x 1:1", "1 1:1 1:2", "1 3000000000:1"]
)
def test_a_malformed_svmlight_line_is_an_error_with_its_place(write, line):
    with pytest.raises(ValueError, match=r"data\.svm, line 3: "):
        read_svmlight(write(f"# comment\n1 1:1\n{line}\n", "data.svm"))


def test_svmlight_columns_are_the_indices_as_written(write):
    X, y = read_svmlight(write("1 qid:4 2:5 0:1 # note\n\n0 1:2\n-1"))
    assert_array_equal(X.toarray(), [[1, 0, 5], [0, 2, 0], [0, 0, 0]])
    assert_array_equal(y, [1, 0, -1])
    assert_array_equal(read_svmlight(write("1 2:5\n"), 4)[0].toarray(), [[0, 0, 5, 0]])
    with pytest.raises(ValueError, match="line 1: index 2 does not fit"):
        read_svmlight(write("1 2:5\n"), 2)
    with pytest.raises(ValueError, match="has no rows"):
        read_svmlight(write("# nothing\n"))


def test_a_streamed_model_never_guesses_the_index_base(write):
    model = gramian.stream(write("1 0:1 2:3\n0 1:2\n", "train"), l1=0)
    assert model.slots.tolist() == [0, 1, 2]
    logit = model.intercept + 3 * float(model.weights[2])
    assert model.predict(write("1 2:3\n2:3\n", "test")) == pytest.approx(
        [1 / (1 + np.exp(-logit))] * 2
    )


@pytest.mark.parametrize("style", ["{!r}", "{:.18e}", "{:.6g}", "{:+.30f}"])
def test_numbers_are_read_as_python_reads_them(write, style):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal(3000) * 10.0 ** rng.integers(-250, 250, 3000)
    texts = [style.format(number) for number in numbers.tolist()] + ["0e999", "1e-999", ".5", "5."]
    if style.endswith("f}"):  # Digits beyond the 18th are dropped, so these must not need them.
        texts = [text for text in texts if abs(float(text)) > 1e-10]
    assert_array_equal(read_svmlight(write("\n".join(texts)))[1], list(map(float, texts)))


def test_svmlight_agrees_with_scikit_learn(monkeypatch):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 50_000)
    path = shared("sparse/rcv1.train.svm.gz")
    (X, y), (expected, labels) = read_svmlight(path), load_svmlight_file(path, zero_based=True)
    assert (expected != X).nnz == 0
    assert_array_equal(y, labels)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b" ", b" \t").rstrip(),
        lambda text: b"\n \n" + text + b"\n\n",
        gzip.compress,
    ],
)
def test_ways_of_saving_a_file_change_nothing(write, save):
    text = b"1 |n a b:2\n-1 |n b c\n1 |n a\n"
    clean, model = (gramian.stream(write(t, "log"), bits=10, l1=0) for t in (text, save(text)))
    assert (model.results, model.names) == (clean.results, clean.names)
    assert_array_equal(model.weights, clean.weights)


def test_unreadable_files_are_named(write, monkeypatch):
    with pytest.raises(ValueError, match="damaged or cut short, and gzip"):
        gramian.stream(write(gzip.compress(b"1 | a\n" * 100)[:-9]), bits=10)
    with pytest.raises(ValueError, match="UTF-16"):
        gramian.stream(write("1 | a\n".encode("utf-16")), bits=10)
    with pytest.raises(ValueError, match="line 1"):
        gramian.stream(write("1 | a\r0 | b\r"), bits=10)
    monkeypatch.setattr(lines, "CHUNK_BYTES", 64)
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 5000)
    assert gramian.stream(write("1 | a\n" + "1 | ".ljust(5000, "a") + "\n"), bits=10).rows == 2
    with pytest.raises(ValueError, match="line 2: longer than the limit"):
        gramian.stream(write("1 | a\n" + "1 | ".ljust(5001, "a") + "\n"), bits=10)


def test_crosses_follow_their_definition():
    rows = parsed("1 |a p:2 q:3 |b r:5 s |another t:7")
    terms = [(97, 98), (97, 97), (97, 97, 98), (97, 98, 98), (97, 97, 97), (97, 99)]
    crosses = hashed_crosses.Crosses.of(np.ones(256, bool), terms, constant=False)
    (batch,) = hashed_crosses.batches(rows, crosses, 28)
    a, b, pick = [0, 1, 4], [2, 3], combinations_with_replacement
    parents = [*zip(range(5)), *product(a, b), *pick(a, 2)]
    parents += [(*pair, k) for pair in pick(a, 2) for k in b]
    parents += [*((i, *pair) for i in a for pair in pick(b, 2)), *pick(a, 3)]
    assert (len(batch.slots), batch.n_plain[0]) == (len(parents), 5)
    names, found = ["a^p", "a^q", "b^r", "b^s", "another^t"], batch.names(np.arange(len(parents)))
    for place, members in enumerate(parents):
        hashed = 0
        for k in members:
            hashed = (16777619 * hashed) ^ int(rows.hashes[k])
        assert batch.slots[place] == hashed % 2**28
        assert batch.values[place] == np.prod(rows.values[list(members)])
        assert found[place] == "*".join(names[k] for k in members)


def test_too_many_crosses_are_refused(write):
    path = write("1 |a x\n1 |a " + " ".join(map(str, range(100_000))))
    with pytest.raises(ValueError, match=r"line 2: .* crosses are over the limit"):
        gramian.stream(path, bits=10, cubic="aaa")


def test_fuzzed_input_stays_within_bounds(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    script = Path(__file__).with_name("fuzz_hashed_text.py")
    run = subprocess.run([sys.executable, script], env=os.environ | checked, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
