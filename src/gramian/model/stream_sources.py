"""Where a stream's rows come from, and how threads share them."""

import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol, TypeVar

from gramian.io.hashed_crosses import Crosses
from gramian.io.hashed_rows import HashedRows
from gramian.model.stream_settings import StreamSettings
from gramian.model.stream_text import TextSource, refuse_formula
from gramian.runtime.threads import SMALL, each, use_threads

Piece = TypeVar("Piece")
Prepared = TypeVar("Prepared")

#: Learning is serial, so more threads than this would only hold more pieces in memory.
_MOST_THREADS = 4
_END: Any = object()


class Source(Protocol):
    paths: list[str]
    intercept: bool
    #: What a model must remember to read new data alike. Complete once a piece has been read.
    layout: dict[str, Any]
    #: The namespaces to cross that no piece hashed so far has had.
    absent: set[str]

    def pieces(self) -> Generator[Any, None, None]:
        """The input in order, cut in the same places every time."""

    def hash(self, piece: Any) -> tuple[HashedRows, Crosses]:
        """A piece's rows. Threads may call this for several pieces at once."""

    def checksum(self, piece: Any) -> int:
        """A CRC-32 of the piece's content."""

    def bytes_read(self, piece: Any) -> int | None:
        """The piece's share of the files' sizes, where that is known."""


def open_source(
    data: Any,
    settings: StreamSettings,
    layout: dict[str, Any] | None,
    encoding: str,
    lenient: bool = False,
) -> Source:
    if settings.formula is None:
        if encoding.lower() not in ("utf-8", "utf8"):
            raise ValueError("encoding is for tables. Other text is hashed as the bytes it holds.")
        return TextSource(data, settings, layout)
    refuse_formula(data)
    from gramian.model.stream_tables import TableSource

    return TableSource(data, settings, layout, encoding, lenient)


def in_order(
    pieces: Iterator[Piece],
    prepare: Callable[[Piece], Prepared],
    finish: Callable[[Prepared], None],
    n_jobs: int | None,
) -> None:
    """`finish(prepare(piece))` for each piece. Threads prepare at once, and finish in turn.

    A piece stays with one thread, and so in one core's cache. An error waits its turn too, so
    the first in the input is the one raised.
    """
    reading, turn = threading.Lock(), threading.Condition()
    taken, finished, failed = 0, 0, False

    def work(_: int) -> None:
        nonlocal taken, finished, failed
        try:
            while not failed:
                error = None
                try:
                    with reading:
                        place, taken = taken, taken + 1
                        piece = next(pieces, _END)
                    if piece is _END:
                        return
                    prepared = prepare(piece)
                except Exception as caught:
                    error = caught
                with turn:
                    while finished != place and not failed:
                        turn.wait()
                if failed:
                    return
                if error is not None:
                    raise error
                finish(prepared)
                del piece, prepared
                with turn:
                    finished += 1
                    turn.notify_all()
        except BaseException:
            with turn:
                failed = True
                turn.notify_all()
            raise

    with use_threads(n_jobs, SMALL):
        each(work, range(_MOST_THREADS))
