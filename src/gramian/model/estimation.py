"""Solve a training set's problem: at a given penalty, or at the one that cross-validation picks."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import numpy as np

from gramian.arrays import Floats
from gramian.data import statistics
from gramian.data.partitioned import Partitioned
from gramian.data.source import Source
from gramian.losses import Pinball
from gramian.model.options import Options
from gramian.model.training import Training
from gramian.penalty import elastic_net, no_penalty
from gramian.runtime.threads import use_threads
from gramian.selection import cross_validation, grid, lockstep
from gramian.selection.folds import Fold, labelled_folds, make_folds, share_grams
from gramian.solvers import (
    Problem,
    Settings,
    Solution,
    prepare_path,
    solve,
    solve_path,
    works_from_gram,
)
from gramian.solvers.firth import fit_firth
from gramian.solvers.huber_scale import at_scale, fit_huber
from gramian.solvers.problem import TIGHTEST

HUBER_EPSILON = 1.35
_EXACT = Settings(tol=TIGHTEST)
_PENALISED = Settings(tol=1e-10)


class Estimate(NamedTuple):
    #: For Huber's family, the problem at the scale that was found.
    problem: Problem
    solution: Solution
    alpha: float
    #: The penalties that were compared, and their errors.
    alphas: tuple[float, ...] = ()
    validation: cross_validation.Validation | None = None


class Estimation:
    """One family and penalty, to be fitted to the training rows or to a part of them."""

    def __init__(self, training: Training, options: Options) -> None:
        self.training, self.data, self.loss = training, training.data, training.response.loss
        self.options, self.by_column = options, options.per_column(training.design)
        self.is_robust = options.family in ("huber", "quantile")
        factors = self.by_column["penalty_factor"]
        self.has_path = self.data.width > 1 and (factors is None or bool(factors.any()))

    def threads(self) -> AbstractContextManager[None]:
        size = np.inf if self.data.streams else self.data.X.fit_size
        return use_threads(self.options.n_jobs, size)

    def run(self) -> Estimate:
        if not self.options.chooses_alpha:
            return self.at(float(self.options.alpha or 0))
        folds = self._folds()
        alphas, top = self.alphas()
        validation = self._validate(folds, alphas.tolist(), top)
        if validation.worst_fit is not None:
            validation.worst_fit.warn(self.training.design.names[1:])
        chosen = validation.choose("min" if self.options.alpha == "cv" else "1se")
        estimate = self.at(float(alphas[chosen]))
        if chosen == 0 and top.exact and not self.is_robust:
            estimate = estimate._replace(solution=top.solution)  # Its zeros are exact.
        return estimate._replace(alphas=tuple(alphas.tolist()), validation=validation)

    def at(self, alpha: float) -> Estimate:
        settings = _PENALISED if alpha else _EXACT
        problem = self._problem(self.data, alpha)
        if self.options.family == "huber":
            solution, scale = fit_huber(self.data, HUBER_EPSILON, problem.penalty, settings)
            return Estimate(at_scale(problem, HUBER_EPSILON, scale), solution, alpha)
        if self.options.firth:
            return Estimate(problem, fit_firth(problem, settings), alpha)
        return Estimate(problem, solve(problem, settings), alpha)

    def alphas(self) -> tuple[Floats, grid.Threshold]:
        """Penalties worth trying, from the one that zeroes every penalised coefficient down."""
        problem = self._problem(self.data, 1.0)
        if not self.has_path:
            raise ValueError("No term is penalised, so there is no alpha to choose. Leave it out.")
        if self.options.family == "huber":
            free = problem.take(np.flatnonzero(problem.penalty.free))
            scale = fit_huber(free.data, HUBER_EPSILON, no_penalty(free.data.width), _EXACT)[1]
            problem = at_scale(problem, HUBER_EPSILON, scale)
        top = grid.threshold(problem, Settings())
        eps = grid.default_eps(self.data)
        return grid.automatic_grid(top, 30 if self.is_robust else 100, eps), top

    def path(self, alphas: Sequence[float], data: Source) -> Iterator[Solution]:
        problem = self._problem(data, 1.0)
        if self.options.family != "huber":
            yield from solve_path(problem, alphas, Settings())
            return
        start = None
        for alpha in alphas:
            penalty = problem.penalty.scaled(alpha)
            solution, _ = fit_huber(data, HUBER_EPSILON, penalty, Settings(), start)
            start = solution.coef
            yield solution

    def _problem(self, data: Source, alpha: float) -> Problem:
        """The penalty applies to columns standardised on `data` alone."""
        spread, ratio = None, self.options.l1_ratio
        if alpha:
            if not self.is_robust:
                prepare_path(data, self.loss, Settings())
            spread = statistics.spread(data)
        factor, lower, upper = (self.by_column[k] for k in ("penalty_factor", "lower", "upper"))
        penalty = elastic_net(data.width, alpha, ratio, factor, lower, upper, spread)
        return Problem(data, self.loss, penalty)

    @property
    def from_gram(self) -> bool:
        """Whether a path needs nothing from the rows but their Gram matrix."""
        return not self.is_robust and works_from_gram(self.data, self.loss, Settings())

    def _folds(self) -> list[Fold]:
        data, count = self.data, self.options.cv
        if count > data.n_rows:
            raise ValueError(f"cv={count} needs as many rows, but there are {data.n_rows}.")
        held, owner = self.training.held, self.training.owners
        assert owner is not None
        if isinstance(data, Partitioned) and held.n_rows < data.n_rows:
            # Whatever the loss, the folds' Gram matrices give their columns' spreads.
            return labelled_folds(data, owner, count, with_grams=True)
        splits = [(np.flatnonzero(owner != k), np.flatnonzero(owner == k)) for k in range(count)]
        folds = make_folds(held, splits)
        if self.from_gram:
            share_grams(held, folds)
        return folds

    def _validate(
        self, folds: list[Fold], alphas: list[float], top: grid.Threshold
    ) -> cross_validation.Validation:
        if folds[0].train.streams and not (self.is_robust or self.from_gram):
            unit = partial(self._problem, alpha=1.0)
            return lockstep.cross_validate(unit, self.data, folds, alphas, top.solution, Settings())
        # Huber's loss changes with its scale, so its fits are compared by absolute error.
        judged_by = Pinball(0.5) if self.options.family == "huber" else self.loss
        judge = partial(cross_validation.mean_deviance, judged_by)
        return cross_validation.cross_validate(
            folds, partial(self.path, alphas), len(alphas), judge
        )
