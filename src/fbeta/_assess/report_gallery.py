"""The report's pictures of a few cases: the truth, the default's mask and the tuned rule's."""

import base64
import io
import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.image import imsave

from fbeta._core.types import Array, Ints
from fbeta._data.counts import count_predictions
from fbeta._data.score_scale import upright
from fbeta._data.task import LabelledClassTask, LabelledTask
from fbeta._rule.rule import Rule
from fbeta._tune.methods.baselines import DEFAULT

# The gallery ranks cases by their gain, so that it shows the worst as readily as the best.
_SHOWN_QUANTILES = {"the best": 1.0, "a typical one": 0.5, "the worst": 0.0}
_MOST_RANKED = 200
_LONGEST_SIDE = 384
_VOID = -1

_INK = "#1b2129"
_YELLOW = "#ffc20a"


class Panel(NamedTuple):
    picture: Ints  # Positions among the classes, or 0 and 1.
    score: float | None  # That of the whole case, unless this is the truth.


class ShownCase(NamedTuple):
    """A case's truth, the default's mask and any tuned rule's, side by side."""

    name: str
    rank: str
    place: str | None  # Which slice of a volume is shown.
    panels: list[Panel]


class Gallery(NamedTuple):
    cases: list[ShownCase]
    classes: list[str]  # The name of each position in the pictures.
    background: int | None  # The position that is drawn black.
    is_tuned: bool


def has_masks(task: LabelledTask) -> bool:
    """Return whether each row is an image or a volume."""
    return sum(length > 1 for length in task.sets.shape[1:]) >= 2


def gallery_of_rows(task: LabelledTask, rule: Rule | None) -> Gallery | None:
    count = task.sets.shape[0]
    rows = np.unique(np.linspace(0, count - 1, min(count, _MOST_RANKED)).astype(np.intp))
    cases = [task.take(row) for row in rows[:, None]]
    return gallery_of(cases, [f"Case {row}" for row in rows], rule)


def gallery_of(
    cases: Sequence[LabelledTask], names: Sequence[str], rule: Rule | None
) -> Gallery | None:
    """Choose the cases by what a tuned `rule` gains, or without one by the default's score."""
    merits = np.array([_merit(_predictions(case, rule)) for case in cases])
    ranked = [at for at in np.argsort(merits, kind="stable").tolist() if not np.isnan(merits[at])]
    if not ranked:
        return None
    last = len(ranked) - 1
    ranks = {ranked[round(share * last)]: rank for rank, share in _SHOWN_QUANTILES.items()}
    shown = []
    for at, rank in ranks.items():
        case = cases[at]
        if has_masks(case):
            shown.append(_show(names[at], rank, _predictions(case, rule)))
    if not shown:
        return None
    is_tuned = rule is not None
    if not isinstance(case, LabelledClassTask):
        return Gallery(shown, ["negative", "positive"], 0, is_tuned)
    ignored = np.flatnonzero(~case.classes.counted).tolist()
    labels = list(map(str, case.classes.labels))
    return Gallery(shown, labels, next(iter(ignored), None), is_tuned)


def _predictions(case: LabelledTask, rule: Rule | None) -> list[LabelledTask]:
    """Return the case as the default predicts it, and as any tuned rule does."""
    case = case.with_boolean_truth()
    turned = upright(case, probabilities=not case.logits)
    masks = [DEFAULT.fit(turned).pipeline(turned).predict(turned)]
    if rule is not None:
        masks.append(rule._pipeline.predict(case))
    return list(map(case.with_values, masks))


def _merit(predictions: list[LabelledTask]) -> float:
    if not any(np.any(mask) for mask in _masks(predictions)):
        return np.nan  # There is nothing to see.
    default, *tuned = map(_score, predictions)
    return tuned[0] - default if tuned else default


def _score(prediction: LabelledTask) -> float:
    return count_predictions(prediction).mean_score(prediction.objective)


def _masks(predictions: list[LabelledTask]) -> list[Array]:
    """Return the truth and each prediction, without their axes of length 1."""
    arrays = [predictions[0].truth.values, *(each.values for each in predictions)]
    return [array.dense().squeeze() for array in arrays]


def _show(name: str, rank: str, predictions: list[LabelledTask]) -> ShownCase:
    masks = np.stack(_masks(predictions)).astype(np.int32)
    if (exists := predictions[0].truth.exists) is not None:
        masks[0, ~exists.squeeze()] = _VOID
    places = []
    while masks.ndim > 3:
        axis, at = _telling_slice(masks)
        places.append(f"{at + 1} of {masks.shape[axis]}")
        masks = np.moveaxis(masks, axis, 0)[at]
    stride = math.ceil(max(masks.shape[1:]) / _LONGEST_SIDE)
    scores = [None, *map(_score, predictions)]
    panels = list(map(Panel, masks[:, ::stride, ::stride], scores))
    return ShownCase(name, rank, ", ".join(places) or None, panels)


def _telling_slice(masks: Ints) -> tuple[int, int]:
    """Slice the shortest axis where the predictions differ most, or else the truth is largest."""
    axis = 1 + int(np.argmin(masks.shape[1:]))
    slices = np.moveaxis(masks, axis, 1).reshape(len(masks), masks.shape[axis], -1)
    differences = (slices[-2] != slices[-1]).sum(axis=1)
    areas = (slices[0] > 0).sum(axis=1)
    return axis, int(np.lexsort((areas, differences))[-1])


def class_colours(gallery: Gallery) -> dict[int, str]:
    """Give a colour to each position that the pictures hold."""
    pictures = [panel.picture.ravel() for case in gallery.cases for panel in case.panels]
    present = np.unique(np.concatenate(pictures)).tolist()
    fixed = {_VOID: "#ffffff", gallery.background: _INK}
    if len(gallery.classes) == 2 and gallery.background == 0:  # A few pixels must stand out.
        fixed[1] = _YELLOW
    strong_then_pale = mpl.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    further = mpl.colormaps["tab20b"](range(20))
    colours = cycle(map(to_hex, [*strong_then_pale, *further]))
    return {position: fixed.get(position) or next(colours) for position in present}


def mask_figure(picture: Ints, colours: dict[int, str]) -> str:
    table = to_rgba_array(list(colours.values()))
    image = io.BytesIO()
    imsave(image, table[np.searchsorted(list(colours), picture)], format="png")
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
