"""``method="empirical"``: the exact best thresholds on the rows given.

The other methods of thresholds start from these.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.constraints import NO_FLOORS
from fbeta._core.measures import Confusion, Objective
from fbeta._core.types import Floats
from fbeta._data.conversion import FloatFormat
from fbeta._data.counts import as_averaged, count_marks
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Labels
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Threshold
from fbeta._tune.class_search import best_class_rule
from fbeta._tune.cuts.best_cut import Cuts, Goal, readable_thresholds
from fbeta._tune.cuts.cut_search import (
    CutSearch,
    best_cuts,
    locating_bad_scores,
    separate_search,
    single_threshold_search,
    warn_of_sets_without_positives,
)
from fbeta._tune.cuts.poor_cuts import (
    LabelNames,
    check_direction_of_cuts,
    feasible_cuts,
    label_names,
    warn_of_poor_cuts,
)
from fbeta._tune.cuts.sweep import needs_sorting, sorted_thresholds
from fbeta._tune.fitted_rule import Fit, TuningFigures
from fbeta._tune.methods.method import Method


class Thresholds(NamedTuple):
    """One threshold, or one for each label, and how each does on the tuning rows."""

    values: Floats
    score: float
    counts: Confusion  # They are summed over the sets that share a threshold.
    missed: Floats  # This is the weight of the positives among them that were never scored.

    @property
    def items(self) -> Floats:
        """The weight of the items that each threshold judges."""
        return self.counts.positives + self.counts.negatives - self.missed

    def predictor(self, *, per_label: bool) -> Threshold:
        return Threshold(self.values if per_label else self.values.item())

    def figures(self, *, per_label: bool) -> TuningFigures:
        if per_label:
            return TuningFigures.of_counts(self.score, self.counts, self.items)
        counts = Confusion(*(each[0] for each in self.counts))
        return TuningFigures.of_counts(self.score, counts, self.items[0])

    def as_fit(self, labels: Labels, *, per_label: bool) -> Fit:
        figures = self.figures(per_label=per_label)
        return Fit(self.predictor(per_label=per_label), figures=figures, labels=labels)


def fit_empirical(task: LabelledTask) -> Fit:
    found, labels = empirical_thresholds(task)
    return found.as_fit(labels, per_label=task.per_label)


def empirical_thresholds(task: LabelledTask, *, borrows: bool = False) -> tuple[Thresholds, Labels]:
    """Find the best threshold for each label, or else for all the sets, and the two labels.

    `borrows` says that the caller will give labels without positives a threshold from the others,
    which changes the warning about them.
    """
    sorts = needs_sorting(task, per_label=task.per_label)
    with locating_bad_scores(task.values):
        data = task.labelled_items()
        if task.per_label:
            search = separate_search(data, task.thread_count)
        else:
            search = single_threshold_search(task, data, task.thread_count)
        # If the items must be sorted, this search still checks the labels and the scores.
        goal = Goal(task.objective, NO_FLOORS if sorts else task.floors, search.baseline)
        cuts, labels = best_cuts(search, goal)

    names = label_names(task.values.columns, len(cuts.value)) if task.per_label else None
    if task.checks_direction:
        check_direction_of_cuts(cuts, names)
    if sorts:
        found = _by_sorting(task, cuts, names)
    else:
        checked = feasible_cuts(goal, partial(_best_value, search), cuts, names)
        if not task.values.is_complete:
            checked = checked.above_absent(search.unscored.absent > 0)
        found = thresholds_of_cuts(
            checked, task.objective, task.values.precision, task.pooled_missed
        )
        if task.average == "weighted":
            found = assess_thresholds(task, found.values)
    if cuts.positives.any():
        warn_of_sets_without_positives(search.undefined, task.objective)
    warn_of_poor_cuts(cuts, task.objective, names, borrows=borrows)
    return found, labels


def thresholds_of_cuts(
    cuts: Cuts, objective: Objective, precision: FloatFormat, missed: Floats
) -> Thresholds:
    """Return short decimals that make these cuts in scores of this `precision`."""
    counts = cuts.counts
    values = cuts.value[~objective.is_left_out(counts)] if objective.leaves_sets_out else cuts.value
    thresholds = readable_thresholds(cuts.lower, cuts.upper, precision)
    return Thresholds(thresholds, objective.mean(values), counts, missed)


def _best_value(search: CutSearch, goal: Goal, label: int) -> float:
    cuts, _ = best_cuts(search, goal)
    return float(cuts.value[label])


def _by_sorting(task: LabelledTask, unlimited: Cuts, names: LabelNames) -> Thresholds:
    """Find the thresholds by sorting all the items.

    With limits on a row's labels, which of them stay depends on all the thresholds at once. The
    sorted search supposes that the highest scores do. The cuts that know nothing of the limits may
    then be better, and neither is proven best.
    """
    found = assess_thresholds(task, sorted_thresholds(task, names))
    if not (task.per_label and task.item_limits.given):
        return found
    thresholds = readable_thresholds(unlimited.lower, unlimited.upper, task.values.precision)
    return max(assess_thresholds(task, thresholds), found, key=lambda each: each.score)


def assess_thresholds(task: LabelledTask, thresholds: Floats) -> Thresholds:
    """Measure these thresholds on the task's rows, within any limits on items."""
    predictor = Threshold(thresholds if task.per_label else thresholds.item())
    marks = Pipeline(predictor, limits=task.item_limits).predict_items(task)
    counts = count_marks(task.labelled_items(), marks)
    score = as_averaged(task, counts).mean_score(task.objective)
    by_threshold = counts.confusion
    if not task.per_label:
        by_threshold = Confusion(*np.array(by_threshold).dot(task.set_weights)[:, None])
    return Thresholds(thresholds, score, by_threshold, task.pooled_missed)


EMPIRICAL = Method(
    name="empirical",
    description="the empirical threshold",
    fit_labels=fit_empirical,
    fit_classes=partial(best_class_rule, any_scale=True),
    meets_floors=True,
    checks_input=True,
)
