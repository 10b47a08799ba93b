"""A table's scores, predictions or truth once read: one value a row, or one for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fbeta._core.types import Array, Data, Ints
from fbeta._io.assemble.ids import unique_keys
from fbeta._io.formats.table import Table
from fbeta._io.label_names import Numerals
from fbeta._io.layout.columns import Layout
from fbeta._io.matrices import compress, factorize, positions, vocabulary


@dataclass(frozen=True)
class Vector:
    """A score or a prediction for each row of the layout's table; or an array, in any shape."""

    layout: Layout
    values: Array
    # These let a caller ask a vector what it would ask a matrix.
    labels: None = None
    entries: None = None
    open_labels: bool = False


@dataclass(frozen=True)
class Matrix:
    """Scores or booleans, with a column for each label. Rows without `ids` go by position."""

    layout: Layout
    values: Data
    labels: Sequence[str]
    ids: pl.Series | None = None
    # Whether a row, or a label, that the file does not mention is simply one without entries.
    # With open labels `values` is a CSR matrix, and otherwise an array.
    open_rows: bool = False
    open_labels: bool = False
    # For a long table, the row and the column of each of its lines.
    entries: tuple[Ints, Ints] | None = None

    @property
    def table(self) -> Table:
        return self.layout.table

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def height(self) -> int:
        return int(self.values.shape[0])

    @property
    def is_numbered(self) -> bool:
        """Whether the labels are 0, 1, 2..., for want of names."""
        if isinstance(self.labels, Numerals):
            return True
        numerals = Numerals(len(self.labels))
        return self.entries is None and self.labels == list(numerals)

    @property
    def how_to_name(self) -> str:
        """The end of an error about labels that the other file does not know."""
        if self.is_numbered:
            return "; --classes names the labels, in their order"
        if answers := self.layout.single_columns():
            return f"; if each column is a model's, and not a label's, pass {' or '.join(answers)}"
        return ""

    def labels_at(self, columns: Ints) -> list[str]:
        return [self.labels[at] for at in columns.tolist()]

    def on_lines(self, values: Data) -> Array:
        """For each line of a long table, its cell in other values of this shape."""
        return np.asarray(values[self.entries]).reshape(-1)

    def place(self, row: int) -> str:
        """Where a row of the matrix first appears in the file."""
        if self.entries is None:
            return self.table.place(row)
        rows, _ = self.entries
        first_line = np.argmax(rows == row)
        return self.table.place(int(first_line))


Values = Vector | Matrix


def pivot(layout: Layout, pair: Sequence[str], values: Array) -> Matrix:
    """A long table's values, with a row for each group and a column for each item."""
    groups, items = unique_keys(layout.table, pair)
    ids, rows = factorize(groups)
    labels = vocabulary(items)
    columns = positions(items, labels)
    matrix = compress(values, rows, columns, (len(ids), len(labels)))
    entries = (rows, columns)
    return Matrix(layout, matrix, labels, ids, open_rows=True, open_labels=True, entries=entries)
