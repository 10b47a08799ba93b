"""``method="expected"``: calibrating a batch's scores, and deciding on it as a whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fbeta._calibrate.calibration import Calibration, calibrated_classes, class_probabilities
from fbeta._core.types import Bools, Floats, Ints
from fbeta._decide.decide import decide
from fbeta._learn.wrapper.target import Target
from fbeta._moved import with_current_names


@dataclass(frozen=True)
class Decider:
    """From a batch's scores to positions in `Target.labels`."""

    target: Target
    calibration: Calibration
    seen: Bools  # Whether each label ever was positive.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(with_current_names(state))

    def suits(self, scores: Floats) -> bool:
        """Whether they are a batch. Alone, any row would be selected, having nothing to lose."""
        target = self.target
        return len(scores) > 1 or target.average == "samples" or target.objective.empty > 0

    def __call__(self, scores: Floats) -> Ints:
        """Calibrate, then decide."""
        target = self.target
        measure = target.measure
        # An empty set does not count, so staying empty never pays.
        if target.objective.ignore_empty:
            measure["zero_division"] = 0
        if target.exclusive:
            proba = class_probabilities(scores, target.response.logits)
            proba = calibrated_classes(self.calibration, proba)
            return np.asarray(decide(proba, class_axis=1, **measure).labels)
        proba = self.calibration.predict(scores, check_scale=False) * self.seen
        limits = target.item_limits._asdict()
        decision = decide(proba, average=target.average, **limits, **measure)
        return np.asarray(decision.selected, np.intp)
