"""From a task to its decision."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from fbeta._core.types import Bools, Data
from fbeta._data.checks import BadValueError, check_probabilities
from fbeta._data.direction import upright
from fbeta._data.grouping import set_keys
from fbeta._data.score_range import check_logits
from fbeta._data.task import Task
from fbeta._decide.classes.exclusive import decide_classes
from fbeta._decide.classes.on_device import decide_classes_on_device
from fbeta._decide.criterion import Criterion, Outcomes
from fbeta._decide.decision import Decision, warn_of_empty_sets
from fbeta._decide.independent import best_selections
from fbeta._decide.marks import keep_sets
from fbeta._decide.masks import least_presence, with_default_presence
from fbeta._decide.none_label import decide_with_none
from fbeta._decide.on_device import DeviceSets
from fbeta._decide.presence import mean_expected, presence_of, with_presence, worth_predicting
from fbeta._decide.summaries import Summaries, summarise_sets


def best_decision(task: Task) -> Decision:
    """The prediction with the highest expected score, by the values' device if it has kernels."""
    criterion = Criterion.of(task)
    with locating_bad_probabilities(task):
        settled = with_default_presence(upright(task, probabilities=not task.logits))
        decision = _decide_on_device(settled, criterion) or _decide_on_host(settled, criterion)
    if task.logits:  # Last, since a device sends its sample along with its results.
        check_logits(task.values)
    return decision


def _decide_on_host(task: Task, criterion: Criterion) -> Decision:
    if task.classes is not None:
        return decide_classes(task, task.classes, criterion.objective)
    if task.none_label:
        return decide_with_none(task, criterion)
    return _decide_sets(task, criterion)


def _decide_on_device(task: Task, criterion: Criterion) -> Decision | None:
    """None if the device has no sound kernels for this task."""
    device = DeviceSets.of(task)
    if device is None:
        return None
    with device.values.falling_back():
        if task.classes is None:
            return _decide_sets_on_device(task, device, criterion)
        return decide_classes_on_device(task, device, task.classes, criterion.objective)
    return None


@contextmanager
def locating_bad_probabilities(task: Task) -> Iterator[None]:
    """Give a bad value that the block runs into its place in the user's array."""
    try:
        yield
    except BadValueError:
        check_probabilities(task.values, task.values.name, logits=task.logits)
        raise


def _decide_sets(task: Task, criterion: Criterion) -> Decision:
    if not _weighs_presence(task):
        selected, outcomes = best_selections(task, criterion)
        return _decision(task, selected, outcomes, partial(summarise_sets, task))
    selected, outcomes = best_selections(task, criterion.never_empty())
    summaries = summarise_sets(task)
    is_kept, outcomes = _with_presence(task, outcomes, summaries)
    selected = keep_sets(selected, task.real_sets, is_kept)
    return _decision(task, selected, outcomes, lambda: summaries)


def _decide_sets_on_device(task: Task, device: DeviceSets, criterion: Criterion) -> Decision | None:
    """None if some set is beyond the kernels."""
    least_peak = 0.0
    if isinstance(task.presence, str):  # Up to this peak, not even a score of 1 would pay.
        least_peak = max(task.objective.empty / (1 + task.objective.empty), least_presence(task))
    if _weighs_presence(task):
        criterion = criterion.never_empty()
    rows = device.rows()
    search = device.search(rows, criterion, least_peak)
    if not search.is_settled:
        return None
    outcomes = search.outcomes
    is_kept = outcomes.counts > 0
    if _weighs_presence(task):
        is_kept, outcomes = _with_presence(task, outcomes, search.summaries)
    selected = device.marks(rows, search.cuts, is_kept, logits=task.logits)
    return _decision(task, selected, outcomes, lambda: search.summaries)


def _weighs_presence(task: Task) -> bool:
    return task.presence is not None or task.objective.skips_undefined


def _with_presence(task: Task, outcomes: Outcomes, summaries: Summaries) -> tuple[Bools, Outcomes]:
    """Where a set's best selection that is not empty beats leaving it empty, and what follows."""
    presence = presence_of(task.presence, summaries)
    if_predicted = with_presence(outcomes.expected, presence, summaries.chance_of_any)
    is_kept = outcomes.counts > 0
    if not task.item_limits.min_items:
        is_kept &= worth_predicting(if_predicted, presence, task.objective, task.sets_a_case)
        is_kept &= presence > least_presence(task)
    return is_kept, Outcomes(
        counts=outcomes.counts * is_kept,
        expected=np.where(is_kept, if_predicted, (1 - presence) * task.objective.empty),
        chance_of_none=1 - presence,
    )


def _decision(
    task: Task, selected: Data, outcomes: Outcomes, summarise: Callable[[], Summaries]
) -> Decision:
    """The decision and its warnings. The summaries may cost a pass, and are seldom needed."""
    objective = task.objective
    # Masks that stay empty for want of a convention would expect a little more if painted.
    is_cautious = least_presence(task) > 0
    forgoes_some = is_cautious and np.any((outcomes.counts == 0) & (outcomes.chance_of_none < 1))
    if not is_cautious:
        warn_of_empty_sets(objective, outcomes.chance_of_none)
    is_weighted = task.average == "weighted"
    return Decision(
        selected=selected,
        labels=None,
        expected=mean_expected(task, outcomes, summarise().mass if is_weighted else None),
        exact=not (is_weighted or objective.skips_undefined or forgoes_some),
        set_keys=set_keys(task.sets, task.values.columns),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )
