"""A multi-label classifier made of binary ones."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import get_tags

from fbeta._core.types import Array, Data, Floats
from fbeta._learn.wrapper.introspection import inner_has, row_count
from fbeta._learn.wrapper.response import CERTAIN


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
        self.estimators_ = [self._fit_label(X, label, params) for label in y.T]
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
        return self._columns(X, lambda model: model.decision_function(X), (-CERTAIN, CERTAIN))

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
