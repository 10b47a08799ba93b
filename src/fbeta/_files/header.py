"""Finding the row of column names among titles, export details and data."""

import re
from collections import Counter
from collections.abc import Sequence

from fbeta._files.feedback import counted, note
from fbeta._files.names import USUAL, bare

NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*%?")
_TITLE_ROWS = 30


def find_header(name: str, rows: Sequence[Sequence[str]], given: int | None) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row holds the names.

    `given` is the user's word: the header's number counted from 1, or 0 for none.
    """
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
    first, named = _search(cells, filled)
    if titles := filled.index(first):
        note(f"{name}: skipped {counted(titles, 'row')} above the table (--header-row overrides)")
    if not named:
        note(f"{name}: no header, so columns go by number (--header-row overrides)")
    return first, named


def has_row_names(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the header has no cell above a first column of names, as R writes tables."""
    header, body = rows[0], [row for row in rows[1:] if row]
    return (
        len(header) > 1
        and {len(row) for row in body} == {len(header) + 1}
        and all(map(str.strip, header))
        and not _has_number(header)
        and all(row[-1].strip() and _has_number(row[1:]) for row in body)
        and len({row[0] for row in body}) == len(body)
    )


def _search(cells: list[list[str]], filled: list[int]) -> tuple[int, bool]:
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
    if _is_data(cells[first], [cells[at] for at in filled if at > first]):
        # Names above the data are its header, even if some of its cells have none.
        above = max((at for at in usual if at < first), default=first)
        return (above, True) if above < first and usual[above] >= 2 else (first, False)
    # A header has numbers below it, but none above.
    above_numbers = full[: next((i for i, at in enumerate(full) if _has_number(cells[at])), 1) or 1]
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
        return len(row) < 3 and not (len(row) == 2 and _has_fractions([r[:1] for r in below]))
    return (
        row[0] in numbers or len(numbers) < 2 or (len(numbers) == 2 and not _has_fractions(below))
    )


def _has_fractions(rows: list[list[str]]) -> bool:
    return any(NUMBER.fullmatch(cell) and not cell.isdecimal() for row in rows for cell in row)
