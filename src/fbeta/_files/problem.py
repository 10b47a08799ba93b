"""What the files say, as the library's arguments."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.types import Array, Data
from fbeta._files.cells import as_text
from fbeta._files.layout import Layout
from fbeta._files.matrix import Matrix
from fbeta._input.labels import Labels


@dataclass(frozen=True)
class Problem:
    """Scores or hard predictions, and whatever goes with them."""

    name: str
    values: Data
    # The keywords that say what a set is, and those that go with the truth.
    sets: dict[str, Any] = field(default_factory=dict)
    weighting: dict[str, Any] = field(default_factory=dict)
    truth: Data = None
    against: Data = None
    groups: Data = None
    labels: list[str] | None = None  # Of a matrix's columns, if the file names them.
    binary_labels: Labels | None = None
    set_keys: pl.Series | None = None  # What the numbers in `by` stand for.
    # For writing a decision in the input's terms; arrays have neither.
    layout: Layout | None = None
    matrix: Matrix | None = None

    @property
    def keywords(self) -> dict[str, Any]:
        """For the functions that take truth."""
        return self.sets | self.weighting

    def name_sets(self, numbers: Array) -> Data:
        """The user's names for the sets that the library knows by these numbers."""
        average, axis = self.sets.get("average"), self.sets.get("axis")
        names: Data = self.set_keys
        if "class_axis" not in self.sets and (average == "macro" or axis in ((0,), (-2,))):
            names = self.labels
        elif self.layout and self.matrix and (average == "samples" or axis in ((1,), (-1,))):
            names, keys = self.matrix.ids, self.layout.keys
            names = as_text(self.layout.table, keys[0]) if names is None and keys else names
        return numbers if names is None else np.array(names, object)[numbers]

    @property
    def rows(self) -> int:
        """The number of rows, or of a long table's groups."""
        return int(self.values.shape[0])
