"""The cuts that the report sets beside the rule: those near the best, and a menu of others."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fbeta._assess.outlook import Outlook, outlook_of
from fbeta._core.arithmetic import ratio
from fbeta._core.types import Bools, Floats
from fbeta._data.score_scale import upright
from fbeta._data.task import LabelledTask
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import Threshold
from fbeta._tune.curve import Curve, curve_of
from fbeta._tune.cuts.best_cut import readable_thresholds
from fbeta._tune.cuts.sweep import allowed_cuts

_NEAR_BEST = 0.01
# The menu's cuts select about so many times as much as the rule.
_MULTIPLES = (0.5, 0.75, 1.5, 2)
# For the sake of a shorter decimal, a cut may move across one in so many of the cuts around it.
_LEEWAY = 20


class Choice(NamedTuple):
    """A row of the menu: a plain threshold, or the same approach under another beta."""

    outlook: Outlook
    threshold: float | None = None
    beta: float | None = None
    is_allowed: bool = True
    meets_floors: bool = True  # On these rows, though perhaps without the margin that allows it.


class PlainCuts(NamedTuple):
    """Every value of one threshold for all the items, from the one that selects nothing."""

    task: LabelledTask
    curve: Curve
    is_allowed: Bools

    @classmethod
    def of(cls, task: LabelledTask) -> Self:
        """Trace a task of binary labels."""
        curve = curve_of(task)
        return cls(task, curve, _allowed(task, curve.thresholds))

    @property
    def allowed_scores(self) -> Floats:
        return np.where(self.is_allowed, self.curve.score, -np.inf)

    @property
    def tolerance(self) -> float:
        """How much a cut may lose, and still be near the best."""
        return self.task.objective.tolerance(_NEAR_BEST, self.allowed_scores.max())

    @property
    def near_best(self) -> list[float] | None:
        """The ends of the unbroken range of allowed cuts around the best, if that selects any."""
        scores = self.allowed_scores
        if not (best := int(scores.argmax())):
            return None
        worse = np.flatnonzero(scores < scores[best] - self.tolerance)
        first = max(1, worse[worse < best].max(initial=0) + 1)
        last = worse[worse > best].min(initial=len(scores)) - 1
        leeway = (last - first) // _LEEWAY
        ends = (first, min(first + leeway, best)), (max(last - leeway, best), last)
        return sorted(self._readable(*end) for end in ends)

    def menu(self, rule: Outlook) -> list[Choice]:
        """Return a few cuts that select less than the rule, and a few that select more."""
        if not self.is_allowed.any():
            return []
        sizes = rule.positives * ratio(self.curve.recall, self.curve.precision)
        own = rule.selected.estimate
        wanted = np.multiply(_MULTIPLES, own or rule.positives)
        nearest = {int(np.abs(sizes - size).argmin()) for size in wanted}
        cuts = [self._cut_near(at) for at in sorted(nearest) if at]
        return [cut for cut in cuts if not np.isclose(cut.outlook.selected.estimate, own)]

    def _cut_near(self, at: int) -> Choice:
        task = self.task
        threshold = self._readable(at - at // _LEEWAY, at)
        predicted = Pipeline(Threshold(threshold), limits=task.item_limits).predict(task)
        place = np.count_nonzero(_sign(task) * (self.curve.thresholds - threshold) >= 0) - 1
        outlook = outlook_of(task.with_values(predicted))
        without_margin = replace(task, floors=task.floors._replace(confidence=None))
        (meets,) = _allowed(without_margin, np.array([threshold]))
        return Choice(outlook, threshold, is_allowed=self.is_allowed[place], meets_floors=meets)

    def _readable(self, first: int, last: int) -> float:
        """Return a short decimal that makes one of the cuts from `first` to `last`."""
        sign = _sign(self.task)
        thresholds = self.curve.thresholds
        upper = sign * thresholds[[first]]
        lower = sign * thresholds[last + 1 : last + 2]
        if not len(lower):  # The last cut has no lower end, so the lowest score is one.
            lower = sign * thresholds[-1:] if first < last else np.array([-np.inf])
        return sign * float(readable_thresholds(lower, upper, self.task.values.precision)[0])


def _allowed(task: LabelledTask, thresholds: Floats) -> Bools:
    """Mark the cuts that keep to the floors. No shared cut is known to meet each label's own."""
    if not task.floors.given or task.per_label:
        return np.full(len(thresholds), not task.floors.given)
    return allowed_cuts(upright(task, probabilities=False), thresholds * _sign(task))


def _sign(task: LabelledTask) -> int:
    """Return the factor that makes the high scores the positives."""
    return -1 if task.lower_is_positive else 1
