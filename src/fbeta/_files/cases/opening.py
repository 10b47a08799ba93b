"""From flags to a `Folder`. Whatever a header or a mask can show to be wrong is refused here."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from fbeta._base.messages import argument, listing, warn
from fbeta._files.cases import labels
from fbeta._files.cases.arrays import ArrayFile, choose_key
from fbeta._files.cases.axes import CaseAxes, channel_axes, check_alike, score_axes, set_axes
from fbeta._files.cases.file import CaseFile, squeezed
from fbeta._files.cases.folder import Case, Folder, Mask
from fbeta._files.cases.listing import (
    Listing,
    find_partners,
    groups_by_name,
    image_beside,
    list_masks,
    list_scores,
    suffix_of,
)
from fbeta._files.cases.nifti import NiftiFile
from fbeta._files.cases.order import find_order
from fbeta._files.cases.placement import ORDERS, Placement, place
from fbeta._files.cases.png import PngFile
from fbeta._files.feedback import counted, note, step
from fbeta._files.names import LABEL, PREDICTION, SCORE, Role
from fbeta._files.options import ReadOptions

_FOR_TABLES = (
    "id",
    "by",
    "by_position",
    "sample_weight",
    "missed_positives",
    "none_label",
    "scheduler",
)
_AFFINE_TOLERANCE = 1e-2  # In millimetres. Headers hold single precision.


def open_scores(options: ReadOptions, *, finds_classes: bool = True) -> Folder:
    """Scores, each with what its mask is to be written like.

    Without `finds_classes`, there are exclusive classes only if the options say where.
    """
    named, files = _open_first(options)
    templates = _open_templates(named, options) or _open_beside(files)
    axes = channel_axes(files[0], options)
    if finds_classes or options.class_axis is not None:
        axes = score_axes(files[0], None, options)
    check_alike(files, axes)
    placements = _place_templates(files, templates, axes, options)
    cases = [
        Case(
            name,
            file,
            has_probabilities=options.probabilities,
            template=template,
            presence=_open_presence(file, options),
        )
        for name, file, template in zip(named, files, placements, strict=True)
    ]
    return _folder(cases, axes, _class_keywords(files[0], axes, None, options), options)


def open_labelled(options: ReadOptions) -> Folder:
    """Scores and their truth."""
    named, files = _open_first(options)
    masks = _open_truth(named, options)
    axes = score_axes(files[0], masks[0], options)
    check_alike(files, axes)
    # A segmentation that was saved with the scores shows their order beyond doubt.
    beside = _open_beside(files)
    _compare_geometry(beside or files, masks)
    order = find_order(files, beside or masks, axes, options.array_order)
    placements = _place(files, masks, axes, order)

    found = labels.find_labels(masks, labels.void_label(options))
    keywords = _class_keywords(files[0], axes, found, options)
    pair = None
    if not axes.exclusive:
        why = f"but each case of {options.file} is {axes.describe(files[0].shape)}"
        pair = labels.require_pair(found, options.pos_label, why)
        keywords["pos_label"] = pair.positive
    cases = [
        Case(name, file, truth=Mask(placement), has_probabilities=options.probabilities)
        for name, file, placement in zip(named, files, placements, strict=True)
    ]
    return replace(_folder(cases, axes, keywords, options), binary_labels=pair)


def open_predictions(options: ReadOptions, against: str | None) -> Folder:
    """Masks, their truth, and perhaps other masks to compare with."""
    _refuse_flags(options)
    named = list_masks(options.file)
    files = _open_all(options.file, list(named.values()), PREDICTION, options.score, options)
    truth = _open_truth(named, options)
    sides = [files]
    if against is not None:
        paths = find_partners(named, list_masks(against), against, extra_remedy="")
        sides.append(_open_all(against, paths, PREDICTION, options.score, options))
    axes = channel_axes(files[0], options)
    check_alike(files, axes)
    true_placements, *placements = (
        _place_masks(files, masks, axes, options) for masks in [truth, *sides]
    )

    true_labels = labels.find_labels(truth, labels.void_label(options))
    predicted_labels = list(map(labels.find_labels, sides))
    pair = labels.binary_pair(true_labels, options.pos_label)
    pairs = [
        labels.binary_pair(found, None) or labels.binary_pair(found, options.pos_label)
        for found in predicted_labels
    ]
    names_classes = options.classes or options.ignore_class or options.average == "macro"
    keywords: dict[str, Any]
    if pair and all(pairs) and not names_classes:
        keywords = {"pos_label": pair.positive}
        predictions = [
            [Mask(placement, own.positive, pair) for placement in side]
            for side, own in zip(placements, filter(None, pairs), strict=True)
        ]
    else:
        classes = labels.predicted_classes(true_labels, predicted_labels, options)
        keywords = _with_classes(classes, options)
        predictions = [list(map(Mask, side)) for side in placements]
    cases = [
        Case(name, file, Mask(placement), tuple(masks))
        for name, file, placement, *masks in zip(
            named, files, true_placements, *predictions, strict=True
        )
    ]
    return _folder(cases, axes, keywords, options)


def _refuse_flags(options: ReadOptions) -> None:
    given = {name: getattr(options, name) for name in _FOR_TABLES} | asdict(options.dialect)
    for name in filter(given.get, given):
        raise ValueError(f"{argument(name)} does not apply to a folder of cases")
    if options.average not in ("binary", "macro"):
        raise ValueError(
            f"in a folder, the mean is over the cases and their classes, so leave out "
            f"--average {options.average}"
        )


# The files.


def _open_first(options: ReadOptions) -> tuple[Listing, list[CaseFile]]:
    _refuse_flags(options)
    named = list_scores(options.file)
    files = _open_all(options.file, list(named.values()), SCORE, options.score, options)
    if not files[0].shape:
        raise ValueError(f"{files[0].path} holds a single number, not an image or a volume")
    return named, files


def _open_truth(named: Listing, options: ReadOptions) -> list[CaseFile]:
    if options.truth is None:
        if any(suffix_of(path) != ".npz" for path in named.values()):
            raise ValueError(f"{options.file} holds no truth: give its folder with --truth")
        return _open_all(options.file, list(named.values()), LABEL, options.label, options)
    remedy = f" in {options.file}; --ignore-unscored leaves such truth out"
    paths = find_partners(
        named,
        list_masks(options.truth),
        options.truth,
        extra_remedy=None if options.ignore_unscored else remedy,
    )
    return _open_all(options.truth, paths, LABEL, options.label, options)


def _open_templates(named: Listing, options: ReadOptions) -> list[CaseFile]:
    if options.like is None:
        return []
    found = list_masks(options.like)
    if Path(options.like).is_file():
        paths = list(found.values()) * len(named)
    else:
        paths = find_partners(named, found, options.like, extra_remedy=None)
    return _open_all(options.like, paths, LABEL, (), options)


def _open_presence(scores: CaseFile, options: ReadOptions) -> CaseFile | None:
    if options.presence is None:
        return None
    if suffix_of(scores.path) != ".npz":
        raise ValueError(
            f"--presence takes peak, a number, or the name of an array in each case's .npz file, "
            f"not {options.presence!r}"
        )
    return ArrayFile(scores.path, options.presence)


def _open_beside(files: Sequence[CaseFile]) -> list[CaseFile]:
    """The segmentations that were saved with the scores."""
    paths = [image_beside(file.path) for file in files]
    if not any(paths):
        return []
    for file, path in zip(files, paths, strict=True):
        if path is None:
            raise ValueError(f"{file.path} has no segmentation beside it, as the others have")
    return [_open(path, None) for path in filter(None, paths)]


def _open_all(
    folder: str, paths: list[Path], role: Role, given: Sequence[str], options: ReadOptions
) -> list[CaseFile]:
    archives = [path for path in paths if suffix_of(path) == ".npz"]
    if given and not archives:
        raise ValueError(f"{role.flag} names an array in .npz files, and {folder} has none")
    key = None
    if archives:
        alone = role is not LABEL or folder != options.file
        key = choose_key(folder, archives[0], role, given, alone=alone)
    files = []
    with step(f"Opening {folder}", len(paths)) as advance:
        for path in paths:
            files.append(_open(path, key))
            advance(1)
    return files


def _open(path: Path, key: str | None) -> CaseFile:
    match suffix_of(path):
        case ".npy":
            return ArrayFile(path)
        case ".npz":
            return ArrayFile(path, key)
        case ".png":
            return PngFile(path)
        case _:
            return NiftiFile(path)


# How they lie on each other.


def _place_masks(
    files: list[CaseFile], masks: list[CaseFile], axes: CaseAxes, options: ReadOptions
) -> list[Placement]:
    _compare_geometry(files, masks)
    return _place(files, masks, axes, find_order(files, masks, axes, options.array_order))


def _place_templates(
    files: list[CaseFile], templates: list[CaseFile], axes: CaseAxes, options: ReadOptions
) -> list[Placement | None]:
    if not templates:
        return [_for_format(f, f, axes) if isinstance(f, NiftiFile) else None for f in files]
    if not all(isinstance(template, NiftiFile) for template in templates):
        if Path(options.like or "").is_file():  # It gives the format, whatever its own size.
            return [_for_format(templates[0], file, axes) for file in files]
        return list(_place(files, templates, axes, options.array_order or ORDERS[0], True))
    order = find_order(files, _open_beside(files) or templates, axes, options.array_order)
    return list(_place(files, templates, axes, order, True))


def _for_format(template: CaseFile, file: CaseFile, axes: CaseAxes) -> Placement:
    """The mask keeps the shape and the order that it has."""
    unturned = place(file, file, axes, ORDERS[0])
    return unturned._replace(file=template, file_shape=unturned.shape)


def _place(
    files: list[CaseFile],
    masks: list[CaseFile],
    axes: CaseAxes,
    order: str,
    as_templates: bool = False,
) -> list[Placement]:
    placements = [
        place(mask, file, axes, order, as_template=as_templates)
        for file, mask in zip(files, masks, strict=True)
    ]
    misfits = [pair for pair in zip(files, placements, strict=True) if not pair[1].fits]
    for file, placement in misfits:
        mask = placement.file
        raise ValueError(
            f"{mask.path} has the shape {mask.shape}, which does not fit {file.path}, with "
            f"{file.shape} ({len(misfits):,} of {counted(len(files), 'case')})"
            f"{_misfit_hint(file, mask, axes)}"
        )
    return placements


def _misfit_hint(file: CaseFile, mask: CaseFile, axes: CaseAxes) -> str:
    if isinstance(file, ArrayFile) and file.is_from_nnunet and file.key == "softmax":
        return (
            "; version 1 of nnU-Net crops its probabilities, and keeps the box in a pickle, which "
            "fbeta never loads: pad them to the size of the image"
        )
    if not axes.exclusive and len(squeezed(file.shape)) > len(squeezed(mask.shape)):
        return (
            "; for channels that may overlap, a mask needs a channel for each, and for scores of "
            "exclusive classes that do not sum to 1, pass --logits or --class-axis"
        )
    if axes.exclusive and squeezed(file.shape) == squeezed(mask.shape):
        return (
            "; the classes are exclusive, so a mask holds each pixel's class as a number; to take "
            "its channels one by one, pass the axes of one with --axis"
        )
    return ""


def _compare_geometry(files: Sequence[CaseFile], masks: Sequence[CaseFile]) -> None:
    moved = [
        (file, mask)
        for file, mask in zip(files, masks, strict=True)
        if isinstance(file, NiftiFile)
        and isinstance(mask, NiftiFile)
        and not np.allclose(file.affine, mask.affine, atol=_AFFINE_TOLERANCE, equal_nan=True)
    ]
    for file, mask in moved[:1]:
        warn(
            f"{file.path} and {mask.path} lie in different places, by their affines "
            f"({len(moved):,} of {counted(len(files), 'case')}); they are compared voxel by voxel"
        )


# The library's keywords.


def _class_keywords(
    first: CaseFile, axes: CaseAxes, truth: labels.Found | None, options: ReadOptions
) -> dict[str, Any]:
    if axes.exclusive:
        classes = labels.scored_classes(axes.channels(first.shape), truth, options)
        return {"class_axis": axes.class_axis} | _with_classes(classes, options)
    given = {"classes": options.classes, "ignore_class": options.ignore_class}
    for name in filter(given.get, given):
        raise ValueError(
            f"{argument(name)} is for exclusive classes, but each case of {options.file} is "
            f"{axes.describe(first.shape)}; --class-axis says where the classes are"
        )
    return {}


def _with_classes(classes: list[int], options: ReadOptions) -> dict[str, Any]:
    if options.pos_label is not None:
        raise ValueError(f"--pos-label is for binary masks, not the classes {listing(classes)}")
    keywords: dict[str, Any] = {"classes": classes}
    if options.ignore_class:
        keywords["ignore_class"] = labels.whole_number(*options.ignore_class, "--ignore-class")
    return keywords


def _folder(
    cases: list[Case], axes: CaseAxes, keywords: dict[str, Any], options: ReadOptions
) -> Folder:
    shape = cases[0].file.shape
    keywords = keywords | {"axis": set_axes(axes, len(shape), options)}
    if options.ignore_index:
        keywords["ignore_index"] = labels.void_label(options)
    held = axes.describe(shape)
    if not axes.exclusive and (classes := keywords.get("classes")):
        held = f"a mask of the {len(classes)} classes {listing(classes)}"
    note(f"{options.file}: {counted(len(cases), 'case')}, each with {held}")
    groups = None
    if options.groups is not None:
        groups = groups_by_name([case.name for case in cases], options.groups, options.file)
    return Folder(options.file, cases, axes, keywords, groups)
