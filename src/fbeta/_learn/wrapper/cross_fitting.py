"""Fitting a copy of any classifier to each split, and one to all rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from fbeta._core.types import Array, Data, Floats, Ints
from fbeta._data.folds import TrainTest
from fbeta._learn.response import OnePerLabel, Response, row_count


@dataclass(frozen=True)
class CrossFitter:
    """An unfitted estimator, and all that its ``fit`` takes."""

    estimator: Any
    response: Response
    X: Data
    y: Array
    params: dict[str, Any]

    def run(self, splits: list[TrainTest], n_jobs: int | None) -> tuple[Any, list[Floats]]:
        """The model of all rows, and the scores of each split's test rows."""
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

    def _fit_each(self, splits: list[TrainTest], n_jobs: int | None) -> tuple[Any, list[Floats]]:
        jobs = [delayed(self._fit_all_rows)()]
        jobs += [delayed(self._score_split)(split) for split in splits]
        model, *scores = Parallel(n_jobs=n_jobs)(jobs)
        return model, scores

    def _fit_all_rows(self) -> Any:
        model = clone(self.estimator).fit(self.X, self.y, **self.params)
        self.response.check(model)
        return model

    def _score_split(self, split: TrainTest) -> Floats:
        train = split.train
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
        return self.response(model, self._features(split.test, train))

    def _fit_rows(self, train: Ints, targets: Array) -> Any:
        features = self._features(train, train)
        params = dict(self.params)
        for name, value in self.params.items():
            if _has_rows(value, len(self.y)):
                params[name] = _safe_indexing(value, train)
        return clone(self.estimator).fit(features, targets, **params)

    def _features(self, rows: Ints, train: Ints) -> Data:
        part = _safe_indexing(self.X, rows)
        if get_tags(self.estimator).input_tags.pairwise:  # A kernel has a column a training row.
            return _safe_indexing(part, train, axis=1)
        return part


def _handles_labels(estimator: Any) -> bool:
    """Tell whether the estimator's tags claim that it fits a matrix of labels."""
    tags = get_tags(estimator)
    return bool(tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", 0))


def _lacking_targets(y: Array, train: Ints) -> Array:
    """The fewest targets that give the training rows every class, or both values of each label."""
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
