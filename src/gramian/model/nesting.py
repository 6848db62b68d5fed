"""Whether one model is a special case of another."""

import numpy as np

from gramian.data import inputs, statistics
from gramian.data.source import InMemory
from gramian.formula.design import Design, IndexedDesign
from gramian.losses import Squared
from gramian.model.training import Training
from gramian.penalty import no_penalty
from gramian.solvers import Problem, Settings, solve


def require_nested(small: Training, large: Training) -> None:
    """Raise ValueError unless the larger design can give any linear predictor of the smaller."""
    if small.data.streams or large.data.streams:
        return _require_same_terms(small.design, large.design)
    inner, outer = small.held.whole, large.held.whole
    if not (np.array_equal(inner.y, outer.y) and np.array_equal(inner.weights, outer.weights)):
        raise ValueError("The models differ in their rows or weights. Fit both to the same rows.")
    # A random combination of columns lies in a span only if they all do.
    coef = np.random.default_rng(0).uniform(1, 2, inner.X.width) / statistics.spread(small.data)
    data = InMemory(outer.X, inner.eta(coef), offset=outer.offset)
    nearest = solve(Problem(data, Squared(), no_penalty(data.width)), Settings(tol=1e-12))
    reached = inputs.product(outer.X, data.centre(nearest.coef))
    left = data.y - reached - (0.0 if outer.offset is None else outer.offset)
    if np.abs(left).max() > 1e-5 * np.abs(data.y).max():
        raise ValueError("Neither model is nested in the other. Compare their AIC instead.")
    return None


def _require_same_terms(small: Design | IndexedDesign, large: Design | IndexedDesign) -> None:
    offsets = {frozenset(getattr(design, "offsets", ())) for design in (small, large)}
    spanned = set(small.names) <= set(large.names) and small.intercept <= large.intercept
    if not spanned or len(offsets) > 1:
        raise ValueError(
            "To compare streamed fits, the larger must have each column and offset of the "
            "smaller, by name. Otherwise compare their AIC."
        )
