"""The approaches that `evaluate` sets side by side."""

from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._assess.cross_prediction import (
    cross_apply,
    cross_decide,
    cross_tune,
    decided,
    decided_on,
    learn_calibration,
)
from fbeta._calibrate.calibration import Calibration
from fbeta._calibrate.curve_fit import fit_curves
from fbeta._core.constraints import ItemLimits
from fbeta._core.measures import Overlap
from fbeta._core.sets import Keyed
from fbeta._core.types import Data
from fbeta._data.folds import Splits, units_of_rows
from fbeta._data.task import LabelledTask
from fbeta._rule.applying import predict_task
from fbeta._rule.rule import Rule
from fbeta._tune.by_set import deciding_rule
from fbeta._tune.study import takes_set_rules
from fbeta._tune.top_k import best_top_k
from fbeta._tune.tuning import best_rule, default_rule, fixed_rule

# From the simplest to use to the most demanding.
DESCRIPTIONS = {
    "default": "the default cut",
    "plugin": "the plug-in threshold",
    "empirical": "the empirical threshold",
    "shared": "one threshold for all labels",
    "top_k": "the same number of items from every set",
    "decide": "decide on the raw probabilities",
    "decide_calibrated": "decide on calibrated probabilities",
    "stacked": "stacked calibration",
    "expected": "a learnt decision for each set",
}
_METHODS = ("plugin", "empirical", "stacked", "expected")


def descriptions_for(has_classes: bool) -> dict[str, str]:
    """With exclusive classes, the default is argmax."""
    return DESCRIPTIONS | {"default": "argmax"} if has_classes else DESCRIPTIONS


def applicable(task: LabelledTask, splits: Splits) -> list[str]:
    """The approaches that suit the task's sets, can aim at its measure, and keep to its floors."""
    is_matrix = task.classes is None and len(task.values.shape) == 2
    has_labels = is_matrix and task.average != "binary" and task.values.shape[1] > 1
    is_by_set = takes_set_rules(task)
    is_ranking = task.classes is None and (is_matrix or isinstance(task.sets, Keyed))
    is_limited = task.item_limits.given
    suits = {
        "shared": task.per_label and task.average == "macro",  # `tune` has no weighted one.
        "top_k": is_by_set and is_ranking,
        "decide": is_by_set or not is_limited,  # It would limit each set, and not each row.
        "decide_calibrated": is_by_set or not is_limited,
        "stacked": has_labels,
        "expected": is_by_set and _has_cases_to_spare(task, splits),
    }
    kept = {approach for approach in DESCRIPTIONS if suits.get(approach, True)}
    if not isinstance(task.objective, Overlap):  # The others rest on expected scores.
        kept &= {"default", "empirical", "shared", "top_k"}
    if task.floors.given:
        kept &= {"plugin", "empirical", "stacked"}
    if task.floors.confidence is not None or (task.floors.given and is_limited):
        kept &= {"empirical"}
    return [approach for approach in DESCRIPTIONS if approach in kept]


def cross_predictions(task: LabelledTask, splits: Splits) -> dict[str, Data]:
    """Each applicable approach's prediction for the tested rows. None saw a row's own label."""
    approaches = applicable(task, splits)
    found = _on_shared_curves(approaches, task, splits) if "stacked" in approaches else {}
    for approach in approaches:
        if approach not in found:
            found[approach] = _cross_predict(approach, task, splits)
    return {approach: found[approach] for approach in approaches}


def _on_shared_curves(approaches: list[str], task: LabelledTask, splits: Splits) -> dict[str, Data]:
    """The predictions that start from a curve for each label. A split fits those only once."""
    sharing = {"stacked", "decide_calibrated", "plugin"} & set(approaches)
    if not task.per_label:  # One threshold comes from one curve.
        sharing.discard("plugin")
    parts: dict[str, list[Data]] = {approach: [] for approach in sharing}
    for train, test in splits.sides():
        known = _lenient(task).take(train)
        new = task.take(test)
        fit = fit_curves(known.pooled(), by_column=True)
        for approach, own in parts.items():
            if approach == "decide_calibrated":
                own.append(
                    Calibration(fit.method, task.logits, None, fit.curves).predict(new.values)
                )
            else:
                own.append(predict_task(best_rule(_task_of(approach, known), fit), new))
    values = task.values.in_memory("cross-validation")
    found = {approach: values.interleave(own, splits.folds) for approach, own in parts.items()}
    if "decide_calibrated" in found:
        found["decide_calibrated"] = decided_on(found["decide_calibrated"], splits.tested(task))
    return found


def _cross_predict(approach: str, task: LabelledTask, splits: Splits) -> Data:
    if approach == "default":
        return predict_task(default_rule(task), splits.tested(task))
    if approach == "decide":
        return decided(splits.tested(task))
    if approach == "decide_calibrated":
        return cross_decide(task, splits)
    if approach == "top_k":
        return cross_apply(task, splits, _top_k_rule)
    return cross_tune(_task_of(approach, _lenient(task)), splits)


def _lenient(task: LabelledTask) -> LabelledTask:
    """A split with too few rows to meet the floors selects nothing, and so lowers the score."""
    if not task.floors.given or task.floors.confidence is not None:
        return task
    return replace(task, floors=task.floors._replace(skips_infeasible=True))


def final_rule(approach: str, task: LabelledTask) -> Rule | None:
    """The approach fitted to all the rows; None for `decide`, if it needs a whole batch."""
    if approach == "default":
        return default_rule(task)
    if approach == "top_k":
        return _top_k_rule(task)
    if approach not in ("decide", "decide_calibrated"):
        return best_rule(_task_of(approach, task))
    if not takes_set_rules(task) or task.objective.skips_undefined:
        return None
    calibration = learn_calibration(task) if approach == "decide_calibrated" else None
    return deciding_rule(task, calibration)


def tune_keywords(approach: str, rule: Rule | None, logits: bool) -> dict[str, Any] | None:
    """What a user adds to `tune`'s arguments for this approach, if it is a tuned one."""
    scale = {"logits": True} if logits else {}
    if rule is not None and rule.lower_is_positive:
        scale["lower_is_positive"] = True
    if approach in _METHODS:
        return {"method": approach} | scale
    if approach == "shared":
        return {"average": "binary", "axis": 0} | scale
    if approach == "top_k" and rule is not None:
        return {"min_items": rule.min_items, "max_items": rule.max_items} | scale
    return None


def _task_of(approach: str, task: LabelledTask) -> LabelledTask:
    if approach == "shared":  # The sets are still the columns, but no longer labels.
        return replace(task, method="empirical", average="binary")
    return replace(task, method=approach)


def _top_k_rule(task: LabelledTask) -> Rule:
    k = best_top_k(task)
    return fixed_rule(replace(task, item_limits=ItemLimits(k, k)), np.inf)


def _has_cases_to_spare(task: LabelledTask, splits: Splits) -> bool:
    """Whether each split trains on enough for a cross-validation of its own."""
    units = units_of_rows(task)
    if units is None:
        units = np.arange(task.values.shape[0])
    return all(np.ptp(units[train]) > 0 for train, _ in splits.sides())
