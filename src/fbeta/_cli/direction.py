"""`--lower-is-positive`: scores are turned for the library, and its rule is turned back."""

from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fbeta._files.assemble.dataset import Dataset


def turned(data: "Dataset", *, probabilities: bool) -> "Dataset":
    """The data with higher scores for the likelier positives."""
    from fbeta._backends.choice import open_array
    from fbeta._input.direction import turn

    if probabilities and "class_axis" in data.sets:
        raise ValueError(
            "with --lower-is-positive, the scores of exclusive classes cannot be probabilities; "
            "pass --logits too"
        )
    scores = open_array(data.values, "scores")
    return replace(data, values=turn(scores, probabilities=probabilities).array)


def refuse_direction(flagged: bool | None) -> None:
    """For a folder of cases."""
    if flagged:
        raise ValueError("--lower-is-positive does not apply to a folder of cases")


def check_saved_direction(name: str, saved: bool, flagged: bool | None) -> None:
    """A saved file knows its direction: the flag may repeat it, but not contradict it."""
    if flagged and not saved:
        raise ValueError(
            f"{name} was made for scores where higher is positive; leave out "
            "--lower-is-positive, or make it again with that flag"
        )
