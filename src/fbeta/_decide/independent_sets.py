"""`decide` and `expected_score` for sets of independent items.

The best selection from a set is always its top k, so each method only has to find k. They give the
same answer, and `_mark_batch` picks the fastest for the sets' size:

- a tiny set is one of many that are solved side by side (`decide_tiny`);
- a short set is sorted (`decide_short`);
- a medium one fits in cache, and takes a few passes (`decide_medium`);
- a long one takes one pass, guided by a sample (`decide_sampled`).

The last two may leave a set *unsettled*. It is then sorted or narrowed, which never fails.
"""

from functools import partial

import numpy as np

from fbeta._core.arithmetic import sums
from fbeta._core.measures import Overlap
from fbeta._core.sets import Sets
from fbeta._core.streams import ArrayStream
from fbeta._core.types import Bools, Data, Floats
from fbeta._data.arguments import set_keys
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Selector
from fbeta._data.task import Task
from fbeta._decide.band import COUNT, UNSETTLED, decide_medium, decide_short, expected_of_selections
from fbeta._decide.decision import Criterion, Decision, Outcomes, mean_expected, warn_of_empty_sets
from fbeta._decide.long_sets import cut_by_narrowing, decide_by_narrowing, decide_sampled
from fbeta._decide.presence import (
    drop_unlikely_sets,
    least_presence,
    outcomes_with_presence,
    weighs_presence,
)
from fbeta._decide.set_summaries import summarise_sets
from fbeta._decide.tiny_sets import decide_tiny

# The work on a tiny set grows as the cube of its size, but up to here it is the least.
_LONGEST_TINY = 20
# Up to this size, sorting a set is the quickest way to decide it.
_LONGEST_SORTED = 400
# Beyond this size, a plain product over the items would lose too many digits.
_LONGEST_PRODUCT = 1 << 13
# A second try may copy a set whole, which narrowing never does.
_LONGEST_RETRIED = 1 << 22
_OUTCOME_ROWS = len(Outcomes._fields)


def decide_sets(task: Task, criterion: Criterion) -> Decision:
    """Find each set's best selection, and then let its presence say whether to make it."""
    if not weighs_presence(task):
        selected, outcomes = best_selections(task, criterion)
        mass = summarise_sets(task).mass if task.average == "weighted" else None
        return set_decision(task, selected, outcomes, mass)
    selected, outcomes = best_selections(task, criterion.never_empty())
    summaries = summarise_sets(task)
    outcomes = drop_unlikely_sets(task, summaries, outcomes)
    selected = keep_sets(selected, task.real_sets, outcomes.counts > 0)
    return set_decision(task, selected, outcomes, summaries.mass)


def set_decision(task: Task, selected: Data, outcomes: Outcomes, mass: Floats | None) -> Decision:
    """Assemble the decision, and give its warning. Only "weighted" needs each set's `mass`."""
    objective = task.objective
    is_exact = not (task.average == "weighted" or objective.skips_undefined)
    if least_presence(task) == 0:
        warn_of_empty_sets(objective, outcomes.chance_of_none)
    elif np.any((outcomes.counts == 0) & (outcomes.chance_of_none < 1)):
        # Masks that stay empty for want of a convention would expect a little more if painted.
        is_exact = False
    return Decision(
        selected=selected,
        labels=None,
        expected=mean_expected(task, outcomes, mass),
        exact=is_exact,
        set_keys=set_keys(task.sets, task.values.columns),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


def expected_of_sets(task: Task, criterion: Criterion, marks: Bools) -> float:
    """Return the expected mean score of the marked items. The values must have been checked."""
    sets = task.values.item_sets(task.real_sets)
    expected = expected_of_selections(task.values.items, marks, sets, criterion)
    is_plain_mean = not weighs_presence(task) and task.average != "weighted"
    if is_plain_mean and isinstance(task.objective, Overlap):
        return task.objective.mean(expected)
    summaries = summarise_sets(task)
    owners = sets.set_of_each_item().ravel()  # Padding has the number after the last.
    counts = sums(owners, marks.ravel().astype(np.float64), sets.count + 1)[:-1]
    outcomes = outcomes_with_presence(task, summaries, counts, expected)
    return mean_expected(task, outcomes, summaries.mass)


def best_selections(task: Task, criterion: Criterion) -> tuple[Data, Outcomes]:
    """Return each set's best selection under independence, in the user's form, and its outcomes."""
    selector = Selector(
        mark=partial(_mark_batch, criterion),
        cut=partial(cut_by_narrowing, criterion),
        outcome_count=_OUTCOME_ROWS,
    )
    selected, table = task.values.select(selector, task.real_sets, task.thread_count)
    return selected, Outcomes(*table)


def _mark_batch(criterion: Criterion, stream: ArrayStream, selected: Bools) -> Floats:
    """Mark the best items of equal-sized sets, and return the outcomes with a column a set."""
    rows = stream.items.values
    size = stream.shape[1]
    least, most = criterion.item_limits.within(size)
    has_limits = least > 1 or most < size
    if stream.is_short and size <= _LONGEST_TINY and (least, most) == (0, size):
        return decide_tiny(rows, criterion, selected)
    if _suits_sorting(stream) and (size <= _LONGEST_SORTED or has_limits):
        return decide_short(rows, criterion, selected)

    if stream.is_medium:
        results = decide_medium(rows, criterion, selected)
    else:
        results = decide_sampled(stream, criterion, selected)
        if size <= _LONGEST_RETRIED:  # Where the sample misled, take a medium set's several passes.
            for row in _unsettled_rows(results):
                results[:, row] = decide_medium(rows[row], criterion, selected[row])

    outcomes = results[:_OUTCOME_ROWS]
    unsettled = _unsettled_rows(outcomes)
    if len(unsettled) == len(selected):
        return _mark_unsettled(criterion, stream, selected)
    for row in unsettled:
        alone = stream._replace(items=stream.items.at(row))
        outcomes[:, row] = _mark_unsettled(criterion, alone, selected[row])
    return outcomes


def _unsettled_rows(results: Floats) -> list[slice]:
    """Return a slice for each set that the band did not settle, which is rare."""
    return [slice(row, row + 1) for row in np.flatnonzero(results[COUNT] == UNSETTLED)]


def _mark_unsettled(criterion: Criterion, stream: ArrayStream, selected: Bools) -> Floats:
    """Use the slower methods, which settle every set and refuse a bad value."""
    if _suits_sorting(stream):
        return decide_short(stream.items.values, criterion, selected)
    return decide_by_narrowing(stream, criterion, selected)


def _suits_sorting(stream: ArrayStream) -> bool:
    return stream.is_short and stream.shape[1] <= _LONGEST_PRODUCT


def keep_sets(selected: Data, sets: Sets, is_kept: Bools) -> Data:
    """Clear the selection, in any storage, from the sets that are not kept."""
    if is_kept.all():
        return selected
    marks = open_array(selected, "selected")
    return marks.from_items(marks.items & marks.item_sets(sets).spread(is_kept))
