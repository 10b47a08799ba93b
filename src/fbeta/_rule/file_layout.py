"""How the command read the file that a rule was tuned on, so that `fbeta apply` reads alike."""

from msgspec import Struct


class FileLayout(Struct, forbid_unknown_fields=True, frozen=True, omit_defaults=True):
    """The choices that were made in reading the tuning scores."""

    # The columns of scores, or the name of their array.
    score: tuple[str, ...] = ()
    # The label of each of those columns, or of each entry of a list; or the two predicted classes.
    classes: tuple[str, ...] = ()
    # The column of ids, or the group and the item of a long table.
    id: tuple[str, ...] = ()
    by: str | None = None
    # The columns that held no scores.
    others: tuple[str, ...] = ()
    # Whether the rule was given many scores a row. If not, two columns are those of two classes.
    # None stands for a rule that does not say.
    is_matrix: bool | None = False
    logits: bool = False
    # If the scores were the probability of the predicted class, the column of that class.
    predicted_class: str | None = None
    # Whether the scores were never below 0.5, and were taken as they are all the same.
    above_half: bool = False

    # These three are for images and volumes.
    array_order: str | None = None
    axis: tuple[int, ...] = ()
    integer_scores: bool = False  # Whether the scores were divided by their type's maximum.
