"""Joining a second file to the first: rows by id, and labels by name."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from enum import Enum, auto

import numpy as np
import polars as pl

from fbeta._base.messages import listing, warn
from fbeta._base.types import Data, Ints
from fbeta._files.assemble.keys import describe_key
from fbeta._files.assemble.label_names import find_labels, how_to_name, never_found
from fbeta._files.assemble.matrix import Matrix
from fbeta._files.feedback import counted, note
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import compress, grown, positions
from fbeta._files.names import PLACEHOLDERS

_LEAVE_OUT = "; --ignore-unscored leaves such truth out"


class Extra(Enum):
    """What the ids and labels are that only the second file has."""

    TRUTH = auto()
    IGNORED_TRUTH = auto()
    PREDICTIONS = auto()  # No flag leaves these out.

    @classmethod
    def of_truth(cls, ignore_unscored: bool) -> "Extra":
        """As --ignore-unscored says."""
        return cls.IGNORED_TRUTH if ignore_unscored else cls.TRUTH

    @property
    def remedy(self) -> str:
        """The end of an error about them."""
        return _LEAVE_OUT if self is Extra.TRUTH else ""


def align(reference: Matrix, other: Matrix, extra: Extra) -> tuple[Matrix, Data]:
    """The reference, and the booleans of `other` in its rows and columns.

    An open `reference` grows at its ends, so that positives without a score count as missed.
    """
    from scipy import sparse

    ids, row_of = match_rows(reference, other, extra)
    cells = sparse.coo_array(other.values)
    is_positive = cells.data & (row_of[cells.row] >= 0)
    rows = cells.row[is_positive]
    columns = cells.col[is_positive]
    labels, column_of = _match_labels(reference, other, rows, columns, extra)
    kept = column_of[columns] >= 0
    height = reference.values.shape[0] if ids is None else len(ids)
    shape = (height, len(labels))
    positives = np.ones(kept.sum(), bool)
    aligned = compress(positives, row_of[rows[kept]], column_of[columns[kept]], shape)
    if not reference.open_labels:
        return reference, aligned.toarray()
    values = grown(reference.values, shape)
    return replace(reference, values=values, ids=ids, labels=labels), aligned


def in_columns(indicators: Matrix, labels: Sequence[str], extra: Extra) -> Matrix:
    """The booleans in exactly these columns, whether or not each label occurs."""
    blank = np.broadcast_to(False, (indicators.values.shape[0], len(labels)))
    reference = Matrix(Layout(indicators.table), blank, labels)
    by_position = replace(indicators, ids=None, open_rows=False)
    _, values = align(reference, by_position, extra)
    return replace(indicators, values=values, labels=labels, open_labels=False)


def match_rows(reference: Matrix, other: Matrix, extra: Extra) -> tuple[pl.Series | None, Ints]:
    """The reference's ids, perhaps with more; and where each row of `other` goes, or -1."""
    height = reference.values.shape[0]
    ours = reference.table.name
    theirs = other.table.name
    ids = reference.ids
    if ids is None and other.open_rows:
        ids = pl.int_range(height, eager=True).cast(pl.String)
    if ids is None or other.ids is None:
        if height != other.values.shape[0]:
            raise ValueError(
                f"{ours} has {counted(height, 'row')} and {theirs} has "
                f"{other.values.shape[0]:,}, and there is no id to match them by"
            )
        if reference.table is not other.table:
            note(f"{theirs}: rows matched with {ours} by position")
        return ids, np.arange(height)
    rows = positions(other.ids, ids)
    absent = never_found(rows, height)
    if len(absent) == height or (len(absent) and not other.open_rows):
        remedy = ""
        if len(absent) == height == len(rows) and not (reference.open_rows or other.open_rows):
            remedy = "; if the rows are in the same order, pass --by-position"
        raise ValueError(_unmatched(reference, ids, absent, theirs) + remedy)
    if len(absent):
        note(f"{theirs}: lists nothing for {len(absent):,} of the {height:,} ids")
    new = np.flatnonzero(rows < 0)
    if len(new) and extra is Extra.IGNORED_TRUTH:
        note(f"{theirs}: left out {counted(len(new), 'id')} that {ours} lacks")
    elif len(new) and reference.open_rows:
        note(f"{theirs}: has {counted(len(new), 'id')} that {ours} lacks")
        _warn_of_placeholders(other.ids.gather(new).to_list(), theirs, ours, extra)
        rows[new] = height + np.arange(len(new))
        ids = pl.concat([ids, other.ids.gather(new)])
    elif len(new):
        raise ValueError(_unmatched(other, other.ids, new, ours) + extra.remedy)
    return ids, rows


def _warn_of_placeholders(unmatched: Iterable[str], name: str, lacking: str, extra: Extra) -> None:
    """A word such as "None", which only one side has, most likely stands for an empty list."""
    found = [text for text in unmatched if text.casefold() in PLACEHOLDERS]
    if not found:
        return
    finding = f"counts as wrongly selected, since {lacking} never has it as true"
    if extra is Extra.TRUTH:
        finding = f"is never scored or selected in {lacking}, so it counts as missed"
    warn(
        f"{name}: {listing(found)} {finding}. If it stands for nothing, delete it from the file "
        f"and leave its list empty, or pass --none-label{extra.remedy}"
    )


def _unmatched(matrix: Matrix, ids: pl.Series, rows: Ints, lacking: str) -> str:
    first = int(rows[0])
    return (
        f"{matrix.place(first)}: {describe_key([ids[first]])} is not in {lacking} "
        f"({len(rows):,} of {counted(len(ids), 'id')} unmatched)"
    )


def _match_labels(
    reference: Matrix, other: Matrix, rows: Ints, used: Ints, extra: Extra
) -> tuple[Sequence[str], Ints]:
    """The reference's labels, perhaps with more; and where each label of `other` goes, or -1."""
    labels = reference.labels
    name = reference.table.name
    # The items of a long table are ids, in which case matters.
    columns = find_labels(other.labels, labels, exact=reference.entries is not None)
    absent = never_found(columns, len(labels))
    if len(absent) and not other.open_labels:
        raise ValueError(
            f"{other.table.name} has no column for {listing(labels[at] for at in absent)} of "
            f"{name}, only {listing(other.labels)}{how_to_name(reference)}"
        )
    if reference.open_labels and reference.values.dtype == bool and extra is not Extra.PREDICTIONS:
        never_true = (labels[at] for at in absent)
        _warn_of_placeholders(never_true, name, other.table.name, Extra.PREDICTIONS)
    listed = np.unique(used) if other.open_labels else np.arange(len(columns))
    new = listed[columns[listed] < 0]
    unknown = [other.labels[at] for at in new]
    if not unknown:
        return labels, columns
    some_match = len(absent) < len(labels)
    if some_match and extra is Extra.IGNORED_TRUTH:
        note(f"{other.table.name}: left out {listing(unknown)}, which {name} lacks")
        return labels, columns
    if reference.open_labels and (some_match or not reference.values.nnz):
        _warn_of_placeholders(unknown, other.table.name, name, extra)
        columns[new] = len(labels) + np.arange(len(new))
        return [*labels, *unknown], columns
    where = other.place(int(rows[used == new[0]][0])) if other.open_labels else other.table.name
    remedy = extra.remedy if some_match else how_to_name(reference)
    raise ValueError(
        f"{where}: the label {unknown[0]!r} is not one of {listing(labels)} in {name} "
        f"({counted(len(unknown), 'label')} unmatched){remedy}"
    )
