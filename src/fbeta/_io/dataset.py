"""What has been read: one table's `Values`, and the `Dataset` that a command passes on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Array, Data, Ints
from fbeta._data.backends import open_array
from fbeta._data.backends.lazy import compute, map_blocks
from fbeta._data.conversion import is_lazy, is_sparse
from fbeta._data.task import PER_LABEL_AVERAGES
from fbeta._data.truth import Labels
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.table import Table, as_text
from fbeta._io.label_names import (
    Numerals,
    encode_labels,
    factorize_texts,
    find_labels,
    find_positive,
    missing_indices,
)
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.key_columns import BY_POSITION, pair_answers, unique_keys
from fbeta._rule.rule_file import FileLayout

SAMPLED_VALUES = 5_000_000
_SET_KEYWORDS = ("average", "axis", "by", "class_axis", "classes", "ignore_class")
_ROW_KEYWORDS = ("by", "sample_weight")  # These have an entry for each row.

_Function = Callable[[Data], Data]


@dataclass(frozen=True)
class Values:
    """A score, a prediction or a truth for each row of a table; or an array, in any shape."""

    layout: Layout
    array: Data
    labels: Sequence[str] | None = None  # Only a `Matrix` has them.
    ids: pl.Series | None = None  # Without them, rows are matched by position.
    # A file has open rows or labels if any that it does not mention is simply one without entries.
    # With open labels `array` is a CSR matrix.
    open_rows: bool = False
    open_labels: bool = False
    # If a long table was pivoted, these are the row and the column of each of its lines.
    entries: tuple[Ints, Ints] | None = None
    # For truth under --ignore-index, this marks the void cells, or if it is a vector the void rows.
    void: Data = None
    binary_labels: Labels | None = None  # The file's words for False and True.

    @property
    def table(self) -> Table:
        return self.layout.table

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def height(self) -> int:
        return int(self.array.shape[0])

    def with_ids(self) -> Self:
        """Read each row's id, if the table has them, for matching it with another."""
        if not self.layout.keys:
            return self
        keys = unique_keys(self.table, self.layout.keys, BY_POSITION)
        return replace(self, ids=keys.to_series())

    def mapped(self, function: _Function) -> Self:
        """Rearrange the values, and their void marks with them."""
        void = None if self.void is None else function(self.void)
        return replace(self, array=function(self.array), void=void)

    def place(self, row: int) -> str:
        """Say where in the file a row first appears."""
        if self.entries is None:
            return self.table.place(row)
        rows, _ = self.entries
        first_line = np.argmax(rows == row)
        return self.table.place(int(first_line))


@dataclass(frozen=True)
class Matrix(Values):
    """Scores or booleans with a column for each label."""

    labels: Sequence[str] = ()

    @property
    def is_numbered(self) -> bool:
        """Return whether the labels are 0, 1, 2 and so on, for want of names."""
        if isinstance(self.labels, Numerals):
            return True
        numerals = Numerals(len(self.labels))
        return self.entries is None and self.labels == list(numerals)

    @property
    def naming_advice(self) -> str:
        """Return the end of an error about labels that the other file does not know."""
        if self.is_numbered:
            return "; --classes names the labels, in their order"
        if answers := self.layout.single_column_flags():
            return f"; if each column is a model's, and not a label's, pass {' or '.join(answers)}"
        return ""

    def labels_at(self, columns: Ints) -> list[str]:
        return [self.labels[at] for at in columns.tolist()]

    def on_lines(self, array: Data) -> Array:
        """Undo `pivot`: give each line its cell in another matrix, or its row's in a vector."""
        assert self.entries is not None
        return np.asarray(array[self.entries[: array.ndim]]).reshape(-1)


def pivot(lines: Values, pair: Sequence[str]) -> Matrix:
    """Arrange a long table's values with a row for each group and a column for each item."""
    groups, items = unique_keys(lines.table, pair)
    ids, rows = factorize_texts(groups)
    labels, columns = encode_labels(items)
    cells = lines.mapped(lambda array: sparse_matrix(array, rows, columns, (len(ids), len(labels))))
    return Matrix(
        lines.layout,
        cells.array,
        labels,
        ids,
        open_rows=True,
        open_labels=True,
        entries=(rows, columns),
        void=cells.void,
    )


def sparse_matrix(values: Array, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Data:
    """Build a CSR matrix that stores exactly these entries, zeros too."""
    from scipy import sparse

    return sparse.csr_array((values, (rows, columns)), shape=shape)


def mark_cells(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Data:
    return sparse_matrix(np.ones(len(rows), bool), rows, columns, shape)


def padded(array: Data, shape: tuple[int, ...]) -> Data:
    """Pad an array or a sparse matrix with empty rows and columns."""
    if array.shape == shape:
        return array
    if not is_sparse(array):
        return np.pad(array, [(0, more) for more in np.subtract(shape, array.shape)])
    array = array.copy()
    array.resize(shape)
    return array


def as_dense(matrix: Data) -> Array:
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix)


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """The arguments for the library's functions, and the user's words for their results."""

    name: str
    values: Data  # These are scores or hard predictions.
    truth: Data = None
    against: Data = None  # Other predictions, to compare with.
    groups: Data = None
    presence: Data = None
    keywords: dict[str, Any] = field(default_factory=dict)
    streamed: bool = False  # Whether the arrays are Dask's, with a block for each piece.
    # The user's words for a matrix's columns, for the two labels, and for the numbers in `by`.
    labels: Sequence[str] | None = None
    binary_labels: Labels | None = None
    set_keys: pl.Series | None = None
    set_column: str | None = None
    # With these, a decision is written in the input's terms.
    layout: Layout | None = None
    matrix: Matrix | None = None
    # A rule that is tuned on these scores keeps this, so as to read new ones alike.
    file_layout: FileLayout | None = None

    @property
    def scores(self) -> Data:
        """Return the values, named where each column is tuned alone, so that messages name it."""
        is_per_label = self.sets.get("average") in PER_LABEL_AVERAGES
        if not (self.labels and is_per_label) or "class_axis" in self.sets:
            return self.values
        return open_array(self.values, "scores").named(tuple(self.labels))

    @property
    def rows(self) -> int:
        """The number of rows, or of a long table's groups."""
        return int(self.values.shape[0])

    @property
    def open_labels(self) -> bool:
        return self.matrix is not None and self.matrix.open_labels

    @property
    def sets(self) -> dict[str, Any]:
        """The keywords that say what a set is. There are none for one plain vector."""
        return {name: self.keywords[name] for name in _SET_KEYWORDS if name in self.keywords}

    @property
    def sets_are_rows(self) -> bool:
        return self.sets.get("average") == "samples" or self.sets.get("axis") in ((1,), (-1,))

    @property
    def sides(self) -> dict[str, Data]:
        """Return the values, their truth and any other predictions, by their fields' names."""
        return _given(values=self.values, truth=self.truth, against=self.against)

    @property
    def row_arrays(self) -> dict[str, Data]:
        """Return every field and keyword that has an entry for each row."""
        keywords = {name: self.keywords.get(name) for name in _ROW_KEYWORDS}
        return self.sides | _given(groups=self.groups, **keywords)

    def with_keywords(self, **keywords: Any) -> Self:
        """Add the keywords that have a value, so that the library's defaults stand for the rest."""
        return replace(self, keywords=self.keywords | _given(**keywords))

    def with_row_arrays(self, arrays: dict[str, Data]) -> Self:
        fields = dict(arrays)
        keywords = {name: fields.pop(name, None) for name in _ROW_KEYWORDS}
        return replace(self, **fields).with_keywords(**keywords)

    def mapping_sides(self, function: _Function) -> Self:
        return replace(self, **{name: function(side) for name, side in self.sides.items()})

    def mapping_rows(self, function: _Function) -> Self:
        arrays = {name: function(array) for name, array in self.row_arrays.items()}
        return self.with_row_arrays(arrays)

    def sample(self, purpose: str) -> Self:
        """Cut a streamed dataset to a random sample that fits in memory. Any other is unchanged."""
        if not self.streamed:
            return self
        share = min(1.0, SAMPLED_VALUES / self.values.size)
        arrays = self.row_arrays
        tasks = map_blocks(partial(_sample_rows, share), list(arrays.values()))
        samples = map(np.concatenate, zip(*compute(tasks), strict=True))
        data = self.with_row_arrays(dict(zip(arrays, samples, strict=True)))
        if missed := self.keywords.get("missed_positives"):
            data = data.with_keywords(missed_positives=missed * share)
        if share < 1:
            note(f"{self.name}: {purpose} a random sample of {counted(data.rows, 'row')}")
        return replace(data, streamed=False)

    def require_sets(self) -> None:
        """Refuse a matrix, unless the user has said what a set is."""
        if self.sets or self.values.ndim == 1:
            return
        averages = [
            "--average macro (a set is each label)",
            "--average samples (each row)",
            "--average micro (the whole)",
        ]
        if not (self.labels and self.layout):
            doubt = f"{self.name} has the shape {self.values.shape}, so say what a set is"
            raise question(doubt, *averages, "--axis A,B (those axes)")
        doubt = f"{self.name} has the labels {listing(self.labels)}, so say what a set is"
        raise question(doubt, *averages, *self._flags_for_one_score(self.labels, self.layout))

    def _flags_for_one_score(self, labels: Sequence[str], layout: Layout) -> list[str]:
        are_two_scores = len(labels) == 2 and self.values.dtype != bool and not self.open_labels
        if are_two_scores and find_positive(labels, None) is not None:
            return ["--logits (for those of two classes)"]
        if are_two_scores and self.truth is not None and np.all(self.truth.sum(axis=1) == 1):
            return [flag("--pos-label", label, means="for that class") for label in labels]
        return layout.single_column_flags("that column alone")

    def check_lists_are_sets(self) -> None:
        """Refuse --none-label, which is decided for a set, unless each written list is one set."""
        if self.values.ndim == 2:
            fits = self.sets_are_rows
        else:
            keys = self.layout.keys if self.layout else ()
            fits = len(keys) == 2 and keys[0] == self.set_column
        if not fits:
            raise ValueError(
                "with --none-label, each list must be one set: pass --average samples, or --by "
                "with the column that the lists are for"
            )

    def set_names(self, numbers: Array) -> Array:
        """Return the user's names for the sets that the library knows by these numbers."""
        names: Data = self.set_keys
        sets = self.sets
        are_columns = sets.get("average") == "macro" or sets.get("axis") in ((0,), (-2,))
        if are_columns and "class_axis" not in sets:
            names = self.labels
        elif (matrix := self.matrix) and self.sets_are_rows:
            names = matrix.ids
            if names is None and matrix.layout.keys:
                names = as_text(matrix.table, matrix.layout.keys[0])
        return numbers if names is None else np.array(names, object)[numbers]

    def predict(self, function: _Function, saved_labels: Sequence[str]) -> Data:
        """Apply a saved rule or calibration, which expects the columns of its `saved_labels`.

        The result has its columns in the file's order again.
        """
        if saved_labels and self.values.ndim == 1:
            self._refuse_single_scores(saved_labels)
        if not saved_labels or self.labels is None:  # An array's columns go by position.
            return _map_rows(function, self.values)
        order = find_labels(self.labels, saved_labels)
        is_new = order < 0
        new = listing(self.labels[int(at)] for at in np.flatnonzero(is_new))
        if self.open_labels and not is_new.all():
            if new:
                note(f"{self.name}: nothing was saved for {new}, which is never selected")
        else:
            absent = listing(saved_labels[at] for at in missing_indices(order, len(saved_labels)))
            if absent or new:
                self._refuse_other_labels(saved_labels, absent, new)
        return _map_rows(partial(_in_saved_order, function, order, len(saved_labels)), self.values)

    def saved_places(self, saved_labels: Sequence[str]) -> Ints:
        """Return the place among the `saved_labels` of each column of a matrix, or -1."""
        if saved_labels and self.labels is not None:
            return find_labels(self.labels, saved_labels)
        return np.arange(self.values.shape[-1] if self.values.ndim > 1 else 0)

    def _refuse_single_scores(self, saved_labels: Sequence[str]) -> NoReturn:
        fault = f"{self.name} has one score a row, not one for each of {listing(saved_labels)}"
        if self.layout and (answers := pair_answers(self.layout.table)):
            raise question(fault, *answers)
        raise ValueError(fault)

    def _refuse_other_labels(self, saved_labels: Sequence[str], absent: str, new: str) -> NoReturn:
        differences = []
        if absent:
            differences.append(f"lacks {absent}")
        if new:
            differences.append(f"has {new}")
        fault = f"the saved labels are {listing(saved_labels)}, but {self.name} "
        fault += " and ".join(differences)
        if self.matrix and self.matrix.is_numbered:
            fault += self.matrix.naming_advice
        raise ValueError(fault)


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _sample_rows(share: float, *blocks: Array) -> list[Array]:
    kept = np.random.default_rng(0).random(len(blocks[0])) < share
    return [block[kept] for block in blocks]


def _map_rows(function: _Function, values: Data) -> Data:
    """Apply a function that treats each row by itself. Lazy values give a lazy result."""
    if not is_lazy(values):
        return function(values)
    # Dask has to be told the type and the axes of the result, which one made-up row shows.
    row = np.full((1, *values.shape[1:]), 0.5, values.dtype)
    result = function(row)
    lost_axes = range(result.ndim, values.ndim)
    return values.map_blocks(function, meta=result[:0], drop_axis=lost_axes)


def _in_saved_order(function: _Function, order: Ints, width: int, values: Data) -> Data:
    """Call the function with each column where `order` says, and put its result's columns back."""
    known = np.flatnonzero(order >= 0)
    sources = np.full(width, -1)
    sources[order[known]] = known
    result = function(_take_columns(values, sources))
    if result.ndim == 1:  # It has one class for each row, and so no columns to put back.
        return result
    return _take_columns(result, order)


def _take_columns(matrix: Data, columns: Ints) -> Data:
    """Select columns. In a sparse matrix, -1 selects an empty one."""
    if not is_sparse(matrix):
        return matrix[:, columns]
    height, width = matrix.shape
    return padded(matrix, (height, width + 1))[:, columns].sorted_indices()
