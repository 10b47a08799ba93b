"""What the numbers in masks mean, from one look at each mask before the long work."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, NoReturn

import numpy as np

from fbeta._base.messages import listing
from fbeta._files.cases.file import CaseFile
from fbeta._files.feedback import step
from fbeta._files.options import ReadOptions
from fbeta._input.labels import Labels

WHITE = 255
_USUAL_PAIRS = (Labels(0, 1), Labels(0, WHITE), Labels(-1, 1))
_USUAL_VOID = (WHITE, 65535, -100)


class Found(NamedTuple):
    """Each label of some masks, and the first file that has it."""

    first_files: dict[int, CaseFile]

    @property
    def labels(self) -> set[int]:
        """All of them."""
        return set(self.first_files)

    def refuse(self, label: int, fault: str) -> NoReturn:
        """An error that names a case."""
        raise ValueError(f"{self.first_files[label].path} has the label {label}, {fault}")


def find_labels(masks: Sequence[CaseFile], void: int | None = None) -> Found:
    """The labels that occur, but for the `void` one."""
    first_files: dict[int, CaseFile] = {}
    with step(f"Checking {masks[0].path.parent}", len(masks)) as advance:
        for mask in masks:
            for label in np.unique(mask.read_labels()).tolist():
                first_files.setdefault(label, mask)
            advance(1)
    return Found({label: file for label, file in first_files.items() if label != void})


def whole_number(text: str, flag: str) -> int:
    """A flag's label."""
    with suppress(ValueError):
        return int(text)
    raise ValueError(f"masks hold numbers, so {flag} takes those, and not {text!r}")


def void_label(options: ReadOptions) -> int | None:
    """That of the pixels to skip."""
    if not options.ignore_index:
        return None
    return whole_number(*options.ignore_index, "--ignore-index")


def binary_pair(found: Found, pos_label: str | None) -> Labels | None:
    """The negative and the positive label, if the masks have only those."""
    pairs: Sequence[Labels] = _USUAL_PAIRS
    if pos_label is not None:
        positive = whole_number(pos_label, "--pos-label")
        pairs = [Labels(min(found.labels - {positive}, default=int(not positive)), positive)]
    return next((pair for pair in pairs if found.labels <= set(pair)), None)


def require_pair(found: Found, pos_label: str | None, why: str) -> Labels:
    """As `binary_pair`, for masks that must be binary."""
    pair = binary_pair(found, pos_label)
    if pair is None:
        remedy = "name the positive one with --pos-label"
        if len(found.labels) > 2:
            remedy = "if one marks pixels to skip, name it with --ignore-index"
        every = listing(sorted(found.labels))
        found.refuse(max(found.labels), f"and in all there are {every}, {why}; {remedy}")
    return pair


def scored_classes(count: int, truth: Found | None, options: ReadOptions) -> list[int]:
    """The label of each of so many scores."""
    classes = _named_classes(options) or list(range(count))
    if len(classes) != count:
        raise ValueError(f"--classes lists {len(classes)}, but {options.file} has {count} classes")
    if truth is None:
        return classes
    if count == 2 and not options.classes and truth.labels - {0} == {WHITE}:
        return [0, WHITE]
    _check_among(truth, classes)
    return classes


def predicted_classes(
    truth: Found, predictions: Sequence[Found], options: ReadOptions
) -> list[int]:
    """Those that are named, or else all that occur in any mask."""
    classes = _named_classes(options)
    if classes:
        _check_among(truth, classes)
        for found in predictions:
            _check_among(found, [*classes, void_label(options)])
        return classes
    predicted = set().union(*(found.labels for found in predictions))
    for label in (truth.labels - predicted).intersection(_USUAL_VOID):
        truth.refuse(
            label,
            f"which is never predicted: if it marks pixels to skip, pass --ignore-index {label}; "
            "if it is a class, list them all with --classes",
        )
    return sorted(truth.labels | (predicted - {void_label(options)}))


def _named_classes(options: ReadOptions) -> list[int]:
    return [whole_number(text, "--classes") for text in options.classes]


def _check_among(found: Found, classes: Sequence[int | None]) -> None:
    if strays := found.labels - set(classes):
        known = [label for label in classes if label is not None]
        found.refuse(
            max(strays),
            f"which is none of the {len(known)} classes {listing(known)}: if it marks pixels to "
            f"skip, pass --ignore-index {max(strays)}; or list the classes' labels, in their "
            "order, with --classes",
        )
