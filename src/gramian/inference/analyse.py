"""From a solved problem to its `Inference`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gramian import errors
from gramian.arrays import Floats, Indices
from gramian.inference.information import (
    against_first_class,
    information_root,
    without_aliases,
)
from gramian.inference.likelihood import anticipate, measure
from gramian.inference.result import INTERCEPT, Inference, Kind, Term, is_robust
from gramian.inference.sandwich import default_sandwich
from gramian.losses import Squared
from gramian.solvers import Problem, Solution, Status
from gramian.solvers.factorise import factorise
from gramian.solvers.problem import LARGEST_MATRIX

# Separation leaves a coefficient this many times the variance that least squares would give it.
_UNDETERMINED = 1e6
# A row keeps to a relation if it misses by less than this share of its columns' typical size.
_SLACK = 1e-5
_COLLAPSED = (
    "So many rows are fitted exactly that Huber's scale is zero, and there are no standard errors. "
    "Use fewer terms, or another family."
)


def analyse(
    problem: Problem,
    solution: Solution,
    names: Sequence[str] | None = None,
    terms: Sequence[Term] | None = None,
    classes: Sequence[Any] = (),
) -> Inference:
    """`names` and `terms` describe the columns of X. By default each column is a term.

    A Huber problem is the one `at_scale`.
    """
    data, loss, penalty = problem
    names = [f"x{j}" for j in range(data.width - 1)] if names is None else list(map(str, names))
    if terms is None:
        terms = [Term(name, (j,)) for j, name in enumerate(names)]
    if loss.shape and not len(classes):
        classes = range(*loss.shape)
    coef = against_first_class(solution.coef)
    wide = coef.size > LARGEST_MATRIX
    centred, kind = data.centre(coef), _kind(problem, wide)
    bound = (penalty.lower >= solution.coef.T) | (penalty.upper <= solution.coef.T)
    at_bound = np.flatnonzero(np.atleast_2d(bound).any(axis=0))
    basis = aliased = at_bound[:0]
    relations = None
    if not (penalty.l1.any() or wide):
        aliased, centred, relations = _aliases(problem, solution, at_bound, centred)
        coef = data.uncentre(centred) if len(aliased) else coef
        columns = np.arange(int(not data.X.constant), data.width)
        basis = np.setdiff1d(columns, np.append(aliased, at_bound))
    anticipate(data, loss, centred)
    upper = information_root(problem, centred, basis)
    rank: float = len(upper) or int(np.count_nonzero(coef))
    if penalty.l2[basis].any():
        rank -= _shrinkage(upper, penalty.l2[basis] * data.total_weight, coef[0].size)
    firth = solution.solver == "firth"
    whole = measure(problem, solution, centred, rank, kind == "sampling" and not firth)
    if coef[at_bound].any():  # The null model is then no special case of this one.
        whole = replace(whole, f_statistic=None, chi_squared=None, df_model=None, p_value=None)
    fit = Inference(
        loss=loss,
        kind=kind,
        names=(INTERCEPT, *names),
        terms=tuple(terms),
        classes=tuple(map(str, classes)),
        intercept=bool(data.X.constant),
        coef=coef,
        centred=centred,
        shift=data.X.shift.copy(),
        basis=basis,
        upper=upper,
        statistics=whole,
        aliased=tuple(aliased.tolist()),
        at_bound=tuple(at_bound.tolist()),
        firth=firth,
        relations=relations,
    )
    if solution.status is Status.SEPARATED:
        return replace(fit, separated=_separated(problem, solution, fit))
    if solution.collapsed and kind == "sampling":
        warnings.warn(_COLLAPSED, errors.InferenceWarning, stacklevel=errors.caller_depth())
    if is_robust(loss) and len(basis) and not solution.collapsed:
        return replace(fit, sandwich=default_sandwich(data, fit))
    return fit


def _kind(problem: Problem, wide: bool) -> Kind:
    _, loss, penalty = problem
    if penalty.l1.any():
        return "penalised"
    if penalty.l2.any():
        return "penalised" if is_robust(loss) or wide else "posterior"
    return "too wide" if wide else "sampling"


def _aliases(
    problem: Problem, solution: Solution, at_bound: Indices, centred: Floats
) -> tuple[Indices, Floats, Floats | None]:
    data, _, penalty = problem
    free = np.setdiff1d(np.flatnonzero(penalty.l2 == 0), at_bound)
    if len(free) == 1 or (solution.rank == len(free) - 1 and not penalty.bounded):
        return free[:0], centred, None
    factor = solution.factor
    if factor is None or len(factor.basis) + len(factor.dependent) != len(free):
        factor = factorise(data.take(free))
    if factor.has_full_rank():
        return free[:0], centred, None
    centred = centred.copy()
    aliased, centred[free] = without_aliases(factor, centred[free])
    null, lengths = factor.null_space()
    rounding = 1e-13 * np.abs(np.append(0, data.X.shift))[free]
    room = np.abs(null) @ (_SLACK * lengths / np.sqrt(data.total_weight) + rounding)
    relations = np.zeros((data.width, len(null)))
    relations[free] = null.T / np.maximum(room, 1e-100)
    return free[aliased[aliased > 0]], centred, relations


def _shrinkage(upper: Floats, ridge: Floats, contrasts: int) -> float:
    """The degrees of freedom that a ridge penalty takes away: trace(prior @ inv(posterior))."""
    coupling = np.eye(contrasts) - (1 / (contrasts + 1) if contrasts > 1 else 0)
    inverse = np.linalg.inv(upper).reshape(len(ridge), contrasts, -1)
    return float(np.einsum("j,jkp,jkp->", ridge, coupling @ inverse, inverse))


def _separated(problem: Problem, solution: Solution, fit: Inference) -> tuple[int, ...]:
    """The solver's diverging columns, and any other that they leave undetermined."""
    if not len(fit.basis):
        return tuple(sorted(j + 1 for j in solution.diverging))
    if fit.statistics.deviance < 1e-4 * (fit.statistics.null_deviance or 0):
        return tuple(fit.basis.tolist())
    zeros = np.zeros(len(fit.coef))
    upper = information_root(problem._replace(loss=Squared()), zeros, fit.basis)
    plain = replace(fit, coef=zeros, centred=zeros, upper=upper)
    variances = np.square(fit.loadings).sum(axis=1).reshape(len(zeros), -1).max(axis=1)
    loose = variances > _UNDETERMINED * np.square(plain.loadings).sum(axis=1)
    found = {j + 1 for j in solution.diverging} | set(np.flatnonzero(loose).tolist())
    return tuple(sorted(found - set(fit.aliased)))
