"""Which columns hold the scores, and which class they are the scores of.

`ScoreSearch` finds the columns by a flag, a saved rule, their names, or what they hold. A lone
column is usually the positive class's, but Transformers, fastText and PyCaret export the
probability of each row's predicted class. No threshold on that means anything, so
`with_predicted_class` looks for such a class. If there are two, it gives back the positive's.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from fbeta._core.messages import listing
from fbeta._io.column_names import (
    BOOKKEEPING,
    GROUPS,
    IDS,
    ITEMS,
    LABEL,
    PREDICTION,
    SCORE,
    bare,
    class_families,
    class_spans,
    family_members,
    suggests,
)
from fbeta._io.feedback import flag, note, question
from fbeta._io.formats.json_rows import parse_json
from fbeta._io.formats.table import Table, as_text, parse_numbers
from fbeta._io.label_names import NUMBER, distinctive, find_labels, find_positive, meaning
from fbeta._io.layout.columns import (
    Columns,
    ColumnSearch,
    Layout,
    as_labels,
    called,
    flagged_columns,
    not_called,
    present,
    suggesting,
    unclaimed,
    where,
    without,
)
from fbeta._io.layout.key_columns import find_keys, id_like
from fbeta._io.options import ReadOptions

_MANY_COLUMNS = 20
_MOST_FEATURES = 500  # Among more columns, none is singled out by what it holds.
HIGHEST_PROBABILITY = 1.0001  # fastText adds 0.00001 to each probability.
# By their specifications, Transformers' pipelines and fastText give the top class's probability.
_PIPELINE_CLASS = re.compile(r"POS(ITIVE)?|NEG(ATIVE)?|NEU(TRAL)?|LABEL_\d+|__label__.+")
_TRUE_OR_PREDICTED = frozenset({"label", "class"})


class ScoreSearch:
    """The search for a table's scores. `partner` is the truth that will be joined to it."""

    def __init__(self, table: Table, options: ReadOptions, partner: Table | None) -> None:
        self.table = table
        self.options = options
        self.partner = partner
        self.has_truth = options.holds != "scores" and partner is None
        self.free = unclaimed(table, options)
        if self.has_truth:
            self.free = without(self.free, flagged_columns(table, LABEL, options.label).values())
        self.candidates = self.free
        if options.tuned_on and any(table.header):
            self.candidates = without(self.free, options.tuned_on.others)
        self.search = ColumnSearch(table, SCORE, self.candidates, options.wants_matrix)

    def layout(self) -> Layout:
        """Find the scores by the first kind of evidence that settles it."""
        if given := flagged_columns(self.table, SCORE, self.options.score) or self._as_tuned():
            return self._laid_out(given)
        if not (named := self._by_name()):
            found = self._by_content()
            if not found:
                raise self.search.not_found(where(self.table.has_numbers, self._unexplained))
            return self._laid_out(found)
        layout = self._laid_out(named)
        if layout.is_matrix or layout.is_long or not self.options.wants_matrix:
            return layout
        # The flags call for a score for each label, which the named column alone cannot give.
        found = self._by_content(summary=layout.column)
        return self._laid_out(found) if found else layout

    def _as_tuned(self) -> Columns:
        """Return the columns that a saved rule was tuned on, if no other label has joined them."""
        table = self.table
        tuned = self.options.tuned_on
        if tuned is None:
            return {}
        columns = present(table, tuned.score)
        if len(columns) < len(tuned.score) or without(columns, self.free):
            return {}
        new = without(self.free, columns, tuned.others, tuned.id)
        has_same_columns = not new and all(map(table.lookup, tuned.others))
        if not any(table.header) and not has_same_columns:
            return {}  # A column's number means the same only among the same columns.
        if len(columns) <= 1:
            return as_labels(columns)
        if tuned.is_matrix and any(map(table.has_fractions, new)):
            return {}
        return dict(zip(tuned.classes, columns, strict=True))

    def _by_name(self) -> Columns:
        """Find columns with a usual name for scores, or else a "prediction" with fractions."""
        found = self.search.by_name(self._numeric)
        if not found:
            fractional = without(self.candidates, self._discrete)
            found = ColumnSearch(self.table, PREDICTION, fractional).by_name()
        self._check_alike(list(found.values()), are_named=True)
        return found

    def _by_content(self, summary: str | None = None) -> Columns:
        """Find the scores by a word of their name, as one model's classes, or by elimination.

        `summary` is a column such as "score", which may only sum up the scores of the labels.
        """
        numeric = self._numeric_values(summary)
        fractional = where(self.table.has_fractions, numeric)
        if found := self._by_word(fractional) or self._by_sum(fractional):
            return as_labels(found)
        lists = where(self._has_lists_of_numbers, self._unexplained)
        named_lists = suggesting(SCORE, lists)
        if named_lists and not fractional:
            return self.search.only_one(named_lists)
        if lists:
            return self.search.only_one([*lists, *numeric])
        if self.options.at_most_one and len(fractional) > 1:  # A pair has features, not labels.
            return self.search.only_one(fractional)
        self._check_alike(numeric, are_named=False)
        return as_labels(numeric)

    def _by_word(self, fractional: list[str]) -> list[str]:
        """Find the one column with a word for scores, if no other has probabilities."""
        suggested = suggesting(SCORE, fractional)
        if len(suggested) != 1 or self.options.wants_matrix:
            return []
        others = without(fractional, suggested)
        return [] if any(map(self.table.has_probabilities, others)) else suggested

    def _by_sum(self, fractional: list[str]) -> list[str]:
        """Find columns such as "Forest (yes)" and "Forest (no)" that share a word and sum to 1."""
        if len(fractional) > _MOST_FEATURES:
            return []
        columns = where(self.table.has_probabilities, fractional)
        if len(columns) < 2 or distinctive(columns) == columns:
            return []
        first_row = [self.table.first_numbers(column)[0] for column in columns]
        return columns if abs(sum(first_row) - 1) < 0.02 else []

    @cached_property
    def _discrete(self) -> list[str]:
        return self.table.discrete(self.candidates)

    @cached_property
    def _labels(self) -> list[str]:
        """Return the columns that are named as the truth or as hard predictions."""
        labels = []
        for role in (LABEL, PREDICTION):
            labels += called(role.names, self._discrete)
            labels += family_members(class_families(self._discrete, role))
        return labels

    @cached_property
    def _numeric(self) -> list[str]:
        """Return the columns of numbers. One that begins empty counts, so its gaps are reported."""
        table = self.table
        rest = without(self.candidates, self._labels)
        numeric = [name for name in rest if table.has_numbers(name) or table.begins_empty(name)]
        return without(numeric, table.empty_columns(numeric))

    @cached_property
    def _unexplained(self) -> list[str]:
        """Return the columns that are neither labels nor keys."""
        rest = without(self.candidates, self._labels)
        # With fractions, a column called "key" or "index" has the scores of a label of that name.
        labels_like_ids = without(called(IDS - {"id"}, rest), self._discrete)
        ids = without(id_like(self.table, rest), labels_like_ids)
        return without(rest, ids, called(GROUPS | ITEMS, self._discrete))

    def _numeric_values(self, summary: str | None) -> list[str]:
        unexplained = set(not_called(BOOKKEEPING, self._unexplained))
        numeric = [column for column in self._numeric if column in unexplained]
        is_truth_named = self._labels or self.options.label
        if self.has_truth and not is_truth_named and not self.options.wants_matrix:
            numeric = without(numeric, where(self.table.is_binary, numeric))
        # A "p" among many columns may well be a label, as a letter of the alphabet.
        if summary and len(summary) > 1 and len(numeric) > 2:
            return without(numeric, [summary])
        return numeric

    def _has_lists_of_numbers(self, column: str) -> bool:
        if not self.table.is_nested(column):
            return False
        cells = self.table.head[column][:20].to_list()
        return re.search(r"\d", str(cells)) is not None

    def _check_alike(self, columns: list[str], *, are_named: bool) -> None:
        """Ask if some of the columns are unlike the others, and so may be an age or a flag."""
        table = self.table
        # A probability may be 0 throughout, and among very many columns some have only 0 and 1.
        most_binary_values = 2 if are_named or len(columns) > _MANY_COLUMNS else 1

        def is_odd(column: str) -> bool:
            cells = table.first_cells(column)
            if not cells or (table.is_binary(column) and len(cells) <= most_binary_values):
                return False
            if not table.has_fractions(column):
                return True
            if are_named or not self.options.wants_matrix:
                return False
            return not any(0 < number < 1 for number in table.first_numbers(column))

        if not (odd := where(is_odd, columns)):
            return
        others = without(columns, odd)
        like_scores = table.has_probabilities if self.options.wants_matrix else table.has_fractions
        if sum(map(like_scores, others)) > len(others) / 2:
            doubt = f"the numbers in {listing(odd)} are unlike those in {listing(others)}"
            raise question(
                f"{table.name}: {doubt}",
                flag("--score", *others, means="if only those are scores"),
                flag("--score", *columns, means="if each is a label's"),
            )

    def _laid_out(self, scores: Columns) -> Layout:
        table = self.table
        layout = Layout(table, by_label=scores)
        rest = without(self.free, layout.columns)
        labels = called(LABEL.names, table.discrete(rest))
        # In "id, label, score, target" there are two, and the label is a long table's item.
        if self.has_truth and len(labels) == 1:
            rest = without(rest, labels)
        keys = find_keys(table, self.options, rest, self.partner, may_be_long=not layout.is_matrix)
        return replace(layout, keys=keys, entry_labels=_entry_labels(layout, labels))


def _entry_labels(layout: Layout, labels: list[str]) -> str | None:
    """Find the column in which a zero-shot classifier lists each row's labels in its own order."""
    if layout.has_nested_cells:
        for column in where(layout.table.is_nested, labels):
            if _names_entries(layout.table, column, layout.columns[0]):
                return column
    return None


def _names_entries(table: Table, labels: str, scores: str) -> bool:
    """Return whether each of the first rows has a name in `labels` for each of its `scores`."""
    try:
        names = list(map(parse_json, table.head[labels].to_list()))
        values = list(map(parse_json, table.head[scores].to_list()))
    except ValueError:
        return False
    return all(map(_are_names_of, names, values)) and max(map(len, names)) > 1


def _are_names_of(names: Any, values: Any) -> bool:
    if not (isinstance(names, list) and isinstance(values, list)) or len(names) != len(values):
        return False
    are_words = all(isinstance(name, str) and not NUMBER.fullmatch(name) for name in names)
    return are_words and not any(isinstance(value, dict) for value in values)


# Which class a lone column is the score of.


def check_is_of_positives(layout: Layout) -> None:
    """Ask about a lone column such as "prob_0", where no truth would show that it is reversed."""
    (column,) = layout.columns
    for start, end in class_spans(column, SCORE):
        if meaning(column[start:end]) is False:
            raise question(
                f"{layout.table.name}: {column!r} is named as the negative class's probability",
                "--lower-is-positive (if it is that)",
                "--no-lower-is-positive (if it is the positive class's)",
            )


class _ScoreRanges(NamedTuple):
    """The classes in a column, with each one's lowest score, highest score and number of rows."""

    classes: list[str]
    lows: list[float]
    highs: list[float]
    counts: list[int]


def with_predicted_class(layout: Layout, truth: Layout | None, options: ReadOptions) -> Layout:
    """If the scores are those of a predicted class, add that class's column to the layout."""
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
    """Follow --classes. Its second class is positive, unless --pos-label is the first."""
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
    """List the columns that may hold the predicted class, those that are named so first."""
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
    """Return a column's classes if each score could be that of its row's likeliest, or none."""
    table = layout.table
    is_named = _is_class_name(table, column)
    first_classes = table.first_cells(column)
    first_scores = table.first_numbers(layout.columns[0])
    if not first_classes or not first_scores:
        return []
    # Beside a column that is named as a class, per cent may lack its sign.
    scale = 100 if is_named and min(first_scores) > HIGHEST_PROBABILITY else 1
    first_scores = [score / scale for score in first_scores]
    # The first rows rule out nearly every file, and spare it a pass.
    if not _could_be_top(first_scores, len(first_classes) if is_named else 2):
        return []
    ranges = _score_ranges(layout, column, scale)
    if not ranges.classes or not _could_be_top(ranges.lows + ranges.highs, len(ranges.classes)):
        return []
    if _are_of_a_pipeline(ranges.classes):
        return ranges.classes
    if len(ranges.classes) > 2:
        are_predicted = _recur(ranges, is_named=is_named)
    else:
        are_predicted = _overlap(ranges) or (is_named and not table.is_binary(column))
    return ranges.classes if are_predicted else []


def _could_be_top(scores: list[float], class_count: int) -> bool:
    """Return whether each score could be the highest of so many probabilities that sum to 1."""
    return min(scores) >= 1 / max(2, class_count) and max(scores) <= HIGHEST_PROBABILITY


def _recur(ranges: _ScoreRanges, *, is_named: bool) -> bool:
    """Return whether the labels repeat as classes do. If not, they are the items of one set."""
    if is_named:
        return max(ranges.counts) > 1
    return min(ranges.lows) >= 0.5 and sum(ranges.counts) > 10 * len(ranges.classes)


def _overlap(ranges: _ScoreRanges) -> bool:
    """Return whether no threshold parts the two classes, as one would ordinary predictions."""
    are_constant = min(ranges.lows) == max(ranges.highs)
    return len(ranges.classes) == 2 and max(ranges.lows) <= min(ranges.highs) and not are_constant


def _score_ranges(layout: Layout, column: str, scale: int) -> _ScoreRanges:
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
    ranges = by_class.agg(pl.min("low"), pl.max("high"), pl.sum("rows")).sort("class")
    return _ScoreRanges._make(cells.to_list() for cells in ranges)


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
    """Convert the scores of a pipeline's two classes, and ask the user about any others."""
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
