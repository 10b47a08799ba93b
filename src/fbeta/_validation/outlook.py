"""The precision and recall to expect on new rows, and whether the floors will hold there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fbeta._arrays.names import Names
from fbeta._base.messages import argument, quietly
from fbeta._base.types import Floats
from fbeta._engine.sets import Grid, Keyed
from fbeta._input.floors import confidence_name
from fbeta._input.task import LabelledTask
from fbeta._objectives.constraints import Floors
from fbeta._objectives.custom import Custom
from fbeta._objectives.proportion import Precision, Recall
from fbeta._scoring.counts import count_predictions
from fbeta._thresholds.cuts.diagnosis import for_labels, label_names
from fbeta._uncertainty.interval import Interval, interval_of


class Outlook(NamedTuple):
    """Means over labels or classes that have thresholds of their own; otherwise pooled."""

    precision: Interval
    recall: Interval
    floors: str | None  # In plain words, if there are any.


def outlook_of(held_out: LabelledTask, names: Names | None = None) -> Outlook:
    """From a task whose values are held-out predictions."""
    task = held_out if held_out.per_label or held_out.classes is not None else _pooled(held_out)
    with quietly():
        precision = interval_of(replace(task, objective=Precision()))
        recall = interval_of(replace(task, objective=Recall()))
    floors = task.floors
    if not floors.given:
        return Outlook(precision, recall, None)
    if floors.confidence is not None:
        return Outlook(precision, recall, _certified(floors, task.per_label))

    if task.per_label:
        sentences = [_of_each_label(task, name, names) for name in floors.given]
    else:
        found = {"min_precision": precision, "min_recall": recall}
        if floors.max_rate is not None:
            found["max_rate"] = _rate(task)
        sentences = [_of_one(name, floor, found[name]) for name, floor in floors.given.items()]
    remedy = f"To make sure of a floor, pass {confidence_name(0.9)}."
    return Outlook(precision, recall, " ".join([*sentences, remedy]))


def _pooled(task: LabelledTask) -> LabelledTask:
    """One set, as the floors count it. The rows of a key are still one draw."""
    groups = task.truth.groups
    if groups is None and isinstance(task.sets, Keyed):
        groups = task.sets.first_of_each_row
    truth = replace(task.truth, missed=task.truth.missed.sum(keepdims=True), groups=groups)
    return replace(task, sets=Grid.whole(task.sets.shape), average="micro", truth=truth)


def _rate(task: LabelledTask) -> Interval:
    def share_selected(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> Floats:
        return (tp + fp) / (tp + fp + fn + tn)

    found = interval_of(replace(task.pooled(), objective=Custom(function=share_selected)))
    return replace(found, low=max(found.low, 0.0), high=min(found.high, 1.0))


def _certified(floors: Floors, per_label: bool) -> str:
    whose = "Each label's floors hold" if per_label else "The floors hold"
    return f"{whose} on new rows like these, with confidence {floors.confidence:g}."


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
