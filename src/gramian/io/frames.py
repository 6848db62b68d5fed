"""Columns in memory: pandas, Polars and Arrow frames, and dicts."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from gramian.data.batches import is_dask
from gramian.io.parts import Part, Piece, without_index


class Frame(Part):
    """Each column is converted when first asked for."""

    declares_types = True

    def __init__(self, data: Any, name: str = "the data") -> None:
        if is_dask(data):
            raise TypeError("Only fit takes a Dask frame. Pass its files, or call compute().")
        if isinstance(data, pl.LazyFrame):
            data = data.collect()
        if isinstance(data, Mapping) or (_is_pandas(data) and hasattr(data, "columns")):
            columns = list(data.items())
        elif isinstance(data, pl.DataFrame):
            columns = list(data.to_dict().items())
        elif hasattr(data, "column_names") and hasattr(data, "columns"):
            columns = list(zip(data.column_names, data.columns, strict=True))
        elif hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
            columns = list(pl.DataFrame(data).to_dict().items())
        else:
            raise TypeError(
                "data must be a data frame, a dict of columns, or the path of a file, "
                f"not {type(data).__name__}."
            )
        self.name, self.header = name, without_index([str(key) for key, _ in columns])
        self._given = [values for _, values in columns]
        self._converted: dict[int, pl.Series] = {}
        self._index = next((values.index for values in self._given if _is_pandas(values)), None)

    def require_aligned(self, values: Any, name: str) -> None:
        if self._index is None or not _is_pandas(values) or len(values) != len(self._index):
            return
        if not values.index.equals(self._index):
            raise ValueError(
                f"The index of {name} differs from the data's. Match them by label with "
                ".reindex(), or by position with .to_numpy()."
            )

    def dtype(self, position: int) -> pl.DataType:
        return self._column(position).dtype

    def pieces(
        self, columns: dict[str, int], floats: Collection[str] = (), whole: bool = False
    ) -> Iterator[Piece]:
        series = {name: self._column(j) for name, j in columns.items()}
        lengths = {len(column): name for name, column in series.items()}
        if len(lengths) > 1:
            found = " but ".join(f"{name!r} has {length}" for length, name in lengths.items())
            raise ValueError(f"Columns must have the same number of values: {found}.")
        rows = pl.DataFrame(series)
        yield Piece(rows, "the row at position", range(rows.height))

    def _column(self, position: int) -> pl.Series:
        if position not in self._converted:
            self.require_aligned(self._given[position], repr(self.header[position]))
            try:
                self._converted[position] = _series(self._given[position])
            except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
                reason = str(error).splitlines()[0]
                raise ValueError(
                    f"Cannot read column {self.header[position]!r}: {reason}"
                ) from None
        return self._converted[position]


def _is_pandas(values: Any) -> bool:
    return hasattr(values, "iloc")


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if hasattr(values, "isna"):
        return _from_pandas(values)
    if hasattr(getattr(values, "type", None), "index_type"):  # An Arrow dictionary.
        values = values.combine_chunks() if hasattr(values, "chunks") else values
        return _declared(pl.Series(values.dictionary), pl.Series(values.indices))
    if hasattr(values, "null_count"):
        return pl.Series(values)
    if np.ma.isMaskedArray(values):
        values = values.tolist()
    if isinstance(values, str) or not hasattr(values, "__len__"):
        values = [values]
    if not isinstance(values, np.ndarray) or values.dtype == object:
        return _from_objects(list(values))
    if values.dtype.kind in "mM" and np.datetime_data(values.dtype)[0] not in ("ms", "us", "ns"):
        values = values.astype(f"{values.dtype.kind}8[us]")
    return pl.Series(values.astype(values.dtype.newbyteorder("="), copy=False))


def _from_pandas(column: Any) -> pl.Series:
    """By way of NumPy, since Polars' own conversion needs PyArrow."""
    dtype, array = column.dtype, getattr(column, "array", column)
    if hasattr(dtype, "categories"):
        codes = pl.Series(array.codes)
        return _declared(_from_pandas(dtype.categories), codes.set(codes < 0, None))
    if getattr(dtype, "storage", None) == "pyarrow":
        return _series(array.__arrow_array__())
    if getattr(dtype, "tz", None):
        return _series(array.tz_convert(None).to_numpy())
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _series(np.asarray(column))
    if dtype.kind in "iufb":
        values = pl.Series(array.to_numpy(getattr(dtype, "numpy_dtype", float), na_value=0))
        return values.set(pl.Series(np.asarray(column.isna())), None)
    if hasattr(array, "to_timestamp"):
        return _from_pandas(array.to_timestamp())
    return _from_objects(column.to_numpy(object, na_value=None).tolist())


def _from_objects(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds != {str}:
        values = [
            value.item() if isinstance(value, np.number | np.bool_) else value for value in values
        ]
        values = [
            None if isinstance(value, float) and value != value else value for value in values
        ]
        kinds = set(map(type, values)) - {type(None)}
    if str in kinds and len(kinds) > 1:
        values = [None if value is None else str(value) for value in values]
    elif float in kinds:
        return pl.Series([None if value is None else float(value) for value in values])
    series = pl.Series(values)
    if series.dtype == pl.Object:  # Such as the intervals of `pandas.cut`.
        return pl.Series([None if value is None else str(value) for value in values])
    return series


def _declared(levels: pl.Series, codes: pl.Series) -> pl.Series:
    if levels.dtype.is_float() and (levels.cast(pl.Int64, strict=False) == levels).all(
        ignore_nulls=False
    ):
        levels = levels.cast(pl.Int64)  # A missing value turns pandas' integers into floats.
    levels = levels.cast(pl.String)
    return levels.cast(pl.Enum(levels.drop_nulls())).gather(codes.cast(pl.UInt32))
