"""From usable rows to what solvers read. One encoder serves a whole table, or each batch of it."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from gramian.arrays import Array, Floats, Indices
from gramian.data import inputs
from gramian.data.batches import Batches
from gramian.data.source import MOST_COEFFICIENTS, InMemory
from gramian.formula import Expression, blocks, layout, learning
from gramian.formula.columns import compute, label
from gramian.formula.design import Design
from gramian.formula.tree import columns_of
from gramian.formula.variables import Category, is_category
from gramian.losses import Loss, Pinball
from gramian.model.options import Options
from gramian.model.usable import Plan
from gramian.selection.families import Target, read_target
from gramian.solvers.problem import LARGEST_MATRIX

_MOST_PENALISED = 2_000_000
_MOST_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Response:
    expression: Expression
    #: For Huber's family this is the squared loss: its threshold is found with the fit.
    loss: Loss
    #: A classifier's classes: the levels of a response of labels, or else its distinct numbers.
    classes: Category | Array | None

    @classmethod
    def learn(
        cls,
        expression: Expression,
        frame: pl.DataFrame,
        positions: Indices | None,
        options: Options,
    ) -> Self:
        if is_category(expression, frame):
            if options.family in ("binomial", "multinomial"):
                category = Category.learn(expression, frame)
                # One row of each class shows whether the family takes that many.
                codes = np.arange(len(category.levels))
                return cls(
                    expression, check_target(expression, codes, None, options).loss, category
                )
            if frame[columns_of(expression)[0]].dtype != pl.Boolean:
                raise ValueError(
                    f"The response {expression} is a category. Use family='binomial' for two "
                    "classes, or 'multinomial' for more."
                )
        y = learning.finite_values(expression, frame, positions)
        target = check_target(expression, y, positions, options)
        return cls(expression, target.loss, target.classes)

    @property
    def labels(self) -> tuple[str, ...]:
        if isinstance(self.classes, Category):
            return self.classes.levels
        return () if self.classes is None else tuple(map(label, self.classes.tolist()))

    def encode(self, frame: pl.DataFrame) -> Floats:
        """Numbers, or positions among the classes."""
        if isinstance(self.classes, Category):
            return self.classes.codes(frame).astype(np.float64)
        y = compute(self.expression, frame)
        if self.classes is None:
            return y.copy()
        two = len(self.classes) == 2
        return (y > self.classes[0] if two else np.searchsorted(self.classes, y)).astype(np.float64)


def check_target(
    expression: Expression, y: Array, positions: Indices | None, options: Options
) -> Target:
    """The family's loss, if these values suit it. `positions` are their rows, for messages."""
    family = "gaussian" if options.family == "huber" else options.family
    if options.family == "quantile":
        family = Pinball(options.quantile)
    try:
        target = read_target(family, y, len(y), options.power)
    except ValueError as error:
        # The engine calls the response y, and counts only the rows that it was given.
        text = str(error)
        if positions is not None:
            text = re.sub(r"(?<=row )\d+", lambda row: str(positions[int(row[0])]), text)
        raise ValueError(f"The response, {expression}, cannot be fitted. {text}") from None
    if target.classes is not None and len(target.classes) > _MOST_CLASSES:
        raise ValueError(
            f"The response {expression} has {len(target.classes):,} classes, and the limit is "
            f"{_MOST_CLASSES:,}. Merge some, or use a family for numbers."
        )
    return target


@dataclass(frozen=True, eq=False)
class Encoder:
    plan: Plan
    design: Design
    response: Response

    @classmethod
    def learn(
        cls,
        plan: Plan,
        frame: pl.DataFrame,
        positions: Indices | None,
        options: Options,
        frames: Batches | None = None,
    ) -> Self:
        """From all usable rows or, if `frames` yields those, from some with every extreme."""
        design = learning.learn(plan.terms, frame, positions, plan.missing == "impute", frames)
        if frames is not None:
            layout.check_size(design, 0, MOST_COEFFICIENTS, ", or use streaming=False")
        elif options.alpha:
            layout.check_size(design, len(frame), _MOST_PENALISED)
        else:
            layout.check_size(design, len(frame), LARGEST_MATRIX, ", or give a penalty with alpha")
        response = Response.learn(plan.response, frame, positions, options)
        if design.offsets and response.loss.shape:
            raise ValueError(
                "A multinomial fit cannot take one offset for all classes. Leave it out."
            )
        return cls(plan, design, response)

    def rows(self, frame: pl.DataFrame) -> InMemory:
        """The rows, with their columns as they are."""
        block, offset, _ = blocks.encode(self.design, frame)
        # These may be views of the caller's arrays, which could change before they are read again.
        weights, offset = (v if v is None else v.copy() for v in (self.plan.weights(frame), offset))
        return InMemory(block, self.response.encode(frame), weights, offset)

    def source(self, frame: pl.DataFrame) -> InMemory:
        """The rows, with their columns shifted if there is an intercept."""
        rows = self.rows(frame)
        return inputs.in_memory(rows.X, rows.y, rows.weights, rows.offset, self.design.intercept)
