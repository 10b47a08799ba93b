"""The input's rows with new columns, in the output's format and the input's dialect."""

from collections.abc import Callable, Iterator
from typing import Any

import polars as pl

from fbeta._core.types import Array, Data
from fbeta._io.feedback import note
from fbeta._io.formats.cells import numbers
from fbeta._io.formats.delimited import DelimitedTable
from fbeta._io.formats.records import RecordTable
from fbeta._io.formats.table import Table
from fbeta._io.layout.columns import Layout
from fbeta._io.output import writers
from fbeta._io.output.destination import Output

# Gives the cells of the new columns, for some of the input's rows.
_NewCells = Callable[[slice], list[pl.Series]]


def write_rows(layout: Layout, columns: list[str], new_cells: _NewCells, output: Output) -> None:
    """Write the input's rows, or only their ids for --lists, with these new columns."""
    table = layout.table
    kept = list(layout.keys) if output.lists else table.columns
    columns = unused_names(columns, kept)
    if isinstance(table, RecordTable) and output.is_json and not output.lists:
        writers.write_records(output.name, _records(table, columns, new_cells(slice(None))))
        return
    scores = _scores_as_numbers(layout, output)

    def batches() -> Iterator[pl.DataFrame]:
        for rows, cells in _kept_cells(layout, kept):
            for column, values in scores.items():
                cells[column] = pl.Series(values[rows])
            cells.update(zip(columns, new_cells(rows), strict=True))
            yield pl.DataFrame(cells)

    as_spelled = dict(zip(table.columns, table.header, strict=True))
    header = [as_spelled[column] for column in kept] or ["id"]
    write_like(table, output, batches(), header + columns)


def _records(
    table: RecordTable, columns: list[str], cells: list[pl.Series]
) -> Iterator[dict[str, Any]]:
    """The input's own records, which keep what a frame would change, with the new fields."""
    values = [column.to_list() for column in cells]
    for record, *new in zip(table.records, *values, strict=True):
        yield record | dict(zip(columns, new, strict=True))


def _scores_as_numbers(layout: Layout, output: Output) -> dict[str, Array]:
    """Formats that have types get the scores as numbers. All other text stays text."""
    if output.is_delimited or output.lists or layout.has_nested_cells:
        return {}
    table = layout.table
    texts = [column for column in layout.columns if table.head[column].dtype == pl.String]
    return {column: numbers(table, column) for column in texts}


def _kept_cells(layout: Layout, kept: list[str]) -> Iterator[tuple[slice, dict[str, pl.Series]]]:
    """The rows of each batch and its `kept` columns, or row numbers if there are none."""
    start = 0
    # With no column to copy, one is read all the same, to count the rows.
    for batch in layout.table.batches(kept or layout.columns[:1]):
        if batch.is_empty():
            continue
        stop = start + batch.height
        by_name = batch.to_dict()  # Polars would take a name such as "*" for a pattern.
        cells = {column: by_name[column] for column in kept}
        yield slice(start, stop), cells or {"id": pl.int_range(start, stop, eager=True)}
        start = stop


def can_copy_lines(table: DelimitedTable, output: Output) -> bool:
    """Whether the input's lines can go out as they are, which is much quicker than parsing them."""
    is_same_dialect = output.is_delimited and _separator(table, output) == table.separator
    return is_same_dialect and table.is_plain


def copy_lines(table: DelimitedTable, selected: Data, output: Output) -> None:
    header = table.header + unused_names(["selected"], table.columns)
    lines = table.lines_with(selected)
    writers.write_delimited(output.name, lines, header, table.separator, bom=table.text.has_bom)


def write_like(table: Table, output: Output, batches: writers.Batches, header: list[str]) -> None:
    """Write rows in the output's format and, if that is delimited, in the table's dialect."""
    if output.is_json:
        writers.write_json(output.name, batches)
    elif output.format == "parquet":
        writers.write_parquet(output.name, batches)
    elif output.format == "xlsx":
        writers.write_workbook(output.name, batches, header)
    else:
        separator = _separator(table, output)
        bom = isinstance(table, DelimitedTable) and table.text.has_bom and not output.lists
        text = writers.as_delimited(batches, separator)
        writers.write_delimited(output.name, text, header, separator, bom=bom)


def _separator(table: Table, output: Output) -> str:
    """For delimited output, the input's own: its decimal commas come out as they went in."""
    if output.format == "tsv":
        return "\t"
    if not isinstance(table, DelimitedTable) or output.lists:
        return ","
    is_named_csv = output.name.lower().endswith((".csv", ".csv.gz"))
    return "," if is_named_csv and table.separator.isspace() else table.separator


def unused_names(columns: list[str], taken: list[str]) -> list[str]:
    """Names for new columns, which never replace the input's."""
    names = columns
    number = 1
    while not set(names).isdisjoint(taken):
        number += 1
        names = [f"{column}_{number}" for column in columns]
    if names != columns:
        note(f"the input has a column {columns[0]!r}, so the new one is {names[0]!r}")
    return names
