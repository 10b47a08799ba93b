"""Which columns identify a row, which columns of a second table match them, and their values.

The keys are one id, or the group and the item of a long table.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import polars as pl

from fbeta._core.messages import listing
from fbeta._io.column_names import (
    GROUPS,
    ITEMS,
    LABEL,
    LISTS,
    OF_VALUES,
    PREDICTION,
    ROW_NUMBERS,
    bare,
    is_id_name,
    suggests,
)
from fbeta._io.feedback import counted, flag, question, shorten
from fbeta._io.formats.table import ArrayTable, Table, as_text
from fbeta._io.layout.columns import (
    Layout,
    called,
    named_column,
    not_called,
    present,
    side_column,
    where,
    without,
)
from fbeta._io.options import RECORD_FLAGS, ReadOptions

BY_POSITION = "--by-position (if the rows are in the same order)"

_Keys = tuple[str, ...]


def find_keys(
    table: Table, options: ReadOptions, free: list[str], partner: Table | None, *, may_be_long: bool
) -> _Keys:
    """Find the first table's id, or its group and item. `partner` will be joined to it."""
    most_keys = 2 if may_be_long else 1
    given = list(dict.fromkeys(named_column(table, name, "--id") for name in options.id))
    if len(given) > most_keys:
        allowed = "two columns" if may_be_long else "one column"
        raise ValueError(f"--id can name {allowed} of {table.name}")
    if len(given) == most_keys:
        return tuple(given)
    by = side_column(table, "--by", options) if may_be_long else None
    records = tuple(filter(None, (side_column(table, each, options) for each in RECORD_FLAGS)))
    joins_by_id = given or (partner and present(partner, id_like(table, free)))
    if len(records) == most_keys == 2 and not joins_by_id:
        return records
    if len(records) == 1 and may_be_long:
        by = by or records[0]
    if options.tuned_on and not given:
        saved = [table.lookup(name) for name in options.tuned_on.id]
        usable = [column for column in saved if column and column in (*free, by)]
        if len(usable) == len(saved) == most_keys:
            return tuple(usable)

    if options.by_position or isinstance(partner, ArrayTable):
        partner = None  # Its columns will not be matched with these.
    if may_be_long and (pair := _find_pair(table, free, given, by, partner)):
        group, item = pair
        # A partner that needs only the item shows that one to be an id.
        needs_only_item = partner and partner.lookup(item) and not partner.lookup(group)
        return (item,) if needs_only_item and table.is_distinct(item) else pair
    if given:
        return tuple(given)
    if partner:
        return _id_for_join(table, partner, free)
    return tuple(id_like(table, free)[:1])


def _find_pair(
    table: Table, free: list[str], given: list[str], by: str | None, partner: Table | None
) -> _Keys:
    """Find a group and an item by the flags, the partner, their names, or as the only fit."""
    if by and given and by != given[0]:
        return by, given[0]
    items = called(ITEMS, free)
    if partner and not given and not items and (pair := _shared_pair(table, partner, free, by)):
        return pair
    ids = given or id_like(table, free)
    groups = [by] if by else given or called(GROUPS, free) or ids
    if not groups:
        return ()
    group = groups[0]
    repeats = not table.is_distinct(group)
    items = without(items, [group])
    if items and (repeats or by or bare(group) in GROUPS):
        return group, items[0]
    if repeats:
        for candidates in _possible_items(table, free, ids, by, partner):
            items = without(candidates, [group])
            fitting = [item for item in items if table.is_distinct(group, item)]
            if len(fitting) == 1:
                return group, fitting[0]
    return ()


def _possible_items(
    table: Table, free: list[str], ids: list[str], by: str | None, partner: Table | None
) -> Iterator[list[str]]:
    """Yield the columns that may be the item though not named so, the likeliest kind first."""
    if partner:
        yield where(partner.lookup, ids)
    if by:
        yield ids
    yield [column for column in called(LABEL.names, free) if not table.is_binary(column)]
    if partner:
        yield ids
    others = where(table.is_single, not_called(OF_VALUES, free))
    if by and len(others) == 1 and not table.is_binary(others[0]):
        yield others


def _shared_pair(table: Table, partner: Table, free: list[str], by: str | None) -> _Keys:
    """Return the two columns that the partner shares, if it has no others but its labels."""
    pair = where(partner.lookup, not_called(LABEL.names, free))
    pair = without_row_numbers(table, pair)
    if by:
        pair = [by, *without(pair, [by])]
    unshared = not_called(LABEL.names.union(map(bare, pair)), partner.columns)
    if len(pair) != 2 or without_row_numbers(partner, unshared):
        return ()
    has_scores = any(map(table.has_fractions, table.columns))
    if not has_scores and _are_ids_and_labels(table, partner, pair):
        return ()
    return tuple(pair)


def _are_ids_and_labels(table: Table, partner: Table, pair: list[str]) -> bool:
    for key, other in permutations(pair):
        theirs = partner.lookup(other)
        are_labels = _are_labels(table, other) or (theirs and _are_labels(partner, theirs))
        if are_labels and table.is_distinct(key):
            return True
    return False


def _are_labels(table: Table, column: str) -> bool:
    """Return whether a column holds lists of labels, or just two labels."""
    if bare(column) in LISTS or table.is_nested(column):
        return True
    if bare(column) in ITEMS | GROUPS or is_id_name(column):
        return False
    if table.is_binary(column) or len(table.first_cells(column)) <= 2 < table.head.height:
        return True
    texts = table.head[column].cast(pl.String).fill_null("")
    return texts.str.contains("^$| ").any()  # An empty cell or a space shows a list.


def _id_for_join(table: Table, partner: Table, free: list[str]) -> _Keys:
    """Find the id that the partner shares: one that is named so, or that no other disputes."""
    ids = id_like(table, free)
    shared = where(partner.lookup, [*ids, *without(free, ids)])
    named_ids = without_row_numbers(table, where(is_id_name, ids))
    if in_both := where(partner.lookup, named_ids):
        key = next(filter(table.is_distinct, in_both), in_both[0])
        (their_key,) = present(partner, [key])
        if not (_counts_rows(table, key) and _counts_rows(partner, their_key)):
            return (key,)
        # Whatever its name, a count of the rows may have been made afresh.
        rivals = [column for column in without(shared, [key]) if _could_be_id(table, column)]
        return (_undisputed(table, partner, [key, *rivals]),)
    candidates = [column for column in shared if column in ids or _could_be_id(table, column)]
    each_has_own_id = named_ids and any(map(is_id_name, partner.columns))
    if each_has_own_id or not candidates:
        return tuple(ids[:1])
    return (_undisputed(table, partner, candidates),)


def _undisputed(table: Table, partner: Table, candidates: list[str]) -> str:
    """Return the first of these ids, provided that the others would match the rows alike."""
    key, *rivals = candidates
    if all(_match_alike(table, partner, key, rival) for rival in rivals):
        return key
    # Row numbers may have been made afresh after sorting, so they yield to any that disagrees.
    firm = without_row_numbers(table, candidates) or candidates
    if all(_match_alike(table, partner, firm[0], rival) for rival in firm[1:]):
        return firm[0]
    doubt = f"{listing(candidates)} would match {table.name} with {partner.name} differently"
    raise question(doubt, *(flag("--id", column) for column in firm))


def _match_alike(table: Table, partner: Table, key: str, rival: str) -> bool:
    """Return whether the rows that agree in the rival agree in the key as well."""

    def rows(side: Table) -> pl.DataFrame:
        texts = [as_text(side, column) for column in present(side, (key, rival))]
        return pl.DataFrame(texts, schema=["key", "rival"]).unique("rival", keep="none")

    both = rows(table).join(rows(partner), on="rival")
    return (both["key"] == both["key_right"]).all()


# The keys of a second table.


def find_joined_keys(table: Table, free: list[str], first: Layout) -> _Keys:
    """Find a second table's keys among its `free` columns, by name or else by their values."""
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
        return tuple(id_like(table, free)[:1])
    return _id_under_another_name(table, free, first)


def _id_under_another_name(table: Table, free: list[str], first: Layout) -> _Keys:
    """Return the column that has some of the first table's ids, or else the likeliest id."""
    leading = table.columns[0]
    candidates = id_like(table, free)
    if not candidates and leading in free and _could_be_repeated_id(table, leading):
        candidates = [leading]
    known = as_text(first.table, first.keys[0]).implode()
    meeting = [column for column in candidates if as_text(table, column).is_in(known).any()]
    meeting = without_row_numbers(table, meeting) or meeting
    if len(meeting) > 1:
        doubt = f"{table.name}: any of {listing(meeting)} may hold the ids of {first.table.name}"
        raise ValueError(f"{doubt}; rename the right one to {first.keys[0]!r}")
    if meeting:
        return tuple(meeting)
    if len(table.columns) == 1 and not is_id_name(leading):
        return ()  # A lone column with none of the ids holds classes.
    return tuple(candidates[:1])


def _could_be_repeated_id(table: Table, column: str) -> bool:
    """Allow repeats beside other columns, since an id may have a row for each of its labels."""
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
    answers = pair_answers(first.table) if second.is_long else []
    if second.columns and first.table.height == second.table.height:
        answers.append(BY_POSITION)
    doubt = f"{first.table.name} and {second.table.name} have no id in common"
    raise question(doubt, *answers or ["--id COLUMN (twice for a group and its item)"])


def _have_ids(first: Layout, second: Layout) -> bool:
    """Return whether the keys are more than row numbers, or a shared column bears those out."""
    if not (_is_numbered(first) and _is_numbered(second)):
        return True
    shared = where(second.table.lookup, without(first.table.columns, first.keys))
    return any(_could_be_id(first.table, column) for column in shared)


def _is_numbered(layout: Layout) -> bool:
    key = layout.keys[0]
    return is_row_number(layout.table, key) and _counts_rows(layout.table, key)


def _unexplained(layout: Layout, options: ReadOptions) -> list[str]:
    """Return the columns that hold no values, and so might tell the rows apart."""
    table = layout.table
    if isinstance(table, ArrayTable):
        return []
    claimed = present(table, options.side_columns.values())
    return not_called(OF_VALUES, without(table.columns, layout.columns, claimed))


# What may be an id.


def id_like(table: Table, among: list[str]) -> list[str]:
    """List the columns named as ids, "id" first and row numbers last; then a likely first one."""
    ids = where(is_id_name, among)
    ids.sort(key=lambda column: (bare(column) != "id", is_row_number(table, column)))
    leading = table.columns[0]
    if leading in without(among, ids) and _could_be_id(table, leading):
        ids.append(leading)
    return ids


def _could_be_id(table: Table, column: str) -> bool:
    """Return whether a column's first rows all differ, and are neither scores nor labels."""
    if suggests(column, LABEL) or suggests(column, PREDICTION):
        return False
    if bare(column) in OF_VALUES or len(table.columns) == 1 or not table.is_single(column):
        return False
    has_name = table.header[table.columns.index(column)].strip()
    if has_name and table.is_binary(column):
        return False
    cells = table.first_cells(column)
    is_fasttext = cells and cells[0].startswith("__label__")
    return not is_fasttext and table.is_distinct(column)


def is_row_number(table: Table, column: str) -> bool:
    """Recognise the index that pandas and R write, by its name or its lack of one."""
    if bare(column) in ROW_NUMBERS:
        return True
    return column == table.columns[0] and not table.header[0].strip() and any(table.header)


def without_row_numbers(table: Table, columns: list[str]) -> list[str]:
    return [column for column in columns if not is_row_number(table, column)]


def _counts_rows(table: Table, column: str) -> bool:
    cells = table.first_cells(column)
    numerals = [str(number) for number in range(len(cells) + 1)]
    return bool(cells) and cells in (numerals[:-1], numerals[1:])


def pair_answers(table: Table) -> list[str]:
    """Return the --id flags for each two columns that would make a long table of this one."""
    columns = where(table.is_single, table.columns)[:10]
    labels = where(table.is_binary, called(OF_VALUES, columns))
    columns = without_row_numbers(table, without(columns, labels))
    pairs = [pair for pair in combinations(columns, 2) if table.is_distinct(*pair)]
    return [flag("--id", *pair, means="if they are a group and its item") for pair in pairs[:4]]


# The values of the keys.


def read_keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Read columns of ids as text in one Unicode form, named by their position."""
    table.load(columns)
    keys = {}
    for at, column in enumerate(columns):
        texts = as_text(table, column).str.normalize("NFC")
        table.refuse_first(column, texts == "", "cannot identify a row")
        keys[str(at)] = texts
    return pl.DataFrame(keys)


def unique_keys(table: Table, columns: Sequence[str], *remedies: str) -> pl.DataFrame:
    """Read ids or pairs, and refuse any that is repeated."""
    keys = read_keys(table, columns)
    repeat = describe_repeat(table, keys)
    if repeat is None:
        return keys
    tried = flag("--id", *columns) + " "
    other_pairs = [answer for answer in pair_answers(table) if not answer.startswith(tried)]
    if other_pairs or remedies:
        raise question(repeat, *other_pairs, *remedies)
    raise ValueError(f"{repeat}; remove one of the two")


def describe_repeat(table: Table, keys: pl.DataFrame) -> str | None:
    if keys.n_unique() == keys.height:
        return None
    is_repeat = ~pl.struct(pl.all()).is_first_distinct()
    repeats = keys.select(is_repeat).to_series().arg_true()
    key = keys.row(repeats[0], named=True)
    original = keys.with_row_index().filter(**key).item(0, "index")
    return (
        f"{table.place(repeats[0])}: {describe_key(*key.values())} is also at "
        f"{table.place(original)} ({counted(len(repeats), 'repeat')} in all)"
    )


def describe_key(*key: str) -> str:
    if len(key) == 1:
        return shorten(f"the id {key[0]!r}")
    return shorten(f"the pair {key!r}")
