"""A fitted formula."""

import os
from typing import Any

import polars as pl

from gramian.arrays import Array, Floats


class Model:
    formula: str
    family: str
    n_rows: int
    alpha: float
    #: The labels of a classifier; the last of two is the positive class.
    classes: list[str] | None
    #: The columns that `predict` reads, and those of them to be read from files as text.
    columns: list[str]
    text_columns: list[str]
    statistics: dict[str, float]

    def table(
        self,
        se: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
        *,
        level: float = 0.95,
        ratios: bool = False,
    ) -> pl.DataFrame:
        """`cluster` is a column's name, or a list of names."""
        raise NotImplementedError

    def summary(self, se: str | None = None, cluster: Any = None, lags: int | None = None) -> Any:
        """Something that Rich, `str` and a notebook can show."""
        raise NotImplementedError

    def report(
        self,
        path: str | os.PathLike[str],
        se: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
    ) -> None:
        raise NotImplementedError

    def predict(
        self, data: Any, interval: str | None = None, *, level: float = 0.95, encoding: str = "utf-8"
    ) -> Floats | Any:
        """An array; with `interval` ("confidence" or "prediction"), a Polars frame with the
        columns prediction, std_error, low and high."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        raise NotImplementedError
