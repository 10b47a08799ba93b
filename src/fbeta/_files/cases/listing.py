"""Which files of a folder are cases, what each is called, and whose partner it is."""

import glob
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from fbeta._base.messages import listing
from fbeta._base.types import Ints
from fbeta._files.feedback import counted, note
from fbeta._files.formats.parquet import parquet_files_within

ARRAY_SUFFIXES = (".npy", ".npz")
IMAGE_SUFFIXES = (".nii.gz", ".nii", ".png")
_SUFFIXES = (*ARRAY_SUFFIXES, *IMAGE_SUFFIXES)
_SEPARATOR = re.compile(r"[-_. ]")

# The file of each case, by its name.
Listing = dict[str, Path]


def holds_cases(name: str, *partners: str | None) -> bool:
    """Whether this is a folder or a glob of cases, rather than one file or Parquet's parts."""
    if name == "-" or Path(name).is_file():
        return False
    if not any(map(suffix_of, _entries(name))):
        return False
    return not (Path(name).is_dir() and parquet_files_within(Path(name)))


def suffix_of(path: Path) -> str:
    """One of the suffixes of cases, or nothing."""
    return next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), "")


def list_scores(name: str) -> Listing:
    """The files of probabilities. An image beside an array is its segmentation, as nnU-Net's is."""
    arrays, images = _list(name)
    if arrays:
        for case in images.keys() - arrays.keys():
            raise ValueError(f"{images[case]} has no array of probabilities, as the others have")
        return arrays
    for path in images.values():
        if suffix_of(path) == ".png":
            raise ValueError(
                f"{path} is a picture; probabilities are read from .npy, .npz and NIfTI files, "
                "and fbeta score takes masks"
            )
    return images


def list_masks(name: str) -> Listing:
    """The files of labels. An array beside an image is its probabilities, as nnU-Net's is."""
    arrays, images = _list(name)
    return dict(sorted((arrays | images).items()))


def image_beside(path: Path) -> Path | None:
    """The segmentation that was saved with an array, if one was."""
    if suffix_of(path) not in ARRAY_SUFFIXES:
        return None
    return next(filter(Path.is_file, map(path.with_suffix, IMAGE_SUFFIXES)), None)


def find_partners(
    cases: Listing, others: Listing, folder: str, *, extra_remedy: str | None
) -> list[Path]:
    """Each case's file among the `others`. Without a remedy to name, some may be left over."""
    names = list(cases)
    if cases.keys().isdisjoint(others):
        names, others = _without_endings(cases, others, folder)
    lacking = [case for case, name in zip(cases, names, strict=True) if name not in others]
    if lacking:
        raise ValueError(
            f"the case {lacking[0]!r} is not in {folder}, which has {listing(others, 3)} "
            f"({len(lacking):,} of {counted(len(cases), 'case')} unmatched)"
        )
    extra = sorted(others.keys() - set(names))
    if extra and extra_remedy is not None:
        raise ValueError(
            f"{others[extra[0]]} has no partner ({len(extra):,} of "
            f"{counted(len(others), 'file')} unmatched){extra_remedy}"
        )
    if extra:
        note(f"{folder}: left out {counted(len(extra), 'file')} with no partner")
    return [others[name] for name in names]


def groups_by_name(names: Sequence[str], pattern: str, folder: str) -> Ints:
    """Cases are in one group if a regular expression finds the same text in their names."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"for a folder, --groups is a regular expression: {error}") from None
    keys = []
    for name in names:
        found = compiled.search(name)
        if found is None:
            raise ValueError(
                f"--groups {pattern!r} finds nothing in the name {name!r}; for a folder it is a "
                "regular expression, such as '^[^_]+' for all before the first underscore"
            )
        keys.append(found[0])
    distinct, groups = np.unique(keys, return_inverse=True)
    note(f"{folder}: {counted(len(distinct), 'group')}: {listing(distinct)}")
    return groups


def _without_endings(cases: Listing, others: Listing, folder: str) -> tuple[list[str], Listing]:
    """Names such as "a_prob" and "a_mask" agree, once each folder's common ending is gone."""
    first_channels = {name: path for name, path in others.items() if name.endswith("_0000")}
    if all(f"{case}_0000" in first_channels for case in cases):  # nnU-Net's input images.
        return [f"{case}_0000" for case in cases], first_channels
    ours = _common_ending(cases)
    theirs = _common_ending(others)
    names = [name.removesuffix(ours) for name in cases]
    renamed = {name.removesuffix(theirs): path for name, path in others.items()}
    if renamed.keys().isdisjoint(names):
        return list(cases), others
    note(f"{folder}: names matched without the ending {listing(filter(None, [ours, theirs]))}")
    return names, renamed


def _common_ending(names: Collection[str]) -> str:
    if len(names) < 2:
        return ""
    first = next(iter(names))
    endings = (first[separator.start() :] for separator in _SEPARATOR.finditer(first))
    return next((end for end in endings if all(name.endswith(end) for name in names)), "")


def _list(name: str) -> tuple[Listing, Listing]:
    """The arrays, and the images."""
    arrays: Listing = {}
    images: Listing = {}
    skipped = []
    for path in _entries(name):
        suffix = suffix_of(path)
        if not suffix or path.is_dir():
            skipped.append("folders" if path.is_dir() else path.suffix or path.name)
            continue
        case = unicodedata.normalize("NFC", path.name[: -len(suffix)])
        found = arrays if suffix in ARRAY_SUFFIXES else images
        if found.setdefault(case, path) != path:
            raise ValueError(f"{found[case]} and {path} are both the case {case!r}; keep one")
    kinds = ", ".join(sorted(set(skipped)))
    if not (arrays or images):
        only = f", only {kinds}" if skipped else ""
        raise ValueError(f"there is no .npy, .npz, .png or NIfTI file at {name}{only}")
    if skipped:
        note(f"{name}: skipped {kinds}")
    return arrays, images


def _entries(name: str) -> list[Path]:
    path = Path(name)
    if path.is_dir():
        found = list(path.iterdir())
    elif path.exists():
        found = [path]
    else:
        found = list(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
    return sorted(entry for entry in found if not entry.name.startswith("."))
