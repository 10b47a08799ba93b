"""Which columns identify a row: one id, or the group and the item of a long table."""

from itertools import combinations, permutations

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import names
from fbeta._files.feedback import flag, question
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.layout.columns import Layout, named, own, without
from fbeta._files.names import GROUPS, ITEMS, LABEL, LISTS, OF_VALUES, bare, is_id_name
from fbeta._files.options import ReadOptions

BY_POSITION = "--by-position (if the rows are in the same order)"

Keys = tuple[str, ...]


def is_row_number(table: Table, column: str) -> bool:
    """Whether a column is the index that pandas and R write, by its name or its lack of one."""
    unnamed = column == table.columns[0] and not table.header[0].strip() and any(table.header)
    return unnamed or bare(column) in names.ROW_NUMBERS


def id_like(table: Table, among: list[str]) -> list[str]:
    """The columns that are named as ids, "id" first and row numbers last; then a leading one."""
    ids = list(filter(is_id_name, among))
    ids.sort(key=lambda column: (bare(column) != "id", is_row_number(table, column)))
    first = table.columns[0]
    return [*ids, first] if first in without(among, ids) and _could_be_id(table, first) else ids


def find_keys(
    table: Table, options: ReadOptions, free: list[str], partner: Table | None, *, may_be_long: bool
) -> Keys:
    """The id, or perhaps a group and an item. `partner` will be joined to this table."""
    given = list(dict.fromkeys(named(table, name, "--id") for name in options.id))
    if len(given) > 1 + may_be_long:
        most = "two columns" if may_be_long else "one column"
        raise ValueError(f"--id can name {most} of {table.name}")
    by = own(table, options.by, "--by", options) if may_be_long else None
    saved = options.tuned_on.id if options.tuned_on and not given else ()
    present = [column for column in map(table.lookup, saved) if column and column in [*free, by]]
    if len(present) == len(saved) == 1 + may_be_long:
        return tuple(present)
    if len(given) == 2:
        return tuple(given)
    partner = None if options.by_position or isinstance(partner, ArrayTable) else partner
    ids = given or id_like(table, free)
    if may_be_long and (pair := _find_pair(table, free, given, by, partner)):
        group, item = (partner is not None and partner.lookup(column) for column in pair)
        # A partner that needs only the item shows that one to be an id.
        return pair[1:] if item and not group and table.is_distinct(pair[1]) else pair
    return tuple(ids[:1]) if partner is None or given else _shared_id(table, partner, free, ids)


def pair_answers(table: Table) -> list[str]:
    """The flags for each two columns that would make a long table of this one."""
    columns = [c for c in table.columns if table.is_single(c)][:10]
    columns = [c for c in columns if bare(c) not in OF_VALUES or not table.is_binary(c)]
    columns = [column for column in columns if not is_row_number(table, column)]
    pairs = (pair for pair in combinations(columns, 2) if table.is_distinct(*pair))
    return [flag("--id", *pair, means="if they are a group and its item") for pair in pairs][:4]


def _could_be_id(table: Table, column: str) -> bool:
    """Whether a column's first rows differ, and are neither scores nor labels."""
    is_of_labels = names.suggests(column, LABEL) or names.suggests(column, names.PREDICTION)
    if is_of_labels or bare(column) in OF_VALUES or len(table.columns) == 1:
        return False
    has_name = table.header[table.columns.index(column)].strip()
    could_be = table.is_single(column) and not (has_name and table.is_binary(column))
    is_fasttext = "".join(table.first_cells(column)[:1]).startswith("__label__")
    return could_be and not is_fasttext and table.is_distinct(column)


def _counts_rows(table: Table, column: str | None) -> bool:
    cells = table.first_cells(column) if column else []
    return any(cells and cells == list(map(str, range(n, n + len(cells)))) for n in (0, 1))


def _called(usual: frozenset[str], among: list[str]) -> list[str]:
    return [column for column in among if bare(column) in usual]


def _find_pair(
    table: Table, free: list[str], given: list[str], by: str | None, partner: Table | None
) -> Keys:
    """A group and an item: by the flags, by the partner, by name, or as the only two that fit."""
    if given and by and by != given[0]:
        return by, given[0]
    ids = given or id_like(table, free)
    items = _called(ITEMS, free)
    if partner and not (given or items) and (pair := _shared_pair(table, partner, free, by)):
        return pair
    group = by or next(iter(given or [*_called(GROUPS, free), *ids]), None)
    if group is None:
        return ()
    repeats = not table.is_distinct(group)
    if (items := without(items, [group])) and (repeats or by or bare(group) in GROUPS):
        return group, items[0]
    others = [c for c in free if bare(c) not in OF_VALUES and table.is_single(c)]
    tiers = (
        [column for column in ids if partner and partner.lookup(column)],
        ids if by else [],
        [column for column in _called(LABEL.names, free) if not table.is_binary(column)],
        ids if partner else [],
        others if by and len(others) == 1 and not table.is_binary(others[0]) else [],
    )
    for tier in tiers if repeats else ():
        fitting = [item for item in without(tier, [group]) if table.is_distinct(group, item)]
        if len(fitting) == 1:
            return group, fitting[0]
    return ()


def _shared_pair(table: Table, partner: Table, free: list[str], by: str | None) -> Keys:
    """The two columns that the partner shares, if it has no others but its labels."""
    shared = [c for c in without(free, _called(LABEL.names, free), [by or ""]) if partner.lookup(c)]
    shared = [column for column in shared if not is_row_number(table, column)]
    pair = (by, *shared) if by else tuple(shared)
    known = {*map(bare, pair), *LABEL.names}
    others = [c for c in partner.columns if bare(c) not in known and not is_row_number(partner, c)]
    if len(pair) != 2 or others:
        return ()
    # Without scores, they may be ids and their labels, as in a submission.
    for key, other in () if any(map(table.has_fractions, table.columns)) else permutations(pair):
        theirs = partner.lookup(other)
        is_of_labels = _are_labels(table, other) or (theirs and _are_labels(partner, theirs))
        if table.is_distinct(key) and is_of_labels:
            return ()
    return pair


def _are_labels(table: Table, column: str) -> bool:
    """Whether a column holds lists of labels, or just two labels."""
    if bare(column) in LISTS or table.is_nested(column):
        return True
    if bare(column) in ITEMS | GROUPS or is_id_name(column):
        return False
    has_two = len(table.first_cells(column)) <= 2 < table.head.height or table.is_binary(column)
    return has_two or table.head[column].cast(pl.String).fill_null("").str.contains("^$| ").any()


def _shared_id(table: Table, partner: Table, free: list[str], ids: list[str]) -> Keys:
    """The id for a join. One that is not named as such must agree with every other candidate."""
    shared = [column for column in dict.fromkeys([*ids, *free]) if partner.lookup(column)]
    firm = [column for column in ids if is_id_name(column) and not is_row_number(table, column)]
    if in_both := [column for column in firm if column in shared]:
        key = next(filter(table.is_distinct, in_both), in_both[0])
        if not (_counts_rows(table, key) and _counts_rows(partner, partner.lookup(key))):
            return (key,)
        ids, firm = [key], []  # Whatever its name, it may have been made afresh.
        shared = [key, *without(shared, ids)]
    candidates = [column for column in shared if column in ids or _could_be_id(table, column)]
    if not candidates or (firm and any(map(is_id_name, partner.columns))):
        return tuple(ids[:1])
    # Row numbers may have been made afresh after sorting, so they yield to any that disagrees.
    for columns in (candidates, [c for c in candidates if not is_row_number(table, c)]):
        if columns and all(_pair_alike(table, partner, columns[0], c) for c in columns[1:]):
            return (columns[0],)
    doubt = f"{listing(candidates)} would match {table.name} with {partner.name} differently"
    raise question(doubt, *(flag("--id", column) for column in columns or candidates))


def _pair_alike(table: Table, partner: Table, key: str, rival: str) -> bool:
    """Whether the rows that agree in the rival agree in the key as well."""

    def rows(side: Table) -> pl.DataFrame:
        texts = [as_text(side, side.lookup(column) or column) for column in (key, rival)]
        return pl.DataFrame(texts, schema=["key", "rival"]).unique("rival", keep="none")

    both = rows(table).join(rows(partner), on="rival")
    return (both["key"] == both["key_right"]).all()


def find_joined_keys(table: Table, free: list[str], first: Layout) -> Keys:
    """Those of a second table's `free` columns that match its rows with the first table's."""
    namesakes = [c for key in first.keys if (c := table.lookup(key)) and c in free]
    if namesakes and len(namesakes) == len(first.keys):
        return tuple(namesakes)
    groups = [*namesakes, *_called(GROUPS, free)]
    items = _called(ITEMS, without(free, groups))
    if groups and items and (len(first.keys) != 1 or first.is_matrix):
        return groups[0], items[0]
    if namesakes or not first.keys:
        return tuple(namesakes or id_like(table, free))[:1]
    # Under another name, the evidence is that a column has the first table's ids.
    leading = table.columns[0]
    candidates = id_like(table, free)
    may_lead = leading in free and not table.is_binary(leading) and bare(leading) not in LABEL.names
    if may_lead and not candidates and (len(table.columns) > 1 or table.is_distinct(leading)):
        candidates = [leading]
    known = as_text(first.table, first.keys[0]).implode()
    meeting = [column for column in candidates if as_text(table, column).is_in(known).any()]
    meeting = [column for column in meeting if not is_row_number(table, column)] or meeting
    if len(meeting) > 1:
        doubt = f"{table.name}: any of {listing(meeting)} may hold the ids of {first.table.name}"
        raise ValueError(f"{doubt}; rename the right one to {first.keys[0]!r}")
    is_of_classes = len(table.columns) == 1 and not is_id_name(leading)
    return tuple(meeting or ([] if is_of_classes else candidates[:1]))


def check_matchable(first: Layout, second: Layout, options: ReadOptions) -> None:
    """Allow position, or row numbers, to match two files only if one has nothing else to go by."""
    has_keys = bool(first.keys and second.keys)

    def counts_rows(layout: Layout) -> bool:
        table, key = layout.table, layout.keys[0]
        return is_row_number(table, key) and _counts_rows(table, key)

    def is_bare(layout: Layout) -> bool:
        keys = layout.keys if has_keys else ()
        flagged = map(layout.table.lookup, (options.by, options.groups, options.sample_weight))
        rest = without(layout.table.columns, layout.columns, flagged, keys)
        return isinstance(layout.table, ArrayTable) or all(bare(c) in OF_VALUES for c in rest)

    if has_keys and (options.id or not (counts_rows(first) and counts_rows(second))):
        return
    shared = filter(second.table.lookup, without(first.table.columns, first.keys))
    are_confirmed = has_keys and any(_could_be_id(first.table, column) for column in shared)
    if are_confirmed or is_bare(first) or is_bare(second):
        return
    answers = pair_answers(first.table) if second.is_long else []
    if second.columns and first.table.height == second.table.height:
        answers.append(BY_POSITION)
    doubt = f"{first.table.name} and {second.table.name} have no id in common"
    raise question(doubt, *answers or ["--id COLUMN (twice for a group and its item)"])
