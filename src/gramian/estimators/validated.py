"""What the estimators that choose their own penalty share."""

from collections.abc import Iterator
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv

from gramian.arrays import Array, Floats
from gramian.data.block import Block
from gramian.data.partitioned import Partitioned
from gramian.data.source import InMemory, Source
from gramian.estimators.base import ConvergenceWarning, LinearModel
from gramian.estimators.options import estimator
from gramian.estimators.scoring import Given
from gramian.selection import cross_validation
from gramian.selection.cross_validation import Judge, Validation
from gramian.selection.folds import Fold, labelled_folds, make_folds, owners, share_grams
from gramian.solvers import Solution, solve_path, works_from_gram


@estimator
class Folds:
    _: KW_ONLY
    #: A number of folds, a scikit-learn splitter, or a list of (train, test) rows.
    cv: Any = None
    #: "min" takes the penalty with the best score; "1se" the largest within a standard error of it.
    rule: str = "min"


class Validated(LinearModel):
    """A subclass's `_select` chooses the penalty, which `_penalty` then gives."""

    __metadata_request__fit: ClassVar = {"groups": True}

    cv: Any

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None
    ) -> Self:
        """Choose the penalty and fit the model with it. `groups` goes to the splitter."""
        select = partial(self._select, Given(X, y, sample_weight, offset, groups))
        return self._fit_by(select, X, y, sample_weight, offset)

    def _select(
        self, given: Given, X: Block, y: Array, weights: Array | None, offset: Array | None
    ) -> Solution:
        raise NotImplementedError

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
                data.in_memory()  # Raises: several targets need the rows in memory.
            owner = owners(splits, len(y))
            data_by_fold, count = data.labelled(owner), int(owner.max()) + 1
            folds = labelled_folds(data_by_fold, owner[data.places], count, with_grams)
            data.gram = data_by_fold.gram
            return folds
        assert isinstance(data, InMemory)
        folds = make_folds(data, splits, weights)
        if with_grams:
            share_grams(data, folds)
        return folds

    def _validate_path(
        self, folds: list[Fold], alphas: Floats, l1_ratio: float, judge: Judge | None = None
    ) -> Validation:
        def fit_path(train: Source) -> Iterator[Solution]:
            problem = self._problem(train, 1.0, l1_ratio)
            return solve_path(problem, alphas.tolist(), self._settings())

        judge = judge or partial(cross_validation.mean_deviance, self._loss())
        validation = cross_validation.cross_validate(folds, fit_path, len(alphas), judge)
        if validation.worst_fit is not None:
            validation.worst_fit.warn(self._names(), ConvergenceWarning)
        return validation


def best_of(runs: list[Validation]) -> int:
    """Which of several paths reaches the least error."""
    return int(np.argmin([run.mean[run.choose("min")] for run in runs]))
