"""The sweep, which ranks all the items under a threshold, and moves the cut past each in turn.

It serves where a `CutSearch` will not: if sets are left out of the mean, if they have limits
(docs/math-sets.md), or if a certificate must know which items err together.
"""

from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from fbeta._core.arithmetic import InterleavedGroups, first_best, ratio, running_total, sums
from fbeta._core.measures import Confusion
from fbeta._core.sets import Keyed
from fbeta._core.types import Bools, Floats, Ints
from fbeta._data.checks import check_finite
from fbeta._data.counts import SetCounts, count_truth, weighted_by_support
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Unscored
from fbeta._rule.limits import ranks_within_sets
from fbeta._tune.cuts.best_cut import Cuts, Goal, join_cuts, readable_thresholds
from fbeta._tune.cuts.certificates import (
    Evidence,
    RankedItems,
    certified_edges,
    effective_evidence,
)
from fbeta._tune.cuts.poor_cuts import LabelNames, feasible_cuts

_MOST_FURTHER_UNITS = 1 << 20


def needs_sweep(task: LabelledTask, *, per_label: bool) -> bool:
    """Return whether a `CutSearch` could miss the best threshold, for each label or all."""
    leaves_sets_out = task.objective.leaves_sets_out and task.sets.count > 1 and not per_label
    is_approximate = task.floors.confidence is not None and not task.has_independent_items
    return task.item_limits.given or leaves_sets_out or is_approximate


def swept_thresholds(task: LabelledTask, names: LabelNames) -> Floats:
    """Return the threshold of the best cut that meets the floors, for each label or for all."""
    items = _FlatItems(task, per_label=task.per_label)
    sweep_of = lru_cache(maxsize=1)(items.sweep)

    def solve(goal: Goal, label: int) -> Cuts:
        return sweep_of(label).best(goal.of(label))

    def best_value(goal: Goal, label: int) -> float:
        return float(solve(goal, label).value[0])

    goal = Goal(task.objective, task.floors)
    cuts = join_cuts([solve(goal, label) for label in range(items.threshold_count)])
    limits = " within the limits on items" if task.item_limits.given else ""
    cuts = feasible_cuts(goal, best_value, cuts, names, limits)
    cuts = cuts.above_absent(not task.values.is_complete)
    return readable_thresholds(cuts.lower, cuts.upper, task.values.precision)


def which_meet_floors(task: LabelledTask, thresholds: Floats) -> Bools:
    """Return which of these thresholds meet the task's floors, as surely as it asks."""
    items = _FlatItems(task, per_label=task.per_label)
    goal = Goal(task.objective, task.floors)

    def is_allowed(label: int) -> bool:
        sweep = items.sweep(label)
        selected = np.count_nonzero(sweep.scores >= thresholds[label])
        return bool(sweep.allowed(goal.of(label))[selected])

    return np.array([is_allowed(label) for label in range(len(thresholds))])


def allowed_cuts(task: LabelledTask, thresholds: Floats) -> Bools:
    """Return which of these values of one shared threshold meet the task's floors."""
    sweep = _FlatItems(task, per_label=False).sweep(0)
    selected = np.searchsorted(-sweep.scores, -thresholds, side="right")
    return sweep.allowed(Goal(task.objective, task.floors))[selected]


class SweptCurve(NamedTuple):
    """Every cut, from that of the threshold ``inf`` down."""

    thresholds: Floats
    score: Floats
    pooled: Confusion


def swept_curve(task: LabelledTask) -> SweptCurve:
    """Return the mean score and the pooled counts at each value of one shared threshold."""
    sweep = _FlatItems(task, per_label=False).sweep(0)
    edges = sweep.is_edge
    pooled = Confusion(*(np.broadcast_to(each, edges.shape)[edges] for each in sweep.pooled))
    return SweptCurve(sweep.upper[edges], sweep.mean_score[edges], pooled)


class _FlatItems:
    """A task's items as flat arrays, from which those of each threshold are ranked."""

    def __init__(self, task: LabelledTask, *, per_label: bool) -> None:
        values = task.values.in_memory("leaving sets out of the mean, or limiting them,")
        check_finite(values, values.name)
        self.task = task
        self.per_label = per_label
        self.threshold_count = task.sets.count if per_label else 1
        self.data = task.with_boolean_truth().labelled_items()
        items = self.data.items.map(np.ravel)
        self.scores = _scores_under_limits(task).ravel()
        self.owners = self.data.sets.set_of_each_item().ravel()
        self.is_positive: Bools = items.truth
        # These hold within a set. In pooled counts, they are multiplied by the set's weight.
        self.weights = np.ones(len(self.scores)) if items.weights is None else items.weights
        self.set_weights = task.set_weights

        existing = np.flatnonzero(self.weights * self.set_weights[self.owners] > 0)
        self._of_threshold = [existing]
        if per_label:
            labels = self.owners[existing].astype(np.min_scalar_type(task.sets.count))
            ends = np.bincount(labels, minlength=task.sets.count).cumsum()
            self._of_threshold = np.split(existing[np.argsort(labels, kind="stable")], ends[:-1])

    def sweep(self, number: int) -> "_ThresholdSweep":
        own = self._of_threshold[number]
        sets = slice(number, number + 1) if self.per_label else slice(None)
        return _ThresholdSweep(self, own[np.argsort(-self.scores[own], kind="stable")], sets)

    @cached_property
    def units(self) -> Ints:
        """The independent draw that each item belongs to: its group, or else its key or row."""
        task = self.task
        if task.truth.groups is None and isinstance(task.sets, Keyed):
            return self.owners
        return np.ravel(task.values.for_each_item(self._units_of_rows))

    def units_of_sets(self) -> Ints | None:
        """Return the unit of each set, or None if the sets run across the units."""
        sets = self.task.sets
        if isinstance(sets, Keyed):
            units = np.empty(sets.count, np.intp)
            units[self.owners] = self.units
            return units
        if sets.spans_rows:
            return None
        return np.repeat(self._units_of_rows, sets.count // sets.shape[0])

    def absent_entries(self, stored: Ints, columns: slice) -> RankedItems:
        """Return what some columns of a sparse matrix lack, given the items `stored` in them.

        One entry stands for a row's absent positives, and one for its absent negatives.
        """
        row_count, column_count = self.task.values.shape
        first, stop, _ = columns.indices(column_count)
        rows, labels = self._absent_positives
        positives = np.bincount(rows[(first <= labels) & (labels < stop)], minlength=row_count)
        scored = np.bincount(self._rows_of_items[stored], minlength=row_count)
        counts = np.array([stop - first - scored - positives, positives], np.float64)
        weights = self.task.truth.weights
        weights = np.ones(row_count) if weights is None else weights
        truth, row = np.nonzero(counts * weights)
        return RankedItems(
            scores=np.full(len(row), -np.inf),
            is_positive=truth == 1,
            weights=weights[row],
            units=self._units_of_rows[row],
            counts=counts[truth, row],
        )

    @cached_property
    def _units_of_rows(self) -> Ints:
        groups = self.task.truth.groups
        return np.arange(self.task.values.shape[0]) if groups is None else groups

    @cached_property
    def _rows_of_items(self) -> Ints:
        values = self.task.values
        return np.ravel(values.for_each_item(np.arange(values.shape[0])))

    @cached_property
    def _absent_positives(self) -> tuple[Ints, ...]:
        """The rows and the columns of the positives that have no score."""
        return self.task.values.align(self.data.truth.values)[1]


class _ThresholdSweep:
    """The items under one threshold, from the highest score down.

    Its arrays of cuts have an entry for selecting nothing, and then one for each item.
    """

    def __init__(self, items: _FlatItems, order: Ints, sets: slice) -> None:
        self._items = items
        self._order = order
        self._sets = sets
        self.scores = items.scores[order]
        self._is_positive = items.is_positive[order]
        self._weights = items.weights[order] * items.set_weights[items.owners[order]]
        # A cut lies in the gap (lower, upper], and none falls within a tie.
        self.upper = np.append(np.inf, self.scores)
        self._lower = np.append(self.scores, -np.inf)
        self.is_edge = self.upper > self._lower

        # Each set's unscored items are weighted as in pooled counts.
        self._unscored = Unscored(
            *(amounts[sets] * items.set_weights[sets] for amounts in items.data.unscored)
        )
        tp = running_total(0.0, self._weights * self._is_positive)
        fp = running_total(0.0, self._weights * ~self._is_positive)
        positives = tp[-1:] + self._unscored.positives.sum()
        self.pooled = Confusion(tp, fp, positives - tp, fp[-1:] + self._unscored.negatives.sum())

    def best(self, goal: Goal) -> Cuts:
        """Return the best allowed cut. Any measure but the task's own is of the pooled counts."""
        is_own = goal.objective is self._items.task.objective
        values = self.mean_score if is_own else goal.objective(self.pooled)
        values = np.where(self.allowed(goal), values, -np.inf)
        at = [first_best(values) if values.max() > -np.inf else self.is_edge.argmax()]
        pooled = self.pooled
        return Cuts(
            value=values[at],
            upper=self.upper[at],
            lower=self._lower[at],
            tp=pooled.tp[at],
            fp=pooled.fp[at],
            positives=pooled.positives[at],
            negatives=pooled.negatives,
            is_constant=np.zeros(1),
            reversal=np.zeros(1),
        )

    def allowed(self, goal: Goal) -> Bools:
        """Return which cuts a threshold can make, within the floors."""
        floors = goal.floors
        if floors.confidence is not None:
            copies = goal.floors.copies
            evidence = self._evidence if copies == 1 else self._evidence_of(copies)
            # The evidence goes on through any absent entries, which no threshold selects.
            is_edge = np.pad(self.is_edge, (0, len(evidence.sizes) - len(self.is_edge)))
            return self.is_edge & certified_edges(floors, evidence, is_edge)[: len(self.is_edge)]
        selected = self.pooled.selected
        everything = selected[-1:] + self._unscored.absent.sum()
        return self.is_edge & ~floors.broken_by(self.pooled, selected, everything)

    @cached_property
    def mean_score(self) -> Floats:
        """The task's measure at each cut."""
        items = self._items
        task = items.task
        if items.per_label or (task.sets.count == 1 and items.data.set_weights is None):
            return task.objective(self.pooled)
        # No cut selects an item that a limit forbids, and those come last.
        order = self._order[self.scores > -np.inf]
        weights = items.weights[order].astype(np.float64)
        hits = weights * items.is_positive[order]
        nothing = weighted_by_support(task, count_truth(items.data))
        means = _running_mean(task, nothing, items.owners[order], hits, weights - hits)
        return np.pad(means, (0, len(self._order) - len(order)), mode="edge")

    @cached_property
    def _evidence(self) -> Evidence:
        return self._evidence_of(copies=1)

    def _evidence_of(self, copies: float) -> Evidence:
        items = self._items
        units = items.units[self._order]
        sample = RankedItems(
            self.scores, self._is_positive, self._weights, units, np.ones(len(units))
        )
        if not items.task.values.is_complete:
            absent = items.absent_entries(self._order, self._sets)
            sample = RankedItems._make(map(np.append, sample, absent))

        count = int(sample.units.max(initial=-1)) + 1
        missed = (items.task.truth.missed * items.set_weights)[self._sets]
        units_of_sets = items.units_of_sets()
        if units_of_sets is None:
            positives = sample.weights * sample.counts * sample.is_positive
            missed_by_unit = _further_units(missed.sum(), sums(sample.units, positives, count))
        else:
            missed_by_unit = sums(units_of_sets, missed, count)
        return effective_evidence(sample, missed_by_unit, copies)


def _further_units(missed: float, sizes: Floats) -> Floats:
    """Spread an amount whose units are unknown over further units, like those of these `sizes`."""
    shares = ratio(sizes, sizes.sum())
    typical = shares @ sizes or 1.0
    count = int(np.clip(np.ceil(missed / typical), 1, _MOST_FURTHER_UNITS))
    return np.append(np.zeros(len(sizes)), np.full(count, missed / count))


def _scores_under_limits(task: LabelledTask) -> Floats:
    """Return the scores, with inf where a limit selects an item, and -inf where one forbids it."""
    keys: Floats = task.values.items.astype(np.float64)
    if not task.item_limits.given:
        return keys
    least, most = task.item_limits
    ranks = ranks_within_sets(task)
    keys[ranks < least] = np.inf
    if most is not None:
        keys[ranks >= most] = -np.inf
    return keys


def _running_mean(
    task: LabelledTask, unselected: SetCounts, owners: Ints, hits: Floats, alarms: Floats
) -> Floats:
    """Return the mean score before any item and after each. `owners` are the items' sets."""

    def score_and_count(counts: Confusion) -> Floats:
        is_kept = ~task.objective.is_left_out(counts)
        return np.array([task.objective(counts) * is_kept, is_kept])

    def mean_and_count(totals: Floats) -> Floats:
        is_kept = totals[1] > 0.5
        return np.array([ratio(totals[0], totals[1] * is_kept), is_kept])

    nothing = unselected.confusion
    sets = InterleavedGroups(owners)
    tp = sets.running(hits)
    fn = np.maximum(nothing.positives[owners] - tp, 0)
    after = Confusion(tp, sets.running(alarms), fn, nothing.negatives[owners])
    sets_at_first = score_and_count(nothing)
    set_steps = sets.steps(score_and_count(after), sets_at_first)

    # Each item's step in its set's score is carried to its case's mean, and then to the whole.
    width = task.sets_a_case
    cases = InterleavedGroups(owners // width)
    cases_at_first = sets_at_first.reshape(2, -1, width).sum(axis=2)
    cases_after = cases_at_first[:, cases.groups] + [cases.running(each) for each in set_steps]
    means_at_first = mean_and_count(cases_at_first)
    case_steps = cases.steps(mean_and_count(cases_after), means_at_first)

    case_weights = unselected.shares[::width]
    weighted_steps = case_steps * case_weights[cases.groups]
    total, count = map(running_total, means_at_first @ case_weights, weighted_steps)
    # Where no case is kept, rounding can leave a trace of a count.
    least = case_weights[case_weights > 0].min(initial=1) / 2
    return ratio(total, count * (count > least))
