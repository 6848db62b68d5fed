"""LogisticRegressionCV."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.source import InMemory
from gramian.estimators.logistic import PENALTY_NAMES, LogLoss
from gramian.estimators.options import estimator
from gramian.estimators.scoring import Given, Scorer, scorer_judge
from gramian.estimators.validated import Folds, Validated, best_of
from gramian.selection.cross_validation import Judge, Validation, mean_deviance
from gramian.selection.folds import Fold
from gramian.solvers import Solution


@estimator
class LogisticRegressionCV(Validated, LogLoss, Folds):
    """`LogisticRegression` with `C_` and `l1_ratio_` chosen by cross-validation.

    The default score is minus the log loss, with probabilities held 1e-5 from 0 and 1.
    `C_min_` and `C_1se_` are each rule's choice from `cv_mean_` and `cv_se_`, which follow `Cs_`
    and hold minus the score, with folds counted by their weight.

    `alphas`, `alphas_` and `alpha_` are the reciprocals of `Cs`, `Cs_` and `C_`: set `alphas` or
    `Cs`, not both. With `refit=False`, `C_` and `alpha_` are each the mean of the folds' choices,
    and so no longer reciprocals.
    """

    _rules: ClassVar = {
        "Cs": parameters.count() | parameters.list_of(parameters.RULES["C"]),
        "l1_ratios": parameters.list_of(parameters.SHARE),
        "penalty": parameters.one_of("l1", "l2", "elasticnet", "deprecated"),
        "refit": parameters.FLAG,
        "use_legacy_attributes": parameters.FLAG,
    }

    _: KW_ONLY
    Cs: Any = 10
    alphas: Any = 10
    l1_ratios: Any = (0.0,)
    penalty: str = "deprecated"
    scoring: Any = "neg_log_loss"
    refit: bool = True
    use_legacy_attributes: bool = False

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The score that `scoring` names, or accuracy if it is None."""
        scorer = Scorer(self, self.scoring or "accuracy", sample_weight is not None)
        return scorer(self, X, y, sample_weight)

    def _select(
        self, given: Given, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        if self.penalty == "elasticnet" and not np.any(self.l1_ratios):
            raise ValueError("penalty='elasticnet' needs l1_ratios, such as [0.2, 0.5, 0.8].")
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        folds = self._folds(data, y, weights, given.groups)
        self.Cs_, self.alphas_ = self._grid()
        self.l1_ratios_ = np.array(PENALTY_NAMES.get(self.penalty, self.l1_ratios), ndmin=1)
        order = np.argsort(self.Cs_, kind="stable")
        judge: Judge = self._log_loss
        if self.scoring != "neg_log_loss":
            weighted = given._replace(sample_weight=weights)
            judge = scorer_judge(self, self.scoring or "accuracy", weighted)
        fits: dict[int, list[Solution]] = {id(fold): [] for fold in folds}

        def record(fold: Fold, solutions: list[Solution]) -> Floats:
            fits[id(fold)] += solutions
            return judge(fold, solutions)

        runs = [self._validate_path(folds, self.alphas_[order], r, record) for r in self.l1_ratios_]
        chosen = self._choose(data, runs, order, list(fits.values()))
        self._describe(runs, list(fits.values()), np.argsort(order))
        return chosen

    def _grid(self) -> tuple[Floats, Floats]:
        if _is_set(self.alphas) and _is_set(self.Cs):
            raise ValueError("Set either 'alphas' or 'Cs', not both: each alpha is 1/C.")
        if np.ndim(self.alphas):
            return _reciprocal(self.alphas), np.array(self.alphas, float)
        given = self.alphas if _is_set(self.alphas) else self.Cs
        Cs = np.array(given, float) if np.ndim(given) else np.logspace(-4, 4, given)
        return Cs, _reciprocal(Cs)

    def _penalty(self) -> tuple[float, float]:
        return 1 / np.ravel(self.C_)[0], np.ravel(self.l1_ratio_)[0]

    def _log_loss(self, fold: Fold, fits: list[Solution]) -> Floats:
        return mean_deviance(self._loss(), fold, fits) / 2

    def _choose(
        self, data: InMemory, runs: list[Validation], order: Array, fits: list[list[Solution]]
    ) -> Solution:
        best, Cs, alphas = best_of(runs), self.Cs_[order], self.alphas_[order]
        self.C_min_, self.C_1se_ = (float(Cs[runs[best].choose(rule)]) for rule in ("min", "1se"))
        self.C_: Any = self.C_min_ if self.rule == "min" else self.C_1se_
        self.alpha_: Any = float(alphas[runs[best].choose(self.rule)])
        self.l1_ratio_: Any = float(self.l1_ratios_[best])
        given = np.argsort(order)
        self.cv_mean_, self.cv_se_ = runs[best].mean[given], runs[best].standard_error[given]
        if self.refit:
            return self._minimise(data)
        # Each fold has its own best fit, and these are averaged.
        winners = np.nanargmin(np.hstack([run.errors for run in runs]), axis=1)
        self.C_, self.alpha_ = (grid[winners % len(Cs)].mean() for grid in (Cs, alphas))
        self.l1_ratio_ = self.l1_ratios_[winners // len(Cs)].mean()
        chosen = [path[winner] for path, winner in zip(fits, winners, strict=True)]
        return chosen[0]._replace(coef=np.mean([fit.coef for fit in chosen], axis=0))

    def _describe(self, runs: list[Validation], fits: list[list[Solution]], order: Array) -> None:
        """Set the attributes that have an entry for each fold, L1 ratio and C."""

        def table(entry: Callable[[Solution], Any]) -> Any:
            entries = np.array([[entry(fit) for fit in path] for path in fits])
            return entries.reshape(len(fits), len(runs), -1, *entries.shape[2:])[:, :, order]

        self.scores_: Any = -np.stack([run.errors for run in runs], axis=1)[:, :, order]
        self.n_iter_ = table(lambda fit: fit.iterations)
        coefs = table(lambda fit: np.atleast_2d(self._for_all_classes(fit.coef).T))
        self.coefs_paths_: Any = np.roll(coefs, -1, -1) if self.fit_intercept else coefs[..., 1:]
        if self.use_legacy_attributes:
            self._key_by_class()

    def _key_by_class(self) -> None:
        """scikit-learn's older attributes, in which penalties come before ratios."""
        labels = self.classes_[-self.coefs_paths_.shape[-2] :]
        paths = np.moveaxis(self.coefs_paths_.swapaxes(1, 2), -2, 0)
        self.coefs_paths_ = dict(zip(labels, paths, strict=True))
        self.scores_ = dict.fromkeys(labels, self.scores_.swapaxes(1, 2))
        self.n_iter_ = self.n_iter_.swapaxes(1, 2)[None]
        self.C_, self.alpha_ = (np.full(len(labels), value) for value in (self.C_, self.alpha_))
        self.l1_ratio_ = np.full(len(labels), self.l1_ratio_)

    def _count_iterations(self, solution: Solution) -> Any:
        return self.__dict__.get("n_iter_")


def _is_set(grid: Any) -> bool:
    return bool(np.ndim(grid) or grid != LogisticRegressionCV.Cs)


def _reciprocal(values: Any) -> Any:
    with np.errstate(divide="ignore", over="ignore"):
        return 1 / np.abs(values, dtype=float)
