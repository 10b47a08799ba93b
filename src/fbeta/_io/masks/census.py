"""The labels that a folder's masks hold, and what they look like: classes, void or greys."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from fbeta._core.messages import listing
from fbeta._io.feedback import flag, in_turn
from fbeta._io.masks.file import CaseFile, Files
from fbeta._io.masks.nifti import NiftiFile

WHITE = 255
WHITES = {WHITE, 65535}  # In 8 bits and in 16.
USUAL_VOID = {*WHITES, -100, -1}
# Blurring a white shape leaves levels above this share of white, which few classes reach.
_BRIGHT = 0.72
_PALETTES_CLASH = (
    "the palettes of {} and {} number their colours differently; with Pillow, save each mask as "
    "mask.convert('RGB').quantize(palette=first, dither=0) if the colours are the classes, or as "
    "Image.fromarray(numpy.array(mask)) if the indices are"
)

_Claims = dict[object, tuple[object, CaseFile]]  # What each key stands for, and who said so first.


class Census(NamedTuple):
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
        file = self.first_files[top]
        if isinstance(file, NiftiFile) or file.palette:
            return False
        white = WHITE if top <= WHITE else max(WHITES)
        return any(_BRIGHT * white < label < white for label in self.labels)

    @property
    def has_two_positives(self) -> bool:
        """Whether some masks may be saying with 1 what others say with white."""
        return self.labels - {0} == {1, WHITE} and not self.mixes_one_and_white

    def describe(self, label: int | None = None) -> str:
        """The start of an error, which names a case that has this label, or else the highest."""
        if label is None:
            label = max(self.labels)
        every = listing(sorted(self.labels))
        return f"{self.first_files[label].path} has the label {label} (one of {every})"

    def ways_to_be_binary(self, *, is_truth: bool) -> list[str]:
        """The flags that would make two classes of the labels, the likeliest first."""
        top = max(self.labels)
        cut = flag("--binarize", (top + 1) // 2, means="they are greys, and bright is positive")
        if self.is_grey:
            return [cut]
        void = self.labels & USUAL_VOID if is_truth else set()
        rest = sorted(self.labels - void)
        if void and self.has_two_positives:
            return [skipping(void), "--binarize 1 (1 is positive too)"]
        if void and set(rest) <= {0, 1}:
            return [skipping(void)]
        if void & WHITES and len(rest) == 2:  # A grey between black and white, as in a trimap.
            return [cut, skipping(rest[1:])]
        lowest = min(rest[1:], default=top)
        union = flag("--binarize", lowest, means=f"all labels from {lowest} up are positive")
        if void:
            union = f"{flag('--ignore-index', *sorted(void))} {union}"
        if top in WHITES and not self.has_two_positives:
            return [cut, union]
        return [union]


def take_census(masks: Files, void: Collection[int] = ()) -> Census:
    """Read every mask. The `void` labels are left out."""
    first_files: dict[int, CaseFile] = {}
    mixes_one_and_white = False
    for mask in in_turn(f"Checking {masks[0].path.parent}", masks):
        labels = mask.distinct_labels().difference(void)
        mixes_one_and_white |= {1, WHITE} <= labels
        for label in labels:
            first_files.setdefault(label, mask)
    return Census(set(first_files), first_files, mixes_one_and_white)


def skipping(labels: Collection[int]) -> str:
    """The flags that name these labels as void."""
    return flag("--ignore-index", *sorted(labels), means="such pixels are to be skipped")


def check_palettes(sides: Sequence[Files], void: Collection[int]) -> None:
    """Indices are labels only if a colour has one index, and on each side an index one colour."""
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
    earlier, first_mask = claims.setdefault(key, (value, mask))
    if earlier != value:
        raise ValueError(_PALETTES_CLASH.format(first_mask.path, mask.path))
