"""Writing a decision in the input's terms: its rows with more columns, lists, or an array."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from fbeta._core.messages import listing, warn
from fbeta._core.types import Array, Bools, Data, Ints
from fbeta._data.conversion import is_sparse
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import note, question
from fbeta._io.formats.delimited import DelimitedTable
from fbeta._io.formats.json_rows import RecordTable
from fbeta._io.formats.table import ArrayTable, Table, as_text, numbers
from fbeta._io.label_names import NUMBER, Numerals, factorize_texts
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.key_columns import pair_answers
from fbeta._io.output_files import (
    Batches,
    Output,
    write_array,
    write_batches,
    write_delimited,
    write_records,
)

# This returns the cells of the new columns, for some of the input's rows.
_NewCells = Callable[[slice], list[pl.Series]]

_LIST_SEPARATORS = [" ", "|", ";"]
_FORMULA_START = r"(?s)^\s*[-+=@]."  # A sign alone stays text.
_SIGNED_NUMBER = rf"^\s*{NUMBER.pattern}$"


def write_decision(
    data: Dataset, decision: Data, output: Output, set_none: Bools | None = None
) -> None:
    """Write booleans shaped like the values, or one class for each of their rows.

    The word of --none-label goes to the lists that `set_none` marks, or else to the empty ones.
    """
    if data.matrix and data.matrix.entries:  # A long table is written line by line, as it came.
        decision = data.matrix.on_lines(decision)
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
            _write_lists(layout, decision, labels, output, set_none)
        else:
            _write_marks(layout, decision, [f"selected_{label}" for label in labels], output)
    elif decision.dtype != bool:
        _write_classes(layout, decision, output)
    elif output.lists:
        _write_groups(layout, decision, output, set_none)
    else:
        _write_selected(layout, decision, output)


def _write_selected(layout: Layout, selected: Data, output: Output) -> None:
    """Add the column "selected". Plain lines are copied, which is much quicker than parsing."""
    table = layout.table
    is_same_dialect = output.is_delimited and _separator(table, output) == table.separator
    if not (is_same_dialect and isinstance(table, DelimitedTable) and table.is_plain):
        _write_marks(layout, selected[:, None], ["selected"], output)
        return
    header = table.header + _unused_names(["selected"], table.columns)
    lines = table.lines_with(selected)
    write_delimited(output.name, lines, header, table.separator, bom=table.has_bom)


def _write_marks(layout: Layout, selected: Data, columns: list[str], output: Output) -> None:
    def marks(rows: slice) -> list[pl.Series]:
        digits = np.asarray(selected[rows]).astype(np.int8)
        return [pl.Series(column) for column in digits.T]

    _write_rows(layout, columns, marks, output)


def _write_classes(layout: Layout, classes: Data, output: Output) -> None:
    if output.none_label is not None:
        raise ValueError("each row gets one of the classes, so leave out --none-label")

    def names(rows: slice) -> list[pl.Series]:
        cells = pl.Series(np.asarray(classes[rows]).tolist())
        _warn_of_formulas(cells, output)
        return [cells]

    column = "selected"
    if output.lists:
        column = output.lists_column or "label"
    _write_rows(layout, [column], names, output)


def _write_lists(
    layout: Layout, selected: Data, labels: list[str], output: Output, set_none: Bools | None
) -> None:
    names = pl.Series(labels, dtype=pl.String)

    def lists(rows: slice) -> list[pl.Series]:
        part = selected[rows]
        if not is_sparse(part):
            part = np.asarray(part)
        owners, chosen = part.nonzero()
        gathered = _gather_lists(owners, names.gather(chosen), part.shape[0])
        gets_none = None if set_none is None else set_none[rows]
        return [_list_cells(gathered, labels, output, gets_none)]

    column = output.lists_column or "labels"
    if layout.column and not output.lists:
        column = "selected"
    _write_rows(layout, [column], lists, output)


def _write_groups(layout: Layout, selected: Data, output: Output, set_none: Bools | None) -> None:
    """Write a list of its chosen items for each group of a long table."""
    table = layout.table
    if not layout.is_long:
        answers = pair_answers(table) or ["--id GROUP --id ITEM"]
        raise question("--lists needs a score for each label, or a long table", *answers)
    group_column, item_column = layout.keys
    keys = as_text(table, group_column)
    # Each list is one set of --by, in which ids that differ only in their Unicode form are equal.
    normal_keys = keys.str.normalize("NFC")
    ids = keys.filter(normal_keys.is_first_distinct())
    _, groups = factorize_texts(normal_keys)
    items = as_text(table, item_column)
    is_chosen = np.asarray(selected)
    lists = _gather_lists(groups[is_chosen], items.filter(is_chosen), len(ids))
    (lists_column,) = _unused_names([output.lists_column or "labels"], [group_column])
    cells = _list_cells(lists, items.unique().to_list(), output, set_none)
    frame = pl.DataFrame({group_column: ids, lists_column: cells})
    write_like(table, output, [frame], frame.columns)


def _gather_lists(rows: Ints, labels: pl.Series, height: int) -> pl.Series:
    """Return, for each of `height` rows, a list of the labels that `rows` gives to it."""
    pairs = pl.DataFrame({"row": rows.astype(np.int64), "labels": labels})
    lists = pairs.group_by("row").all()
    all_rows = pl.int_range(height, eager=True).to_frame("row")
    in_order = all_rows.join(lists, on="row", how="left", maintain_order="left")
    return in_order["labels"].fill_null([])


def _list_cells(
    lists: pl.Series, labels: list[str], output: Output, set_none: Bools | None
) -> pl.Series:
    """Keep lists of the `labels` as they are if the format has lists, or else join them."""
    if output.none_label is not None:
        lists = _with_none(lists, output.none_label, set_none)
        labels = [*labels, output.none_label]
    if output.is_json or output.format == "parquet":
        return lists
    separator = _list_separator(labels, output)
    _warn_of_formulas(lists.explode(), output)
    return lists.list.join(separator).replace("", None)


def _with_none(lists: pl.Series, none_label: str, set_none: Bools | None) -> pl.Series:
    gets_none = lists.list.len() == 0 if set_none is None else pl.Series(set_none)
    nones = pl.repeat(none_label, len(lists), eager=True)
    return lists.list.concat(nones).zip_with(gets_none, lists)


def _list_separator(labels: list[str], output: Output) -> str:
    """Return the first separator that no label holds."""
    candidates = [output.list_separator] if output.list_separator else _LIST_SEPARATORS
    for separator in candidates:
        if any(separator in label for label in labels):
            continue
        if separator != candidates[0]:
            note(f"{output.name}: labels are separated by {separator!r}, since some have spaces")
        return separator
    raise ValueError(f"a label holds {candidates[-1]!r}: choose another --list-separator")


def _warn_of_formulas(labels: pl.Series, output: Output) -> None:
    """Warn of formulas, which are not escaped: other programs would then read another label."""
    if not output.is_delimited or labels.dtype != pl.String:
        return
    signed = labels.filter(labels.str.contains(_FORMULA_START))
    formulas = signed.filter(~signed.str.contains(_SIGNED_NUMBER)).unique().sort()
    if len(formulas):
        risk = f"a spreadsheet would take a label for a formula ({listing(formulas)})"
        warn(f"{risk}; to open the decision in one, write it as .xlsx")


def _write_rows(layout: Layout, columns: list[str], new_cells: _NewCells, output: Output) -> None:
    """Write the input's rows, or only their ids for --lists, with these new columns."""
    table = layout.table
    kept = list(layout.keys) if output.lists else table.columns
    columns = _unused_names(columns, kept)
    if isinstance(table, RecordTable) and output.is_json and not output.lists:
        write_records(output.name, _records(table, columns, new_cells(slice(None))))
        return
    scores = scores_as_numbers(layout, output)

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
    """Add the new fields to the input's own records, which keep what a frame would change."""
    values = [column.to_list() for column in cells]
    for record, *new in zip(table.records, *values, strict=True):
        yield record | dict(zip(columns, new, strict=True))


def scores_as_numbers(layout: Layout, output: Output) -> dict[str, Array]:
    """Parse the scores for a format that has types. All other text stays text."""
    if output.is_delimited or output.lists or layout.has_nested_cells:
        return {}
    table = layout.table
    texts = [column for column in layout.columns if table.head[column].dtype == pl.String]
    return {column: numbers(table, column) for column in texts}


def _kept_cells(layout: Layout, kept: list[str]) -> Iterator[tuple[slice, dict[str, pl.Series]]]:
    """Yield each batch's rows and its `kept` columns, or row numbers if there are none."""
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


def write_like(table: Table, output: Output, batches: Batches, header: list[str]) -> None:
    """Write rows in the output's format and, if that is delimited, in the table's dialect."""
    bom = table.has_bom and not output.lists
    write_batches(output.name, batches, header, _separator(table, output), bom=bom)


def _separator(table: Table, output: Output) -> str:
    """Prefer the input's own separator, since its decimal commas come out as they went in."""
    if output.format == "tsv":
        return "\t"
    if table.separator is None or output.lists:
        return ","
    is_named_csv = output.name.lower().endswith((".csv", ".csv.gz"))
    return "," if is_named_csv and table.separator.isspace() else table.separator


def _unused_names(columns: list[str], taken: list[str]) -> list[str]:
    """Number the names of new columns where they would replace the input's."""
    names = columns
    number = 1
    while not set(names).isdisjoint(taken):
        number += 1
        names = [f"{column}_{number}" for column in columns]
    if names != columns:
        note(f"the input has a column {columns[0]!r}, so the new one is {names[0]!r}")
    return names
