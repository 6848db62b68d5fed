"""The course of a fit by gradient descent, which the regressor and the classifier share."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from gramian.arrays import Array, Floats
from gramian.data import inputs
from gramian.data.block import Block
from gramian.data.source import InMemory
from gramian.estimators.sgd_options import DescentOptions
from gramian.runtime.threads import each
from gramian.solvers import Problem, Solution, Status
from gramian.solvers.gradient_descent import audit, gradient_descent
from gramian.solvers.stochastic import PROGRESS, Plan, stochastic_descent
from gramian.solvers.stochastic_learner import Learner


class Call(NamedTuple):
    """How a fit was asked for."""

    partial: bool
    coef_init: Any = None
    intercept_init: Any = None


class _Unjudged(Solution):
    """The end of a set number of passes, where stopping short is no cause for a warning."""

    def warn(self, *arguments: Any, **options: Any) -> None:
        pass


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
            plans = [plan._replace(held_out=test) for test in tests]
            jobs = list(zip(problems, learners, plans, strict=True))
            results = each(lambda job: self._stream(*job), jobs)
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
        # A large intercept has too few digits left for its gradient to vanish, so set it aside.
        data, level = problem.data.in_memory(), np.zeros(problem.data.width)
        level[0] = data.X.constant * self._first_intercept(data)
        problem = problem._replace(
            data=InMemory(data.X, data.y - level[0], data.weights, data.offset)
        )
        start = None if start is None else start - level
        solution, history = gradient_descent(
            problem, start, self._schedule(), momentum, self.tol, self.max_iter
        )
        return solution._replace(coef=solution.coef + level), history

    def _stream(
        self, problem: Problem, learner: Learner, plan: Plan
    ) -> tuple[Solution, list[float]]:
        solution, history = stochastic_descent(problem, learner, plan)
        # These choices ask for something other than the objective's minimum.
        otherwise = plan.schedule or plan.held_out or self.average or self.loss == "perceptron"
        if plan.tol is None or otherwise:
            return solution, history
        rows = problem.data.in_memory()
        data = inputs.in_memory(rows.X, rows.y, rows.weights, rows.offset, self.fit_intercept)
        return audit(problem._replace(data=data), solution, 100 * max(plan.tol, PROGRESS)), history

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
