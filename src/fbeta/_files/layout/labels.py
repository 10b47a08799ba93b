"""Which columns hold labels: the truth, or hard predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fbeta._files import names
from fbeta._files.feedback import question
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.label_names import as_label_set, find_labels
from fbeta._files.layout import keys
from fbeta._files.layout.columns import Columns, Layout, Search, as_labels, unclaimed, without
from fbeta._files.names import LABEL, PREDICTION, Role, bare, is_id_name, normalise
from fbeta._files.options import ReadOptions


def own_truth_layout(values: Layout, options: ReadOptions) -> Layout:
    """Where the truth is, in the table that has the scores or the predictions."""
    table = values.table
    free = without(unclaimed(table, options), values.columns, values.keys, [values.entry_labels])
    free = [column for column in table.discrete(free) if bare(column) not in PREDICTION.names]
    search = _LabelSearch(table, LABEL, free, values.is_matrix, options.ignore_index)
    is_spaced = getattr(table, "separator", None) == " " and table.columns[0] == "labels"
    if is_spaced and not options.label and all(map(names.NUMBER.fullmatch, table.columns[1:])):
        raise question(f"{table.name} is LIBSVM's output, with predicted labels", "--truth FILE")
    truth = search.by_flag(options.label) or search.by_usual_name() or search.by_word()
    binary = [column for column in search.binary if bare(column) not in names.BOOKKEEPING]
    are_labels = not values.is_wide or (find_labels(binary, list(values.by_label)) >= 0).any()
    if not (truth or (values.is_matrix and len(binary) > 1 and are_labels)):
        candidates = [c for c in search.candidates if not names.suggests(c, PREDICTION)]
        raise search.not_found(candidates, "--truth FILE")
    return Layout(table, values.keys, truth or as_labels(binary))


def prediction_layout(table: Table, options: ReadOptions, partner: Table | None) -> Layout:
    """Where the hard predictions are. Without a `partner`, the table also has the truth."""
    truth = Search(table, LABEL, []).by_flag(() if partner else options.label)
    unflagged = without(unclaimed(table, options), truth.values())
    free = table.discrete(unflagged)
    search = _LabelSearch(table, PREDICTION, free, options.wants_matrix, partner=partner)
    found = search.by_flag(options.score) or search.by_usual_name()
    rest = [c for c in without(free, found.values()) if partner or bare(c) not in LABEL.names]
    ids = keys.find_keys(table, options, rest, partner, may_be_long=len(found) < 2)
    search = replace(search, free=without(rest, ids))
    found = found or search.by_word()
    if not (found or search.candidates or free == unflagged):
        remedy = "fbeta apply and fbeta decide make them from scores, and --score names a column"
        raise ValueError(f"{table.name} has no predictions; {remedy}")
    # Beside scores or the truth, a column that has no name for it may be anything.
    if not found and (partner is None or free != unflagged):
        raise search.not_found(search.candidates)
    return Layout(table, ids, found or search.by_elimination())


def second_layout(
    table: Table, role: Role, options: ReadOptions, first: Layout, labels: Sequence[str] | None
) -> Layout:
    """Where the truth or the predictions are, in a second table. `labels` are the first's."""
    if isinstance(table, ArrayTable):
        return Layout(table)
    found = Search(table, role, []).by_flag(options.label if role is LABEL else options.score)
    beside = (options.by, options.groups, options.sample_weight)
    flagged = [table.lookup(name) for name in beside if not first.table.lookup(name)]
    free = table.discrete(without(table.columns, found.values(), flagged))
    unnamed = (column for column in free if bare(column) not in LABEL.names | role.names)
    free = without(free, table.empty_columns(unnamed))
    ours = replace(first, keys=()) if options.by_position else first
    ids = keys.find_joined_keys(table, free, ours)
    void = options.ignore_index
    search = _LabelSearch(table, role, without(free, ids), labels is not None, void, first.table)
    found = found or search.by_labels(labels or ()) or search.by_usual_name()
    if len(ids) == 2 and not found:
        search = replace(search, free=[c for c in search.free if not _is_remark(table, c)])
    unflagged = without(table.columns, flagged)
    if not (found or search.free) and any(map(table.has_fractions, unflagged)):
        raise search.not_found([])
    layout = Layout(table, ids, found or search.by_word() or search.by_elimination())
    layout.announce(role, unflagged, keys=not options.by_position)
    if not options.by_position:
        keys.check_matchable(first, layout, options)
    return layout


def _is_remark(table: Table, column: str) -> bool:
    """Whether a column is text that cannot be binary labels."""
    if table.has_numbers(column) or table.is_binary(column) or not table.is_single(column):
        return table.is_nested(column)
    # The whole column decides, since a file sorted by label begins with only one of the two.
    texts = as_text(table, column)
    return texts.n_unique() != 2 or (texts == "").any()


@dataclass(frozen=True)
class _LabelSearch(Search):
    void: Sequence[str] = ()
    partner: Table | None = None  # The table that this one is joined with.

    @property
    def binary(self) -> list[str]:
        return list(filter(self.table.is_binary, self.free))

    @property
    def others(self) -> list[str]:
        """The free columns that are neither binary nor ids."""
        rest = without(self.free, self.binary)
        return [c for c in rest if not (is_id_name(c) or keys.is_row_number(self.table, c))]

    @property
    def candidates(self) -> list[str]:
        """The columns to ask about: those that could be binary, or else any but ids."""
        binary = [*self.binary, *filter(self._has_two_labels, self.others)]
        if self.wants_matrix or not binary:
            return [*self.binary, *self.others]
        # A column may begin with one label, but one that never has another tells nothing.
        return [column for column in binary if self.table[column].n_unique() > 1] or binary

    def by_labels(self, labels: Sequence[str]) -> Columns:
        """Columns called as the other table's labels are, and any more of 0 and 1 beside them."""
        known = as_label_set(labels)
        matching = {column for column in self.free if normalise(column) in known}
        chosen = matching.union(without(self.binary, keys.id_like(self.table, self.free)))
        return as_labels(column for column in self.free if column in chosen and len(matching) > 1)

    def by_usual_name(self) -> Columns:
        """Where the truth has a file of its own, predictions may be called "label" too."""
        as_truth = LABEL._replace(noun=self.role.noun, flag=self.role.flag)
        for search in (self, replace(self, role=as_truth))[: 2 if self.partner else 1]:
            if found := search.by_name(filter(self._has_two_labels, self.free)):
                # A family's member with a bad cell must be reported, and not left out.
                return replace(search, free=[]).by_name(self.free) if len(found) > 1 else found
        return {}

    def by_word(self) -> Columns:
        """The column with a word for the part in its name, such as "actual_failure"."""
        binary = self.binary
        if self.wants_matrix and len(binary) > 1:
            return {}  # These are a column for each label, one of which may be "true_crime".
        among = binary if binary and not self.wants_matrix else self.free
        suggested = [column for column in among if names.suggests(column, self.role)]
        return self.only_one([column for column in suggested if not is_id_name(column)])

    def by_elimination(self) -> Columns:
        """In a file of labels, the only columns that can be them. With none, ids are positives."""
        table, binary = self.table, self.binary
        if len(self.free) <= 1:
            return as_labels(self.free)
        if len(binary) > 1 and (self.wants_matrix or self.role is not LABEL):
            return as_labels(binary)
        # Free text is no rival. A column that both files have is named well enough.
        rivals = [c for c in self.others if table.has_numbers(c) or not table.is_distinct(c)]
        if len(binary) == 1 and (not rivals or (self.partner and self.partner.lookup(binary[0]))):
            return as_labels(binary)
        raise self.not_found(self.candidates)

    def _has_two_labels(self, column: str) -> bool:
        labels = {*map(normalise, self.table.first_cells(column))} - {*map(normalise, self.void)}
        return len(labels) <= 2 or None not in map(names.meaning, labels)
