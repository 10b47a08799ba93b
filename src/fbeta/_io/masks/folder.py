"""A folder whose headers have been checked, and whose cases are ready to be read."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.types import Array, Ints
from fbeta._data.labels import Labels
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import counted, in_turn, note
from fbeta._io.masks.axes import CaseAxes
from fbeta._io.masks.file import CaseFile
from fbeta._io.masks.labels import Binary
from fbeta._io.masks.placement import Placement
from fbeta._io.masks.scale import Scale
from fbeta._rule.file_layout import FileLayout

SAMPLED_VALUES = 2_000_000


class Mask(NamedTuple):
    """A file of labels, and the way to read it."""

    placement: Placement
    binary: Binary | None = None
    left_out: tuple[Ints, Any] | None = None  # Channels that do not count, and their axis.

    def read(self) -> Array:
        """A batch of one."""
        file = self.placement.file
        labels = file.read_labels() if self.binary is None else self.binary.read(file)
        labels = self.placement.onto_case(labels)
        if self.left_out is not None:
            channels, axis = self.left_out
            labels = np.delete(labels, channels, axis)
        return labels[None]


@dataclass(frozen=True)
class Case:
    """One image or volume. `file` has its scores, or else the first of its `predictions`."""

    name: str
    file: CaseFile
    truth: Mask | None = None
    predictions: tuple[Mask, ...] = ()
    scale: Scale | None = None  # That of its scores.
    presence: CaseFile | None = None  # Each of its sets' chance of having any positive.
    template: Placement | None = None  # What its mask is to be written like.

    def read_scores(self) -> Array:
        """A batch of one."""
        assert self.scale is not None
        return self.scale.read(self.file)[None]

    def read_truth(self) -> Array:
        """A batch of one."""
        assert self.truth is not None
        return self.truth.read()


@dataclass(frozen=True)
class Folder:
    """Cases, and the keywords that the library needs for any one of them."""

    name: str
    cases: list[Case]
    axes: CaseAxes
    classes: list[int]  # The exclusive ones, if there are any.
    keywords: dict[str, Any]
    groups: Ints | None  # Each case's, numbered from 0.
    binary_labels: Labels | None = None  # Of the truth beside scores.
    layout: FileLayout | None = None  # How the scores were read, for a rule to keep.
    channels: list[int] | None = None  # The names of those that count, if the masks have channels.


def gather_cases(folder: Folder, why: str) -> Dataset:
    """Every case in memory, for the work that cannot go one case at a time."""
    note(f"{folder.name}: all cases are held in memory, for {why}")
    return Dataset(
        name=folder.name,
        values=[case.read_scores()[0] for case in in_turn("Reading the scores", folder.cases)],
        truth=[case.read_truth()[0] for case in in_turn("Reading the truth", folder.cases)],
        groups=folder.groups,
        sets=folder.keywords,
        weighting={},
        binary_labels=folder.binary_labels,
        file_layout=folder.layout,
    )


def sample_pixels(folder: Folder) -> Dataset:
    """Random pixels that are not void: a row for each, with a column for each exclusive class."""
    total = sum(math.prod(case.file.shape) for case in folder.cases)
    share = SAMPLED_VALUES / total
    void = folder.keywords.get("ignore_index", [])
    rng = np.random.default_rng(0)
    scores = []
    truth = []
    for case in in_turn(f"Reading {folder.name}", folder.cases):
        values = case.read_scores()
        if folder.axes.class_axis is not None:
            values = np.moveaxis(values, folder.axes.class_axis, -1)
        labels = case.read_truth()
        is_drawn = rng.random(labels.shape, np.float32) < share
        kept = is_drawn & ~np.isin(labels, void)
        scores.append(values[kept])
        truth.append(labels[kept])
    if share < 1:
        pixels = counted(sum(map(len, truth)), "pixel")
        note(f"{folder.name}: calibrated on a random sample of {pixels}")
    return Dataset(
        name=folder.name,
        values=np.concatenate(scores),
        truth=np.concatenate(truth),
        sets={"class_axis": 1, "classes": folder.classes} if folder.classes else {},
        weighting={},
    )
