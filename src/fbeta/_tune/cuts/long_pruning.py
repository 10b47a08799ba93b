"""Pruning a long set: one pass counts buckets, and a second keeps those that may hold the cut."""

import math
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.items import Items
from fbeta._core.lanes import WORD
from fbeta._core.memory import as_floats, read_only
from fbeta._core.narrowing import room_for_items
from fbeta._core.overlap import Overlap
from fbeta._core.streams import Stream
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.checks import BadValueError
from fbeta._data.labels import distinct_labels
from fbeta._tune.cuts.best import sort_rows
from fbeta._tune.cuts.goals import Goal
from fbeta._tune.cuts.histogram import FEWEST_POSITIVES, contenders, sample_of
from fbeta._tune.cuts.pruning import Pruned, prune
from fbeta._tune.cuts.pruning_kernels import MOST_BUCKETS, count_long, keep_long, least_area
from fbeta._tune.cuts.totals import Totals, positives_of

_OUTLIERS = 200  # One sampled score in so many may lie above the buckets.
_MOST_BUCKETS = 1 << 14


class _Buckets(NamedTuple):
    """Buckets of the width ``1 / scale``, from the score `top` down."""

    top: float
    scale: float
    size: int

    @classmethod
    def around(cls, sample: Floats, sums: Totals, objective: Overlap, size: int) -> Self | None:
        """Those for `size` items like this sorted sample; or None, if too many would stay open."""
        scores = contenders(sample, sums, Goal(objective))
        is_flat = len(scores) == len(sample) and sums.tp[-1] >= FEWEST_POSITIVES
        if is_flat or len(scores) == 0:
            return None
        outliers = len(scores) // _OUTLIERS
        inner = min(int(size**0.5), _MOST_BUCKETS)
        high = float(scores[outliers])
        width = (high - float(scores[-1])) / inner
        if not (1e-300 < width < 1e300 and abs(high) < 1e300):
            return None
        return cls(high, 1 / width, inner)


class _Span(NamedTuple):
    """The buckets that may hold a set's best cut, and what else their counts say."""

    depths: tuple[float, float]  # The least and the greatest.
    size: int
    above: Floats  # The negatives and the positives in the earlier buckets.
    whole: Floats  # The same in all.
    least_area: float


class _Kept(NamedTuple):
    """The items of a span that one chunk holds, and its highest score below them."""

    scores: Floats
    positive: Bools
    below: float


def prune_long(
    stream: Stream, pos_label: Hashable, objective: Overlap, missed: Floats
) -> tuple[Pruned, frozenset[Any]] | None:
    """Each set's best cut and the labels seen; or None, if even buckets do not suit the scores."""
    sample = sample_of(stream)
    rows = sort_rows(sample, pos_label)
    around = (
        _Buckets.around(scores, Totals(sums), objective, stream.shape[1])
        for scores, sums in zip(rows.scores, rows.sums.table, strict=True)
    )
    grids = [grid for grid in around if grid is not None]
    if len(grids) < stream.shape[0]:
        return None
    count = _count_integers if _are_wide_bits(sample.truth, pos_label) else _count_chunk
    counts, labels = stream.reduce(partial(count, pos_label, grids), _add_counts)
    spans = [_open_span(*each, objective) for each in zip(counts, missed, strict=True)]
    if max(span.size for span in spans) > room_for_items(stream, share=1 / 8):
        return None
    by_chunk = stream.reduce(partial(_keep_chunk, pos_label, grids, spans), list.__add__)
    sets = zip(spans, missed, *by_chunk, strict=True)
    parts = [_finish(kept, span, lost, objective) for span, lost, *kept in sets]
    return Pruned(*np.concatenate(parts, axis=1)), labels


_Counts = tuple[list[Ints], frozenset[Any]]


def _are_wide_bits(truth: Array, pos_label: Hashable) -> bool:
    """Whether these are 0 and 1 for the positive, in integers that are slow to read thrice."""
    is_wide = truth.dtype in (np.int32, np.int64)
    return is_wide and pos_label in (None, 1) and distinct_labels(truth) <= {0, 1}


def _count_integers(pos_label: Hashable, grids: list[_Buckets], chunk: Items) -> _Counts:
    """The kernel reads the labels as they are. If it finds a fault, the plain way says which."""
    with suppress(BadValueError):
        unsigned = chunk.truth.view(f"u{chunk.truth.itemsize}")  # A negative label is then large.
        rows = (read_only(np.ascontiguousarray(row)) for row in unsigned)
        tables = _count_rows(grids, chunk.values, rows)
        by_label = sum(table.sum(axis=0) for table in tables)
        return tables, frozenset(np.flatnonzero(by_label).tolist())
    return _count_chunk(pos_label, grids, chunk)


def _count_chunk(pos_label: Hashable, grids: list[_Buckets], chunk: Items) -> _Counts:
    rows = (positives_of(row, pos_label) for row in chunk.truth)
    return _count_rows(grids, chunk.values, rows), distinct_labels(chunk.truth)


def _count_rows(grids: list[_Buckets], rows: Array, labels: Iterable[Array]) -> list[Ints]:
    tables: list[Ints] = []
    codes = np.empty(WORD, np.uint16)
    for (top, scale, size), row, truth in zip(grids, rows, labels, strict=True):
        counts = np.zeros((size, 2), np.uint32)
        scores = as_floats(row)
        positives = count_long(scores, truth, top, scale, codes, counts.reshape(-1))
        if positives < 0:
            raise BadValueError
        counts[-1] = len(scores) - positives - counts[:, 0].sum(), positives - counts[:, 1].sum()
        tables.append(counts)
    return tables


def _add_counts(first: _Counts, second: _Counts) -> _Counts:
    return list(map(np.add, first[0], second[0])), first[1] | second[1]


def _open_span(counts: Ints, missed: float, objective: Overlap) -> _Span:
    cells = counts.astype(np.float64)
    sums = np.concatenate([np.zeros((1, 2)), cells.cumsum(axis=0)])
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
    least_depth = float(first) if first else -np.inf
    greatest_depth = math.nextafter(last + 1, 0) if last + 1 < len(cells) else np.inf
    ordered = float(tp[:-1] @ cells[:, 0])
    tied = float(cells[:, 1] @ cells[:, 0])
    return _Span(
        depths=(least_depth, greatest_depth),
        size=int(cells[first : last + 1].sum()),
        above=sums[first],
        whole=sums[-1],
        least_area=least_area(ordered, tied, tp[-1] * fp[-1]),
    )


def _keep_chunk(
    pos_label: Hashable, grids: list[_Buckets], spans: list[_Span], chunk: Items
) -> list[list[_Kept]]:
    kept = []
    for row, (grid, span) in enumerate(zip(grids, spans, strict=True)):
        scores = as_floats(chunk.values[row])
        room = min(span.size, len(scores))
        values = np.empty(room, scores.dtype)
        positions = np.empty(room, np.intp)
        found, below = keep_long(scores, grid.top, grid.scale, span.depths, values, positions)
        positive = positives_of(chunk.truth[row][positions[:found]], pos_label)
        kept.append(_Kept(values[:found].copy(), positive, below))
    return [kept]


def _finish(kept: list[_Kept], span: _Span, missed: float, objective: Overlap) -> Pruned:
    scores = np.concatenate([part.scores for part in kept])[None]
    positive = np.concatenate([part.positive for part in kept])[None]
    negatives, positives = span.whole[:, None]
    elsewhere = missed + positives - np.count_nonzero(positive)
    found = prune(
        scores,
        read_only(positive),
        elsewhere,
        span.above,
        objective,
        room=2 * span.size + MOST_BUCKETS,
    )
    return found._replace(
        lower=np.maximum(found.lower, max(part.below for part in kept)),
        positives=positives,
        negatives=negatives,
        is_constant=np.zeros(1),
        least_area=np.where(found.least_area < 0, -1, span.least_area),
    )
