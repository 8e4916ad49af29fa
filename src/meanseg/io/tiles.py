"""Reading a TIFF window by window, with memory that does not grow with the picture."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from meanseg.blocks import TILE
from meanseg.errors import InputError
from meanseg.image import ArrayImage, Metadata, Range, Window, windows_of
from meanseg.io.develop import develop, restricted
from meanseg.io.formats import open_file, sniff, tiff
from meanseg.io.formats.frame import Bands, Frame
from meanseg.io.formats.guard import decoding
from meanseg.io.formats.planes import Raster
from meanseg.io.masks import MaskRule, check_same_size
from meanseg.io.options import ReadOptions, StrPath
from meanseg.io.read import PLAIN, is_path, mask_page, naming_mask

WINDOW_PIXELS = 1 << 22
WINDOW_BYTES = 1 << 24
"""A window is as near to both of these as the file's layout allows."""
MAX_WINDOW_BYTES = 1 << 29
"""A file whose smallest window is larger than this cannot be streamed."""

Version = tuple[int, int]
"""A file's size and time of change."""


@dataclass(frozen=True)
class _Source:
    """A page of a TIFF, by name, so that it is small to send to another process."""

    path: Path
    version: Version
    index: int

    def decode(self, window: Window, bands: Bands = None) -> Frame:
        """The samples of one window. Each call opens the file, so threads share nothing."""
        with decoding(), open_file(self.path) as stream:
            if _version(self.path) != self.version:
                raise InputError("the file changed while it was being read")
            return self.image.decode(stream, bands, window)

    @property
    def image(self) -> tiff.TiffImage:
        return _images(self.path, self.version)[self.index]


@dataclass(frozen=True)
class WindowedImage:
    """A page of a TIFF, not yet decoded. Picklable, thread-safe."""

    shape: tuple[int, int]
    channels: int
    dtype: np.dtype[Any]
    range: Range | None
    metadata: Metadata
    is_solid: bool
    """Whether the header rules out transparent, no-data and masked pixels."""
    window_shape: tuple[int, int]
    _source: _Source
    _reading: ReadOptions
    _mask: tuple[_Source, MaskRule] | None

    @property
    def windows(self) -> list[Window]:
        """Blocks that cover the picture, row by row. Each starts on an output tile."""
        return windows_of(self.shape, self.window_shape)

    def read(self, window: Window) -> ArrayImage:
        """The same pixels as in the whole picture. A window may have no valid one."""
        frame = self._source.decode(window, self._reading.bands)
        with decoding():
            picture = develop(frame, self._reading, self.metadata.page)
        if self._mask is None:
            return picture
        source, rule = self._mask
        with naming_mask(source.path):
            return restricted(picture, rule.keeps(source.decode(window)))


def obstacle(path: StrPath, reading: ReadOptions = PLAIN) -> str | None:
    """Why a file cannot be streamed, from the headers alone; None if it can.

    A file that cannot be read at all raises `InputError`.
    """
    if reason := _file_obstacle(path):
        return reason
    if reading.background:
        return "--background needs the whole picture"
    if reading.mask is None:
        return None
    if not is_path(reading.mask):
        return "the mask is not a TIFF file"
    with naming_mask(reading.mask):
        reason = _file_obstacle(reading.mask)
    return reason and f"the mask: {reason}"


def open_tiled(path: StrPath, reading: ReadOptions = PLAIN) -> list[WindowedImage]:
    """Each page of a TIFF, ready to be read in windows. No limit on pixels applies."""
    if reason := obstacle(path, reading):
        raise InputError(f"cannot be streamed: {reason}")
    sources = _sources(path)
    several = len(sources) > 1
    return [_tiled(source, reading, source.index + 1 if several else None) for source in sources]


def _tiled(source: _Source, reading: ReadOptions, page: int | None) -> WindowedImage:
    image = source.image
    shape = image.raster.height, image.raster.width
    rasters, mask = [image.raster], None
    if reading.mask is not None:
        with naming_mask(reading.mask):
            masks = _sources(reading.mask)
            chosen = masks[mask_page(len(masks), page)]
            mask = chosen, MaskRule.of(_parts_that_decide(chosen))
        rasters.append(chosen.image.raster)
        check_same_size("mask", (rasters[1].height, rasters[1].width), shape)
    meaning = image.meaning
    blank = np.zeros((1, 1, image.raster.channels), image.raster.dtype)
    with decoding():
        sample = develop(replace(meaning, samples=blank), reading)
    return WindowedImage(
        shape=shape,
        channels=sample.channels,
        dtype=sample.pixels.dtype,
        range=sample.range,
        metadata=replace(sample.metadata, page=page),
        is_solid=all(cause is None for cause in (mask, meaning.alpha, meaning.nodata)),
        window_shape=_window_shape(*rasters),
        _source=source,
        _reading=replace(reading, mask=None),
        _mask=mask,
    )


def _parts_that_decide(mask: _Source) -> Iterator[Frame]:
    """The windows that the rule for a mask depends on: none, for a plain grey one."""
    meaning, raster = mask.image.meaning, mask.image.raster
    if meaning.lossy or meaning.alpha is not None or meaning.palette is not None:
        yield from map(
            mask.decode, windows_of((raster.height, raster.width), _window_shape(raster))
        )


def _file_obstacle(path: StrPath) -> str | None:
    with decoding(), open_file(path) as stream:
        if sniff(stream) != "TIFF":
            return "it is not a TIFF"
    for source in _sources(path):
        image, raster = source.image, source.image.raster
        if image.needs_libtiff:
            return "it uses old-style JPEG or plain YCbCr"
        if image.is_row:
            return "each of its rows is stored as a page"
        if 2 <= image.meaning.orientation <= 8:
            return "it is stored turned or mirrored"
        if math.prod(_least_window(raster)) * raster.pixel_bytes > MAX_WINDOW_BYTES:
            return "its tiles or strips are too large; save it with smaller tiles"
    return None


def _version(path: Path) -> Version:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _sources(path: StrPath) -> list[_Source]:
    with decoding():
        file = Path(path).absolute()
        version = _version(file)
    return [_Source(file, version, index) for index in range(len(_images(file, version)))]


@lru_cache(maxsize=16)
def _images(path: Path, _version: Version) -> list[tiff.TiffImage]:
    with decoding(), open_file(path) as stream:
        return tiff.images(stream)


def _least_side(stored: int, whole: int) -> int:
    """The shortest run of output tiles that few of the stored tiles or strips straddle."""
    exact = math.lcm(stored, TILE)
    near = -(-4 * stored // TILE) * TILE
    return min(exact, near, -(-whole // TILE) * TILE)


def _least_window(raster: Raster) -> tuple[int, int]:
    if raster.plain_rows:
        return TILE, TILE
    height = min(_least_side(raster.tile_height, raster.height), raster.height)
    return height, min(_least_side(raster.tile_width, raster.width), raster.width)


def _window_shape(*rasters: Raster) -> tuple[int, int]:
    """Height and width for windows of a picture, the first raster, and of its mask."""
    least = zip(*(_least_window(raster) for raster in rasters), strict=True)
    height, width = (-(-max(sides) // TILE) * TILE for sides in least)
    pixels = min(WINDOW_PIXELS, WINDOW_BYTES // rasters[0].pixel_bytes)
    if pixels // height < rasters[0].width:
        return height, width * max(1, pixels // (height * width))
    return height * (pixels // (height * rasters[0].width)), -(-rasters[0].width // TILE) * TILE
