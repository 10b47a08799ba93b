"""Scores that are the probability of the predicted class, and not of the positive one.

Transformers and PyCaret export such scores. No threshold on them means anything, but with two
classes the predicted class gives back the probability of the positive one.
"""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from fbeta._base.messages import listing, warn
from fbeta._base.types import Array
from fbeta._files.assemble.label_names import find_labels
from fbeta._files.assemble.matrix import Values
from fbeta._files.feedback import note
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.records import RecordTable
from fbeta._files.layout.columns import has_fractions, is_nested, named, without
from fbeta._files.layout.layout import Layout
from fbeta._files.names import PREDICTION, bare, meaning, normalise, suggests
from fbeta._files.options import ReadOptions

_PIPELINE_CLASS = re.compile(r"POS(ITIVE)?|NEG(ATIVE)?|NEU(TRAL)?|LABEL_\d+")


class Span(NamedTuple):
    """The scores of the rows that have one class."""

    low: float
    high: float
    rows: int


class Confidence(NamedTuple):
    """The scores are those of the class in `column`, which is positive if one of `positives`."""

    column: str
    positives: list[str]

    def of_positive(self, layout: Layout, scores: Array) -> Array:
        """The probability of the positive class."""
        positive = as_text(layout.table, self.column).is_in(self.positives).to_numpy()
        return np.where(positive, scores, 1 - scores)


def find_confidence(
    sample: Values,
    layout: Layout,
    truth: Layout | None,
    options: ReadOptions,
    spans_beside: Callable[[str], dict[str, Span]],
) -> Confidence | None:
    """How to convert a table's one score a row, or None to take it as it is.

    A `sample` of the scores can rule confidence out. To show it takes the spans of all of them.
    """
    column = _class_column(layout, truth, options)
    if column and (options.classes or _could_be_confidence(sample.layout, column, sample.values)):
        confidence = _judge(layout, truth, column, spans_beside(column), options)
        if confidence:
            return confidence
    if options.classes:
        raise ValueError(f"--classes names many scores a row, but {layout.table.name} has one")
    return None


def _class_column(layout: Layout, truth: Layout | None, options: ReadOptions) -> str | None:
    """The column that may hold the class that each row's one score is about."""
    table = layout.table
    if options.logits:
        return None
    sets = [named(table, options.by, "--by")] if options.by else []
    free = without(table.columns, layout.columns, layout.keys, sets)
    predicted = [c for c in free if _is_prediction(c)]
    if truth is not None:
        predicted = without(predicted, truth.columns)
    for column in [*predicted, *(c for c in free if bare(c) == "label")]:
        if not (has_fractions(table, column) or is_nested(table, column)):
            return column
    return None


def _is_prediction(column: str) -> bool:
    if bare(column) == "selected":  # Our own decision, which need not be a threshold.
        return False
    return bare(column) in PREDICTION.names or suggests(column, PREDICTION)


def find_spans(layout: Layout, column: str, scores: Array) -> dict[str, Span]:
    """The span of the scores beside each class."""
    rows = pl.DataFrame({"class": as_text(layout.table, column).fill_null(""), "score": scores})
    score = pl.col("score")
    spans = rows.group_by("class", maintain_order=True).agg(
        low=score.min(), high=score.max(), rows=pl.len()
    )
    return {name: Span(*span) for name, *span in spans.iter_rows()}


def merge_spans(parts: Iterable[dict[str, Span]]) -> dict[str, Span]:
    """The spans of a whole table, from those of its pieces."""
    spans: dict[str, Span] = {}
    for part in parts:
        for name, new in part.items():
            old = spans.get(name, new._replace(rows=0))
            spans[name] = Span(min(old.low, new.low), max(old.high, new.high), old.rows + new.rows)
    return spans


def _could_be_confidence(layout: Layout, column: str, scores: Array) -> bool:
    """A quick test, which spares ordinary scores a pass over the classes."""
    if scores.min() <= 0 or scores.max() > 1:
        return False
    return bool(scores.min() >= 0.5) or layout.table.head[column].n_unique() > 2


def _judge(
    layout: Layout, truth: Layout | None, column: str, spans: dict[str, Span], options: ReadOptions
) -> Confidence | None:
    """How to turn the scores round, or None to take them as they are. Doubt is warned of."""
    table = layout.table
    is_truth = truth is not None and column in truth.columns
    if options.classes and not is_truth:
        return _as_declared(layout, column, spans, options)
    from_pipeline = _is_from_pipeline(layout, column, spans)
    if not _fits(spans, from_pipeline=from_pipeline):
        return None
    if is_truth:
        if all(map(_PIPELINE_CLASS.fullmatch, spans)) and not options.label:
            warn(
                f"{table.name}: {column!r} looks like a pipeline's predicted class, and not the "
                "truth; give that as --truth FILE, or insist with --label"
            )
        return None
    lowest = min(span.low for span in spans.values())
    finding = (
        f"{table.name}: {layout.column!r} is never below {0.5 if lowest >= 0.5 else lowest:.2g}, "
        f"so it looks like the probability of the predicted class in {column!r}, not of the "
        "positive class"
    )
    remedy = _remedy(spans, options)
    is_clear = from_pipeline or (bare(column) in PREDICTION.names and lowest >= 0.5)
    if options.score:
        if is_clear and len(spans) <= 2:
            warn(f"{finding}; it is taken as it is. {remedy}")
    elif not is_clear:
        # Beside binary truth, the confidence in one of many classes is what is being judged.
        if len(spans) <= 2 or (truth is None and options.truth is None):
            warn(f"{finding}. {remedy}; --score takes it as it is")
    elif from_pipeline and (positives := _positives(list(spans), options.pos_label)) is not None:
        warn(f"{finding}, and was converted. {remedy}; --score takes it as it is")
        return Confidence(column, positives)
    else:
        raise ValueError(f"{finding}. {remedy}, or insist with --score")
    return None


def _remedy(spans: dict[str, Span], options: ReadOptions) -> str:
    if len(spans) > 2:
        return "Export the probability of every class (top_k=None, in Transformers)"
    positives = _positives(list(spans), options.pos_label)
    if len(spans) < 2 or positives is None:
        return "To convert it, name the negative class and then the positive in --classes A,B"
    order = ",".join([*without(spans, positives), *positives])
    return f"To convert it without this message, pass --classes {order}"


def _is_from_pipeline(layout: Layout, column: str, spans: dict[str, Span]) -> bool:
    """Whether the classes, or the records, are as a Transformers pipeline writes them."""
    if all(map(_PIPELINE_CLASS.fullmatch, spans)):
        return True
    table = layout.table
    if not isinstance(table, RecordTable) or set(table.columns) != {"label", "score"}:
        return False
    is_text = table.head[column].dtype == pl.String
    repeats = any(span.rows > 1 for span in spans.values())
    return is_text and repeats and not any(normalise(name).isdecimal() for name in spans)


def _fits(spans: dict[str, Span], *, from_pipeline: bool) -> bool:
    """Whether the scores could be the largest of each row, and no threshold gives the classes."""
    lowest = min(span.low for span in spans.values())
    if max(span.high for span in spans.values()) > 1:
        return False
    if len(spans) > 2:
        repeats = any(span.rows > 1 for span in spans.values())
        likeliest = lowest >= 1 / len(spans)
        # Labels that never repeat are one set, with a score for each.
        return (repeats and likeliest) or (from_pipeline and (repeats or likeliest))
    if lowest < 0.5:
        return False
    if from_pipeline or len(spans) == 1:
        return from_pipeline
    first, second = spans.values()
    return first.low <= second.high and second.low <= first.high


def _positives(classes: list[str], pos_label: str | None) -> list[str] | None:
    """Those of at most two classes that are positive; None if their names do not tell."""
    if len(classes) > 2:
        return None
    if pos_label is not None and (at := int(find_labels([pos_label], classes)[0])) >= 0:
        return [classes[at]]
    wanted = pos_label is None or meaning(pos_label)
    meanings = list(map(meaning, classes))
    if wanted is None or None in meanings or len(set(meanings)) < len(classes):
        return None
    return [name for name in classes if meaning(name) == wanted]


def _as_declared(
    layout: Layout, column: str, spans: dict[str, Span], options: ReadOptions
) -> Confidence:
    """The two classes of --classes. The second is positive, unless --pos-label is the first."""
    name = layout.table.name
    classes = list(options.classes)
    found = find_labels(list(spans), classes)
    if len(classes) != 2 or (found < 0).any():
        raise ValueError(
            f"{name} has one score a row, so --classes must name the two classes in {column!r}, "
            f"which has {listing(spans)}"
        )
    if any(span.low < 0.5 or span.high > 1 for span in spans.values()):
        raise ValueError(
            f"{name}: {layout.column!r} is not always from 0.5 to 1, as the probability of the "
            "likelier of two classes is; leave out --classes"
        )
    positive = 1
    if options.pos_label is not None and _positives(classes, options.pos_label) == classes[:1]:
        positive = 0
    note(f"{name}: {layout.column!r} converted to the probability of {classes[positive]!r}")
    return Confidence(column, [c for c, at in zip(spans, found, strict=True) if at == positive])
