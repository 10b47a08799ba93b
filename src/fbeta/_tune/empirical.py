"""The exact best thresholds on the rows given."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from fbeta._core.constraints import NO_FLOORS
from fbeta._core.measures import Confusion, Objective
from fbeta._core.types import Floats
from fbeta._data.backends.backend import Backend
from fbeta._data.checks import BadValueError, check_exact_in_float64, check_finite
from fbeta._data.conversion import FloatFormat
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Labels, Unscored
from fbeta._tune.cuts.best_cut import Cuts, Goal, readable_thresholds
from fbeta._tune.cuts.by_sorting import needs_sorting, sorted_thresholds
from fbeta._tune.cuts.cut_search import (
    Search,
    best_cuts,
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
    warn_of_undefined_best,
)
from fbeta._tune.fixed import Thresholds, assess_thresholds


def empirical_thresholds(task: LabelledTask, *, borrows: bool = False) -> tuple[Thresholds, Labels]:
    """The best threshold for each label, or else the best for all sets; and the two labels.

    `borrows` only words the warning of labels without positives.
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
            checked = _above_absent_entries(checked, search.unscored)
        found = thresholds_of_cuts(
            checked, task.objective, task.values.precision, task.pooled_missed
        )
        if task.average == "weighted":
            found = assess_thresholds(task, found.values)
    if cuts.positives.any():
        warn_of_sets_without_positives(search.undefined, task.objective)
    warn_of_poor_cuts(cuts, names, borrows=borrows)
    warn_of_undefined_best(cuts, goal.objective, names)
    return found, labels


def thresholds_of_cuts(
    cuts: Cuts, objective: Objective, precision: FloatFormat, missed: Floats
) -> Thresholds:
    """The thresholds that make these cuts in scores of this `precision`."""
    counts = Confusion(cuts.tp, cuts.fp, cuts.positives - cuts.tp, cuts.negatives)
    values = cuts.value[~objective.is_left_out(counts)] if objective.leaves_sets_out else cuts.value
    thresholds = readable_thresholds(cuts.lower, cuts.upper, precision)
    return Thresholds(thresholds, objective.mean(values), counts, missed)


def _best_value(search: Search, goal: Goal, label: int) -> float:
    cuts, _ = best_cuts(search, goal)
    return float(cuts.value[label])


def _by_sorting(task: LabelledTask, unlimited: Cuts, names: LabelNames) -> Thresholds:
    """With limits on a row's labels, which of them stay depends on all the thresholds at once.

    The sorted search supposes that the highest scores do. The cuts that know nothing of the limits
    may then be better, and neither is proven best.
    """
    found = assess_thresholds(task, sorted_thresholds(task, names))
    if not (task.per_label and task.item_limits.given):
        return found
    thresholds = readable_thresholds(unlimited.lower, unlimited.upper, task.values.precision)
    return max(assess_thresholds(task, thresholds), found, key=lambda each: each.score)


@contextmanager
def locating_bad_scores(scores: Backend) -> Iterator[None]:
    """Give a bad score that the block runs into its place in the user's array."""
    check_exact_in_float64(scores)
    try:
        yield
    except BadValueError:
        check_finite(scores, scores.name)
        raise


def _above_absent_entries(cuts: Cuts, unscored: Unscored) -> Cuts:
    """An absent entry would be 0 in the dense matrix, which should get the same threshold."""
    can_be_above = (unscored.absent > 0) & (cuts.upper > 0)
    return cuts._replace(lower=np.where(can_be_above, np.maximum(cuts.lower, 0), cuts.lower))
