"""From a task to its decision."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fbeta._base.types import Data
from fbeta._expected.classes.exclusive import decide_classes
from fbeta._expected.criterion import Criterion, Outcomes
from fbeta._expected.decision import Decision, warn_of_empty_sets
from fbeta._expected.independent import best_selections
from fbeta._expected.marks import keep_sets
from fbeta._expected.none_label import decide_with_none
from fbeta._expected.presence import (
    may_paint_absent_sets,
    mean_expected,
    presence_of,
    warn_of_painting,
    with_presence,
    worth_predicting,
)
from fbeta._expected.summaries import summarise_sets
from fbeta._input.checks import BadValueError, check_probabilities
from fbeta._input.grouping import set_keys
from fbeta._input.score_range import warn_of_probabilities_as_logits
from fbeta._input.task import Task


def best_decision(task: Task) -> Decision:
    """The prediction with the highest expected score."""
    criterion = Criterion.of(task)
    if task.logits:
        warn_of_probabilities_as_logits(task.values)
    with locating_bad_probabilities(task):
        if task.classes is not None:
            return decide_classes(task, task.classes, criterion.objective)
        if task.none_label:
            return decide_with_none(task, criterion)
        return _decide_sets(task, criterion)


@contextmanager
def locating_bad_probabilities(task: Task) -> Iterator[None]:
    """Give a bad value that the block runs into its place in the user's array."""
    try:
        yield
    except BadValueError:
        check_probabilities(task.values, task.values.name, logits=task.logits)
        raise


def _decide_sets(task: Task, criterion: Criterion) -> Decision:
    objective = task.objective
    if task.presence is None and not objective.skips_undefined:
        selected, outcomes = best_selections(task, criterion)
    else:
        selected, outcomes = _with_presence(task, criterion)
    warn_of_empty_sets(objective, outcomes.chance_of_none)
    if may_paint_absent_sets(task) and np.any((outcomes.counts > 0) & (outcomes.expected < 0.5)):
        warn_of_painting(outcomes.counts, summarise_sets(task).peak)
    is_weighted = task.average == "weighted"
    return Decision(
        selected=selected,
        labels=None,
        expected=mean_expected(task, outcomes, summarise_sets(task).mass if is_weighted else None),
        exact=not (is_weighted or objective.skips_undefined),
        set_keys=set_keys(task.sets, task.values.columns),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


def _with_presence(task: Task, criterion: Criterion) -> tuple[Data, Outcomes]:
    """Each set's best selection that is not empty, where that beats leaving it empty."""
    selected, outcomes = best_selections(task, criterion.never_empty())
    summaries = summarise_sets(task)
    presence = presence_of(task.presence, summaries)
    if_predicted = with_presence(outcomes.expected, presence, summaries)
    is_kept = outcomes.counts > 0
    if not task.item_limits.min_items:
        is_kept &= worth_predicting(if_predicted, presence, task.objective, task.sets_a_case)
    return keep_sets(selected, task.real_sets, is_kept), Outcomes(
        counts=outcomes.counts * is_kept,
        expected=np.where(is_kept, if_predicted, (1 - presence) * task.objective.empty),
        chance_of_none=1 - presence,
    )
