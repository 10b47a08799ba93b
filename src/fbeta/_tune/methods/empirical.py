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
from fbeta._tune.class_search import fit_class_rule
from fbeta._tune.cuts.best_cut import Cuts, Goal, readable_thresholds
from fbeta._tune.cuts.cut_search import (
    CutSearch,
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
from fbeta._tune.cuts.sweep import needs_sweep, swept_thresholds
from fbeta._tune.fitted_rule import Fit, TuningFigures
from fbeta._tune.methods.method import Method

# The key among a task's `models` of the thresholds that another method has started from.
EMPIRICAL_THRESHOLDS = "empirical thresholds"


class TunedThresholds(NamedTuple):
    """One threshold, or one for each label, and how each does on the tuning rows."""

    values: Floats
    per_label: bool
    score: float
    counts: Confusion  # They are summed over the sets that share a threshold.
    missed: Floats  # This is the weight of the positives among them that were never scored.

    @property
    def items(self) -> Floats:
        """The weight of the items that each threshold judges."""
        return self.counts.positives + self.counts.negatives - self.missed

    @property
    def predictor(self) -> Threshold:
        return Threshold(self.values if self.per_label else self.values.item())

    @property
    def figures(self) -> TuningFigures:
        if self.per_label:
            return TuningFigures.of_counts(self.score, self.counts, self.items)
        counts = Confusion(*(each[0] for each in self.counts))
        return TuningFigures.of_counts(self.score, counts, self.items[0])


def fit_empirical(task: LabelledTask) -> Fit:
    found, labels = task.models.get(EMPIRICAL_THRESHOLDS) or empirical_thresholds(task)
    return Fit(found.predictor, figures=found.figures, labels=labels)


def empirical_thresholds(
    task: LabelledTask, *, borrows: bool = False
) -> tuple[TunedThresholds, Labels]:
    """Find the best threshold for each label, or else for all the sets, and the two labels.

    `borrows` says that the caller will give labels without positives a threshold from the others,
    which changes the warning about them.
    """
    sweeps = needs_sweep(task, per_label=task.per_label)
    with locating_bad_scores(task.values):
        data = task.labelled_items()
        if task.per_label:
            search = separate_search(data, task.thread_count)
        else:
            search = single_threshold_search(task, data, task.thread_count)
        # Even if a sweep must follow, this search checks the labels and the scores.
        goal = Goal(task.objective, NO_FLOORS if sweeps else task.floors, search.baseline)
        cuts, labels = search.best_cuts(goal)

    names = label_names(task.values.columns, len(cuts.value)) if task.per_label else None
    if task.checks_direction:
        check_direction_of_cuts(cuts, names)
    found = (
        _by_sweep(task, cuts, names) if sweeps else _from_search(task, search, goal, cuts, names)
    )
    if cuts.positives.any():
        warn_of_sets_without_positives(search.undefined, task.objective)
    warn_of_poor_cuts(cuts, task.objective, names, borrows=borrows)
    return found, labels


def thresholds_of_cuts(
    cuts: Cuts, objective: Objective, precision: FloatFormat, missed: Floats, *, per_label: bool
) -> TunedThresholds:
    """Return short decimals that make these cuts in scores of this `precision`."""
    counts = cuts.counts
    values = cuts.value[~objective.is_left_out(counts)] if objective.leaves_sets_out else cuts.value
    thresholds = readable_thresholds(cuts.lower, cuts.upper, precision)
    return TunedThresholds(thresholds, per_label, objective.mean(values), counts, missed)


def _from_search(
    task: LabelledTask, search: CutSearch, goal: Goal, cuts: Cuts, names: LabelNames
) -> TunedThresholds:
    """Refuse the search's `cuts` if they break the floors, and otherwise make their thresholds."""

    def best_value(eased: Goal, label: int) -> float:
        found, _ = search.best_cuts(eased)
        return float(found.value[label])

    cuts = feasible_cuts(goal, best_value, cuts, names)
    if not task.values.is_complete:
        cuts = cuts.above_absent(search.unscored.absent > 0)
    precision = task.values.precision
    if task.average == "weighted":  # The search has not weighted the labels by their positives.
        return measure_thresholds(task, readable_thresholds(cuts.lower, cuts.upper, precision))
    return thresholds_of_cuts(
        cuts, task.objective, precision, task.pooled_missed, per_label=task.per_label
    )


def _by_sweep(task: LabelledTask, unlimited: Cuts, names: LabelNames) -> TunedThresholds:
    """Find the thresholds by a sweep through all the items.

    With limits on a row's labels, which of them stay depends on all the thresholds at once. The
    sweep supposes that the highest scores do. The cuts that know nothing of the limits may
    then be better, and neither is proven best.
    """
    found = measure_thresholds(task, swept_thresholds(task, names))
    if not (task.per_label and task.item_limits.given):
        return found
    thresholds = readable_thresholds(unlimited.lower, unlimited.upper, task.values.precision)
    return max(measure_thresholds(task, thresholds), found, key=lambda each: each.score)


def measure_thresholds(task: LabelledTask, thresholds: Floats) -> TunedThresholds:
    """Measure these thresholds on the task's rows, within any limits on items."""
    predictor = Threshold(thresholds if task.per_label else thresholds.item())
    marks = Pipeline(predictor, limits=task.item_limits).predict_items(task)
    counts = count_marks(task.labelled_items(), marks)
    score = as_averaged(task, counts).mean_score(task.objective)
    by_threshold = counts.confusion
    if not task.per_label:
        by_threshold = Confusion(*np.array(by_threshold).dot(task.set_weights)[:, None])
    return TunedThresholds(thresholds, task.per_label, score, by_threshold, task.pooled_missed)


EMPIRICAL = Method(
    name="empirical",
    description="the empirical threshold",
    fit_labels=fit_empirical,
    fit_classes=partial(fit_class_rule, any_scale=True),
    meets_floors=True,
    checks_input=True,
)
