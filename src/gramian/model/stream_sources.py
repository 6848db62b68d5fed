"""Where a stream's rows come from."""

from collections.abc import Generator
from typing import Any, Protocol

from gramian.io.hashed_crosses import Crosses
from gramian.io.hashed_rows import HashedRows
from gramian.model.stream_settings import StreamSettings
from gramian.model.stream_text import TextSource, refuse_formula


class Feed(Protocol):
    paths: list[str]
    intercept: bool
    #: What a model must remember to read new data alike. Complete once a piece has been read.
    layout: dict[str, Any]
    #: The namespaces to cross that no piece hashed so far has had.
    absent: set[str]

    def pieces(self) -> Generator[Any]:
        """The input in order, cut in the same places every time. A piece tells its `bytes_read`."""

    def hash(self, piece: Any) -> tuple[HashedRows, Crosses]:
        """A piece's rows. Threads may call this for several pieces at once."""


def open_source(
    data: Any,
    settings: StreamSettings,
    layout: dict[str, Any] | None,
    encoding: str,
    lenient: bool = False,
) -> Feed:
    if settings.formula is None:
        if encoding.lower() not in ("utf-8", "utf8"):
            raise ValueError("encoding is for tables. Other text is hashed as the bytes it holds.")
        return TextSource(data, settings, layout)
    refuse_formula(data)
    from gramian.model.stream_tables import TableSource

    return TableSource(data, settings, layout, encoding, lenient)
