"""What the gradient-descent estimators share: their parameters, and the course of a fit."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from gramian import parameters
from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.source import InMemory
from gramian.estimators.base import LinearModel
from gramian.estimators.logistic import PENALTY_NAMES
from gramian.estimators.options import Common, estimator
from gramian.losses import Huber, Loss, Squared
from gramian.losses.margin import Insensitive, SquaredInsensitive
from gramian.runtime.threads import each
from gramian.solvers import Problem, Solution, Status
from gramian.solvers.gradient_descent import gradient_descent
from gramian.solvers.stochastic import PROGRESS, Plan, stochastic_descent
from gramian.solvers.stochastic_learner import Learner, Schedule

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


class Call(NamedTuple):
    """How a fit was asked for."""

    partial: bool
    coef_init: Any = None
    intercept_init: Any = None


class _Unjudged(Solution):
    """The end of a set number of passes, where stopping short is no cause for a warning."""

    def warn(self, *arguments: Any, **options: Any) -> None:
        pass


@estimator
class Descent(LinearModel, Common):
    """Fits one linear predictor to each of `_targets`."""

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

    def fit(  # type: ignore[override]
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit the model. `offset` is a known part of each row's linear predictor."""
        return self._fit(X, y, sample_weight, offset, Call(False, coef_init, intercept_init))

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        for name in ("early_stopping", "standardize", "momentum"):
            if getattr(self, name):
                raise ValueError(f"{name} needs all the rows at once. Turn it off, or use fit.")
        return self._fit(X, y, sample_weight, offset, Call(True), reset=not hasattr(self, "coef_"))

    def _targets(self, y: Array) -> list[Array]:
        return [y]

    def _first_intercept(self, data: InMemory) -> float:
        return 0.0

    def _split(self, data: InMemory, seed: int) -> list[Array]:
        """The rows to train on, and those to hold out."""
        from sklearn.model_selection import train_test_split

        return train_test_split(
            np.arange(data.n_rows),
            test_size=self.validation_fraction,
            random_state=seed,
            stratify=data.y if hasattr(self, "classes_") else None,
        )

    def _loss(self) -> Loss:
        return self._losses[self.loss](self.epsilon)

    def _strengths(self, total_weight: float) -> tuple[float, float]:
        ratio = PENALTY_NAMES.get(self.penalty or "l2", self.l1_ratio)
        if ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is 'elasticnet'.")
        return (self.alpha * ratio, self.alpha * (1 - ratio)) if self.penalty else (0.0, 0.0)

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

    def _solve(
        self, X: Block, y: Array, weights: Array | None, offset: Array | None, *more: Any
    ) -> Solution:
        call: Call = more[0]
        full_batch = self.batch_size is None and not call.partial
        data, held_out = inputs.in_memory(X, y, weights, offset, self.fit_intercept), None
        if not full_batch:  # A learner has its own centre, which must not depend on later rows.
            data = InMemory(data.X.unshifted(data.X.constant), data.y, data.weights, data.offset)
        seed = None
        if not full_batch and (self.shuffle or self.early_stopping):
            seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if self.early_stopping:
            data, held_out = (data.select(r).in_memory() for r in self._split(data, seed or 0))
        whole = self._problem(data, *self._strengths(data.total_weight))
        problems = [whole._replace(data=part) for part in self._sources(data)]
        starts = self._starts(call, len(problems), data.width)
        if full_batch:
            learners = []
            results = [self._descend(*pair) for pair in zip(problems, starts, strict=True)]
        else:
            learners = self._learners_for(call, data, starts)
            plan = self._plan(call, data.n_rows, seed)
            tests = [None] * len(problems) if held_out is None else self._sources(held_out)
            results = each(
                lambda k: stochastic_descent(
                    problems[k], learners[k], plan._replace(held_out=tests[k])
                ),
                range(len(problems)),
            )
        solution, history = _combine(results)
        earlier = self.__dict__ if call.partial else {}
        self._learners: list[Learner] = learners
        self.loss_history_ = np.append(earlier.get("loss_history_", []), history)
        self.t_ = earlier.get("t_", 1.0) + len(history) * data.n_rows
        return _Unjudged(*solution) if call.partial or self.tol is None else solution

    def _sources(self, data: InMemory) -> list[InMemory]:
        return [InMemory(data.X, y, data.weights, data.offset) for y in self._targets(data.y)]

    def _descend(self, problem: Problem, start: Floats | None) -> tuple[Solution, list[float]]:
        momentum = True if self.momentum == 1 else float(self.momentum)
        return gradient_descent(problem, start, self._schedule(), momentum, self.tol, self.max_iter)

    def _plan(self, call: Call, n_rows: int, seed: int | None) -> Plan:
        plan = Plan(
            int(self.batch_size or n_rows), self._schedule(), seed if self.shuffle else None
        )
        if call.partial:
            return plan
        return plan._replace(
            batch_size=min(plan.batch_size, n_rows) if plan.schedule else plan.batch_size,
            passes=self.max_iter,
            tol=PROGRESS if self.tol == "auto" else self.tol,
            patience=self.n_iter_no_change,
            adaptive=self.learning_rate == "adaptive",
        )

    def _starts(self, call: Call, count: int, width: int) -> list[Any]:
        """The intercept and slopes that each predictor starts from, or Nones."""
        coef, intercept = call.coef_init, call.intercept_init
        if hasattr(self, "coef_") and (call.partial or self.warm_start):
            coef = self._dense_coef() if coef is None else coef
            intercept = self.intercept_ if intercept is None else intercept
        if coef is None and intercept is None:
            return [None] * count
        starts = np.zeros((count, width))
        for name, given, place in (
            ("coef_init", coef, starts[:, 1:]),
            ("intercept_init", intercept, starts[:, 0]),
        ):
            values = place if given is None else inputs.as_numbers(name, given)
            if values.squeeze().shape != place.squeeze().shape or not np.isfinite(values).all():
                raise ValueError(
                    f"{name}, or the last fit under warm_start, must be finite and of shape "
                    f"{place.shape} to suit the data, but it has shape {values.shape}."
                )
            place[:] = values.reshape(place.shape)
        return list(starts)

    def _learners_for(self, call: Call, data: InMemory, starts: list[Any]) -> list[Learner]:
        """Copies of the last call's learners if they can go on, or else new ones."""
        automatic = self._schedule() is None
        kind = data.X.constant, automatic, int(self.average)
        kept = self.__dict__.get("_learners") if call.partial else None
        if kept and (kept[0].steps.constant, kept[0].automatic, kept[0].steps.average) == kind:
            return [learner.resumed() for learner in kept]
        cold = np.zeros(data.width)
        cold[0] = self._first_intercept(data) if automatic else 0.0
        return [Learner(cold if start is None else start, *kind) for start in starts]

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        self.intercept_ = np.atleast_1d(self.intercept_)


def _combine(results: list[tuple[Solution, list[float]]]) -> tuple[Solution, Floats]:
    """One solution and one history for all the predictors. Their objectives add up."""
    solutions, histories = zip(*results, strict=True)
    if len(solutions) == 1:
        return solutions[0], np.array(histories[0])
    longest = max(map(len, histories))
    worst = max(solutions, key=lambda s: (s.status is not Status.CONVERGED, s.certificate))
    solution = worst._replace(
        coef=np.column_stack([s.coef for s in solutions]),
        iterations=longest,
        loss=sum(s.loss for s in solutions),
        passes=sum(s.passes for s in solutions),
    )
    return solution, np.sum([h + h[-1:] * (longest - len(h)) for h in histories], axis=0)
