"""A command's files, opened, with the part that each column plays, judged by its first rows."""

from dataclasses import dataclass, replace

import polars as pl

from fbeta._files.feedback import note
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.parquet import ParquetTable
from fbeta._files.formats.registry import open_file
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.layout.columns import Layout, own, unclaimed, without
from fbeta._files.layout.labels import own_truth_layout, prediction_layout
from fbeta._files.layout.scores import check_is_of_positives, score_layout, with_predicted_class
from fbeta._files.names import LABEL, LISTS, PREDICTION, SCORE, Role, bare
from fbeta._files.options import ReadOptions

IN_MEMORY_VALUES = 50_000_000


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
        """Read, in one pass, all the first table's columns that are needed. It imports nothing."""
        layout, table, options = self.layout, self.layout.table, self.options
        if self.streamed or isinstance(table, ArrayTable):
            return
        texts = self.own_truth.columns if self.own_truth else []
        if options.truth or layout.is_wide:  # Beside many columns, ids cost less than another pass.
            texts += layout.keys
        texts += filter(None, map(table.lookup, (options.by, options.groups)))
        if self.role is SCORE and not layout.has_nested_cells:
            table.load(texts, numbers=layout.columns)
        else:
            table.load(texts + layout.columns)


def may_be_classes(truth: Layout | None, options: ReadOptions) -> bool:
    """Whether the flags, or truth that could be one class a row, ask for exclusive classes."""
    ignores_one = bool(options.ignore_class) and options.average != "samples"
    asks_for_them = options.average in ("macro", "micro", "weighted") or ignores_one
    could_be = truth is not None and truth.has_one_label_a_row
    return options.class_axis is not None or (asks_for_them and could_be)


def plan_files(
    options: ReadOptions, role: Role = SCORE, against: str | None = None, is_labelled: bool = True
) -> Plan:
    """Scores or predictions, perhaps with their truth and other predictions to compare with."""
    if [options.file, options.truth, against].count("-") > 1:
        raise ValueError("only one file can come from standard input")
    if options.by_position and not (options.truth or against):
        raise ValueError("--by-position matches the rows of two files, but there is only one")
    for name in ("array-order", "like", "binarize"):
        if getattr(options, name.replace("-", "_")) is not None:
            raise ValueError(f"--{name} is for images and volumes, which {options.file} is not")
    options, table, partner, other = _open_files(options, role, against, is_labelled=is_labelled)
    if isinstance(table, ArrayTable):
        if options.id or (options.score and not isinstance(table, Arrays)):
            raise ValueError(f"{table.name} has no columns for --score or --id to name")
        if is_labelled and partner is None:
            raise ValueError(f"{table.name} holds no truth: pass --truth FILE")
        return _streamed_if_need_be(Plan(options, role, Layout(table), None, partner, other))

    if is_labelled and not options.sample_weight and (weights := table.lookup("sample_weight")):
        note(f"{table.name}: weights from {weights!r}")
        options = replace(options, sample_weight=weights)
    has_truth = is_labelled and partner is None
    if role is SCORE:
        layout = score_layout(table, options, partner, has_truth=has_truth)
    else:
        options = _with_lists_as_sets(table, options)
        layout = prediction_layout(table, options, partner)
    truth = own_truth_layout(layout, options) if has_truth else None
    if role is SCORE and not layout.is_matrix:
        layout = with_predicted_class(layout, truth, options)
        if options.doubts_direction:
            check_is_of_positives(layout)
    used = [table.lookup(options.groups), *(truth.columns if truth else ())]
    layout.announce(role, without(unclaimed(table, options), used))
    if truth:
        truth.announce(LABEL, keys=False)
    return _streamed_if_need_be(Plan(options, role, layout, truth, partner, other))


def _open_files(
    options: ReadOptions, role: Role, against: str | None, *, is_labelled: bool
) -> tuple[ReadOptions, Table, Table | None, Table | None]:
    """The first file, the truth and the other predictions. An array beside a table becomes one."""
    tuned = options.tuned_on
    beside = [options.by, options.groups, options.sample_weight, options.presence]
    expected = [*options.score, *options.label, *options.id, *filter(None, beside)]
    expected += [*tuned.score, *tuned.id] if tuned else []
    table = open_file(options.file, options.dialect, expected)
    if isinstance(table, Arrays):
        saved = [key for key in tuned.score if key in table.arrays] if tuned else []
        table = table.choose(role, options.score or saved, beside)
    truth = open_file(options.truth, options.dialect, expected, table) if options.truth else None
    other = open_file(against, options.dialect, expected, table) if against else None
    if isinstance(truth, Arrays):
        truth = truth.choose(LABEL, options.label, beside)
    elif truth is None and is_labelled and isinstance(table, Arrays):
        truth = table.choose(LABEL, options.label, [table.key, *beside], alone=False)
    if isinstance(other, Arrays):
        other = other.choose(PREDICTION, options.score, ())
    if all(isinstance(each, Arrays | None) for each in (table, truth, other)):
        return options, table, truth, other
    # The flag that chose an array names no column.
    if isinstance(table, Arrays):
        table = table.as_table(role, options.classes, beside)
        options = replace(options, score=())
    if isinstance(truth, Arrays):
        truth = truth.as_table(LABEL, options.classes, beside)
        options = replace(options, label=())
    if isinstance(other, Arrays):
        other = other.as_table(PREDICTION, options.classes, ())
    return options, table, truth, other


def _with_lists_as_sets(table: Table, options: ReadOptions) -> ReadOptions:
    """Each row of predictions is a set under --none-label, and in what --by COL --lists writes."""
    if options.wants_matrix or not (options.by or options.none_label):
        return options
    if not options.by:
        return replace(options, average="samples")
    by = own(table, options.by, "--by", options)
    others = without(table.columns, [by])
    if by is None or len(others) != 1 or bare(others[0]) not in LISTS or not table.is_distinct(by):
        return options
    return replace(options, by=None, id=(by,), average="samples")


def _streamed_if_need_be(plan: Plan) -> Plan:
    """A large Parquet table is read in pieces. A join or a shuffle is done in memory."""
    layout = plan.layout
    options = plan.options
    if not isinstance(layout.table, ParquetTable):
        if options.scheduler:
            raise ValueError(f"--scheduler needs Parquet files, which {layout.table.name} is not")
        return plan
    width = _values_in_a_row(layout)
    if not options.scheduler and layout.table.height * (width or 1) <= IN_MEMORY_VALUES:
        return plan
    needs_pivot = options.wants_matrix and not layout.is_matrix
    obstacles = {
        "a second file": plan.partner or plan.against,
        "--by, --groups or --presence COL": options.by or options.groups or options.presence,
        "--ignore-index or --none-label": options.ignore_index or options.none_label,
        "exclusive classes": may_be_classes(plan.own_truth, options) or options.ignore_class,
        "a long table, label lists or maps": width is None or needs_pivot,
    }
    obstacle = next((what for what, present in obstacles.items() if present), None)
    if obstacle and options.scheduler:
        raise ValueError(f"--scheduler cannot be used with {obstacle}, which must fit in memory")
    return replace(plan, streamed=obstacle is None)


def _values_in_a_row(layout: Layout) -> int | None:
    """Going by the first row; None if rows may differ, as maps and lists of labels do."""
    if not layout.has_nested_cells:
        return len(layout.columns)
    cells = layout.table.head[layout.columns[0]]
    are_numbers = isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()
    if not are_numbers or layout.entry_labels:
        return None
    return 1 if cells[0] is None else len(cells[0])
