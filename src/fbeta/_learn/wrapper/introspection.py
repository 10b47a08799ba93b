"""What can be found out about any estimator, and about whatever it takes for `X`."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from fbeta._core.types import Data

Method = TypeVar("Method")


def row_count(X: Data) -> int:
    """The number of examples."""
    if hasattr(X, "shape"):
        if not isinstance(X.shape[0], Integral):
            raise TypeError("X is lazy, so its rows cannot be split into folds; compute it first")
        return int(X.shape[0])
    if hasattr(X, "__len__"):
        return len(X)
    return len(np.asarray(X))


def inner_has(name: str) -> Callable[[Method], Method]:
    """Offer a wrapper's method only if the estimator within has it."""

    def check(wrapper: Any) -> bool:
        return hasattr(getattr(wrapper, "estimator_", wrapper.estimator), name)

    return cast(Callable[[Method], Method], available_if(check))


def handles_labels(estimator: Any) -> bool:
    """Whether the estimator claims to fit a matrix of labels."""
    tags = get_tags(estimator)
    return bool(tags.target_tags.multi_output or getattr(tags.classifier_tags, "multi_label", 0))


def scores_pairs(model: Any) -> bool:
    """Whether its raw scores are for pairs of classes. With three, their number does not tell."""
    return any(
        getattr(part, "decision_function_shape", None) == "ovo"
        and len(getattr(part, "classes_", ())) > 2
        for part in _scoring_parts(model, seen=set())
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
