"""From a formula and a table to the rows that a fit uses."""

import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from gramian import errors
from gramian.arrays import Array, Indices
from gramian.data import inputs
from gramian.data.source import InMemory
from gramian.formula import Call, Column, Expression, Formula, Terms, blocks, learning
from gramian.formula.columns import label, numbers, restore_numbers
from gramian.formula.design import Design, IndexedDesign
from gramian.formula.tree import columns_of
from gramian.formula.variables import Category, declares_category, is_category
from gramian.inference.clusters import as_columns
from gramian.io.tables import Table, open_table
from gramian.losses import Loss, Pinball
from gramian.model.options import Options
from gramian.runtime.threads import use_threads
from gramian.selection.families import SMOOTH_FAMILIES, read_target
from gramian.solvers.problem import LARGEST_MATRIX

_MOST_PENALISED = 2_000_000
_MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Training:
    design: Design | IndexedDesign
    data: InMemory
    #: For Huber's family this is the squared loss: its threshold is found with the fit.
    loss: Loss
    classes: list[str] | None
    #: How many rows the caller gave, and the places of those in `data`, unless they all are.
    n_given: int
    positions: Indices | None = None
    n_dropped: int = 0
    #: Missing values by column: in rows that were left out, and in rows that were kept.
    dropped: dict[str, int] = field(default_factory=dict)
    imputed: dict[str, int] = field(default_factory=dict)
    #: Where further columns, such as clusters, can be read.
    table: Table | None = None

    def labels(self, cluster: Any) -> list[Array]:
        """For the rows used, one or two columns that are given by name or for all rows."""
        names = [cluster] if isinstance(cluster, str) else cluster
        if isinstance(names, list | tuple) and len(names) < 3 and {*map(type, names)} == {str}:
            if self.table is None:
                raise ValueError("An svmlight file has no named columns. Give cluster's values.")
            frame = open_table(self.table, names, text=names).read(names)
            # Ranks sort faster than text, and a missing label becomes NaN.
            cluster = [numbers(column.rank("dense")) for column in frame]
        columns = as_columns(cluster, self.n_given)
        return columns if self.positions is None else [c[self.positions] for c in columns]


def is_svmlight(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and bool(
        re.search(r"\.(svm|svmlight|libsvm)(\.gz)?$", os.fspath(data), re.IGNORECASE)
    )


def from_table(
    formula: Formula, data: Any, weights: Any, options: Options, encoding: str
) -> Training:
    weight_columns = [weights] if isinstance(weights, str) else []
    declared = _declared_categories(formula.right)
    if options.family == "multinomial" and isinstance(formula.response, Column):
        declared.append(formula.response.name)
    table = open_table(data, formula.columns + weight_columns, encoding=encoding, text=declared)
    terms = formula.expand(name for name in table.columns if name not in weight_columns)
    used = columns_of(formula.response, *terms.variables, *terms.offsets)
    frame = table.read(used + weight_columns)
    frame = frame.with_columns(_own_type(frame[n], table) for n in set(declared) & set(used))
    n_given = len(frame)
    if not n_given:
        raise ValueError("The data has no rows.")

    essential = columns_of(formula.response, *terms.offsets)
    complete, dropped = _complete_rows(frame[used], essential, options.missing)
    if weight_columns:  # A missing weight is an error, unless its row is left out anyway.
        weights = numbers(frame[weights])
        weights = weights if complete is None else np.where(complete, weights, 0.0)
    weights, kept = inputs.as_weights(weights, n_given, "weights"), complete
    if weights is not None and not weights.all():
        kept = weights > 0 if complete is None else complete & (weights > 0)
    positions = None if kept is None else np.flatnonzero(kept)
    if positions is not None:
        if not len(positions):
            raise ValueError("No row is both complete and of positive weight. Check the weights.")
        frame = frame.filter(pl.Series(kept))
        weights = None if weights is None else weights[positions]

    design = _learn(terms, frame, positions, options)
    y, labels = _response(formula.response, frame, positions, options.family)
    loss, y, classes = _target(formula.response, y, labels, positions, options)
    with use_threads(options.n_jobs, len(frame) * len(design.terms)):
        block, offset, _ = blocks.encode(design, frame)
    if offset is not None and loss.shape:
        raise ValueError("A multinomial fit cannot take one offset for all classes. Leave it out.")
    n_dropped = 0 if complete is None else int(np.count_nonzero(~complete))
    # These may be views of the caller's arrays, which could change before diagnostics read them.
    weights, offset = (None if values is None else values.copy() for values in (weights, offset))
    source = inputs.in_memory(block, y.copy(), weights, offset, design.intercept)
    imputed = _count_missing(frame, frame.columns)
    return Training(
        design, source, loss, classes, n_given, positions, n_dropped, dropped, imputed, table
    )


def from_svmlight(formula: Formula, path: Any, weights: Any, options: Options) -> Training:
    from gramian.io.svmlight import read_svmlight

    terms = formula.expand(["."])
    plain = isinstance(formula.response, Column) and not terms.offsets
    if not plain or terms.terms != ((Column("."),),) or formula.columns[1:]:
        raise ValueError("An svmlight file has no column names. Use 'y ~ .', or 'y ~ 0 + .'.")
    matrix, y = read_svmlight(path)
    n_given, positions = len(y), None
    weights = inputs.as_weights(weights, n_given, "weights")
    if weights is not None and not weights.all():
        positions = np.flatnonzero(weights)
        matrix, y, weights = matrix[positions], y[positions], weights[positions]
    design = IndexedDesign(terms.intercept, tuple(np.unique(matrix.indices).tolist()))
    if design.width > LARGEST_MATRIX and not options.alpha:
        raise ValueError(
            f"{path} has {design.width - 1:,} features, and a fit without a penalty takes up to "
            f"{LARGEST_MATRIX:,}. Give alpha."
        )
    loss, y, classes = _target(formula.response, y, None, positions, options)
    block = blocks.encode_indexed(design, matrix)
    source = inputs.in_memory(block, y, weights, None, design.intercept)
    return Training(design, source, loss, classes, n_given, positions)


def warn_of_missing(training: Training) -> None:
    if training.n_dropped:
        warnings.warn(
            f"Left out {training.n_dropped:,} of {training.n_given:,} rows for missing values: "
            f"{_by_column(training.dropped)}. To keep rows that lack only predictors, use "
            "missing='impute'.",
            errors.MissingValuesWarning,
            stacklevel=errors.caller_depth(),
        )


def _declared_categories(node: Expression) -> list[str]:
    """Columns inside C(). A file's reader leaves them as text: "A1" may stand among numbers."""
    if not isinstance(node, Call):
        return []
    if declares_category(node):
        return [inner.name for inner in node.arguments if isinstance(inner, Column)]
    return [name for part in node.arguments for name in _declared_categories(part)]


def _own_type(text: pl.Series, table: Table) -> pl.Series:
    """A declared category as numbers or dates if it is all such, so that levels sort by value."""
    column = restore_numbers(text)
    if (
        column.dtype == pl.String
        and column.unique().str.contains(r"(?i)^[-+\d]|^true$|^false$").all()
    ):
        with suppress(ValueError):  # Only the reader knows the file's decimal mark and dates.
            return open_table(table, [text.name]).read([text.name]).to_series()
    return column


def _complete_rows(
    frame: pl.DataFrame, essential: list[str], missing: str
) -> tuple[Array | None, dict[str, int]]:
    """Which rows have the values they need, unless all do, and what is missing by column."""
    counts = _count_missing(frame, frame.columns)
    for name in (name for name, count in counts.items() if count == len(frame)):
        raise ValueError(f"Column {name!r} has no values. Leave it out: '- {Column(name)}'.")
    if missing == "impute":
        counts = _count_missing(frame, essential)
    if not counts:
        return None, counts
    complete = frame.select(pl.all_horizontal(frame[n].is_not_null() for n in counts)).to_series()
    if missing == "error":
        raise ValueError(
            f"The data has missing values (NaN), first in row {complete.arg_min()} (counting from "
            f"0): {_by_column(counts)}. Fill them in, or use missing='drop' or 'impute'."
        )
    if not complete.any():
        raise ValueError(
            f"Every row has a missing value: {_by_column(counts)}. Leave out the emptiest "
            "columns, or use missing='impute'."
        )
    return complete.to_numpy(), counts


def _count_missing(frame: pl.DataFrame, names: list[str]) -> dict[str, int]:
    return {name: count for name in names if (count := frame.get_column(name).null_count())}


def _by_column(counts: dict[str, int], most: int = 10) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown = ", ".join(f"{count:,} in {name!r}" for name, count in ranked[:most])
    return shown + (f" and some in {len(ranked) - most} more columns" if ranked[most:] else "")


def _learn(
    terms: Terms, frame: pl.DataFrame, positions: Indices | None, options: Options
) -> Design:
    if not terms.terms and not terms.intercept:
        raise ValueError("The formula has no terms and no intercept. Add one or the other.")
    design = learning.learn(terms, frame, positions, options.missing == "impute")
    if options.alpha:
        blocks.check_size(design, len(frame), _MOST_PENALISED)
    else:
        blocks.check_size(design, len(frame), LARGEST_MATRIX, ", or give a penalty with alpha")
    return design


def _response(
    response: Expression, frame: pl.DataFrame, positions: Indices | None, family: str
) -> tuple[Array, tuple[str, ...] | None]:
    """Numbers, or positions among some labels."""
    if is_category(response, frame):
        if family in ("binomial", "multinomial"):
            category = Category.learn(response, frame)
            return category.codes(frame), category.levels
        if frame[columns_of(response)[0]].dtype != pl.Boolean:
            raise ValueError(
                f"The response {response} is a category. Use family='binomial' for two classes, "
                "or 'multinomial' for more."
            )
    return learning.finite_values(response, frame, positions), None


def _target(
    response: Expression,
    y: Array,
    labels: tuple[str, ...] | None,
    positions: Indices | None,
    options: Options,
) -> tuple[Loss, Array, list[str] | None]:
    family: str | Loss = options.family if options.family in SMOOTH_FAMILIES else "gaussian"
    if options.family == "quantile":
        family = Pinball(options.quantile)
    try:
        loss, y, classes = read_target(family, y, len(y), options.power)
    except ValueError as error:
        # The engine calls the response y, and counts only the rows that it was given.
        text = str(error)
        if positions is not None:
            text = re.sub(r"(?<=row )\d+", lambda row: str(positions[int(row[0])]), text)
        raise ValueError(f"The response, {response}, cannot be fitted. {text}") from None
    if classes is None:
        return loss, y, None
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"The response {response} has {len(classes):,} classes, and the limit is "
            f"{_MOST_CLASSES:,}. Merge some, or use a family for numbers."
        )
    return loss, y, list(labels or map(label, classes.tolist()))
