"""The best cut of each row, by a bucket sort that drops hopeless buckets (docs/math.md, "Pruning").

A part is a run of items between two scores, with the positives and negatives above it. Parts wait
on a stack, and their items at the end of two arrays, so that the last one made is the first done.
"""

import math
import sys

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import bare_kernel, subkernel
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
from fbeta._core.types import Array, Bools, Floats, Ints

# The rows of the results. AREA is about the least area that the ROC curve could have, or -1 for a
# row that is left to another method: its scores are not finite, or resist even buckets.
UPPER, LOWER, TP, FP, POSITIVES, NEGATIVES, IS_CONSTANT, AREA = range(8)
MOST_BUCKETS = 1 << 11
# The columns of the stack.
_START, _STOP, _TP, _FP = range(4)
_LOWEST = -sys.float_info.max
_FEW_TIED = 0.05
_FEW_ITEMS = 48  # So few are each compared with all the others.


@bare_kernel
def prune_rows(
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
    """Maximise ``tp / (slope * tp + fp + b * positives)``. Five arrays are room to work in."""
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
        budget = 4 * size + 4 * MOST_BUCKETS

        while True:
            length = len(scores)
            low, high = _extremes(scores)
            budget -= length
            if budget < 0 or not high - low < np.inf:
                area = -1.0
                break
            is_whole = area < 0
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
                    area = least_area(pairs, tied, 1.0 * positives * (size - positives))
                if buckets == 0 or waiting + buckets > len(stack):
                    area = -1.0
                    break
                # Each bucket's counts give way to where its next item goes, and the step from it.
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

        results[UPPER, r] = threshold
        results[LOWER, r] = _highest_below(rows[r], threshold)
        results[TP, r] = best_tp
        results[FP, r] = best_fp
        results[POSITIVES, r] = positives
        results[NEGATIVES, r] = size - positives
        results[IS_CONSTANT, r] = is_constant & (size > 1) & (best_tp > 0)
        results[AREA, r] = area


@bare_kernel
def count_long(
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
            x = load(scores, start + part, _LOWEST)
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
def keep_long(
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


@subkernel
def _extremes(scores: Floats) -> tuple[float, float]:
    """The lowest and the highest. The second is NaN if any score is not finite."""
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
    """The positives and the negatives that the threshold selects."""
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
    # So many balance the cost of the buckets against that of the items in those that stay.
    buckets = math.floor(4 * math.sqrt(len(scores)))
    buckets = buckets if buckets < MOST_BUCKETS else MOST_BUCKETS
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
    """The best score at a bucket's end; and the pairs in the right order, and in one bucket."""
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
def least_area(ordered: float, tied: float, pairs: float) -> float:
    """From the `pairs` of a positive and a negative. Those in one bucket count half, while few."""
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
