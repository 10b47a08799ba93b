"""Joining a second file to the first: rows by id, and labels by name."""

import re
from dataclasses import replace
from enum import Enum, auto

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_sparse
from fbeta._base.messages import listing, warn
from fbeta._base.types import Data, Ints
from fbeta._files.arrays import name_columns
from fbeta._files.cells import describe_key
from fbeta._files.columns import has_fractions, is_distinct, lookup, without
from fbeta._files.entries import compress, positions
from fbeta._files.feedback import counted, note
from fbeta._files.ids import is_id_name, is_row_number
from fbeta._files.layout import Layout
from fbeta._files.matrix import Matrix
from fbeta._files.names import BOOKKEEPING, LABEL, PLACEHOLDERS, PREDICTION, SCORE, bare, fold
from fbeta._files.table import MatrixTable

_LEAVE_OUT = "; --ignore-unscored leaves such truth out"
_VALUE_NAMES = LABEL.names | PREDICTION.names | SCORE.names | BOOKKEEPING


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


def check_positional(first: Layout, second: Layout) -> None:
    """Allow rows to be matched by position only if one file has nothing else to go by."""

    def is_bare(layout: Layout) -> bool:
        rest = without(layout.table.columns, layout.columns)
        return isinstance(layout.table, MatrixTable) or all(bare(c) in _VALUE_NAMES for c in rest)

    if not (is_bare(first) or is_bare(second)):
        raise ValueError(
            f"{first.table.name} and {second.table.name} have no id in common: name one with "
            "--id, or pass --by-position if their rows are in the same order"
        )


def check_guessed_id(first: Layout, second: Layout) -> None:
    """Warn if the files are matched by something like a row number, and another column objects."""
    if not (first.keys and second.keys):
        return
    key = first.keys[0]
    if not is_row_number(first.table, key) and (is_id_name(key) or len(first.keys) == 2):
        return
    for column in without(first.table.columns, [key], first.columns):
        theirs = lookup(second.table, column)
        if theirs is None or theirs == second.keys[0] or bare(column) in _VALUE_NAMES:
            continue
        if has_fractions(first.table, column) or first.table.head[column].dtype.is_nested():
            continue
        if not is_distinct(first.table, column):
            continue
        ours, others = _first_rows(first, column), _first_rows(second, theirs)
        # The same values under other ids: one file was reordered and numbered afresh.
        if any(others.get(value, row) != row for value, row in ours.items()):
            warn(
                f"{first.table.name} and {second.table.name} are matched by {key!r}, but "
                f"{column!r} would pair their rows differently; name the id with --id"
            )
            return


def _first_rows(layout: Layout, column: str) -> dict[str, str]:
    """The id that goes with each of the first values of a column."""
    head = layout.table.head
    return dict(zip(map(str, head[column]), map(str, head[layout.keys[0]]), strict=True))


def align(reference: Matrix, other: Matrix, extra: Extra) -> tuple[Matrix, Data]:
    """The marks of `other` in the rows and columns of `reference`.

    An open `reference` grows at its ends, so that marks without a score count as missed.
    """
    from scipy import sparse

    ids, rows = match_rows(reference, other, extra)
    marks = sparse.coo_array(other.values)
    kept = marks.data & (rows[marks.row] >= 0)
    at, label_at = marks.row[kept], marks.col[kept]
    labels, columns = _match_labels(reference, other, at, label_at, extra)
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
    by_row = replace(marks, ids=None, open_rows=False)
    values = align(Matrix(marks.table, blank, labels), by_row, Extra.PREDICTIONS)[1]
    return replace(marks, values=values, labels=labels, open_labels=False)


def grown(matrix: Data, shape: tuple[int, int]) -> Data:
    """A matrix with empty rows and columns added."""
    if matrix.shape != shape:
        matrix = matrix.copy()
        matrix.resize(shape)
    return matrix


def match_rows(reference: Matrix, other: Matrix, extra: Extra) -> tuple[pl.Series | None, Ints]:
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
            note(f"{names[1]}: rows matched with {names[0]} by position")
        return ids, np.arange(height)
    rows = positions(other.ids, ids)
    absent = np.flatnonzero(np.bincount(rows[rows >= 0], minlength=height) == 0)
    if len(absent) == height or (len(absent) and not other.open_rows):
        remedy = ""
        if len(absent) == height == len(rows) and not (reference.open_rows or other.open_rows):
            remedy = "; if the rows are in the same order, pass --by-position"
        raise ValueError(_unmatched(reference, ids, absent, names[1]) + remedy)
    if len(absent):
        note(f"{names[1]}: lists nothing for {len(absent):,} of the {height:,} ids")
    new = np.flatnonzero(rows < 0)
    if len(new) and extra is Extra.IGNORED_TRUTH:
        note(f"{names[1]}: left out {counted(len(new), 'id')} that {names[0]} lacks")
    elif len(new) and reference.open_rows:
        note(f"{names[1]}: has {counted(len(new), 'id')} that {names[0]} lacks")
        _warn_of_placeholders(other.ids.gather(new).to_list(), names[1], names[0], extra)
        rows[new] = height + np.arange(len(new))
        ids = pl.concat([ids, other.ids.gather(new)])
    elif len(new):
        raise ValueError(_unmatched(other, other.ids, new, names[0]) + extra.remedy)
    return ids, rows


def _warn_of_placeholders(unmatched: list[str], name: str, lacking: str, extra: Extra) -> None:
    """A word such as "None", which only one side has, most likely stands for an empty list."""
    found = [text for text in unmatched if text.casefold() in PLACEHOLDERS]
    if not found:
        return
    finding = f"counts as wrongly selected, since {lacking} never has it as true"
    if extra is Extra.TRUTH:
        finding = f"is never scored or selected in {lacking}, so it counts as missed"
    warn(
        f"{name}: {listing(found)} {finding}. If it stands for nothing, delete it from the file "
        f"and leave its list empty{extra.remedy}"
    )


def _unmatched(matrix: Matrix, ids: pl.Series, rows: Ints, lacking: str) -> str:
    first = int(rows[0])
    return (
        f"{matrix.place(first)}: {describe_key([ids[first]])} is not in {lacking} "
        f"({len(rows):,} of {counted(len(ids), 'id')} unmatched)"
    )


def find_labels(wanted: list[str], among: list[str], *, exact: bool = False) -> Ints:
    """The index of each label: by its name, or else by the only one that is written alike."""
    found = positions(pl.Series(wanted, dtype=pl.String), among)
    if not exact and (found < 0).any():
        alike: dict[str, int] = {}
        for at, label in enumerate(map(_loosely, among)):
            alike[label] = -1 if label in alike else at
        for at in np.flatnonzero(found < 0).tolist():
            found[at] = alike.get(_loosely(wanted[at]), -1)
    return found


def _loosely(label: str) -> str:
    words = re.sub(r"(?<=\w)[\s_-]+(?=\w)", " ", fold(label))
    return re.sub(r"^label (?=\d+$)", "", words)  # Transformers calls the class 2 "LABEL_2".


def _match_labels(
    reference: Matrix, other: Matrix, rows: Ints, used: Ints, extra: Extra
) -> tuple[list[str], Ints]:
    """The reference's labels, perhaps with more; and where each label of `other` goes, or -1."""
    labels, name = reference.labels, reference.table.name
    # The items of a long table are ids, in which case matters.
    columns = find_labels(other.labels, labels, exact=reference.entries is not None)
    absent = np.setdiff1d(np.arange(len(labels)), columns)
    if len(absent) and not other.open_labels:
        raise ValueError(
            f"{other.table.name} has no column for {listing(labels[at] for at in absent)} of "
            f"{name}, only {listing(other.labels)}{how_to_name(reference)}"
        )
    if reference.open_labels and reference.values.dtype == bool and extra is not Extra.PREDICTIONS:
        never_true = [labels[at] for at in absent]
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
        return labels + unknown, columns
    where = other.place(int(rows[used == new[0]][0])) if other.open_labels else other.table.name
    remedy = extra.remedy if some_match else how_to_name(reference)
    raise ValueError(
        f"{where}: the label {unknown[0]!r} is not one of {listing(labels)} in {name} "
        f"({counted(len(unknown), 'label')} unmatched){remedy}"
    )


def how_to_name(matrix: Matrix) -> str:
    """The end of an error about labels that the other file does not know."""
    if matrix.is_numbered:
        return "; --classes names the labels, in their order"
    if matrix.from_columns:
        return (
            "; choose the column with --score, or one for each label by repeating it or with a "
            "star for the label, as in --score '*_prob'"
        )
    return ""
