"""Cross-fitting any classifier, to get scores from models that have not seen their rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.folds import Splits
from fbeta._learn.response import OnePerLabel, Response, row_count


class OutOfFold(NamedTuple):
    """The test rows of all splits, end to end. A row appears as often as it was tested."""

    rows: Ints
    scores: Floats
    splits: Ints  # The number of the split that tested each.
    learnt: Bools | None  # For a matrix of labels: whether the fold's model had seen a positive.

    def informative(self) -> Any:
        """Return the scores, without those from a label's model that saw no positive."""
        if self.learnt is None or self.learnt.all() or not self.learnt.any():
            return self.scores
        entries = self.scores[self.learnt], self.learnt.nonzero()
        return sparse.csr_array(entries, shape=self.scores.shape)

    def once_each(self, wanted: Bools) -> Self:
        """Keep the first test of each of the `wanted` rows, still in the order of the splits."""
        first = np.sort(np.unique(self.rows, return_index=True)[1])
        kept = first[wanted[self.rows[first]]]
        learnt = None if self.learnt is None else self.learnt[kept]
        return type(self)(self.rows[kept], self.scores[kept], self.splits[kept], learnt)


def score_frozen(model: Any, response: Response, X: Data, params: dict[str, Any]) -> OutOfFold:
    """Score all the rows, as a single split, with a model that was fitted elsewhere."""
    if params:
        raise TypeError(f"a frozen estimator is not fitted, so it has no use for {[*params]}")
    response.check(model)
    scores = response(model, X)
    count = len(scores)
    return OutOfFold(np.arange(count), scores, splits=np.zeros(count, np.intp), learnt=None)


@dataclass(frozen=True)
class CrossFitter:
    """Fits a copy of an estimator to each split, and one to all the rows."""

    estimator: Any
    response: Response
    X: Data
    y: Array  # The user's own classes, or a matrix of 0 and 1.
    params: dict[str, Any]

    def run(self, splits: Splits, n_jobs: int | None) -> tuple[Any, OutOfFold]:
        """Return the model of all the rows, and the scores of the splits' test rows."""
        if not self.response.multilabel:
            return self._fit_each(splits, n_jobs)
        per_label = replace(self, estimator=OnePerLabel(self.estimator))
        if not _handles_labels(self.estimator):
            return per_label._fit_each(splits, n_jobs)
        try:
            return self._fit_each(splits, n_jobs)
        except ValueError as refusal:
            # A pipeline has the tags of its last step, and no tag tells whether an earlier one
            # takes a matrix: SelectKBest does with chi2, and does not with f_classif.
            try:
                return per_label._fit_each(splits, n_jobs)
            except ValueError:
                raise refusal from None

    def _fit_each(self, splits: Splits, n_jobs: int | None) -> tuple[Any, OutOfFold]:
        jobs = [delayed(self._fit_all_rows)()]
        jobs += [delayed(self._score_split)(train, test) for train, test in splits]
        model, *scores = Parallel(n_jobs=n_jobs)(jobs)
        learnt = None
        if self.response.multilabel:
            has_positives = np.array([self.y[train].any(axis=0) for train, _ in splits])
            learnt = has_positives[splits.folds]
        return model, OutOfFold(splits.rows, splits.join(scores), splits.folds, learnt)

    def _fit_all_rows(self) -> Any:
        model = clone(self.estimator).fit(self.X, self.y, **self.params)
        self.response.check(model)
        return model

    def _score_split(self, train: Ints, test: Ints) -> Floats:
        try:
            model = self._fit_rows(train, self.y[train])
        except ValueError:
            # Some models, XGBoost among them, refuse a fold that lacks a class. Renumbering the
            # classes would mislead any parameter that names one, and borrowing a row would leak
            # it. So a copy of a training row stands in for each.
            lacking = _lacking_targets(self.y, train)
            if not len(lacking):
                raise
            targets = np.concatenate([self.y[train], lacking])
            train = np.concatenate([train, np.resize(train, len(lacking))])
            model = self._fit_rows(train, targets)
        self.response.check(model)
        return self.response(model, self._features(test, train))

    def _fit_rows(self, train: Ints, targets: Array) -> Any:
        features = self._features(train, train)
        params = dict(self.params)
        for name, value in self.params.items():
            if _has_rows(value, len(self.y)):
                params[name] = _safe_indexing(value, train)
        return clone(self.estimator).fit(features, targets, **params)

    def _features(self, rows: Ints, train: Ints) -> Data:
        part = _safe_indexing(self.X, rows)
        if get_tags(self.estimator).input_tags.pairwise:  # A kernel's columns are rows too.
            return _safe_indexing(part, train, axis=1)
        return part


def _handles_labels(estimator: Any) -> bool:
    """Tell whether the estimator's tags claim that it fits a matrix of labels."""
    tags = get_tags(estimator)
    return bool(tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", 0))


def _lacking_targets(y: Array, train: Ints) -> Array:
    """Return the fewest extra targets that supply every class, or both values of each label."""
    if y.ndim == 1:
        return np.setdiff1d(y, y[train])
    one_sided = (np.ptp(y[train], axis=0) == 0) & (np.ptp(y, axis=0) > 0)
    if not one_sided.any():
        return y[:0]
    first = y[train[:1]]
    return np.where(one_sided, 1 - first, first)


def _has_rows(value: object, rows: int) -> bool:
    array_like = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return array_like and row_count(value) == rows
