"""FTRLClassifier and FTRLRegressor."""

import math
from dataclasses import KW_ONLY
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.labels import encode_labels
from gramian.data.sparse import Sparse
from gramian.errors import NonFiniteError
from gramian.estimators.base import LinearModel, Regressor
from gramian.estimators.classifier import Classifier, Probabilistic
from gramian.estimators.options import estimator
from gramian.losses import Logistic, Loss, Squared
from gramian.runtime.compiler import kernel
from gramian.solvers import Solution, Status
from gramian.solvers.ftrl import FTRL, FTRLSettings, default_settings

# The learner has no optimum to certify, and so nothing to warn of.
_FINISHED = Solution(np.empty(0), "ftrl", Status.CONVERGED, math.nan, 1, math.nan)
_SPELLINGS = ([0, 1], [-1, 1])
_DEFAULTS = default_settings(Logistic())


@estimator
class Proximal(LinearModel):
    """What both FTRL estimators share. `solvers.ftrl` states the update."""

    _rules: ClassVar = {"normalize": parameters.FLAG, "max_iter": parameters.count()}

    _: KW_ONLY
    #: The paper's alpha. A feature's rate is learning_rate / (beta + √n).
    learning_rate: float = _DEFAULTS.learning_rate
    beta: float = _DEFAULTS.beta
    #: Penalties beside the summed loss. The intercept is free of them.
    l1: float = _DEFAULTS.l1
    l2: float = _DEFAULTS.l2
    fit_intercept: bool = _DEFAULTS.fit_intercept
    #: Make steps independent of the units of values beyond ±1, and of a regression's target.
    normalize: bool = _DEFAULTS.normalize
    #: The passes that `fit` makes over the rows, in order.
    max_iter: int = 1
    handle_unknown: str = "error"
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Start afresh, and learn from the rows in order."""
        self._learn(X, y, sample_weight, offset, None, afresh=True)
        self.coef_ = self.coef_  # Read now, so that predicting changes nothing.
        return self

    @cached_property
    def coef_(self) -> Floats:
        """Worked out when first read, so that `partial_fit` costs only as much as its rows."""
        weights = self.learner_.weights().astype(np.float64)
        return weights[None] if isinstance(self, Classifier) else weights

    @property
    def progressive_loss_(self) -> float:
        """The weighted mean loss of every row so far, each predicted before its first step."""
        return float(self._totals[0] / self._totals[1])

    def _learn(self, X: Any, y: Any, weights: Any, offset: Any, classes: Any, afresh: bool) -> Self:
        reset, passes = afresh or not hasattr(self, "learner_"), self.max_iter if afresh else 1
        method = partial(self._take_steps, classes=classes, passes=passes, reset=reset)
        self._fit_by(method, X, y, weights, offset, reset=reset)
        self.__dict__.pop("coef_", None)
        return self

    def _targets(self, y: Array, classes: Any, reset: bool) -> Array:
        return y

    def _take_steps(
        self,
        X: Block,
        y: Array,
        weights: Array | None,
        offset: Array | None,
        *,
        classes: Any,
        passes: int,
        reset: bool,
    ) -> Solution:
        y = self._targets(y, classes, reset)
        settings = FTRLSettings(
            self.learning_rate,
            self.beta,
            self.l1,
            self.l2,
            fit_intercept=self.fit_intercept,
            normalize=self.normalize,
        )
        rows = X.given if isinstance(X, Sparse) else _compress(X.entries(), X.n_rows)
        if reset:
            learner = FTRL.start(self._loss(), settings, X.width - 1)
            self._totals: Floats = np.zeros(2)
        else:
            last = self.learner_
            slots = np.require(last.slots, requirements="W")  # It may be a memory map.
            learner = FTRL(
                last.loss, settings, slots, last.constant.copy(), last.boldness.copy(), last.rows
            )
        # The slots change in place, and a failed batch must leave them as they were.
        touched: Any = rows[1] if len(rows[1]) < len(learner.slots) else slice(None)
        before = learner.slots[touched].copy()
        try:
            eta, slopes, _ = learner.learn(*rows, y, weights, offset)
            for _ in range(passes - 1):
                learner.learn(*rows, y, weights, offset)
        except BaseException as error:
            learner.slots[touched] = before
            if isinstance(error, NonFiniteError):
                inputs.check_finite(X, self._names())
                raise ValueError(str(error)) from None
            raise
        weights = np.ones(len(y)) if weights is None else weights
        total = learner.loss.evaluate(y.astype(np.float64), eta, weights)[0]
        self._totals = np.add(self._totals, [total, weights.sum()])
        self.learner_: FTRL = learner
        self.progressive_scores_, self.gradients_, self.n_iter_ = eta, slopes, passes
        return _FINISHED

    def _store(self, solution: Solution) -> None:
        self.intercept_ = self.learner_.intercept

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")


@estimator
class FTRLRegressor(Proximal, Regressor):
    """FTRL-Proximal (McMahan et al., 2013) on (y - prediction)² / 2.

    After each call, `progressive_scores_` holds each row's prediction before its step, and
    `gradients_` the slope of its weighted loss there.
    """

    _: KW_ONLY
    learning_rate: float = default_settings(Squared()).learning_rate

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Learn from more rows. `offset` is another model's part of each prediction."""
        return self._learn(X, y, sample_weight, offset, None, afresh=False)


@estimator
class FTRLClassifier(Proximal, Classifier, Probabilistic):
    """FTRL-Proximal (McMahan et al., 2013) on the log loss of two classes.

    After each call, `progressive_scores_` holds each row's logit before its step, and `gradients_`
    the slope of its weighted loss there. Both are for the rows as sampled, whatever `keep_rate`.
    """

    _: KW_ONLY
    #: The share of the first class's rows that down-sampling kept. The intercept corrects for it.
    keep_rate: float = 1.0

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Learn from more rows. `offset` is another model's part of each logit.

        `classes` is needed only if the first batch has one label, and it is not -1, 0 or 1.
        """
        return self._learn(X, y, sample_weight, offset, classes, afresh=False)

    def _loss(self) -> Loss:
        return Logistic()

    def _read_target(
        self, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        # Which label is positive depends on earlier batches: `_targets` settles that.
        labels = column_or_1d(y, warn=True)
        inputs.per_row("y", np.zeros(len(labels)), n_rows)
        return labels, weights

    def _targets(self, y: Array, classes: Any, reset: bool) -> Array:
        found, codes = encode_labels(y)
        if classes is not None:
            classes = encode_labels(column_or_1d(classes))[0]
        if reset:
            self.classes_ = _first_classes(found) if classes is None else classes
            self._guessed_negative: bool = classes is None and found.tolist() == [1]
        if len(found) > 2 or len(self.classes_) != 2:
            raise ValueError(
                "Only binary classification is supported, but the classes are "
                f"{np.union1d(found, self.classes_)}. Use LogisticRegression or SGDClassifier."
            )
        known = self.classes_.tolist()
        accepted = _SPELLINGS if known in _SPELLINGS else [known]
        for given in (found,) if classes is None else (found, classes):
            if not any(set(given.tolist()) <= set(spelling) for spelling in accepted):
                raise ValueError(
                    f"The labels {given} are not among the model's classes, {self.classes_}. "
                    "Call fit to start afresh."
                )
        if self._guessed_negative and found[0] != 1:
            self.classes_, self._guessed_negative = _first_classes(found), False
        return (found == known[1])[codes]

    def _store(self, solution: Solution) -> None:
        self.intercept_ = np.array([self.learner_.intercept + math.log(self.keep_rate)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _first_classes(found: Array) -> Array:
    """The classes that the labels of a first batch imply."""
    if len(found) > 1:
        return found
    for spelling in _SPELLINGS:
        if found[0] in spelling:
            return np.array(spelling, found.dtype)
    raise ValueError(
        f"y has only one class, {found[0]}. Add rows of another, or give partial_fit classes=."
    )


@kernel
def _compress(entries: Any, n_rows: int) -> tuple[Array, Array, Floats]:
    """The non-zero entries as compressed rows."""
    size = 0
    for i in range(n_rows):
        for position in entries.span(i):
            size += entries.entry(i, position)[1] != 0
    starts = np.zeros(n_rows + 1, np.int64)
    columns, values = np.empty(size + 1, np.uint32), np.empty(size + 1)
    kept = 0
    for i in range(n_rows):
        for position in entries.span(i):
            columns[kept], values[kept] = entries.entry(i, position)
            kept += values[kept] != 0
        starts[i + 1] = kept
    return starts, columns[:size], values[:size]
