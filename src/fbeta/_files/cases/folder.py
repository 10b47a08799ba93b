"""A folder whose headers have been checked, and whose cases are ready to be read."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fbeta._base.types import Array, Ints
from fbeta._files.cases.axes import CaseAxes
from fbeta._files.cases.file import CaseFile, compact
from fbeta._files.cases.placement import Placement
from fbeta._input.labels import Labels


class Mask(NamedTuple):
    """A file of labels. If they are binary, they are read as the truth's `pair`."""

    placement: Placement
    positive: int | None = None
    pair: Labels | None = None

    def read(self) -> Array:
        """A batch of one."""
        labels = self.placement.onto_case(self.placement.file.read_labels())[None]
        if self.pair is None:
            return labels
        negative, positive = compact(np.array(self.pair))
        return np.asarray(np.where(labels == self.positive, positive, negative))


@dataclass(frozen=True)
class Case:
    """One image or volume. `file` has its scores, or else the first of its `predictions`."""

    name: str
    file: CaseFile
    truth: Mask | None = None
    predictions: tuple[Mask, ...] = ()
    has_probabilities: bool = False  # Whether its scores must be that.
    presence: CaseFile | None = None
    template: Placement | None = None  # What its mask is to be written like.

    def read_scores(self) -> Array:
        """A batch of one."""
        return self.file.read_scores(probabilities=self.has_probabilities)[None]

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

    @property
    def classes(self) -> list[int] | None:
        """The labels of exclusive classes."""
        return self.keywords.get("classes")
