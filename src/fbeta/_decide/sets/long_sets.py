"""The best selection from any long set, by narrowing (docs/math.md, "Long sets")."""

from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.cells import Cells
from fbeta._core.items import Items
from fbeta._core.memory import as_floats
from fbeta._core.narrowing import Buckets, Narrowing, Split, merge_buckets, narrow, room_for_items
from fbeta._core.streams import ArrayStream, Stream
from fbeta._core.threads import map_threads
from fbeta._core.types import Bools, Floats
from fbeta._data.backends.backend import TopItems
from fbeta._data.checks import BadValueError
from fbeta._decide.criterion import ABOVE_VALID, BELOW_VALID, Criterion
from fbeta._decide.probabilities import as_probabilities
from fbeta._decide.sets.edges import BestCut, CutFinder
from fbeta._decide.sets.long_kernels import item_powers, mark_from
from fbeta._decide.sets.medium_sets import kernel_probabilities
from fbeta._decide.sets.sampled_sets import probable_threshold, sample_of
from fbeta._decide.sets.survey import POWERS, survey


class _FirstPass(NamedTuple):
    """For each set: the power sums above and below a guessed interval, and its buckets."""

    outside: Floats
    buckets: list[Buckets]

    def merge(self, other: "_FirstPass") -> "_FirstPass":
        return _FirstPass(self.outside + other.outside, merge_buckets(self.buckets, other.buckets))


def cut_long(criterion: Criterion, stream: Stream) -> TopItems:
    """Each set's best cut. A sample suggests where it is, so that one pass is usually enough."""
    size = stream.shape[1]
    room = room_for_items(stream)
    guesses = [_guess(as_floats(sample), size, room, criterion) for sample in sample_of(stream)]
    first = stream.reduce(partial(_first_pass, guesses, criterion), _FirstPass.merge)

    finders = [CutFinder(criterion, size) for _ in guesses]
    sets = []
    for finder, guess, outside, buckets in zip(finders, guesses, *first, strict=True):
        narrowing = Narrowing(_outer_cells(guess, outside, criterion), finder.open_cells)
        narrowing.absorb(guess, buckets)
        sets.append(narrowing)
    narrow(stream, partial(_power_sums, criterion.logits), sets)

    cuts = BestCut(*np.array([finder.best_cut() for finder in finders]).reshape(-1, 5).T)
    outcomes = np.array([cuts.size, cuts.expected, cuts.chance_of_none])
    return TopItems(np.asarray(cuts.threshold), np.asarray(cuts.spare, np.int64), outcomes)


def mark_long(stream: ArrayStream, top: TopItems, selected: Bools) -> None:
    """Write each set's selection to its row of `selected`."""
    rows = stream.items.values
    spans = stream.spans()

    def mark(span: slice) -> None:
        for row, marks, threshold in zip(rows, selected, top.thresholds, strict=True):
            mark_from(as_floats(row[span]), threshold, marks[span])

    list(map_threads(mark, spans, stream.threads))
    for at in np.flatnonzero(top.spare):
        spare = top.spare[at]
        for span in reversed(spans):
            last_ties = np.flatnonzero(rows[at, span] == top.thresholds[at])[::-1][:spare]
            selected[at, span][last_ties] = False
            spare -= len(last_ties)


def _guess(sample: Floats, size: int, room: int, criterion: Criterion) -> Split:
    """The scores between which the best threshold probably lies."""
    least, greatest = criterion.valid_range
    sample = sample[(sample > least) & (sample < greatest)]
    p = as_probabilities(sample, criterion.logits)
    if not p.any():
        return Split.of(np.zeros(1), np.zeros(1), np.zeros(1), room)

    threshold, margin = probable_threshold(p, criterion.objective.b)
    # One sampled item beyond the margin: it may be the first of a large tie.
    highest = p[p > threshold + margin].min(initial=1)
    near = sample[(p >= threshold - margin) & (p <= highest)]
    ends = np.array([[near.min()], [near.max()]] if len(near) else [[0], [0]], np.float64)
    return Split.of(ends[0], ends[1], np.array([len(near) / len(p) * size]), room)


def _outer_cells(guess: Split, power_sums: Floats, criterion: Criterion) -> Cells:
    """One cell for all that lies above the guessed interval, and one for all below."""
    least, greatest = criterion.valid_range
    above = [np.nextafter(guess.highs[0], np.inf), greatest]
    below = [least, np.nextafter(guess.lows[0], -np.inf)]
    return Cells.of(np.array([above, below]), power_sums)


def _power_sums(logits: bool, items: Items) -> Floats:
    return item_powers(as_probabilities(items.values, logits))


def _first_pass(guesses: list[Split], criterion: Criterion, chunk: Items) -> _FirstPass:
    found = _FirstPass(np.empty((len(guesses), 2, 1 + POWERS)), [])
    for row, guess in enumerate(guesses):
        values = as_floats(chunk.values[row])
        limits = BELOW_VALID, np.nextafter(guess.lows[0], -np.inf), guess.highs[0], ABOVE_VALID
        found.outside[row], _, inside = survey(
            values, kernel_probabilities(values, criterion), limits
        )
        buckets = guess.run(partial(_power_sums, criterion.logits), Items(inside))
        found.buckets.append(buckets)
        if buckets.found != len(inside):  # The survey also lists NaN, and what is out of range.
            raise BadValueError
    return found
