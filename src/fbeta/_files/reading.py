"""What commands read: the files are planned, and the plan is assembled."""

from collections.abc import Callable
from typing import Any

from fbeta._files.assemble.arrays import assemble_arrays
from fbeta._files.assemble.dataset import Dataset
from fbeta._files.assemble.streamed import assemble_streamed
from fbeta._files.assemble.tables import assemble_tables
from fbeta._files.layout.plan import (
    ArrayPlan,
    Plan,
    StreamPlan,
    TablePlan,
    plan_labelled,
    plan_scores,
)
from fbeta._files.names import PREDICTION
from fbeta._files.options import ReadOptions

_ASSEMBLERS: dict[type[Plan], Callable[[Any], Dataset]] = {
    TablePlan: assemble_tables,
    ArrayPlan: assemble_arrays,
    StreamPlan: assemble_streamed,
}


def read_scores(options: ReadOptions) -> Dataset:
    """Scores without truth."""
    return read(plan_scores(options))


def read_labelled(options: ReadOptions) -> Dataset:
    """Scores and their truth."""
    return read(plan_labelled(options))


def read_predictions(options: ReadOptions, against: str | None) -> Dataset:
    """Hard predictions, their truth, and perhaps other predictions to compare with."""
    return read(plan_labelled(options, PREDICTION, against))


def read(plan: Plan) -> Dataset:
    """The library's arguments, from the files of a plan."""
    plan.load()
    return _ASSEMBLERS[type(plan)](plan)
