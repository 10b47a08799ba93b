"""The scores of exclusive classes, one set at a time, and without a copy where possible.

One class for each item, chosen for the best expected average that we can find.

The micro average of exclusive classes, which is accuracy unless a background is left out.

An item gets its likeliest counted class or the background (docs/math-sets.md).
"""

import numpy as np

from fbeta._core.arithmetic import TIE, first_best
from fbeta._core.jit import as_floats
from fbeta._core.measures import FBeta, Overlap
from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Ragged
from fbeta._core.threads import map_threads
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.checks import BadValueError, are_probabilities
from fbeta._data.classes import Classes
from fbeta._data.task import Task
from fbeta._decide.assignment import Assignment, Stakes
from fbeta._decide.class_rules import likeliest_kept
from fbeta._decide.decision import Decision, Outcomes, warn_of_empty_sets
from fbeta._decide.presence import least_presence, mean_expected, presence_of, worth_predicting
from fbeta._decide.quadrature import WEIGHT, T, nodes_for
from fbeta._decide.summaries import Summaries, summarise_rows


class ClassSets:
    """For each set of a task, a matrix of probabilities with a row a class."""

    def __init__(self, task: Task, classes: Classes) -> None:
        self.sets = task.real_sets
        self._logits = task.logits
        scores = np.moveaxis(task.values.dense(), classes.axis, 0)
        if isinstance(self.sets, Grid):
            before = [axis + 1 for axis in self.sets.set_axes]
            self._scores = np.moveaxis(scores, before, range(len(before)))
        else:
            self._scores = scores.reshape(len(scores), -1)

    def place(self, number: int) -> int | Ints:
        """The index of a set's items in an array that `sets` has arranged."""
        if isinstance(self.sets, Ragged):
            start, stop = self.sets.offsets[number : number + 2]
            return (
                np.arange(start, stop) if self.sets.order is None else self.sets.order[start:stop]
            )
        return number

    def probabilities(self, number: int) -> Floats:
        """In float32 unless they came wider. Bad values raise `BadValueError`."""
        if isinstance(self.sets, Grid):
            leading = self._scores.shape[: len(self.sets.set_axes)]
            scores = self._scores[np.unravel_index(number, leading) if leading else ()]
            scores = scores.reshape(len(scores), self.sets.size)
        else:
            scores = self._scores[:, self.place(number)]
        return as_floats(_checked(as_floats(scores), self._logits))

    def summaries(self, threads: int) -> Summaries:
        """With a row a set, and a column a class."""

        def summarise(number: int) -> Summaries:
            return summarise_rows(self.probabilities(number))

        each = list(map_threads(summarise, range(self.sets.count), threads))
        if not each:
            return Summaries(*np.empty((len(Summaries._fields), 0, self._class_count())))
        return Summaries(*np.stack(each, axis=1))

    def _class_count(self) -> int:
        return int(
            self._scores.shape[len(self.sets.set_axes) if isinstance(self.sets, Grid) else 0]
        )


def softmax(logits: Floats) -> Floats:
    """Over the first axis, in a new array of the same type."""
    with np.errstate(over="ignore", under="ignore"):
        p = logits - logits.max(axis=0)
        np.exp(p, out=p)
        p /= p.sum(axis=0)
    return np.asarray(p)


def _checked(scores: Floats, logits: bool) -> Floats:
    low = float(scores.min(initial=0))
    high = float(scores.max(initial=0))
    if not (np.isfinite([low, high]).all() if logits else are_probabilities(low, high)):
        raise BadValueError
    if logits:
        return softmax(scores)
    return np.clip(scores, 0, 1) if low < 0 or high > 1 else scores


def decide_classes(task: Task, classes: Classes, objective: Overlap) -> Decision:
    """The decision for each set of items."""
    class_sets = ClassSets(task, classes)
    if task.average == "micro":
        return _decide_micro(task, classes, class_sets, objective)
    sets = class_sets.sets
    counted = classes.counted
    summaries = class_sets.summaries(task.thread_count)
    presence = presence_of(task.presence, summaries)
    stakes = stakes_of(task, classes, summaries)
    least = least_presence(task)
    is_kept = None
    if task.presence is not None or objective.skips_undefined:
        is_kept = _probably_present(summaries, presence, counted, objective) & (presence > least)
    # The search weighs what an empty class scores, which would undo these two ways to drop one.
    is_final = objective.skips_undefined or least > 0

    codes = sets.blank(np.int32)
    counts = np.empty(presence.shape)
    expected = np.empty(presence.shape)

    def decide_set(number: int) -> None:
        problem = Assignment.of(class_sets.probabilities(number), stakes.at(number), objective)
        kept = None if is_kept is None else is_kept[number]
        labels, expected[number] = problem.solve(kept, is_final=is_final)
        counts[number] = np.bincount(labels, minlength=len(counted))
        codes[class_sets.place(number)] = labels

    list(map_threads(decide_set, range(sets.count), task.thread_count))
    codes = sets.restore(codes)
    selected = _one_hot(codes, classes)
    return class_decision(
        task, classes, summaries, counts, expected, selected=selected, labels=classes.labels[codes]
    )


def class_decision(
    task: Task,
    classes: Classes,
    summaries: Summaries,
    counts: Floats,
    expected: Floats,
    *,
    selected: Data,
    labels: Data,
) -> Decision:
    """The decision and its warnings, from arrays with a row a set and a column a class."""
    counted = classes.counted
    absence = 1 - presence_of(task.presence, summaries)
    outcomes = Outcomes(*(each[:, counted].ravel() for each in (counts, expected, absence)))
    if not least_presence(task):
        warn_of_empty_sets(task.objective, outcomes.chance_of_none)
    return Decision(
        selected=selected,
        labels=labels,
        expected=mean_expected(task, outcomes, summaries.mass[:, counted].ravel()),
        exact=False,
        set_keys=np.tile(classes.labels[counted], len(counts)),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


def expected_of_classes(task: Task, classes: Classes, objective: Overlap, codes: Ints) -> float:
    """The expected average, given each item's position among the classes."""
    class_sets = ClassSets(task, classes)
    counted = classes.counted
    arranged = class_sets.sets.arrange(codes)
    if task.average == "micro":
        return expected_micro(class_sets.probabilities(0), arranged.ravel(), counted, objective)
    summaries = class_sets.summaries(threads=1)
    stakes = stakes_of(task, classes, summaries)
    counts = np.empty(summaries.mass.shape)
    expected = np.empty(summaries.mass.shape)
    for number in range(class_sets.sets.count):
        labels = arranged[class_sets.place(number)]
        problem = Assignment.of(class_sets.probabilities(number), stakes.at(number), objective)
        counts[number] = np.bincount(labels, minlength=len(counted))
        expected[number] = problem.expected(labels)
    absence = 1 - presence_of(task.presence, summaries)
    outcomes = Outcomes(*(each[:, counted].ravel() for each in (counts, expected, absence)))
    return mean_expected(task, outcomes, summaries.mass[:, counted].ravel())


def stakes_of(task: Task, classes: Classes, summaries: Summaries) -> Stakes:
    """With a row a set."""
    presence = presence_of(task.presence, summaries)
    shares = np.broadcast_to(classes.counted, presence.shape).astype(np.float64)
    if task.average == "weighted" and (shares * summaries.mass).any():
        shares *= summaries.mass / summaries.mass.max()
    return Stakes(
        shares=shares,
        presence=presence,
        chance_of_any=summaries.chance_of_any,
        mass=summaries.mass,
    )


def _probably_present(
    summaries: Summaries, presence: Floats, counted: Bools, objective: Overlap
) -> Bools:
    """The classes that might do better predicted than empty, judged before any item is shared."""
    if_predicted = presence * summaries.score_if_present(objective)
    is_kept = np.zeros(presence.shape, bool)
    is_kept[:, counted] = worth_predicting(
        if_predicted[:, counted], presence[:, counted], objective, int(counted.sum())
    )
    return is_kept


def _decide_micro(
    task: Task, classes: Classes, class_sets: ClassSets, objective: Overlap
) -> Decision:
    if task.presence is not None:
        raise ValueError(
            f"{argument('presence')} is that of each class, which "
            f"{argument('average', 'micro')} pools; pass only one of them"
        )
    p = class_sets.probabilities(0)
    labels, exact = best_micro(p, classes.counted, objective)
    expected = expected_micro(p, labels, classes.counted, objective)
    arranged = class_sets.sets.blank(np.int32)
    arranged[class_sets.place(0)] = labels
    codes = class_sets.sets.restore(arranged)
    return Decision(
        selected=_one_hot(codes, classes),
        labels=classes.labels[codes],
        expected=expected,
        exact=exact,
        set_keys=np.zeros(1, np.intp),
        set_expected=np.array([expected]),
        set_counts=np.array([np.count_nonzero(classes.counted[labels])], np.int64),
    )


def _one_hot(codes: Ints, classes: Classes) -> Bools:
    """In the shape and the order of the user's scores."""
    along_classes = [1] * (codes.ndim + 1)
    along_classes[classes.axis] = -1
    positions = np.arange(len(classes.labels), dtype=codes.dtype).reshape(along_classes)
    return np.asarray(np.expand_dims(codes, classes.axis) == positions)


# Up to so many items, every size of selection is tried, which takes their square.
_MOST_FOR_EXACT = 1 << 10
_NEARBY = 3
_NEGLIGIBLE_LOG = -45


def best_micro(p: Floats, counted: Bools, objective: Overlap) -> tuple[Ints, bool]:
    """Each item's class, and whether no other choice can expect more. `p` has a row a class."""
    likeliest = likeliest_kept(p, counted)
    if counted.all() or not likeliest.size:
        return likeliest, True
    hit = _of_each_item(p, likeliest)
    counts_as_true = _chance_to_count(p, counted)
    background = likeliest_kept(p, ~counted)

    def expected(selected: Bools) -> float:
        return expected_micro(p, np.where(selected, likeliest, background), counted, objective)

    # Jaccard is a rising function of F1, so the best selections for F1 are close to its own.
    guide = FBeta() if objective.over_union else objective
    is_small = len(hit) <= _MOST_FOR_EXACT
    if is_small:
        selections, best = _best_of_each_size(hit, counts_as_true, guide)
        selected = selections[best]
        if objective.over_union:
            selected = max(selections[max(0, best - _NEARBY) : best + _NEARBY + 1], key=expected)
    else:
        selected = _best_by_ratio(hit, counts_as_true, guide)
    if_empty = objective.empty * np.prod(1 - counts_as_true)
    if if_empty >= expected(selected) * (1 - TIE):
        selected = np.zeros(len(hit), bool)
    labels = np.where(selected, likeliest, background)
    return labels, is_small and not (objective.over_union or objective.skips_undefined)


def expected_micro(p: Floats, labels: Ints, counted: Bools, objective: Overlap) -> float:
    """The exact expected score of these classes."""
    selected = counted[labels]
    counts_as_true = _chance_to_count(p, counted)
    size = np.count_nonzero(selected)
    if not size:
        return objective.empty * float(np.prod(1 - counts_as_true))
    hit = _of_each_item(p, labels) * selected
    # The chance that an item's truth adds to the denominator. In a union, a hit is there already.
    adds = np.maximum(counts_as_true - hit, 0) if objective.over_union else counts_as_true
    nodes = nodes_for(objective, 2 * len(labels))
    total = 0.0
    for t, weight in zip(nodes[T], nodes[WEIGHT], strict=True):
        factors = (1 - adds) + adds * np.exp(-objective.b * t)
        log_product = np.log(factors).sum() - size * t
        if log_product + objective.b * t < _NEGLIGIBLE_LOG:
            break
        total += weight * np.exp(log_product) * (hit / factors).sum()
    return min(float(total), 1.0)


def _of_each_item(p: Floats, labels: Ints) -> Floats:
    return p[labels, np.arange(len(labels))].astype(np.float64)


def _chance_to_count(p: Floats, counted: Bools) -> Floats:
    """Each item's chance that its true class is one that counts."""
    return np.asarray(np.minimum(p.sum(axis=0, dtype=np.float64, where=counted[:, None]), 1))


def _best_of_each_size(
    hit: Floats, counts_as_true: Floats, objective: Overlap
) -> tuple[Bools, int]:
    """A row for each size from 1, and the best row.

    At a given size each item adds its own amount, whichever others are selected.
    """
    nodes = nodes_for(objective, len(hit))
    t = nodes[T]
    factors = (1 - counts_as_true[:, None]) + counts_as_true[:, None] * np.exp(-objective.b * t)
    sizes = np.arange(1, len(hit) + 1)
    with np.errstate(under="ignore"):
        terms = nodes[WEIGHT] * np.exp(np.log(factors).sum(axis=0) - np.outer(sizes, t))
        gains = terms @ (hit[:, None] / factors).T
    selections = np.empty(gains.shape, bool)
    order = np.argsort(-gains, kind="stable")
    np.put_along_axis(selections, order, np.tri(len(hit), dtype=bool), axis=1)
    return selections, int(first_best((gains * selections).sum(axis=1)))


def _best_by_ratio(hit: Floats, counts_as_true: Floats, objective: Overlap) -> Bools:
    """The best score of expected counts, which many items hardly stray from."""
    descending = np.sort(hit)[::-1]
    denominators = np.arange(1, len(hit) + 1) + objective.b * max(counts_as_true.sum(), 1)
    return np.asarray(hit >= descending[first_best(descending.cumsum() / denominators)])
