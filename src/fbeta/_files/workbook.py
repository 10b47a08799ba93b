"""Excel workbooks."""

import logging
import re
import zipfile
from functools import partial
from typing import Any

import fastexcel
import polars as pl

from fbeta._core.messages import listing
from fbeta._files import limits
from fbeta._files.feedback import note
from fbeta._files.header import find_header
from fbeta._files.options import Dialect
from fbeta._files.source import Source
from fbeta._files.table import FrameTable, is_blank

_SAMPLED_ROWS = 100
_CELL = re.compile(rb"""[<:]c\s[^>]*?\br=["']([A-Za-z]{1,7})(\d{1,12})""")


def read_workbook(source: Source, dialect: Dialect) -> FrameTable:
    """The table on one sheet, each column in the type that all its cells have, or as text."""
    _check_size(source)
    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        book = fastexcel.read_excel(source.path.read_bytes())
        sheet = _choose_sheet(source.name, book, dialect.sheet)
        name = f"{source.name} (sheet {sheet!r})" if len(book.sheet_names) > 1 else source.name

        def load(first: int, **options: Any) -> Any:
            return book.load_sheet(sheet, header_row=None, skip_rows=first, **options).to_polars()

        texts = load(0, dtypes="string")
        rows = texts.head(_SAMPLED_ROWS + (dialect.header_row or 0)).fill_null("").rows()
        first, named = find_header(name, rows, dialect.header_row)
        start = first + named
        if start >= texts.height:
            raise ValueError(f"{name} has no rows of data")
        typed, floats = load(start, schema_sample_rows=None), load(start, dtypes="float")
    except fastexcel.FastExcelError as error:
        raise ValueError(f"{source.name} is a damaged workbook: {error}") from None
    texts = texts[start:]
    filled = ~is_blank(texts)
    frame = pl.DataFrame(list(map(_exact, texts, typed, floats))).filter(filled)
    header = rows[first] if named else [""] * frame.width
    positions = (filled.arg_true() + start + 1).to_list()
    return FrameTable(name, frame, dialect, header=header, positions=positions)


def _exact(text: pl.Series, typed: pl.Series, floats: pl.Series) -> pl.Series:
    """One column. fastexcel's types read "NA" as missing, and its text keeps only 9 decimals."""
    if typed.dtype != pl.String and typed.null_count() == text.null_count():
        whole = typed.dtype.is_float() and ((typed % 1 == 0) & (typed.abs() < 2**53)).all()
        return typed.cast(pl.Int64) if whole else typed
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(rounded, text)


def _choose_sheet(name: str, book: fastexcel.ExcelReader, given: str | None) -> str:
    sheets = book.sheet_names
    if given is not None and given in sheets:
        return given
    if len(sheets) == 1:
        if given is not None:  # It may be meant for another file.
            note(f"{name}: has no sheet {given!r}, so read its only one, {sheets[0]!r}")
        return sheets[0]
    if given is not None:
        raise ValueError(f"{name} has no sheet {given!r}, only {listing(sheets)}")
    heights = {sheet: book.load_sheet(sheet, n_rows=1).total_height for sheet in sheets}
    if not heights:
        raise ValueError(f"{name} has no sheets")
    longest = max(heights, key=heights.__getitem__)
    note(f"{name}: read {longest!r}, the longest of {len(sheets)} sheets (--sheet names another)")
    return longest


def _check_size(source: Source) -> None:
    """The reader allocates the whole rectangle that a sheet's cells span, however few they are."""
    with zipfile.ZipFile(source.path) as archive:
        members = archive.infolist()
        limits.check_expansion(source.name, source.size, sum(m.file_size for m in members))
        for member in members:
            rows = columns = 0
            with archive.open(member) as file:
                for chunk in iter(partial(_read_tags, file), b""):
                    cells = _CELL.findall(chunk)
                    rows = max([rows, *(int(row) for _, row in cells)])
                    for letters in {letters for letters, _ in cells}:
                        columns = max(columns, _column_number(letters))
            limits.check_limit(source.name, rows * columns, limits.SHEET_CELLS, "cells in a sheet")


def _read_tags(file: Any) -> bytes:
    """A piece of XML that ends with a tag."""
    chunk = bytearray(file.read(1 << 20))
    for _ in range(1 << 10):
        if chunk.endswith(b">") or not (byte := file.read(1)):
            break
        chunk += byte
    return bytes(chunk)


def _column_number(letters: bytes) -> int:
    return sum(26**place * (letter - 64) for place, letter in enumerate(letters.upper()[::-1]))
