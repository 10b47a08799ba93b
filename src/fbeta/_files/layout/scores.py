"""Which columns hold the scores, and whose probability those are."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fbeta._base.messages import listing
from fbeta._files import names
from fbeta._files.feedback import flag, note, question
from fbeta._files.formats.cells import as_text, parse_numbers
from fbeta._files.formats.records import names_entries
from fbeta._files.formats.table import Table
from fbeta._files.label_names import distinctive, find_labels, find_positive
from fbeta._files.layout.columns import Columns, Layout, Search, as_labels, unclaimed, without
from fbeta._files.layout.keys import find_keys, id_like
from fbeta._files.names import BOOKKEEPING, LABEL, PREDICTION, SCORE, bare, class_families
from fbeta._files.options import ReadOptions

# By their specifications, Transformers' pipelines and fastText give the top class's probability.
_TOP_CLASS = re.compile(r"POS(ITIVE)?|NEG(ATIVE)?|NEU(TRAL)?|LABEL_\d+|__label__.+")
_MANY_COLUMNS = 20
_MOST_FEATURES = 500  # Among more columns, none is singled out by what it holds.
HIGHEST = 1.0001  # fastText adds 0.00001 to every probability.


def score_layout(
    table: Table, options: ReadOptions, partner: Table | None, *, has_truth: bool
) -> Layout:
    """Where the scores are. `partner` is the table of truth that will be joined to this one."""
    flagged_truth = Search(table, LABEL, []).by_flag(options.label if has_truth else ())
    free = without(unclaimed(table, options), flagged_truth.values())
    tuned = options.tuned_on
    open_columns = without(free, tuned.others if tuned and any(table.header) else ())
    search = Search(table, SCORE, open_columns, options.wants_matrix)

    def laid_out(scores: Columns) -> Layout:
        layout = Layout(table, by_label=scores)
        rest = without(free, layout.columns)
        truth = [column for column in table.discrete(rest) if bare(column) in LABEL.names]
        # In "id, label, score, target" there are two, and the label is a long table's item.
        keyed = without(rest, truth if has_truth and len(truth) == 1 else ())
        keys = find_keys(table, options, keyed, partner, may_be_long=not layout.is_matrix)
        # Zero-shot classifiers give each row's labels in an order of its own.
        lists = [column for column in truth if layout.has_nested_cells and table.is_nested(column)]
        entries = next((c for c in lists if names_entries(table, c, layout.columns[0])), None)
        return replace(layout, keys=keys, entry_labels=entries)

    if given := search.by_flag(options.score) or _as_tuned(table, free, options):
        return laid_out(given)
    whole = table.discrete(open_columns)
    labels = [column for column in whole if bare(column) in LABEL.names | PREDICTION.names]
    for role in (LABEL, PREDICTION):
        labels += [c for family in class_families(whole, role).values() for c in family.values()]
    # A column that begins empty counts, so that its gaps are reported.
    rest = without(open_columns, labels)
    numeric = [column for column in rest if table.has_numbers(column) or table.begins_empty(column)]
    numeric = without(numeric, table.empty_columns(numeric))
    predictions = Search(table, PREDICTION, without(open_columns, whole))
    found = search.by_name(numeric) or predictions.by_name(())
    layout = laid_out(_checked(search, found, are_named=True)) if found else None
    if layout and (layout.is_matrix or layout.is_long or not options.wants_matrix):
        return layout

    # With fractions, a column called "key" or "index" is a label's.
    ids = [c for c in id_like(table, rest) if c in whole or bare(c) not in names.IDS - {"id"}]
    ids += [column for column in whole if bare(column) in names.GROUPS | names.ITEMS]
    numeric = [column for column in without(numeric, ids) if bare(column) not in BOOKKEEPING]
    if has_truth and not (labels or options.label or options.wants_matrix):
        numeric = [column for column in numeric if not table.is_binary(column)]
    if layout and len(numeric) > 2 and len(layout.columns[0]) > 1:
        numeric = without(numeric, layout.columns)  # One "score" only sums up those of the labels.
    nested = [column for column in without(rest, ids) if table.is_nested(column)]
    nested = [c for c in nested if re.search(r"\d", str(table.head[c][:20].to_list()))]
    if found := _by_content(search, numeric, nested):
        return laid_out(found)
    if layout is None:
        raise search.not_found(list(filter(table.has_numbers, without(rest, ids))))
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
    return dict(zip(tuned.classes if len(columns) > 1 else columns, columns, strict=True))


def _by_content(search: Search, numeric: list[str], nested: list[str]) -> Columns:
    """The scores by a word of their name, as the classes of one model, or as all that is left."""
    table = search.table
    fractional = [column for column in numeric if table.has_fractions(column)]
    suggested = [column for column in fractional if names.suggests(column, SCORE)]
    rivals = filter(table.has_probabilities, without(fractional, suggested))
    if len(suggested) == 1 and not (search.wants_matrix or any(rivals)):
        return as_labels(suggested)
    is_vast = len(fractional) > _MOST_FEATURES
    probabilities = [] if is_vast else list(filter(table.has_probabilities, fractional))
    if len(probabilities) > 1 and distinctive(probabilities) != probabilities:
        first_row = [table.first_numbers(column)[0] for column in probabilities]
        if abs(sum(first_row) - 1) < 0.02:
            return as_labels(probabilities)
    if not fractional and (named_lists := [c for c in nested if names.suggests(c, SCORE)]):
        return search.only_one(named_lists)
    if nested:
        return search.only_one([*nested, *numeric])
    return _checked(search, as_labels(numeric), are_named=False)


def _checked(search: Search, scores: Columns, *, are_named: bool) -> Columns:
    """A column for each label, unless some are unlike the others, and may be an age or a flag."""
    table, columns = search.table, list(scores.values())
    # A probability may be 0 throughout, and among very many columns some have only 0 and 1.
    most = 2 if are_named or len(columns) > _MANY_COLUMNS else 1

    def is_odd(column: str) -> bool:
        cells = table.first_cells(column)
        if not cells or (table.is_binary(column) and len(cells) <= most):
            return False
        if not table.has_fractions(column):
            return True
        must_be_probabilities = search.wants_matrix and not are_named
        return must_be_probabilities and not any(0 < n < 1 for n in table.first_numbers(column))

    odd = list(filter(is_odd, columns))
    others = without(columns, odd)
    like_scores = table.has_probabilities if search.wants_matrix else table.has_fractions
    if not odd or 2 * sum(map(like_scores, others)) <= len(others):
        return scores
    raise question(
        f"{table.name}: the numbers in {listing(odd)} are unlike those in {listing(others)}",
        flag("--score", *others, means="if only those are scores"),
        flag("--score", *columns, means="if each is a label's"),
    )


def check_is_of_positives(layout: Layout) -> None:
    """Ask about a lone column such as "prob_0", where no truth would show that it is reversed."""
    (column,) = layout.columns
    labels = (column[start:end] for start, end in names.class_spans(column, SCORE))
    if any(names.meaning(label) is False for label in labels):
        raise question(
            f"{layout.table.name}: {column!r} is named as the negative class's probability",
            "--lower-is-positive (if it is that)",
            "--no-lower-is-positive (if it is the positive class's)",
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
    columns = [] if options.logits else _class_columns(layout, options)
    if options.classes:
        return _as_declared(layout, without(columns, truth.columns if truth else ()), options)
    if options.score or (tuned and tuned.above_half and not tuned.predicted_class):
        return layout
    doubted = None  # The column that was taken for the truth, if it too could be the predicted.
    for column in columns:
        is_new = not (tuned and column in tuned.others)
        # Beside binary truth, the confidence in one of many classes is what is being judged.
        may_be_many = is_new and truth is None and options.truth is None
        is_candidate = is_new or _is_class_name(table, column)
        if not is_candidate or (len(table.first_cells(column)) > 2 and not may_be_many):
            continue
        if not (classes := _top_classes(layout, column)):
            continue
        if doubted and not options.label:
            doubt = f"{table.name}: {layout.column!r} may be the probability of a predicted class"
            answers = (flag("--label", c, means="if it is the truth") for c in (column, doubted))
            raise question(f"{doubt}, which either {doubted!r} or {column!r} may hold", *answers)
        if truth is None or column not in truth.columns:
            return _converted_or_asked(layout, column, classes, options)
        doubted = column if bare(column) in ("label", "class") else None
        if all(map(_TOP_CLASS.fullmatch, classes)) and not options.label:
            doubt = f"{table.name}: {column!r} looks like a pipeline's predicted class"
            raise question(doubt, "--truth FILE", flag("--label", column, means="if it is true"))
    return layout


def _class_columns(layout: Layout, options: ReadOptions) -> list[str]:
    """The columns that may hold the predicted class, those that are named so first."""
    table = layout.table
    free = filter(table.is_single, without(unclaimed(table, options), layout.columns, layout.keys))
    # "selected" is our own decision, which need not be a threshold.
    found = [column for column in free if bare(column) not in BOOKKEEPING | {"selected"}]
    return sorted(found, key=lambda c: (not _is_class_name(table, c), bare(c) in LABEL.names))


def _is_class_name(table: Table, column: str) -> bool:
    is_usual = bare(column) in PREDICTION.names | {"label", "class"}
    return is_usual or names.suggests(column, PREDICTION) or not any(table.header)


def _top_classes(layout: Layout, column: str) -> list[str]:
    """The classes in a column, if each score could be that of its row's likeliest; or none."""
    table = layout.table
    is_named = _is_class_name(table, column)
    # The first rows rule out nearly every file, and spare it a pass.
    count = len(table.first_cells(column))
    first = sorted(table.first_numbers(layout.columns[0])) or [0]
    certainty = 100 if is_named and first[0] > HIGHEST else 1  # Per cent may lack its sign.
    least = 1 / max(2, count) if is_named else 0.5
    if not count or first[0] / certainty < least or first[-1] / certainty > HIGHEST:
        return []
    spans = []
    for batch in table.batches([*layout.columns, column]):
        texts = batch[layout.columns[0]].cast(pl.String).str.replace(",", ".")
        rows = as_text(table, column, batch).to_frame("class")
        rows = rows.with_columns(p=parse_numbers(texts, ".") / certainty)
        spans.append(rows.group_by("class").agg(low=pl.min("p"), high=pl.max("p"), rows=pl.len()))
    by_class = pl.concat(spans).drop_nulls().group_by("class")
    found = by_class.agg(pl.min("low"), pl.max("high"), pl.sum("rows")).sort("class")
    classes, lows, highs, counts = (cells.to_list() for cells in found)
    if not classes or max(highs) > HIGHEST or min(lows) < 1 / max(2, len(classes)):
        return []
    if len(classes) > 2:  # Labels that never repeat are one set, with a score for each.
        fits = max(counts) > 1 if is_named else min(lows) >= 0.5 and sum(counts) > 10 * len(counts)
    else:  # A column of 0 and 1 that a threshold gives is an ordinary prediction.
        overlap = len(classes) == 2 and max(lows) <= min(highs) and max(highs) > min(lows)
        fits = overlap or (is_named and not table.is_binary(column))
    return classes if fits or all(map(_TOP_CLASS.fullmatch, classes)) else []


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
    orders = [(both[1 - positive], both[positive]) for positive in (0, 1) if at in (None, positive)]
    if at is not None and all(map(_TOP_CLASS.fullmatch, classes)):
        return _converted(layout, column, orders[0])
    answers = [flag("--classes", f"{a},{b}", means=f"if {b!r} is positive") for a, b in orders]
    raise question(doubt, *answers, as_it_is)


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
    found = f"{layout.table.name}: {layout.column!r} is the probability of the class in {column!r}"
    note(f"{found}, so it was converted to that of {classes[1]!r}")
    return replace(layout, predicted_class=column, classes=tuple(classes))
