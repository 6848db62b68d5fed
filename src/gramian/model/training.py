"""The rows that a fit uses, and how they are loaded into memory."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import polars as pl

from gramian.arrays import Indices
from gramian.data import inputs
from gramian.data.source import InMemory, Source
from gramian.formula import Column, Formula, blocks
from gramian.formula.columns import as_whole, keeps_levels, kind_of, may_be_values, numbers
from gramian.formula.design import Design, IndexedDesign
from gramian.inference.clusters import as_columns
from gramian.io.tables import Table, open_table
from gramian.model import folds
from gramian.model.encoder import Encoder, Response, check_target
from gramian.model.options import Options
from gramian.model.usable import Plan, Tally, usable_rows
from gramian.runtime.threads import use_threads
from gramian.solvers.problem import LARGEST_MATRIX

# The column that holds weights which were given as values.
_WEIGHT = "\0weight"


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    design: Design | IndexedDesign
    response: Response
    data: Source
    #: The rows that are in memory: all of them, or a sample of those that stream.
    held: InMemory
    #: The places of those rows among all that the caller gave, unless they are all.
    positions: Indices | None
    #: Their folds, for cross-validation. A sample gives only starts, so it is dealt on its own.
    owners: Indices | None
    tally: Tally
    #: Where further columns, such as clusters, can be read.
    table: Table | None = None

    @property
    def passes(self) -> int | None:
        """How often rows that stream have been read."""
        return None

    def with_clusters(self, cluster: Any) -> tuple[Source, Any]:
        """The rows used, and their labels in one or two columns, given by name or for all rows."""
        if names := cluster_names(cluster):
            if self.table is None:
                raise ValueError("An svmlight file has no named columns. Give cluster's values.")
            self.table.require_unchanged()
            frame = open_table(self.table, names, text=names).read(names)
            # Ranks sort faster than text, and a missing label becomes NaN.
            labels = (as_whole(c) if kind_of(c) == "text" else c for c in frame)
            cluster = [numbers(column.rank("dense")) for column in labels]
        elif self.table is not None:
            self.table.require_aligned(cluster, "cluster")
        columns, kept = as_columns(cluster, self.tally.n_given), self.positions
        return self.data, columns if kept is None else [column[kept] for column in columns]

    def explain_non_finite(self) -> NoReturn:
        inputs.explain_non_finite(self.data.X, self.design.names[1:])


def cluster_names(cluster: Any) -> list[str] | None:
    names = [cluster] if isinstance(cluster, str) else cluster
    listed = isinstance(names, list | tuple) and len(names) < 3 and {*map(type, names)} == {str}
    return list(names) if listed else None


def from_table(table: Table, plan: Plan, weights: Any, options: Options) -> Training:
    frame = table.read(plan.names)
    if weights is not None and plan.weight is None and len(frame):
        table.require_aligned(weights, "weights")
        values = pl.Series(_WEIGHT, inputs.as_weights(weights, len(frame), "weights"))
        frame, plan = frame.hstack([values]), plan._replace(weight=_WEIGHT)
    if any(frame[name].dtype == pl.String for name in plan.declared):
        plan = plan.with_casts(usable_rows(plan, frame).frame)
        others = [name for name in plan.declared if name not in plan.casts]
        frame = frame.with_columns(_as_read(frame[name], table) for name in others)
    frame, positions, tally = usable_rows(plan, frame)
    tally.check(plan.missing)
    encoder = Encoder.learn(plan, frame, positions, options)
    with use_threads(options.n_jobs, len(frame) * len(plan.terms.terms)):
        data = encoder.source(frame)
    owners = None
    if options.chooses_alpha:
        owners = folds.Dealer.learn(encoder, frame, options).deal(frame)
    return Training(
        design=encoder.design,
        response=encoder.response,
        data=data,
        held=data,
        positions=positions,
        owners=owners,
        tally=tally,
        table=table,
    )


def _as_read(text: pl.Series, table: Table) -> pl.Series:
    """A declared category as values, if the reader finds dates or numbers with a decimal comma."""
    if may_be_values(text):
        with suppress(ValueError):
            values = open_table(table, [text.name]).read([text.name]).to_series()
            return values if keeps_levels(text, values) else text
    return text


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
    loss, y, classes = check_target(formula.response, y, positions, options)
    block = blocks.encode_indexed(design, matrix)
    data = inputs.in_memory(block, y, weights, None, design.intercept)
    stratified = classes is not None
    return Training(
        design=design,
        response=Response(formula.response, loss, classes),
        data=data,
        held=data,
        positions=positions,
        owners=folds.deal_block(data, stratified, options) if options.chooses_alpha else None,
        tally=Tally(n_given=n_given, n_complete=n_given, n_kept=len(y)),
    )
