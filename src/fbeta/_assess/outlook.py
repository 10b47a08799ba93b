"""The precision and recall to expect on new rows, and whether the floors will hold there."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._assess.interval import Interval, interval_of
from fbeta._assess.predictions import count_task
from fbeta._core.constraints import Floors
from fbeta._core.measures import Custom, Precision, Recall
from fbeta._core.messages import argument, quietly
from fbeta._core.sets import Grid
from fbeta._core.types import Floats
from fbeta._data.arguments import confidence_name
from fbeta._data.conversion import Names
from fbeta._data.counts import count_predictions
from fbeta._data.folds import units_of_rows
from fbeta._data.task import LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.cuts.poor_cuts import for_labels, label_names


class Outlook(NamedTuple):
    """Means over labels or classes that have thresholds of their own; otherwise pooled."""

    precision: Interval
    recall: Interval
    floors: str | None  # In plain words, if there are any and they are not certified.


def outlook_of(held_out: LabelledTask, names: Names | None = None) -> Outlook:
    """From a task whose values are held-out predictions."""
    task = held_out if held_out.per_label or held_out.classes is not None else _pooled(held_out)
    # Most classes are absent from most images, and would drag both means towards 0.
    undefined = math.nan if task.classes is not None and task.sets.count > 1 else 0.0
    with quietly():
        precision = interval_of(
            count_task(replace(task, objective=Precision(zero_division=undefined)))
        )
        recall = interval_of(count_task(replace(task, objective=Recall(zero_division=undefined))))
    floors = task.floors
    if not floors.given or floors.confidence is not None:
        return Outlook(precision, recall, None)

    if task.per_label:
        sentences = [_of_each_label(task, name, names) for name in floors.given]
    else:
        found = {"min_precision": precision, "min_recall": recall}
        if floors.max_rate is not None:
            found["max_rate"] = _rate(task)
        sentences = [_of_one(name, floor, found[name]) for name, floor in floors.given.items()]
    remedy = f"To make sure of a floor, leave {confidence_name()} at its default."
    return Outlook(precision, recall, " ".join([*sentences, remedy]))


def verdict_on_floors(floors: Floors, rule: Rule | None, outlook: Outlook | None) -> str | None:
    """Whether the floors of a rule will hold on new rows, in words; None if there are none."""
    if not floors.given or rule is None:
        return None
    if floors.confidence is None:
        unchecked = (
            "With rows held out, too few are left to meet the floors, so they may well fail."
        )
        return outlook.floors if outlook else unchecked
    is_skipped = np.atleast_1d(rule.rate == 0)
    if is_skipped.all():
        return "Nothing is selected, so no floor is certified."
    about = "" if rule.certificate and rule.certificate["exact"] else "about "
    promise = f"hold on new rows like these, with confidence {about}{floors.confidence:g}."
    if len(is_skipped) == 1:
        return f"The floors {promise}"
    if not is_skipped.any():
        return f"Each label's floors {promise}"
    which = for_labels(is_skipped, label_names(rule.columns, len(is_skipped)))
    return f"Nothing is selected{which}. Each other label's floors {promise}"


def _pooled(task: LabelledTask) -> LabelledTask:
    """One set, as the floors count it. The rows of a key are still one draw."""
    groups = units_of_rows(task)
    truth = replace(task.truth, missed=task.pooled_missed, groups=groups)
    return replace(task, sets=Grid.whole(task.sets.shape), average="micro", truth=truth)


def _rate(task: LabelledTask) -> Interval:
    def share_selected(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return (tp + fp) / (tp + fp + fn + tn)

    found = interval_of(
        count_task(replace(task.pooled(), objective=Custom(function=share_selected)))
    )
    return replace(found, low=max(found.low, 0.0), high=min(found.high, 1.0))


def _of_one(name: str, floor: float | Floats, found: Interval) -> str:
    if name == "max_rate":
        figure = "share selected"
        is_broken = found.estimate > floor
        is_safe = found.high <= floor
    else:
        figure = name.removeprefix("min_")
        is_broken = found.estimate < floor
        is_safe = found.low >= floor
    verdict = "may well fail"
    if is_broken:
        verdict = "is unlikely to hold"
    elif is_safe:
        verdict = "is likely to hold"
    return f"On new rows, {argument(name, floor)} {verdict}: the held-out {figure} is {found}."


def _of_each_label(task: LabelledTask, name: str, names: Names | None) -> str:
    counts = count_predictions(task).confusion
    floor = Floors(**{name: task.floors.given[name]})  # type: ignore[arg-type]
    items = counts.positives + counts.negatives - task.truth.missed
    is_broken = floor.broken_by(counts, counts.selected, items)
    if not is_broken.any():
        return f"On held-out rows, every label meets {argument(name)}."
    which = for_labels(np.asarray(is_broken), label_names(names, len(is_broken)))
    return f"On new rows, {argument(name)} is unlikely to hold{which}: held-out rows break it."
