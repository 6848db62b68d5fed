"""LogisticRegression."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from gramian import parameters
from gramian.estimators.classifier import Classifier, Probabilistic
from gramian.estimators.options import Iterative, estimator
from gramian.losses import Logistic, Loss, Softmax
from gramian.solvers import Solution

PENALTY_NAMES = {"l1": 1.0, "l2": 0.0}
_LOGISTIC = Logistic()


@estimator
class LogLoss(Classifier, Probabilistic, Iterative):
    """Logistic regression for two classes and multinomial for more, with or without validation."""

    _: KW_ONLY
    class_weight: Any = None
    #: The share of the first class's rows that down-sampling kept. The intercept corrects for it.
    keep_rate: float = 1.0
    positive: bool = False
    dual: bool = False
    intercept_scaling: float = 1
    random_state: Any = None
    verbose: int = 0

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        if self.keep_rate != 1:
            if len(self.classes_) > 2:
                raise ValueError("keep_rate needs two classes. For more, use class_weight.")
            self.intercept_ = self.intercept_ + np.log(self.keep_rate)

    def _loss(self) -> Loss:
        return _LOGISTIC if len(self.classes_) == 2 else Softmax(len(self.classes_))


@estimator
class LogisticRegression(LogLoss):
    """Minimises C·Σᵢ weightᵢ·loglossᵢ + r·‖w‖₁ + (1 - r)/2·‖w‖², r = `l1_ratio`.

    `C=np.inf` means no penalty. If the classes are then separated, a `SeparationWarning` names the
    columns. `penalty` ("l1", "l2", "elasticnet" or None), if given, overrides `l1_ratio`.
    """

    _rules: ClassVar = {
        "penalty": parameters.one_of("l1", "l2", "elasticnet", None, "deprecated"),
        "l1_ratio": parameters.SHARE | parameters.NONE,
    }

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    warm_start: bool = False

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        ratio = PENALTY_NAMES.get(self.penalty or "", self.l1_ratio or 0.0)
        strength = 0.0 if self.penalty is None else 1 / (self.C * total_weight)
        return strength * ratio, strength * (1 - ratio)

    def _count_iterations(self, solution: Solution) -> Any:
        return np.array([solution.iterations], np.int32)
