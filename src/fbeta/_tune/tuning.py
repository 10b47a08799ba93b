"""From a task to its rule."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._calibrate.curve_fit import CurveFit
from fbeta._core.constraints import Floors
from fbeta._core.measures import Objective, Overlap
from fbeta._core.messages import argument
from fbeta._core.types import Floats
from fbeta._data.arguments import refuse_certificate
from fbeta._data.checks import are_probabilities
from fbeta._data.conversion import Names
from fbeta._data.score_scale import ScoreRange, range_of_task, upright
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Labels
from fbeta._rule.blank import untuned_rule, with_limits
from fbeta._rule.file_layout import FileLayout
from fbeta._rule.layout import SetLayout
from fbeta._rule.rule import Rule
from fbeta._rule.turning import turned_back
from fbeta._tune.by_set import deciding_rule, tune_by_set
from fbeta._tune.empirical import empirical_thresholds
from fbeta._tune.exclusive import argmax_rule, tune_classes
from fbeta._tune.fixed import Thresholds, assess_thresholds
from fbeta._tune.plugin import borrows, plugin_thresholds
from fbeta._tune.stacked import stacked_cuts


def with_default_method(task: LabelledTask) -> LabelledTask:
    """The task with the method that suits it, for a user who has named none."""
    return replace(task, method="expected") if _are_label_maps(task) else task


def users_rule(given: LabelledTask) -> Rule:
    """What `tune` answers: the best rule, for scores that may point either way."""
    probabilities = given.needs_probabilities
    rule = best_rule(upright(given, probabilities=probabilities))
    rule = turned_back(rule, given, probabilities=probabilities)
    # Only this tells `fbeta apply` whether two columns of logits are two labels or two classes.
    scores_a_row = math.prod(given.values.shape[1:])
    return replace(rule, _file_layout=FileLayout(is_matrix=scores_a_row > 1))


def _are_label_maps(task: LabelledTask) -> bool:
    """Whether exclusive classes lie within images, and ``method="expected"`` can take them."""
    if task.classes is None or task.sets.spans_rows or task.sets.shape[0] < 2:
        return False
    if not isinstance(task.objective, Overlap) or task.values.items.size == 0:
        return False
    if task.logits:
        return True
    scores = task.values.dense()
    return not task.lower_is_positive and are_probabilities(scores.min(), scores.max())


def best_rule(task: LabelledTask, curves: CurveFit | None = None) -> Rule:
    """The rule that the task's method finds. It may use the `curves` of the task's labels."""
    if task.method == "expected":
        return tune_by_set(task)
    if task.classes is not None:
        return tune_classes(task, task.classes)
    if task.item_limits.given:
        _check_limits(task)
    if task.floors.confidence is not None:
        _check_certifiable(task)
    if task.method == "stacked":
        return _stacked_rule(task, curves)
    found, labels = empirical_thresholds(task, borrows=borrows(task))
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
    max_loss: float = 0.0,
) -> Rule:
    """The rule with these thresholds."""
    return Rule(
        threshold=_shaped(found.values, per_label),
        **_figures(found, per_label),
        max_loss=max_loss,
        beta=objective.beta,
        metric=objective.metric,
        labels=tuple(labels),
        columns=columns,
        _score_range=score_range,
    )


def with_certificate(rule: Rule, floors: Floors, *, exact: bool) -> Rule:
    """The rule with a record of its floors, if they hold on new rows and it selects anything."""
    if floors.confidence is None or not np.any(rule.rate):
        return rule
    given = {name: np.asarray(floor).tolist() for name, floor in floors.given.items()}
    return replace(rule, certificate={"confidence": floors.confidence, **given, "exact": exact})


def _as_rule(task: LabelledTask, found: Thresholds, labels: Labels) -> Rule:
    rule = threshold_rule(
        found,
        per_label=task.per_label,
        objective=task.objective,
        labels=labels,
        columns=task.values.columns,
        score_range=range_of_task(task),
    )
    return with_certificate(with_limits(rule, task), task.floors, exact=task.has_independent_items)


def _figures(found: Thresholds, per_label: bool) -> dict[str, Any]:
    """The fields of a rule that say how it does on the tuning rows."""
    return {
        "tuning_score": found.score,
        "precision": _shaped(found.counts.precision, per_label),
        "recall": _shaped(found.counts.recall, per_label),
        "rate": _shaped(found.rate, per_label),
    }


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
    steps = rule._steps._replace(calibration=calibration, cuts=cuts)
    return replace(rule, _steps=steps, **_figures(found, task.per_label))


def _check_limits(task: LabelledTask) -> None:
    SetLayout.of(task)  # It refuses a task with nothing to limit.
    if task.floors.given and (task.per_label or task.method == "stacked"):
        raise ValueError(
            f"{argument('min_items')} and {argument('max_items')} could break the floors; together "
            f"they need one threshold on the scores of all labels, as under "
            f"{argument('average', 'micro')} with {argument('method', 'empirical')}"
        )


def _check_certifiable(task: LabelledTask) -> None:
    if task.method == "stacked":
        refuse_certificate(
            f"{argument('method', 'stacked')} fits its probabilities to the very rows that would "
            "test them",
            remedy=f"Use {argument('method', 'empirical')}",
        )
    if not (task.has_independent_items or task.values.is_in_memory):
        refuse_certificate(
            "with weights, groups or pooled sets, that takes all the scores in memory",
            remedy="Tune on a sample of the rows",
        )
