"""From flags and columns to the keywords that say what a set is, and what a row weighs."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Array, Ints
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.assemble.values import Values, Vector, read_keys, repeated_key, unique_keys
from fbeta._files.feedback import flag, note, question
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.cells import as_text, numbers
from fbeta._files.formats.registry import open_file
from fbeta._files.formats.table import Table
from fbeta._files.label_names import find_positive
from fbeta._files.layout.columns import Layout, is_distinct, named, without
from fbeta._files.layout.keys import is_row_number
from fbeta._files.matrices import positions
from fbeta._files.options import Dialect, ReadOptions

# Looking for repeated ids costs more than reading a file, so a long one must begin with some.
_CHECKED_ROWS = 1_000_000
_FEWEST_GROUPS = 10  # With fewer, a column names batches or sites, and not the rows' subjects.


def find_sets(first: Values, options: ReadOptions) -> tuple[dict[str, Any], pl.Series | None]:
    """The keywords `average`, `axis` or `by`; and what the numbers in `by` stand for."""
    sets: dict[str, Any] = {} if options.average == "binary" else {"average": options.average}
    if options.axis:
        sets["axis"] = options.axis
    table = first.layout.table
    if not options.by:
        return sets, None
    if isinstance(table, Arrays):
        return sets | {"by": table.named(options.by, "--by")}, None
    if sets:
        raise ValueError("--average, --axis and --by each say what a set is: pass only one")
    if isinstance(first, Vector):
        keys, codes = _numbered(table, named(table, options.by, "--by"))
        return {"by": codes}, keys
    if first.entries is not None and grouped_pair(first.layout, options):
        # Not "samples": the columns are items, and no labels that a rule should tell apart.
        return {"axis": (1,)}, None
    doubt = (
        f"--by groups rows that have one score each, but {table.name} has {listing(first.labels)}"
    )
    raise question(doubt, *_one_column(first.layout), "--average HOW (in place of --by)")


def grouped_pair(layout: Layout, options: ReadOptions) -> tuple[str, ...]:
    """A long table's keys with that of --by first, if each of its groups is to be a matrix's row.

    A group may be in a file of truth alone, which only a matrix has room for.
    """
    is_joined = options.truth and not options.by_position
    if not (options.by and (is_joined or options.groups_are_rows)):
        return ()
    by = named(layout.table, options.by, "--by")
    return (by, *without(layout.keys, [by])) if by in layout.keys else ()


def require_sets(data: Dataset) -> None:
    """Refuse a matrix, unless the user has said what a set is."""
    if data.values.ndim == 1 or data.sets:
        return
    answers = [
        "--average macro (a set is each label)",
        "--average samples (each row)",
        "--average micro (the whole)",
    ]
    if not (data.labels and data.layout):
        doubt = f"{data.name} has the shape {data.values.shape}, so say what a set is"
        raise question(doubt, *answers, "--axis A,B (those axes)")
    are_two_scores = len(data.labels) == 2 and data.values.dtype != bool and not data.open_labels
    if are_two_scores and find_positive(data.labels, None) is not None:
        answers.append("--logits (for those of two classes)")
    elif are_two_scores and data.truth is not None and (data.truth.sum(axis=1) == 1).all():
        answers += [flag("--pos-label", label, means="for that class") for label in data.labels]
    else:
        answers += _one_column(data.layout)
    raise question(
        f"{data.name} has the labels {listing(data.labels)}, so say what a set is", *answers
    )


def _one_column(layout: Layout) -> list[str]:
    columns = layout.columns[:4] if layout.is_wide else []
    return [flag("--score", column, means="that column alone") for column in columns]


def lists_are_sets(data: Dataset, options: ReadOptions) -> bool:
    """Whether each list that --lists would write is of one set."""
    if data.values.ndim == 2:
        return data.sets.get("average") == "samples" or data.sets.get("axis") in ((1,), (-1,))
    layout = data.layout
    if layout is None or not layout.is_long or not options.by:
        return False
    return named(layout.table, options.by, "--by") == layout.keys[0]


def row_weights(first: Values, options: ReadOptions) -> Array | None:
    """The `sample_weight`, if a flag names its column."""
    table = first.layout.table
    if not options.sample_weight:
        return None
    if isinstance(table, Arrays):
        return table.named(options.sample_weight, "--sample-weight")
    column = named(table, options.sample_weight, "--sample-weight")
    weights = numbers(table, column)
    for row in np.flatnonzero(weights < 0)[:1].tolist():
        table.refuse(row, column, weights[row].item(), "is negative, which a weight cannot be")
    return _per_row(first, column, weights, default=1.0)


def row_groups(first: Values, options: ReadOptions, *, has_truth: bool) -> Array | None:
    """The `groups`, as numbers: those of the flag's column, or else the ids, if they repeat."""
    table = first.layout.table
    repeated = None if options.truth and not options.by_position else _repeated_ids(first)
    if isinstance(table, Arrays):
        return table.named(options.groups, "--groups") if options.groups else None
    if options.groups == "none" and not table.lookup("none"):
        return None
    if options.groups:
        column = named(table, options.groups, "--groups")
        return _per_row(first, column, _numbered(table, column)[1], default=-1)
    if repeated is None:
        return None
    (column,) = first.layout.keys
    ids = as_text(table, column).fill_null("")
    # Row numbers repeat where tables were concatenated, and --by has units of its own.
    is_subject = not (options.by or is_row_number(table, column) or (ids == "").any())
    if not (has_truth and is_subject and ids.n_unique() >= _FEWEST_GROUPS):
        note(f"{repeated}; each row counts")
        return None
    note(f"{repeated}; each row counts, and each id is a group (--groups none overrides)")
    return _numbered(table, column)[1]


def _repeated_ids(first: Values) -> str | None:
    """Words for the first id that is repeated. A repeated pair is refused."""
    layout = first.layout
    if layout.is_long and isinstance(first, Vector):
        unique_keys(layout.table, layout.keys)
    if len(layout.keys) != 1:
        return None
    if first.values.shape[0] > _CHECKED_ROWS and is_distinct(layout.table, *layout.keys):
        return None
    ids = as_text(layout.table, layout.keys[0]).fill_null("")
    return repeated_key(layout.table, ids.to_frame("0"))


def set_presence(first: Values, sets: dict[str, Any], options: ReadOptions) -> Array | None:
    """Each set's chance of having any positive, if a flag names its column or its array."""
    table = first.layout.table
    if not options.presence:
        return None
    if isinstance(table, Arrays):
        return _presence_array(table, options.presence)
    column = named(table, options.presence, "--presence")
    chances = numbers(table, column)
    for row in np.flatnonzero((chances < 0) | (chances > 1))[:1].tolist():
        table.refuse(row, column, chances[row].item(), "is not a chance, from 0 to 1")
    if isinstance(first, Vector):
        codes = sets.get("by", np.zeros(len(chances), np.intp))
        return _per_group(table, column, chances, codes, codes.max() + 1, default=0)
    are_rows = options.average == "samples" or options.axis in ((1,), (-1,))
    if options.class_axis is not None or not are_rows:
        raise ValueError(
            f"the column {column!r} has a chance for each row, so --presence needs --average "
            "samples and no exclusive classes; or pass peak, or one number for all sets"
        )
    return _per_row(first, column, chances, default=0)


def _presence_array(table: Arrays, name: str) -> Array:
    """An array beside the scores, or one in a file of its own."""
    if name in table.arrays or not Path(name).is_file():
        return table.named(name, "--presence")
    other = open_file(name, Dialect())
    if not isinstance(other, Arrays) or len(other.arrays) != 1:
        raise ValueError(f"--presence takes a file of one array, which {name} is not")
    return other.arrays[other.key]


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
