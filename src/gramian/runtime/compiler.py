"""How functions become kernels. Numba takes long to start, so it waits for the first one's call."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache, partial, update_wrapper, wraps
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Any, cast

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
    "*/faces.py",
    "*/stochastic_state.py",
    "io/scanning.py",
    "io/hashing.py",
    "io/faults.py",
)
_methods: dict[str, dict[type, Any]] = {}
#: What Numba has yet to be told. Each kernel tells it before its own first call.
_registrations: list[Callable[[], Any]] = []


class _Deferred:
    """Stands for a compiled function until it is first called, from Python or from a kernel."""

    def __init__(self, function: Any, compile: Callable[[Any], Any]) -> None:
        self.py_func, self._compile, self._compiled = function, compile, None
        update_wrapper(self, function, updated=())

    def __reduce__(self) -> Any:
        return resolve_name, (f"{self.__module__}:{self.py_func.__name__}",)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (self._compiled or self._hand_over())(*arguments, **named)

    @property
    def _numba_type_(self) -> Any:
        compiled, context = self._hand_over(), _numba().core.registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(compiled)

    def _hand_over(self) -> Any:
        with _numba().core.compiler_lock.global_compiler_lock:
            if self._compiled is None:
                while _registrations:
                    _registrations.pop()()
                self._compiled = self._compile(self.py_func)
                home, name = self.py_func.__globals__, self.py_func.__name__
                if home.get(name) is self:  # Calls by that name need no go-between.
                    home[name] = self._compiled
        return self._compiled


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a serial loop that releases the GIL, and keep it on disk where that is possible."""
    return cast(Function, _Deferred(function, partial(_cached, fastmath=_REORDER)))


def exact_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose arithmetic runs exactly as written."""
    return cast(Function, _Deferred(function, partial(_cached, fastmath=False)))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is compiled into the kernels that call it, its arithmetic as written.

    It must not create or return an array.
    """
    return cast(Function, _Deferred(function, partial(_jit, **_INLINE)))


def inlined_views[Function: Callable[..., Any]](function: Function) -> Function:
    """An inlined helper that returns arrays, and so must count references."""
    return cast(Function, _Deferred(function, partial(_jit, forceinline=True, **_OPTIONS)))


def inlined_loop[Function: Callable[..., Any]](function: Function) -> Function:
    """An inlined helper whose sums may be reordered. Only kernels get its compiled form."""
    options = {**_INLINE, "fastmath": _REORDER}
    _registrations.append(lambda: _numba().extending.register_jitable(**options)(function))
    return function


def intrinsic(function: Callable[..., Any]) -> Any:
    """A helper that emits its own instructions."""
    return _Deferred(function, lambda source: _numba().extending.intrinsic(source))


@cache
def uncached[Function: Callable[..., Any]](compiled: Function) -> Function:
    """A kernel's twin for argument types that a later process might not be able to import."""
    source = compiled.py_func  # type: ignore[attr-defined]
    return cast(Function, _Deferred(source, partial(_jit, fastmath=_REORDER, **_OPTIONS)))


def compiled_methods[Class: type](record: Class) -> Class:
    """Let kernels call the public methods of a NamedTuple, whose name must be unique.

    Unlike a jitclass or a function argument, this dispatches statically and so can be cached.
    """
    for name, method in vars(record).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            expose_method(record, name, method)
    return record


def expose_method(record: type, name: str, method: Any) -> None:
    """Make `method` the compiled method `name` of the NamedTuple class `record`."""

    # Numba consults only one overload for each name, so that one must serve every class.
    @wraps(method)
    def select(self: Any, *arguments: Any) -> Any:
        return _methods[name].get(self.instance_class)

    def overload() -> None:
        owner, options = _numba().types.BaseNamedTuple, {"jit_options": _INLINE, "strict": False}
        _numba().extending.overload_method(owner, name, **options)(select)

    if name not in _methods:
        _registrations.append(overload)
    _methods.setdefault(name, {})[record] = method


def _numba() -> Any:
    # Only the package itself: a second thread then waits for all of it to load.
    import numba

    return numba


def _jit(function: Any, **options: Any) -> Any:
    return _numba().njit(**options)(function)


def _cached(function: Any, fastmath: set[str] | bool) -> Any:
    # Numba notices edits only in a kernel's own file. It names cache files after the function,
    # so a stamp in the name retires them when a helper from another file changes.
    stamped = FunctionType(function.__code__, function.__globals__, function.__name__)
    stamped.__doc__ = function.__doc__
    stamped.__qualname__ = f"{function.__qualname__}_{_stamp()}"
    try:
        return _jit(stamped, cache=True, fastmath=fastmath, **_OPTIONS)
    except RuntimeError:  # No writable cache folder.
        return _jit(stamped, fastmath=fastmath, **_OPTIONS)


@cache
def _stamp() -> str:
    package = Path(__file__).parent.parent
    files = sorted(file for pattern in _SHARED_SOURCES for file in package.glob(pattern))
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"
