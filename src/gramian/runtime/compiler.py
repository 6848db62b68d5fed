"""The project's only doors into Numba."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Sums may be reordered, which lets loops vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Helpers do not allocate, so they can skip reference counting, which is slow in an inner loop.
_INLINE = {**_OPTIONS, "forceinline": True, "fastmath": False, "_nrt": False}
_SHARED_SOURCES = (
    "runtime/*.py",
    "losses/*.py",
    "data/entries.py",
    "penalty.py",
    "*/triangular.py",
    "*/gap.py",
    "io/scanning.py",
    "io/hashing.py",
    "io/faults.py",
)
_methods: dict[str, dict[type, Any]] = {}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and keep it on disk where that is possible."""
    return _cached(function, _REORDER)


def exact_kernel(function: Function) -> Function:
    """A kernel whose arithmetic runs exactly as written."""
    return _cached(function, False)


def inlined(function: Function) -> Function:
    """A helper that is compiled into the kernels that call it, its arithmetic as written.

    It must not create or return an array.
    """
    return cast(Function, numba.njit(**_INLINE)(function))


def inlined_loop(function: Function) -> Function:
    """An inlined helper whose sums may be reordered. Only kernels get its compiled form."""
    return cast(Function, register_jitable(**{**_INLINE, "fastmath": _REORDER})(function))


@cache
def uncached(compiled: Function) -> Function:
    """A kernel's twin for argument types that a later process might not be able to import."""
    source = compiled.py_func  # type: ignore[attr-defined]
    return cast(Function, numba.njit(fastmath=_REORDER, **_OPTIONS)(source))


def compiled_methods(record: Class) -> Class:
    """Let kernels call the public methods of a NamedTuple, whose name must be unique.

    Unlike a jitclass or a function argument, this dispatches statically and so can be cached.
    """
    for name, method in vars(record).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            expose_method(record, name, method)
    return record


def expose_method(record: type, name: str, method: Any) -> None:
    """Make `method` the compiled method `name` of the NamedTuple class `record`."""
    if name not in _methods:
        # Numba consults only one overload for each name, so that one must serve every class.
        @wraps(method)
        def select(self: Any, *arguments: Any) -> Any:
            return _methods[name].get(self.instance_class)

        overload_method(numba.types.BaseNamedTuple, name, jit_options=_INLINE, strict=False)(select)
    _methods.setdefault(name, {})[record] = method


def _cached(function: Any, fastmath: set[str] | bool) -> Any:
    # Numba notices edits only in a kernel's own file. It names cache files after the function,
    # so a stamp in the name retires them when a helper from another file changes.
    stamped = FunctionType(function.__code__, function.__globals__, function.__name__)
    stamped.__doc__ = function.__doc__
    stamped.__qualname__ = f"{function.__qualname__}_{_stamp()}"
    try:
        return numba.njit(cache=True, fastmath=fastmath, **_OPTIONS)(stamped)
    except RuntimeError:  # No writable cache folder.
        return numba.njit(fastmath=fastmath, **_OPTIONS)(stamped)


@cache
def _stamp() -> str:
    package = Path(__file__).parent.parent
    files = sorted(file for pattern in _SHARED_SOURCES for file in package.glob(pattern))
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"
