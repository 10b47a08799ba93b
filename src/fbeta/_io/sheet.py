"""A sheet to label: some of a table's rows, with their weights and an empty column of labels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fbeta._core.types import Bools, Floats, Ints
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import note, question
from fbeta._io.formats import open_file
from fbeta._io.formats.table import ArrayTable, Table
from fbeta._io.layout.columns import Layout
from fbeta._io.options import Dialect, ReadOptions
from fbeta._io.output_files import Output, check_output
from fbeta._io.reading import read_tables
from fbeta._io.writing import scores_as_numbers, write_like

_WEIGHTS = "sample_weight"
_LABELS = "label"


def read_pool(options: ReadOptions, sheet: str) -> tuple[Dataset, Output]:
    """Read one score a row into memory, once it is known that the `sheet` can be written."""
    if options.is_folder:
        raise ValueError(f"{options.file} holds cases, but rows to label are chosen from a table")
    check_output(sheet, [options.file])
    output = Output(sheet)
    if output.is_array:
        raise ValueError(f"a sheet is a table, which {sheet} cannot hold")
    if _is_labelled_sheet(sheet):
        raise ValueError(f"{sheet} has labels, which would be lost; write the new sheet elsewhere")

    pool = read_tables(options)
    assert pool.layout is not None
    if pool.values.ndim != 1:
        fault = f"{pool.name} has several scores a row, but rows to label are chosen by one"
        answers = pool.layout.single_column_flags()
        raise question(fault, *answers) if answers else ValueError(fault)
    if weights := pool.layout.table.lookup(_WEIGHTS):
        raise ValueError(
            f"{pool.name} has the column {weights!r}, so it is a sample already; choose from all "
            "the rows, or rename that column"
        )
    return replace(pool, values=np.asarray(pool.values)), output


def _is_labelled_sheet(name: str) -> bool:
    if name == "-" or not Path(name).is_file():
        return False
    try:
        table = open_file(name, Dialect())
        if not isinstance(table, Table) or not (column := table.lookup(_LABELS)):
            return False
        return bool((table[column].cast(pl.String).str.strip_chars() != "").any())
    except ValueError:  # What cannot be read is no sheet of ours.
        return False


def write_sheet(
    pool: Dataset, rows: Ints, weights: Floats, selected: Bools | None, output: Output
) -> None:
    """Write these rows in this order. For an audit, `selected` marks all that the cut selects."""
    layout = pool.layout
    assert layout is not None
    table = layout.table
    added = {_WEIGHTS: pl.Series(weights), _LABELS: pl.Series([None] * len(rows), dtype=pl.Int8)}
    if output.is_delimited and _has_decimal_commas(layout):
        added[_WEIGHTS] = added[_WEIGHTS].cast(pl.String).str.replace(".", ",", literal=True)
    if selected is not None:
        added = {"selected": pl.Series(selected[rows].astype(np.int8))} | added

    cells = _cells_of_rows(table, rows)
    for column, values in scores_as_numbers(layout, output).items():
        cells[column] = pl.Series(values[rows])
    names = dict(zip(table.columns, table.header, strict=True))
    for column in filter(None, map(table.lookup, added)):
        names[column] = f"old_{column}"
        note(f"{table.name}: {column!r} is {names[column]!r} in the sheet, which has its own")
    sheet = [(names[column], cells[column]) for column in table.columns]
    if isinstance(table, ArrayTable):
        sheet.append(("score", pl.Series(pool.values[rows])))
    elif not layout.keys and not table.lookup("id"):  # Nothing else may tell the rows apart.
        sheet.insert(0, ("id", pl.Series(rows)))
    sheet += added.items()

    frame = pl.DataFrame(dict(sheet))
    write_like(table, output, [frame], [name for name, _ in sheet])


def _cells_of_rows(table: Table, rows: Ints) -> dict[str, pl.Series]:
    """Gather these rows a batch at a time, since the whole table may not fit in memory."""
    ascending = np.sort(rows)
    parts = []
    start = 0
    for batch in table.batches():
        first, stop = ascending.searchsorted([start, start + batch.height])
        parts.append(batch[ascending[first:stop] - start])
        start += batch.height
    return pl.concat(parts)[ascending.searchsorted(rows)].to_dict()


def _has_decimal_commas(layout: Layout) -> bool:
    """Tell whether the user's spreadsheet would misread a weight that has a decimal point."""
    table = layout.table
    if table.dialect.decimal:
        return table.dialect.decimal == ","
    if layout.has_nested_cells:
        return False
    return any("," in cell for column in layout.columns for cell in table.first_cells(column))
