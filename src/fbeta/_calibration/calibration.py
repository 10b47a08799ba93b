"""A fitted calibration, and its file."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from fbeta._arrays.names import Names, known_columns
from fbeta._backends.backend import Backend
from fbeta._backends.choice import open_array
from fbeta._base.types import Data, Ints
from fbeta._calibration.curves import Curves, Line, Link
from fbeta._calibration.odds import sigmoid
from fbeta._input.checks import check_probabilities, first_place
from fbeta._input.direction import turn
from fbeta._input.score_range import LOGITS, ScoreRange
from fbeta._saved.documents import check_document, write_document
from fbeta._saved.output import PathLike
from fbeta._saved.schemas import CalibrationFile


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
    _score_range: ScoreRange | None = field(default=None, repr=False, compare=False)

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
        values = open_array(scores, "scores").in_memory("a calibration")
        check_scores(values, self.logits)
        if self._score_range:
            self._score_range.check(values, "calibration")
        columns = values.for_each_column(self._fitted_columns(values))
        turned = turn(values, probabilities=not self.logits) if self.lower_is_positive else values
        return values.from_items(sigmoid(self._curves.log_odds(turned.items, columns)))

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


def check_scores(scores: Data, logits: bool) -> None:
    """Refuse scores that are not probabilities or, with `logits`, too large to square."""
    check_probabilities(scores, "scores", logits=logits)
    if logits and (fault := first_place(scores, "scores", lambda s: np.abs(s) > np.float64(1e100))):
        raise ValueError(f"{fault}, which is too large to calibrate; rescale the scores")


def calibration_from_fields(document: dict[str, Any]) -> Calibration:
    """The calibration that a saved document describes. Any fault is a ValueError."""
    fields = check_document(document, CalibrationFile)
    links = tuple(Link(link.knots, link.log_odds, link.slope) for link in fields.pop("links"))
    saved = fields.pop("lines")
    lines = saved and tuple(Line(line.link, line.slope, line.intercept) for line in saved)
    curves = Curves(fields.pop("clip"), links, lines)
    # The knots of raw scores are scores, and so may show that those were no probabilities.
    has_raw_knots = fields["logits"] and not fields["lower_is_positive"]
    if has_raw_knots and any(not 0 <= knot <= 1 for knot in links[0].knots):
        fields["_score_range"] = LOGITS
    return Calibration(_curves=curves, **fields)
