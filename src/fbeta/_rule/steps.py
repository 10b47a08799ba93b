"""What a rule may hold beyond thresholds, scales and offsets; and its part of a saved file."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import astuple

from fbeta._calibrate.calibration import Calibration, calibration_from_fields
from fbeta._core.documents import open_document
from fbeta._core.messages import plain
from fbeta._core.threads import postponing_forks
from fbeta._core.types import Data, Floats
from fbeta._rule.layout import SetLayout
from fbeta._rule.schemas import SetRuleEntry, SetsEntry

if TYPE_CHECKING:
    from fbeta._rule.set_rule import SetRule


class Steps(NamedTuple):
    """Each is None, or empty, if the rule has no such step."""

    layout: SetLayout | None = None
    calibration: Calibration | None = None
    cuts: float | Floats | None = None  # Thresholds on the calibrated probabilities.
    set_rule: "SetRule | None" = None
    uncounted: tuple[int, ...] = ()  # For a set rule: the classes left out of the mean.

    @property
    def goes_by_column(self) -> bool:
        """Whether some step treats a matrix's columns differently."""
        scaling = self.set_rule and self.set_rule.selection.scaling
        has_shifts = scaling is not None and scaling.axis is not None
        has_curves = self.calibration is not None and self.calibration._curves.lines is not None
        return has_shifts or has_curves or isinstance(self.cuts, np.ndarray)

    def encode(self) -> dict[str, Any]:
        """The steps that are there, as the fields of a document."""
        fields: dict[str, Any] = {}
        if self.layout is not None:
            fields["sets"] = self.layout._asdict()
        if self.calibration is not None:
            fields["calibration"] = self.calibration.to_dict()
        if self.cuts is not None:
            fields["cuts"] = as_json(self.cuts)
        if self.set_rule is not None:
            gate = self.set_rule.gate
            decides, scaling = self.set_rule.selection
            fields["set_rule"] = {
                "decides": decides,
                "zero_division": self.set_rule.zero_division,
                "uncounted": self.uncounted,
                "gate": gate and gate._asdict(),
                "scaling": scaling and scaling._asdict(),
            }
        return fields

    @classmethod
    def decode(
        cls,
        sets: SetsEntry | None,
        calibration: dict[str, Any] | None,
        cuts: Data,
        set_rule: SetRuleEntry | None,
    ) -> "Steps":
        """From the checked fields of a document."""
        steps = cls(
            layout=None if sets is None else SetLayout(sets.ndim, sets.item_axes),
            calibration=None if calibration is None else _calibration_of(calibration),
            cuts=None if cuts is None else from_json(cuts),
        )
        if set_rule is None:
            return steps
        return steps._replace(set_rule=_set_rule_of(set_rule), uncounted=set_rule.uncounted)


NO_STEPS = Steps()


def as_json(value: Any) -> Any:
    """Arrays as lists, and infinity, which JSON lacks, as text."""
    if isinstance(value, np.ndarray | tuple):
        return [as_json(each) for each in value]
    if isinstance(value, float) and math.isinf(value):
        return str(float(value))
    return plain(value)


def from_json(value: Any) -> float | Floats:
    """Undo `as_json`, for numbers."""
    numbers = np.array(value, np.float64)  # It reads the text "inf" too.
    return numbers if numbers.ndim else float(numbers)


def _calibration_of(document: dict[str, Any]) -> Calibration:
    try:
        kind, fields = open_document(document)
        if kind != "calibration":
            raise ValueError(f"its 'format' is 'fbeta.{kind}'")
        return calibration_from_fields(fields)
    except ValueError as error:
        raise ValueError(f"in `calibration`: {error}") from None


def _set_rule_of(entry: SetRuleEntry) -> "SetRule":
    with postponing_forks():  # These load Numba, which a threshold rule does without.
        from fbeta._calibrate.scaling import Scaling
        from fbeta._rule.gate import Gate
        from fbeta._rule.set_rule import Selection, SetRule

    gate = None if entry.gate is None else Gate(*astuple(entry.gate))
    scaling = None if entry.scaling is None else Scaling(*astuple(entry.scaling))
    return SetRule(Selection(entry.decides, scaling), gate, entry.zero_division)
