"""Data frames with categories, as blocks of codes."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from gramian.arrays import Array, Indices
from gramian.data.coded import Coded
from gramian.data.dense import Dense
from gramian.data.interleave import interleave
from gramian.data.levels import factorize, is_category


@dataclass(frozen=True)
class Encoding:
    """The columns of a frame, with the levels of those that are categories.

    Each level has a coefficient, in the place of its column.
    """

    columns: tuple[Any, ...]
    levels: tuple[list[Any] | None, ...]

    @classmethod
    def learn(cls, X: Any) -> tuple[Encoding | None, Coded | None]:
        """The encoding of a frame and its block, or Nones if X has no categories."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame) or all(
            t.is_numeric() for t in frame.schema.values()
        ):
            return None, None
        found = [
            factorize(column) if is_category(column) else None for column in frame.iter_columns()
        ]
        if not any(found):
            for column in frame.iter_columns():
                if not column.dtype.is_numeric():
                    _numbers(column)
            return None, None
        encoding = cls(tuple(frame.columns), tuple(factor and factor.levels for factor in found))
        return encoding, encoding._block(frame, [factor and factor.codes for factor in found])

    def encode(self, X: Any, handle_unknown: str) -> Coded:
        """The block for new rows. Levels are matched by value."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise ValueError(
                "The model was fitted on a data frame with categories. Pass such a frame."
            )
        codes: list[Array | None] = []
        for column, levels in zip(frame.iter_columns(), self.levels, strict=True):
            codes.append(None if levels is None else _recode(column, levels, handle_unknown))
        return self._block(frame, codes)

    def names(self) -> Array:
        """A name for each coefficient."""
        names: list[str] = []
        for column, levels in zip(self.columns, self.levels, strict=True):
            names += [str(column)] if levels is None else [f"{column}[{level}]" for level in levels]
        return np.array(names, object)

    def expand(self, values: Any) -> Any:
        """Values given for each column of the frame, repeated for each coefficient."""
        return (
            np.repeat(values, self._sizes()) if np.shape(values) == (len(self.columns),) else values
        )

    def without_baselines(self, free: Array, intercept: bool) -> Indices:
        """The design's columns, less each first level that the intercept makes redundant."""
        kept, start = np.ones(len(free), bool), 1
        for levels, size in zip(self.levels, self._sizes(), strict=True):
            if levels is not None and free[start : start + size].all():
                kept[start], intercept = not intercept, True
            start += size
        return np.flatnonzero(kept)

    def _sizes(self) -> list[int]:
        return [1 if levels is None else len(levels) for levels in self.levels]

    def _block(self, frame: nw.DataFrame[Any], codes: list[Any]) -> Coded:
        starts = np.cumsum([0, *self._sizes()])
        numeric = [k for k, levels in enumerate(self.levels) if levels is None]
        numbers = np.empty((len(frame), len(numeric)))
        interleave([_numbers(frame[:, k]) for k in numeric], numbers)
        columns = np.empty((len(frame), len(codes) - len(numeric)), np.int32)
        for place, k in enumerate(k for k, code in enumerate(codes) if code is not None):
            places = np.append(np.arange(starts[k], starts[k + 1], dtype=np.int32), -1)
            columns[:, place] = places[codes[k]]
        return Coded(Dense(numbers), starts[numeric], columns, int(starts[-1]))


def column_names(X: Any) -> list[Any] | None:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def _numbers(column: nw.Series[Any]) -> Array:
    try:
        if not column.dtype.is_temporal():
            return (column if column.dtype == nw.Float64 else column.cast(nw.Float64)).to_numpy()
    except ValueError, TypeError, nw.exceptions.NarwhalsError:
        pass
    raise ValueError(
        f"Column {column.name!r} of X has type {column.dtype}. Convert it to numbers or a category."
    )


def _recode(column: nw.Series[Any], levels: list[Any], handle_unknown: str) -> Array:
    found = factorize(column)
    known = {level: code for code, level in enumerate(levels)}
    # A code may be text in one frame and a number in the next.
    spelt = {str(level).removesuffix(".0"): code for level, code in known.items()}
    likely = [spelt.get(str(level).removesuffix(".0"), -1) for level in found.levels]
    codes = np.array(list(map(known.get, found.levels, likely, strict=True)), np.int32)
    if handle_unknown == "error" and (codes < 0).any():
        raise ValueError(
            f"Column {column.name!r} has the level {found.levels[np.argmin(codes)]!r}, which "
            "the fit did not see. Drop those rows, or set handle_unknown='ignore' for no effect."
        )
    return codes[found.codes]
