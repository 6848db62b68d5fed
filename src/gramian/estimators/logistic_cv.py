"""LogisticRegressionCV."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar

import numpy as np

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.batches import is_dask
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
    `C_min_` and `C_1se_` are each rule's choice.
    """

    _rules: ClassVar = {
        "Cs": parameters.count() | parameters.list_of(parameters.RULES["C"]),
        "l1_ratios": parameters.list_of(parameters.SHARE) | parameters.NONE,
        "penalty": parameters.one_of("l1", "l2", "elasticnet", "deprecated"),
        "refit": parameters.FLAG,
        "use_legacy_attributes": parameters.FLAG,
    }

    _: KW_ONLY
    Cs: Any = 10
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
        self.Cs_ = np.array(self.Cs, float) if np.ndim(self.Cs) else np.logspace(-4, 4, self.Cs)
        ratios = 0.0 if self.l1_ratios is None else self.l1_ratios
        self.l1_ratios_ = np.array(PENALTY_NAMES.get(self.penalty, ratios), ndmin=1)
        order = np.argsort(self.Cs_, kind="stable")
        judge = self._judge(X, y, offset, given)
        fits: dict[int, list[Solution]] = {id(fold): [] for fold in folds}

        def record(fold: Fold, solutions: list[Solution]) -> Floats:
            fits[id(fold)] += solutions
            return judge(fold, solutions)

        runs = [
            self._validate_path(folds, 1 / self.Cs_[order], partial(_unit, r), record)
            for r in self.l1_ratios_
        ]
        chosen = self._choose(data, runs, self.Cs_[order], list(fits.values()))
        self._describe(runs, list(fits.values()), np.argsort(order))
        return chosen

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        return _unit(np.ravel(self.l1_ratio_)[0], total_weight * np.ravel(self.C_)[0])

    def _judge(self, X: Block, y: Array, offset: Array | None, given: Given) -> Judge:
        if self.scoring != "neg_log_loss":
            return scorer_judge(self, self.scoring or "accuracy", given)
        if is_dask(given.X):
            if self.class_weight is not None:
                raise ValueError("Validating with class_weight needs X in memory. Leave it out.")
            return self._log_loss
        # Class weights shape the fit but, as in scikit-learn, not the score.
        weights = inputs.as_weights(given.sample_weight, len(y))
        scored = InMemory(X if self.fit_intercept else X.unshifted(0.0), y, weights, offset)
        return lambda fold, fits: self._log_loss(
            fold._replace(test=scored.select(fold.test_rows)), fits
        )

    def _log_loss(self, fold: Fold, fits: list[Solution]) -> Floats:
        return mean_deviance(self._loss(), fold, fits) / 2

    def _choose(
        self, data: InMemory, runs: list[Validation], Cs: Floats, fits: list[list[Solution]]
    ) -> Solution:
        best = best_of(runs)
        self.C_min_, self.C_1se_ = (float(Cs[runs[best].choose(rule)]) for rule in ("min", "1se"))
        self.C_: Any = self.C_min_ if self.rule == "min" else self.C_1se_
        self.l1_ratio_: Any = float(self.l1_ratios_[best])
        if self.refit:
            return self._minimise(data)
        # Each fold has its own best fit, and these are averaged.
        winners = np.nanargmin(np.hstack([run.errors for run in runs]), axis=1)
        self.C_ = Cs[winners % len(Cs)].mean()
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
        """scikit-learn's older attributes, which lack the axis of ratios if there are none."""

        def arranged(values: Any) -> Any:
            return values[:, 0] if self.l1_ratios is None else values.swapaxes(1, 2)

        labels = self.classes_[-self.coefs_paths_.shape[-2] :]
        paths = np.moveaxis(arranged(self.coefs_paths_), -2, 0)
        self.coefs_paths_ = dict(zip(labels, paths, strict=True))
        self.scores_ = dict.fromkeys(labels, arranged(self.scores_))
        self.n_iter_ = arranged(self.n_iter_)[None]
        self.C_ = np.full(len(labels), self.C_)
        self.l1_ratio_ = np.full(len(labels), self.l1_ratio_)

    def _count_iterations(self, solution: Solution) -> Any:
        return self.__dict__.get("n_iter_")


def _unit(l1_ratio: float, total_weight: float) -> tuple[float, float]:
    """The L1 and L2 weights at C = 1."""
    return l1_ratio / total_weight, (1 - l1_ratio) / total_weight
