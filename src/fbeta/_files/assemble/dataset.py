"""What the files say: a table's values and ids once read, and the library's arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Array, Data, Ints
from fbeta._files.feedback import counted, flag, note, question, shorten
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import Table
from fbeta._files.label_names import Numerals, find_labels, never_found
from fbeta._files.layout.columns import Layout
from fbeta._files.layout.keys import BY_POSITION, pair_answers
from fbeta._files.matrices import compress, map_rows, move_columns, positions, vocabulary
from fbeta._input.labels import Labels
from fbeta._saved.file_layout import FileLayout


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
        answers = " or ".join(self.layout.single_columns())
        return answers and f"; if each column is a model's, and not a label's, pass {answers}"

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


def given_keywords(**keywords: Any) -> dict[str, Any]:
    """The keywords that have a value, so that the library's defaults stand for the rest."""
    return {name: value for name, value in keywords.items() if value is not None}


def predict(function: Callable[[Data], Data], data: Dataset, saved: Sequence[str]) -> Data:
    """`function` of the scores. If labels were `saved`, it gets their columns in that order."""
    if saved and data.values.ndim == 1:
        fault = f"{data.name} has one score a row, not one for each of {listing(saved)}"
        answers = pair_answers(data.layout.table) if data.layout else []
        raise question(fault, *answers) if answers else ValueError(fault)
    if not saved or data.labels is None:  # An array's columns go by position.
        return map_rows(function, data.values)
    order = find_labels(data.labels, saved)
    known = np.flatnonzero(order >= 0)
    new = listing(data.labels[int(at)] for at in np.flatnonzero(order < 0))
    if data.open_labels and len(known):
        if new:
            note(f"{data.name}: nothing was saved for {new}, which is never selected")
        back = np.full(len(saved), -1)
        back[order[known]] = known
        result = function(move_columns(data.values, order, len(saved)))
        return move_columns(result, back, len(order))
    absent = listing(saved[at] for at in never_found(order, len(saved)))
    if absent or new:
        fault = " and ".join(filter(None, [absent and f"lacks {absent}", new and f"has {new}"]))
        remedy = data.matrix.how_to_name if data.matrix and data.matrix.is_numbered else ""
        raise ValueError(f"the saved labels are {listing(saved)}, but {data.name} {fault}{remedy}")

    def in_saved_order(values: Data) -> Data:
        result = function(values[:, np.argsort(order)])
        return result if result.ndim == 1 else result[:, order]  # The first has a class a row.

    return map_rows(in_saved_order, data.values)
