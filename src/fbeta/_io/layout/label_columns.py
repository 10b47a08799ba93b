"""Which columns hold labels: the truth, or hard predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fbeta._io import column_names as names
from fbeta._io.column_names import LABEL, PREDICTION, Role, is_id_name, normalise
from fbeta._io.feedback import question
from fbeta._io.formats.table import ArrayTable, Table, as_text
from fbeta._io.label_names import as_label_set, find_labels
from fbeta._io.layout import key_columns as keys
from fbeta._io.layout.columns import (
    Columns,
    Layout,
    Search,
    as_labels,
    flagged,
    not_called,
    present,
    suggesting,
    unclaimed,
    where,
    without,
)
from fbeta._io.layout.key_columns import check_matchable, find_joined_keys
from fbeta._io.options import ReadOptions


def own_truth_layout(values: Layout, options: ReadOptions) -> Layout:
    """Where the truth is, in the table that has the scores or the predictions."""
    table = values.table
    if options.label:
        return Layout(table, values.keys, flagged(table, LABEL, options.label))
    if _is_libsvm_output(table):
        raise question(f"{table.name} is LIBSVM's output, with predicted labels", "--truth FILE")
    free = without(unclaimed(table, options), values.columns, values.keys, [values.entry_labels])
    free = not_called(PREDICTION.names, table.discrete(free))
    search = _LabelSearch(table, LABEL, free, values.is_matrix, options.ignore_index)
    truth = search.by_usual_name() or search.by_word() or search.by_marks_for(values)
    if not truth:
        predictions = suggesting(PREDICTION, free)
        raise search.not_found(without(search.candidates, predictions), "--truth FILE")
    return Layout(table, values.keys, truth)


def _is_libsvm_output(table: Table) -> bool:
    """Whether the header is "labels 1 0", under which LIBSVM writes its predictions."""
    first, *classes = table.columns
    is_spaced = getattr(table, "separator", None) == " "
    return is_spaced and first == "labels" and all(map(names.NUMBER.fullmatch, classes))


def prediction_layout(table: Table, options: ReadOptions, partner: Table | None) -> Layout:
    """Where the hard predictions are. Without a `partner`, the table also has the truth."""
    unflagged = unclaimed(table, options)
    if partner is None:
        unflagged = without(unflagged, flagged(table, LABEL, options.label).values())
    free = table.discrete(unflagged)
    has_scores = free != unflagged
    search = _LabelSearch(table, PREDICTION, free, options.wants_matrix, partner=partner)
    found = flagged(table, PREDICTION, options.score) or search.by_usual_name()

    rest = without(free, found.values())
    if partner is None:
        rest = not_called(LABEL.names, rest)
    ids = keys.find_keys(table, options, rest, partner, may_be_long=len(found) < 2)
    search = replace(search, free=without(rest, ids))
    if found := found or search.by_word():
        return Layout(table, ids, found)
    if has_scores and not search.candidates:
        remedy = "fbeta apply and fbeta decide make them from scores, and --score names a column"
        raise ValueError(f"{table.name} has no predictions; {remedy}")
    # Beside scores or the truth, a column that has no name for it may be anything.
    if has_scores or partner is None:
        raise search.not_found(search.candidates)
    return Layout(table, ids, search.by_elimination())


def second_layout(
    table: Table, role: Role, options: ReadOptions, first: Layout, labels: Sequence[str] | None
) -> Layout:
    """Where the truth or the predictions are, in a second table. `labels` are the first's."""
    if isinstance(table, ArrayTable):
        return Layout(table)
    given = flagged(table, role, options.label if role is LABEL else options.score)
    unflagged = _left_by_flags(table, first.table, options)
    free = table.discrete(without(unflagged, given.values()))
    # An empty column that is named for the part stays, since every list of labels may be empty.
    empty = table.empty_columns(not_called(LABEL.names | role.names, free))
    free = without(free, empty)
    if options.by_position:
        first = replace(first, keys=())
    ids = find_joined_keys(table, free, first)

    free = without(free, ids)
    search = _LabelSearch(table, role, free, labels is not None, options.ignore_index, first.table)
    found = given or search.by_labels(labels or ()) or search.by_usual_name()
    if not found:
        if len(ids) == 2:
            search = search.without_remarks()
        if not search.free and any(map(table.has_fractions, unflagged)):
            raise search.not_found([])
        found = search.by_word() or search.by_elimination()

    layout = Layout(table, ids, found)
    layout.announce(role, unflagged, keys=not options.by_position)
    if not options.by_position:
        check_matchable(first, layout, options)
    return layout


def _left_by_flags(table: Table, first: Table, options: ReadOptions) -> list[str]:
    """A second table's columns, less those that a flag names and the first table lacks."""
    beside = (options.by, options.groups, options.sample_weight)
    lacking = [name for name in beside if not first.lookup(name)]
    return without(table.columns, present(table, lacking))


@dataclass(frozen=True)
class _LabelSearch(Search):
    void: Sequence[str] = ()
    partner: Table | None = None  # The table that this one is joined with.

    @property
    def binary(self) -> list[str]:
        return where(self.table.is_binary, self.free)

    @property
    def others(self) -> list[str]:
        """The free columns that are neither binary nor ids."""
        rest = without(self.free, self.binary, where(is_id_name, self.free))
        return keys.without_row_numbers(self.table, rest)

    @property
    def candidates(self) -> list[str]:
        """The columns to ask about: those that could be binary, or else any but ids."""
        two_valued = self.binary + where(self._has_two_labels, self.others)
        if self.wants_matrix or not two_valued:
            return self.binary + self.others
        # A column may begin with one label, but one that never has another tells nothing.
        varying = [column for column in two_valued if self.table[column].n_unique() > 1]
        return varying or two_valued

    def by_labels(self, labels: Sequence[str]) -> Columns:
        """Columns called as the other table's labels are, and any more of 0 and 1 beside them."""
        known = as_label_set(labels)
        matching = {column for column in self.free if normalise(column) in known}
        if len(matching) < 2:
            return {}
        unscored = without(self.binary, keys.id_like(self.table, self.free))
        chosen = matching.union(unscored)
        return as_labels(column for column in self.free if column in chosen)

    def by_usual_name(self) -> Columns:
        """Where the truth has a file of its own, predictions may be called "label" too."""
        found = self._by_names_of(self.role)
        if not found and self.partner:
            return self._by_names_of(LABEL._replace(noun=self.role.noun, flag=self.role.flag))
        return found

    def by_word(self) -> Columns:
        """The column with a word for the part in its name, such as "actual_failure"."""
        if not self.wants_matrix:
            among = self.binary or self.free
        elif len(self.binary) > 1:
            return {}  # These are a column for each label, one of which may be "true_crime".
        else:
            among = self.free
        suggested = suggesting(self.role, among)
        return self.only_one([column for column in suggested if not is_id_name(column)])

    def by_marks_for(self, values: Layout) -> Columns:
        """Beside a matrix, the columns of 0 and 1. If it names labels, one must be among them."""
        marks = not_called(names.BOOKKEEPING, self.binary)
        if not values.is_matrix or len(marks) < 2:
            return {}
        if values.is_wide and (find_labels(marks, list(values.by_label)) < 0).all():
            return {}
        return as_labels(marks)

    def by_elimination(self) -> Columns:
        """In a file of labels, the only columns that can be them. With none, ids are positives."""
        binary = self.binary
        if len(self.free) <= 1:
            return as_labels(self.free)
        if len(binary) > 1 and (self.wants_matrix or self.role is not LABEL):
            return as_labels(binary)
        if len(binary) == 1:
            is_in_both = self.partner and self.partner.lookup(binary[0])
            if is_in_both or all(map(self._is_free_text, self.others)):
                return as_labels(binary)
        raise self.not_found(self.candidates)

    def without_remarks(self) -> "_LabelSearch":
        """The search among those columns that could say whether a pair is a positive."""
        return replace(self, free=where(self._could_mark_pairs, self.free))

    def _by_names_of(self, role: Role) -> Columns:
        search = Search(self.table, role, self.free, self.wants_matrix)
        found = search.by_name(where(self._has_two_labels, self.free))
        if len(found) > 1:
            # A family's member with a bad cell must be reported, and not left out.
            return replace(search, free=[]).by_name(self.free)
        return found

    def _has_two_labels(self, column: str) -> bool:
        cells = self.table.first_cells(column)
        labels = set(map(normalise, cells)) - set(map(normalise, self.void))
        return len(labels) <= 2 or None not in map(names.meaning, labels)

    def _is_free_text(self, column: str) -> bool:
        return not self.table.has_numbers(column) and self.table.is_distinct(column)

    def _could_mark_pairs(self, column: str) -> bool:
        if self.table.is_nested(column):
            return False
        if self.table.has_numbers(column) or self.table.is_binary(column):
            return True
        # The whole column decides, since a file sorted by label begins with only one of the two.
        texts = as_text(self.table, column)
        return texts.n_unique() == 2 and not (texts == "").any()
