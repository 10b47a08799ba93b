"""Arrays of any shape, which go to the library as they are."""

from typing import Any

import numpy as np

from fbeta._base.types import Array
from fbeta._files.arrays import Arrays
from fbeta._files.cells import as_value
from fbeta._files.names import LABEL, PREDICTION, SCORE, Role
from fbeta._files.options import Request
from fbeta._files.problem import Problem
from fbeta._files.scores import binary_scores
from fbeta._files.sets import flagged_sets
from fbeta._input.checks import check_finite


def read_arrays(
    request: Request,
    role: Role,
    file: Arrays,
    truth_file: Arrays | None = None,
    against: Arrays | None = None,
) -> Problem:
    """The problem in these files, whose arrays the flags name as they would columns."""
    if request.id or request.scheduler:
        raise ValueError(f"{'--id' if request.id else '--scheduler'} does not apply to {file.name}")
    values = file.find(role, request.score)
    if role is SCORE and values.dtype.kind == "f":
        check_finite(values, file.name)
    truth = (
        truth_file.find(LABEL, request.label, alone=truth_file is not file) if truth_file else None
    )
    is_binary = truth is None or truth.ndim == 1
    if role is SCORE and is_binary:
        scores = binary_scores(file.name, values, ["0", "1"], request)
        values = values if scores is None else scores

    def label(text: str) -> Any:
        return text if truth is not None and truth.dtype.kind in "US" else as_value(text)

    def column(name: str | None, flag: str) -> Array | None:
        return None if name is None else file.named(name, flag)

    sets = {
        "by": column(request.by, "--by"),
        "class_axis": request.class_axis,
        "classes": list(map(label, request.classes)) or None,
        "ignore_class": request.ignore_class and label(request.ignore_class),
    }
    weighting = {
        "pos_label": None if truth is None or not request.pos_label else label(request.pos_label),
        "sample_weight": column(request.sample_weight, "--sample-weight"),
        "missed_positives": request.missed_positives or None,
    }
    return Problem(
        file.name,
        values,
        flagged_sets(request) | _given(sets),
        _given(weighting),
        truth=_decoded(truth),
        against=against and against.find(PREDICTION, request.score),
        groups=column(request.groups, "--groups"),
    )


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _decoded(truth: Array | None) -> Array | None:
    return np.char.decode(truth) if truth is not None and truth.dtype.kind == "S" else truth
