"""The part that each column of a table plays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from fbeta._core.messages import listing
from fbeta._files.cells import as_text
from fbeta._files.columns import (
    chosen,
    has_fractions,
    has_numbers,
    is_binary,
    is_distinct,
    is_empty,
    is_nested,
    is_remark,
    lookup,
    named,
    prefixed,
    usual,
)
from fbeta._files.feedback import note
from fbeta._files.ids import find_keys, id_like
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
)
from fbeta._files.options import Request
from fbeta._files.table import MatrixTable, Table


@dataclass(frozen=True)
class Layout:
    """Values in one `column`, or in a `family` with a column for each label.

    With neither, the table is a matrix already, or its `keys` alone list the positives.
    """

    table: Table
    keys: tuple[str, ...] = ()
    column: str | None = None
    family: Mapping[str, str] = field(default_factory=dict)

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
    marks = [column for column in hard if bare(column) in LABEL.names | PREDICTION.names]
    truth = [column for column in marks if bare(column) in LABEL.names] if labelled else []

    def layout(family: Mapping[str, str]) -> Layout:
        column = next(iter(family.values())) if len(family) == 1 else None
        # In "id, label, score, target", the label is a long table's item and not its truth.
        rest = [c for c in free if c not in family.values() and [c] != truth]
        long = column is not None and not is_nested(table, column)
        keys = find_keys(table, request, rest, partner, long=long)
        return Layout(table, keys, column, {} if column else family)

    if request.score:
        return layout(chosen(table, request.score, "--score"))
    numeric = [column for column in free if has_numbers(table, column)]
    others = {*marks, *prefixed(LABEL, hard).values(), *prefixed(PREDICTION, hard).values()}
    family = prefixed(SCORE, (column for column in numeric if column not in others))
    if family and request.wants_matrix:
        return layout(family)
    single = usual(table, SCORE, free)
    if not (single or family):  # A "y_pred" of fractions is a score.
        single = usual(table, PREDICTION, (column for column in free if column not in hard))
    found = layout({single: single}) if single else None
    if found and (not request.wants_matrix or found.is_matrix or len(found.keys) == 2):
        return found
    others |= {*id_like(table, free), *(c for c in hard if bare(c) in GROUP.names | ITEM.names)}
    others -= {c for c in free if c not in hard and bare(c) in OTHER_ID.names}  # A label "key".
    wide = [c for c in numeric if c not in others and bare(c) not in BOOKKEEPING]
    if labelled and not request.wants_matrix and not marks:
        wide = [column for column in wide if not is_binary(table, column)]
    if single in wide and len(single) > 1 and len(wide) > 2:  # Beside a column for each class.
        wide.remove(single)
    wide = wide or [c for c in free if c not in others and is_nested(table, c)][:1]
    if not (family or wide):
        return found or _not_found(table, SCORE)
    return layout(family or {column: column for column in wide})


def own_truth_layout(scores: Layout, request: Request) -> Layout:
    """Where the truth is, in the table that has the scores or the predictions."""
    table = scores.table
    free = [c for c in _unclaimed(table, request, ()) if c not in {*scores.columns, *scores.keys}]
    free = [c for c in free if bare(c) not in PREDICTION.names and not has_fractions(table, c)]
    matrix = scores.is_matrix
    family = chosen(table, request.label, "--label") or _usual_marks(table, LABEL, free, matrix)
    if not family:
        binary = [c for c in free if is_binary(table, c) and bare(c) not in BOOKKEEPING]
        if not binary or (len(binary) > 1) != matrix:
            _not_found(table, LABEL, ", or give the truth as --truth FILE")
        family = {column: column for column in binary}
    return _marks_layout(table, scores.keys, family)


def prediction_layout(table: Table, request: Request, partner: Table | None) -> Layout:
    """Where the hard predictions are. Without a `partner`, the table also has the truth."""
    if isinstance(table, MatrixTable):
        return Layout(table)
    free = _unclaimed(table, request, () if partner else request.label)
    hard = [column for column in free if not has_fractions(table, column)]
    family = chosen(table, request.score, "--score")
    family = family or _usual_marks(table, PREDICTION, hard, request.wants_matrix)
    if not family and partner:
        family = _usual_marks(table, LABEL, hard, request.wants_matrix)
    rest = [c for c in hard if c not in family.values() and (partner or bare(c) not in LABEL.names)]
    keys = find_keys(table, request, rest, partner, long=len(family) < 2)
    if not family:
        rest = [column for column in rest if column not in keys]
        if len(hard) < len(free) or not (partner or rest):
            _not_found(table, PREDICTION, "; fbeta apply and fbeta decide make them from scores")
        family = _remaining_marks(table, PREDICTION, rest, request.wants_matrix)
    return _marks_layout(table, keys, family)


def joined_layout(
    table: Table, role: Role, given: Sequence[str], reference: Layout, labels: Sequence[str] | None
) -> Layout:
    """Where the truth or the predictions are, in a second table. `labels` are the first's."""
    if isinstance(table, MatrixTable):
        return Layout(table)
    family = chosen(table, given, role.flag)
    free = [c for c in table.columns if c not in family.values() and not has_fractions(table, c)]
    free = [c for c in free if not is_empty(table, c) or bare(c) in LABEL.names | role.names]
    keys = _joined_keys(table, free, reference)
    free = [column for column in free if column not in keys]
    matrix = labels is not None
    known = set(map(fold, labels or ()))
    if not family and sum(fold(column) in known for column in free) > 1:
        ids = id_like(table, free)
        family = {c: c for c in free if fold(c) in known or (is_binary(table, c) and c not in ids)}
    family = family or _usual_marks(table, role, free, matrix)
    family = family or _usual_marks(table, LABEL, free, matrix)
    if len(keys) == 2:
        free = [column for column in free if not is_remark(table, column)]
    if not family and not free and any(has_fractions(table, c) for c in table.columns):
        _not_found(table, role)
    return _marks_layout(table, keys, family or _remaining_marks(table, role, free, matrix))


def _joined_keys(table: Table, free: list[str], reference: Layout) -> tuple[str, ...]:
    same = tuple(column for key in reference.keys if (column := lookup(table, key)) in free)
    if same and len(same) == len(reference.keys):
        return same
    if len(reference.keys) != 1 or reference.is_matrix:
        groups = [*same, *(column for column in free if bare(column) in GROUP.names)]
        items = [column for column in free if bare(column) in ITEM.names and column not in groups]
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
    column = usual(table, role, free)
    return {column: column} if column else family


def _remaining_marks(table: Table, role: Role, free: list[str], matrix: bool) -> dict[str, str]:
    if len(free) > 1:
        free = [column for column in free if is_binary(table, column)]
        if not free or (len(free) > 1 and not matrix and role is LABEL):
            _not_found(table, role)
    return {column: column for column in free}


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
    claimed -= {
        c
        for c in claimed
        if request.groups and c == lookup(table, request.groups) and id_like(table, [c])
    }
    return [column for column in table.columns if column not in claimed]


def _not_found(table: Table, role: Role, advice: str = "") -> NoReturn:
    raise ValueError(
        f"no column of {role.noun}s was found among {listing(table.columns, 12)} in {table.name}: "
        f"name it with {role.flag}{advice}"
    )
