"""Putting truth, or other predictions, beside the first file's values, whatever their layouts.

Rows are matched by id and columns by label, and whatever is left over is noted or refused.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Bools, Data, Ints
from fbeta._data.conversion import is_sparse
from fbeta._io.column_names import PREDICTION
from fbeta._io.conventions import with_none, without_none
from fbeta._io.dataset import Matrix, Values, mark_cells, padded, pivot
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import Table
from fbeta._io.label_names import (
    PLACEHOLDERS,
    USUAL_VOID,
    find_labels,
    find_texts,
    find_twins,
    missing_indices,
    name_columns,
    normalise,
)
from fbeta._io.label_values import listed_positives, read_binary, read_label_matrix
from fbeta._io.layout.columns import Layout, without
from fbeta._io.layout.key_columns import BY_POSITION, describe_key, pair_answers
from fbeta._io.layout.label_columns import second_layout
from fbeta._io.options import ReadOptions


class Joined(NamedTuple):
    """The `first` values, which may have grown, and a second table's booleans in their shape."""

    first: Values
    second: Values
    missed: int = 0  # The number of positives that have no place among the first values.


def join_truth(first: Values, truth: Layout, options: ReadOptions) -> Joined:
    """Join the truth, and account for the positives that have no score."""
    joined = _Join(options, is_truth=True).of(first, truth)
    name = truth.table.name
    if unscored := joined.missed + _positives_in_gaps(joined.first, joined.second):
        note(f"{name}: {counted(unscored, 'positive')} never scored, counted as missed")
    if joined.missed and (options.by or options.sample_weight):
        lacking = "--by key" if options.by else "--sample-weight"
        doubt = f"{name} has positives without a score, which have no {lacking}"
        raise question(doubt, "--ignore-unscored (to leave them out)")
    return joined


def _positives_in_gaps(scores: Values, truth: Values) -> int:
    """Count the positives that lie where a sparse matrix of scores has no entry."""
    if not scores.open_labels or scores.array.dtype == bool:
        return 0
    return int(truth.array.sum() - _where_stored(truth.array, scores.array).sum())


def _where_stored(marks: Data, matrix: Data) -> Data:
    """Keep the marks that lie where a sparse matrix has an entry, even a zero."""
    stored = matrix.astype(bool)
    stored.data[:] = True
    return marks.multiply(stored).tocsr()


def join_against(joined: Joined, table: Table, options: ReadOptions) -> tuple[Joined, Data]:
    """Read other predictions, and make room beside the truth for what only they have."""
    ours = joined.first
    layout = second_layout(table, PREDICTION, options, ours.layout, ours.labels)
    first, against, missed = _Join(options, is_truth=False).of(ours, layout)
    if missed:
        remedy = "pass --average micro" if ours.layout.is_long else "give those a row there"
        extra = counted(missed, "item")
        raise ValueError(f"{table.name} selects {extra} that {ours.name} lacks; {remedy}")
    if isinstance(first, Matrix):
        truth = joined.second.mapped(lambda marks: padded(marks, first.array.shape[: marks.ndim]))
        joined = Joined(first, truth, joined.missed)
    return joined, against.array


def in_class_order(predictions: Matrix, options: ReadOptions) -> Matrix:
    """Give hard predictions exactly the columns of --classes, whether or not each label occurs."""
    labels = name_columns(predictions.name, len(options.classes), options.classes)
    blank = np.broadcast_to(False, (predictions.height, len(labels)))
    reference = Matrix(Layout(predictions.table), blank, labels)
    by_position = replace(predictions, ids=None, open_rows=False)
    _, aligned = _Alignment(reference, by_position, _Join(options, is_truth=False)).align()
    return replace(predictions, array=aligned.array, labels=labels, open_labels=False)


@dataclass(frozen=True)
class _Join:
    """Reads truth, or other predictions, into the shape and the order of the first values."""

    options: ReadOptions
    is_truth: bool

    @property
    def leaves_out(self) -> bool:
        """Return whether to drop the ids and labels that the first values lack."""
        return self.is_truth and self.options.ignore_unscored

    def of(self, first: Values, other: Layout) -> Joined:
        if isinstance(other.table, Arrays):  # The library matches arrays, and reads their labels.
            return Joined(first, Values(other, other.table.values))
        is_same_table = other.table is first.table
        if self.options.by_position and not is_same_table:
            return self._by_position(first, other)
        if isinstance(first, Matrix):
            return self._by_label(first, other)
        if is_same_table:
            return self._by_line(first, other)
        if first.layout.is_long and other.keys:
            return self._by_pair(first, other)
        return self._by_id(first, other)

    def _by_position(self, first: Values, other: Layout) -> Joined:
        if not (other.columns or other.is_matrix):
            raise ValueError(f"{other.table.name} lists only ids, so leave out --by-position")
        if isinstance(first, Matrix) and first.entries is None:
            return self._by_label(replace(first, ids=None), replace(other, keys=()))
        _match_by_position(first.table, first.table.height, other.table, other.table.height)
        return self._by_line(first, other)

    def _by_line(self, first: Values, other: Layout) -> Joined:
        """Read one label for each line, in the same order."""
        if other.is_matrix:
            _refuse_several(first, other)
        lines = read_binary(other, self.options.pos_label)
        if first.entries is None:
            return Joined(first, lines)
        rows, columns = first.entries
        shape = first.array.shape
        cells = lines.mapped(lambda marks: mark_cells(rows[marks], columns[marks], shape))
        return Joined(first, replace(cells, binary_labels=None))  # A matrix is only 0 and 1.

    def _by_id(self, first: Values, other: Layout) -> Joined:
        """Read one label for each id, or a list of the positive ids."""
        if other.is_matrix or other.is_long:
            _refuse_several(first, other)
        ours = first
        if other.column:
            theirs = read_binary(other, self.options.pos_label)
        elif first.layout.keys:
            ours = replace(first, open_rows=True)
            theirs = replace(listed_positives(other), open_rows=True)
        else:
            raise ValueError(f"{other.table.name} lists ids, but {first.name} has none")
        if first.layout.keys and other.keys:
            ours = ours.with_ids()
            theirs = theirs.with_ids()
        _, row_of = self.match_rows(ours, theirs)
        moved = theirs.mapped(lambda marks: _move_rows(marks, row_of, first.height))
        return Joined(first, moved, missed=int(np.sum(row_of >= first.height)))

    def _by_pair(self, first: Values, other: Layout) -> Joined:
        """Read one label for each line of a long table."""
        name = other.table.name
        matrix = pivot(first, first.layout.keys)
        cells = self._by_label(matrix, other).second
        lines = cells.mapped(matrix.on_lines)
        labels_each_pair = other.column and other.is_long
        if labels_each_pair and other.table.height < first.height:
            unlabelled = counted(first.height - other.table.height, "pair")
            note(f"{name}: has no label for at least {unlabelled}, taken as negative")
        missed = int(cells.array.sum() - lines.array.sum())
        if missed and not lines.array.any():
            raise ValueError(f"no pair of {name} is in {first.name}: do their ids agree?")
        return Joined(first, lines, missed)

    def _by_label(self, first: Matrix, other: Layout) -> Joined:
        is_second_file = other.table is not first.table
        if is_second_file and first.ids is None and other.keys:
            first = first.with_ids()
        theirs = read_label_matrix(other, self.options, first.labels, with_ids=is_second_file)
        if (none_label := self.options.none_label) is not None:
            if self.is_truth:
                theirs = without_none(theirs, none_label)
            if none_label in first.labels:
                theirs = with_none(theirs, none_label)
        is_long = first.entries is not None
        if is_long and theirs.array.sum(axis=1).max() <= 1:
            # One item for each id is a list of the true pairs, which may leave out a group.
            theirs = replace(theirs, open_rows=theirs.ids is not None)
        first, second = _Alignment(first, theirs, self).align()
        if is_long and self.leaves_out:
            second = replace(second, array=_where_stored(second.array, first.array))
        if is_long and is_sparse(second.void):  # A pair that has no line is no item to skip.
            second = replace(second, void=_where_stored(second.void, first.array))
        return Joined(first, second)

    def match_rows(self, ours: Values, theirs: Values) -> tuple[pl.Series | None, Ints]:
        """Return our ids, perhaps with their new ones; and where each of their rows goes, or -1."""
        ids = ours.ids
        if ids is None and theirs.open_rows:  # They list ids, which can only be our row numbers.
            ids = pl.int_range(ours.height, eager=True).cast(pl.String)
        if ids is None or theirs.ids is None:
            _match_by_position(ours.table, ours.height, theirs.table, theirs.height)
            return ids, np.arange(ours.height)

        rows = find_texts(theirs.ids, ids)
        _check_absent_ids(ours, theirs, ids, missing_indices(rows, ours.height))
        new = np.flatnonzero(rows < 0)
        if not len(new):
            return ids, rows
        if self.leaves_out:
            note(f"{theirs.name}: left out {counted(len(new), 'id')} that {ours.name} lacks")
            return ids, rows
        if not ours.open_rows:
            raise self.no_room(_unmatched_ids(theirs, theirs.ids, new, ours.name))
        note(f"{theirs.name}: has {counted(len(new), 'id')} that {ours.name} lacks")
        rows[new] = ours.height + np.arange(len(new))
        return pl.concat([ids, theirs.ids.gather(new)]), rows

    def no_room(self, fault: str) -> ValueError:
        """Return the error for ids or labels that the first values have no room for."""
        if self.is_truth:
            return question(fault, "--ignore-unscored (to leave such truth out)")
        return ValueError(fault)


def _move_rows(marks: Bools, row_of: Ints, height: int) -> Bools:
    """Move each mark to its row, and drop those whose row is not among so many."""
    kept = (row_of >= 0) & (row_of < height)
    moved = np.zeros(height, bool)
    moved[row_of[kept]] = marks[kept]
    return moved


def _match_by_position(ours: Table, height: int, theirs: Table, their_height: int) -> None:
    """Tell the user that the rows are matched by position, or refuse if their numbers differ."""
    if height != their_height:
        sizes = f"{ours.name} has {counted(height, 'row')} and {theirs.name} has {their_height:,}"
        raise ValueError(f"{sizes}, so they cannot be matched by position")
    if ours is not theirs:
        note(f"{theirs.name}: rows matched with {ours.name} by position")


def _check_absent_ids(ours: Values, theirs: Values, ids: pl.Series, absent: Ints) -> None:
    """Refuse our ids that they lack. A list of the positives may lack some, but not all."""
    if not len(absent):
        return
    none_match = len(absent) == ours.height
    if theirs.open_rows and not none_match:
        note(f"{theirs.name}: lists nothing for {len(absent):,} of the {ours.height:,} ids")
        return
    fault = _unmatched_ids(ours, ids, absent, theirs.name)
    have_every_row = not (ours.open_rows or theirs.open_rows)
    if none_match and have_every_row and ours.height == theirs.height:
        raise question(fault, BY_POSITION)
    raise ValueError(fault)


def _unmatched_ids(values: Values, ids: pl.Series, rows: Ints, other_file: str) -> str:
    first = int(rows[0])
    return (
        f"{values.place(first)}: {describe_key(ids[first])} is not in {other_file} "
        f"({len(rows):,} of {counted(len(ids), 'id')} unmatched)"
    )


def _refuse_several(first: Values, other: Layout) -> NoReturn:
    table = first.table
    if other.is_wide:
        answers = [flag("--label", column) for column in other.columns]
    elif first.array.dtype == bool and not other.is_long:
        answers = ["--average macro", "--average samples", "--average micro"]
    else:
        answers = pair_answers(table) or ["--id GROUP --id ITEM (for a long table)"]
    doubt = f"{table.name} has one value a row, but {other.table.name} has several"
    raise question(doubt, *answers)


@dataclass(frozen=True)
class _Alignment:
    """Moves the booleans of `theirs` into the rows and the columns of `ours`.

    A label that only ours has is "absent", and one that only theirs has is "new". Where ours is
    open it grows by the new ones, so that positives without a score count as missed.
    """

    ours: Matrix
    theirs: Matrix
    join: _Join

    def align(self) -> tuple[Matrix, Values]:
        """Return our matrix, which may have grown, and their booleans in its shape."""
        ours = self.ours
        ids, row_of = self.join.match_rows(ours, self.theirs)
        labels, column_of = self._match_labels(row_of)
        height = ours.height if ids is None else len(ids)
        shape = (height, len(labels))

        def move(marks: Data) -> Data:
            if marks.ndim == 1:
                return _move_rows(marks, row_of, height)
            their_rows, their_columns = marks.nonzero()
            rows = row_of[their_rows]
            columns = column_of[their_columns]
            kept = (rows >= 0) & (columns >= 0)
            moved = mark_cells(rows[kept], columns[kept], shape)
            return moved if ours.open_labels else moved.toarray()

        aligned = Values(self.theirs.layout, self.theirs.array, void=self.theirs.void).mapped(move)
        if not ours.open_labels:
            return ours, aligned
        return replace(ours, array=padded(ours.array, shape), ids=ids, labels=labels), aligned

    def _match_labels(self, row_of: Ints) -> tuple[Sequence[str], Ints]:
        """Return our labels, perhaps with new ones; and where each of their columns goes, or -1."""
        ours = self.ours
        theirs = self.theirs
        # The items of a long table are ids, in which case matters.
        columns = find_labels(theirs.labels, ours.labels, exact=ours.entries is not None)
        absent = missing_indices(columns, len(ours.labels))
        if len(absent) and not theirs.open_labels:
            raise ValueError(
                f"{theirs.name} has no column for {listing(ours.labels_at(absent))} of "
                f"{ours.name}, only {listing(theirs.labels)}{ours.naming_advice}"
            )
        new, first_rows = self._new_columns(columns, row_of)
        new_labels = theirs.labels_at(new)
        some_match = len(absent) < len(ours.labels)
        if new_labels and some_match and self.join.leaves_out:
            note(f"{theirs.name}: left out {listing(new_labels)}, which {ours.name} lacks")
            new_labels = []
        if self.join.is_truth:
            self._account_for(absent, new_labels)
        if not new_labels:
            return ours.labels, columns

        if not self._has_room_for_labels(some_match):
            where = theirs.place(int(first_rows[0])) if theirs.open_labels else theirs.name
            self._refuse_new_labels(where, new_labels, some_match)
        columns[new] = len(ours.labels) + np.arange(len(new))
        return [*ours.labels, *new_labels], columns

    def _new_columns(self, column_of: Ints, row_of: Ints) -> tuple[Ints, Ints]:
        """Return their columns that ours lacks and, for open labels, the first row with each."""
        if not self.theirs.open_labels:
            return np.flatnonzero(column_of < 0), np.empty(0, int)
        # An open label needs no column unless one of the matched rows has it.
        rows, columns = self.theirs.array.nonzero()
        is_new = (row_of[rows] >= 0) & (column_of[columns] < 0)
        new, firsts = np.unique(columns[is_new], return_index=True)
        return new, rows[is_new][firsts]

    def _has_room_for_labels(self, some_match: bool) -> bool:
        """Return whether ours may grow by the new labels.

        Two files with no label in common most likely name them differently. But ours may have
        selected nothing, and predictions beside their truth may simply all be wrong.
        """
        ours = self.ours
        is_beside_truth = ours.array.dtype == bool and ours.table is self.theirs.table
        return ours.open_labels and (some_match or is_beside_truth or not ours.array.nnz)

    def _refuse_new_labels(self, where: str, new: list[str], some_match: bool) -> NoReturn:
        ours = self.ours
        fault = (
            f"{where}: the label {new[0]!r} is not one of {listing(ours.labels)} in {ours.name} "
            f"({counted(len(new), 'label')} unmatched)"
        )
        column = self.theirs.layout.column
        may_be_models = ours.layout.is_wide and column and self.theirs.table.is_binary(column)
        if not some_match or may_be_models:
            raise ValueError(fault + ours.naming_advice)
        void = [label for label in new if normalise(label) in USUAL_VOID]
        if void and self.join.is_truth:
            raise question(fault, flag("--ignore-index", *void, means="to skip those items"))
        raise self.join.no_room(fault)

    def _account_for(self, absent: Ints, new: list[str]) -> None:
        """Name the labels that only one side has, and ask about any that may be mistakes."""
        ours = self.ours
        if ours.array.dtype == bool:  # The summary of predictions names those labels itself.
            never_true = ours.labels_at(absent) if ours.open_labels else []
            all_labels = [*ours.labels, *new] if ours.entries is None else []
            self._ask_about(new, never_true, all_labels)
            return
        self._ask_about(new, never_true=[], all_labels=[])
        if new:
            note(f"{self.theirs.name}: true but never scored: {listing(new, 12)}")
        if len(absent) and not ours.open_labels:
            note(f"{self.theirs.name}: never true: {listing(ours.labels_at(absent), 12)}")

    def _ask_about(self, new: list[str], never_true: list[str], all_labels: list[str]) -> None:
        """Ask about a label on one side only that may be a placeholder, or a misspelling.

        `all_labels` is given where --classes could list them, to say that each is meant as it is.
        """
        options = self.join.options
        explained = [*options.classes, *options.ignore_class, *options.ignore_index]
        one_sided = without(new + never_true, explained, [options.none_label])
        for label in one_sided:
            if label.casefold() in PLACEHOLDERS:
                self._refuse_placeholder(label, label in new, all_labels)
        if twins := find_twins(one_sided, all_labels):
            doubt = f"{listing(twins)} may be one label, spelled in two ways. If so, mend the file"
            raise question(f"{doubt}. If not", _classes_flag(all_labels))

    def _refuse_placeholder(self, label: str, is_new: bool, all_labels: list[str]) -> NoReturn:
        side = self.theirs if is_new else self.ours
        answers = [flag("--none-label", label, means="if it stands for no labels")]
        if is_new and side.layout.has_one_label_a_row and not side.layout.is_long:
            answers.append(flag("--ignore-index", label, means="if it marks rows to skip"))
        if all_labels:
            answers.append(_classes_flag(all_labels))
        raise question(f"{side.name} has {label!r} on one side only", *answers)


def _classes_flag(labels: list[str]) -> str:
    return flag("--classes", ",".join(labels), means="if it is a label of its own")
