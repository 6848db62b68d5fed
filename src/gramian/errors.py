"""The warnings a fit can give, and how messages list names.

Bad input raises ValueError or TypeError.
"""

import inspect
from collections.abc import Sequence


class ConvergenceWarning(UserWarning):
    """The solver stopped before it could certify the optimum."""


class SeparationWarning(ConvergenceWarning):
    """No finite optimum exists: some coefficients grow without limit."""


class RankWarning(UserWarning):
    """Columns depend on each other, so the fit is the optimum of minimum norm."""


class MissingValuesWarning(UserWarning):
    """Rows that lack a value were left out."""


class ExtrapolationWarning(UserWarning):
    """Some rows lie far outside the range of the training data."""


class InferenceWarning(UserWarning):
    """Some of the standard errors that were asked for do not exist."""


class NonFiniteError(ValueError):
    """A sum over the data is not finite. The interface that holds the data finds the cause."""


def caller_depth() -> int:
    """The `stacklevel` that points a warning at the first line outside this package."""
    frame, depth = inspect.currentframe(), 0
    while frame is not None and frame.f_globals.get("__name__", "").startswith("gramian."):
        frame, depth = frame.f_back, depth + 1
    return depth


def printable(name: object) -> str:
    """Spell out line breaks and control codes, which would otherwise act on a terminal."""
    text = str(name)
    return text if text.isprintable() else "".join(map(_spelt, text))


def _spelt(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]


def listed(names: Sequence[object], most: int = 5) -> str:
    words = [printable(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)
