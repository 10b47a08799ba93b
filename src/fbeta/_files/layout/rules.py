"""Choosing columns by an ordered list of rules, and the rules that go by name alone.

A rule is a function of a search. It returns a `Choice`, or None to leave it to the next rule.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NoReturn, TypeVar

from fbeta._base.messages import listing, warn
from fbeta._files.formats.table import Table
from fbeta._files.layout.columns import flagged_columns, has_fractions, is_binary, prefixed, without
from fbeta._files.names import Role, bare

_Search = TypeVar("_Search")


class Evidence(Enum):
    """How far a choice can be trusted."""

    FIRM = auto()
    WEAK = auto()


@dataclass(frozen=True)
class Choice:
    """The columns that a rule chose, by label. A weak choice may come with a warning."""

    by_label: Mapping[str, str]
    evidence: Evidence = Evidence.FIRM
    warning: str | None = None

    @property
    def columns(self) -> list[str]:
        """In their order."""
        return list(self.by_label.values())


@dataclass(frozen=True)
class ColumnSearch:
    """A search among the `free` columns of a table for those that play a part."""

    table: Table
    role: Role
    free: list[str]
    # What the part's flag names.
    given: Sequence[str] = ()
    # Whether a row is expected to have a value for each label.
    wants_matrix: bool = False

    @cached_property
    def family(self) -> dict[str, str]:
        """The free columns that share one of the part's prefixes, by label."""
        return prefixed(self.role, self.free)


def first_choice(
    rules: Iterable[Callable[[_Search], Choice | None]], search: _Search
) -> Choice | None:
    """The choice of the first rule that makes one."""
    for rule in rules:
        if choice := rule(search):
            return choice
    return None


def choose(rules: Iterable[Callable[[_Search], Choice | None]], search: _Search) -> Choice:
    """As `first_choice`, giving its warning. If no rule applies, no columns are chosen."""
    choice = first_choice(rules, search) or Choice({})
    if choice.warning:
        warn(choice.warning)
    return choice


def firm(columns: Iterable[str] | Mapping[str, str]) -> Choice | None:
    """A choice of these columns, if there are any. Each is its own label, unless one is given."""
    if not isinstance(columns, Mapping):
        columns = {column: column for column in columns}
    return Choice(columns) if columns else None


def weak(columns: Iterable[str], warning: str | None = None) -> Choice:
    """A choice of these columns that may well be wrong."""
    return Choice({column: column for column in columns}, Evidence.WEAK, warning)


def guess(search: ColumnSearch, column: str, doubt: str) -> Choice:
    """A weak choice, whose warning gives the doubt and the flag that settles it."""
    role = search.role
    warning = (
        f"{search.table.name}: the {role.noun}s are taken from {column!r}, {doubt}; "
        f"name their column with {role.flag}"
    )
    return weak([column], warning)


def first_of(search: ColumnSearch, column: str, rivals: list[str]) -> Choice | None:
    """A choice of one column, which is weak if others would do as well."""
    if rivals:
        return guess(search, column, f"though {listing(rivals)} could be them too")
    return firm([column])


def not_found(search: ColumnSearch, advice: str = "") -> NoReturn:
    """Raise the error for a search that no rule could settle."""
    table = search.table
    if len(table.columns) == 1 and " " in table.header[0]:
        advice += "; if spaces separate its columns, pass --separator ' '"
    raise ValueError(
        f"no column of {search.role.noun}s was found among {listing(table.columns, 12)} in "
        f"{table.name}: name it with {search.role.flag}{advice}"
    )


def by_flag(search: ColumnSearch) -> Choice | None:
    """The user has said."""
    return firm(flagged_columns(search.table, search.given, search.role.flag))


def by_wanted_prefix(search: ColumnSearch) -> Choice | None:
    """Where a matrix is wanted, "prob_cat" and "prob_dog" come before "score"."""
    if not search.wants_matrix:
        return None
    return firm(search.family)


def by_usual_name(search: ColumnSearch) -> Choice | None:
    """The one column with a usual name for the part. "y" and "p" yield to longer names."""
    table = search.table
    role = search.role
    found = [c for c in without(search.free, search.family.values()) if bare(c) in role.names]
    if not found:
        return None
    best = [column for column in found if len(column) > 1] or found
    if len(best) > 1:
        raise ValueError(
            f"{table.name} has {listing(best)}: say which is the {role.noun} with {role.flag}"
        )
    rivals = [column for column in without(found, best) if _are_alike(table, column, best[0])]
    return first_of(search, best[0], rivals)


def by_prefix(search: ColumnSearch) -> Choice | None:
    """A column for each label, such as "prob_cat" and "prob_dog"."""
    return firm(search.family)


def _are_alike(table: Table, first: str, second: str) -> bool:
    kinds = (is_binary, has_fractions)
    return any(is_kind(table, first) and is_kind(table, second) for is_kind in kinds)


NAME_RULES = (by_wanted_prefix, by_usual_name, by_prefix)
