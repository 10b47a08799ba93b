"""The one way from a command's files to the library's arguments, for tables, arrays and streams."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from fbeta._base.messages import listing, quietly
from fbeta._base.types import Data
from fbeta._files.assemble import scores, sets
from fbeta._files.assemble.binary import read_binary
from fbeta._files.assemble.classes import as_classes, as_flagged, without_class
from fbeta._files.assemble.dataset import Dataset, given_keywords
from fbeta._files.assemble.joining import Join, Joined, in_columns
from fbeta._files.assemble.labels import indicator_matrix
from fbeta._files.assemble.none_label import scoring_none, with_none
from fbeta._files.assemble.streamed import in_pieces
from fbeta._files.assemble.values import Matrix, Values, Vector, pivot
from fbeta._files.assemble.void import check_no_unnamed_void, with_void
from fbeta._files.feedback import counted, note, question
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.parquet import ParquetTable
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.label_names import name_columns
from fbeta._files.layout.columns import Layout, without
from fbeta._files.layout.labels import second_layout
from fbeta._files.layout.plan import Plan, plan_files
from fbeta._files.matrices import grown, stored_entries
from fbeta._files.names import LABEL, MISSING, PREDICTION, SCORE, USUAL_VOID, identity, normalise
from fbeta._files.options import ReadOptions
from fbeta._saved.file_layout import FileLayout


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
    if plan.streamed and isinstance(layout.table, ParquetTable):
        data = in_pieces(plan, layout.table, _assemble)
    else:
        data = _assemble(plan)
    if data.file_layout is None or isinstance(layout.table, ArrayTable):
        return data
    ids = sets.grouped_pair(layout, plan.options) or layout.keys
    others = tuple(without(layout.table.columns, layout.columns, ids))
    return replace(data, file_layout=structs.replace(data.file_layout, id=ids, others=others))


def _assemble(plan: Plan) -> Dataset:
    """Read the values, join the truth to them, say what a set is, and apply the conventions."""
    options = plan.options
    stored = _first_values(plan)
    first, truth = _with_truth_layout(stored, plan)
    joined = Joined(first, indicators=None) if truth is None else _join_truth(first, truth, plan)
    against = None
    if plan.against is not None:
        joined, against = _join_against(joined, plan.against, options)
    data = _dataset(joined, against, sets.Beside(joined.first, truth, options))
    if options.probabilities:
        scores.require_probabilities(joined.first)
    if plan.role == SCORE and truth is not None:
        data = replace(data, file_layout=_file_layout(stored, data, options))
    if isinstance(first.layout.table, Arrays):
        return as_flagged(data, options)

    if plan.role == SCORE:
        data = as_classes(data, truth, options)
    if truth is not None and truth.void:
        with quietly():
            everything = replace(options, ignore_unscored=True)
            void = Join(everything).of(first, replace(truth, marks_void=True)).indicators
        data = with_void(data, void, truth, options)
    if plan.role == SCORE:
        return data
    check_no_unnamed_void(data, options)
    if options.none_label is not None:
        data = scoring_none(data, options.none_label)
    return without_class(data, options)


def _first_values(plan: Plan) -> Values:
    """The scores or the predictions. A long table is pivoted if sets are its groups or items."""
    layout, options = plan.layout, plan.options
    first = scores.stored_scores(layout, options) if plan.role == SCORE else _predictions(plan)
    if isinstance(first, Vector) and layout.is_long:
        pair = sets.grouped_pair(layout, options)
        if pair or options.wants_matrix:
            first = pivot(layout, pair or layout.keys, first.values)
    if options.none_label is None:
        return first
    if plan.role == PREDICTION and isinstance(first, Matrix):
        return with_none(first, options.none_label)
    items = first.labels or (as_text(layout.table, layout.keys[1]) if layout.is_long else ())
    if options.none_label in items:  # Whether a set is empty follows from its other items.
        fault = f"--none-label is {options.none_label!r}, but {layout.table.name} has that"
        raise ValueError(f"{fault} as an item; remove it there")
    return first


def _predictions(plan: Plan) -> Values:
    layout, table, options = plan.layout, plan.layout.table, plan.options
    if isinstance(table, Arrays):
        if options.none_label is not None:
            raise ValueError(f"--none-label does not apply to {table.name}")
        return Vector(layout, table.values)
    one_a_row = layout.is_long or not options.wants_matrix
    if options.classes and one_a_row:
        raise ValueError("--classes needs --average, and one row of predictions for each id")
    if one_a_row and layout.column and not layout.is_matrix:
        _check_two_classes([layout, *filter(None, [plan.own_truth])], options)
        return Vector(layout, read_binary(layout, options.pos_label)[0])
    if layout.is_long and not layout.is_wide:
        return Vector(layout, np.ones(table.height, bool))
    if layout.is_wide and all(map(table.is_binary, layout.columns)):
        options = replace(options, pos_label=None)  # 0 and 1 need not be in the truth's words.
    classes = options.classes
    joined = options.truth is not None and not options.by_position
    matrix = indicator_matrix(layout, options, classes, joined=joined)
    if not classes:
        return matrix
    return in_columns(matrix, name_columns(table.name, len(classes), classes), options)


def _check_two_classes(layouts: list[Layout], options: ReadOptions) -> None:
    """Many classes need an average. A third label that looks like a gap is reported by its line."""
    skipped = {*map(normalise, options.ignore_index), *MISSING, *USUAL_VOID}
    for layout in layouts:
        cells = layout.table.first_cells(layout.columns[0])
        labels = [cell for cell in cells if normalise(cell) not in skipped]
        if len(set(map(identity, labels))) > 2 and not (layout.is_long or options.by):
            doubt = f"{layout.table.name}: {layout.columns[0]!r} has the labels {listing(labels)}"
            raise question(doubt, "--average macro", "--average micro", "--average weighted")


def _with_truth_layout(first: Values, plan: Plan) -> tuple[Values, Layout | None]:
    """The values, with the columns of two classes as one; and where the truth is."""
    options = plan.options
    positive = scores.positive_column(first, options) if plan.role == SCORE else None
    truth = plan.own_truth
    if plan.partner is not None:
        is_binary = positive is not None and not all(map(plan.partner.lookup, first.labels or ()))
        labels = None if is_binary else first.labels
        truth = second_layout(plan.partner, LABEL, options, first.layout, labels)
        if plan.role == PREDICTION and first.labels is None and truth.has_one_label_a_row:
            _check_two_classes([truth], options)
    # Beside several labels a row, two columns are those of two separate labels.
    if positive is not None and not (truth and truth.is_matrix):
        if truth and _holds_lists(truth):  # Then nothing shows that two logits are rivals.
            options = replace(options, logits=False)
        first = scores.as_two_classes(first, positive, options)
    return first, truth and replace(truth, void=options.ignore_index)


def _holds_lists(truth: Layout) -> bool:
    return not (truth.has_one_label_a_row or all(map(truth.table.is_binary, truth.columns)))


def _join_truth(first: Values, layout: Layout, plan: Plan) -> Joined:
    options = plan.options
    truth = Join(options).of(first, layout)
    values = truth.first
    name = layout.table.name
    unscored = truth.missed
    if isinstance(values, Matrix) and values.open_labels and values.values.dtype != bool:
        scored = truth.indicators.multiply(stored_entries(values.values))
        unscored += int(truth.indicators.sum() - scored.sum())
    if unscored:
        note(f"{name}: {counted(unscored, 'positive')} never scored, counted as missed")
    if truth.missed and (options.by or options.sample_weight):
        lacking = "--by key" if options.by else "--sample-weight"
        doubt = f"{name} has positives without a score, which have no {lacking}"
        raise question(doubt, "--ignore-unscored (to leave them out)")
    if plan.role == SCORE and plan.own_truth and not options.label:
        scores.check_is_no_prediction(values, layout, truth.indicators, logits=options.logits)
    return truth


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


def _dataset(truth: Joined, against: Data, beside: sets.Beside) -> Dataset:
    first = truth.first
    keywords, keys = beside.sets()
    missed = truth.missed + beside.options.missed_positives
    return Dataset(
        name=first.layout.table.name,
        values=first.values,
        truth=truth.indicators,
        against=against,
        groups=beside.groups(),
        presence=beside.presence(keywords),
        sets=keywords,
        weighting=given_keywords(missed_positives=missed or None, sample_weight=beside.weights()),
        labels=first.labels,
        binary_labels=truth.labels,
        set_keys=keys,
        layout=first.layout,
        matrix=first if isinstance(first, Matrix) else None,
    )


def _file_layout(stored: Values, data: Dataset, options: ReadOptions) -> FileLayout:
    """The choices that were made in reading these scores, for a rule to keep."""
    layout = stored.layout
    table = layout.table
    is_numbered = bool(options.classes) and layout.is_matrix and not layout.is_wide
    labels = stored.labels if layout.is_wide or is_numbered else layout.classes
    return FileLayout(
        score=(table.key,) if isinstance(table, Arrays) else tuple(layout.columns),
        classes=tuple(labels or ()),
        by=options.by and (table.lookup(options.by) or options.by),
        is_matrix=layout.is_matrix and data.values.ndim > 1,
        logits=options.logits,
        predicted_class=layout.predicted_class,
        above_half=not (layout.is_matrix or data.matrix) and bool(data.values[:1000].min() >= 0.5),
    )
