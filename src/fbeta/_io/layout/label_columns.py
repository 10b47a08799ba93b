"""Which columns hold labels: the truth, or hard predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fbeta._io.column_names import BOOKKEEPING, LABEL, PREDICTION, Role, is_id_name
from fbeta._io.feedback import question
from fbeta._io.formats.table import ArrayTable, Table, as_text
from fbeta._io.label_names import NUMBER, as_label_set, find_labels, meaning, normalise
from fbeta._io.layout.columns import (
    Columns,
    ColumnSearch,
    Layout,
    as_labels,
    flagged_columns,
    not_called,
    present,
    suggesting,
    unclaimed,
    where,
    without,
)
from fbeta._io.layout.key_columns import (
    check_matchable,
    find_joined_keys,
    find_keys,
    id_like,
    without_row_numbers,
)
from fbeta._io.options import ReadOptions


def own_truth_layout(values: Layout, options: ReadOptions) -> Layout:
    table = values.table
    if options.label:
        given = flagged_columns(table, LABEL, options.label)
        return Layout(table, values.keys, given, void_labels=options.ignore_index)
    if _is_libsvm_output(table):
        raise question(f"{table.name} is LIBSVM's output, with predicted labels", "--truth FILE")
    free = without(unclaimed(table, options), values.columns, values.keys, [values.entry_labels])
    free = not_called(PREDICTION.names, table.discrete(free))
    search = _LabelSearch(table, LABEL, free, values.is_matrix, options.ignore_index)
    truth = search.by_usual_name() or search.by_word() or search.by_marks_for(values)
    if not truth:
        predictions = suggesting(PREDICTION, free)
        raise search.not_found(without(search.candidates, predictions), "--truth FILE")
    return Layout(table, values.keys, truth, void_labels=options.ignore_index)


def _is_libsvm_output(table: Table) -> bool:
    """Recognise the header "labels 1 0", under which LIBSVM writes its predictions."""
    first, *classes = table.columns
    is_spaced = table.separator == " "
    return is_spaced and first == "labels" and all(map(NUMBER.fullmatch, classes))


def prediction_layout(table: Table, options: ReadOptions, partner: Table | None) -> Layout:
    """Find the hard predictions. Without a `partner`, the table also has the truth."""
    unflagged = unclaimed(table, options)
    if partner is None:
        unflagged = without(unflagged, flagged_columns(table, LABEL, options.label).values())
    free = table.discrete(unflagged)
    has_scores = free != unflagged
    search = _LabelSearch(table, PREDICTION, free, options.wants_matrix, partner=partner)
    found = flagged_columns(table, PREDICTION, options.score) or search.by_usual_name()

    rest = without(free, found.values())
    if partner is None:
        rest = not_called(LABEL.names, rest)
    ids = find_keys(table, options, rest, partner, may_be_long=len(found) < 2)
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
    """Find the truth or the predictions in a second table. `labels` are the first table's."""
    void_labels = options.ignore_index if role is LABEL else ()
    if isinstance(table, ArrayTable):
        return Layout(table, void_labels=void_labels)
    given = flagged_columns(table, role, options.label if role is LABEL else options.score)
    sides_here = [name for name in options.side_columns.values() if not first.table.lookup(name)]
    unflagged = without(table.columns, present(table, sides_here))
    free = table.discrete(without(unflagged, given.values()))
    # An empty column that is named for the role stays, since every list of labels may be empty.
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

    layout = Layout(table, ids, found, void_labels=void_labels)
    layout.announce(role, unflagged, keys=not options.by_position)
    if not options.by_position:
        check_matchable(first, layout, options)
    return layout


@dataclass(frozen=True)
class _LabelSearch(ColumnSearch):
    void: Sequence[str] = ()
    partner: Table | None = None  # The table that this one is joined with.

    @property
    def binary(self) -> list[str]:
        return where(self.table.is_binary, self.free)

    @property
    def others(self) -> list[str]:
        rest = without(self.free, self.binary, where(is_id_name, self.free))
        return without_row_numbers(self.table, rest)

    @property
    def candidates(self) -> list[str]:
        """Return the columns to ask about: those that could be binary, or else all but ids."""
        two_valued = self.binary + where(self._has_two_labels, self.others)
        if self.wants_matrix or not two_valued:
            return self.binary + self.others
        # A column may begin with one label, but one that never has another tells nothing.
        varying = [column for column in two_valued if self.table[column].n_unique() > 1]
        return varying or two_valued

    def by_labels(self, labels: Sequence[str]) -> Columns:
        """Find columns named for the other table's labels, and any further binary ones."""
        known = as_label_set(labels)
        matching = {column for column in self.free if normalise(column) in known}
        if len(matching) < 2:
            return {}
        unscored = without(self.binary, id_like(self.table, self.free))
        chosen = matching.union(unscored)
        return as_labels(column for column in self.free if column in chosen)

    def by_usual_name(self) -> Columns:
        """Find a usual name. If the truth is in another file, predictions may be "label" too."""
        found = self._by_names_of(self.role)
        if not found and self.partner:
            return self._by_names_of(LABEL)
        return found

    def by_word(self) -> Columns:
        """Find the column with one of the role's words in its name, such as "actual_failure"."""
        if not self.wants_matrix:
            among = self.binary or self.free
        elif len(self.binary) > 1:
            return {}  # These are a column for each label, one of which may be "true_crime".
        else:
            among = self.free
        suggested = suggesting(self.role, among)
        return self.only_one([column for column in suggested if not is_id_name(column)])

    def by_marks_for(self, values: Layout) -> Columns:
        """Find the binary columns beside a matrix. If it names labels, one must be among them."""
        marks = not_called(BOOKKEEPING, self.binary)
        if not values.is_matrix or len(marks) < 2:
            return {}
        if values.is_wide and (find_labels(marks, list(values.by_label)) < 0).all():
            return {}
        return as_labels(marks)

    def by_elimination(self) -> Columns:
        """Take the only columns that can be labels. With none, the file lists the positives."""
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
        """Narrow the search to the columns that could say whether a pair is a positive."""
        return replace(self, free=where(self._could_mark_pairs, self.free))

    def _by_names_of(self, role: Role) -> Columns:
        found = self.by_name(where(self._has_two_labels, self.free), role)
        if len(found) > 1:
            # A family's member with a bad cell must be reported, and not left out.
            return replace(self, free=[]).by_name(self.free, role)
        return found

    def _has_two_labels(self, column: str) -> bool:
        cells = self.table.first_cells(column)
        labels = set(map(normalise, cells)) - set(map(normalise, self.void))
        return len(labels) <= 2 or None not in map(meaning, labels)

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
