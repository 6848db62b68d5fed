"""Numbers and names as a reader should see them."""

import math

from gramian.errors import printable

GAP = "."


def known(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, with an exponent only where zeros would swamp them."""
    if value is None or math.isnan(value):
        return GAP
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    if -3 <= int(exponent) < 7:
        return f"{value:,.{max(digits - 1 - int(exponent), 0)}f}"
    return f"{mantissa}e{int(exponent)}"


def decimals(value: float | None, places: int = 2) -> str:
    """For quantities that are compared by their difference, such as AIC."""
    return f"{value:z,.{places}f}" if value is not None and abs(value) < 1e10 else number(value)


def degrees(value: float) -> str:
    """Degrees of freedom, which a penalty makes fractional."""
    return f"{value:,.1f}".removesuffix(".0")


def p_value(value: float | None) -> str:
    if value is None or math.isnan(value):
        return GAP
    if value < 1e-16:
        return "<1e-16"
    return f"{value:.3f}" if value >= 0.001 else number(value, 2) if value < 9.95e-4 else "0.001"


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}" if share < 0.1 or 0.995 <= share < 1 else f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(name: object, most: int) -> str:
    """Keep both ends: levels of one category differ only in the last."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
