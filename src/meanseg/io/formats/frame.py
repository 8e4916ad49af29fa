"""What every decoder hands back: samples as the file stores them, and what they mean."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.image import TiffTag

Model = Literal["bands", "grey", "rgb", "negative", "palette", "cmyk", "lab"]
Bands = tuple[int, ...] | None

BYTES_PER_PIXEL = 4
"""A pixel that takes more than this counts as several towards the limit on pixels."""
TRUNCATED = "the file is truncated"


@dataclass(slots=True)
class Frame:
    """Decoded samples, before orientation, colour conversion and masking."""

    samples: NDArray[Any]
    """H x W x C, with any strides."""
    model: Model = "bands"
    """What the leading channels are. `negative` is grey with white at zero."""
    white: int | None = None
    """The largest value of the declared depth, where that is less than the type holds."""
    alpha: int | None = None
    """The channel, from 0, that is opacity."""
    premultiplied: bool = False
    palette: NDArray[np.uint8] | None = None
    """A row of RGB or RGBA for every possible index."""
    profile: bytes | None = None
    nodata: np.generic | None = None
    valid: NDArray[np.bool_] | None = None
    """H x W, from a mask that came with the samples."""
    orientation: int = 1
    """As EXIF numbers it."""
    lossy: bool = False
    georeference: tuple[TiffTag, ...] = ()

    @property
    def full(self) -> float:
        """The value of white, and of full opacity."""
        dtype = self.samples.dtype
        return self.white or (1.0 if dtype.kind == "f" else int(np.iinfo(dtype).max))


@dataclass(slots=True)
class Page:
    """One picture of a file, known from the header and not yet decoded."""

    width: int
    height: int
    """Width and height are those of the upright picture."""
    pixel_bytes: int
    decode: Callable[[Bands], Frame]
    """Takes the bands that will be used; a decoder may leave the others unread."""

    @property
    def nbytes(self) -> int:
        return self.width * self.height * self.pixel_bytes


def upright_size(width: int, height: int, orientation: int) -> tuple[int, int]:
    """The width and height that a viewer shows."""
    return (height, width) if 5 <= orientation <= 8 else (width, height)


def upright(array: NDArray[Any], orientation: int) -> NDArray[Any]:
    """A view of an H x W (x C) array, turned and mirrored as an EXIF orientation says."""
    if 5 <= orientation <= 8:
        array = array.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        array = array[::-1]
    return array[:, ::-1] if orientation in (2, 3, 6, 7) else array


def check_size(width: int, height: int, pixel_bytes: int, max_pixels: int) -> None:
    """Refuse a picture that is empty or past the limit."""
    if width < 1 or height < 1 or pixel_bytes < 1:
        raise InputError("the picture has no pixels")
    count = width * height * max(pixel_bytes, BYTES_PER_PIXEL) // BYTES_PER_PIXEL
    if count > max_pixels:
        deep = f" of {pixel_bytes} bytes" if pixel_bytes > BYTES_PER_PIXEL else ""
        raise InputError(
            f"{width} x {height} pixels{deep} are past the limit of --max-pixels {max_pixels}; "
            f"--max-pixels {count} would allow them"
        )
