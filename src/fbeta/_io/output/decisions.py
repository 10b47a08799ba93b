"""A decision in the user's terms: the input's rows with more columns, label lists, or an array."""

import numpy as np
import polars as pl

from fbeta._core.types import Bools, Data
from fbeta._data.conversion import is_sparse
from fbeta._io.assemble.dataset import Dataset
from fbeta._io.feedback import question
from fbeta._io.formats.cells import as_text
from fbeta._io.formats.delimited import DelimitedTable
from fbeta._io.formats.table import ArrayTable
from fbeta._io.label_names import Numerals
from fbeta._io.layout.columns import Layout
from fbeta._io.layout.keys import pair_answers
from fbeta._io.matrices import factorize
from fbeta._io.output.destination import Output
from fbeta._io.output.labels import as_cells, gather_lists, warn_of_formulas
from fbeta._io.output.rows import (
    can_copy_lines,
    copy_lines,
    unused_names,
    write_like,
    write_rows,
)
from fbeta._io.output.writers import write_array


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
