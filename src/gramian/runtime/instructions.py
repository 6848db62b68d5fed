"""Processor instructions that Numba does not expose."""

import os
from itertools import chain
from typing import Any

from llvmlite import binding, ir

from gramian.runtime.compiler import inlined, intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _has_wide_registers() -> bool:
    features = os.environ.get("NUMBA_CPU_FEATURES")
    return "+avx512f" in (
        binding.get_host_cpu_features().flatten() if features is None else features
    )


# The largest tile whose sums stay in vector registers. LLVM would keep a vector of 12 in memory,
# so a row of the tile is several vectors, each of a register's lanes.
TILE_HEIGHT, TILE_WIDTH, _LANES = (8, 16, 8) if _has_wide_registers() else (4, 12, 4)
CACHE_LINE = 64


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    from numba.core import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


@inlined
def prefetch(array: Any, offset: Any, near: bool = False) -> None:
    """Start loading the memory `offset` bytes into an array. Any offset is safe.

    `near` loads it into the first cache and not the second. That suits rows in shuffled order.
    """
    _prefetch(array, offset, near)


@intrinsic
def _prefetch(typing: Any, array: Any, offset: Any, near: Any) -> Any:
    from numba.core import types

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        with builder.if_else(arguments[2]) as branches:
            for branch, cache in zip(branches, (1, 2), strict=True):
                with branch:
                    _emit_prefetch(builder, data, arguments[1], cache)

    return types.void(array, types.intp, types.boolean), emit


def _emit_prefetch(builder: Any, pointer: Any, offset: Any, cache: int = 2) -> None:
    from numba.core import cgutils

    address = cgutils.pointer_add(builder, pointer, offset, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(4 - cache), _INT32(1)])


@intrinsic
def add_tile(
    typing: Any, out: Any, left: Any, right: Any, corner: Any, span: Any, ahead: Any
) -> Any:
    """Add one tile of a matrix product. `out` is float64; it and `right` have contiguous rows.

    With (i, j) = corner, rows = slice(*span), H = TILE_HEIGHT and W = TILE_WIDTH:
    out[i : i + H, j : j + W] += left[rows, i : i + H].T @ right[rows, j : j + W]

    `ahead` is how many bytes beyond its reads to prefetch in `left` and in `right`.
    """
    from numba.core import cgutils, types

    vector = ir.VectorType(ir.DoubleType(), _LANES)
    pair = types.containers.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(argument: int, row: Any, column: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, arguments[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, [row, column])

        def strip_at(argument: int, row: Any) -> list[Any]:
            first = address(argument, row, j)
            stored = context.get_data_type(signature.args[argument].dtype)
            first = builder.bitcast(first, ir.VectorType(stored, _LANES).as_pointer())
            return [builder.gep(first, [_INT32(k)]) for k in range(TILE_WIDTH // _LANES)]

        def fetch(strip: list[Any], offset: Any) -> None:
            _emit_prefetch(builder, strip[0], offset)
            _emit_prefetch(builder, strip[0], builder.add(offset, _INT64(CACHE_LINE)))

        def load(pointer: Any, kind: Any) -> Any:
            loaded = builder.load(pointer, align=4)
            return loaded if loaded.type == kind else builder.fpext(loaded, kind)

        def broadcast(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, _LANES)(None))

        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{_LANES}f64"
        )
        (i, j), (start, stop), (on_left, on_right) = (
            cgutils.unpack_tuple(builder, argument) for argument in arguments[3:]
        )
        lines = [builder.add(i, _INT64(k)) for k in range(TILE_HEIGHT)]
        targets = [strip_at(0, line) for line in lines]
        sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in t] for t in targets]
        for strip in targets:
            fetch(strip, _INT64(0))
        with cgutils.for_range(builder, stop, start=start) as loop:
            # Taking the lines in turn covers them all, whichever way `left` is laid out.
            turn = builder.add(i, builder.and_(loop.index, _INT64(TILE_HEIGHT - 1)))
            _emit_prefetch(builder, address(1, loop.index, turn), on_left)
            fetch(strip := strip_at(2, loop.index), on_right)
            parts = [load(pointer, vector) for pointer in strip]
            for line, totals in zip(lines, sums, strict=True):
                factor = broadcast(load(address(1, loop.index, line), ir.DoubleType()))
                for part, total in zip(parts, totals, strict=True):
                    added = builder.call(multiply_add, [factor, part, builder.load(total)])
                    builder.store(added, total)
        for target, total in zip(chain(*targets), chain(*sums), strict=True):
            builder.store(builder.fadd(load(target, vector), builder.load(total)), target, align=8)

    return types.void(out, left, right, pair, pair, pair), emit
