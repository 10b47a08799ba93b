"""From a folder's files to the library's arguments.

Whatever a header or a mask can show to be wrong is refused here, before any work is done.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fbeta._core.messages import argument, listing
from fbeta._core.types import Array, Ints
from fbeta._data.classes import counted_classes
from fbeta._data.lazy_cases import LazyCases
from fbeta._io.column_names import LABEL, PREDICTION, SCORE, Role
from fbeta._io.dataset import Dataset
from fbeta._io.feedback import counted, in_turn, note, position_bar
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
from fbeta._rule.rule_file import FileLayout

_SAMPLED_VALUES = 2_000_000
_FOR_TABLES = (
    "id",
    "by",
    "at_most_one",
    "where",
    "spans",
    "by_position",
    "sample_weight",
    "missed_positives",
    "none_label",
    "scheduler",
)


class _Masks(NamedTuple):
    """The masks of one side, such as the truth, and the way to read them."""

    placements: list[Placement]
    binarizer: Binarizer | None
    left_out: tuple[Ints, Any] | None = None  # The channels that do not count, and their axis.

    def read(self, number: int) -> Array:
        placement = self.placements[number]
        if self.binarizer is None:
            labels = placement.onto_case(placement.file.read_labels())
        else:
            labels = placement.onto_case(self.binarizer.read(placement.file))
        if self.left_out is None:
            return labels
        channels, axis = self.left_out
        return np.delete(labels, channels, axis)


class _Folder(NamedTuple):
    """The file that stands for each case: that of its scores, or of its prediction."""

    options: ReadOptions
    paths: Listing
    files: CaseFiles

    @classmethod
    def open(cls, options: ReadOptions) -> "_Folder":
        _refuse_flags(options)
        key = options.score
        if options.holds == "predictions":
            paths = pairing.list_masks(options.file)
            return cls(options, paths, _open_all(options.file, paths.values(), PREDICTION, key))
        paths = pairing.list_scores(options.file)
        if not key and options.tuned_on and _are_archives(paths):
            key = options.tuned_on.score
        files = _open_all(options.file, paths.values(), SCORE, key)
        if not files[0].shape:
            raise ValueError(f"{files[0].path} holds a single number, not an image or a volume")
        return cls(options, paths, files)

    def open_truth(self) -> CaseFiles:
        options = self.options
        if options.truth is None:
            if not _are_archives(self.paths):
                raise ValueError(f"{options.file} holds no truth: give its folder with --truth")
            return _open_all(options.file, self.paths.values(), LABEL, options.label, alone=False)
        remedy = f" in {options.file}; --ignore-unscored leaves such truth out"
        extra_remedy = None if options.ignore_unscored else remedy
        paths = pairing.find_partners(self.paths, options.truth, extra_remedy=extra_remedy)
        alone = options.truth != options.file
        return _open_all(options.truth, paths, LABEL, options.label, alone=alone)

    def aligner(self, mask: CaseFile | None = None) -> Aligner:
        """Find the scale and the axes of the scores, with the help of a `mask` of the first."""
        options, _, files = self
        first = files[0]
        scale = ScoreScale.of(files, options)
        if options.tuned_on and options.class_axis is None:  # The rule has no exclusive classes.
            axes = channel_axes(first, options)
        else:
            axes = score_axes(first, scale, mask, options)
        axes.check_alike(files)
        order = options.array_order
        if order is None and options.tuned_on and isinstance(first, ArrayFile):
            order = options.tuned_on.array_order
        return Aligner(files, axes, order, _open_segmentations(files), scale)

    def keywords(self, axes: CaseAxes, classes: list[int]) -> dict[str, Any]:
        """Return the library's keywords that say what a set is, and note what each case holds."""
        options = self.options
        shape = self.files[0].shape
        held = axes.describe(shape)
        keywords: dict[str, Any] = {"axis": axes.set_axes(len(shape), options.axis)}
        if axes.exclusive:
            keywords["class_axis"] = axes.class_axis
        elif classes:
            held = f"a mask of the {len(classes)} classes {listing(classes)}"
        if classes:
            keywords["classes"] = classes
            keywords["ignore_class"] = mask_labels.ignored_classes(options) or None
        elif options.classes or options.ignore_class:
            raise ValueError(
                f"--classes and --ignore-class are for exclusive classes, but each case of "
                f"{options.file} is {held}; --class-axis says where the classes are"
            )
        note(f"{options.file}: {counted(len(self.files), 'case')}, each with {held}")
        return keywords

    def dataset(
        self, read: Callable[[int], Array], truth: _Masks, keywords: dict[str, Any]
    ) -> Dataset:
        """Return the cases that `read` gives, beside their truth, as lazy lists."""
        options = self.options
        if void := mask_labels.void_labels(options):
            keywords = keywords | {"ignore_index": [mask_labels.VOID] if truth.binarizer else void}
        return Dataset(
            name=options.file,
            values=self.lazy(options.file, read),
            truth=LazyCases(list(self.paths), truth.read),
            keywords=keywords,
            groups=pairing.groups_by_name(list(self.paths), options.groups, options.file),
        )

    def lazy(self, name: str, read: Callable[[int], Array]) -> LazyCases:
        """Return a lazy list, with a bar that shows how far each pass over it has come."""
        show = position_bar(f"Reading {name}", len(self.files))

        def read_and_show(number: int) -> Array:
            show(number)
            return read(number)

        return LazyCases(list(self.paths), read_and_show, [str(file.path) for file in self.files])


def open_labelled(options: ReadOptions) -> Dataset:
    """Open scores and their truth."""
    return _labelled(_Folder.open(options))


def _labelled(folder: _Folder) -> Dataset:
    options, _, files = folder
    first = files[0]
    masks = folder.open_truth()
    aligner = folder.aligner(masks[0])
    _check_order_applies(options, files, aligner.segmentations, masks)
    (placements,), order = aligner.align(masks)

    axes = aligner.axes
    scale = aligner.scale
    if axes.exclusive:
        classes, binarizer = mask_labels.classes_of_truth(
            masks, axes.channels(first.shape), options
        )
        pair = None
    else:
        classes = []
        binarizer = mask_labels.binary_truth(masks, options)
        pair = binarizer.pair
    keywords = folder.keywords(axes, classes)
    _note_scale(scale, options)
    data = folder.dataset(lambda at: scale.read(files[at]), _Masks(placements, binarizer), keywords)
    layout = FileLayout(
        score=options.score if isinstance(first, ArrayFile) and first.key else (),
        logits=options.logits,
        array_order=order,
        axis=options.axis,
        integer_scores=scale.divides,
    )
    return replace(data, binary_labels=pair, file_layout=layout)


def sample_pixels(options: ReadOptions) -> tuple[Dataset, int | None]:
    """Draw labelled pixels at random, as rows with a column for each exclusive class.

    Also return the axis on which the cases have those classes.
    """
    folder = _Folder.open(options)
    cases = _labelled(folder)
    class_axis = cases.keywords.get("class_axis")
    void = cases.keywords.get("ignore_index", [])
    share = _SAMPLED_VALUES / sum(math.prod(file.shape) for file in folder.files)
    rng = np.random.default_rng(0)
    scores = []
    truth = []
    for case, labels in zip(cases.values, cases.truth, strict=True):
        classes_last = case if class_axis is None else np.moveaxis(case[None], class_axis, -1)[0]
        is_drawn = rng.random(labels.shape, np.float32) < share
        kept = is_drawn & ~np.isin(labels, void)
        scores.append(classes_last[kept])
        truth.append(labels[kept])
    if share < 1:
        pixels = counted(sum(map(len, truth)), "pixel")
        note(f"{cases.name}: calibrated on a random sample of {pixels}")
    keywords = {} if class_axis is None else {"class_axis": 1, "classes": cases.keywords["classes"]}
    sample = Dataset(
        name=cases.name,
        values=np.concatenate(scores),
        truth=np.concatenate(truth),
        keywords=keywords,
    )
    return sample, class_axis


def open_predictions(options: ReadOptions) -> Dataset:
    """Open predicted masks, their truth, and any other masks to compare them with."""
    folder = _Folder.open(options)
    first = folder.files[0]
    sides = [folder.open_truth(), folder.files]
    if options.against is not None:
        paths = pairing.find_partners(folder.paths, options.against, extra_remedy="")
        sides.append(_open_all(options.against, paths, PREDICTION, options.score))
    _check_order_applies(options, *sides)

    one_hot = one_hot_axes(sides, first.shape)
    axes = one_hot or channel_axes(first, options)
    axes.check_alike(folder.files)
    placed, _ = Aligner(folder.files, axes, options.array_order).align(*sides)

    count = axes.channels(first.shape)
    channels: list[Any] = list(range(count))
    left_out = None
    if one_hot:  # The flags that name classes then mean channels, each of which is a binary mask.
        channels, ignored = _counted_channels(count, options)
        left_out = (ignored, one_hot.channel_axis)
        options = replace(options, classes=(), ignore_class=(), average="binary")
        folder = folder._replace(options=options)
    classes, binarizers = mask_labels.classes_of_masks(sides, options)
    truth, predicted, *others = (
        _Masks(placements, binarizer, left_out)
        for placements, binarizer in zip(placed, binarizers, strict=True)
    )
    data = folder.dataset(predicted.read, truth, folder.keywords(axes, classes))
    against = folder.lazy(options.against, others[0].read) if options.against else None
    return replace(data, against=against, labels=channels if count > 1 else None)


def _counted_channels(count: int, options: ReadOptions) -> tuple[list[int], Ints]:
    """Return the names of the channels that count, and the positions of the others."""
    names = np.array(mask_labels.scored_classes(count, options))
    is_counted = counted_classes(names, mask_labels.ignored_classes(options))
    return names[is_counted].tolist(), np.flatnonzero(~is_counted)


class NewCase(NamedTuple):
    """An image or a volume that has scores and no truth."""

    name: str
    file: CaseFile
    scale: ScoreScale
    keywords: dict[str, Any]
    presence: CaseFile | None  # It has each set's chance of any positive.
    mask_shape: tuple[int, ...]
    template: Placement | None  # Its mask takes this file's format and geometry.

    def read(self) -> Dataset:
        """Return the case as a batch of one."""
        return Dataset(
            name=self.name,
            values=self.scale.read(self.file)[None],
            keywords=self.keywords,
            presence=None if self.presence is None else self.presence.read(),
        )


def open_new_cases(options: ReadOptions) -> list[NewCase]:
    """Open scores that have no truth, with a template for each case's mask if there is one."""
    folder = _Folder.open(options)
    aligner = folder.aligner()
    templates = _templates(folder, aligner)
    template_files = [template.file for template in templates if template]
    _check_order_applies(options, folder.files, template_files)

    axes = aligner.axes
    count = axes.channels(folder.files[0].shape)
    classes = mask_labels.scored_classes(count, options) if axes.exclusive else []
    keywords = folder.keywords(axes, classes)
    _note_scale(aligner.scale, options)
    cases = []
    for name, file, template in zip(folder.paths, folder.files, templates, strict=True):
        presence = _open_presence(file, options)
        mask_shape = axes.mask_shape(file.shape)
        cases.append(NewCase(name, file, aligner.scale, keywords, presence, mask_shape, template))
    return cases


def _templates(folder: _Folder, aligner: Aligner) -> Sequence[Placement | None]:
    """Take each mask's template from --like, a saved segmentation, or its own NIfTI scores."""
    like = folder.options.like

    def format_of(template: CaseFile, scores: CaseFile) -> Placement:
        shape = aligner.axes.mask_shape(scores.shape)
        return Placement.unturned(template, shape, shape)

    templates = aligner.segmentations
    if like is not None and Path(like).is_file():
        (template,) = _open_all(like, pairing.list_masks(like).values(), LABEL)
        if not isinstance(template, NiftiFile):  # It gives the format, whatever its own size.
            return [format_of(template, file) for file in folder.files]
        templates = [template] * len(folder.files)
    elif like is not None:
        paths = pairing.find_partners(folder.paths, like, extra_remedy=None)
        templates = _open_all(like, paths, LABEL)
    if templates:
        (placements,), _ = aligner.align(templates, as_templates=True)
        return placements
    return [format_of(file, file) if isinstance(file, NiftiFile) else None for file in folder.files]


def _open_presence(file: CaseFile, options: ReadOptions) -> CaseFile | None:
    if options.presence is None:
        return None
    if suffix_of(file.path) != ".npz":
        raise ValueError(
            f"--presence takes peak, independent, a number, or the name of an array in each "
            f"case's .npz file, not {options.presence!r}"
        )
    return ArrayFile(file.path, options.presence)


def _open_segmentations(files: CaseFiles) -> CaseFiles:
    """Open the segmentations that were saved with the scores, if there are any."""
    paths = [pairing.image_beside(file.path) for file in files]
    if any(paths) and not all(paths):
        lacking = files[paths.index(None)]
        raise ValueError(f"{lacking.path} has no segmentation beside it, as the others have")
    return [_open_file(path, None) for path in filter(None, paths)]


def _open_all(
    folder: str, paths: Iterable[Path], role: Role, given: Sequence[str] = (), *, alone: bool = True
) -> CaseFiles:
    """Open the files of one side. It is `alone` unless its archives hold the other side too."""
    paths = list(paths)
    archives = [path for path in paths if suffix_of(path) == ".npz"]
    key = None
    if archives:
        key = array_key(folder, archive_keys(archives[0]), role, given, alone=alone)
    elif given:
        raise ValueError(f"{role.flag} names an array in .npz files, and {folder} has none")
    return [_open_file(path, key) for path in in_turn(f"Opening {folder}", paths)]


def _open_file(path: Path, key: str | None) -> CaseFile:
    suffix = suffix_of(path)
    if suffix in ARRAY_SUFFIXES:
        return ArrayFile(path, key if suffix == ".npz" else None)
    return NiftiFile(path) if suffix in NIFTI_SUFFIXES else PictureFile(path)


def _are_archives(paths: Listing) -> bool:
    return all(suffix_of(path) == ".npz" for path in paths.values())


def _note_scale(scale: ScoreScale, options: ReadOptions) -> None:
    if scale.divides:
        note(f"{options.file}: integers are divided by their type's maximum")


def _refuse_flags(options: ReadOptions) -> None:
    for_tables = {name: getattr(options, name) for name in _FOR_TABLES} | asdict(options.dialect)
    for name, value in for_tables.items():
        if value:
            raise ValueError(f"{argument(name)} does not apply to a folder of cases")
    if options.average not in ("binary", "macro"):
        raise ValueError(f"the mean is over the cases, so leave out --average {options.average}")


def _check_order_applies(options: ReadOptions, *sides: CaseFiles) -> None:
    if options.array_order is not None and not any(map(has_affines, sides)):
        raise ValueError("--array-order is for NIfTI files, and there are none; leave it out")
