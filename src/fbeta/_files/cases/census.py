"""Which labels a folder's masks hold, and the flags to offer if their meaning is open."""

from collections.abc import Collection, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fbeta._base.messages import listing
from fbeta._files.cases.file import CaseFile, Files
from fbeta._files.cases.nifti import NiftiFile
from fbeta._files.feedback import flag, step

WHITE = 255
WHITES = {WHITE, 65535}  # In 8 bits and in 16.
USUAL_VOID = {*WHITES, -100, -1}
# Blurring a white shape leaves levels above this share of white. Numbered classes end below it.
_BRIGHT = 0.72


class Census(NamedTuple):
    """The labels of one side's masks."""

    first_files: dict[int, CaseFile]  # The first mask that has each label.
    mixes_one_and_white: bool  # Whether any one mask has both.

    @property
    def labels(self) -> set[int]:
        """All of them."""
        return set(self.first_files)

    @property
    def is_grey(self) -> bool:
        """Whether they are like the levels of a picture that was resized or compressed."""
        if len(self.labels) <= 3:
            return False
        top = max(self.labels)
        if isinstance(file := self.first_files[top], NiftiFile) or file.palette is not None:
            return False
        white = WHITE if top <= WHITE else max(WHITES)
        return any(_BRIGHT * white < label < white for label in self.labels)

    @property
    def has_two_positives(self) -> bool:
        """Whether some masks may be saying with 1 what others say with white."""
        return self.labels - {0} == {1, WHITE} and not self.mixes_one_and_white

    def describe(self, label: int | None = None) -> str:
        """The start of an error, which names a case that has this label, or else the highest."""
        label = max(self.labels) if label is None else label
        every = listing(sorted(self.labels))
        return f"{self.first_files[label].path} has the label {label} (in all there are {every})"

    def ways_to_be_binary(self, *, is_truth: bool) -> list[str]:
        """The flags that would make two classes of the labels, the likeliest first."""
        top = max(self.labels)
        cut = flag("--binarize", (top + 1) // 2, means="they are greys, and bright is positive")
        if self.is_grey:
            return [cut]
        void = self.labels & USUAL_VOID if is_truth else set()
        rest = sorted(self.labels - void)
        if rest == [0, 1] or len(rest) < 2:
            return [skipping(void)] + ["--binarize 1 (1 is positive too)"] * self.has_two_positives
        if top in WHITES and len(rest) == 2:  # A grey between black and white, as in a trimap.
            return [cut, skipping(rest[1:])]
        union = flag("--binarize", rest[1], means=f"all labels from {rest[1]} up are positive")
        union = f"{flag('--ignore-index', *sorted(void))} {union}".lstrip()
        return [cut, union] if top in WHITES and not self.has_two_positives else [union]


def skipping(labels: Collection[int]) -> str:
    """The flags that name these labels as void."""
    return flag("--ignore-index", *sorted(labels), means="such pixels are to be skipped")


def take_census(sides: Sequence[Files], void: Collection[int]) -> list[Census]:
    """Read every mask of each side. The first side is the truth, whose `void` is left out."""
    found = []
    painted: dict[tuple[int, int, bytes], CaseFile] = {}
    for side, masks in enumerate(sides):
        first_files: dict[int, CaseFile] = {}
        mixes = False
        with step(f"Checking {masks[0].path.parent}", len(masks)) as advance:
            for mask in masks:
                labels = set(np.unique(mask.read_labels()).tolist()) - set(() if side else void)
                mixes |= {1, WHITE} <= labels
                for label in labels:
                    first_files.setdefault(label, mask)
                    if mask.palette is not None:
                        painted.setdefault((side, label, mask.palette[label].tobytes()), mask)
                advance(1)
        found.append(Census(first_files, mixes))
    _check_palettes(painted)
    return found


def _check_palettes(painted: dict[tuple[int, int, bytes], CaseFile]) -> None:
    """Refuse indices that are no labels, since each file numbers its colours in its own way.

    The keys are a side, an index that it uses, and that index's colour.
    """
    for ours, theirs in combinations(painted, 2):
        (side, index, colour), (other_side, other_index, other_colour) = ours, theirs
        first, second = painted[ours], painted[theirs]
        is_repainted = (side, index) == (other_side, other_index)
        is_moved = colour == other_colour and not (
            _has(first, other_index, colour) or _has(second, index, colour)
        )
        if is_repainted or is_moved:
            raise ValueError(
                f"the palettes of {first.path} and {second.path} number their colours differently; "
                "save all masks with one palette, or with each pixel's class as a grey level"
            )


def _has(mask: CaseFile, index: int, colour: bytes) -> bool:
    return mask.palette is not None and mask.palette[index].tobytes() == colour
