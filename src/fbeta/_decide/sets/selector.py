"""Which method decides a batch of sets."""

from functools import partial

import numpy as np

from fbeta._core.streams import ArrayStream
from fbeta._core.types import Bools, Floats
from fbeta._data.backends.backend import Selector
from fbeta._decide.criterion import Criterion, Outcomes
from fbeta._decide.sets.band_kernels import UNSETTLED
from fbeta._decide.sets.expectation import COUNT
from fbeta._decide.sets.long_sets import cut_long, mark_long
from fbeta._decide.sets.medium_sets import decide_medium
from fbeta._decide.sets.sampled_sets import decide_sampled
from fbeta._decide.sets.short_sets import decide_short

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
