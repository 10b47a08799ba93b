"""The one way from a command's files to the library's arguments, for tables, arrays and streams."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from fbeta._core.messages import listing, quietly
from fbeta._core.types import Data
from fbeta._io.assemble import scores, sets
from fbeta._io.assemble.binary import read_binary
from fbeta._io.assemble.classes import as_classes, as_flagged, without_class
from fbeta._io.assemble.dataset import Dataset, given_keywords
from fbeta._io.assemble.joining import Join, Joined, in_columns
from fbeta._io.assemble.labels import indicator_matrix
from fbeta._io.assemble.none_label import scoring_none, with_none
from fbeta._io.assemble.streamed import in_pieces
from fbeta._io.assemble.values import Matrix, Values, Vector, pivot
from fbeta._io.assemble.void import check_no_unnamed_void, with_void
from fbeta._io.feedback import counted, note, question
from fbeta._io.formats.arrays import Arrays
from fbeta._io.formats.cells import as_text
from fbeta._io.formats.parquet import ParquetTable
from fbeta._io.formats.table import ArrayTable, Table
from fbeta._io.label_names import name_columns
from fbeta._io.layout.columns import Layout, without
from fbeta._io.layout.labels import second_layout
from fbeta._io.layout.plan import Plan, plan_files
from fbeta._io.matrices import grown, stored_entries
from fbeta._io.names import LABEL, MISSING, PREDICTION, SCORE, USUAL_VOID, identity, normalise
from fbeta._io.options import ReadOptions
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
