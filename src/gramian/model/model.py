"""A fitted formula."""

# So that inspect.signature works on names that are imported only for type checking.
from __future__ import annotations

import math
import os
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.formula import parse
from gramian.formula.design import Design, IndexedDesign
from gramian.inference import hypotheses, sandwich, tables
from gramian.inference.diagnostics import Diagnostics, diagnose
from gramian.inference.result import Covariance, Inference
from gramian.model import prediction, views
from gramian.model.estimation import Estimation
from gramian.model.nesting import require_nested
from gramian.model.options import FAMILIES
from gramian.model.record import Record
from gramian.report.results import Results
from gramian.report.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Model:
    """What `fit` and `load` return. A loaded model has no training rows.

    `se` is "classical" or "HC0" to "HC3". `cluster`, one or two columns by name or by value, asks
    for clustered errors, and `lags` for Newey-West's.
    """

    def __init__(
        self,
        record: Record,
        design: Design | IndexedDesign,
        inference: Inference,
        estimation: Estimation | None = None,
    ) -> None:
        self.record, self.design, self.inference = record, design, inference
        self._estimation = estimation
        self.formula, self.family = record.formula, record.family
        #: The penalty's strength, as given or as chosen; 0 for none.
        self.alpha = record.alpha
        self.n_rows = inference.statistics.n_rows
        #: How many times a fit that streamed read its rows.
        self.passes = None if estimation is None else estimation.training.passes
        #: A classifier's labels. Of two, the second is the positive class.
        self.classes = list(inference.classes) or None
        #: Measures of the whole fit, such as "r_squared" and "aic", where they apply.
        self.statistics = {k: v for k, v in asdict(inference.statistics).items() if v is not None}
        #: The columns that `predict` reads, and those of them that it reads as text.
        self.columns = [i.name for i in design.inputs] if isinstance(design, Design) else []
        self.text_columns = prediction.text_columns(design) if isinstance(design, Design) else []

    def table(
        self,
        se: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
        *,
        level: float = 0.95,
        exponentiate: bool = False,
    ) -> pl.DataFrame:
        """A row for each coefficient. `exponentiate` makes estimates odds or rate ratios."""
        return tables.table(self.reported, self._covariance(se, cluster, lags), level, exponentiate)

    def summary(
        self,
        se: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
        *,
        level: float = 0.95,
        exponentiate: bool = False,
    ) -> Summary:
        """The fit on one screen, for `print` or a notebook."""
        covariance = self._covariance(se, cluster, lags)
        found = views.summary(self.record, self.reported, covariance, level, exponentiate)
        if self.passes is None:
            return found
        note = views.streaming_note(self.passes, self._fitted("A summary").training)
        return replace(found, notes=[*found.notes, note])

    def covariance(
        self, se: str | None = None, cluster: Any = None, lags: int | None = None
    ) -> Floats:
        """The covariance of the estimates, in the order of `table`; NaN where there is none."""
        return tables.covariance_matrix(self.portable, self._covariance(se, cluster, lags))

    def anova(
        self, type: int = 2, se: str | None = None, cluster: Any = None, lags: int | None = None
    ) -> pl.DataFrame:
        """Test each term after those before it (type 1), or all that do not contain it (type 2)."""
        return hypotheses.term_tests(self.inference, type, self._covariance(se, cluster, lags))

    def compare(self, other: Model) -> hypotheses.Test:
        """The F or likelihood ratio test of this model and one that it contains, or the reverse."""
        if not isinstance(other, Model):
            raise TypeError(f"compare takes another Model, not {other.__class__.__name__}.")
        if parse(self.formula).response != parse(other.formula).response:
            raise ValueError("The models have different responses, so they cannot be compared.")
        small, large = sorted((self, other), key=lambda model: model.statistics["rank"])
        require_nested(*(model._fitted("A comparison").training for model in (small, large)))
        return hypotheses.compare(self.inference, other.inference)

    def diagnostics(self) -> Diagnostics:
        """Each row's influence, each term's variance inflation, and tests of the residuals."""
        return self._diagnostics

    def plot(self, kind: str | None = None, ax: Axes | None = None) -> Figure:
        """An overview, or one of "residuals", "order", "qq", "histogram", "leverage",
        "coefficients", "path", "cv", "roc", "precision_recall" and "reliability"."""
        from gramian.report.plots import plot

        if kind not in (None, "coefficients", "cv"):
            self._fitted(f"The plot {kind!r}")
        return plot(self._results(self.summary(), kind), kind, ax)

    def report(
        self,
        path: str | os.PathLike[str],
        se: str | None = None,
        cluster: Any = None,
        lags: int | None = None,
        *,
        level: float = 0.95,
        exponentiate: bool = False,
        title: str | None = None,
    ) -> None:
        """Write one self-contained web page that opens with what to worry about."""
        from gramian.report.page import write_report

        self._fitted("A report")
        summary = self.summary(se, cluster, lags, level=level, exponentiate=exponentiate)
        write_report(self._results(summary, None), path, title)

    def predict(
        self,
        data: Any,
        interval: str | None = None,
        *,
        level: float = 0.95,
        weights: Any = None,
        encoding: str = "utf-8",
    ) -> Any:
        """One value for each row, on the scale of the formula's left side; NaN if there is none.

        A classifier gives the positive class's probability, or a column for each of `classes`.
        With `interval`, "confidence" or "prediction", the result is a frame: prediction, std_error
        (on the link's scale), low and high. A prediction interval uses the new rows' `weights`,
        by default the column that weighted the fit.
        """
        fit = self.reported
        weights = prediction.interval_weights(self.record, fit, interval, weights)
        return prediction.predict(self.design, fit, data, interval, level, weights, encoding)

    def predict_to_file(
        self,
        data: Any,
        path: str | os.PathLike[str],
        interval: str | None = None,
        *,
        level: float = 0.95,
        encoding: str = "utf-8",
    ) -> None:
        """Write `predict`'s values to a .csv, .tsv or .parquet file, in bounded memory."""
        from gramian.model.scoring import write_predictions

        write_predictions(self, data, Path(path), interval, level, encoding)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without its training rows. `gramian.load` reads it."""
        from gramian.model.files import save

        self._require_named_family("saved")
        save(self, path)

    def to_sql(self, dialect: str) -> str:
        """`predict` as one expression for "sqlite", "duckdb" or "postgres"; NULL if there is none.

        A multinomial model gives a select list: an expression named p_<class> for each class.
        """
        from gramian.export.scoring import Scoring
        from gramian.export.sql import to_sql

        self._require_named_family("exported")
        return to_sql(Scoring(self.design, self.reported), dialect)

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write `predict` as an ONNX graph, with an input for each column. Needs the extra onnx."""
        from gramian.export.graph import to_onnx
        from gramian.export.scoring import Scoring

        self._require_named_family("exported")
        to_onnx(Scoring(self.design, self.reported), self.formula, path)

    @cached_property
    def portable(self) -> Inference:
        """`inference` about the columns' means: its own shift is made of training cells."""
        fit = self.inference
        if self._estimation is None or not fit.shift.any():
            return fit
        with self._estimation.threads():
            means = statistics.means(self._estimation.data)
        return fit.about(np.where(fit.shift != 0, fit.shift + means[1:], 0.0))

    @cached_property
    def reported(self) -> Inference:
        """`portable`, which describes the rows as sampled, with the population's intercept."""
        fit = self.portable
        if self.record.keep_rate == 1:
            return fit
        change: Floats = np.eye(1, len(fit.coef))[0] * math.log(self.record.keep_rate)
        return replace(fit, coef=fit.coef + change, centred=fit.centred + change)

    def __repr__(self) -> str:
        return f"<Model {self.formula!r}: {self.family}, {self.n_rows:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _fitted(self, need: str) -> Estimation:
        if self._estimation is None:
            raise ValueError(
                f"{need} needs the training rows, which a model file does not hold. Fit again."
            )
        return self._estimation

    def _require_named_family(self, action: str) -> None:
        if self.family not in FAMILIES:
            raise ValueError(
                f"A model with the loss {self.family} cannot be {action}, since a loss is code. "
                "Keep its table(), or use a family by name."
            )

    def _covariance(self, se: str | None, cluster: Any, lags: int | None) -> Covariance:
        name = sandwich.choose(se, cluster, lags)
        if name == "classical":
            return self.inference.covariance
        fitted = self._fitted(f"se={name!r}")
        data = fitted.data
        if data.streams and fitted.training.table is not None:
            fitted.training.table.require_unchanged()
        if cluster is not None:
            data, cluster = fitted.training.with_clusters(cluster)
        with fitted.threads():
            return sandwich.covariance(data, self.inference, se, cluster, lags)

    @cached_property
    def _diagnostics(self) -> Diagnostics:
        fitted = self._fitted("diagnostics()")
        with fitted.threads():
            return diagnose(fitted.training.held, self.inference, fitted.training.positions)

    def _results(self, summary: Summary, kind: str | None) -> Results:
        """What the plot of this kind needs, or for None all that there is."""
        results = Results(summary, validation=views.validation_curve(self.record))
        fitted = self._estimation
        if fitted is None or kind in ("coefficients", "cv"):
            return results
        with fitted.threads():
            if self.alpha and fitted.has_path and kind in (None, "path"):
                results = replace(results, path=views.penalty_path(self.record, fitted))
            return views.with_rows(results, fitted.training, self.inference, self.diagnostics())
