"""`calibrate`.

A fitted calibration, and its file.

Calibration of exclusive classes: each class against the rest, then scaled to sum to one.

The fields of a saved calibration, in every version (docs/calibration.md).
"""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from fbeta._calibrate.curve_fit import CurveFit, fit_curves
from fbeta._calibrate.curves import Curves, Line, Link
from fbeta._calibrate.odds import sigmoid, softmax, summing_to_one
from fbeta._calibrate.sample import check_scores
from fbeta._calibrate.stacking.fit import fit_stack
from fbeta._calibrate.stacking.rows import stacked_probabilities
from fbeta._calibrate.stacking.stack import Stack, StackEntry
from fbeta._core.devices import beside
from fbeta._core.documents import (
    Count,
    Finite,
    Numbers,
    Positive,
    RangeEntry,
    check_document,
    is_increasing,
    make_document,
    require_field,
    write_document,
)
from fbeta._core.messages import argument, warn
from fbeta._core.output import PathLike
from fbeta._core.scalars import check_choice, check_flag
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.choice import open_array
from fbeta._data.class_scores import parse_class_axis
from fbeta._data.classes import Classes
from fbeta._data.direction import check_direction, turn, upright
from fbeta._data.names import Names, known_columns
from fbeta._data.parsing import parse_scores
from fbeta._data.score_range import LOGITS, ScoreRange, range_of_task
from fbeta._data.task import LabelledTask
from fbeta._data.truth import Truth


def calibrate(
    y_true: Data,
    scores: Data,
    *,
    method: str = "auto",
    logits: bool = False,
    lower_is_positive: bool | None = None,
    pos_label: Hashable = None,
    sample_weight: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_index: Data = None,
) -> "Calibration":
    """Learn the probability that goes with each score.

    Use scores of rows that the model was not trained on. The columns of a matrix share one curve,
    which each adjusts as far as its own data warrant, so rare labels borrow from the rest.

    Parameters
    ----------
    y_true : array-like or sparse matrix of shape (n_rows,) or (n_rows, n_labels)
        The true labels. Data frames are matched by column name. With `class_axis`, the class of
        each item.
    scores : array-like or sparse matrix of the same shape
        Probabilities, or raw scores if `logits`. Absent sparse entries are left out.
    method : {"auto", "platt", "isotonic", "stacked"}, default "auto"
        A straight line in log-odds, or any increasing curve. "auto" takes the curve where it
        fits better by more than chance would give. "stacked" is for a matrix of labels: after
        "auto", each label also draws on the other scores in its row, as far as the data warrant.
    logits : bool, default False
        Whether the scores are unbounded, such as logits or an SVM's margins.
    lower_is_positive : bool, optional
        Whether low scores are the positives, as in `tune`.
    pos_label : label, optional
        The positive label. Booleans, {0, 1}, {-1, 1} and {0, 255} need none.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 2 counts as that row twice.
    class_axis : int, optional
        The axis of `scores` that holds exclusive classes. Their probabilities will sum to one.
    classes : array-like, optional
        The classes in the order of that axis. By default a frame's columns, or the sorted labels.
    ignore_index : label or list of labels, optional
        Items whose truth is this, such as 255, teach nothing.

    Returns
    -------
    Calibration
        With ``predict(scores)``, ``save(path)`` and ``to_dict()``.

    Examples
    --------
    >>> import fbeta
    >>> calibration = fbeta.calibrate([0, 0, 1, 0, 1, 1], [-9, -4, -1, 1, 4, 9], logits=True)
    >>> calibration.predict([-5, 0, 5]).round(2)
    array([0.3, 0.5, 0.7])
    """
    check_choice(method, "method", ("auto", "platt", "isotonic", "stacked"))
    arguments = Arguments.among(locals())._replace(method="empirical")
    if not arguments.names_classes:
        arguments = arguments._replace(average="micro")
    given = parse_scores(y_true, scores, arguments, allows_classes=arguments.names_classes)
    task = upright(given, probabilities=not given.logits)
    if method == "stacked":
        calibration = calibrate_stacked(task)
    elif task.classes is None:
        calibration = _calibrate_columns(task, method)
    else:
        calibration = _calibrate_class_axis(task, task.classes, method)
    return replace(
        calibration,
        pos_label=None if pos_label is None else str(pos_label),
        lower_is_positive=given.lower_is_positive,
        _score_range=range_of_task(given) if given.logits else None,
    )


def calibrate_stacked(task: LabelledTask, curves: CurveFit | None = None) -> "Calibration":
    """The stacked calibration of a matrix of labels, upon their `curves` if those are at hand."""
    if task.classes is not None or len(task.values.shape) != 2:
        found = "exclusive classes" if task.classes else f"the shape {task.values.shape}"
        raise ValueError(
            f"{argument('method', 'stacked')} needs a matrix with a column for each label, "
            f"not {found}"
        )
    fit, stack = fit_stack(task.pooled(), curves)
    return replace(_calibration(task, fit), method="stacked", _stack=stack)


def _calibrate_columns(task: LabelledTask, method: str) -> "Calibration":
    shape = task.values.shape
    if len(shape) > 2:
        raise ValueError(
            f"scores must be a vector or a matrix, but has the shape {shape}; for one calibration "
            f"of all items, flatten it and y_true, and for classes pass {argument('class_axis')}"
        )
    return _calibration(task, fit_curves(task, by_column=len(shape) == 2, method=method))


def _calibrate_class_axis(task: LabelledTask, classes: Classes, method: str) -> "Calibration":
    check_scores(task.values, task.logits)  # While a fault still has the user's own place.
    fit = fit_curves(one_against_rest(task, classes), by_column=True, method=method)
    # The calibration follows the user's columns, so that a frame and its array get one answer.
    order = classes.as_given.tolist()
    lines = fit.curves.lines
    columns = task.values.columns
    return replace(
        _calibration(task, fit),
        columns=columns and tuple(columns[at] for at in order),
        _curves=replace(fit.curves, lines=lines and tuple(lines[at] for at in order)),
        class_axis=classes.given_axis,
    )


def _calibration(task: LabelledTask, fit: CurveFit) -> "Calibration":
    """That of a fit, with a warning if the data were unfit for it."""
    sample = fit.sample
    if not 0 < sample.positives.sum() < sample.weights.sum():
        warn("y_true has one class only, so the calibration says little; use more rows")
    check_direction(task)
    return Calibration(
        method=fit.method,
        logits=task.logits,
        columns=task.values.columns,
        _curves=fit.curves,
    )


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


def class_probabilities(scores: Array, logits: bool) -> Array:
    """Scores with their classes on the last axis, through a softmax if they are `logits`."""
    return softmax(scores) if logits else scores


def one_against_rest(task: LabelledTask, classes: Classes) -> LabelledTask:
    """A task with a row of probabilities for each item, and a binary label for each class."""
    count = len(classes.labels)
    scores = np.moveaxis(task.values.dense(), classes.axis, -1)
    proba = class_probabilities(scores, task.logits).reshape(-1, count)
    is_true = task.truth.values.array.reshape(-1, 1) == np.arange(count)
    weights = task.item_weights()
    if weights is not None:
        weights = weights.ravel()
    return replace(
        task.with_values(proba),
        truth=Truth(open_array(is_true, "y_true"), missed=np.zeros(1), weights=weights),
        sets=Grid.whole(proba.shape),
        average="micro",
        classes=None,
        logits=False,
        sizes=None,
    )


def calibrate_classes(task: LabelledTask, classes: Classes) -> Calibration:
    """A calibration of each class's probability."""
    fit = fit_curves(one_against_rest(task, classes), by_column=True)
    return Calibration(fit.method, False, None, fit.curves)


def calibrated_classes(calibration: Calibration, proba: Array) -> Floats:
    """Apply the result of `calibrate_classes`, with the classes on the last axis."""
    each = calibration.predict(proba.reshape(-1, proba.shape[-1]))
    return summing_to_one(each).reshape(proba.shape)


class LinkEntry(Struct, forbid_unknown_fields=True):
    """A curve from scores to log-odds."""

    knots: Numbers
    log_odds: Numbers
    slope: Positive

    def __post_init__(self) -> None:
        require_field(
            len(self.knots) == len(self.log_odds), "`knots` and `log_odds` differ in length"
        )
        require_field(is_increasing(self.knots), "`knots` must be increasing")
        require_field(is_increasing(self.log_odds), "`log_odds` must be increasing")


class LineEntry(Struct, forbid_unknown_fields=True):
    """One column's adjustment of a link."""

    link: Count
    slope: Positive
    intercept: Finite


class CalibrationFile(Struct, forbid_unknown_fields=True):
    """A calibration."""

    method: Literal["platt", "isotonic", "mixed", "stacked"]
    logits: bool
    columns: tuple[str | int, ...] | None
    pos_label: str | None
    clip: tuple[Finite, Finite] | None
    links: Annotated[list[LinkEntry], Meta(min_length=1)]
    lines: Annotated[list[LineEntry], Meta(min_length=1)] | None
    # From version 2.
    lower_is_positive: bool = False
    class_axis: Annotated[int, Meta(ge=-64, le=64)] | None = None
    stack: Annotated[list[StackEntry], Meta(min_length=1)] | None = None
    # From version 3.
    score_range: RangeEntry | None = None

    def __post_init__(self) -> None:
        has_raw_knots = self.logits and self.class_axis is None
        require_field(
            has_raw_knots == (self.clip is None),
            "`clip` must be null just if `logits` is true and there is no `class_axis`",
        )
        require_field(is_increasing(self.clip or ()), "`clip` must be increasing")
        lines = self.lines or []
        require_field(
            bool(lines) or len(self.links) == 1, "`links` must hold one link without `lines`"
        )
        for line in lines:
            require_field(line.link < len(self.links), f"`link` is {line.link}, beyond the `links`")
        if self.columns is not None:
            are_distinct = len(set(self.columns)) == len(self.columns) == len(lines)
            require_field(
                are_distinct, f"`columns` must be a list of {len(lines)} different values"
            )
        if self.class_axis is not None:
            require_field(len(lines) > 1, "`lines` must hold a line for each class")
            require_field(self.stack is None, "`class_axis` does not go with a `stack`")
        is_stacked = self.method == "stacked"
        require_field(
            is_stacked == bool(self.stack), "`stack` must be there just if `method` says so"
        )
        if self.stack:
            require_field(len(self.stack) == len(lines), "`stack` and `lines` differ in length")
            last = max(max(label.neighbours, default=0) for label in self.stack)
            require_field(last < len(lines), f"`neighbours` has {last}, beyond the labels")
