"""Which columns hold labels: the truth, or hard predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fbeta._base.messages import listing
from fbeta._files.formats.cells import as_text
from fbeta._files.formats.table import MatrixTable, Table
from fbeta._files.layout.columns import (
    empty_columns,
    flagged_columns,
    has_fractions,
    is_binary,
    is_remark,
    lookup,
    without,
)
from fbeta._files.layout.ids import find_keys, id_like, is_id_name, is_row_number
from fbeta._files.layout.joined_ids import find_joined_keys
from fbeta._files.layout.layout import Layout, unclaimed
from fbeta._files.layout.rules import (
    NAME_RULES,
    Choice,
    ColumnSearch,
    by_flag,
    choose,
    firm,
    first_choice,
    guess,
    not_found,
)
from fbeta._files.names import (
    BOOKKEEPING,
    LABEL,
    PREDICTION,
    USUAL,
    Role,
    bare,
    normalise,
    suggests,
)
from fbeta._files.numerals import as_label_set
from fbeta._files.options import ReadOptions


def own_truth_layout(values: Layout, options: ReadOptions) -> Layout:
    """Where the truth is, in the table that has the scores or the predictions."""
    table = values.table
    free = without(unclaimed(table, options, ()), values.columns, values.keys)
    free = [c for c in free if bare(c) not in PREDICTION.names and c != values.entry_labels]
    search = _LabelSearch(table, LABEL, _discrete(table, free), options.label, values.is_matrix)
    truth = choose(_OWN_TRUTH, search)
    if not truth.columns:
        not_found(search, ", or give the truth as --truth FILE")
    return replace(Layout.of(table, Choice({}), truth), keys=values.keys)


def prediction_layout(table: Table, options: ReadOptions, partner: Table | None) -> Layout:
    """Where the hard predictions are. Without a `partner`, the table also has the truth."""
    if isinstance(table, MatrixTable):
        return Layout(table)
    free = unclaimed(table, options, () if partner else options.label)
    discrete = _discrete(table, free)
    search = _LabelSearch(table, PREDICTION, discrete, options.score, options.wants_matrix, partner)
    predictions = choose(_BY_NAME, search)

    rest = without(discrete, predictions.columns)
    if not partner:
        rest = [column for column in rest if bare(column) not in LABEL.names]
    keys = find_keys(table, options, rest, partner, may_be_long=len(predictions.columns) < 2)
    if predictions.columns:
        return Layout.of(table, keys, predictions)

    search = replace(search, free=without(rest, keys.columns))
    # Scores are no predictions, and ids alone list the positives only beside a file of truth.
    may_guess = len(discrete) == len(free) and bool(partner or search.free)
    predictions = choose(_BY_CONTENT if may_guess else [_suggested_name], search)
    if not (predictions.columns or may_guess):
        not_found(search, "; fbeta apply and fbeta decide make them from scores")
    return Layout.of(table, keys, predictions)


def second_layout(
    table: Table,
    role: Role,
    options: ReadOptions,
    first: Layout,
    labels: Sequence[str] | None,
) -> Layout:
    """Where the truth or the predictions are, in a second table. `labels` are the first's."""
    if _names_are_ids(table, first):
        table = table.without_header()
    if options.by_position:
        first = replace(first, keys=())
    given = options.label if role is LABEL else options.score
    layout = _joined_layout(table, role, given, first, labels)
    layout.announce(role, keys=not options.by_position)
    return layout


def _names_are_ids(table: Table, first: Layout) -> bool:
    """Whether what looked like a header is a row of ids and labels."""
    if any(bare(name) in USUAL for name in table.columns):
        return False
    pairs = zip(first.keys, table.columns, strict=False)
    return any(name in as_text(first.table, key) for key, name in pairs)


def _joined_layout(
    table: Table, role: Role, given: Sequence[str], first: Layout, labels: Sequence[str] | None
) -> Layout:
    if isinstance(table, MatrixTable):
        return Layout(table)
    flagged = flagged_columns(table, given, role.flag)
    free = _discrete(table, without(table.columns, flagged.values()))
    usual_names = LABEL.names | role.names
    free = without(free, empty_columns(table, (c for c in free if bare(c) not in usual_names)))
    keys = find_joined_keys(table, free, first)
    free = without(free, keys.columns)
    search = _LabelSearch(table, role, free, given, labels is not None, first.table, labels or ())
    values = choose(_BY_NAME, search)
    if values.columns:
        return Layout.of(table, keys, values)

    if len(keys.columns) == 2:
        free = [column for column in free if not is_remark(table, column)]
    if not free and any(has_fractions(table, column) for column in table.columns):
        not_found(search)
    return Layout.of(table, keys, choose(_BY_CONTENT, replace(search, free=free)))


def _discrete(table: Table, among: list[str]) -> list[str]:
    return [column for column in among if not has_fractions(table, column)]


@dataclass(frozen=True)
class _LabelSearch(ColumnSearch):
    # The table that this one is joined with, and the labels of that one's matrix.
    partner: Table | None = None
    labels: Sequence[str] = ()

    @cached_property
    def binary(self) -> list[str]:
        return [column for column in self.free if is_binary(self.table, column)]


def _named_for_labels(search: _LabelSearch) -> Choice | None:
    """Columns called as the other table's labels are, and any more of 0 and 1 beside them."""
    known = as_label_set(search.labels)
    matching = {column for column in search.free if normalise(column) in known}
    if len(matching) < 2:
        return None
    chosen = matching.union(without(search.binary, id_like(search.table, search.free)))
    return firm(column for column in search.free if column in chosen)


def _named_as_truth(search: _LabelSearch) -> Choice | None:
    """Where the truth has a file of its own, predictions may be called "label" too."""
    if search.partner is None:
        return None
    return first_choice(NAME_RULES, replace(search, role=LABEL))


def _suggested_name(search: _LabelSearch) -> Choice | None:
    """The only column with a word for the part in its name, if it holds what is needed."""
    if search.wants_matrix and len(search.binary) > 1:
        return None  # These are a column for each label, one of which may be "true_crime".
    candidates = search.free
    if search.binary and not search.wants_matrix:
        candidates = search.binary
    suggested = [c for c in candidates if suggests(c, search.role) and not is_id_name(c)]
    if len(suggested) != 1:
        return None
    return firm(suggested)


def _binary_beside_scores(search: _LabelSearch) -> Choice | None:
    """Columns of 0 and 1, if there are several for a matrix, or one for a vector."""
    binary = [column for column in search.binary if bare(column) not in BOOKKEEPING]
    if search.wants_matrix and len(binary) > 1:
        return firm(binary)  # Their names will have to be those of the scores' labels.
    if not search.wants_matrix and len(binary) == 1:
        return guess(search, binary[0], "but nothing names it as the truth")
    return None


def _only_column(search: _LabelSearch) -> Choice | None:
    """Nothing else is left. With not even one column, the ids list the positives."""
    if len(search.free) > 1:
        return None
    return Choice({column: column for column in search.free})


def _remaining_binary(search: _LabelSearch) -> Choice | None:
    """The last resort: the columns of 0 and 1."""
    table = search.table
    binary = search.binary
    needs_one = search.role is LABEL and not search.wants_matrix
    if not binary or (needs_one and len(binary) > 1):
        not_found(search)
    others = without(search.free, binary)
    rivals = [c for c in others if not (is_id_name(c) or is_row_number(table, c))]
    # A column that both files have, as a submission and its solution do, is named well enough.
    in_both = search.partner and lookup(search.partner, binary[0])
    if rivals and len(binary) == 1 and not in_both:
        return guess(search, binary[0], f"and not {listing(rivals)}, only because it has 0 and 1")
    return firm(binary)


_OWN_TRUTH = (by_flag, *NAME_RULES, _suggested_name, _binary_beside_scores)
# For predictions, and for truth in a file of its own. The keys are set aside between the two.
_BY_NAME = (by_flag, _named_for_labels, *NAME_RULES, _named_as_truth)
_BY_CONTENT = (_suggested_name, _only_column, _remaining_binary)
