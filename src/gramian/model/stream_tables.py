"""Tables as a stream of hashed rows, by way of a formula."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats, Indices
from gramian.formula import Call, Column, Expression, parse
from gramian.formula.columns import as_whole, as_wholes, compute, kind_of
from gramian.formula.tree import columns_of
from gramian.formula.variables import argument, declares_category
from gramian.io import faults
from gramian.io.hashed_columns import Field, compress, number_fields, text_fields
from gramian.io.hashed_crosses import Crosses
from gramian.io.hashed_rows import HashedRows
from gramian.io.tables import open_table
from gramian.model.stream_settings import StreamSettings

PIECE_CELLS = 2**19
_CLASSES = {"yes": "1", "true": "1", "no": "0", "false": "0"}
_TRUTHS = {"true": "1", "True": "1", "TRUE": "1", "false": "0", "False": "0", "FALSE": "0"}
_TIME_STAMP = r"^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:\.0+|(\.\d*[1-9])0*)?$"


class _Piece(NamedTuple):
    frame: pl.DataFrame
    start: int
    #: A table's reader does not tell how far into its files it is.
    bytes_read: int = 0


class TableSource:
    """Pieces are frames. `layout` is that of a model's training data, if there is one."""

    def __init__(
        self,
        data: Any,
        settings: StreamSettings,
        layout: dict[str, Any] | None,
        encoding: str,
        lenient: bool,
    ) -> None:
        formula = parse(settings.formula or "")
        self._settings, self._response = settings, formula.response
        self._training = layout is None
        weights = [settings.weights] if settings.weights is not None and self._training else []
        if layout is None:
            data = open_table(
                data, [*formula.columns, *weights], encoding=encoding, lenient=lenient
            )
            layout = {"format": "table", "columns": [c for c in data.columns if c not in weights]}
        self.layout = dict(layout)
        self._terms = terms = formula.expand(layout["columns"])
        self.intercept = terms.intercept
        self._crosses = self._plan_crosses()
        targets = [*columns_of(formula.response), *weights] if self._training else []
        self._names = list(dict.fromkeys([*terms.columns, *targets]))
        declared = [argument(v) for v in terms.variables if declares_category(v)]
        text = [*layout.get("text", ()), *(c.name for c in declared if isinstance(c, Column))]
        self._table = open_table(
            data,
            self._names,
            encoding=encoding,
            text=text,
            keep_empty=not self._training,
            lenient=lenient,
        )
        self.paths = self._table.paths
        self.absent: set[str] = set()

    def _plan_crosses(self) -> Crosses:
        groups = {variable: k for k, variable in enumerate(self._terms.variables)}
        for variable in groups:
            if isinstance(variable, Call) and variable.function in ("poly", "spline"):
                raise ValueError(
                    f"{variable} needs all rows before the first step, so it cannot stream. "
                    f"Write its terms out, as in I({argument(variable)}^2), or use fit."
                )
        if long := [term for term in self._terms.terms if len(term) > 3]:
            raise ValueError(
                f"{':'.join(map(str, long[0]))} crosses {len(long[0])} variables, but a stream "
                "takes pairs and triples. Join some of them into one column."
            )
        terms = [tuple(groups[variable] for variable in term) for term in self._terms.terms]
        alone = np.isin(range(len(groups)), [term[0] for term in terms if len(term) == 1])
        constant = self._settings.like_vw and self.intercept
        return Crosses.of(alone, [term for term in terms if len(term) > 1], constant)

    def pieces(self) -> Generator[_Piece]:
        """Frames of one size whatever the reader's batches, so that a checkpoint can count them."""
        size, start = max(PIECE_CELLS // max(len(self._names), 1), 1), 0
        waiting = None
        for frame in self._table.batches(self._names or self._table.columns[:1]):
            if "text" not in self.layout:
                self.layout["text"] = [c.name for c in frame if kind_of(c) == "text"]
            waiting = frame if waiting is None else pl.concat([waiting, frame], rechunk=False)
            while len(waiting) >= size:
                yield _Piece(waiting[:size], start)
                waiting, start = waiting[size:], start + size
        if waiting is not None and len(waiting):
            yield _Piece(waiting, start)

    def hash(self, piece: _Piece) -> tuple[HashedRows, Crosses]:
        frame, start, count = piece.frame, piece.start, len(piece.frame)
        numbers = _CheckedNumbers(frame)
        y, weights = np.full(count, np.nan), np.ones(count)
        if self._training:
            fault = faults.CLASS if self._settings.binary else faults.LABEL
            y = numbers.required(self._response, fault)
            if self._settings.weights is not None:
                weights = numbers.required(Column(self._settings.weights), faults.WEIGHT)
        offsets = (numbers.required(offset, faults.VALUE) for offset in self._terms.offsets)
        offset = sum(offsets, np.zeros(count))
        fields = self._fields(frame, numbers)

        def spell(origins: Array, rows: Indices) -> list[str]:
            places = zip(origins.tolist(), (rows - start).tolist(), strict=True)
            return [fields[origin].name(row) for origin, row in places]

        indptr, hashes, values, groups, origins = compress(fields, count)
        rows = HashedRows(
            indptr=indptr,
            hashes=hashes,
            values=values,
            groups=groups,
            origins=origins,
            y=np.require(y, requirements="W"),
            weights=np.require(weights, requirements="W"),
            offset=offset,
            numbers=np.arange(start, start + count),
            faults=numbers.faults,
            locate=self._table.locate,
            culprit=lambda row, _: numbers.culprit(row - start, self._response),
            spell=spell,
        )
        return rows, self._crosses

    def _fields(self, frame: pl.DataFrame, numbers: _CheckedNumbers) -> list[Field]:
        fields: list[Field] = []
        categories: dict[int, Expression] = {}
        for group, variable in enumerate(self._terms.variables):
            given = frame[variable.name] if isinstance(variable, Column) else None
            if given is not None and given.name in self.layout["text"]:
                _refuse_truth_values(given)
                categories[group] = variable
            elif declares_category(variable):
                categories[group] = variable
            else:
                binned = given if self._settings.binary else None
                fields += number_fields(str(variable), group, numbers.optional(variable), binned)
        names = [str(argument(variable)) for variable in categories.values()]
        levels = as_wholes([_levels(variable, frame) for variable in categories.values()])
        fields += text_fields(zip(names, categories, levels, strict=True))
        return sorted(fields, key=lambda field: field.group)


class _CheckedNumbers:
    """Computes expressions on a frame. An unusable value becomes NaN, and a fault of its row."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame, self.faults = frame, np.full(len(frame), faults.NONE)
        self._spoilt: list[tuple[Array, Expression]] = []

    def required(self, expression: Expression, fault: int) -> Floats:
        """A label, weight or offset. Text in its place spoils a row, not the whole column."""
        text = pl.col(pl.String, pl.Enum).cast(pl.String)
        if fault == faults.CLASS:
            text = text.str.to_lowercase().replace(_CLASSES)
        cells = self._frame[columns_of(expression)]
        x = compute(expression, cells.with_columns(text.cast(pl.Float64, strict=False)))
        least = 0 if fault == faults.WEIGHT else -faults.LARGEST_VALUE
        return self._without(x, ~((least <= x) & (x <= faults.LARGEST_VALUE)), expression, fault)

    def optional(self, expression: Expression) -> Floats:
        """A feature, which may be missing."""
        x = compute(expression, self._frame)
        bad = ~(abs(x) <= faults.LARGEST_VALUE)
        for name in columns_of(expression) if bad.any() else ():
            bad &= self._frame[name].is_not_null().to_numpy()
        return self._without(x, bad, expression, faults.VALUE)

    def culprit(self, row: int, otherwise: Expression) -> str:
        """The cells behind a row's first fault."""
        spoilt = next((expression for bad, expression in self._spoilt if bad[row]), otherwise)
        cells = ((name, self._frame[name][row]) for name in columns_of(spoilt))
        shown = ", ".join(f"{name}={'' if cell is None else cell}"[:200] for name, cell in cells)
        return shown if isinstance(spoilt, Column) else f"{spoilt} at {shown}"

    def _without(self, x: Floats, bad: Array, expression: Expression, fault: int) -> Floats:
        if not bad.any():
            return x
        self._spoilt.append((bad, expression))
        self.faults[bad & (self.faults == faults.NONE)] = fault
        return np.where(bad, np.nan, x)


def _refuse_truth_values(column: pl.Series) -> None:
    if column.dtype == pl.Boolean:
        raise ValueError(
            f"Column {column.name} is Boolean, but in training it was text. Convert it to text, "
            "spelt as it was then."
        )


def _levels(variable: Expression, frame: pl.DataFrame) -> pl.Series:
    """A category's values as text, spelt alike whatever their storage: 1.0 and true are "1".

    Plain text is left to `as_wholes`.
    """
    inside = argument(variable)
    if isinstance(inside, Column):
        column = frame[inside.name]
    else:
        column = pl.Series(compute(inside, frame), nan_to_null=True)
    text = column.cast(pl.String)
    if column.dtype.is_integer() or (kind_of(column) == "text" and not declares_category(variable)):
        return text
    if not column.dtype.is_numeric():
        text = text.str.replace(_TIME_STAMP, "$1 $2$3").str.strip_suffix(" 00:00:00")
    return as_whole(text).replace(_TRUTHS)
