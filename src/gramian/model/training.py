"""From a formula and a table to the rows that a fit uses."""

import os
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import polars as pl

from gramian import errors
from gramian.arrays import Array, Indices
from gramian.data import inputs
from gramian.data.batches import Batches
from gramian.data.block import Block
from gramian.data.source import MOST_COEFFICIENTS, InMemory, Source
from gramian.formula import Column, Expression, Formula, Terms, blocks, learning
from gramian.formula.columns import keeps_levels, label, numbers, restore_numbers
from gramian.formula.design import Design, IndexedDesign
from gramian.formula.tree import columns_of
from gramian.formula.variables import Category, is_category
from gramian.inference.clusters import as_columns
from gramian.io.tables import Table, open_table
from gramian.losses import Loss, Pinball
from gramian.model.folds import MOST_DEALT, Hasher
from gramian.model.options import Options
from gramian.model.usable import Plan, by_column, usable_rows
from gramian.runtime.threads import use_threads
from gramian.selection.families import read_target
from gramian.solvers.problem import LARGEST_MATRIX

_MOST_PENALISED = 2_000_000
_MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Training:
    design: Design | IndexedDesign
    data: Source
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
    #: Each row's fold, where cross-validation takes them from a hash.
    owners: Indices | None = None

    @property
    def held(self) -> InMemory:
        """The rows that are in memory: all of them, or a sample of those that stream."""
        return self.data.sample(self.data.n_rows) if self.data.streams else self.data.in_memory()

    def with_clusters(self, cluster: Any) -> tuple[Source, Any]:
        """The rows used, and their labels in one or two columns, given by name or for all rows."""
        if names := cluster_names(cluster):
            if self.table is None:
                raise ValueError("An svmlight file has no named columns. Give cluster's values.")
            frame = open_table(self.table, names, text=names).read(names)
            # Ranks sort faster than text, and a missing label becomes NaN.
            cluster = [numbers(column.rank("dense")) for column in frame]
        columns, kept = as_columns(cluster, self.n_given), self.positions
        return self.data, columns if kept is None else [column[kept] for column in columns]

    def explain_non_finite(self) -> NoReturn:
        inputs.explain_non_finite(self.data.X, self.design.names[1:])


def cluster_names(cluster: Any) -> list[str] | None:
    names = [cluster] if isinstance(cluster, str) else cluster
    listed = isinstance(names, list | tuple) and len(names) < 3 and {*map(type, names)} == {str}
    return list(names) if listed else None


def is_svmlight(data: Any) -> bool:
    return isinstance(data, str | os.PathLike) and bool(
        re.search(r"\.(svm|svmlight|libsvm)(\.gz)?$", os.fspath(data), re.IGNORECASE)
    )


def from_table(table: Table, plan: Plan, weights: Any, options: Options) -> Training:
    frame = table.read(plan.names)
    frame = frame.with_columns(_own_type(frame[name], table) for name in plan.declared)
    if not len(frame):
        raise ValueError("The data has no rows.")
    frame, positions, weights, tally = usable_rows(plan, frame, weights)
    tally.check(plan.missing)

    design = learn(plan.terms, frame, positions, options)
    y, labels = read_response(plan.response, frame, positions, options.family_name)
    loss, y, classes = target(plan.response, y, labels, positions, options)
    with use_threads(options.n_jobs, len(frame) * len(design.terms)):
        block, offset, _ = blocks.encode(design, frame)
    owners = None
    if isinstance(options.alpha, str) and len(frame) > MOST_DEALT:
        hasher = Hasher.learn(design, frame, y, weights, options)
        owners = hasher.owners(frame, y, weights, 0)
    # These may be views of the caller's arrays, which could change before diagnostics read them.
    weights, offset = (None if values is None else values.copy() for values in (weights, offset))
    source = as_source(design, loss, block, y.copy(), weights, offset)
    missing = tally.n_given - tally.n_complete, dict(tally.dropped), dict(tally.imputed)
    return Training(
        design, source, loss, classes, tally.n_given, positions, *missing, table, owners
    )


def as_source(
    design: Design, loss: Loss, X: Block, y: Array, weights: Array | None, offset: Array | None
) -> InMemory:
    if offset is not None and loss.shape:
        raise ValueError("A multinomial fit cannot take one offset for all classes. Leave it out.")
    return inputs.in_memory(X, y, weights, offset, design.intercept)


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
    loss, y, classes = target(formula.response, y, None, positions, options)
    block = blocks.encode_indexed(design, matrix)
    source = inputs.in_memory(block, y, weights, None, design.intercept)
    return Training(design, source, loss, classes, n_given, positions)


def warn_of_missing(training: Training) -> None:
    if training.n_dropped:
        warnings.warn(
            f"Left out {training.n_dropped:,} of {training.n_given:,} rows for missing values: "
            f"{by_column(training.dropped)}. To keep rows that lack only predictors, use "
            "missing='impute'.",
            errors.MissingValuesWarning,
            stacklevel=errors.caller_depth(),
        )


def _own_type(text: pl.Series, table: Table) -> pl.Series:
    """A declared category as numbers or dates if it is all such, so that levels sort by value."""
    column = restore_numbers(text)
    if may_be_values(column):
        with suppress(ValueError):  # Only the reader knows the file's decimal mark and dates.
            column = open_table(table, [text.name]).read([text.name]).to_series()
    return column if keeps_levels(text, column) else text


def may_be_values(column: pl.Series) -> bool:
    pattern = r"(?i)^[-+\d]|^true$|^false$"
    return column.dtype == pl.String and column.unique().str.contains(pattern).all()


def learn(
    terms: Terms,
    frame: pl.DataFrame,
    positions: Indices | None,
    options: Options,
    frames: Batches | None = None,
) -> Design:
    if not terms.terms and not terms.intercept:
        raise ValueError("The formula has no terms and no intercept. Add one or the other.")
    design = learning.learn(terms, frame, positions, options.missing == "impute", frames)
    if frames is not None:
        blocks.check_size(design, 0, MOST_COEFFICIENTS, ", or use streaming=False")
    elif options.alpha:
        blocks.check_size(design, len(frame), _MOST_PENALISED)
    else:
        blocks.check_size(design, len(frame), LARGEST_MATRIX, ", or give a penalty with alpha")
    return design


def read_response(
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


def target(
    response: Expression,
    y: Array,
    labels: tuple[str, ...] | None,
    positions: Indices | None,
    options: Options,
) -> tuple[Loss, Array, list[str] | None]:
    family = "gaussian" if options.family == "huber" else options.family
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
