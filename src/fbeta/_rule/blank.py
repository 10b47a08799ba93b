"""What every rule for a task has, whichever method finds it."""

import math
from dataclasses import replace

from fbeta._data.score_scale import range_of_task
from fbeta._data.task import LabelledTask
from fbeta._rule.layout import SetLayout
from fbeta._rule.rule import Rule
from fbeta._rule.steps import Steps


def untuned_rule(task: LabelledTask) -> Rule:
    """A rule with the task's measure, labels, columns and limits, but no way yet to predict."""
    classes = task.classes
    columns = task.values.columns
    if classes is None:
        labels = tuple(task.truth.positives()[1])
    else:  # The rule follows the user's columns, so that a frame and its array get the same answer.
        labels = tuple(classes.labels[classes.as_given].tolist())
        columns = columns and tuple(columns[at] for at in classes.as_given)
    rule = Rule(
        threshold=None,
        tuning_score=math.nan,
        precision=math.nan,
        recall=math.nan,
        beta=task.objective.beta,
        metric=task.objective.metric,
        labels=labels,
        columns=columns,
        class_axis=classes and classes.given_axis,
        logits=task.logits,
        _score_range=range_of_task(task),
    )
    return with_limits(rule, task)


def with_limits(rule: Rule, task: LabelledTask) -> Rule:
    """The rule with the task's limits, if it has any."""
    if not task.item_limits.given:
        return rule
    least, most = task.item_limits
    return replace(rule, min_items=least, max_items=most, _steps=Steps(SetLayout.of(task)))
