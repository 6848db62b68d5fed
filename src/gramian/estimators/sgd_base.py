"""The course of a fit by gradient descent, which the regressor and the classifier share."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.source import InMemory
from gramian.estimators.reading import TargetReader
from gramian.estimators.sgd_options import DescentOptions
from gramian.runtime.threads import each
from gramian.solvers import Problem, Solution
from gramian.solvers.gradient_descent import gradient_descent
from gramian.solvers.stochastic import NEAR, PROGRESS, Plan, stochastic_descent
from gramian.solvers.stochastic_learner import Kind, Learner
from gramian.solvers.targets import side_by_side

#: The slopes and the intercepts to start from. Either may be None.
type Init = tuple[Any, Any]
#: One predictor's fit, and its objective after each pass or step.
type Result = tuple[Solution, list[float]]


class Descent(DescentOptions):
    """Fits one linear predictor to each of `_targets`."""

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
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = self._dense_coef() if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        method = self._full_batches if self.batch_size is None else self._passes
        solve = partial(method, (coef_init, intercept_init))
        return self._fit_by(solve, X, y, sample_weight, offset, warn=self.tol is not None)

    def _partial_fit(
        self, X: Any, y: Any, weights: Any, offset: Any, read_target: TargetReader | None = None
    ) -> Self:
        for name in ("early_stopping", "standardize", "momentum"):
            if getattr(self, name):
                raise ValueError(f"{name} needs all the rows at once. Turn it off, or use fit.")
        reset = not hasattr(self, "coef_")
        return self._fit_by(
            self._one_pass, X, y, weights, offset, reset=reset, read_target=read_target, warn=False
        )

    def _full_batches(
        self, init: Init, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        # A large intercept has too few digits left for its gradient to vanish, so set it aside.
        level = data.X.constant * self._cold_start(data)
        momentum = True if self.momentum == 1 else float(self.momentum)
        problems, results = self._problems(data, level[0]), []
        for problem, start in zip(problems, _starts(init, len(problems), data.width), strict=True):
            start = None if start is None else start - level
            solution, history = gradient_descent(
                problem, start, self._schedule(), momentum, self.tol, self.max_iter
            )
            results.append((solution._replace(coef=solution.coef + level), history))
        self._learners: list[Learner] = []
        return self._combine(results, data.n_rows)

    def _passes(
        self, init: Init, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        data, held_out = self._uncentred(X, y, weights, offset), None
        if self.early_stopping:
            data, held_out = self._split(data)
        problems, plan = self._problems(data), self._plan(data)
        # These choices ask for something other than the objective's minimum.
        otherwise = plan.schedule or held_out or self.average or self.loss == "perceptron"
        automatic = PROGRESS if otherwise else NEAR
        plan = plan._replace(
            batch_size=min(plan.batch_size, data.n_rows) if plan.schedule else plan.batch_size,
            passes=self.max_iter,
            tol=automatic if self.tol == "auto" else self.tol,
            patience=self.n_iter_no_change,
            adaptive=self.learning_rate == "adaptive",
            finish=self.tol is not None and not otherwise,
        )
        tests = [None] * len(problems) if held_out is None else self._sources(held_out)
        plans = [plan._replace(held_out=test) for test in tests]
        self._learners = self._new_learners(init, data, len(problems))
        return self._combine(self._learn(problems, plans), data.n_rows)

    def _one_pass(
        self, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        data = self._uncentred(X, y, weights, offset)
        problems, kept = self._problems(data), self.__dict__.get("_learners")
        if kept and kept[0].kind == self._kind():
            self._learners = [learner.resumed() for learner in kept]
        else:
            init = (self._dense_coef(), self.intercept_) if hasattr(self, "coef_") else (None, None)
            self._learners = self._new_learners(init, data, len(problems))
        results = self._learn(problems, [self._plan(data)] * len(problems))
        return self._combine(results, data.n_rows, resuming=hasattr(self, "t_"))

    def _learn(self, problems: list[Problem], plans: list[Plan]) -> list[Result]:
        jobs = list(zip(problems, self._learners, plans, strict=True))
        return each(lambda job: stochastic_descent(*job), jobs)

    def _combine(self, results: list[Result], n_rows: int, resuming: bool = False) -> Solution:
        """One solution and one history for all the predictors. Their objectives add up."""
        solutions, histories = zip(*results, strict=True)
        longest = max(map(len, histories))
        history = np.sum([h + h[-1:] * (longest - len(h)) for h in histories], axis=0)
        self.loss_history_: Floats = np.append(self.loss_history_ if resuming else [], history)
        self.t_: float = (self.t_ if resuming else 1.0) + longest * n_rows
        if len(solutions) == 1:
            return solutions[0]
        return side_by_side(solutions)._replace(passes=sum(s.passes for s in solutions))

    def _uncentred(
        self, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> InMemory:
        """A learner has its own centre, which must not depend on later rows."""
        data = inputs.in_memory(X, y, weights, offset, self.fit_intercept)
        return InMemory(data.X.unshifted(data.X.constant), data.y, data.weights, data.offset)

    def _split(self, data: InMemory) -> list[InMemory]:
        """The rows to train on and those to hold out, each in the caller's order."""
        parts = train_test_split(
            np.arange(data.n_rows),
            test_size=self.validation_fraction,
            random_state=self.random_state,
            stratify=data.y if hasattr(self, "classes_") else None,
        )
        return [data.select(np.sort(rows)).in_memory() for rows in parts]

    def _targets(self, y: Array) -> list[Array]:
        return [y]

    def _sources(self, data: InMemory, level: float = 0.0) -> list[InMemory]:
        targets = self._targets(data.y - level if level else data.y)
        return [InMemory(data.X, y, data.weights, data.offset) for y in targets]

    def _problems(self, data: InMemory, level: float = 0.0) -> list[Problem]:
        whole = self._problem(data, *self._penalty())
        return [whole._replace(data=source) for source in self._sources(data, level)]

    def _plan(self, data: InMemory) -> Plan:
        """One pass."""
        seed = check_random_state(self.random_state).randint(2**31 - 1) if self.shuffle else None
        return Plan(int(self.batch_size or data.n_rows), self._schedule(), seed)

    def _cold_start(self, data: InMemory) -> Floats:
        return np.zeros(data.width)

    def _kind(self) -> Kind:
        return Kind(float(self.fit_intercept), self._schedule() is None, int(self.average))

    def _new_learners(self, init: Init, data: InMemory, count: int) -> list[Learner]:
        kind = self._kind()
        cold = self._cold_start(data) if kind.automatic else np.zeros(data.width)
        starts = _starts(init, count, data.width)
        return [Learner(cold if start is None else start, kind) for start in starts]

    def _store(self, solution: Solution) -> None:
        super()._store(solution)
        self.intercept_ = np.atleast_1d(self.intercept_)


def _starts(init: Init, count: int, width: int) -> list[Any]:
    """The intercept and slopes that each predictor starts from, or Nones."""
    coef, intercept = init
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
