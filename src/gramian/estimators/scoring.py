"""Judging fits by scikit-learn's scorers, which see rows as the caller gave them."""

import copy
import inspect
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, indexable

from gramian.arrays import Floats
from gramian.data.batches import is_dask
from gramian.errors import caller_depth
from gramian.selection.cross_validation import Judge
from gramian.selection.folds import Fold
from gramian.solvers import Solution


class Given(NamedTuple):
    """The arguments of `fit`, before any check or conversion."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any
    groups: Any


class Scorer:
    """What `scoring` names for this model. With `weighted`, weights will be offered to it."""

    def __init__(self, model: Any, scoring: Any, weighted: bool) -> None:
        self.scorer = check_scoring(model, scoring)
        wanted = inspect.signature(getattr(self.scorer, "_score_func", self.scorer)).parameters
        if is_classifier(model) and hasattr(self.scorer, "_kwargs"):
            # The rows to score may lack a class, and the positive label need not be 1.
            known = {"labels": model.classes_}
            if len(model.classes_) == 2:
                known["pos_label"] = model.classes_[1]
            self.scorer = copy.copy(self.scorer)
            self.scorer._kwargs = {k: known[k] for k in known if k in wanted} | self.scorer._kwargs
        self.weighted = weighted and any(
            name == "sample_weight" or it.kind is it.VAR_KEYWORD for name, it in wanted.items()
        )
        if weighted and not self.weighted:
            warnings.warn(
                "The scoring function takes no sample_weight, so the weights do not count in its "
                "scores. Give it a sample_weight parameter.",
                stacklevel=caller_depth(),
            )

    def __call__(self, model: Any, X: Any, y: Any, weights: Any) -> float:
        return self.scorer(model, X, y, **{"sample_weight": weights} if self.weighted else {})


def scorer_judge(model: Any, scoring: Any, given: Given) -> Judge:
    if is_dask(given.X):
        raise ValueError("This scoring needs X in memory. On Dask, leave it at its default.")
    scorer = Scorer(model, scoring, given.sample_weight is not None)
    X, y = indexable(*(v if hasattr(v, "shape") else np.asarray(v) for v in (given.X, given.y)))
    weights = np.broadcast_to(given.sample_weight if scorer.weighted else 1.0, len(y))

    def judge(fold: Fold, solutions: list[Solution]) -> Floats:
        rows, stand_in = fold.test_rows, copy.copy(model)
        stand_in.keep_rate = 1.0  # The test rows are down-sampled too.
        if given.offset is not None:  # A scorer cannot pass one to `predict`.
            offset, predictor = np.asarray(given.offset)[rows], stand_in._linear_predictor
            stand_in._linear_predictor = lambda X, _: predictor(X, offset)
        held_out, errors = (_safe_indexing(X, rows), _safe_indexing(y, rows), weights[rows]), []
        for solution in solutions:
            stand_in._store(solution)
            errors.append(-scorer(stand_in, *held_out))
        return np.array(errors)

    return judge
