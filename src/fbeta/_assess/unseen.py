"""What a sample may lack: heavy items, and the positives of rare labels.

Limits allow for an outcome that a sample may have missed by imagining one. Under sampling weights
it matters greatly what that item weighs, and the sample's own weights must show how it was drawn.

In a long tail, many labels have so few positives that their scores are biased. Averaging them
shrinks the variance of the mean, but not its bias. docs/uncertainty.md explains both allowances.
"""

from typing import NamedTuple, Self

import numpy as np

from fbeta._assess.predictions import (
    CountedItems,
    PositiveItems,
    classes_in_mean,
    effective_count,
    row_weights,
    typical_size,
)
from fbeta._core.arithmetic import ratio, sums
from fbeta._core.measures import Confusion, Proportion
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.counts import SetCounts
from fbeta._data.task import LabelledTask

# Weights that differ by less than this factor hide nothing that equal weights would show.
_FAR_HEAVIER = 2.0
# A label is scarce if it has fewer positives than this.
_SCARCE = 2
# A tail is long if there are at least so many scarce labels, and so many times the square root of
# the number of labels. The bias grows with their share, and the standard error falls with the root.
_FEWEST_LABELS = 5
_TIMES_THE_ROOT = 1.3
_POOLED_BELOW = 5
# An outcome that a sample lacks may still be expected three times in it. What those items would
# do to a difference is taken for two standard deviations of further noise.
_UNSEEN_ITEMS = 3
_DEVIATIONS = 2
_FEW_POSITIVES = 10
# What one item adds to a `Confusion`.
_HIT = np.array([1, 0, 0, 0])
_FALSE_ALARM = np.array([0, 1, 0, 1])
_MISS = np.array([0, 0, 1, 0])
_REJECTION = np.array([0, 0, 0, 1])


class UnseenWeights(NamedTuple):
    """The weight of one more item of each outcome."""

    tp: float
    fp: float
    fn: float
    tn: float

    @classmethod
    def of(cls, prediction: CountedItems) -> Self:
        if prediction.task.truth.weights is None:
            return cls(1.0, 1.0, 1.0, 1.0)
        items = prediction.items
        return cls.like(
            tp=items.weights[items.is_true & items.is_predicted],
            fp=items.weights[~items.is_true],
            fn=items.weights[~items.is_predicted],
            tn=_true_negative_weights(prediction.task, items),
        )

    @classmethod
    def like(cls, tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Self:
        """Infer them from the weights of the items that were seen, of which any may be empty.

        An audit draws rows by their side of the cut, so a miss weighs as a true negative does.
        Downsampling draws them by their class, so a miss weighs as a hit does. A side of the cut
        that has both classes tells the two apart. Without one, the heavier reading is taken.
        """
        tp, fp, fn, tn = (weights[weights > 0] for weights in (tp, fp, fn, tn))
        hit, false_alarm, miss, rejection = map(typical_size, (tp, fp, fn, tn))
        thinning = _thinning(fn, tn) or _thinning(tp, fp)

        miss = max(miss, hit, rejection / (thinning or 1))
        if not false_alarm:
            false_alarm = min(hit * thinning, rejection) if hit and thinning else rejection
        hit = hit or false_alarm / (thinning or 1)
        weights = hit, max(false_alarm, hit), miss, rejection
        return cls(*(weight or max(weights) or 1.0 for weight in weights))


def _true_negative_weights(task: LabelledTask, *listed: PositiveItems) -> Floats:
    """Return the weights of the rows that hold a true negative of all the `listed` predictions."""
    row_count = task.sets.shape[0]
    classes = classes_in_mean(task)
    places = classes * int(np.prod(task.sets.shape[1:]))
    positions = np.unique(np.concatenate([items.positions for items in listed]))
    positive_counts = np.bincount(positions // places, minlength=row_count)
    item_counts = places
    if task.truth.exists is not None:
        item_counts = classes * task.truth.exists.reshape(row_count, places // classes).sum(axis=1)
    return np.asarray(row_weights(task)[item_counts > positive_counts])


def _excess_weight(unseen: float, seen: float) -> float:
    """Return the part of an `unseen` item's weight that the noise of those `seen` leaves out."""
    return max(0.0, unseen - _FAR_HEAVIER * seen)


def unseen_share(shares: Floats, deviations: Floats) -> float:
    """Return the excess share of a unit in a mean whose heavy units vary less than its light ones.

    Each unit has its share of the mean, and adds its deviation to that mean.
    """
    squares = ratio(deviations, shares) ** 2
    if not squares.any():
        return 0.0
    return _excess_weight(typical_size(shares), float(np.average(shares, weights=squares)))


def _thinning(positives: Floats, negatives: Floats) -> float | None:
    """Return how many times heavier the negatives on one side of the cut are, or None if unknown.

    The lightest of each class are compared. Their means would also differ where rows were drawn by
    their scores, since the negatives then lie where fewer rows were drawn.
    """
    if not len(positives) or not len(negatives):
        return None
    return max(1.0, float(negatives.min() / positives.min()))


# The noise that resampling cannot show in a difference, as a standard deviation.


def noise_of_unseen_units(sizes: Floats, gains: Floats) -> float:
    """Return the noise from heavy units, which may differ as much as the light ones do."""
    gap = typical_size(np.abs(ratio(gains, sizes)))
    return _UNSEEN_ITEMS * unseen_share(sizes, gains) * gap / _DEVIATIONS


def noise_of_unseen_items(first: CountedItems, second: CountedItems, positives: float) -> float:
    """Return the noise from items that would each decide far more than those that were seen.

    They are heavy rows, or any positive if there are too few to show what a freer selection gains.
    """
    imagined = []
    if first.task.truth.weights is not None:
        imagined += _heavy_items(first, second)
    if positives < _FEW_POSITIVES and _one_selects_more_freely(first.counts, second.counts):
        weight = typical_size(first.items.weights[first.items.is_true])
        imagined += [(weight, _HIT, _MISS), (weight, _MISS, _HIT)]
    effects = [
        np.abs(_rise(first, weight * to_first) - _rise(second, weight * to_second)).max()
        for weight, to_first, to_second in imagined
        if weight > 0
    ]
    return float(max(effects, default=0)) / _DEVIATIONS


def _heavy_items(first: CountedItems, second: CountedItems) -> list[tuple[float, Ints, Ints]]:
    """Return each kind of item's excess weight, and its outcome under each prediction."""
    one, other = first.items, second.items
    weights = np.concatenate([one.weights, other.weights])
    seen = float(ratio(weights.sum(), np.count_nonzero(weights)))
    is_shared = np.isin(one.positions, other.positions[other.is_predicted])
    is_own = ~np.isin(other.positions, one.positions[one.is_predicted])
    misses = one.weights[~one.is_predicted & ~is_shared]
    rejections = _true_negative_weights(first.task, one, other)

    def unseen_among(items: PositiveItems, wanted: Bools) -> UnseenWeights:
        selected = items.is_predicted & wanted
        hits, alarms = (items.weights[selected & each] for each in (items.is_true, ~items.is_true))
        return UnseenWeights.like(hits, alarms, misses, rejections)

    both = unseen_among(one, is_shared)
    only_first = unseen_among(one, ~is_shared)
    only_second = unseen_among(other, is_own)
    kinds = [
        (both.fn, _MISS, _MISS),
        (both.fp, _FALSE_ALARM, _FALSE_ALARM),
        (only_first.tp, _HIT, _MISS),
        (only_first.fp, _FALSE_ALARM, _REJECTION),
        (only_second.tp, _MISS, _HIT),
        (only_second.fp, _REJECTION, _FALSE_ALARM),
    ]
    return [(_excess_weight(weight, seen), a, b) for weight, a, b in kinds]


def _one_selects_more_freely(first: SetCounts, second: SetCounts) -> bool:
    more_hits = first.confusion.tp.sum() - second.confusion.tp.sum()
    more_alarms = first.confusion.fp.sum() - second.confusion.fp.sum()
    return bool(more_alarms != 0 and more_hits * more_alarms >= 0)


def _rise(prediction: CountedItems, item: Floats) -> Floats:
    """Return how far the mean score would rise if each set in turn had the unseen items."""
    objective = prediction.objective
    counts = prediction.counts
    with_items = Confusion(*(np.array(counts.confusion) + _UNSEEN_ITEMS * item[:, None]))
    return counts.shares * (objective(with_items) - objective(counts.confusion))


# Long tails.


class Tail(NamedTuple):
    """The number of positive items in each set, whatever they weigh, and its share of the mean."""

    positives: Floats
    shares: Floats
    can_be_pooled: bool  # Only a proportion is the same for one label as for many like it.

    @classmethod
    def of(cls, prediction: CountedItems) -> Self:
        """Return the tail of a prediction's sets, which depends on the truth alone."""
        items = prediction.items
        is_seen = items.is_true & (items.weights > 0)
        seen = np.bincount(items.sets[is_seen], minlength=len(items.missed))
        can_be_pooled = isinstance(prediction.objective, Proportion)
        return cls(seen + items.missed, prediction.counts.shares, can_be_pooled)

    @property
    def is_scarce(self) -> Bools:
        """Which labels have too few positives to say anything of their scores."""
        return self.positives < _SCARCE

    @property
    def is_long(self) -> bool:
        """Whether the bias may be as large as the standard error."""
        # The jackknife removes less of the bias of a measure that is no proportion.
        biased_below = _SCARCE if self.can_be_pooled else _POOLED_BELOW
        scarce = self.shares[(self.positives < biased_below) & (self.shares > 0)]
        root = effective_count(self.shares) ** 0.5
        return len(scarce) >= _FEWEST_LABELS and scarce.sum() * root > _TIMES_THE_ROOT

    def pooled(self, prediction: CountedItems) -> tuple[PositiveItems, SetCounts]:
        """Merge the rare sets into one, which has the share of them all."""
        items = prediction.items
        is_common = self.positives >= _POOLED_BELOW
        merged = np.where(is_common, np.cumsum(is_common), 0)
        confusion = Confusion(*(sums(merged, each) for each in prediction.counts.confusion))
        items = items._replace(sets=merged[items.sets], missed=sums(merged, items.missed))
        return items, SetCounts(confusion, sums(merged, self.shares))
