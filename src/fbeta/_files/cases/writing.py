"""A mask for each case, in the format of its template, into a folder that appears whole."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from fbeta._base.extras import require
from fbeta._base.types import Array
from fbeta._files.cases.arrays import encode_npy
from fbeta._files.cases.file import compact, squeezed
from fbeta._files.cases.folder import Case, Folder
from fbeta._files.cases.labels import WHITE
from fbeta._files.cases.listing import suffix_of
from fbeta._files.cases.png import PngFile, encode_png
from fbeta._files.feedback import note
from fbeta._files.output.destination import names_a_file
from fbeta._saved.folders import writing_folder

_MOST_TEMPLATES_READ = 20


@contextmanager
def writing_masks(
    folder: Folder, output: str, saved: str | None = None
) -> Iterator[Callable[[Case, Array], None]]:
    """A function that takes a case and its labels or booleans, as a batch of one."""
    if names_a_file(output) or suffix_of(Path(output)):
        raise ValueError(f"each case gets a file of its own, so -o names a folder, not {output}")
    _refuse_inputs(folder, Path(output))
    suffixes = {case.name: _suffix(folder, case) for case in folder.cases}
    if ".png" in suffixes.values():
        require("PIL.Image", "images")
    note(f"{output}: masks as {', '.join(sorted(set(suffixes.values())))} (--like overrides)")
    positive = np.uint8(_positive_level(folder, suffixes[folder.cases[0].name]))

    with writing_folder(output, [name + suffix for name, suffix in suffixes.items()]) as write:

        def write_mask(case: Case, batch: Array) -> None:
            labels = batch[0] * positive if batch.dtype == bool else compact(batch[0])
            write(case.name + suffixes[case.name], _encode(case, labels, suffixes[case.name]))

        yield write_mask


def _refuse_inputs(folder: Folder, output: Path) -> None:
    files = [case.file for case in folder.cases]
    files += [case.template.file for case in folder.cases if case.template]
    if output.is_dir() and any(map(output.samefile, {file.path.parent for file in files})):
        raise ValueError(f"{output} holds an input; write somewhere else")


def _suffix(folder: Folder, case: Case) -> str:
    shape = folder.axes.mask_shape(case.file.shape)
    is_picture = len(squeezed(shape)) == 2
    if case.template is None:
        return ".png" if is_picture else ".npy"
    if isinstance(case.template.file, PngFile) and not is_picture:
        raise ValueError(f"the mask of {case.file.path} has the shape {shape}, which no PNG has")
    return case.template.file.mask_suffix


def _encode(case: Case, labels: Array, suffix: str) -> bytes:
    if case.template is None:
        return encode_png(labels.squeeze()) if suffix == ".png" else encode_npy(labels)
    labels = case.template.onto_file(labels)
    return case.template.file.encode(labels.squeeze() if suffix == ".png" else labels)


def _positive_level(folder: Folder, suffix: str) -> int:
    """In a grey picture, 1 cannot be seen; so it is white, unless the templates have 1."""
    if suffix != ".png" or folder.axes.exclusive:
        return 1
    templates = [case.template.file for case in folder.cases if case.template]
    for template in templates[:_MOST_TEMPLATES_READ]:
        if not isinstance(template, PngFile) or template.mode not in ("1", "L", "P", "I;16"):
            break
        values = template.read()
        if values.any() or template.mode == "1":
            return 1 if (values == 1).any() or template.mode == "1" else WHITE
    return WHITE
