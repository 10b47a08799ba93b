"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import limits
from fbeta._files.feedback import counted, flag, note, question
from fbeta._files.formats.format import Format, Probe, reading_archive
from fbeta._files.formats.header import find_header, has_only_scores, is_one_value_a_row
from fbeta._files.formats.table import FrameTable, as_cell, as_series
from fbeta._files.names import is_column_name

_UNSAVED = "a formula has no saved value; open the workbook in a spreadsheet and save it"

# By the number of the row, and then by that of the column.
_Cells = dict[int, dict[int, Any]]


class SheetTable(FrameTable):
    """The table on one sheet. A faulty cell is an error only in a column that is used."""

    def __init__(self, probe: Probe) -> None:
        source = probe.source
        with reading_archive(source) as archive:
            expanded = sum(member.file_size for member in archive.infolist())
        limits.check_expansion(source.name, source.size, expanded)
        title, name = _choose_sheet(probe)
        values, faults = _read_cells(probe, title)
        columns = _filled_columns(name, values)
        sample = [
            [as_cell(values.get(row, {}).get(column, "")) for column in columns]
            for row in range(1, min(max(values), min(values) + probe.sampled_rows) + 1)
        ]
        header, start, self.doubts_header = find_header(name, sample, probe)
        self.header_row = start if any(header) else 0
        rows = sorted(row for row in values.keys() | faults.keys() if row > start)
        if not rows:
            raise ValueError(f"{name} has no rows of data")
        if is_one_value_a_row(header) or has_only_scores(sample[start:]):
            rows = list(range(start + 1, rows[-1] + 1))  # Position is all that identifies these.
        if skipped := rows[-1] - start - len(rows):
            note(f"{name}: skipped {counted(skipped, 'empty row')}")
        frame = pl.DataFrame(
            {str(at): as_series([values.get(row, {}).get(at) for row in rows]) for at in columns}
        )
        super().__init__(name, frame, probe.dialect, header=header, positions=rows)
        self._columns = dict(zip(columns, self.columns, strict=True))
        self._faults = {row: faults[row] for row in faults if row > start}

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        for row, faults in self._faults.items():
            for at, fault in faults.items():
                if (column := self._columns.get(at)) in columns:
                    raise ValueError(f"{self.name}, row {row}, column {column!r}: {fault}")
        return super()._read(columns, numbers)


@contextmanager
def _opened(probe: Probe, *, formulas: bool = False) -> Iterator[Any]:
    import openpyxl

    # It warns of styles and extensions that it leaves out, and raises any error on damage.
    with probe.source.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs declare them wrongly.
            yield book
        except Exception as error:
            reason = str(error).partition("\n")[0]
            raise ValueError(f"{probe.source.name} is a damaged workbook: {reason}") from None


def _choose_sheet(probe: Probe) -> tuple[str, str]:
    """The worksheet that is named, or else the only visible one with a table; and its full name."""
    name = probe.source.name
    given = probe.dialect.sheet
    with _opened(probe) as book:
        titles = [sheet.title for sheet in book.worksheets]
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        evidence = {sheet.title: _evidence_of_a_table(sheet, probe) for sheet in visible}
    if not titles:
        raise ValueError(f"{name} has no worksheets")
    if given is not None and given not in titles and len(titles) > 1:
        raise ValueError(f"{name} has no sheet {given!r}, only {listing(titles)}")
    best = [title for title in evidence if evidence[title] == max(evidence.values())]
    if given in titles:
        best = [given]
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
    for at, row in enumerate(rows[:-1]):
        texts = [cell for cell in row if cell is not None]
        if all(isinstance(cell, str) for cell in texts) and any(
            is_column_name(cell.strip(), probe.expected) for cell in texts
        ):
            return True, True, any(isinstance(cell, int | float) for cell in rows[at + 1])
    return len(rows) > 1, False, False


def _read_cells(probe: Probe, title: str) -> tuple[_Cells, _Cells]:
    """The values of the cells that have one, and the faults of those that cannot be used."""
    values: _Cells = {}
    faults: _Cells = {}
    has_blanks = False
    with _opened(probe) as book:
        for cell in _stored_cells(book[title]):
            if cell.data_type == "e":
                faults.setdefault(cell.row, {})[cell.column] = (
                    f"the cell holds the error {cell.value}"
                )
            if cell.value is not None and str(cell.value).strip():
                values.setdefault(cell.row, {})[cell.column] = cell.value
            elif cell.data_type == "n":
                has_blanks = True
                faults.setdefault(cell.row, {})[cell.column] = None
    if has_blanks:  # A formula that was never computed looks like a blank with a style.
        with _opened(probe, formulas=True) as book:
            for cell in _stored_cells(book[title]):
                if cell.data_type == "f" and faults.get(cell.row, {}).get(cell.column, "") is None:
                    faults[cell.row][cell.column] = _UNSAVED
    found = {row: {at: fault for at, fault in faults[row].items() if fault} for row in faults}
    return values, {row: found[row] for row in found if found[row]}


def _stored_cells(sheet: Any) -> Iterator[Any]:
    from openpyxl.cell.read_only import EMPTY_CELL

    return (cell for row in sheet.iter_rows() for cell in row if cell is not EMPTY_CELL)


def _filled_columns(name: str, values: _Cells) -> range:
    """From the first column with a value to the last. A sheet of mostly gaps is refused."""
    if not values:
        raise ValueError(f"{name} is empty")
    columns = range(min(map(min, values.values())), max(map(max, values.values())) + 1)
    count = sum(map(len, values.values()))
    what = (
        f"cells in a sheet with {counted(count, 'value')}: they reach row {max(values):,} "
        f"and column {columns[-1]:,}, so delete any that lie outside the table"
    )
    limits.check_span(name, max(values) * len(columns), count, what)
    return columns


XLSX = Format(lambda probe: "xl/workbook.xml" in probe.members, SheetTable)
