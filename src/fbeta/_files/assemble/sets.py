"""From flags and columns to the keywords that say what a set is, and what a row weighs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Array, Ints
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.assemble.keys import read_keys
from fbeta._files.assemble.matrix import Values, Vector
from fbeta._files.formats.cells import numbers
from fbeta._files.formats.table import Table
from fbeta._files.layout.columns import named, without
from fbeta._files.layout.layout import Layout
from fbeta._files.matrices import positions
from fbeta._files.names import meaning
from fbeta._files.options import ReadOptions


class SetKeywords(NamedTuple):
    """`average`, `axis` or `by`. With `by`, `keys` are what its numbers stand for."""

    keywords: dict[str, Any]
    keys: pl.Series | None = None


def flagged_sets(options: ReadOptions) -> dict[str, Any]:
    """The keywords that flags give directly."""
    sets: dict[str, Any] = {}
    if options.average != "binary":
        sets["average"] = options.average
    if options.axis:
        sets["axis"] = options.axis
    return sets


def find_sets(first: Values, options: ReadOptions) -> SetKeywords:
    """What a set of these values is."""
    if not options.by:
        return SetKeywords(flagged_sets(options))
    if flagged_sets(options):
        raise ValueError("--average, --axis and --by each say what a set is: pass only one")
    table = first.layout.table
    if isinstance(first, Vector):
        keys, codes = _numbered(table, named(table, options.by, "--by"))
        return SetKeywords({"by": codes}, keys)
    if first.entries is not None and grouped_pair(first.layout, options):
        # Not "samples": the columns are items, and no labels that a rule should tell apart.
        return SetKeywords({"axis": (1,)})
    raise ValueError(
        f"--by groups rows that have one score each, but {table.name} has "
        f"{listing(first.labels)}: pass --average in place of --by{_or_one_column(first.layout)}"
    )


def grouped_pair(layout: Layout, options: ReadOptions) -> tuple[str, ...]:
    """A long table's keys with that of --by first, if each of its groups is to be a matrix's row.

    A group may be in a file of truth alone, which only a matrix has room for.
    """
    is_joined = options.truth and not options.by_position
    if not (options.by and (is_joined or options.groups_are_rows)):
        return ()
    by = named(layout.table, options.by, "--by")
    if by not in layout.keys:
        return ()
    return (by, *without(layout.keys, [by]))


def require_sets(data: Dataset) -> None:
    """Refuse a matrix, unless the user has said what a set is."""
    if data.values.ndim > 1 and not data.sets:
        has = f"the shape {data.values.shape}"
        other = "; or pass --axis"
        if data.labels:
            has = f"the labels {listing(data.labels)}"
            other = _or_one_column(data.layout)
            if data.values.dtype != bool and _are_yes_and_no(data.labels):
                other += "; for the logits of two classes, pass --logits"
        raise ValueError(
            f"{data.name} has {has}, so say what a set is: --average macro (each label), "
            f"samples (each row) or micro (the whole){other}"
        )


def lists_are_sets(data: Dataset, options: ReadOptions) -> bool:
    """Whether each list that --lists would write is of one set."""
    if data.values.ndim == 2:
        return data.sets.get("average") == "samples" or data.sets.get("axis") in ((1,), (-1,))
    layout = data.layout
    if layout is None or not layout.is_long or not options.by:
        return False
    return named(layout.table, options.by, "--by") == layout.keys[0]


def _are_yes_and_no(labels: Sequence[str]) -> bool:
    return len(labels) == 2 and set(map(meaning, labels)) == {True, False}


def _or_one_column(layout: Layout | None) -> str:
    """The other remedy for a matrix, where its labels are columns."""
    if layout is None or not layout.family:
        return ""
    return f"; or choose one of {listing(layout.columns)} with --score"


def row_weights(first: Values, options: ReadOptions) -> Array | None:
    """The `sample_weight`, if a flag names its column."""
    if not options.sample_weight:
        return None
    table = first.layout.table
    column = named(table, options.sample_weight, "--sample-weight")
    return _per_row(first, column, read_weights(table, column), default=1.0)


def row_groups(first: Values, options: ReadOptions) -> Array | None:
    """The `groups`, as numbers, if a flag names their column."""
    if not options.groups:
        return None
    table = first.layout.table
    column = named(table, options.groups, "--groups")
    _, codes = _numbered(table, column)
    return _per_row(first, column, codes, default=-1)


def set_presence(first: Values, sets: SetKeywords, options: ReadOptions) -> Array | None:
    """Each set's chance of having any positive, if a flag names its column."""
    if not options.presence:
        return None
    table = first.layout.table
    column = named(table, options.presence, "--presence")
    chances = numbers(table, column)
    for row in np.flatnonzero((chances < 0) | (chances > 1))[:1].tolist():
        table.refuse(row, column, chances[row].item(), "is not a chance, from 0 to 1")
    if isinstance(first, Vector):
        codes = sets.keywords.get("by", np.zeros(len(chances), np.intp))
        return _per_group(table, column, chances, codes, codes.max() + 1, default=0)
    if options.class_axis is not None or not (
        options.average == "samples" or options.axis in ((1,), (-1,))
    ):
        raise ValueError(
            f"the column {column!r} has a chance for each row, so --presence needs --average "
            "samples and no exclusive classes; or pass peak, or one number for all sets"
        )
    return _per_row(first, column, chances, default=0)


def read_weights(table: Table, column: str) -> Array:
    """A column of numbers, none negative."""
    weights = numbers(table, column)
    for row in np.flatnonzero(weights < 0)[:1].tolist():
        table.refuse(row, column, weights[row].item(), "is negative, which a weight cannot be")
    return weights


def _numbered(table: Table, column: str) -> tuple[pl.Series, Ints]:
    texts = read_keys(table, [column]).to_series()
    distinct = texts.unique(maintain_order=True)
    return distinct, positions(texts, distinct)


def _per_row(first: Values, column: str, values: Array, default: float) -> Array:
    """One value for each row of `first`; a long table's lines must agree within a group."""
    if isinstance(first, Vector) or first.entries is None:
        return values
    rows, _ = first.entries
    return _per_group(first.table, column, values, rows, first.values.shape[0], default)


def _per_group(
    table: Table, column: str, values: Array, groups: Ints, count: int, default: float
) -> Array:
    result = np.full(count, default, values.dtype)
    result[groups[::-1]] = values[::-1]  # Backwards, so that a group's first line is written last.
    for line in np.flatnonzero(result[groups] != values)[:1].tolist():
        table.refuse(line, column, table[column][line], "differs from the first of its group")
    return result
