"""`Rule`: what tuning found, ready for new scores."""

from collections.abc import Hashable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from fbeta._arrays.conversion import as_array
from fbeta._arrays.names import Names, are_unnamed, known_columns
from fbeta._backends.backend import Backend
from fbeta._backends.choice import open_array
from fbeta._base.messages import advice, listing
from fbeta._base.types import Array, Bools, Data, Floats
from fbeta._expected.class_rule import ClassRule, assign
from fbeta._input.checks import check_finite
from fbeta._input.class_scores import classes_first, columns_of_classes, parse_class_axis
from fbeta._input.direction import turn
from fbeta._input.score_range import ScoreRange
from fbeta._objectives.registry import metric_name
from fbeta._saved.documents import write_document
from fbeta._saved.output import PathLike
from fbeta._thresholds.rule_file import encode_rule


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rule:
    """A tuned rule. Get one from `tune`, `Tally.tune` or `load`.

    Attributes
    ----------
    threshold : float, ndarray of shape (n_labels,) or None
        An item is positive when ``score >= threshold``; ``inf`` selects nothing. One a label
        under ``average="macro"``, and None for exclusive classes.
    scale, offset : ndarray of shape (n_classes,) or None
        For exclusive classes: an item gets the class with the highest ``scale * p - offset``.
    tuning_score : float
        The score on the tuning rows. It is optimistic: `evaluate` gives the score on new ones.
    precision, recall : float or ndarray
        On the tuning rows: for each label or class if they have a rule each, and otherwise of the
        pooled counts. They are 0 where they would divide by zero.
    max_loss : float
        For a rule from a `Tally`, the most that `tuning_score` can be below the exact best.
    beta, metric : float, str
        The measure that was tuned for; "custom" for a function, which the rule does not keep.
    labels : tuple
        What `predict` answers with: the negative and the positive label, or the classes. A
        negative label that tuning never saw, and that has no usual value, is None.
    columns : tuple or None
        The names of the score columns, if they had any.
    class_axis : int or None
        For exclusive classes, their axis.
    logits : bool
        For exclusive classes, whether scores go through a softmax first.
    lower_is_positive : bool
        Whether it was tuned with ``--lower-is-positive``. Then ``score <= threshold`` is positive,
        ``-inf`` selects nothing, and the scores of exclusive classes are negated first.
    certificate : dict or None
        If it was tuned with ``confidence``: that, and the floors that hold with it on the
        population. It says nothing of a label whose threshold is ``inf``.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.tune(["ok", "fraud", "ok"], [0.1, 0.8, 0.3], pos_label="fraud")
    Rule(threshold=0.6, tuning F1=1, precision=1, recall=1)
    """

    threshold: float | Floats | None
    scale: Floats | None = None
    offset: Floats | None = None
    tuning_score: float
    precision: float | Floats
    recall: float | Floats
    max_loss: float = 0.0
    beta: float
    metric: str
    labels: tuple[Hashable, ...]
    columns: Names | None = None
    class_axis: int | None = None
    logits: bool = False
    lower_is_positive: bool = False
    certificate: dict[str, Any] | None = None
    _score_range: ScoreRange | None = None  # Of the tuning scores, if it is known.

    def predict(self, scores: Data) -> Data:
        """Apply the rule.

        Parameters
        ----------
        scores : array-like, sparse matrix or Dask array
            Any shape for one threshold; a column a label for several. A data frame's columns are
            found by name.

        Returns
        -------
        array
            In the tuning labels' own values, with the shape and column order of `scores` (less
            the axis of exclusive classes). Lazy for Dask input; sparse and boolean for sparse.

        Warns
        -----
        UserWarning
            If scores in memory cannot be on the scale that the rule was tuned on.

        Examples
        --------
        >>> import fbeta
        >>> fbeta.tune([-1, 1], [0.2, 0.6]).predict([0.9, 0.1])
        array([ 1, -1])
        """
        values = open_array(scores, "scores")
        if self.scale is not None and self.offset is not None:
            predicted = self._classify(values, ClassRule(self.scale, self.offset))
        else:
            selects = np.less_equal if self.lower_is_positive else np.greater_equal
            marks = values.mark_items(partial(_select, selects), self._thresholds_for(values))
            predicted = values.labelled(marks, as_array(self.labels, "labels"))
        if self._score_range:
            self._score_range.check(values, "rule")
        return predicted

    def save(self, path: PathLike) -> None:
        """Write the rule as JSON, whole or not at all. `load` reads it back.

        Parameters
        ----------
        path : str or path-like

        Examples
        --------
        >>> import fbeta, pathlib, tempfile
        >>> rule = fbeta.tune([0, 1], [0.2, 0.6])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rule.save(pathlib.Path(folder, "rule.json"))
        ...     fbeta.load(pathlib.Path(folder, "rule.json")) == rule
        True
        """
        version, document = encode_rule(self._fields(), self._score_range)
        write_document(path, "rule", document, version)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return NotImplemented
        pairs = zip(self._fields().values(), other._fields().values(), strict=True)
        return all(
            np.array_equal(a, b) if isinstance(a, np.ndarray) else np.all(a == b) for a, b in pairs
        )

    def __repr__(self) -> str:
        score = f"tuning {metric_name(self.metric, self.beta)}={self.tuning_score:.4g}"
        if self.threshold is None:
            parts = [f"{len(self.labels)} exclusive classes", score]
        elif isinstance(self.threshold, np.ndarray):
            parts = [f"threshold=[{listing(self.threshold)}]", score]
        else:
            parts = [f"threshold={self.threshold!r}", score]
            parts += [f"precision={self.precision:.4g}", f"recall={self.recall:.4g}"]
        if self.lower_is_positive:
            parts.append("lower is positive")
        if self.certificate:
            parts.append(f"certified at {self.certificate['confidence']}")
        if self.max_loss:
            parts.append(f"max_loss={self.max_loss:.2g}")
        return f"Rule({', '.join(parts)})"

    def _fields(self) -> dict[str, Any]:
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: getattr(self, name) for name in names}

    def _classify(self, scores: Backend, rule: ClassRule) -> Array:
        by_class = columns_of_classes(scores.columns, list(self.labels))
        if scores.columns and by_class is not None and are_unnamed(self.columns):
            scores = scores.in_order(tuple(scores.columns[at] for at in by_class))
        else:
            scores = scores.in_order(self.columns)
        axis = parse_class_axis(scores, self.class_axis)
        if len(axis.order) != len(self.labels):
            batch = advice(python="scores[None]", shell="a batch of one")
            raise ValueError(
                f"this rule has {len(self.labels)} classes on axis {self.class_axis}, but scores "
                f"has the shape {scores.shape}; if that is a single case, pass {batch}"
            )
        if self.lower_is_positive:
            scores = turn(scores, probabilities=False)
        p = classes_first(scores, axis.position, logits=self.logits, any_scale=True)
        codes = assign(p.reshape(len(p), p[0].size), *rule)
        return as_array(self.labels, "labels")[codes.reshape(axis.item_shape(scores.shape))]

    def _thresholds_for(self, scores: Backend) -> Floats:
        """The thresholds in float64, in the order of the columns given."""
        thresholds = np.asarray(self.threshold, np.float64)
        if thresholds.ndim == 0:
            return thresholds
        known = known_columns(scores.shape, scores.columns, self.columns)
        if scores.shape[1:] != thresholds.shape:
            raise ValueError(
                f"this rule has {len(thresholds)} labels, so scores needs the shape "
                f"(rows, {len(thresholds)}), not {scores.shape}"
            )
        return thresholds[known]


def _select(selects: np.ufunc, scores: Backend, thresholds: Array) -> Bools:
    check_finite(scores, scores.name)
    return np.asarray(selects(scores.items, thresholds))
