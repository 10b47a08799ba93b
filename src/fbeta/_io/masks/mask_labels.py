"""What the numbers in masks mean: two classes, many classes, void, or grey levels to be cut.

Every mask is read once for a census of its labels. Where those could mean several things, the
refusal offers the flags that would settle it.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Array
from fbeta._data.checks import check_finite
from fbeta._data.truth import Labels
from fbeta._io.feedback import flag, in_turn, note, question
from fbeta._io.masks.case_files import CaseFile, CaseFiles, NiftiFile
from fbeta._io.options import ReadOptions

VOID = 2  # The label of void pixels in the binary masks that the library is given.
WHITE = 255
_WHITES = {WHITE, 65535}  # In 8 bits and in 16.
_USUAL_VOID = {*_WHITES, -100, -1}
_USUAL_PAIRS = (Labels(0, 1), Labels(0, WHITE), Labels(0, 65535), Labels(-1, 1))
# Blurring a white shape leaves levels above this share of white, which few classes reach.
_BRIGHT = 0.72
# Sides with no label in common may just be wrong, if their classes are numbered below this.
_FEW_CLASSES = 32

_Claims = dict[object, tuple[object, CaseFile]]  # What each key stands for, and who said so first.


class Binarizer(NamedTuple):
    """Reads masks of two classes, by their `pair` of labels or else by a grey `level`."""

    pair: Labels
    void: list[int]
    level: float | None = None

    def read(self, file: CaseFile) -> Array:
        """Return 0, 1 or `VOID` for each pixel."""
        if self.level is None:
            values = file.read_labels()
            is_positive = values == self.pair.positive
        else:
            values = file.read()
            is_positive = values >= self.level
        return np.where(np.isin(values, self.void), np.uint8(VOID), is_positive)


class _Census(NamedTuple):
    """The labels in the masks of one side."""

    labels: set[int]
    first_files: dict[int, CaseFile]  # The first mask that has each label.
    mixes_one_and_white: bool  # Whether any one mask has both.

    @classmethod
    def of(cls, masks: CaseFiles, void: Collection[int] = ()) -> "_Census":
        first_files: dict[int, CaseFile] = {}
        mixes_one_and_white = False
        for mask in in_turn(f"Checking {masks[0].path.parent}", masks):
            labels = mask.distinct_labels().difference(void)
            mixes_one_and_white |= {1, WHITE} <= labels
            for label in labels:
                first_files.setdefault(label, mask)
        return cls(set(first_files), first_files, mixes_one_and_white)

    @property
    def is_grey(self) -> bool:
        """Whether the labels look like the levels of a picture that was resized or compressed."""
        if len(self.labels) <= 3:
            return False
        top = max(self.labels)
        file = self.first_files[top]
        if isinstance(file, NiftiFile) or file.palette:
            return False
        white = WHITE if top <= WHITE else max(_WHITES)
        return any(_BRIGHT * white < label < white for label in self.labels)

    @property
    def has_two_positives(self) -> bool:
        """Whether some masks may be saying with 1 what others say with white."""
        return self.labels - {0} == {1, WHITE} and not self.mixes_one_and_white

    def describe(self, label: int | None = None) -> str:
        """Begin an error by naming a mask that has this label, which by default is the highest."""
        if label is None:
            label = max(self.labels)
        every = listing(sorted(self.labels))
        return f"{self.first_files[label].path} has the label {label} (one of {every})"

    def ways_to_be_binary(self, *, is_truth: bool) -> list[str]:
        """Return the flags that would make two classes of the labels, the likeliest first."""
        top = max(self.labels)
        cut = flag("--binarize", (top + 1) // 2, means="they are greys, and bright is positive")
        if self.is_grey:
            return [cut]
        void = self.labels & _USUAL_VOID if is_truth else set()
        rest = sorted(self.labels - void)
        if void and self.has_two_positives:
            return [_void_flag(void), "--binarize 1 (1 is positive too)"]
        if void and set(rest) <= {0, 1}:
            return [_void_flag(void)]
        if void & _WHITES and len(rest) == 2:  # A grey between black and white, as in a trimap.
            return [cut, _void_flag(rest[1:])]
        lowest = min(rest[1:], default=top)
        union = flag("--binarize", lowest, means=f"all labels from {lowest} up are positive")
        if void:
            union = f"{flag('--ignore-index', *sorted(void))} {union}"
        if top in _WHITES and not self.has_two_positives:
            return [cut, union]
        return [union]


def binary_truth(masks: CaseFiles, options: ReadOptions) -> Binarizer:
    """Find how to read the truth of scores that are not those of exclusive classes."""
    void = void_labels(options)
    _check_palettes([masks], void)
    if options.binarize is not None:
        return _cut_at_level(masks, void, options)
    truth = _Census.of(masks, void)
    if pair := _binary_pair(truth.labels, options.pos_label):
        _check_which_is_positive(masks, options)
        return Binarizer(pair, void)
    if len(truth.labels) > 2:
        answers = truth.ways_to_be_binary(is_truth=True)
    else:
        answers = [f"--pos-label {max(truth.labels)} (it is the positive one)"]
    raise question(f"{truth.describe()}, but {options.file} is for binary masks", *answers)


def classes_of_truth(
    masks: CaseFiles, count: int, options: ReadOptions
) -> tuple[list[int], Binarizer | None]:
    """Find the labels of `count` exclusive classes, and how to cut the truth if it is grey."""
    void = void_labels(options)
    _check_palettes([masks], void)
    if options.binarize is not None:
        if count != 2:
            raise ValueError(f"--binarize gives 2 classes, but {options.file} has {count}")
        return [0, 1], _cut_at_level(masks, void, options)
    truth = _Census.of(masks, void)
    classes = scored_classes(count, options)
    if count == 2 and not options.classes and truth.labels - {0} == {WHITE}:
        classes = [0, WHITE]
    _check_truth_among(truth, classes, options)
    return classes, None


def classes_of_masks(
    sides: Sequence[CaseFiles], options: ReadOptions
) -> tuple[list[int], Sequence[Binarizer | None]]:
    """Find the exclusive classes, if there are any, and how to read each side that is binary.

    The sides are the truth, and then each folder of predictions.
    """
    void = void_labels(options)
    _check_palettes(sides, void)
    true_masks, *predicted_masks = sides
    voids = [void] + [[]] * len(predicted_masks)  # To predict void is only to miss the pixel.
    counts_classes = bool(options.ignore_class) or options.average == "macro"
    binary_classes = [0, 1] if counts_classes else []
    if options.binarize is not None:
        return binary_classes, list(map(partial(_cut_at_level, options=options), sides, voids))

    truth = _Census.of(true_masks, void)
    predictions = list(map(_Census.of, predicted_masks))
    if options.classes:
        return _listed_classes(truth, predictions, options), [None] * len(sides)
    pairs = _binary_pairs(truth, predictions, options)
    keeps_own_labels = counts_classes and len(set(pairs)) == 1
    if not pairs or keeps_own_labels:
        return _found_classes(truth, predictions, options), [None] * len(sides)
    if WHITE not in predictions[0].labels:  # They are not a picture like the truth.
        _check_which_is_positive(true_masks, options)
    return binary_classes, list(map(Binarizer, pairs, voids))


def scored_classes(count: int, options: ReadOptions) -> list[int]:
    """Return the label of each of `count` scores or channels: its position, or one of --classes."""
    classes = _as_numbers(options.classes, "--classes") or list(range(count))
    if len(classes) != count:
        raise ValueError(f"--classes lists {len(classes)}, but {options.file} has {count} classes")
    _refuse_pos_label(classes, options)
    return classes


def void_labels(options: ReadOptions) -> list[int]:
    return _as_numbers(options.ignore_index, "--ignore-index")


def ignored_classes(options: ReadOptions) -> list[int]:
    return _as_numbers(options.ignore_class, "--ignore-class")


def _as_numbers(texts: Sequence[str], name: str) -> list[int]:
    try:
        return list(map(int, texts))
    except ValueError:
        raise ValueError(f"masks hold numbers, so {name} takes no {listing(texts)}") from None


def _check_palettes(sides: Sequence[CaseFiles], void: Collection[int]) -> None:
    """Refuse palettes that give a colour two indices, or within one side an index two colours."""
    palettes = {mask.palette for masks in sides for mask in masks if mask.palette}
    if len(palettes) < 2:
        return
    index_of: _Claims = {}
    for masks in sides:
        colour_of: _Claims = {}
        for mask in masks:
            if not mask.palette:
                continue
            for index in mask.distinct_labels().difference(void):
                colour = mask.palette[index]
                _claim(colour_of, index, colour, mask)
                if mask.palette.count(colour) == 1:
                    _claim(index_of, colour, index, mask)


def _claim(claims: _Claims, key: object, value: object, mask: CaseFile) -> None:
    earlier, first = claims.setdefault(key, (value, mask))
    if earlier != value:
        raise ValueError(
            f"the palettes of {first.path} and {mask.path} number their colours differently; with "
            "Pillow, save each mask as mask.convert('RGB').quantize(palette=first, dither=0) if "
            "the colours are the classes, or as Image.fromarray(numpy.array(mask)) if the indices "
            "are"
        )


# Two classes.


def _cut_at_level(masks: CaseFiles, void: list[int], options: ReadOptions) -> Binarizer:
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
    return Binarizer(Labels(0, positive), void, level)


def _peak(mask: CaseFile, void: list[int]) -> float:
    values = mask.read()
    check_finite(values, str(mask.path))
    return float(values.max(initial=0, where=~np.isin(values, void)))


def _binary_pairs(truth: _Census, predictions: list[_Census], options: ReadOptions) -> list[Labels]:
    """Return the two labels of each side, or an empty list unless all sides are binary."""
    pairs = [_binary_pair(truth.labels, options.pos_label)]
    for predicted in predictions:
        without_void = predicted.labels.difference(void_labels(options))
        usual = _binary_pair(predicted.labels)
        pairs.append(usual or _binary_pair(without_void, options.pos_label))
    return list(filter(None, pairs)) if all(pairs) else []


def _binary_pair(labels: set[int], pos_label: str | None = None) -> Labels | None:
    """Return the negative and the positive label, if there are no others."""
    if pos_label is None:
        return next((pair for pair in _USUAL_PAIRS if labels <= set(pair)), None)
    (positive,) = _as_numbers([pos_label], "--pos-label")
    negatives = labels - {positive}
    if len(negatives) > 1:
        return None
    usual_negative = 1 if positive == 0 else 0
    return Labels(min(negatives, default=usual_negative), positive)


def _check_which_is_positive(truth: CaseFiles, options: ReadOptions) -> None:
    if options.pos_label is None and all(mask.starts_with_white for mask in truth):
        doubt = f"the palette of {truth[0].path} shows the index 0 as bright"
        raise question(doubt, "--pos-label 255 (bright is positive)", "--pos-label 0 (black is)")


# Exclusive classes.


def _listed_classes(truth: _Census, predictions: list[_Census], options: ReadOptions) -> list[int]:
    classes = _as_numbers(options.classes, "--classes")
    _check_truth_among(truth, classes, options)
    for predicted in predictions:
        if strays := predicted.labels.difference(classes, void_labels(options)):
            raise ValueError(f"{predicted.describe(max(strays))}, which --classes does not list")
    _refuse_pos_label(classes, options)
    return classes


def _found_classes(truth: _Census, predictions: list[_Census], options: ReadOptions) -> list[int]:
    """Return all labels that occur, unless they are more likely greys, void, or numbered apart."""
    labels = truth.labels.union(*(predicted.labels for predicted in predictions))
    classes = sorted(labels.difference(void_labels(options)))
    _refuse_pos_label(classes, options)
    as_classes = _classes_flag(classes, "each is a class")
    for predicted in predictions:
        _check_are_comparable(truth, predicted, as_classes)
        never_predicted = truth.labels.difference(predicted.labels, ignored_classes(options))
        likely_void = never_predicted & _USUAL_VOID
        if likely_void and not _binary_pair(truth.labels):
            doubt = f"{truth.describe(max(likely_void))}, which is never predicted"
            raise question(doubt, _void_flag(likely_void), as_classes)
    return classes


def _check_truth_among(truth: _Census, classes: list[int], options: ReadOptions) -> None:
    if strays := truth.labels.difference(classes):
        doubt = f"{truth.describe(max(strays))}, which is none of the classes {listing(classes)}"
        answers = _stray_flags(truth, strays, len(classes), are_listed=bool(options.classes))
        raise question(doubt, *answers or ["the label of each score, in order, as --classes"])


def _stray_flags(
    truth: _Census, strays: set[int], class_count: int, *, are_listed: bool
) -> list[str]:
    """Return the flags that would account for true labels that are none of the classes."""
    if truth.is_grey and class_count == 2:
        return truth.ways_to_be_binary(is_truth=True)
    has_listed_classes = are_listed and len(truth.labels - strays) > 1
    may_be_void = strays <= _USUAL_VOID or has_listed_classes
    if may_be_void and truth.labels != {0, WHITE}:
        return [_void_flag(strays)]
    if truth.is_grey or are_listed:
        return []
    answers = []
    for labels in truth.labels - _USUAL_VOID, truth.labels:
        if len(labels) == class_count:
            answers.append(_classes_flag(sorted(labels), "the scores are in this order"))
            break
    if len(strays) == 1:
        answers.append(_void_flag(strays))
    return answers


def _check_are_comparable(truth: _Census, predicted: _Census, as_classes: str) -> None:
    """Refuse labels that are more likely greys, or other names for the same thing."""
    are_unrelated = _are_unrelated(truth, predicted)
    binary_marks = _WHITES | {1} if are_unrelated else _WHITES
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


def _are_unrelated(truth: _Census, predicted: _Census) -> bool:
    """Tell whether the sides share only the background, and not by mere bad prediction."""
    true_labels = truth.labels - _USUAL_VOID - {0}
    predicted_labels = predicted.labels - {0}
    if not true_labels or not predicted_labels or true_labels & predicted_labels:
        return False
    return max(true_labels | predicted_labels) >= _FEW_CLASSES


def _refuse_pos_label(classes: list[int], options: ReadOptions) -> None:
    if options.pos_label is not None:
        raise ValueError(f"--pos-label is for binary masks, not the classes {listing(classes)}")


def _void_flag(labels: Collection[int]) -> str:
    return flag("--ignore-index", *sorted(labels), means="such pixels are to be skipped")


def _classes_flag(labels: list[int], meaning: str) -> str:
    if len(labels) > 2 * _FEW_CLASSES:
        return f"all the labels as --classes ({meaning})"
    return f"--classes {','.join(map(str, labels))} ({meaning})"
