"""The best selection from each set of independent items.

Which method decides a batch of sets.

From a value for each set to one for each of its items.
"""

from functools import partial

import numpy as np

from fbeta._core.sets import Grid, Sets
from fbeta._core.streams import ArrayStream
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Selector
from fbeta._data.task import Task
from fbeta._decide.band import UNSETTLED, decide_medium, decide_short
from fbeta._decide.decision import Criterion, Outcomes
from fbeta._decide.long_sets import cut_long, decide_sampled, mark_long
from fbeta._decide.quadrature import COUNT


def best_selections(task: Task, criterion: Criterion) -> tuple[Data, Outcomes]:
    """The marks, in the user's form, and what each set's come to."""
    selected, table = task.values.select(
        best_selector(criterion), task.real_sets, task.thread_count
    )
    return selected, Outcomes(*table)


# Up to this size, sorting a set takes less time than finding its band without.
_LONGEST_SORTED = 400
# Beyond this size, a plain product over the items would lose too many digits.
_LONGEST_PRODUCT = 1 << 13
# A second try may copy a set whole, which narrowing never does.
_LONGEST_RETRIED = 1 << 22
_OUTCOMES = len(Outcomes._fields)


def best_selector(criterion: Criterion) -> Selector:
    """What a back end needs to give each set's best selection, and its `Outcomes`."""
    return Selector(partial(_mark, criterion), partial(cut_long, criterion), _OUTCOMES)


def _mark(criterion: Criterion, stream: ArrayStream, selected: Bools) -> Floats:
    """By the band where that settles a set, as it nearly always does."""
    size = stream.shape[1]
    least, most = criterion.item_limits.within(size)
    if _can_be_sorted(stream) and (size <= _LONGEST_SORTED or least > 1 or most < size):
        return decide_short(stream.items.values, criterion, selected)
    if stream.is_medium:
        outcomes = decide_medium(stream.items.values, criterion, selected)[:_OUTCOMES]
    else:
        outcomes = _decide_long(stream, criterion, selected)[:_OUTCOMES]

    unsettled = np.flatnonzero(outcomes[COUNT] == UNSETTLED)
    if len(unsettled) == len(selected):
        return _mark_any(criterion, stream, selected)
    for row in unsettled:
        one = slice(row, row + 1)
        alone = stream._replace(items=stream.items.at(one))
        outcomes[:, one] = _mark_any(criterion, alone, selected[one])
    return outcomes


def _decide_long(stream: ArrayStream, criterion: Criterion, selected: Bools) -> Floats:
    """In one pass; or, where the sample misleads, in the several passes of a medium set."""
    results = decide_sampled(stream, criterion, selected)
    if stream.shape[1] <= _LONGEST_RETRIED:
        for row in np.flatnonzero(results[COUNT] == UNSETTLED):
            one = slice(row, row + 1)
            results[:, one] = decide_medium(stream.items.values[one], criterion, selected[one])
    return results


def _mark_any(criterion: Criterion, stream: ArrayStream, selected: Bools) -> Floats:
    """By the slower methods, which settle every set and refuse a bad value."""
    if _can_be_sorted(stream):
        return decide_short(stream.items.values, criterion, selected)
    top = cut_long(criterion, stream)
    mark_long(stream, top, selected)
    return top.outcomes


def _can_be_sorted(stream: ArrayStream) -> bool:
    return stream.is_short and stream.shape[1] <= _LONGEST_PRODUCT


def for_each_item(per_set: Array, sets: Sets) -> Array:
    """Each item's value of its set, in a shape that broadcasts against the items."""
    if isinstance(sets, Grid):
        return per_set.reshape(sets.keepdims_shape)
    spread = sets.blank(per_set.dtype.type)
    for batch in sets.batches():
        spread[sets.index(batch)] = per_set[batch.ids, None]
    return sets.restore(spread)


def set_of_each_item(sets: Sets) -> Ints:
    """The number of each item's set. Padding has the number after the last."""
    # Counted from below zero, since padding comes out as 0.
    numbers = for_each_item(np.arange(-sets.count, 0), sets) + sets.count
    return np.broadcast_to(numbers, sets.shape)


def keep_sets(selected: Data, sets: Sets, is_kept: Bools) -> Data:
    """The selection, in any storage, with nothing selected from the other sets."""
    if is_kept.all():
        return selected
    marks = open_array(selected, "selected")
    return marks.from_items(marks.items & for_each_item(is_kept, marks.item_sets(sets)))
