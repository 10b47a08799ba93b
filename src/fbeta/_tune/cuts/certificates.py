"""Which cuts meet their floors on the population (docs/math.md, "Certified floors").

Each floor is a binomial test. Recall and the rate only grow as the threshold falls, so one test at
each cut is enough. Precision may do anything, so its tests are made in a fixed sequence.
"""

from typing import NamedTuple, Self

import numpy as np

from fbeta._core.arithmetic import TIE, InterleavedGroups, ratio, running_total, sums
from fbeta._core.constraints import Floors
from fbeta._core.measures import Confusion
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Bools, Floats, Ints

# Each start of the sequence selects this many times as much as the last, and has this much less of
# the error budget.
_GROWTH = 2.5
_DECAY = 0.6

# So many imagined pairs of equal weight keep a few seen pairs from setting the classes' ratio.
_EQUAL_PAIRS = 3


class Trials(NamedTuple):
    """A binomial count at each cut. It need not be whole."""

    hits: Floats
    draws: Floats


class Evidence(NamedTuple):
    """What the tests rest on. The last axis runs from selecting nothing to selecting all."""

    precision: Trials
    recall: Trials
    left_out: Trials
    sizes: Floats  # How many independent draws each cut selects. It never falls.
    most: Floats  # How many there are to select.

    @classmethod
    def of_draws(cls, counts: Confusion, items: Floats) -> Self:
        """Return the evidence of so many independent `items` of equal weight."""
        selected = counts.selected
        return cls(
            precision=Trials(counts.tp, selected),
            recall=Trials(counts.tp, counts.positives),
            # If not even one item can be certified, selecting none is a failure, and no answer.
            left_out=Trials(items - np.maximum(selected, 1), items),
            sizes=selected,
            most=items,
        )


class Certified(NamedTuple):
    """What is certified of one set's cells, and of the edges between them."""

    edges: Bools
    cells: Bools  # Whether a cut within it may be certified.
    unsettled: Bools  # Whether splitting it could change which cuts are.


def certified_edges(floors: Floors, evidence: Evidence, is_edge: Bools) -> Bools:
    """Return which cuts are certified."""
    certified = _passes_recall_and_rate(floors, evidence.recall, evidence.left_out)
    if floors.min_precision is not None:
        certified &= _fixed_sequence(floors, evidence, is_edge).levels > 0
    return certified


def certified_cells(floors: Floors, counts: Confusion, items: Floats) -> Certified:
    """Certify one set's cells of independent items, given the counts at their edges."""
    tp = counts.tp
    selected = counts.selected
    evidence = Evidence.of_draws(counts, items)
    edges = _passes_recall_and_rate(floors, evidence.recall, evidence.left_out)
    # A cut within a cell has at most the hits of its end, and at least the size of its start.
    most_hits = Trials(tp[1:], counts.positives[1:])
    cells = _passes_recall_and_rate(floors, most_hits, Trials(evidence.left_out.hits[:-1], items))
    if floors.min_precision is None:
        return Certified(edges, cells, np.zeros(len(cells), bool))

    levels, starts = _fixed_sequence(floors, evidence, np.ones(len(tp), bool))
    is_alive = levels[:-1] > 0
    budget = _budget(floors)
    holds_a_start = np.diff(starts.searchsorted(selected)) > 0
    unsettled = np.zeros(len(cells), bool)
    # A walk could fail in a cell whose negatives come first, or start in one whose positives do.
    alive = np.flatnonzero(is_alive)
    worst_size = tp[alive] + counts.fp[alive + 1]
    worst = _binomial_tail(tp[alive], worst_size, floors.min_precision, levels[alive])
    unsettled[alive] = worst > levels[alive]
    waiting = np.flatnonzero(holds_a_start & ~is_alive)
    best_size = tp[waiting + 1] + counts.fp[waiting]
    unsettled[waiting] = (
        _binomial_tail(tp[waiting + 1], best_size, floors.min_precision, budget) <= budget
    )
    return Certified(edges & (levels > 0), cells & is_alive, unsettled)


def fewest_hits(floors: Floors, positives: Floats) -> Ints:
    """Return the hits that the recall takes, for a column of sets; or more than there are."""
    assert floors.min_recall is not None
    least = np.ceil(floors.min_recall * (1 - TIE) * positives)
    if floors.confidence is not None:
        budget = _budget(floors)
        margin = np.sqrt(-np.log(budget) * positives.max() / floors.copies / 2)  # Hoeffding's.
        tried = floors.copies * np.minimum(least + np.arange(margin + 1), positives)
        chances = _binomial_tail(tried, floors.copies * positives, floors.min_recall, budget)
        least += np.count_nonzero(chances > budget, axis=1, keepdims=True)
    return np.asarray(least, np.intp)


def ranks_of_starts(floors: Floors, items: Floats) -> Ints:
    """Return, for a column of sets' sizes, the rank 1 and those at which a walk may start."""
    ranks = [np.ones(items.shape)]
    if floors.min_precision is not None and floors.confidence is not None:
        starts, _ = _walk_starts(floors.min_precision, _budget(floors), floors.copies * items)
        nearest = np.rint(np.minimum(starts / floors.copies, items))
        ranks += [*nearest, *(nearest + 1)]
    return np.concatenate(ranks, axis=1).astype(np.intp)


def _budget(floors: Floors) -> float:
    """Return the chance of being wrong that each floor may take."""
    assert floors.confidence is not None
    return (1 - floors.confidence) / len(floors.given)


def _passes_recall_and_rate(floors: Floors, recall: Trials, left_out: Trials) -> Bools:
    """Return where the tests of recall and of the rate pass."""
    budget = _budget(floors)
    passes = np.ones(recall.hits.shape, bool)
    if floors.min_recall is not None:
        passes &= _binomial_tail(*recall, floors.min_recall, budget) <= budget
    if floors.max_rate is not None:
        passes &= _binomial_tail(*left_out, 1 - floors.max_rate, budget) <= budget
    return passes


class _FixedSequence(NamedTuple):
    levels: Floats  # The level of the test that each cut passed, or 0 if it passed none.
    starts: Floats


def _fixed_sequence(floors: Floors, evidence: Evidence, is_edge: Bools) -> _FixedSequence:
    """Test precision down the cuts from each start, until a test fails."""
    assert floors.min_precision is not None
    selected = evidence.sizes
    starts, shares = _walk_starts(floors.min_precision, _budget(floors), evidence.most)
    p_values = _binomial_tail(*evidence.precision, floors.min_precision, shares[shares > 0].min())

    levels = np.zeros(selected.shape)
    level = np.zeros(1)
    sizes = selected.reshape(-1, selected.shape[-1])
    least = sizes.min(axis=0)
    most = sizes.max(axis=0)
    for start, stop, share in zip(starts, [*starts[1:], np.inf], shares, strict=True):
        level = level + share
        span = np.s_[..., most.searchsorted(start.min()) : least.searchsorted(np.max(stop))]
        on_this_walk = is_edge[span] & (selected[span] >= start) & (selected[span] < stop)
        has_failed = np.logical_or.accumulate(on_this_walk & (p_values[span] > level), axis=-1)
        levels[span] += level * (on_this_walk & ~has_failed)
        # A walk that reaches the next hands on its share.
        level = level * ~has_failed.any(axis=-1, keepdims=True)
    return _FixedSequence(levels, np.ravel(starts))


def _walk_starts(floor: float | Floats, budget: float, items: Floats) -> tuple[Floats, Floats]:
    """Return the sizes at which walks start, and their shares of the budget, on a new first axis.

    They depend on the number of items alone, and not on any label.
    """
    floors, items = np.broadcast_arrays(np.clip(floor, 1e-300, np.nextafter(1, 0)), items)
    # The fewest items that pass at the first share, if all are positive.
    first = np.ceil(np.log(budget * (1 - _DECAY)) / np.log(floors))
    count = 1 + int(np.log(np.max(items / first, initial=1)) / np.log(_GROWTH))
    steps = np.arange(count).reshape(-1, *[1] * first.ndim)
    starts = np.ceil(first * _GROWTH**steps)
    weights = _DECAY**steps * ((starts <= items) | (steps == 0))
    return starts, budget * weights / weights.sum(axis=0)


def _binomial_tail(
    hits: Floats, trials: Floats, rate: float | Floats, enough: float | Floats
) -> Floats:
    """Return the chance of at least so many hits at this rate, or a bound if that is `enough`."""
    with postponing_forks():
        from scipy.special import betainc  # Slow to import, and needed for nothing else here.

    hits, trials, rates = np.broadcast_arrays(hits, trials, rate)
    excess = np.maximum(hits - rates * trials, 0)
    chances: Floats = np.exp(-2 * excess * ratio(excess, trials))  # Hoeffding's bound.
    # Without an excess the chance is at least a half, which fails any test.
    in_doubt = (excess > 0) & (chances > enough)
    hits = hits[in_doubt]
    chances[in_doubt] = betainc(hits, trials[in_doubt] - hits + 1, rates[in_doubt])
    chances[rates == 0] = 0  # Every population meets a floor of 0.
    return chances


# Effective counts, for items that are not plain independent draws.


class RankedItems(NamedTuple):
    """The items under one threshold, from the first to be selected."""

    scores: Floats
    is_positive: Bools
    weights: Floats  # All above 0.
    units: Ints  # Each item's, numbered from 0.
    counts: Floats  # How many equal items each entry stands for.


def effective_evidence(sample: RankedItems, missed: Floats, copies: float = 1.0) -> Evidence:
    """Return the evidence of items that are weighted or err together, at each cut.

    Each floor bounds a ratio of two sums over independent units: rows, keys or groups. The ratio's
    variance gives the number of plain draws that would be as informative, and those take the usual
    binomial test. One more unit is imagined to go against the floor, since the sample may have
    missed such a one. With equal weights and one item a unit, this is the exact test again.

    `missed` is the weight of each unit's positives that are not among the items. With `copies`, it
    is the evidence if each unit had come so many times, though the imagined one still comes once.
    """
    scale = sample.weights.max(initial=0) or 1  # So that the squares cannot overflow.
    weights = sample.weights / scale
    amounts = weights * sample.counts
    hits = amounts * sample.is_positive
    units = InterleavedGroups(sample.units)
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
    # Even a cut that selects the whole sample leaves out the population's rows below its last.
    heaviest_left = np.maximum(_heaviest_so_far(as_positive[::-1])[::-1], as_positive[-1:].sum())
    miss = np.maximum(heaviest_left, recall.typical_unit)
    false_alarm = np.maximum(_heaviest_so_far(as_negative), precision.typical_unit)
    selection = np.maximum(_heaviest_so_far(weights), precision.typical_unit)

    # If not even one item can be certified, selecting none is a failure, and no answer.
    at_least_one = np.maximum(np.arange(len(weights) + 1), min(1, len(weights)))
    left_out = rate.complement().trials(selection, copies)
    # Within a tie, the sizes would depend on the order of the rows.
    is_edge = np.append(np.inf, sample.scores) != np.append(sample.scores, np.nan)
    sizes = copies * np.maximum.accumulate(ratio(precision.whole, false_alarm) * is_edge)
    return Evidence(
        precision=precision.trials(false_alarm, copies),
        recall=recall.trials(miss, copies),
        left_out=Trials(left_out.hits[at_least_one], left_out.draws[at_least_one]),
        sizes=sizes,
        most=sizes[-1:],
    )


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
        """Return the moments of the rest of the whole."""
        return self._replace(
            part=self.whole - self.part,
            part_squared=self.whole_squared - 2 * self.product + self.part_squared,
            product=self.whole_squared - self.product,
        )

    def trials(self, imagined: Floats, copies: float) -> Trials:
        """Return the effective count, with one more unit of the `imagined` size and no part."""
        whole = copies * self.whole + imagined
        share = ratio(copies * self.part, whole)
        residuals = self.part_squared - 2 * share * self.product + share**2 * self.whole_squared
        variance = ratio(copies * np.maximum(residuals, 0) + (share * imagined) ** 2, whole**2)
        draws = ratio(share * (1 - share), variance)
        return Trials(share * draws, np.maximum(draws - 1, 0))


def _of_fixed_wholes(amounts: Floats, so_far: Floats, units: Ints, missed: Floats) -> _Moments:
    """Return the moments of each unit's selected part, which is `so_far` just after each item."""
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


def _class_ratio(sample: RankedItems) -> float:
    """Estimate how many times as much a positive weighs as a negative of a like score.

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
