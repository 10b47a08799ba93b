"""A fitted calibration, and its file."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from fbeta._calibration.curves import Curves, Line, Link
from fbeta._calibration.odds import sigmoid
from fbeta._core.arrays import Names, as_numbers, column_names, is_sparse, match_columns
from fbeta._core.checks import check_probabilities, first_place
from fbeta._core.direction import turn
from fbeta._core.scalars import check_choice, check_flag, check_integer, check_number
from fbeta._core.scale import UNBOUNDED, warn_of_other_scale
from fbeta._core.sparse import as_csr
from fbeta._core.storage import PathLike, check_fields, write_document
from fbeta._core.types import Data, Ints


@dataclass(frozen=True)
class Calibration:
    """An increasing map from scores to probabilities, made by `calibrate` or `load`.

    Attributes
    ----------
    method : {"platt", "isotonic", "mixed"}
        What was fitted; "mixed" if columns differ.
    logits : bool
        Whether it takes raw scores rather than probabilities.
    columns : tuple or None
        The names of the columns, if it was fitted to a data frame.
    pos_label : str or None
        The ``pos_label`` that it was fitted for, as text, if one was given.
    lower_is_positive : bool
        Whether it was fitted with ``--lower-is-positive``, and so is a decreasing map.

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
    _unit_share: float | None = field(default=None, repr=False, compare=False)

    def predict(self, scores: Data) -> Any:
        """The calibrated probabilities of new scores.

        Parameters
        ----------
        scores : array-like or sparse matrix
            On the scale that was fitted. A calibration of one vector takes any shape; one of a
            matrix takes the same columns, matched by name where both sides have names.

        Returns
        -------
        ndarray, or a CSR matrix with the same stored entries
            In the shape and the column order of `scores`.
        """
        sparse = is_sparse(scores)
        values: Any = as_csr(scores, "scores") if sparse else as_numbers(scores, "scores")
        check_scores(values, self.logits)
        if self.logits:
            warn_of_other_scale(values.data if sparse else values, self._unit_share, "calibration")
        if self.lower_is_positive:
            values = turn(values, probabilities=not self.logits)
        fitted = self._fitted_columns(values.shape, column_names(scores))
        if not sparse:
            return sigmoid(self._curves.log_odds(values, fitted))
        columns = fitted[values.indices] if fitted.ndim else fitted
        proba = sigmoid(self._curves.log_odds(values.data[: values.nnz], columns))
        return type(values)((proba, values.indices, values.indptr), shape=values.shape, copy=True)

    def save(self, path: PathLike) -> None:
        """Write the calibration as JSON, for `fbeta.load`.

        Parameters
        ----------
        path : str or path-like
            The file to write, whole or not at all.
        """
        lines = self._curves.lines
        fields = {
            "method": self.method,
            "logits": self.logits,
            "columns": self.columns,
            "pos_label": self.pos_label,
            "clip": self._curves.clip,
            "links": [asdict(link) for link in self._curves.links],
            "lines": lines and [line._asdict() for line in lines],
        }
        if self.lower_is_positive:
            write_document(path, "calibration", fields | {"lower_is_positive": True}, version=2)
        else:
            write_document(path, "calibration", fields)

    def _fitted_columns(self, shape: tuple[int, ...], names: Names | None) -> Ints:
        """Which fitted column each of the user's is."""
        if (lines := self._curves.lines) is None:
            return np.array(0)
        order = np.arange(shape[-1])[None]
        order = match_columns(order, names, self.columns, "scores")
        if shape[1:] != (len(lines),):
            raise ValueError(
                f"the calibration has {len(lines)} columns, but scores has the shape {shape}"
            )
        return np.argsort(order[0])


def check_scores(scores: Data, logits: bool) -> None:
    """Refuse scores that are not probabilities or, with `logits`, too large to square."""
    check_probabilities(scores, "scores", logits=logits)
    if logits and (fault := first_place(scores, "scores", lambda s: np.abs(s) > np.float64(1e100))):
        raise ValueError(f"{fault}, which is too large to calibrate; rescale the scores")


def calibration_from_fields(fields: Mapping[str, Any], version: int) -> Calibration:
    """The calibration that a saved document describes. Any fault is a ValueError."""
    added = {"lower_is_positive"} if version > 1 else set()
    check_fields(
        fields, {"method", "logits", "columns", "pos_label", "clip", "links", "lines"} | added
    )
    try:
        method = check_choice(fields["method"], "'method'", ("platt", "isotonic", "mixed"))
        logits = check_flag(fields["logits"], "'logits'")
        links = tuple(map(_read_link, _read_list(fields["links"], "links")))
        lines = None
        if fields["lines"] is not None:
            lines = tuple(_read_line(e, len(links)) for e in _read_list(fields["lines"], "lines"))
        elif len(links) > 1:
            raise ValueError("'links' must hold one link where 'lines' is null")
        columns = _read_columns(fields["columns"], len(lines or ()))
        curves = Curves(_read_clip(fields["clip"], logits), links, lines)
        if not isinstance(fields["pos_label"], str | None):
            raise ValueError(f"'pos_label' must be text or null, not {fields['pos_label']!r:.60}")
        lower = check_flag(fields.get("lower_is_positive", False), "'lower_is_positive'")
        unbounded = logits and not lower and any(not 0 <= x <= 1 for x in links[0].knots)
        share = UNBOUNDED if unbounded else None
        return Calibration(method, logits, columns, curves, fields["pos_label"], lower, share)
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _read_list(value: object, name: str) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise ValueError(f"'{name}' must be a list with something in it, not {value!r:.60}")
    return value


def _read_object(value: object, name: str, keys: set[str]) -> dict[str, Any]:
    if not isinstance(value, dict) or value.keys() != keys:
        raise ValueError(f"each of '{name}' must have exactly the fields {sorted(keys)}")
    return value


def _read_rising(value: object, name: str) -> tuple[float, ...]:
    numbers = tuple(check_number(each, f"each of '{name}'") for each in _read_list(value, name))
    if any(first >= second for first, second in pairwise(numbers)):
        raise ValueError(f"'{name}' must be increasing")
    return numbers


def _read_link(value: object) -> Link:
    link = _read_object(value, "links", {"knots", "log_odds", "slope"})
    knots, log_odds = (_read_rising(link[name], name) for name in ("knots", "log_odds"))
    if len(knots) != len(log_odds):
        raise ValueError("'knots' and 'log_odds' must have the same length")
    return Link(knots, log_odds, check_number(link["slope"], "'slope'", 0, ends="()"))


def _read_line(value: object, links: int) -> Line:
    line = _read_object(value, "lines", set(Line._fields))
    if check_integer(line["link"], "'link'") >= links:
        raise ValueError(f"'link' is {line['link']}, but 'links' holds only {links}")
    slope = check_number(line["slope"], "'slope'", 0, ends="()")
    return Line(line["link"], slope, check_number(line["intercept"], "'intercept'"))


def _read_columns(value: object, count: int) -> Names | None:
    if value is None:
        return None
    names = _read_list(value, "columns")
    named = all(type(name) in (str, int) for name in names)
    if not named or not len(set(names)) == len(names) == count:
        raise ValueError(f"'columns' must hold a different name for each of the {count} 'lines'")
    return tuple(names)


def _read_clip(value: object, logits: bool) -> tuple[float, float] | None:
    limits = () if value is None else _read_rising(value, "clip")
    if len(limits) != (0 if logits else 2):
        raise ValueError("'clip' must be null where 'logits' is true, and otherwise two numbers")
    return (limits[0], limits[1]) if limits else None
