"""Work that threads prepare in any order, and one of them finishes in the given order."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

from gramian.runtime.threads import SMALL, each, use_threads

#: Finishing is serial, so more threads than this would only hold more pieces in memory.
_AHEAD = 4
_MOST_THREADS = 4
_END: Any = object()


def in_order[Piece, Prepared](
    pieces: Iterator[Piece],
    prepare: Callable[[Piece], Prepared],
    finish: Callable[[Prepared], None],
    n_jobs: int | None,
) -> None:
    """`finish(prepare(piece))` for each piece, in order. Other threads prepare a little ahead.

    One thread finishes them all, so what it updates stays in one core's cache. An error waits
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
