"""Reading a user's values as probabilities, and summarising each set's in one pass."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio, sigmoid
from fbeta._core.jit import as_floats, kernel
from fbeta._core.lanes import (
    AHEAD,
    LANES,
    bit_count,
    bits,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    prefetch,
    spread,
    store,
    total,
)
from fbeta._core.measures import Overlap
from fbeta._core.sets import SetIds
from fbeta._core.streams import Items, Stream
from fbeta._core.types import Array, Floats
from fbeta._data.checks import BadValueError, are_probabilities
from fbeta._data.task import Task


class Summaries(NamedTuple):
    """Each set's highest probability, and some sums over its items, in arrays of one shape."""

    peak: Floats
    mass: Floats  # The sum of the probabilities.
    squares: Floats
    likely: Floats  # How many probabilities are above a half.
    chance_of_any: Floats  # The chance of any positive, if the items were independent.

    @property
    def sharpness(self) -> Floats:
        """The probability of the item at which a random positive lies."""
        # The squares of the tiniest probabilities underflow. The peak is then an upper bound.
        return np.where(self.squares > 0, ratio(self.squares, self.mass), self.peak)

    def score_if_present(self, objective: Overlap) -> Floats:
        """Estimate the best expected score, optimistically, if the set has a positive.

        It is right where all the items are alike, and where a few certain ones lie in a faint haze.
        """
        sharpness = self.sharpness
        among_equals = objective.of_counts(sharpness, 1 - sharpness, 0.0)
        in_a_haze = objective.of_counts(sharpness, 0.0, 1 - sharpness)
        return np.minimum(ratio(np.maximum(among_equals, in_a_haze), self.chance_of_any), 1)

    def merge(self, other: "Summaries") -> "Summaries":
        """Combine the summaries of two parts of the same sets."""
        return Summaries(
            peak=np.maximum(self.peak, other.peak),
            mass=self.mass + other.mass,
            squares=self.squares + other.squares,
            likely=self.likely + other.likely,
            chance_of_any=self.chance_of_any + other.chance_of_any * (1 - self.chance_of_any),
        )


def summarise_sets(task: Task) -> Summaries:
    """Summarise each set of a task with binary labels. Bad values raise `BadValueError`."""
    values = task.values
    sets = values.item_sets(task.real_sets)
    work = partial(_summarise_stream, task.logits)
    table = np.empty((len(Summaries._fields), sets.count))
    for ids, part in values.map_sets(work, sets, Items(values.items), task.thread_count):
        table[:, ids] = part
    return Summaries(*table)


def summarise_rows(rows: Array) -> Summaries:
    """Summarise probabilities that have one set a row. Bad values raise `BadValueError`."""
    low, high, *table = _summarise(as_floats(rows))
    summaries = Summaries(np.clip(high, 0, 1), *table)
    in_range = are_probabilities(low.min(initial=0), high.max(initial=0))
    if not in_range or np.isnan(summaries.mass).any():
        raise BadValueError
    return summaries


def as_probabilities(values: Array, logits: bool) -> Floats:
    """Convert checked probabilities or logits to a new float64 array in [0, 1]."""
    if logits:
        return sigmoid(values)
    p = values.astype(np.float64, order="C")
    return np.minimum(np.maximum(p, 0.0, out=p), 1.0, out=p)


def _summarise_stream(logits: bool, _: SetIds, stream: Stream) -> Summaries:
    return stream.reduce(partial(_summarise_chunk, logits), Summaries.merge)


def _summarise_chunk(logits: bool, chunk: Items) -> Summaries:
    if not logits:
        return summarise_rows(chunk.values)
    if not np.isfinite(chunk.values).all():
        raise BadValueError
    return summarise_rows(as_probabilities(chunk.values, logits))


@kernel
def _summarise(rows: Floats) -> Floats:
    """Return each row's lowest and highest value, and then the last four of its `Summaries`."""
    table = np.zeros((6, len(rows)))
    chances = np.empty(min(rows.shape[1], LANES))
    for r in range(len(rows)):
        row = rows[r]
        low = high = mass = squares = chance = spread(0.0)
        likely = 0
        for at in range(0, len(row), LANES):
            prefetch(row, at + AHEAD)
            value = load(row, at, 0.0)
            low = minimum(value, low)
            high = maximum(value, high)
            p = minimum(1.0, maximum(0.0, value))  # In this order, NaN reaches the mass.
            mass += p
            squares += p * p
            likely += bit_count(bits(p > 0.5))
            # Unlike one minus a product, this keeps its digits when every p is tiny.
            chance += p * (1.0 - chance)
        store(chances, 0, chance)
        chance_of_any = 0.0
        for each in chances:
            chance_of_any += each * (1 - chance_of_any)
        found = lowest(low), highest(high), total(mass), total(squares), 1.0 * likely, chance_of_any
        for field in range(len(found)):
            table[field, r] = found[field]
    return table
