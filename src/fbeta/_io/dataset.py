"""A table's scores, predictions or truth once read: one value a row, or one for each label.

The ids of a table's rows, and the pairs of a long table's lines.

The library's arguments, with what it takes to put a result in the user's terms.

Calling a saved rule or calibration on scores whose labels may be in another order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Array, Data, Ints
from fbeta._data.truth import Labels
from fbeta._io.feedback import counted, flag, note, question, shorten
from fbeta._io.formats.table import Table, as_text
from fbeta._io.label_names import (
    Numerals,
    compress,
    factorize,
    find_labels,
    map_rows,
    move_columns,
    never_found,
    positions,
    vocabulary,
)
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.key_columns import BY_POSITION, pair_answers
from fbeta._rule.file_layout import FileLayout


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


def read_keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Columns of ids, as text in one Unicode form, named by their position."""
    table.load(columns)
    keys = {}
    for at, column in enumerate(columns):
        texts = as_text(table, column).str.normalize("NFC")
        table.refuse_first(column, texts == "", "cannot identify a row")
        keys[str(at)] = texts
    return pl.DataFrame(keys)


def unique_keys(table: Table, columns: Sequence[str], *remedies: str) -> pl.DataFrame:
    """Ids or pairs, of which none may be repeated."""
    keys = read_keys(table, columns)
    repeat = describe_repeat(table, keys)
    if repeat is None:
        return keys
    tried = flag("--id", *columns) + " "
    other_pairs = [answer for answer in pair_answers(table) if not answer.startswith(tried)]
    if other_pairs or remedies:
        raise question(repeat, *other_pairs, *remedies)
    raise ValueError(f"{repeat}; remove one of the two")


def row_ids(layout: Layout) -> pl.Series | None:
    """The id of each row, if the table has them, for matching it with another."""
    if not layout.keys:
        return None
    return unique_keys(layout.table, layout.keys, BY_POSITION).to_series()


def describe_key(*key: str) -> str:
    if len(key) == 1:
        return shorten(f"the id {key[0]!r}")
    return shorten(f"the pair {key!r}")


def describe_repeat(table: Table, keys: pl.DataFrame) -> str | None:
    """Words for the first id or pair that is repeated, if one is."""
    if keys.n_unique() == keys.height:
        return None
    is_repeat = ~pl.struct(pl.all()).is_first_distinct()
    repeats = keys.select(is_repeat).to_series().arg_true()
    key = keys.row(repeats[0], named=True)
    original = keys.with_row_index().filter(**key).item(0, "index")
    return (
        f"{table.place(repeats[0])}: {describe_key(*key.values())} is also at "
        f"{table.place(original)} ({counted(len(repeats), 'repeat')} in all)"
    )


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


_Function = Callable[[Data], Data]


def predict(function: _Function, data: Dataset, saved: Sequence[str]) -> Data:
    """`function` of the scores. If labels were `saved`, it gets their columns in that order."""
    if saved and data.values.ndim == 1:
        _refuse_single_scores(data, saved)
    if not saved or data.labels is None:  # An array's columns go by position.
        return map_rows(function, data.values)
    order = find_labels(data.labels, saved)
    is_new = order < 0
    new = listing(data.labels[int(at)] for at in np.flatnonzero(is_new))
    if data.open_labels and not is_new.all():
        if new:
            note(f"{data.name}: nothing was saved for {new}, which is never selected")
        return _of_sparse(function, order, len(saved), data.values)
    absent = listing(saved[at] for at in never_found(order, len(saved)))
    if absent or new:
        _refuse_other_labels(data, saved, absent, new)
    return map_rows(partial(_of_dense, function, order), data.values)


def _of_dense(function: _Function, order: Ints, values: Data) -> Data:
    result = function(values[:, np.argsort(order)])
    if result.ndim == 1:  # It has one class for each row, and so no columns to put back.
        return result
    return result[:, order]


def _of_sparse(function: _Function, order: Ints, width: int, values: Data) -> Data:
    result = function(move_columns(values, order, width))
    known = np.flatnonzero(order >= 0)
    way_back = np.full(width, -1)
    way_back[order[known]] = known
    return move_columns(result, way_back, len(order))


def _refuse_single_scores(data: Dataset, saved: Sequence[str]) -> NoReturn:
    fault = f"{data.name} has one score a row, not one for each of {listing(saved)}"
    if data.layout and (answers := pair_answers(data.layout.table)):
        raise question(fault, *answers)
    raise ValueError(fault)


def _refuse_other_labels(data: Dataset, saved: Sequence[str], absent: str, new: str) -> NoReturn:
    differences = []
    if absent:
        differences.append(f"lacks {absent}")
    if new:
        differences.append(f"has {new}")
    fault = f"the saved labels are {listing(saved)}, but {data.name} {' and '.join(differences)}"
    if data.matrix and data.matrix.is_numbered:
        fault += data.matrix.how_to_name
    raise ValueError(fault)
