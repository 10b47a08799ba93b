"""Which columns of a second table match its rows with those of the first."""

from fbeta._core.messages import listing
from fbeta._io.feedback import question
from fbeta._io.formats.cells import as_text
from fbeta._io.formats.table import ArrayTable, Table
from fbeta._io.layout import keys
from fbeta._io.layout.columns import Layout, called, not_called, present, where, without
from fbeta._io.names import GROUPS, ITEMS, LABEL, OF_VALUES, bare, is_id_name
from fbeta._io.options import ReadOptions


def find_joined_keys(table: Table, free: list[str], first: Layout) -> keys.Keys:
    """The keys among a second table's `free` columns: by their names, or else by their values."""
    namesakes = [column for column in present(table, first.keys) if column in free]
    if namesakes and len(namesakes) == len(first.keys):
        return tuple(namesakes)
    groups = namesakes + called(GROUPS, free)
    items = called(ITEMS, without(free, groups))
    has_one_value_an_id = len(first.keys) == 1 and not first.is_matrix
    if groups and items and not has_one_value_an_id:
        return groups[0], items[0]
    if namesakes:
        return tuple(namesakes)
    if not first.keys:
        return tuple(keys.id_like(table, free)[:1])
    return _id_under_another_name(table, free, first)


def _id_under_another_name(table: Table, free: list[str], first: Layout) -> keys.Keys:
    """The column that has some of the first table's ids, or else the likeliest id."""
    leading = table.columns[0]
    candidates = keys.id_like(table, free)
    if not candidates and leading in free and _may_be_id(table, leading):
        candidates = [leading]
    known = as_text(first.table, first.keys[0]).implode()
    meeting = [column for column in candidates if as_text(table, column).is_in(known).any()]
    meeting = keys.without_row_numbers(table, meeting) or meeting
    if len(meeting) > 1:
        doubt = f"{table.name}: any of {listing(meeting)} may hold the ids of {first.table.name}"
        raise ValueError(f"{doubt}; rename the right one to {first.keys[0]!r}")
    if meeting:
        return tuple(meeting)
    if len(table.columns) == 1 and not is_id_name(leading):
        return ()  # A lone column with none of the ids holds classes.
    return tuple(candidates[:1])


def _may_be_id(table: Table, column: str) -> bool:
    """Beside other columns an id may repeat, since it may have a row for each of its labels."""
    if table.is_binary(column) or bare(column) in LABEL.names:
        return False
    return len(table.columns) > 1 or table.is_distinct(column)


def check_matchable(first: Layout, second: Layout, options: ReadOptions) -> None:
    """Allow position, or row numbers, to match two files only if one has nothing else to go by."""
    both_have_keys = bool(first.keys and second.keys)
    if both_have_keys and (options.id or _have_ids(first, second)):
        return
    for layout in (first, second):
        rest = _unexplained(layout, options)
        if both_have_keys:
            rest = without(rest, layout.keys)
        if not rest:
            return
    answers = keys.pair_answers(first.table) if second.is_long else []
    if second.columns and first.table.height == second.table.height:
        answers.append(keys.BY_POSITION)
    doubt = f"{first.table.name} and {second.table.name} have no id in common"
    raise question(doubt, *answers or ["--id COLUMN (twice for a group and its item)"])


def _have_ids(first: Layout, second: Layout) -> bool:
    """Whether the keys are more than row numbers, or another shared column bears those out."""
    if not (_is_numbered(first) and _is_numbered(second)):
        return True
    shared = where(second.table.lookup, without(first.table.columns, first.keys))
    return any(keys.could_be_id(first.table, column) for column in shared)


def _is_numbered(layout: Layout) -> bool:
    key = layout.keys[0]
    return keys.is_row_number(layout.table, key) and keys.counts_rows(layout.table, key)


def _unexplained(layout: Layout, options: ReadOptions) -> list[str]:
    """The columns that hold no values, and so might tell the rows apart."""
    table = layout.table
    if isinstance(table, ArrayTable):
        return []
    claimed = present(table, (options.by, options.groups, options.sample_weight))
    return not_called(OF_VALUES, without(table.columns, layout.columns, claimed))
