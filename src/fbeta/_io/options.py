"""What the user has said about their files."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from fbeta._rule.rule_file import FileLayout

# What `ReadOptions.side_columns` calls the columns of a pair's two records.
RECORD_FLAGS = ("--at-most-one", "the second --at-most-one")


@dataclass(frozen=True)
class Dialect:
    """How to read the cells, where a file leaves that open."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: tuple[int, ...] = ()  # One value for the first file, and perhaps one for the rest.
    sheet: str | None = None
    list_separator: str | None = None


@dataclass(frozen=True)
class ReadOptions:
    """Which files to read, what their columns mean, and what a set is."""

    file: str
    dialect: Dialect
    truth: str | None = None
    against: str | None = None  # A file of other predictions, to compare with.
    holds: Literal["scores", "labelled scores", "predictions"] = "labelled scores"
    is_folder: bool = False  # Whether the files are cases, each an image or a volume.
    score: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    id: tuple[str, ...] = ()
    by: str | None = None
    at_most_one: tuple[str, ...] = ()
    sample_weight: str | None = None
    groups: str | None = None
    presence: str | None = None
    where: str | None = None
    pos_label: str | None = None
    ignore_index: tuple[str, ...] = ()
    none_label: str | None = None
    missed_positives: float = 0
    ignore_unscored: bool = False
    by_position: bool = False
    average: str = "binary"
    axis: tuple[int, ...] = ()
    class_axis: int | None = None
    classes: tuple[str, ...] = ()
    ignore_class: tuple[str, ...] = ()
    spans: bool | None = None
    scheduler: str | None = None
    # These four are for images and volumes.
    divides: bool | None = None  # Whether integers are divided by their maximum, if a rule knows.
    array_order: str | None = None  # How an array's axes lie on a NIfTI file's.
    like: str | None = None  # The folder whose format the written masks take.
    binarize: float | None = None  # The grey level from which a mask is positive.
    probabilities: bool = False  # Whether the scores must be probabilities.
    logits: bool = False  # Whether the user says that they are logits.
    doubts_direction: bool = False  # Whether no flag, truth or calibration shows their direction.
    doubts_scale: bool = False  # Whether to note unbounded scores, for a rule that cannot check.
    # Whether what is selected in a set depends on its other items, as under --max-items.
    whole_sets: bool = False
    # The labels of a saved rule or calibration, which the file must then have.
    saved_labels: tuple[str, ...] = ()
    # Whether a saved rule takes each of a long table's `by` groups as a row of a matrix.
    groups_are_rows: bool = False
    # How the file that a saved rule was tuned on was read.
    tuned_on: "FileLayout | None" = None

    @property
    def side_columns(self) -> dict[str, str]:
        """Return, by flag, the names of the columns or arrays that go with the scores.

        The search for the scores, the truth and the ids passes over whatever is listed here.
        """
        names = {
            "--by": self.by,
            "--groups": self.groups,
            "--sample-weight": self.sample_weight,
            "--presence": self.presence,
            "--where": self.where,
            **dict(zip(RECORD_FLAGS, self.at_most_one, strict=False)),
        }
        return {option: name for option, name in names.items() if name}

    @property
    def joins_truth_by_id(self) -> bool:
        return self.truth is not None and not self.by_position

    @property
    def wants_matrix(self) -> bool:
        """Return whether the flags make sense only with a column for each label."""
        spans_labels = self.average != "binary" or self.class_axis is not None
        return spans_labels or bool(self.axis or self.saved_labels)


@dataclass(frozen=True)
class WriteOptions:
    """Where a decision goes, if anywhere, and whether as lists of labels."""

    name: str | None
    lists: bool = False
    lists_column: str | None = None
    saved_files: tuple[str, ...] = ()  # A rule or calibration, which the output must not replace.
