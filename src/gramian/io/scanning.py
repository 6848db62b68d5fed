"""Reading words and numbers from bytes inside kernels.

Every text ends in a newline and then `PADDING` more bytes, so a wide load may start at any byte
of a line. The loads honour NUMBA_BOUNDSCHECK.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from gramian.arrays import Array
from gramian.runtime.compiler import inlined, intrinsic
from gramian.runtime.instructions import fma

PADDING = 32
TAB, NEWLINE, RETURN, SPACE, HASH, QUOTE, PLUS, MINUS, POINT, ZERO, COLON, BAR = b"\t\n\r #'+-.0:|"
_EXPONENT, _LOWER_CASE = ord("e"), 0x20
_REACH = 290


def _split_power(exponent: int) -> tuple[float, float]:
    top, bottom = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
    high, scale = (top / bottom).as_integer_ratio()
    return top / bottom, (top * scale - high * bottom) / (bottom * scale)


#: Powers of ten, each as its nearest double and the remainder.
_POWERS = np.array([_split_power(exponent) for exponent in range(-_REACH, _REACH + 1)])


def padded(text: bytes) -> Array:
    """`text` in the form that kernels scan."""
    return np.frombuffer(bytearray(text + b"\n" * (1 + PADDING)), np.uint8)


def _load(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any, size: int) -> Any:
    text, at = context.make_array(signature.args[0])(context, builder, arguments[0]), arguments[1]
    if context.enable_boundscheck:
        for index in (at, builder.add(at, at.type(size - 1))):
            cgutils.do_boundscheck(context, builder, index, text.nitems)
    return builder.load(cgutils.pointer_add(builder, text.data, at, kind.as_pointer()), align=1)


def _loader(size: int) -> Any:
    @intrinsic
    def load(typing: Any, text: Any, at: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            word = _load(context, builder, signature, arguments, ir.IntType(8 * size), size)
            return builder.zext(word, ir.IntType(64))

        return types.int64(text, types.intp), emit

    return load


#: `byte(text, at)` and `word(text, at)`: one byte, or four in little-endian order.
byte, word = _loader(1), _loader(4)


@intrinsic
def _plain_bytes(typing: Any, text: Any, at: Any) -> Any:
    """How many of the next `PADDING` bytes precede a blank, control character, colon or bar."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), PADDING)
        loaded = _load(context, builder, signature, arguments, vector, PADDING)
        stops = builder.icmp_unsigned("<=", loaded, vector([SPACE] * PADDING))
        for stop in (COLON, BAR):
            stops = builder.or_(
                stops, builder.icmp_unsigned("==", loaded, vector([stop] * PADDING))
            )
        count = builder.cttz(builder.bitcast(stops, ir.IntType(PADDING)), cgutils.false_bit)
        return builder.zext(count, ir.IntType(64))

    return types.int64(text, types.intp), emit


@inlined
def name_end(text: Array, at: int) -> int:
    """The first blank, control character, colon or bar from `at` on."""
    while True:
        count = _plain_bytes(text, at)
        at += count
        if count < PADDING:
            return at


@inlined
def is_blank(character: int) -> bool:
    return (character == SPACE) | (character == TAB) | (character == RETURN)


@inlined
def is_digit(character: int) -> bool:
    return ZERO <= character <= ZERO + 9


@inlined
def skip_blanks(text: Array, at: int) -> int:
    while is_blank(byte(text, at)):
        at += 1
    return at


@inlined
def line_end(text: Array, at: int) -> int:
    while byte(text, at) != NEWLINE:
        at += 1
    return at


@inlined
def read_number(text: Array, at: int) -> tuple[float, int]:
    """The decimal number at `at`, or NaN if there is none, and where it ends."""
    sign, at = _read_sign(text, at)
    digits, exponent, any_digit, after_point = 0, 0, False, False
    while True:
        character = byte(text, at)
        if is_digit(character):
            any_digit = True
            if digits < 10**17:
                digits = 10 * digits + character - ZERO
                exponent -= after_point
            else:
                exponent += not after_point
        elif character == POINT and not after_point:
            after_point = True
        else:
            break
        at += 1
    if character | _LOWER_CASE == _EXPONENT:
        direction, at = _read_sign(text, at + 1)
        any_digit, written = any_digit and is_digit(byte(text, at)), 0
        while is_digit(byte(text, at)):
            written = min(10 * written + byte(text, at) - ZERO, 10**9)
            at += 1
        exponent += direction * written
    return (sign * _scale(digits, exponent) if any_digit else np.nan), at


@inlined
def _read_sign(text: Array, at: int) -> tuple[int, int]:
    character = byte(text, at)
    return 1 - 2 * (character == MINUS), at + ((character == MINUS) | (character == PLUS))


@inlined
def _scale(digits: int, exponent: int) -> float:
    """digits · 10^exponent in doubled precision, so that a printed double is read back exactly."""
    near = min(max(exponent, -_REACH), _REACH)
    power, remainder = _POWERS[near + _REACH, 0], _POWERS[near + _REACH, 1]
    high = float(digits)
    product = high * power
    product += fma(high, power, -product) + high * remainder + (digits - int(high)) * power
    return product if near == exponent or digits == 0 else product * 10.0 ** float(exponent - near)
