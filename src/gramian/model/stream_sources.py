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
_AHEAD = 4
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
        """The input in order, cut in the same places every time. A piece tells its `bytes_read`."""

    def hash(self, piece: Any) -> tuple[HashedRows, Crosses]:
        """A piece's rows. Threads may call this for several pieces at once."""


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
    """`finish(prepare(piece))` for each piece, in order. Other threads prepare a little ahead.

    One thread finishes them all, so the learner's table stays in one core's cache. An error waits
    its turn too, so the first in the input is the one raised.
    """
    reading, leading, changed = threading.Lock(), threading.Lock(), threading.Condition()
    ready: dict[int, Any] = {}
    taken, finished, stopped, exhausted = 0, 0, False, False

    def may_prepare() -> bool:
        return not exhausted and taken < finished + _AHEAD

    def has_work() -> bool:
        return finished in ready or may_prepare() or stopped

    def prepare_next() -> None:
        nonlocal taken, exhausted
        try:
            with reading:
                place, taken = taken, taken + 1
                piece = next(pieces, _END)
            result: Any = _END if piece is _END else prepare(piece)
        except Exception as error:
            result = error
        with changed:
            ready[place], exhausted = result, exhausted or result is _END
            changed.notify_all()

    def lead() -> None:
        nonlocal finished
        while not stopped:
            with changed:
                changed.wait_for(has_work)
                result = ready.pop(finished, None)
            if result is _END:
                return
            if isinstance(result, Exception):
                raise result
            if result is not None:
                finish(result)
                with changed:
                    finished += 1
                    changed.notify_all()
            elif not stopped:
                prepare_next()

    def assist() -> None:
        while not stopped:
            with changed:
                changed.wait_for(lambda: may_prepare() or stopped)
            if not stopped:
                prepare_next()

    def work(_: int) -> None:
        nonlocal stopped
        try:
            (lead if leading.acquire(blocking=False) else assist)()
        finally:
            with changed:
                stopped = True
                changed.notify_all()

    with use_threads(n_jobs, SMALL):
        each(work, range(_MOST_THREADS))
