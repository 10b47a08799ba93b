"""Excel workbooks."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice, pairwise
from typing import Any

import polars as pl

from fbeta._core.messages import listing
from fbeta._io import size_limits
from fbeta._io.column_names import is_column_name
from fbeta._io.feedback import counted, flag, note, question, refusing
from fbeta._io.formats.header import Header, find_header
from fbeta._io.formats.source import Probe, unpacked_size
from fbeta._io.formats.table import FrameTable, as_cell, as_series

_UNSAVED = "a formula has no saved value; open the workbook in a spreadsheet and save it"

_Cells = dict[tuple[int, int], Any]  # The keys are the numbers of a cell's row and column.


class SheetTable(FrameTable):
    """The table on one sheet. A faulty cell is an error only in a column that is used."""

    def __init__(self, probe: Probe) -> None:
        source = probe.source
        size_limits.check_expansion(source.name, source.size, unpacked_size(source))
        title, name = _choose_sheet(probe)
        values, faults = _read_cells(probe, title)
        rows, columns = _extent(name, values)
        last_sampled = min(rows[-1], rows[0] + probe.sampled_rows)
        sample = [_texts(values, row, columns) for row in range(1, last_sampled + 1)]
        header = find_header(name, sample, probe)
        self.header_row = header.row_number
        self.doubts_header = header.is_in_doubt

        kept = _rows_of_data(name, header, values | faults)
        cells = {str(at): as_series([values.get((row, at)) for row in kept]) for at in columns}
        super().__init__(name, pl.DataFrame(cells), probe.dialect, kept, header.names)

        names = dict(zip(columns, self.columns, strict=True))
        self._faults = [
            (row, names.get(at), fault)
            for (row, at), fault in faults.items()
            if row > header.rows_above_data
        ]

    def _read(self, columns: list[str], numbers: list[str]) -> pl.DataFrame:
        for row, column, fault in self._faults:
            if column in columns:
                raise ValueError(f"{self.name}, row {row}, column {column!r}: {fault}")
        return super()._read(columns, numbers)


def _extent(name: str, values: _Cells) -> tuple[range, range]:
    if not values:
        raise ValueError(f"{name} is empty")
    filled_rows, filled_columns = zip(*values, strict=True)
    rows = range(min(filled_rows), max(filled_rows) + 1)
    columns = range(min(filled_columns), max(filled_columns) + 1)
    what = (
        f"cells in a sheet with {counted(len(values), 'value')}: they reach row {rows[-1]:,} "
        f"and column {columns[-1]:,}, so delete any that lie outside the table"
    )
    size_limits.check_span(name, rows[-1] * len(columns), len(values), what)
    return rows, columns


def _texts(values: _Cells, row: int, columns: range) -> list[str]:
    return [as_cell(values.get((row, column), "")) for column in columns]


def _rows_of_data(name: str, header: Header, cells: _Cells) -> Sequence[int]:
    """Return the numbers of the rows to keep. Empty ones stay if rows go by position alone."""
    above = header.rows_above_data
    filled = sorted({row for row, _ in cells if row > above})
    if not filled:
        raise ValueError(f"{name} has no rows of data")
    spanned = range(above + 1, filled[-1] + 1)
    if header.is_of_one_value or header.is_above_only_scores:
        return spanned
    if skipped := len(spanned) - len(filled):
        note(f"{name}: skipped {counted(skipped, 'empty row')}")
    return filled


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
    """Pick the named sheet, or the only visible table. Return its title, and a name for errors."""
    name = probe.source.name
    given = probe.dialect.sheet
    with _opened(probe) as book:
        titles = [sheet.title for sheet in book.worksheets]
        likeliest = _likeliest_sheets(book, probe)
    has_several = len(titles) > 1
    if given is not None and given in titles:
        return given, f"{name} (sheet {given!r})" if has_several else name
    if not titles or (given is not None and has_several):
        raise ValueError(f"{name} has no sheet {given or 'of cells'!r}, only {listing(titles)}")
    if len(likeliest) != 1:
        answers = [flag("--sheet", title) for title in likeliest or titles]
        doubt = "several sheets that may hold the table" if likeliest else "only hidden sheets"
        raise question(f"{name} has {doubt}", *answers)
    (title,) = likeliest
    if has_several:
        note(f"{name}: read {title!r}, its only visible table (--sheet names another)")
        return title, f"{name} (sheet {title!r})"
    if given is not None:  # It may be meant for another file.
        note(f"{name}: has no sheet {given!r}, so read its only one, {title!r}")
    return title, name


def _likeliest_sheets(book: Any, probe: Probe) -> list[str]:
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    evidence = {sheet.title: _evidence_of_a_table(sheet, probe) for sheet in visible}
    strongest = max(evidence.values(), default=0)
    return [title for title in evidence if evidence[title] == strongest]


def _evidence_of_a_table(sheet: Any, probe: Probe) -> int:
    """Give a point each for several rows, a row with a column's name, and numbers below it."""
    rows = list(filter(any, islice(sheet.values, probe.sampled_rows)))
    for row, below in pairwise(rows):
        are_words = all(isinstance(cell, str | None) for cell in row)
        if are_words and any(is_column_name(cell.strip(), probe.expected) for cell in row if cell):
            has_numbers = any(isinstance(cell, int | float) for cell in below)
            return 3 if has_numbers else 2
    return 1 if len(rows) > 1 else 0


def _read_cells(probe: Probe, title: str) -> tuple[_Cells, _Cells]:
    """Return the values of the filled cells, and the faults of those that cannot be used."""
    values = {}
    faults = {}
    blanks = set()
    for place, kind, value in _stored_cells(probe, title, formulas=False):
        if value is not None and str(value).strip():
            values[place] = value
        if kind == "e":
            faults[place] = f"the cell holds the error {value}"
        elif kind == "n" and value is None:
            blanks.add(place)
    if blanks:  # A formula that was never computed looks like a blank with a style.
        for place, kind, _ in _stored_cells(probe, title, formulas=True):
            if kind == "f" and place in blanks:
                faults[place] = _UNSAVED
    return values, faults


def _stored_cells(probe: Probe, title: str, *, formulas: bool) -> Iterator[tuple[Any, str, Any]]:
    """Yield each cell's place, openpyxl's letter for its type, and its value."""
    with _opened(probe, formulas=formulas) as book:
        for cell in chain.from_iterable(book[title].rows):
            if hasattr(cell, "row"):  # The others only pad their rows.
                yield (cell.row, cell.column), cell.data_type, cell.value
