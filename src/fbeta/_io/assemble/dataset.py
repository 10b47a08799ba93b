"""The library's arguments, with what it takes to put a result in the user's terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fbeta._core.types import Data, Ints
from fbeta._data.labels import Labels
from fbeta._io.assemble.values import Matrix
from fbeta._io.layout.columns import Layout
from fbeta._rule.file_layout import FileLayout


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Scores or hard predictions, and whatever goes with them."""

    name: str
    values: Data
    truth: Data = None
    against: Data = None  # Other predictions, to compare with.
    groups: Data = None
    presence: Data = None  # Each set's chance of having any positive.
    # The keywords that say what a set is, and those that go with the truth.
    sets: dict[str, Any]
    weighting: dict[str, Any]
    # The user's words for a matrix's columns, for the two labels, and for the numbers in `by`.
    labels: Sequence[str] | None = None
    binary_labels: Labels | None = None
    set_keys: pl.Series | None = None
    # For writing a decision in the input's terms.
    layout: Layout | None = None
    matrix: Matrix | None = None
    # Whether the arrays are Dask's, with a block for each piece of the files.
    streamed: bool = False
    # What a rule that is tuned on these scores keeps, so as to read new ones alike.
    file_layout: FileLayout | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        return self.sets | self.weighting

    @property
    def rows(self) -> int:
        """The number of rows, or of a long table's groups."""
        return int(self.values.shape[0])

    @property
    def open_labels(self) -> bool:
        """Whether the file gives each row only some of the labels."""
        return self.matrix is not None and self.matrix.open_labels

    @property
    def sides(self) -> dict[str, Data]:
        """The values, their truth and any other predictions, by the names of their fields."""
        return given_keywords(values=self.values, truth=self.truth, against=self.against)

    def mapping_sides(self, function: Callable[[Data], Data]) -> "Dataset":
        """The dataset with a function of each of its `sides`."""
        mapped = {name: function(side) for name, side in self.sides.items()}
        return replace(self, **mapped)

    def mapping_rows(self, function: Callable[[Data], Data]) -> "Dataset":
        """The dataset with a function of everything that has an entry for each row."""

        def mapped(keywords: dict[str, Any], name: str) -> dict[str, Any]:
            if name not in keywords:
                return keywords
            return keywords | {name: function(keywords[name])}

        return replace(
            self.mapping_sides(function),
            groups=None if self.groups is None else function(self.groups),
            sets=mapped(self.sets, "by"),
            weighting=mapped(self.weighting, "sample_weight"),
        )

    def with_labels(self, kept: Ints) -> "Dataset":
        """Hard predictions and their truth, in some of their columns."""
        labels = self.labels or []
        narrowed = self.mapping_sides(lambda side: side[:, kept])
        return replace(narrowed, labels=[labels[at] for at in kept.tolist()])


def given_keywords(**keywords: Any) -> dict[str, Any]:
    """The keywords that have a value, so that the library's defaults stand for the rest."""
    return {name: value for name, value in keywords.items() if value is not None}
