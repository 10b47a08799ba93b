"""A folder whose headers have been checked, and whose cases are ready to be read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fbeta._base.types import Array, Ints
from fbeta._files.cases.axes import CaseAxes
from fbeta._files.cases.file import CaseFile
from fbeta._files.cases.labels import Binary
from fbeta._files.cases.listing import image_beside
from fbeta._files.cases.placement import Placement
from fbeta._files.cases.scale import Scale
from fbeta._input.labels import Labels
from fbeta._saved.file_layout import FileLayout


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
        return (labels if self.left_out is None else np.delete(labels, *self.left_out))[None]


@dataclass(frozen=True)
class Case:
    """One image or volume. `file` has its scores, or else the first of its `predictions`."""

    name: str
    file: CaseFile
    truth: Mask | None = None
    predictions: tuple[Mask, ...] = ()
    scale: Scale | None = None  # That of its scores.
    presence: CaseFile | None = None
    template: Placement | None = None  # What its mask is to be written like.

    def read_scores(self) -> Array:
        """A batch of one."""
        assert self.scale is not None
        return self.scale.read(self.file)[None]

    def read_presence(self) -> Array | None:
        """Each of its sets' chance of having any positive, if its archive has them."""
        return None if self.presence is None else self.presence.read()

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
    keywords: dict[str, Any]
    groups: Ints | None  # Each case's, numbered from 0.
    binary_labels: Labels | None = None  # Of the truth beside scores.
    layout: FileLayout | None = None  # How the scores were read, for a rule to keep.
    channels: list[int] | None = None  # The names of those that count, if the masks have channels.

    @property
    def paths(self) -> list[Path]:
        """The files of the scores and of the templates, and those beside the scores."""
        own = [case.file.path for case in self.cases]
        templates = [case.template.file.path for case in self.cases if case.template]
        return [*own, *templates, *filter(None, map(image_beside, own))]

    @property
    def classes(self) -> list[int] | None:
        """The labels of exclusive classes."""
        return self.keywords.get("classes")
