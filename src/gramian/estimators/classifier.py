"""What classifiers share: labels, class weights and predictions."""

from typing import Any, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, column_or_1d

from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.labels import encode_labels
from gramian.estimators.base import LinearModel
from gramian.losses import Softmax
from gramian.solvers import Solution

_SIGNS = np.array([-1.0, 1.0])


class Classifier(ClassifierMixin, LinearModel):
    class_weight: Any = None
    classes_: Array

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor: a column for each class, or for two classes that of the second."""
        scores = self._linear_predictor(X, offset)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores

    def predict(self, X: Any, offset: Any = None) -> Array:
        scores = decisions(self, X, offset)
        return self.classes_.take(scores > 0 if scores.ndim == 1 else scores.argmax(axis=1))

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = self._dense_coef()
        return self

    def _read_target(
        self, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        if type(y) is not np.ndarray or y.ndim != 1:
            y = column_or_1d(inputs.on_host(y), warn=True)
        self.classes_, codes = encode_labels(y)
        inputs.per_row("y", codes, n_rows)
        return codes, self._weigh_classes(codes, weights)

    def _weigh_classes(self, codes: Array, weights: Array | None) -> Array | None:
        classes = self.classes_
        if len(classes) > 1 and weights is None and self.class_weight is None:
            return None
        totals = np.bincount(codes, weights, len(classes))
        if self.class_weight == "balanced":
            factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
        else:
            factors = self._class_factors()
        if np.count_nonzero(totals * factors) < 2:
            raise ValueError(
                "y must have at least 2 classes with positive weight, but it has only one class: "
                f"{classes[np.argmax(totals * factors)]}. Add rows of another class."
            )
        return factors[codes] if weights is None else factors[codes] * weights

    def _class_factors(self) -> Floats:
        """A weight for each class, from a dict."""
        factors = compute_class_weight(self.class_weight, classes=self.classes_, y=self.classes_)
        inputs.as_weights(factors, len(factors), "class_weight")
        return factors

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)


class Probabilistic:
    """Probabilities for a classifier whose decision function is a logit."""

    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """A column of probabilities for each of `classes_`."""
        return probabilities(decisions(self, X, offset))

    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`, finite even in the far tails."""
        return log_probabilities(decisions(self, X, offset))


def decisions(model: Any, X: Any, offset: Any) -> Floats:
    """A subclass written for scikit-learn may override `decision_function` without an offset."""
    return model.decision_function(X) if offset is None else model.decision_function(X, offset)


def probabilities(scores: Floats) -> Floats:
    """A column for each class, from a decision function."""
    if scores.ndim == 2:
        return Softmax(scores.shape[1]).mean(scores)
    return special.expit(scores[:, None] * _SIGNS)


def log_probabilities(scores: Floats) -> Floats:
    """Finite even where a probability rounds to zero."""
    if scores.ndim == 2:
        return special.log_softmax(scores, axis=1)
    return special.log_expit(scores[:, None] * _SIGNS)
