"""The labelled scores that a calibration is fitted to: flattened, and then sorted or binned."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curves import cache_sized_slices, on_log_odds_scale
from fbeta._calibrate.regression import log_losses, sums_between
from fbeta._core.arithmetic import logit, sigmoid
from fbeta._core.jit import as_doubles, as_floats, bare_kernel, read_only, subkernel
from fbeta._core.lanes import prefetch_one
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.backends.backend import Backend, InMemory
from fbeta._data.checks import are_probabilities, check_probabilities, describe_first
from fbeta._data.task import LabelledTask

# The squares of larger scores could overflow.
_LARGEST = np.float64(1e100)
# Nearer to 0 or 1 than this, a probability says more about rounding than about the item.
_NEAREST = 1e-15

# The limits on one column's bins.
_MOST_BINS = 4096
_FEWEST_BINS = 64
# The columns share so many bins. A longer column gets more, as it can resolve a finer curve.
_SHARED_BINS = 1 << 15
_BINS_PER_ROOT = 2
_ITEMS_A_BIN = 4  # Fewer are not worth merging.
_SURVEYED = 1 << 16
_AHEAD = 32
# A float's bits, read as an integer, rise by so much each time that it doubles.
_OCTAVE = 2.0**52
_BITS_OF_ONE = 1023 << 52
_UNCLIPPED = -np.inf, -np.inf


class Observations(NamedTuple):
    """A task's stored items, flat and row by row.

    An item of weight zero teaches nothing, but stacking may use its score for the rest of its row.
    """

    scores: Array  # Probabilities if there is a `clip`, and otherwise on the log-odds scale.
    truth: Array  # Booleans, or the share of each item's weight that is positive.
    weights: Floats | None  # They count items, since the priors are measured against them.
    columns: Ints
    column_count: int
    clip: tuple[float, float] | None  # As in `Curves`.
    extremes: tuple[float, float]  # Of the scores that have any weight.

    @classmethod
    def of(cls, task: LabelledTask, *, by_column: bool) -> Self:
        """Check the task's scores, and pair them with their truth."""
        values = task.values.in_memory("calibration")
        check_scores(values, task.logits)
        items = task.with_boolean_truth().labelled_items().items.map(np.ravel)
        columns = flat_columns(values) if by_column else np.zeros(len(items.values), np.int32)
        counted = items.values if items.weights is None else items.values[items.weights > 0]
        if not len(counted):
            raise ValueError("there is nothing to calibrate on: no score has a weight above zero")
        weights = None if items.weights is None else _as_counts(items.weights.astype(np.float64))
        extremes = values.extremes if weights is None else _extremes_of(counted)
        clip = None if task.logits else _clipping_range(counted, *extremes)
        count = values.shape[1] if by_column else 1
        return cls(items.values, items.truth, weights, columns, count, clip, extremes)

    def sample(self) -> "Sample":
        """Sort the items or, if they are many, bin them, so that a fit's cost stops growing."""
        items = self._that_have_weight()
        size = len(items.scores)
        count = self.column_count
        if size > _ITEMS_A_BIN * count * _bins_for(np.array(size / count), count):
            return items._binned()
        scores = on_log_odds_scale(items.scores, self.clip)
        order = np.argsort(scores)
        columns = items.columns[order].astype(np.min_scalar_type(count))
        order = order[np.argsort(columns, kind="stable")]
        weights = np.ones(size) if items.weights is None else items.weights[order]
        positives = weights * items.truth[order]
        return Sample(scores[order], weights, positives, items.columns[order], count)

    def bins(self) -> tuple[Ints, Ints]:
        """Return each item's bin, and each column's number of them. They ascend with the scores."""
        ruler = _Ruler.of(self)
        sizes, lowest, highest = _survey(self)
        counts = np.minimum(_bins_for(sizes, self.column_count), _ITEMS_A_BIN * sizes)
        low = ruler.places(lowest)
        density = (counts - 1) / np.maximum(ruler.places(highest) - low, 1e-300)
        firsts = counts.cumsum() - counts
        bins = np.empty(len(self.scores), np.uint32)
        for part in cache_sized_slices(len(bins)):
            places = ruler.places(self.scores[part])
            _find_bins(places, self.columns[part], low, density, firsts, bins[part])
        return bins, counts

    def totals(self, bins: Ints, count: int, least: tuple[float, float] = _UNCLIPPED) -> Floats:
        """Return the bins' sums of weights, positives, scores and ``1 - scores``, a row each."""
        totals = np.zeros((count, 4))
        weights = as_doubles(np.empty(0) if self.weights is None else self.weights)
        _add_to_bins(bins, as_floats(self.scores), read_only(self.truth), weights, least, totals)
        return totals.T

    def _binned(self) -> "Sample":
        """Return an entry for each occupied bin, at its mean score or its mean probability."""
        bins, counts = self.bins()
        totals = self.totals(bins, counts.sum(), _least_chances(self.clip))
        is_occupied = totals[0] > 0
        weights, positives, moments, complements = totals.compress(is_occupied, axis=1)
        means = moments / weights
        if self.clip is not None:
            means = np.log(moments / complements).clip(*self.clip)
        owners = np.repeat(np.arange(len(counts), dtype=self.columns.dtype), counts)
        return Sample(means, weights, positives, owners[is_occupied], len(counts))

    def _that_have_weight(self) -> Self:
        if self.weights is None or self.weights.all():
            return self
        kept = np.flatnonzero(self.weights)
        return self._replace(
            scores=self.scores[kept],
            truth=self.truth[kept],
            weights=self.weights[kept],
            columns=self.columns[kept],
        )


@dataclass(frozen=True)
class Sample:
    """Entries sorted by column and then by score. Each is one item, or several of a like score."""

    scores: Floats  # On the log-odds scale.
    weights: Floats  # All above zero.
    positives: Floats  # The part of the weight that is positive.
    columns: Ints
    count: int  # The number of columns, some of which may have no entry.

    @cached_property
    def edges(self) -> Ints:
        """Where each column begins, and where the last ends."""
        return np.searchsorted(self.columns, np.arange(self.count + 1, dtype=self.columns.dtype))

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.edges)

    def only(self, wanted: Bools) -> Self:
        """Return the `wanted` columns, numbered anew."""
        kept = self.for_each_entry(wanted)
        count = int(wanted.sum())
        columns = np.repeat(np.arange(count, dtype=self.columns.dtype), self.sizes[wanted])
        parts = self.scores[kept], self.weights[kept], self.positives[kept]
        return type(self)(*parts, columns, count)

    def pooled(self) -> "Sample":
        """Return all the columns as one."""
        if self.count == 1:
            return self
        shares = self.positives / self.weights
        columns = np.zeros_like(self.columns)
        extremes = _extremes_of(self.scores)
        return Observations(self.scores, shares, self.weights, columns, 1, None, extremes).sample()

    def for_each_entry(self, per_column: Array) -> Array:
        return np.repeat(per_column, self.sizes)

    def totals(self, values: Floats) -> Floats:
        """Return the sum of the entries' `values` in each column."""
        return sums_between(self.edges, values)

    def along_lines(self, intercepts: Floats, slopes: Floats) -> Floats:
        """Return each entry's log-odds, on its column's line."""
        log_odds = self.for_each_entry(slopes) * self.scores
        log_odds += self.for_each_entry(intercepts)
        return log_odds

    def losses(self, log_odds: Floats) -> Floats:
        """Return each column's log loss."""
        return self.totals(log_losses(log_odds, self.weights, self.positives))

    def quantiles(self, share: float) -> Floats:
        """Return the score of the entry this far through each column. No column may be empty."""
        places = np.rint(share * (self.sizes - 1)).astype(np.intp)
        return np.asarray(self.scores[self.edges[:-1] + places])


def are_moderate(scores: InMemory) -> bool:
    """Tell whether the scores are small enough to square. NaN is not."""
    low, high = scores.extremes
    return bool(-_LARGEST <= low <= high <= _LARGEST)


def check_scores(scores: Backend, logits: bool) -> None:
    """Refuse scores that are not probabilities or, with `logits`, are too large to square."""
    # The extremes are quicker to find than a fault is.
    if isinstance(scores, InMemory):
        is_on_scale = logits or are_probabilities(*scores.extremes)
        if is_on_scale and are_moderate(scores):
            return
    check_probabilities(scores, "scores", logits=logits)
    if logits and (fault := describe_first(scores, "scores", lambda s: np.abs(s) > _LARGEST)):
        raise ValueError(f"{fault}, which is too large to calibrate; rescale the scores")


def flat_columns(matrix: InMemory, numbers: Ints | None = None) -> Ints:
    """Return each stored item's column, by position or by its entry in `numbers`."""
    if numbers is None:
        numbers = np.arange(matrix.shape[1])
    columns = matrix.for_each_column(numbers.astype(np.int32))
    return np.broadcast_to(columns, matrix.items.shape).flatten()


def _as_counts(weights: Floats) -> Floats:
    """Scale weights to the evidence that they are, which a calibration's priors are set against.

    If even the lightest item stands for many, they were sampled, and it is still one observation.
    If they average below 1, they are shares.
    """
    counted = weights[weights > 0]
    return np.asarray(weights / np.clip(1, counted.min(), counted.mean()))


def _extremes_of(scores: Array) -> tuple[float, float]:
    return float(scores.min()), float(scores.max())


def _clipping_range(proba: Array, lowest: float, highest: float) -> tuple[float, float]:
    """Return the log-odds at which to clip these probabilities.

    A forest's vote of exactly 0 means "less than one tree", so it goes halfway to the next value.
    """
    from_zero = from_one = 0.0
    if lowest <= 0:
        from_zero = float(proba[proba > 0].min(initial=0.02)) / 2
    if highest >= 1:
        from_one = (1 - float(proba[proba < 1].max(initial=0.98))) / 2
    return float(logit(max(from_zero, _NEAREST))), -float(logit(max(from_one, _NEAREST)))


class _Ruler(NamedTuple):
    """The scale on which bins are even: about the log-odds, with the tails drawn in.

    It only places the bins, so a float's bits can stand in for the logarithms, which would take
    most of a calibration's time.
    """

    least: tuple[float, float]
    middle: float
    scale: float

    @classmethod
    def of(cls, items: Observations) -> Self:
        """Fit a ruler to the bulk of the scores, whatever their outliers."""
        least = _least_chances(items.clip)
        some = np.sort(items.scores[:: 1 + len(items.scores) // _SURVEYED])
        places = np.rint(np.array([0.05, 0.5, 0.95]) * (len(some) - 1)).astype(int)
        landmarks = [*as_doubles(some[places]), *items.extremes]
        low, middle, high, lowest, highest = (_rough_log_odds(each, least) for each in landmarks)
        return cls(least, float(middle), float((high - low) / 4 or (highest - lowest) / 4 or 1))

    def places(self, scores: Array) -> Floats:
        places = np.empty(len(scores))
        _find_places(as_floats(scores), *self, places)
        return places


def _least_chances(clip: tuple[float, float] | None) -> tuple[float, float]:
    """Return the least chance of either class that the `clip` leaves."""
    return _UNCLIPPED if clip is None else (float(sigmoid(clip[0])), float(sigmoid(-clip[1])))


def _survey(items: Observations) -> tuple[Ints, Floats, Floats]:
    """Return each column's number of scores, its lowest and its highest."""
    count = items.column_count
    low, high = items.extremes
    if count == 1:
        return np.array([len(items.scores)]), np.array([low]), np.array([high])
    sizes = np.zeros(count, np.intp)
    lowest = np.full(count, high)
    highest = np.full(count, low)
    _survey_columns(as_floats(items.scores), items.columns, sizes, lowest, highest)
    return sizes, lowest, highest


def _bins_for(sizes: Array, count: int) -> Ints:
    wanted = np.maximum(_SHARED_BINS / count, _BINS_PER_ROOT * np.sqrt(sizes))
    return np.asarray(np.clip(wanted, _FEWEST_BINS, _MOST_BINS), np.intp)


@subkernel
def _rough_log2(value: float) -> float:
    """Return a base-2 logarithm that is exact at the powers of two, and linear between them."""
    # Subtracting among the integers keeps the digits that tell close scores apart.
    return float(np.float64(value).view(np.int64) - _BITS_OF_ONE) / _OCTAVE


@subkernel
def _chances(proba: float, least: tuple[float, float]) -> tuple[float, float]:
    """Return the chance of either class. Near 1, only the second keeps its digits in a sum."""
    return max(proba, least[0]), max(1.0 - proba, least[1])


@bare_kernel
def _rough_log_odds(score: float, least: tuple[float, float]) -> float:
    if least[0] < 0:
        return score
    chance, complement = _chances(score, least)
    return _rough_log2(chance) - _rough_log2(complement)


@bare_kernel
def _find_places(
    scores: Floats, least: tuple[float, float], middle: float, scale: float, places: Floats
) -> None:
    for at in range(len(scores)):
        distance = (_rough_log_odds(np.float64(scores[at]), least) - middle) / scale
        places[at] = math.copysign(_rough_log2(1 + abs(distance)), distance)


@bare_kernel
def _survey_columns(scores: Floats, columns: Ints, sizes: Ints, low: Floats, high: Floats) -> None:
    """Count each column's scores, and find the lowest and the highest."""
    for at in range(len(scores)):
        column = np.uintp(columns[at])
        sizes[column] += 1
        low[column] = min(low[column], scores[at])
        high[column] = max(high[column], scores[at])


@bare_kernel
def _find_bins(
    places: Floats, columns: Ints, low: Floats, density: Floats, firsts: Ints, bins: Ints
) -> None:
    """Find each place's bin. A column's bins are even, and numbered from its first."""
    for at in range(len(places)):
        column = np.uintp(columns[at])
        bins[at] = firsts[column] + int((places[at] - low[column]) * density[column])


@bare_kernel
def _add_to_bins(
    bins: Ints,
    scores: Floats,
    truth: Array,
    weights: Floats,
    least: tuple[float, float],
    totals: Floats,
) -> None:
    outgrows_cache = len(totals) > _SHARED_BINS
    for at in range(len(bins)):
        if outgrows_cache and at + _AHEAD < len(bins):
            prefetch_one(totals[bins[at + _AHEAD]], 0)
        row = min(np.uintp(bins[at]), np.uintp(len(totals) - 1))
        score, complement = _chances(np.float64(scores[at]), least)
        weight = weights[at] if len(weights) else 1.0
        totals[row, 0] += weight
        totals[row, 1] += weight * truth[at]
        totals[row, 2] += weight * score
        totals[row, 3] += weight * complement
