"""Finding columns by the user's word, by their names and by what they hold; and their `Layout`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fbeta._base.messages import listing
from fbeta._files.feedback import flag, note, question
from fbeta._files.formats.table import ArrayTable, Table, distinct_texts
from fbeta._files.names import LISTS, NUMBER, SCORE, Role, as_number, bare, class_families, meaning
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
        """The columns of values."""
        return list(self.by_label.values())

    @property
    def column(self) -> str | None:
        """The column of values, if there is just one."""
        return self.columns[0] if len(self.by_label) == 1 else None

    @property
    def is_wide(self) -> bool:
        """Whether it has a column for each label."""
        return len(self.by_label) > 1

    @property
    def has_nested_cells(self) -> bool:
        """Whether its one column holds lists or maps."""
        return self.column is not None and is_nested(self.table, self.column)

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
        if self.column is None or self.has_nested_cells:
            return False
        return bare(self.column) not in LISTS

    def announce(self, role: Role, *, keys: bool = True) -> None:
        """Tell the user what was chosen."""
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

    def account_for(self, among: Iterable[str]) -> None:
        """Name those of these columns that play no part."""
        helpers = [self.entry_labels or "", self.predicted_class or ""]
        unused = without(among, self.columns, self.keys, helpers)
        if unused and not isinstance(self.table, ArrayTable):
            note(f"{self.table.name}: not used: {listing(unused, 12)}")


def named(table: Table, name: str, option: str) -> str:
    """The column that a flag names, or numbers from 1."""
    if column := table.lookup(name):
        return column
    if name in map(str, range(1, len(table.columns) + 1)):
        return table.columns[int(name) - 1]
    raise ValueError(f"{option} is {name!r}, but {table.name} has {listing(table.columns, 12)}")


def flagged_columns(table: Table, given: Sequence[str], option: str) -> Columns:
    """The columns that a repeated flag names, by label: what a `*` stands for, or the name."""
    columns: dict[str, str] = {}
    for name in given:
        before, star, after = map(re.escape, name.partition("*"))
        pattern = re.compile(f"{before}(.+){after}", re.IGNORECASE)
        matches = map(pattern.fullmatch, table.columns if star else ())
        starred = {match[1]: match[0] for match in matches if match}
        found = starred or as_labels([named(table, name, option)])
        for label in found.keys() & columns.keys():
            raise ValueError(f"{option} names the label {label!r} twice")
        columns |= found
    return columns


def unclaimed(table: Table, options: ReadOptions, label: Sequence[str]) -> list[str]:
    """The columns that no flag has given a part, other than that of --groups, often the ids."""
    flags = {
        "--by": options.by,
        "--sample-weight": options.sample_weight,
        "--presence": options.presence,
    }
    claimed = [named(table, name, option) for option, name in flags.items() if name]
    claimed += [named(table, name, "--id") for name in options.id]
    return without(table.columns, claimed, flagged_columns(table, label, "--label").values())


def by_name(
    table: Table, role: Role, free: list[str], members: Iterable[str], *, wants_matrix: bool
) -> Columns:
    """The column with a usual name for a part, or the `members` that differ only in a class."""
    families = class_families(members, role)
    in_families = [family.values() for family in families.values()]
    usual = [column for column in without(free, *in_families) if bare(column) in role.names]
    if len(families) > 1 and (wants_matrix or not usual):
        doubt = f"{table.name} has several sets of columns that may be the {role.noun}s"
        raise question(doubt, *(flag(role.flag, pattern) for pattern in families))
    if families and (wants_matrix or not usual):
        return next(iter(families.values()))
    # A "y" or a "p" is a rival to a longer name only if it holds the same kind of values.
    longer = [column for column in usual if len(column) > 1]
    kinds = {(is_binary(table, column), table.has_fractions(column)) for column in longer}
    alike = [c for c in usual if (is_binary(table, c), table.has_fractions(c)) in kinds]
    return only_one(table, role, alike or usual)


def only_one(table: Table, role: Role, candidates: Sequence[str]) -> Columns:
    """The candidate for a part, or none. Of several, the user must choose."""
    if len(candidates) > 1:
        doubt = f"{table.name}: any of {listing(candidates)} may be the {role.noun}s"
        raise question(doubt, *(flag(role.flag, column) for column in candidates))
    return as_labels(candidates)


def not_found(table: Table, role: Role, candidates: Sequence[str], *more: str) -> ValueError:
    """The refusal of a table in which nothing names the column for a part."""
    answers = [flag(role.flag, c, means=f"if it holds the {role.noun}s") for c in candidates[:6]]
    if len(table.columns) == 1 and " " in table.header[0]:
        answers = [flag("--separator", " ", means="if spaces separate the columns")]
    columns = listing(table.columns, 12)
    doubt = f"no column of {role.noun}s was found among {columns} in {table.name}"
    return question(doubt, *answers or [f"{role.flag} COLUMN"], *more)


def as_labels(columns: Iterable[str]) -> Columns:
    """Columns whose names are their labels."""
    return {column: column for column in columns}


def without(columns: Iterable[str], *others: Iterable[str]) -> list[str]:
    """The columns that are in none of the others, in their order."""
    taken = set[str]().union(*others)
    return [column for column in columns if column not in taken]


def discrete(table: Table, among: Iterable[str]) -> list[str]:
    """The columns without fractions, which can be labels or ids."""
    return [column for column in among if not table.has_fractions(column)]


def has_numbers(table: Table, column: str) -> bool:
    """Whether any of the first cells is a number."""
    return any(map(NUMBER.fullmatch, table.first_cells(column)))


def has_probabilities(table: Table, column: str) -> bool:
    """Whether the first cells have fractions, and no number below 0 or above 1."""
    numbers = map(as_number, filter(NUMBER.fullmatch, table.first_cells(column)))
    return table.has_fractions(column) and all(0 <= number <= 1 for number in numbers)


def is_binary(table: Table, column: str) -> bool:
    """Whether the first cells are all 0/1, yes/no or the like."""
    cells = table.first_cells(column)
    return bool(cells) and all(meaning(cell) is not None for cell in cells)


def empty_columns(table: Table, among: Iterable[str]) -> list[str]:
    """Those that are empty in every row, and not merely in the first."""
    empty = [column for column in among if begins_empty(table, column)]
    for batch in table.batches(empty) if empty else ():
        empty = [column for column in empty if not distinct_texts(batch[column].unique())]
    return empty


def begins_empty(table: Table, column: str) -> bool:
    """Whether the first cells are all empty."""
    return not (table.first_cells(column) or table.head[column].dtype.is_nested())


def is_distinct(table: Table, *columns: str) -> bool:
    """Whether the first rows all differ in these columns."""
    return table.head[list(columns)].n_unique() == table.head.height


def is_nested(table: Table, column: str) -> bool:
    """Whether the cells are lists or maps, as such or in JSON."""
    return table.head[column].dtype.is_nested() or are_printed_lists(table.first_cells(column))


def are_printed_lists(cells: Sequence[str]) -> bool:
    """Whether most of these texts, none of them empty, are in brackets or braces."""
    return 2 * sum(cell[0] + cell[-1] in ("[]", "{}") for cell in cells) > len(cells)
