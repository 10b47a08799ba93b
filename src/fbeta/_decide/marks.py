"""From a value for each set to one for each of its items."""

import numpy as np

from fbeta._core.sets import Grid, Sets
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.backends.choice import open_array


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
