"""What the two SVMs share: their parameters, and recovery from the collapse to w = 0."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._base.messages import warn
from fbeta._base.scalars import check_choice, check_flag, check_number
from fbeta._base.types import Bools
from fbeta._estimators.linear.learner import Learner, Plan
from fbeta._estimators.linear.results import Trained, for_labels
from fbeta._margin.penalty import Penalty

# A fold's model only places the threshold, which sampling noise moves far more than this does.
_FOLD_TOL = 0.01


class MarginLearner(Learner):
    """A learner with a margin objective, whose optimum can be w = 0."""

    @abstractmethod
    def _solve(self, examples: Any, truth: Bools, penalty: Penalty, tol: float) -> Trained:
        """Minimise the objective once."""

    def _parse_parameters(self) -> Plan:
        super()._parse_parameters()
        check_number(self.tol, "tol", 0, 1, ends="()")
        if isinstance(self.positive_weight, str):
            check_choice(self.positive_weight, "positive_weight", ("auto",))
        else:
            check_number(self.positive_weight, "positive_weight", 0, ends="()")
        return Plan(self.average, check_flag(self.tune_threshold, "tune_threshold"))

    def _train(self, examples: Any, truth: Bools, whole: Trained | None) -> Trained:
        def solve(weight: float, tol: float) -> Trained:
            penalty = Penalty(float(self.C), float(self.beta), weight)
            return replace(self._solve(examples, truth, penalty, tol), positive_weight=weight)

        if whole is not None:
            return solve(whole.positive_weight, max(self.tol, _FOLD_TOL))
        if self.positive_weight != "auto":
            return solve(float(self.positive_weight), self.tol)
        model = solve(1.0, self.tol)
        balance = float(np.count_nonzero(~truth) / np.count_nonzero(truth))
        if not model.collapsed or balance <= 1:
            return model
        self._say(f"the optimum is w = 0; training again with positive_weight={balance:.4g}")
        return replace(solve(balance, self.tol), recovered=True)

    def _finish(self, models: Sequence[Trained], names: Sequence[object]) -> None:
        self.positive_weight_ = self._each([model.positive_weight for model in models])
        recovered = [model.recovered and not model.collapsed for model in models]
        if any(recovered):
            where = for_labels(recovered, names)
            warn(
                f"the model collapsed to w = 0{where}, as it can on hard imbalanced data, and was "
                "trained again with positive_weight = negatives / positives (see positive_weight_)"
            )
        collapsed = [model.collapsed for model in models]
        if any(collapsed):
            where = for_labels(collapsed, names)
            advice = "the features may carry no linear signal, or they or C may be too small"
            if self.positive_weight != "auto":
                advice = f"try positive_weight='auto'; if that fails too, {advice}"
            warn(f"the model collapsed to w = 0{where}, and has learnt nothing: {advice}")
