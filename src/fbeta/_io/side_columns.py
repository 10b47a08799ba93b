"""Reading the columns or arrays that go with the scores, such as sets, groups and weights.

To add another, list its flag in `ReadOptions.side_columns` and read it here.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from fbeta._core.messages import listing
from fbeta._core.types import Array, Ints
from fbeta._io.dataset import Dataset, Matrix, Values
from fbeta._io.feedback import note, question
from fbeta._io.formats import open_file
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.table import FrameTable, Table, as_text, numbers
from fbeta._io.label_names import factorize_texts, find_texts
from fbeta._io.layout.columns import Layout, named_column, side_column, without
from fbeta._io.layout.key_columns import describe_repeat, is_row_number, read_keys, unique_keys
from fbeta._io.options import RECORD_FLAGS, Dialect, ReadOptions

# Looking for repeated ids costs more than reading a file, so a long one must begin with some.
_CHECKED_ROWS = 1_000_000
_FEWEST_GROUPS = 10  # With fewer, a column names batches or sites, and not the rows' subjects.


def with_side_columns(
    data: Dataset, first: Values, truth: Values | None, options: ReadOptions
) -> Dataset:
    """Add what the flags name, from beside the `first` values or from beside their truth."""
    if isinstance(first.table, Arrays):
        return _with_side_arrays(data, first.table, truth, options)
    if options.where:
        raise ValueError(
            f"--where names an array, but {first.name} is a table; leave the other rows out"
        )
    columns = _SideColumns(first, truth.layout if truth else None, options)
    data = columns.with_sets(data)
    data = replace(data, groups=columns.groups(), presence=columns.presence(data))
    return data.with_keywords(sample_weight=columns.weights(), at_most_one=columns.records())


def grouped_pair(layout: Layout, options: ReadOptions) -> tuple[str, ...]:
    """Return a long table's keys with that of --by first, if its groups are to be a matrix's rows.

    A group may be in a file of truth alone, which only a matrix has room for.
    """
    needs_matrix = options.joins_truth_by_id or options.groups_are_rows
    by = side_column(layout.table, "--by", options)
    if by is None or by not in layout.keys or not needs_matrix:
        return ()
    return (by, *without(layout.keys, [by]))


def _with_side_arrays(
    data: Dataset, ours: Arrays, truth: Values | None, options: ReadOptions
) -> Dataset:
    arrays = ours.arrays
    if truth and isinstance(truth.table, Arrays):
        arrays = arrays | truth.table.arrays

    def named_by(option: str) -> Array | None:
        name = options.side_columns.get(option)
        if name is None or (option, name) == ("--groups", "none"):
            return None
        if name in arrays:
            return arrays[name]
        if option == "--presence" and Path(name).is_file():
            return _read_presence_file(name)
        raise ValueError(f"{option} is {name!r}, but {ours.name} has no such array")

    data = data.with_keywords(by=named_by("--by"), sample_weight=named_by("--sample-weight"))
    records = tuple(map(named_by, RECORD_FLAGS[: len(options.at_most_one)]))
    data = data.with_keywords(at_most_one=records or None, where=named_by("--where"))
    return replace(data, groups=named_by("--groups"), presence=named_by("--presence"))


def _read_presence_file(name: str) -> Array:
    file = open_file(name, Dialect())
    if not isinstance(file, Arrays) or len(file.arrays) != 1:
        raise ValueError(f"--presence takes a file of one array, which {name} is not")
    return file.arrays[file.key]


@dataclass(frozen=True)
class _SideColumns:
    first: Values
    truth: Layout | None
    options: ReadOptions

    def with_sets(self, data: Dataset) -> Dataset:
        first = self.first
        if not self.options.by:
            return data
        table, column = self._find("--by")
        if data.sets:
            raise ValueError("--average, --axis and --by each say what a set is: pass only one")
        if not isinstance(first, Matrix):
            keys, codes = _factorize_column(table, column)
            return replace(data, set_keys=keys, set_column=column).with_keywords(by=codes)
        if first.entries is not None and grouped_pair(first.layout, self.options):
            # Not "samples": the columns are items, and no labels that a rule should tell apart.
            return data.with_keywords(axis=(1,))
        doubt = f"--by groups single scores, but {first.name} has {listing(first.labels)}"
        answers = first.layout.single_column_flags("that column alone")
        raise question(doubt, *answers, "--average HOW (in place of --by)")

    def records(self) -> tuple[Array, ...] | None:
        """Read the keys of --at-most-one as text, since their order settles ties."""
        keys = []
        for option in RECORD_FLAGS[: len(self.options.at_most_one)]:
            table, column = self._find(option)
            keys.append(read_keys(table, [column]).to_series().to_numpy())
        return tuple(keys) or None

    def weights(self) -> Array | None:
        if not self.options.sample_weight:
            return None
        table, column = self._find("--sample-weight")
        weights = numbers(table, column)
        table.refuse_first(column, weights < 0, "is negative, which a weight cannot be")
        return self._per_row(table, column, weights, default=1.0)

    def groups(self) -> Array | None:
        """Number the groups of the flag's column, or else the ids, if they repeat."""
        name = self.options.groups
        repeat = self._describe_repeated_id()
        if not name:
            return self._ids_as_groups(repeat) if repeat else None
        if name == "none" and not self.first.table.lookup("none"):
            return None
        table, column = self._find("--groups")
        _, codes = _factorize_column(table, column)
        return self._per_row(table, column, codes, default=-1)

    def _describe_repeated_id(self) -> str | None:
        """Describe the first id that is repeated. A repeated pair is refused."""
        if self.options.joins_truth_by_id:
            return None  # Joining the truth has refused any repeat.
        layout = self.first.layout
        table = layout.table
        if layout.is_long and not isinstance(self.first, Matrix):
            unique_keys(table, layout.keys)
        if len(layout.keys) != 1:
            return None
        (key,) = layout.keys
        if self.first.height > _CHECKED_ROWS and table.is_distinct(key):
            return None
        return describe_repeat(table, as_text(table, key).to_frame("id"))

    def _ids_as_groups(self, repeat: str) -> Array | None:
        table = self.first.table
        (key,) = self.first.layout.keys
        has_units = self.options.by or self.options.at_most_one
        wants_groups = self.truth and not has_units
        if not (wants_groups and _names_subjects(table, key)):
            note(f"{repeat}; each row counts")
            return None
        note(f"{repeat}; each row counts, and each id is a group (--groups none overrides)")
        _, codes = _factorize_column(table, key)
        return codes

    def presence(self, data: Dataset) -> Array | None:
        if not self.options.presence:
            return None
        table, column = self._find("--presence")
        chances = numbers(table, column)
        table.refuse_first(column, (chances < 0) | (chances > 1), "is not a chance, from 0 to 1")
        if not isinstance(self.first, Matrix):
            codes = data.keywords.get("by", np.zeros(len(chances), np.intp))
            return _per_group(table, column, chances, codes, np.zeros(codes.max() + 1))
        if self.options.class_axis is not None or not data.sets_are_rows:
            raise ValueError(
                f"the column {column!r} has a chance for each row, so --presence needs --average "
                "samples and no exclusive classes; or pass peak, or one number for all sets"
            )
        return self._per_row(table, column, chances, default=0)

    def _find(self, option: str) -> tuple[Table, str]:
        """Find the column that a flag names, in a table whose rows are in the first one's order."""
        ours = self.first.layout
        if column := side_column(ours.table, option, self.options):
            return ours.table, column
        theirs = self.truth or ours
        column = named_column(theirs.table, self.options.side_columns[option], option)
        return self._in_our_order(theirs, column), column

    def _in_our_order(self, theirs: Layout, column: str) -> Table:
        """Copy a column of the truth's file to a table with a row for each of the first one's."""
        ours = self.first.layout
        table = theirs.table
        shared_keys = min(len(ours.keys), len(theirs.keys))
        if shared_keys and not self.options.by_position:
            rows = find_texts(_joint_key(ours, shared_keys), _joint_key(theirs, shared_keys))
        else:
            rows = np.arange(table.height)
        if len(rows) != ours.table.height or np.any(rows < 0):
            raise ValueError(f"{table.name} does not have one {column!r} for each row of scores")
        cells = table[column].gather(rows).to_frame(column)
        row_numbers = (rows + 1).tolist()
        return FrameTable(table.name, cells, table.dialect, row_numbers)

    def _per_row(self, table: Table, column: str, values: Array, default: float) -> Array:
        """Return one value for each row of `first`. A pivoted group's lines must agree."""
        if self.first.entries is None:
            return values
        rows, _ = self.first.entries
        defaults = np.full(self.first.height, default, values.dtype)
        return _per_group(table, column, values, rows, defaults)


def _per_group(table: Table, column: str, values: Array, groups: Ints, result: Array) -> Array:
    """Fill `result` with the one value that the lines of each group have."""
    result[groups[::-1]] = values[::-1]  # Backwards, so that a group's first line is written last.
    table.refuse_first(column, result[groups] != values, "differs from the first of its group")
    return result


def _factorize_column(table: Table, column: str) -> tuple[pl.Series, Ints]:
    return factorize_texts(read_keys(table, [column]).to_series())


def _joint_key(layout: Layout, count: int) -> pl.Series:
    keys = read_keys(layout.table, layout.keys[:count])
    return keys.select(pl.concat_str(pl.all(), separator="\0")).to_series()


def _names_subjects(table: Table, key: str) -> bool:
    """Return whether repeated ids are subjects, and not batches or joined tables' row numbers."""
    ids = as_text(table, key)
    if is_row_number(table, key) or "" in ids:
        return False
    return ids.n_unique() >= _FEWEST_GROUPS
