"""`Rule`: what tuning found, ready for new scores."""

from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fbeta._core.arrays import (
    Names,
    are_unnamed,
    as_array,
    as_numbers,
    column_names,
    is_lazy,
    is_sparse,
    match_columns,
)
from fbeta._core.checks import check_finite
from fbeta._core.class_scores import ClassScores
from fbeta._core.direction import turn
from fbeta._core.lazy import as_lazy_numbers
from fbeta._core.measure import Measure
from fbeta._core.messages import advice
from fbeta._core.scale import warn_of_other_scale
from fbeta._core.sparse import as_csr, keep_entries
from fbeta._core.storage import PathLike, write_document
from fbeta._core.types import Array, Data, Floats
from fbeta._expected.class_rule import assign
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
        The score on the tuning rows. It flatters: `evaluate` gives the score on new ones.
    precision, recall : float or ndarray
        On the tuning rows: for each label or class if they have a rule each, and otherwise of the
        pooled counts. They are 0 where they would divide by zero.
    max_loss : float
        For a rule from a `Tally`, the most that `tuning_score` can be below the exact best.
    beta, metric : float, str
        The measure that was tuned for.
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
    _unit_share: float | None = None  # Of the tuning scores, if it is known.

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
        if self.scale is not None and self.offset is not None:
            return self._classify(scores, self.scale, self.offset)
        lazy, sparse = is_lazy(scores), is_sparse(scores)
        values: Data = (as_lazy_numbers if lazy else as_csr if sparse else as_numbers)(
            scores, "scores"
        )
        thresholds = self._thresholds_for(values.shape, column_names(scores))
        selects = np.less_equal if self.lower_is_positive else np.greater_equal
        labels = as_array(self.labels, "labels")
        if lazy:
            meta = np.empty((0,) * values.ndim, labels.dtype)
            rows = values.rechunk({1: -1}) if thresholds.ndim else values
            return rows.map_blocks(_label_block, selects, thresholds, labels, meta=meta)
        check_finite(values, "scores")
        warn_of_other_scale(values.data if sparse else values, self._unit_share, "rule")
        if sparse:
            cut = thresholds[values.indices] if thresholds.ndim else thresholds
            return keep_entries(values, selects(values.data, cut))
        return np.where(selects(values, thresholds), labels[1:], labels[:1])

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
        version, document = encode_rule(self._fields(), self._unit_share)
        write_document(path, "rule", document, version)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return NotImplemented
        pairs = zip(self._fields().values(), other._fields().values(), strict=True)
        return all(
            np.array_equal(a, b) if isinstance(a, np.ndarray) else np.all(a == b) for a, b in pairs
        )

    def __repr__(self) -> str:
        parts = [f"tuning {Measure(self.beta, self.metric).name}={self.tuning_score:.4g}"]
        if self.threshold is None:
            parts.insert(0, f"{len(self.labels)} exclusive classes")
        elif isinstance(self.threshold, np.ndarray):
            shown = list(map(repr, self.threshold[:6].tolist())) + ["..."] * (
                len(self.threshold) > 6
            )
            parts.insert(0, f"threshold=[{', '.join(shown)}]")
        else:
            parts.insert(0, f"threshold={self.threshold!r}")
            parts += [f"precision={self.precision:.4g}", f"recall={self.recall:.4g}"]
        parts += ["lower is positive"] if self.lower_is_positive else []
        parts += [f"max_loss={self.max_loss:.2g}"] if self.max_loss else []
        return f"Rule({', '.join(parts)})"

    def _fields(self) -> dict[str, Any]:
        names = [field.name for field in fields(self) if not field.name.startswith("_")]
        return {name: getattr(self, name) for name in names}

    def _classify(self, scores: Data, scale: Floats, offset: Floats) -> Array:
        names = column_names(scores)
        values = as_numbers(scores, "scores")
        if are_unnamed(self.columns) and _name_the_classes(names, self.labels):
            values = match_columns(values, _as_text(names or ()), _as_text(self.labels), "scores")
        else:
            values = match_columns(values, names, self.columns, "scores")
        given = ClassScores.parse(values, "scores", self.class_axis, None)
        if given.count != len(self.labels):
            batch = advice(python="scores[None]", shell="a batch of one")
            raise ValueError(
                f"this rule has {len(self.labels)} classes on axis {self.class_axis}, but scores "
                f"has the shape {values.shape}; if that is a single case, pass {batch}"
            )
        warn_of_other_scale(values, self._unit_share, "rule")
        if self.lower_is_positive:
            given = replace(given, values=turn(values, probabilities=False))
        p = given.by_class(self.logits, any_scale=True)
        codes = assign(p.reshape(len(p), p[0].size), scale, offset)
        return as_array(self.labels, "labels")[codes.reshape(given.item_shape)]

    def _thresholds_for(self, shape: tuple[int, ...], names: Names | None) -> Floats:
        """The thresholds in float64, in the order of the columns given."""
        thresholds = np.asarray(self.threshold, np.float64)
        if thresholds.ndim == 0:
            return thresholds
        order = match_columns(np.arange(len(names or ()))[None], names, self.columns, "scores")[0]
        if shape[1:] != thresholds.shape:
            raise ValueError(
                f"this rule has {len(thresholds)} labels, so scores needs the shape "
                f"(rows, {len(thresholds)}), not {shape}"
            )
        return thresholds if names is None else thresholds[order.argsort()]


def _name_the_classes(names: Names | None, classes: tuple[Hashable, ...]) -> bool:
    return not are_unnamed(names) and set(_as_text(names or ())) == set(_as_text(classes))


def _as_text(names: Names) -> Names:
    return tuple(map(str, names))


def _label_block(
    scores: Array, selects: np.ufunc, thresholds: Floats, labels: Array, block_id: Any = None
) -> Array:
    check_finite(scores, f"scores.blocks[{', '.join(map(str, block_id))}]")
    return np.where(selects(scores, thresholds), labels[1:], labels[:1])
