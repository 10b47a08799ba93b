"""Where the values of one part are: the scores, the truth or the predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fbeta._base.messages import listing
from fbeta._files.feedback import note
from fbeta._files.formats.table import MatrixTable, Table
from fbeta._files.layout.columns import flagged_columns, is_nested, named, without
from fbeta._files.layout.ids import id_like
from fbeta._files.layout.rules import Choice, Evidence
from fbeta._files.names import LISTS, SCORE, Role, bare
from fbeta._files.options import ReadOptions


@dataclass(frozen=True)
class Layout:
    """Values in one `column`, or in a `family` with a column for each label.

    With neither, the table is a matrix already, or its `keys` alone list the positives.
    """

    table: Table
    # The column of ids, or the group and the item of a long table.
    keys: tuple[str, ...] = ()
    column: str | None = None
    family: Mapping[str, str] = field(default_factory=dict)
    # Beside a column of lists, another that says what each entry is for.
    entry_labels: str | None = None
    key_evidence: Evidence = Evidence.FIRM
    # For truth: the label of the items to skip, and whether to read where those are instead.
    void: tuple[str, ...] = ()
    marks_void: bool = False

    @classmethod
    def of(cls, table: Table, keys: Choice, values: Choice) -> "Layout":
        """The layout that these choices make."""
        key_columns = tuple(keys.columns)
        if len(values.columns) == 1:
            return cls(table, key_columns, column=values.columns[0], key_evidence=keys.evidence)
        return cls(table, key_columns, family=values.by_label, key_evidence=keys.evidence)

    @property
    def columns(self) -> list[str]:
        """The columns of values."""
        return [self.column] if self.column else list(self.family.values())

    @property
    def has_nested_cells(self) -> bool:
        """Whether its one column holds lists or maps."""
        return self.column is not None and is_nested(self.table, self.column)

    @property
    def is_matrix(self) -> bool:
        """Whether a row has many values."""
        return self.has_nested_cells or bool(self.family) or isinstance(self.table, MatrixTable)

    @property
    def is_long(self) -> bool:
        """Whether a row is one pair of a group and an item."""
        return len(self.keys) == 2

    def announce(self, role: Role, *, keys: bool = True) -> None:
        """Tell the user what was chosen."""
        parts = []
        if self.family:
            parts.append(f"{role.noun}s from {len(self.family)} columns {listing(self.columns)}")
        elif self.column:
            parts.append(f"{role.noun}s from {self.column!r}")
        elif self.keys and role is not SCORE:
            parts.append("each row is a positive")
        if keys and self.keys:
            parts.append(f"{'pairs' if self.is_long else 'ids'} from {listing(self.keys)}")
        if parts:
            note(f"{self.table.name}: {'; '.join(parts)}")


def unclaimed(table: Table, options: ReadOptions, label: Sequence[str]) -> list[str]:
    """The columns that no flag names, but for --id."""
    flags = {
        "--by": options.by,
        "--sample-weight": options.sample_weight,
        "--groups": options.groups,
        "--presence": options.presence,
    }
    claimed = {named(table, name, flag) for flag, name in flags.items() if name}
    claimed |= {
        *flagged_columns(table, label, "--label").values(),
        *flagged_columns(table, options.id, "--id"),
    }
    # The groups are often the ids as well.
    if options.groups:
        claimed -= {*id_like(table, [named(table, options.groups, "--groups")])}
    return without(table.columns, claimed)


def may_be_classes(truth: Layout | None, options: ReadOptions) -> bool:
    """Whether the flags, or truth that could be one class a row, ask for exclusive classes."""
    if options.class_axis is not None:
        return True
    asks_for_them = options.average == "macro" or (
        bool(options.ignore_class) and options.average != "samples"
    )
    return asks_for_them and has_one_label_a_row(truth)


def has_one_label_a_row(truth: Layout | None) -> bool:
    """Whether the truth is a column that could hold classes."""
    if truth is None or truth.column is None:
        return False
    return bare(truth.column) not in LISTS and not truth.has_nested_cells
