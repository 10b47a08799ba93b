"""A case as a picture that Pillow reads, or as a TIFF's stack of them."""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fbeta._core.messages import require
from fbeta._core.types import Array
from fbeta._io import size_limits
from fbeta._io.masks.case_files import CaseFile, Shape, in_native_order

_FORMATS = {".png": "PNG", ".gif": "GIF", ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF"}
# Tags of TIFF.
_PHOTOMETRIC = 262
_DESCRIPTION = 270
_SOFTWARE = 305
# How ImageJ and tifffile describe pages that span more than one axis.
_HAS_FOUR_AXES = re.compile(r'(?s)((channels|slices|frames)=.*){2}|"shape": \[(\d+, ){3}')


class PictureFile(CaseFile):
    """A picture of the shape (rows, columns), or a stack of the shape (pages, rows, columns)."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            shape = _shape(image)
            self.mode = image.mode
            self._packing = str(image.tile[0][3])  # Only this tells the bits of a stored pixel.
            self._is_inverted = _is_wrongly_inverted(image)
            if self.mode == "P":
                levels = _grey_levels(image)
                if levels is None:
                    self.palette = tuple(map(bytes, _colours(image)))
                else:
                    self.starts_with_white = levels[0] == 255
        super().__init__(path, shape)
        size_limits.check_array_bytes(str(path), path.stat().st_size, math.prod(shape))
        suffix = path.suffix.lower()
        self.mask_suffix = suffix if suffix in _FORMATS else ".png"

    def read_labels(self) -> Array:
        """Undo the stretch to 255 that Pillow gives to labels of 2 or 4 bits."""
        labels = super().read_labels()
        if bits := re.search(r"L;([24])", self._packing):
            highest = 2 ** int(bits[1]) - 1
            labels = labels // (255 // highest)
        return labels

    def read(self) -> Array:
        with _opened(self.path) as image:
            image.verify()  # Decoding a PNG does not compare its checksums.
        with _opened(self.path) as image:
            pages = require("PIL.ImageSequence", "images").all_frames(image, self._read_page)
            values = np.stack(pages).reshape(self.shape)
        return ~values if self._is_inverted else values

    def encode(self, mask: Array) -> bytes:
        if self.mode == "1" and mask.min() >= 0 and mask.max() <= 1:
            mask = mask.astype(bool)
        elif self.mode.startswith("I") and mask.dtype == np.uint8:
            mask = mask.astype(np.uint16)
        if not self.palette or mask.dtype != np.uint8:
            return encode_picture(mask, self.mask_suffix)
        with _opened(self.path) as template:
            kept = {key: value for key, value in template.info.items() if key == "transparency"}
        return encode_picture(mask, self.mask_suffix, self.palette, **kept)

    def _read_page(self, page: Any) -> Array:
        values = in_native_order(np.asarray(page))
        if page.mode == "P" and (levels := _grey_levels(page)) is not None:
            return np.asarray(levels[values])
        if values.ndim == 2:
            return values
        if ";16" in self._packing:  # Pillow has dropped the lower bytes.
            raise ValueError("it has several channels of 16 bits; save it with one")
        if page.mode.endswith("A"):
            if values[..., -1].min() < 255:
                raise ValueError("it has transparent pixels, whose class is not known")
            values = values[..., :-1]
        if (values != values[..., :1]).any():
            raise ValueError(
                "it is in colour, so its classes are not known; save each pixel's class as a "
                "number, in grey or with a palette"
            )
        return values[..., 0]


def encode_picture(
    mask: Array, suffix: str, palette: Sequence[bytes] = (), **options: Any
) -> bytes:
    """Return a file in the format of the suffix. It is grey, unless there is a palette."""
    if mask.ndim > 2:
        mask = mask.squeeze()
    _check_format_holds(mask, suffix)
    pillow = require("PIL.Image", "images")
    slices = mask if mask.ndim == 3 else [mask]
    pages = list(map(pillow.fromarray, slices))
    if palette:
        for page in pages:
            page.putpalette(b"".join(palette))
    if _FORMATS[suffix] == "TIFF":
        options = {
            "save_all": True,
            "append_images": pages[1:],
            "compression": "tiff_adobe_deflate",
        }
    content = io.BytesIO()
    # To optimise a GIF is to renumber its labels.
    pages[0].save(content, _FORMATS[suffix], optimize=False, **options)
    return content.getvalue()


def _check_format_holds(mask: Array, suffix: str) -> None:
    most_axes = 3 if _FORMATS[suffix] == "TIFF" else 2
    highest = 65535 if _FORMATS[suffix] in ("TIFF", "PNG") else 255
    if mask.min() < 0 or mask.max() > highest or mask.ndim > most_axes:
        raise ValueError(
            f"no {suffix} file holds a mask of the shape {mask.shape}, with labels from "
            f"{mask.min()} to {mask.max()}"
        )


def _shape(image: Any) -> Shape:
    pages = getattr(image, "n_frames", 1)
    if pages <= 1:
        return image.height, image.width
    if image.format != "TIFF" or _HAS_FOUR_AXES.search(str(image.tag_v2.get(_DESCRIPTION))):
        raise ValueError("its frames are not the slices of one volume; save it as .npy")
    return pages, image.height, image.width


def _is_wrongly_inverted(image: Any) -> bool:
    """Tell whether Pillow inverts a TIFF that shows 0 as white, though its writer meant labels."""
    tags = getattr(image, "tag_v2", {})
    if tags.get(_PHOTOMETRIC) != 0 or image.mode not in ("1", "L"):
        return False
    is_from_imagej = str(tags.get(_DESCRIPTION)).startswith("ImageJ=")
    return is_from_imagej or "tifffile" in tags.get(_SOFTWARE, "")


def _colours(image: Any) -> Array:
    """Return the colour of each of the 256 indices. Those that the palette lacks are black."""
    palette = bytes(image.getpalette() or ()).ljust(3 * 256, b"\0")
    return np.frombuffer(palette, np.uint8).reshape(256, 3)


def _grey_levels(image: Any) -> Array | None:
    """Return the level of each index, if a palette is only a way to store a grey picture.

    Encoders number the greys as they like, so such indices are no labels.
    """
    colours = _colours(image)
    levels = colours[:, 0]
    if np.ptp(colours[0]) and not colours[1:].any():  # A shape in one colour, and then black.
        return np.where(colours.any(axis=1), np.uint8(255), levels)
    if (colours != levels[:, None]).any():
        return None
    if image.format == "GIF":  # It has no other way.
        return levels
    listed = np.trim_zeros(levels, "b").astype(int)
    are_distinct = 0 < len(listed) == len(set(listed))
    # A ramp only displays labels: it rises to make a few visible, or falls as in ImageJ's masks.
    rises = len(listed) > 2 and (np.diff(listed) > 1).all()
    falls = np.array_equal(levels[::-1], np.arange(256))
    return levels if are_distinct and not (rises or falls) else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Yield Pillow's image, and refuse damage that any read within the block brings out."""
    pillow = require("PIL.Image", "images")
    faults = (OSError, EOFError, SyntaxError, TypeError, ValueError, pillow.DecompressionBombError)
    with path.open("rb") as file:
        try:
            with pillow.open(file, formats=[*_FORMATS.values(), "JPEG"]) as image:
                yield image
        except pillow.UnidentifiedImageError:
            raise ValueError(f"{path} is damaged, or unknown to Pillow, as 64 bits are") from None
        except faults as error:
            raise ValueError(f"{path} cannot be read: {error}") from None
