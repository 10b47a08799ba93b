"""What the numbers in masks mean: two classes, many, or grey levels to be cut."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fbeta._base.messages import listing
from fbeta._base.types import Array
from fbeta._files.cases.census import USUAL_VOID, WHITE, WHITES, Census, skipping, take_census
from fbeta._files.cases.file import CaseFile, Files
from fbeta._files.feedback import note, question
from fbeta._files.options import ReadOptions
from fbeta._input.checks import check_finite
from fbeta._input.labels import Labels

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
        values = file.read_labels() if self.level is None else file.read()
        is_positive = values == self.pair.positive if self.level is None else values >= self.level
        return np.where(np.isin(values, self.void), np.uint8(VOID), is_positive)


class Meaning(NamedTuple):
    """The exclusive classes, if there are any, and how to read each side if it is binary."""

    classes: list[int]
    binaries: Sequence[Binary | None]


def meaning_of_truth(masks: Files, class_count: int | None, options: ReadOptions) -> Meaning:
    """For the truth beside scores, which may be those of so many exclusive classes."""
    void = numbers(options.ignore_index, "--ignore-index")
    if options.binarize is not None:
        if class_count not in (None, 2):
            raise ValueError(f"--binarize gives 2 classes, but {options.file} has {class_count}")
        return Meaning([0, 1] if class_count else [], [_binarized(masks, void, options)])
    (truth,) = take_census([masks], void)
    if class_count is not None:
        classes = scored_classes(class_count, options)
        if class_count == 2 and not options.classes and truth.labels - {0} == {WHITE}:
            classes = [0, WHITE]
        _check_truth_among(truth, classes, options)
        return Meaning(classes, [None])
    if pair := _binary_pair(truth.labels, options.pos_label):
        _check_which_is_positive(masks, options)
        return Meaning([], [Binary(pair, void)])
    answers = [f"--pos-label {max(truth.labels)} (it is the positive one)"]
    if len(truth.labels) > 2:
        answers = truth.ways_to_be_binary(is_truth=True)
    raise question(f"{truth.describe()}, but {options.file} is for binary masks", *answers)


def meaning_of_masks(sides: Sequence[Files], options: ReadOptions) -> Meaning:
    """For the truth, followed by each folder of predictions."""
    void = numbers(options.ignore_index, "--ignore-index")
    voids = [void] + [[]] * (len(sides) - 1)  # To predict void is only to miss the pixel.
    counts_classes = bool(options.ignore_class) or options.average == "macro"
    if options.binarize is not None:
        cuts = [_binarized(*each, options) for each in zip(sides, voids, strict=True)]
        return Meaning([0, 1] if counts_classes else [], cuts)
    truth, *predictions = take_census(sides, void)
    if classes := numbers(options.classes, "--classes"):
        _check_truth_among(truth, classes, options)
        for found in predictions:
            if strays := found.labels - {*classes, *void}:
                raise ValueError(f"{found.describe(max(strays))}, which --classes does not list")
    else:
        pairs = [_binary_pair(truth.labels, options.pos_label)] + [
            _binary_pair(found.labels) or _binary_pair(found.labels - set(void), options.pos_label)
            for found in predictions
        ]
        if all(pairs) and (not counts_classes or len(set(pairs)) > 1):
            if WHITE not in predictions[0].labels:
                _check_which_is_positive(sides[0], options)
            binaries = list(map(Binary, filter(None, pairs), voids))
            return Meaning([0, 1] if counts_classes else [], binaries)
        predicted = set().union(*(found.labels for found in predictions))
        classes = sorted(truth.labels | (predicted - set(void)))
        for found in () if all(pairs) else predictions:
            _check_are_classes(truth, found, classes, options)
    _refuse_pos_label(classes, options)
    return Meaning(classes, [None] * len(sides))


def scored_classes(count: int, options: ReadOptions) -> list[int]:
    """The label of each of so many scores or channels."""
    classes = numbers(options.classes, "--classes") or list(range(count))
    if len(classes) != count:
        raise ValueError(f"--classes lists {len(classes)}, but {options.file} has {count} classes")
    _refuse_pos_label(classes, options)
    return classes


def numbers(texts: Sequence[str], flag: str) -> list[int]:
    """The labels that a flag names."""
    try:
        return list(map(int, texts))
    except ValueError:
        raise ValueError(f"masks hold numbers, so {flag} takes no {listing(texts)}") from None


def _binary_pair(labels: set[int], pos_label: str | None = None) -> Labels | None:
    """The negative and the positive label, if there are only those."""
    pairs: Sequence[Labels] = _USUAL_PAIRS
    if pos_label is not None:
        (positive,) = numbers([pos_label], "--pos-label")
        pairs = [Labels(min(labels - {positive}, default=int(not positive)), positive)]
    return next((pair for pair in pairs if labels <= set(pair)), None)


def _binarized(masks: Files, void: list[int], options: ReadOptions) -> Binary:
    level, folder = options.binarize or 0, masks[0].path.parent
    if options.pos_label is not None or options.classes or not level > 0:
        raise ValueError("--binarize takes a level above 0, and neither --pos-label nor --classes")
    peak = 0.0
    for mask in masks:
        values = mask.read()
        check_finite(values, str(mask.path))
        peak = max(peak, float(values.max(initial=0, where=~np.isin(values, void))))
    if 0 < peak <= 1 < level or peak == WHITE < level:  # The level is on another side's scale.
        level = 0.5 if peak <= 1 else WHITE / 2
        note(f"{folder}: its masks end at {peak:g}, so they are cut at {level:g}")
    if 0 < peak < level:
        raise ValueError(f"--binarize is {level:g}, but no mask in {folder} exceeds {peak:g}")
    return Binary(Labels(0, WHITE if peak > WHITE / 2 else 1), void, level)


def _check_which_is_positive(truth: Files, options: ReadOptions) -> None:
    if options.pos_label is None and all(mask.starts_with_white for mask in truth):
        doubt = f"the palette of {truth[0].path} shows the index 0 as white"
        raise question(doubt, "--pos-label 255 (white is positive)", "--pos-label 0 (black is)")


def _check_truth_among(truth: Census, classes: list[int], options: ReadOptions) -> None:
    strays = truth.labels - set(classes)
    if not strays:
        return
    doubt = f"{truth.describe(max(strays))}, which is none of the classes {listing(classes)}"
    may_be_void = strays <= USUAL_VOID or (options.classes and len(truth.labels - strays) > 1)
    answers = [skipping(strays)] if may_be_void and truth.labels != {0, WHITE} else []
    if truth.is_grey:
        answers = truth.ways_to_be_binary(is_truth=True) if len(classes) == 2 else answers
    elif not options.classes and not answers:
        for labels in truth.labels, truth.labels - USUAL_VOID:
            if len(labels) == len(classes):
                answers = [_as_classes(sorted(labels), "the scores are in this order")]
        answers += [skipping(strays)] * (len(strays) == 1)
    raise question(doubt, *answers or ["the label of each score, in order, as --classes"])


def _check_are_classes(
    truth: Census, predicted: Census, classes: list[int], options: ReadOptions
) -> None:
    """Refuse labels that are more likely greys, void, or other names for the same thing."""
    as_classes = _as_classes(classes, "each is a class")
    true_labels, predicted_labels = truth.labels - USUAL_VOID - {0}, predicted.labels - {0}
    are_unrelated = (
        bool(true_labels and predicted_labels)
        and true_labels.isdisjoint(predicted_labels)
        and max(true_labels | predicted_labels) >= _FEW_CLASSES
    )
    for side, other in (truth, predicted), (predicted, truth):
        marks = other.labels - {0}
        is_beside_binary = len(marks) == 1 and (marks <= WHITES or (are_unrelated and marks == {1}))
        is_odd = is_beside_binary and not _binary_pair(side.labels)
        if side.is_grey or side.has_two_positives or is_odd:
            answers = side.ways_to_be_binary(is_truth=side is truth)
            if not are_unrelated:
                answers.append(as_classes)
            raise question(f"{side.describe()}, which may not be classes", *answers)
    if are_unrelated:
        raise ValueError(f"{truth.describe()}, but {predicted.describe()}; number them alike")
    named = numbers(options.ignore_class, "--ignore-class")
    if void := (truth.labels & USUAL_VOID) - predicted.labels - set(named):
        doubt = f"{truth.describe(max(void))}, which is never predicted"
        raise question(doubt, skipping(void), as_classes)


def _as_classes(labels: list[int], meaning: str) -> str:
    if len(labels) > 2 * _FEW_CLASSES:
        return f"all the labels as --classes ({meaning})"
    return f"--classes {','.join(map(str, labels))} ({meaning})"


def _refuse_pos_label(classes: list[int], options: ReadOptions) -> None:
    if options.pos_label is not None:
        raise ValueError(f"--pos-label is for binary masks, not the classes {listing(classes)}")
