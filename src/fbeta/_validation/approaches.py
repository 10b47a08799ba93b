"""The approaches that `evaluate` sets side by side."""

from dataclasses import replace
from typing import Any

from fbeta._base.types import Data, Ints
from fbeta._input.task import LabelledTask
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tuning import best_rule, default_rule
from fbeta._validation.cross_prediction import cross_decide, cross_tune, decided, for_tuning

# From the simplest to use to the most demanding.
DESCRIPTIONS = {
    "default": "the default cut",
    "plugin": "the plug-in threshold",
    "empirical": "the empirical threshold",
    "shared": "one threshold for all labels",
    "decide": "decide on the raw probabilities",
    "decide_calibrated": "decide on calibrated probabilities",
}
_TUNE_KEYWORDS: dict[str, dict[str, Any]] = {
    "plugin": {"method": "plugin"},
    "empirical": {"method": "empirical"},
    "shared": {"average": "binary", "axis": 0},
}


def held_out_predictions(task: LabelledTask, folds: Ints) -> dict[str, Data]:
    """The prediction of each approach that applies. None has seen a row's own label."""
    found = {"default": default_rule(for_tuning(task)).predict(task.values.array)}
    for approach in _TUNE_KEYWORDS:
        if approach != "shared" or task.per_label:
            found[approach] = cross_tune(_task_of(approach, task), folds)
    found["decide"] = decided(task)
    found["decide_calibrated"] = cross_decide(task, folds)
    return found


def final_rule(approach: str, task: LabelledTask) -> Rule | None:
    """The approach fitted to all the rows; None for `decide`, which has no rule."""
    if approach == "default":
        return default_rule(for_tuning(task))
    if approach in _TUNE_KEYWORDS:
        return best_rule(for_tuning(_task_of(approach, task)))
    return None


def tune_keywords(approach: str, logits: bool) -> dict[str, Any] | None:
    """What a user adds to `tune`'s arguments for this approach, if it is a tuned one."""
    if approach not in _TUNE_KEYWORDS:
        return None
    scale = {"logits": True} if logits else {}
    return _TUNE_KEYWORDS[approach] | scale


def _task_of(approach: str, task: LabelledTask) -> LabelledTask:
    if approach == "shared":  # The sets are still the columns, but no longer labels.
        return replace(task, method="empirical", average="binary")
    return replace(task, method=approach)
