"""PoissonRegressor, GammaRegressor and TweedieRegressor."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import d2_tweedie_score

from gramian import parameters
from gramian.arrays import Floats
from gramian.estimators.base import Regressor
from gramian.estimators.options import Iterative, estimator
from gramian.losses import Loss, Squared, tweedie


@estimator
class _Generalised(Regressor, Iterative):
    _: KW_ONLY
    alpha: float = 1.0
    l1_ratio: float = 0.0
    positive: bool = False
    warm_start: bool = False
    verbose: int = 0

    def predict(self, X: Any, offset: Any = None) -> Floats:
        """The predicted mean. For a total rather than a rate, pass the log exposure as `offset`."""
        return self._loss().mean(self._linear_predictor(X, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """D²: the share of the deviance explained."""
        if offset is None and self.__dict__.get("_had_offset"):
            raise ValueError(
                "The model was fitted with an offset, so score needs one too. In a search, route "
                "it with set_fit_request(offset=True) and set_score_request(offset=True)."
            )
        means = self.predict(X, offset)
        return d2_tweedie_score(
            np.ravel(y), means, sample_weight=sample_weight, power=self._power()
        )

    def _power(self) -> float:
        raise NotImplementedError

    def _loss(self) -> Loss:
        return tweedie(self._power())

    def _penalty(self) -> tuple[float, float]:
        return self.alpha, self.l1_ratio

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = parameters.POSITIVE.allows(self._power())
        return tags


@estimator
class PoissonRegressor(_Generalised):
    """Counts and rates, with a log link.

    Minimises mean(deviance)/2 + alpha·(r·‖w‖₁ + (1 - r)/2·‖w‖²), r = `l1_ratio`.
    """

    def _power(self) -> float:
        return 1


@estimator
class GammaRegressor(_Generalised):
    """Positive amounts, with a log link and the objective of `PoissonRegressor`."""

    def _power(self) -> float:
        return 2


@estimator
class TweedieRegressor(_Generalised):
    """Variance proportional to mean**power, with the objective of `PoissonRegressor`.

    The link is the log, except at power 0, where "auto" means the identity.
    """

    _rules: ClassVar = {"link": parameters.one_of("auto", "identity", "log")}

    _: KW_ONLY
    power: float = 0.0
    link: str = "auto"

    def _power(self) -> float:
        return self.power

    def _loss(self) -> Loss:
        if self.link == "log" or (self.link == "auto" and self.power > 0):
            return tweedie(self.power)
        if self.power != 0:
            raise ValueError(
                f"At power={self.power}, the identity link can predict impossible means and is not "
                "offered. Use link='log'."
            )
        return Squared()
