"""Finding the row of column names among titles, export details and data."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile, zip_longest
from typing import NamedTuple

from fbeta._files.feedback import counted, note
from fbeta._files.formats.table import shorten
from fbeta._files.names import USUAL, bare

NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*%?")
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]+(\.0)?")
_ID_NAME = re.compile(r"(?i:(.*[_ .-])?ids?|idx|index|key|u?uid)|.*[a-z]I[dD]")
_TITLE_ROWS = 30


class Header(NamedTuple):
    """The columns' names, empty if they have none, and the index of the first row of data."""

    names: Sequence[str]
    start: int


def find_header(name: str, rows: Sequence[Sequence[str]], given: int | None) -> Header:
    """`given` is the user's word: the header's number counted from 1, or 0 for none."""
    first, has_names = _find_first_row(name, rows, given)
    if has_names:
        return Header(rows[first], first + 1)
    return Header([""] * len(rows[first]), first)


def _find_first_row(
    name: str, rows: Sequence[Sequence[str]], given: int | None
) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row holds the names."""
    cells = [[cell.strip() for cell in row] for row in rows]
    filled = [at for at, row in enumerate(cells) if any(row)]
    if not filled:
        raise ValueError(f"{name} is empty")
    if given == 0:
        return filled[0], False
    if given is not None:
        if given - 1 not in filled:
            raise ValueError(f"--header-row is {given}, but that row of {name} is empty")
        return given - 1, True
    first, named = _search(name, cells, filled)
    if titles := filled.index(first):
        note(f"{name}: skipped {counted(titles, 'row')} above the table (--header-row overrides)")
    if not named:
        note(f"{name}: no header, so columns go by number (--header-row overrides)")
    return first, named


def has_row_names(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the header has no cell above a first column of names, as R writes tables."""
    header = rows[0]
    body = [row for row in rows[1:] if row]
    return (
        len(header) > 1
        and {len(row) for row in body} == {len(header) + 1}
        and all(map(str.strip, header))
        and not _has_number(header)
        and all(row[-1].strip() and _has_number(row[1:]) for row in body)
        and len({row[0] for row in body}) == len(body)
    )


def has_only_scores(rows: Sequence[Sequence[str]]) -> bool:
    """Whether each column in use has fractions, so that only its position identifies a row."""
    columns = (column for column in zip_longest(*rows, fillvalue="") if any(column))
    return all(any(_is_fraction(cell.strip()) for cell in column) for column in columns)


def is_one_value_a_row(header: Sequence[str]) -> bool:
    """Whether an empty row is a missing value: the table has one column, and not of ids."""
    return len(header) == 1 and not _ID_NAME.fullmatch(header[0].strip())


def _search(name: str, cells: list[list[str]], filled: list[int]) -> tuple[int, bool]:
    """Among the rows as full as the body, the one with the most usual names, or else the first."""
    usual = {at: len({bare(cell) for cell in cells[at]} & USUAL) for at in filled[:_TITLE_ROWS]}
    body = [cells[at] for at in filled[len(filled) // 2 :]]
    # The first column is exempt: pandas leaves its index without a name.
    used = _most([{at for at, cell in enumerate(row) if cell and at} for row in body])
    full = [
        at for at in usual if all(column < len(cells[at]) and cells[at][column] for column in used)
    ]
    full = full or filled[:1]
    best = max(full, key=usual.__getitem__)
    if usual[best] >= 2:
        return best, True
    first = full[0]
    below = [cells[at] for at in filled if at > first]
    if _is_data(cells[first], below):
        # Names above the data are its header, even if some of its cells have none.
        above = max((at for at in usual if at < first), default=first)
        if above < first and usual[above] >= 2:
            return above, True
        return first, _are_numbered_labels(name, first + 1, cells[first], below)
    # A header has numbers below it, but none above.
    above_numbers = list(takewhile(lambda at: not _has_number(cells[at]), full))
    if len(above_numbers) in (0, len(full)):
        return first, True
    return max(above_numbers, key=usual.__getitem__), True


def _most(sets: list[set[int]]) -> set[int]:
    counts = Counter(member for members in sets for member in members)
    return {member for member, count in counts.items() if 2 * count > len(sets)}


def _has_number(row: Sequence[str]) -> bool:
    return any(NUMBER.fullmatch(cell) for cell in row)


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether a first row is data. Whole numbers can also be the names of classes."""
    numbers = [cell for cell in row if NUMBER.fullmatch(cell)]
    if not all(cell.isdecimal() for cell in numbers) or len(set(numbers)) < len(numbers):
        return True
    if not numbers or not row[0] or bare(row[0]) in USUAL:
        return False
    if row == [str(at) for at in range(len(row))]:  # As pandas names columns.
        if len(row) == 2:
            return not _has_fractions([other[:1] for other in below])
        return len(row) == 1
    if row[0] in numbers or len(numbers) < 2:
        return True
    return len(numbers) == 2 and not _has_fractions(below)


def _are_numbered_labels(name: str, number: int, row: list[str], below: list[list[str]]) -> bool:
    """Whether a row of distinct whole numbers names the columns, as "3,17,42" may."""
    places = [at for at, cell in enumerate(row) if NUMBER.fullmatch(cell)]
    if not places or not all(_WHOLE_NUMBER.fullmatch(row[at]) for at in places):
        return False
    labels = [_value(row[at]) for at in places]
    columns = [[other[at] for other in below if at < len(other)] for at in places]
    if len(set(labels)) < len(labels) or not all(map(_has_number, columns)):
        return False
    is_outside = any(label not in (0, 1) for label in labels)
    if all(cell in ("0", "1") for column in columns for cell in column):
        return is_outside and len(labels) > 1 and labels == sorted(labels)
    # Ids and classes are whole throughout. One label's scores may be too, but hardly the first's.
    fractional = [any(map(_is_fraction, column)) for column in columns]
    if not fractional[0] or 2 * sum(fractional) <= len(fractional):
        return False
    numbers = (cell for column in columns for cell in column if NUMBER.fullmatch(cell))
    unlike_scores = is_outside and all(0 <= _value(number) <= 1 for number in numbers)
    if unlike_scores and len(labels) > 1:
        return True
    if unlike_scores or len(labels) > 1 or row == ["0"]:  # pandas calls a lone column "0".
        raise ValueError(
            f"{name}: row {number} ({shorten(', '.join(row))}) may be the names of labels or "
            f"their scores: pass --header-row {number} for names, or --header-row 0 for scores"
        )
    return False


def _is_fraction(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not _value(cell).is_integer()


def _value(number: str) -> float:
    value = float(number.rstrip("%").replace(",", ".").replace("−", "-"))
    return value / 100 if number.endswith("%") else value


def _has_fractions(rows: list[list[str]]) -> bool:
    return any(NUMBER.fullmatch(cell) and not cell.isdecimal() for row in rows for cell in row)
