"""A few cases side by side: the truth, the default's mask and the tuned rule's."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._core.types import Array, Ints
from fbeta._data.counts import count_predictions
from fbeta._data.task import LabelledTask
from fbeta._rule.applying import predict_task
from fbeta._rule.rule import Rule
from fbeta._tune.tuning import default_rule

VOID = -1
_LONGEST_SIDE = 384
# By their gain, so that the page shows the worst case as readily as the best.
_SHOWN = {"the best": 1.0, "a typical one": 0.5, "the worst": 0.0}


class Panel(NamedTuple):
    """A picture of positions among the classes, or of 0 and 1; and the whole case's score."""

    picture: Ints
    score: float | None = None


class ShownCase(NamedTuple):
    """`place` says which slice of a volume is shown."""

    name: str
    rank: str
    place: str | None
    panels: list[Panel]


class Gallery(NamedTuple):
    """`classes` names the positions in the pictures, of which `background` is drawn black."""

    cases: list[ShownCase]
    classes: list[str]
    background: int | None
    is_tuned: bool


def has_masks(task: LabelledTask) -> bool:
    """Whether each row is an image or a volume."""
    return sum(length > 1 for length in task.sets.shape[1:]) >= 2


def choose_cases(
    cases: Sequence[LabelledTask], names: Sequence[str], rule: Rule | None
) -> Gallery | None:
    """Without a tuned `rule`, the cases are ranked by the default's own score."""
    merits = np.array([_merit(_predicted(case, rule)) for case in cases])
    ranked = [at for at in np.argsort(merits, kind="stable").tolist() if not np.isnan(merits[at])]
    if not ranked:
        return None
    ranks = {ranked[round(share * (len(ranked) - 1))]: rank for rank, share in _SHOWN.items()}
    shown = []
    for at, rank in ranks.items():
        case = cases[at]
        if has_masks(case):
            shown.append(_show(names[at], rank, _predicted(case, rule)))
    if not shown:
        return None
    if case.classes is None:
        return Gallery(shown, ["negative", "positive"], 0, rule is not None)
    ignored = np.flatnonzero(~case.classes.counted).tolist()
    labels = list(map(str, case.classes.labels))
    return Gallery(shown, labels, next(iter(ignored), None), rule is not None)


def _predicted(case: LabelledTask, rule: Rule | None) -> list[LabelledTask]:
    """By the default, and by any tuned rule."""
    case = case.with_boolean_truth()
    rules = [default_rule(case)] if rule is None else [default_rule(case), rule]
    return [case.with_values(predict_task(each, case)) for each in rules]


def _score(predicted: LabelledTask) -> float:
    return count_predictions(predicted).mean_score(predicted.objective)


def _merit(predicted: list[LabelledTask]) -> float:
    """NaN for a case with nothing to see."""
    if not any(np.any(mask) for mask in _masks(predicted)):
        return np.nan
    default, *tuned = map(_score, predicted)
    return tuned[0] - default if tuned else default


def _masks(predicted: list[LabelledTask]) -> list[Array]:
    """The truth and each prediction, without their axes of length 1."""
    arrays = [predicted[0].truth.values, *(each.values for each in predicted)]
    return [array.dense().squeeze() for array in arrays]


def _show(name: str, rank: str, predicted: list[LabelledTask]) -> ShownCase:
    masks = np.stack(_masks(predicted)).astype(np.int32)
    if (exists := predicted[0].truth.exists) is not None:
        masks[0, ~exists.squeeze()] = VOID
    places = []
    while masks.ndim > 3:
        axis, at = _telling_slice(masks)
        places.append(f"{at + 1} of {masks.shape[axis]}")
        masks = np.moveaxis(masks, axis, 0)[at]
    stride = -(-max(masks.shape[1:]) // _LONGEST_SIDE)
    scores = [None, *map(_score, predicted)]
    panels = list(map(Panel, masks[:, ::stride, ::stride], scores))
    return ShownCase(name, rank, ", ".join(places) or None, panels)


def _telling_slice(masks: Ints) -> tuple[int, int]:
    """Across the shortest axis: where the predictions differ most, or else the truth is largest."""
    axis = 1 + int(np.argmin(masks.shape[1:]))
    slices = np.moveaxis(masks, axis, 1).reshape(len(masks), masks.shape[axis], -1)
    differences = (slices[-2] != slices[-1]).sum(axis=1)
    areas = (slices[0] > 0).sum(axis=1)
    return axis, int(np.lexsort((areas, differences))[-1])
