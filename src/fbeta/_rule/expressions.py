"""A rule as an expression, which an engine evaluates where the scores are.

Scores are cast to doubles, as they are in memory. Most engines order NaN above every number, and
the rest make any comparison with it false. Under either convention ``NaN <= x`` is false, so every
test that NaN must fail is written that way round.
"""

import math
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add, and_

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Data
from fbeta._data.conversion import Names, are_unnamed
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import SavedPredictor, Threshold, WeightedArgmax
from fbeta._rule.syntaxes import EngineSyntax, Expression, name_of

_LARGEST = sys.float_info.max
# Each class's probability repeats every logit, so the SQL for this many is about a megabyte.
_MOST_LOGITS = 50
_FOR_ONE_ROW = (Threshold, WeightedArgmax)  # A subclass may predict otherwise.


@dataclass(frozen=True, kw_only=True)
class Formula:
    """What a rule computes from one row, in an engine's syntax."""

    syntax: EngineSyntax
    pipeline: Pipeline[SavedPredictor]
    labels: tuple[Hashable, ...]
    columns: Names | None
    logits: bool
    lower_is_positive: bool

    def __post_init__(self) -> None:
        predictor, calibration, limits = self.pipeline
        if limits.given:
            reason = "has min_items or max_items"
        elif calibration is not None:
            reason = "calibrates its scores"
        elif type(predictor) not in _FOR_ONE_ROW:
            reason = "decides items together"
        else:
            return
        raise ValueError(
            f"this rule {reason}, so it cannot be an expression or SQL; fetch the scores and pass "
            "them to predict, or tune a plain threshold or a rule for exclusive classes"
        )

    def of(self, scores: Data) -> Data:
        """Return the expression for a column. Many labels get a list or a mapping, as was given."""
        predictor = self.pipeline.predictor
        if isinstance(predictor, WeightedArgmax):
            keys = self._keys_in_order(scores, len(self.labels), classes=self.labels)
            return self._class_of([scores[key] for key in keys], predictor)
        assert isinstance(predictor, Threshold)
        if isinstance(predictor.values, np.ndarray):
            keys = self._keys_in_order(scores, len(predictor.values))
            thresholds = dict(zip(keys, predictor.values, strict=True))
        elif keys := _keys_of(scores):
            thresholds = dict.fromkeys(keys, predictor.values)
        else:
            return self._is_selected(scores, predictor.values)
        tests = {key: self._is_selected(scores[key], thresholds[key]) for key in _keys_of(scores)}
        return tests if isinstance(scores, Mapping) else list(tests.values())

    def _keys_in_order(self, scores: Data, count: int, classes: Names = ()) -> list[Hashable]:
        """Find the rule's columns: in a list by position, and in a mapping as in a frame."""
        keys = _keys_of(scores)
        if len(keys) != count:
            raise ValueError(
                f"this rule needs a list or a mapping of {count} columns, one for each "
                f"{'class' if classes else 'label'}" + (f", not {len(keys)}" if keys else "")
            )
        columns = None if are_unnamed(self.columns) else self.columns
        if not isinstance(scores, Mapping):
            _check_order(scores, columns or classes)
            return keys
        by_name = {str(key): key for key in keys}
        for names in (columns, classes or range(count)):
            if names and by_name.keys() == set(map(str, names)):
                return [by_name[str(name)] for name in names]
        if columns or by_name.keys() & map(str, classes):
            raise ValueError(
                f"columns are matched by name, and this rule's are {listing(columns or classes)}, "
                f"not {listing(keys)}; pass a mapping from each of the rule's names to its column"
            )
        return keys

    def _is_selected(self, column: Data, threshold: float) -> Expression:
        """Return a test that is never null, so that its negation gives all the other rows."""
        literal = self.syntax.literal
        score = self.syntax.as_double(column)
        is_present = self.syntax.is_not_null(score)
        if not self.lower_is_positive:
            score, threshold = self.syntax.negated(score), -threshold
        # SQL has no literal for infinity.
        if threshold == -math.inf:
            return is_present & literal(False)
        return is_present & (score <= literal(min(float(threshold), _LARGEST)))

    def _class_of(self, columns: list[Data], predictor: WeightedArgmax) -> Expression:
        """Return the class with the highest ``scale * p - offset``, or null for a bad score."""
        syntax = self.syntax
        scores = [syntax.as_double(column) for column in columns]
        are_finite = [syntax.abs(score) <= syntax.literal(_LARGEST) for score in scores]
        if self.lower_is_positive:
            scores = [syntax.negated(score) for score in scores]
        if self.logits:
            scores = self._softmax(scores)
        terms = zip(predictor.scale.tolist(), scores, predictor.offset.tolist(), strict=True)
        values = [p * syntax.literal(scale) - syntax.literal(offset) for scale, p, offset in terms]
        label = self._label_of_highest(values, self.labels)
        return syntax.where(reduce(and_, are_finite), label, syntax.literal(None))

    def _softmax(self, logits: list[Expression]) -> list[Expression]:
        """Return the probabilities. Where a term overflows, the probability is rightly 0."""
        if len(logits) > _MOST_LOGITS:
            raise ValueError(
                f"the softmax of more than {_MOST_LOGITS} classes is too long for an expression or "
                "SQL; store probabilities, and tune the rule on those"
            )
        exp = self.syntax.exp
        totals = [reduce(add, [exp(other - own) for other in logits]) for own in logits]
        return [self.syntax.literal(1.0) / total for total in totals]

    def _label_of_highest(self, values: list[Expression], labels: Sequence[Hashable]) -> Expression:
        """Return the label of the highest value: of equals, the first.

        An expression cannot name a value to use it again. Halving the classes repeats each value
        only a logarithmic number of times.
        """
        if len(values) == 1:
            return self.syntax.literal(labels[0])
        half = len(values) // 2
        return self.syntax.where(
            self._greatest(values[:half]) >= self._greatest(values[half:]),
            self._label_of_highest(values[:half], labels[:half]),
            self._label_of_highest(values[half:], labels[half:]),
        )

    def _greatest(self, values: list[Expression]) -> Expression:
        return self.syntax.greatest(*values) if len(values) > 1 else values[0]


def _check_order(expressions: Sequence[Expression], names: Names) -> None:
    """Refuse a list of the rule's own columns in another order."""
    given = list(map(name_of, expressions))
    wanted = list(map(str, names))
    if given != wanted and sorted(given) == sorted(wanted):
        raise ValueError(
            f"a list of expressions goes by position, and this rule's order is {listing(names)}, "
            f"not {listing(given)}; reorder them, or pass a mapping from each name to its column"
        )


def _keys_of(scores: Data) -> list[Hashable]:
    """Return a mapping's keys or a list's positions. A single column has none."""
    if isinstance(scores, Mapping):
        return list(scores)
    return list(range(len(scores))) if isinstance(scores, list | tuple) else []
