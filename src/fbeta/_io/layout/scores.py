"""Which columns hold the scores: by a flag, a saved rule, their names, or what they hold."""

import re
from dataclasses import replace
from functools import cached_property

from fbeta._core.messages import listing
from fbeta._io import names
from fbeta._io.feedback import flag, question
from fbeta._io.formats.records import names_entries
from fbeta._io.formats.table import Table
from fbeta._io.label_names import distinctive
from fbeta._io.layout.columns import (
    Columns,
    Layout,
    as_labels,
    called,
    flagged,
    not_called,
    present,
    suggesting,
    unclaimed,
    where,
    without,
)
from fbeta._io.layout.keys import find_keys, id_like
from fbeta._io.layout.search import Search
from fbeta._io.names import BOOKKEEPING, LABEL, PREDICTION, SCORE
from fbeta._io.options import ReadOptions

_MANY_COLUMNS = 20
_MOST_FEATURES = 500  # Among more columns, none is singled out by what it holds.


class ScoreSearch:
    """The search for a table's scores. `partner` is the truth that will be joined to it."""

    def __init__(
        self, table: Table, options: ReadOptions, partner: Table | None, *, has_truth: bool
    ) -> None:
        self.table = table
        self.options = options
        self.partner = partner
        self.has_truth = has_truth
        self.free = unclaimed(table, options)
        if has_truth:
            self.free = without(self.free, flagged(table, LABEL, options.label).values())
        self.candidates = self.free
        if options.tuned_on and any(table.header):
            self.candidates = without(self.free, options.tuned_on.others)
        self.search = Search(table, SCORE, self.candidates, options.wants_matrix)

    def layout(self) -> Layout:
        """Where the scores are, by the first kind of evidence that settles it."""
        if given := flagged(self.table, SCORE, self.options.score) or self._as_tuned():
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
        """The columns that a saved rule was tuned on, if the table has them and no other label."""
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
        """Columns with a usual name for scores, or else a "prediction" that has fractions."""
        found = self.search.by_name(self._numeric)
        if not found:
            fractional = without(self.candidates, self._discrete)
            found = Search(self.table, PREDICTION, fractional).by_name()
        self._check_alike(list(found.values()), are_named=True)
        return found

    def _by_content(self, summary: str | None = None) -> Columns:
        """The scores by a word of their name, as the classes of one model, or as all that is left.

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
        self._check_alike(numeric, are_named=False)
        return as_labels(numeric)

    def _by_word(self, fractional: list[str]) -> list[str]:
        """The one column with a word for scores in its name, if no other has probabilities."""
        suggested = suggesting(SCORE, fractional)
        if len(suggested) != 1 or self.options.wants_matrix:
            return []
        others = without(fractional, suggested)
        return [] if any(map(self.table.has_probabilities, others)) else suggested

    def _by_sum(self, fractional: list[str]) -> list[str]:
        """Columns such as "Forest (yes)" and "Forest (no)", which share a word and sum to 1."""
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
        """The columns that are named as the truth or as hard predictions."""
        labels = []
        for role in (LABEL, PREDICTION):
            labels += called(role.names, self._discrete)
            labels += names.family_members(names.class_families(self._discrete, role))
        return labels

    @cached_property
    def _numeric(self) -> list[str]:
        """The columns of numbers. One that begins empty counts, so that its gaps are reported."""
        table = self.table
        rest = without(self.candidates, self._labels)
        numeric = [name for name in rest if table.has_numbers(name) or table.begins_empty(name)]
        return without(numeric, table.empty_columns(numeric))

    @cached_property
    def _unexplained(self) -> list[str]:
        """The columns that are neither labels nor keys."""
        rest = without(self.candidates, self._labels)
        # With fractions, a column called "key" or "index" has the scores of a label of that name.
        labels_like_ids = without(called(names.IDS - {"id"}, rest), self._discrete)
        ids = without(id_like(self.table, rest), labels_like_ids)
        return without(rest, ids, called(names.GROUPS | names.ITEMS, self._discrete))

    def _numeric_values(self, summary: str | None) -> list[str]:
        """The columns of numbers that play no other part."""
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
        """The layout of these scores, with the keys that the other columns give."""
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
    """The column in which a zero-shot classifier lists each row's labels in an order of its own."""
    if layout.has_nested_cells:
        for column in where(layout.table.is_nested, labels):
            if names_entries(layout.table, column, layout.columns[0]):
                return column
    return None


def check_is_of_positives(layout: Layout) -> None:
    """Ask about a lone column such as "prob_0", where no truth would show that it is reversed."""
    (column,) = layout.columns
    for start, end in names.class_spans(column, SCORE):
        if names.meaning(column[start:end]) is False:
            raise question(
                f"{layout.table.name}: {column!r} is named as the negative class's probability",
                "--lower-is-positive (if it is that)",
                "--no-lower-is-positive (if it is the positive class's)",
            )
