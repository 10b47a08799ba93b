"""Matching two matrices' rows by id and columns by label, and accounting for what is left over."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Data, Ints
from fbeta._io.assemble.ids import describe_key
from fbeta._io.assemble.values import Matrix
from fbeta._io.feedback import counted, flag, note, question
from fbeta._io.formats.table import Table
from fbeta._io.label_names import find_labels, find_twins, never_found
from fbeta._io.layout.columns import without
from fbeta._io.layout.keys import BY_POSITION
from fbeta._io.matrices import compress, grown, positions
from fbeta._io.names import PLACEHOLDERS, USUAL_VOID, normalise
from fbeta._io.options import ReadOptions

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
