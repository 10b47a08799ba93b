"""The part that each column of a table plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from fbeta._base.messages import listing, warn
from fbeta._files.cells import as_text
from fbeta._files.columns import (
    begins_empty,
    chosen,
    empty_columns,
    has_fractions,
    has_numbers,
    has_probabilities,
    is_binary,
    is_distinct,
    is_nested,
    is_remark,
    lookup,
    named,
    prefixed,
    usual,
    warn_of_guess,
    without,
)
from fbeta._files.feedback import note
from fbeta._files.ids import find_keys, id_like, is_id_name, is_row_number
from fbeta._files.names import (
    BOOKKEEPING,
    GROUP,
    ITEM,
    LABEL,
    OTHER_ID,
    PREDICTION,
    SCORE,
    Role,
    bare,
    fold,
    suggests,
)
from fbeta._files.options import Request
from fbeta._files.table import MatrixTable, Table
from fbeta._files.vectors import names_entries

_MARK_NAMES = LABEL.names | PREDICTION.names
_PAIR_NAMES = GROUP.names | ITEM.names


@dataclass(frozen=True)
class Layout:
    """Values in one `column`, or in a `family` with a column for each label.

    With neither, the table is a matrix already, or its `keys` alone list the positives.
    Beside a column of lists, `entry_labels` may be another that says what each entry is for.
    """

    table: Table
    keys: tuple[str, ...] = ()
    column: str | None = None
    family: Mapping[str, str] = field(default_factory=dict)
    entry_labels: str | None = None

    @property
    def columns(self) -> list[str]:
        """The columns of values."""
        return [self.column] if self.column else list(self.family.values())

    @property
    def is_matrix(self) -> bool:
        """Whether a row has many values."""
        nested = self.column is not None and is_nested(self.table, self.column)
        return nested or bool(self.family) or isinstance(self.table, MatrixTable)

    def announce(self, role: Role, *, keys: bool = True) -> "Layout":
        """Tell the user what was chosen."""
        many = f"{len(self.family)} columns " if self.family else ""
        parts = [f"{role.noun}s from {many}{listing(self.columns)}"] if self.columns else []
        if role is not SCORE and self.keys and not self.columns:
            parts.append("each row is a positive")
        if keys and self.keys:
            parts.append(f"{'pairs' if len(self.keys) > 1 else 'ids'} from {listing(self.keys)}")
        if parts:
            note(f"{self.table.name}: {'; '.join(parts)}")
        return self


def score_layout(table: Table, request: Request, partner: Table | None, labelled: bool) -> Layout:
    """Where the scores are. `labelled` says that the table also has the truth."""
    if isinstance(table, MatrixTable):
        if request.score or request.id:
            raise ValueError(f"{table.name} has no columns for --score or --id to name")
        return Layout(table)
    free = _unclaimed(table, request, request.label if labelled else ())
    hard = [column for column in free if not has_fractions(table, column)]
    if request.score:
        family = chosen(table, request.score, "--score")
    else:
        family = _named_scores(table, request, free, hard)
    truth = [column for column in hard if bare(column) in LABEL.names] if labelled else []

    def layout(family: Mapping[str, str]) -> Layout:
        # In "id, label, score, target", the label is a long table's item and not its truth.
        rest = without(free, family.values(), truth if len(truth) == 1 else ())
        column = next(iter(family.values())) if len(family) == 1 else None
        long = column is not None and not is_nested(table, column)
        keys = find_keys(table, request, rest, None if request.by_position else partner, long=long)
        if column is None:
            return Layout(table, keys, None, family)
        return Layout(table, keys, column, entry_labels=_entry_labels(table, column, free))

    if request.score or len(family) > 1:
        return layout(family)
    found = layout(family) if family else None
    if found and (not request.wants_matrix or found.is_matrix or len(found.keys) == 2):
        return found
    family = _remaining_scores(table, request, free, hard, next(iter(family), None), labelled)
    if family:
        return layout(family)
    return found or _not_found(table, SCORE)


def _other_marks(hard: list[str]) -> set[str]:
    """The columns that their names show to be truth or predictions."""
    marks = {column for column in hard if bare(column) in _MARK_NAMES}
    return marks | {*prefixed(LABEL, hard).values(), *prefixed(PREDICTION, hard).values()}


def _named_scores(
    table: Table, request: Request, free: list[str], hard: list[str]
) -> dict[str, str]:
    """The column or the family that has a usual name for scores, if there is one."""
    numeric = without(_numeric(table, free), _other_marks(hard))
    family = prefixed(SCORE, numeric)
    if family and request.wants_matrix:
        return family
    single = usual(table, SCORE, without(free, family.values()))
    if not (single or family):  # A "y_pred" of fractions is a score.
        single = usual(table, PREDICTION, without(free, hard))
    return {single: single} if single else family


def _numeric(table: Table, among: list[str]) -> list[str]:
    """The columns of numbers. One that begins empty counts, so that its gaps are reported."""
    found = [c for c in among if has_numbers(table, c) or begins_empty(table, c)]
    return without(found, empty_columns(table, found))


def _remaining_scores(
    table: Table,
    request: Request,
    free: list[str],
    hard: list[str],
    single: str | None,
    labelled: bool,
) -> dict[str, str]:
    """The numeric columns that play no other part. `single` has a usual name, but is alone."""
    soft = without(free, hard)
    others = _other_marks(hard) | {*id_like(table, free)}
    others |= {column for column in hard if bare(column) in _PAIR_NAMES}
    others -= {column for column in soft if bare(column) in OTHER_ID.names}  # A label "key".
    wide = [c for c in _numeric(table, without(free, others)) if bare(c) not in BOOKKEEPING]
    if not request.wants_matrix:
        suggested = [column for column in without(wide, hard) if suggests(column, SCORE)]
        rest = without(wide, suggested)
        if len(suggested) == 1 and not any(has_probabilities(table, c) for c in rest):
            wide = suggested
        elif labelled and not any(bare(column) in _MARK_NAMES for column in hard):
            wide = [column for column in wide if not is_binary(table, column)]
    if single and single in wide and len(single) > 1 and len(wide) > 2:
        wide.remove(single)  # It sums up the columns of the classes.
    lists = [column for column in without(free, others) if is_nested(table, column)]
    # Lists that are called scores come before stray numbers, such as an age.
    suggested = [column for column in lists if suggests(column, SCORE)]
    if suggested and not without(wide, hard):
        wide = []
        lists = suggested
    if lists and not wide:
        wide = lists[:1]
        if len(lists) > 1:
            warn_of_guess(table, SCORE, lists[0], f"though {listing(lists[1:])} could be them too")
    if request.wants_matrix:
        _warn_of_counts(table, wide)
    return {column: column for column in wide}


def _warn_of_counts(table: Table, wide: list[str]) -> None:
    """Among probabilities, a column of larger whole numbers is more likely an age than a label."""
    soft = [column for column in wide if has_fractions(table, column)]
    counts = [c for c in without(wide, soft) if has_numbers(table, c) and not is_binary(table, c)]
    if counts and soft and all(has_probabilities(table, column) for column in soft):
        warn(
            f"{table.name}: {listing(counts)} is taken for the scores of a label, though it has "
            "whole numbers and the others have probabilities; choose the columns with --score"
        )


def _entry_labels(table: Table, column: str, free: list[str]) -> str | None:
    """The labels of a list's entries, as zero-shot classifiers give them: in each row's order."""
    if not is_nested(table, column):
        return None
    candidates = (c for c in free if bare(c) in LABEL.names and is_nested(table, c))
    return next((c for c in candidates if names_entries(table, c, column)), None)


def own_truth_layout(scores: Layout, request: Request) -> Layout:
    """Where the truth is, in the table that has the scores or the predictions."""
    table = scores.table
    free = without(_unclaimed(table, request, ()), scores.columns, scores.keys)
    free = [c for c in free if bare(c) not in PREDICTION.names and c != scores.entry_labels]
    free = [column for column in free if not has_fractions(table, column)]
    matrix = scores.is_matrix
    family = chosen(table, request.label, "--label") or _usual_marks(table, LABEL, free, matrix)
    family = family or _suggested_marks(table, LABEL, free, matrix)
    if not family:
        binary = [c for c in free if is_binary(table, c) and bare(c) not in BOOKKEEPING]
        if not binary or (len(binary) > 1) != matrix:
            _not_found(table, LABEL, ", or give the truth as --truth FILE")
        if not matrix:  # Many columns must have the names of the scores' labels.
            warn_of_guess(table, LABEL, binary[0], "but nothing names it as the truth")
        family = {column: column for column in binary}
    return _marks_layout(table, scores.keys, family)


def prediction_layout(table: Table, request: Request, partner: Table | None) -> Layout:
    """Where the hard predictions are. Without a `partner`, the table also has the truth."""
    if isinstance(table, MatrixTable):
        return Layout(table)
    free = _unclaimed(table, request, () if partner else request.label)
    hard = [column for column in free if not has_fractions(table, column)]
    matrix = request.wants_matrix
    family = chosen(table, request.score, "--score")
    family = family or _usual_marks(table, PREDICTION, hard, matrix)
    if not family and partner:
        family = _usual_marks(table, LABEL, hard, matrix)
    rest = without(hard, family.values())
    if not partner:
        rest = [column for column in rest if bare(column) not in LABEL.names]
    by_id = None if request.by_position else partner
    keys = find_keys(table, request, rest, by_id, long=len(family) < 2)
    rest = without(rest, keys)
    family = family or _suggested_marks(table, PREDICTION, rest, matrix)
    if not family:
        if len(hard) < len(free) or not (partner or rest):
            _not_found(table, PREDICTION, "; fbeta apply and fbeta decide make them from scores")
        family = _remaining_marks(table, PREDICTION, rest, matrix, partner)
    return _marks_layout(table, keys, family)


def joined_layout(
    table: Table, role: Role, given: Sequence[str], reference: Layout, labels: Sequence[str] | None
) -> Layout:
    """Where the truth or the predictions are, in a second table. `labels` are the first's."""
    if isinstance(table, MatrixTable):
        return Layout(table)
    family = chosen(table, given, role.flag)
    free = [c for c in without(table.columns, family.values()) if not has_fractions(table, c)]
    usual_names = LABEL.names | role.names
    free = without(free, empty_columns(table, (c for c in free if bare(c) not in usual_names)))
    keys = _joined_keys(table, free, reference)
    free = without(free, keys)
    matrix = labels is not None
    known = set(map(fold, labels or ()))
    if not family and sum(fold(column) in known for column in free) > 1:
        ids = set(id_like(table, free))
        family = {c: c for c in free if fold(c) in known or (is_binary(table, c) and c not in ids)}
    family = family or _usual_marks(table, role, free, matrix)
    family = family or _usual_marks(table, LABEL, free, matrix)
    if family:
        return _marks_layout(table, keys, family)
    if len(keys) == 2:
        free = [column for column in free if not is_remark(table, column)]
    if not free and any(has_fractions(table, column) for column in table.columns):
        _not_found(table, role)
    family = _suggested_marks(table, role, free, matrix)
    family = family or _remaining_marks(table, role, free, matrix, reference.table)
    return _marks_layout(table, keys, family)


def _joined_keys(table: Table, free: list[str], reference: Layout) -> tuple[str, ...]:
    same = tuple(column for key in reference.keys if (column := lookup(table, key)) in free)
    if same and len(same) == len(reference.keys):
        return same
    if len(reference.keys) != 1 or reference.is_matrix:
        groups = [*same, *(column for column in free if bare(column) in GROUP.names)]
        items = [column for column in without(free, groups) if bare(column) in ITEM.names]
        if groups and items:
            return groups[0], items[0]
    first = table.columns[0]
    plain = first in free and not is_binary(table, first) and bare(first) not in LABEL.names
    if plain and len(table.columns) == len(reference.keys) == 1:  # Positive ids, or labels?
        ids = as_text(reference.table, reference.keys[0])
        plain = is_distinct(table, first) and as_text(table, first).is_in(ids.implode()).any()
    leading = [first] if reference.keys and plain else []
    return tuple([*same, *id_like(table, free), *leading][:1])


def _usual_marks(table: Table, role: Role, free: list[str], matrix: bool) -> dict[str, str]:
    family = prefixed(role, free)
    if family and matrix:
        return family
    column = usual(table, role, without(free, family.values()))
    return {column: column} if column else family


def _suggested_marks(table: Table, role: Role, free: list[str], matrix: bool) -> dict[str, str]:
    """The only column with a word for this part in its name, if it holds what is needed."""
    binary = [column for column in free if is_binary(table, column)]
    if matrix and len(binary) > 1:
        return {}  # These are a column for each label, one of which may be "true_crime".
    suggested = [column for column in free if suggests(column, role)]
    if binary and not matrix:
        suggested = [column for column in suggested if is_binary(table, column)]
    suggested = without(suggested, filter(is_id_name, suggested))
    if len(suggested) != 1:
        return {}
    (column,) = suggested
    return {column: column}


def _remaining_marks(
    table: Table, role: Role, free: list[str], matrix: bool, partner: Table | None
) -> dict[str, str]:
    """The only column that is left, or else those of 0 and 1."""
    if len(free) < 2:
        return {column: column for column in free}
    binary = [column for column in free if is_binary(table, column)]
    if not binary or (len(binary) > 1 and not matrix and role is LABEL):
        _not_found(table, role)
    rivals = [c for c in without(free, binary) if not (is_id_name(c) or is_row_number(table, c))]
    # A column that both files have, as a submission and its solution do, is named well enough.
    if rivals and len(binary) == 1 and not (partner and lookup(partner, binary[0])):
        doubt = f"and not {listing(rivals)}, only because it has 0 and 1"
        warn_of_guess(table, role, binary[0], doubt)
    return {column: column for column in binary}


def _marks_layout(table: Table, keys: tuple[str, ...], family: dict[str, str]) -> Layout:
    if len(family) == 1:
        return Layout(table, keys, next(iter(family.values())))
    return Layout(table, keys, None, family)


def _unclaimed(table: Table, request: Request, label: Sequence[str]) -> list[str]:
    """The columns that no flag names, but for --id."""
    flags = {
        "--by": request.by,
        "--sample-weight": request.sample_weight,
        "--groups": request.groups,
    }
    claimed = {named(table, name, flag) for flag, name in flags.items() if name}
    claimed |= {*chosen(table, label, "--label").values(), *chosen(table, request.id, "--id")}
    # The groups are often the ids as well.
    if request.groups:
        claimed -= {*id_like(table, [named(table, request.groups, "--groups")])}
    return without(table.columns, claimed)


def _not_found(table: Table, role: Role, advice: str = "") -> NoReturn:
    if len(table.columns) == 1 and " " in table.header[0]:
        advice += "; if spaces separate its columns, pass --separator ' '"
    raise ValueError(
        f"no column of {role.noun}s was found among {listing(table.columns, 12)} in {table.name}: "
        f"name it with {role.flag}{advice}"
    )
