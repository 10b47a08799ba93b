"""What the numbers in masks mean: two classes, many, or grey levels to be cut."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from fbeta._base.messages import listing
from fbeta._base.types import Array
from fbeta._files.cases.file import CaseFile, Files
from fbeta._files.cases.nifti import NiftiFile
from fbeta._files.feedback import flag, in_turn, note, question
from fbeta._files.options import ReadOptions
from fbeta._input.checks import check_finite
from fbeta._input.labels import Labels

WHITE = 255
_WHITES = {WHITE, 65535}  # In 8 bits and in 16.
_USUAL_VOID = {*_WHITES, -100, -1}
VOID = 2  # In a binary mask, as the library gets it.
# Blurring a white shape leaves levels above this share of white, which few classes reach.
_BRIGHT = 0.72
_USUAL_PAIRS = (Labels(0, 1), Labels(0, WHITE), Labels(0, 65535), Labels(-1, 1))
# Sides with no label in common may just be wrong, if their classes are numbered below this.
_FEW_CLASSES = 32
_PALETTES_CLASH = (
    "the palettes of {} and {} number their colours differently; with Pillow, save each mask as "
    "mask.convert('RGB').quantize(palette=first, dither=0) if the colours are the classes, or as "
    "Image.fromarray(numpy.array(mask)) if the indices are"
)


class _Census(NamedTuple):
    """The labels of one side's masks."""

    labels: set[int]
    first_files: dict[int, CaseFile]  # The first mask that has each label.
    mixes_one_and_white: bool  # Whether any one mask has both.

    @property
    def is_grey(self) -> bool:
        """Whether they are like the levels of a picture that was resized or compressed."""
        if len(self.labels) <= 3:
            return False
        top = max(self.labels)
        if isinstance(file := self.first_files[top], NiftiFile) or file.palette:
            return False
        white = WHITE if top <= WHITE else max(_WHITES)
        return any(_BRIGHT * white < label < white for label in self.labels)

    @property
    def has_two_positives(self) -> bool:
        """Whether some masks may be saying with 1 what others say with white."""
        return self.labels - {0} == {1, WHITE} and not self.mixes_one_and_white

    def describe(self, label: int | None = None) -> str:
        """The start of an error, which names a case that has this label, or else the highest."""
        label = max(self.labels) if label is None else label
        every = listing(sorted(self.labels))
        return f"{self.first_files[label].path} has the label {label} (one of {every})"

    def ways_to_be_binary(self, *, is_truth: bool) -> list[str]:
        """The flags that would make two classes of the labels, the likeliest first."""
        top = max(self.labels)
        cut = flag("--binarize", (top + 1) // 2, means="they are greys, and bright is positive")
        if self.is_grey:
            return [cut]
        void = self.labels & _USUAL_VOID if is_truth else set()
        rest = sorted(self.labels - void)
        if void and set(rest) <= {0, 1}:
            return [_skipping(void)] + ["--binarize 1 (1 is positive too)"] * self.has_two_positives
        if void & _WHITES and len(rest) == 2:  # A grey between black and white, as in a trimap.
            return [cut, _skipping(rest[1:])]
        lowest = min(rest[1:], default=top)
        union = flag("--binarize", lowest, means=f"all labels from {lowest} up are positive")
        if void:
            union = f"{flag('--ignore-index', *sorted(void))} {union}"
        return [cut, union] if top in _WHITES and not self.has_two_positives else [union]


def _skipping(labels: Collection[int]) -> str:
    """The flags that name these labels as void."""
    return flag("--ignore-index", *sorted(labels), means="such pixels are to be skipped")


def _take_census(sides: Sequence[Files], void: Collection[int]) -> list[_Census]:
    """Read every mask of each side. The first side is the truth, whose `void` is left out."""
    found = []
    for side, masks in enumerate(sides):
        first_files: dict[int, CaseFile] = {}
        mixes = False
        for mask in in_turn(f"Checking {masks[0].path.parent}", masks):
            labels = set(np.unique(mask.read_labels()).tolist()) - set(() if side else void)
            mixes |= {1, WHITE} <= labels
            first_files = dict.fromkeys(labels, mask) | first_files
        found.append(_Census(set(first_files), first_files, mixes))
    return found


def _check_palettes(sides: Sequence[Files], void: Collection[int]) -> None:
    """Indices are labels only if a colour has one index, and on each side an index one colour."""
    painted = [(s, mask) for s, side in enumerate(sides) for mask in side if mask.palette]
    if len({mask.palette for _, mask in painted}) < 2:
        return
    seen: dict[object, tuple[object, CaseFile]] = {}
    for side, mask in painted:
        colours = mask.palette
        for label in set(np.unique(mask.read_labels()).tolist()) - set(void):
            colour = colours[label]
            claims: dict[object, object] = {(side, label): colour}
            if colours.count(colour) == 1:
                claims[colour] = label
            for key, value in claims.items():
                earlier, first = seen.setdefault(key, (value, mask))
                if earlier != value:
                    raise ValueError(_PALETTES_CLASH.format(first.path, mask.path))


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


# The exclusive classes, if there are any, and how to read each side if it is binary.
Meaning = tuple[list[int], Sequence[Binary | None]]


def meaning_of_truth(masks: Files, class_count: int | None, options: ReadOptions) -> Meaning:
    """For the truth beside scores, which may be those of so many exclusive classes."""
    void = numbers(options.ignore_index, "--ignore-index")
    _check_palettes([masks], void)
    if options.binarize is not None:
        if class_count not in (None, 2):
            raise ValueError(f"--binarize gives 2 classes, but {options.file} has {class_count}")
        return [0, 1] if class_count else [], [_binarized(masks, void, options)]
    (truth,) = _take_census([masks], void)
    if class_count is not None:
        classes = scored_classes(class_count, options)
        if class_count == 2 and not options.classes and truth.labels - {0} == {WHITE}:
            classes = [0, WHITE]
        _check_truth_among(truth, classes, options)
        return classes, [None]
    if pair := _binary_pair(truth.labels, options.pos_label):
        _check_which_is_positive(masks, options)
        return [], [Binary(pair, void)]
    answers = [f"--pos-label {max(truth.labels)} (it is the positive one)"]
    if len(truth.labels) > 2:
        answers = truth.ways_to_be_binary(is_truth=True)
    raise question(f"{truth.describe()}, but {options.file} is for binary masks", *answers)


def meaning_of_masks(sides: Sequence[Files], options: ReadOptions) -> Meaning:
    """For the truth, followed by each folder of predictions."""
    void = numbers(options.ignore_index, "--ignore-index")
    _check_palettes(sides, void)
    voids = [void] + [[]] * (len(sides) - 1)  # To predict void is only to miss the pixel.
    counts_classes = bool(options.ignore_class) or options.average == "macro"
    if options.binarize is not None:
        cuts = [_binarized(*each, options) for each in zip(sides, voids, strict=True)]
        return [0, 1] if counts_classes else [], cuts
    truth, *predictions = _take_census(sides, void)
    if classes := numbers(options.classes, "--classes"):
        _check_truth_among(truth, classes, options)
        for found in predictions:
            if strays := found.labels - {*classes, *void}:
                raise ValueError(f"{found.describe(max(strays))}, which --classes does not list")
        _refuse_pos_label(classes, options)
        return classes, [None] * len(sides)

    pairs = [_binary_pair(truth.labels, options.pos_label)]
    for found in predictions:
        usual = _binary_pair(found.labels)
        pairs.append(usual or _binary_pair(found.labels - set(void), options.pos_label))
    keeps_own_labels = counts_classes and len(set(pairs)) == 1
    if all(pairs) and not keeps_own_labels:
        if WHITE not in predictions[0].labels:  # They are not a picture like the truth.
            _check_which_is_positive(sides[0], options)
        binaries = list(map(Binary, filter(None, pairs), voids))
        return [0, 1] if counts_classes else [], binaries

    classes = sorted(truth.labels.union(*(found.labels - set(void) for found in predictions)))
    _refuse_pos_label(classes, options)
    for found in predictions:
        _check_are_classes(truth, found, classes, options)
    return classes, [None] * len(sides)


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
        doubt = f"the palette of {truth[0].path} shows the index 0 as bright"
        raise question(doubt, "--pos-label 255 (bright is positive)", "--pos-label 0 (black is)")


def _check_truth_among(truth: _Census, classes: list[int], options: ReadOptions) -> None:
    strays = truth.labels - set(classes)
    if not strays:
        return
    doubt = f"{truth.describe(max(strays))}, which is none of the classes {listing(classes)}"
    may_be_void = strays <= _USUAL_VOID or (options.classes and len(truth.labels - strays) > 1)
    answers = [_skipping(strays)] if may_be_void and truth.labels != {0, WHITE} else []
    if truth.is_grey:
        answers = truth.ways_to_be_binary(is_truth=True) if len(classes) == 2 else answers
    elif not options.classes and not answers:
        for labels in truth.labels, truth.labels - _USUAL_VOID:
            if len(labels) == len(classes):
                answers = [_as_classes(sorted(labels), "the scores are in this order")]
        answers += [_skipping(strays)] * (len(strays) == 1)
    raise question(doubt, *answers or ["the label of each score, in order, as --classes"])


def _check_are_classes(
    truth: _Census, predicted: _Census, classes: list[int], options: ReadOptions
) -> None:
    """Refuse labels that are more likely greys, void, or other names for the same thing."""
    as_classes = _as_classes(classes, "each is a class")
    true_labels, predicted_labels = truth.labels - _USUAL_VOID - {0}, predicted.labels - {0}
    are_unrelated = (
        bool(true_labels and predicted_labels)
        and true_labels.isdisjoint(predicted_labels)
        and max(true_labels | predicted_labels) >= _FEW_CLASSES
    )
    for side, other in (truth, predicted), (predicted, truth):
        marks = other.labels - {0}
        is_beside_binary = len(marks) == 1 and (
            marks <= _WHITES or (are_unrelated and marks == {1})
        )
        is_odd = is_beside_binary and not _binary_pair(side.labels)
        if side.is_grey or side.has_two_positives or is_odd:
            answers = side.ways_to_be_binary(is_truth=side is truth)
            if not are_unrelated:
                answers.append(as_classes)
            raise question(f"{side.describe()}, which may be no class", *answers)
    if are_unrelated:
        raise ValueError(f"{truth.describe()}, but {predicted.describe()}; number them alike")
    named = numbers(options.ignore_class, "--ignore-class")
    void = (truth.labels & _USUAL_VOID) - predicted.labels - set(named)
    if void and not _binary_pair(truth.labels):
        doubt = f"{truth.describe(max(void))}, which is never predicted"
        raise question(doubt, _skipping(void), as_classes)


def _as_classes(labels: list[int], meaning: str) -> str:
    if len(labels) > 2 * _FEW_CLASSES:
        return f"all the labels as --classes ({meaning})"
    return f"--classes {','.join(map(str, labels))} ({meaning})"


def _refuse_pos_label(classes: list[int], options: ReadOptions) -> None:
    if options.pos_label is not None:
        raise ValueError(f"--pos-label is for binary masks, not the classes {listing(classes)}")
