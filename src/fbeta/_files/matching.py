"""Joining a second file to the first: rows by id, and labels by name."""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from fbeta._core.arrays import is_sparse
from fbeta._core.messages import listing
from fbeta._core.types import Data, Ints
from fbeta._files.arrays import name_columns
from fbeta._files.cells import describe_key
from fbeta._files.entries import compress, positions
from fbeta._files.feedback import counted, note
from fbeta._files.layout import Layout
from fbeta._files.matrix import Matrix
from fbeta._files.names import BOOKKEEPING, LABEL, PREDICTION, SCORE, bare, fold
from fbeta._files.table import MatrixTable

_LEAVE_OUT = "; --ignore-unscored leaves such truth out"


def check_positional(first: Layout, second: Layout) -> None:
    """Allow rows to be matched by position only if one file has nothing else to go by."""
    values = LABEL.names | PREDICTION.names | SCORE.names | BOOKKEEPING

    def is_bare(layout: Layout) -> bool:
        rest = (c for c in layout.table.columns if c not in layout.columns)
        return isinstance(layout.table, MatrixTable) or all(bare(c) in values for c in rest)

    if not (is_bare(first) or is_bare(second)):
        raise ValueError(
            f"{first.table.name} and {second.table.name} have no id in common: name it with --id"
        )


def align(
    reference: Matrix, other: Matrix, *, ignore_unscored: bool = False
) -> tuple[Matrix, Data]:
    """The marks of `other` in the rows and columns of `reference`.

    An open `reference` grows at its ends, so that marks without a score count as missed.
    """
    from scipy import sparse

    ids, rows = match_rows(reference, other, ignore_unscored=ignore_unscored)
    marks = sparse.coo_array(other.values)
    kept = marks.data & (rows[marks.row] >= 0)
    at, label_at = marks.row[kept], marks.col[kept]
    labels, columns = _match_labels(reference, other, at, label_at, ignore_unscored)
    kept = columns[label_at] >= 0
    shape = (reference.values.shape[0] if ids is None else len(ids), len(labels))
    aligned = compress(np.ones(kept.sum(), bool), rows[at[kept]], columns[label_at[kept]], shape)
    if not is_sparse(reference.values):
        return reference, aligned.toarray()
    return replace(
        reference, values=grown(reference.values, shape), ids=ids, labels=labels
    ), aligned


def with_labels(marks: Matrix, classes: list[str]) -> Matrix:
    """The marks in exactly these columns, whether or not each occurs."""
    labels = name_columns(marks.table.name, len(classes), classes)
    blank = np.broadcast_to(False, (marks.values.shape[0], len(labels)))
    values = align(Matrix(marks.table, blank, labels), replace(marks, ids=None, open_rows=False))[1]
    return replace(marks, values=values, labels=labels, open_labels=False)


def grown(matrix: Data, shape: tuple[int, int]) -> Data:
    """A matrix with empty rows and columns added."""
    if matrix.shape != shape:
        matrix = matrix.copy()
        matrix.resize(shape)
    return matrix


def match_rows(
    reference: Matrix, other: Matrix, *, ignore_unscored: bool
) -> tuple[pl.Series | None, Ints]:
    """The reference's ids, perhaps with more; and where each row of `other` goes, or -1."""
    height, names = reference.values.shape[0], (reference.table.name, other.table.name)
    ids = reference.ids
    if ids is None and other.open_rows:
        ids = pl.int_range(height, eager=True).cast(pl.String)
    if ids is None or other.ids is None:
        if height != other.values.shape[0]:
            raise ValueError(
                f"{names[0]} has {counted(height, 'row')} and {names[1]} has "
                f"{other.values.shape[0]:,}, and there is no id to match them by"
            )
        if reference.table is not other.table:
            note(f"{names[1]}: rows matched with {names[0]} by position, for want of ids")
        return ids, np.arange(height)
    rows = positions(other.ids, ids)
    absent = np.flatnonzero(np.bincount(rows[rows >= 0], minlength=height) == 0)
    if len(absent) == height or (len(absent) and not other.open_rows):
        raise ValueError(_unmatched(reference, ids, absent, names[1]))
    if len(absent):
        note(f"{names[1]}: lists nothing for {len(absent):,} of the {height:,} ids")
    extra = np.flatnonzero(rows < 0)
    if len(extra) and ignore_unscored:
        note(f"{names[1]}: left out {counted(len(extra), 'id')} that {names[0]} lacks")
    elif len(extra) and reference.open_rows:
        note(f"{names[1]}: has {counted(len(extra), 'id')} that {names[0]} lacks")
        rows = rows.copy()
        rows[extra] = height + np.arange(len(extra))
        ids = pl.concat([ids, other.ids.gather(extra)])
    elif len(extra):
        raise ValueError(_unmatched(other, other.ids, extra, names[0]) + _LEAVE_OUT)
    return ids, rows


def _unmatched(matrix: Matrix, ids: pl.Series, rows: Ints, lacking: str) -> str:
    first = int(rows[0])
    return (
        f"{matrix.place(first)}: {describe_key([ids[first]])} is not in {lacking} "
        f"({len(rows):,} of {counted(len(ids), 'id')} unmatched)"
    )


def find_labels(wanted: list[str], among: list[str], *, exact: bool = False) -> Ints:
    """The index of each label: by its name, or else by the only one that is written alike."""
    found = positions(pl.Series(wanted, dtype=pl.String), among).copy()
    if not exact and (found < 0).any():
        alike: dict[str, int] = {}
        for at, label in enumerate(map(_loosely, among)):
            alike[label] = -1 if label in alike else at
        for at in np.flatnonzero(found < 0).tolist():
            found[at] = alike.get(_loosely(wanted[at]), -1)
    return found


def _loosely(label: str) -> str:
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", fold(label))


def _match_labels(
    reference: Matrix, other: Matrix, rows: Ints, used: Ints, ignore_unscored: bool
) -> tuple[list[str], Ints]:
    """The reference's labels, perhaps with more; and where each label of `other` goes, or -1."""
    labels, name = reference.labels, reference.table.name
    # The items of a long table are ids, in which case matters.
    columns = find_labels(other.labels, labels, exact=reference.entries is not None)
    absent = np.setdiff1d(np.arange(len(labels)), columns)
    if len(absent) and not other.open_labels:
        raise ValueError(
            f"{other.table.name} has no column for {listing(labels[at] for at in absent)} of "
            f"{name}, only {listing(other.labels)}; --score chooses the columns of scores, and "
            "--classes names those that have no names"
        )
    listed = np.unique(used) if other.open_labels else np.arange(len(columns))
    extra = listed[columns[listed] < 0]
    unknown = [other.labels[at] for at in extra]
    if not unknown:
        return labels, columns
    if len(absent) < len(labels) and ignore_unscored:
        note(f"{other.table.name}: left out {listing(unknown)}, which {name} lacks")
        return labels, columns
    if reference.open_labels and (len(absent) < len(labels) or not reference.values.nnz):
        columns[extra] = len(labels) + np.arange(len(extra))
        return labels + unknown, columns
    where = other.place(int(rows[used == extra[0]][0])) if other.open_labels else other.table.name
    raise ValueError(
        f"{where}: the label {unknown[0]!r} is not one of {listing(labels)} in {name} "
        f"({counted(len(unknown), 'label')} unmatched){_LEAVE_OUT}"
    )
