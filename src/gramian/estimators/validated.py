"""What the estimators that choose their own penalty share."""

import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from gramian.arrays import Array, Floats
from gramian.data.batches import is_dask
from gramian.data.partitioned import Partitioned
from gramian.data.source import InMemory, Source
from gramian.estimators.base import ConvergenceWarning, LinearModel
from gramian.estimators.options import estimator
from gramian.selection import cross_validation
from gramian.selection.cross_validation import Fold, Judge, Validation
from gramian.solvers import Solution, solve_path, works_from_gram


@estimator
class Folds:
    _: KW_ONLY
    #: A number of folds, a scikit-learn splitter, or a list of (train, test) rows.
    cv: Any = None
    #: "min" takes the penalty with the best score; "1se" the largest within a standard error of it.
    rule: str = "min"


class Validated(LinearModel):
    """`_solve` receives the caller's own X, y, sample_weight, offset and groups as `given`."""

    __metadata_request__fit: ClassVar = {"groups": True}

    cv: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Choose the penalty and fit the model with it. `groups` goes to the splitter."""
        given = {"X": X, "y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups}
        return self._fit(X, y, sample_weight, offset, given)

    def _folds(self, data: Source, y: Array, weights: Array | None, groups: Any) -> list[Fold]:
        cv, stratified = self.cv, is_classifier(self)
        if cv is None and stratified:
            cv = int(np.clip(np.bincount(y).max(), 2, 5))
        splitter = check_cv(cv, y, classifier=stratified)
        grouping = {} if groups is None else {"groups": groups}
        splits = splitter.split(np.empty((len(y), 0)), y, **grouping)
        with_grams = works_from_gram(data, self._loss(), self._settings())
        if isinstance(data, Partitioned):
            if y.ndim > 1:
                data.in_memory()
            owner = cross_validation.owners(splits, len(y))
            return cross_validation.labelled_folds(
                data.labelled(owner), owner[data.places], int(owner.max()) + 1, with_grams
            )
        assert isinstance(data, InMemory)
        folds = cross_validation.make_folds(data, splits, weights)
        if with_grams:
            cross_validation.share_grams(data, folds)
        return folds

    def _validate_path(
        self,
        folds: list[Fold],
        strengths: Floats,
        unit: Callable[[float], tuple[float, float]],
        judge: Judge | None = None,
    ) -> Validation:
        """`unit` gives the L1 and L2 weights at strength 1, from a training set's total weight."""

        def fit_path(train: Source) -> Iterator[Solution]:
            problem = self._problem(train, *unit(train.total_weight))
            return solve_path(problem, strengths.tolist(), self._settings())

        judge = judge or partial(cross_validation.mean_deviance, self._loss())
        validation = cross_validation.cross_validate(folds, fit_path, len(strengths), judge)
        if validation.worst_fit is not None:
            validation.worst_fit.warn(self._names(), ConvergenceWarning)
        return validation

    def _scorer(self, scoring: Any) -> Any:
        scorer = copy.copy(check_scoring(self, scoring))
        if is_classifier(self) and hasattr(scorer, "_kwargs"):
            # The rows to score may lack a class, and the positive label need not be 1.
            known = {"labels": self.classes_}
            if len(self.classes_) == 2:
                known["pos_label"] = self.classes_[1]
            wanted = inspect.signature(scorer._score_func).parameters
            scorer._kwargs = {
                name: known[name] for name in known if name in wanted
            } | scorer._kwargs
        return scorer

    def _scorer_judge(self, scoring: Any, given: dict[str, Any]) -> Judge:
        """A judge from one of scikit-learn's scorers, which sees rows as the caller gave them."""
        if is_dask(given["X"]):
            raise ValueError("This scoring needs X in memory. On Dask, leave it at its default.")
        scorer = self._scorer(scoring)
        X, y = (v if hasattr(v, "shape") else np.asarray(v) for v in (given["X"], given["y"]))
        X, y = indexable(X, y)

        def judge(fold: Fold, solutions: list[Solution]) -> Floats:
            rows, options = fold.test_rows, {}
            if given["sample_weight"] is not None:
                options["sample_weight"] = np.broadcast_to(given["sample_weight"], len(y))[rows]
            stand_in = copy.copy(self)
            stand_in.keep_rate = 1.0  # The test rows are down-sampled too.
            if given["offset"] is not None:
                offset = np.asarray(given["offset"])[rows]
                predictor = stand_in._linear_predictor
                stand_in._linear_predictor = lambda X, _: predictor(X, offset)  # type: ignore[method-assign,assignment]
            held_out, errors = (_safe_indexing(X, rows), _safe_indexing(y, rows)), []
            for solution in solutions:
                stand_in._store(solution)
                errors.append(-scorer(stand_in, *held_out, **options))
            return np.array(errors)

        return judge
