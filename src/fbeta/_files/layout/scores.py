"""Which columns hold the scores."""

from dataclasses import dataclass, replace
from functools import cached_property

from fbeta._base.messages import listing
from fbeta._files.formats.table import MatrixTable, Table
from fbeta._files.formats.vectors import names_entries
from fbeta._files.layout.columns import (
    begins_empty,
    empty_columns,
    has_fractions,
    has_numbers,
    has_probabilities,
    is_binary,
    is_nested,
    prefixed,
    without,
)
from fbeta._files.layout.ids import find_keys, id_like
from fbeta._files.layout.layout import Layout, unclaimed
from fbeta._files.layout.rules import (
    NAME_RULES,
    Choice,
    ColumnSearch,
    by_flag,
    by_usual_name,
    choose,
    firm,
    first_of,
    not_found,
    weak,
)
from fbeta._files.names import (
    BOOKKEEPING,
    GROUP,
    ITEM,
    LABEL,
    OTHER_ID,
    PREDICTION,
    SCORE,
    bare,
    suggests,
)
from fbeta._files.options import ReadOptions

_LABEL_NAMES = LABEL.names | PREDICTION.names
_PAIR_NAMES = GROUP.names | ITEM.names


def score_layout(
    table: Table, options: ReadOptions, partner: Table | None, *, has_truth: bool
) -> Layout:
    """Where the scores are. `partner` is the table of truth that will be joined to this one."""
    if isinstance(table, MatrixTable):
        if options.score or options.id:
            raise ValueError(f"{table.name} has no columns for --score or --id to name")
        return Layout(table)
    free = unclaimed(table, options, options.label if has_truth else ())
    search = _ScoreSearch(table, SCORE, free, options.score, options.wants_matrix, has_truth)

    by_name = choose(_BY_NAME, search)
    if by_name.columns:
        layout = _with_keys(search, by_name, options, partner)
        if options.score or not options.wants_matrix or layout.is_matrix or layout.is_long:
            return layout
        # A matrix is wanted, so one column called "score" may only sum up the others.
        search = replace(search, lone_score=layout.column)

    by_content = choose(_BY_CONTENT, search)
    if by_content.columns:
        return _with_keys(search, by_content, options, partner)
    if by_name.columns:
        return layout
    return not_found(search)


@dataclass(frozen=True)
class _ScoreSearch(ColumnSearch):
    has_truth: bool = False
    lone_score: str | None = None

    @cached_property
    def fractional(self) -> list[str]:
        """The columns that can be neither labels nor ids."""
        return [column for column in self.free if has_fractions(self.table, column)]

    @cached_property
    def discrete(self) -> list[str]:
        return without(self.free, self.fractional)

    @cached_property
    def label_columns(self) -> set[str]:
        """The columns that their names show to be truth or predictions."""
        found = {column for column in self.discrete if bare(column) in _LABEL_NAMES}
        for role in (LABEL, PREDICTION):
            found.update(prefixed(role, self.discrete).values())
        return found

    @cached_property
    def family(self) -> dict[str, str]:
        numeric = _with_numbers(self.table, self.free)
        return prefixed(SCORE, without(numeric, self.label_columns))

    @cached_property
    def unexplained(self) -> list[str]:
        """The columns that play no other part."""
        pairs = [column for column in self.discrete if bare(column) in _PAIR_NAMES]
        # With fractions, a column called "key" or "index" is a label's.
        labels = [column for column in self.fractional if bare(column) in OTHER_ID.names]
        ids = without(id_like(self.table, self.free), labels)
        return without(self.free, self.label_columns, ids, pairs)

    @cached_property
    def numeric(self) -> list[str]:
        """The unexplained columns of numbers that could be scores."""
        found = _with_numbers(self.table, self.unexplained)
        found = [column for column in found if bare(column) not in BOOKKEEPING]
        truth_is_named = any(bare(column) in _LABEL_NAMES for column in self.discrete)
        if self.has_truth and not (truth_is_named or self.wants_matrix):
            return [column for column in found if not is_binary(self.table, column)]
        # A lone "p" is as likely to be a label's name.
        if self.lone_score and len(self.lone_score) > 1 and len(found) > 2:
            return without(found, [self.lone_score])
        return found

    @cached_property
    def nested(self) -> list[str]:
        """The unexplained columns of lists or maps."""
        return [column for column in self.unexplained if is_nested(self.table, column)]


def _fractional_prediction(search: _ScoreSearch) -> Choice | None:
    """A "y_pred" of fractions is a score."""
    return by_usual_name(ColumnSearch(search.table, PREDICTION, search.fractional))


def _suggested_number(search: _ScoreSearch) -> Choice | None:
    """One column such as "churn_probability", where no other has probabilities."""
    if search.wants_matrix:
        return None
    suggested = [c for c in without(search.numeric, search.discrete) if suggests(c, SCORE)]
    others = without(search.numeric, suggested)
    if len(suggested) != 1 or any(has_probabilities(search.table, c) for c in others):
        return None
    return firm(suggested)


def _suggested_list(search: _ScoreSearch) -> Choice | None:
    """Lists that are called scores come before stray whole numbers, such as an age."""
    suggested = [column for column in search.nested if suggests(column, SCORE)]
    if not suggested or without(search.numeric, search.discrete):
        return None
    return first_of(search, suggested[0], suggested[1:])


def _remaining_numbers(search: _ScoreSearch) -> Choice | None:
    """All that are left. Among probabilities, larger whole numbers are more likely an age."""
    table = search.table
    if not search.wants_matrix:
        return firm(search.numeric)
    fractional = without(search.numeric, search.discrete)
    whole = without(search.numeric, fractional)
    counts = [c for c in whole if has_numbers(table, c) and not is_binary(table, c)]
    if counts and fractional and all(has_probabilities(table, c) for c in fractional):
        warning = (
            f"{table.name}: {listing(counts)} is taken for the scores of a label, though it has "
            "whole numbers and the others have probabilities; choose the columns with --score"
        )
        return weak(search.numeric, warning)
    return firm(search.numeric)


def _remaining_list(search: _ScoreSearch) -> Choice | None:
    """The first column of lists or maps, whatever it is called."""
    if not search.nested:
        return None
    return first_of(search, search.nested[0], search.nested[1:])


_BY_NAME = (by_flag, *NAME_RULES, _fractional_prediction)
_BY_CONTENT = (_suggested_number, _suggested_list, _remaining_numbers, _remaining_list)


def _with_numbers(table: Table, among: list[str]) -> list[str]:
    """The columns of numbers. One that begins empty counts, so that its gaps are reported."""
    found = [c for c in among if has_numbers(table, c) or begins_empty(table, c)]
    return without(found, empty_columns(table, found))


def _with_keys(
    search: _ScoreSearch, scores: Choice, options: ReadOptions, partner: Table | None
) -> Layout:
    table = search.table
    rest = without(search.free, scores.columns)
    truth = [column for column in search.discrete if bare(column) in LABEL.names]
    # In "id, label, score, target" there are two, and the label is a long table's item.
    if search.has_truth and len(truth) == 1:
        rest = without(rest, truth)
    is_one_column = len(scores.columns) == 1
    is_list = is_one_column and is_nested(table, scores.columns[0])
    keys = find_keys(table, options, rest, partner, may_be_long=is_one_column and not is_list)
    layout = Layout.of(table, keys, scores)
    if is_list:
        return replace(layout, entry_labels=_entry_labels(search, scores.columns[0]))
    return layout


def _entry_labels(search: ColumnSearch, scores: str) -> str | None:
    """The labels of a list's entries, as zero-shot classifiers give them: in each row's order."""
    table = search.table
    candidates = (c for c in search.free if bare(c) in LABEL.names and is_nested(table, c))
    return next((c for c in candidates if names_entries(table, c, scores)), None)
