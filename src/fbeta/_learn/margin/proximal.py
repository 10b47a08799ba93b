"""A proximal gradient step in the dual. See "Wide data" in docs/math-training.md.

A dual point is a mixture of labellings, in which each item is flipped for some share of the time.
Once the mixture's counts of misses and false positives are fixed, the nearest shares come from an
isotonic regression in each class. Newton's method finds the weights of the counts.
"""

from typing import NamedTuple

import numpy as np

from fbeta._core.jit import kernel
from fbeta._core.types import Floats, Ints
from fbeta._learn.margin.inference import FBetaSearch, falling_order, worst_counts
from fbeta._learn.margin.simplex import maximize_on_simplex

_NEWTON_LENGTHS = 0.25 ** np.arange(6)
_PRECISION = 1e-9  # As a share of the largest loss.


class _Ranking(NamedTuple):
    """The items of one class by falling target, which is the gain plus the guide over the step."""

    items: Ints
    targets: Floats
    step: float


class _Fit(NamedTuple):
    """The isotonic regression of one class, and that class's part of the step's objective."""

    levels: Floats  # Each item's target, less its share over the step.
    edges: Ints  # The levels are equal from one edge to the next.
    value: float


class ProximalStep:
    """Maximises the mean loss + gains·z - Σ (z - guide)² / (2·step) over mixtures with shares z."""

    def __init__(self) -> None:
        self._counts: Ints = np.zeros((2, 1), dtype=np.int64)  # Misses, then false positives.
        self._weights: Floats = np.ones(1)

    def __call__(
        self,
        search: FBetaSearch,
        gains: Floats,
        guide: Floats,
        steps: tuple[float, float],
        effort: int,
    ) -> tuple[Floats, float]:
        """The shares and the mean loss, after `effort` Newton steps from the last call's mixture.

        Any mixture gives a valid plane. The positives have the first of the two `steps`.
        """
        rankings = _rankings(search, gains, guide, steps)
        self._counts = np.minimum(self._counts, [[len(ranking.items)] for ranking in rankings])
        fits = self._fits(rankings, self._weights)
        for _ in range(effort):
            self._admit(search, fits)
            better = self._newton_step(search, rankings, fits)
            if better is None:
                break
            fits = better
        used = self._weights > 0
        self._counts = self._counts.compress(used, axis=1)
        self._weights = self._weights[used]

        shares = np.zeros(len(gains))
        for ranking, fit in zip(rankings, fits, strict=True):
            shares[ranking.items] = ranking.step * (ranking.targets - fit.levels)
        return shares, float(self._weights @ search.loss(*self._counts))

    def _admit(self, search: FBetaSearch, fits: list[_Fit]) -> None:
        """Let the counts that do best at the present levels join, as yet without weight."""
        positives, negatives = (fit.levels for fit in fits)
        fn, fp = worst_counts(positives, negatives, search.total, 0, search.measure.b)
        self._counts = np.concatenate([self._counts, [[fn], [fp]]], axis=1)
        self._weights = np.concatenate([self._weights, [0.0]])

    def _fits(self, rankings: list[_Ranking], weights: Floats) -> list[_Fit]:
        return [
            _Fit(*_regress(ranking.targets, ranking.step, counts, weights))
            for ranking, counts in zip(rankings, self._counts, strict=True)
        ]

    def _newton_step(
        self, search: FBetaSearch, rankings: list[_Ranking], fits: list[_Fit]
    ) -> list[_Fit] | None:
        """Move the weights and give the new fits, unless there is nothing to gain."""
        losses = search.loss(*self._counts)
        gram = np.zeros((len(losses), len(losses)))
        linear = losses.copy()
        for ranking, fit, counts in zip(rankings, fits, self._counts, strict=True):
            _add_quadratic(ranking.targets, ranking.step, fit.edges, counts, gram, linear)
        newton = self._weights.copy()
        maximize_on_simplex(gram, linear - linear.max(), newton, _PRECISION * search.scale)
        if (newton == self._weights).all():
            return None
        newton /= newton.sum()

        value = self._weights @ losses + sum(fit.value for fit in fits)
        for length in _NEWTON_LENGTHS:
            weights = length * newton + (1 - length) * self._weights
            trial = self._fits(rankings, weights)
            if weights @ losses + sum(fit.value for fit in trial) > value:
                self._weights = weights
                return trial
        return None


def _rankings(
    search: FBetaSearch, gains: Floats, guide: Floats, steps: tuple[float, float]
) -> list[_Ranking]:
    # A negative whose target costs more than the loss can repay gets no share.
    in_reach = gains + guide / steps[1] > -search.reach(0)
    classes = search.positives, np.flatnonzero(in_reach & search.is_negative)
    rankings = []
    for items, step in zip(classes, steps, strict=True):
        targets = gains[items] + guide[items] / step
        order = falling_order(targets)
        rankings.append(_Ranking(items[order], targets[order], step))
    return rankings


@kernel
def _regress(
    targets: Floats, step: float, counts: Ints, weights: Floats
) -> tuple[Floats, Ints, float]:
    """A `_Fit`, by pooling adjacent violators, for labellings that flip the first `counts`."""
    size = len(targets)
    # The shares if every labelling flipped the items of highest target, before any pooling.
    shares = np.zeros(size + 1)
    for at in range(len(counts)):
        if counts[at] > 0:
            shares[counts[at] - 1] += weights[at]
    for item in range(size - 1, -1, -1):
        shares[item] += shares[item + 1]

    edges = np.zeros(size + 1, np.int64)
    sums = np.empty(size)
    blocks = 0
    for item in range(size):
        total = targets[item] - shares[item] / step
        length = 1
        while blocks > 0:
            earlier = edges[blocks] - edges[blocks - 1]
            if sums[blocks - 1] * length > total * earlier:
                break
            blocks -= 1
            total += sums[blocks]
            length += earlier
        sums[blocks] = total
        blocks += 1
        edges[blocks] = item + 1

    levels = np.empty(size)
    value = 0.0
    for block in range(blocks):
        level = sums[block] / (edges[block + 1] - edges[block])
        for item in range(edges[block], edges[block + 1]):
            levels[item] = level
            value += shares[item] * level + step / 2 * (targets[item] - level) ** 2
    return levels, edges[: blocks + 1], value


@kernel
def _add_quadratic(
    targets: Floats, step: float, edges: Ints, counts: Ints, gram: Floats, linear: Floats
) -> None:
    """Add one class to linear·a - ½ a·gram·a, the value of weights a while the blocks hold.

    A count flips whole blocks, and then an even part of each item in one more.
    """
    if len(targets) == 0:
        return
    sums = np.zeros(len(targets) + 1)
    for item in range(len(targets)):
        sums[item + 1] = sums[item] + targets[item]
    starts = np.empty(len(counts), np.int64)
    parts = np.empty(len(counts))
    for at in range(len(counts)):
        block = 0
        while edges[block + 1] < counts[at]:
            block += 1
        start = edges[block]
        stop = edges[block + 1]
        starts[at] = start
        parts[at] = (counts[at] - start) / (stop - start)
        linear[at] += sums[start] + parts[at] * (sums[stop] - sums[start])
    for row in range(len(counts)):
        for column in range(len(counts)):
            overlap = float(min(counts[row], counts[column]))
            if starts[row] == starts[column]:
                overlap = starts[row] + (counts[row] - starts[row]) * parts[column]
            gram[row, column] += overlap / step
