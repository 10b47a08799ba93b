"""A mask for each case, in the format of its template, into a folder that appears whole."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from fbeta._core.atomic_writes import writing, writing_folder
from fbeta._core.types import Array
from fbeta._io.feedback import note
from fbeta._io.masks.case_files import compact, encode_npy, squeezed
from fbeta._io.masks.case_folder import Case, Folder
from fbeta._io.masks.mask_labels import WHITE
from fbeta._io.masks.pairing import ARRAY_SUFFIXES, NIFTI_SUFFIXES, image_beside, suffix_of
from fbeta._io.masks.pictures import PictureFile, encode_picture
from fbeta._io.output_files import names_a_file, refuse_inputs

_MOST_TEMPLATES_READ = 20


@contextmanager
def writing_masks(
    folder: Folder, output: str, saved: str | None = None
) -> Iterator[Callable[[Case, Array], None]]:
    """A function that takes a case and its labels or booleans, as a batch of one.

    `saved` names the file of a rule or a calibration, which is an input too.
    """
    names = {case.name: case.name + _suffix(folder, case) for case in folder.cases}
    suffixes = sorted({suffix_of(Path(name)) for name in names.values()})
    positive = np.uint8(_positive_level(folder))
    destination: AbstractContextManager[Callable[[str, bytes], object]]
    if names_a_file(output) or suffix_of(Path(output)):
        _check_one_file(folder, output, suffixes[0])
        destination = _writing_file(output)
    else:
        destination = writing_folder(output, names.values())
    paths = [str(Path(output, name)) for name in names.values()]
    refuse_inputs([output, *paths], _inputs(folder, saved))
    with destination as write:
        note(f"{output}: masks as {', '.join(suffixes)} (--like overrides)")

        def write_mask(case: Case, batch: Array) -> None:
            labels = batch[0] * positive if batch.dtype == bool else compact(batch[0])
            write(names[case.name], _encode(folder, case, labels))

        yield write_mask


def _check_one_file(folder: Folder, output: str, suffix: str) -> None:
    if not Path(folder.name).is_file():
        raise ValueError(f"each case gets a file of its own, so -o names a folder, not {output}")
    if suffix_of(Path(output)) != suffix:
        raise ValueError(f"end -o in {suffix}, or name a file of another format with --like")


def _inputs(folder: Folder, saved: str | None) -> list[str]:
    """The files that no mask may replace."""
    scores = [case.file.path for case in folder.cases]
    beside = map(image_beside, scores)
    templates = [case.template.file.path for case in folder.cases if case.template]
    return [str(file) for file in (*scores, *beside, *templates, saved) if file]


@contextmanager
def _writing_file(output: str) -> Iterator[Callable[[str, bytes], object]]:
    with writing(output) as file:
        yield lambda _, content: file.write(content)


def _suffix(folder: Folder, case: Case) -> str:
    if case.template is not None:
        return case.template.file.mask_suffix
    if len(squeezed(folder.axes.mask_shape(case.file.shape))) == 2:
        return ".png"
    return case.file.mask_suffix if isinstance(case.file, PictureFile) else ".npy"


def _encode(folder: Folder, case: Case, labels: Array) -> bytes:
    if case.template is not None:
        return case.template.file.encode(case.template.onto_file(labels))
    suffix = _suffix(folder, case)
    return encode_npy(labels) if suffix == ".npy" else encode_picture(labels, suffix)


def _positive_level(folder: Folder) -> int:
    """In a grey picture, 1 cannot be seen; so it is white, unless the templates are labels."""
    if _suffix(folder, folder.cases[0]) in (*ARRAY_SUFFIXES, *NIFTI_SUFFIXES):
        return 1
    templates = [case.template.file for case in folder.cases if case.template]
    for template in templates[:_MOST_TEMPLATES_READ]:
        if not isinstance(template, PictureFile) or template.mode not in ("1", "L", "P", "I;16"):
            break
        if template.mode == "1":
            return 1
        if marks := template.distinct_labels() - {0}:
            are_labels = 1 in marks and max(marks - {WHITE}) < WHITE / 2
            return 1 if are_labels else WHITE
    return WHITE
