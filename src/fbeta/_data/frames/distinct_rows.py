"""A lazy frame's labels and predictions, as the few distinct rows that they come to."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Array, Bools, Data, Floats, Ints
from fbeta._data.classes import parse_classes
from fbeta._data.conversion import are_missing
from fbeta._data.frames.lazy_table import (
    CountedLabels,
    LazyTable,
    check_no_entities,
    refuse_lazy,
)
from fbeta._data.parsing import are_exclusive, parse_predictions
from fbeta._data.task import ClassTask, LabelledTask

_MOST_REPEATED_ITEMS = 1 << 24


class DistinctRows(NamedTuple):
    """Rows of true and predicted labels, with a column a label, that each stand for many."""

    table: LazyTable
    truth: Array
    predicted: Array
    counts: Ints
    weights: Floats  # They are summed over the rows that each stands for.
    counted: Bools  # Which of its columns each row speaks of.

    @classmethod
    def of_each_label(cls, table: LazyTable) -> Self:
        """Group each label's items on their own, which is enough for a score."""
        labels = range(len(table.columns))
        queries = [table.group(table.items(label), ["truth", "value"]) for label in labels]
        found = table.fetch_labels(queries)
        for groups in found:
            table.check_length(groups.counts.sum())
        owners = np.repeat(labels, [len(groups.counts) for groups in found])
        counted = owners[:, None] == labels

        def spread(name: str) -> Array:
            column = np.concatenate([groups.column(name) for groups in found])
            return np.broadcast_to(column[:, None], counted.shape)

        counts = np.concatenate([groups.counts for groups in found])
        weights = np.concatenate([groups.weights for groups in found])
        return cls(table, spread("truth"), spread("value"), counts, weights, counted)

    @classmethod
    def whole(cls, table: LazyTable) -> Self:
        """Group the rows that agree in every label and in their weight, as an interval needs."""
        query = table.group(table.frame, table.frame.collect_schema().names())
        (groups,) = table.fetch_labels([query])
        truth, predicted = (
            np.column_stack([groups.column(f"{role}{at}") for at in range(len(table.columns))])
            for role in ("truth", "value")
        )
        counted = np.ones(truth.shape, bool)
        return cls(table, truth, predicted, groups.counts, groups.weights, counted)

    def weighted_task(self) -> LabelledTask:
        """Return a task of these few rows that has the table's confusion counts."""
        exists = self.counted & self.table.are_real(self.truth)
        counts = self.counts[:, None] * exists
        y_true, _ = self.table.as_arguments(self.truth, self.predicted)
        check_no_entities(self.table.arguments, self.truth, self.predicted)
        if are_exclusive(y_true, self.table.arguments):
            self._check_classes(counts)
        task = self._parse(slice(None), self.weights)
        truth = replace(task.truth, exists=exists.reshape(task.sets.shape))
        if isinstance(task, ClassTask):
            return replace(task, truth=truth)
        # Binary labels are checked when they are counted.
        labels, values = (
            CountedLabels(each.array, each.name, counts.reshape(each.shape))
            for each in (truth.values, task.values)
        )
        return replace(task, values=values, truth=replace(truth, values=labels))

    def repeated_task(self) -> LabelledTask:
        """Return the task of all the table's rows, in another order, from its `whole` rows."""
        if self.counts.sum() * len(self.table.columns) > _MOST_REPEATED_ITEMS:
            refuse_lazy(
                f"an interval of more than {_MOST_REPEATED_ITEMS:,} items with weights, several "
                "labels or classes, or a measure that counts true negatives",
                remedy="pass a sample of its rows",
            )
        rows = np.repeat(np.arange(len(self.counts)), self.counts)
        weights = (self.weights / self.counts)[rows] if self.table.is_weighted else None
        return self._parse(rows, weights)

    def _parse(self, rows: Ints | slice, weights: Data) -> LabelledTask:
        truth, predicted = self.table.as_arguments(self.truth[rows], self.predicted[rows])
        arguments = self.table.arguments._replace(sample_weight=weights)
        (task,) = parse_predictions(truth, arguments, y_pred=predicted)
        return task

    def _check_classes(self, counts: Ints) -> None:
        arguments = self.table.arguments
        both = [
            CountedLabels(self.truth, "y_true", counts),
            CountedLabels(self.predicted, "y_pred", counts),
        ]
        for labels in both:
            if fault := labels.describe(labels.name, are_missing):
                raise ValueError(f"{labels.name} has a missing label: {fault}")
        if arguments.classes is None:
            return
        classes = parse_classes(arguments.classes).tolist()
        known = {*classes, *arguments.void_labels}
        are_unknown = np.vectorize(lambda label: label not in known, otypes=[bool])
        for labels in both:
            if fault := labels.describe(labels.name, are_unknown):
                raise ValueError(f"{fault}, which is not one of the classes {listing(classes)}")
