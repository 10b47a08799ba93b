"""Finding columns by the user's word, by their names and by what they hold; and their `Layout`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fbeta._base.messages import listing
from fbeta._files.feedback import flag, note, question
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.names import GROUPS, LISTS, SCORE, Role, bare, class_families, is_id_name
from fbeta._files.options import ReadOptions

# The columns that play a part, by the label that each is for.
Columns = Mapping[str, str]


@dataclass(frozen=True)
class Layout:
    """Where the scores, the truth or the predictions are.

    With no `by_label`, the table is a matrix already, or its `keys` alone list the positives.
    """

    table: Table
    # The column of ids, or the group and the item of a long table.
    keys: tuple[str, ...] = ()
    by_label: Columns = field(default_factory=dict)
    # Beside a column of lists, another that says what each entry is for.
    entry_labels: str | None = None
    # If each score is the probability of a predicted class: its column, and the two classes.
    predicted_class: str | None = None
    classes: tuple[str, ...] = ()
    # For truth: the labels of the items to skip, and whether to read where those are instead.
    void: tuple[str, ...] = ()
    marks_void: bool = False
    # For one piece of a stream: the spellings of the labels in all the pieces.
    spellings: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(self.by_label.values())

    @property
    def column(self) -> str | None:
        """The column of values, if there is just one."""
        return self.columns[0] if len(self.by_label) == 1 else None

    @property
    def is_wide(self) -> bool:
        return len(self.by_label) > 1

    @property
    def has_nested_cells(self) -> bool:
        return self.column is not None and self.table.is_nested(self.column)

    @property
    def is_matrix(self) -> bool:
        """Whether a row has many values."""
        if isinstance(self.table, ArrayTable):
            return bool(self.table.values.ndim > 1)
        return self.has_nested_cells or self.is_wide

    @property
    def is_long(self) -> bool:
        """Whether a row is one pair of a group and an item."""
        return len(self.keys) == 2

    @property
    def has_one_label_a_row(self) -> bool:
        """Whether it is a column that could hold classes."""
        return bool(self.column and bare(self.column) not in LISTS and not self.has_nested_cells)

    def single_columns(self, means: str | None = None) -> list[str]:
        """The flags that would take one of several columns for the scores."""
        return [flag("--score", column, means=means) for column in self.columns[:6] if self.is_wide]

    def announce(self, role: Role, among: Iterable[str] = (), *, keys: bool = True) -> None:
        """Tell the user what was chosen, and which columns `among` these play no part."""
        parts = []
        if self.is_wide:
            parts.append(f"{role.noun}s from {len(self.columns)} columns {listing(self.columns)}")
        elif self.column:
            parts.append(f"{role.noun}s from {self.column!r}")
        elif self.keys and role is not SCORE:
            parts.append("each row is a positive")
        if keys and self.keys:
            parts.append(f"{'pairs' if self.is_long else 'ids'} from {listing(self.keys)}")
        if parts:
            note(f"{self.table.name}: {'; '.join(parts)}")
        used = [*self.columns, *self.keys, self.entry_labels, self.predicted_class]
        if unused := without(among, used):
            note(f"{self.table.name}: not used: {listing(unused, 12)}")


def named(table: Table, name: str, option: str) -> str:
    """The column that a flag names, or numbers from 1."""
    if column := table.lookup(name):
        return column
    if name in map(str, range(1, len(table.columns) + 1)):
        return table.columns[int(name) - 1]
    raise ValueError(f"{option} is {name!r}, but {table.name} has {listing(table.columns, 12)}")


def own(table: Table, name: str | None, option: str, options: ReadOptions) -> str | None:
    """The first file's column that a flag names; None if the truth's file may have it instead."""
    if not name or (options.truth and not table.lookup(name) and not name.isdecimal()):
        return None
    return named(table, name, option)


def unclaimed(table: Table, options: ReadOptions) -> list[str]:
    """The columns that no flag has given a part. That of --groups may be the ids as well."""
    claimed = [own(table, options.by, "--by", options), table.lookup(options.presence)]
    claimed += [own(table, options.sample_weight, "--sample-weight", options)]
    claimed += [named(table, name, "--id") for name in options.id]
    groups = table.lookup(options.groups)
    may_be_key = groups and (is_id_name(groups) or bare(groups) in GROUPS)
    return without(table.columns, claimed, [] if may_be_key else [groups])


@dataclass(frozen=True)
class Search:
    """A search among the `free` columns of a table for those that play a part."""

    table: Table
    role: Role
    free: list[str]
    wants_matrix: bool = False  # Whether a row is expected to have a value for each label.

    def by_flag(self, given: Sequence[str]) -> Columns:
        """The columns that a repeated flag names, by label: what a `*` stands for, or the name."""
        columns: dict[str, str] = {}
        for name in given:
            before, star, after = map(re.escape, name.partition("*"))
            pattern = re.compile(f"{before}(.+){after}", re.IGNORECASE)
            matches = map(pattern.fullmatch, self.table.columns if star else ())
            starred = {match[1]: match[0] for match in matches if match}
            found = starred or as_labels([named(self.table, name, self.role.flag)])
            for label in found.keys() & columns.keys():
                raise ValueError(f"{self.role.flag} names the label {label!r} twice")
            columns |= found
        return columns

    def by_name(self, members: Iterable[str]) -> Columns:
        """The column with a usual name, or those of the `members` that differ only in a class."""
        table, role = self.table, self.role
        families = class_families(members, role)
        lone = without(self.free, *(family.values() for family in families.values()))
        usual = [column for column in lone if bare(column) in role.names]
        if len(families) > 1 and (self.wants_matrix or not usual):
            doubt = f"{table.name} has several sets of columns that may be the {role.noun}s"
            raise question(doubt, *(flag(role.flag, pattern) for pattern in families))
        if families and (self.wants_matrix or not usual):
            return next(iter(families.values()))
        # A "y" or a "p" is a rival to a longer name only if it holds the same kind of values.
        kinds = {column: (table.is_binary(column), table.has_fractions(column)) for column in usual}
        of_longer = [kinds[column] for column in usual if len(column) > 1]
        return self.only_one([column for column in usual if kinds[column] in of_longer] or usual)

    def only_one(self, candidates: Sequence[str]) -> Columns:
        """The candidate, or none. Of several, the user must choose."""
        if len(candidates) > 1:
            doubt = f"{self.table.name}: any of {listing(candidates)} may be the {self.role.noun}s"
            raise question(doubt, *(flag(self.role.flag, column) for column in candidates))
        return as_labels(candidates)

    def not_found(self, candidates: Sequence[str], *more: str) -> ValueError:
        table, role = self.table, self.role
        answers = [flag(role.flag, c, means=f"if it holds the {role.noun}s") for c in candidates]
        if len(table.columns) == 1 and " " in table.header[0]:
            answers = [flag("--separator", " ", means="if spaces separate the columns")]
        columns = listing(table.columns, 12)
        doubt = f"no column of {role.noun}s was found among {columns} in {table.name}"
        return question(doubt, *answers[:6] or [f"{role.flag} COLUMN"], *more)


def as_labels(columns: Iterable[str]) -> Columns:
    """Columns whose names are their labels."""
    return {column: column for column in columns}


def without(columns: Iterable[str], *others: Iterable[str | None]) -> list[str]:
    """The columns that are in none of the others, in their order."""
    taken = set[str | None]().union(*others)
    return [column for column in columns if column not in taken]
