"""A shared threshold, where the mean score is no sum of fixed steps, or not every item is free.

That is so if sets are left out of the mean, or if each has limits. All the items are sorted, and
the mean is followed from one to the next (docs/math-sets.md).
"""

from typing import NamedTuple

import numpy as np

from fbeta._base.arithmetic import first_best, ratio
from fbeta._base.messages import argument, warn
from fbeta._base.types import Floats, Ints
from fbeta._expected.marks import set_of_each_item
from fbeta._input.checks import check_finite
from fbeta._input.task import LabelledTask
from fbeta._objectives.constraints import Floors
from fbeta._objectives.objective import Confusion
from fbeta._scoring.counts import count_truth
from fbeta._thresholds.cuts.decimals import readable_thresholds
from fbeta._thresholds.rules.layout import with_limited_sets
from fbeta._thresholds.rules.limits import ranks_within


class SortedCuts(NamedTuple):
    """Every cut, from that of the threshold ``inf`` down. A cut is in the gap (lower, upper]."""

    lower: Floats
    upper: Floats
    score: Floats
    pooled: Confusion


def needs_sorting(task: LabelledTask) -> bool:
    """Whether the search by steps would miss the best threshold that the task's sets can share."""
    return task.item_limits.given or (task.objective.leaves_sets_out and task.sets.count > 1)


def best_sorted_threshold(task: LabelledTask) -> Floats:
    """That of the best cut that meets the floors."""
    cuts = sorted_cuts(task)
    pooled = cuts.pooled
    everything = pooled.positives + pooled.negatives - task.truth.missed.sum()
    is_broken = task.floors.broken_by(pooled, pooled.selected, everything)
    if is_broken.all():
        return _infeasible(task.floors)
    best = [first_best(np.where(is_broken, -np.inf, cuts.score))]
    lower = cuts.lower[best]
    upper = cuts.upper[best]
    if not task.values.is_complete:  # The dense matrix, with its zeros, should get the same.
        lower = np.where(upper > 0, np.maximum(lower, 0), lower)
    return readable_thresholds(lower, upper, task.values.precision)


def sorted_cuts(task: LabelledTask) -> SortedCuts:
    """The mean score, and the pooled counts, at each distinct score."""
    values = task.values.in_memory("leaving sets out of the mean, or limiting them,")
    check_finite(values, values.name)
    data = task.with_boolean_truth().labelled_items()
    nothing = count_truth(data)
    set_weights = np.ones(data.sets.count) if nothing.weights is None else nothing.weights

    keys = _keys(task).ravel()
    owners = set_of_each_item(data.sets).ravel()
    weights = np.ones(len(keys)) if data.items.weights is None else data.items.weights.ravel()
    order = np.flatnonzero((keys > -np.inf) & (weights * set_weights[owners] > 0))
    order = order[np.argsort(-keys[order], kind="stable")]
    keys = keys[order]
    owners = owners[order]
    hits = weights[order] * data.items.truth.ravel()[order].astype(np.float64)
    alarms = weights[order] - hits

    score = _running_mean(task, nothing.confusion, set_weights, owners, hits, alarms)
    tp = _running_total(0.0, hits * set_weights[owners])
    fp = _running_total(0.0, alarms * set_weights[owners])
    upper = np.append(np.inf, keys)
    lower = np.append(keys, -np.inf)
    edges = np.flatnonzero(upper > lower)
    fn = np.maximum(nothing.confusion.positives @ set_weights - tp[edges], 0)
    negatives = np.full(len(edges), nothing.confusion.negatives @ set_weights)
    pooled = Confusion(tp[edges], fp[edges], fn, negatives)
    return SortedCuts(lower[edges], upper[edges], score[edges], pooled)


def _keys(task: LabelledTask) -> Floats:
    """The scores; but inf for an item that a limit selects, and -inf for one that it rules out."""
    keys: Floats = task.values.items.astype(np.float64)
    least, most = task.item_limits
    if not task.item_limits.given:
        return keys
    ranks = ranks_within(keys, task.values.item_sets(with_limited_sets(task).real_sets))
    keys[ranks < least] = np.inf
    if most is not None:
        keys[ranks >= most] = -np.inf
    return keys


def _running_mean(
    task: LabelledTask,
    nothing: Confusion,
    set_weights: Floats,
    owners: Ints,
    hits: Floats,
    alarms: Floats,
) -> Floats:
    """The mean score before any of the items, and after each. They are in the sets `owners`."""

    def score_and_count(counts: Confusion) -> Floats:
        is_kept = ~task.objective.is_left_out(counts)
        return np.array([task.objective(counts) * is_kept, is_kept])

    def mean_and_count(totals: Floats) -> Floats:
        is_kept = totals[1] > 0.5
        return np.array([ratio(totals[0], totals[1] * is_kept), is_kept])

    sets = _Members(owners)
    tp = sets.running(hits)
    fn = np.maximum(nothing.positives[owners] - tp, 0)
    after = Confusion(tp, sets.running(alarms), fn, nothing.negatives[owners])
    sets_at_first = score_and_count(nothing)
    set_steps = sets.steps(score_and_count(after), sets_at_first)

    width = task.sets_a_case
    cases = _Members(owners // width)
    cases_at_first = sets_at_first.reshape(2, -1, width).sum(axis=2)
    cases_after = cases_at_first[:, cases.groups] + [cases.running(each) for each in set_steps]
    means_at_first = mean_and_count(cases_at_first)
    case_steps = cases.steps(mean_and_count(cases_after), means_at_first)

    case_weights = set_weights[::width]
    weighted_steps = case_steps * case_weights[cases.groups]
    total, count = map(_running_total, means_at_first @ case_weights, weighted_steps)
    return ratio(total, count)


def _running_total(start: float, steps: Floats) -> Floats:
    return np.append(start, steps).cumsum()


class _Members:
    """Items that belong to groups, and come in one order that mixes the groups."""

    def __init__(self, groups: Ints) -> None:
        self.groups = groups
        narrow = groups.astype(np.min_scalar_type(groups.max(initial=0)))
        self._order = np.argsort(narrow, kind="stable")
        self._starts = np.flatnonzero(np.diff(groups[self._order], prepend=-1))

    def running(self, amounts: Floats) -> Floats:
        """For each item, the total of its group up to and including it."""
        totals = _running_total(0.0, amounts[self._order])
        sizes = np.diff(self._starts, append=len(amounts))
        running = np.empty(len(amounts))
        running[self._order] = totals[1:] - np.repeat(totals[self._starts], sizes)
        return running

    def steps(self, after: Floats, at_first: Floats) -> Floats:
        """What each item changes in some rows of figures, given them after it and before any."""
        grouped = after[:, self._order]
        before = np.roll(grouped, 1, axis=1)
        before[:, self._starts] = at_first[:, self.groups[self._order[self._starts]]]
        steps = np.empty(after.shape)
        steps[:, self._order] = grouped - before
        return steps


def _infeasible(floors: Floors) -> Floats:
    asked = " and ".join(argument(name, floor) for name, floor in floors.given.items())
    fault = f"no threshold meets {asked} within {argument('min_items')} and {argument('max_items')}"
    if not floors.skips_infeasible:
        raise ValueError(f"{fault}; loosen the floors or the limits")
    warn(f"{fault}, so the threshold is inf")
    return np.array([np.inf])
