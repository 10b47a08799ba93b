"""Which columns of a second table match its rows with those of the first."""

from typing import NamedTuple

from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import Table
from fbeta._files.layout.columns import is_binary, is_distinct, lookup, without
from fbeta._files.layout.ids import id_like
from fbeta._files.layout.layout import Layout
from fbeta._files.layout.rules import Choice, choose, firm, weak
from fbeta._files.names import GROUP, ITEM, LABEL, bare


class _JoinSearch(NamedTuple):
    table: Table
    free: list[str]
    first: Layout
    # The free columns that are called as the first table's keys are.
    namesakes: list[str]


def find_joined_keys(table: Table, free: list[str], first: Layout) -> Choice:
    """The id, or the group and the item, among the `free` columns."""
    namesakes = [column for key in first.keys if (column := lookup(table, key)) in free]
    return choose(_RULES, _JoinSearch(table, free, first, namesakes))


def _same_keys(search: _JoinSearch) -> Choice | None:
    """All of the first table's keys are here too."""
    if len(search.namesakes) < len(search.first.keys):
        return None
    return firm(search.namesakes)


def _named_pair(search: _JoinSearch) -> Choice | None:
    """A group and an item by their usual names, unless the first table has one value an id."""
    if len(search.first.keys) == 1 and not search.first.is_matrix:
        return None
    groups = [*search.namesakes, *(c for c in search.free if bare(c) in GROUP.names)]
    items = [column for column in without(search.free, groups) if bare(column) in ITEM.names]
    if not (groups and items):
        return None
    return firm([groups[0], items[0]])


def _one_same_key(search: _JoinSearch) -> Choice | None:
    """One of a long table's two keys."""
    return firm(search.namesakes[:1])


def _other_id(search: _JoinSearch) -> Choice | None:
    """An id under another name."""
    ids = id_like(search.table, search.free)
    if not ids:
        return None
    return weak(ids[:1])


def _leading_column(search: _JoinSearch) -> Choice | None:
    """The first column, unless it holds labels."""
    table = search.table
    first = search.first
    column = table.columns[0]
    if not first.keys or column not in search.free:
        return None
    if is_binary(table, column) or bare(column) in LABEL.names:
        return None
    if len(table.columns) == len(first.keys) == 1:  # It lists positive ids, or else classes.
        ids = as_text(first.table, first.keys[0])
        if not (is_distinct(table, column) and as_text(table, column).is_in(ids.implode()).any()):
            return None
    return weak([column])


_RULES = (_same_keys, _named_pair, _one_same_key, _other_id, _leading_column)
