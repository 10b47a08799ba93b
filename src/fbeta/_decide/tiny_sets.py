"""Deciding sets of a few items, many side by side.

The hits within the top k and the misses outside it are independent counts, so an expected score is
a plain sum over both, and needs no quadrature. That is about n ** 3 / 6 terms for n items. But all
sets take the same steps, so each lane of a vector can hold one.
"""

from functools import lru_cache

import numpy as np

from fbeta._core.arithmetic import TIE
from fbeta._core.jit import bare_kernel, read_only, subkernel
from fbeta._core.lanes import (
    LANES,
    Lanes,
    bit_count,
    bits,
    load,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from fbeta._core.measures import Overlap
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.checks import BadValueError
from fbeta._decide.band import COUNT, EXPECTED, NONE, kernel_probabilities
from fbeta._decide.decision import ABOVE_VALID, BELOW_VALID, Criterion


def decide_tiny(rows: Array, criterion: Criterion, selected: Bools) -> Floats:
    """Do as `decide_short`, for sets without limits on their items."""
    count, size = rows.shape
    objective = criterion.objective
    outcomes = np.empty((NONE + 1, count))
    is_valid = _decide_side_by_side(
        kernel_probabilities(rows, criterion),
        _score_table(objective, size),
        float(objective.b),
        objective.over_union,
        np.zeros((size + 1, size + 1, LANES)),
        np.zeros((size + 1, LANES)),
        np.zeros((size + 1, LANES)),
        np.empty((size + 1, LANES)),
        selected,
        outcomes,
    )
    if not is_valid:
        raise BadValueError
    return outcomes


@lru_cache(maxsize=256)
def _score_table(objective: Overlap, size: int) -> Floats:
    """Return the score by the number of items selected, of hits, and of misses."""
    selected, hits, misses = np.indices((size + 1,) * 3, np.float64)
    return read_only(objective.of_counts(hits, np.maximum(selected - hits, 0), misses))


@bare_kernel
def _decide_side_by_side(
    rows: Floats,
    table: Floats,
    b: float,
    jaccard: bool,
    misses: Floats,
    hits: Floats,
    ranked: Floats,
    scores: Floats,
    selected: Bools,
    results: Floats,
) -> bool:
    """Mark each row's best items, and say whether all are valid.

    ``misses[k, m]`` is room for the chance of `m` positives outside the top `k`, and `hits` for
    those within it. `ranked` takes the probabilities from the highest down, and ends on a 0.
    """
    count, size = rows.shape
    for start in range(0, count, LANES):
        sets = LANES if count - start > LANES else count - start
        for lane in range(sets):
            for i in range(size):
                ranked[i, lane] = rows[np.uint64(start + lane), i]
        if not _rank(ranked, size):
            return False

        mass = top = spread(0.0)
        store(misses[size, 0], 0, spread(1.0))
        for k in range(size, 0, -1):
            p = load(ranked[k - 1], 0, 0.0)
            _add_item(misses[k], size - k, p, misses[k - 1])
            mass += p
        offset = mass if jaccard else b * (mass + 1)
        none = load(misses[0, 0], 0, 0.0)
        best = none * table[0, 0, 0]
        store(scores[0], 0, best)
        store(hits[0], 0, spread(1.0))
        most = 0
        for k in range(1, size + 1):
            p = load(ranked[k - 1], 0, 0.0)
            # Once this fails, no later k is better, as the docstring of `band` shows.
            may_add = p * (k - 1 + offset) >= top * (1 - TIE)
            if not bits(may_add):
                break
            most = k
            top += p
            _add_item(hits, k - 1, p, hits)
            score = spread(0.0)
            for tp in range(1, k + 1):
                given_hits = spread(0.0)
                for fn in range(size - k + 1):
                    given_hits += load(misses[k, fn], 0, 0.0) * table[k, tp, fn]
                score += load(hits[tp], 0, 0.0) * given_hits
            ends_a_tie = p > load(ranked[k], 0, 0.0)
            score = where(may_add & ends_a_tie, score, -1.0)
            store(scores[k], 0, score)
            best = maximum(score, best)

        counts = expected = spread(0.0)
        for k in range(most, -1, -1):
            score = load(scores[k], 0, 0.0)
            ties = score >= best * (1 - TIE)
            counts = where(ties, k, counts)
            expected = where(ties, score, expected)
        store(results[COUNT], start, counts)
        store(results[EXPECTED], start, minimum(expected, 1.0))
        store(results[NONE], start, none)
        for lane in range(sets):
            r = np.uint64(start + lane)
            top = int(results[COUNT, r])
            threshold = ranked[top - 1, lane] if top else np.inf
            for i in range(size):
                selected[r, i] = rows[r, i] >= threshold
    return True


@subkernel
def _rank(ranked: Floats, size: int) -> bool:
    """Clip each lane's values and sort them by insertion; say whether all were valid."""
    for i in range(size):
        p = load(ranked[i], 0, 0.0)
        if bit_count(bits((p > BELOW_VALID) & (p < ABOVE_VALID))) < LANES:
            return False
        p = minimum(1.0, maximum(p, 0.0))
        for j in range(i):
            other = load(ranked[j], 0, 0.0)
            store(ranked[j], 0, maximum(p, other))
            p = minimum(p, other)
        store(ranked[i], 0, p)
    return True


@subkernel
def _add_item(before: Floats, items: int, p: Lanes, after: Floats) -> None:
    """Add an item to the chances of each number of positives among so many `items`."""
    one_fewer = spread(0.0)
    for positives in range(items + 1):
        chance = load(before[positives], 0, 0.0)
        store(after[positives], 0, chance * (1.0 - p) + one_fewer * p)
        one_fewer = chance
    store(after[items + 1], 0, one_fewer * p)
