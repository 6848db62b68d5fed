"""A progress bar that appears only on a terminal, and only once the work has taken a while."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_PATIENCE = 1.5


class Bar:
    def __init__(self, label: str) -> None:
        self.label, self.done = label, 0.0
        self.total: float | None = None
        self._display: Any = None

    def expect(self, steps: float) -> None:
        """Announce more steps. Until then the bar only pulses."""
        self.total = (self.total or 0) + steps

    def advance(self, steps: float = 1, label: str | None = None) -> None:
        self.done, self.label = self.done + steps, label or self.label
        if self._display is not None:
            task = self._display.task_ids[0]
            self._display.update(
                task, description=self.label, completed=self.done, total=self.total
            )

    def track[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        """Advance a step for each item."""
        for item in items:
            self.advance()
            yield item

    def _show(self) -> None:
        from rich import progress as rich
        from rich.console import Console

        display = rich.Progress(
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TaskProgressColumn(),
            rich.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        display.add_task(self.label, total=self.total, completed=int(self.done))
        display.start()
        self._display = display


_current: ContextVar[Bar | None] = ContextVar("bar", default=None)


@contextmanager
def progress(label: str) -> Iterator[Bar]:
    """A bar on standard error for the enclosed work. Nested uses share the outer bar."""
    outer = _current.get()
    bar = outer or Bar(label)
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if outer or not on_terminal or threading.current_thread() is not threading.main_thread():
        yield bar
        return
    timer = threading.Timer(_PATIENCE, bar._show)
    token = _current.set(bar)
    timer.start()
    try:
        yield bar
    finally:
        _current.reset(token)
        timer.cancel()
        timer.join()
        if bar._display is not None:
            bar._display.stop()
