"""A decision in the user's terms: the input's rows with more columns, label lists, or an array.

The input's rows with new columns, in the output's format and the input's dialect.

Chosen labels as the cells of a column.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.messages import listing, warn
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.conversion import is_sparse
from fbeta._io import output_files as writers
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import note, question
from fbeta._io.formats.delimited import DelimitedTable
from fbeta._io.formats.json_rows import RecordTable
from fbeta._io.formats.table import ArrayTable, Table, as_text, numbers
from fbeta._io.label_names import Numerals, factorize
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.key_columns import pair_answers
from fbeta._io.output_files import Output, write_array


def write_decision(
    data: Dataset, decision: Data, output: Output, says_none: Bools | None = None
) -> None:
    """Write booleans shaped like the values, or one class for each of its rows.

    The none label goes to the empty lists, or else to those of the rows that `says_none` marks.
    """
    if data.matrix and data.matrix.entries:  # A long table is written line by line, as it came.
        decision = data.matrix.on_lines(decision)
        if says_none is not None:
            rows, _ = data.matrix.entries
            says_none = says_none[rows]
    layout = data.layout
    if layout is None or isinstance(layout.table, ArrayTable):
        # An array's rows are those of the decision, which has lost any class axis.
        layout = Layout(ArrayTable(data.name, decision, []))

    if output.is_array:
        write_array(output.name, decision)
    elif decision.ndim > 2:
        raise ValueError(f"the decision has the shape {decision.shape}: write it as .npy or .npz")
    elif decision.ndim == 2:
        labels = list(data.labels or Numerals(decision.shape[1]))
        if output.lists or layout.column or data.open_labels:
            _write_lists(layout, decision, labels, output, says_none)
        else:
            _write_marks(layout, decision, [f"selected_{label}" for label in labels], output)
    elif decision.dtype != bool:
        _write_classes(layout, decision, output)
    elif output.lists:
        _write_groups(layout, decision, output, says_none)
    elif isinstance(layout.table, DelimitedTable) and can_copy_lines(layout.table, output):
        copy_lines(layout.table, decision, output)
    else:
        _write_marks(layout, decision[:, None], ["selected"], output)


def _write_marks(layout: Layout, selected: Data, columns: list[str], output: Output) -> None:
    """A 0 or a 1 in each of the columns."""

    def marks(rows: slice) -> list[pl.Series]:
        digits = np.asarray(selected[rows]).astype(np.int8)
        return [pl.Series(column) for column in digits.T]

    write_rows(layout, columns, marks, output)


def _write_classes(layout: Layout, classes: Data, output: Output) -> None:
    if output.none_label is not None:
        raise ValueError("each row gets one of the classes, so leave out --none-label")

    def names(rows: slice) -> list[pl.Series]:
        cells = pl.Series(np.asarray(classes[rows]).tolist())
        warn_of_formulas(cells, output)
        return [cells]

    column = "selected"
    if output.lists:
        column = output.lists_column or "label"
    write_rows(layout, [column], names, output)


def _write_lists(
    layout: Layout, selected: Data, labels: list[str], output: Output, says_none: Bools | None
) -> None:
    """A list of its chosen labels for each row."""
    names = pl.Series(labels, dtype=pl.String)

    def lists(rows: slice) -> list[pl.Series]:
        part = selected[rows]
        if not is_sparse(part):
            part = np.asarray(part)
        owners, chosen = part.nonzero()
        gathered = gather_lists(owners, names.gather(chosen), part.shape[0])
        gets_none = None if says_none is None else says_none[rows]
        return [as_cells(gathered, labels, output, gets_none)]

    column = output.lists_column or "labels"
    if layout.column and not output.lists:
        column = "selected"
    write_rows(layout, [column], lists, output)


def _write_groups(layout: Layout, selected: Data, output: Output, says_none: Bools | None) -> None:
    """A long table's chosen items, one list for each group."""
    table = layout.table
    if not layout.is_long:
        answers = pair_answers(table) or ["--id GROUP --id ITEM"]
        raise question("--lists needs a score for each label, or a long table", *answers)
    group_column, item_column = layout.keys
    ids, groups = factorize(as_text(table, group_column))
    items = as_text(table, item_column)
    is_chosen = np.asarray(selected)
    lists = gather_lists(groups[is_chosen], items.filter(is_chosen), len(ids))
    if says_none is not None:
        says_none = np.bincount(groups, says_none) > 0
    (lists_column,) = unused_names([output.lists_column or "labels"], [group_column])
    cells = as_cells(lists, items.unique().to_list(), output, says_none)
    frame = pl.DataFrame({group_column: ids, lists_column: cells})
    write_like(table, output, [frame], frame.columns)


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


_SEPARATORS = [" ", "|", ";"]
_FORMULA_START = r"(?s)^\s*[-+=@]."  # A sign alone stays text.
_SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?$"


def gather_lists(rows: Ints, labels: pl.Series, height: int) -> pl.Series:
    """For each of `height` rows, a list of the labels that `rows` gives to it."""
    pairs = pl.DataFrame({"row": rows.astype(np.int64), "labels": labels})
    lists = pairs.group_by("row").all()
    all_rows = pl.int_range(height, eager=True).to_frame("row")
    in_order = all_rows.join(lists, on="row", how="left", maintain_order="left")
    return in_order["labels"].fill_null([])


def as_cells(
    lists: pl.Series, labels: list[str], output: Output, says_none: Bools | None
) -> pl.Series:
    """Lists of some of the `labels`: as they are where the format has lists, or else as text."""
    if output.none_label is not None:
        lists = _with_none(lists, output.none_label, says_none)
        labels = [*labels, output.none_label]
    if output.is_json or output.format == "parquet":
        return lists
    separator = _list_separator(labels, output)
    warn_of_formulas(lists.explode(), output)
    return lists.list.join(separator).replace("", None)


def _with_none(lists: pl.Series, none_label: str, says_none: Bools | None) -> pl.Series:
    gets_none = lists.list.len() == 0 if says_none is None else pl.Series(says_none)
    nones = pl.repeat(none_label, len(lists), eager=True)
    return lists.list.concat(nones).zip_with(gets_none, lists)


def _list_separator(labels: list[str], output: Output) -> str:
    """The first separator that no label holds."""
    candidates = [output.list_separator] if output.list_separator else _SEPARATORS
    for separator in candidates:
        if any(separator in label for label in labels):
            continue
        if separator != candidates[0]:
            note(f"{output.name}: labels are separated by {separator!r}, since some have spaces")
        return separator
    raise ValueError(f"a label holds {candidates[-1]!r}: choose another --list-separator")


def warn_of_formulas(labels: pl.Series, output: Output) -> None:
    """Formulas are not escaped: any program but a spreadsheet would then read another label."""
    if not output.is_delimited or labels.dtype != pl.String:
        return
    signed = labels.filter(labels.str.contains(_FORMULA_START))
    formulas = signed.filter(~signed.str.contains(_SIGNED_NUMBER)).unique().sort()
    if len(formulas):
        risk = f"a spreadsheet would take a label for a formula ({listing(formulas)})"
        warn(f"{risk}; to open the decision in one, write it as .xlsx")
