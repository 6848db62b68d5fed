"""Opening a file or a pipe with the reader of its format."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path

from gramian.io.delimited import DelimitedFile
from gramian.io.excel import Workbook
from gramian.io.locate import STANDARD_INPUT, describe, naming, open_stored
from gramian.io.parquet import ParquetFile
from gramian.io.parts import FileOptions, Part


def open_file(given: str, options: FileOptions) -> Part:
    name = describe(given)
    with naming(name):
        if given != STANDARD_INPUT and os.path.isfile(given):
            return _open(Path(given).resolve(), name, options)
        # A pipe can be read only once, so it goes to a file that lasts as long as the part.
        descriptor, path = tempfile.mkstemp(prefix="gramian-")
        try:
            with open(descriptor, "wb") as copy, open_stored(given) as pipe:
                shutil.copyfileobj(pipe, copy)
            part = _open(Path(path), name, options)
        except BaseException:
            os.unlink(path)
            raise
        weakref.finalize(part, os.unlink, path)
        return part


def _open(path: Path, name: str, options: FileOptions) -> Part:
    with path.open("rb") as file:
        signature = file.read(4)
    is_csv = name.lower().endswith((".csv", ".tsv"))
    if (signature == b"PAR1" and not is_csv) or path.suffix.lower() == ".parquet":
        return ParquetFile(path, name)
    if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        return Workbook(path, name, options)
    return DelimitedFile(path, name, options)
