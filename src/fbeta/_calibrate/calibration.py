"""A fitted calibration, and its file."""

from dataclasses import asdict, dataclass, field
from numbers import Real
from typing import Any

import numpy as np
from msgspec.structs import astuple

from fbeta._calibrate.curves import Curves, Line, Link
from fbeta._calibrate.odds import sigmoid, softmax, summing_to_one
from fbeta._calibrate.schema import CalibrationFile
from fbeta._calibrate.stacking.rows import stacked_probabilities
from fbeta._calibrate.stacking.stack import Stack
from fbeta._core.devices import beside
from fbeta._core.documents import check_document, make_document, write_document
from fbeta._core.output import PathLike
from fbeta._core.scalars import check_flag
from fbeta._core.types import Array, Data, Floats, Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.checks import are_probabilities, check_probabilities, first_place
from fbeta._data.class_scores import parse_class_axis
from fbeta._data.direction import turn
from fbeta._data.names import Names, known_columns
from fbeta._data.score_range import LOGITS, ScoreRange

_LARGEST = np.float64(1e100)


@dataclass(frozen=True)
class Calibration:
    """A map from scores to probabilities, made by `calibrate` or `load`.

    Attributes
    ----------
    method : {"platt", "isotonic", "mixed", "stacked"}
        What was fitted; "mixed" if columns differ.
    logits : bool
        Whether it takes raw scores rather than probabilities.
    columns : tuple or None
        The names of the columns, if it was fitted to a data frame.
    pos_label : str or None
        The ``pos_label`` that it was fitted for, as text, if one was given.
    lower_is_positive : bool
        Whether it was fitted with ``lower_is_positive``, and so is a decreasing map.
    class_axis : int or None
        For exclusive classes, their axis.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.calibrate([0, 0, 1, 0, 1, 1], [-9, -4, -1, 1, 4, 9], logits=True)
    Calibration(method='platt', logits=True, columns=None)
    """

    method: str
    logits: bool
    columns: Names | None
    _curves: Curves = field(repr=False)
    pos_label: str | None = field(default=None, repr=False)
    lower_is_positive: bool = field(default=False, repr=False)
    _score_range: ScoreRange | None = field(default=None, repr=False, compare=False)
    class_axis: int | None = field(default=None, repr=False)
    _stack: Stack | None = field(default=None, repr=False)

    def predict(self, scores: Data, *, check_scale: bool = True) -> Any:
        """The calibrated probabilities of new scores.

        Parameters
        ----------
        scores : number, array-like or sparse matrix
            On the scale that was fitted. A calibration of one vector takes any shape; one of a
            matrix takes the same columns, matched by name where both sides have names. One of
            exclusive classes takes any shape that has them on `class_axis`.
        check_scale : bool, default True
            Whether to refuse probabilities, if it was fitted to logits.

        Returns
        -------
        float, ndarray, or a CSR matrix with the same stored entries
            In the shape and the column order of `scores`. Those of exclusive classes sum to one.

        Examples
        --------
        >>> import fbeta
        >>> calibration = fbeta.calibrate([0, 0, 1, 0, 1, 1], [-9, -4, -1, 1, 4, 9], logits=True)
        >>> calibration.predict([0, 9]).round(2)
        array([0.5 , 0.82])
        """
        if isinstance(scores, Real) or getattr(scores, "shape", None) == ():
            return float(self.predict([scores], check_scale=check_scale)[0])
        values = open_array(scores, "scores").in_memory("a calibration")
        check_scores(values, self.logits)
        if check_flag(check_scale, "check_scale") and self._score_range:
            self._score_range.check(values, "calibration")
        if self.lower_is_positive:
            values = turn(values, probabilities=not self.logits).in_memory("a calibration")
        if self.class_axis is not None:
            return beside(scores, self._predict_classes(values))
        known = self._fitted_columns(values)
        if self._stack:
            proba = stacked_probabilities(self._curves, self._stack, values, known)
        else:
            proba = sigmoid(self._curves.log_odds(values.items, values.for_each_column(known)))
        return beside(scores, values.from_items(proba))

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `save` writes, as a dict. `fbeta.load` takes it too.

        Returns
        -------
        dict

        Examples
        --------
        >>> import fbeta
        >>> calibration = fbeta.calibrate([0, 0, 1, 0, 1, 1], [-9, -4, -1, 1, 4, 9], logits=True)
        >>> document = calibration.to_dict()
        >>> document["format"], document["version"], document["method"]
        ('fbeta.calibration', 3, 'platt')
        """
        lines = self._curves.lines
        fields: dict[str, Any] = {
            "method": self.method,
            "logits": self.logits,
            "columns": self.columns,
            "pos_label": self.pos_label,
            "clip": self._curves.clip,
            "links": [asdict(link) for link in self._curves.links],
            "lines": lines and [line._asdict() for line in lines],
            "score_range": self._score_range and self._score_range._asdict(),
        }
        if self.lower_is_positive:
            fields["lower_is_positive"] = True
        if self.class_axis is not None:
            fields["class_axis"] = self.class_axis
        if self._stack:
            fields["stack"] = self._stack.to_entries()
        return make_document("calibration", fields)

    def save(self, path: PathLike) -> None:
        """Write the calibration as JSON, for `fbeta.load`.

        Parameters
        ----------
        path : str or path-like
            The file to write, whole or not at all.
        """
        write_document(path, self.to_dict())

    def _predict_classes(self, scores: Backend) -> Floats:
        axis = parse_class_axis(scores, self.class_axis).position
        count = len(self._curves.lines or ())
        known: Ints = np.arange(count)
        if scores.columns and axis == 1:
            known = known_columns(scores.shape, scores.columns, self.columns)
        if scores.shape[axis] != count:
            raise ValueError(
                f"the calibration has {count} classes on axis {self.class_axis}, "
                f"but scores has the shape {scores.shape}"
            )
        given: Array = np.moveaxis(scores.dense(), axis, -1)
        each = sigmoid(self._curves.log_odds(softmax(given) if self.logits else given, known))
        return np.moveaxis(summing_to_one(each), -1, axis)

    def _fitted_columns(self, scores: Backend) -> Ints:
        """Which fitted column each of the user's is."""
        lines = self._curves.lines
        if lines is None:
            return np.array(0)
        known = known_columns(scores.shape, scores.columns, self.columns)
        if scores.shape[1:] != (len(lines),):
            raise ValueError(
                f"the calibration has {len(lines)} columns, but scores has the shape {scores.shape}"
            )
        return known


def check_scores(scores: Backend, logits: bool) -> None:
    """Refuse scores that are not probabilities or, with `logits`, too large to square."""
    if scores.is_in_memory and _are_in_range(scores, logits):
        return
    check_probabilities(scores, "scores", logits=logits)
    if logits and (fault := first_place(scores, "scores", lambda s: np.abs(s) > _LARGEST)):
        raise ValueError(f"{fault}, which is too large to calibrate; rescale the scores")


def _are_in_range(scores: Backend, logits: bool) -> bool:
    """By the extremes, which is quicker than to search for a fault. NaN is not in range."""
    low = float(scores.items.min(initial=0))
    high = float(scores.items.max(initial=0))
    return bool(low >= -_LARGEST and high <= _LARGEST) if logits else are_probabilities(low, high)


def calibration_from_fields(document: dict[str, Any]) -> Calibration:
    """The calibration that a saved document describes. Any fault is a ValueError."""
    fields = check_document(document, CalibrationFile)
    links = tuple(Link(link.knots, link.log_odds, link.slope) for link in fields.pop("links"))
    saved = fields.pop("lines")
    lines = saved and tuple(Line(line.link, line.slope, line.intercept) for line in saved)
    curves = Curves(fields.pop("clip"), links, lines)
    stack = fields.pop("stack")
    # Before version 3, only the knots of raw scores can show that those were no probabilities.
    takes_logits = fields["logits"] and not fields["lower_is_positive"]
    shows_logits = curves.clip is not None or any(not 0 <= knot <= 1 for knot in links[0].knots)
    if entry := fields.pop("score_range"):
        fields["_score_range"] = ScoreRange(*astuple(entry))
    elif takes_logits and shows_logits and "score_range" not in document:
        fields["_score_range"] = LOGITS
    return Calibration(_curves=curves, _stack=stack and Stack.from_entries(stack), **fields)
