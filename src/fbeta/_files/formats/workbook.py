"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, pairwise
from typing import Any

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import limits
from fbeta._files.feedback import counted, flag, note, question, refusing
from fbeta._files.formats.header import find_header, has_only_scores, is_one_value_a_row
from fbeta._files.formats.source import Probe, reading_archive
from fbeta._files.formats.table import FrameTable, Rows, Table, as_cell, as_series
from fbeta._files.names import is_column_name

_UNSAVED = "a formula has no saved value; open the workbook in a spreadsheet and save it"

_Cells = dict[tuple[int, int], Any]  # By the numbers of their row and their column.


class SheetTable(FrameTable):
    """The table on one sheet. A faulty cell is an error only in a column that is used."""

    def __init__(self, probe: Probe) -> None:
        with reading_archive(probe.source) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(probe.source.name, probe.source.size, expanded)
        title, name = _choose_sheet(probe)
        values, faults = _read_cells(probe, title)
        if not values:
            raise ValueError(f"{name} is empty")
        top, bottom = min(values)[0], max(values)[0]
        columns = range(min(at for _, at in values), max(at for _, at in values) + 1)
        what = (
            f"cells in a sheet with {counted(len(values), 'value')}: they reach row {bottom:,} "
            f"and column {columns[-1]:,}, so delete any that lie outside the table"
        )
        limits.check_span(name, bottom * len(columns), len(values), what)
        sampled = range(1, min(bottom, top + probe.sampled_rows) + 1)
        sample = [[as_cell(values.get((row, at), "")) for at in columns] for row in sampled]
        header, start, self.doubts_header = find_header(name, sample, probe)
        self.header_row = start if any(header) else 0
        rows = sorted({row for row, _ in values.keys() | faults.keys() if row > start})
        if not rows:
            raise ValueError(f"{name} has no rows of data")
        if is_one_value_a_row(header) or has_only_scores(sample[start:]):
            rows = list(range(start + 1, rows[-1] + 1))  # Position is all that identifies these.
        if skipped := rows[-1] - start - len(rows):
            note(f"{name}: skipped {counted(skipped, 'empty row')}")
        Table.__init__(self, name, header, probe.dialect)
        names = dict(zip(columns, self.columns, strict=True))
        cells = {names[at]: [values.get((row, at)) for row in rows] for at in columns}
        self._frame = Rows({column: as_series(cells[column]) for column in cells})
        self._positions = rows
        self._faults = {(row, names.get(at)): faults[row, at] for row, at in faults if row > start}

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        for (row, column), fault in self._faults.items():
            if column in columns:
                raise ValueError(f"{self.name}, row {row}, column {column!r}: {fault}")
        return super()._read(columns, numbers)


@contextmanager
def _opened(probe: Probe, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    # It warns of styles and extensions that it leaves out, and raises any error on damage.
    damage = refusing(f"{probe.source.name} is a damaged workbook", Exception)
    with probe.source.path.open("rb") as file, warnings.catch_warnings(action="ignore"), damage:
        book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs declare them wrongly.
        yield book


def _choose_sheet(probe: Probe) -> tuple[str, str]:
    """The worksheet that is named, or else the only visible one with a table; and its full name."""
    name = probe.source.name
    given = probe.dialect.sheet
    with _opened(probe) as book:
        titles = [sheet.title for sheet in book.worksheets]
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        evidence = {sheet.title: _evidence_of_a_table(sheet, probe) for sheet in visible}
    best = [title for title in evidence if evidence[title] == max(evidence.values())]
    if given in titles:
        best = [given]
    elif not titles or (given is not None and len(titles) > 1):
        raise ValueError(f"{name} has no sheet {given or 'of cells'!r}, only {listing(titles)}")
    elif len(best) != 1:
        doubt = "has several sheets that may hold the table" if best else "has only hidden sheets"
        raise question(f"{name} {doubt}", *(flag("--sheet", title) for title in best or titles))
    elif given is not None:  # It may be meant for another file.
        note(f"{name}: has no sheet {given!r}, so read its only one, {best[0]!r}")
    elif len(titles) > 1:
        note(f"{name}: read {best[0]!r}, its only visible table (--sheet names another)")
    return best[0], f"{name} (sheet {best[0]!r})" if len(titles) > 1 else name


def _evidence_of_a_table(sheet: Any, probe: Probe) -> tuple[bool, bool, bool]:
    """Whether a sheet has several rows, a row with a column's name, and numbers below that."""
    rows = [row for row in islice(sheet.values, probe.sampled_rows) if any(row)]
    for row, below in pairwise(rows):
        are_words = all(isinstance(cell, str | None) for cell in row)
        if are_words and any(is_column_name(c.strip(), probe.expected) for c in row if c):
            return True, True, any(isinstance(cell, int | float) for cell in below)
    return len(rows) > 1, False, False


def _read_cells(probe: Probe, title: str) -> tuple[_Cells, _Cells]:
    """The values of the cells that have one, and the faults of those that cannot be used."""

    def stored(*, formulas: bool) -> _Cells:
        with _opened(probe, formulas=formulas) as book:
            cells = (cell for row in book[title].rows for cell in row if hasattr(cell, "row"))
            return {(cell.row, cell.column): (cell.data_type, cell.value) for cell in cells}

    cells = stored(formulas=False)
    values = {at: v for at, (_, v) in cells.items() if v is not None and str(v).strip()}
    errors = [at for at, (kind, _) in cells.items() if kind == "e"]
    faults = {at: f"the cell holds the error {values.get(at)}" for at in errors}
    # A formula that was never computed looks like a blank with a style.
    if blanks := [at for at, cell in cells.items() if cell == ("n", None)]:
        formulas = stored(formulas=True)
        faults |= {at: _UNSAVED for at in blanks if formulas[at][0] == "f"}
    return values, faults
