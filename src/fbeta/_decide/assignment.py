"""The search for the best class of each item of one set (docs/math.md, "Exclusive classes").

Moving single items between exclusive classes, judged by the exact expected score.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.jit import as_floats
from fbeta._core.measures import Overlap
from fbeta._core.sets import Grid
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.band import expected_of_sets
from fbeta._decide.class_rules import (
    MOST_GRADIENT_STEPS,
    UNWEIGHTED,
    ClassRule,
    Step,
    assign,
    assign_by_mixture,
    count_expected,
    follow_gradient,
    share_among,
    with_fallback,
)
from fbeta._decide.decision import Criterion
from fbeta._decide.presence import with_presence
from fbeta._decide.quadrature import WEIGHT, T, nodes_for

MOST_FOR_MOVES = 1 << 14  # Items times classes.
_SAMPLE_SIZE = 1 << 15
_LEAST_CHANCE = 1e-280  # Dividing by any less could overflow.
WORTH_MIXING = 1e-4
_MIXING_STEPS = 1000  # A mixture converges far more slowly than the best single rule.


class Stakes(NamedTuple):
    """What each class stands to gain. Classes run along the last axis."""

    shares: Floats  # In the average, up to a factor; 0 for a class that does not count.
    presence: Floats
    chance_of_any: Floats  # If the items were independent.
    mass: Floats

    @property
    def boost(self) -> Floats:
        """What presence does to the expected score of a selection that is not empty."""
        boost = self.presence / np.maximum(self.chance_of_any, _LEAST_CHANCE)
        return np.where(self.chance_of_any > 0, boost, 1.0)

    def at(self, index: int | Bools) -> "Stakes":
        """Those of one set among many, or of some classes of one set."""
        return Stakes(*(each[index] for each in self))


class Assignment(NamedTuple):
    """The items of one set, to be shared among the classes. `p` has a row a class."""

    p: Floats
    stakes: Stakes
    objective: Overlap

    @classmethod
    def of(cls, p: Floats, stakes: Stakes, objective: Overlap) -> "Assignment":
        """A small set is widened, since single moves turn on small differences."""
        if p.size <= MOST_FOR_MOVES:
            p = as_floats(p.astype(np.float64, copy=False))
        return cls(p, stakes, objective)

    def solve(self, is_kept: Bools | None, *, is_final: bool = False) -> tuple[Ints, Floats]:
        """Each item's class, and each class's expected score.

        `is_kept` has the classes that are probably present, if presence is known. If that
        `is_final`, no other class is tried.
        """
        is_small = self.p.size <= MOST_FOR_MOVES
        if is_kept is not None and (is_final or not is_small):
            labels = self._shared(is_kept)
            return labels, self.expected(labels)
        scored = ((labels, self.expected(labels)) for labels in self._candidates(is_kept))
        labels, expected = max(scored, key=lambda pair: pair[1] @ self.stakes.shares)
        if is_small and self.p.size:
            if_empty = self.stakes.shares * self._if_empty()
            labels = improve_by_moves(self.p, labels, self._worth(), if_empty, self.objective)
            expected = self.expected(labels)
        return labels, expected

    def expected(self, labels: Ints) -> Floats:
        """The exact expected score of each class that counts."""
        criterion = Criterion(self.objective)
        one_set = Grid.whole(labels.shape)
        expected = self._if_empty()
        for c in np.flatnonzero(self.stakes.shares):
            is_selected = labels == c
            if is_selected.any():
                (independent,) = expected_of_sets(self.p[c], is_selected, one_set, criterion)
                expected[c] = with_presence(
                    independent, self.stakes.presence[c], self.stakes.chance_of_any[c]
                )
        return expected

    def _if_empty(self) -> Floats:
        return np.asarray(self.objective.empty * (1 - self.stakes.presence))

    def _worth(self) -> Floats:
        return np.asarray(self.stakes.shares * self.stakes.boost)

    def _shared(self, is_kept: Bools) -> Ints:
        mass = self.stakes.mass
        is_kept, is_fallback = with_fallback(is_kept, mass, self.stakes.shares > 0)
        bars = ratio(self._if_empty(), self.stakes.boost) * ~is_fallback
        return share_among(self.p, is_kept, self._worth(), mass, self.objective, bars=bars)

    def _candidates(self, is_kept: Bools | None) -> Iterator[Ints]:
        """Argmax; the gradient's rule; and that rule without the classes that do better empty."""
        yield assign(self.p, *ClassRule.argmax(len(self.p)))
        if self.p.size == 0:
            return
        if is_kept is not None:
            yield self._shared(is_kept)
        if not self._worth().any():
            return
        best, is_tied = self._best_rule()
        yield from self._assignments(best, is_tied)
        if not self.objective.empty:
            return
        kept = self._worth_predicting(best)
        if kept.all() or not kept.any():
            return
        if not self._worth()[kept].any():
            yield np.full(self.p.shape[1], kept.argmax(), np.int32)
            return
        rest = Assignment(as_floats(self.p[kept]), self.stakes.at(kept), self.objective)
        for labels in rest._assignments(*rest._best_rule()):
            yield np.flatnonzero(kept).astype(np.int32)[labels]

    def _worth_predicting(self, step: Step) -> Bools:
        tp, predicted = step.counts
        scores = self.objective.of_counts(tp, predicted - tp, self._positives() - tp)
        return np.asarray(
            (self.stakes.shares == 0) | (scores * self.stakes.boost > self._if_empty())
        )

    def _assignments(self, best: Step, is_tied: bool) -> Iterator[Ints]:
        """By the best rule; and by a mixture, if there are ties that no single moves will split."""
        yield assign(self.p, *best.rule)
        if is_tied and self.p.size > MOST_FOR_MOVES:
            steps = self._sample()._steps(most_steps=_MIXING_STEPS)
            yield assign_by_mixture(self.p, steps)

    def _best_rule(self) -> tuple[Step, bool]:
        """The best rule, and whether tied items keep it behind a mixture of rules."""
        if self.p.shape[1] <= 4 * _SAMPLE_SIZE:
            steps = self._steps()
            best = max(steps, key=lambda step: step.value)
            return best, steps[-1].mixture_value > best.value + WORTH_MIXING
        # A long input is first solved on a sample, so that few steps read all of it.
        sample = self._sample()
        first, is_tied = sample._best_rule()
        start = first.counts * self.p.shape[1] / sample.p.shape[1]
        start[0] = np.minimum(start[0], self._positives())
        return max(self._steps(start), key=lambda step: step.value), is_tied

    def _steps(
        self, start: Floats | None = None, most_steps: int = MOST_GRADIENT_STEPS
    ) -> list[Step]:
        count = partial(count_expected, self.p, UNWEIGHTED)
        positives = self._positives()
        return list(
            follow_gradient(count, positives, self._worth(), self.objective, start, most_steps)
        )

    def _positives(self) -> Floats:
        # A hit means that the class has a positive, however unlikely that was.
        return np.asarray(np.maximum(self.stakes.mass, 1))

    def _sample(self) -> "Assignment":
        step = self.p.shape[1] // _SAMPLE_SIZE | 1
        p = as_floats(self.p[:, ::step])
        return self._replace(p=p, stakes=self.stakes._replace(mass=p.sum(axis=1, dtype=np.float64)))


_WORTH_A_MOVE = 1e-12


def improve_by_moves(
    p: Floats, labels: Ints, worth: Floats, if_empty: Floats, objective: Overlap
) -> Ints:
    """Make the best single move until none helps. `p` has a row a class.

    A class adds `worth` times its expected score under independence, or else `if_empty`.
    """
    labels = labels.copy()
    items = np.arange(len(labels))
    toggles = {
        c: _Toggles(p[c], worth[c], if_empty[c], objective)
        for c in np.flatnonzero(worth + if_empty)
    }
    changes = np.zeros(p.shape)
    stale = set(toggles)
    for _ in range(10 * len(labels)):
        for c in stale & toggles.keys():
            changes[c] = toggles[c].changes(labels == c)
        # A move adds the item to one class, and removes it from its own.
        gains = changes + changes[labels, items]
        gains[labels, items] = 0
        target, item = np.unravel_index(gains.argmax(), gains.shape)
        if gains[target, item] < _WORTH_A_MOVE:
            break
        stale = {labels[item], target}
        labels[item] = target
    return labels


class _Toggles:
    """For one set: what adding or removing each item does (docs/math.md, "The expected score")."""

    def __init__(self, p: Floats, worth: float, if_empty: float, objective: Overlap) -> None:
        nodes = nodes_for(objective, len(p))
        self.p = p
        self.t = nodes[T]
        self.weight = worth * nodes[WEIGHT]
        self.jaccard = objective.over_union
        # Each item's factor in the generating function of the positives, at each node.
        self.g = 1 - p[:, None] + p[:, None] * np.exp(-objective.b * self.t)
        self.log_g = np.log(self.g)
        self.inverse_g = 1 / self.g
        self.log_product = self.log_g.sum(axis=0)
        self.empty = if_empty

    def changes(self, selected: Bools) -> Floats:
        size = selected.sum()
        p = self.p
        log_product = ~selected @ self.log_g if self.jaccard else self.log_product
        # The quadrature's terms for a selection of one item fewer, of this size, and of one more.
        sizes = size + np.arange(-1, 2)
        fewer, same, more = self.weight * np.exp(log_product - np.outer(sizes, self.t))
        if self.jaccard:
            top = p @ selected
            now = top * same.sum()
            added = (top + p) * (self.inverse_g @ more)
            removed = (top - p) * (self.g @ fewer)
        else:
            hits = (p * selected) @ self.inverse_g
            now = hits @ same
            added = hits @ more + p * (self.inverse_g @ more)
            removed = hits @ fewer - p * (self.inverse_g @ fewer)
        # The formula does not hold for an empty selection.
        if size == 0:
            now = self.empty
        elif size == 1:
            removed = self.empty
        return np.asarray(np.where(selected, removed, added) - now)
