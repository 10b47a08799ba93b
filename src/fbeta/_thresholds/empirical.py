"""The exact best thresholds on the rows given."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from fbeta._arrays.precision import FloatFormat
from fbeta._backends.backend import Backend
from fbeta._base.arithmetic import ratio
from fbeta._base.types import Floats
from fbeta._input.checks import BadValueError, check_exact_in_float64, check_finite
from fbeta._input.labels import Labels
from fbeta._input.task import LabelledTask
from fbeta._input.truth import Unscored
from fbeta._objectives.objective import Objective
from fbeta._thresholds.cuts.best import Cuts
from fbeta._thresholds.cuts.decimals import readable_thresholds
from fbeta._thresholds.cuts.diagnosis import label_names, warn_of_poor_cuts, warn_of_undefined_best
from fbeta._thresholds.cuts.feasibility import feasible_cuts
from fbeta._thresholds.cuts.goals import Goal
from fbeta._thresholds.search import best_cuts, separate_search
from fbeta._thresholds.shared import single_threshold_search, warn_of_sets_without_positives


class Thresholds(NamedTuple):
    """One threshold, or one for each label, and how each does on the tuning rows."""

    values: Floats
    score: float
    precision: Floats
    recall: Floats


def empirical_thresholds(task: LabelledTask, *, borrows: bool = False) -> tuple[Thresholds, Labels]:
    """The best threshold for each label, or else the best for all sets; and the two labels.

    `borrows` only words the warning of labels without positives.
    """
    with locating_bad_scores(task.values):
        data = task.labelled_items()
        if task.per_label:
            search = separate_search(data, task.thread_count)
        else:
            search = single_threshold_search(data, task.objective, task.thread_count)
        goal = Goal(task.objective, task.floors, search.baseline)
        cuts, labels = best_cuts(search, goal)

    names = label_names(task.values.columns, len(cuts.value)) if task.per_label else None
    checked = feasible_cuts(goal, lambda other: best_cuts(search, other)[0], cuts, names)
    if cuts.positives.any():
        warn_of_sets_without_positives(search.undefined, task.objective)
    warn_of_poor_cuts(cuts, names, borrows=borrows)
    warn_of_undefined_best(cuts, goal.objective, names)
    if not task.values.is_complete:
        checked = _above_absent_entries(checked, search.unscored)
    return thresholds_of_cuts(checked, task.objective, task.values.precision), labels


def thresholds_of_cuts(cuts: Cuts, objective: Objective, precision: FloatFormat) -> Thresholds:
    """The thresholds that make these cuts in scores of this `precision`."""
    return Thresholds(
        values=readable_thresholds(cuts.lower, cuts.upper, precision),
        score=objective.mean(cuts.value),
        precision=ratio(cuts.tp, cuts.tp + cuts.fp),
        recall=ratio(cuts.tp, cuts.positives),
    )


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
