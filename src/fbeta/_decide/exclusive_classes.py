"""`decide` and `expected_score` for exclusive classes, of which each item gets exactly one.

Under "macro" and "weighted", each set of items is an `Assignment`, and the arrays here have a row
for each set and a column for each class. "micro" pools the classes, and has a search of its own at
the end. An item's *code* is the position of its class among the classes.
"""

from collections.abc import Callable

import numpy as np

from fbeta._core.arithmetic import TIE, copy_by_tiles, first_best, softmax
from fbeta._core.jit import as_floats
from fbeta._core.measures import FBeta, Overlap
from fbeta._core.messages import argument
from fbeta._core.sets import Grid, Ragged
from fbeta._core.threads import map_threads
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.checks import BadValueError, are_probabilities
from fbeta._data.classes import Classes
from fbeta._data.task import ClassTask
from fbeta._decide.assignment import Assignment, Stakes
from fbeta._decide.class_rules import likeliest_kept
from fbeta._decide.decision import Decision, Outcomes, mean_expected, warn_of_empty_sets
from fbeta._decide.presence import least_presence, presence_of, weighs_presence, worth_predicting
from fbeta._decide.quadrature import WEIGHT, T, item_factors, nodes_for
from fbeta._decide.set_summaries import Summaries, summarise_rows

# Under "micro", every size of selection is tried for up to so many items, which takes their square.
_MOST_FOR_EXACT = 1 << 10
_NEARBY_SIZES = 3  # Jaccard tries so many sizes on each side of the best for F1.
_NEGLIGIBLE_LOG = -45  # The quadrature stops at terms with a smaller logarithm.


def decide_classes(task: ClassTask, objective: Overlap) -> Decision:
    """Give each item a class, for the best expected average that the search can find."""
    class_sets = ClassSets(task)
    if task.average == "micro":
        return _decide_micro(task, class_sets, objective)
    summaries = class_sets.summaries(task.thread_count)
    stakes = Stakes.of(task, summaries)
    least = least_presence(task)
    is_kept = None
    if weighs_presence(task):
        is_kept = _probably_present(task, summaries, objective) & (stakes.presence > least)
    # A class may be dropped for the sake of a NaN mean, or because it is a mask that is probably
    # empty. The search knows of neither reason, and would bring the class back.
    is_final = objective.skips_undefined or least > 0
    outcomes = _blank_outcomes(stakes)

    def decide_set(number: int) -> Ints:
        assignment = Assignment.of(class_sets.probabilities(number), stakes.at(number), objective)
        kept = None if is_kept is None else is_kept[number]
        codes, outcomes.expected[number] = assignment.solve(kept, is_final=is_final)
        outcomes.counts[number] = np.bincount(codes, minlength=task.channels)
        return codes

    codes = class_sets.label_items(decide_set, task.thread_count)
    selected = _one_hot(codes, task.classes)
    return class_decision(task, selected, task.classes.labels[codes], outcomes, stakes.mass)


def class_decision(
    task: ClassTask, selected: Data, labels: Data, outcomes: Outcomes, mass: Floats
) -> Decision:
    """Assemble the decision from the outcomes of the counted classes, and give its warning."""
    outcomes, mass = _counted_only(task, outcomes, mass)
    if least_presence(task) == 0:
        warn_of_empty_sets(task.objective, outcomes.chance_of_none)
    return Decision(
        selected=selected,
        labels=labels,
        expected=mean_expected(task, outcomes, mass),
        exact=False,
        set_keys=np.tile(task.classes.labels[task.classes.counted], task.sets.count),
        set_expected=outcomes.expected,
        set_counts=outcomes.counts.astype(np.int64),
    )


def expected_of_classes(task: ClassTask, objective: Overlap, codes: Ints) -> float:
    """Return the expected average, given each item's position among the classes."""
    class_sets = ClassSets(task)
    arranged = class_sets.sets.arrange(codes)
    if task.average == "micro":
        _check_no_presence(task)
        p = class_sets.probabilities(0)
        counted = task.classes.counted
        expected = _expected_micro(p, arranged.ravel(), counted, objective)
        chance_of_none = np.prod(1 - _chance_to_count(p, counted))
        pooled = np.array([[np.count_nonzero(counted[codes])], [expected], [chance_of_none]])
        return mean_expected(task, Outcomes(*pooled))
    stakes = Stakes.of(task, class_sets.summaries(threads=1))
    outcomes = _blank_outcomes(stakes)
    for number in range(task.sets.count):
        own = arranged[class_sets.place(number)]
        assignment = Assignment.of(class_sets.probabilities(number), stakes.at(number), objective)
        outcomes.expected[number] = assignment.expected(own)
        outcomes.counts[number] = np.bincount(own, minlength=task.channels)
    return mean_expected(task, *_counted_only(task, outcomes, stakes.mass))


class ClassSets:
    """Reads a task's scores one set at a time, without a copy where possible."""

    def __init__(self, task: ClassTask) -> None:
        self.sets = task.real_sets
        self._logits = task.logits
        self._class_count = task.channels
        self._only_set: Floats | None = None
        scores = np.moveaxis(task.values.dense(), task.classes.axis, 0)
        if isinstance(self.sets, Grid):
            before = [axis + 1 for axis in self.sets.set_axes]
            self._scores = np.moveaxis(scores, before, range(len(before)))
        else:
            self._scores = scores.reshape(len(scores), -1)

    def place(self, number: int) -> int | Ints:
        """Return the index of a set's items in an array that `sets` has arranged."""
        if not isinstance(self.sets, Ragged):
            return number
        start, stop = self.sets.offsets[number : number + 2]
        return np.arange(start, stop) if self.sets.order is None else self.sets.order[start:stop]

    def probabilities(self, number: int) -> Floats:
        """Return a set's probabilities with a row a class, in float32 unless they came wider.

        Bad values raise `BadValueError`.
        """
        if self.sets.count > 1:
            return self._read(number)
        if self._only_set is None:  # Keeping it takes no more memory than reading it again.
            self._only_set = self._read(number)
        return self._only_set

    def _read(self, number: int) -> Floats:
        if isinstance(self.sets, Grid):
            leading = self._scores.shape[: len(self.sets.set_axes)]
            scores = self._scores[np.unravel_index(number, leading) if leading else ()]
            scores = scores.reshape(self._class_count, self.sets.size)
        else:
            scores = self._scores[:, self.place(number)]
        if scores.strides[1] > scores.itemsize:
            scores = copy_by_tiles(scores, scores.dtype)
        return as_floats(_checked_probabilities(as_floats(scores), self._logits))

    def summaries(self, threads: int) -> Summaries:
        """Summarise every set, with a row a set and a column a class."""
        table = np.empty((len(Summaries._fields), self.sets.count, self._class_count))

        def summarise(number: int) -> None:
            table[:, number] = summarise_rows(self.probabilities(number))

        list(map_threads(summarise, range(self.sets.count), threads))
        return Summaries(*table)

    def label_items(self, label_set: Callable[[int], Ints], threads: int) -> Ints:
        """Gather the classes that ``label_set(number)`` gives each set, in the items' own shape."""
        codes = self.sets.blank(np.int32)

        def label(number: int) -> None:
            codes[self.place(number)] = label_set(number)

        list(map_threads(label, range(self.sets.count), threads))
        return self.sets.restore(codes)


def _checked_probabilities(scores: Floats, logits: bool) -> Floats:
    low = float(scores.min(initial=0))
    high = float(scores.max(initial=0))
    if not (np.isfinite([low, high]).all() if logits else are_probabilities(low, high)):
        raise BadValueError
    if logits:
        return softmax(scores, axis=0)
    return np.clip(scores, 0, 1) if low < 0 or high > 1 else scores


def _probably_present(task: ClassTask, summaries: Summaries, objective: Overlap) -> Bools:
    """Find the classes that might do better predicted than empty, before any item is shared."""
    counted = task.classes.counted
    presence = presence_of(task.presence, summaries)
    if_predicted = presence * summaries.score_if_present(objective)
    is_kept = np.zeros(presence.shape, bool)
    is_kept[:, counted] = worth_predicting(
        if_predicted[:, counted], presence[:, counted], objective, task.sets_a_case
    )
    return is_kept


def _blank_outcomes(stakes: Stakes) -> Outcomes:
    """Return outcomes whose counts and expected scores have yet to be filled in."""
    shape = stakes.presence.shape
    return Outcomes(np.empty(shape), np.empty(shape), 1 - stakes.presence)


def _counted_only(task: ClassTask, outcomes: Outcomes, mass: Floats) -> tuple[Outcomes, Floats]:
    """Drop the classes that the mean leaves out, and flatten the rest."""
    counted = task.classes.counted
    return Outcomes(*(each[:, counted].ravel() for each in outcomes)), mass[:, counted].ravel()


def _one_hot(codes: Ints, classes: Classes) -> Bools:
    """Mark each item's class, in the shape of the user's scores."""
    if classes.axis == codes.ndim:  # NumPy is slow to compare along a short last axis.
        marks = np.zeros(codes.size * len(classes.labels), bool)
        marks[np.arange(0, len(marks), len(classes.labels)) + codes.ravel()] = True
        return marks.reshape(*codes.shape, len(classes.labels))
    along_classes = [1] * (codes.ndim + 1)
    along_classes[classes.axis] = -1
    positions = np.arange(len(classes.labels), dtype=codes.dtype).reshape(along_classes)
    return np.asarray(np.expand_dims(codes, classes.axis) == positions)


# The micro average is accuracy, unless a background is left out. An item then gets its likeliest
# counted class or the background (docs/math-sets.md, "Class averages").


def _decide_micro(task: ClassTask, class_sets: ClassSets, objective: Overlap) -> Decision:
    _check_no_presence(task)
    classes = task.classes
    p = class_sets.probabilities(0)
    best, is_exact = _best_micro(p, classes.counted, objective)
    expected = _expected_micro(p, best, classes.counted, objective)
    codes = class_sets.label_items(lambda _: best, threads=1)
    return Decision(
        selected=_one_hot(codes, classes),
        labels=classes.labels[codes],
        expected=expected,
        exact=is_exact,
        set_keys=np.zeros(1, np.intp),
        set_expected=np.array([expected]),
        set_counts=np.array([np.count_nonzero(classes.counted[best])], np.int64),
    )


def _check_no_presence(task: ClassTask) -> None:
    if task.presence is not None:
        raise ValueError(
            f"{argument('presence')} is that of each class, which "
            f"{argument('average', 'micro')} pools; pass only one of them"
        )


def _best_micro(p: Floats, counted: Bools, objective: Overlap) -> tuple[Ints, bool]:
    """Return each item's class, and whether no other choice can expect more."""
    likeliest = likeliest_kept(p, counted)
    if counted.all() or not likeliest.size:
        return likeliest, True
    hit = _chance_of_class(p, likeliest)
    counts_as_true = _chance_to_count(p, counted)
    background = likeliest_kept(p, ~counted)

    def expected(selected: Bools) -> float:
        return _expected_micro(p, np.where(selected, likeliest, background), counted, objective)

    # Jaccard is a rising function of F1, so the best selections for F1 are close to its own.
    guide = FBeta() if objective.over_union else objective
    is_small = len(hit) <= _MOST_FOR_EXACT
    if is_small:
        selections, best = _best_of_each_size(hit, counts_as_true, guide)
        selected = selections[best]
        if objective.over_union:
            nearby = selections[max(0, best - _NEARBY_SIZES) : best + _NEARBY_SIZES + 1]
            selected = max(nearby, key=expected)
    else:
        selected = _best_by_ratio(hit, counts_as_true, guide)
    if_empty = objective.empty * np.prod(1 - counts_as_true)
    if if_empty >= expected(selected) * (1 - TIE):
        selected = np.zeros(len(hit), bool)
    codes = np.where(selected, likeliest, background)
    return codes, is_small and not (objective.over_union or objective.skips_undefined)


def _expected_micro(p: Floats, codes: Ints, counted: Bools, objective: Overlap) -> float:
    """Return the exact expected micro average of these classes."""
    selected = counted[codes]
    counts_as_true = _chance_to_count(p, counted)
    size = np.count_nonzero(selected)
    if not size:
        return objective.empty * float(np.prod(1 - counts_as_true))
    hit = _chance_of_class(p, codes) * selected
    # An item's truth adds to the denominator with this chance. A union has the hits already.
    adds = np.maximum(counts_as_true - hit, 0) if objective.over_union else counts_as_true
    nodes = nodes_for(objective, 2 * len(codes))
    total = 0.0
    for t, weight in zip(nodes[T], nodes[WEIGHT], strict=True):
        factors = item_factors(adds, t, objective.b)
        log_product = np.log(factors).sum() - size * t
        if log_product + objective.b * t < _NEGLIGIBLE_LOG:
            break
        total += weight * np.exp(log_product) * (hit / factors).sum()
    return min(float(total), 1.0)


def _chance_of_class(p: Floats, codes: Ints) -> Floats:
    return p[codes, np.arange(len(codes))].astype(np.float64)


def _chance_to_count(p: Floats, counted: Bools) -> Floats:
    """Return each item's chance that its true class is one that counts."""
    return np.asarray(np.minimum(p.sum(axis=0, dtype=np.float64, where=counted[:, None]), 1))


def _best_of_each_size(
    hit: Floats, counts_as_true: Floats, objective: Overlap
) -> tuple[Bools, int]:
    """Return the best selection of each size from 1, as rows, and the number of the best row.

    At a given size each item adds its own amount, whichever others are selected.
    """
    nodes = nodes_for(objective, len(hit))
    t = nodes[T]
    factors = item_factors(counts_as_true[:, None], t, objective.b)
    sizes = np.arange(1, len(hit) + 1)
    with np.errstate(under="ignore"):
        terms = nodes[WEIGHT] * np.exp(np.log(factors).sum(axis=0) - np.outer(sizes, t))
        gains = terms @ (hit[:, None] / factors).T
    selections = np.empty(gains.shape, bool)
    order = np.argsort(-gains, kind="stable")
    np.put_along_axis(selections, order, np.tri(len(hit), dtype=bool), axis=1)
    return selections, int(first_best((gains * selections).sum(axis=1)))


def _best_by_ratio(hit: Floats, counts_as_true: Floats, objective: Overlap) -> Bools:
    """Select for the best score of the expected counts, from which many items hardly stray."""
    descending = np.sort(hit)[::-1]
    denominators = np.arange(1, len(hit) + 1) + objective.b * max(counts_as_true.sum(), 1)
    return np.asarray(hit >= descending[first_best(descending.cumsum() / denominators)])
