"""LogisticRegression."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.estimators.classifier import Classifier, Probabilistic
from gramian.estimators.options import Iterative, estimator
from gramian.losses import Logistic, Loss, Softmax
from gramian.solvers import Solution

PENALTY_NAMES = {"l1": 1.0, "l2": 0.0}
_LOGISTIC = Logistic()


@estimator
class LogLoss(Classifier, Probabilistic, Iterative):
    """Logistic regression for two classes and multinomial for more, with or without validation."""

    _sums_losses = True

    _: KW_ONLY
    class_weight: Any = None
    #: The share of the first class's rows that down-sampling kept. The intercept corrects for it.
    keep_rate: float = 1.0
    positive: bool = False
    dual: bool = False
    intercept_scaling: float = 1
    random_state: Any = None
    verbose: int = 0

    def _read_target(
        self, y: Any, weights: Array | None, n_rows: int
    ) -> tuple[Array, Array | None]:
        """Classes of no weight are left out of the fit, which numbers only the others."""
        codes, weights = super()._read_target(y, weights, n_rows)
        self._fitted_classes: Array = np.arange(len(self.classes_))
        if weights is None or len(self.classes_) == 2:
            return codes, weights
        present = np.bincount(codes, weights) > 0
        self._fitted_classes = np.flatnonzero(present)
        return np.maximum(np.cumsum(present) - 1, 0)[codes], weights

    def _read_offset(self, offset: Any, y: Array) -> Array:
        if len(self._fitted_classes) == len(self.classes_):
            return super()._read_offset(offset, y)
        offset = inputs.per_row("offset", offset, len(y), self.classes_.shape)
        offset = offset[:, self._fitted_classes]
        return offset if self._loss().shape else offset[:, 1] - offset[:, 0]

    def _loss(self) -> Loss:
        count = len(self._fitted_classes)
        return _LOGISTIC if count == 2 else Softmax(count)

    def _for_all_classes(self, coef: Floats) -> Floats:
        """A solver's coefficients, with probability zero for each class that was left out."""
        if len(self._fitted_classes) == len(self.classes_):
            return coef
        full = np.zeros((len(coef), len(self.classes_)))
        full[0] = -np.inf
        full[:, self._fitted_classes] = coef if coef.ndim == 2 else np.outer(coef, [-0.5, 0.5])
        return full

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        if len(self._fitted_classes) < len(self.classes_):
            coef = self._for_all_classes(solution.coef)
            self.coef_, self.intercept_ = coef[1:].T.copy(), coef[0]
        if self.keep_rate != 1:
            if len(self.classes_) > 2:
                raise ValueError("keep_rate needs two classes. For more, use class_weight.")
            self.intercept_ = self.intercept_ + np.log(self.keep_rate)


@estimator
class LogisticRegression(LogLoss):
    """Minimises C·Σᵢ weightᵢ·loglossᵢ + r·‖w‖₁ + (1 - r)/2·‖w‖², r = `l1_ratio`.

    `alpha` is 1/C: set one or the other. `C=np.inf` and `alpha=0` mean no penalty. If the classes
    are then separated, a `SeparationWarning` names the columns. `penalty` ("l1", "l2",
    "elasticnet" or None), if given, overrides `l1_ratio`.
    """

    _rules: ClassVar = {
        "penalty": parameters.one_of("l1", "l2", "elasticnet", None, "deprecated"),
        "l1_ratio": parameters.SHARE | parameters.NONE,
    }

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def _penalty(self) -> tuple[float, float]:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        if self.C != 1 and self.alpha != 1:
            raise ValueError("Set either 'alpha' or 'C', not both: alpha is 1/C.")
        ratio = PENALTY_NAMES.get(self.penalty or "", self.l1_ratio or 0.0)
        return 0.0 if self.penalty is None else self.alpha / self.C, ratio

    def _count_iterations(self, solution: Solution) -> Any:
        return np.array([solution.iterations], np.int32)
