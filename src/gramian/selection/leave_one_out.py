"""Ridge regression's leave-one-out errors for many penalties, from one decomposition.

With R.T @ R = G + a₀·D at the smallest penalty a₀, and V·Λ·V.T = inv(R).T @ D @ inv(R), the matrix
P = inv(R) @ V gives inv(G + a·D) = P @ diag(1 / (1 + (a - a₀)·Λ)) @ P.T for every penalty a.
Unlike the eigenvalues of G itself, these stay accurate when columns differ greatly in units.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.dense import matmul
from gramian.data.source import Rows
from gramian.runtime.compiler import kernel
from gramian.solvers import Problem
from gramian.solvers.factorise import factorise
from gramian.solvers.problem import LARGEST_MATRIX
from gramian.solvers.row_space import row_space


class LeaveOneOut(NamedTuple):
    """Errors are weighted sums of squares, as (targets, alphas)."""

    errors: Floats
    #: Generalised cross-validation: every row is given the mean leverage.
    gcv_errors: Floats
    #: The trace of the hat matrix, less 1 for the intercept.
    effective_df: Floats
    #: Each row's y minus its prediction from the other rows, as (rows, targets, alphas), if kept.
    residuals: Floats | None


def leave_one_out(problem: Problem, alphas: Floats, keep_residuals: bool = False) -> LeaveOneOut:
    """For the penalties alpha·Σⱼ l2ⱼ·wⱼ² beside the weighted sum of squares."""
    if problem.data.width > 2 * problem.data.n_rows and problem.data.n_rows <= LARGEST_MATRIX:
        reduction = row_space(problem)
        problem = problem if reduction is None else reduction.reduced
    data, l2 = problem.data, problem.penalty.l2
    if data.width > 2 * LARGEST_MATRIX:
        raise ValueError(
            f"Leave-one-out errors for {data.n_rows} rows and {data.width - 1} columns need too "
            "large a matrix. Use folds instead, such as cv=5."
        )
    factor = factorise(data, alphas.min() * l2)
    inverse = linalg.solve_triangular(factor.upper, np.eye(len(factor.basis)))
    _, singular, rotation = linalg.svd(np.sqrt(l2[factor.basis])[:, None] * inverse)
    directions = np.zeros((data.width, len(singular)))
    directions[factor.basis] = inverse @ rotation.T
    shrinkage = 1 / (1 + np.outer(singular**2, alphas - alphas.min()))
    pulls = directions.T @ statistics.gram(data)[: data.width, data.width :]
    amounts = (pulls[:, :, None] * shrinkage[:, None, :]).reshape(len(pulls), -1)
    errors, squares, trace, kept = data.sum(
        partial(_block, directions, shrinkage, amounts, data.target_shift, keep_residuals),
        data.X.pass_cost + len(pulls) * (data.X.row_size + len(alphas) + amounts.shape[1]) / 200,
        1,
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        gcv_errors = squares / (1 - trace / data.n_rows) ** 2
    return LeaveOneOut(
        errors, gcv_errors, trace - data.X.constant, np.concatenate(kept) if kept else None
    )


def _block(
    directions: Floats,
    shrinkage: Floats,
    amounts: Floats,
    target_shift: Floats,
    keep: bool,
    rows: Rows,
) -> tuple[Floats, Floats, Floats, list[Floats]]:
    scores = rows.X.matvec(directions)
    fitted = matmul(scores, amounts)
    leverages = matmul(np.square(scores, out=scores), shrinkage)
    targets = rows.shifted_targets(target_shift)
    sums = _tally(targets, rows.weights, fitted, leverages)
    return *sums, [fitted.reshape(*targets.shape, -1)] if keep else []


@kernel
def _tally(
    targets: Floats, weights: Floats, fitted: Floats, leverages: Floats
) -> tuple[Floats, Floats, Floats]:
    """Sum the errors, and replace `fitted` by the leave-one-out residuals."""
    count = leverages.shape[1]
    errors, squares, trace = (
        np.zeros((targets.shape[1], count)),
        np.zeros((targets.shape[1], count)),
        np.zeros(count),
    )
    for i in range(len(targets)):
        for a in range(count):
            trace[a] += weights[i] * leverages[i, a]
        for k in range(targets.shape[1]):
            row = fitted[i, k * count :]
            for a in range(count):
                residual = targets[i, k] - row[a]
                squares[k, a] += weights[i] * residual**2
                row[a] = residual / max(1 - weights[i] * leverages[i, a], 1e-15)
                errors[k, a] += weights[i] * row[a] ** 2
    return errors, squares, trace
