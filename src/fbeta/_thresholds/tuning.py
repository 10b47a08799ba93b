"""From a task to its rule."""

from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._arrays.names import Names
from fbeta._base.messages import argument
from fbeta._base.types import Floats
from fbeta._calibration.fit import CurveFit
from fbeta._input.floors import confidence_name
from fbeta._input.labels import Labels
from fbeta._input.score_range import ScoreRange, range_of
from fbeta._input.task import LabelledTask
from fbeta._objectives.constraints import NO_FLOORS, Floors
from fbeta._objectives.objective import Objective
from fbeta._thresholds.by_set import deciding_rule, tune_by_set
from fbeta._thresholds.by_sorting import best_sorted_threshold, needs_sorting
from fbeta._thresholds.empirical import Thresholds, empirical_thresholds
from fbeta._thresholds.exclusive import argmax_rule, tune_classes
from fbeta._thresholds.fixed import assess_thresholds
from fbeta._thresholds.plugin import borrows, plugin_thresholds
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.rules.blank import untuned_rule, with_limits
from fbeta._thresholds.rules.figures import with_figures
from fbeta._thresholds.rules.layout import SetLayout
from fbeta._thresholds.stacked import stacked_cuts


def best_rule(task: LabelledTask, curves: CurveFit | None = None) -> Rule:
    """The rule that the task's method finds. It may use the `curves` of the task's labels."""
    if task.method == "expected":
        return tune_by_set(task)
    if task.classes is not None:
        return tune_classes(task, task.classes)
    is_limited = task.item_limits.given
    if is_limited:
        _check_limits(task)
    if task.method == "stacked":
        return _stacked_rule(task, curves)
    # Only the sorted search knows the limits, and so whether the floors can be met within them.
    unlimited = replace(task, floors=NO_FLOORS) if is_limited else task
    found, labels = empirical_thresholds(unlimited, borrows=borrows(task))
    if needs_sorting(task) and not task.per_label:
        found = found._replace(values=best_sorted_threshold(task))
    if task.method != "empirical":
        found = plugin_thresholds(task, found, curves)
    return _as_rule(task, found, labels)


def default_rule(task: LabelledTask) -> Rule:
    """The rule that needs no tuning: even odds, or the likeliest class."""
    if task.classes is not None:
        return argmax_rule(task, task.classes)
    return fixed_rule(task, 0.0 if task.logits else 0.5)


def fixed_rule(task: LabelledTask, threshold: float) -> Rule:
    """The rule with this threshold for every label."""
    thresholds = np.full(task.sets.count if task.per_label else 1, threshold)
    _, labels = task.truth.positives()
    return _as_rule(task, assess_thresholds(task, thresholds), labels)


def threshold_rule(
    found: Thresholds,
    *,
    per_label: bool,
    objective: Objective,
    labels: Labels,
    columns: Names | None,
    score_range: ScoreRange | None,
    floors: Floors,
    max_loss: float = 0.0,
) -> Rule:
    """The rule with these thresholds."""
    return Rule(
        threshold=_shaped(found.values, per_label),
        tuning_score=found.score,
        precision=_shaped(found.precision, per_label),
        recall=_shaped(found.recall, per_label),
        max_loss=max_loss,
        beta=objective.beta,
        metric=objective.metric,
        labels=tuple(labels),
        columns=columns,
        certificate=_certificate(floors) if np.isfinite(found.values).any() else None,
        _score_range=score_range,
    )


def _as_rule(task: LabelledTask, found: Thresholds, labels: Labels) -> Rule:
    rule = threshold_rule(
        found,
        per_label=task.per_label,
        objective=task.objective,
        labels=labels,
        columns=task.values.columns,
        score_range=range_of(task.values, logits=task.logits),
        floors=task.floors,
    )
    return rule if _has_plain_figures(task) else with_figures(with_limits(rule, task), task)


def _has_plain_figures(task: LabelledTask) -> bool:
    """Whether the figures that come with `Thresholds` are the rule's."""
    has_plain_mean = task.average != "weighted" and not task.objective.leaves_sets_out
    return has_plain_mean and not task.item_limits.given


def _shaped(values: Floats, per_label: bool) -> float | Floats:
    return values if per_label else float(values[0])


def _stacked_rule(task: LabelledTask, curves: CurveFit | None) -> Rule:
    if task.average == "binary":
        raise ValueError(
            f"{argument('method', 'stacked')} needs a matrix with a column a label, and "
            f"{argument('average')} to say how they are averaged"
        )
    calibration, found = stacked_cuts(task, curves)
    if found is None:
        return deciding_rule(task, calibration)
    rule = untuned_rule(task)
    cuts = _shaped(found.values, task.per_label)
    rule = replace(rule, _steps=rule._steps._replace(calibration=calibration, cuts=cuts))
    if not _has_plain_figures(task):
        return with_figures(rule, task)
    return replace(
        rule,
        tuning_score=found.score,
        precision=_shaped(found.precision, task.per_label),
        recall=_shaped(found.recall, task.per_label),
    )


def _check_limits(task: LabelledTask) -> None:
    SetLayout.of(task)  # It refuses a task with nothing to limit.
    can_keep_floors = task.method == "empirical" and not task.per_label
    if task.floors.given and not (can_keep_floors and task.floors.confidence is None):
        raise ValueError(
            f"{argument('min_items')} and {argument('max_items')} could break the floors; together "
            f"they need one threshold for all labels, {argument('method', 'empirical')} and no "
            f"{confidence_name()}"
        )


def _certificate(floors: Floors) -> dict[str, Any] | None:
    if floors.confidence is None:
        return None
    given = {name: np.asarray(floor).tolist() for name, floor in floors.given.items()}
    return {"confidence": floors.confidence, **given}
