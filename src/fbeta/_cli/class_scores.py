"""Each class's own score, and the classes that only one side has, for `fbeta score`."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fbeta._assess.counted_cases import CountedCases
from fbeta._cli.summary import Summary, printable
from fbeta._core.measures import Confusion, Objective
from fbeta._core.messages import listing, quietly
from fbeta._core.types import Floats
from fbeta._data.arguments import Arguments
from fbeta._data.counts import SetCounts, count_classes, count_predictions
from fbeta._data.parsing import CLASS_AVERAGES, parse_predictions
from fbeta._io.dataset import Dataset
from fbeta._io.masks.case_folder import Folder


class ClassCounts(NamedTuple):
    """The counts of each class within each case, with the classes varying fastest."""

    names: Sequence[Hashable]
    counts: SetCounts
    objective: Objective

    def add_to(self, summary: Summary, measure: str) -> None:
        """Give a summary its table of classes, and its fields."""
        scores = self._scores()
        defined = scores[~np.isnan(scores)]
        mean = float(defined.mean()) if len(defined) else np.nan
        summary.fields["class_scores"] = dict(zip(self.names, scores.tolist(), strict=True))
        summary.fields["class_mean"] = mean
        summary.add_long_table(["Class", measure], self.names, np.char.mod("%.4f", scores))
        if len(self.counts.confusion.tp) > len(self.names):
            convention = "nnU-Net's mean, given --ignore-class 0 --zero-division nan"
            summary.add_table([("Mean of the classes", f"{mean:.4f}  ({convention})")])

        tp, fp, fn, _ = (self._by_class(each).sum(axis=0) for each in self.counts.confusion)
        is_true, is_predicted = tp + fn > 0, tp + fp > 0
        one_sided = {"true": is_true & ~is_predicted, "predicted": is_predicted & ~is_true}
        for side, is_alone in one_sided.items():
            names = [self.names[at] for at in np.flatnonzero(is_alone).tolist()]
            summary.fields[f"only_{side}"] = names
            if names:
                never = "predicted" if side == "true" else "true"
                summary.blocks.append(printable(f"Never {never}, but {side}: {listing(names)}"))

    def _scores(self) -> Floats:
        """Each class's mean over the cases in which it counts; NaN if there are none."""
        confusion, weights = self.counts
        is_kept = ~self.objective.is_left_out(confusion)
        weights = self._by_class(is_kept * (1.0 if weights is None else weights))
        totals = (weights * self._by_class(self.objective(confusion))).sum(axis=0)
        with np.errstate(invalid="ignore"):
            return np.asarray(totals / weights.sum(axis=0))

    def _by_class(self, values: Floats) -> Floats:
        return values.reshape(-1, len(self.names))


def classes_of_cases(folder: Folder, counted: CountedCases) -> ClassCounts | None:
    """Those of a folder whose sets are its cases' classes or channels."""
    names = folder.channels
    if folder.classes:
        ignored = folder.keywords["ignore_class"] or ()
        names = [label for label in folder.classes if label not in ignored]
    confusion = Confusion(*np.concatenate([case.confusion for case in counted.cases], axis=1))
    if not names or (not folder.classes and len(confusion.tp) != len(names) * len(folder.cases)):
        return None
    has_pixels = np.sum(confusion, axis=0) > 0
    return ClassCounts(names, SetCounts(confusion, has_pixels * 1.0), counted.objective)


def classes_of_dataset(data: Dataset, keywords: dict[str, Any]) -> ClassCounts | None:
    """Those of a table or an array, if its score is an average over classes or labels."""
    arguments = Arguments(**keywords)
    if arguments.average not in CLASS_AVERAGES and not arguments.names_classes:
        return None
    if data.values.ndim == 2 and not arguments.names_classes:  # A column for each label.
        missed = 0 if arguments.average == "micro" else arguments.missed_positives
        arguments = arguments._replace(average="macro", missed_positives=missed)
    with quietly():  # The score itself has given any warning.
        (task,) = parse_predictions(data.truth, arguments, y_pred=data.values)
    if task.classes is not None:
        names = task.classes.labels[task.classes.counted].tolist()
        return ClassCounts(names, count_classes(task, task.classes), task.objective)
    if not task.per_label:
        return None
    counts = SetCounts(count_predictions(task).confusion)
    return ClassCounts(data.labels or range(task.sets.count), counts, task.objective)
