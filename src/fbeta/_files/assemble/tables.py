"""Tables in memory: read the values, join the truth to them, and say what a set is."""

from dataclasses import replace

import numpy as np

from fbeta._base.messages import warn
from fbeta._base.types import Data
from fbeta._files.assemble.binary import read_binary
from fbeta._files.assemble.classes import as_classes, without_class
from fbeta._files.assemble.dataset import Dataset, given_keywords
from fbeta._files.assemble.indicators import indicator_matrix
from fbeta._files.assemble.joining import Joined, join
from fbeta._files.assemble.keys import repeated_key, unique_pairs
from fbeta._files.assemble.matching import Extra, in_columns
from fbeta._files.assemble.matrix import Matrix, Values, Vector, pivot
from fbeta._files.assemble.none_label import refuse_as_item, scoring_none, with_none
from fbeta._files.assemble.scores import require_probabilities, table_scores
from fbeta._files.assemble.sets import (
    find_sets,
    grouped_pair,
    row_groups,
    row_weights,
    set_presence,
)
from fbeta._files.assemble.void import without_void
from fbeta._files.feedback import counted, note
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import Table
from fbeta._files.layout.columns import is_binary
from fbeta._files.layout.labels import second_layout
from fbeta._files.layout.layout import Layout
from fbeta._files.layout.plan import TablePlan
from fbeta._files.matrices import grown, stored_entries
from fbeta._files.names import LABEL, PREDICTION, SCORE
from fbeta._files.numerals import name_columns
from fbeta._files.options import ReadOptions

# Looking for repeated ids costs more than reading a file, so long ones are checked only in a join.
_CHECKED_ROWS = 1_000_000


def assemble_tables(plan: TablePlan) -> Dataset:
    """The dataset in the tables of a plan."""
    options = plan.options
    first = _ready_for_none(_first_values(plan), plan)
    truth_layout = plan.own_truth
    if plan.partner is None:
        _check_ids(first)
    else:
        truth_layout = second_layout(plan.partner, LABEL, options, first.layout, first.labels)

    joined = Joined(first, indicators=None)
    if truth_layout is not None:
        truth_layout = replace(truth_layout, void=options.ignore_index)
        joined = _join_truth(first, truth_layout, options)
    against = None
    if plan.against is not None:
        joined, against = _join_against(joined, plan.against, options)

    data = _dataset(joined, against, options)
    if plan.role is SCORE:
        data = as_classes(data, truth_layout, options)
    if options.probabilities:
        require_probabilities(joined.first)
    if truth_layout is not None and truth_layout.void:
        data = without_void(data, first, truth_layout, options)
    if plan.role is SCORE:
        return data
    if options.none_label is not None:
        data = scoring_none(data, options.none_label)
    return without_class(data, options)


def _ready_for_none(first: Values, plan: TablePlan) -> Values:
    """Predictions get --none-label as a label, which scores must not have."""
    text = plan.options.none_label
    if text is None:
        return first
    if plan.role is PREDICTION and isinstance(first, Matrix):
        return with_none(first, text)
    refuse_as_item(first, text)
    return first


def _first_values(plan: TablePlan) -> Values:
    """The scores or the predictions. A long table is pivoted if sets are its groups or items."""
    layout = plan.layout
    options = plan.options
    if plan.role is SCORE:
        first = table_scores(layout, plan.own_truth, options)
    else:
        first = _predictions(layout, options)
    if isinstance(first, Matrix) or not layout.is_long:
        return first
    if pair := grouped_pair(layout, options):
        return pivot(layout, pair, first.values)
    if options.wants_matrix:
        return pivot(layout, layout.keys, first.values)
    return first


def _predictions(layout: Layout, options: ReadOptions) -> Values:
    one_a_row = layout.is_long or not options.wants_matrix
    if options.classes and one_a_row:
        raise ValueError("--classes needs --average, and one row of predictions for each id")
    if one_a_row and layout.column and not layout.is_matrix:
        return Vector(layout, read_binary(layout, options.pos_label)[0])
    if layout.is_long and not layout.family:
        return Vector(layout, np.ones(layout.table.height, bool))
    pos_label = options.pos_label
    if layout.family and all(is_binary(layout.table, column) for column in layout.columns):
        pos_label = None  # Predictions of 0 and 1 need not be in the truth's words.
    classes = options.classes
    joined = options.truth is not None and not options.by_position
    matrix = indicator_matrix(layout, pos_label, classes, classes=classes, joined=joined)
    if not classes:
        return matrix
    labels = name_columns(layout.table.name, len(classes), classes)
    return in_columns(matrix, labels, Extra.PREDICTIONS)


def _check_ids(first: Values) -> None:
    """Report repeated ids even where nothing is joined: they often mean repeated rows."""
    layout = first.layout
    if layout.is_long and isinstance(first, Vector):
        unique_pairs(layout.table, layout.keys)
    elif len(layout.keys) == 1 and first.values.shape[0] <= _CHECKED_ROWS:
        ids = as_text(layout.table, layout.keys[0]).fill_null("").to_frame("0")
        if repeat := repeated_key(layout.table, ids):
            warn(f"{repeat}; each row counts")


def _join_truth(first: Values, layout: Layout, options: ReadOptions) -> Joined:
    truth = join(first, layout, options, Extra.of_truth(options.ignore_unscored))
    name = layout.table.name
    if never_scored := truth.missed + _count_unscored(truth):
        note(f"{name}: {counted(never_scored, 'positive')} never scored, counted as missed")
    if truth.missed and (options.by or options.sample_weight):
        lacking = "--by key" if options.by else "--sample-weight"
        raise ValueError(
            f"{name} has positives without a score, which have no {lacking}; "
            "--ignore-unscored leaves them out"
        )
    return truth


def _count_unscored(truth: Joined) -> int:
    """The positives that have a place in a matrix of scores, but no entry there."""
    scores = truth.first
    if isinstance(scores, Vector) or not scores.open_labels or scores.values.dtype == bool:
        return 0
    scored = truth.indicators.multiply(stored_entries(scores.values))
    return int(truth.indicators.sum() - scored.sum())


def _join_against(truth: Joined, table: Table, options: ReadOptions) -> tuple[Joined, Data]:
    """The truth, with room for what only the other predictions have; and those predictions."""
    ours = truth.first.layout
    layout = second_layout(table, PREDICTION, options, ours, truth.first.labels)
    against = join(truth.first, layout, options, Extra.PREDICTIONS)
    if against.missed:
        remedy = "give those a row there"
        if ours.is_long:
            remedy = "compare them as one set with --average micro"
        raise ValueError(
            f"{table.name} selects {against.missed:,} items that {ours.table.name} lacks; {remedy}"
        )
    indicators = grown(truth.indicators, against.first.values.shape)
    return truth._replace(first=against.first, indicators=indicators), against.indicators


def _dataset(truth: Joined, against: Data, options: ReadOptions) -> Dataset:
    first = truth.first
    sets = find_sets(first, options)
    missed = truth.missed + options.missed_positives
    weighting = given_keywords(
        missed_positives=missed or None, sample_weight=row_weights(first, options)
    )
    return Dataset(
        name=first.layout.table.name,
        values=first.values,
        truth=truth.indicators,
        against=against,
        groups=row_groups(first, options),
        presence=set_presence(first, sets, options),
        sets=sets.keywords,
        weighting=weighting,
        labels=first.labels,
        binary_labels=truth.labels,
        set_keys=sets.keys,
        layout=first.layout,
        matrix=first if isinstance(first, Matrix) else None,
    )
