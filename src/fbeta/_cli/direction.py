"""`--lower-is-positive`: scores are turned for the library, and its rule is turned back."""

from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fbeta._files.assemble.dataset import Dataset
    from fbeta._thresholds.rule import Rule


def turned(data: "Dataset", *, probabilities: bool) -> "Dataset":
    """The data with higher scores for the likelier positives."""
    from fbeta._backends.choice import open_array
    from fbeta._input.direction import turn, warn_of_ties_on_turning

    if probabilities and "class_axis" in data.sets:
        raise ValueError(
            "with --lower-is-positive, the scores of exclusive classes cannot be probabilities; "
            "pass --logits too"
        )
    scores = open_array(data.values, "scores")
    if probabilities and scores.is_in_memory:
        warn_of_ties_on_turning(scores)
    return replace(data, values=turn(scores, probabilities=probabilities).array)


def turned_back(rule: "Rule", *, probabilities: bool) -> "Rule":
    """The rule for the user's own scores, given that for the `turned` ones."""
    import numpy as np

    def back(threshold: float) -> float:
        # In decimals, so that 1 - 0.7 is 0.3.
        return float(int(probabilities) - Decimal(repr(float(threshold))))

    threshold = rule.threshold
    if isinstance(threshold, np.ndarray):
        threshold = np.array([back(each) for each in threshold])
    elif threshold is not None:
        threshold = back(threshold)
    return replace(rule, threshold=threshold, lower_is_positive=True, _score_range=None)


def refuse_direction(flagged: bool) -> None:
    """For a folder of cases."""
    if flagged:
        raise ValueError("--lower-is-positive does not apply to a folder of cases")


def check_saved_direction(name: str, saved: bool, flagged: bool) -> None:
    """A saved file knows its direction: the flag may repeat it, but not contradict it."""
    if flagged and not saved:
        raise ValueError(
            f"{name} was made for scores where higher is positive; leave out "
            "--lower-is-positive, or make it again with that flag"
        )
