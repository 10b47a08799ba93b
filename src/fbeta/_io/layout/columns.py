"""The `Layout` of a table, and the ways of picking columns that the searches share."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fbeta._core.messages import listing
from fbeta._io.column_names import (
    GROUPS,
    LISTS,
    SCORE,
    Role,
    bare,
    class_families,
    family_members,
    is_id_name,
    suggests,
)
from fbeta._io.feedback import flag, note, question
from fbeta._io.formats.table import ArrayTable, Table
from fbeta._io.options import ReadOptions

# The columns that have a role, by the label that each is for.
Columns = Mapping[str, str]


@dataclass(frozen=True)
class Layout:
    """Where in a table the scores, the truth or the predictions are.

    With no `by_label`, the table is a matrix already, or its `keys` alone list the positives.
    """

    table: Table
    # The column of ids, or the group and the item of a long table.
    keys: tuple[str, ...] = ()
    by_label: Columns = field(default_factory=dict)
    # Beside a column of lists of scores, this one has the label of each entry.
    entry_labels: str | None = None
    # If each score is that of a predicted class, these are its column and the two classes.
    predicted_class: str | None = None
    classes: tuple[str, ...] = ()
    # For truth, these are the labels of the items to skip.
    void_labels: tuple[str, ...] = ()
    # For one piece of a streamed table, these are the spellings of the labels in all the pieces.
    spellings: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(self.by_label.values())

    @property
    def column(self) -> str | None:
        return self.columns[0] if len(self.by_label) == 1 else None

    @property
    def is_wide(self) -> bool:
        return len(self.by_label) > 1

    @property
    def has_nested_cells(self) -> bool:
        return self.column is not None and self.table.is_nested(self.column)

    @property
    def is_matrix(self) -> bool:
        """Return whether a row has many values."""
        if isinstance(self.table, ArrayTable):
            return bool(self.table.values.ndim > 1)
        return self.has_nested_cells or self.is_wide

    @property
    def is_long(self) -> bool:
        """Return whether a row is one pair of a group and an item."""
        return len(self.keys) == 2

    @property
    def has_one_label_a_row(self) -> bool:
        if self.column is None or self.has_nested_cells:
            return False
        return bare(self.column) not in LISTS

    def single_column_flags(self, means: str | None = None) -> list[str]:
        if not self.is_wide:
            return []
        return [flag("--score", column, means=means) for column in self.columns[:6]]

    def announce(self, role: Role, among: Iterable[str] = (), *, keys: bool = True) -> None:
        """Tell the user what was chosen, and which columns `among` these are not used."""
        parts = []
        if self.is_wide:
            parts.append(f"{role.noun}s from {len(self.columns)} columns {listing(self.columns)}")
        elif self.column:
            parts.append(f"{role.noun}s from {self.column!r}")
        elif self.keys and role is not SCORE:
            parts.append("each row is a positive")
        if keys and self.keys:
            noun = "pairs" if self.is_long else "ids"
            parts.append(f"{noun} from {listing(self.keys)}")
        if parts:
            note(f"{self.table.name}: {'; '.join(parts)}")
        used = [*self.columns, *self.keys, self.entry_labels, self.predicted_class]
        if unused := without(among, used):
            note(f"{self.table.name}: not used: {listing(unused, 12)}")


@dataclass(frozen=True)
class ColumnSearch:
    """A search among the `free` columns of a table for those that have a role."""

    table: Table
    role: Role
    free: list[str]
    wants_matrix: bool = False  # Whether a row is expected to have a value for each label.

    def by_name(self, members: Iterable[str] = (), names_of: Role | None = None) -> Columns:
        """Find the column with a usual name, or the `members` that differ only in a class.

        The names are the role's own, unless those of another are to be tried.
        """
        names_of = names_of or self.role
        families = class_families(members, names_of)
        lone = without(self.free, family_members(families))
        usual = called(names_of.names, lone)
        if not families or (usual and not self.wants_matrix):
            return self.only_one(self._rivals(usual))
        if len(families) > 1:
            answers = [flag(self.role.flag, pattern) for pattern in families]
            doubt = f"has several sets of columns that may be the {self.role.noun}s"
            raise question(f"{self.table.name} {doubt}", *answers)
        (family,) = families.values()
        return family

    def only_one(self, candidates: Sequence[str]) -> Columns:
        """Accept one candidate or none, and ask the user to choose among several."""
        if len(candidates) > 1:
            doubt = f"{self.table.name}: any of {listing(candidates)} may be the {self.role.noun}s"
            answers = [flag(self.role.flag, column) for column in candidates]
            raise question(doubt, *answers)
        return as_labels(candidates)

    def not_found(self, candidates: Sequence[str], *more_answers: str) -> ValueError:
        table = self.table
        role = self.role
        if len(table.columns) == 1 and " " in table.header[0]:
            answers = [flag("--separator", " ", means="if spaces separate the columns")]
        elif candidates:
            means = f"if it holds the {role.noun}s"
            answers = [flag(role.flag, column, means=means) for column in candidates[:6]]
        else:
            answers = [f"{role.flag} COLUMN"]
        columns = listing(table.columns, 12)
        doubt = f"no column of {role.noun}s was found among {columns} in {table.name}"
        return question(doubt, *answers, *more_answers)

    def _rivals(self, usual: list[str]) -> list[str]:
        """Drop a "y" or a "p", unless it holds the same kind of values as a longer name does."""
        kinds = {self._kind(column) for column in usual if len(column) > 1}
        return [column for column in usual if self._kind(column) in kinds] or usual

    def _kind(self, column: str) -> tuple[bool, bool]:
        return self.table.is_binary(column), self.table.has_fractions(column)


def named_column(table: Table, name: str, option: str) -> str:
    """Return the column that a flag gives by its name, or by its number from 1."""
    if column := table.lookup(name):
        return column
    for number, column in enumerate(table.columns, 1):
        if name == str(number):
            return column
    raise ValueError(f"{option} is {name!r}, but {table.name} has {listing(table.columns, 12)}")


def side_column(table: Table, option: str, options: ReadOptions) -> str | None:
    """Return the first table's column for a flag such as --by; None if the truth may have it."""
    name = options.side_columns.get(option)
    if name is None:
        return None
    if options.truth and not name.isdecimal():
        return table.lookup(name)
    return named_column(table, name, option)


def flagged_columns(table: Table, role: Role, given: Sequence[str]) -> Columns:
    """Return the columns that a repeated flag names. A label is the name, or what `*` matches."""
    columns: dict[str, str] = {}
    for name in given:
        found = _starred(table, name) or as_labels([named_column(table, name, role.flag)])
        if repeated := found.keys() & columns.keys():
            raise ValueError(f"{role.flag} names the label {min(repeated)!r} twice")
        columns |= found
    return columns


def _starred(table: Table, name: str) -> Columns:
    before, star, after = name.partition("*")
    if not star:
        return {}
    pattern = re.compile(f"{re.escape(before)}(.+){re.escape(after)}", re.IGNORECASE)
    matches = map(pattern.fullmatch, table.columns)
    return {match[1]: match[0] for match in matches if match}


def unclaimed(table: Table, options: ReadOptions) -> list[str]:
    """Return the columns that no flag has given a role. That of --groups may be the id too."""
    side_flags = without(options.side_columns, ["--groups"])
    claimed = [side_column(table, option, options) for option in side_flags]
    claimed += [named_column(table, name, "--id") for name in options.id]
    groups = table.lookup(options.groups)
    if groups and not is_id_name(groups) and bare(groups) not in GROUPS:
        claimed.append(groups)
    return without(table.columns, claimed)


def as_labels(columns: Iterable[str]) -> Columns:
    return {column: column for column in columns}


def without(columns: Iterable[str], *others: Iterable[str | None]) -> list[str]:
    taken = set[str | None]().union(*others)
    return [column for column in columns if column not in taken]


def where(test: Callable[[str], object], columns: Iterable[str]) -> list[str]:
    return list(filter(test, columns))


def called(usual: frozenset[str], columns: Iterable[str]) -> list[str]:
    return [column for column in columns if bare(column) in usual]


def not_called(usual: frozenset[str], columns: Iterable[str]) -> list[str]:
    return [column for column in columns if bare(column) not in usual]


def suggesting(role: Role, columns: Iterable[str]) -> list[str]:
    return [column for column in columns if suggests(column, role)]


def present(table: Table, names: Iterable[str | None]) -> list[str]:
    """Return the table's own spelling of each of these columns that it has."""
    return [column for column in map(table.lookup, names) if column]
