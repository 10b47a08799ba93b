"""Reading a user's values as probabilities, and summarising each set's in one pass."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio, sigmoid
from fbeta._core.jit import as_floats, kernel
from fbeta._core.measures import Overlap
from fbeta._core.sets import SetIds
from fbeta._core.streams import Items, Stream
from fbeta._core.types import Array, Floats
from fbeta._data.checks import BadValueError, are_probabilities
from fbeta._data.task import Task

# Independent running totals fill the vector registers without any sum being reordered.
_LANES = 64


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
    lowest, highest, *table = _summarise(as_floats(rows))
    summaries = Summaries(np.clip(highest, 0, 1), *table)
    in_range = are_probabilities(lowest.min(initial=0), highest.max(initial=0))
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
    size = rows.shape[1]
    width = min(size, _LANES)
    lanes = np.empty((6, width))
    lowest, highest, mass, squares, likely = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4]
    chance = lanes[5]
    for r in range(len(rows)):
        lanes[:] = 0.0
        for start in range(0, size, _LANES):
            block = rows[r, start : start + _LANES]
            for i in range(len(block)):
                value = np.float64(block[i])
                lowest[i] = value if value < lowest[i] else lowest[i]
                highest[i] = value if value > highest[i] else highest[i]
                p = 0.0 if value < 0 else value  # Written so that NaN reaches the mass.
                p = 1.0 if p > 1 else p
                mass[i] += p
                squares[i] += p * p
                likely[i] += p > 0.5
                # Unlike one minus a product, this keeps its digits when every p is tiny.
                chance[i] += p * (1 - chance[i])
        for i in range(width):
            table[0, r] = min(table[0, r], lowest[i])
            table[1, r] = max(table[1, r], highest[i])
            table[2, r] += mass[i]
            table[3, r] += squares[i]
            table[4, r] += likely[i]
            table[5, r] += chance[i] * (1 - table[5, r])
    return table
