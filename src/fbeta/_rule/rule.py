"""`Rule`: what tuning found, ready for new scores."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from itertools import starmap
from typing import Any

import numpy as np

from fbeta._core.atomic_writes import PathLike
from fbeta._core.devices import beside
from fbeta._core.documents import make_document, write_document
from fbeta._core.measure_names import metric_name
from fbeta._core.messages import check_flag, listing
from fbeta._core.types import Data, Floats
from fbeta._data.conversion import Names
from fbeta._data.score_scale import ScoreRange
from fbeta._rule.applying import predict
from fbeta._rule.file_layout import FileLayout
from fbeta._rule.rule_file import encode_rule
from fbeta._rule.steps import NO_STEPS, Steps


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rule:
    """A tuned rule. Get one from `tune`, `Tally.tune` or `load`.

    Attributes
    ----------
    threshold : float, ndarray of shape (n_labels,) or None
        An item is positive when ``score >= threshold``; ``inf`` selects nothing. One a label
        under ``average="macro"``. None for exclusive classes, "stacked" and "expected".
    scale, offset : ndarray of shape (n_classes,) or None
        For exclusive classes: an item gets the class with the highest ``scale * p - offset``. None
        if the rule decides each set.
    tuning_score : float
        The score on the tuning rows. It is optimistic: `evaluate` gives the score on new ones. It
        is NaN if every set was left out.
    precision, recall : float or ndarray
        On the tuning rows: for each label or class if they have a rule each, and otherwise of the
        pooled counts. They are 0 where they would divide by zero.
    rate : float, ndarray or None
        Likewise, the weighted share of the tuning items that it selects. None for a rule that was
        stored before version 0.2.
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
        If `threshold` is None, whether the scores are taken for logits.
    min_items, max_items : int, int or None
        The limits on what is selected from each row or set.
    lower_is_positive : bool
        Whether it was tuned with ``lower_is_positive``. Then ``score <= threshold`` is positive,
        ``-inf`` selects nothing, and the scores of exclusive classes are negated first.
    certificate : dict or None
        The floors that hold on new rows, the "confidence" with which they do, and whether that
        bound is "exact". It says nothing of a label whose threshold is ``inf``.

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
    rate: float | Floats | None = None
    max_loss: float = 0.0
    beta: float
    metric: str
    labels: tuple[Hashable, ...]
    columns: Names | None = None
    class_axis: int | None = None
    logits: bool = False
    lower_is_positive: bool = False
    certificate: dict[str, Any] | None = None
    min_items: int = 0
    max_items: int | None = None
    _score_range: ScoreRange | None = None  # Of the tuning scores, if it is known.
    _steps: Steps = NO_STEPS
    _file_layout: FileLayout | None = None  # From the library, it has only `is_matrix`.

    def predict(self, scores: Data, *, by: Data = None, check_scale: bool = True) -> Data:
        """Apply the rule.

        Parameters
        ----------
        scores : number, array-like, list of cases, sparse matrix or Dask array
            Any shape for one threshold; a column a label for several. A data frame's columns are
            found by name. A rule that decides each set takes a batch, or a single case.
        by : array-like, optional
            Each item's key, for a rule that decides or limits the keyed sets it was tuned on. A
            plain threshold gives the same answer with any keys.
        check_scale : bool, default True
            Whether to refuse scores that cannot be on the scale that the rule was tuned on.

        Returns
        -------
        array
            In the tuning labels' own values, with the shape and column order of `scores` (less
            the axis of exclusive classes). Sparse and boolean for sparse input. Lazy for Dask
            input, and a series or a frame if that is one whose rows were shuffled or sorted.

        Raises
        ------
        ValueError
            If the scores are logits and the rule is for probabilities, or the reverse. For Dask
            input, each block is checked when it is computed.

        Examples
        --------
        >>> import fbeta
        >>> fbeta.tune([-1, 1], [0.2, 0.6]).predict([0.9, 0.1])
        array([ 1, -1])
        >>> fbeta.tune(["ok", "fraud"], [0.2, 0.6], pos_label="fraud").predict(0.9)
        'fraud'
        """
        rule = self if check_flag(check_scale, "check_scale") else replace(self, _score_range=None)
        return beside(scores, predict(rule, scores, by))

    @property
    def _tells_columns_apart(self) -> bool:
        return isinstance(self.threshold, np.ndarray) or self._steps.goes_by_column

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `save` writes, to keep in a model's metadata. `load` takes it.

        Returns
        -------
        dict

        Examples
        --------
        >>> import fbeta
        >>> document = fbeta.tune([0, 1], [0.2, 0.6]).to_dict()
        >>> document["threshold"], fbeta.load(document).predict(0.5)
        (0.4, 1)
        """
        return make_document("rule", encode_rule(self))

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
        write_document(path, self.to_dict())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return NotImplemented
        pairs = zip(self._fields().values(), other._fields().values(), strict=True)
        return self._steps.encode() == other._steps.encode() and all(starmap(_are_equal, pairs))

    def __repr__(self) -> str:
        score = f"tuning {metric_name(self.metric, self.beta)}={self.tuning_score:.4g}"
        if self.class_axis is not None:
            parts = [f"{len(self.labels)} exclusive classes", score]
        elif self.threshold is None:
            parts = [score]
        elif isinstance(self.threshold, np.ndarray):
            parts = [f"threshold=[{listing(self.threshold)}]", score]
        else:
            parts = [f"threshold={self.threshold!r}", score]
            parts += [f"precision={self.precision:.4g}", f"recall={self.recall:.4g}"]
        if self._steps.set_rule is not None:
            parts.insert(0, "decides each set")
        if self._steps.calibration is not None:
            parts.insert(0, f"{self._steps.calibration.method} calibration")
        if self.min_items:
            parts.append(f"min_items={self.min_items}")
        if self.max_items is not None:
            parts.append(f"max_items={self.max_items}")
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


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray | float) and second is not None:
        return np.array_equal(first, second, equal_nan=True)
    return bool(np.all(first == second))
