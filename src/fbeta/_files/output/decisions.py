"""A decision in the user's terms: the input's rows with more columns, label lists, or an array."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import polars as pl

from fbeta._base.messages import listing, warn
from fbeta._base.types import Array, Bools, Data
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.feedback import note, question
from fbeta._files.formats.cells import as_text, numbers
from fbeta._files.formats.delimited import DelimitedTable
from fbeta._files.formats.records import RecordTable
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.label_names import Numerals
from fbeta._files.layout.columns import Layout
from fbeta._files.layout.keys import pair_answers
from fbeta._files.matrices import positions, true_cells
from fbeta._files.output.arrays import write_array
from fbeta._files.output.destination import check_output, opened, output_format
from fbeta._files.output.parquet import write_parquet
from fbeta._files.output.text import as_delimited, write_delimited, write_json, write_records
from fbeta._files.output.workbook import write_workbook

_FLAT_FORMATS = ("csv", "tsv", "xlsx")
_FORMULA_START = r"(?s)^\s*[-+=@]."  # A sign alone stays text.
_SIGNED_NUMBER = r"^\s*[-+](\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?%?$"

# The cells of the new columns, for some of the input's rows.
_NewCells = Callable[[slice], list[pl.Series]]


@dataclass(frozen=True)
class Output:
    """Where a decision goes, and whether as label lists."""

    name: str
    lists: bool = False
    list_separator: str | None = None
    lists_column: str | None = None
    none_label: str | None = None

    def check(self, inputs: list[str | None]) -> None:
        """Refuse, before any work, what cannot be written."""
        check_output(self.name, inputs)
        if output_format(self.name) in ("npy", "npz") and self.lists:
            raise ValueError(f"--lists is a table, which {self.name} cannot hold")
        if self.none_label is not None and not self.lists:
            raise ValueError("--none-label is written in lists: pass --lists too")


def write_decision(
    data: Dataset, decision: Data, output: Output, says_none: Bools | None = None
) -> None:
    """Write booleans shaped like the values, or one class for each of its rows.

    The lists that get the none label are the empty ones, or else those of the rows of the values
    that `says_none` marks.
    """
    if data.matrix and data.matrix.entries:
        decision = np.asarray(decision[data.matrix.entries]).reshape(-1)
        says_none = None if says_none is None else says_none[data.matrix.entries[0]]
    layout = data.layout
    if layout is None or isinstance(layout.table, ArrayTable):  # A class axis may have gone.
        layout = Layout(ArrayTable(data.name, decision, []))
    if output_format(output.name) in ("npy", "npz"):
        write_array(output.name, decision)
    elif decision.ndim > 2:
        raise ValueError(f"the decision has the shape {decision.shape}: write it as .npy or .npz")
    elif decision.ndim == 2:
        _write_matrix(data, layout, decision, output, says_none)
    elif decision.dtype != bool:
        _write_classes(layout, decision, output)
    elif output.lists:
        _write_groups(layout, decision, output, says_none)
    else:
        _write_column(layout, decision, output)


def _write_classes(layout: Layout, classes: Data, output: Output) -> None:
    def chosen(rows: slice) -> list[pl.Series]:
        cells = pl.Series(np.asarray(classes[rows]).tolist())
        _warn_of_formulas(cells, output)
        return [cells]

    if output.none_label is not None:
        raise ValueError("each row gets one of the exclusive classes, so leave out --none-label")
    column = output.lists_column or "label"
    _write_rows(layout, [column if output.lists else "selected"], chosen, output)


def _write_column(layout: Layout, selected: Data, output: Output) -> None:
    table = layout.table
    if (
        isinstance(table, DelimitedTable)
        and table.is_plain
        and output_format(output.name) in ("csv", "tsv")
        and _separator(table, output) == table.separator
    ):
        header = [*table.header, *_unused_names(["selected"], table.columns)]
        text = table.lines_with(selected)  # Copying the lines is much quicker than parsing again.
        write_delimited(output.name, text, header, table.separator, bom=table.text.has_bom)
    else:
        _write_rows(layout, ["selected"], lambda rows: _as_digits(selected[rows, None]), output)


def _write_matrix(
    data: Dataset, layout: Layout, selected: Data, output: Output, says_none: Bools | None
) -> None:
    """A column for each label if the input has that, and otherwise a list for each row."""
    labels = list(data.labels or Numerals(selected.shape[1]))
    if not (output.lists or layout.column or data.open_labels):
        columns = [f"selected_{label}" for label in labels]
        _write_rows(layout, columns, lambda rows: _as_digits(selected[rows]), output)
        return
    names = pl.Series(labels, dtype=pl.String)

    def lists(rows: slice) -> list[pl.Series]:
        owners, chosen = true_cells(selected, rows)
        height = len(range(selected.shape[0])[rows])
        gathered = _gather(owners, names.gather(chosen), height)
        return [_as_cells(gathered, labels, output, None if says_none is None else says_none[rows])]

    beside_scores = layout.column and not output.lists
    column = output.lists_column or "labels"
    _write_rows(layout, ["selected" if beside_scores else column], lists, output)


def _as_digits(selected: Data) -> list[pl.Series]:
    return list(map(pl.Series, np.asarray(selected).T.astype(np.int8)))


def _write_rows(layout: Layout, columns: list[str], added: _NewCells, output: Output) -> None:
    """The input's rows, or only their ids for lists, and the columns that `added` gives them."""
    table = layout.table
    kept = list(layout.keys) if output.lists else table.columns
    columns = _unused_names(columns, kept)
    is_json = output_format(output.name) in ("json", "jsonl")
    if isinstance(table, RecordTable) and is_json and not output.lists:
        write_records(output.name, _extended_records(table, columns, added))
        return
    scores = _parsed_scores(layout, output)

    def batches() -> Iterator[pl.DataFrame]:
        start = 0
        # With no column to copy, one is read all the same, to count the rows.
        for batch in table.batches(kept or layout.columns[:1]):
            if batch.is_empty():  # Its new columns would have no type.
                continue
            rows = slice(start, start + batch.height)
            # Through a dict, because Polars would take a name such as "*" for a pattern.
            given = batch.to_dict()
            cells = {column: given[column] for column in kept}
            if not kept:
                cells["id"] = pl.Series(np.arange(rows.start, rows.stop))
            cells |= {column: pl.Series(values[rows]) for column, values in scores.items()}
            cells |= zip(columns, added(rows), strict=True)
            yield pl.DataFrame(cells)
            start = rows.stop

    header = dict(zip(table.columns, table.header, strict=True))
    names = [header[column] for column in kept] or ["id"]
    _write_like(table, output, batches(), [*names, *columns])


def _extended_records(
    table: RecordTable, columns: list[str], added: _NewCells
) -> Iterator[dict[str, Any]]:
    """JSON objects as they came, with more fields."""
    new_rows = zip(*(cells.to_list() for cells in added(slice(None))), strict=True)
    for record, new in zip(table.records, new_rows, strict=True):
        yield record | dict(zip(columns, new, strict=True))


def _parsed_scores(layout: Layout, output: Output) -> dict[str, Array]:
    """Formats that have types get the scores as numbers. All other text stays text."""
    if output_format(output.name) in ("csv", "tsv") or output.lists or layout.has_nested_cells:
        return {}
    table = layout.table
    texts = {cells.name for cells in table.head if cells.dtype == pl.String}
    return {column: numbers(table, column) for column in layout.columns if column in texts}


def _write_groups(layout: Layout, selected: Data, output: Output, says_none: Bools | None) -> None:
    """A long table's chosen items, one list for each group."""
    if len(layout.keys) != 2:
        answers = pair_answers(layout.table) or ["--id GROUP --id ITEM"]
        raise question("--lists needs a score for each label, or a long table", *answers)
    groups, items = (as_text(layout.table, key) for key in layout.keys)
    ids = groups.unique(maintain_order=True)
    chosen = pl.Series(np.asarray(selected))
    owners = positions(groups, ids)
    lists = _gather(owners[chosen], items.filter(chosen), len(ids))
    if says_none is not None:
        says_none = np.bincount(owners, says_none) > 0
    header = [layout.keys[0], *_unused_names([output.lists_column or "labels"], [layout.keys[0]])]
    cells = _as_cells(lists, items.unique().to_list(), output, says_none)
    frame = pl.DataFrame(dict(zip(header, (ids, cells), strict=True)))
    _write_like(layout.table, output, iter([frame]), header)


def _write_like(
    table: Table, output: Output, batches: Iterator[pl.DataFrame], header: list[str]
) -> None:
    """Write rows in the output's format and, if that is delimited, in the table's dialect."""
    match output_format(output.name):
        case "json" | "jsonl":
            write_json(output.name, batches)
        case "parquet":
            with opened(output.name) as file:
                write_parquet(output.name, file, batches)
        case "xlsx":
            with opened(output.name) as file:
                write_workbook(output.name, file, batches, header)
        case _:
            separator = _separator(table, output)
            bom = isinstance(table, DelimitedTable) and table.text.has_bom and not output.lists
            text = as_delimited(batches, separator)
            write_delimited(output.name, text, header, separator, bom=bom)


def _separator(table: Table, output: Output) -> str:
    """For delimited output, the input's own: its decimal commas come out as they went in."""
    if output_format(output.name) == "tsv":
        return "\t"
    if not isinstance(table, DelimitedTable) or output.lists:
        return ","
    named_csv = output.name.lower().endswith((".csv", ".csv.gz"))
    return "," if named_csv and table.separator.isspace() else table.separator


def _gather(rows: Data, labels: pl.Series, height: int) -> pl.Series:
    """A list of its labels for each of `height` rows."""
    lists = (
        pl.DataFrame({"row": rows.astype(np.int64), "labels": labels}).group_by("row").agg("labels")
    )
    every = pl.DataFrame({"row": pl.int_range(height, eager=True)})
    return every.join(lists, on="row", how="left", maintain_order="left")["labels"].fill_null([])


def _as_cells(
    lists: pl.Series, labels: list[str], output: Output, says_none: Bools | None
) -> pl.Series:
    """Lists as they are where the format has lists, and otherwise as text."""
    if output.none_label is not None:
        labels = [*labels, output.none_label]
        marked = lists.list.len() == 0 if says_none is None else pl.Series(says_none)
        nones = pl.repeat(output.none_label, len(lists), eager=True)
        lists = lists.list.concat(nones).zip_with(marked, lists)
    if output_format(output.name) not in _FLAT_FORMATS:
        return lists
    separators = [output.list_separator] if output.list_separator else list(" |;")
    free = [s for s in separators if not any(s in label for label in labels)]
    if not free:
        raise ValueError(f"a label holds {separators[-1]!r}: choose another --list-separator")
    _warn_of_formulas(lists.explode(), output)
    if free[0] != separators[0]:
        note(f"{output.name}: labels are separated by {free[0]!r}, since some have spaces")
    return lists.list.join(free[0]).replace("", None)


def _warn_of_formulas(labels: pl.Series, output: Output) -> None:
    """They are not escaped: any program but a spreadsheet would then read another label."""
    if output_format(output.name) not in ("csv", "tsv") or labels.dtype != pl.String:
        return
    signed = labels.filter(labels.str.contains(_FORMULA_START))
    formulas = signed.filter(~signed.str.contains(_SIGNED_NUMBER)).unique().sort()
    if len(formulas):
        warn(
            f"a spreadsheet would take a label for a formula ({listing(formulas)}); "
            "to open the decision in one, write it as .xlsx"
        )


def _unused_names(columns: list[str], taken: list[str]) -> list[str]:
    """New columns never replace the input's."""
    suffixes = ("" if n == 1 else f"_{n}" for n in count(1))
    suffix = next(s for s in suffixes if not {column + s for column in columns} & set(taken))
    if suffix:
        note(f"the input has a column {columns[0]!r}, so the new one is {columns[0] + suffix!r}")
    return [column + suffix for column in columns]
