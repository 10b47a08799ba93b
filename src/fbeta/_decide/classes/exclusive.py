"""One class for each item, chosen for the best expected average that we can find."""

import numpy as np

from fbeta._core.messages import argument
from fbeta._core.overlap import Overlap
from fbeta._core.threads import map_threads
from fbeta._core.types import Bools, Data, Floats, Ints
from fbeta._data.classes import Classes
from fbeta._data.task import Task
from fbeta._decide.classes.assignment import Assignment, Stakes
from fbeta._decide.classes.class_sets import ClassSets
from fbeta._decide.classes.micro import best_micro, expected_micro
from fbeta._decide.criterion import Outcomes
from fbeta._decide.decision import Decision, warn_of_empty_sets
from fbeta._decide.masks import least_presence
from fbeta._decide.presence import mean_expected, presence_of, worth_predicting
from fbeta._decide.summaries import Summaries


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
