"""A case as a picture that Pillow reads, or as a TIFF's stack of them."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fbeta._base.extras import require
from fbeta._base.types import Array
from fbeta._files import limits
from fbeta._files.cases.file import CaseFile, in_native_order

_FORMATS = {".png": "PNG", ".gif": "GIF", ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF"}
_PHOTOMETRIC, _DESCRIPTION, _SOFTWARE = 262, 270, 305  # Tags of TIFF.
_HAS_FOUR_AXES = re.compile(r'(?s)((channels|slices|frames)=.*){2}|"shape": \[(\d+, ){3}')


class PictureFile(CaseFile):
    """Its shape is (rows, columns), or (pages, rows, columns)."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            pages = getattr(image, "n_frames", 1)
            tags = getattr(image, "tag_v2", {})
            description = str(tags.get(_DESCRIPTION))
            if pages > 1 and (image.format != "TIFF" or _HAS_FOUR_AXES.search(description)):
                raise ValueError("its frames are not the slices of one volume; save it as .npy")
            self.mode = image.mode
            self._packing = str(image.tile[0][3])  # Only this tells the bits of a stored pixel.
            # Pillow inverts what shows 0 as white, but these two writers mean the stored numbers.
            is_array = description.startswith("ImageJ=") or "tifffile" in tags.get(_SOFTWARE, "")
            self._is_inverted = is_array and tags.get(_PHOTOMETRIC) == 0 and self.mode in ("1", "L")
            if self.mode == "P":
                levels = _grey_levels(image)
                self.palette = tuple(map(bytes, _colours(image))) if levels is None else ()
                self.starts_with_white = levels is not None and levels[0] == 255
            shape = (pages,) * (pages > 1) + (image.height, image.width)
        super().__init__(path, shape)
        limits.check_array_bytes(str(path), path.stat().st_size, int(np.prod(shape)))
        self.mask_suffix = path.suffix.lower() if path.suffix.lower() in _FORMATS else ".png"

    def read(self) -> Array:
        with _opened(self.path) as image:
            image.verify()  # Decoding a PNG does not compare its checksums.
        with _opened(self.path) as image:
            pages = require("PIL.ImageSequence", "images").all_frames(image, self._read_page)
            values = np.stack(pages).reshape(self.shape)
        return ~values if self._is_inverted else values

    def read_labels(self) -> Array:
        """As in `CaseFile`. Pillow stretches labels of 2 or 4 bits to 255, which is undone."""
        labels = super().read_labels()
        bits = re.search(r"L;([24])", self._packing)
        return labels // (255 // (2 ** int(bits[1]) - 1)) if bits else labels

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


def encode_picture(mask: Array, suffix: str, palette: Sequence[bytes] = (), **kept: Any) -> bytes:
    """A file in the format of the suffix. It is grey, unless there is a palette."""
    is_tiff = _FORMATS[suffix] == "TIFF"
    mask = mask.squeeze() if mask.ndim > 2 else mask
    most = 65535 if is_tiff or suffix == ".png" else 255
    if mask.min() < 0 or mask.max() > most or mask.ndim > 2 + is_tiff:
        raise ValueError(
            f"no {suffix} file holds a mask of the shape {mask.shape}, with labels from "
            f"{mask.min()} to {mask.max()}"
        )
    pillow = require("PIL.Image", "images")
    pages = [pillow.fromarray(page) for page in (mask if mask.ndim == 3 else [mask])]
    if palette:
        for page in pages:
            page.putpalette(b"".join(palette))
    options = {"save_all": True, "append_images": pages[1:], "compression": "tiff_adobe_deflate"}
    content = io.BytesIO()
    # To optimise a GIF is to renumber its labels.
    pages[0].save(content, _FORMATS[suffix], optimize=False, **(options if is_tiff else kept))
    return content.getvalue()


def _colours(image: Any) -> Array:
    """A row for each of the 256 indices. Those that the palette leaves out are black."""
    palette = bytes(image.getpalette() or ()).ljust(3 * 256, b"\0")
    return np.frombuffer(palette, np.uint8).reshape(256, 3)


def _grey_levels(image: Any) -> Array | None:
    """The level of each index, if a palette is only a way to store a grey picture.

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
    listed = np.trim_zeros(levels, "b")
    # A ramp only displays labels: it rises to make a few visible, or falls as in ImageJ's masks.
    steps = np.diff(listed.astype(int))
    is_ramp = (len(listed) > 2 and (steps > 1).all()) or levels.tolist() == [*range(256)][::-1]
    return levels if 0 < len(listed) == len(set(listed)) and not is_ramp else None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Damage may come to light at any read within the block."""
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
