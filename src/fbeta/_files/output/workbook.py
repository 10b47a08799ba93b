"""Rows out, as an Excel workbook."""

import io
import math
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from itertools import chain
from typing import IO

import polars as pl

from fbeta._files import limits
from fbeta._files.output.text import flattened, value_as_text

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_LENGTH = 32_767
_SHEET_DIGITS = 15
_SHEET_FIRST_YEAR = 1900


def write_workbook(
    name: str, file: IO[bytes], batches: Iterable[pl.DataFrame], header: Sequence[str]
) -> None:
    """Write rows to `file`, which the user knows as `name`."""
    import xlsxwriter

    def check_limit(found: int, limit: int, what: str) -> None:
        limits.check_limit(name, found, limit, f"{what}; write .csv or .parquet instead")

    check_limit(len(header), _SHEET_COLUMNS, "columns in a workbook")
    archive = io.BytesIO()
    options = {
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
        "remove_timezone": True,
        "in_memory": True,  # Its temporary files would outlive an error.
        "use_zip64": True,
    }
    book = xlsxwriter.Workbook(archive, options)
    sheet = book.add_worksheet()
    rows = (row for batch in batches for row in flattened(batch).iter_rows())
    for at, row in enumerate(chain([header], rows)):
        check_limit(at + 1, _SHEET_ROWS, "rows in a workbook")
        for column, cell in enumerate(row):
            if isinstance(cell, str) or _sheet_would_change(cell):
                text = value_as_text(cell)
                check_limit(len(text), _CELL_LENGTH, "characters in a cell")
                sheet.write_string(at, column, text)  # `write` would make a formula of "=".
            else:
                sheet.write(at, column, cell)
    book.close()
    file.write(archive.getbuffer())


def _sheet_would_change(cell: object) -> bool:
    """A spreadsheet keeps 15 digits, and has no NaN and no day before 1900."""
    if isinstance(cell, float):
        return not math.isfinite(cell)
    if isinstance(cell, int):
        return bool(abs(cell) >= 10**_SHEET_DIGITS)
    if isinstance(cell, Decimal):
        rounded = Decimal(f"{cell:.{_SHEET_DIGITS}g}")
        return rounded != cell or _sheet_would_change(int(cell))
    return isinstance(cell, date) and cell.year < _SHEET_FIRST_YEAR
