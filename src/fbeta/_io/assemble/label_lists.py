"""A column's cells as lists of labels, whether they are stored so, printed, or separated."""

import json
import re
from ast import literal_eval
from collections.abc import Sequence

import polars as pl

from fbeta._io.feedback import flag, note
from fbeta._io.formats.cells import as_text
from fbeta._io.formats.table import HEAD_ROWS, Table, are_printed_lists
from fbeta._io.label_names import as_label_set
from fbeta._io.names import LABEL, LISTS, PREDICTION, bare, normalise

_SEPARATORS = "|;, "
# A member of a list as JSON or Python prints it: quoted either way, or bare.
_MEMBER = r"""\"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s,\[\]]+"""


def label_lists(table: Table, column: str, known: Sequence[str]) -> pl.Series:
    """A list for each row. The labels that are `known` from elsewhere show what separates them."""
    cells = table[column]
    if isinstance(cells.dtype, pl.List | pl.Array) and not cells.dtype.inner.is_nested():
        lists = cells.cast(pl.List(pl.String))
    else:
        texts = as_text(table, column)
        first_filled = texts.filter(texts != "").head(HEAD_ROWS)
        if are_printed_lists(first_filled.to_list()):
            lists = _parse_printed(table, column, texts)
        else:
            lists = _split(table, column, texts.str.replace_all("\u00a0", " "), known)
    member = pl.element().str.strip_chars().str.normalize("NFC")
    return lists.list.eval(member.filter(member != ""))


def _parse_printed(table: Table, column: str, texts: pl.Series) -> pl.Series:
    lists = []
    for row, text in enumerate(texts):
        try:
            lists.append(_members(text or "[]"))
        except (ValueError, SyntaxError):
            table.refuse(row, column, text, "is not a list of labels")
    return pl.Series(lists, dtype=pl.List(pl.String))


def _members(printed: str) -> list[str]:
    is_list = printed.startswith("[") and printed.endswith("]")
    holds_maps = printed.lstrip("[ ").startswith("{")
    if not is_list or holds_maps:
        raise ValueError(printed)
    return [_unquoted(member) for member in re.findall(_MEMBER, printed)]


def _unquoted(member: str) -> str:
    if member[0] not in "'\"":
        return member
    text: str = json.loads(member) if member[0] == '"' else literal_eval(member)
    return text.encode().decode()  # This refuses a lone surrogate, which an escape can spell.


def _split(table: Table, column: str, texts: pl.Series, known: Sequence[str]) -> pl.Series:
    _check_no_repeated_header(table, column, texts)
    separator = table.dialect.list_separator or _find_separator(column, texts, known)
    if separator:
        how = f"lists split at {separator!r}"
        note(f"{table.name}: {column!r} read as {how} (--list-separator overrides)")
        return texts.str.split(separator)
    if bare(column) not in LISTS:
        _check_no_empty_class(table, column, texts)
    if texts.str.contains(" ").any():
        note(f"{table.name}: {column!r} read as one label a row (--list-separator overrides)")
    return texts.reshape((-1, 1)).arr.to_list()


def _check_no_repeated_header(table: Table, column: str, texts: pl.Series) -> None:
    """Concatenated files repeat their header. A name such as "y" or "true" may be a label too."""
    usual_names = PREDICTION.names | (LABEL.names - {"true"})
    if len(column) > 3 and bare(column) in usual_names:
        table.refuse_first(column, texts == column, "repeats the header; remove that row")


def _check_no_empty_class(table: Table, column: str, texts: pl.Series) -> None:
    present = (mark for mark in _SEPARATORS if texts.str.contains(mark, literal=True).any())
    likely = next(present, "|")
    remedy = flag("--list-separator", likely, means="if it is an empty list of labels")
    table.refuse_first(column, texts == "", f"is not a class: pass {remedy}")


def _find_separator(column: str, texts: pl.Series, known: Sequence[str]) -> str | None:
    """What separates labels; None if each cell is one label, as "New York" may be."""
    labels = as_label_set(known)
    cells = set(map(normalise, texts.unique()))
    unknown = [cell for cell in cells if cell not in labels]
    for separator in _SEPARATORS:
        lists = [cell.split(separator) for cell in unknown if separator in cell]
        words = {word.strip() for members in lists for word in members}
        if not words:
            continue
        expects_lists = bare(column) in LISTS or separator == "|"
        is_seen_alone = any(word in cells or word in labels for word in words)
        are_numbers = all(word.isdecimal() for word in words)
        if expects_lists or is_seen_alone or are_numbers:
            return separator
    return None
