"""``method="expected"``: from a study of labelled cases to a `Rule`."""

from dataclasses import replace

import numpy as np

from fbeta._calibrate.calibration import Calibration
from fbeta._data.score_scale import check_direction
from fbeta._data.task import LabelledTask
from fbeta._rule.blank import untuned_rule
from fbeta._rule.figures import with_figures
from fbeta._rule.layout import SetLayout
from fbeta._rule.rule import Rule
from fbeta._rule.set_rule import SetRule
from fbeta._rule.steps import Steps
from fbeta._tune.study import Study
from fbeta._tune.trials import shift_axis

_ROUNDS = 3


def tune_by_set(task: LabelledTask) -> Rule:
    """The rule that cross-validation over the task's cases prefers."""
    study = Study([task])
    check_direction(task)
    return with_figures(rule_for_sets(study.best(), task), task)


def deciding_rule(task: LabelledTask, calibration: Calibration | None) -> Rule:
    """`decide` on each set, after any calibration, as a rule with its figures."""

    def rule_with(zero_division: float) -> Rule:
        rule = rule_for_sets(SetRule.like_decide(task, zero_division), task)
        steps = rule._steps._replace(calibration=calibration)
        return with_figures(replace(rule, _steps=steps), task)

    objective = task.objective
    if objective.ignore_empty:  # An empty set does not count, so staying empty never pays.
        return rule_with(0.0)
    rule = rule_with(objective.empty)
    # A set that is left out is as good as the mean, which each round raises towards its best.
    for _ in range(_ROUNDS if objective.skips_undefined else 0):
        rule = rule_with(float(np.nan_to_num(rule.tuning_score)))
    return rule


def rule_for_sets(set_rule: SetRule, task: LabelledTask) -> Rule:
    """The set rule as a `Rule` for scores like this task's, as yet without figures."""
    rule = untuned_rule(task)
    uncounted: tuple[int, ...] = ()
    if task.classes is not None:
        as_given = task.classes.as_given
        set_rule = set_rule.in_order(as_given)
        uncounted = tuple(np.flatnonzero(~task.classes.counted[as_given]).tolist())
    elif shift_axis(task) != 1:  # Nothing in the rule goes by column.
        rule = replace(rule, columns=None)
    return replace(rule, _steps=Steps(SetLayout.of(task), set_rule=set_rule, uncounted=uncounted))
