"""A command's files, opened, with the part that each column plays, judged by its first rows."""

from dataclasses import dataclass, replace

from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.parquet import ParquetTable
from fbeta._files.formats.registry import open_file
from fbeta._files.formats.table import MatrixTable, Table
from fbeta._files.layout.columns import is_binary, is_distinct, named
from fbeta._files.layout.labels import own_truth_layout, prediction_layout
from fbeta._files.layout.layout import Layout
from fbeta._files.layout.scores import score_layout
from fbeta._files.layout.streaming import should_stream
from fbeta._files.names import LABEL, LISTS, PREDICTION, SCORE, Role, bare
from fbeta._files.options import ReadOptions


@dataclass(frozen=True)
class Plan:
    """How to read the files. `role` says whether the first has scores or predictions."""

    options: ReadOptions
    role: Role

    def load(self) -> None:
        """Do the long part of the reading, if it has one. This imports nothing."""


@dataclass(frozen=True)
class ArrayPlan(Plan):
    """Files that are all arrays, and so are matched by position. `truth` may be `file` itself."""

    file: Arrays
    truth: Arrays | None = None
    against: Arrays | None = None


@dataclass(frozen=True)
class StreamPlan(Plan):
    """One Parquet table, to be read a piece at a time."""

    table: ParquetTable
    layout: Layout
    truth: Layout | None


@dataclass(frozen=True)
class TablePlan(Plan):
    """Tables that fit in memory.

    The truth is in the first table, as `own_truth`, or in a `partner`, or nowhere. A second
    table is laid out later, since that takes the labels among the first one's values.
    """

    layout: Layout
    own_truth: Layout | None = None
    partner: Table | None = None
    against: Table | None = None

    def load(self) -> None:
        """Read, in one pass, all the columns of the first table that will be needed."""
        layout = self.layout
        table = layout.table
        options = self.options
        if isinstance(table, MatrixTable):
            return
        texts = list(self.own_truth.columns) if self.own_truth else []
        if options.truth or layout.family:  # Beside many columns, ids cost less than another pass.
            texts += layout.keys
        texts += [named(table, name, "--by") for name in (options.by, options.groups) if name]
        if self.role is SCORE and not layout.has_nested_cells:
            table.load(texts, numbers=layout.columns)
        else:
            table.load(texts + layout.columns)


def plan_scores(options: ReadOptions) -> Plan:
    """Scores without truth."""
    _refuse_case_flags(options)
    file = open_file(options.file, options.dialect)
    if isinstance(file, Arrays):
        return ArrayPlan(options, SCORE, file)
    layout = score_layout(file, options, None, has_truth=False)
    layout.announce(SCORE)
    return _streamed_if_need_be(TablePlan(options, SCORE, layout))


def plan_labelled(options: ReadOptions, role: Role = SCORE, against: str | None = None) -> Plan:
    """Scores or predictions, their truth, and perhaps other predictions to compare with."""
    _refuse_case_flags(options)
    if [options.file, options.truth, against].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    if options.by_position and not (options.truth or against):
        raise ValueError("--by-position matches the rows of two files, but there is only one")
    file = open_file(options.file, options.dialect)
    truth = _open_second(options.truth, options, file)
    other = _open_second(against, options, file)
    if isinstance(file, Arrays) and not isinstance(truth, Table) and not isinstance(other, Table):
        return ArrayPlan(options, role, file, truth or file, other)

    # An array beside a table becomes one. The flag that chose it then names no column.
    if isinstance(file, Arrays):
        file = file.as_table(role, options.score, options.classes)
        options = replace(options, score=())
    if isinstance(truth, Arrays):
        truth = truth.as_table(LABEL, options.label, options.classes)
        options = replace(options, label=())
    if isinstance(other, Arrays):
        other = other.as_table(PREDICTION, options.score, options.classes)
    return _streamed_if_need_be(_plan_tables(options, role, file, truth, other))


def _refuse_case_flags(options: ReadOptions) -> None:
    flags = {
        "--array-order": options.array_order,
        "--like": options.like,
        "--binarize": options.binarize,
    }
    for flag, value in flags.items():
        if value is not None:
            raise ValueError(f"{flag} is for images and volumes, which {options.file} is not")


def _open_second(
    name: str | None, options: ReadOptions, first: Table | Arrays
) -> Table | Arrays | None:
    if name is None:
        return None
    rows = first.height if isinstance(first, MatrixTable) else None
    dialect = replace(options.dialect, header_row=None)
    return open_file(name, dialect, has_labels=True, rows=rows)


def _plan_tables(
    options: ReadOptions, role: Role, table: Table, partner: Table | None, against: Table | None
) -> TablePlan:
    if role is SCORE:
        layout = score_layout(table, options, partner, has_truth=partner is None)
    else:
        options = _with_lists_as_sets(table, options)
        if options.none_label is not None and not (options.by or options.wants_matrix):
            options = replace(options, average="samples")
        layout = prediction_layout(table, options, partner)
    layout.announce(role)

    own_truth = None
    if partner is None:
        own_truth = own_truth_layout(layout, options)
        own_truth.announce(LABEL, keys=False)
        is_multilabel = _is_multilabel(own_truth)
    else:
        is_multilabel = options.logits and _looks_multilabel(partner)
    if is_multilabel:  # Two logits are then of two separate labels, and not of two classes.
        options = replace(options, logits=False)
    return TablePlan(options, role, layout, own_truth, partner, against)


def _streamed_if_need_be(plan: TablePlan) -> Plan:
    table = plan.layout.table
    if not isinstance(table, ParquetTable):
        if plan.options.scheduler:
            raise ValueError(f"--scheduler needs Parquet files, which {table.name} is not")
        return plan
    joined = bool(plan.partner or plan.against)
    if should_stream(plan.layout, plan.own_truth, plan.options, joined):
        return StreamPlan(plan.options, plan.role, table, plan.layout, plan.own_truth)
    return plan


def _is_multilabel(truth: Layout) -> bool:
    """Whether the truth has room for several labels a row."""
    if truth.is_matrix:
        return True
    (column,) = truth.columns
    return bare(column) in LISTS and not is_binary(truth.table, column)


def _looks_multilabel(truth: Table) -> bool:
    """As `_is_multilabel`, for a table that is not laid out yet."""
    if isinstance(truth, MatrixTable):
        return True
    binary = [column for column in truth.columns if is_binary(truth, column)]
    if any(bare(column) in LABEL.names for column in binary):
        return False
    return len(binary) > 1 or any(bare(column) in LISTS for column in truth.columns)


def _with_lists_as_sets(table: Table, options: ReadOptions) -> ReadOptions:
    """In what ``--by COL --lists`` writes, each row is one of the sets."""
    if not options.by or options.wants_matrix or len(table.columns) != 2:
        return options
    by = named(table, options.by, "--by")
    (other,) = set(table.columns) - {by}
    if bare(other) not in LISTS or not is_distinct(table, by):
        return options
    return replace(options, by=None, id=(by,), average="samples")
