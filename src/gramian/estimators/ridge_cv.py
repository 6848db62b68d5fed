"""RidgeCV."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.source import InMemory
from gramian.estimators.least_squares import RidgeSquares
from gramian.estimators.options import Common, estimator
from gramian.estimators.scoring import Given, Scorer, scorer_judge
from gramian.estimators.validated import Folds, Validated
from gramian.selection.leave_one_out import leave_one_out
from gramian.solvers import Solution


@estimator
class RidgeCV(Validated, RidgeSquares, Common, Folds):
    """`Ridge` with `alpha_` chosen by exact leave-one-out errors or, given `cv`, by folds.

    Leave-one-out sets `loo_errors_` and `gcv_errors_` (weighted means of squares) and
    `effective_df_`, with an entry for each of `alphas`. `criterion` says which error chooses.
    """

    _rules: ClassVar = {
        "alphas": parameters.number() | parameters.list_of(parameters.number()),
        "criterion": parameters.one_of("loo", "gcv"),
        "gcv_mode": parameters.one_of(None, "auto", "svd", "eigen"),
    }

    alphas: Any = (0.1, 1.0, 10.0)
    _: KW_ONLY
    scoring: Any = None
    criterion: str = "loo"
    store_cv_results: bool = False
    alpha_per_target: bool = False
    gcv_mode: str | None = None

    def _select(
        self, given: Given, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        self._check_options(given.groups)
        for stale in ("cv_results_", "loo_errors_", "gcv_errors_", "effective_df_"):
            self.__dict__.pop(stale, None)
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        alphas = np.atleast_1d(np.asarray(self.alphas, np.float64))
        if self.cv is None:
            scores = self._leave_one_out(data, alphas, y, weights)
            if not np.isfinite(scores).any(axis=-1).all():
                raise ValueError("No alpha has a finite leave-one-out score. Use another scoring.")
            scores = np.where(np.isnan(scores), -np.inf, scores)
            best = scores.argmax(axis=-1)
            self.alpha_, self.best_score_ = alphas[best], scores.max(axis=-1)
        else:
            alphas = np.sort(alphas)[::-1]
            folds = self._folds(data, y, weights, given.groups)
            scoring = self.scoring
            if scoring is None and min(fold.test.n_rows for fold in folds) < 2:
                scoring = "neg_mean_squared_error"  # One row has no R².
            judge = scorer_judge(self, scoring, given)
            run = self._validate_path(folds, alphas, 0.0, judge)
            chosen = run.choose(self.rule)
            self.alpha_, self.best_score_ = alphas[chosen], -run.mean[chosen]
        return self._minimise(data)

    def _alpha(self) -> Any:
        return self.alpha_

    def _check_options(self, groups: Any) -> None:
        if self.cv is None:
            needing_folds = {
                "An alpha of 0": np.min(self.alphas) == 0,
                "A bound": self.lower is not None or self.upper is not None,
                "groups": groups is not None,
                "rule='1se'": self.rule != "min",
            }
            problems = [
                f"{what} needs folds: set cv." for what, used in needing_folds.items() if used
            ]
        else:
            needing_closed_form = {
                "store_cv_results=True": self.store_cv_results,
                "alpha_per_target=True": self.alpha_per_target,
                "criterion='gcv'": self.criterion != "loo",
            }
            problems = [
                f"cv!=None and {what} are incompatible."
                for what, used in needing_closed_form.items()
                if used
            ]
        if self.criterion == "gcv" and self.scoring is not None:
            problems.append("criterion='gcv' and scoring are incompatible: GCV is a squared error.")
        if problems:
            raise ValueError(problems[0])

    def _leave_one_out(
        self, data: InMemory, alphas: Floats, y: Array, weights: Array | None
    ) -> Floats:
        """Scores for each alpha, in a row for each target if those choose separately."""
        keep = self.store_cv_results or self.scoring is not None
        result = leave_one_out(self._problem(data, data.total_weight, 0.0), alphas, keep)
        separate = self.alpha_per_target and y[0].size > 1
        loo, gcv = (errors if separate else errors.mean(axis=0) for errors in result[:2])
        self.loo_errors_, self.gcv_errors_ = loo / data.total_weight, gcv / data.total_weight
        self.effective_df_ = result.effective_df
        scores = -(loo if self.criterion == "loo" else gcv) / len(y)
        if result.residuals is not None:
            observed = np.ones(len(y)) if weights is None else weights
            residuals = np.zeros((len(y), *result.residuals.shape[1:]))
            residuals[observed > 0] = result.residuals
            values = observed[:, None, None] * residuals**2
            if self.scoring is not None:
                values = y.reshape(len(y), -1, 1) - residuals
                scorer = Scorer(self, self.scoring, weights is not None)
                scores = _score_predictions(scorer, values, y, weights, separate)
            if self.store_cv_results:
                self.cv_results_ = values.reshape(*y.shape, -1)
        return scores


def _score_predictions(
    scorer: Scorer, predictions: Floats, y: Array, weights: Array | None, separate: bool
) -> Floats:
    """`predictions` has an axis for the rows, the targets and the alphas."""

    def for_each_alpha(values: Floats, target: Array) -> list[float]:
        fits = np.moveaxis(values, -1, 0)
        return [scorer(_Predicted(), fit.reshape(target.shape), target, weights) for fit in fits]

    if separate:
        return np.array([for_each_alpha(predictions[:, k], y[:, k]) for k in range(y.shape[1])])
    return np.array(for_each_alpha(predictions, y))


class _Predicted(RegressorMixin, BaseEstimator):
    """Hands a scorer predictions that are already made."""

    def predict(self, predictions: Floats) -> Floats:
        return predictions
