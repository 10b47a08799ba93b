"""Putting truth, or other predictions, beside the first file's values, whatever their layouts.

Matching two matrices' rows by id and columns by label, and accounting for what is left over.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Data, Ints
from fbeta._data.truth import Labels
from fbeta._io.column_names import PLACEHOLDERS, USUAL_VOID, normalise
from fbeta._io.conventions import with_none, without_none
from fbeta._io.dataset import Matrix, Values, Vector, describe_key, pivot, row_ids
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import Table
from fbeta._io.label_names import (
    compress,
    find_labels,
    find_twins,
    grown,
    never_found,
    positions,
    stored_entries,
)
from fbeta._io.label_values import indicator_matrix, read_binary
from fbeta._io.layout.columns import Layout, without
from fbeta._io.layout.key_columns import BY_POSITION, pair_answers
from fbeta._io.options import ReadOptions


class Joined(NamedTuple):
    """For each of the `first` values, which may have grown, whether the second file has it true."""

    first: Values
    indicators: Data
    missed: int = 0  # The number of positives that have no place among the values.
    labels: Labels | None = None


class Join(NamedTuple):
    """Reads truth, or other predictions, into the shape and the order of the first values."""

    options: ReadOptions
    is_truth: bool = True

    def of(self, first: Values, other: Layout) -> Joined:
        if isinstance(other.table, Arrays):  # The library matches arrays, and reads their labels.
            return Joined(first, other.table.values)
        is_same_table = other.table is first.layout.table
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
        """Line with line, whatever the ids."""
        if not (other.columns or other.is_matrix):
            raise ValueError(f"{other.table.name} lists only ids, so leave out --by-position")
        if isinstance(first, Matrix) and first.entries is None:
            return self._by_label(replace(first, ids=None), replace(other, keys=()))
        table = first.layout.table
        match_by_position(table, table.height, other.table, other.table.height)
        return self._by_line(first, other)

    def _by_line(self, first: Values, other: Layout) -> Joined:
        """One label for each line, in the same order."""
        if other.is_matrix:
            _refuse_several(first, other)
        is_true, labels = read_binary(other, self.options.pos_label)
        if first.entries is None:
            return Joined(first, is_true, labels=labels)
        rows, columns = first.entries
        positives = compress(is_true[is_true], rows[is_true], columns[is_true], first.values.shape)
        return Joined(first, positives)

    def _by_id(self, first: Vector, other: Layout) -> Joined:
        """One label for each id, or a list of the positive ids."""
        if other.is_matrix or other.is_long:
            _refuse_several(first, other)
        layout = first.layout
        lists_positives = other.column is None
        if not lists_positives:
            is_true, labels = read_binary(other, self.options.pos_label)
        elif layout.keys:
            is_true = np.full(other.table.height, not other.marks_void)
            labels = Labels(0, 1)
        else:
            raise ValueError(f"{other.table.name} lists ids, but {layout.table.name} has none")

        ours = Matrix(layout, first.values, labels=[], open_rows=lists_positives)
        theirs = Matrix(other, is_true, labels=[], open_rows=lists_positives)
        if layout.keys and other.keys:
            ours = replace(ours, ids=row_ids(layout))
            theirs = replace(theirs, ids=row_ids(other))
        _, rows = Alignment(ours, theirs, self.options, self.is_truth).match_rows()
        is_missed = rows >= ours.height
        is_scored = (rows >= 0) & ~is_missed
        indicators = np.zeros(ours.height, bool)
        indicators[rows[is_scored]] = is_true[is_scored]
        return Joined(first, indicators, int(is_missed.sum()), labels)

    def _by_pair(self, first: Vector, other: Layout) -> Joined:
        """One label for each line of a long table."""
        layout = first.layout
        name = other.table.name
        matrix = pivot(layout, layout.keys, first.values)
        positives = self._by_label(matrix, other).indicators
        indicators = matrix.on_lines(positives)
        labels_each_pair = other.column and other.is_long
        if labels_each_pair and other.table.height < len(indicators):
            unlabelled = counted(len(indicators) - other.table.height, "pair")
            note(f"{name}: has no label for at least {unlabelled}, taken as negative")
        missed = int(positives.sum() - indicators.sum())
        if missed and not indicators.any():
            raise ValueError(f"no pair of {name} is in {layout.table.name}: do their ids agree?")
        return Joined(first, indicators, missed)

    def _by_label(self, first: Matrix, other: Layout) -> Joined:
        """The labels of each row."""
        is_second_file = other.table is not first.table
        if is_second_file and first.ids is None and other.keys:
            first = replace(first, ids=row_ids(first.layout))
        theirs = indicator_matrix(other, self.options, first.labels, joined=is_second_file)
        theirs = self._with_same_none(theirs, first.labels)
        is_long = first.entries is not None
        if is_long and theirs.values.sum(axis=1).max() <= 1:
            # One item for each id is a list of the true pairs, which may leave out a group.
            theirs = replace(theirs, open_rows=theirs.ids is not None)
        alignment = Alignment(first, theirs, self.options, self.is_truth)
        first, indicators = alignment.align()
        if is_long and alignment.leaves_out:
            indicators = indicators.multiply(stored_entries(first.values)).tocsr()
        return Joined(first, indicators)

    def _with_same_none(self, theirs: Matrix, labels: Sequence[str]) -> Matrix:
        """Their labels with a column for --none-label if ours has one. In truth it is empty."""
        none_label = self.options.none_label
        if none_label is None:
            return theirs
        if self.is_truth:
            theirs = without_none(theirs, none_label)
        if none_label in labels:
            theirs = with_none(theirs, none_label)
        return theirs


def in_columns(indicators: Matrix, labels: Sequence[str], options: ReadOptions) -> Matrix:
    """Hard predictions in exactly these columns, whether or not each label occurs."""
    blank = np.broadcast_to(False, (indicators.height, len(labels)))
    reference = Matrix(Layout(indicators.table), blank, labels)
    by_position = replace(indicators, ids=None, open_rows=False)
    _, values = Alignment(reference, by_position, options, is_truth=False).align()
    return replace(indicators, values=values, labels=labels, open_labels=False)


def _refuse_several(first: Values, other: Layout) -> NoReturn:
    table = first.layout.table
    if other.is_wide:
        answers = [flag("--label", column) for column in other.columns]
    elif first.values.dtype == bool and not other.is_long:
        answers = ["--average macro", "--average samples", "--average micro"]
    else:
        answers = pair_answers(table) or ["--id GROUP --id ITEM (for a long table)"]
    doubt = f"{table.name} has one value a row, but {other.table.name} has several"
    raise question(doubt, *answers)


_LEAVE_OUT = "--ignore-unscored (to leave such truth out)"


@dataclass(frozen=True)
class Alignment:
    """Moves the booleans of `theirs` into the rows and the columns of `ours`.

    An id or a label that only ours has is "absent", and one that only theirs has is "new". Where
    ours is open it grows by the new ones, so that positives without a score count as missed.
    """

    ours: Matrix
    theirs: Matrix
    options: ReadOptions
    is_truth: bool

    @property
    def leaves_out(self) -> bool:
        """Whether to drop what is new, which is only ever done to truth."""
        return self.is_truth and self.options.ignore_unscored

    def align(self) -> tuple[Matrix, Data]:
        """Our matrix, which may have grown, and their booleans in its shape."""
        from scipy import sparse

        ids, row_of = self.match_rows()
        cells = sparse.coo_array(self.theirs.values)
        is_positive = cells.data & (row_of[cells.row] >= 0)
        their_rows = cells.row[is_positive]
        their_columns = cells.col[is_positive]
        labels, column_of = self._match_labels(their_rows, their_columns)

        kept = column_of[their_columns] >= 0
        rows = row_of[their_rows[kept]]
        columns = column_of[their_columns[kept]]
        height = self.ours.height if ids is None else len(ids)
        shape = (height, len(labels))
        aligned = compress(np.ones(len(rows), bool), rows, columns, shape)
        if not self.ours.open_labels:
            return self.ours, aligned.toarray()
        values = grown(self.ours.values, shape)
        return replace(self.ours, values=values, ids=ids, labels=labels), aligned

    def match_rows(self) -> tuple[pl.Series | None, Ints]:
        """Our ids, perhaps with the new ones; and where each of their rows goes, or -1."""
        ours = self.ours
        theirs = self.theirs
        ids = ours.ids
        if ids is None and theirs.open_rows:  # They list ids, which can only be our row numbers.
            ids = pl.int_range(ours.height, eager=True).cast(pl.String)
        if ids is None or theirs.ids is None:
            match_by_position(ours.table, ours.height, theirs.table, theirs.height)
            return ids, np.arange(ours.height)

        rows = positions(theirs.ids, ids)
        self._check_absent_ids(ids, never_found(rows, ours.height))
        new = np.flatnonzero(rows < 0)
        if not len(new):
            return ids, rows
        if self.leaves_out:
            note(f"{theirs.name}: left out {counted(len(new), 'id')} that {ours.name} lacks")
            return ids, rows
        if not ours.open_rows:
            raise self._lacking(_unmatched_ids(theirs, theirs.ids, new, ours.name))
        note(f"{theirs.name}: has {counted(len(new), 'id')} that {ours.name} lacks")
        rows[new] = ours.height + np.arange(len(new))
        return pl.concat([ids, theirs.ids.gather(new)]), rows

    def _check_absent_ids(self, ids: pl.Series, absent: Ints) -> None:
        """Refuse ids that they lack. A list of the positives may lack some, but not all."""
        ours = self.ours
        theirs = self.theirs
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

    def _match_labels(self, their_rows: Ints, their_columns: Ints) -> tuple[Sequence[str], Ints]:
        """Our labels, perhaps with the new ones; and where each of their columns goes, or -1.

        The arguments are the places of their positives.
        """
        ours = self.ours
        theirs = self.theirs
        # The items of a long table are ids, in which case matters.
        columns = find_labels(theirs.labels, ours.labels, exact=ours.entries is not None)
        absent = never_found(columns, len(ours.labels))
        self._check_absent_labels(absent)
        # An open label that none of the rows has needs no column.
        used = np.unique(their_columns) if theirs.open_labels else np.arange(len(columns))
        new = used[columns[used] < 0]
        new_labels = theirs.labels_at(new)
        some_match = len(absent) < len(ours.labels)
        if new_labels and some_match and self.leaves_out:
            note(f"{theirs.name}: left out {listing(new_labels)}, which {ours.name} lacks")
            new_labels = []
        if self.is_truth and not theirs.layout.marks_void:
            self._account_for(absent, new_labels)
        if not new_labels:
            return ours.labels, columns

        if not self._has_room_for_labels(some_match):
            where = theirs.name
            if theirs.open_labels:
                first_row = their_rows[their_columns == new[0]][0]
                where = theirs.place(int(first_row))
            self._refuse_new_labels(where, new_labels, some_match)
        columns[new] = len(ours.labels) + np.arange(len(new))
        return [*ours.labels, *new_labels], columns

    def _check_absent_labels(self, absent: Ints) -> None:
        ours = self.ours
        theirs = self.theirs
        if len(absent) and not theirs.open_labels:
            raise ValueError(
                f"{theirs.name} has no column for {listing(ours.labels_at(absent))} of "
                f"{ours.name}, only {listing(theirs.labels)}{ours.how_to_name}"
            )

    def _has_room_for_labels(self, some_match: bool) -> bool:
        """Whether ours may grow by the new labels.

        Two files with no label in common most likely name them differently. But ours may have
        selected nothing, and predictions beside their truth may simply all be wrong.
        """
        ours = self.ours
        is_beside_truth = ours.values.dtype == bool and ours.table is self.theirs.table
        return ours.open_labels and (some_match or is_beside_truth or not ours.values.nnz)

    def _refuse_new_labels(self, where: str, new: list[str], some_match: bool) -> NoReturn:
        ours = self.ours
        fault = (
            f"{where}: the label {new[0]!r} is not one of {listing(ours.labels)} in {ours.name} "
            f"({counted(len(new), 'label')} unmatched)"
        )
        column = self.theirs.layout.column
        may_be_models = ours.layout.is_wide and column and self.theirs.table.is_binary(column)
        if not some_match or may_be_models:
            raise ValueError(fault + ours.how_to_name)
        void = [label for label in new if normalise(label) in USUAL_VOID]
        if void and self.is_truth:
            raise question(fault, flag("--ignore-index", *void, means="to skip those items"))
        raise self._lacking(fault)

    def _lacking(self, fault: str) -> ValueError:
        """The refusal of ids or labels that ours has no room for."""
        return question(fault, _LEAVE_OUT) if self.is_truth else ValueError(fault)

    def _account_for(self, absent: Ints, new: list[str]) -> None:
        """Name the labels that only one side has, and ask about any that may be mistakes."""
        ours = self.ours
        if ours.values.dtype == bool:  # The summary of predictions names those labels itself.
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
        options = self.options
        explained = [options.none_label, *options.classes, *options.ignore_class]
        one_sided = without(new + never_true, explained)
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


def match_by_position(ours: Table, height: int, theirs: Table, their_height: int) -> None:
    """Tell the user that the rows are matched by position, or refuse if their numbers differ."""
    if height != their_height:
        sizes = f"{ours.name} has {counted(height, 'row')} and {theirs.name} has {their_height:,}"
        raise ValueError(f"{sizes}, so they cannot be matched by position")
    if ours is not theirs:
        note(f"{theirs.name}: rows matched with {ours.name} by position")


def _unmatched_ids(matrix: Matrix, ids: pl.Series, rows: Ints, other_file: str) -> str:
    first = int(rows[0])
    return (
        f"{matrix.place(first)}: {describe_key(ids[first])} is not in {other_file} "
        f"({len(rows):,} of {counted(len(ids), 'id')} unmatched)"
    )


def _classes_flag(labels: list[str]) -> str:
    return flag("--classes", ",".join(labels), means="if it is a label of its own")
