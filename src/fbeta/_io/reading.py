"""The one way from a command's files to the library's arguments, for tables, arrays and streams.

A Parquet table larger than memory becomes Dask arrays with a block for each piece. Each piece is
a small table, which goes through the same steps as any other.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import polars as pl

from fbeta._core.messages import quietly, require
from fbeta._core.types import Array
from fbeta._data.backends.lazy import compute
from fbeta._io import conventions, joining, label_values, score_values
from fbeta._io.dataset import Dataset, Matrix, Values, pivot
from fbeta._io.feedback import counted, note
from fbeta._io.formats.conll import ConllTable
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.parquet import ParquetTable, Piece
from fbeta._io.formats.table import HEAD_ROWS, ArrayTable, FrameTable, as_text
from fbeta._io.layout import FilePlan, plan_files
from fbeta._io.layout.columns import Layout, side_column, without
from fbeta._io.options import Dialect, ReadOptions
from fbeta._io.side_columns import grouped_pair, with_side_columns
from fbeta._io.tagged_text import (
    as_one_sentence,
    has_a_sentence_a_row,
    read_conll,
    read_sentence_rows,
    with_defaults_of_entities,
)
from fbeta._rule.rule_file import FileLayout

IN_MEMORY_VALUES = 50_000_000


def read_tables(options: ReadOptions, meanwhile: Callable[[], object] | None = None) -> Dataset:
    """Read the files that the options name.

    `meanwhile` runs in another thread while the columns are parsed, which leaves a core idle.
    """
    plan = plan_files(options)
    if isinstance(plan.layout.table, ConllTable):
        return read_conll(plan.layout.table, plan.partner, plan.against, options)
    if has_a_sentence_a_row(plan):
        return read_sentence_rows(plan)

    plan = with_defaults_of_entities(plan)
    streamed = _table_to_stream(plan)
    # The thread ends before anything is imported here: two that import SciPy can deadlock.
    with ThreadPoolExecutor(1) as pool:
        if meanwhile:
            pool.submit(meanwhile)
        if not streamed:
            plan.load()
    if streamed:
        return _read_in_pieces(plan, streamed)
    return _with_file_layout(_assemble(plan), plan)


def _assemble(plan: FilePlan) -> Dataset:
    if plan.options.holds == "predictions":
        return _assemble_predictions(plan)
    return _assemble_scores(plan)


def _assemble_scores(plan: FilePlan) -> Dataset:
    """Read the scores, join any truth to them, find the sets, and apply the conventions."""
    options = plan.options
    stored = _pivoted_if_needed(score_values.read_scores(plan.layout, options), options)
    conventions.check_none_is_no_item(stored, options.none_label)
    scores, truth_layout = _scores_and_truth(stored, plan)
    truth = None
    missed = 0
    if truth_layout:
        scores, truth, missed = joining.join_truth(scores, truth_layout, options)
        if plan.own_truth and not options.label:
            score_values.check_is_no_prediction(scores, truth, logits=options.logits)
    data = _dataset(scores, truth, missed, options)
    if options.probabilities:
        score_values.require_probabilities(scores)
    if isinstance(scores.table, Arrays):
        return conventions.with_flags_as_keywords(data, options)
    data = conventions.as_classes(data, truth, options)
    return conventions.with_void(data, truth, options)


def _assemble_predictions(plan: FilePlan) -> Dataset:
    """Take the same steps for hard predictions, and join any others to compare them with."""
    options = plan.options
    first = label_values.read_predictions(plan)
    if isinstance(first, Matrix) and options.classes:
        first = joining.in_class_order(first, options)
    first = _pivoted_if_needed(first, options)
    if isinstance(first, Matrix) and options.none_label is not None:
        first = conventions.with_none(first, options.none_label)
    else:
        conventions.check_none_is_no_item(first, options.none_label)

    truth_layout = plan.truth_layout(first.labels)
    assert truth_layout is not None  # Predictions without truth were refused in planning.
    if plan.partner and first.labels is None and truth_layout.has_one_label_a_row:
        label_values.check_two_classes(truth_layout, options)
    joined = joining.join_truth(first, truth_layout, options)
    against = None
    if plan.against:
        joined, against = joining.join_against(joined, plan.against, options)

    data = replace(_dataset(*joined, options), against=against)
    if isinstance(first.table, Arrays):
        return conventions.with_flags_as_keywords(data, options)
    data = conventions.with_void(data, joined.second, options)
    conventions.check_no_unnamed_void(data, options)
    if options.none_label is not None:
        data = conventions.with_none_in_empty_sets(data, options.none_label)
    return as_one_sentence(data, options) or conventions.without_ignored_classes(data, options)


def _pivoted_if_needed(first: Values, options: ReadOptions) -> Values:
    """Make a matrix of a long table, if the sets are its groups or its items."""
    if isinstance(first, Matrix) or not first.layout.is_long:
        return first
    pair = grouped_pair(first.layout, options)
    if pair or options.wants_matrix:
        return pivot(first, pair or first.layout.keys)
    return first


def _scores_and_truth(scores: Values, plan: FilePlan) -> tuple[Values, Layout | None]:
    """Return the scores, as one column if they are those of two classes, and the truth's layout.

    The two are found together, since only the truth tells two classes from two separate labels.
    """
    options = plan.options
    positive = score_values.positive_column(scores, options)
    if positive is None:
        return scores, plan.truth_layout(scores.labels)
    # The truth of two classes is one column, unless its file has a column for each.
    has_both = plan.partner and all(map(plan.partner.lookup, scores.labels or ()))
    truth = plan.truth_layout(scores.labels if has_both else None)
    if truth and truth.is_matrix:
        return scores, truth  # Beside several labels a row, these are two separate labels.
    if truth and _holds_lists(truth):  # Then nothing shows that two logits are rivals.
        options = replace(options, logits=False)
    return score_values.as_two_classes(scores, positive, options), truth


def _holds_lists(truth: Layout) -> bool:
    are_binary = all(map(truth.table.is_binary, truth.columns))
    return not are_binary and not truth.has_one_label_a_row


def _dataset(first: Values, truth: Values | None, missed: int, options: ReadOptions) -> Dataset:
    data = Dataset(
        name=first.name,
        values=first.array,
        truth=truth.array if truth else None,
        labels=first.labels,
        binary_labels=truth.binary_labels if truth else None,
        layout=first.layout,
        matrix=first if isinstance(first, Matrix) else None,
    )
    data = data.with_keywords(
        average=None if options.average == "binary" else options.average,
        axis=options.axis or None,
        missed_positives=(missed + options.missed_positives) or None,
    )
    return with_side_columns(data, first, truth, options)


def _with_file_layout(data: Dataset, plan: FilePlan) -> Dataset:
    """Record the choices that were made in reading labelled scores, for a rule to keep."""
    options = plan.options
    if options.holds != "labelled scores":
        return data
    layout = plan.layout
    table = layout.table
    classes = layout.classes
    if layout.is_matrix and options.classes and not isinstance(table, Arrays):
        classes = options.classes
    elif layout.is_wide:
        classes = tuple(layout.by_label)
    ids = layout.keys
    if layout.is_long:
        ids = grouped_pair(layout, options) or ids
    others = [] if isinstance(table, ArrayTable) else without(table.columns, layout.columns, ids)
    one_a_row = not layout.is_matrix and data.matrix is None
    above_half = one_a_row and bool(data.values[:HEAD_ROWS].min() >= 0.5)
    score_columns = [table.key] if isinstance(table, Arrays) else layout.columns
    file_layout = FileLayout(
        score=tuple(score_columns),
        classes=classes,
        id=ids,
        by=table.lookup(options.by) or options.by,
        at_most_one=tuple(table.lookup(name) or name for name in options.at_most_one),
        others=tuple(others),
        is_matrix=layout.is_matrix and data.values.ndim > 1,
        logits=options.logits,
        predicted_class=layout.predicted_class,
        above_half=above_half,
    )
    return replace(data, file_layout=file_layout)


# Streaming.


def _table_to_stream(plan: FilePlan) -> ParquetTable | None:
    """Return the first table if it is to be read in pieces: large Parquet, or any on a cluster."""
    table = plan.layout.table
    scheduler = plan.options.scheduler
    if not isinstance(table, ParquetTable):
        if scheduler:
            raise ValueError(f"--scheduler needs Parquet files, which {table.name} is not")
        return None
    width = _values_in_a_row(plan.layout) or 1
    if not scheduler and table.height * width <= IN_MEMORY_VALUES:
        return None
    obstacle = _obstacle_to_streaming(plan)
    if obstacle and scheduler:
        raise ValueError(f"--scheduler cannot be used with {obstacle}, which must fit in memory")
    return None if obstacle else table


def _obstacle_to_streaming(plan: FilePlan) -> str | None:
    """Name whatever calls for a join or a shuffle, which are done in memory."""
    options = plan.options
    if plan.partner or plan.against:
        return "a second file"
    if without(options.side_columns, ["--sample-weight"]):
        return "--by, --at-most-one, --groups or --presence COL"
    if options.ignore_index or options.none_label:
        return "--ignore-index or --none-label"
    if options.ignore_class or conventions.may_be_classes(plan.own_truth, options):
        return "exclusive classes"
    needs_pivot = options.wants_matrix and not plan.layout.is_matrix
    if needs_pivot or _values_in_a_row(plan.layout) is None:
        return "a long table, label lists or maps"
    return None


def _values_in_a_row(layout: Layout) -> int | None:
    """Count the first row's values, or return None if rows may differ, as maps and lists do."""
    if not layout.has_nested_cells:
        return len(layout.columns)
    cells = layout.table.head[layout.columns[0]]
    are_numbers = isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype.inner.is_numeric()
    if not are_numbers or layout.entry_labels:
        return None
    return 1 if cells[0] is None else len(cells[0])


def _read_in_pieces(plan: FilePlan, table: ParquetTable) -> Dataset:
    """Build a lazy dataset, reading nothing but the first rows and the distinct labels."""
    note(f"{table.name}: streamed in {counted(len(table.pieces), 'piece')}")
    options = plan.options
    # A piece has fewer columns than the table, so the weights cannot go by their number.
    weights = side_column(table, "--sample-weight", options)
    plan = replace(plan, options=replace(options, sample_weight=weights))
    head = FrameTable(table.name, table.head, table.dialect)
    data = _assemble(_plan_for(head, plan))
    truth = plan.own_truth
    if truth and data.binary_labels:
        spellings = _spellings(table, truth.columns[0], options.pos_label)
        plan = replace(plan, own_truth=replace(truth, spellings=spellings))
        data = _assemble(_plan_for(head, plan))
    data = _with_file_layout(data, plan)

    layout = plan.layout
    truth_columns = truth.columns if truth else []
    needed = [*layout.columns, *truth_columns, layout.predicted_class, weights]
    columns = [table.stored[column] for column in dict.fromkeys(needed) if column]
    like = {name: array[:0] for name, array in data.row_arrays.items()}
    without_table = _plan_for(None, plan)  # Workers are not sent the whole table.
    tasks = _for_each_piece(partial(_read_piece, without_table, columns, like), table)
    arrays = {name: _stack(table, tasks, name, empty) for name, empty in like.items()}
    return replace(data.with_row_arrays(arrays), layout=layout, matrix=None, streamed=True)


def _plan_for(rows: Any, plan: FilePlan) -> FilePlan:
    """Apply the plan to a table of some of the rows, whose ids are not looked at."""
    truth = plan.own_truth and replace(plan.own_truth, table=rows, keys=())
    return replace(plan, layout=replace(plan.layout, table=rows, keys=()), own_truth=truth)


def _for_each_piece(function: Callable[[Piece], Any], table: ParquetTable) -> list[Any]:
    delayed = require("dask", "dask").delayed
    return [delayed(partial(function, piece), pure=False)() for piece in table.pieces]


def _read_piece(
    plan: FilePlan, columns: list[str], like: dict[str, Array], piece: Piece
) -> dict[str, Array]:
    """Return one piece's `row_arrays`, in the types of those that they are to be `like`."""
    with quietly():
        table = piece.table(columns, plan.options.dialect)
        arrays = _assemble(_plan_for(table, plan)).row_arrays
    if arrays["values"].shape[1:] != like["values"].shape[1:]:
        raise ValueError(f"{piece.name} does not have the same scores as the first rows")
    return {name: array.astype(like[name].dtype, copy=False) for name, array in arrays.items()}


def _stack(table: ParquetTable, tasks: list[Any], name: str, like: Array) -> Any:
    """Build a Dask array whose blocks are the array of this name in each piece's task."""
    dask_array = require("dask.array", "dask")
    blocks = []
    for task, piece in zip(tasks, table.pieces, strict=True):
        shape = (len(piece.rows), *like.shape[1:])
        blocks.append(dask_array.from_delayed(task[name], shape, like.dtype))
    return dask_array.concatenate(blocks)


def _spellings(table: ParquetTable, column: str, pos_label: str | None) -> tuple[str, ...]:
    """Gather and check the labels of binary truth. Pieces of two each may have three in all."""
    tasks = _for_each_piece(partial(_first_places, table.stored[column]), table)
    places: dict[str, str] = {}
    for found in compute(tasks):
        for label, place in found.items():
            places.setdefault(label, place)

    def refuse(label: str, fault: str) -> NoReturn:
        raise ValueError(f"{places[label]}, column {column!r}: {label!r} {fault}")

    label_values.sort_labels(list(places), pos_label, refuse)
    return tuple(places)


def _first_places(column: str, piece: Piece) -> dict[str, str]:
    """Say where each label first occurs in a piece, up to one more than a column may have."""
    table = piece.table([column], Dialect())
    labels = as_text(table, table.columns[0])
    first_rows = labels.arg_unique().head(label_values.MOST_SPELLINGS + 1)
    return {labels[row]: table.place(row) for row in first_rows}
