"""The one way from a command's files to the library's arguments, for tables, arrays and streams.

Parquet files larger than memory, as Dask arrays with one block for each piece.

Each piece is a small table, which goes through the same steps as any other.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np
from msgspec import structs

from fbeta._core.messages import listing, quietly, require
from fbeta._core.types import Array, Data
from fbeta._data.backends.lazy import compute, map_blocks
from fbeta._io import score_values as scores
from fbeta._io import side_columns as sets
from fbeta._io.column_names import (
    LABEL,
    MISSING,
    PREDICTION,
    SCORE,
    USUAL_VOID,
    identity,
    normalise,
)
from fbeta._io.conventions import (
    as_classes,
    as_flagged,
    check_no_unnamed_void,
    scoring_none,
    with_none,
    with_void,
    without_class,
)
from fbeta._io.dataset import Dataset, Matrix, Values, Vector, given_keywords, pivot
from fbeta._io.feedback import counted, note, question
from fbeta._io.formats.numpy_files import Arrays
from fbeta._io.formats.parquet import ParquetTable, Piece
from fbeta._io.formats.table import ArrayTable, FrameTable, Table, as_text
from fbeta._io.joining import Join, Joined, in_columns
from fbeta._io.label_names import grown, name_columns, stored_entries
from fbeta._io.label_values import MOST_SPELLINGS, indicator_matrix, read_binary, sort_labels
from fbeta._io.layout.columns import Layout, named, without
from fbeta._io.layout.label_columns import second_layout
from fbeta._io.layout.plan import Plan, plan_files
from fbeta._io.options import Dialect, ReadOptions
from fbeta._rule.file_layout import FileLayout


def read_scores(options: ReadOptions) -> Dataset:
    return read(plan_files(options, is_labelled=False))


def read_labelled(options: ReadOptions) -> Dataset:
    return read(plan_files(options))


def read_predictions(options: ReadOptions, against: str | None) -> Dataset:
    """Hard predictions, their truth, and perhaps other predictions to compare with."""
    return read(plan_files(options, PREDICTION, against))


def read(plan: Plan) -> Dataset:
    """The library's arguments, from the files of a plan."""
    plan.load()
    layout = plan.layout
    assemble = _assemble_scores if plan.role == SCORE else _assemble_predictions
    if plan.streamed and isinstance(layout.table, ParquetTable):
        data = in_pieces(plan, layout.table, assemble)
    else:
        data = assemble(plan)
    if data.file_layout is None or isinstance(layout.table, ArrayTable):
        return data
    ids = sets.grouped_pair(layout, plan.options) or layout.keys
    others = tuple(without(layout.table.columns, layout.columns, ids))
    return replace(data, file_layout=structs.replace(data.file_layout, id=ids, others=others))


def _assemble_scores(plan: Plan) -> Dataset:
    """Read the scores, join any truth to them, say what a set is, and apply the conventions."""
    options = plan.options
    stored = _pivoted_if_need_be(scores.stored_scores(plan.layout, options), options)
    _check_none_is_no_item(stored, options)
    first, truth = _scores_and_truth(stored, plan)
    joined = Joined(first, indicators=None)
    if truth:
        joined = _join_truth(first, truth, options)
    if truth and plan.own_truth and not options.label:
        scores.check_is_no_prediction(joined.first, truth, joined.indicators, logits=options.logits)
    data = _dataset(joined, truth, options)
    if options.probabilities:
        scores.require_probabilities(joined.first)
    if truth:
        data = replace(data, file_layout=_file_layout(stored, data, options))
    if isinstance(plan.layout.table, Arrays):
        return as_flagged(data, options)
    data = as_classes(data, truth, options)
    return _with_any_void(data, first, truth, options)


def _assemble_predictions(plan: Plan) -> Dataset:
    """The same steps for hard predictions, which others may be compared with."""
    options = plan.options
    first = _pivoted_if_need_be(_predictions(plan), options)
    if options.none_label is not None and isinstance(first, Matrix):
        first = with_none(first, options.none_label)
    else:
        _check_none_is_no_item(first, options)
    truth = _truth_layout(plan, first.labels)
    assert truth is not None  # Predictions without truth were refused in planning.
    if plan.partner and first.labels is None and truth.has_one_label_a_row:
        _check_two_classes(truth, options)
    joined = _join_truth(first, truth, options)
    against = None
    if plan.against:
        joined, against = _join_against(joined, plan.against, options)
    data = replace(_dataset(joined, truth, options), against=against)
    if isinstance(plan.layout.table, Arrays):
        return as_flagged(data, options)
    data = _with_any_void(data, first, truth, options)
    check_no_unnamed_void(data, options)
    if options.none_label is not None:
        data = scoring_none(data, options.none_label)
    return without_class(data, options)


def _pivoted_if_need_be(first: Values, options: ReadOptions) -> Values:
    """A long table becomes a matrix if the sets are its groups or its items."""
    layout = first.layout
    if isinstance(first, Matrix) or not layout.is_long:
        return first
    pair = sets.grouped_pair(layout, options)
    if pair or options.wants_matrix:
        return pivot(layout, pair or layout.keys, first.values)
    return first


def _check_none_is_no_item(first: Values, options: ReadOptions) -> None:
    """Whether a set is empty follows from its other items, so the word for that is not one."""
    word = options.none_label
    if word is None:
        return
    layout = first.layout
    if first.labels:
        is_item = word in first.labels
    else:
        is_item = layout.is_long and word in as_text(layout.table, layout.keys[1])
    if is_item:
        fault = f"--none-label is {word!r}, but {layout.table.name} has that as an item"
        raise ValueError(f"{fault}; remove it there")


def _predictions(plan: Plan) -> Values:
    """The predictions as the table has them: one a row, or a mark for each label."""
    layout = plan.layout
    table = layout.table
    options = plan.options
    if isinstance(table, Arrays):
        if options.none_label is not None:
            raise ValueError(f"--none-label does not apply to {table.name}")
        return Vector(layout, table.values)
    one_a_row = layout.is_long or not options.wants_matrix
    if options.classes and one_a_row:
        raise ValueError("--classes needs --average, and one row of predictions for each id")
    if one_a_row and layout.column and not layout.is_matrix:
        _check_two_classes(layout, options)
        if plan.own_truth:
            _check_two_classes(plan.own_truth, options)
        return Vector(layout, read_binary(layout, options.pos_label)[0])
    if layout.is_long and not layout.is_wide:
        return Vector(layout, np.ones(table.height, bool))
    return _prediction_matrix(layout, options)


def _prediction_matrix(layout: Layout, options: ReadOptions) -> Matrix:
    """A mark for each label, in the order of --classes if that is given."""
    if layout.is_wide and all(map(layout.table.is_binary, layout.columns)):
        options = replace(options, pos_label=None)  # 0 and 1 need not be in the truth's words.
    is_joined = options.truth is not None and not options.by_position
    matrix = indicator_matrix(layout, options, options.classes, joined=is_joined)
    if not options.classes:
        return matrix
    labels = name_columns(layout.table.name, len(options.classes), options.classes)
    return in_columns(matrix, labels, options)


def _check_two_classes(layout: Layout, options: ReadOptions) -> None:
    """Many classes need an average. A third label that looks like a gap is reported by its line."""
    if layout.is_long or options.by:
        return
    column = layout.columns[0]
    skipped = MISSING | USUAL_VOID | set(map(normalise, options.ignore_index))
    labels = [cell for cell in layout.table.first_cells(column) if normalise(cell) not in skipped]
    if len(set(map(identity, labels))) > 2:
        doubt = f"{layout.table.name}: {column!r} has the labels {listing(labels)}"
        raise question(doubt, "--average macro", "--average micro", "--average weighted")


def _scores_and_truth(stored: Values, plan: Plan) -> tuple[Values, Layout | None]:
    """The scores, with the columns of two classes as one; and where the truth is."""
    options = plan.options
    positive = scores.positive_column(stored, options)
    if positive is None:
        return stored, _truth_layout(plan, stored.labels)
    # The truth of two classes is one column, unless its file has a column for each.
    has_both = plan.partner and all(map(plan.partner.lookup, stored.labels or ()))
    truth = _truth_layout(plan, stored.labels if has_both else None)
    if truth and truth.is_matrix:
        return stored, truth  # Beside several labels a row, these are two separate labels.
    if truth and _holds_lists(truth):  # Then nothing shows that two logits are rivals.
        options = replace(options, logits=False)
    return scores.as_two_classes(stored, positive, options), truth


def _truth_layout(plan: Plan, labels: Sequence[str] | None) -> Layout | None:
    """Where the truth is, if anywhere. A second table is searched for the first one's `labels`."""
    truth = plan.own_truth
    if plan.partner:
        truth = second_layout(plan.partner, LABEL, plan.options, plan.layout, labels)
    return truth and replace(truth, void=plan.options.ignore_index)


def _holds_lists(truth: Layout) -> bool:
    are_binary = all(map(truth.table.is_binary, truth.columns))
    return not are_binary and not truth.has_one_label_a_row


def _join_truth(first: Values, truth: Layout, options: ReadOptions) -> Joined:
    """Join the truth, and account for the positives that have no score."""
    joined = Join(options).of(first, truth)
    name = truth.table.name
    if unscored := joined.missed + _positives_in_gaps(joined):
        note(f"{name}: {counted(unscored, 'positive')} never scored, counted as missed")
    if joined.missed and (options.by or options.sample_weight):
        lacking = "--by key" if options.by else "--sample-weight"
        doubt = f"{name} has positives without a score, which have no {lacking}"
        raise question(doubt, "--ignore-unscored (to leave them out)")
    return joined


def _positives_in_gaps(joined: Joined) -> int:
    """How many positives lie where a sparse matrix of scores has no entry."""
    first = joined.first
    if not isinstance(first, Matrix) or not first.open_labels or first.values.dtype == bool:
        return 0
    scored = joined.indicators.multiply(stored_entries(first.values))
    return int(joined.indicators.sum() - scored.sum())


def _join_against(truth: Joined, table: Table, options: ReadOptions) -> tuple[Joined, Data]:
    """The truth, with room for what only the other predictions have; and those predictions."""
    ours = truth.first.layout
    layout = second_layout(table, PREDICTION, options, ours, truth.first.labels)
    against = Join(options, is_truth=False).of(truth.first, layout)
    if against.missed:
        remedy = "pass --average micro" if ours.is_long else "give those a row there"
        extra = counted(against.missed, "item")
        raise ValueError(f"{table.name} selects {extra} that {ours.table.name} lacks; {remedy}")
    if isinstance(against.first, Matrix):
        indicators = grown(truth.indicators, against.first.values.shape)
        truth = truth._replace(first=against.first, indicators=indicators)
    return truth, against.indicators


def _with_any_void(
    data: Dataset, first: Values, truth: Layout | None, options: ReadOptions
) -> Dataset:
    """Find the void items by a second join, whose notes would only repeat those of the first."""
    if truth is None or not truth.void:
        return data
    join = Join(replace(options, ignore_unscored=True))
    with quietly():
        void = join.of(first, replace(truth, marks_void=True))
    return with_void(data, void.indicators, truth, options)


def _dataset(joined: Joined, truth: Layout | None, options: ReadOptions) -> Dataset:
    first = joined.first
    beside = sets.Beside(first, truth, options)
    keywords, keys = beside.sets()
    missed = joined.missed + options.missed_positives
    return Dataset(
        name=first.layout.table.name,
        values=first.values,
        truth=joined.indicators,
        groups=beside.groups(),
        presence=beside.presence(keywords),
        sets=keywords,
        weighting=given_keywords(missed_positives=missed or None, sample_weight=beside.weights()),
        labels=first.labels,
        binary_labels=joined.labels,
        set_keys=keys,
        layout=first.layout,
        matrix=first if isinstance(first, Matrix) else None,
    )


def _file_layout(stored: Values, data: Dataset, options: ReadOptions) -> FileLayout:
    """The choices that were made in reading these scores, for a rule to keep."""
    layout = stored.layout
    table = layout.table
    has_named_labels = layout.is_wide or (layout.is_matrix and options.classes)
    classes = stored.labels if has_named_labels else layout.classes
    one_a_row = not layout.is_matrix and data.matrix is None
    return FileLayout(
        score=(table.key,) if isinstance(table, Arrays) else tuple(layout.columns),
        classes=tuple(classes or ()),
        by=table.lookup(options.by) or options.by,
        is_matrix=layout.is_matrix and data.values.ndim > 1,
        logits=options.logits,
        predicted_class=layout.predicted_class,
        above_half=one_a_row and bool(data.values[:1000].min() >= 0.5),
    )


SAMPLED_VALUES = 5_000_000

_Assemble = Callable[[Plan], Dataset]


def in_pieces(plan: Plan, table: ParquetTable, assemble: _Assemble) -> Dataset:
    """The dataset, with nothing read but its first rows and its distinct labels."""
    note(f"{table.name}: streamed in {counted(len(table.pieces), 'piece')}")
    plan = _with_named_weights(plan, table)
    head = FrameTable(table.name, table.head, table.dialect)
    data = assemble(_on(plan, head))
    truth = plan.own_truth
    if truth and data.binary_labels:
        spellings = _spellings(table, truth.columns[0], plan.options.pos_label)
        plan = replace(plan, own_truth=replace(truth, spellings=spellings))
        data = assemble(_on(plan, head))

    like = [array[:0] for array in _arrays(data)]
    without_table = _on(plan, None)  # Workers are not sent the whole table.
    read = partial(_read_piece, assemble, without_table, _needed_columns(plan, table), like)
    tasks = _for_each_piece(read, table)
    arrays = [_stacked(table, tasks, at, empty) for at, empty in enumerate(like)]
    return replace(_holding(data, arrays), layout=plan.layout, matrix=None, streamed=True)


def _stacked(table: ParquetTable, tasks: list[Any], at: int, like: Array) -> Any:
    """One Dask array, whose blocks are the array number `at` of each piece's task."""
    dask_array = require("dask.array", "dask")
    blocks = []
    for task, piece in zip(tasks, table.pieces, strict=True):
        shape = (len(piece.rows), *like.shape[1:])
        blocks.append(dask_array.from_delayed(task[at], shape, like.dtype))
    return dask_array.concatenate(blocks)


def _with_named_weights(plan: Plan, table: ParquetTable) -> Plan:
    """The plan with the weights' column by name, as a piece numbers its columns differently."""
    options = plan.options
    if not options.sample_weight:
        return plan
    column = named(table, options.sample_weight, "--sample-weight")
    return replace(plan, options=replace(options, sample_weight=column))


def _needed_columns(plan: Plan, table: ParquetTable) -> list[str]:
    """The columns to read from each piece, as the file names them."""
    layout = plan.layout
    truth = plan.own_truth.columns if plan.own_truth else []
    needed = [*layout.columns, *truth, layout.predicted_class, plan.options.sample_weight]
    return [table.stored[column] for column in dict.fromkeys(needed) if column]


def sample_rows(data: Dataset, purpose: str) -> Dataset:
    """A streamed dataset cut to a random sample of rows that fits in memory; any other as it is."""
    if not data.streamed:
        return data
    share = min(1.0, SAMPLED_VALUES / data.values.size)
    tasks = map_blocks(partial(_some_rows, share), _arrays(data))
    blocks_by_array = zip(*compute(tasks), strict=True)
    data = _holding(data, [np.concatenate(blocks) for blocks in blocks_by_array])
    weighting = dict(data.weighting)
    if "missed_positives" in weighting:
        weighting["missed_positives"] *= share
    if share < 1:
        note(f"{data.name}: {purpose} a random sample of {counted(data.rows, 'row')}")
    return replace(data, weighting=weighting, streamed=False)


def _some_rows(share: float, *blocks: Array) -> list[Array]:
    kept = np.random.default_rng(0).random(len(blocks[0])) < share
    return [block[kept] for block in blocks]


def _arrays(data: Dataset) -> list[Any]:
    """All that has an entry for each row, in the order in which `_holding` takes it."""
    arrays: list[Any] = []
    data.mapping_rows(arrays.append)
    return arrays


def _holding(data: Dataset, arrays: list[Any]) -> Dataset:
    remaining = iter(arrays)
    return data.mapping_rows(lambda _: next(remaining))


def _on(plan: Plan, table: Any) -> Plan:
    """The plan for some of the rows, whose ids are not looked at."""
    truth = plan.own_truth and replace(plan.own_truth, table=table, keys=())
    layout = replace(plan.layout, table=table, keys=())
    return replace(plan, layout=layout, own_truth=truth, streamed=False)


def _for_each_piece(function: Callable[[Piece], Any], table: ParquetTable) -> list[Any]:
    delayed = require("dask", "dask").delayed
    return [delayed(partial(function, piece), pure=False)() for piece in table.pieces]


def _read_piece(
    assemble: _Assemble, plan: Plan, columns: list[str], like: list[Array], piece: Piece
) -> list[Array]:
    """The `_arrays` of one piece, in the types of those that they are to be `like`."""
    with quietly():
        table = piece.table(columns, plan.options.dialect)
        arrays = _arrays(assemble(_on(plan, table)))
    if arrays[0].shape[1:] != like[0].shape[1:]:
        raise ValueError(f"{piece.name} does not have the same scores as the first rows")
    return [array.astype(each.dtype, copy=False) for array, each in zip(arrays, like, strict=True)]


def _spellings(table: ParquetTable, column: str, pos_label: str | None) -> tuple[str, ...]:
    """The labels of binary truth. Each piece may have two, and all of them together three."""
    tasks = _for_each_piece(partial(_first_places, table.stored[column]), table)
    places: dict[str, str] = {}
    for found in compute(tasks):
        for label, place in found.items():
            places.setdefault(label, place)

    def refuse(label: str, fault: str) -> NoReturn:
        raise ValueError(f"{places[label]}, column {column!r}: {label!r} {fault}")

    sort_labels(list(places), pos_label, refuse)
    return tuple(places)


def _first_places(column: str, piece: Piece) -> dict[str, str]:
    """Where each label first occurs in a piece, up to one more than a column may have."""
    table = piece.table([column], Dialect())
    labels = as_text(table, table.columns[0])
    first_rows = labels.arg_unique().head(MOST_SPELLINGS + 1)
    return {labels[row]: table.place(row) for row in first_rows}
