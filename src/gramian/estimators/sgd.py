"""SGDRegressor and SGDClassifier."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import column_or_1d

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.labels import encode_labels
from gramian.data.source import InMemory
from gramian.estimators.base import Regressor
from gramian.estimators.classifier import Classifier, decisions, log_probabilities
from gramian.estimators.options import estimator
from gramian.estimators.sgd_base import Descent
from gramian.estimators.sgd_options import REGRESSION_LOSSES, RULES
from gramian.losses import Logistic, Loss
from gramian.losses.margin import Hinge, ModifiedHuber, SquaredHinge

_CLASS_LOSSES: dict[str, Callable[[float], Loss]] = {
    "hinge": lambda _: Hinge(),
    "log_loss": lambda _: Logistic(),
    "modified_huber": lambda _: ModifiedHuber(),
    "squared_hinge": lambda _: SquaredHinge(),
    "perceptron": lambda _: Hinge(0.0),
}


@estimator
class SGDRegressor(Regressor, Descent):
    """Minimises the weighted mean loss + alpha·(r·‖w‖₁ + (1 - r)/2·‖w‖²) by gradient steps.

    r is 0, 1 or `l1_ratio` as `penalty` is "l2", "l1" or "elasticnet". With full batches, `tol` is
    the relative gap to certify; otherwise, the relative gain that a pass must make.
    """

    _losses: ClassVar = REGRESSION_LOSSES
    _rules: ClassVar = RULES | {"loss": parameters.one_of(*_losses)}

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Make one pass over these rows, from where the last call stopped."""
        return self._partial_fit(X, y, sample_weight, offset)

    def _cold_start(self, data: InMemory) -> Floats:
        # Targets may lie far from zero, and the first is all that every caller has seen.
        start = np.zeros(data.width)
        start[0] = float(data.y[0]) - (0.0 if data.offset is None else float(data.offset[0]))
        return start


def _has_probabilities(model: SGDClassifier) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"loss={model.loss!r} gives no probabilities. Use loss='log_loss'.")
    return True


@estimator
class SGDClassifier(Classifier, Descent):
    """`SGDRegressor`'s objective and methods, for each class against the rest."""

    _losses: ClassVar = _CLASS_LOSSES | REGRESSION_LOSSES
    _rules: ClassVar = RULES | {"loss": parameters.one_of(*_losses)}

    loss: str = "hinge"
    _: KW_ONLY
    power_t: float = 0.5
    class_weight: Any = None

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None
    ) -> Self:
        """Make one pass over these rows. The first call must list all the `classes`."""
        known = self.classes_ if hasattr(self, "coef_") else None
        if classes is not None:
            classes = encode_labels(column_or_1d(classes))[0]
            if known is not None and not np.array_equal(classes, known):
                raise ValueError(f"classes={classes} is not the same as on the last call: {known}.")
            known = classes
        if known is None or len(known) < 2:
            raise ValueError(
                "classes must be passed on the first call to partial_fit, and hold at least two."
            )
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. Pass a dict to partial_fit."
            )
        return self._partial_fit(X, y, sample_weight, offset, partial(self._read_among, known))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """A column for each of `classes_`: its probability against the rest, scaled to sum to 1."""
        return np.exp(self.predict_log_proba(X, offset))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithm of `predict_proba`. Under log loss it is finite even in the far tails."""
        scores = decisions(self, X, offset)
        if self.loss == "log_loss":
            return log_probabilities(scores if scores.ndim == 1 else special.log_expit(scores))
        columns = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        shares = 1 + columns.clip(-1, 1)
        shares[~shares.any(axis=1)] = 1
        with np.errstate(divide="ignore"):
            return np.log(shares / shares.sum(axis=1, keepdims=True))

    def _read_among(
        self, classes: Array, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        """Labels that need not show all of their classes."""
        found, codes = encode_labels(column_or_1d(y, warn=True))
        places = {label: place for place, label in enumerate(classes.tolist())}
        for label in found.tolist():
            if label not in places:
                raise ValueError(
                    f"y has the label {label!r}, which is not among the classes {classes}. "
                    "List every class on the first call to partial_fit."
                )
        codes = np.array([places[label] for label in found.tolist()], np.intp)[codes]
        self.classes_, codes = classes, inputs.per_row("y", codes, n_rows)
        if self.class_weight is not None:
            factors = self._class_factors()[codes]
            weights = inputs.as_weights(factors if weights is None else factors * weights, n_rows)
        return codes, weights

    def _targets(self, y: Array) -> list[Array]:
        count = len(self.classes_)
        members = [y == k for k in range(count == 2, count)]
        if self.loss in _CLASS_LOSSES:
            return [member.view(np.uint8) for member in members]
        return [2 * member.view(np.int8) - 1 for member in members]
