"""Which columns hold the scores, and whose probability those are."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from fbeta._base.messages import listing
from fbeta._files.feedback import flag, note, question
from fbeta._files.formats.cells import as_text, parse_numbers
from fbeta._files.formats.table import Table
from fbeta._files.formats.vectors import names_entries
from fbeta._files.label_names import distinctive, find_labels, find_positive
from fbeta._files.layout.columns import (
    Columns,
    Layout,
    as_labels,
    begins_empty,
    by_name,
    discrete,
    empty_columns,
    flagged_columns,
    has_numbers,
    has_probabilities,
    is_binary,
    is_nested,
    not_found,
    only_one,
    unclaimed,
    without,
)
from fbeta._files.layout.keys import find_keys, id_like
from fbeta._files.names import (
    BOOKKEEPING,
    GROUP,
    ITEM,
    LABEL,
    NUMBER,
    PREDICTION,
    SCORE,
    as_number,
    bare,
    class_families,
    ends_in_id,
    suggests,
)
from fbeta._files.options import ReadOptions

# By their specifications, Transformers' pipelines and fastText give the top class's probability.
_TOP_CLASS = re.compile(r"POS(ITIVE)?|NEG(ATIVE)?|NEU(TRAL)?|LABEL_\d+|__label__.+")
_LABEL_NAMES = LABEL.names | PREDICTION.names
_MANY_COLUMNS = 20


def score_layout(
    table: Table, options: ReadOptions, partner: Table | None, *, has_truth: bool
) -> Layout:
    """Where the scores are. `partner` is the table of truth that will be joined to this one."""
    free = unclaimed(table, options, options.label if has_truth else ())

    def laid_out(scores: Columns) -> Layout:
        layout = Layout(table, by_label=scores)
        rest = without(free, layout.columns)
        truth = [column for column in discrete(table, rest) if bare(column) in LABEL.names]
        # In "id, label, score, target" there are two, and the label is a long table's item.
        keyed = without(rest, truth if has_truth and len(truth) == 1 else ())
        keys = find_keys(table, options, keyed, partner, may_be_long=not layout.is_matrix)
        # Zero-shot classifiers give each row's labels in an order of its own.
        lists = [column for column in truth if layout.has_nested_cells and is_nested(table, column)]
        entries = next((c for c in lists if names_entries(table, c, layout.columns[0])), None)
        return replace(layout, keys=keys, entry_labels=entries)

    if given := flagged_columns(table, options.score, "--score") or _as_tuned(table, free, options):
        return laid_out(given)
    excluded = [table.lookup(options.groups or "") or ""]
    if options.tuned_on and any(table.header):
        excluded += options.tuned_on.others
    open_columns = without(free, excluded)
    whole = discrete(table, open_columns)
    labels = [column for column in whole if bare(column) in _LABEL_NAMES]
    for role in (LABEL, PREDICTION):
        labels += [c for family in class_families(whole, role).values() for c in family.values()]
    numeric = _with_numbers(table, without(open_columns, labels))
    fractional = without(open_columns, whole)
    found = by_name(table, SCORE, open_columns, numeric, wants_matrix=options.wants_matrix)
    found = found or by_name(table, PREDICTION, fractional, (), wants_matrix=False)
    layout = laid_out(_checked(table, found, options, are_named=True)) if found else None
    if layout and (layout.is_matrix or layout.is_long or not options.wants_matrix):
        return layout

    # With fractions, a column called "key" or "index" is a label's.
    ids = [
        c for c in id_like(table, open_columns) if c in whole or ends_in_id(c) or bare(c) == "id"
    ]
    pairs = [column for column in whole if bare(column) in GROUP.names | ITEM.names]
    numeric = [c for c in without(numeric, ids, pairs) if bare(c) not in BOOKKEEPING]
    if has_truth and not (labels or options.label or options.wants_matrix):
        numeric = [column for column in numeric if not is_binary(table, column)]
    if layout and len(numeric) > 2 and len(layout.columns[0]) > 1:
        numeric = without(numeric, layout.columns)  # One "score" only sums up those of the labels.
    nested = [c for c in without(open_columns, labels, ids, pairs) if _has_nested_numbers(table, c)]
    if found := _by_content(table, numeric, nested, options):
        return laid_out(found)
    if layout is None:
        raise not_found(table, SCORE, without(_with_numbers(table, free), labels, ids, excluded))
    return layout


def _as_tuned(table: Table, free: list[str], options: ReadOptions) -> Columns:
    """The columns that a saved rule was tuned on, if the table has them and no further label."""
    tuned = options.tuned_on
    if tuned is None or not tuned.score:
        return {}
    columns = [column for name in tuned.score if (column := table.lookup(name)) and column in free]
    new = without(free, columns, tuned.others, tuned.id)
    # Without a header, a column's number means the same only among the same columns.
    is_shifted = not any(table.header) and (new or not all(map(table.lookup, tuned.others)))
    has_more = tuned.is_matrix and len(columns) > 1 and any(map(table.has_fractions, new))
    if len(columns) < len(tuned.score) or is_shifted or has_more:
        return {}
    return (
        dict(zip(tuned.classes, columns, strict=True)) if len(columns) > 1 else as_labels(columns)
    )


def _with_numbers(table: Table, among: list[str]) -> list[str]:
    """The columns of numbers. One that begins empty counts, so that its gaps are reported."""
    found = [c for c in among if has_numbers(table, c) or begins_empty(table, c)]
    return without(found, empty_columns(table, found))


def _has_nested_numbers(table: Table, column: str) -> bool:
    return is_nested(table, column) and bool(
        re.search(r"\d", str(table.head[column][:20].to_list()))
    )


def _by_content(
    table: Table, numeric: list[str], nested: list[str], options: ReadOptions
) -> Columns:
    """The scores by a word of their name, as the classes of one model, or as all that is left."""
    fractional = [column for column in numeric if table.has_fractions(column)]
    probabilities = [column for column in fractional if has_probabilities(table, column)]
    suggested = [column for column in fractional if suggests(column, SCORE)]
    if len(suggested) == 1 and not (options.wants_matrix or without(probabilities, suggested)):
        return as_labels(suggested)
    if len(probabilities) > 1 and distinctive(probabilities) != probabilities:
        first_row = [table.first_cells(column)[0] for column in probabilities]
        if abs(sum(map(as_number, filter(NUMBER.fullmatch, first_row))) - 1) < 0.02:
            return as_labels(probabilities)
    if not fractional and (named_lists := [c for c in nested if suggests(c, SCORE)]):
        return only_one(table, SCORE, named_lists)
    if nested:
        return only_one(table, SCORE, [*nested, *numeric])
    return _checked(table, as_labels(numeric), options, are_named=False)


def _checked(table: Table, scores: Columns, options: ReadOptions, *, are_named: bool) -> Columns:
    """A column for each label, unless some have whole numbers, and so may be an age or a flag."""
    columns = list(scores.values())
    # A probability may be 0 throughout, and among very many columns some have only 0 and 1.
    most = 2 if are_named or len(columns) > _MANY_COLUMNS else 1
    whole = [column for column in discrete(table, columns) if table.first_cells(column)]
    whole = [c for c in whole if not is_binary(table, c) or len(table.first_cells(c)) > most]
    others = without(columns, whole)
    if not whole or not any(map(table.has_fractions, others)):
        return scores
    if options.wants_matrix and not any(has_probabilities(table, column) for column in others):
        return scores
    raise question(
        f"{table.name} has fractions in {listing(others)}, but whole numbers in {listing(whole)}",
        flag("--score", *others, means="if only those are scores"),
        flag("--score", *columns, means="if each is a label's"),
    )


def with_predicted_class(layout: Layout, truth: Layout | None, options: ReadOptions) -> Layout:
    """The layout of one score a row, with the column of classes whose probability it is, if any.

    Transformers, fastText and PyCaret export such scores. No threshold on them means anything, but
    with two classes the predicted one gives back the probability of the positive.
    """
    table = layout.table
    tuned = options.tuned_on
    saved = tuned and tuned.predicted_class and table.lookup(tuned.predicted_class)
    if tuned and saved and not (options.classes or options.score):
        return _converted(layout, saved, tuned.classes)
    columns = [] if options.logits else _class_columns(layout, truth, options)
    if options.classes:
        return _as_declared(layout, without(columns, truth.columns if truth else ()), options)
    if options.score or (tuned and tuned.above_half and not tuned.predicted_class):
        return layout
    has_truth = truth is not None or options.truth is not None
    for column in columns:
        is_named = _is_class_name(table, column)
        is_new = not (tuned and column in tuned.others)
        many = is_named and is_new and not has_truth
        # The first rows rule out nearly every file, and spare it a pass.
        if not (is_named or is_new) or not _top_classes(layout, column, [table.head], many):
            continue
        batches = table.batches([*layout.columns, column])
        if not (classes := _top_classes(layout, column, batches, many)):
            continue
        if truth is None or column not in truth.columns:
            return _converted_or_asked(layout, column, classes, options)
        if all(map(_TOP_CLASS.fullmatch, classes)) and not options.label:
            doubt = f"{table.name}: {column!r} looks like a pipeline's predicted class"
            raise question(doubt, "--truth FILE", flag("--label", column, means="if it is true"))
    return layout


def _class_columns(layout: Layout, truth: Layout | None, options: ReadOptions) -> list[str]:
    """The columns that may hold the predicted class, those that are named so first."""
    table = layout.table
    others = [table.lookup(options.groups or "") or "", *layout.columns, *layout.keys]
    # "selected" is our own decision, which need not be a threshold.
    free = [c for c in without(unclaimed(table, options, ()), others) if bare(c) != "selected"]
    free = [c for c in discrete(table, free) if not is_nested(table, c)]
    free = [column for column in free if bare(column) not in BOOKKEEPING]
    return sorted(free, key=lambda c: (not suggests(c, PREDICTION), not _is_class_name(table, c)))


def _is_class_name(table: Table, column: str) -> bool:
    is_usual = bare(column) in PREDICTION.names | {"label", "class"}
    return is_usual or suggests(column, PREDICTION) or not any(table.header)


def _top_classes(
    layout: Layout, column: str, batches: Iterable[pl.DataFrame], may_be_many: bool
) -> list[str]:
    """The classes in a column, if each score could be that of its row's likeliest; or none."""
    score = pl.col("score")
    spans = []
    for batch in batches:
        texts = batch[layout.columns[0]].cast(pl.String).str.replace(",", ".")
        names = as_text(layout.table, column, batch).fill_null("")
        rows = pl.DataFrame({"class": names, "score": parse_numbers(texts, ".")})
        spans.append(rows.group_by("class").agg(low=score.min(), high=score.max(), rows=pl.len()))
    whole = pl.concat(spans).drop_nulls().group_by("class")
    found = whole.agg(pl.min("low"), pl.max("high"), pl.sum("rows")).sort("class")
    classes, lows, highs, counts = (cells.to_list() for cells in found)
    if not classes or max(highs) > 1 or min(lows) < 1 / max(2, len(classes)):
        return []
    if all(map(_TOP_CLASS.fullmatch, classes)):
        return classes if len(classes) <= 2 or may_be_many else []
    if len(classes) > 2:  # Labels that never repeat are one set, with a score for each.
        is_of_any_name = min(lows) >= 0.5 and sum(counts) >= 10 * len(classes)
        return classes if max(counts) > 1 and (may_be_many or is_of_any_name) else []
    are_words = _is_class_name(layout.table, column) and not is_binary(layout.table, column)
    no_cut_gives_them = len(classes) == 2 and max(lows) <= min(highs) and max(highs) > min(lows)
    return classes if are_words or no_cut_gives_them else []


def _converted_or_asked(
    layout: Layout, column: str, classes: list[str], options: ReadOptions
) -> Layout:
    doubt = (
        f"{layout.table.name}: {layout.column!r} is never low, so it may be the probability of "
        f"the predicted class in {column!r}, and not of the positive class"
    )
    as_it_is = flag("--score", layout.column, means="if it is the positive class's")
    if len(classes) > 2:
        remedy = "If so, export the probability of every class (top_k=None, in Transformers)"
        raise question(f"{doubt}. {remedy}. If not", as_it_is)
    at = find_positive(classes, options.pos_label)
    both = [*classes, "OTHER"][:2]
    orders = [both[::-1], both]
    if at is not None and all(map(_TOP_CLASS.fullmatch, classes)):
        return _converted(layout, column, orders[at])
    conversions = [
        flag("--classes", ",".join(order), means=f"if it is, and {order[1]!r} is positive")
        for order in (orders if at is None else [orders[at]])
    ]
    raise question(doubt, *conversions, as_it_is)


def _as_declared(layout: Layout, columns: list[str], options: ReadOptions) -> Layout:
    """The two classes of --classes. The second is positive, unless --pos-label is the first."""
    table = layout.table
    classes = options.classes
    if not columns:
        raise ValueError(f"--classes names many scores a row, but {table.name} has one")
    fitting = (c for c in columns if (find_labels(table.first_cells(c), classes) >= 0).all())
    if len(classes) != 2 or (column := next(fitting, None)) is None:
        raise ValueError(
            f"{table.name} has one score a row, so --classes must name the two classes in "
            f"{columns[0]!r}, which has {listing(table.first_cells(columns[0]))}"
        )
    is_reversed = options.pos_label is not None and find_positive(classes, options.pos_label) == 0
    return _converted(layout, column, classes[::-1] if is_reversed else classes)


def _converted(layout: Layout, column: str, classes: Sequence[str]) -> Layout:
    note(
        f"{layout.table.name}: {layout.column!r} is the probability of the class in {column!r}, "
        f"so it was converted to that of {classes[1]!r}"
    )
    return replace(layout, predicted_class=column, classes=tuple(classes))
