"""The one reader: files, PIL images and arrays become pictures."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg.errors import InputError
from meanseg.io.reading import Reading, StrPath
from meanseg.picture import Picture

PLAIN = Reading()


@dataclass(frozen=True)
class Header:
    """What a file holds, as far as its header tells."""

    width: int
    height: int
    nbytes: int
    pages: int


def peek(path: StrPath) -> Header:
    """Size up a file without decoding it."""
    with _open(path) as image:
        width, height = image.size
        return Header(width, height, width * height * len(image.getbands()), 1)


def read_pages(path: StrPath, reading: Reading = PLAIN) -> Iterator[Picture]:
    """Decode each page or frame of a file, when it is asked for."""
    with _open(path) as image:
        yield read_picture(image, reading)


def read_picture(source: Any, reading: Reading = PLAIN, *, page: int | None = None) -> Picture:
    """The picture in a file, a PIL image or an array."""
    if isinstance(source, Picture):
        return source
    if isinstance(source, str | os.PathLike):
        return next(read_pages(source, reading))
    if hasattr(source, "getbands") and source.mode not in ("L", "RGB", "RGBA", "I;16", "F"):
        source = source.convert("RGBA")
    pixels = np.atleast_3d(np.asarray(source))
    valid, alpha_band = None, None
    if pixels.shape[2] == 4 and pixels.dtype == np.uint8:
        pixels, valid, alpha_band = pixels[..., :3], pixels[..., 3] != 0, 4
    shallow = pixels.dtype.kind == "u" and pixels.itemsize <= 2
    full = (0.0, 256.0**pixels.itemsize - 1) if shallow else None
    bands = tuple(range(1, pixels.shape[2] + 1))
    return Picture(np.ascontiguousarray(pixels), valid, reading.range or full, bands, alpha_band)


def read_labels(path: StrPath) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """Ground truth as H x W integers, and where they are not void."""
    with _open(path) as image:
        labels = np.asarray(image)
        void = (labels == 255) & (image.mode == "P")
    return labels, ~void if void.any() else None


def _open(path: StrPath) -> Any:
    from PIL import Image

    try:
        return Image.open(path)
    except OSError as error:
        raise InputError(error.strerror or "not a picture in a known format") from error
