"""Which files of a folder are cases, what each is called, and whose partner it is."""

import glob
import os
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path

import numpy as np

from fbeta._core.messages import listing
from fbeta._core.types import Ints
from fbeta._io.feedback import counted, note
from fbeta._io.formats.parquet import parquet_files_within

ARRAY_SUFFIXES = (".npy", ".npz")
NIFTI_SUFFIXES = (".nii.gz", ".nii")
_IMAGE_SUFFIXES = (*NIFTI_SUFFIXES, ".png", ".tif", ".tiff", ".gif", ".bmp")
_JPEG_SUFFIXES = (".jpg", ".jpeg")
_SUFFIXES = (*ARRAY_SUFFIXES, *_IMAGE_SUFFIXES, *_JPEG_SUFFIXES)
_SEPARATOR = re.compile(r"[-_. /]")
_FIRST_CHANNEL = "_0000"  # What nnU-Net adds to a case's name, for its first input image.

# The file of each case, by its name. The name of a case in a subfolder is like "video/frame".
Listing = dict[str, Path]


def holds_cases(name: str, *partners: str | None) -> bool:
    """Tell whether this is a folder or glob of cases, an image, or an array with such a partner."""
    if Path(name).is_file() and suffix_of(Path(name)) in ARRAY_SUFFIXES:
        return any(map(holds_cases, filter(None, partners)))
    if name == "-" or (Path(name).is_dir() and parquet_files_within(Path(name))):
        return False
    return any(map(suffix_of, _entries(name)))


def suffix_of(path: Path) -> str:
    """Return the path's suffix if a case may have it, and otherwise an empty string."""
    return next((suffix for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), "")


def list_scores(name: str) -> Listing:
    """List the probabilities. An image beside an array is its segmentation, as in nnU-Net."""
    arrays, images = _list(name)
    if arrays and (alone := images.keys() - arrays.keys()):
        raise ValueError(f"{images[min(alone)]} has no array of probabilities, as the others have")
    return arrays or images


def list_masks(name: str) -> Listing:
    """List the masks. An array beside an image holds its probabilities, as in nnU-Net."""
    arrays, images = _list(name)
    return dict(sorted((arrays | images).items()))


def image_beside(path: Path) -> Path | None:
    """Return the segmentation that was saved with an array, if there is one."""
    if suffix_of(path) not in ARRAY_SUFFIXES:
        return None
    return next(filter(Path.is_file, map(path.with_suffix, _IMAGE_SUFFIXES)), None)


def find_partners(cases: Listing, folder: str, *, extra_remedy: str | None) -> list[Path]:
    """Return each case's mask in a folder.

    A mask without a case is an error that ends in `extra_remedy`, or only a note if that is None.
    """
    others = list_masks(folder)
    if len(cases) == 1 and Path(folder).is_file():
        return list(others.values())
    names, others = _comparable_names(cases, others, folder)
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


def groups_by_name(cases: list[str], pattern: str | None, folder: str) -> Ints | None:
    """Number the groups of cases in whose names a regular expression finds the same text.

    Without one, subfolders whose files repeat each other's names are videos, and each is a group.
    """
    if pattern is None:
        frames = {name.rpartition("/")[2] for name in cases}
        if len(frames) == len(cases) or not all("/" in name for name in cases):
            return None
        pattern = ".*/"
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ValueError(f"for a folder, --groups is a regular expression: {error}") from None
    keys = []
    for name in cases:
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


def _comparable_names(cases: Listing, others: Listing, folder: str) -> tuple[list[str], Listing]:
    """Strip both sides' names of as little as it takes for some to agree: folders, then endings."""
    for ours, theirs in (cases, others), (_without_folders(cases), _without_folders(others)):
        if ours.keys() & theirs.keys():
            return list(ours), theirs
        first_channels = [name + _FIRST_CHANNEL for name in ours]
        if all(name in theirs for name in first_channels):
            kept = {name: path for name, path in theirs.items() if name.endswith(_FIRST_CHANNEL)}
            return first_channels, kept
        our_ending = _common_ending(ours)
        their_ending = _common_ending(theirs)
        names = [name.removesuffix(our_ending) for name in ours]
        renamed = {name.removesuffix(their_ending): path for name, path in theirs.items()}
        if renamed.keys() & names:
            endings = listing(filter(None, [our_ending, their_ending]))
            note(f"{folder}: names matched without the ending {endings}")
            return names, renamed
    return list(cases), others


def _without_folders(cases: Listing) -> Listing:
    """Name the cases by their files alone, if those names all differ."""
    short = {name.rpartition("/")[2]: path for name, path in cases.items()}
    return short if len(short) == len(cases) else cases


def _common_ending(names: Collection[str]) -> str:
    if len(names) < 2:
        return ""
    first = next(iter(names))
    endings = (first[separator.start() :] for separator in _SEPARATOR.finditer(first))
    return next((end for end in endings if all(name.endswith(end) for name in names)), "")


def _list(name: str) -> tuple[Listing, Listing]:
    """List the arrays and the images separately."""
    files = _case_files(name)
    is_folder = Path(name).is_dir()
    root = name if is_folder else os.path.commonpath([path.parent for path in files])
    arrays: Listing = {}
    images: Listing = {}
    for path in files:
        suffix = suffix_of(path)
        stem = path.relative_to(root).as_posix()[: -len(suffix)]
        case = unicodedata.normalize("NFC", stem)  # macOS stores accents apart from their letters.
        found = arrays if suffix in ARRAY_SUFFIXES else images
        if case in found and found[case] != path:
            raise ValueError(f"{found[case]} and {path} are both the case {case!r}; keep one")
        found[case] = path
    if is_folder:
        return arrays, images
    return _without_folders(arrays), _without_folders(images)


def _case_files(name: str) -> list[Path]:
    """Return the entries that are cases, and note which other kinds were skipped."""
    entries = _entries(name)
    files = [path for path in entries if suffix_of(path) and not path.is_dir()]
    # Beside other files, a JPEG is the photograph, and not its mask.
    files = [path for path in files if suffix_of(path) not in _JPEG_SUFFIXES] or files
    kinds = set(map(_kind, set(entries) - set(files)))
    skipped = ", ".join(sorted(kinds))
    if not files:
        only = f", only {skipped}" if skipped else ""
        raise ValueError(f"there is no .npy, .npz, NIfTI file or picture at {name}{only}")
    if skipped:
        note(f"{name}: skipped {skipped}")
    return files


def _kind(entry: Path) -> str:
    return "folders" if entry.is_dir() else entry.suffix or entry.name


def _entries(name: str) -> list[Path]:
    """List what is not hidden, entering subfolders only if the folder has no cases itself."""
    if not Path(name).is_dir():
        return [Path(name)] if Path(name).exists() else _matching(name)
    own = _matching(f"{glob.escape(name)}/*")
    if any(map(suffix_of, own)):
        return own
    return [path for path in _matching(f"{glob.escape(name)}/**/*") if not path.is_dir()]


def _matching(pattern: str) -> list[Path]:
    return sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
