"""The approaches that `evaluate` sets side by side."""

from dataclasses import replace
from typing import Any

from fbeta._base.types import Data
from fbeta._input.task import LabelledTask
from fbeta._objectives.overlap import Overlap
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.tuning import best_rule, default_rule
from fbeta._validation.cross_prediction import cross_decide, cross_tune, decided, for_tuning
from fbeta._validation.splits import Splits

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


def applicable(task: LabelledTask) -> list[str]:
    """The approaches that can aim at the task's measure, and keep to its floors."""
    kept = set(DESCRIPTIONS)
    if not isinstance(task.objective, Overlap):  # The others rest on expected scores.
        kept &= {"default", "empirical", "shared"}
    if task.floors.given:
        kept &= {"plugin", "empirical"}
    if task.floors.confidence is not None:
        kept &= {"empirical"}
    if not task.per_label:
        kept -= {"shared"}
    return [approach for approach in DESCRIPTIONS if approach in kept]


def cross_predict(approach: str, task: LabelledTask, splits: Splits) -> Data:
    """The approach's prediction for the tested rows. It has not seen a row's own label."""
    if approach == "default":
        return default_rule(for_tuning(task)).predict(splits.tested(task).values.array)
    if approach == "decide":
        return decided(splits.tested(task))
    if approach == "decide_calibrated":
        return cross_decide(task, splits)
    # A split with too few rows to meet the floors selects nothing, and so lowers the score.
    lenient = replace(task, floors=task.floors._replace(skips_infeasible=True))
    return cross_tune(_task_of(approach, lenient if task.floors.given else task), splits)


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
