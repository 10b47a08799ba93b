"""A mask as a PNG file: the indices of a palette, or grey levels of 1, 8 or 16 bits."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from fbeta._base.extras import require
from fbeta._base.types import Array
from fbeta._files.cases.file import CaseFile

if TYPE_CHECKING:
    from PIL.Image import Image

_PALETTE_LENGTH = 256
_BIT_DEPTH = 24  # Its place in the file. Pillow does not tell it.


class PngFile(CaseFile):
    """Its shape is (rows, columns)."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            super().__init__(path, (image.height, image.width))
            self.mode = image.mode

    @property
    def mask_suffix(self) -> str:
        """As in `CaseFile`."""
        return ".png"

    def read(self) -> Array:
        """As in `CaseFile`. A grey picture that was saved with three channels is still grey."""
        with _opened(self.path) as image:
            bands = image.getbands()
            values = np.asarray(image)
        if values.ndim == 2:
            return values
        with self.path.open("rb") as file:
            if file.read(_BIT_DEPTH + 1)[_BIT_DEPTH] > 8:  # Pillow has dropped the lower bytes.
                self._refuse("has several channels of 16 bits")
        if bands[-1] == "A":
            if values[..., -1].min() < 255:
                self._refuse("has transparent pixels")
            values = values[..., :-1]
        if (values != values[..., :1]).any():
            self._refuse("is in colour")
        return values[..., 0]

    def encode(self, mask: Array) -> bytes:
        """As in `CaseFile`."""
        if self.mode == "1" and mask.min() >= 0 and mask.max() <= 1:
            return encode_png(mask.astype(bool))
        if self.mode.startswith("I") and mask.dtype == np.uint8:
            return encode_png(mask.astype(np.uint16))
        if self.mode != "P" or mask.dtype != np.uint8:
            return encode_png(mask)
        with _opened(self.path) as template:
            palette = template.getpalette() or []
            kept = {key: value for key, value in template.info.items() if key == "transparency"}
        # With a short palette, Pillow would write too few bits for a label past its end.
        if mask.max() >= len(palette) // 3:
            palette += [0] * (3 * _PALETTE_LENGTH - len(palette))
        image = require("PIL.Image", "images").fromarray(mask)
        image.putpalette(palette)
        image.info = kept
        return _saved(image)

    def _refuse(self, fault: str) -> NoReturn:
        raise ValueError(
            f"{self.path} {fault}, so its classes are not known; save each pixel's class as a "
            "number, in a greyscale PNG or one with a palette"
        )


def encode_png(mask: Array) -> bytes:
    """A greyscale file."""
    if mask.dtype not in (bool, np.uint8, np.uint16):
        raise ValueError(f"a PNG holds labels from 0 to 65535, not {mask.min()} to {mask.max()}")
    return _saved(require("PIL.Image", "images").fromarray(mask))


def _saved(image: "Image") -> bytes:
    content = io.BytesIO()
    image.save(content, "PNG")
    return content.getvalue()


@contextmanager
def _opened(path: Path) -> Iterator["Image"]:
    """Damage may come to light at any read within the block."""
    pillow = require("PIL.Image", "images")
    with path.open("rb") as file:
        try:
            with pillow.open(file, formats=["PNG"]) as image:
                yield image
        except pillow.UnidentifiedImageError:
            raise ValueError(f"{path} is not a PNG file, or is damaged") from None
        except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
            raise ValueError(f"{path} cannot be read as a PNG file: {error}") from None
