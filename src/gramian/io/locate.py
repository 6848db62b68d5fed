"""From what a user names as data to the parts of a table."""

import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from gramian.io.delimited import DelimitedFile
from gramian.io.excel import Workbook
from gramian.io.parts import FileOptions, Part
from gramian.io.typed import ParquetFile


def is_paths(data: Any) -> bool:
    items = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(item, str | os.PathLike) for item in items)


def expand(data: Any) -> list[str]:
    """The files that a path, a glob or a list of them names. Matches come sorted."""
    paths = []
    for item in data if isinstance(data, list | tuple) else [data]:
        name = os.path.expanduser(item)
        if re.match(r"[A-Za-z][\w+.-]+://", name):
            raise ValueError(f"{name} is a URL. Download it, and give the local path.")
        if os.path.isdir(name):
            raise ValueError(f"{name} is a folder. Give a file, or a glob such as {name}/*.csv.")
        if name == "-" or os.path.exists(name):
            paths.append(name)
        elif matches := sorted(filter(os.path.isfile, glob.glob(name, recursive=True))):
            paths += matches
        else:
            raise FileNotFoundError(f"No file is named {name}.")
    if not paths:
        raise ValueError("The list of files is empty. Give at least one.")
    return paths


def open_file(name: str, options: FileOptions) -> Part:
    if name == "-":
        return _open_copy(sys.stdin.buffer, "standard input", options)
    if not os.path.isfile(name):
        with naming(name), open(name, "rb") as pipe:
            return _open_copy(pipe, name, options)
    return _open(Path(name).resolve(), name, options)


def _open_copy(pipe: BinaryIO, name: str, options: FileOptions) -> Part:
    """A pipe can be read only once, so it goes to a file that lasts as long as the part."""
    descriptor, path = tempfile.mkstemp(prefix="gramian-")
    try:
        with open(descriptor, "wb") as copy:
            shutil.copyfileobj(pipe, copy)
        part = _open(Path(path), name, options)
    except BaseException:
        os.unlink(path)
        raise
    weakref.finalize(part, os.unlink, path)
    return part


def _open(path: Path, name: str, options: FileOptions) -> Part:
    with naming(name):
        with path.open("rb") as file:
            signature = file.read(4)
        is_csv = re.search(r"\.[ct]sv$", name, re.IGNORECASE)
        if (signature == b"PAR1" and not is_csv) or path.suffix.lower() == ".parquet":
            return ParquetFile(path, name)
        if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            return Workbook(path, name, options)
        return DelimitedFile(path, name, options)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Say which file a reader failed on."""
    try:
        yield
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise ValueError(f"Cannot read {name}: {reason}.") from None
