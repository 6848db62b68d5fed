"""The parameters of the gradient-descent estimators, and what they mean to a solver."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar

from gramian import parameters
from gramian.estimators.base import LinearModel
from gramian.estimators.logistic import PENALTY_NAMES
from gramian.estimators.options import Common, estimator
from gramian.losses import Huber, Loss, Squared
from gramian.losses.margin import Insensitive, SquaredInsensitive
from gramian.solvers.stochastic_learner import Schedule

#: Each takes `epsilon`.
REGRESSION_LOSSES: dict[str, Callable[[float], Loss]] = {
    "squared_error": lambda _: Squared(),
    "huber": Huber,
    "epsilon_insensitive": Insensitive,
    "squared_epsilon_insensitive": SquaredInsensitive,
}
RULES = {
    "average": parameters.FLAG | parameters.count(0),
    "batch_size": parameters.count() | parameters.NONE,
    "early_stopping": parameters.FLAG,
    "epsilon": parameters.number(),
    "eta0": parameters.POSITIVE | parameters.NONE,
    "l1_ratio": parameters.SHARE | parameters.NONE,
    "learning_rate": parameters.one_of("auto", "constant", "invscaling", "optimal", "adaptive"),
    "max_iter": parameters.count(),
    "momentum": parameters.FLAG | parameters.number(0, 1),
    "n_iter_no_change": parameters.count(),
    "penalty": parameters.one_of("l1", "l2", "elasticnet", None),
    "power_t": parameters.number(),
    "shuffle": parameters.FLAG,
    "tol": parameters.number() | parameters.one_of("auto", None),
    "validation_fraction": parameters.number(0, 1, "()"),
}


@estimator
class DescentOptions(LinearModel, Common):
    _losses: ClassVar[dict[str, Callable[[float], Loss]]]

    loss: str = "squared_error"
    _: KW_ONLY
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    epsilon: float = 0.1
    #: Rows for each step. None is full-batch gradient descent.
    batch_size: int | None = 1
    #: For full batches: the share of the last move to repeat, or True for Nesterov's schedule.
    momentum: float | bool = 0.0
    learning_rate: str = "auto"
    eta0: float | None = None
    power_t: float = 0.25
    max_iter: int = 1000
    tol: Any = "auto"
    n_iter_no_change: int = 5
    early_stopping: bool = False
    validation_fraction: float = 0.1
    shuffle: bool = True
    random_state: Any = None
    warm_start: bool = False
    average: bool | int = False
    verbose: int = 0

    def _loss(self) -> Loss:
        return self._losses[self.loss](self.epsilon)

    def _penalty(self) -> tuple[float, float]:
        ratio = PENALTY_NAMES.get(self.penalty or "l2", self.l1_ratio)
        if ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        return self.alpha if self.penalty else 0.0, ratio

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.batch_size is not None:
            if self.momentum:
                raise ValueError("momentum is for full batches. Set batch_size=None, or drop it.")
            return
        for name, asked in {
            "average": self.average,
            "early_stopping": self.early_stopping,
            "learning_rate='adaptive'": self.learning_rate == "adaptive",
            "loss='perceptron'": self.loss == "perceptron",
        }.items():
            if asked:
                raise ValueError(f"{name} is not for full batches. Set batch_size to a number.")

    def _schedule(self) -> Schedule | None:
        name = self.learning_rate
        if name == "auto":
            if self.eta0 is None:
                return None
            name = "constant" if self.batch_size is None else "invscaling"
        if name != "optimal":
            return Schedule(self.eta0 or 0.01, 0.0, self.power_t if name == "invscaling" else 0.0)
        if self.alpha == 0:
            raise ValueError("learning_rate='optimal' divides by alpha. Use alpha > 0, or 'auto'.")
        return Schedule(1 / self.alpha, self.alpha**-0.75 - 1, 1.0)
