"""The options that say how to read a picture, and which files are pictures at all."""

from __future__ import annotations

import math
import operator
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from meanseg.errors import UsageError

StrPath = str | os.PathLike[str]

MAX_PIXELS = 500_000_000
SAVE_KINDS = ("labels", "mean", "overlay", "masks", "npy", "geojson")

_SUFFIXES = (
    "apng avif avifs bmp dib gif heic heics heif hif j2k jfif jp2 jpe jpeg jpg mpo "
    "pbm pfm pgm png pnm ppm qoi tga tif tiff btf webp"
)
IMAGE_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())
# Camera raws and the sidecars of GDAL start like a TIFF, and usually lie beside the real picture.
_LOOKALIKES = frozenset(
    f".{suffix}"
    for suffix in ("3fr", "arw", "cr2", "dng", "nef", "nrw", "pef", "srw", "msk", "ovr")
)

SIGNATURE_BYTES = 64
# The names are those of Pillow's plugins. AVIF comes before HEIF, whose brands it also lists.
_SIGNATURES = re.compile(
    rb"""(?P<JPEG>\xff\xd8\xff)
    |(?P<PNG>\x89PNG\r\n\x1a\n)
    |(?P<TIFF>II[*+]\0|MM\0[*+])
    |(?P<GIF>GIF8[79]a)
    |(?P<WEBP>RIFF....WEBP)
    |(?P<BMP>BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0)
    |(?P<AVIF>\0\0..ftyp(?:avi[fs]|m[is]f1(?:....)+?avi[fs]))
    |(?P<HEIF>\0\0..ftyp(?:he[iv][cxms]|m[is]f1))
    |(?P<JPEG2000>\xff\x4f\xff\x51|\0\0\0\x0cjP\ \ \r\n\x87\n)
    |(?P<QOI>qoif\0)
    |(?P<PPM>P[1-6f]\s+(?:\#|\d+\s+\d+\s))""",
    re.VERBOSE | re.DOTALL,
)


def format_of(start: bytes) -> str | None:
    """The format of a file that begins with these `SIGNATURE_BYTES`, whatever its name."""
    match = _SIGNATURES.match(start)
    return match.lastgroup if match else None


def looks_like_image(path: StrPath) -> bool:
    """Whether a folder walk should take this file: by its suffix, or else by its first bytes."""
    file = Path(path)
    suffix = file.suffix.lower()
    if suffix in IMAGE_SUFFIXES or suffix in _LOOKALIKES:
        return suffix in IMAGE_SUFFIXES
    try:
        if not file.is_file():  # Opening a pipe would wait for ever.
            return False
        with file.open("rb", buffering=0) as stream:
            return format_of(stream.read(SIGNATURE_BYTES)) is not None
    except OSError:
        return False


@dataclass(frozen=True)
class ReadOptions:
    """Checked when made, and without NumPy, so that wrong usage is refused before any work."""

    mask: Any = None
    """A mask file, an H x W array or a PIL image. Non-zero keeps a pixel."""
    bands: tuple[int, ...] | None = None
    """The bands to use, from 1."""
    range: tuple[float, float] | None = None
    """The sample values that count as 0 and 255."""
    background: str | None = None
    """`auto` or `#rrggbb`: the plain backdrop, connected to the border, to leave out."""
    max_pixels: int = MAX_PIXELS

    def __post_init__(self) -> None:
        if self.bands is not None:
            object.__setattr__(self, "bands", _checked_bands(self.bands))
        if self.range is not None:
            object.__setattr__(self, "range", _checked_range(self.range))
        if self.background is not None:
            object.__setattr__(self, "background", _checked_background(self.background))
        if not isinstance(self.max_pixels, int | float) or not self.max_pixels >= 1:
            raise UsageError(f"--max-pixels must be at least 1, not {self.max_pixels!r}")


def _checked_bands(given: Any) -> tuple[int, ...]:
    try:
        bands = tuple(operator.index(band) for band in given)
    except TypeError:
        bands = ()
    if not bands or min(bands) < 1:
        raise UsageError(f"--bands takes band numbers from 1, such as 4,3,2, not {given!r}")
    return bands


def _checked_range(given: Any) -> tuple[float, float]:
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        raise UsageError(f"--range takes two numbers, LO and HI, not {given!r}") from None
    if not (low < high and math.isfinite(high - low)):
        raise UsageError(f"--range needs finite LO below HI, not {low:g} and {high:g}")
    return low, high


def _checked_background(given: Any) -> str:
    match = (
        re.fullmatch("(auto)|#?([0-9a-f]{6})", given.lower()) if isinstance(given, str) else None
    )
    if not match:
        raise UsageError(f"--background takes auto or a colour such as '#ffffff', not {given!r}")
    return match[1] or f"#{match[2]}"
