"""The ids of a table's rows, and the pairs of a long table's lines."""

from collections.abc import Sequence

import polars as pl

from fbeta._io.feedback import counted, flag, question, shorten
from fbeta._io.formats.cells import as_text
from fbeta._io.formats.table import Table
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.keys import BY_POSITION, pair_answers


def read_keys(table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Columns of ids, as text in one Unicode form, named by their position."""
    table.load(columns)
    keys = {}
    for at, column in enumerate(columns):
        texts = as_text(table, column).str.normalize("NFC")
        table.refuse_first(column, texts == "", "cannot identify a row")
        keys[str(at)] = texts
    return pl.DataFrame(keys)


def unique_keys(table: Table, columns: Sequence[str], *remedies: str) -> pl.DataFrame:
    """Ids or pairs, of which none may be repeated."""
    keys = read_keys(table, columns)
    repeat = describe_repeat(table, keys)
    if repeat is None:
        return keys
    tried = flag("--id", *columns) + " "
    other_pairs = [answer for answer in pair_answers(table) if not answer.startswith(tried)]
    if other_pairs or remedies:
        raise question(repeat, *other_pairs, *remedies)
    raise ValueError(f"{repeat}; remove one of the two")


def row_ids(layout: Layout) -> pl.Series | None:
    """The id of each row, if the table has them, for matching it with another."""
    if not layout.keys:
        return None
    return unique_keys(layout.table, layout.keys, BY_POSITION).to_series()


def describe_key(*key: str) -> str:
    if len(key) == 1:
        return shorten(f"the id {key[0]!r}")
    return shorten(f"the pair {key!r}")


def describe_repeat(table: Table, keys: pl.DataFrame) -> str | None:
    """Words for the first id or pair that is repeated, if one is."""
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
