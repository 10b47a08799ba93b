"""What the numbers in masks mean: two classes, many, or grey levels to be cut."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Array
from fbeta._data.checks import check_finite
from fbeta._data.labels import Labels
from fbeta._io.feedback import note, question
from fbeta._io.masks.census import (
    USUAL_VOID,
    WHITE,
    WHITES,
    Census,
    check_palettes,
    skipping,
    take_census,
)
from fbeta._io.masks.file import CaseFile, Files
from fbeta._io.options import ReadOptions

VOID = 2  # In a binary mask, as the library gets it.
_USUAL_PAIRS = (Labels(0, 1), Labels(0, WHITE), Labels(0, 65535), Labels(-1, 1))
# Sides with no label in common may just be wrong, if their classes are numbered below this.
_FEW_CLASSES = 32


class Binary(NamedTuple):
    """How to read masks of two classes: by their `pair` of labels, or else by a grey `level`."""

    pair: Labels
    void: list[int]
    level: float | None = None

    def read(self, file: CaseFile) -> Array:
        """0, 1 or `VOID` for each pixel."""
        if self.level is None:
            values = file.read_labels()
            is_positive = values == self.pair.positive
        else:
            values = file.read()
            is_positive = values >= self.level
        return np.where(np.isin(values, self.void), np.uint8(VOID), is_positive)


def binary_truth(masks: Files, options: ReadOptions) -> Binary:
    """How to read the truth beside scores that are not of exclusive classes."""
    void = numbers(options.ignore_index, "--ignore-index")
    check_palettes([masks], void)
    if options.binarize is not None:
        return _binarized(masks, void, options)
    truth = take_census(masks, void)
    if pair := _binary_pair(truth.labels, options.pos_label):
        _check_which_is_positive(masks, options)
        return Binary(pair, void)
    if len(truth.labels) > 2:
        answers = truth.ways_to_be_binary(is_truth=True)
    else:
        answers = [f"--pos-label {max(truth.labels)} (it is the positive one)"]
    raise question(f"{truth.describe()}, but {options.file} is for binary masks", *answers)


def classes_of_truth(
    masks: Files, count: int, options: ReadOptions
) -> tuple[list[int], Binary | None]:
    """The labels of so many exclusive classes, and how to read the truth if it is to be cut."""
    void = numbers(options.ignore_index, "--ignore-index")
    check_palettes([masks], void)
    if options.binarize is not None:
        if count != 2:
            raise ValueError(f"--binarize gives 2 classes, but {options.file} has {count}")
        return [0, 1], _binarized(masks, void, options)
    truth = take_census(masks, void)
    classes = scored_classes(count, options)
    if count == 2 and not options.classes and truth.labels - {0} == {WHITE}:
        classes = [0, WHITE]
    _check_truth_among(truth, classes, options)
    return classes, None


def meaning_of_masks(
    sides: Sequence[Files], options: ReadOptions
) -> tuple[list[int], Sequence[Binary | None]]:
    """The exclusive classes, if there are any, and how to read each side if it is binary.

    The sides are the truth, and then each folder of predictions.
    """
    void = numbers(options.ignore_index, "--ignore-index")
    check_palettes(sides, void)
    true_masks, *predicted_masks = sides
    voids = [void] + [[]] * len(predicted_masks)  # To predict void is only to miss the pixel.
    counts_classes = bool(options.ignore_class) or options.average == "macro"
    binary_classes = [0, 1] if counts_classes else []
    if options.binarize is not None:
        return binary_classes, list(map(partial(_binarized, options=options), sides, voids))

    truth = take_census(true_masks, void)
    predictions = list(map(take_census, predicted_masks))
    if options.classes:
        return _listed_classes(truth, predictions, void, options), [None] * len(sides)
    pairs = _binary_pairs(truth, predictions, void, options.pos_label)
    keeps_own_labels = counts_classes and len(set(pairs)) == 1
    if not pairs or keeps_own_labels:
        return _found_classes(truth, predictions, void, options), [None] * len(sides)
    if WHITE not in predictions[0].labels:  # They are not a picture like the truth.
        _check_which_is_positive(true_masks, options)
    return binary_classes, list(map(Binary, pairs, voids))


def _listed_classes(
    truth: Census, predictions: list[Census], void: list[int], options: ReadOptions
) -> list[int]:
    classes = numbers(options.classes, "--classes")
    _check_truth_among(truth, classes, options)
    for predicted in predictions:
        if strays := predicted.labels.difference(classes, void):
            raise ValueError(f"{predicted.describe(max(strays))}, which --classes does not list")
    _refuse_pos_label(classes, options)
    return classes


def _found_classes(
    truth: Census, predictions: list[Census], void: list[int], options: ReadOptions
) -> list[int]:
    """All labels that occur, unless they are more likely greys, void, or numbered differently."""
    labels = truth.labels.union(*(predicted.labels for predicted in predictions))
    classes = sorted(labels.difference(void))
    _refuse_pos_label(classes, options)
    as_classes = _as_classes(classes, "each is a class")
    for predicted in predictions:
        _check_are_comparable(truth, predicted, as_classes)
        named = numbers(options.ignore_class, "--ignore-class")
        likely_void = (truth.labels & USUAL_VOID).difference(predicted.labels, named)
        if likely_void and not _binary_pair(truth.labels):
            doubt = f"{truth.describe(max(likely_void))}, which is never predicted"
            raise question(doubt, skipping(likely_void), as_classes)
    return classes


def _binary_pairs(
    truth: Census, predictions: list[Census], void: list[int], pos_label: str | None
) -> list[Labels]:
    """Each side's two labels, or nothing unless all sides are binary."""
    pairs = [_binary_pair(truth.labels, pos_label)]
    for predicted in predictions:
        usual = _binary_pair(predicted.labels)
        pairs.append(usual or _binary_pair(predicted.labels.difference(void), pos_label))
    return list(filter(None, pairs)) if all(pairs) else []


def scored_classes(count: int, options: ReadOptions) -> list[int]:
    """The label of each of so many scores or channels."""
    classes = numbers(options.classes, "--classes") or list(range(count))
    if len(classes) != count:
        raise ValueError(f"--classes lists {len(classes)}, but {options.file} has {count} classes")
    _refuse_pos_label(classes, options)
    return classes


def numbers(texts: Sequence[str], flag: str) -> list[int]:
    try:
        return list(map(int, texts))
    except ValueError:
        raise ValueError(f"masks hold numbers, so {flag} takes no {listing(texts)}") from None


def _binary_pair(labels: set[int], pos_label: str | None = None) -> Labels | None:
    """The negative and the positive label, if there are only those."""
    if pos_label is None:
        return next((pair for pair in _USUAL_PAIRS if labels <= set(pair)), None)
    (positive,) = numbers([pos_label], "--pos-label")
    negatives = labels - {positive}
    if len(negatives) > 1:
        return None
    usual_negative = 1 if positive == 0 else 0
    return Labels(min(negatives, default=usual_negative), positive)


def _binarized(masks: Files, void: list[int], options: ReadOptions) -> Binary:
    level = options.binarize or 0
    if options.pos_label is not None or options.classes or not level > 0:
        raise ValueError("--binarize takes a level above 0, and neither --pos-label nor --classes")
    folder = masks[0].path.parent
    peak = max(_peak(mask, void) for mask in masks)
    if 0 < peak <= 1 < level or peak == WHITE < level:  # The level is on another side's scale.
        level = 0.5 if peak <= 1 else WHITE / 2
        note(f"{folder}: its masks end at {peak:g}, so they are cut at {level:g}")
    if 0 < peak < level:
        raise ValueError(f"--binarize is {level:g}, but no mask in {folder} exceeds {peak:g}")
    positive = WHITE if peak > WHITE / 2 else 1
    return Binary(Labels(0, positive), void, level)


def _peak(mask: CaseFile, void: list[int]) -> float:
    values = mask.read()
    check_finite(values, str(mask.path))
    return float(values.max(initial=0, where=~np.isin(values, void)))


def _check_which_is_positive(truth: Files, options: ReadOptions) -> None:
    if options.pos_label is None and all(mask.starts_with_white for mask in truth):
        doubt = f"the palette of {truth[0].path} shows the index 0 as bright"
        raise question(doubt, "--pos-label 255 (bright is positive)", "--pos-label 0 (black is)")


def _check_truth_among(truth: Census, classes: list[int], options: ReadOptions) -> None:
    if strays := truth.labels.difference(classes):
        doubt = f"{truth.describe(max(strays))}, which is none of the classes {listing(classes)}"
        answers = _remedies_for_strays(
            truth, strays, len(classes), are_listed=bool(options.classes)
        )
        raise question(doubt, *answers or ["the label of each score, in order, as --classes"])


def _remedies_for_strays(
    truth: Census, strays: set[int], class_count: int, *, are_listed: bool
) -> list[str]:
    """The flags that would account for true labels that are none of the classes."""
    if truth.is_grey and class_count == 2:
        return truth.ways_to_be_binary(is_truth=True)
    has_listed_classes = are_listed and len(truth.labels - strays) > 1
    may_be_void = strays <= USUAL_VOID or has_listed_classes
    if may_be_void and truth.labels != {0, WHITE}:
        return [skipping(strays)]
    if truth.is_grey or are_listed:
        return []
    answers = []
    for labels in truth.labels - USUAL_VOID, truth.labels:
        if len(labels) == class_count:
            answers.append(_as_classes(sorted(labels), "the scores are in this order"))
            break
    if len(strays) == 1:
        answers.append(skipping(strays))
    return answers


def _check_are_comparable(truth: Census, predicted: Census, as_classes: str) -> None:
    """Refuse labels that are more likely greys, or other names for the same thing."""
    are_unrelated = _are_unrelated(truth, predicted)
    binary_marks = WHITES | {1} if are_unrelated else WHITES
    for side, other in (truth, predicted), (predicted, truth):
        marks = other.labels - {0}
        is_beside_binary = len(marks) == 1 and marks <= binary_marks
        is_odd = is_beside_binary and not _binary_pair(side.labels)
        if side.is_grey or side.has_two_positives or is_odd:
            answers = side.ways_to_be_binary(is_truth=side is truth)
            if not are_unrelated:
                answers.append(as_classes)
            raise question(f"{side.describe()}, which may be no class", *answers)
    if are_unrelated:
        raise ValueError(f"{truth.describe()}, but {predicted.describe()}; number them alike")


def _are_unrelated(truth: Census, predicted: Census) -> bool:
    """Whether the sides share no label but the background, and not by mere bad prediction."""
    true_labels = truth.labels - USUAL_VOID - {0}
    predicted_labels = predicted.labels - {0}
    if not true_labels or not predicted_labels or true_labels & predicted_labels:
        return False
    return max(true_labels | predicted_labels) >= _FEW_CLASSES


def _as_classes(labels: list[int], meaning: str) -> str:
    if len(labels) > 2 * _FEW_CLASSES:
        return f"all the labels as --classes ({meaning})"
    return f"--classes {','.join(map(str, labels))} ({meaning})"


def _refuse_pos_label(classes: list[int], options: ReadOptions) -> None:
    if options.pos_label is not None:
        raise ValueError(f"--pos-label is for binary masks, not the classes {listing(classes)}")
