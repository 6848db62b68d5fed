"""A problem to solve, and the objective by which all answers to it are judged."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special


@dataclass
class Task:
    """Minimise mean loss + alpha·(l1_ratio·‖w‖₁ + (1 - l1_ratio)/2·‖w‖²) for each alpha."""

    family: str
    X: Any
    y: Any
    alphas: Any = (0.0,)
    l1_ratio: float = 0.0
    weights: Any = None
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else self.weights.sum()

    @property
    def C(self) -> float:
        return 1 / (self.alphas[0] * self.total_weight)


class Answer(NamedTuple):
    intercepts: Any
    coefs: Any
    #: For answers that choose their own alpha.
    alphas: Any = None
    #: For contenders that time themselves, to leave out start-up and data transfer.
    seconds: float | None = None
    scale: float | None = None
    #: For answers with a design of their own. It is called outside the timing.
    eta: Callable[[], Any] | None = None


class Contender(NamedTuple):
    solve: Callable[[Task, Any], Answer]
    #: Tried in order until one is accurate enough.
    tolerances: tuple[Any, ...] = (None,)


class Workload(NamedTuple):
    make: Callable[[Any], Task]
    #: The fastest accurate peer's time over ours.
    target: float
    ours: Contender
    peers: dict[str, Contender]
    #: How far above the best objective an answer may be. None is for a fixed amount of work:
    #: any peer counts, and ours must be no worse than they are.
    slack: float | None = 1e-6


def fitted(model: Any, alpha: float | None = None) -> Answer:
    """The answer held by a scikit-learn style estimator."""
    scale = getattr(model, "scale_", None)
    return Answer(
        [model.intercept_], [model.coef_], None if alpha is None else [alpha], None, scale
    )


def objectives(task: Task, answer: Answer) -> Any:
    if answer.eta is not None:
        return np.array([np.average(_losses(task, answer.eta(), None), weights=task.weights)])
    X = task.extra.get("design", task.X)
    X = X if sparse.issparse(X) else np.asarray(X, float)
    coefs = answer.coefs.toarray() if sparse.issparse(answer.coefs) else answer.coefs
    alphas = task.alphas if answer.alphas is None else answer.alphas
    values = np.full(len(alphas), np.inf)  # A path that stops early has failed.
    for k, (alpha, intercept, coef) in enumerate(
        zip(alphas, answer.intercepts, coefs, strict=False)
    ):
        coef = np.squeeze(np.asarray(coef, float))
        losses = _losses(task, X @ coef.T + np.squeeze(intercept), answer.scale)
        penalty = task.l1_ratio * np.abs(coef).sum() + (1 - task.l1_ratio) / 2 * np.sum(coef**2)
        values[k] = np.average(losses, weights=task.weights) + alpha * penalty
    # A contender that chooses alpha is accurate only if it chooses the same one.
    return values if answer.alphas is None else np.array([*values, alphas[0], 1 / alphas[0]])


def _losses(task: Task, eta: Any, scale: float | None) -> Any:
    y = np.asarray(task.y)
    match task.family:
        case "gaussian":
            return (y - eta) ** 2 / 2
        case "binomial":
            return np.logaddexp(0, eta) - y * eta
        case "multinomial":
            return special.logsumexp(eta, axis=1) - eta[np.arange(len(y)), y]
        case "poisson":
            return np.exp(eta) - y - y * eta + special.xlogy(y, y)
        case "gamma":
            return y * np.exp(-eta) - 1 - np.log(y) + eta
        case "tweedie":
            return 2 * (np.exp(eta / 2) + y * np.exp(-eta / 2)) - 4 * np.sqrt(y)
        case "huber":
            assert scale is not None
            return scale + 2 * scale * special.huber(1.35, (y - eta) / scale)
        case _:
            return (y - eta) * (task.extra["quantile"] - (y < eta))
