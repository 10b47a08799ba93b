"""Finding the columns that play a part by their usual names, and asking where those leave doubt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fbeta._core.messages import listing
from fbeta._io.feedback import flag, question
from fbeta._io.formats.table import Table
from fbeta._io.layout.columns import Columns, as_labels, called, without
from fbeta._io.names import Role, class_families, family_members


@dataclass(frozen=True)
class Search:
    """A search among the `free` columns of a table for those that play a part."""

    table: Table
    role: Role
    free: list[str]
    wants_matrix: bool = False  # Whether a row is expected to have a value for each label.

    def by_name(self, members: Iterable[str] = ()) -> Columns:
        """The column with a usual name, or those of the `members` that differ only in a class."""
        families = class_families(members, self.role)
        lone = without(self.free, family_members(families))
        usual = called(self.role.names, lone)
        if not families or (usual and not self.wants_matrix):
            return self.only_one(self._rivals(usual))
        if len(families) > 1:
            answers = [flag(self.role.flag, pattern) for pattern in families]
            doubt = f"has several sets of columns that may be the {self.role.noun}s"
            raise question(f"{self.table.name} {doubt}", *answers)
        (family,) = families.values()
        return family

    def only_one(self, candidates: Sequence[str]) -> Columns:
        """The candidate, or none. Of several, the user must choose."""
        if len(candidates) > 1:
            doubt = f"{self.table.name}: any of {listing(candidates)} may be the {self.role.noun}s"
            answers = [flag(self.role.flag, column) for column in candidates]
            raise question(doubt, *answers)
        return as_labels(candidates)

    def not_found(self, candidates: Sequence[str], *more_answers: str) -> ValueError:
        table = self.table
        role = self.role
        if len(table.columns) == 1 and " " in table.header[0]:
            answers = [flag("--separator", " ", means="if spaces separate the columns")]
        elif candidates:
            means = f"if it holds the {role.noun}s"
            answers = [flag(role.flag, column, means=means) for column in candidates[:6]]
        else:
            answers = [f"{role.flag} COLUMN"]
        columns = listing(table.columns, 12)
        doubt = f"no column of {role.noun}s was found among {columns} in {table.name}"
        return question(doubt, *answers, *more_answers)

    def _rivals(self, usual: list[str]) -> list[str]:
        """A "y" or a "p" is a rival to a longer name only if it holds the same kind of values."""
        kinds = {self._kind(column) for column in usual if len(column) > 1}
        return [column for column in usual if self._kind(column) in kinds] or usual

    def _kind(self, column: str) -> tuple[bool, bool]:
        return self.table.is_binary(column), self.table.has_fractions(column)
