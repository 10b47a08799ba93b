"""Reading any classifier's scores in one layout, even if it takes a single label at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from fbeta._core.types import Array, Data, Floats
from fbeta._learn.feature_matrix import densified

# This raw score, for odds of about 1e9, stands in for a class that a model never or always saw.
_CERTAIN = 20.0

_Method = TypeVar("_Method")


@dataclass(frozen=True, kw_only=True)
class Response:
    """Reads a model's scores: a vector for a positive class, else a column per class or label."""

    classes: Array
    logits: bool  # Whether they come from `decision_function`, and not `predict_proba`.
    positive: int | None = None  # The position of the positive one of two classes.
    multilabel: bool = False

    def __call__(self, model: Any, X: Data) -> Floats:
        """Score `X` with a model that may have been fitted to only some of the classes."""
        raw = model.decision_function(X) if self.logits else model.predict_proba(X)
        if self.multilabel:
            return _label_scores(model, raw)
        raw = np.asarray(raw)
        if self.positive is None:
            return self._class_scores(model, raw)
        if raw.ndim > 1:
            return self._class_scores(model, raw)[:, self.positive]
        if model.classes_[1] == self.classes[self.positive]:
            return raw
        return -raw

    def check(self, model: Any) -> None:
        """Refuse a fitted model whose scores would be misread."""
        if self.logits and _scores_pairs(model):
            raise ValueError(
                "the estimator must score each class, not each pair: "
                "set decision_function_shape='ovr', and leave 'ovo' out of any search"
            )

    def _class_scores(self, model: Any, raw: Floats) -> Floats:
        if raw.ndim == 1:  # The log-odds of two classes, shared between them.
            raw = np.column_stack([-raw / 2, raw / 2])
        if raw.shape[1] != len(model.classes_):
            raise ValueError(
                f"{type(model).__name__} gives {raw.shape[1]} scores for "
                f"{len(model.classes_)} classes; it must give one a class"
            )
        scores = np.zeros((len(raw), len(self.classes)), np.result_type(raw, np.float32))
        if self.logits:
            scores += raw.min(axis=1, keepdims=True) - _CERTAIN
        scores[:, np.searchsorted(self.classes, model.classes_)] = raw
        return scores


def _label_scores(model: Any, raw: Any) -> Floats:
    if not isinstance(raw, list):
        return np.asarray(densified(raw))
    # Trees give an array for each label, with a single column where the label was constant.
    pairs = zip(raw, model.classes_, strict=True)
    return np.column_stack([proba[:, np.asarray(seen) > 0].sum(axis=1) for proba, seen in pairs])


def _scores_pairs(model: Any) -> bool:
    """Tell whether the raw scores are one-against-one. With three classes, the shape cannot."""
    return any(
        getattr(part, "decision_function_shape", None) == "ovo"
        and len(getattr(part, "classes_", ())) > 2
        for part in _scoring_parts(model, seen=set())
    )


def _scoring_parts(model: Any, seen: set[int]) -> Iterator[Any]:
    """Yield a model and, at any depth, the models within it whose raw scores it may pass on."""
    if id(model) in seen:
        return
    seen.add(id(model))
    yield model
    if hasattr(model, "steps") and isinstance(model.steps, list):
        parts = [model.steps[-1][1]]
    elif hasattr(model, "final_estimator_"):  # A stack's other models only supply features.
        parts = [model.final_estimator_]
    else:
        parts = _held_models(model)
    for part in parts:
        yield from _scoring_parts(part, seen)


def _held_models(model: Any) -> list[Any]:
    """Find the estimators among a model's attributes, for which wrappers have no common name."""
    held: list[Any] = []
    for value in getattr(model, "__dict__", {}).values():
        if isinstance(value, list | tuple):
            held.extend(value)
        else:
            held.append(value)
    return [value for value in held if isinstance(value, BaseEstimator)]


def inner_has(name: str) -> Callable[[_Method], _Method]:
    """Offer a wrapper's method only if the estimator within it has one of that name."""

    def check(wrapper: Any) -> bool:
        return hasattr(getattr(wrapper, "estimator_", wrapper.estimator), name)

    return cast(Callable[[_Method], _Method], available_if(check))


def row_count(X: Data) -> int:
    if hasattr(X, "shape"):
        if not isinstance(X.shape[0], Integral):
            raise TypeError("X is lazy, so its rows cannot be split into folds; compute it first")
        return int(X.shape[0])
    if hasattr(X, "__len__"):
        return len(X)
    return len(np.asarray(X))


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
        self.classes_ = np.arange(y.shape[1])
        self.estimators_ = [self._fit_label(X, label, params) for label in y.T]
        return self

    def predict(self, X: Data) -> Array:
        return self._columns(X, lambda model: model.predict(X), (0, 1))

    @inner_has("predict_proba")
    def predict_proba(self, X: Data) -> Floats:
        return self._columns(X, lambda model: model.predict_proba(X)[:, 1], (0.0, 1.0))

    @inner_has("decision_function")
    def decision_function(self, X: Data) -> Floats:
        return self._columns(X, lambda model: model.decision_function(X), (-_CERTAIN, _CERTAIN))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _fit_label(self, X: Data, label: Array, params: dict[str, Any]) -> Any:
        if np.ptp(label) == 0:
            return bool(label[0])
        return clone(self.estimator).fit(X, label, **params)

    def _columns(
        self, X: Data, answer: Callable[[Any], Array], never_and_always: tuple[float, float]
    ) -> Array:
        columns = []
        for model in self.estimators_:
            if isinstance(model, bool):
                columns.append(np.full(row_count(X), never_and_always[model]))
            else:
                columns.append(answer(model))
        return np.column_stack(columns)
