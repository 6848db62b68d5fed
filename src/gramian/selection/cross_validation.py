"""Cross-validation of a path, for every interface."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Self

import numpy as np

from gramian.arrays import Floats
from gramian.data.source import Rows, Source
from gramian.losses import Loss, Squared
from gramian.runtime.progress import progress
from gramian.runtime.threads import each
from gramian.selection.folds import Fold
from gramian.solvers import Solution, Status
from gramian.solvers.targets import worst

#: Fits a path to a training source. It must derive any standardisation from that source alone.
type FitPath = Callable[[Source], Iterator[Solution]]


#: The error, lower being better, of each of some fits on a fold's test rows.
type Judge = Callable[[Fold, list[Solution]], Floats]

# Judge fits a few at a time, so that a path over millions of columns is never held whole.
_VALUES_AT_ONCE = 4_000_000
_MOST_CANCELLED = 1e8
# Fits on fewer values spend their time in Python, where threads only wait for each other.
_PARALLEL = 80_000


class Validation:
    """`errors[fold, k]` for strengths in decreasing order. Folds count by their weight."""

    def __init__(self, errors: Floats, weights: Floats, worst_fit: Solution | None = None) -> None:
        self.errors, self.weights, self.worst_fit = errors, weights, worst_fit

    @classmethod
    def of(cls, folds: list[Fold], errors: Floats, fits: Iterable[Solution]) -> Self:
        # A fold may lack a class or a level. That is no fault of the fit that will be returned.
        unfinished = [fit for fit in fits if fit.status in (Status.ITERATION_LIMIT, Status.STALLED)]
        weights = np.array([fold.test.total_weight for fold in folds])
        return cls(
            errors, weights, worst(unfinished)._replace(dependent=()) if unfinished else None
        )

    @cached_property
    def mean(self) -> Floats:
        return np.average(self.errors, axis=0, weights=self.weights)

    @cached_property
    def standard_error(self) -> Floats:
        with np.errstate(invalid="ignore"):
            variance = np.average((self.errors - self.mean) ** 2, axis=0, weights=self.weights)
        return np.sqrt(variance / max(len(self.errors) - 1, 1))

    def choose(self, rule: str) -> int:
        """The strength of least error, or for "1se" the largest within a standard error of it."""
        if not np.isfinite(self.mean).any():
            raise ValueError(
                "No penalty has a finite cross-validated score. Use larger folds or another score."
            )
        least = np.nanmin(self.mean)
        best = int(np.argmax(self.mean <= least + 1e-9 * abs(least)))  # Rounding breaks no tie.
        if rule == "min":
            return best
        return int(np.argmax(self.mean <= self.mean[best] + self.standard_error[best]))


def cross_validate(folds: list[Fold], fit_path: FitPath, count: int, judge: Judge) -> Validation:
    """Fit a path of `count` strengths on each fold, and judge each fit."""

    def run(fold: Fold) -> tuple[Floats, Solution]:
        train = fold.train
        if train.gram is None and not train.streams:
            train = train.in_memory()
        errors, waiting, trouble = [], [], None
        for number, solution in enumerate(bar.track(fit_path(train)), 1):
            waiting.append(solution)
            if number == count or len(waiting) * solution.coef.size >= _VALUES_AT_ONCE:
                errors.append(judge(fold, waiting))
                trouble, waiting = worst([*waiting, trouble or solution]), []
        assert trouble is not None
        return np.concatenate(errors), trouble

    first = folds[0].train
    parallel = (first.size if first.gram is None else first.width**2) >= _PARALLEL
    with progress("Cross-validating") as bar:
        bar.expect(len(folds) * count)
        errors, troubles = zip(*(each if parallel else map)(run, folds), strict=True)
    return Validation.of(folds, np.array(errors), troubles)


def mean_deviance(loss: Loss, fold: Fold, solutions: list[Solution]) -> Floats:
    """The default judge. For least squares, this is the mean squared error."""
    test = fold.test
    coefs = test.centre(
        np.stack([solution.coef for solution in solutions], axis=1).reshape(test.width, -1)
    )
    if type(loss) is Squared and test.gram is not None:
        residual = np.vstack([coefs[0] - test.target_shift, coefs[1:], -np.ones(len(solutions))])
        squares = np.einsum("jk,jk->k", residual, test.gram @ residual)
        # The terms cancel beside huge values, and in a fit that is all but perfect.
        terms = (np.sqrt(test.gram.diagonal()) @ np.abs(residual)) ** 2
        if (terms <= _MOST_CANCELLED * squares).all():
            return squares / test.total_weight
    cost = test.X.pass_cost * (1 + coefs.shape[1] / 4) + 5 * coefs.shape[1]
    return test.sum(partial(deviances, loss, coefs), cost, 1) / test.total_weight


def deviances(loss: Loss, coefs: Floats, rows: Rows) -> Floats:
    """The held-out deviance of each of several fits that lie side by side."""
    return np.array(
        [loss.held_out_deviance(rows.y, eta, rows.weights) for eta in rows.etas(coefs, loss.shape)]
    )
