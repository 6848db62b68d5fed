"""Processor instructions that Numba does not expose."""

from typing import Any

import numba
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def _has_wide_registers() -> bool:
    features = numba.config.CPU_FEATURES
    return "+avx512f" in (
        binding.get_host_cpu_features().flatten() if features is None else features
    )


# The largest tile whose sums stay in vector registers.
TILE_HEIGHT, TILE_WIDTH = (8, 16) if _has_wide_registers() else (4, 12)
CACHE_LINE = 64


@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fma(*arguments)

    return types.float64(types.float64, types.float64, types.float64), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Start loading the memory `offset` bytes into an array. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        _emit_prefetch(builder, data, arguments[1])

    return types.void(array, types.intp), emit


def _emit_prefetch(builder: Any, pointer: Any, offset: Any) -> None:
    address = cgutils.pointer_add(builder, pointer, offset, cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])


@intrinsic
def add_tile(
    typing: Any, out: Any, left: Any, right: Any, corner: Any, span: Any, ahead: Any
) -> Any:
    """Add one tile of a matrix product. `out` is float64; it and `right` have contiguous rows.

    With (i, j) = corner, rows = slice(*span), H = TILE_HEIGHT and W = TILE_WIDTH:
    out[i : i + H, j : j + W] += left[rows, i : i + H].T @ right[rows, j : j + W]

    `ahead` is how many bytes beyond its reads to prefetch in `left` and in `right`.
    """
    vector = ir.VectorType(ir.DoubleType(), TILE_WIDTH)
    pair = types.containers.UniTuple(types.intp, 2)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def address(argument: int, row: Any, column: Any) -> Any:
            array = context.make_array(signature.args[argument])(
                context, builder, arguments[argument]
            )
            kind = signature.args[argument]
            return cgutils.get_item_pointer(context, builder, kind, array, [row, column])

        def vector_at(argument: int, row: Any, column: Any) -> Any:
            first = address(argument, row, column)
            stored = context.get_data_type(signature.args[argument].dtype)
            return builder.bitcast(first, ir.VectorType(stored, TILE_WIDTH).as_pointer())

        def load(pointer: Any, kind: Any) -> Any:
            loaded = builder.load(pointer, align=4)
            return loaded if loaded.type == kind else builder.fpext(loaded, kind)

        def broadcast(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, _INT32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INT32, TILE_WIDTH)(None))

        def fetch_strip(pointer: Any, offset: Any) -> None:
            _emit_prefetch(builder, pointer, offset)
            _emit_prefetch(builder, pointer, builder.add(offset, _INT64(CACHE_LINE)))

        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{TILE_WIDTH}f64"
        )
        i, j = cgutils.unpack_tuple(builder, arguments[3])
        start, stop = cgutils.unpack_tuple(builder, arguments[4])
        on_left, on_right = cgutils.unpack_tuple(builder, arguments[5])
        lines = [builder.add(i, _INT64(k)) for k in range(TILE_HEIGHT)]
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in lines]
        for line in lines:
            fetch_strip(address(0, line, j), _INT64(0))
        with cgutils.for_range(builder, stop, start=start) as loop:
            # Taking the lines in turn covers them all, whichever way `left` is laid out.
            turn = builder.add(i, builder.and_(loop.index, _INT64(TILE_HEIGHT - 1)))
            _emit_prefetch(builder, address(1, loop.index, turn), on_left)
            fetch_strip(address(2, loop.index, j), on_right)
            strip = load(vector_at(2, loop.index, j), vector)
            for line, total in zip(lines, sums, strict=True):
                factor = broadcast(load(address(1, loop.index, line), ir.DoubleType()))
                builder.store(
                    builder.call(multiply_add, [factor, strip, builder.load(total)]), total
                )
        for line, total in zip(lines, sums, strict=True):
            target = vector_at(0, line, j)
            updated = builder.fadd(load(target, vector), builder.load(total))
            builder.store(updated, target, align=8)

    return types.void(out, left, right, pair, pair, pair), emit
