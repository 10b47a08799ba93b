"""Putting truth, or a second set of predictions, beside the first file's values."""

from dataclasses import replace
from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._base.messages import warn
from fbeta._base.types import Data
from fbeta._files.assemble.binary import read_binary
from fbeta._files.assemble.indicators import indicator_matrix
from fbeta._files.assemble.keys import row_ids
from fbeta._files.assemble.matching import Extra, align, match_rows
from fbeta._files.assemble.matrix import Matrix, Values, Vector, pivot
from fbeta._files.assemble.none_label import with_none, without_none
from fbeta._files.feedback import counted, note
from fbeta._files.formats.table import Table
from fbeta._files.layout.join_checks import check_guessed_id, check_positional
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import compress, stored_entries
from fbeta._files.options import ReadOptions
from fbeta._input.labels import Labels


class Joined(NamedTuple):
    """For each of the `first` values, which may have grown, whether the second file has it true."""

    first: Values
    indicators: Data
    missed: int = 0  # Positives that have no place among the values.
    labels: Labels | None = None


def join(first: Values, other: Layout, options: ReadOptions, extra: Extra) -> Joined:
    """The labels in `other`, in the shape and order of the first values."""
    layout = first.layout
    if other.table is layout.table:
        return _join_lines(first, other, options, extra)
    if options.by_position:
        _check_same_length(layout.table, other)
        return _join_by_position(first, other, options, extra)
    if not (layout.keys and other.keys):
        check_positional(layout, other)
    check_guessed_id(layout, other)
    if isinstance(first, Matrix):
        return _join_matrix(first, other, options, extra)
    if layout.is_long and other.keys:
        return _join_pairs(first, other, options, extra)
    return _join_ids(first, other, options, extra)


def _join_lines(first: Values, other: Layout, options: ReadOptions, extra: Extra) -> Joined:
    """The labels are on the same lines as the values."""
    if isinstance(first, Matrix):
        return _join_matrix(first, other, options, extra)
    if other.is_matrix:
        _refuse_several(first, other)
    indicators, labels = read_binary(other, options.pos_label)
    return Joined(first, indicators, labels=labels)


def _join_ids(first: Vector, other: Layout, options: ReadOptions, extra: Extra) -> Joined:
    """One label for each id, or a list of the positive ids."""
    if other.is_matrix or other.is_long:
        _refuse_several(first, other)
    layout = first.layout
    lists_positives = other.column is None
    if lists_positives:
        if not layout.keys:
            raise ValueError(f"{other.table.name} lists ids, but {layout.table.name} has none")
        values = np.full(other.table.height, not other.marks_void)
        labels = Labels(0, 1)
    else:
        values, labels = read_binary(other, options.pos_label)
    ours = Matrix(layout, first.values, [], row_ids(layout), open_rows=lists_positives)
    theirs = Matrix(other, values, [], row_ids(other), open_rows=lists_positives)
    _, rows = match_rows(ours, theirs, extra)
    height = len(first.values)
    scored = (rows >= 0) & (rows < height)
    indicators = np.zeros(height, bool)
    indicators[rows[scored]] = values[scored]
    return Joined(first, indicators, missed=int((rows >= height).sum()), labels=labels)


def _join_by_position(first: Values, other: Layout, options: ReadOptions, extra: Extra) -> Joined:
    """Each line of one file with the same line of the other, whatever their ids."""
    if isinstance(first, Matrix) and first.entries is None:
        return _join_matrix(replace(first, ids=None), replace(other, keys=()), options, extra)
    if other.is_matrix:
        _refuse_several(first, other)
    note(f"{other.table.name}: rows matched with {first.layout.table.name} by position")
    is_true, labels = read_binary(other, options.pos_label)
    if isinstance(first, Vector) or first.entries is None:
        return Joined(first, is_true, labels=labels)
    rows, columns = first.entries
    indicators = compress(is_true[is_true], rows[is_true], columns[is_true], first.values.shape)
    return Joined(first, indicators)


def _join_matrix(first: Matrix, other: Layout, options: ReadOptions, extra: Extra) -> Joined:
    joined = other.table is not first.table
    if joined and first.ids is None and other.keys:
        first = replace(first, ids=row_ids(first.layout))
    theirs = indicator_matrix(
        other, options.pos_label, first.labels, classes=options.classes, joined=joined
    )
    if (none := options.none_label) is not None:
        if extra is not Extra.PREDICTIONS:
            theirs = without_none(theirs, none)
        if none in first.labels:
            theirs = with_none(theirs, none)
    is_long = first.entries is not None
    if is_long and theirs.values.sum(axis=1).max() <= 1:
        theirs = replace(theirs, open_rows=theirs.ids is not None)  # Pairs, one a group.
    first, indicators = align(first, theirs, extra)
    if is_long and extra is Extra.IGNORED_TRUTH:
        indicators = indicators.multiply(stored_entries(first.values)).tocsr()
    return Joined(first, indicators)


def _join_pairs(first: Vector, other: Layout, options: ReadOptions, extra: Extra) -> Joined:
    """One label for each line of a long table."""
    layout = first.layout
    long = pivot(layout, layout.keys, first.values)
    positives = _join_matrix(long, other, options, extra).indicators
    indicators = np.asarray(positives[long.entries]).reshape(-1)
    if other.column and other.is_long and other.table.height < len(indicators):
        unlabelled = counted(len(indicators) - other.table.height, "pair")
        warn(f"{other.table.name} has no label for at least {unlabelled}, taken as negative")
    if positives.sum() and not indicators.any():
        raise ValueError(
            f"no pair of {other.table.name} is in {layout.table.name}: do their ids agree?"
        )
    return Joined(first, indicators, missed=int(positives.sum() - indicators.sum()))


def _check_same_length(ours: Table, other: Layout) -> None:
    theirs = other.table
    if not (other.columns or other.is_matrix):
        raise ValueError(f"{theirs.name} lists positives by id, so leave out --by-position")
    if ours.height != theirs.height:
        raise ValueError(
            f"--by-position needs files of the same length, but {ours.name} has "
            f"{counted(ours.height, 'row')} and {theirs.name} has {theirs.height:,}"
        )


def _refuse_several(first: Values, other: Layout) -> NoReturn:
    name = first.layout.table.name
    if other.family:
        remedy = "choose one column with --label"
    elif first.values.dtype == bool and not other.is_long:
        remedy = "say what a set is with --average"
    else:
        remedy = f"if {name} is a long table, name its group and item with --id, twice"
    raise ValueError(f"{name} has one value a row, but {other.table.name} has several: {remedy}")
