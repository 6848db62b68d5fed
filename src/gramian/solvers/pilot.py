"""A start for Newton's method on tall data, from fits to growing samples."""

import numpy as np

from gramian.arrays import Floats
from gramian.solvers.curvature import Curvature
from gramian.solvers.objective import Objective

_MOST_STEPS = 10


def pilot(curvature: Curvature, strength: float) -> Floats | None:
    """The sample's fit, improved by a step on a quarter of the rows. That usually saves a pass."""
    guess, problem = _fit_sample(curvature, strength), curvature.problem
    if guess is None or curvature.share == 1:
        return guess
    quarter = Objective(problem._replace(data=problem.data.sample(problem.data.n_rows // 4)))
    point, penalty = quarter.at(guess), quarter.penalty.scaled(strength)
    if not np.isfinite(point.gradient).all():
        return None
    step = curvature.step(point, penalty, 0.0)
    return guess + step.change if step.gain < 0.1 * point.loss else guess


def _fit_sample(whole: Curvature, strength: float) -> Floats | None:
    """Good to about the sample's own error."""
    if whole.sample is None:
        return None
    curvature = Curvature(whole.problem._replace(data=whole.sample), whole.build)
    objective = curvature.objective
    penalty = objective.penalty.scaled(strength)
    point = objective.first_point(_fit_sample(curvature, strength), penalty)
    for _ in range(_MOST_STEPS):
        enough = len(point.coef) / whole.sample.n_rows * point.loss
        step = curvature.step(point, penalty, enough / 10)
        if step.gain <= enough:
            return penalty.clip(point.coef + step.change)
        better, _ = objective.search(point, step.change, penalty)
        if better is None:
            break
        point = better
    return None
