"""Finding columns: by the user's word, by their usual names, and by what they hold."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from fbeta._core.messages import listing
from fbeta._files.cells import meaning
from fbeta._files.header import NUMBER
from fbeta._files.names import USUAL, Role, bare, fold
from fbeta._files.table import Table


def lookup(table: Table, name: str) -> str | None:
    """The column with this name, or the only one that differs from it in case or punctuation."""
    if name in table.columns:
        return name
    alike = [column for column in table.columns if bare(column) == bare(name)]
    return alike[0] if len(alike) == 1 else None


def named(table: Table, name: str, flag: str) -> str:
    """The column that a flag names, or numbers from 1."""
    if column := lookup(table, name):
        return column
    if name in map(str, range(1, len(table.columns) + 1)):
        return table.columns[int(name) - 1]
    raise ValueError(f"{flag} is {name!r}, but {table.name} has {listing(table.columns, 12)}")


def chosen(table: Table, given: Sequence[str], flag: str) -> dict[str, str]:
    """The columns that a repeated flag names, by label: what a `*` stands for, or the name."""
    columns: dict[str, str] = {}
    for name in given:
        before, star, after = map(re.escape, name.partition("*"))
        pattern = re.compile(f"{before}(.+){after}", re.IGNORECASE)
        matches = [m for c in table.columns if star and (m := pattern.fullmatch(c))]
        found = {match[1]: match[0] for match in matches}
        if not found:
            column = named(table, name, flag)
            found = {column: column}
        for label in found.keys() & columns.keys():
            raise ValueError(f"{flag} names the label {label!r} twice")
        columns |= found
    return columns


def usual(table: Table, role: Role, among: Iterable[str]) -> str | None:
    """The one column that has a usual name for this part."""
    found = [column for column in among if bare(column) in role.names]
    found = [column for column in found if len(column) > 1] or found  # "y" and "p" come last.
    if len(found) > 1:
        raise ValueError(
            f"{table.name} has {listing(found)}: say which is the {role.noun} with {role.flag}"
        )
    return found[0] if found else None


def prefixed(role: Role, among: Iterable[str]) -> dict[str, str]:
    """Columns such as prob_cat and prob_dog, by label; or none."""
    columns = [column for column in among if bare(column) not in USUAL]
    for prefix in sorted(role.prefixes, key=len, reverse=True):
        pattern = re.compile(rf"{prefix}(?:[_ .:]|(?=\d+$))(.+)", re.IGNORECASE)
        family = {match[1]: match[0] for match in map(pattern.fullmatch, columns) if match}
        if len(family) > 1:
            return family
    return {}


def _first_cells(table: Table, column: str) -> list[str]:
    cells = table.head[column].drop_nulls()
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return []
    return [text for cell in cells.unique().to_list() if (text := str(cell).strip())]


def has_numbers(table: Table, column: str) -> bool:
    """Whether any of the first cells is a number."""
    return any(map(NUMBER.fullmatch, _first_cells(table, column)))


def has_fractions(table: Table, column: str) -> bool:
    """Whether any of the first cells is a number that no label or id would be."""
    cells = _first_cells(table, column)
    return any(NUMBER.fullmatch(cell) and not fold(cell).lstrip("-").isdecimal() for cell in cells)


def is_binary(table: Table, column: str) -> bool:
    """Whether the first cells are all 0/1, yes/no or the like."""
    cells = _first_cells(table, column)
    return bool(cells) and all(meaning(cell) is not None for cell in cells)


def is_remark(table: Table, column: str) -> bool:
    """Whether the first cells are text that cannot be binary labels."""
    if has_numbers(table, column) or is_binary(table, column):
        return False
    return len(_first_cells(table, column)) != 2 or table.head[column].has_nulls()


def is_empty(table: Table, column: str) -> bool:
    """Whether the first cells are all empty."""
    return not (table.head[column].dtype.is_nested() or _first_cells(table, column))


def is_distinct(table: Table, *columns: str) -> bool:
    """Whether the first rows all differ in these columns."""
    return table.head[list(columns)].n_unique() == table.head.height


def is_nested(table: Table, column: str) -> bool:
    """Whether the cells are lists or maps, as such or in JSON."""
    if table.head[column].dtype.is_nested():
        return True
    cells = _first_cells(table, column)
    return 2 * sum(cell[0] + cell[-1] in ("[]", "{}") for cell in cells) > len(cells)
