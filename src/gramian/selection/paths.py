"""Elastic-net paths on arrays and sparse matrices."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs, statistics
from gramian.data.encoding import Encoding, column_names
from gramian.data.source import Source
from gramian.errors import NonFiniteError
from gramian.losses import Loss
from gramian.penalty import elastic_net, no_penalty
from gramian.runtime.progress import progress
from gramian.runtime.threads import use_threads
from gramian.selection.families import read_target
from gramian.selection.grid import automatic_grid, default_eps, follow, threshold
from gramian.solvers import SOLVERS, Problem, Settings, Solution, Status, prepare_path, solve
from gramian.solvers.problem import TIGHTEST, TOLERANCE
from gramian.solvers.targets import worst

# Above this many coefficients, an L1 path is stored as a sparse array.
_LARGEST_DENSE = 5_000_000


@dataclass(frozen=True, eq=False)
class Path:
    """Fits along a sequence of penalties. Each array has one entry for each alpha."""

    alphas: Floats
    intercepts: Floats
    #: In the units of X: (alphas, columns), or (alphas, classes, columns). Sparse if large.
    coefs: Any = field(repr=False)
    #: Bounds on the relative gap to the optimal objective.
    certificates: Floats = field(repr=False)
    converged: Array = field(repr=False)
    #: Degrees of freedom: how many columns have a non-zero coefficient.
    df: Array
    #: 1 - deviance / deviance of the intercept and offset alone.
    deviance_explained: Floats
    loss: Loss
    classes: Array | None
    #: For a data frame, a name for each coefficient.
    names: list[Any] | None = field(repr=False)
    _columns: list[Any] | None = field(repr=False)
    _encoding: Encoding | None = field(repr=False)

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """Predicted means, as (rows, alphas) or (rows, alphas, classes)."""
        if self._columns is not None and column_names(X) not in (None, self._columns):
            raise ValueError(f"X must have the columns of the fit, in order: {self._columns}.")
        block = self._encoding.encode(X, "error") if self._encoding else inputs.as_block(X)
        slopes = self.coefs.reshape(-1, self.coefs.shape[-1])
        if block.width - 1 != slopes.shape[1]:
            raise ValueError(
                f"X has {block.width - 1} columns, but the path has {slopes.shape[1]}."
            )
        inputs.check_finite(block)
        used = np.unique(slopes.nonzero()[1])
        chosen = slopes.tocsr()[:, used].toarray() if sparse.issparse(slopes) else slopes[:, used]
        coef = np.vstack([self.intercepts.reshape(-1), chosen.T])
        eta = inputs.product(block.take(np.append(0, used + 1)), coef)
        eta = eta.reshape(-1, *self.intercepts.shape)
        if offset is not None:
            eta += inputs.per_row("offset", offset, len(eta), self.loss.shape)[:, None]
        return self.loss.mean(eta)


def path(
    X: Any,
    y: Any,
    family: str | Loss = "gaussian",
    l1_ratio: float = 1.0,
    alphas: Any = None,
    standardize: bool = True,
    sample_weight: Any = None,
    offset: Any = None,
    penalty_factor: Any = None,
    *,
    lower: Any = None,
    upper: Any = None,
    power: float = 1.5,
    eps: float | None = None,
    fit_intercept: bool = True,
    solver: str = "auto",
    tol: float = TOLERANCE,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> Path:
    """Minimise mean loss + alpha·(r·‖w‖₁ + (1 - r)/2·‖w‖²), r = `l1_ratio`, for many alphas.

    `family` is "gaussian", "binomial", "multinomial", "poisson", "gamma", "tweedie" (with `power`),
    or a `Loss`. With `standardize`, the penalty applies to columns of unit variance.

    `alphas` is a list, or how many to use (100 by default). They then fall from the smallest alpha
    that zeroes every penalised coefficient to `eps` times it: by default 1e-3, or 1e-2 when X has
    more columns than rows.
    """
    given = locals()
    for name in ("l1_ratio", "standardize", "fit_intercept", "tol", "max_iter", "n_jobs"):
        parameters.check(name, given[name])
    parameters.check("eps", eps, parameters.RULES["eps"] | parameters.NONE)
    parameters.check("alphas", alphas, parameters.RULES["alphas"] | parameters.NONE)
    parameters.check("solver", solver, parameters.one_of(*SOLVERS))
    columns, (encoding, coded) = column_names(X), Encoding.learn(X)
    block, names = coded or inputs.as_block(X), encoding.names().tolist() if encoding else columns
    if encoding is not None:
        penalty_factor, lower, upper = map(encoding.expand, (penalty_factor, lower, upper))
    loss, y, classes = read_target(family, y, block.n_rows, power)
    weights = inputs.as_weights(sample_weight, block.n_rows)
    if offset is not None:
        offset = inputs.per_row("offset", offset, block.n_rows, loss.shape)
    settings = Settings(solver, max(tol, TIGHTEST), max_iter)
    with use_threads(n_jobs, block.fit_size):
        try:
            data = inputs.in_memory(block, y, weights, offset, fit_intercept)
            prepare_path(data, loss, settings)
            spread = statistics.spread(data) if standardize else None
            penalty = elastic_net(data.width, 1.0, l1_ratio, penalty_factor, lower, upper, spread)
            table = _walk(Problem(data, loss, penalty), alphas, eps, settings)
            explained = 1 - table.losses / (_null_loss(data, loss) or 1.0)
        except NonFiniteError:
            inputs.explain_non_finite(block, names)
    table.worst.warn(names)
    fits = table.alphas, table.intercepts, table.coefs(), table.certificates, table.converged
    return Path(*fits, table.df, explained, loss, classes, names, columns, encoding)


def _walk(problem: Problem, alphas: Any, eps: float | None, settings: Settings) -> _Table:
    top = threshold(problem, settings)
    if np.ndim(alphas) == 0:
        alphas = automatic_grid(top, alphas or 100, eps or default_eps(problem.data))
    table = _Table(problem, np.array(alphas, np.float64))
    with progress("Fitting the path") as bar:
        bar.expect(len(alphas))
        table.fill(bar.track(follow(problem, table.alphas[table.order].tolist(), settings, top)))
    return table


def _null_loss(data: Source, loss: Loss) -> float:
    return solve(Problem(data.take(np.zeros(1, np.intp)), loss, no_penalty(1)), Settings()).loss


class _Table:
    """Gathers solutions as they come, so that a large sparse path is never dense."""

    def __init__(self, problem: Problem, alphas: Floats) -> None:
        self.alphas, self.order, count = alphas, np.argsort(-alphas, kind="stable"), len(alphas)
        self.shape = (count, *problem.loss.shape, problem.data.width - 1)
        is_small = np.prod(self.shape) <= _LARGEST_DENSE
        self.dense = np.zeros(self.shape) if is_small or not problem.penalty.l1.any() else None
        self.intercepts = np.empty(self.shape[:-1])
        self.certificates, self.losses = np.empty(count), np.empty(count)
        self.converged, self.df = np.empty(count, bool), np.empty(count, np.intp)
        self.places: list[Array] = []
        self.values: list[Floats] = []

    def fill(self, solutions: Iterable[Solution]) -> None:
        self.worst: Solution = None  # type: ignore[assignment]
        for k, solution in zip(self.order, solutions, strict=True):
            slopes = solution.coef[1:].T.reshape(-1)
            nonzero = np.flatnonzero(slopes != 0)
            if self.dense is not None:
                self.dense[k].reshape(-1)[nonzero] = slopes[nonzero]
            else:
                self.places.append(nonzero + k * len(slopes))
                self.values.append(slopes[nonzero])
            used = nonzero if solution.coef.ndim == 1 else np.unique(nonzero % self.shape[-1])
            self.df[k] = len(used)
            self.intercepts[k], self.losses[k] = solution.coef[0], solution.loss
            self.certificates[k] = solution.certificate
            self.converged[k] = solution.status is Status.CONVERGED
            self.worst = worst([self.worst or solution, solution])

    def coefs(self) -> Any:
        if self.dense is not None:
            return self.dense
        places, values = np.concatenate(self.places), np.concatenate(self.values)
        coefs = sparse.coo_array((values, np.unravel_index(places, self.shape)), shape=self.shape)
        return coefs.tocsr() if len(self.shape) == 2 else coefs
