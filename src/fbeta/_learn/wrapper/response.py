"""Any classifier's scores, in one layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fbeta._core.types import Array, Data, Floats
from fbeta._learn.feature_matrix import densified
from fbeta._learn.wrapper.introspection import scores_pairs

# The raw score of what a model has never seen, or has always seen: odds of about 1e9.
CERTAIN = 20.0


@dataclass(frozen=True, kw_only=True)
class Response:
    """Gets a model's scores: a vector for one positive class, else a column a class or label."""

    classes: Array
    logits: bool  # Whether they come from `decision_function`, and not `predict_proba`.
    positive: int | None = None  # Its position among two classes.
    multilabel: bool = False

    def __call__(self, model: Any, X: Data) -> Floats:
        """The scores of `model`, which may have been fitted to only some of the classes."""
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
        if self.logits and scores_pairs(model):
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
            scores += raw.min(axis=1, keepdims=True) - CERTAIN
        scores[:, np.searchsorted(self.classes, model.classes_)] = raw
        return scores


def _label_scores(model: Any, raw: Any) -> Floats:
    if not isinstance(raw, list):
        return np.asarray(densified(raw))
    # Trees give an array a label, with a single column where the label was constant.
    pairs = zip(raw, model.classes_, strict=True)
    return np.column_stack([proba[:, np.asarray(seen) > 0].sum(axis=1) for proba, seen in pairs])
