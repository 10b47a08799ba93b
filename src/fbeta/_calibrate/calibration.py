"""`calibrate`, the `Calibration` that it returns, and its file (docs/calibration.md)."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import astuple

from fbeta._calibrate.curve_fit import CurveFit, fit_curves
from fbeta._calibrate.curves import Curves, Line, Link, PackedLinks, cache_sized_slices
from fbeta._calibrate.sample import check_scores
from fbeta._calibrate.stack import Stack, StackEntry
from fbeta._calibrate.stack_fit import fit_stack
from fbeta._core.arithmetic import logit, sigmoid, softmax
from fbeta._core.atomic_writes import PathLike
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
from fbeta._core.messages import argument, check_choice, check_flag, warn
from fbeta._core.sets import Grid
from fbeta._core.types import Array, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import InMemory
from fbeta._data.classes import parse_class_axis
from fbeta._data.conversion import Names, known_columns
from fbeta._data.padding import differ_in_size
from fbeta._data.parsing import parse_scores
from fbeta._data.score_scale import (
    LOGITS,
    ScoreRange,
    check_direction,
    range_of_task,
    turn,
    upright,
)
from fbeta._data.task import AnyTask, ClassTask, LabelledClassTask, LabelledTask
from fbeta._data.truth import Truth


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
            exclusive classes takes any shape that has them on `class_axis`, or a list of cases.
        check_scale : bool, default True
            Whether to refuse probabilities, if it was fitted to logits.

        Returns
        -------
        float, ndarray, list, or a CSR matrix with the same stored entries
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
        if self.class_axis is not None and differ_in_size(scores):
            return [self.predict([case], check_scale=check_scale)[0] for case in scores]
        values = open_array(scores, "scores").in_memory("a calibration")
        check_scores(values, self.logits)
        if check_flag(check_scale, "check_scale") and self._score_range:
            self._score_range.check(values, "calibration")
        if self.lower_is_positive:
            values = turn(values, probabilities=not self.logits).in_memory("a calibration")
        if self.class_axis is not None:
            return beside(scores, self._predict_classes(values))
        return beside(scores, values.from_items(self._predict_labels(values)))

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

    def _predict_labels(self, scores: InMemory) -> Floats:
        """Return the probabilities of the stored items."""
        lines = self._curves.lines
        known: Ints = np.array(0)
        if lines is not None:
            known = known_columns(scores.shape, scores.columns, self.columns)
            if scores.shape[1:] != (len(lines),):
                raise ValueError(
                    f"the calibration has {len(lines)} columns, "
                    f"but scores has the shape {scores.shape}"
                )
        if self._stack:
            return self._stack.predict(self._curves, scores, known)
        return sigmoid(self._curves.log_odds(scores.items, scores.for_each_column(known)))

    def _predict_classes(self, scores: InMemory) -> Floats:
        axis = parse_class_axis(scores, self.class_axis).position
        count = len(self._curves.lines or ())
        known = None
        if scores.columns and axis == 1:
            known = known_columns(scores.shape, scores.columns, self.columns)
        if scores.shape[axis] != count:
            raise ValueError(
                f"the calibration has {count} classes on axis {self.class_axis}, "
                f"but scores has the shape {scores.shape}"
            )
        return calibrated_classes(self, scores.dense(), axis, self.logits, known)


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
) -> Calibration:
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
        A row of weight 2 counts as that row twice. If all weigh more than 1, as in a sample from
        `sample_to_label`, the lightest counts as one row.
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
    arguments = Arguments.among(locals())
    if not arguments.names_classes:
        arguments = arguments._replace(average="micro")
    given = parse_scores(y_true, scores, arguments, allows_classes=arguments.names_classes)
    task = upright(given, probabilities=not given.logits)
    class_axis = None
    if isinstance(task, LabelledClassTask):
        check_scores(task.values, task.logits)  # While a fault still has the user's own place.
        class_axis = task.classes.given_axis
    elif len(task.values.shape) > 2 and method != "stacked":
        raise ValueError(
            f"scores must be a vector or a matrix, but has the shape {task.values.shape}; for one "
            "calibration of all items, flatten it and y_true, and for classes pass "
            + argument("class_axis")
        )
    return replace(
        checked_calibration(task, method),
        logits=task.logits,
        columns=task.values.columns,
        pos_label=None if pos_label is None else str(pos_label),
        lower_is_positive=given.lower_is_positive,
        _score_range=range_of_task(given) if given.logits else None,
        class_axis=class_axis,
    )


def checked_calibration(
    task: LabelledTask, method: str = "auto", fit: CurveFit | None = None
) -> Calibration:
    """Calibrate a user's own task: warn of a single class, and refuse reversed scores."""
    is_exclusive = isinstance(task, LabelledClassTask)
    if method == "stacked" and (is_exclusive or len(task.values.shape) != 2):
        found = "exclusive classes" if is_exclusive else f"the shape {task.values.shape}"
        raise ValueError(
            f"{argument('method', 'stacked')} needs a matrix with a column for each label, "
            f"not {found}"
        )
    calibration, fit = _fit(task, method, fit)
    if not 0 < fit.sample.positives.sum() < fit.sample.weights.sum():
        warn("y_true has one class only, so the calibration says little; use more rows")
    check_direction(task)
    return calibration


def fit_calibration(task: LabelledTask, fit: CurveFit | None = None) -> Calibration:
    """Calibrate any task, for `apply_calibration`. Pass the `fit` of its curves if there is one."""
    calibration, _ = _fit(task, "auto", fit)
    return calibration


def apply_calibration(calibration: Calibration, task: AnyTask) -> AnyTask:
    """Return the task with calibrated probabilities in place of its scores."""
    values = task.values
    if isinstance(task, ClassTask):
        proba = calibrated_classes(calibration, values.dense(), task.classes.axis, task.logits)
    else:
        proba = calibration.predict(values, check_scale=False)
    calibrated = open_array(proba, values.name).named(values.columns)
    return replace(task, values=calibrated, logits=False, checks_direction=False)


def calibrated_by_fold(calibrations: list[Calibration], scores: Array, folds: Ints) -> Floats:
    """Return the probabilities of a checked vector, each row by the calibration of its fold."""
    links = PackedLinks.of([each._curves.links[0] for each in calibrations])
    clips = np.transpose([each._curves.clip for each in calibrations])
    proba = np.empty(len(scores))
    for part in cache_sized_slices(len(scores)):
        own = folds[part].astype(np.int32)
        some = scores[part].astype(np.float64)
        if not calibrations[0].logits:
            some = logit(some).clip(*clips.take(own, axis=1))
        proba[part] = sigmoid(links(some, own))
    return proba


def calibrated_classes(
    calibration: Calibration,
    scores: Array,
    axis: int,
    logits: bool = False,
    order: Ints | None = None,
) -> Floats:
    """Calibrate each class along `axis` against the rest, and scale them to sum to one.

    `order` gives each one's position among the fitted classes, if they have been reordered.
    """
    by_item = np.moveaxis(scores, axis, -1)
    if logits:
        by_item = softmax(by_item.astype(np.float64))
    classes = np.arange(scores.shape[axis]) if order is None else order
    proba = sigmoid(calibration._curves.log_odds(by_item, classes))
    proba += np.finfo(float).tiny  # Where all are zero, they become equal.
    proba /= proba.sum(axis=-1, keepdims=True)
    return np.moveaxis(proba, -1, axis)


def one_against_rest(task: LabelledClassTask) -> LabelledTask:
    """Return a task with a row of probabilities for each item, and a label for each class."""
    scores = task.scores_by_item().reshape(-1, task.channels)
    proba = softmax(scores.astype(np.float64)) if task.logits else scores
    is_true = task.truth.values.array.reshape(-1, 1) == np.arange(task.channels)
    weights = task.item_weights()
    if weights is not None:
        weights = weights.ravel()
    return LabelledTask(
        values=open_array(proba, task.values.name),
        truth=Truth(open_array(is_true, "y_true"), missed=np.zeros(1), weights=weights),
        sets=Grid.whole(proba.shape),
        average="micro",
        objective=task.objective,
        threads=task.threads,
    )


def _fit(task: LabelledTask, method: str, fit: CurveFit | None) -> tuple[Calibration, CurveFit]:
    if isinstance(task, LabelledClassTask):
        fit = fit or fit_curves(one_against_rest(task), by_column=True, method=method)
        # The curves take probabilities. The task says where the classes lie, and on what scale.
        return Calibration(fit.method, logits=False, columns=None, _curves=fit.curves), fit
    if method == "stacked":
        stack, fit = fit_stack(task.pooled(), fit)
        return Calibration(method, task.logits, task.values.columns, fit.curves, _stack=stack), fit
    by_column = _has_label_columns(task)
    fit = fit or fit_curves(task.pooled(), by_column=by_column, method=method)
    columns = task.values.columns if by_column else None
    return Calibration(fit.method, task.logits, columns, fit.curves), fit


def _has_label_columns(task: LabelledTask) -> bool:
    """Return whether the columns are labels: under an average, or as the sets of a sparse matrix.

    Pixels share one curve, and so do a query's documents, which the next query will not have.
    """
    are_sparse_sets = task.sets.spans_rows and not task.values.is_complete
    return len(task.values.shape) == 2 and (task.average != "binary" or are_sparse_sets)


def calibration_from_fields(document: dict[str, Any]) -> Calibration:
    """Return the calibration that a saved document describes. Any fault is a ValueError."""
    file = check_document(document, _CalibrationFile)
    links = tuple(Link(*astuple(link)) for link in file.links)
    lines = tuple(Line(*astuple(line)) for line in file.lines) if file.lines else None
    score_range = ScoreRange(*astuple(file.score_range)) if file.score_range else None
    # Before version 3, only the knots of raw scores can show that those were no probabilities.
    if "score_range" not in document and file.logits and not file.lower_is_positive:
        has_raw_knots = any(not 0 <= knot <= 1 for knot in links[0].knots)
        if has_raw_knots or file.clip is not None:
            score_range = LOGITS
    return Calibration(
        method=file.method,
        logits=file.logits,
        columns=file.columns,
        pos_label=file.pos_label,
        lower_is_positive=file.lower_is_positive,
        class_axis=file.class_axis,
        _curves=Curves(file.clip, links, lines),
        _stack=Stack.from_entries(file.stack) if file.stack else None,
        _score_range=score_range,
    )


class _LinkEntry(Struct, forbid_unknown_fields=True):
    knots: Numbers
    log_odds: Numbers
    slope: Positive

    def __post_init__(self) -> None:
        require_field(
            len(self.knots) == len(self.log_odds), "`knots` and `log_odds` differ in length"
        )
        require_field(is_increasing(self.knots), "`knots` must be increasing")
        require_field(is_increasing(self.log_odds), "`log_odds` must be increasing")


class _LineEntry(Struct, forbid_unknown_fields=True):
    link: Count
    slope: Positive
    intercept: Finite


class _CalibrationFile(Struct, forbid_unknown_fields=True):
    """The fields of a saved calibration, in every version."""

    method: Literal["platt", "isotonic", "mixed", "stacked"]
    logits: bool
    columns: tuple[str | int, ...] | None
    pos_label: str | None
    clip: tuple[Finite, Finite] | None
    links: Annotated[list[_LinkEntry], Meta(min_length=1)]
    lines: Annotated[list[_LineEntry], Meta(min_length=1)] | None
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
