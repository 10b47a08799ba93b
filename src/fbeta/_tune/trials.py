"""The two passes over labelled cases: to learn from them, and to try the candidates on them.

A case here is an image with its classes or channels, a row, or a key.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from fbeta._calibrate.odds import logit
from fbeta._calibrate.scaling import ItemSample, along_axis, log_odds_of, logs_of
from fbeta._core.arithmetic import sums
from fbeta._core.jit import as_floats
from fbeta._core.measures import Confusion, Overlap, require_overlap
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Floats, Ints
from fbeta._data.classes import Classes
from fbeta._data.counts import count_predictions, count_truth
from fbeta._data.task import LabelledTask, Task
from fbeta._decide.class_rules import UNWEIGHTED, likeliest_kept, with_fallback
from fbeta._decide.exclusive_classes import ClassSets
from fbeta._decide.independent_sets import for_each_item
from fbeta._decide.summaries import Summaries, summarise_rows, summarise_sets
from fbeta._rule.fitting import stratified_sample
from fbeta._rule.gate import features_of
from fbeta._rule.set_rule import Selection

# Candidates are tried on a stratified sample of a set of exclusive classes that has more items.
_MOST_TRIED = 1 << 17
# Below this chance of being empty, independence does not explain a set that is.
_SURPRISING = 0.01
_SURE = 0.99


class Evidence(NamedTuple):
    """What some cases teach. The first two arrays run by case and then by class or channel."""

    features: Floats
    is_present: Bools
    weights: Floats
    sample: ItemSample


class Trial(NamedTuple):
    """The counts of one selection, by candidate gate, then by case, then by counted channel."""

    cases: slice
    selection: int
    gates: slice
    counts: Confusion


def shift_axis(task: Task) -> int | None:
    """The axis of the scores whose places differ in kind: classes, channels or labels."""
    if task.classes is not None:
        return task.classes.axis
    if task.average == "samples":
        return 1
    if isinstance(task.sets, Grid) and len(task.sets.set_axes) == 2:
        return task.sets.set_axes[1]
    return None


def evidence_of_labels(task: LabelledTask, objective: Overlap, budget: int) -> Evidence:
    """From a task with boolean truth, with a sample of about `budget` scores."""
    values = task.values.in_memory("method='expected'")
    data = task.labelled_items()
    summaries = summarise_sets(task)
    nothing_selected = count_truth(data)
    is_present = nothing_selected.confusion.positives > 0
    set_weights = nothing_selected.weights
    if set_weights is None:
        set_weights = np.ones(len(is_present))

    # The gate accounts for the sets that are surprisingly empty, so the scaling must not.
    is_explained = is_present | (1 - summaries.chance_of_any > _SURPRISING)
    weights = for_each_item(set_weights * is_explained, data.sets)
    if data.items.weights is not None:
        weights = weights * data.items.weights
    axis = shift_axis(task)
    channels = along_axis(values, np.arange(1 if axis is None else values.shape[axis]), axis)
    log_odds = log_odds_of(values.items, task.logits)
    strata = (log_odds > 0).view(np.uint8) + (log_odds > logit(np.array(1 - _SURE)))
    chosen, copies = stratified_sample((2 * strata + data.items.truth).ravel(), budget)

    def sampled(array: Array) -> Array:
        return np.broadcast_to(array, log_odds.shape).flat[chosen]

    sample = ItemSample(
        sampled(log_odds), sampled(data.items.truth), copies * sampled(weights), sampled(channels)
    )
    by_case = -1, task.sets_a_case
    features = features_of(Summaries(*(each.reshape(by_case) for each in summaries)), objective)
    return Evidence(features, is_present.reshape(by_case), set_weights[:: by_case[1]], sample)


def try_on_labels(
    task: LabelledTask, selections: Sequence[Selection], log_odds: Floats, cuts: Floats
) -> Iterator[Trial]:
    """A set is selected from or empty, so each selection is made only once.

    `log_odds` runs by kind of gate, case and channel. The gates are each kind at each cut.
    """
    by_case = 1, -1, task.sets_a_case
    if_empty = np.reshape(count_truth(task.labelled_items()).confusion, (4, *by_case))
    never_empty = replace(task, objective=replace(task.objective, zero_division=0.0))
    for number, selection in enumerate(selections):
        predicted = task.with_values(selection.marks(never_empty))
        if_predicted = np.reshape(count_predictions(predicted).confusion, if_empty.shape)
        for gate, (kind, cut) in enumerate(product(log_odds, cuts)):
            counts = Confusion(*np.where(kind > cut, if_predicted, if_empty))
            yield Trial(slice(None), number, slice(gate, gate + 1), counts)


class _LabelledSet(NamedTuple):
    """The items of one set of exclusive classes. `p` has a row a class."""

    p: Floats
    truth: Ints
    weights: Floats  # In the score: 0 for a void item.
    copies: Floats  # In the decision, which knows nothing of void items or weights.

    def condensed(self, budget: int) -> "_LabelledSet":
        """With about `budget` items at most."""
        if len(self.truth) <= budget:
            return self
        likeliest = likeliest_kept(self.p, np.ones(len(self.p), bool))
        is_sure = self.p.max(axis=0) > _SURE
        strata = (self.truth * len(self.p) + likeliest) * 2 + is_sure
        chosen, copies = stratified_sample(strata, budget)
        p = as_floats(self.p[:, chosen])
        return _LabelledSet(p, self.truth[chosen], self.weights[chosen] * copies, copies)

    def positives(self) -> Floats:
        return sums(self.truth, self.weights, len(self.p))

    def hits_and_predictions(self, labels: Ints) -> Floats:
        hits = sums(labels, self.weights * (labels == self.truth), len(self.p))
        return np.array([hits, sums(labels, self.weights, len(self.p))])


def _labelled_sets(task: LabelledTask, classes: Classes) -> Iterator[_LabelledSet]:
    class_sets = ClassSets(task)
    sets = class_sets.sets
    truth = sets.arrange(task.truth.values.array)
    weights = task.labelled_items().items.weights
    weights = sets.arrange(np.broadcast_to(1.0 if weights is None else weights, sets.shape))
    for number in range(sets.count):
        place = class_sets.place(number)
        yield _LabelledSet(
            class_sets.probabilities(number), truth[place], weights[place], UNWEIGHTED
        )


def _missed(task: LabelledTask, classes: Classes) -> Floats:
    missed = np.zeros((task.sets.count, len(classes.counted)))
    missed[:, classes.counted] = task.truth.missed.reshape(task.sets.count, -1)
    return missed


def evidence_of_classes(
    task: LabelledTask, classes: Classes, objective: Overlap, budget: int
) -> Evidence:
    """From a task of exclusive classes, with a sample of about `budget` scores."""
    set_weights = task.labelled_items().set_weights
    if set_weights is None:
        set_weights = np.ones(task.sets.count)
    items_a_set = max(1, budget // (task.sets.count * len(classes.labels)))
    features = []
    positives = []
    samples = []
    for each, set_weight in zip(_labelled_sets(task, classes), set_weights, strict=True):
        features.append(features_of(summarise_rows(each.p), objective))
        positives.append(each.positives())
        some = each.condensed(items_a_set)
        # A void item's class is made up, and need not be among those of its set.
        is_possible = (positives[-1][:, None] > 0) | (some.weights == 0)
        truth = some.truth.copy()
        samples.append(ItemSample(logs_of(some.p), truth, set_weight * some.weights, is_possible))
    is_present = np.array(positives) + _missed(task, classes) > 0
    return Evidence(np.array(features), is_present, set_weights, ItemSample.joined(samples))


def try_on_classes(
    task: LabelledTask,
    classes: Classes,
    selections: Sequence[Selection],
    log_odds: Floats,
    cuts: Floats,
) -> Iterator[Trial]:
    """As `try_on_labels`. Gates that keep the same classes of a set are tried once."""
    objective = require_overlap(task.objective, "method='expected'")
    counted = classes.counted
    missed = _missed(task, classes)
    for case, whole in enumerate(_labelled_sets(task, classes)):
        mass = summarise_rows(whole.p).mass
        is_kept = (log_odds[:, None, case] > cuts[:, None]).reshape(-1, len(counted))
        distinct, of_gate = np.unique(
            with_fallback(is_kept, mass, counted)[0], axis=0, return_inverse=True
        )
        each = whole.condensed(_MOST_TRIED)
        positives = each.positives()
        for number, selection in enumerate(selections):
            tried = [
                each.hits_and_predictions(
                    selection.classes(each.p, kept, counted, mass, objective, each.copies)
                )
                for kept in distinct
            ]
            tp, predicted = np.moveaxis(np.array(tried)[of_gate.ravel(), None], 2, 0)
            fn = np.maximum(positives - tp, 0) + missed[case]
            negatives = np.broadcast_to(positives.sum() - positives, tp.shape)
            counts = np.array([tp, predicted - tp, fn, negatives])[..., counted]
            yield Trial(slice(case, case + 1), number, slice(None), Confusion(*counts))
