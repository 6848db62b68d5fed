"""From what a user names as data to local files and their bytes."""

import glob
import gzip
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import polars as pl

STANDARD_INPUT = "-"
SVMLIGHT = ("svm", "svmlight", "libsvm")


def is_paths(data: Any) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(item, str | os.PathLike) for item in items)


def is_svmlight(data: Any) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return is_paths(data) and {suffix(os.fspath(item)) in SVMLIGHT for item in items} == {True}


def suffix(path: str) -> str:
    """In lower case, and without any .gz."""
    return os.path.splitext(path.lower().removesuffix(".gz"))[1][1:]


def stamps(paths: list[str]) -> list[tuple[int, int]]:
    """What changes when these files do."""
    found = (os.stat(path) for path in paths if os.path.isfile(path))
    return [(status.st_size, status.st_mtime_ns) for status in found]


def expand(data: Any) -> list[str]:
    """The files that a path, a glob or a list of them names. Matches come sorted."""
    paths = []
    for item in data if isinstance(data, list | tuple) else [data]:
        name = os.path.expanduser(item)
        if re.match(r"[A-Za-z][\w+.-]+://", name):
            raise ValueError(f"{name} is a URL. Download it, and give the local path.")
        if os.path.isdir(name):
            raise ValueError(f"{name} is a folder. Give a file, or a glob such as {name}/*.csv.")
        if name == STANDARD_INPUT or os.path.exists(name):
            paths.append(name)
        elif matches := sorted(filter(os.path.isfile, glob.glob(name, recursive=True))):
            paths += matches
        else:
            raise FileNotFoundError(f"No file is named {name}.")
    if not paths:
        raise ValueError("The list of files is empty. Give at least one.")
    for path in paths:
        if path.lower().endswith((".bz2", ".xz", ".zst", ".zip", ".7z")):
            raise ValueError(f"{path} is compressed, and only gzip can be read. Unpack it first.")
    return paths


def describe(path: str) -> str:
    return "standard input" if path == STANDARD_INPUT else path


def open_stored(path: str) -> AbstractContextManager[Any]:
    return nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open(path, "rb")


@contextmanager
def unzipped(stored: Any, name: str) -> Iterator[Any]:
    """The content of an open file, whether or not it is gzipped."""
    try:
        yield gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{name} is damaged or cut short, and gzip says: {error}.") from None


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which file a reader failed on."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {name}: {reason}.") from None
