"""Finding the row of column names among titles, export details and data."""

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from fbeta._io import column_names as names
from fbeta._io.column_names import bare
from fbeta._io.feedback import counted, flag, note, question, shorten
from fbeta._io.formats.source import Probe
from fbeta._io.formats.table import Table, as_text
from fbeta._io.label_names import NUMBER, as_number, is_fraction, meaning

_TITLE_ROWS = 30
_CONVINCING_NAMES = 2  # A row with this many usual names is hardly data or a title.

_Row = Sequence[str]


class Header(NamedTuple):
    """The columns' names, which are blank if the file has none, and where the data begin."""

    names: _Row
    rows_above_data: int
    is_in_doubt: bool  # Whether the names may be data.
    is_above_only_scores: bool  # If so, only its position identifies a row.

    @property
    def row_number(self) -> int:
        """Return the header's row as --header-row counts, with 0 for none."""
        return self.rows_above_data if any(self.names) else 0

    @property
    def is_of_one_value(self) -> bool:
        """Return whether the table has one column, not of ids, whose empty rows are gaps."""
        return len(self.names) == 1 and not names.is_id_name(self.names[0].strip())


class _Column(NamedTuple):
    top: str
    below: _Row

    @property
    def values(self) -> set[str]:
        return set(self.below) - {""}

    @property
    def has_fractions(self) -> bool:
        return any(map(is_fraction, self.below))


def find_header(name: str, rows: Sequence[_Row], probe: Probe) -> Header:
    """Find the header among a file's first rows. `has_header` settles one that is in doubt."""
    filled: dict[int, _Row] = {}
    for at, row in enumerate(rows):
        cells = [cell.strip() for cell in row]
        if any(cells):
            filled[at] = cells
    if not filled:
        raise ValueError(f"{name} is empty")

    if probe.header_row is None:
        first, has_names = _search(filled, probe.expected)
    else:
        has_names = probe.header_row > 0
        first = probe.header_row - 1 if has_names else min(filled)
    if first not in filled:
        raise ValueError(f"--header-row is {probe.header_row}, but that row of {name} is empty")
    if titles := list(filled).index(first):
        note(f"{name}: skipped {counted(titles, 'row')} above the table (--header-row overrides)")

    header = rows[first]
    start = first + 1
    if has_names is False:
        note(f"{name}: no header, so columns go by number (--header-row overrides)")
        header = [""] * len(header)
        start = first
    return Header(header, start, has_names is None, _are_only_scores(rows[start:]))


def has_header(table: Table, first: Table | None) -> bool:
    """Settle a doubtful header by comparing the table with the `first` file, or else ask."""
    given = table.dialect.header_row
    earlier_values = []  # The flag's first value is for the first file.
    if first is not None:
        singles = list(filter(first.is_single, first.columns))
        if all(first.lookup(column) in singles for column in table.columns):
            return True
        if any(table.columns[0] in as_text(first, column) for column in singles):
            return False
        if table.height == first.height or given == (table.header_row,):
            return True
        if given == (0,):
            return False
        if not given:
            earlier_values = [first.header_row]
    row = shorten(", ".join(table.header))
    raise question(
        f"{table.name}: row {table.header_row} ({row}) may be the columns' names or their data",
        flag("--header-row", *earlier_values, table.header_row, means="names"),
        flag("--header-row", *earlier_values, 0, means="data"),
    )


def has_row_names(rows: Sequence[_Row]) -> bool:
    """Return whether the header lacks a cell above a first column of names, as R's does."""
    header = rows[0]
    if len(header) < 2 or not all(map(str.strip, header)) or _has_number(header):
        return False
    body = list(filter(None, rows[1:]))
    if set(map(len, body)) != {len(header) + 1}:
        return False
    are_full = all(row[-1].strip() and _has_number(row[1:]) for row in body)
    row_names = {row[0] for row in body}
    return are_full and len(row_names) == len(body)


def _are_only_scores(rows: Sequence[_Row]) -> bool:
    used = filter(any, zip_longest(*rows, fillvalue=""))
    return all(any(is_fraction(cell.strip()) for cell in column) for column in used)


def _search(rows: dict[int, _Row], expected: frozenset[str]) -> tuple[int, bool | None]:
    """Return the table's first row, and whether it holds the names; None if nothing tells."""
    known = {at: _count_names(rows[at], expected) for at in list(rows)[:_TITLE_ROWS]}
    first = _first_row_of_table(rows, known)
    table = [row for at, row in rows.items() if at >= first]
    columns = [_Column(top, below) for top, *below in zip_longest(*table, fillvalue="")]
    recurs_as_data = all(column.top in column.below for column in columns)
    if known[first] >= _CONVINCING_NAMES and not recurs_as_data:
        return first, True
    if not _has_number(rows[first]):
        return first, _are_words_names(columns, expected)
    has_names = _are_numbers_names(columns, expected)
    # Names above the data are its header, even if some of its cells have none.
    above = max((at for at in known if at < first), default=first)
    if not has_names and known[above] >= _CONVINCING_NAMES:
        return above, True
    return first, has_names


def _first_row_of_table(rows: dict[int, _Row], known: dict[int, int]) -> int:
    """Among the rows as wide as the table, return the one with the most `known` names."""
    used = _used_columns(list(rows.values()))
    full = [at for at in known if used <= _filled_columns(rows[at])]
    if not full:
        return min(rows)
    best = max(full, key=known.__getitem__)
    if known[best] >= _CONVINCING_NAMES:
        return best
    # A header has no number above it, unless its names leave no doubt.
    above_numbers = list(takewhile(lambda at: not _has_number(rows[at]), full))
    if 0 < len(above_numbers) < len(full):
        return max(above_numbers, key=known.__getitem__)
    return full[0]


def _used_columns(rows: list[_Row]) -> set[int]:
    """Return the columns that most of the later rows fill."""
    body = rows[len(rows) // 2 :]
    uses = Counter(column for row in body for column in _filled_columns(row))
    del uses[0]  # pandas leaves its index without a name.
    return {column for column, count in uses.items() if count > len(body) / 2}


def _filled_columns(row: _Row) -> set[int]:
    return {column for column, cell in enumerate(row) if cell}


def _are_words_names(columns: list[_Column], expected: frozenset[str]) -> bool | None:
    """Judge whether the words atop these columns are names or their first values."""
    named = [column for column in columns if column.top]
    if any(_is_surely_named(column, expected) for column in named):
        return True
    words = {column.top for column in named}
    if len(words) < len(named) or any(column.top in column.below for column in named):
        return False
    if any(map(_is_probably_named, named)):
        return True
    return None


def _is_surely_named(column: _Column, expected: frozenset[str]) -> bool:
    """Accept a word above only numbers or lists, or a usual name that cannot be a label."""
    values = column.values
    if values and all(NUMBER.fullmatch(value) or value[0] in "[{" for value in values):
        return True
    # "y" and "true" are names, but labels too.
    may_be_label = meaning(column.top) is not None or len(bare(column.top)) == 1
    return names.is_column_name(column.top, expected) and not (may_be_label and values)


def _is_probably_named(column: _Column) -> bool:
    """Accept a common heading, or a word unlike the yes and no or the scores below it."""
    is_binary = set(map(meaning, column.values)) == {True, False}
    if is_binary and meaning(column.top) is None:
        return True
    return bare(column.top) in names.HEADINGS or column.has_fractions


def _are_numbers_names(columns: list[_Column], expected: frozenset[str]) -> bool | None:
    """Judge whether a row with numbers names the columns, as "id,0,1" does and "3,17,42" may."""
    row = [column.top for column in columns]
    numbered = [column for column in columns if NUMBER.fullmatch(column.top)]
    labels = [as_number(column.top) for column in numbered]
    if any(map(is_fraction, row)) or len(set(labels)) < len(labels):
        return False
    is_from_pandas = len(row) > 2 and row == list(map(str, range(len(row))))
    if is_from_pandas or not row[0] or names.is_column_name(row[0], expected):
        return True

    cells = {cell for column in numbered for cell in column.below}
    are_bits = set(labels) <= {0, 1}
    if cells and cells <= {"0", "1"}:
        return not are_bits and len(labels) > 1 and labels == sorted(labels)
    # Ids and classes are whole throughout. One label's scores may be too, but hardly the first's.
    if not numbered[0].has_fractions:
        return False
    if row == ["0", "1"]:
        return True
    if sum(column.has_fractions for column in numbered) <= len(numbered) / 2:
        return False

    scores = map(as_number, filter(NUMBER.fullmatch, cells))
    is_unlike_scores = not are_bits and all(0 <= score <= 1 for score in scores)
    if len(labels) == 1:
        is_in_doubt = is_unlike_scores or row == ["0"]  # pandas calls a lone column "0".
        return None if is_in_doubt else False
    has_words = len(numbered) < len(columns)
    return True if is_unlike_scores or has_words else None


def _count_names(row: _Row, expected: frozenset[str]) -> int:
    return sum(names.is_column_name(cell, expected) for cell in set(row))


def _has_number(row: _Row) -> bool:
    return any(map(NUMBER.fullmatch, row))
