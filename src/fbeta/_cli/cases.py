"""Going through a folder: one case in memory, a progress bar, and messages that name the case."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from fbeta._core.messages import warn
from fbeta._core.types import Array
from fbeta._io.feedback import step
from fbeta._io.masks.case_folder import Case, Folder, open_scores
from fbeta._io.masks.mask_writing import writing_masks
from fbeta._io.options import ReadOptions
from fbeta._rule.file_layout import FileLayout

if TYPE_CHECKING:
    from fbeta._data.task import LabelledTask
    from fbeta._rule.rule import Rule

Result = TypeVar("Result")


def predict_cases(
    folder: Folder,
    predict: Callable[[Case], tuple[Array, Result]],
    output: str | None,
    description: str,
    saved: str | None = None,
) -> list[Result]:
    """`predict` gives a case's mask, which is written and forgotten, and a result to keep.

    `saved` names the file of the rule or the calibration, which no mask may replace.
    """
    results = []
    told: set[str] = set()
    writer = writing_masks(folder, output, saved) if output else nullcontext(lambda *_: None)
    with writer as write, step(description, len(folder.cases)) as advance:
        for case in folder.cases:
            with _naming(case), _warning_once(case, told):
                mask, result = predict(case)
                write(case, mask)
            del mask
            results.append(result)
            advance(1)
    return results


@contextmanager
def case_tasks(
    folder: Folder, keywords: dict[str, Any], description: str, prediction: int | None = None
) -> Iterator[Sequence["LabelledTask"]]:
    """A task for each case: of its scores, turned upright, or else of a prediction."""
    from fbeta._data.arguments import Arguments
    from fbeta._data.parsing import parse_predictions, parse_scores
    from fbeta._data.score_scale import upright

    arguments = Arguments.among(keywords | folder.keywords)

    def parse(case: Case) -> "LabelledTask":
        if prediction is None:
            given = parse_scores(case.read_truth(), case.read_scores(), arguments)
            return upright(given, probabilities=not given.logits)
        predicted = case.predictions[prediction].read()
        (task,) = parse_predictions(case.read_truth(), arguments, y_pred=predicted)
        return task

    with step(description, len(folder.cases)) as advance:
        yield _Tasks(folder.cases, parse, advance)


def lazy_pair(folder: Folder) -> tuple[Any, Any]:
    """The truth and the scores."""
    from fbeta._data.lazy_cases import LazyCases

    cases = folder.cases
    names = [case.name for case in cases]
    paths = [case.file.path for case in cases]
    truth = LazyCases(names, lambda number: cases[number].read_truth()[0])
    return truth, LazyCases(names, lambda number: cases[number].read_scores()[0], paths)


def rule_for_files(rule: "Rule", folder: Folder) -> "Rule":
    """The rule with the files' own labels and layout."""
    labels = tuple(folder.binary_labels or rule.labels)
    return replace(rule, labels=labels, _file_layout=folder.layout)


def open_for_rule(rule: "Rule", options: ReadOptions) -> Folder:
    """New cases, read as those were that the rule was tuned on."""
    layout = rule._file_layout or FileLayout()
    options = replace(options, class_axis=rule.class_axis, axis=layout.axis, tuned_on=layout)
    thresholds = np.atleast_1d(0.5 if rule.threshold is None else rule.threshold)
    divides = None
    if layout.integer_scores:
        divides = True
    elif (thresholds[np.isfinite(thresholds)] > 1).any():  # It was tuned on undivided integers.
        divides = False
    return open_scores(options, finds_classes=False, divides=divides)


class _Tasks(Sequence["LabelledTask"]):
    """Each is read when it is asked for. The bar shows how far the current pass has come."""

    def __init__(
        self,
        cases: list[Case],
        parse: Callable[[Case], "LabelledTask"],
        advance: Callable[[float], None],
    ) -> None:
        self._cases = cases
        self._parse = parse
        self._advance = advance
        self._shown = 0

    def __len__(self) -> int:
        return len(self._cases)

    @overload
    def __getitem__(self, index: int) -> "LabelledTask": ...

    @overload
    def __getitem__(self, index: slice) -> "_Tasks": ...

    def __getitem__(self, index: int | slice) -> "LabelledTask | _Tasks":
        if isinstance(index, slice):
            return _Tasks(self._cases[index], self._parse, self._advance)
        case = self._cases[index]
        self._advance(index - self._shown)
        self._shown = index
        with _naming(case):
            return self._parse(case)


@contextmanager
def _naming(case: Case) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if case.name in str(error).partition(" ")[0]:  # It begins with one of the case's files.
            raise
        raise ValueError(f"{case.file.path}: {error}") from None


@contextmanager
def _warning_once(case: Case, told: set[str]) -> Iterator[None]:
    """Cases give the same warnings with other numbers in them, and the first of each is enough."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        kind = re.sub(r"\d[\d.,e+-]*", "", str(warning.message))
        if kind not in told:
            told.add(kind)
            warn(f"{case.file.path}: {warning.message}", warning.category)
