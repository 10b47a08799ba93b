"""From flags and columns to the keywords that say what a set is, and what a row weighs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Array, Ints
from fbeta._io.dataset import (
    Dataset,
    Values,
    Vector,
    describe_repeat,
    given_keywords,
    read_keys,
    unique_keys,
)
from fbeta._io.feedback import flag, note, question
from fbeta._io.formats import open_file
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import FrameTable, Table, as_text, numbers
from fbeta._io.label_names import factorize, find_positive, positions
from fbeta._io.layout.columns import Layout, named, own, without
from fbeta._io.layout.key_columns import is_row_number
from fbeta._io.options import Dialect, ReadOptions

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
        first = self.first
        options = self.options
        average = None if options.average == "binary" else options.average
        sets = given_keywords(average=average, axis=options.axis or None)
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
        doubt = f"--by groups single scores, but {first.name} has {listing(first.labels)}"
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
        name = self.options.groups
        repeat = self._repeated_id()
        if not name:
            return self._ids_as_groups(repeat) if repeat else None
        if name == "none" and not self.first.layout.table.lookup("none"):
            return None
        table, column = self._find(name, "--groups")
        if isinstance(table, Arrays):
            return table.arrays[column]
        _, codes = _numbered(table, column)
        return self._per_row(table, column, codes, default=-1)

    def _repeated_id(self) -> str | None:
        """Words for the first id that is repeated. A repeated pair is refused."""
        if self.options.truth and not self.options.by_position:
            return None  # Joining the truth has refused any repeat.
        layout = self.first.layout
        table = layout.table
        if layout.is_long and isinstance(self.first, Vector):
            unique_keys(table, layout.keys)
        if len(layout.keys) != 1:
            return None
        (key,) = layout.keys
        if self.first.values.shape[0] > _CHECKED_ROWS and table.is_distinct(key):
            return None
        return describe_repeat(table, as_text(table, key).to_frame("id"))

    def _ids_as_groups(self, repeat: str) -> Array | None:
        table = self.first.layout.table
        (key,) = self.first.layout.keys
        wants_groups = self.truth and not self.options.by  # --by has units of its own.
        if not (wants_groups and _names_subjects(table, key)):
            note(f"{repeat}; each row counts")
            return None
        note(f"{repeat}; each row counts, and each id is a group (--groups none overrides)")
        _, codes = _numbered(table, key)
        return codes

    def presence(self, sets: dict[str, Any]) -> Array | None:
        """Each set's chance of having any positive. An array may be in a file of its own."""
        name = self.options.presence
        if not name:
            return None
        table = self.first.layout.table
        if isinstance(table, Arrays) and name not in table.arrays and Path(name).is_file():
            return _presence_file(name)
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
        column = named(theirs.table, name, option)
        return self._in_our_order(theirs, column), column

    def _in_our_order(self, theirs: Layout, column: str) -> Table:
        """A column of the truth's file, as a table with a row for each of the first one's."""
        ours = self.first.layout
        table = theirs.table
        shared_keys = min(len(ours.keys), len(theirs.keys))
        if shared_keys and not self.options.by_position:
            rows = positions(_joint_key(ours, shared_keys), _joint_key(theirs, shared_keys))
        else:
            rows = np.arange(table.height)
        if len(rows) != ours.table.height or np.any(rows < 0):
            raise ValueError(f"{table.name} does not have one {column!r} for each row of scores")
        cells = table[column].gather(rows).to_frame(column)
        row_numbers = (rows + 1).tolist()
        return FrameTable(table.name, cells, table.dialect, row_numbers)

    def _per_row(self, table: Table, column: str, values: Array, default: float) -> Array:
        """One value for each row of `first`. A long table's lines must agree within a group."""
        if self.first.entries is None:
            return values
        rows, _ = self.first.entries
        defaults = np.full(self.first.values.shape[0], default, values.dtype)
        return _per_group(table, column, values, rows, defaults)


def _per_group(table: Table, column: str, values: Array, groups: Ints, result: Array) -> Array:
    """`result`, with the one value that the lines of each group have."""
    result[groups[::-1]] = values[::-1]  # Backwards, so that a group's first line is written last.
    table.refuse_first(column, result[groups] != values, "differs from the first of its group")
    return result


def _numbered(table: Table, column: str) -> tuple[pl.Series, Ints]:
    return factorize(read_keys(table, [column]).to_series())


def _joint_key(layout: Layout, count: int) -> pl.Series:
    """So many of a table's keys, as one text for each row."""
    keys = read_keys(layout.table, layout.keys[:count])
    return keys.select(pl.concat_str(pl.all(), separator="\0")).to_series()


def _names_subjects(table: Table, key: str) -> bool:
    """Whether repeated ids are subjects, and not batches or the row numbers of joined tables."""
    ids = as_text(table, key)
    if is_row_number(table, key) or "" in ids:
        return False
    return ids.n_unique() >= _FEWEST_GROUPS


def _presence_file(name: str) -> Array:
    file = open_file(name, Dialect())
    if not isinstance(file, Arrays) or len(file.arrays) != 1:
        raise ValueError(f"--presence takes a file of one array, which {name} is not")
    return file.arrays[file.key]


def are_rows(sets: dict[str, Any]) -> bool:
    """Whether these keywords make a set of each row of a matrix."""
    return sets.get("average") == "samples" or sets.get("axis") in ((1,), (-1,))


def grouped_pair(layout: Layout, options: ReadOptions) -> tuple[str, ...]:
    """A long table's keys with that of --by first, if each of its groups is to be a matrix's row.

    A group may be in a file of truth alone, which only a matrix has room for.
    """
    is_joined = options.truth and not options.by_position
    by = own(layout.table, options.by, "--by", options)
    if by is None or by not in layout.keys or not (is_joined or options.groups_are_rows):
        return ()
    return (by, *without(layout.keys, [by]))


def require_sets(data: Dataset) -> None:
    """Refuse a matrix, unless the user has said what a set is."""
    if data.values.ndim == 1 or data.sets:
        return
    averages = [
        "--average macro (a set is each label)",
        "--average samples (each row)",
        "--average micro (the whole)",
    ]
    if not (data.labels and data.layout):
        doubt = f"{data.name} has the shape {data.values.shape}, so say what a set is"
        raise question(doubt, *averages, "--axis A,B (those axes)")
    doubt = f"{data.name} has the labels {listing(data.labels)}, so say what a set is"
    raise question(doubt, *averages, *_ways_to_one_score(data, data.labels, data.layout))


def _ways_to_one_score(data: Dataset, labels: Sequence[str], layout: Layout) -> list[str]:
    """The flags that would leave one score a row."""
    are_two_scores = len(labels) == 2 and data.values.dtype != bool and not data.open_labels
    if are_two_scores and find_positive(labels, None) is not None:
        return ["--logits (for those of two classes)"]
    if are_two_scores and data.truth is not None and np.all(data.truth.sum(axis=1) == 1):
        return [flag("--pos-label", label, means="for that class") for label in labels]
    return layout.single_columns("that column alone")
