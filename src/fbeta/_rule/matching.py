"""The predictor for ``at_most_one``, which never selects two pairs with a key in common."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec
import numpy as np
from msgspec import Struct

from fbeta._core.arithmetic import sigmoid
from fbeta._core.documents import Numbers, is_increasing, require_field
from fbeta._core.messages import advice, argument
from fbeta._core.pairs import Pairs
from fbeta._core.types import Array, Bools, Floats
from fbeta._data.checks import check_finite
from fbeta._data.task import Task
from fbeta._rule.predictors import SavedPredictor, SavedThreshold
from fbeta._rule.rule_file import RuleFile, as_json


class WeightCurve(Struct, forbid_unknown_fields=True, frozen=True):
    """The log of the weight of a pair with each score. It is linear between these points."""

    scores: Numbers
    log_weights: Numbers

    def __post_init__(self) -> None:
        require_field(is_increasing(self.scores), "`scores` must be increasing")
        has_one_each = len(self.log_weights) == len(self.scores)
        require_field(has_one_each, "`log_weights` must have a number for each of the `scores`")

    def log_odds(self, scores: Floats, pairs: Pairs) -> Array:
        """Return each pair's log-odds, given its rivals. Single precision lets equal ones tie."""
        log_weights = np.interp(scores, self.scores, self.log_weights)
        return pairs.log_odds(log_weights).astype(np.float32)


class _MatchingEntry(Struct, forbid_unknown_fields=True):
    keys: Literal[1, 2]
    cut: SavedThreshold
    curve: WeightCurve | None


@dataclass(frozen=True, eq=False)
class Matching(SavedPredictor):
    """Pairs greedily down to a cut: by the log-odds that a `curve` gives, or else by the scores."""

    key_count: int
    cut: float
    curve: WeightCurve | None = None

    item_noun = "pairs"

    class Schema(Struct):
        matching: _MatchingEntry

    @property
    def kind(self) -> str:
        return "one to one" if self.key_count == 2 else "many to one"

    def check_keys(self, key_count: int) -> None:
        """Refuse another number of keys than it was tuned with."""
        if key_count == self.key_count:
            return
        keys = advice(python="=keys", shell=" COL")
        if self.key_count == 2:
            keys = advice(python="=(left, right)", shell=" twice")
        needed = argument("at_most_one") + keys
        raise ValueError(f"this rule matches records {self.kind}, so it needs {needed}")

    def predict(self, task: Task) -> Bools:
        assert task.pairs is not None
        check_finite(task.values, task.values.name)
        return task.pairs.by_row(task.pairs.matching(priorities(task, self.curve), self.cut))

    @classmethod
    def from_file(cls, own: Schema, rule: RuleFile) -> Self:
        require_field(rule.class_axis is None, "a `matching` takes no `class_axis`")
        require_field(rule.calibration is None, "a `matching` takes no `calibration`")
        require_field(not rule.has_limits, "a `matching` takes no limits")
        rule.check_lengths(None)
        return cls(own.matching.keys, float(own.matching.cut), own.matching.curve)

    def to_file(self) -> dict[str, Any]:
        curve = msgspec.to_builtins(self.curve)
        return {"matching": {"keys": self.key_count, "cut": as_json(self.cut), "curve": curve}}

    def describe(self, lower_is_positive: bool) -> dict[str, str]:
        if self.curve is not None:
            cut = f"{float(sigmoid(self.cut)):.4f}  (on a pair's chance, given its rivals)"
        elif lower_is_positive:
            cut = f"{-self.cut!r}  (pair from the lowest score up to this)"
        else:
            cut = f"{self.cut!r}  (pair from the highest score down to this)"
        return {"Matching": self.kind, "Cut": cut}

    def explain(self, lower_is_positive: bool) -> str:
        if self.curve is not None:
            order = "Work out each pair's chance from its score and those of its rivals. Go"
            order += f" from the likeliest pair down to a chance of {float(sigmoid(self.cut)):.1%}"
        elif lower_is_positive:
            order = f"Go from the pair with the lowest score up to a score of {-self.cut!r}"
        else:
            order = f"Go from the pair with the highest score down to a score of {self.cut!r}"
        return f"{order}, and select each pair that no earlier choice excludes."


def priorities(task: Task, curve: WeightCurve | None) -> Array:
    """Return what a matching goes by, for the pairs of an upright task in their own order."""
    assert task.pairs is not None
    scores = task.values.array[task.pairs.rows].astype(np.float64, copy=False)
    return scores if curve is None else curve.log_odds(scores, task.pairs)
