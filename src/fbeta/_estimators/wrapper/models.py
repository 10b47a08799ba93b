"""Fitting any classifier, and reading its scores in one layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metaestimators import available_if

from fbeta._base.types import Array, Data, Floats, Ints

Method = TypeVar("Method")

# The raw score of what a model has never seen, or has always seen: odds of about 1e9.
_CERTAIN = 20.0


def inner_has(name: str) -> Callable[[Method], Method]:
    """Offer a wrapper's method only if the estimator within has it."""

    def check(wrapper: Any) -> bool:
        return hasattr(getattr(wrapper, "estimator_", wrapper.estimator), name)

    return cast(Callable[[Method], Method], available_if(check))


class OnePerLabel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A copy of a binary classifier for each column of a 0/1 matrix.

    Unlike `OneVsRestClassifier`, it passes on fit parameters without metadata routing.

    Attributes
    ----------
    estimators_ : list
        Each label's model, or the bool that it always is in the training rows.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Data, y: Array, **params: Any) -> Self:
        """Fit each label that has both values."""
        self.classes_ = np.arange(y.shape[1])
        self.estimators_ = [
            clone(self.estimator).fit(X, label, **params) if np.ptp(label) else bool(label[0])
            for label in y.T
        ]
        return self

    def predict(self, X: Data) -> Array:
        """The models' own predictions, a column a label."""
        return self._columns(X, lambda model: model.predict(X), (0, 1))

    @inner_has("predict_proba")
    def predict_proba(self, X: Data) -> Floats:
        """Each label's probability."""
        return self._columns(X, lambda model: model.predict_proba(X)[:, 1], (0.0, 1.0))

    @inner_has("decision_function")
    def decision_function(self, X: Data) -> Floats:
        """Each label's raw score."""
        return self._columns(X, lambda model: model.decision_function(X), (-_CERTAIN, _CERTAIN))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _columns(self, X: Data, answer: Any, constants: tuple[float, float]) -> Array:
        return np.column_stack(
            [
                np.full(row_count(X), constants[model]) if type(model) is bool else answer(model)
                for model in self.estimators_
            ]
        )


@dataclass(frozen=True)
class Reader:
    """Reads a model's scores: a vector for one positive class, else a column a class or label."""

    classes: Array
    positive: int | None  # Its position among two classes.
    multilabel: bool
    logits: bool

    def __call__(self, model: Any, X: Data) -> Floats:
        """The scores of `model`, which may have been fitted to only some of the classes."""
        raw = model.decision_function(X) if self.logits else model.predict_proba(X)
        if self.multilabel:
            return self._labels(model, raw)
        raw = np.asarray(raw)
        if raw.ndim == 1 and self.positive is not None:
            return raw if model.classes_[1] == self.classes[self.positive] else -raw
        raw = np.column_stack([-raw / 2, raw / 2]) if raw.ndim == 1 else raw
        if raw.shape[1] != len(model.classes_):
            raise ValueError(
                f"{type(model).__name__} gives {raw.shape[1]} scores for "
                f"{len(model.classes_)} classes; it must give one a class"
            )
        scores = np.zeros((len(raw), len(self.classes)), np.result_type(raw, np.float32))
        if self.logits:
            scores += raw.min(axis=1, keepdims=True) - _CERTAIN
        scores[:, np.searchsorted(self.classes, model.classes_)] = raw
        return scores if self.positive is None else scores[:, self.positive]

    def _labels(self, model: Any, raw: Any) -> Floats:
        if not isinstance(raw, list):
            return np.asarray(raw.toarray() if sparse.issparse(raw) else raw)
        # Trees give an array a label, with a single column where the label was constant.
        pairs = zip(raw, model.classes_, strict=True)
        return np.column_stack(
            [proba[:, np.asarray(seen) > 0].sum(axis=1) for proba, seen in pairs]
        )


def handles_labels(estimator: Any) -> bool:
    """Whether the estimator claims to fit a matrix of labels."""
    tags = get_tags(estimator)
    return bool(tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", 0))


def check_scores_classes(model: Any, reader: Reader) -> None:
    """Refuse raw scores for pairs of classes. With three classes their number does not tell."""
    if not reader.logits:
        return
    for part in _scoring_parts(model, seen=set()):
        one_against_one = getattr(part, "decision_function_shape", None) == "ovo"
        if one_against_one and len(getattr(part, "classes_", ())) > 2:
            raise ValueError(
                "the estimator must score each class, not each pair: "
                "set decision_function_shape='ovr', and leave 'ovo' out of any search"
            )


def _scoring_parts(model: Any, seen: set[int]) -> Iterator[Any]:
    """A model, and at any depth the models within it whose raw scores it may pass on."""
    if id(model) in seen:
        return
    seen.add(id(model))
    yield model
    if hasattr(model, "steps") and isinstance(model.steps, list):
        parts = [model.steps[-1][1]]
    elif hasattr(model, "final_estimator_"):  # To a stack, its other models' scores are features.
        parts = [model.final_estimator_]
    else:
        parts = _held_models(model)
    for part in parts:
        yield from _scoring_parts(part, seen)


def _held_models(model: Any) -> list[Any]:
    """The estimators among a model's attributes: wrappers agree on no name for them."""
    held: list[Any] = []
    for value in getattr(model, "__dict__", {}).values():
        if isinstance(value, list | tuple):
            held.extend(value)
        else:
            held.append(value)
    return [value for value in held if isinstance(value, BaseEstimator)]


def fit_and_score(
    estimator: Any,
    reader: Reader,
    X: Data,
    y: Array,
    params: dict[str, Any],
    split: tuple[Ints, Ints] | None,
) -> Any:
    """The scores of a split's test rows; without a split, the model fitted to all rows."""

    def fit(features: Data, target: Array, own_params: dict[str, Any]) -> Any:
        return clone(estimator).fit(features, target, **own_params)

    if split is None:
        model = fit(X, y, params)
        check_scores_classes(model, reader)
        return model

    def features(rows: Ints, train: Ints) -> Data:
        part = _safe_indexing(X, rows)
        if get_tags(estimator).input_tags.pairwise:
            return _safe_indexing(part, train, axis=1)
        return part

    train, test = split
    try:
        model = fit(features(train, train), y[train], _of_rows(params, train, len(y)))
    except ValueError:
        # Some models, XGBoost among them, refuse a fold that lacks a class. Renumbering the
        # classes would mislead any parameter that names one, and borrowing a row would leak it.
        # So a copy of a training row stands in for each.
        lacking = _lacking_targets(y, train)
        if not len(lacking):
            raise
        target = np.concatenate([y[train], lacking])
        train = np.concatenate([train, np.resize(train, len(lacking))])
        model = fit(features(train, train), target, _of_rows(params, train, len(y)))
    check_scores_classes(model, reader)
    return reader(model, features(test, train))


def _lacking_targets(y: Array, train: Ints) -> Array:
    """The fewest targets that give the training rows every class, or both values of each label."""
    if y.ndim == 1:
        return np.setdiff1d(y, y[train])
    one_sided = (np.ptp(y[train], axis=0) == 0) & (np.ptp(y, axis=0) > 0)
    if not one_sided.any():
        return y[:0]
    first = y[train[:1]]
    return np.where(one_sided, 1 - first, first)


def _of_rows(params: dict[str, Any], rows: Ints, count: int) -> dict[str, Any]:
    """The parameters, with those that have a value for each of `count` rows cut to `rows`."""
    return {
        name: _safe_indexing(value, rows) if _has_rows(value, count) else value
        for name, value in params.items()
    }


def row_count(X: Data) -> int:
    """The number of examples."""
    return (
        int(X.shape[0])
        if hasattr(X, "shape")
        else len(X if hasattr(X, "__len__") else np.asarray(X))
    )


def _has_rows(value: object, rows: int) -> bool:
    array_like = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return array_like and row_count(value) == rows
