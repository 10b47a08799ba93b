"""Arrays of any shape, which go to the library as they are."""

from pathlib import Path
from typing import Any

import numpy as np

from fbeta._base.types import Array
from fbeta._files.assemble.dataset import Dataset, given_keywords, one_or_many
from fbeta._files.assemble.scores import binary_scores, worst_probability
from fbeta._files.assemble.sets import flagged_sets
from fbeta._files.formats.arrays import Arrays
from fbeta._files.formats.registry import open_file
from fbeta._files.layout.plan import ArrayPlan
from fbeta._files.names import LABEL, PREDICTION, SCORE, as_value
from fbeta._files.options import Dialect
from fbeta._input.checks import check_finite, check_probabilities


def assemble_arrays(plan: ArrayPlan) -> Dataset:
    """The dataset in these files, whose arrays the flags name as they would columns."""
    options = plan.options
    file = plan.file
    flags = {"--id": options.id, "--scheduler": options.scheduler}
    if plan.role is PREDICTION:
        flags["--none-label"] = options.none_label
    for flag, value in flags.items():
        if value:
            raise ValueError(f"{flag} does not apply to {file.name}")
    presence = _presence(plan)
    values = file.without(options.presence).find(plan.role, options.score)
    if plan.role is SCORE and values.dtype.kind == "f":
        check_finite(values, file.name)
    truth = _truth(plan)
    if plan.role is SCORE and (truth is None or truth.ndim == 1):
        scores = binary_scores(file.name, values, ["0", "1"], options)
        if scores is not None:
            values = scores
    if options.probabilities and worst_probability(values) is not None:
        check_probabilities(values, file.name)

    def label(text: str | None) -> Any:
        """A flag's label, in the type of the truth."""
        if truth is not None and truth.dtype.kind == "U":
            return text
        return as_value(text)

    def array(name: str | None, flag: str) -> Array | None:
        return None if name is None else file.named(name, flag)

    sets = given_keywords(
        by=array(options.by, "--by"),
        class_axis=options.class_axis,
        classes=list(map(label, options.classes)) or None,
        ignore_class=one_or_many(list(map(label, options.ignore_class))),
    )
    weighting = given_keywords(
        pos_label=label(options.pos_label) if options.pos_label and plan.truth else None,
        ignore_index=one_or_many(list(map(label, options.ignore_index))),
        sample_weight=array(options.sample_weight, "--sample-weight"),
        missed_positives=options.missed_positives or None,
    )
    return Dataset(
        name=file.name,
        values=values,
        truth=truth,
        against=plan.against and plan.against.find(PREDICTION, options.score),
        groups=array(options.groups, "--groups"),
        presence=presence,
        sets=flagged_sets(options) | sets,
        weighting=weighting,
    )


def _presence(plan: ArrayPlan) -> Array | None:
    """An array beside the scores, or one in a file of its own."""
    name = plan.options.presence
    if name is None:
        return None
    if name in plan.file.arrays or not Path(name).is_file():
        return plan.file.named(name, "--presence")
    other = open_file(name, Dialect())
    if not isinstance(other, Arrays) or len(other.arrays) != 1:
        raise ValueError(f"--presence takes a file of one array, which {name} is not")
    return next(iter(other.arrays.values()))


def _truth(plan: ArrayPlan) -> Array | None:
    if plan.truth is None:
        return None
    truth = plan.truth.find(LABEL, plan.options.label, alone=plan.truth is not plan.file)
    if truth.dtype.kind == "S":
        return np.char.decode(truth)
    return truth
