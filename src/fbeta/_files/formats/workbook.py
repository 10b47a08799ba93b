"""Excel workbooks."""

import logging
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import limits
from fbeta._files.feedback import counted, note
from fbeta._files.formats.format import Format, Probe, reading_archive
from fbeta._files.formats.header import find_header, has_only_scores, is_one_value_a_row
from fbeta._files.formats.sheets import (
    Cell,
    Survey,
    Worksheet,
    check_shared_strings,
    survey,
    worksheets,
)
from fbeta._files.formats.table import FrameTable, is_blank
from fbeta._files.options import Dialect

_SAMPLED_ROWS = 100
_XML_ERRORS = (ElementTree.ParseError, expat.ExpatError, LookupError, ValueError)


class Fault(NamedTuple):
    """A cell that has no value to give. `row` is the sheet's own number for its row."""

    row: int
    description: str


class SheetTable(FrameTable):
    """A sheet's table. A faulty cell is an error only in a column that is used."""

    def __init__(
        self,
        name: str,
        frame: pl.DataFrame,
        dialect: Dialect,
        *,
        header: Sequence[str],
        positions: Sequence[int],
        faults: dict[int, Fault],
    ) -> None:
        super().__init__(name, frame, dialect, header=header, positions=positions)
        self._faults = {self.columns[at]: fault for at, fault in faults.items()}

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        for column in columns:
            if fault := self._faults.get(column):
                raise ValueError(
                    f"{self.name}, row {fault.row}, column {column!r}: {fault.description}"
                )
        return super()._read(columns, numbers)


def _read_workbook(probe: Probe) -> SheetTable:
    """The table on one sheet, each column in the type that all its cells have, or as text."""
    import fastexcel

    source = probe.source
    dialect = probe.dialect
    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    with reading_archive(source) as archive:
        expanded = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(source.name, source.size, expanded)
        sheet, cells = _choose_sheet(source.name, archive, dialect.sheet)
    _check_span(source.name, cells)
    with _reading(source.name, fastexcel.FastExcelError):
        book = fastexcel.read_excel(source.path.read_bytes())
    name = f"{source.name} (sheet {sheet!r})" if len(book.sheet_names) > 1 else source.name

    def load(first: int, **options: Any) -> pl.DataFrame:
        with _reading(source.name, fastexcel.FastExcelError):
            loaded = book.load_sheet(sheet, header_row=None, skip_rows=first, **options)
            return pl.DataFrame(loaded.to_polars())

    texts = load(0, dtypes="string")
    left = min(cells.filled_columns, default=0)  # fastexcel leaves out the columns before it.
    verbatim = _by_column(cells.errors | cells.rounded_integers, left, texts.shape)
    texts = _with_cells(texts, verbatim)
    rows = texts.head(_SAMPLED_ROWS + (dialect.header_row or 0)).fill_null("").rows()
    header, start = find_header(name, rows, dialect.header_row)
    if start >= texts.height:
        raise ValueError(f"{name} has no rows of data")
    faults = _first_faults(cells, left, start, texts.shape)
    texts = texts[start:]
    typed = load(start, schema_sample_rows=None)
    floats = load(start, dtypes="float")
    columns = list(map(_exact, texts, typed, floats))
    for at, by_row in verbatim.items():
        if max(by_row) >= start:
            columns[at] = _as_text(texts.to_series(at), floats.to_series(at))
    kept = ~is_blank(texts)
    if kept.any() and (is_one_value_a_row(header) or has_only_scores(rows[start:])):
        kept = kept.cum_max(reverse=True)  # Position is all that identifies these rows.
    positions = (kept.arg_true() + start + 1).to_list()
    if positions and (skipped := positions[-1] - start - len(positions)):
        note(f"{name}: skipped {counted(skipped, 'empty row')}")
    frame = pl.DataFrame(columns).filter(kept)
    return SheetTable(name, frame, dialect, header=header, positions=positions, faults=faults)


def _exact(text: pl.Series, typed: pl.Series, floats: pl.Series) -> pl.Series:
    """One column. fastexcel's types read "NA" as missing."""
    if typed.dtype == pl.String or typed.null_count() != text.null_count():
        return _as_text(text, floats)
    whole = typed.dtype.is_float() and ((typed % 1 == 0) & (typed.abs() < 2**53)).all()
    return typed.cast(pl.Int64) if whole else typed


def _as_text(text: pl.Series, floats: pl.Series) -> pl.Series:
    """A column with all its digits, where fastexcel's text keeps only 9 decimals."""
    rounded = (text.cast(pl.Float64, strict=False) != floats).fill_null(False)
    return floats.cast(pl.String).zip_with(rounded, text)


def _by_column(
    cells: dict[Cell, str], left: int, shape: tuple[int, int]
) -> dict[int, dict[int, str]]:
    """Those of the cells that lie within a frame, by its column and then by row."""
    height, width = shape
    columns: dict[int, dict[int, str]] = defaultdict(dict)
    for (row, column), text in cells.items():
        if 0 <= row < height and 0 <= column - left < width:
            columns[column - left][row] = text
    return columns


def _with_cells(texts: pl.DataFrame, cells: dict[int, dict[int, str]]) -> pl.DataFrame:
    columns = texts.get_columns()
    for at, by_row in cells.items():
        rows = sorted(by_row)
        columns[at] = columns[at].scatter(rows, [by_row[row] for row in rows])
    return pl.DataFrame(columns)


def _first_faults(cells: Survey, left: int, start: int, shape: tuple[int, int]) -> dict[int, Fault]:
    """The first fault of each column that has one, from the row `start`."""
    unsaved = "a formula has no saved value; open the workbook in a spreadsheet and save it"
    descriptions = dict.fromkeys(cells.unsaved_formulas, unsaved)
    for cell, error in cells.errors.items():
        descriptions[cell] = f"the cell holds the error {error}"
    faults = {}
    for at, by_row in _by_column(descriptions, left, shape).items():
        if rows := [row for row in by_row if row >= start]:
            faults[at] = Fault(min(rows) + 1, by_row[min(rows)])
    return faults


def _choose_sheet(name: str, archive: zipfile.ZipFile, given: str | None) -> tuple[str, Survey]:
    """The worksheet that is named, or else the visible one with the most rows."""
    with _reading(name, *_XML_ERRORS):
        check_shared_strings(archive)
        sheets = worksheets(archive)
    candidates = _candidates(name, sheets, given)
    with _reading(name, *_XML_ERRORS):
        surveys = {sheet.name: survey(archive, sheet) for sheet in candidates}
    longest = max(surveys, key=lambda sheet: len(surveys[sheet].filled_rows))
    if len(surveys) > 1:
        choice = f"the longest of {len(surveys)} sheets"
        note(f"{name}: read {longest!r}, {choice} (--sheet names another)")
    elif given is None and len(sheets) > 1:
        note(f"{name}: read {longest!r}, the only visible sheet (--sheet names another)")
    return longest, surveys[longest]


def _candidates(name: str, sheets: list[Worksheet], given: str | None) -> list[Worksheet]:
    if named := [sheet for sheet in sheets if sheet.name == given]:
        return named
    if not sheets:
        raise ValueError(f"{name} has no worksheets")
    names = listing(sheet.name for sheet in sheets)
    if given is not None and len(sheets) > 1:
        raise ValueError(f"{name} has no sheet {given!r}, only {names}")
    visible = [sheet for sheet in sheets if sheet.visible]
    if not visible:
        raise ValueError(f"{name} has only hidden worksheets, {names}: name one with --sheet")
    if given is not None:  # It may be meant for another file.
        note(f"{name}: has no sheet {given!r}, so read its only one, {names}")
    return visible


def _check_span(name: str, cells: Survey) -> None:
    rows = max(cells.filled_rows, default=0) + 1
    last = max(cells.filled_columns, default=0)
    columns = last - min(cells.filled_columns, default=0) + 1
    what = (
        f"cells in a sheet with {counted(cells.filled_cells, 'value')}: they reach row {rows:,} "
        f"and column {last + 1:,}, so delete any that lie outside the table"
    )
    limits.check_span(name, rows * columns, cells.filled_cells, what)


@contextmanager
def _reading(name: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{name} is a damaged workbook: {reason}") from None


def _is_workbook(probe: Probe) -> bool:
    return "xl/workbook.xml" in probe.members


XLSX = Format(_is_workbook, _read_workbook)
