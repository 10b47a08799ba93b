"""Finding the row of column names among titles, export details and data."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest

from fbeta._files import names
from fbeta._files.feedback import counted, flag, note, question, shorten
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.source import Probe
from fbeta._files.formats.table import Table
from fbeta._files.names import NUMBER, as_number, bare, is_fraction, meaning

_TITLE_ROWS = 30

_Row = Sequence[str]


def find_header(name: str, rows: Sequence[_Row], probe: Probe) -> tuple[_Row, int, bool]:
    """The columns' names or blanks, the index of the first row of data, and whether in doubt."""
    cells = [[cell.strip() for cell in row] for row in rows]
    filled = [at for at, row in enumerate(cells) if any(row)]
    if not filled:
        raise ValueError(f"{name} is empty")
    has_names: bool | None = bool(probe.header_row)
    if probe.header_row is None:
        first, has_names = _search(cells, filled, probe.expected)
    else:
        first = probe.header_row - 1 if has_names else filled[0]
    if first not in filled:
        raise ValueError(f"--header-row is {probe.header_row}, but that row of {name} is empty")
    if titles := filled.index(first):
        note(f"{name}: skipped {counted(titles, 'row')} above the table (--header-row overrides)")
    if has_names is False:
        note(f"{name}: no header, so columns go by number (--header-row overrides)")
        return [""] * len(rows[first]), first, False
    return rows[first], first + 1, has_names is None


def has_header(table: Table, first: Table | None) -> bool:
    """Whether a doubtful header is one, going by the `first` file. Otherwise the user is asked."""
    given = table.dialect.header_row
    if first is not None:
        texts = list(filter(first.is_single, first.columns))
        if all(first.lookup(column) in texts for column in table.columns):
            return True
        if any(table.columns[0] in as_text(first, column) for column in texts):
            return False
        if table.height == first.height:
            return True
        if given in ((0,), (table.header_row,)):
            return bool(given[0])
    # The flag's first value is for the first file, and its second for the others.
    before = [] if first is None or given else [first.header_row]
    row = shorten(", ".join(table.header))
    raise question(
        f"{table.name}: row {table.header_row} ({row}) may be the columns' names or their data",
        flag("--header-row", *before, table.header_row, means="names"),
        flag("--header-row", *before, 0, means="data"),
    )


def has_row_names(rows: Sequence[_Row]) -> bool:
    """Whether the header has no cell above a first column of names, as R writes tables."""
    header = rows[0]
    body = [row for row in rows[1:] if row]
    are_names = len(header) > 1 and all(map(str.strip, header)) and not _has_number(header)
    if not are_names or set(map(len, body)) != {len(header) + 1}:
        return False
    are_full = all(row[-1].strip() and _has_number(row[1:]) for row in body)
    return are_full and len({row[0] for row in body}) == len(body)


def has_only_scores(rows: Sequence[_Row]) -> bool:
    """Whether each column in use has fractions, so that only its position identifies a row."""
    columns = (column for column in zip_longest(*rows, fillvalue="") if any(column))
    return all(any(is_fraction(cell.strip()) for cell in column) for column in columns)


def is_one_value_a_row(header: _Row) -> bool:
    """Whether an empty row is a missing value: the table has one column, and not of ids."""
    return len(header) == 1 and not names.is_id_name(header[0].strip())


def _search(
    cells: Sequence[_Row], filled: list[int], expected: frozenset[str]
) -> tuple[int, bool | None]:
    """The table's first row, and whether it holds the names; None if nothing tells."""
    titles = filled[:_TITLE_ROWS]
    known = {at: _count_names(cells[at], expected) for at in titles}
    body = [cells[at] for at in filled[len(filled) // 2 :]]
    # The first column is exempt: pandas leaves its index without a name.
    uses = Counter(column for row in body for column, cell in enumerate(row) if cell and column)
    used = {column for column, count in uses.items() if 2 * count > len(body)}
    full = [at for at in known if used <= {column for column, cell in enumerate(cells[at]) if cell}]
    full = full or filled[:1]
    # A header has no number above it, unless its names leave no doubt.
    best = max(full, key=known.__getitem__)
    if known[best] < 2:
        above_numbers = list(takewhile(lambda at: not _has_number(cells[at]), full))
        is_mixed = 0 < len(above_numbers) < len(full)
        best = max(above_numbers, key=known.__getitem__) if is_mixed else full[0]
    below = [cells[at] for at in filled if at > best]
    columns = list(zip_longest(cells[best], *below, fillvalue=""))
    if known[best] >= 2 and not all(column[0] in column[1:] for column in columns):
        return best, True
    if not _has_number(cells[best]):
        return best, _are_words_names(columns, expected)
    has_names = _are_numbers_names(columns, expected)
    # Names above the data are its header, even if some of its cells have none.
    above = max((at for at in known if at < best), default=best)
    if not has_names and known[above] >= 2:
        return above, True
    return best, has_names


def _are_words_names(columns: Sequence[_Row], expected: frozenset[str]) -> bool | None:
    """Whether the words atop these columns are names, and not the first of their values."""
    named = [(name, set(filter(None, rest))) for name, *rest in columns if name]
    for name, values in named:
        if values and all(NUMBER.fullmatch(value) or value[0] in "[{" for value in values):
            return True
        # "y" and "true" are names, but labels too.
        may_be_label = meaning(name) is not None or len(bare(name)) == 1
        if names.is_column_name(name, expected) and not (may_be_label and values):
            return True
    if any(name in values for name, values in named) or len(dict(named)) < len(named):
        return False
    for name, values in named:
        are_binary = meaning(name) is None and set(map(meaning, values)) == {True, False}
        if are_binary or bare(name) in names.HEADINGS or any(map(is_fraction, values)):
            return True
    return None


def _are_numbers_names(columns: Sequence[_Row], expected: frozenset[str]) -> bool | None:
    """Whether a row with numbers names these columns, as "id,0,1" does and "3,17,42" may."""
    row = [column[0] for column in columns]
    numbered = [column for column in columns if NUMBER.fullmatch(column[0])]
    labels = [as_number(column[0]) for column in numbered]
    if any(map(is_fraction, row)) or len(set(labels)) < len(labels):
        return False
    is_from_pandas = len(row) > 2 and row == list(map(str, range(len(row))))
    if is_from_pandas or not row[0] or names.is_column_name(row[0], expected):
        return True
    below = [cell for column in numbered for cell in column[1:]]
    is_outside = any(label not in (0, 1) for label in labels)
    if below and set(below) <= {"0", "1"}:
        return is_outside and len(labels) > 1 and labels == sorted(labels)
    # Ids and classes are whole throughout. One label's scores may be too, but hardly the first's.
    fractional = [any(map(is_fraction, column[1:])) for column in numbered]
    if row == ["0", "1"] or not fractional[0] or 2 * sum(fractional) <= len(fractional):
        return fractional[0] and row == ["0", "1"]
    unlike_scores = is_outside and all(0 <= as_number(c) <= 1 for c in below if NUMBER.fullmatch(c))
    if len(labels) > 1:
        return unlike_scores or len(numbered) < len(columns) or None
    return None if unlike_scores or row == ["0"] else False  # pandas calls a lone column "0".


def _count_names(row: _Row, expected: frozenset[str]) -> int:
    return sum(names.is_column_name(cell, expected) for cell in set(row))


def _has_number(row: _Row) -> bool:
    return any(map(NUMBER.fullmatch, row))
