"""From flags and columns to the keywords that say what a set is, and what a row weighs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.messages import listing
from fbeta._base.types import Array, Ints
from fbeta._files.assemble import dataset
from fbeta._files.assemble.dataset import Dataset, Values, Vector, read_keys
from fbeta._files.feedback import flag, note, question
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.cells import as_text, numbers
from fbeta._files.formats.registry import open_file
from fbeta._files.formats.table import FrameTable, Table
from fbeta._files.label_names import find_positive
from fbeta._files.layout.columns import Layout, named, own, without
from fbeta._files.layout.keys import is_row_number
from fbeta._files.matrices import positions
from fbeta._files.options import Dialect, ReadOptions

# Looking for repeated ids costs more than reading a file, so a long one must begin with some.
_CHECKED_ROWS = 1_000_000
_FEWEST_GROUPS = 10  # With fewer, a column names batches or sites, and not the rows' subjects.


@dataclass(frozen=True)
class Beside:
    """The columns or arrays that flags name, beside the `first` values or beside their truth."""

    first: Values
    truth: Layout | None
    options: ReadOptions

    def sets(self) -> tuple[dict[str, Any], pl.Series | None]:
        """The keywords `average`, `axis` or `by`; and what the numbers in `by` stand for."""
        first, options = self.first, self.options
        average = None if options.average == "binary" else options.average
        sets = dataset.given_keywords(average=average, axis=options.axis or None)
        if not options.by:
            return sets, None
        table, column = self._find(options.by, "--by")
        if isinstance(table, Arrays):
            return sets | {"by": table.arrays[column]}, None
        if sets:
            raise ValueError("--average, --axis and --by each say what a set is: pass only one")
        if isinstance(first, Vector):
            keys, codes = _numbered(table, column)
            return {"by": codes}, keys
        if first.entries is not None and grouped_pair(first.layout, options):
            # Not "samples": the columns are items, and no labels that a rule should tell apart.
            return {"axis": (1,)}, None
        doubt = f"--by groups single scores, but {first.table.name} has {listing(first.labels)}"
        answers = first.layout.single_columns("that column alone")
        raise question(doubt, *answers, "--average HOW (in place of --by)")

    def weights(self) -> Array | None:
        if not self.options.sample_weight:
            return None
        table, column = self._find(self.options.sample_weight, "--sample-weight")
        if isinstance(table, Arrays):
            return table.arrays[column]
        weights = numbers(table, column)
        table.refuse_first(column, weights < 0, "is negative, which a weight cannot be")
        return self._per_row(table, column, weights, default=1.0)

    def groups(self) -> Array | None:
        """As numbers: those of the flag's column, or else the ids, if they repeat."""
        options, layout = self.options, self.first.layout
        repeated = None if options.truth and not options.by_position else _repeated_ids(self.first)
        if options.groups == "none" and not layout.table.lookup("none"):
            return None
        if options.groups:
            table, column = self._find(options.groups, "--groups")
            if isinstance(table, Arrays):
                return table.arrays[column]
            return self._per_row(table, column, _numbered(table, column)[1], default=-1)
        if repeated is None:
            return None
        ids = as_text(layout.table, layout.keys[0])
        # Row numbers repeat where tables were concatenated, and --by has units of its own.
        are_subjects = not (options.by or is_row_number(layout.table, layout.keys[0]) or "" in ids)
        if not (self.truth and are_subjects and ids.n_unique() >= _FEWEST_GROUPS):
            note(f"{repeated}; each row counts")
            return None
        note(f"{repeated}; each row counts, and each id is a group (--groups none overrides)")
        return _numbered(layout.table, layout.keys[0])[1]

    def presence(self, sets: dict[str, Any]) -> Array | None:
        """Each set's chance of having any positive. An array may be in a file of its own."""
        name, table = self.options.presence, self.first.layout.table
        if not name:
            return None
        if isinstance(table, Arrays) and name not in table.arrays and Path(name).is_file():
            other = open_file(name, Dialect())
            if not isinstance(other, Arrays) or len(other.arrays) != 1:
                raise ValueError(f"--presence takes a file of one array, which {name} is not")
            return other.arrays[other.key]
        table, column = self._find(name, "--presence")
        if isinstance(table, Arrays):
            return table.arrays[column]
        chances = numbers(table, column)
        table.refuse_first(column, (chances < 0) | (chances > 1), "is not a chance, from 0 to 1")
        if isinstance(self.first, Vector):
            codes = sets.get("by", np.zeros(len(chances), np.intp))
            return _per_group(table, column, chances, codes, np.zeros(codes.max() + 1))
        if self.options.class_axis is not None or not are_rows(sets):
            raise ValueError(
                f"the column {column!r} has a chance for each row, so --presence needs --average "
                "samples and no exclusive classes; or pass peak, or one number for all sets"
            )
        return self._per_row(table, column, chances, default=0)

    def _find(self, name: str, option: str) -> tuple[Table, str]:
        """The column that a flag names, in a table whose rows are in the first one's order."""
        ours = self.first.layout
        theirs = self.truth or ours
        if isinstance(ours.table, Arrays) and isinstance(theirs.table, Arrays):
            holder = theirs.table if name in theirs.table.arrays else ours.table
            if name not in holder.arrays:
                raise ValueError(f"{option} is {name!r}, but {holder.name} has no such array")
            return holder, name
        if column := own(ours.table, name, option, self.options):
            return ours.table, column
        table = theirs.table
        column = named(table, name, option)
        rows: Ints = np.arange(table.height)
        if (count := min(len(ours.keys), len(theirs.keys))) and not self.options.by_position:
            keys = (read_keys(side.table, side.keys[:count]) for side in (ours, theirs))
            rows = positions(*(each.fold(lambda a, b: a + "\0" + b) for each in keys))
        if len(rows) != ours.table.height or (rows < 0).any():
            raise ValueError(f"{table.name} does not have one {column!r} for each row of scores")
        cells = table[column].gather(rows).to_frame(column)
        return FrameTable(table.name, cells, table.dialect, (rows + 1).tolist()), column

    def _per_row(self, table: Table, column: str, values: Array, default: float) -> Array:
        """One value for each row of `first`. A long table's lines must agree within a group."""
        first = self.first
        if isinstance(first, Vector) or first.entries is None:
            return values
        defaults = np.full(first.values.shape[0], default, values.dtype)
        return _per_group(table, column, values, first.entries[0], defaults)


def _per_group(table: Table, column: str, values: Array, groups: Ints, result: Array) -> Array:
    result[groups[::-1]] = values[::-1]  # Backwards, so that a group's first line is written last.
    table.refuse_first(column, result[groups] != values, "differs from the first of its group")
    return result


def _numbered(table: Table, column: str) -> tuple[pl.Series, Ints]:
    texts = read_keys(table, [column]).to_series()
    distinct = texts.unique(maintain_order=True)
    return distinct, positions(texts, distinct)


def _repeated_ids(first: Values) -> str | None:
    """Words for the first id that is repeated. A repeated pair is refused."""
    table, keys = first.layout.table, first.layout.keys
    if len(keys) == 2 and isinstance(first, Vector):
        dataset.unique_keys(table, keys)
    if len(keys) != 1 or (first.values.shape[0] > _CHECKED_ROWS and table.is_distinct(*keys)):
        return None
    return dataset.repeated_key(table, as_text(table, keys[0]).to_frame("0"))


def are_rows(sets: dict[str, Any]) -> bool:
    """Whether these keywords make a set of each row of a matrix."""
    return sets.get("average") == "samples" or sets.get("axis") in ((1,), (-1,))


def grouped_pair(layout: Layout, options: ReadOptions) -> tuple[str, ...]:
    """A long table's keys with that of --by first, if each of its groups is to be a matrix's row.

    A group may be in a file of truth alone, which only a matrix has room for.
    """
    is_joined = options.truth and not options.by_position
    by = own(layout.table, options.by, "--by", options)
    is_grouped = by in layout.keys and (is_joined or options.groups_are_rows)
    return (by, *without(layout.keys, [by])) if by and is_grouped else ()


def require_sets(data: Dataset) -> None:
    """Refuse a matrix, unless the user has said what a set is."""
    if data.values.ndim == 1 or data.sets:
        return
    sets = {"macro": "a set is each label", "samples": "each row", "micro": "the whole"}
    answers = [flag("--average", average, means=means) for average, means in sets.items()]
    if not (data.labels and data.layout):
        doubt = f"{data.name} has the shape {data.values.shape}, so say what a set is"
        raise question(doubt, *answers, "--axis A,B (those axes)")
    are_two_scores = len(data.labels) == 2 and data.values.dtype != bool and not data.open_labels
    if are_two_scores and find_positive(data.labels, None) is not None:
        answers.append("--logits (for those of two classes)")
    elif are_two_scores and data.truth is not None and (data.truth.sum(axis=1) == 1).all():
        answers += [flag("--pos-label", label, means="for that class") for label in data.labels]
    else:
        answers += data.layout.single_columns("that column alone")
    doubt = f"{data.name} has the labels {listing(data.labels)}, so say what a set is"
    raise question(doubt, *answers)
