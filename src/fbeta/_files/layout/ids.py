"""Which columns identify a row: one id, or the group and the item of a long table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import polars as pl

from fbeta._files.formats.table import Table
from fbeta._files.layout.columns import (
    has_fractions,
    is_binary,
    is_distinct,
    is_nested,
    lookup,
    named,
    without,
)
from fbeta._files.layout.rules import Choice, choose, firm, weak
from fbeta._files.names import (
    BOOKKEEPING,
    GROUP,
    ID,
    ITEM,
    LABEL,
    LISTS,
    OTHER_ID,
    PREDICTION,
    SCORE,
    USUAL,
    Role,
    bare,
)
from fbeta._files.options import ReadOptions

_ROW_NUMBER_NAMES = {"index", "idx", "unnamed0", "indexlevel0"}
_ENDS_IN_ID = re.compile(r".*([_ .-](?i:id)|[a-z]I[dD])")


def is_id_name(column: str) -> bool:
    """Whether a name is that of an id, such as "index" or "target_id"."""
    name = bare(column)
    return name in ID.names or name in OTHER_ID.names or bool(_ENDS_IN_ID.fullmatch(column))


def is_row_number(table: Table, column: str) -> bool:
    """Whether a column is the index that pandas and R write, by its name or its lack of one."""
    unnamed = column == table.columns[0] and not table.header[0].strip() and any(table.header)
    return unnamed or bare(column) in _ROW_NUMBER_NAMES


def id_like(table: Table, among: list[str]) -> list[str]:
    """The columns that could be ids, the likeliest first."""
    first = table.columns[0]
    found = [
        *(column for column in among if bare(column) in ID.names),
        *filter(_ENDS_IN_ID.fullmatch, among),
        *(column for column in among if bare(column) in OTHER_ID.names),
    ]
    if first in among and len(table.columns) > 1 and is_distinct(table, first):
        taken = bare(first) in LABEL.names | SCORE.names | PREDICTION.names
        values = has_fractions(table, first) or is_nested(table, first)
        if not (taken or values or (is_binary(table, first) and table.header[0].strip())):
            found.append(first)
    return list(dict.fromkeys(found))


def find_keys(
    table: Table,
    options: ReadOptions,
    free: list[str],
    partner: Table | None,
    *,
    may_be_long: bool,
) -> Choice:
    """The id, or perhaps a group and an item. `partner` will be joined to this table."""
    by = None
    if options.by and may_be_long:
        by = named(table, options.by, "--by")
    given = list(dict.fromkeys(named(table, name, "--id") for name in options.id))
    if len(given) > 2 and may_be_long:
        raise ValueError(f"--id can name two columns of {table.name}")
    if len(given) > 1 and not may_be_long:
        raise ValueError(f"--id can name one column of {table.name}")
    if options.by_position:
        partner = None
    search = _KeySearch(table, free, given, by, partner)
    return choose(_PAIR_RULES + _ID_RULES if may_be_long else _ID_RULES, search)


@dataclass(frozen=True)
class _KeySearch:
    table: Table
    free: list[str]
    given: list[str]  # By --id.
    by: str | None
    partner: Table | None

    @cached_property
    def ids(self) -> list[str]:
        return self.given or id_like(self.table, self.free)

    @cached_property
    def shared(self) -> list[str]:
        """The columns that the partner has too, other than its truth."""
        return [c for c in self.free if self.in_partner(c) and bare(c) not in LABEL.names]

    @cached_property
    def group(self) -> str | None:
        """The column that would be the group, if this were a long table."""
        if self.by:
            return self.by
        return next(iter([*self.given, *self.called(GROUP), *self.ids]), None)

    def called(self, role: Role) -> list[str]:
        return [column for column in self.free if bare(column) in role.names]

    def in_partner(self, column: str) -> bool:
        return self.partner is not None and lookup(self.partner, column) is not None

    def as_id(self, column: str) -> Choice | None:
        """An id is firm by a flag or by its name. A row number may have been made afresh."""
        if self.given or (is_id_name(column) and not is_row_number(self.table, column)):
            return firm([column])
        return weak([column])

    def as_pair(self, group: str, item: str) -> Choice | None:
        """A pair, unless a partner that needs only the item shows that one to be an id."""
        needs_only_item = self.in_partner(item) and not self.in_partner(group)
        if needs_only_item and is_distinct(self.table, item):
            return self.as_id(item)
        if is_row_number(self.table, group) and not self.given:
            return weak([group, item])
        return firm([group, item])


def _pair_by_flags(search: _KeySearch) -> Choice | None:
    """--id twice, or --by and --id."""
    if len(search.given) == 2:
        return firm(search.given)
    if search.given and search.by and search.by not in search.given:
        return search.as_pair(search.by, search.given[0])
    return None


def _pair_in_partner(search: _KeySearch) -> Choice | None:
    """The two columns that the partner shares, if it has no others but its labels."""
    if search.partner is None or search.given or search.called(ITEM):
        return None
    candidates = {search.by, *search.shared}
    both = [column for column in search.table.columns if column in candidates]
    known = {*map(bare, both), *LABEL.names}
    if len(both) != 2 or any(bare(column) not in known for column in search.partner.columns):
        return None
    if both[1] == search.by:
        both.reverse()
    if _is_submission(search.table, search.partner, both):
        return None
    return search.as_pair(*both)


def _is_submission(table: Table, partner: Table, shared: list[str]) -> bool:
    """Whether the two columns are ids and their lists, as in `order_id,products`."""
    if any(has_fractions(table, column) for column in table.columns):
        return False
    return any(
        is_distinct(table, key) and (_are_lists(table, other) or _are_lists(partner, other))
        for key, other in permutations(shared)
    )


def _are_lists(table: Table, name: str) -> bool:
    column = lookup(table, name)
    if column is None:
        return False
    if bare(column) in LISTS or is_nested(table, column):
        return True
    cells = table.head[column].cast(pl.String).fill_null("")
    names_one = bare(column) in ITEM.names | GROUP.names or is_id_name(column)
    return not names_one and cells.str.contains("^$| ").any()


def _named_item(search: _KeySearch) -> Choice | None:
    """A column such as "product", beside a group that is not an id by itself."""
    group = search.group
    if group is None:
        return None
    is_called_group = search.by or bare(group) in GROUP.names
    items = without(search.called(ITEM), [group])
    if not items or (not is_called_group and is_distinct(search.table, group)):
        return None
    return search.as_pair(group, items[0])


def _distinguishing_item(search: _KeySearch) -> Choice | None:
    """Where the group repeats, a column that tells its rows apart."""
    table = search.table
    group = search.group
    if group is None or is_distinct(table, group):
        return None
    for item in _possible_items(search):
        if item != group and is_distinct(table, group, item):
            return search.as_pair(group, item)
    return None


def _possible_items(search: _KeySearch) -> Iterator[str]:
    """The likeliest first."""
    table = search.table
    if search.by:
        yield from search.ids
    yield from (column for column in search.called(LABEL) if not is_binary(table, column))
    if search.partner:
        yield from search.ids
    if search.by:
        spoken_for = USUAL | BOOKKEEPING
        others = [c for c in search.free if bare(c) not in spoken_for]
        others = [column for column in others if not has_fractions(table, column)]
        if len(others) == 1 and not is_binary(table, others[0]):
            yield others[0]


def _id_in_both(search: _KeySearch) -> Choice | None:
    """The likeliest id that the partner has too."""
    for column in search.ids:
        if column in search.shared:
            return search.as_id(column)
    return None


def _likeliest_id(search: _KeySearch) -> Choice | None:
    """What --id names, or else the first of `id_like`."""
    if not search.ids:
        return None
    return search.as_id(search.ids[0])


def _only_shared_column(search: _KeySearch) -> Choice | None:
    """The one column that both tables have, whatever it is called."""
    if len(search.shared) != 1:
        return None
    return search.as_id(search.shared[0])


_PAIR_RULES = (_pair_by_flags, _pair_in_partner, _named_item, _distinguishing_item)
_ID_RULES = (_id_in_both, _likeliest_id, _only_shared_column)
