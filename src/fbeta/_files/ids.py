"""Which columns identify a row: one id, or the group and the item of a long table."""

import re

from fbeta._files.columns import (
    has_fractions,
    is_binary,
    is_distinct,
    is_nested,
    lookup,
    named,
)
from fbeta._files.names import (
    BOOKKEEPING,
    GROUP,
    ID,
    ITEM,
    LABEL,
    OTHER_ID,
    PREDICTION,
    SCORE,
    USUAL,
    bare,
)
from fbeta._files.options import Request
from fbeta._files.table import Table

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
    table: Table, request: Request, among: list[str], partner: Table | None, *, long: bool
) -> tuple[str, ...]:
    """The id, or with `long` perhaps a pair. `partner` is the table that will be joined to this."""
    by = named(table, request.by, "--by") if request.by and long else None
    given = tuple(dict.fromkeys(named(table, name, "--id") for name in request.id))
    if len(given) > 1 + long:
        raise ValueError(f"--id can name {'two columns' if long else 'one column'} of {table.name}")
    if len(given) == 2:
        return given
    ids = list(given) or id_like(table, among)
    shared = [c for c in among if partner and lookup(partner, c) and bare(c) not in LABEL.names]
    if long and (pair := _find_pair(table, by, ids, among, shared, partner, fixed=bool(given))):
        alone = [key for key in pair if partner and lookup(partner, key)]
        # A truth table that needs only one of the two shows that one to be an id.
        return (alone[0],) if alone == [pair[1]] and is_distinct(table, pair[1]) else pair
    in_partner = set(shared)
    in_both = [column for column in ids if column in in_partner]
    return tuple(given or in_both[:1] or ids[:1] or shared[: len(shared) == 1])


def _find_pair(
    table: Table,
    by: str | None,
    ids: list[str],
    among: list[str],
    shared: list[str],
    partner: Table | None,
    *,
    fixed: bool,
) -> tuple[str, str] | None:
    if fixed and by and by != ids[0]:
        return by, ids[0]
    groups = [by] if by else ids if fixed else [c for c in among if bare(c) in GROUP.names] + ids
    items = [column for column in among if bare(column) in ITEM.names]
    if partner and not items and not fixed:
        candidates = {by, *shared}
        both = [c for c in table.columns if c in candidates]
        known = {*map(bare, both), *LABEL.names}
        rest = [c for c in partner.columns if bare(c) not in known]
        if len(both) == 2 and not rest:
            return (both[1], both[0]) if both[1] == by else (both[0], both[1])
    if groups and not is_distinct(table, groups[0]):
        guesses = [c for c in among if bare(c) in LABEL.names and not is_binary(table, c)]
        guesses = (ids if by else []) + guesses + (ids if partner else [])
        spoken_for = USUAL | BOOKKEEPING
        others = [c for c in among if bare(c) not in spoken_for and not has_fractions(table, c)]
        guesses += others if by and len(others) == 1 and not is_binary(table, others[0]) else []
        items += [c for c in guesses if c != groups[0] and is_distinct(table, groups[0], c)]
    elif not by and groups and bare(groups[0]) not in GROUP.names:
        return None  # It is an id by itself.
    items = [item for item in items if item not in groups[:1]]
    return (groups[0], items[0]) if groups and items else None
