"""What the two SVMs share: their parameters, the choice of C, and recovery from collapse."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fbeta._core.messages import warn
from fbeta._core.scalars import check_choice, check_flag, check_integer, check_number
from fbeta._core.types import Bools
from fbeta._learn.linear.feature_map import Rbf
from fbeta._learn.linear.held_out import Folds, FoldScores
from fbeta._learn.linear.learner import Learner, Plan
from fbeta._learn.linear.results import Choice, Trained, for_labels
from fbeta._learn.linear.selection import Trial, best_trial, candidates, trials
from fbeta._learn.margin.linear import linear_path
from fbeta._learn.margin.penalty import Penalty
from fbeta._learn.margin.rows import Rows
from fbeta._learn.margin.solver import Solution, is_collapse

# A fold's model only places the threshold, which sampling noise moves far more than this does.
_FOLD_TOL = 0.01
# On a path, each solve also builds on the last.
_PATH_TOL = 0.05
# Models that save less than this share of the objective of w = 0 have all but collapsed.
_LEAST_GAIN = 1e-3
_ITERATIONS_PER_LINE = 10
# The parameters that the first release's pickles lack.
_LATER_PARAMETERS = {"kernel": "linear", "gamma": "scale", "n_components": 500}


class MarginLearner(Learner):
    """A learner with a margin objective, whose optimum can be w = 0."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_LATER_PARAMETERS | state)
        if "coef_" in state and "C_" not in state:
            self.C_ = self._each([self.C] * len(self.coef_))

    @abstractmethod
    def _path(
        self, examples: Any, truth: Bools, penalties: Sequence[Penalty], tol: float
    ) -> Iterator[Trained]:
        """Minimise the objective under each penalty in turn, starting from the last answer."""

    def _parse_parameters(self) -> Plan:
        plan = super()._parse_parameters()
        check_number(self.tol, "tol", 0, 1, ends="()")
        _positive_or(self.positive_weight, "positive_weight", "auto")
        kernel = check_choice(self.kernel, "kernel", ("linear", "rbf"))
        rbf = Rbf(
            gamma=_positive_or(self.gamma, "gamma", "scale"),
            n_components=check_integer(self.n_components, "n_components", 1),
        )
        return plan._replace(
            average=self.average,
            tune_threshold=check_flag(self.tune_threshold, "tune_threshold"),
            kernel=rbf if kernel == "rbf" else None,
        )

    def _parse_C(self) -> float | None:
        if self.C is None:  # No one value suits a kernel's features.
            return None if self.kernel == "rbf" else 1.0
        return _positive_or(self.C, "C", "auto")

    def _choose(self, examples: Rows, folds: Folds, plan: Plan) -> tuple[Choice, FoldScores | None]:
        if not plan.has_choices or not folds.hold_out_both_classes:
            return plan.first_choice._replace(positive_weight=self._weight), None
        best = {name: self._best_trial(examples, name, folds, plan) for name in plan.poolings}
        pooling = max(best, key=lambda name: best[name].score)
        penalty, score, _, fold_scores = best[pooling]
        self._say(f"chose {self._setting(penalty.C, pooling)}: held-out F {score:.4f}")
        return Choice(penalty.C, pooling, penalty.positive_weight), fold_scores

    def _best_trial(self, examples: Rows, pooling: str, folds: Folds, plan: Plan) -> Trial:
        pooled = self._pooled(examples, pooling)
        path = partial(self._path, tol=max(self.tol, _PATH_TOL))

        def walk(weight: float) -> Iterator[Trial]:
            values = [plan.C] if plan.C else candidates(pooled.instances, weight)
            penalties = [Penalty(C, float(self.beta), weight) for C in values]
            for trial in trials(path, pooled, folds, penalties, plan.tune_threshold):
                setting = self._setting(trial.penalty.C, pooling)
                self._say(f"{setting}: held-out F {trial.score:.4f}")
                yield trial

        steps = walk(self._weight)
        first = next(steps)
        balance = _balance(folds.truth)
        if self.positive_weight == "auto" and first.gain < _LEAST_GAIN and balance > 1:
            self._say(f"the optimum is near w = 0; trying again with positive_weight={balance:.4g}")
            steps = walk(balance)
            first = next(steps)
        return best_trial(first, steps)

    def _setting(self, C: float, pooling: str) -> str:
        """Words for one of the choices."""
        return f"C={C:g}"

    @property
    def _weight(self) -> float:
        """The positive weight to try first."""
        return 1.0 if self.positive_weight == "auto" else float(self.positive_weight)

    def _train(self, examples: Any, truth: Bools, choice: Choice, whole: Trained | None) -> Trained:
        def solve(weight: float, tol: float) -> Trained:
            penalty = Penalty(choice.C, float(self.beta), weight)
            model = next(self._path(examples, truth, [penalty], tol))
            return replace(model, positive_weight=weight)

        if whole is not None:
            return solve(whole.positive_weight, max(self.tol, _FOLD_TOL))
        model = solve(choice.positive_weight, self.tol)
        balance = _balance(truth)
        can_recover = self.positive_weight == "auto" and balance > choice.positive_weight
        if not (model.collapsed and can_recover):
            return model
        self._say(f"the optimum is w = 0; training again with positive_weight={balance:.4g}")
        return replace(solve(balance, self.tol), recovered=True)

    def _convex_path(
        self, rows: Rows, truth: Bools, penalties: Sequence[Penalty], tol: float, max_iter: int
    ) -> Iterator[Trained]:
        """`_path` for examples that have no latent choice."""
        shown = 0

        def watch(best: Solution) -> None:
            nonlocal shown
            line = best.n_iter // _ITERATIONS_PER_LINE
            if line not in (0, shown):
                self._say(_progress(best))
            shown = line

        for best in linear_path(rows.instances, truth, penalties, tol, max_iter, watch):
            self._say(f"{_progress(best)}, done")
            converged = best.meets(tol)
            yield Trained(
                w=best.w,
                objectives=np.array([best.objective]),
                n_iter=best.n_iter,
                converged=converged,
                gap=best.gap,
                collapsed=converged and is_collapse(best.objective, best.at_zero),
            )

    def _finish(
        self, models: Sequence[Trained], choices: Sequence[Choice], names: Sequence[object]
    ) -> None:
        self.C_ = self._each([choice.C for choice in choices])
        self.positive_weight_ = self._each([model.positive_weight for model in models])
        collapsed = [model.collapsed for model in models]
        if any(collapsed):
            where = for_labels(collapsed, names)
            signal = "linear signal" if self.kernel == "linear" else "signal"
            advice = f"the features may carry no {signal}, or they or C may be too small"
            if self.positive_weight != "auto":
                advice = f"try positive_weight='auto'; if that fails too, {advice}"
            warn(f"the model collapsed to w = 0{where}, and has learnt nothing: {advice}")


def _positive_or(value: object, name: str, word: str) -> float | None:
    """A positive number, or None for the `word` that leaves it to the data."""
    if not isinstance(value, str):
        return check_number(value, name, 0, ends="()")
    if value != word:
        raise ValueError(f"{name} must be a positive number or {word!r}, not {value!r}")
    return None


def _balance(truth: Bools) -> float:
    return float(np.count_nonzero(~truth) / np.count_nonzero(truth))


def _progress(best: Solution) -> str:
    return f"iteration {best.n_iter}: objective {best.objective:.6g}, gap {best.gap:.3g}"
