"""Evidence for a floor, where items are weighted or err together (docs/math.md).

Each floor bounds a ratio of two sums over independent units: rows, keys or groups. The ratio's
variance gives the number of plain draws that would be as informative, and those take the usual
binomial test. One more unit is imagined to go against the floor, since the sample may have missed
such a one. With equal weights and one item a unit, this is the exact test again.
"""

from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio, sums
from fbeta._core.types import Bools, Floats, Ints
from fbeta._tune.cuts.certificates import Evidence, Trials
from fbeta._tune.cuts.running import Members, running_total

# So many imagined pairs of equal weight keep a few seen pairs from setting the classes' ratio.
_EQUAL_PAIRS = 3


class Sample(NamedTuple):
    """The items under one threshold, from the first to be selected."""

    scores: Floats
    is_positive: Bools
    weights: Floats  # All above 0.
    units: Ints  # Each item's, numbered from 0.
    counts: Floats  # How many equal items each entry stands for.


class _Moments(NamedTuple):
    """At each cut, sums over the units of a part, of the whole that it is in, and of products."""

    part: Floats
    whole: Floats
    part_squared: Floats
    product: Floats
    whole_squared: Floats

    @property
    def typical_unit(self) -> Floats:
        """The mean size of the unit that an item is in."""
        return ratio(self.whole_squared, self.whole)

    def complement(self) -> "_Moments":
        """Those of the rest of the whole."""
        return self._replace(
            part=self.whole - self.part,
            part_squared=self.whole_squared - 2 * self.product + self.part_squared,
            product=self.whole_squared - self.product,
        )

    def trials(self, imagined: Floats) -> Trials:
        """The effective count, given one more unit of the `imagined` size and with no part."""
        whole = self.whole + imagined
        share = ratio(self.part, whole)
        residuals = self.part_squared - 2 * share * self.product + share**2 * self.whole_squared
        variance = ratio(np.maximum(residuals, 0) + (share * imagined) ** 2, whole**2)
        draws = ratio(share * (1 - share), variance)
        return Trials(share * draws, np.maximum(draws - 1, 0))


def effective_evidence(sample: Sample, missed: Floats) -> Evidence:
    """The evidence before any of the items is selected, and after each.

    `missed` is the weight of each unit's positives that are not among the items.
    """
    scale = sample.weights.max(initial=0) or 1  # So that the squares cannot overflow.
    weights = sample.weights / scale
    amounts = weights * sample.counts
    hits = amounts * sample.is_positive
    units = Members(sample.units)
    hits_so_far = units.running(hits)
    selected_so_far = units.running(amounts)
    recall = _of_fixed_wholes(hits, hits_so_far, sample.units, missed / scale)
    rate = _of_fixed_wholes(amounts, selected_so_far, sample.units, np.zeros(len(missed)))
    # Each item changes the product of its own unit's hits and selection.
    before = (hits_so_far - hits) * (selected_so_far - amounts)
    product = running_total(0.0, hits_so_far * selected_so_far - before)
    precision = _Moments(recall.part, rate.part, recall.part_squared, product, rate.part_squared)

    # An unseen error weighs as much as the heaviest item on its side of the cut would, if it had
    # that label; or as a typical unit, if that is more.
    class_ratio = _class_ratio(sample)
    as_positive = np.where(sample.is_positive, weights, weights * class_ratio)
    as_negative = np.where(sample.is_positive, weights / class_ratio, weights)
    miss = np.maximum(_heaviest_so_far(as_positive[::-1])[::-1], recall.typical_unit)
    false_alarm = np.maximum(_heaviest_so_far(as_negative), precision.typical_unit)
    selection = np.maximum(_heaviest_so_far(weights), precision.typical_unit)

    # If not even one item can be certified, selecting none is a failure, and no answer.
    at_least_one = np.maximum(np.arange(len(weights) + 1), min(1, len(weights)))
    left_out = rate.complement().trials(selection)
    # Within a tie, the sizes would depend on the order of the rows.
    is_edge = np.append(np.inf, sample.scores) != np.append(sample.scores, np.nan)
    sizes = np.maximum.accumulate(ratio(precision.whole, false_alarm) * is_edge)
    return Evidence(
        precision=precision.trials(false_alarm),
        recall=recall.trials(miss),
        left_out=Trials(left_out.hits[at_least_one], left_out.draws[at_least_one]),
        sizes=sizes,
        most=sizes[-1:],
    )


def _of_fixed_wholes(amounts: Floats, so_far: Floats, units: Ints, missed: Floats) -> _Moments:
    """For the selected part of each unit's whole. `so_far` is that part, just after each item."""
    wholes = sums(units, amounts, len(missed)) + missed
    return _Moments(
        part=running_total(0.0, amounts),
        whole=wholes.sum(keepdims=True),
        part_squared=running_total(0.0, amounts * (2 * so_far - amounts)),
        product=running_total(0.0, amounts * wholes[units]),
        whole_squared=np.array([wholes @ wholes]),
    )


def _heaviest_so_far(weights: Floats) -> Floats:
    return np.maximum.accumulate(np.append(0.0, weights))


def _class_ratio(sample: Sample) -> float:
    """How many times as much a positive weighs as a negative of a like score.

    It is 1 if rows were sampled by their scores, and small if only negatives were downsampled.
    """
    if len(sample.weights) == 0 or np.ptp(sample.weights) == 0:
        return 1.0
    ties = np.append(0, np.cumsum(sample.scores[1:] != sample.scores[:-1]))
    logs = np.log(sample.weights)
    positive, negative = (
        ratio(sums(ties, logs * side), sums(ties, side), otherwise=np.nan)
        for side in (sample.counts * sample.is_positive, sample.counts * ~sample.is_positive)
    )
    pairs = [positive - negative, positive[1:] - negative[:-1], positive[:-1] - negative[1:]]
    return float(np.exp(np.nanmedian(np.concatenate([*pairs, np.zeros(_EQUAL_PAIRS)]))))
