"""The ids of rows, and the pairs of long tables."""

from collections.abc import Sequence

import polars as pl

from fbeta._files.feedback import counted
from fbeta._files.formats.cells import as_text, refuse_first
from fbeta._files.formats.table import Table, shorten
from fbeta._files.layout.layout import Layout


def read_keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Columns of ids, as text in one Unicode form, named by their position."""
    table.load(columns)
    texts = {
        str(at): as_text(table, column).str.normalize("NFC") for at, column in enumerate(columns)
    }
    for column, text in zip(columns, texts.values(), strict=True):
        refuse_first(table, column, text.fill_null("") == "", "cannot identify a row")
    return pl.DataFrame(texts)


def describe_key(key: Sequence[str]) -> str:
    """An id or a pair, as a message shows it."""
    return shorten(f"the id {key[0]!r}" if len(key) == 1 else f"the pair {tuple(key)!r}")


def repeated_key(table: Table, ids: pl.DataFrame) -> str | None:
    """Words for the first id that is repeated, if one is."""
    if ids.n_unique() == ids.height:
        return None
    again = ids.select(~pl.struct(pl.all()).is_first_distinct()).to_series().arg_true()
    key = ids.row(again[0], named=True)
    first = ids.with_row_index().filter(**key).item(0, 0)
    return (
        f"{table.place(again[0])}: {describe_key(list(key.values()))} is also at "
        f"{table.place(first)} ({counted(len(again), 'repeat')} in all)"
    )


def unique_keys(table: Table, columns: Sequence[str], remedy: str) -> pl.DataFrame:
    """Ids or pairs, of which none may be repeated."""
    ids = read_keys(table, columns)
    if repeat := repeated_key(table, ids):
        raise ValueError(f"{repeat}; {remedy}")
    return ids


def unique_pairs(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """The group and the item of each line of a long table."""
    return unique_keys(table, columns, "if other columns make the pair, give --id twice")


def row_ids(layout: Layout) -> pl.Series | None:
    """The id of each row, if the table has them, for matching it with another."""
    if not layout.keys:
        return None
    remedy = "if the rows are in the same order, pass --by-position"
    if not layout.is_matrix:
        remedy = f"for a long table, give --id twice; {remedy}"
    return unique_keys(layout.table, layout.keys, remedy).to_series()
