"""The steps from a task's scores to a prediction: a calibration, a predictor, and limits."""

from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from fbeta._calibrate.calibration import Calibration, apply_calibration
from fbeta._core.constraints import NO_ITEM_LIMITS, ItemLimits
from fbeta._core.types import Data
from fbeta._data.backends.cuda import Cuda
from fbeta._data.score_scale import turn
from fbeta._data.task import ClassTask, Task
from fbeta._rule.limits import within_limits
from fbeta._rule.predictors import Predictor, Threshold

AnyPredictor = TypeVar("AnyPredictor", bound=Predictor, covariant=True)


class Pipeline(NamedTuple, Generic[AnyPredictor]):
    """What a method of tuning learns.

    It works on tasks, as cross-validation needs. A `Rule` is its facade for a user's own arrays.
    """

    predictor: AnyPredictor
    calibration: Calibration | None = None
    limits: ItemLimits = NO_ITEM_LIMITS

    def predict(self, task: Task) -> Data:
        """Return booleans in the form of the scores, or each item's position among the classes."""
        return task.values.from_items(self.predict_items(task))

    def predict_items(self, task: Task) -> Data:
        """Return the same for the stored items alone, which differs for a sparse matrix."""
        task = self.prepared(task)
        predicted = self.predictor.predict(task)
        return within_limits(task, predicted) if self._limits_afterwards else predicted

    def predict_on_device(self, task: Task, scores: Cuda) -> Data:
        """Return the same as a tensor on the scores' device, or None if the host must do it."""
        if self.calibration is not None or task.lower_is_positive or self._limits_afterwards:
            return None
        return self.predictor.predict_on_device(self.prepared(task), scores)

    @property
    def _limits_afterwards(self) -> bool:
        return self.limits.given and not self.predictor.decides_sets

    def prepared(self, task: Task) -> Task:
        """Return the task as the predictor takes it: with limits, upright and calibrated."""
        if task.item_limits != self.limits:
            task = replace(task, item_limits=self.limits)
        # A threshold is stated on the user's own scale, so it needs no turning.
        if task.lower_is_positive and not isinstance(self.predictor, Threshold):
            has_any_scale = task.logits or isinstance(task, ClassTask) or task.pairs is not None
            turned = turn(task.values, probabilities=not has_any_scale)
            task = replace(task, values=turned, lower_is_positive=False)
        if self.calibration is not None:
            task = apply_calibration(self.calibration, task)
        return task
