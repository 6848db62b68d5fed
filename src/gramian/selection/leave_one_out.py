"""Ridge regression's leave-one-out errors for many penalties, from one decomposition.

With R.T @ R = G + a₀·D at the smallest penalty a₀, and V·Λ·V.T = inv(R).T @ D @ inv(R), the matrix
P = inv(R) @ V gives inv(G + a·D) = P @ diag(1 / (1 + (a - a₀)·Λ)) @ P.T for every penalty a.
Unlike the eigenvalues of G itself, these stay accurate when columns differ greatly in units.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from gramian.arrays import EPSILON, Array, Floats
from gramian.data import statistics
from gramian.data.products import matmul
from gramian.data.source import Rows
from gramian.runtime.compiler import kernel
from gramian.solvers import Problem, Settings
from gramian.solvers.factorise import factorise
from gramian.solvers.least_squares import least_squares
from gramian.solvers.problem import LARGEST_MATRIX
from gramian.solvers.row_space import row_space

# More such rows than this are those of rare levels under a tiny penalty, which are exact already.
_MOST_REFITS = 30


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
    wide = problem.data.width > 2 * problem.data.n_rows <= 2 * LARGEST_MATRIX
    if wide and (reduction := row_space(problem)):
        problem = reduction.reduced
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
    complements = _complements(singular**2, alphas)
    all_exact = np.count_nonzero(complements[:, 0]) >= data.n_rows
    if all_exact:  # These directions span all rows, so the others hold only rounding.
        complements[complements[:, 0] == 0] = 0
    pulls = directions.T @ statistics.gram(data)[: data.width, data.width :]
    amounts = (pulls[:, :, None] * complements[:, None, :]).reshape(len(pulls), -1)
    # A row is fitted exactly without a penalty if its leverage is then 1, to within rounding.
    blur = min(max(30 * EPSILON * factor.amplification, 1e-13), 1e-8)
    exact_below = np.inf if all_exact else blur
    tally = partial(_block, directions, complements, amounts, data.target_shift, keep_residuals)
    cost = data.X.pass_cost + len(pulls) * (data.X.row_size + len(alphas) + amounts.shape[1]) / 200
    # Where rounding swamps 1 - leverage even so, as beside one huge value, the row is refitted.
    for doubt in (0.0 if all_exact or data.streams else 1e5 * blur, 0.0):
        errors, squares, slack, kept, marks = data.sum(partial(tally, exact_below, doubt), cost, 1)
        lost = np.flatnonzero(np.concatenate(marks)).tolist() if doubt else []
        if len(lost) <= _MOST_REFITS:
            break
    residuals = np.concatenate(kept) if kept else None
    for row in lost:
        found, weight = _refitted(problem, alphas, row)
        errors += weight * found**2
        if residuals is not None:
            residuals[row] = found
    gcv_errors = squares / (slack / data.n_rows) ** 2
    effective_df = data.n_rows - slack - data.X.constant
    return LeaveOneOut(errors, gcv_errors, effective_df, residuals)


def _refitted(problem: Problem, alphas: Floats, row: int) -> tuple[Floats, float]:
    """A row's residuals from fits to the other rows, as (targets, alphas), and its weight."""
    data = problem.data.in_memory()
    others, own = data.select(np.delete(np.arange(data.n_rows), row)), data.select(np.array([row]))
    strengths = (alphas / others.total_weight).tolist()
    fits = least_squares(problem._replace(data=others), strengths, Settings())
    targets, X = own.whole.shifted_targets(np.zeros(()))[0], own.whole.X
    residuals = [targets - X.matvec(data.centre(fit.coef))[0] for fit in fits]
    return np.column_stack(residuals), own.total_weight


def _complements(eigenvalues: Floats, alphas: Floats) -> Floats:
    """For each direction: minus its weight in the unpenalised fit, then what each alpha restores.

    Residuals and 1 - leverage are built up from these, since subtracting would cancel when the fit
    nearly interpolates. Directions that the data hardly determine are left out of the first column.
    """
    shrinkage = 1 / (1 + np.outer(eigenvalues, alphas - alphas.min()))
    from_data = 1 - alphas.min() * eigenvalues
    strong = from_data > 1e-3
    unpenalised = strong / np.where(strong, from_data, 1.0)
    restored = np.where(strong[:, None], np.outer(eigenvalues * unpenalised, alphas), -1.0)
    return np.column_stack([-unpenalised, restored * shrinkage])


def _block(
    directions: Floats,
    complements: Floats,
    amounts: Floats,
    target_shift: Floats,
    keep: bool,
    exact_below: float,
    doubt: float,
    rows: Rows,
) -> tuple[Floats, Floats, Floats, list[Floats], list[Array]]:
    scores, targets = rows.X.matvec(directions), rows.shifted_targets(target_shift)
    residuals = matmul(scores, amounts).reshape(*targets.shape, -1)
    slacks = matmul(np.square(scores, out=scores), complements)
    errors, squares, slack, lost = _tally(
        targets, rows.weights, residuals, slacks, exact_below, doubt
    )
    return errors, squares, slack, [residuals[:, :, 1:]] if keep else [], [lost] if doubt else []


@kernel
def _tally(
    targets: Floats,
    weights: Floats,
    residuals: Floats,
    slacks: Floats,
    exact_below: float,
    doubt: float,
) -> tuple[Floats, Floats, Floats, Array]:
    """Sum the errors and 1 - leverage. `residuals` become the leave-one-out ones.

    Also marks the rows whose 1 - leverage falls below `doubt`. Their errors are left out.
    """
    count = slacks.shape[1] - 1
    errors, squares = np.zeros((targets.shape[1], count)), np.zeros((targets.shape[1], count))
    total, lost = np.zeros(count), np.zeros(len(targets), np.bool_)
    for i in range(len(targets)):
        base, slack = 1 + weights[i] * slacks[i, 0], slacks[i, 1:]
        exact = base < exact_below
        for a in range(count):
            slack[a] = max((0.0 if exact else base) + weights[i] * slack[a], 1e-28)
            total[a] += slack[a]
        for a in range(count if base < doubt else 0):
            lost[i] |= slack[a] < doubt
        weight = 0.0 if lost[i] else weights[i]
        for k in range(targets.shape[1]):
            left, row = 0.0 if exact else targets[i, k] + residuals[i, k, 0], residuals[i, k, 1:]
            for a in range(count):
                squares[k, a] += weights[i] * (left + row[a]) ** 2
                row[a] = (left + row[a]) / slack[a]
                errors[k, a] += weight * row[a] ** 2
    return errors, squares, total, lost
