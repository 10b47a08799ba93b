"""The search for the best class of each item of one set (docs/math.md, "Exclusive classes").

No exact method is known. A few candidates are compared by their exact expected score, and in a
small set the best is then improved by moving single items.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.jit import as_floats
from fbeta._core.measures import Overlap
from fbeta._core.sets import Grid
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.task import ClassTask
from fbeta._decide.band import expected_of_selections
from fbeta._decide.class_rules import (
    MOST_GRADIENT_STEPS,
    UNWEIGHTED,
    ClassRule,
    GradientStep,
    assign,
    assign_by_mixture,
    count_expected,
    expected_counter,
    follow_gradient,
    positives_given_a_hit,
    share_among,
    with_fallback,
)
from fbeta._decide.decision import Criterion
from fbeta._decide.presence import presence_of, with_presence
from fbeta._decide.quadrature import WEIGHT, T, item_factors, live_nodes
from fbeta._decide.set_summaries import Summaries

MOST_FOR_MOVES = 1 << 14  # The items times the classes of a small set.
# A mixture of rules is tried if it is this far ahead of the best single rule.
WORTH_MIXING = 1e-4
_MIXING_STEPS = 1000  # A mixture converges far more slowly than the best single rule.
_FEWEST_MIXED = 128  # Single moves share out fewer tied items sooner than a mixture does.
_SAMPLE_SIZE = 1 << 15
_LEAST_CHANCE = 1e-280  # Dividing by any less could overflow.
_FEWEST_TRUE = 1e-9  # With none at all, a bound could divide by zero.
_WORTH_A_MOVE = 1e-12


class Stakes(NamedTuple):
    """What each class stands to gain. Classes run along the last axis."""

    shares: Floats  # Its weight in the average, up to a factor; 0 if it does not count.
    presence: Floats
    chance_of_any: Floats  # The presence that it would have if the items were independent.
    mass: Floats

    @classmethod
    def of(cls, task: ClassTask, summaries: Summaries) -> "Stakes":
        """Return the stakes of all the task's sets, with a row a set."""
        presence = presence_of(task.presence, summaries)
        shares = np.broadcast_to(task.classes.counted, presence.shape).astype(np.float64)
        if task.average == "weighted" and (shares * summaries.mass).any():
            shares *= summaries.mass / summaries.mass.max()
        return cls(shares, presence, summaries.chance_of_any, summaries.mass)

    @property
    def boost(self) -> Floats:
        """The factor by which presence changes the expected score of a non-empty selection."""
        boost = self.presence / np.maximum(self.chance_of_any, _LEAST_CHANCE)
        return np.where(self.chance_of_any > 0, boost, 1.0)

    @property
    def worth(self) -> Floats:
        """The weight in the average of a class's expected score under independence."""
        return np.asarray(self.shares * self.boost)

    def at(self, index: int | Bools) -> "Stakes":
        """Return the stakes of one set among many, or of some classes of one set."""
        return Stakes(*(each[index] for each in self))


class Assignment(NamedTuple):
    """The items of one set, to be shared among the classes. `p` has a row a class."""

    p: Floats
    stakes: Stakes
    objective: Overlap

    @classmethod
    def of(cls, p: Floats, stakes: Stakes, objective: Overlap) -> "Assignment":
        """Widen a small set to float64, since single moves turn on small differences."""
        if p.size <= MOST_FOR_MOVES:
            p = as_floats(p.astype(np.float64, copy=False))
        return cls(p, stakes, objective)

    def solve(self, is_kept: Bools | None, *, is_final: bool = False) -> tuple[Ints, Floats]:
        """Return each item's class, and each class's expected score.

        `is_kept` has the classes that are probably present, if presence is known. If that
        `is_final`, no other class is tried.
        """
        if is_kept is not None and (is_final or not self._is_small):
            labels = self._share_among(is_kept)
            return labels, self.expected(labels)
        scored = ((labels, self.expected(labels)) for labels in self._candidates(is_kept))
        labels, expected = max(scored, key=lambda pair: pair[1] @ self.stakes.shares)
        if self._is_small and self.p.size:
            if_empty = self.stakes.shares * self._if_empty()
            labels = _improve_by_moves(self.p, labels, self.stakes.worth, if_empty, self.objective)
            expected = self.expected(labels)
        return labels, expected

    def expected(self, labels: Ints) -> Floats:
        """Return the exact expected score of each class that counts."""
        criterion = Criterion(self.objective)
        stakes = self.stakes
        is_scored = (stakes.shares > 0) & (np.bincount(labels, minlength=len(self.p)) > 0)
        independent = np.zeros(len(self.p))
        # A run of consecutive classes is scored in one call, and without a copy.
        for start, stop in np.flatnonzero(np.diff(is_scored, prepend=0, append=0)).reshape(-1, 2):
            is_selected = labels == np.arange(start, stop, dtype=labels.dtype)[:, None]
            rows = Grid(is_selected.shape, (1,))
            p = self.p[start:stop]
            independent[start:stop] = expected_of_selections(p, is_selected, rows, criterion)
        if_predicted = with_presence(independent, stakes.presence, stakes.chance_of_any)
        return np.where(is_scored, if_predicted, self._if_empty())

    @property
    def _is_small(self) -> bool:
        return self.p.size <= MOST_FOR_MOVES

    def _if_empty(self) -> Floats:
        return np.asarray(self.objective.empty * (1 - self.stakes.presence))

    def _share_among(self, is_kept: Bools) -> Ints:
        stakes = self.stakes
        is_kept, is_fallback = with_fallback(is_kept, stakes.mass, stakes.shares > 0)
        bars = ratio(self._if_empty(), stakes.boost) * ~is_fallback
        return share_among(self.p, is_kept, stakes.worth, stakes.mass, self.objective, bars=bars)

    def _candidates(self, is_kept: Bools | None) -> Iterator[Ints]:
        """Yield argmax, the gradient's rule, and that without the classes that do better empty."""
        can_gain = self.p.size > 0 and self.stakes.worth.any()
        best, is_tied = self._best_rule() if can_gain else (None, False)
        if best is None or self._is_small or not self._surely_beats_argmax(best):
            yield assign(self.p, *ClassRule.argmax(len(self.p)))
        if is_kept is not None and self.p.size:
            yield self._share_among(is_kept)
        if best is None:
            return
        yield from self._apply(best, is_tied)
        if self.objective.empty:
            yield from self._candidates_among(self._beats_empty(best))

    def _surely_beats_argmax(self, step: GradientStep) -> bool:
        """Compare bounds on the two expected scores, from those on the offset in `band`."""

        def bound(counts: Floats, positives: Floats) -> float:
            tp, predicted = counts
            scores = self.objective.of_counts(tp, predicted - tp, positives - tp)
            return float(np.where(predicted > 0, scores, self._if_empty()) @ self.stakes.shares)

        mass = self.stakes.mass
        of_argmax = count_expected(self.p, UNWEIGHTED, *ClassRule.argmax(len(self.p)))
        return bound(step.counts, mass + 1) > bound(of_argmax, np.maximum(mass - 1, _FEWEST_TRUE))

    def _candidates_among(self, is_kept: Bools) -> Iterator[Ints]:
        """Follow the gradient again with only these classes, if they are some but not all."""
        if is_kept.all() or not is_kept.any():
            return
        kept = np.flatnonzero(is_kept).astype(np.int32)
        stakes = self.stakes.at(is_kept)
        if not stakes.worth.any():
            yield np.full(self.p.shape[1], kept[0])
            return
        rest = Assignment(as_floats(self.p[is_kept]), stakes, self.objective)
        for labels in rest._apply(*rest._best_rule()):
            yield kept[labels]

    def _beats_empty(self, step: GradientStep) -> Bools:
        """Find the classes that score more under this rule than if empty, or that do not count."""
        tp, predicted = step.counts
        positives = positives_given_a_hit(self.stakes.mass)
        scores = self.objective.of_counts(tp, predicted - tp, positives - tp)
        is_better = scores * self.stakes.boost > self._if_empty()
        return np.asarray(is_better | (self.stakes.shares == 0))

    def _apply(self, best: GradientStep, is_tied: bool) -> Iterator[Ints]:
        """Yield the best rule's classes, and a mixture's if there are many ties to split."""
        yield assign(self.p, *best.rule)
        if is_tied and (self.p.shape[1] >= _FEWEST_MIXED or not self._is_small):
            yield assign_by_mixture(self.p, self._sample()._mixture())

    def _mixture(self) -> list[GradientStep]:
        """Follow the gradient a long way. That takes a step a class, so equal items count once."""
        fingerprints = (self.p * np.sqrt(np.arange(2.0, len(self.p) + 2))[:, None]).sum(axis=0)
        _, distinct, copies = np.unique(fingerprints, return_index=True, return_counts=True)
        merged = self._replace(p=as_floats(self.p[:, distinct]))
        return merged._follow_gradient(weights=copies.astype(np.float64), most_steps=_MIXING_STEPS)

    def _best_rule(self) -> tuple[GradientStep, bool]:
        """Return the best rule, and whether tied items keep it behind a mixture of rules."""
        if self.p.shape[1] <= 4 * _SAMPLE_SIZE:
            steps = self._follow_gradient()
            best = max(steps, key=lambda step: step.value)
            return best, steps[-1].mixture_value > best.value + WORTH_MIXING
        # A long input is first solved on a sample, so that few steps read all of it.
        sample = self._sample()
        first, is_tied = sample._best_rule()
        start = first.counts * self.p.shape[1] / sample.p.shape[1]
        start[0] = np.minimum(start[0], positives_given_a_hit(self.stakes.mass))
        return max(self._follow_gradient(start), key=lambda step: step.value), is_tied

    def _follow_gradient(
        self,
        start: Floats | None = None,
        weights: Floats = UNWEIGHTED,
        most_steps: int = MOST_GRADIENT_STEPS,
    ) -> list[GradientStep]:
        count = expected_counter(self.p, weights)
        positives = positives_given_a_hit(self.stakes.mass)
        return list(
            follow_gradient(count, positives, self.stakes.worth, self.objective, start, most_steps)
        )

    def _sample(self) -> "Assignment":
        step = self.p.shape[1] // _SAMPLE_SIZE | 1
        p = as_floats(self.p[:, ::step])
        stakes = self.stakes._replace(mass=p.sum(axis=1, dtype=np.float64))
        return self._replace(p=p, stakes=stakes)


def _improve_by_moves(
    p: Floats, labels: Ints, worth: Floats, if_empty: Floats, objective: Overlap
) -> Ints:
    """Move the item that gains most to another class, until no move helps.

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
    """The exact change in one class's expected score when each item is added or removed.

    It follows the formulas of docs/math.md, "The expected score", with a column for each node.
    """

    def __init__(self, p: Floats, worth: float, if_empty: float, objective: Overlap) -> None:
        nodes = live_nodes(objective, len(p), p.sum())
        self.p = p
        self.t = nodes[T]
        self.weight = worth * nodes[WEIGHT]
        self.jaccard = objective.over_union
        self.g = item_factors(p[:, None], self.t, objective.b)
        self.inverse_g = 1 / self.g
        self.product = self.g.prod(axis=0)
        self.empty = if_empty

    def changes(self, selected: Bools) -> Floats:
        size = selected.sum()
        p = self.p
        product = self.g[~selected].prod(axis=0) if self.jaccard else self.product
        # These are the quadrature's terms for one item fewer, for this size, and for one more.
        sizes = size + np.arange(-1, 2)
        fewer, same, more = self.weight * product * np.exp(-np.outer(sizes, self.t))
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
