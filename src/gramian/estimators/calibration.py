"""PlattScaling and TemperatureScaling: from any model's scores to calibrated probabilities."""

import math
import warnings
from typing import Any, Self

import numpy as np
from scipy import optimize, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.errors import caller_depth
from gramian.estimators.base import SeparationWarning
from gramian.estimators.classifier import Classifier, Probabilistic
from gramian.inference.calibration import class_columns
from gramian.losses import Logistic, Loss


class PlattScaling(Classifier, Probabilistic):
    """The second class has probability expit(coef_ · score + intercept_) (Platt, 1999).

    Minimises the log loss against Platt's targets, which add one row of each class to each class's
    count, so that scores which separate the classes still have a finite fit.
    `X` holds one score for each row, from a model that was not trained on these rows.
    """

    def _loss(self) -> Loss:
        return Logistic()

    def _read_design(self, X: Any, reset: bool) -> Block:
        scores = _read_scores(X)
        if scores.shape[1] > 2:
            raise ValueError(
                f"PlattScaling takes one score for each row, not {scores.shape[1]}. "
                "For several classes, use TemperatureScaling."
            )
        return super()._read_design(np.diff(scores, axis=1), reset)

    def _read_target(
        self, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        codes, weights = super()._read_target(y, weights, n_rows)
        if len(self.classes_) > 2:
            raise ValueError("PlattScaling needs two classes. For more, use TemperatureScaling.")
        # Weights count as repeated rows, but fractions, such as those that sum to 1, as whole ones.
        counts = np.bincount(codes, None if weights is None else np.maximum(weights, weights > 0))
        return np.where(codes, (counts[1] + 1) / (counts[1] + 2), 1 / (counts[0] + 2)), weights


class TemperatureScaling(Probabilistic, ClassifierMixin, BaseEstimator):
    """Probabilities are softmax(scores / temperature_), which keeps the order of the classes.

    The temperature minimises the log loss (Guo et al., 2017). It is infinite where the scores do
    no better than equal probabilities.
    """

    classes_: Array
    temperature_: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """`X` holds logits or log-probabilities: a column for each class, or one for the second.

        `classes` names the columns, where `y` does not show them all.
        """
        scores = _read_scores(X)
        classes, columns = class_columns(y, len(scores), scores.shape[1], classes)
        weights = inputs.as_weights(sample_weight, len(scores))
        weights = np.ones(len(scores)) if weights is None else weights
        margins = scores - np.take_along_axis(scores, columns[:, None].astype(np.intp), axis=1)
        kept = weights > 0
        self.temperature_ = _temperature(margins[kept], weights[kept])
        self.classes_ = classes
        return self

    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The scaled scores: a column for each class, or for two classes that of the second."""
        if offset is not None:
            raise ValueError("TemperatureScaling takes no offset. Add it to the scores.")
        scores = self._read_new(X) / self.temperature_
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        best = self._read_new(X).argmax(axis=1)
        return self.classes_.take(best)

    def _read_new(self, X: Any) -> Floats:
        check_is_fitted(self)
        scores = _read_scores(X)
        if scores.shape[1] != len(self.classes_):
            raise ValueError(
                f"X has scores for {scores.shape[1]} classes, but the fit had "
                f"{len(self.classes_)}. Give a column for each class."
            )
        return scores


def _read_scores(X: Any) -> Floats:
    """A column for each class. A lone score is the second class's, against zero."""
    scores = np.atleast_1d(inputs.as_numbers("X", X))
    scores = inputs.per_row("X", scores, len(scores), None).reshape(len(scores), -1)
    if scores.shape[1] == 1:
        return np.column_stack([np.zeros(len(scores)), scores])
    return scores.astype(np.float64, copy=False)


def _temperature(margins: Floats, weights: Floats) -> float:
    """The root of the loss's slope in 1 / temperature, in which the loss is convex.

    `margins` are each class's score less that of the row's own class.
    """
    if weights @ margins.sum(axis=1) >= 0:
        return math.inf
    if margins.max() <= 0:
        warnings.warn(
            "The scores rank every row's class first, so the best temperature is zero. It was "
            "left at 1. Calibrate on more rows, which the model was not trained on.",
            SeparationWarning,
            stacklevel=caller_depth(),
        )
        return 1.0
    unit = float(margins.max())
    margins = margins / unit

    def slope(power: float) -> float:
        return weights @ (special.softmax(2**power * margins, axis=1) * margins).sum(axis=1)

    # The ends are as far as a float's exponent safely goes.
    return math.inf if slope(-900) >= 0 else unit / 2 ** optimize.brentq(slope, -900, 900)
