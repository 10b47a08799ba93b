"""A table's values, once read: one for each row, or a matrix of rows by labels; and their ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fbeta._base.types import Array, Data, Ints
from fbeta._files.feedback import counted, flag, question, shorten
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import Table
from fbeta._files.label_names import Numerals
from fbeta._files.layout.columns import Layout
from fbeta._files.layout.keys import BY_POSITION, pair_answers
from fbeta._files.matrices import compress, positions, vocabulary


@dataclass(frozen=True)
class Vector:
    """A score or a prediction for each row of the layout's table; or an array, in any shape."""

    layout: Layout
    values: Array
    labels: None = None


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
    def is_numbered(self) -> bool:
        """Whether the labels are 0, 1, 2..., for want of names."""
        if isinstance(self.labels, Numerals):
            return True
        return self.entries is None and self.labels == list(Numerals(len(self.labels)))

    @property
    def how_to_name(self) -> str:
        """The end of an error about labels that the other file does not know."""
        if self.is_numbered:
            return "; --classes names the labels, in their order"
        answers = [flag("--score", column) for column in self.layout.columns[:6]]
        advice = "; if each column is a model's, and not a label's, pass " + " or ".join(answers)
        return advice if self.layout.is_wide else ""

    def place(self, row: int) -> str:
        """Where a row of the matrix first appears in the file."""
        if self.entries is not None:
            row = int((self.entries[0] == row).argmax())
        return self.table.place(row)


Values = Vector | Matrix


def pivot(layout: Layout, pair: Sequence[str], values: Array) -> Matrix:
    """A long table's values, with a row for each group and a column for each item."""
    groups, items = unique_keys(layout.table, pair)
    ids = groups.unique(maintain_order=True)
    labels = vocabulary(items)
    entries = (positions(groups, ids), positions(items, labels))
    matrix = compress(values, *entries, (len(ids), len(labels)))
    return Matrix(layout, matrix, labels, ids, open_rows=True, open_labels=True, entries=entries)


def read_keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Columns of ids, as text in one Unicode form, named by their position."""
    table.load(columns)
    texts = [as_text(table, column).str.normalize("NFC") for column in columns]
    for column, text in zip(columns, texts, strict=True):
        table.refuse_first(column, text == "", "cannot identify a row")
    return pl.DataFrame(texts, schema=["0", "1"][: len(texts)])


def describe_key(key: Sequence[str]) -> str:
    return shorten(f"the id {key[0]!r}" if len(key) == 1 else f"the pair {tuple(key)!r}")


def repeated_key(table: Table, ids: pl.DataFrame) -> str | None:
    """Words for the first id that is repeated, if one is."""
    if ids.n_unique() == ids.height:
        return None
    again = ids.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
    key = ids.row(again[0], named=True)
    first = ids.with_row_index().filter(**key).item(0, 0)
    repeat = f"{table.place(again[0])}: {describe_key(list(key.values()))}"
    return f"{repeat} is also at {table.place(first)} ({counted(len(again), 'repeat')} in all)"


def unique_keys(table: Table, columns: Sequence[str], *remedies: str) -> pl.DataFrame:
    """Ids or pairs, of which none may be repeated."""
    ids = read_keys(table, columns)
    if (repeat := repeated_key(table, ids)) is None:
        return ids
    known = flag("--id", *columns) + " "
    if answers := [*(a for a in pair_answers(table) if not a.startswith(known)), *remedies]:
        raise question(repeat, *answers)
    raise ValueError(f"{repeat}; remove one of the two")


def row_ids(layout: Layout) -> pl.Series | None:
    """The id of each row, if the table has them, for matching it with another."""
    return unique_keys(layout.table, layout.keys, BY_POSITION).to_series() if layout.keys else None
