"""Putting truth, or other predictions, beside the first file's values, whatever their layouts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._core.types import Data
from fbeta._data.labels import Labels
from fbeta._io.assemble.alignment import Alignment, match_by_position
from fbeta._io.assemble.binary import read_binary
from fbeta._io.assemble.ids import row_ids
from fbeta._io.assemble.labels import indicator_matrix
from fbeta._io.assemble.none_label import with_none, without_none
from fbeta._io.assemble.values import Matrix, Values, Vector, pivot
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.arrays import Arrays
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.keys import pair_answers
from fbeta._io.matrices import compress, stored_entries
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
