"""Pruning a long set of weighted items down to a short one with the same best cut.

The two passes are those of `pruning`, but the buckets sum weights. The items of the buckets that
can still win are kept, and four more stand for the negatives and positives above and below them.
"""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from fbeta._core.jit import as_doubles, as_floats, bare_kernel, subkernel
from fbeta._core.lanes import (
    AHEAD,
    LANES,
    WORD,
    bits,
    first_bit,
    floor,
    load,
    maximum,
    minimum,
    prefetch,
    spread,
    store,
    total,
    where,
)
from fbeta._core.measures import Overlap
from fbeta._core.streams import Items, Stream
from fbeta._core.types import Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.truth import distinct_labels
from fbeta._tune.cuts.best_cut import positives_of
from fbeta._tune.cuts.histogram import BucketCounts, add_counts, sample_of
from fbeta._tune.cuts.pruning import (
    LOWEST,
    EvenBuckets,
    KeptItems,
    OpenSpan,
    even_buckets,
    keep_open_items,
    open_span,
)

# For its negatives and for its positives, a bucket holds their weight, the rounding error of that
# sum, and their number.
_SUM, _LOST, _ITEMS = range(3)


def shorten_sets(
    stream: Stream, pos_label: Hashable, objective: Overlap, missed: Floats
) -> tuple[list[Items], frozenset[Any]] | None:
    """Return for each set a few items with the same best cut, and the labels seen.

    Their truth is boolean. Return None if buckets do not suit the scores.
    """
    grids = even_buckets(stream, sample_of(stream), pos_label, objective)
    if grids is None:
        return None
    tables, labels = stream.reduce(partial(_weigh_chunk, pos_label, grids), add_counts)
    spans = [
        open_span(table[..., _SUM], lost, objective, sizes=table[..., _ITEMS])
        for table, lost in zip(tables, missed, strict=True)
    ]
    kept = keep_open_items(stream, pos_label, grids, spans)
    if kept is None:
        return None
    return list(map(_with_stand_ins, kept, spans)), labels


def _with_stand_ins(kept: KeptItems, span: OpenSpan) -> Items:
    """Add a negative and a positive that weigh as much as all above the span, and two for below."""
    scores, positive, weights = kept.items.arrays
    return Items(
        np.append(scores, np.repeat([scores.max(), scores.min()], 2)),
        np.append(positive, [False, True, False, True]),
        np.concatenate([weights, span.above, span.below]),
    ).at(None)


def _weigh_chunk(pos_label: Hashable, grids: list[EvenBuckets], chunk: Items) -> BucketCounts:
    tables = []
    codes = np.empty(WORD, np.uint16)
    for (top, scale, size), scores, truth, weights in zip(grids, *chunk.arrays, strict=True):
        sums = np.zeros((size, 2, 3))
        labels = positives_of(truth, pos_label).view(np.uint8)
        arrays = as_floats(scores), labels, as_doubles(weights)
        if not _weigh(*arrays, top, scale, codes, sums.reshape(-1, 3)):
            raise BadValueError
        sums[-1, 0, _ITEMS] = len(scores) - sums[:-1, :, _ITEMS].sum()
        sums[-1, 1, _ITEMS] = 0
        tables.append(sums)
    return tables, distinct_labels(chunk.truth)


@bare_kernel
def _weigh(
    scores: Floats,
    labels: Ints,
    weights: Floats,
    top: float,
    scale: float,
    codes: Ints,
    sums: Floats,
) -> bool:
    """Sum the weights of each bucket's negatives and positives; say if all scores are finite."""
    last = len(sums) // 2 - 1
    faults = spread(0.0)
    for start in range(0, len(scores), WORD):
        word = 0
        negatives = positives = spread(0.0)
        for part in range(0, WORD, LANES):
            at = start + part
            prefetch(scores, at + AHEAD)
            prefetch(weights, at + AHEAD)
            x = load(scores, at, LOWEST)
            label = minimum(load(labels, at, 0.0), 1.0)
            faults += x * 0.0
            depth = (top - x) * scale
            store(codes, part, 2 * floor(minimum(maximum(depth, 0.0), last)) + label)
            word |= bits(depth < last) << part
            in_last = where(depth < last, 0.0, load(weights, at, 0.0))
            positives += in_last * label
            negatives += in_last - in_last * label
        _add(sums, np.uint64(2 * last), total(negatives))
        _add(sums, np.uint64(2 * last + 1), total(positives))
        while word:  # Most items lie in the last bucket, and cost nothing here.
            i = first_bit(word)
            _add(sums, np.uint64(codes[np.uint64(i)]), weights[np.uint64(start + i)])
            word &= word - 1
    return total(faults) == 0


@subkernel
def _add(sums: Floats, row: np.uint64, weight: float) -> None:
    """Add by Kahan's method. Adding one value a million times would otherwise drift by 1e-11."""
    before = sums[row, _SUM]
    step = weight - sums[row, _LOST]
    after = before + step
    sums[row, _SUM] = after
    sums[row, _LOST] = (after - before) - step
    sums[row, _ITEMS] += 1
