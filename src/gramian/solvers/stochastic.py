"""Stochastic and mini-batch descent: passes over the rows, and when to stop them."""

import math
from typing import NamedTuple, NoReturn

import numpy as np

from gramian.data import inputs
from gramian.data.source import InMemory, Rows, Source
from gramian.data.statistics import require_finite
from gramian.errors import NonFiniteError
from gramian.losses import Squared
from gramian.losses.margin import SquaredHinge, SquaredInsensitive
from gramian.solvers.loss_sums import mean_loss
from gramian.solvers.problem import Problem
from gramian.solvers.solution import Solution, Status
from gramian.solvers.stochastic_finish import finish
from gramian.solvers.stochastic_kernels import shuffle
from gramian.solvers.stochastic_learner import Learner, Schedule

#: The relative fall in the objective that counts as progress.
PROGRESS = 1e-4
#: The same where another method finishes the fit, and the gap that it must certify.
NEAR = 1e-2
# Only a slope without bound can feed on itself. Under other losses a long step is merely noisy.
_EXPLOSIVE = (Squared, SquaredHinge, SquaredInsensitive)
_BLOWN_UP = 10
# Fewer passes than this are a caller's budget, which no other solver may add to.
_AMPLE_PASSES = 100


class Plan(NamedTuple):
    batch_size: int
    #: None is the automatic step.
    schedule: Schedule | None
    #: None keeps the rows in order.
    seed: int | None
    passes: int = 1
    #: Stop after `patience` passes in a row gain less than this share. None never stops early.
    tol: float | None = None
    patience: int = 5
    #: Whether to answer such a stall by dividing the schedule's step by 5, until it is tiny.
    adaptive: bool = False
    #: Rows whose loss stands in for the objective in that test.
    held_out: Source | None = None
    #: Whether to certify the result, and to improve it if the passes fell short.
    finish: bool = False


def stochastic_descent(
    problem: Problem, learner: Learner, plan: Plan
) -> tuple[Solution, list[float]]:
    """Advance the learner. Returns its fit, and each pass's running loss plus the penalty."""
    data, loss, penalty = problem
    rows, order = _rows(data.in_memory()), np.arange(data.n_rows)
    entries = rows.X.entries()
    seen = int(learner.tally["rows"])
    random = None if plan.seed is None else np.random.default_rng([plan.seed, seen])
    watched = plan.schedule is not None and isinstance(loss, _EXPLOSIVE)
    if watched:
        _raise_reference(problem, learner)
    if learner.kind.automatic and not seen and learner.columns.coef.any():
        learner.survey(rows, entries, loss, penalty, plan.batch_size)
    history: list[float] = []
    progress = _Progress(plan)
    for done in range(plan.passes):
        if done:
            learner.next_pass(penalty, progress.damping(done))
        if random is not None:
            shuffle(order, int(random.integers(2**63)))
        total = learner.learn(rows, entries, order, loss, penalty, plan.batch_size, plan.schedule)
        coef, running = learner.coef(penalty), total / data.total_weight
        history.append(running + penalty.value(coef))
        if not math.isfinite(history[-1]):
            diverged(data, plan.schedule)
        score = history[-1] if plan.held_out is None else mean_loss(plan.held_out, loss, coef)
        if progress.ends_with(score):
            break
    if watched and not mean_loss(data, loss, coef) <= _BLOWN_UP * learner.reference:
        diverged(data, plan.schedule)
    learner.damping = 1.0
    # Passes that only went quiet as the step faded at the limit show nothing.
    converged = progress.ended and (plan.schedule or len(history) < 0.9 * plan.passes)
    status = Status.CONVERGED if converged else Status.ITERATION_LIMIT
    solution = Solution(coef, "sgd", status, math.inf, len(history), running, len(history))
    if plan.finish and (converged or len(history) >= _AMPLE_PASSES):
        solution = finish(problem, solution, max(plan.tol or 0.0, NEAR))
        if solution.solver != "sgd":
            learner.move_to(solution.coef, penalty)
    return solution, history


class _Progress:
    """Judges each pass, and shortens the step when noise undoes its gains."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.scores = plan, [math.inf]
        self.best, self.stalls, self.factor, self.ended = math.inf, 0, 1.0, False

    def ends_with(self, score: float) -> bool:
        plan = self.plan
        self.scores.append(score)
        # The first score sets a floor: a fit that can be perfect gains the same share for ever.
        enough = (PROGRESS if plan.tol is None else plan.tol) * (score + 1e-4 * self.scores[1])
        gain = self.scores[-2] - score
        if plan.schedule is None:
            self.factor = min(1.1 * self.factor, 2.0) if gain > 0 else 0.78 * self.factor
        # Noise under the automatic step dies away, so wait for that: the best may have been luck.
        steady = plan.schedule is None and plan.held_out is None and not plan.finish
        stalled = (abs(gain) if steady else self.best - score) <= enough
        self.best, self.stalls = min(self.best, score), self.stalls + 1 if stalled else 0
        if plan.tol is not None and self.stalls >= plan.patience:
            if plan.schedule and plan.adaptive and plan.schedule.size * self.factor > 1e-6:
                self.factor, self.stalls = self.factor / 5, 0
            else:
                self.ended = True
        return self.ended

    def damping(self, done: int) -> float:
        """The automatic step also fades as the passes run out, which quiets its noise."""
        return self.factor * (1.0 if self.plan.schedule else (1 - done / self.plan.passes) ** 2)


def diverged(data: Source, schedule: Schedule | None) -> NoReturn:
    """Blame the step, unless the data are at fault."""
    require_finite(inputs.product(data.in_memory().X, np.zeros(data.width)))
    if schedule is None:
        raise NonFiniteError
    raise ValueError(
        "Descent diverged: the step is too long for these columns. Lower eta0, or use the "
        "defaults learning_rate='auto' and eta0=None, which suit columns of any scale."
    )


def _raise_reference(problem: Problem, learner: Learner) -> None:
    """Divergence is judged against predicting zero, and against the first coefficients."""
    data, loss, penalty = problem
    fits = [np.zeros(data.width)] + ([] if learner.tally["rows"] else [learner.coef(penalty)])
    learner.reference = max(learner.reference, *(mean_loss(data, loss, coef) for coef in fits))


def _rows(data: InMemory) -> Rows:
    """Equal weights become one number, which saves a cache miss for each shuffled row."""
    return data.whole._replace(weights=np.ones(1)) if data.weights is None else data.whole
