"""The best cuts by F-beta or Jaccard, by a bucket sort that drops the hopeless buckets.

A set is counted into even buckets. A bucket stays if taking all its positives and none of its
negatives could reach the best score at any edge. Those that stay are split likewise, until their
items are few enough to compare directly. A set too long for the cache first takes two passes: one
counts its buckets, and the other keeps the run of them that can still win.
"""

import math
import sys
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fbeta._core.arithmetic import TIE, ratio
from fbeta._core.jit import as_floats, bare_kernel, read_only, subkernel
from fbeta._core.lanes import (
    AHEAD,
    LANES,
    WORD,
    bit_count,
    bits,
    first_bit,
    floor,
    highest,
    load,
    lowest,
    maximum,
    minimum,
    prefetch,
    spread,
    store,
    total,
    where,
)
from fbeta._core.measures import Confusion, Overlap
from fbeta._core.narrowing import room_for_items, running_sums
from fbeta._core.streams import Items, Stream, join_items
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.score_scale import reversal
from fbeta._data.truth import Unscored, distinct_labels
from fbeta._tune.cuts.best_cut import NO_LIFT, Cuts, Goal, Totals, positives_of, sort_rows
from fbeta._tune.cuts.histogram import (
    FEWEST_POSITIVES,
    BucketCounts,
    add_counts,
    contenders,
    sample_of,
)

_NONE_ABOVE = np.zeros(2)
_ROOM = 1 << 17  # A set that keeps many more items than this is better narrowed.

_OUTLIERS = 200  # One sampled score in so many may lie above the buckets.
_MOST_LONG_BUCKETS = 1 << 14

# The rows of the kernel's results, which are the fields of `Pruned`.
_UPPER, _LOWER, _BEST_TP, _BEST_FP, _POSITIVES, _NEGATIVES, _IS_CONSTANT, _AREA = range(8)
_MOST_BUCKETS = 1 << 11
# The columns of the stack.
_START, _STOP, _TP, _FP = range(4)
LOWEST = -sys.float_info.max
_FEW_TIED = 0.05
_FEW_ITEMS = 48  # So few are each compared with all the others.


class Pruned(NamedTuple):
    """What pruning finds for each set. The fields are named as in `Cuts`."""

    upper: Floats
    lower: Floats
    tp: Floats
    fp: Floats
    positives: Floats  # Of those that were scored.
    negatives: Floats
    is_constant: Floats
    # This is about the least area that the ROC curve could have. It is -1 for a set that is left
    # to another method, because its scores are not finite or resist even buckets.
    least_area: Floats

    def cuts(self, objective: Overlap, unscored: Unscored) -> Cuts:
        """Return the cuts, of which the `unsettled` ones mean nothing."""
        positives = self.positives + unscored.positives
        negatives = self.negatives + unscored.negatives
        return Cuts(
            value=objective(Confusion(self.tp, self.fp, positives - self.tp, negatives)),
            upper=self.upper,
            lower=self.lower,
            tp=self.tp,
            fp=self.fp,
            positives=positives,
            negatives=negatives,
            is_constant=self.is_constant * (unscored.absent == 0),
            reversal=np.zeros(len(positives)),
        )

    def unsettled(self) -> Ints:
        """Return the sets that another method must cut, or must test for reversed scores."""
        is_unsettled = self.least_area < 0
        lacks_lift = self.tp * self.negatives <= NO_LIFT * self.fp * self.positives
        if np.count_nonzero(lacks_lift):
            at_worst = reversal(self.least_area, self.positives, self.negatives)
            is_unsettled |= lacks_lift & (at_worst > 0)
        return is_unsettled.nonzero()[0]


def prune_sets(
    stream: Stream, pos_label: Hashable, objective: Overlap, missed: Floats
) -> tuple[Pruned, frozenset[Any]] | None:
    """Return each set's best cut and the labels seen, or None if buckets do not suit the scores."""
    if not stream.is_medium:
        return _prune_long(stream, pos_label, objective, missed)
    scores, truth = stream.read().arrays
    pruned = prune_medium(scores, positives_of(truth, pos_label), missed, objective)
    return pruned, distinct_labels(truth)


def prune_medium(rows: Array, positive: Bools, missed: Floats, objective: Overlap) -> Pruned:
    """Prune rows that fit in cache. Each is a whole set, but for the positives it `missed`."""
    size = rows.shape[1]
    return _prune(rows, positive, missed, _NONE_ABOVE, objective, min(3 * size, _ROOM + size // 4))


def _prune(
    rows: Array, positive: Bools, elsewhere: Floats, above: Floats, objective: Overlap, room: int
) -> Pruned:
    """Return each row's best cut, if its set has so many more positives `elsewhere`.

    `above` counts the negatives and the positives that score higher than the row's items. A row
    that would keep more than `room` items at once is left unsettled.
    """
    scores = as_floats(rows)
    count, size = scores.shape
    results = np.empty((len(Pruned._fields), count))
    _prune_rows(
        scores,
        positive,
        np.array(elsewhere, np.float64),
        (int(above[0]), int(above[1])),
        float(not objective.over_union),
        float(objective.b),
        np.empty(size, np.uint16),
        np.empty((_MOST_BUCKETS, 2), np.int32),
        np.empty((min(size, 4 * _MOST_BUCKETS) + _MOST_BUCKETS, 4), np.int64),
        np.empty(room, scores.dtype),
        np.empty(room, bool),
        results,
    )
    return Pruned(*results)


# Sets that are too long for the cache.


class EvenBuckets(NamedTuple):
    """Buckets of the width ``1 / scale``, from the score `top` down."""

    top: float
    scale: float
    size: int

    @classmethod
    def around(cls, sample: Floats, sums: Totals, objective: Overlap, size: int) -> Self | None:
        """Place buckets for `size` items like this sorted sample, unless too many would stay."""
        scores = contenders(sample, sums, Goal(objective))
        is_flat = len(scores) == len(sample) and sums.tp[-1] >= FEWEST_POSITIVES
        if is_flat or len(scores) == 0:
            return None
        outliers = len(scores) // _OUTLIERS
        inner = min(int(size**0.5), _MOST_LONG_BUCKETS)
        high = float(scores[outliers])
        width = (high - float(scores[-1])) / inner
        if not (1e-300 < width < 1e300 and abs(high) < 1e300):
            return None
        return cls(high, 1 / width, inner)


class OpenSpan(NamedTuple):
    """The buckets that may hold a set's best cut, and what else their counts say."""

    depths: tuple[float, float]  # The least and the greatest.
    size: int
    above: Floats  # The negatives and the positives in the earlier buckets.
    below: Floats  # The same in the later ones.
    whole: Floats  # The same in all the buckets.
    least_area: float


class KeptItems(NamedTuple):
    """The items of a span, with a boolean truth, and the highest score below them."""

    items: Items
    below: float


def _prune_long(
    stream: Stream, pos_label: Hashable, objective: Overlap, missed: Floats
) -> tuple[Pruned, frozenset[Any]] | None:
    """Count the buckets in one pass, and keep the items of those that stay open in a second."""
    sample = sample_of(stream)
    grids = even_buckets(stream, sample, pos_label, objective)
    if grids is None:
        return None
    count = _count_integers if _are_wide_bits(sample.truth, pos_label) else _count_chunk
    counts, labels = stream.reduce(partial(count, pos_label, grids), add_counts)
    spans = [open_span(*each, objective) for each in zip(counts, missed, strict=True)]
    kept = keep_open_items(stream, pos_label, grids, spans)
    if kept is None:
        return None
    parts = [_finish(*each, objective) for each in zip(kept, spans, missed, strict=True)]
    return Pruned(*np.concatenate(parts, axis=1)), labels


def even_buckets(
    stream: Stream, sample: Items, pos_label: Hashable, objective: Overlap
) -> list[EvenBuckets] | None:
    """Place each set's buckets by its sample, or return None if they do not suit some set."""
    if sample.weights is not None:  # The sample's margin of error takes a positive to weigh 1.
        weights = sample.weights.astype(np.float64)
        of_positives = weights * positives_of(sample.truth, pos_label)
        mean = ratio(of_positives.sum(axis=1), np.count_nonzero(of_positives, axis=1), 1)
        sample = sample._replace(weights=weights / mean[:, None])
    rows = sort_rows(sample, pos_label)
    around = (
        EvenBuckets.around(scores, Totals(sums), objective, stream.shape[1])
        for scores, sums in zip(rows.scores, rows.sums.table, strict=True)
    )
    grids = [grid for grid in around if grid is not None]
    return grids if len(grids) == stream.shape[0] else None


def keep_open_items(
    stream: Stream, pos_label: Hashable, grids: list[EvenBuckets], spans: list[OpenSpan]
) -> list[KeptItems] | None:
    """Read the items of each set's span, unless they are too many."""
    if max(span.size for span in spans) > room_for_items(stream, share=1 / 8):
        return None
    by_chunk = stream.reduce(partial(_keep_chunk, pos_label, grids, spans), list.__add__)
    return [
        KeptItems(join_items([part.items for part in parts]), max(part.below for part in parts))
        for parts in zip(*by_chunk, strict=True)
    ]


def _are_wide_bits(truth: Array, pos_label: Hashable) -> bool:
    """Return whether the labels are 0 and 1, in integers too wide to read three times."""
    is_wide = truth.dtype in (np.int32, np.int64)
    return is_wide and pos_label in (None, 1) and distinct_labels(truth) <= {0, 1}


def _count_integers(pos_label: Hashable, grids: list[EvenBuckets], chunk: Items) -> BucketCounts:
    """Let the kernel read the labels as they are. If it finds a fault, the plain way names it."""
    with suppress(BadValueError):
        unsigned = chunk.truth.view(f"u{chunk.truth.itemsize}")  # A negative label is then large.
        rows = (read_only(np.ascontiguousarray(row)) for row in unsigned)
        tables = _count_rows(grids, chunk.values, rows)
        by_label = sum(table.sum(axis=0) for table in tables)
        return tables, frozenset(np.flatnonzero(by_label).tolist())
    return _count_chunk(pos_label, grids, chunk)


def _count_chunk(pos_label: Hashable, grids: list[EvenBuckets], chunk: Items) -> BucketCounts:
    rows = (positives_of(row, pos_label) for row in chunk.truth)
    return _count_rows(grids, chunk.values, rows), distinct_labels(chunk.truth)


def _count_rows(grids: list[EvenBuckets], rows: Array, labels: Iterable[Array]) -> list[Ints]:
    tables: list[Ints] = []
    codes = np.empty(WORD, np.uint16)
    for (top, scale, size), row, truth in zip(grids, rows, labels, strict=True):
        counts = np.zeros((size, 2), np.uint32)
        scores = as_floats(row)
        positives = _count_long(scores, truth, top, scale, codes, counts.reshape(-1))
        if positives < 0:
            raise BadValueError
        counts[-1] = len(scores) - positives - counts[:, 0].sum(), positives - counts[:, 1].sum()
        tables.append(counts)
    return tables


def open_span(
    counts: Array, missed: float, objective: Overlap, sizes: Array | None = None
) -> OpenSpan:
    """Find the span from each bucket's counts. If those are weights, `sizes` counts its items."""
    cells = counts.astype(np.float64)
    sums = running_sums(cells)
    fp, tp = sums.T
    fn = tp[-1] + missed - tp
    is_open = cells.any(axis=1)
    if tp[-1]:
        best = objective.of_counts(tp, fp, fn).max()
        bounds = objective.of_counts(tp[1:], fp[:-1], fn[1:])
        is_open = (cells[:, 1] > 0) & (bounds >= best * (1 - 2 * TIE))
    opened = np.flatnonzero(is_open)
    first = int(opened[0])
    last = int(opened[-1]) if tp[-1] else first
    if sizes is not None and cells[last + 1 :].any():
        # The score below a cut must be that of an item with weight, so the span takes one in.
        last += 1 + int(cells[last + 1 :].any(axis=1).argmax())
    least_depth = float(first) if first else -np.inf
    greatest_depth = math.nextafter(last + 1, 0) if last + 1 < len(cells) else np.inf
    ordered = float(tp[:-1] @ cells[:, 0])
    tied = float(cells[:, 1] @ cells[:, 0])
    return OpenSpan(
        depths=(least_depth, greatest_depth),
        size=int((cells if sizes is None else sizes)[first : last + 1].sum()),
        above=sums[first],
        below=running_sums(cells[last + 1 :])[-1],
        whole=sums[-1],
        least_area=_least_area(ordered, tied, tp[-1] * fp[-1]),
    )


def _keep_chunk(
    pos_label: Hashable, grids: list[EvenBuckets], spans: list[OpenSpan], chunk: Items
) -> list[list[KeptItems]]:
    kept = []
    for row, (grid, span) in enumerate(zip(grids, spans, strict=True)):
        scores = as_floats(chunk.values[row])
        room = min(span.size, len(scores))
        values = np.empty(room, scores.dtype)
        positions = np.empty(room, np.intp)
        found, below = _keep_long(scores, grid.top, grid.scale, span.depths, values, positions)
        truth, *weights = (array[row][positions[:found]] for array in chunk.arrays[1:])
        items = Items(values[:found].copy(), positives_of(truth, pos_label), *weights)
        kept.append(KeptItems(items, below))
    return [kept]


def _finish(kept: KeptItems, span: OpenSpan, missed: float, objective: Overlap) -> Pruned:
    """Prune the items that were kept of one set, and put back what is known of the rest."""
    scores, positive = kept.items.at(None).arrays
    negatives, positives = span.whole[:, None]
    elsewhere = missed + positives - np.count_nonzero(positive)
    found = _prune(
        scores,
        read_only(positive),
        elsewhere,
        span.above,
        objective,
        room=2 * span.size + _MOST_BUCKETS,
    )
    return found._replace(
        lower=np.maximum(found.lower, kept.below),
        positives=positives,
        negatives=negatives,
        is_constant=np.zeros(1),
        least_area=np.where(found.least_area < 0, -1, span.least_area),
    )


@bare_kernel
def _count_long(
    scores: Floats, labels: Array, top: float, scale: float, codes: Ints, counts: Ints
) -> int:
    """Count each bucket's negatives and then its positives, in all buckets but the last.

    A score's bucket is the whole part of its depth, ``(top - score) * scale``, or else the first.
    The labels are booleans or wider unsigned integers. Return the number of all positives; or -1,
    if a score is not finite or a label is above 1.
    """
    last = len(counts) // 2 - 1
    positives = 0
    faults = spread(0.0)
    for start in range(0, len(scores), WORD):
        word = 0
        for part in range(0, WORD, LANES):
            prefetch(scores, start + part + AHEAD)
            x = load(scores, start + part, LOWEST)
            label = load(labels, start + part, 0.0)
            faults += x * 0.0
            if labels.itemsize > 1:
                prefetch(labels, start + part + AHEAD)
                faults += maximum(label - 1.0, 0.0)
                label = minimum(label, 1.0)
            positives += bit_count(bits(label > 0.0))
            depth = (top - x) * scale
            is_counted = depth < last
            store(codes, part, 2 * floor(where(is_counted, maximum(depth, 0.0), 0.0)) + label)
            word |= bits(is_counted) << part
        while word:  # Most items lie in the last bucket, and cost nothing here.
            counts[codes[np.uint64(first_bit(word))]] += 1
            word &= word - 1
    return positives if total(faults) == 0 else -1


@bare_kernel
def _keep_long(
    scores: Floats, top: float, scale: float, span: tuple[float, float], kept: Floats, at: Ints
) -> tuple[int, float]:
    """List the items in a span of depths; return how many, and the highest score below them."""
    first, end = span
    found = 0
    below = spread(-np.inf)
    for start in range(0, len(scores), WORD):
        word = 0
        for part in range(0, WORD, LANES):
            prefetch(scores, start + part + AHEAD)
            x = load(scores, start + part, np.nan)
            depth = (top - x) * scale
            is_below = depth > end
            word |= (bits(depth >= first) & ~bits(is_below)) << part
            below = where(is_below, maximum(x, below), below)
        while word and found < len(kept):
            at[found] = start + first_bit(word)
            kept[found] = scores[at[found]]
            found += 1
            word &= word - 1
    return found, highest(below)


# The bucket sort.


@bare_kernel
def _prune_rows(
    rows: Floats,
    truth: Bools,
    elsewhere: Floats,
    above: tuple[int, int],
    slope: float,
    b: float,
    codes: Ints,
    counts: Ints,
    stack: Ints,
    kept_scores: Floats,
    kept_truth: Bools,
    results: Floats,
) -> None:
    """Maximise ``tp / (slope * tp + fp + b * positives)`` in each row.

    A *part* is a run of items between two scores, with the positives and negatives above it. Parts
    wait on the `stack`, and their items at the end of the two `kept` arrays, so that the last one
    made is the first done. `codes` and `counts` are scratch space too.
    """
    size = rows.shape[1]
    for r in range(len(rows)):
        scores = rows[r]
        labels = truth[r]
        positives = 0
        for at in range(0, size, LANES):
            positives += bit_count(bits(load(labels, at, 0.0) > 0.0))
        offset = b * (positives + elsewhere[r])
        best = value = 0.0
        threshold = np.inf
        area = -1.0
        is_constant = False
        fp, tp = above
        best_tp = best_fp = stop = waiting = 0
        # Skewed scores can defeat even buckets, so the items that may be visited are limited.
        budget = 4 * size + 4 * _MOST_BUCKETS

        while True:
            length = len(scores)
            low, high = _extremes(scores)
            budget -= length
            if budget < 0 or not high - low < np.inf:
                area = -1.0
                break
            is_whole = area < 0
            # A small or constant part is finished by trying each positive. Others are split.
            if low == high or (length <= _FEW_ITEMS and not is_whole):
                for i in range(length):
                    if not labels[i]:
                        continue
                    hits, misses = _count_from(scores, labels, scores[i])
                    score = (tp + hits) / (slope * (tp + hits) + fp + misses + offset)
                    best = score if score > best else best
                    ties = best * (1 - TIE)
                    if score >= ties and (value < ties or scores[i] > threshold):
                        value, threshold = score, 1.0 * scores[i]
                        best_tp, best_fp = tp + hits, fp + misses
                    if low == high:
                        break
                if is_whole:
                    is_constant = True
                    area = 0.5
            else:
                buckets = _count_buckets(scores, labels, low, high, codes, counts)
                best, pairs, tied = _best_edge(counts, buckets, tp, fp, slope, offset, best)
                if is_whole:
                    area = _least_area(pairs, tied, 1.0 * positives * (size - positives))
                if buckets == 0 or waiting + buckets > len(stack):
                    area = -1.0
                    break
                # Each bucket's counts are replaced by the place of its next item, and by the
                # stride: 1 if it is kept, and 0 if its items all go to one spare place.
                first = buckets
                last = 0 * buckets  # To Numba a plain 0 is another type, and would compile twice.
                for bucket in range(buckets):
                    misses, hits = counts[bucket, 0], counts[bucket, 1]
                    tp += hits
                    counts[bucket, 0] = len(kept_scores) - 1
                    counts[bucket, 1] = 0
                    if hits and tp >= best * (1 - 2 * TIE) * (slope * tp + fp + offset):
                        counts[bucket, 0] = stack[waiting, _START] = stop
                        counts[bucket, 1] = 1
                        stack[waiting, _STOP] = stop = stop + hits + misses
                        stack[waiting, _TP] = tp - hits
                        stack[waiting, _FP] = fp
                        waiting += 1
                        first = bucket if bucket < first else first
                        last = bucket
                    fp += misses
                if stop >= len(kept_scores):
                    area = -1.0
                    break
                _keep(scores, labels, codes[:length], first, last, counts, kept_scores, kept_truth)
            if waiting == 0:
                break
            waiting -= 1
            start, stop = stack[waiting, _START], stack[waiting, _STOP]
            tp, fp = stack[waiting, _TP], stack[waiting, _FP]
            scores = kept_scores[start:stop]
            labels = kept_truth[start:stop]

        results[_UPPER, r] = threshold
        results[_LOWER, r] = _highest_below(rows[r], threshold)
        results[_BEST_TP, r] = best_tp
        results[_BEST_FP, r] = best_fp
        results[_POSITIVES, r] = positives
        results[_NEGATIVES, r] = size - positives
        results[_IS_CONSTANT, r] = is_constant & (size > 1) & (best_tp > 0)
        results[_AREA, r] = area


@subkernel
def _extremes(scores: Floats) -> tuple[float, float]:
    """Return the lowest and the highest score. The second is NaN if any score is not finite."""
    low = high = spread(scores[0])
    zeros = spread(0.0)
    for at in range(0, len(scores), LANES):
        prefetch(scores, at + AHEAD)
        x = load(scores, at, scores[0])
        low = minimum(x, low)
        high = maximum(x, high)
        zeros += x * 0.0
    return lowest(low), highest(high) + total(zeros)


@subkernel
def _count_from(scores: Floats, labels: Bools, threshold: float) -> tuple[int, int]:
    """Count the positives and the negatives that the threshold selects."""
    hits = selected = 0
    for at in range(0, len(scores), LANES):
        chosen = bits(load(scores, at, np.nan) >= threshold)
        selected += bit_count(chosen)
        hits += bit_count(chosen & bits(load(labels, at, 0.0) > 0.0))
    return hits, selected - hits


@subkernel
def _count_buckets(
    scores: Floats, labels: Bools, low: float, high: float, codes: Ints, counts: Ints
) -> int:
    """Count the negatives and positives of even buckets, descending; return how many, or 0."""
    # This number balances the cost of the buckets against that of the items that stay.
    buckets = math.floor(4 * math.sqrt(len(scores)))
    buckets = buckets if buckets < _MOST_BUCKETS else _MOST_BUCKETS
    scale = (buckets - 0.5) / (high - low)
    if scale == np.inf:
        return 0
    for bucket in range(buckets):
        counts[bucket, 0] = counts[bucket, 1] = 0
    for at in range(0, len(scores), LANES):
        store(codes, at, (high - load(scores, at, high)) * scale)
    for i in range(len(scores)):
        counts[codes[i], np.uint8(labels[i])] += 1
    return buckets


@subkernel
def _best_edge(
    counts: Ints, buckets: int, tp: int, fp: int, slope: float, offset: float, best: float
) -> tuple[float, float, float]:
    """Return the best score at a bucket's end, the pairs in order, and those within a bucket."""
    pairs = tied = 0
    for bucket in range(buckets):
        pairs += tp * counts[bucket, 0]
        tied += counts[bucket, 1] * counts[bucket, 0]
        fp += counts[bucket, 0]
        tp += counts[bucket, 1]
        score = tp / (slope * tp + fp + offset) if tp else 0.0
        best = score if score > best else best
    return best, 1.0 * pairs, 1.0 * tied


@bare_kernel
def _least_area(ordered: float, tied: float, pairs: float) -> float:
    """Bound the ROC area, given the pairs of a positive and a negative. A few ties count half."""
    if pairs == 0:
        return 0.5
    return ordered / pairs + (tied / pairs if tied < _FEW_TIED * pairs else _FEW_TIED) / 2


@subkernel
def _keep(
    scores: Floats,
    labels: Bools,
    codes: Ints,
    first: int,
    last: int,
    places: Ints,
    kept_scores: Floats,
    kept_truth: Bools,
) -> None:
    """Copy the items of the buckets from `first` to `last` to their `places`."""
    for start in range(0, len(codes), WORD):
        word = 0
        for part in range(0, WORD, LANES):
            code = load(codes, start + part, -1.0)
            word |= bits((code >= first) & (code <= last)) << part
        while word:
            i = start + first_bit(word)
            word &= word - 1
            place = places[codes[i], 0]
            places[codes[i], 0] = place + places[codes[i], 1]
            kept_scores[place] = scores[i]
            kept_truth[place] = labels[i]


@subkernel
def _highest_below(scores: Floats, threshold: float) -> float:
    below = spread(-np.inf)
    for at in range(0, len(scores), LANES):
        x = load(scores, at, np.nan)
        below = maximum(where(x < threshold, x, -np.inf), below)
    return highest(below)
