"""An approach of `evaluate`, fitted to all the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fbeta._assess.approaches import TUNE_KEYWORDS
from fbeta._core.arrays import dimensions
from fbeta._core.class_scores import ClassScores
from fbeta._core.columns import as_vector
from fbeta._core.measure import Measure
from fbeta._core.truth import parse_labelled
from fbeta._core.types import Data
from fbeta._thresholds.exclusive import tune_classes
from fbeta._thresholds.fixed import with_thresholds
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tune import tune


def final_rule(
    approach: str,
    y_true: Data,
    scores: Data,
    measure: Mapping[str, Any],
    problem: Mapping[str, Any],
    *,
    logits: bool,
) -> Rule | None:
    """The rule, in the user's own labels and columns; None for `decide`."""
    if approach not in ("default", *TUNE_KEYWORDS):
        return None
    keywords = {**problem, **TUNE_KEYWORDS.get(approach, {})}
    rule = tune(y_true, scores, **measure, **keywords, logits=logits)
    if approach != "default":
        return rule
    class_axis, classes, ignored = map(keywords.pop, ("class_axis", "classes", "ignore_class"))
    if rule.threshold is None:
        del keywords["average"], keywords["pos_label"]
        return tune_classes(
            as_vector(y_true, "y_true") if dimensions(scores) == 2 else y_true,
            ClassScores.parse(scores, "scores", 1 if class_axis is None else class_axis, classes),
            Measure.parse(**measure),
            method="argmax",
            logits=logits,
            ignore_class=ignored,
            threads=1,
            **keywords,
        )
    data = parse_labelled(y_true, scores, "scores", **keywords)
    cut = np.full(np.size(rule.threshold), 0.0 if logits else 0.5)
    return with_thresholds(rule, cut, data, Measure.parse(**measure))
