"""One thread pool for all fits, with BLAS held to one thread while it runs."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

#: Fits on fewer values finish before another thread could wake.
SMALL = 10_000
_SERIAL = nullcontext()
_workers = ContextVar("workers", default=1)
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class _Shared:
    """Process-wide state. BLAS limits are global, so the last fit to finish restores them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gramian")
        self.fits = 0
        self.blas_threads: list[int] = []

    def enter(self) -> None:
        with self.lock:
            if self.fits == 0:
                self.blas_threads = [library.num_threads for library in _blas()]
                for library in _blas():
                    library.set_num_threads(1)
            self.fits += 1

    def leave(self) -> None:
        with self.lock:
            self.fits -= 1
            if self.fits == 0:
                self.restore_blas()

    def restore_blas(self) -> None:
        for library, count in zip(_blas(), self.blas_threads, strict=True):
            library.set_num_threads(count)


_shared = _Shared()


def _start_afresh() -> None:
    global _shared
    if _shared.fits:
        _shared.restore_blas()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _keep_memory() -> None:
    # glibc returns a block's temporary arrays to the system each time, and faulting them in again
    # can triple a pass. It stops once it has seen a larger array freed; this one is not touched.
    np.empty(30 * 2**20, np.uint8)


def use_threads(n_jobs: int | None, size: float) -> AbstractContextManager[None]:
    """Let `fold` use `n_jobs` threads, within threadpoolctl's limit, for work on `size` values.

    None and -1 mean all cores, -2 all but one, and so on.
    """
    return _SERIAL if size < SMALL or _abandoned.get() else _threads(n_jobs)


@contextmanager
def _threads(n_jobs: int | None) -> Iterator[None]:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    wanted = cores if n_jobs is None else n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)
    _keep_memory()
    shared = _shared
    shared.enter()
    token = _workers.set(min(wanted, cores, *shared.blas_threads))
    try:
        yield
    except SystemError as error:
        # Ctrl-C arrives in this wrapper if Numba is handing back a tuple of arrays just then.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        raise (cause if isinstance(cause, KeyboardInterrupt) else error) from None
    finally:
        _workers.reset(token)
        shared.leave()


def stop_if_abandoned() -> None:
    """End a helper thread's work once its caller has failed or been interrupted."""
    abandoned = _abandoned.get()
    if abandoned is not None and abandoned.is_set():
        raise _AbandonedError


class _AbandonedError(Exception):
    pass


def merge(left: Any, right: Any) -> Any:
    """Add two statistics, field by field if they are tuples. May reuse `left`."""
    if isinstance(left, tuple):
        return tuple(map(merge, left, right, strict=True))
    with np.errstate(invalid="ignore", over="ignore"):  # Callers check the total.
        left += right
    return left


def fold[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> Result:
    """Merge `function(item)` over the items in their order, however many threads compute them."""
    stop_if_abandoned()
    workers = min(_workers.get(), len(items))
    if workers > 1:
        return _fold_in_parallel(function, items, workers)
    total = function(items[0])
    for item in items[1:]:
        total = merge(total, function(item))
    return total


def each[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function(item)` for each item, in parallel."""
    return fold(lambda item: [function(item)], items)


def _fold_in_parallel[Item](
    function: Callable[[Item], Any], items: Sequence[Item], workers: int
) -> Any:
    unclaimed = iter(range(len(items)))
    waiting: dict[int, Any] = {}
    lock, abandoned = threading.Lock(), threading.Event()
    merged, total = 0, None

    def work() -> None:
        nonlocal merged, total
        workers_token, abandoned_token = _workers.set(1), _abandoned.set(abandoned)
        try:
            for index in unclaimed:
                stop_if_abandoned()
                waiting[index] = function(items[index])
                with lock:
                    while merged in waiting:
                        part = waiting.pop(merged)
                        total = merge(total, part) if merged else part
                        merged += 1
        except _AbandonedError:
            pass
        except BaseException:
            abandoned.set()
            raise
        finally:
            _workers.reset(workers_token)
            _abandoned.reset(abandoned_token)

    helpers = [_shared.pool.submit(work) for _ in range(workers - 1)]
    try:
        # The caller works too, so a busy pool cannot starve it and Ctrl-C arrives promptly.
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        abandoned.set()
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    return total
