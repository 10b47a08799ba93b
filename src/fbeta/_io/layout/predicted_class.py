"""Recognising scores that are the probability of each row's predicted class.

Transformers, fastText and PyCaret export such scores. No threshold on them means anything, but
with two classes the predicted one gives back the probability of the positive.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from fbeta._core.messages import listing
from fbeta._io.feedback import flag, note, question
from fbeta._io.formats.cells import as_text, parse_numbers
from fbeta._io.formats.table import Table
from fbeta._io.label_names import find_labels, find_positive
from fbeta._io.layout.columns import Layout, not_called, unclaimed, where, without
from fbeta._io.names import BOOKKEEPING, LABEL, PREDICTION, bare, suggests
from fbeta._io.options import ReadOptions

HIGHEST = 1.0001  # A probability may be this high, since fastText adds 0.00001 to each.
# By their specifications, Transformers' pipelines and fastText give the top class's probability.
_PIPELINE_CLASS = re.compile(r"POS(ITIVE)?|NEG(ATIVE)?|NEU(TRAL)?|LABEL_\d+|__label__.+")
_TRUE_OR_PREDICTED = frozenset({"label", "class"})


class _Spans(NamedTuple):
    """The classes in a column, with the lowest score, the highest and the rows of each."""

    classes: list[str]
    lows: list[float]
    highs: list[float]
    counts: list[int]


def with_predicted_class(layout: Layout, truth: Layout | None, options: ReadOptions) -> Layout:
    """The layout of one score a row, with the column of classes whose probability it is, if any."""
    truth_columns = truth.columns if truth else []
    if options.classes:
        columns = without(_class_columns(layout, options), truth_columns)
        return _as_declared(layout, columns, options)
    if options.score:
        return layout
    if tuned := options.tuned_on:
        if column := layout.table.lookup(tuned.predicted_class):
            return _converted(layout, column, tuned.classes)
        if tuned.above_half and not tuned.predicted_class:
            return layout
    return _as_detected(layout, truth_columns, options)


def _as_declared(layout: Layout, columns: list[str], options: ReadOptions) -> Layout:
    """The two classes of --classes. The second is positive, unless --pos-label is the first."""
    table = layout.table
    classes = options.classes
    if not columns:
        raise ValueError(f"--classes names many scores a row, but {table.name} has one")

    def has_the_classes(column: str) -> bool:
        found = find_labels(table.first_cells(column), classes)
        return -1 not in found

    column = next(filter(has_the_classes, columns), None)
    if len(classes) != 2 or column is None:
        raise ValueError(
            f"{table.name} has one score a row, so --classes must name the two classes in "
            f"{columns[0]!r}, which has {listing(table.first_cells(columns[0]))}"
        )
    if options.pos_label is not None and find_positive(classes, options.pos_label) == 0:
        classes = classes[::-1]
    return _converted(layout, column, classes)


def _as_detected(layout: Layout, truth_columns: list[str], options: ReadOptions) -> Layout:
    """Go by the first column, other than the truth, whose classes the scores could be of."""
    table = layout.table
    has_truth = bool(truth_columns) or options.truth is not None
    doubted = None  # The column that was taken for the truth, if it too could be the predicted.
    for column in _class_columns(layout, options):
        if not _may_be_predicted(table, column, options, has_truth=has_truth):
            continue
        if not (classes := _top_classes(layout, column)):
            continue
        if column not in truth_columns:
            if doubted:
                raise _which_is_the_truth(layout, doubted, column)
            return _converted_or_asked(layout, column, classes, options)
        if options.label:
            continue
        if _are_of_a_pipeline(classes):
            doubt = f"{table.name}: {column!r} looks like a pipeline's predicted class"
            raise question(doubt, "--truth FILE", flag("--label", column, means="if it is true"))
        if bare(column) in _TRUE_OR_PREDICTED:
            doubted = column
    return layout


def _class_columns(layout: Layout, options: ReadOptions) -> list[str]:
    """The columns that may hold the predicted class, those that are named so first."""
    if options.logits:
        return []
    table = layout.table
    free = without(unclaimed(table, options), layout.columns, layout.keys)
    # "selected" is our own decision, which need not be a threshold.
    columns = where(table.is_single, not_called(BOOKKEEPING | {"selected"}, free))
    columns.sort(key=lambda column: bare(column) in LABEL.names)
    columns.sort(key=lambda column: not _is_class_name(table, column))
    return columns


def _is_class_name(table: Table, column: str) -> bool:
    is_usual = bare(column) in PREDICTION.names | _TRUE_OR_PREDICTED
    return is_usual or suggests(column, PREDICTION) or not any(table.header)


def _are_of_a_pipeline(classes: list[str]) -> bool:
    return all(map(_PIPELINE_CLASS.fullmatch, classes))


def _may_be_predicted(table: Table, column: str, options: ReadOptions, *, has_truth: bool) -> bool:
    has_two_classes = len(table.first_cells(column)) <= 2
    if options.tuned_on and column in options.tuned_on.others:
        return has_two_classes and _is_class_name(table, column)
    # Beside binary truth, the confidence in one of many classes is what is being judged.
    return has_two_classes or not has_truth


def _top_classes(layout: Layout, column: str) -> list[str]:
    """The classes in a column, if each score could be that of its row's likeliest; or none."""
    table = layout.table
    is_named = _is_class_name(table, column)
    first_classes = table.first_cells(column)
    first_scores = table.first_numbers(layout.columns[0])
    if not first_classes or not first_scores:
        return []
    # Beside a column that is named as a class, per cent may lack its sign.
    scale = 100 if is_named and min(first_scores) > HIGHEST else 1
    first_scores = [score / scale for score in first_scores]
    # The first rows rule out nearly every file, and spare it a pass.
    if not _could_be_top(first_scores, len(first_classes) if is_named else 2):
        return []
    spans = _spans(layout, column, scale)
    if not spans.classes or not _could_be_top(spans.lows + spans.highs, len(spans.classes)):
        return []
    if _are_of_a_pipeline(spans.classes):
        return spans.classes
    if len(spans.classes) > 2:
        are_predicted = _recur(spans, is_named=is_named)
    else:
        are_predicted = _overlap(spans) or (is_named and not table.is_binary(column))
    return spans.classes if are_predicted else []


def _could_be_top(scores: list[float], class_count: int) -> bool:
    """Whether each score could be the highest of so many probabilities that sum to 1."""
    return min(scores) >= 1 / max(2, class_count) and max(scores) <= HIGHEST


def _recur(spans: _Spans, *, is_named: bool) -> bool:
    """Whether many labels repeat as classes do. If they never do, they are the items of one set."""
    if is_named:
        return max(spans.counts) > 1
    return min(spans.lows) >= 0.5 and sum(spans.counts) > 10 * len(spans.classes)


def _overlap(spans: _Spans) -> bool:
    """Whether there are two classes that no threshold parts, as it would ordinary predictions."""
    are_constant = min(spans.lows) == max(spans.highs)
    return len(spans.classes) == 2 and max(spans.lows) <= min(spans.highs) and not are_constant


def _spans(layout: Layout, column: str, scale: int) -> _Spans:
    """Go through the whole table a batch at a time, since it may not fit in memory."""
    (score_column,) = layout.columns
    parts = []
    for batch in layout.table.batches([score_column, column]):
        texts = batch[score_column].cast(pl.String).str.replace(",", ".")
        scores = parse_numbers(texts, ".") / scale
        rows = pl.DataFrame({"class": as_text(layout.table, column, batch), "p": scores})
        part = rows.group_by("class").agg(low=pl.min("p"), high=pl.max("p"), rows=pl.len())
        parts.append(part)
    by_class = pl.concat(parts).drop_nulls().group_by("class")
    spans = by_class.agg(pl.min("low"), pl.max("high"), pl.sum("rows")).sort("class")
    return _Spans._make(cells.to_list() for cells in spans)


def _which_is_the_truth(layout: Layout, first: str, second: str) -> ValueError:
    return question(
        f"{layout.table.name}: {layout.column!r} may be the probability of a predicted class, "
        f"which either {first!r} or {second!r} may hold",
        flag("--label", second, means="if it is the truth"),
        flag("--label", first, means="if it is the truth"),
    )


def _converted_or_asked(
    layout: Layout, column: str, classes: list[str], options: ReadOptions
) -> Layout:
    """Convert the scores of a pipeline's two classes. About any others, the user must speak."""
    doubt = (
        f"{layout.table.name}: {layout.column!r} is never low, so it may be the probability of "
        f"the predicted class in {column!r}, and not of the positive class"
    )
    as_it_is = flag("--score", layout.column, means="if it is the positive class's")
    if len(classes) > 2:
        remedy = "If so, export the probability of every class (top_k=None, in Transformers)"
        raise question(f"{doubt}. {remedy}. If not", as_it_is)
    first, second = [*classes, "OTHER"][:2]
    orders = [(second, first), (first, second)]  # In each, the positive class comes last.
    if (at := find_positive(classes, options.pos_label)) is not None:
        if _are_of_a_pipeline(classes):
            return _converted(layout, column, orders[at])
        orders = [orders[at]]
    answers = [
        flag("--classes", f"{negative},{positive}", means=f"if {positive!r} is positive")
        for negative, positive in orders
    ]
    raise question(doubt, *answers, as_it_is)


def _converted(layout: Layout, column: str, classes: Sequence[str]) -> Layout:
    found = f"{layout.table.name}: {layout.column!r} is the probability of the class in {column!r}"
    note(f"{found}, so it was converted to that of {classes[1]!r}")
    return replace(layout, predicted_class=column, classes=tuple(classes))
