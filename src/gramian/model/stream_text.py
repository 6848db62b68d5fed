"""Vowpal Wabbit and svmlight files as a stream of hashed rows."""

import re
from collections.abc import Generator
from dataclasses import replace
from itertools import chain, combinations_with_replacement, product
from typing import Any

import numpy as np

from gramian.io.hashed_crosses import Crosses
from gramian.io.hashed_rows import HashedRows, tamed
from gramian.io.lines import Chunk, read_chunks
from gramian.io.locate import SVMLIGHT, expand, is_paths, suffix
from gramian.io.svmlight import parse_svmlight
from gramian.io.vw import parse_vw
from gramian.model.stream_settings import ANY_NAMESPACE, StreamSettings

_SUFFIXES = {"vw": "vw"} | dict.fromkeys(SVMLIGHT, "svmlight")
_TABLE_SUFFIXES = ("csv", "tsv", "parquet", "xlsx")
_SNIFFED_BYTES = 2**16
_NAMESPACES = 256


class TextSource:
    """Pieces are chunks of lines. `layout` is that of a model's training data, if there is one."""

    intercept = True

    def __init__(self, data: Any, settings: StreamSettings, layout: dict[str, Any] | None) -> None:
        self.paths = expand(data) if is_paths(data) else []
        if not self.paths or any(suffix(path) in _TABLE_SUFFIXES for path in self.paths):
            raise ValueError(
                f"This model reads {layout['format']} files, not tables. Give the path of one."
                if layout
                else "A table needs a formula, such as 'click ~ .'."
            )
        self._settings = settings
        self.layout = dict(layout or {})
        self.absent = set("".join(settings.namespace_crosses)) - {ANY_NAMESPACE}

    def pieces(self) -> Generator[Chunk]:
        for path in self.paths:
            for chunk in read_chunks(path):
                if chunk.line == 1 or not self.layout:
                    self._settle_format(_SUFFIXES.get(suffix(path)) or _sniff(chunk), chunk)
                if self.layout:
                    yield chunk

    def _settle_format(self, found: str | None, chunk: Chunk) -> None:
        if found is None:
            return
        if (wanted := self.layout.setdefault("format", found)) != found:
            raise ValueError(
                f"{chunk.source} is {found} text, but the model learns from {wanted} text, where "
                "features have other names. Use one format throughout."
            )
        if found != "vw" and self._settings.namespace_crosses:
            raise ValueError(f"{chunk.source} has no namespaces to cross. Use Vowpal Wabbit text.")

    def hash(self, chunk: Chunk) -> tuple[HashedRows, Crosses]:
        rows = parse_vw(chunk) if self.layout["format"] == "vw" else parse_svmlight(chunk)
        if self.absent:
            self.absent.difference_update(map(chr, _groups(rows)))
        return as_features(rows, self._settings)


def as_features(rows: HashedRows, settings: StreamSettings) -> tuple[HashedRows, Crosses]:
    """Parsed rows as the learner takes them, and their crosses."""
    if settings.binary and not settings.like_vw:
        rows = replace(rows, values=tamed(rows.values))
    terms = _terms(settings.namespace_crosses, rows)
    return rows, Crosses.of(np.ones(_NAMESPACES, bool), terms, settings.like_vw)


def refuse_formula(data: Any) -> None:
    """Raise ValueError if the data is text that has no columns for a formula to name."""
    for path in expand(data) if is_paths(data) else []:
        if found := _SUFFIXES.get(suffix(path)):
            raise ValueError(
                f"{path} is {found} text, but a formula needs a table's columns. "
                "Stream it without a formula."
            )


def _groups(rows: HashedRows) -> list[int]:
    return np.flatnonzero(np.bincount(rows.groups)).tolist()


def _sniff(chunk: Chunk) -> str | None:
    """The format that a bar shows, or None if there are only blanks."""
    text = chunk.text[: chunk.size].tobytes().lstrip()[:_SNIFFED_BYTES]
    return ("vw" if b"|" in re.sub(rb"(?m)(^|\s)#.*", b"", text) else "svmlight") if text else None


def _terms(crosses: tuple[str, ...], rows: HashedRows) -> list[tuple[int, ...]]:
    """The groups to cross, each set of them once, in the order that Vowpal Wabbit hashes them."""
    wild = any(ANY_NAMESPACE in cross for cross in crosses)
    present = _groups(rows) if wild else []

    def spell_out(cross: str) -> Any:
        if not cross.strip(ANY_NAMESPACE):
            return combinations_with_replacement(present, len(cross))
        return product(*(present if first == ANY_NAMESPACE else [ord(first)] for first in cross))

    terms: dict[tuple[int, ...], tuple[int, ...]] = {}
    for term in chain.from_iterable(map(spell_out, crosses)):
        ordered = tuple(sorted(term))
        terms.setdefault(ordered, ordered if len(set(term)) < len(term) else term)
    return list(terms.values())
