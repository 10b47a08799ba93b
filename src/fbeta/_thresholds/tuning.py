"""From a task to its rule."""

from typing import Any

import numpy as np

from fbeta._arrays.names import Names
from fbeta._base.types import Floats
from fbeta._input.labels import Labels
from fbeta._input.score_range import ScoreRange, range_of
from fbeta._input.task import LabelledTask
from fbeta._objectives.constraints import Floors
from fbeta._objectives.objective import Objective
from fbeta._thresholds.empirical import Thresholds, empirical_thresholds
from fbeta._thresholds.exclusive import argmax_rule, tune_classes
from fbeta._thresholds.fixed import assess_thresholds
from fbeta._thresholds.plugin import plugin_thresholds
from fbeta._thresholds.rule import Rule


def best_rule(task: LabelledTask) -> Rule:
    """The rule that the task's method finds."""
    if task.classes is not None:
        return tune_classes(task, task.classes)
    thresholds, labels = empirical_thresholds(task)
    if task.method != "empirical":
        thresholds = plugin_thresholds(task, thresholds)
    return _as_rule(task, thresholds, labels)


def default_rule(task: LabelledTask) -> Rule:
    """The rule that needs no tuning: even odds, or the likeliest class."""
    if task.classes is not None:
        return argmax_rule(task, task.classes)
    even_odds = 0.0 if task.logits else 0.5
    thresholds = np.full(task.sets.count if task.per_label else 1, even_odds)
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

    def shaped(values: Floats) -> float | Floats:
        return values if per_label else float(values[0])

    return Rule(
        threshold=shaped(found.values),
        tuning_score=found.score,
        precision=shaped(found.precision),
        recall=shaped(found.recall),
        max_loss=max_loss,
        beta=objective.beta,
        metric=objective.metric,
        labels=tuple(labels),
        columns=columns,
        certificate=_certificate(floors) if np.isfinite(found.values).any() else None,
        _score_range=score_range,
    )


def _as_rule(task: LabelledTask, found: Thresholds, labels: Labels) -> Rule:
    return threshold_rule(
        found,
        per_label=task.per_label,
        objective=task.objective,
        labels=labels,
        columns=task.values.columns,
        score_range=range_of(task.values, logits=task.logits),
        floors=task.floors,
    )


def _certificate(floors: Floors) -> dict[str, Any] | None:
    if floors.confidence is None:
        return None
    given = {name: np.asarray(floor).tolist() for name, floor in floors.given.items()}
    return {"confidence": floors.confidence, **given}
