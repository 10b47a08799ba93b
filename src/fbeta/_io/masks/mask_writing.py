"""Predicting new cases one at a time, and writing their masks into a folder that appears whole."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from fbeta._core.atomic_writes import writing, writing_folder
from fbeta._core.messages import warn
from fbeta._core.types import Array
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import in_turn, note
from fbeta._io.masks.case_files import compact, encode_npy, squeezed
from fbeta._io.masks.case_folder import NewCase, open_new_cases
from fbeta._io.masks.mask_labels import WHITE
from fbeta._io.masks.pairing import ARRAY_SUFFIXES, NIFTI_SUFFIXES, image_beside, suffix_of
from fbeta._io.masks.pictures import PictureFile, encode_picture
from fbeta._io.options import ReadOptions, WriteOptions
from fbeta._io.output_files import names_a_file, refuse_inputs

Result = TypeVar("Result")

_MOST_TEMPLATES_READ = 20


def map_cases(
    function: Callable[[Dataset, Callable[..., None]], Result],
    options: ReadOptions,
    output: WriteOptions,
) -> list[Result]:
    """Call `function` on each case, and on a function that writes that case's mask."""
    if output.lists or output.lists_column is not None:
        raise ValueError("--lists is a table, but each case of a folder gets a mask")
    if options.like is not None and output.name is None:
        raise ValueError("--like is a way to write the masks: say where with -o")
    cases = open_new_cases(options)
    results = []
    told: set[str] = set()
    with _writing_masks(cases, options.file, output) as write:
        for case in in_turn(f"Going through {options.file}", cases):
            with _naming_in_errors(case), _naming_in_warnings(case, told):
                results.append(function(case.read(), partial(write, case)))
    return results


@contextmanager
def _naming_in_errors(case: NewCase) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if case.name in str(error).partition(" ")[0]:  # It begins with one of the case's files.
            raise
        raise ValueError(f"{case.file.path}: {error}") from None


@contextmanager
def _naming_in_warnings(case: NewCase, told: set[str]) -> Iterator[None]:
    """Pass on only the first warning of each kind: the others differ in their numbers alone."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        kind = re.sub(r"\d[\d.,e+-]*", "", str(warning.message))
        if kind not in told:
            told.add(kind)
            warn(f"{case.file.path}: {warning.message}", warning.category)


@contextmanager
def _writing_masks(
    cases: list[NewCase], source: str, output: WriteOptions
) -> Iterator[Callable[..., None]]:
    """Yield a function that writes a case's labels or booleans, given as a batch of one."""
    target = output.name
    if not target:
        yield lambda *_: None
        return
    names = {case.name: case.name + _suffix(case) for case in cases}
    suffixes = sorted(set(map(_suffix, cases)))
    positive = np.uint8(_positive_level(cases))
    destination: AbstractContextManager[Callable[[str, bytes], object]]
    if names_a_file(target) or suffix_of(Path(target)):
        _check_one_file(source, target, suffixes[0])
        destination = _writing_file(target)
    else:
        destination = writing_folder(target, names.values())
    paths = [str(Path(target, name)) for name in names.values()]
    refuse_inputs([target, *paths], _inputs(cases, output.saved_files))
    with destination as write:
        note(f"{target}: masks as {', '.join(suffixes)} (--like overrides)")

        def write_mask(case: NewCase, batch: Array, _set_none: None = None) -> None:
            labels = batch[0] * positive if batch.dtype == bool else compact(batch[0])
            write(names[case.name], _encode(case, labels))

        yield write_mask


def _check_one_file(source: str, target: str, suffix: str) -> None:
    if not Path(source).is_file():
        raise ValueError(f"each case gets a file of its own, so -o names a folder, not {target}")
    if suffix_of(Path(target)) != suffix:
        raise ValueError(f"end -o in {suffix}, or name a file of another format with --like")


@contextmanager
def _writing_file(target: str) -> Iterator[Callable[[str, bytes], object]]:
    with writing(target) as file:
        yield lambda _, content: file.write(content)


def _inputs(cases: list[NewCase], saved_files: tuple[str, ...]) -> list[str]:
    """Return the files that no mask may replace."""
    scores = [case.file.path for case in cases]
    beside = map(image_beside, scores)
    templates = [case.template.file.path for case in cases if case.template]
    return [str(file) for file in (*scores, *beside, *templates, *saved_files) if file]


def _suffix(case: NewCase) -> str:
    if case.template is not None:
        return case.template.file.mask_suffix
    if len(squeezed(case.mask_shape)) == 2:
        return ".png"
    return case.file.mask_suffix if isinstance(case.file, PictureFile) else ".npy"


def _encode(case: NewCase, labels: Array) -> bytes:
    if case.template is not None:
        return case.template.file.encode(case.template.onto_file(labels))
    suffix = _suffix(case)
    return encode_npy(labels) if suffix == ".npy" else encode_picture(labels, suffix)


def _positive_level(cases: list[NewCase]) -> int:
    """Choose white for pictures, in which 1 cannot be seen, unless the templates hold labels."""
    if _suffix(cases[0]) in (*ARRAY_SUFFIXES, *NIFTI_SUFFIXES):
        return 1
    templates = [case.template.file for case in cases if case.template]
    for template in templates[:_MOST_TEMPLATES_READ]:
        if not isinstance(template, PictureFile) or template.mode not in ("1", "L", "P", "I;16"):
            break
        if template.mode == "1":
            return 1
        if marks := template.distinct_labels() - {0}:
            are_labels = 1 in marks and max(marks - {WHITE}) < WHITE / 2
            return 1 if are_labels else WHITE
    return WHITE
