"""Exact `partial_fit` for least squares and ridge."""

from typing import Any, Self

from gramian.arrays import Array
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.running import RunningSquares
from gramian.data.source import Source
from gramian.estimators.base import LinearModel
from gramian.solvers import Solution
from gramian.solvers.problem import LARGEST_MATRIX

# `fit` keeps its Gram matrix up to this width, in case `partial_fit` follows.
_WIDEST_KEPT = 200


class Incremental(LinearModel):
    _seen: RunningSquares | None = None

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Add rows. The result is that of one `fit` to all the rows so far, in any order.

        The model keeps a triangular matrix with a side for each column, and none of the rows.
        """
        reset = not hasattr(self, "coef_")
        return self._fit_by(self._add_rows, X, y, sample_weight, offset, reset=reset)

    def _solve(self, X: Block, y: Array, weights: Array | None, offset: Array | None) -> Solution:
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        solution = self._minimise(data)
        is_sound = solution.solver not in ("qr", "svd") and data.gram is not None
        keep = is_sound and data.width <= _WIDEST_KEPT
        self._seen = RunningSquares.of(data, data.gram) if keep else None
        return solution

    def _add_rows(
        self, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        self._seen = seen = self._with_earlier_rows(data)
        solution = self._minimise(seen.as_rows())
        return solution._replace(coef=seen.unshift(solution.coef))

    def _with_earlier_rows(self, data: Source) -> RunningSquares:
        if data.width > LARGEST_MATRIX:
            raise ValueError(
                f"partial_fit takes at most {LARGEST_MATRIX} columns. Use SGDRegressor."
            )
        batch = RunningSquares.of(data)
        if not hasattr(self, "coef_"):
            return batch
        if self._seen is None:
            raise ValueError(
                "This model's fit kept too little of its rows for partial_fit to go on from. "
                "Start from a new model, and give it all the rows through partial_fit."
            )
        same_targets = batch.target_shift.shape == self._seen.target_shift.shape
        if not same_targets or batch.has_intercept != self._seen.has_intercept:
            raise ValueError(
                "The columns of y, or fit_intercept, have changed. Call fit to start again."
            )
        return self._seen.add(batch)
