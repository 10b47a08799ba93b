"""Putting truth, or other predictions, beside the first file's values: by id, and by label."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Data, Ints
from fbeta._files.assemble.conventions import with_none, without_none
from fbeta._files.assemble.dataset import Matrix, Values, Vector, describe_key, pivot, row_ids
from fbeta._files.assemble.labels import indicator_matrix, read_binary
from fbeta._files.feedback import counted, flag, note, question
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.table import Table
from fbeta._files.label_names import find_labels, find_twins, never_found
from fbeta._files.layout.columns import Layout, without
from fbeta._files.layout.keys import BY_POSITION, pair_answers
from fbeta._files.matrices import compress, grown, positions, stored_entries
from fbeta._files.names import PLACEHOLDERS, USUAL_VOID, normalise
from fbeta._files.options import ReadOptions
from fbeta._input.labels import Labels

_LEAVE_OUT = "--ignore-unscored (to leave such truth out)"


class Joined(NamedTuple):
    """For each of the `first` values, which may have grown, whether the second file has it true."""

    first: Values
    indicators: Data
    missed: int = 0  # Positives that have no place among the values.
    labels: Labels | None = None


def in_columns(indicators: Matrix, labels: Sequence[str], options: ReadOptions) -> Matrix:
    """Hard predictions in exactly these columns, whether or not each label occurs."""
    blank = np.broadcast_to(False, (indicators.values.shape[0], len(labels)))
    reference = Matrix(Layout(indicators.table), blank, labels)
    by_position = replace(indicators, ids=None, open_rows=False)
    _, values = Join(options, is_truth=False).align(reference, by_position)
    return replace(indicators, values=values, labels=labels, open_labels=False)


class Join(NamedTuple):
    """The way of a second side's labels into the shape and order of the first values."""

    options: ReadOptions
    is_truth: bool = True  # Only truth can be left out, if the first file has no place for it.

    @property
    def leaves_out(self) -> bool:
        return self.is_truth and self.options.ignore_unscored

    def of(self, first: Values, other: Layout) -> Joined:
        layout = first.layout
        if isinstance(other.table, Arrays):  # The library matches arrays, and reads their labels.
            return Joined(first, other.table.values)
        by_position = self.options.by_position and other.table is not layout.table
        if by_position and not (other.columns or other.is_matrix):
            raise ValueError(f"{other.table.name} lists only ids, so leave out --by-position")
        if by_position and isinstance(first, Matrix) and first.entries is None:
            return self.matrix(replace(first, ids=None), replace(other, keys=()))
        if isinstance(first, Matrix) and not by_position:
            return self.matrix(first, other)
        if by_position:
            _match_by_position(layout.table, layout.table.height, other.table, other.table.height)
        if isinstance(first, Matrix) or by_position or other.table is layout.table:
            return self.lines(first, other)
        return self.pairs(first, other) if layout.is_long and other.keys else self.ids(first, other)

    def lines(self, first: Values, other: Layout) -> Joined:
        """One label for each line, in the same order."""
        if other.is_matrix:
            _refuse_several(first, other)
        is_true, labels = read_binary(other, self.options.pos_label)
        if isinstance(first, Vector) or first.entries is None:
            return Joined(first, is_true, labels=labels)
        rows, columns = (each[is_true] for each in first.entries)
        return Joined(first, compress(is_true[is_true], rows, columns, first.values.shape))

    def ids(self, first: Vector, other: Layout) -> Joined:
        """One label for each id, or a list of the positive ids."""
        if other.is_matrix or other.is_long:
            _refuse_several(first, other)
        layout = first.layout
        lists_positives = other.column is None
        if lists_positives and not layout.keys:
            raise ValueError(f"{other.table.name} lists ids, but {layout.table.name} has none")
        values, labels = np.full(other.table.height, not other.marks_void), Labels(0, 1)
        if not lists_positives:
            values, labels = read_binary(other, self.options.pos_label)
        has_ids = bool(layout.keys and other.keys)
        our_ids, their_ids = (row_ids(each) if has_ids else None for each in (layout, other))
        ours = Matrix(layout, first.values, [], our_ids, open_rows=lists_positives)
        theirs = Matrix(other, values, [], their_ids, open_rows=lists_positives)
        _, rows = self.match_rows(ours, theirs)
        height = len(first.values)
        scored = (rows >= 0) & (rows < height)
        indicators = np.zeros(height, bool)
        indicators[rows[scored]] = values[scored]
        return Joined(first, indicators, missed=int((rows >= height).sum()), labels=labels)

    def pairs(self, first: Vector, other: Layout) -> Joined:
        """One label for each line of a long table."""
        layout = first.layout
        name = other.table.name
        long = pivot(layout, layout.keys, first.values)
        positives = self.matrix(long, other).indicators
        indicators = np.asarray(positives[long.entries]).reshape(-1)
        if other.column and other.is_long and other.table.height < len(indicators):
            unlabelled = counted(len(indicators) - other.table.height, "pair")
            note(f"{name}: has no label for at least {unlabelled}, taken as negative")
        if positives.sum() and not indicators.any():
            raise ValueError(f"no pair of {name} is in {layout.table.name}: do their ids agree?")
        return Joined(first, indicators, missed=int(positives.sum() - indicators.sum()))

    def matrix(self, first: Matrix, other: Layout) -> Joined:
        """Each row's labels."""
        options = self.options
        joined = other.table is not first.table
        if joined and first.ids is None and other.keys:
            first = replace(first, ids=row_ids(first.layout))
        theirs = indicator_matrix(other, options, first.labels, joined=joined)
        if (none := options.none_label) is not None:
            theirs = without_none(theirs, none) if self.is_truth else theirs
            theirs = with_none(theirs, none) if none in first.labels else theirs
        is_long = first.entries is not None
        if is_long and theirs.values.sum(axis=1).max() <= 1:
            theirs = replace(theirs, open_rows=theirs.ids is not None)  # Pairs, one a group.
        first, indicators = self.align(first, theirs)
        if is_long and self.leaves_out:
            indicators = indicators.multiply(stored_entries(first.values)).tocsr()
        return Joined(first, indicators)

    def align(self, reference: Matrix, other: Matrix) -> tuple[Matrix, Data]:
        """The reference, and the booleans of `other` in its rows and columns.

        An open `reference` grows at its ends, so that positives without a score count as missed.
        """
        from scipy import sparse

        ids, row_of = self.match_rows(reference, other)
        cells = sparse.coo_array(other.values)
        is_positive = cells.data & (row_of[cells.row] >= 0)
        rows, columns = cells.row[is_positive], cells.col[is_positive]
        labels, column_of = self.match_labels(reference, other, rows, columns)
        kept = column_of[columns] >= 0
        shape = (reference.values.shape[0] if ids is None else len(ids), len(labels))
        positives = np.ones(kept.sum(), bool)
        aligned = compress(positives, row_of[rows[kept]], column_of[columns[kept]], shape)
        if not reference.open_labels:
            return reference, aligned.toarray()
        values = grown(reference.values, shape)
        return replace(reference, values=values, ids=ids, labels=labels), aligned

    def match_rows(self, reference: Matrix, other: Matrix) -> tuple[pl.Series | None, Ints]:
        """The reference's ids, perhaps with more; and where each row of `other` goes, or -1."""
        height = reference.values.shape[0]
        ours, theirs = reference.table.name, other.table.name
        ids = reference.ids
        if ids is None and other.open_rows:
            ids = pl.int_range(height, eager=True).cast(pl.String)
        if ids is None or other.ids is None:
            _match_by_position(reference.table, height, other.table, other.values.shape[0])
            return ids, np.arange(height)
        rows = positions(other.ids, ids)
        absent = never_found(rows, height)
        if len(absent) == height or (len(absent) and not other.open_rows):
            fault = _unmatched(reference, ids, absent, theirs)
            if len(absent) == height == len(rows) and not (reference.open_rows or other.open_rows):
                raise question(fault, BY_POSITION)
            raise ValueError(fault)
        if len(absent):
            note(f"{theirs}: lists nothing for {len(absent):,} of the {height:,} ids")
        new = np.flatnonzero(rows < 0)
        if len(new) and self.leaves_out:
            note(f"{theirs}: left out {counted(len(new), 'id')} that {ours} lacks")
        elif len(new) and reference.open_rows:
            note(f"{theirs}: has {counted(len(new), 'id')} that {ours} lacks")
            rows[new] = height + np.arange(len(new))
            ids = pl.concat([ids, other.ids.gather(new)])
        elif len(new):
            fault = _unmatched(other, other.ids, new, ours)
            raise question(fault, _LEAVE_OUT) if self.is_truth else ValueError(fault)
        return ids, rows

    def match_labels(
        self, reference: Matrix, other: Matrix, rows: Ints, used: Ints
    ) -> tuple[Sequence[str], Ints]:
        """The reference's labels, perhaps with more; and where each of `other` goes, or -1."""
        labels = reference.labels
        ours, theirs = reference.table.name, other.table.name
        # The items of a long table are ids, in which case matters.
        columns = find_labels(other.labels, labels, exact=reference.entries is not None)
        absent = never_found(columns, len(labels))
        if len(absent) and not other.open_labels:
            fault = f"{theirs} has no column for {listing(labels[at] for at in absent)} of {ours}"
            raise ValueError(f"{fault}, only {listing(other.labels)}{reference.how_to_name}")
        listed = np.unique(used) if other.open_labels else np.arange(len(columns))
        new = listed[columns[listed] < 0]
        unknown = [other.labels[at] for at in new]
        some_match = len(absent) < len(labels)
        if unknown and some_match and self.leaves_out:
            note(f"{theirs}: left out {listing(unknown)}, which {ours} lacks")
            unknown = []
        if self.is_truth and not other.layout.marks_void:
            self._account_for(reference, other, absent, unknown)
        if not unknown:
            return labels, columns
        is_of_classes = reference.values.dtype == bool and reference.table is other.table
        if reference.open_labels and (some_match or is_of_classes or not reference.values.nnz):
            columns[new] = len(labels) + np.arange(len(new))
            return [*labels, *unknown], columns
        where = other.place(int(rows[used == new[0]][0])) if other.open_labels else theirs
        fault = f"{where}: the label {unknown[0]!r} is not one of {listing(labels)} in {ours}"
        fault += f" ({counted(len(unknown), 'label')} unmatched)"
        is_binary = other.layout.column and other.table.is_binary(other.layout.column)
        if not some_match or (is_binary and reference.layout.is_wide):
            raise ValueError(fault + reference.how_to_name)
        if not self.is_truth:
            raise ValueError(fault)
        if void := [label for label in unknown if normalise(label) in USUAL_VOID]:
            raise question(fault, flag("--ignore-index", *void, means="to skip those items"))
        raise question(fault, _LEAVE_OUT)

    def _account_for(self, ours: Matrix, truth: Matrix, absent: Ints, unknown: list[str]) -> None:
        """Name the labels that only one side has, and ask about any that may be no labels."""
        options = self.options
        are_predictions = ours.values.dtype == bool
        never_true = absent if are_predictions or not ours.open_labels else absent[:0]
        only_ours = [ours.labels[at] for at in never_true.tolist()]
        one_sided = [*unknown, *(only_ours if ours.open_labels else ())]
        one_sided = without(one_sided, [options.none_label], options.classes, options.ignore_class)
        all_labels = [*ours.labels, *unknown] if are_predictions and ours.entries is None else []
        as_it_is = [flag("--classes", ",".join(all_labels), means="if it is a label of its own")]
        for word in (word for word in one_sided if word.casefold() in PLACEHOLDERS):
            answers = [flag("--none-label", word, means="if it stands for no labels")]
            if word in unknown and truth.layout.has_one_label_a_row and not truth.layout.is_long:
                answers.append(flag("--ignore-index", word, means="if it marks rows to skip"))
            side = truth if word in unknown else ours
            doubt = f"{side.table.name} has {word!r} on one side only"
            raise question(doubt, *answers, *(as_it_is if all_labels else ()))
        if twins := find_twins(one_sided, all_labels):
            doubt = f"{listing(twins)} may be one label, spelled in two ways. If so, mend the file"
            raise question(f"{doubt}. If not", *as_it_is)
        if unknown and not are_predictions:  # The summary of predictions names them itself.
            note(f"{truth.table.name}: true but never scored: {listing(unknown, 12)}")
        if only_ours and not are_predictions:
            note(f"{truth.table.name}: never true: {listing(only_ours, 12)}")


def _unmatched(matrix: Matrix, ids: pl.Series, rows: Ints, lacking: str) -> str:
    first = f"{matrix.place(int(rows[0]))}: {describe_key([ids[int(rows[0])]])}"
    return f"{first} is not in {lacking} ({len(rows):,} of {counted(len(ids), 'id')} unmatched)"


def _match_by_position(ours: Table, height: int, theirs: Table, their_height: int) -> None:
    if height != their_height:
        sizes = f"{ours.name} has {counted(height, 'row')} and {theirs.name} has {their_height:,}"
        raise ValueError(f"{sizes}, so they cannot be matched by position")
    if ours is not theirs:
        note(f"{theirs.name}: rows matched with {ours.name} by position")


def _refuse_several(first: Values, other: Layout) -> NoReturn:
    table = first.layout.table
    if other.is_wide:
        answers = [flag("--label", column) for column in other.columns]
    elif first.values.dtype == bool and not other.is_long:
        answers = [flag("--average", each) for each in ("macro", "samples", "micro")]
    else:
        answers = pair_answers(table) or ["--id GROUP --id ITEM (for a long table)"]
    doubt = f"{table.name} has one value a row, but {other.table.name} has several"
    raise question(doubt, *answers)
