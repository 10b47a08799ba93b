"""A command's files, opened, with the part that each column plays, judged by its first rows.

Opening a command's files as tables, with the right array chosen from each file of arrays.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from fbeta._io.column_names import LABEL, LISTS, PREDICTION, SCORE, Role, bare
from fbeta._io.feedback import note
from fbeta._io.formats import open_file
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.parquet import ParquetTable
from fbeta._io.formats.table import ArrayTable, Table
from fbeta._io.layout.columns import Layout, own, present, unclaimed, without
from fbeta._io.layout.label_columns import own_truth_layout, prediction_layout
from fbeta._io.layout.score_columns import ScoreSearch, check_is_of_positives, with_predicted_class
from fbeta._io.options import ReadOptions

IN_MEMORY_VALUES = 50_000_000


class Files(NamedTuple):
    """The scores or predictions, their truth, and other predictions to compare with."""

    first: Table
    truth: Table | None
    against: Table | None


@dataclass(frozen=True)
class Plan:
    """How to read the files. `role` says whether the first has scores or predictions.

    The truth is in the first table, as `own_truth`, or in a `partner`, or nowhere. A second table
    is laid out later, since that takes the labels among the first one's values.
    """

    options: ReadOptions
    role: Role
    layout: Layout
    own_truth: Layout | None = None
    partner: Table | None = None
    against: Table | None = None
    streamed: bool = False  # Whether the table is to be read a piece at a time.

    def load(self) -> None:
        """Read, in one pass, all the first table's columns that are needed.

        It must import nothing, since another thread imports the library meanwhile.
        """
        layout = self.layout
        table = layout.table
        if self.streamed or isinstance(table, ArrayTable):
            return
        texts = self.own_truth.columns if self.own_truth else []
        # Beside many columns, ids cost less than another pass would.
        if self.options.truth or layout.is_wide:
            texts += layout.keys
        texts += present(table, (self.options.by, self.options.groups))
        if self.role is SCORE and not layout.has_nested_cells:
            table.load(texts, numbers=layout.columns)
        else:
            table.load(texts + layout.columns)


def may_be_classes(truth: Layout | None, options: ReadOptions) -> bool:
    """Whether the flags, or truth that could be one class a row, ask for exclusive classes."""
    if options.class_axis is not None:
        return True
    if truth is None or not truth.has_one_label_a_row:
        return False
    if options.ignore_class:
        return options.average != "samples"
    return options.average in ("macro", "micro", "weighted")


def plan_files(
    options: ReadOptions, role: Role = SCORE, against: str | None = None, is_labelled: bool = True
) -> Plan:
    """Scores or predictions, perhaps with their truth and other predictions to compare with."""
    _check_flags_apply(options, against)
    files, options = open_files(options, role, against, is_labelled=is_labelled)
    if isinstance(files.first, ArrayTable):
        plan = _plan_matrix(files, options, role, is_labelled=is_labelled)
    else:
        plan = _plan_table(files, options, role, is_labelled=is_labelled)
    return replace(plan, streamed=_is_streamed(plan))


def _check_flags_apply(options: ReadOptions, against: str | None) -> None:
    if options.by_position and not (options.truth or against):
        raise ValueError("--by-position matches the rows of two files, but there is only one")
    for_images = {
        "--array-order": options.array_order,
        "--like": options.like,
        "--binarize": options.binarize,
    }
    for name, value in for_images.items():
        if value is not None:
            raise ValueError(f"{name} is for images and volumes, which {options.file} is not")


def _plan_matrix(files: Files, options: ReadOptions, role: Role, *, is_labelled: bool) -> Plan:
    """The plan for a file that is a matrix already, and so has no columns to choose among."""
    table = files.first
    if options.id or (options.score and not isinstance(table, Arrays)):
        raise ValueError(f"{table.name} has no columns for --score or --id to name")
    if is_labelled and files.truth is None:
        raise ValueError(f"{table.name} holds no truth: pass --truth FILE")
    return Plan(options, role, Layout(table), None, files.truth, files.against)


def _plan_table(files: Files, options: ReadOptions, role: Role, *, is_labelled: bool) -> Plan:
    """Choose the first table's columns, and tell the user of the choice."""
    table, partner, against = files
    if is_labelled and not options.sample_weight and (weights := table.lookup("sample_weight")):
        note(f"{table.name}: weights from {weights!r}")
        options = replace(options, sample_weight=weights)
    has_truth = is_labelled and partner is None
    if role is SCORE:
        layout = ScoreSearch(table, options, partner, has_truth=has_truth).layout()
    else:
        options = _with_lists_as_sets(table, options)
        layout = prediction_layout(table, options, partner)
    truth = own_truth_layout(layout, options) if has_truth else None
    if role is SCORE and not layout.is_matrix:
        layout = with_predicted_class(layout, truth, options)
        if options.doubts_direction:
            check_is_of_positives(layout)
    _announce(layout, role, truth, options)
    return Plan(options, role, layout, truth, partner, against)


def _announce(layout: Layout, role: Role, truth: Layout | None, options: ReadOptions) -> None:
    table = layout.table
    columns = without(unclaimed(table, options), [table.lookup(options.groups)])
    if truth is None:
        layout.announce(role, columns)
    else:
        layout.announce(role, without(columns, truth.columns))
        truth.announce(LABEL, keys=False)


def _with_lists_as_sets(table: Table, options: ReadOptions) -> ReadOptions:
    """Each row of predictions is a set under --none-label, and in what --by COL --lists writes."""
    if options.wants_matrix:
        return options
    if options.none_label and not options.by:
        return replace(options, average="samples")
    by = own(table, options.by, "--by", options)
    others = without(table.columns, [by])
    has_only_lists = len(others) == 1 and bare(others[0]) in LISTS
    if by and has_only_lists and table.is_distinct(by):
        return replace(options, by=None, id=(by,), average="samples")
    return options


def _is_streamed(plan: Plan) -> bool:
    """Whether to read in pieces, as a large Parquet table is unless something stands in the way."""
    table = plan.layout.table
    scheduler = plan.options.scheduler
    if not isinstance(table, ParquetTable):
        if scheduler:
            raise ValueError(f"--scheduler needs Parquet files, which {table.name} is not")
        return False
    width = _values_in_a_row(plan.layout) or 1
    if not scheduler and table.height * width <= IN_MEMORY_VALUES:
        return False
    obstacle = _needs_memory(plan)
    if obstacle and scheduler:
        raise ValueError(f"--scheduler cannot be used with {obstacle}, which must fit in memory")
    return obstacle is None


def _needs_memory(plan: Plan) -> str | None:
    """What, if anything, calls for a join or a shuffle, which are done in memory."""
    options = plan.options
    if plan.partner or plan.against:
        return "a second file"
    if options.by or options.groups or options.presence:
        return "--by, --groups or --presence COL"
    if options.ignore_index or options.none_label:
        return "--ignore-index or --none-label"
    if options.ignore_class or may_be_classes(plan.own_truth, options):
        return "exclusive classes"
    needs_pivot = options.wants_matrix and not plan.layout.is_matrix
    if needs_pivot or _values_in_a_row(plan.layout) is None:
        return "a long table, label lists or maps"
    return None


def _values_in_a_row(layout: Layout) -> int | None:
    """Going by the first row; None if rows may differ, as maps and lists of labels do."""
    if not layout.has_nested_cells:
        return len(layout.columns)
    cells = layout.table.head[layout.columns[0]]
    are_numbers = isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()
    if not are_numbers or layout.entry_labels:
        return None
    return 1 if cells[0] is None else len(cells[0])


def open_files(
    options: ReadOptions, role: Role, against: str | None, *, is_labelled: bool
) -> tuple[Files, ReadOptions]:
    """The files, and the options that are left for their columns."""
    if [options.file, options.truth, against].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    expected = _expected_columns(options)
    beside = _beside(options)
    first = open_file(options.file, options.dialect, expected)
    if isinstance(first, Arrays):
        tuned = options.tuned_on.score if options.tuned_on else ()
        saved = [key for key in tuned if key in first.arrays]
        first = first.choose(role, options.score or saved, beside)
    truth = open_file(options.truth, options.dialect, expected, first) if options.truth else None
    other = open_file(against, options.dialect, expected, first) if against else None
    if isinstance(truth, Arrays):
        truth = truth.choose(LABEL, options.label, beside)
    elif truth is None and is_labelled and isinstance(first, Arrays):
        truth = first.choose(LABEL, options.label, [first.key, *beside], alone=False)
    if isinstance(other, Arrays):
        other = other.choose(PREDICTION, options.score, ())
    files = Files(first, truth, other)
    if all(isinstance(file, Arrays | None) for file in files):
        return files, options
    return _as_tables(files, role, options)


def _as_tables(files: Files, role: Role, options: ReadOptions) -> tuple[Files, ReadOptions]:
    """An array beside a table becomes one. The flag that chose the array then names no column."""
    first, truth, against = files
    if isinstance(first, Arrays):
        first = first.as_table(role, options.classes, _beside(options))
        options = replace(options, score=())
    if isinstance(truth, Arrays):
        truth = truth.as_table(LABEL, options.classes, _beside(options))
        options = replace(options, label=())
    if isinstance(against, Arrays):
        against = against.as_table(PREDICTION, options.classes, ())
    return Files(first, truth, against), options


def _beside(options: ReadOptions) -> list[str]:
    """The names of the columns or arrays that go with the scores and the truth."""
    given = (options.by, options.groups, options.sample_weight, options.presence)
    return [name for name in given if name]


def _expected_columns(options: ReadOptions) -> list[str]:
    """The names that the flags and a saved rule mention, by which a header can be recognised."""
    expected = [*options.score, *options.label, *options.id, *_beside(options)]
    if tuned := options.tuned_on:
        expected += [*tuned.score, *tuned.id]
    return expected
