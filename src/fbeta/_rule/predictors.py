"""What a predictor offers, and those that judge each item alone: thresholds and weighted argmax."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from msgspec import Struct

from fbeta import _cuda
from fbeta._core.documents import Finite, Numbers, Share, require_field
from fbeta._core.jit import as_floats
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.cuda import Cuda
from fbeta._data.checks import check_finite
from fbeta._data.task import ClassTask, Task
from fbeta._decide.class_rules import assign
from fbeta._rule.rule_file import RuleFile, as_json, from_json, length_of

SavedThreshold: TypeAlias = Finite | Literal["inf", "-inf"]  # JSON has no infinity.
SavedCut: TypeAlias = Share | Literal["inf"]

_TRIAL_ITEMS = 3000


class Predictor(ABC):
    """The step of a rule that turns scores, which may have been calibrated, into a prediction."""

    # Whether an item's answer depends on the rest of its set. Such a predictor keeps to the
    # task's limits by itself.
    decides_sets: ClassVar[bool] = False
    item_noun: ClassVar[str] = "items"  # What the report calls the things that it selects.

    @abstractmethod
    def predict(self, task: Task) -> Data:
        """Return a boolean for each stored item, or its position among exclusive classes."""

    def predict_on_device(self, task: Task, scores: Cuda) -> Data:
        """Return the same as a tensor on the scores' device, or None if the host must do it."""
        return None


class SavedPredictor(Predictor):
    """A predictor that a `Rule` can hold, describe and save."""

    # Its fields in a rule file. The first of them tells that a file has this predictor.
    Schema: ClassVar[type[Struct]]

    @classmethod
    @abstractmethod
    def from_file(cls, own: Any, rule: RuleFile) -> Self:
        """Build the predictor from its `Schema`, and check that against the rest of the file."""

    @abstractmethod
    def to_file(self) -> dict[str, Any]:
        """Return the fields of its `Schema`, as JSON values."""

    @property
    def goes_by_column(self) -> bool:
        """Tell whether it treats the columns of a matrix of labels differently."""
        return False

    def in_order(self, columns: Ints) -> Self:
        """Return the predictor for a matrix that has its columns in this order."""
        return self

    def check_fits(self, task: Task) -> None:
        """Refuse scores that have other labels or channels than it was tuned on."""

    def rule_attributes(self) -> dict[str, Any]:
        """Return its values for the `threshold`, `scale` and `offset` of a `Rule`, if any."""
        return {}

    def describe(self, lower_is_positive: bool) -> dict[str, str]:
        """Say how it selects, as rows of the command's summary. `parameters` may say the rest."""
        return {}

    def explain(self, lower_is_positive: bool) -> str:
        """Say how it selects, in whole sentences, to someone who knows no statistics."""
        return "Select the items that a rule, learnt from the labelled ones, picks by their scores."

    def parameters(self) -> dict[str, Floats]:
        """Return its values for each label or class, as columns of the command's summary."""
        return {}


@dataclass(frozen=True, eq=False)
class ThresholdPredictor(SavedPredictor):
    """The base of those that select by one value, or by the value of each item's label."""

    values: float | Floats

    def predict(self, task: Task) -> Data:
        compare = np.less_equal if task.lower_is_positive else np.greater_equal
        select = partial(_reaching, compare)
        return task.values.mark_items(select, np.asarray(self.values, np.float64))

    def predict_on_device(self, task: Task, scores: Cuda) -> Data:
        # Without an axis, the thresholds would be rounded to the precision of the scores.
        thresholds = np.atleast_1d(np.asarray(self.values, np.float64))
        marks = scores.tensor >= scores.upload(thresholds)
        _check_finite_on_device(scores)
        return marks

    @property
    def goes_by_column(self) -> bool:
        return isinstance(self.values, np.ndarray)

    def in_order(self, columns: Ints) -> Self:
        return replace(self, values=np.take(self.values, columns))

    def check_fits(self, task: Task) -> None:
        shape = task.values.shape
        if isinstance(self.values, np.ndarray) and shape[1:] != self.values.shape:
            raise ValueError(
                f"this rule has {len(self.values)} labels, so scores needs the shape "
                f"(rows, {len(self.values)}), not {shape}"
            )


class Threshold(ThresholdPredictor):
    """Thresholds on the user's own scores, which may point either way."""

    class Schema(Struct):
        threshold: SavedThreshold | list[SavedThreshold]

    @classmethod
    def from_file(cls, own: Schema, rule: RuleFile) -> Self:
        require_field(rule.class_axis is None, "a `threshold` takes no `class_axis`")
        require_field(rule.calibration is None, "a `threshold` takes no `calibration`")
        rule.check_lengths(length_of(own.threshold))
        return cls(from_json(own.threshold))

    def to_file(self) -> dict[str, Any]:
        return {"threshold": as_json(self.values)}

    def rule_attributes(self) -> dict[str, Any]:
        return {"threshold": self.values}

    def describe(self, lower_is_positive: bool) -> dict[str, str]:
        if self.goes_by_column:
            return {}
        comparison = "<=" if lower_is_positive else ">="
        return {"Threshold": f"{self.values!r}  (select when score {comparison} threshold)"}

    def explain(self, lower_is_positive: bool) -> str:
        bound = "at most" if lower_is_positive else "at least"
        first, *others = np.unique(self.values).tolist()
        if others:
            return f"Select an item when its score is {bound} the threshold of its label."
        if np.isinf(first):
            return "Select nothing."
        return f"Select an item when its score is {bound} {first!r}."

    def parameters(self) -> dict[str, Floats]:
        return {"Threshold": np.asarray(self.values)}

    def turned_back(self, *, probabilities: bool) -> Self:
        """Return the thresholds on the user's scores, given these on the turned scores."""

        def back(threshold: float) -> float:
            # The arithmetic is decimal, so that 1 - 0.7 is 0.3.
            return float(int(probabilities) - Decimal(repr(float(threshold))))

        if isinstance(self.values, np.ndarray):
            return replace(self, values=np.array([back(each) for each in self.values]))
        return replace(self, values=back(self.values))


class CalibratedCut(ThresholdPredictor):
    """Thresholds on the probabilities that the rule's calibration gives."""

    class Schema(Struct):
        cuts: SavedCut | list[SavedCut]

    @classmethod
    def from_file(cls, own: Schema, rule: RuleFile) -> Self:
        require_field(rule.class_axis is None, "`cuts` take no `class_axis`")
        require_field(rule.calibration is not None, "`cuts` need a `calibration`")
        rule.check_lengths(length_of(own.cuts))
        return cls(from_json(own.cuts))

    def to_file(self) -> dict[str, Any]:
        return {"cuts": as_json(self.values)}

    def describe(self, lower_is_positive: bool) -> dict[str, str]:
        if self.goes_by_column:
            return {}
        return {"Cut": f"{self.values:.4f}  (on the calibrated probability)"}

    def explain(self, lower_is_positive: bool) -> str:
        cut = "the cut of its label" if self.goes_by_column else f"{self.values:.1%}"
        return (
            "Work out each item's chance of being positive from all the scores of its row, and "
            f"select it when that is at least {cut}."
        )

    def parameters(self) -> dict[str, Floats]:
        return {"Cut": np.asarray(self.values)}


def _reaching(compare: np.ufunc, scores: Backend, thresholds: Array) -> Bools:
    check_finite(scores, scores.name)
    return np.asarray(compare(scores.items, thresholds))


@dataclass(frozen=True, eq=False)
class WeightedArgmax(SavedPredictor):
    """Gives each item the exclusive class with the highest ``scale * p - offset``."""

    scale: Floats
    offset: Floats

    class Schema(Struct):
        scale: Numbers
        offset: Numbers

    def predict(self, task: Task) -> Ints:
        assert isinstance(task, ClassTask)
        p = task.class_probabilities(any_scale=True)
        p = as_floats(p.reshape(len(p), p[0].size))
        return assign(p, self.scale, self.offset).reshape(task.sets.shape)

    def predict_on_device(self, task: Task, scores: Cuda) -> Data:
        assert isinstance(task, ClassTask)
        axis = task.classes.axis
        shape = task.sets.shape
        # The items after the class axis are contiguous for each class, which saves a copy unless
        # they are too few for a kernel.
        sets = Grid(shape, tuple(range(axis, len(shape))))
        if sets.size < _cuda.FEWEST_ITEMS:
            sets = Grid.whole(shape)
        if sets.size > _cuda.MOST_ITEMS or len(self.scale) > _cuda.MOST_CLASSES:
            return None
        rows = _cuda.class_rows(scores.tensor, axis, sets)
        pairs = np.column_stack([self.scale, self.offset]).astype(np.float64)
        for_each_set = scores.upload(pairs).repeat(sets.count, 1, 1)
        with scores.falling_back():
            scores.check_kernels(_argmax_agrees, rows.dtype, len(self.scale), task.logits)
            codes = _cuda.apply_rule(rows, for_each_set, exactly=True, logits=task.logits)
            _check_finite_on_device(scores)
            return _cuda.unrow(codes, sets)
        return None

    @classmethod
    def from_file(cls, own: Schema, rule: RuleFile) -> Self:
        count = len(own.scale)
        require_field(rule.class_axis is not None, "`scale` needs a `class_axis`")
        require_field(len(own.offset) == count, f"`offset` must be a list of {count} numbers")
        rule.check_lengths(count)
        return cls(np.array(own.scale), np.array(own.offset))

    def to_file(self) -> dict[str, Any]:
        return {"scale": as_json(self.scale), "offset": as_json(self.offset)}

    def rule_attributes(self) -> dict[str, Any]:
        return {"scale": self.scale, "offset": self.offset}

    def explain(self, lower_is_positive: bool) -> str:
        plain = f"Give each item the class with the {'lowest' if lower_is_positive else 'highest'}"
        if np.ptp(self.scale) == np.ptp(self.offset) == 0:
            return f"{plain} score."
        return f"{plain} score, after a fixed adjustment that favours some classes over others."

    def parameters(self) -> dict[str, Floats]:
        return {"Scale": self.scale, "Offset": self.offset}


def _argmax_agrees(device: Any, dtype: Any, classes: int, logits: bool) -> bool:
    """Hold the device's kernel to the host's answer, on random scores, scales and offsets."""
    rng = np.random.default_rng(0)
    scores = Cuda.made_of(rng.random((2, classes, _TRIAL_ITEMS)), device, dtype)
    pairs = rng.uniform([0.8, 0], [1, 0.1 / classes], (2, classes, 2))
    codes = _cuda.apply_rule(scores.tensor, scores.upload(pairs), exactly=True, logits=logits)
    p = scores.array.astype(np.float64)
    if logits:
        p = np.exp(p) / np.exp(p).sum(axis=1, keepdims=True)
    on_host = (pairs[..., :1] * p - pairs[..., 1:]).argmax(axis=1)
    return np.array_equal(scores.fetch(codes)[0], on_host)


def _check_finite_on_device(scores: Cuda) -> None:
    extremes = scores.fetch(*_cuda.extremes(scores.tensor), with_sample=True)
    if not np.isfinite(extremes).all():
        check_finite(scores, scores.name)
