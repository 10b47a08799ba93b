"""Finding columns: by the user's word, by their usual names, and by what they hold."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import polars as pl

from fbeta._base.messages import listing
from fbeta._files.formats.cells import as_text, parse_numbers
from fbeta._files.formats.header import NUMBER
from fbeta._files.formats.table import Table
from fbeta._files.names import USUAL, Role, bare, meaning, normalise

_ENDS_IN_LETTER = re.compile(r".+[_ .:][a-zA-Z]")


class _Index:
    """What is asked again and again about a table's columns, of which there may be 100,000."""

    def __init__(self, table: Table) -> None:
        self.by_bare_name: dict[str, list[str]] = {}
        for column in table.columns:
            self.by_bare_name.setdefault(bare(column), []).append(column)
        self.names = set(table.columns)
        self.first_cells: dict[str, list[str]] = {}


_INDEXES: WeakKeyDictionary[Table, _Index] = WeakKeyDictionary()


def _index(table: Table) -> _Index:
    index = _INDEXES.get(table)
    if index is None:
        index = _INDEXES[table] = _Index(table)
    return index


def lookup(table: Table, name: str) -> str | None:
    """The column with this name, or the only one that differs from it in case or punctuation."""
    index = _index(table)
    if name in index.names:
        return name
    alike = index.by_bare_name.get(bare(name), [])
    return alike[0] if len(alike) == 1 else None


def named(table: Table, name: str, flag: str) -> str:
    """The column that a flag names, or numbers from 1."""
    if column := lookup(table, name):
        return column
    if name in map(str, range(1, len(table.columns) + 1)):
        return table.columns[int(name) - 1]
    raise ValueError(f"{flag} is {name!r}, but {table.name} has {listing(table.columns, 12)}")


def flagged_columns(table: Table, given: Sequence[str], flag: str) -> dict[str, str]:
    """The columns that a repeated flag names, by label: what a `*` stands for, or the name."""
    columns: dict[str, str] = {}
    for name in given:
        found = _starred(table, name)
        if not found:
            column = named(table, name, flag)
            found = {column: column}
        for label in found.keys() & columns.keys():
            raise ValueError(f"{flag} names the label {label!r} twice")
        columns |= found
    return columns


def _starred(table: Table, name: str) -> dict[str, str]:
    before, star, after = map(re.escape, name.partition("*"))
    if not star:
        return {}
    pattern = re.compile(f"{before}(.+){after}", re.IGNORECASE)
    return {match[1]: match[0] for match in map(pattern.fullmatch, table.columns) if match}


def without(columns: Iterable[str], *others: Iterable[str]) -> list[str]:
    """The columns that are in none of the others, in their order."""
    taken = set[str]().union(*others)
    return [column for column in columns if column not in taken]


def prefixed(role: Role, among: Iterable[str]) -> dict[str, str]:
    """Columns such as prob_cat and prob_dog, by label; or none."""
    # "prob_a" is the label a, though it reads "proba" without its punctuation.
    columns = [c for c in among if bare(c) not in USUAL or _ENDS_IN_LETTER.fullmatch(c)]
    for prefix in sorted(role.prefixes, key=len, reverse=True):
        pattern = re.compile(rf"{prefix}(?:[_ .:]|(?=\d+$))(.+)", re.IGNORECASE)
        family = {match[1]: match[0] for match in map(pattern.fullmatch, columns) if match}
        if len(family) > 1:
            return family
    return {}


def _first_cells(table: Table, column: str) -> list[str]:
    known = _index(table).first_cells
    if column not in known:
        known[column] = _distinct_texts(table.head[column])
    return known[column]


def _distinct_texts(cells: pl.Series) -> list[str]:
    dtype = cells.dtype
    if dtype.is_nested() or dtype == pl.Binary:
        return []
    texts = (str(cell).strip() for cell in cells.to_list() if cell is not None)
    return [text for text in dict.fromkeys(texts) if text]


def has_numbers(table: Table, column: str) -> bool:
    """Whether any of the first cells is a number."""
    return any(map(NUMBER.fullmatch, _first_cells(table, column)))


def has_fractions(table: Table, column: str) -> bool:
    """Whether any of the first cells is a number that no label or id would be."""
    return any(map(_is_fraction, _first_cells(table, column)))


@lru_cache(maxsize=1 << 12)
def _is_fraction(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and not normalise(cell).lstrip("-").isdecimal()


def has_probabilities(table: Table, column: str) -> bool:
    """Whether the first cells have fractions, and no number below 0 or above 1."""
    numbers = filter(NUMBER.fullmatch, _first_cells(table, column))
    values = parse_numbers(pl.Series(numbers, dtype=pl.String).str.replace(",", "."), ".")
    return has_fractions(table, column) and values.is_between(0, 1).all()


def is_binary(table: Table, column: str) -> bool:
    """Whether the first cells are all 0/1, yes/no or the like."""
    cells = _first_cells(table, column)
    return bool(cells) and all(meaning(cell) is not None for cell in cells)


def is_remark(table: Table, column: str) -> bool:
    """Whether a column is text that cannot be binary labels."""
    if has_numbers(table, column) or is_binary(table, column):
        return False
    if table.head[column].dtype.is_nested():
        return True
    # The whole column decides, since a file sorted by label begins with only one of the two.
    texts = as_text(table, column).fill_null("")
    return texts.n_unique() != 2 or (texts == "").any()


def empty_columns(table: Table, among: Iterable[str]) -> list[str]:
    """Those that are empty in every row, and not merely in the first."""
    empty = [column for column in among if begins_empty(table, column)]
    if not empty:
        return []
    for batch in table.batches(empty):
        empty = [column for column in empty if not _distinct_texts(batch[column].unique())]
    return empty


def begins_empty(table: Table, column: str) -> bool:
    """Whether the first cells are all empty."""
    return not (_first_cells(table, column) or table.head[column].dtype.is_nested())


def is_distinct(table: Table, *columns: str) -> bool:
    """Whether the first rows all differ in these columns."""
    return table.head[list(columns)].n_unique() == table.head.height


def is_nested(table: Table, column: str) -> bool:
    """Whether the cells are lists or maps, as such or in JSON."""
    cells = _first_cells(table, column)
    if not cells:
        return table.head[column].dtype.is_nested()
    return are_printed_lists(cells)


def are_printed_lists(cells: Sequence[str]) -> bool:
    """Whether most of these texts, none of them empty, are in brackets or braces."""
    return 2 * sum(cell[0] + cell[-1] in ("[]", "{}") for cell in cells) > len(cells)
