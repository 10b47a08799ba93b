"""A folder whose headers have been checked, and whose cases are ready to be read.

From flags to a `Folder`. Whatever a header or a mask can show to be wrong is refused here.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fbeta._core import messages
from fbeta._core.types import Array, Ints
from fbeta._data.classes import counted_classes
from fbeta._data.truth import Labels
from fbeta._io.column_names import LABEL, PREDICTION, SCORE, Role
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import counted, in_turn, note
from fbeta._io.formats.numpy_files import array_key
from fbeta._io.masks import mask_labels, pairing
from fbeta._io.masks.case_files import (
    ArrayFile,
    CaseFile,
    CaseFiles,
    NiftiFile,
    ScoreScale,
    archive_keys,
)
from fbeta._io.masks.channels import CaseAxes, channel_axes, one_hot_axes, score_axes
from fbeta._io.masks.mask_labels import Binarizer
from fbeta._io.masks.orientation import Aligner, Placement, has_affines
from fbeta._io.masks.pairing import ARRAY_SUFFIXES, NIFTI_SUFFIXES, Listing, suffix_of
from fbeta._io.masks.pictures import PictureFile
from fbeta._io.options import ReadOptions
from fbeta._rule.file_layout import FileLayout

SAMPLED_VALUES = 2_000_000


class Mask(NamedTuple):
    """A file of labels, and the way to read it."""

    placement: Placement
    binary: Binarizer | None = None
    left_out: tuple[Ints, Any] | None = None  # Channels that do not count, and their axis.

    def read(self) -> Array:
        """A batch of one."""
        file = self.placement.file
        labels = file.read_labels() if self.binary is None else self.binary.read(file)
        labels = self.placement.onto_case(labels)
        if self.left_out is not None:
            channels, axis = self.left_out
            labels = np.delete(labels, channels, axis)
        return labels[None]


@dataclass(frozen=True)
class Case:
    """One image or volume. `file` has its scores, or else the first of its `predictions`."""

    name: str
    file: CaseFile
    truth: Mask | None = None
    predictions: tuple[Mask, ...] = ()
    scale: ScoreScale | None = None  # That of its scores.
    presence: CaseFile | None = None  # Each of its sets' chance of having any positive.
    template: Placement | None = None  # What its mask is to be written like.

    def read_scores(self) -> Array:
        """A batch of one."""
        assert self.scale is not None
        return self.scale.read(self.file)[None]

    def read_truth(self) -> Array:
        """A batch of one."""
        assert self.truth is not None
        return self.truth.read()


@dataclass(frozen=True)
class Folder:
    """Cases, and the keywords that the library needs for any one of them."""

    name: str
    cases: list[Case]
    axes: CaseAxes
    classes: list[int]  # The exclusive ones, if there are any.
    keywords: dict[str, Any]
    groups: Ints | None  # Each case's, numbered from 0.
    binary_labels: Labels | None = None  # Of the truth beside scores.
    layout: FileLayout | None = None  # How the scores were read, for a rule to keep.
    channels: list[int] | None = None  # The names of those that count, if the masks have channels.


def gather_cases(folder: Folder, why: str) -> Dataset:
    """Every case in memory, for the work that cannot go one case at a time."""
    note(f"{folder.name}: all cases are held in memory, for {why}")
    return Dataset(
        name=folder.name,
        values=[case.read_scores()[0] for case in in_turn("Reading the scores", folder.cases)],
        truth=[case.read_truth()[0] for case in in_turn("Reading the truth", folder.cases)],
        groups=folder.groups,
        keywords=folder.keywords,
        binary_labels=folder.binary_labels,
        file_layout=folder.layout,
    )


def sample_pixels(folder: Folder) -> Dataset:
    """Random pixels that are not void: a row for each, with a column for each exclusive class."""
    total = sum(math.prod(case.file.shape) for case in folder.cases)
    share = SAMPLED_VALUES / total
    void = folder.keywords.get("ignore_index", [])
    rng = np.random.default_rng(0)
    scores = []
    truth = []
    for case in in_turn(f"Reading {folder.name}", folder.cases):
        values = case.read_scores()
        if folder.axes.class_axis is not None:
            values = np.moveaxis(values, folder.axes.class_axis, -1)
        labels = case.read_truth()
        is_drawn = rng.random(labels.shape, np.float32) < share
        kept = is_drawn & ~np.isin(labels, void)
        scores.append(values[kept])
        truth.append(labels[kept])
    if share < 1:
        pixels = counted(sum(map(len, truth)), "pixel")
        note(f"{folder.name}: calibrated on a random sample of {pixels}")
    return Dataset(
        name=folder.name,
        values=np.concatenate(scores),
        truth=np.concatenate(truth),
        keywords={"class_axis": 1, "classes": folder.classes} if folder.classes else {},
    )


_FOR_ROWS = ("id", "by", "by_position", "sample_weight", "missed_positives", "none_label")


def open_scores(
    options: ReadOptions, *, finds_classes: bool = True, divides: bool | None = None
) -> Folder:
    """Scores, each with what its mask is to be written like.

    Without `finds_classes`, there are exclusive classes only if the options say where.
    A saved rule may know whether it `divides` integers by their type's maximum.
    """
    named, files = _open_first(options)
    first = files[0]
    scale = ScoreScale.of(files, options) if divides is None else ScoreScale(divides=divides)
    if finds_classes or options.class_axis is not None:
        axes = score_axes(first, scale, None, options)
    else:
        axes = channel_axes(first, options)
    axes.check_alike(files)

    order = options.array_order
    if order is None and options.tuned_on and isinstance(first, ArrayFile):
        order = options.tuned_on.array_order
    aligner = Aligner(files, axes, order, _open_beside(files), scale)
    templates = _templates(named, aligner, options)
    _check_order_applies(options, files, [template.file for template in templates if template])

    cases = [
        Case(name, file, scale=scale, template=template, presence=_open_presence(file, options))
        for name, file, template in zip(named, files, templates, strict=True)
    ]
    classes = []
    if axes.exclusive:
        classes = mask_labels.scored_classes(axes.channels(first.shape), options)
    return _folder(cases, axes, classes, options)


def open_labelled(options: ReadOptions) -> Folder:
    """Scores and their truth."""
    named, files = _open_first(options)
    first = files[0]
    masks = _open_truth(named, options)
    scale = ScoreScale.of(files, options)
    axes = score_axes(first, scale, masks[0], options)
    axes.check_alike(files)

    beside = _open_beside(files)
    _check_order_applies(options, files, beside, masks)
    aligner = Aligner(files, axes, options.array_order, beside, scale)
    (placements,), order = aligner.align(masks)

    if axes.exclusive:
        classes, binary = mask_labels.classes_of_truth(masks, axes.channels(first.shape), options)
        pair = None
    else:
        classes = []
        binary = mask_labels.binary_truth(masks, options)
        pair = binary.pair
    cases = [
        Case(name, file, Mask(placement, binary), scale=scale)
        for name, file, placement in zip(named, files, placements, strict=True)
    ]
    layout = FileLayout(
        score=options.score if isinstance(first, ArrayFile) and first.key else (),
        logits=options.logits,
        array_order=order,
        axis=options.axis,
        integer_scores=scale.divides,
    )
    return replace(_folder(cases, axes, classes, options), binary_labels=pair, layout=layout)


def open_predictions(options: ReadOptions, against: str | None) -> Folder:
    """Masks, their truth, and perhaps other masks to compare with."""
    _refuse_flags(options)
    named = pairing.list_masks(options.file)
    files = _open_all(options.file, named.values(), PREDICTION, options.score)
    first = files[0]
    sides = [_open_truth(named, options), files]
    if against is not None:
        paths = pairing.find_partners(named, against, extra_remedy="")
        sides.append(_open_all(against, paths, PREDICTION, options.score))
    _check_order_applies(options, *sides)

    one_hot = one_hot_axes(sides, first.shape)
    axes = one_hot or channel_axes(first, options)
    axes.check_alike(files)
    placed, _ = Aligner(files, axes, options.array_order).align(*sides)

    count = axes.channels(first.shape)
    channels = list(range(count))
    left_out = None
    if one_hot:  # The flags that name classes then mean channels, each of which is a binary mask.
        channels, ignored = _counted_channels(count, options)
        left_out = (ignored, one_hot.channel_axis)
        options = replace(options, classes=(), ignore_class=(), average="binary")
    classes, binaries = mask_labels.classes_of_masks(sides, options)
    cases = []
    for name, file, *placements in zip(named, files, *placed, strict=True):
        truth, *predictions = map(partial(Mask, left_out=left_out), placements, binaries)
        cases.append(Case(name, file, truth, tuple(predictions)))
    folder = _folder(cases, axes, classes, options)
    return replace(folder, channels=channels if count > 1 else None)


def _counted_channels(count: int, options: ReadOptions) -> tuple[list[int], Ints]:
    """The names of the channels that count, and the positions of the others."""
    names = np.array(mask_labels.scored_classes(count, options))
    is_counted = counted_classes(names, mask_labels.ignored_classes(options))
    return names[is_counted].tolist(), np.flatnonzero(~is_counted)


def _refuse_flags(options: ReadOptions) -> None:
    for_tables = {name: getattr(options, name) for name in (*_FOR_ROWS, "scheduler")}
    for_tables |= asdict(options.dialect)
    for name, value in for_tables.items():
        if value:
            raise ValueError(f"{messages.argument(name)} does not apply to a folder of cases")
    if options.average not in ("binary", "macro"):
        raise ValueError(f"the mean is over the cases, so leave out --average {options.average}")


def _check_order_applies(options: ReadOptions, *sides: CaseFiles) -> None:
    if options.array_order is not None and not any(map(has_affines, sides)):
        raise ValueError("--array-order is for NIfTI files, and there are none; leave it out")


def _open_first(options: ReadOptions) -> tuple[Listing, CaseFiles]:
    _refuse_flags(options)
    named = pairing.list_scores(options.file)
    key = options.score
    if not key and options.tuned_on is not None and _are_archives(named):
        key = options.tuned_on.score
    files = _open_all(options.file, named.values(), SCORE, key)
    if not files[0].shape:
        raise ValueError(f"{files[0].path} holds a single number, not an image or a volume")
    return named, files


def _are_archives(named: Listing) -> bool:
    return all(suffix_of(path) == ".npz" for path in named.values())


def _open_truth(named: Listing, options: ReadOptions) -> CaseFiles:
    if options.truth is None:
        if not _are_archives(named):
            raise ValueError(f"{options.file} holds no truth: give its folder with --truth")
        return _open_all(options.file, named.values(), LABEL, options.label, alone=False)
    remedy = f" in {options.file}; --ignore-unscored leaves such truth out"
    extra_remedy = None if options.ignore_unscored else remedy
    paths = pairing.find_partners(named, options.truth, extra_remedy=extra_remedy)
    alone = options.truth != options.file
    return _open_all(options.truth, paths, LABEL, options.label, alone=alone)


def _templates(
    named: Listing, aligner: Aligner, options: ReadOptions
) -> Sequence[Placement | None]:
    """What each case's mask is to be written like."""
    files = aligner.cases
    templates = aligner.beside
    if options.like is not None and Path(options.like).is_file():
        (template,) = _open_all(options.like, pairing.list_masks(options.like).values(), LABEL)
        templates = [template] * len(files)
        if not isinstance(template, NiftiFile):  # It gives the format, whatever its own size.
            return [_for_format(template, file, aligner.axes) for file in files]
    elif options.like is not None:
        paths = pairing.find_partners(named, options.like, extra_remedy=None)
        templates = _open_all(options.like, paths, LABEL)
    if templates:
        (placements,), _ = aligner.align(templates, as_templates=True)
        return placements
    return [_own_header(file, aligner.axes) for file in files]


def _own_header(scores: CaseFile, axes: CaseAxes) -> Placement | None:
    """Scores in NIfTI are the template of their own mask."""
    return _for_format(scores, scores, axes) if isinstance(scores, NiftiFile) else None


def _for_format(template: CaseFile, file: CaseFile, axes: CaseAxes) -> Placement:
    """The mask keeps the shape and the order that it has."""
    shape = axes.mask_shape(file.shape)
    return Placement.unturned(template, shape)


def _open_presence(file: CaseFile, options: ReadOptions) -> CaseFile | None:
    if options.presence is None:
        return None
    if suffix_of(file.path) != ".npz":
        raise ValueError(
            f"--presence takes peak, independent, a number, or the name of an array in each "
            f"case's .npz file, not {options.presence!r}"
        )
    return ArrayFile(file.path, options.presence)


def _open_beside(files: CaseFiles) -> CaseFiles:
    """The segmentations that were saved with the scores."""
    paths = [pairing.image_beside(file.path) for file in files]
    if any(paths) and not all(paths):
        lacking = files[paths.index(None)]
        raise ValueError(f"{lacking.path} has no segmentation beside it, as the others have")
    return [_open(path, None) for path in filter(None, paths)]


def _open_all(
    folder: str, paths: Iterable[Path], role: Role, given: Sequence[str] = (), *, alone: bool = True
) -> CaseFiles:
    """An array is `alone` if its archive is not also that of the other side."""
    paths = list(paths)
    archives = [path for path in paths if suffix_of(path) == ".npz"]
    key = None
    if archives:
        key = array_key(folder, archive_keys(archives[0]), role, given, alone=alone)
    elif given:
        raise ValueError(f"{role.flag} names an array in .npz files, and {folder} has none")
    return [_open(path, key) for path in in_turn(f"Opening {folder}", paths)]


def _open(path: Path, key: str | None) -> CaseFile:
    suffix = suffix_of(path)
    if suffix in ARRAY_SUFFIXES:
        return ArrayFile(path, key if suffix == ".npz" else None)
    return NiftiFile(path) if suffix in NIFTI_SUFFIXES else PictureFile(path)


def _folder(cases: list[Case], axes: CaseAxes, classes: list[int], options: ReadOptions) -> Folder:
    first = cases[0]
    held = axes.describe(first.file.shape)
    keywords: dict[str, Any] = {"axis": axes.set_axes(len(first.file.shape), options.axis)}
    if axes.exclusive:
        keywords["class_axis"] = axes.class_axis
    elif classes:
        held = f"a mask of the {len(classes)} classes {messages.listing(classes)}"
    if classes:
        keywords["classes"] = classes
        keywords["ignore_class"] = mask_labels.ignored_classes(options) or None
    elif options.classes or options.ignore_class:
        raise ValueError(
            f"--classes and --ignore-class are for exclusive classes, but each case of "
            f"{options.file} is {held}; --class-axis says where the classes are"
        )
    if first.truth and (void := mask_labels.void_labels(options)):
        keywords["ignore_index"] = [mask_labels.VOID] if first.truth.binary else void
    note(f"{options.file}: {counted(len(cases), 'case')}, each with {held}")
    if first.scale and first.scale.divides:
        note(f"{options.file}: integers are divided by their type's maximum")
    groups = pairing.groups_by_name([case.name for case in cases], options.groups, options.file)
    return Folder(options.file, cases, axes, classes, keywords, groups)
