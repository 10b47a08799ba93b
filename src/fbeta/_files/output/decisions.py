"""A decision in the user's terms: the input's rows with more columns, label lists, or an array."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl

from fbeta._arrays.conversion import is_sparse
from fbeta._base.messages import listing, warn
from fbeta._base.types import Bools, Data
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.feedback import note, question
from fbeta._files.formats.cells import as_text, numbers
from fbeta._files.formats.delimited import DelimitedTable
from fbeta._files.formats.records import RecordTable
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.label_names import Numerals
from fbeta._files.layout.columns import Layout
from fbeta._files.layout.keys import pair_answers
from fbeta._files.matrices import positions
from fbeta._files.output import writers
from fbeta._files.output.destination import check_output, output_format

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

    @property
    def format(self) -> str:
        return output_format(self.name)

    def check(self, inputs: list[str | None]) -> None:
        """Refuse, before any work, what cannot be written."""
        check_output(self.name, inputs)
        if self.format in ("npy", "npz") and self.lists:
            raise ValueError(f"--lists is a table, which {self.name} cannot hold")
        if self.none_label is not None and not self.lists:
            raise ValueError("--none-label is written in lists: pass --lists too")


def write_decision(
    data: Dataset, decision: Data, output: Output, says_none: Bools | None = None
) -> None:
    """Write booleans shaped like the values, or one class for each of its rows.

    The none label goes to the empty lists, or else to those of the rows that `says_none` marks.
    """
    if data.matrix and data.matrix.entries:
        decision = np.asarray(decision[data.matrix.entries]).reshape(-1)
        says_none = None if says_none is None else says_none[data.matrix.entries[0]]
    layout = data.layout
    if layout is None or isinstance(layout.table, ArrayTable):  # A class axis may have gone.
        layout = Layout(ArrayTable(data.name, decision, []))

    def digits(rows: slice) -> list[pl.Series]:
        return list(map(pl.Series, np.atleast_2d(np.asarray(decision[rows]).T).astype(np.int8)))

    def classes(rows: slice) -> list[pl.Series]:
        return [_warning_of_formulas(pl.Series(np.asarray(decision[rows]).tolist()), output)]

    if output.format in ("npy", "npz"):
        writers.write_array(output.name, decision)
    elif decision.ndim > 2:
        raise ValueError(f"the decision has the shape {decision.shape}: write it as .npy or .npz")
    elif decision.ndim == 2:
        labels = list(data.labels or Numerals(decision.shape[1]))
        if output.lists or layout.column or data.open_labels:
            _write_lists(layout, decision, labels, output, says_none)
        else:
            _write_rows(layout, [f"selected_{label}" for label in labels], digits, output)
    elif decision.dtype != bool:
        if output.none_label is not None:
            raise ValueError("each row gets one of the classes, so leave out --none-label")
        column = (output.lists_column or "label") if output.lists else "selected"
        _write_rows(layout, [column], classes, output)
    elif output.lists:
        _write_groups(layout, decision, output, says_none)
    elif isinstance(table := layout.table, DelimitedTable) and _copies_lines(table, output):
        header = [*table.header, *_unused_names(["selected"], table.columns)]
        lines = table.lines_with(decision)  # Copying them is much quicker than parsing again.
        writers.write_delimited(output.name, lines, header, table.separator, bom=table.text.has_bom)
    else:
        _write_rows(layout, ["selected"], digits, output)


def _copies_lines(table: DelimitedTable, output: Output) -> bool:
    is_alike = output.format in ("csv", "tsv") and _separator(table, output) == table.separator
    return is_alike and table.is_plain


def _write_lists(
    layout: Layout, selected: Data, labels: list[str], output: Output, says_none: Bools | None
) -> None:
    """A list of its chosen labels for each row."""
    names = pl.Series(labels, dtype=pl.String)

    def lists(rows: slice) -> list[pl.Series]:
        part = selected[rows]
        owners, chosen = (part if is_sparse(part) else np.asarray(part)).nonzero()
        gathered = _gather(owners, names.gather(chosen), part.shape[0])
        return [_as_cells(gathered, labels, output, None if says_none is None else says_none[rows])]

    column = "selected" if layout.column and not output.lists else output.lists_column or "labels"
    _write_rows(layout, [column], lists, output)


def _write_groups(layout: Layout, selected: Data, output: Output, says_none: Bools | None) -> None:
    """A long table's chosen items, one list for each group."""
    if not layout.is_long:
        answers = pair_answers(layout.table) or ["--id GROUP --id ITEM"]
        raise question("--lists needs a score for each label, or a long table", *answers)
    groups, items = (as_text(layout.table, key) for key in layout.keys)
    ids = groups.unique(maintain_order=True)
    chosen = pl.Series(np.asarray(selected))
    owners = positions(groups, ids)
    lists = _gather(owners[chosen], items.filter(chosen), len(ids))
    says_none = None if says_none is None else np.bincount(owners, says_none) > 0
    header = [layout.keys[0], *_unused_names([output.lists_column or "labels"], [layout.keys[0]])]
    cells = _as_cells(lists, items.unique().to_list(), output, says_none)
    _write_like(layout.table, output, [pl.DataFrame({header[0]: ids, header[1]: cells})], header)


def _write_rows(layout: Layout, columns: list[str], added: _NewCells, output: Output) -> None:
    """The input's rows, or only their ids for lists, and the columns that `added` gives them."""
    table = layout.table
    kept = list(layout.keys) if output.lists else table.columns
    columns = _unused_names(columns, kept)
    if isinstance(table, RecordTable) and output.format in ("json", "jsonl") and not output.lists:
        new = zip(*(cells.to_list() for cells in added(slice(None))), strict=True)
        fields = (dict(zip(columns, row, strict=True)) for row in new)
        writers.write_records(output.name, map(dict.__or__, table.records, fields))
        return
    # Formats that have types get the scores as numbers. All other text stays text.
    is_typed = not (output.format in ("csv", "tsv") or output.lists or layout.has_nested_cells)
    texts = [column for column in layout.columns if table.head[column].dtype == pl.String]
    scores = {column: numbers(table, column) for column in texts if is_typed}

    def batches() -> Iterator[pl.DataFrame]:
        rows = slice(0, 0)
        # With no column to copy, one is read all the same, to count the rows.
        for batch in filter(len, table.batches(kept or layout.columns[:1])):
            rows = slice(rows.stop, rows.stop + batch.height)
            given = batch.to_dict()  # Polars would take a name such as "*" for a pattern.
            cells = {c: given[c] for c in kept} or {"id": pl.Series(range(rows.start, rows.stop))}
            cells |= {column: pl.Series(values[rows]) for column, values in scores.items()}
            yield pl.DataFrame(cells | dict(zip(columns, added(rows), strict=True)))

    header = dict(zip(table.columns, table.header, strict=True))
    _write_like(table, output, batches(), [*([header[c] for c in kept] or ["id"]), *columns])


def _write_like(table: Table, output: Output, batches: writers.Batches, header: list[str]) -> None:
    """Write rows in the output's format and, if that is delimited, in the table's dialect."""
    if output.format in ("json", "jsonl"):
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
    named_csv = output.name.lower().endswith((".csv", ".csv.gz"))
    return "," if named_csv and table.separator.isspace() else table.separator


def _gather(rows: Data, labels: pl.Series, height: int) -> pl.Series:
    """A list of its labels for each of `height` rows."""
    lists = pl.DataFrame({"row": rows.astype(np.int64), "labels": labels}).group_by("row").all()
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
    if output.format not in ("csv", "tsv", "xlsx"):
        return lists
    separators = [output.list_separator] if output.list_separator else list(" |;")
    free = [s for s in separators if not any(s in label for label in labels)]
    if not free:
        raise ValueError(f"a label holds {separators[-1]!r}: choose another --list-separator")
    _warning_of_formulas(lists.explode(), output)
    if free[0] != separators[0]:
        note(f"{output.name}: labels are separated by {free[0]!r}, since some have spaces")
    return lists.list.join(free[0]).replace("", None)


def _warning_of_formulas(labels: pl.Series, output: Output) -> pl.Series:
    """They are not escaped: any program but a spreadsheet would then read another label."""
    if output.format in ("csv", "tsv") and labels.dtype == pl.String:
        signed = labels.filter(labels.str.contains(_FORMULA_START))
        if len(formulas := signed.filter(~signed.str.contains(_SIGNED_NUMBER)).unique().sort()):
            risk = f"a spreadsheet would take a label for a formula ({listing(formulas)})"
            warn(f"{risk}; to open the decision in one, write it as .xlsx")
    return labels


def _unused_names(columns: list[str], taken: list[str]) -> list[str]:
    """New columns never replace the input's."""
    suffixes = ("" if n == 1 else f"_{n}" for n in count(1))
    suffix = next(s for s in suffixes if not {column + s for column in columns} & set(taken))
    if suffix:
        note(f"the input has a column {columns[0]!r}, so the new one is {columns[0] + suffix!r}")
    return [column + suffix for column in columns]
