"""A mask for each case, in the format of its template, into a folder that appears whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fbeta._base.types import Array
from fbeta._files.cases.arrays import encode_npy
from fbeta._files.cases.file import compact, squeezed
from fbeta._files.cases.folder import Case, Folder
from fbeta._files.cases.labels import WHITE
from fbeta._files.cases.listing import ARRAY_SUFFIXES, NIFTI_SUFFIXES, image_beside, suffix_of
from fbeta._files.cases.picture import PictureFile, encode_picture
from fbeta._files.feedback import note
from fbeta._files.output.destination import names_a_file, refuse_inputs
from fbeta._saved.folders import writing_folder
from fbeta._saved.output import writing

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
    scores = [case.file.path for case in folder.cases]
    beside = map(image_beside, scores)
    templates = [case.template.file.path for case in folder.cases if case.template]
    inputs = [str(file) for file in (*scores, *beside, *templates, saved) if file]
    positive = np.uint8(_positive_level(folder))
    is_one_file = names_a_file(output) or bool(suffix_of(Path(output)))
    if is_one_file and not Path(folder.name).is_file():
        raise ValueError(f"each case gets a file of its own, so -o names a folder, not {output}")
    if is_one_file and [suffix_of(Path(output))] != suffixes:
        raise ValueError(f"end -o in {suffixes[0]}, or name a file of another format with --like")
    refuse_inputs([output, *(str(Path(output, name)) for name in names.values())], inputs)
    with _writing_file(output) if is_one_file else writing_folder(output, names.values()) as write:
        note(f"{output}: masks as {', '.join(suffixes)} (--like overrides)")

        def write_mask(case: Case, batch: Array) -> None:
            labels = batch[0] * positive if batch.dtype == bool else compact(batch[0])
            write(names[case.name], _encode(case, labels, _suffix(folder, case)))

        yield write_mask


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


def _encode(case: Case, labels: Array, suffix: str) -> bytes:
    if case.template is None:
        return encode_npy(labels) if suffix == ".npy" else encode_picture(labels, suffix)
    return case.template.file.encode(case.template.onto_file(labels))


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
        if found := set(np.unique(template.read_labels()).tolist()) - {0}:
            return 1 if 1 in found and max(found - {WHITE}) < WHITE / 2 else WHITE
    return WHITE
