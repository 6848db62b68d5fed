"""Which columns can be estimated, and a triangular root of the information about them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gramian.arrays import Floats, Indices
from gramian.data import statistics
from gramian.data.source import Rows, Source
from gramian.inference import robust
from gramian.inference.result import is_robust
from gramian.losses import Huber, Loss, Pinball, Squared
from gramian.solvers import Problem
from gramian.solvers.factor import Factor, cholesky
from gramian.solvers.hessian import mean_hessian
from gramian.solvers.roots import stable_root, upper_root

# Up to this condition a Gram matrix leaves eleven digits.
GRAM_LIMIT = 1e5
# So few values are cheap to factor with all their digits.
ALWAYS_QR = 20_000
# Rows that separation made certain keep this share of their weight, so that a root exists.
_TRACE = 1e-14


def without_aliases(factor: Factor, centred: Floats) -> tuple[Indices, Floats]:
    """The columns that depend on earlier ones, and equivalent coefficients that are zero there."""
    null, lengths = factor.null_space()
    lengths[lengths == 0] = 1
    aliased, centred = [], centred.copy()
    # The factor may have pivoted. Eliminate from the right, so that the last column goes, as in R.
    for k, vector in enumerate(null):
        sizes = np.abs(vector) * lengths
        last = np.flatnonzero(sizes > 1e-7 * sizes.max())[-1]
        vector[last + 1 :] = 0
        vector /= vector[last]
        null[k + 1 :] -= np.outer(null[k + 1 :, last], vector)
        centred -= np.multiply.outer(vector, centred[last])
        aliased.append(last)
    return np.sort(aliased), centred


def information_root(problem: Problem, centred: Floats, basis: Indices) -> Floats:
    """U, where U.T @ U is the expected Hessian of the total objective in these columns."""
    data, loss, penalty = problem
    if not len(basis):
        return np.empty((0, 0))
    ridge = penalty.l2[basis] * data.total_weight
    if loss.shape:
        return _contrast_root(problem, centred, basis, ridge)
    weigh: Callable[[Rows], Floats] = partial(expected_curvatures, loss, centred)
    if isinstance(loss, Pinball):
        bandwidth = robust.density_bandwidth(data, loss.quantile, centred)
        weigh = partial(robust.density_weights, centred, bandwidth)
        secants = partial(robust.secant_weights, loss, centred, bandwidth)
    elif isinstance(loss, Huber):
        secants = partial(robust.secant_weights, loss, centred, loss.threshold)
    else:
        return _root(data, loss, weigh, basis, ridge)
    data.anticipate(partial(_gram, secants))
    return robust.without_hollows(*(_root(data, loss, w, basis, ridge) for w in (weigh, secants)))


def _root(
    data: Source, loss: Loss, weigh: Callable[[Rows], Floats], basis: Indices, ridge: Floats
) -> Floats:
    if data.size > ALWAYS_QR:
        if type(loss) is Squared:
            gram = statistics.gram(data)
        else:
            gram = data.sum(partial(_gram, weigh), data.X.gram_cost + 30, data.width**2)
        factor = cholesky(gram[np.ix_(basis, basis)], ridge, np.zeros(len(basis)), GRAM_LIMIT)
        if factor is not None and not len(factor.dependent):
            return factor.upper
    root = statistics.r_factor(data, weigh)[:, basis]
    upper = statistics.triangle(np.vstack([root, np.diag(np.sqrt(ridge))]))
    if data.size <= ALWAYS_QR and type(loss) is Squared and not ridge.any():
        # The whitened rows should be orthonormal. Fold what they lack back into the root.
        correction = upper_root(data.sum(partial(_whitened_gram, upper, basis)))
        if correction is not None:
            upper = (correction.astype(np.longdouble) @ upper).astype(np.float64)
    return upper


def expected_curvatures(loss: Loss, centred: Floats, rows: Rows) -> Floats:
    """Each row's weight in the information. Only a likelihood has an expected curvature."""
    if type(loss) is Squared:
        return rows.weights
    eta = rows.eta(centred)
    curvatures = (
        loss.evaluate(rows.y, eta, np.ones(len(eta)))[2] if is_robust(loss) else loss.fisher(eta)
    )
    return rows.weights * np.maximum(curvatures, _TRACE if loss.safe_move else 1e-100)


def against_first_class(coef: Floats) -> Floats:
    """Coefficients as they are reported: a multinomial fit's are contrasts with its first class."""
    return coef if coef.ndim == 1 else coef[:, 1:] - coef[:, :1]


def with_first_class(contrasts: Floats) -> Floats:
    """Coefficients as a loss takes them: a multinomial one has zeros for its first class."""
    return contrasts if contrasts.ndim == 1 else np.pad(contrasts, ((0, 0), (1, 0)))


def _gram(weigh: Callable[[Rows], Floats], rows: Rows) -> Floats:
    return rows.X.gram(weigh(rows))


def _whitened_gram(upper: Floats, basis: Indices, rows: Rows) -> Floats:
    """Of design @ inv(upper), in extended precision where the processor has it."""
    design = rows.X.unshifted(rows.X.constant).to_array().astype(np.longdouble)
    design = (design - np.append(0, rows.X.shift))[:, basis]
    for j, column in enumerate(upper.T):
        design[:, j] = (design[:, j] - design[:, :j] @ column[:j]) / column[j]
    whitened = design.astype(np.float64)
    return (whitened.T * rows.weights) @ whitened


def _contrast_root(problem: Problem, centred: Floats, basis: Indices, ridge: Floats) -> Floats:
    data, loss, _ = problem
    (classes,) = loss.shape
    kept = np.add.outer(basis * classes, np.arange(1, classes)).ravel()
    hessian = mean_hessian(data, loss, with_first_class(centred))[np.ix_(kept, kept)]
    # The penalty is on coefficients that sum to zero over the classes.
    prior = np.kron(np.diag(ridge), np.eye(classes - 1) - 1 / classes)
    return stable_root(hessian * data.total_weight + prior, np.zeros(len(kept)))
