"""Which columns hold labels: the truth, or hard predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fbeta._files.feedback import question
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import ArrayTable, Table
from fbeta._files.label_names import as_label_set
from fbeta._files.layout.columns import (
    Columns,
    Layout,
    as_labels,
    by_name,
    discrete,
    empty_columns,
    flagged_columns,
    has_numbers,
    is_binary,
    is_distinct,
    not_found,
    only_one,
    unclaimed,
    without,
)
from fbeta._files.layout.keys import (
    check_matchable,
    find_joined_keys,
    find_keys,
    id_like,
    is_row_number,
)
from fbeta._files.names import (
    BOOKKEEPING,
    LABEL,
    NUMBER,
    PREDICTION,
    Role,
    bare,
    is_id_name,
    meaning,
    normalise,
    suggests,
)
from fbeta._files.options import ReadOptions


def own_truth_layout(values: Layout, options: ReadOptions) -> Layout:
    """Where the truth is, in the table that has the scores or the predictions."""
    table = values.table
    taken = [*values.columns, *values.keys, values.entry_labels or ""]
    free = without(unclaimed(table, options, ()), taken, [table.lookup(options.groups or "") or ""])
    free = [column for column in discrete(table, free) if bare(column) not in PREDICTION.names]
    search = _Search(table, LABEL, options, free, values.is_matrix)
    truth = flagged_columns(table, options.label, "--label")
    is_spaced = getattr(table, "separator", None) == " " and table.columns[0] == "labels"
    if not truth and is_spaced and all(map(NUMBER.fullmatch, table.columns[1:])):
        raise question(
            f"{table.name} is LIBSVM's output, whose labels are predicted", "--truth FILE"
        )
    truth = truth or search.by_name() or search.by_word()
    binary = [column for column in search.binary if bare(column) not in BOOKKEEPING]
    if not truth and values.is_matrix and len(binary) > 1:
        truth = as_labels(binary)  # Their names will have to be those of the scores' labels.
    if not truth:
        raise not_found(table, LABEL, search.candidates, "--truth FILE")
    return Layout(table, values.keys, truth)


def prediction_layout(table: Table, options: ReadOptions, partner: Table | None) -> Layout:
    """Where the hard predictions are. Without a `partner`, the table also has the truth."""
    unflagged = unclaimed(table, options, () if partner else options.label)
    free = discrete(table, unflagged)
    search = _Search(table, PREDICTION, options, free, options.wants_matrix, partner)
    found = flagged_columns(table, options.score, "--score") or search.by_name()
    rest = without(free, found.values())
    if not partner:
        rest = [column for column in rest if bare(column) not in LABEL.names]
    keys = find_keys(table, options, rest, partner, may_be_long=len(found) < 2)
    search = replace(search, free=without(rest, keys, [table.lookup(options.groups or "") or ""]))
    found = found or search.by_word()
    if found:
        return Layout(table, keys, found)
    # Beside scores or the truth, a column that has no name for it may be anything.
    if partner is None or free != unflagged:
        if not search.candidates and free != unflagged:
            remedy = "fbeta apply and fbeta decide make them from scores"
            raise ValueError(f"{table.name} has no predictions; {remedy}")
        raise not_found(table, PREDICTION, search.candidates)
    return Layout(table, keys, search.by_elimination())


def second_layout(
    table: Table,
    role: Role,
    options: ReadOptions,
    first: Layout,
    labels: Sequence[str] | None,
    *,
    wants_matrix: bool,
) -> Layout:
    """Where the truth or the predictions are, in a second table. `labels` are the first's."""
    if isinstance(table, ArrayTable):
        return Layout(table)
    found = flagged_columns(table, options.label if role is LABEL else options.score, role.flag)
    free = discrete(table, without(table.columns, found.values()))
    unnamed = (column for column in free if bare(column) not in LABEL.names | role.names)
    free = without(free, empty_columns(table, unnamed))
    keys = find_joined_keys(table, free, replace(first, keys=()) if options.by_position else first)
    search = _Search(table, role, options, without(free, keys), wants_matrix, first.table)
    found = found or search.by_labels(labels or ()) or search.by_name()
    if len(keys) == 2:
        search = replace(search, free=[c for c in search.free if not _is_remark(table, c)])
    if not (found or search.free) and any(map(table.has_fractions, table.columns)):
        raise not_found(table, role, [])
    layout = Layout(table, keys, found or search.by_word() or search.by_elimination())
    layout.announce(role, keys=not options.by_position)
    layout.account_for(table.columns)
    if not options.by_position:
        check_matchable(first, layout, options)
    return layout


def _is_remark(table: Table, column: str) -> bool:
    """Whether a column is text that cannot be binary labels."""
    if has_numbers(table, column) or is_binary(table, column):
        return False
    if table.head[column].dtype.is_nested():
        return True
    # The whole column decides, since a file sorted by label begins with only one of the two.
    texts = as_text(table, column).fill_null("")
    return texts.n_unique() != 2 or (texts == "").any()


@dataclass(frozen=True)
class _Search:
    """A search among the `free` columns of a table, which may be joined with a `partner`."""

    table: Table
    role: Role
    options: ReadOptions
    free: list[str]
    wants_matrix: bool
    partner: Table | None = None

    @property
    def binary(self) -> list[str]:
        return [column for column in self.free if is_binary(self.table, column)]

    @property
    def candidates(self) -> list[str]:
        """The columns to ask about: those that could be binary, or else any but ids."""
        table = self.table
        found = [c for c in self.free if not (is_id_name(c) or is_row_number(table, c))]
        found.sort(key=lambda column: not is_binary(table, column))
        two = [column for column in found if self._has_two_labels(column)]
        return found if self.wants_matrix or not two else two

    def by_labels(self, labels: Sequence[str]) -> Columns:
        """Columns called as the other table's labels are, and any more of 0 and 1 beside them."""
        known = as_label_set(labels)
        matching = {column for column in self.free if normalise(column) in known}
        if len(matching) < 2:
            return {}
        chosen = matching.union(without(self.binary, id_like(self.table, self.free)))
        return as_labels(column for column in self.free if column in chosen)

    def by_name(self) -> Columns:
        """Where the truth has a file of its own, predictions may be called "label" too."""
        members = list(filter(self._has_two_labels, self.free))
        for role in (self.role, LABEL) if self.partner else (self.role,):
            as_asked = role._replace(noun=self.role.noun, flag=self.role.flag)
            found = by_name(
                self.table, as_asked, self.free, members, wants_matrix=self.wants_matrix
            )
            if len(found) > 1:
                # A member with a bad cell must be reported, and not left out.
                found = by_name(self.table, as_asked, [], self.free, wants_matrix=True)
            if found:
                return found
        return {}

    def by_word(self) -> Columns:
        """The column with a word for the part in its name, such as "actual_failure"."""
        binary = self.binary
        if self.wants_matrix and len(binary) > 1:
            return {}  # These are a column for each label, one of which may be "true_crime".
        among = binary if binary and not self.wants_matrix else self.free
        suggested = [c for c in among if suggests(c, self.role) and not is_id_name(c)]
        return only_one(self.table, self.role, suggested)

    def by_elimination(self) -> Columns:
        """In a file that is there for its labels, the only columns that can be them.

        With none at all, the ids list the positives.
        """
        table = self.table
        if len(self.free) <= 1:
            return as_labels(self.free)
        binary = self.binary
        if len(binary) > 1 and (self.wants_matrix or self.role is not LABEL):
            return as_labels(binary)
        # Free text is no rival. A column that both files have is named well enough.
        others = [c for c in without(self.free, binary) if not is_id_name(c)]
        others = [c for c in others if not is_row_number(table, c)]
        rivals = [c for c in others if has_numbers(table, c) or not is_distinct(table, c)]
        if len(binary) == 1 and (not rivals or (self.partner and self.partner.lookup(binary[0]))):
            return as_labels(binary)
        raise not_found(table, self.role, self.candidates)

    def _has_two_labels(self, column: str) -> bool:
        void = set(map(normalise, self.options.ignore_index))
        labels = set(map(normalise, self.table.first_cells(column))) - void
        return len(labels) <= 2 or all(meaning(label) is not None for label in labels)
