"""A table's values, once read: one for each row, or a matrix of rows by labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fbeta._base.types import Array, Data, Ints
from fbeta._files.assemble.keys import unique_pairs
from fbeta._files.formats.table import MatrixTable, Table
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import compress, positions, vocabulary
from fbeta._files.numerals import Numerals


@dataclass(frozen=True)
class Vector:
    """A score or a prediction for each row of the layout's table."""

    layout: Layout
    values: Array

    @property
    def labels(self) -> None:
        """A vector has no columns to name."""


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
        """Where the values came from."""
        return self.layout.table

    @property
    def is_numbered(self) -> bool:
        """Whether the labels are 0, 1, 2..., for want of names."""
        return self.entries is None and self.labels == Numerals(len(self.labels))

    def place(self, row: int) -> str:
        """Where a row of the matrix first appears in the file."""
        if self.entries is not None:
            row = int((self.entries[0] == row).argmax())
        return self.table.place(row)


Values = Vector | Matrix


def pivot(layout: Layout, pair: Sequence[str], values: Array) -> Matrix:
    """A long table's values, with a row for each group and a column for each item."""
    groups, items = unique_pairs(layout.table, pair)
    ids = groups.unique(maintain_order=True)
    labels = vocabulary(items)
    entries = (positions(groups, ids), positions(items, labels))
    matrix = compress(values, *entries, (len(ids), len(labels)))
    return Matrix(layout, matrix, labels, ids, open_rows=True, open_labels=True, entries=entries)


def given_matrix(table: MatrixTable) -> Matrix:
    """A file that needs no reshaping."""
    return Matrix(Layout(table), table.values, table.labels, open_labels=table.open_labels)
