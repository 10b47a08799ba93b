"""What the files say, as the library's arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.types import Array, Data, Ints
from fbeta._files.assemble.values import Matrix
from fbeta._files.formats.cells import as_text
from fbeta._files.layout.columns import Layout
from fbeta._input.labels import Labels
from fbeta._saved.file_layout import FileLayout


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

    def mapping_sides(self, function: Callable[[Data], Data]) -> "Dataset":
        """The dataset with a function of its values, its truth and any other predictions."""
        sides = {"values": self.values, "truth": self.truth, "against": self.against}
        return replace(self, **{k: function(side) for k, side in sides.items() if side is not None})

    def mapping_rows(self, function: Callable[[Data], Data]) -> "Dataset":
        """The dataset with a function of everything that has an entry for each row."""

        def mapped(keywords: dict[str, Any], name: str) -> dict[str, Any]:
            return keywords | {name: function(keywords[name])} if name in keywords else keywords

        return replace(
            self.mapping_sides(function),
            groups=None if self.groups is None else function(self.groups),
            sets=mapped(self.sets, "by"),
            weighting=mapped(self.weighting, "sample_weight"),
        )

    def with_labels(self, kept: Ints) -> "Dataset":
        """Hard predictions and their truth, in some of their columns."""
        labels = [(self.labels or [])[at] for at in kept.tolist()]
        return replace(self.mapping_sides(lambda side: side[:, kept]), labels=labels)

    def name_sets(self, numbers: Array) -> Data:
        """The user's names for the sets that the library knows by these numbers."""
        average, axis, matrix = self.sets.get("average"), self.sets.get("axis"), self.matrix
        names: Data = self.set_keys
        if (average == "macro" or axis in ((0,), (-2,))) and "class_axis" not in self.sets:
            names = self.labels
        elif matrix and (average == "samples" or axis in ((1,), (-1,))):
            keys = matrix.layout.keys
            names = as_text(matrix.table, keys[0]) if matrix.ids is None and keys else matrix.ids
        return numbers if names is None else np.array(names, object)[numbers]


def one_or_many(values: list[Any]) -> Any:
    """A flag's values as a keyword takes them."""
    return values[0] if len(values) == 1 else values or None


def given_keywords(**keywords: Any) -> dict[str, Any]:
    """The keywords that have a value, so that the library's defaults stand for the rest."""
    return {name: value for name, value in keywords.items() if value is not None}
