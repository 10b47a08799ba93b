"""A decision in the user's terms: the input's rows with more columns, label lists, or an array."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl

from fbeta._core.arrays import is_sparse
from fbeta._core.types import Data
from fbeta._files.cells import keys, numbers
from fbeta._files.delimited import DelimitedTable
from fbeta._files.entries import positions
from fbeta._files.feedback import note
from fbeta._files.layout import Layout
from fbeta._files.problem import Problem
from fbeta._files.records import RecordTable
from fbeta._files.table import MatrixTable, Table
from fbeta._files.writing import (
    check_output,
    output_format,
    write_array,
    write_records,
    write_table,
)

_FLAT_FORMATS = ("csv", "tsv", "xlsx")


@dataclass(frozen=True)
class Output:
    """Where a decision goes, and whether as label lists."""

    name: str
    lists: bool = False
    list_separator: str | None = None

    @classmethod
    def checked(
        cls, name: str | None, lists: bool, list_separator: str | None, inputs: list[str | None]
    ) -> "Output | None":
        """The user's flags, refused before any work if they cannot be met."""
        if name is None:
            if lists:
                raise ValueError("--lists is a way to write the decision: say where with -o")
            return None
        check_output(name, inputs)
        if output_format(name) in ("npy", "npz") and lists:
            raise ValueError(f"--lists is a table, which {name} cannot hold")
        return cls(name, lists, list_separator)


def write_decision(problem: Problem, decision: Data, output: Output) -> None:
    """Write marks shaped like the problem's values, or one class for each of its rows."""
    entries = problem.matrix.entries if problem.matrix else None
    if entries is not None:
        decision = np.asarray(decision[entries]).reshape(-1)
    if output_format(output.name) in ("npy", "npz"):
        return write_array(output.name, decision)
    if decision.ndim > 2:
        raise ValueError(f"the decision has the shape {decision.shape}: write it as .npy or .npz")
    layout = problem.layout or Layout(MatrixTable(problem.name, decision, []))
    if decision.ndim == 1 and decision.dtype == bool and output.lists:
        return _write_groups(layout, decision, output)
    labels = problem.labels or list(map(str, range(decision.shape[-1] if decision.ndim > 1 else 0)))
    if decision.ndim == 1:
        columns = ["label" if output.lists else "selected"]
    elif output.lists or layout.column or is_sparse(decision):
        columns = [
            "labels" if output.lists or isinstance(layout.table, MatrixTable) else "selected"
        ]
    else:
        columns = [f"selected_{label}" for label in labels]
    join = _joiner(labels, output)

    def convert(part: Data) -> list[pl.Series]:
        part = part if is_sparse(part) else np.asarray(part)
        if part.ndim == 1:
            return [pl.Series(part.astype(np.int8) if part.dtype == bool else part.tolist())]
        if columns[0] not in ("labels", "selected"):
            return list(map(pl.Series, part.T.astype(np.int8)))
        rows, chosen = part.nonzero()
        return [
            join(_gather(rows, pl.Series(labels, dtype=pl.String).gather(chosen), part.shape[0]))
        ]

    return _write_rows(layout, columns, lambda at, n: convert(decision[at : at + n]), output)


def _write_rows(
    layout: Layout, columns: list[str], added: Callable[[int, int], list[pl.Series]], output: Output
) -> None:
    """The input's rows, or only their ids for lists, and the columns that `added` gives them."""
    table, kind = layout.table, output_format(output.name)
    kept = list(layout.keys) if output.lists else table.columns
    columns = _unused_names(columns, kept)
    if isinstance(table, RecordTable) and kind in ("json", "jsonl") and not output.lists:
        cells = zip(*(series.to_list() for series in added(0, table.height)), strict=True)
        more = (dict(zip(columns, row, strict=True)) for row in cells)
        return write_records(output.name, map(dict.__or__, table.records, more))
    # Formats that have types get the scores as numbers. All other text stays text.
    typed = (
        kind not in ("csv", "tsv") and not output.lists and not (layout.column and layout.is_matrix)
    )
    parsed = [c for c in layout.columns if typed and table.head[c].dtype == pl.String]
    scores = pl.DataFrame({column: numbers(table, column) for column in parsed})

    def batches() -> Iterator[pl.DataFrame]:
        start = 0
        for batch in table.batches():
            size = batch.height
            ids = pl.DataFrame({"id": pl.int_range(start, start + size, eager=True)})
            rows = (batch[kept] if kept else ids).with_columns(
                scores.slice(start, size).get_columns()
            )
            yield rows.with_columns(map(pl.Series.alias, added(start, size), columns))
            start += size

    header = dict(zip(table.columns, table.header, strict=True))
    names = [header[column] for column in kept] or ["id"]
    return _write_like(table, output, batches(), [*names, *columns])


def _write_groups(layout: Layout, selected: Data, output: Output) -> None:
    """A long table's chosen items, one list for each group."""
    if len(layout.keys) != 2:
        raise ValueError(
            "--lists needs a score for each label, or a long table: name its group and its item "
            "with --by and --id"
        )
    groups, items = keys(layout.table, layout.keys)
    ids, chosen = groups.unique(maintain_order=True), pl.Series(np.asarray(selected))
    lists = _gather(positions(groups, ids)[chosen], items.filter(chosen), len(ids))
    header = [layout.keys[0], *_unused_names(["labels"], [layout.keys[0]])]
    cells = _joiner(items.unique().to_list(), output)(lists)
    frame = pl.DataFrame(dict(zip(header, (ids, cells), strict=True)))
    _write_like(layout.table, output, iter([frame]), header)


def _write_like(
    table: Table, output: Output, batches: Iterator[pl.DataFrame], header: list[str]
) -> None:
    """Keep the input's separator: its decimal commas come out as they went in."""
    if isinstance(table, DelimitedTable) and not output.lists:
        renamed = table.separator in "\t " and output.name.lower().endswith((".csv", ".csv.gz"))
        separator = "," if renamed else table.separator
        write_table(output.name, batches, header, separator=separator, marked=table.marked)
    else:
        write_table(output.name, batches, header)


def _gather(rows: Data, labels: pl.Series, height: int) -> pl.Series:
    """A list of its labels for each of `height` rows."""
    lists = (
        pl.DataFrame({"row": rows.astype(np.int64), "labels": labels}).group_by("row").agg("labels")
    )
    every = pl.DataFrame({"row": pl.int_range(height, eager=True)})
    return every.join(lists, on="row", how="left", maintain_order="left")["labels"].fill_null([])


def _joiner(labels: list[str], output: Output) -> Callable[[pl.Series], pl.Series]:
    """How lists become cells: as they are where the format has lists, and else as text."""

    def join(lists: pl.Series) -> pl.Series:
        if output_format(output.name) not in _FLAT_FORMATS:
            return lists
        separators = [output.list_separator] if output.list_separator else list(" |;")
        free = [s for s in separators if not any(s in label for label in labels)]
        if not free:
            raise ValueError(f"a label holds {separators[-1]!r}: choose another --list-separator")
        if free[0] != separators[0]:
            note(f"{output.name}: labels are separated by {free[0]!r}, since some have spaces")
        return lists.list.join(free[0]).replace("", None)

    return join


def _unused_names(columns: list[str], taken: list[str]) -> list[str]:
    """New columns never replace the input's."""
    suffixes = ("" if n == 1 else f"_{n}" for n in count(1))
    suffix = next(s for s in suffixes if not {column + s for column in columns} & set(taken))
    if suffix:
        note(f"the input has a column {columns[0]!r}, so the new one is {columns[0] + suffix!r}")
    return [column + suffix for column in columns]
