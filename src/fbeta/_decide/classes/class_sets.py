"""The scores of exclusive classes, one set at a time, and without a copy where possible."""

import numpy as np

from fbeta._core.memory import as_floats
from fbeta._core.sets import Grid, Ragged
from fbeta._core.threads import map_threads
from fbeta._core.types import Floats, Ints
from fbeta._data.checks import BadValueError, are_probabilities
from fbeta._data.classes import Classes
from fbeta._data.task import Task
from fbeta._decide.summaries import Summaries, summarise_rows


class ClassSets:
    """For each set of a task, a matrix of probabilities with a row a class."""

    def __init__(self, task: Task, classes: Classes) -> None:
        self.sets = task.real_sets
        self._logits = task.logits
        scores = np.moveaxis(task.values.dense(), classes.axis, 0)
        if isinstance(self.sets, Grid):
            before = [axis + 1 for axis in self.sets.set_axes]
            self._scores = np.moveaxis(scores, before, range(len(before)))
        else:
            self._scores = scores.reshape(len(scores), -1)

    def place(self, number: int) -> int | Ints:
        """The index of a set's items in an array that `sets` has arranged."""
        if isinstance(self.sets, Ragged):
            start, stop = self.sets.offsets[number : number + 2]
            return (
                np.arange(start, stop) if self.sets.order is None else self.sets.order[start:stop]
            )
        return number

    def probabilities(self, number: int) -> Floats:
        """In float32 unless they came wider. Bad values raise `BadValueError`."""
        if isinstance(self.sets, Grid):
            leading = self._scores.shape[: len(self.sets.set_axes)]
            scores = self._scores[np.unravel_index(number, leading) if leading else ()]
            scores = scores.reshape(len(scores), self.sets.size)
        else:
            scores = self._scores[:, self.place(number)]
        return as_floats(_checked(as_floats(scores), self._logits))

    def summaries(self, threads: int) -> Summaries:
        """With a row a set, and a column a class."""

        def summarise(number: int) -> Summaries:
            return summarise_rows(self.probabilities(number))

        each = list(map_threads(summarise, range(self.sets.count), threads))
        if not each:
            return Summaries(*np.empty((len(Summaries._fields), 0, self._class_count())))
        return Summaries(*np.stack(each, axis=1))

    def _class_count(self) -> int:
        return int(
            self._scores.shape[len(self.sets.set_axes) if isinstance(self.sets, Grid) else 0]
        )


def softmax(logits: Floats) -> Floats:
    """Over the first axis, in a new array of the same type."""
    with np.errstate(over="ignore", under="ignore"):
        p = logits - logits.max(axis=0)
        np.exp(p, out=p)
        p /= p.sum(axis=0)
    return np.asarray(p)


def _checked(scores: Floats, logits: bool) -> Floats:
    low = float(scores.min(initial=0))
    high = float(scores.max(initial=0))
    if not (np.isfinite([low, high]).all() if logits else are_probabilities(low, high)):
        raise BadValueError
    if logits:
        return softmax(scores)
    return np.clip(scores, 0, 1) if low < 0 or high > 1 else scores
