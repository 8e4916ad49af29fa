"""An image as every method sees it: blocks of pixels that each have a place."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from meanseg.parallel import Executor

_BYTES_PER_THREAD = 2**22
SLAB_SAMPLES = 2**24
"""Small slices are read this many samples at a time, so that few regions lie on seams."""

Range = tuple[float, float]
Labels = NDArray[np.unsignedinteger[Any]]


class Window(NamedTuple):
    """The place of a block in its image."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def with_halo(self, halo: int, shape: tuple[int, int]) -> Window:
        """The window grown on every side, as far as an image of `shape` goes."""
        top, left = max(self.top - halo, 0), max(self.left - halo, 0)
        bottom = min(self.top + self.height + halo, shape[0])
        right = min(self.left + self.width + halo, shape[1])
        return Window(top, left, bottom - top, right - left)

    def by_slice(self, height: int) -> list[tuple[int, Window]]:
        """Each slice that it covers and its place there, in a volume with slices this high.

        It must lie in one slice, or consist of whole ones.
        """
        z, top = divmod(self.top, height)
        own = self._replace(top=top, height=min(self.height, height))
        return [(z + i, own) for i in range(-(-self.height // height))]

    def within(self, outer: Window) -> Window:
        """The same pixels, counted from the corner of `outer`."""
        return self._replace(top=self.top - outer.top, left=self.left - outer.left)

    def placed(self, outer: Window) -> Window:
        """The reverse of `within`."""
        return self._replace(top=self.top + outer.top, left=self.left + outer.left)

    def holds(self, inner: Window) -> bool:
        pairs = zip(self.slices, inner.slices, strict=True)
        return all(own.start <= other.start and other.stop <= own.stop for own, other in pairs)


def windows_of(shape: tuple[int, int], step: tuple[int, int]) -> list[Window]:
    """Windows of size `step` that cover an image, row by row."""
    return [
        Window(top, left, min(step[0], shape[0] - top), min(step[1], shape[1] - left))
        for top in range(0, shape[0], step[0])
        for left in range(0, shape[1], step[1])
    ]


class ControlPoint(NamedTuple):
    """A place in an image, in pixels from its top left corner, and the same place on the map."""

    row: float
    column: float
    x: float
    y: float
    z: float = 0.0


@dataclass(frozen=True)
class Georeference:
    """Where an image lies on a map."""

    crs: str | None = None
    """The coordinate system of the transform, or else of the control points, as WKT."""
    transform: tuple[float, ...] | None = None
    """a to f, where x = a * column + b * row + c and y = d * column + e * row + f."""
    control_points: tuple[ControlPoint, ...] = ()
    rpcs: tuple[tuple[str, str], ...] = ()
    """A satellite's rational polynomial coefficients, by GDAL's names."""


@dataclass(frozen=True)
class Calibration:
    """The real size of a pixel. On a map, where it can vary, that of the middle one."""

    width: float
    height: float
    unit: Literal["m", "µm"]
    """Metres for a map, and micrometres for a micrograph."""
    depth: float | None = None
    """The distance between the slices of a stack."""
    follows_map: bool = False
    """Whether it comes from the georeference, which then gives the size of every pixel."""


@dataclass(frozen=True)
class Metadata:
    """What a file says of an image, beyond its pixels."""

    bands: tuple[int, ...] = ()
    """The file's bands that the channels are, from 1."""
    alpha_band: int | None = None
    page: int | None = None
    """The number, from 1, of a page or frame in a file that has several."""
    georeference: Georeference | None = None
    band_names: tuple[str | None, ...] = ()
    """The file's name for each of `bands`. Empty if it names none of them."""
    calibration: Calibration | None = None
    series: int = 0
    """Which of the file's stacks the page is in, from 0."""
    z: int | None = None
    """The page's slice, from 0, if its stack has a Z axis."""
    t: int | None = None
    """The page's time point, from 0, if its stack has a T axis."""
    slices: int | None = None
    """How many a volume has. Its `shape` and windows count them as lying one below the other."""


class Image(Protocol):
    """Pixels that can be read block by block, any number of times, in any thread or process."""

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""

    @property
    def channels(self) -> int: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def range(self) -> Range | None:
        """The sample values that count as 0 and 255. None leaves it to the data."""

    @property
    def metadata(self) -> Metadata: ...

    @property
    def is_solid(self) -> bool:
        """Whether it is known, without reading, that no pixel is masked."""

    @property
    def windows(self) -> list[Window]:
        """The places of the blocks, row by row."""

    def read(self, window: Window) -> ArrayImage:
        """The pixels in any window, which may have no valid one."""


@dataclass(frozen=True)
class ArrayImage:
    """An `Image` in memory, which is one block: upright pixels in the file's own sample type."""

    pixels: NDArray[Any]
    """H x W x C integers or floats: C-contiguous, native byte order, possibly read-only."""
    valid: NDArray[np.bool_] | None = None
    """H x W, C-contiguous, false where a pixel takes no part. None if all do."""
    range: Range | None = None
    metadata: Metadata = Metadata()

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def channels(self) -> int:
        return int(self.pixels.shape[2])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype

    @property
    def is_solid(self) -> bool:
        return self.valid is None

    @property
    def windows(self) -> list[Window]:
        return [Window(0, 0, *self.shape)]

    @cached_property
    def values(self) -> NDArray[Any]:
        """The valid pixels, n x C."""
        values = self.pixels.reshape(-1, self.channels)
        return values if self.valid is None else values.compress(self.valid.reshape(-1), axis=0)

    def detached(self, executor: Executor) -> ArrayImage:
        """The image with pixels that nobody else can change."""
        owner: Any = self.pixels
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, bytes):
            return replace(self)
        pixels = np.empty_like(self.pixels)
        least = _BYTES_PER_THREAD // pixels[0].nbytes
        executor.split(lambda rows: np.copyto(pixels[rows], self.pixels[rows]), len(pixels), least)
        return replace(self, pixels=pixels)

    def place(self, labels: NDArray[Any]) -> NDArray[Any]:
        """An array of the image's `extent` from a number for each of `values`; 0 elsewhere."""
        if self.valid is None:
            return labels.reshape(extent(self))
        placed = np.zeros(self.shape, labels.dtype)
        placed[self.valid] = labels
        return placed.reshape(extent(self))

    def read(self, window: Window) -> ArrayImage:
        if window[2:] == self.shape:
            return self
        valid = None if self.valid is None else self.valid[window.slices].copy()
        return replace(self, pixels=self.pixels[window.slices].copy(), valid=valid)


@dataclass(frozen=True)
class StreamedVolume:
    """An `Image` of like slices. A block is a few whole ones, or a part of a large one."""

    slices: tuple[Image, ...]
    metadata: Metadata

    @property
    def shape(self) -> tuple[int, int]:
        height, width = self.slices[0].shape
        return len(self.slices) * height, width

    @property
    def channels(self) -> int:
        return self.slices[0].channels

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.slices[0].dtype

    @property
    def range(self) -> Range | None:
        return self.slices[0].range

    @property
    def is_solid(self) -> bool:
        return all(each.is_solid for each in self.slices)

    @property
    def windows(self) -> list[Window]:
        (height, width), own = self.slices[0].shape, self.slices[0].windows
        if len(own) == 1:
            depth = max(1, SLAB_SAMPLES // (height * width * self.channels))
            return windows_of(self.shape, (depth * height, width))
        tops = range(0, self.shape[0], height)
        return [window._replace(top=top + window.top) for top in tops for window in own]

    def read(self, window: Window) -> ArrayImage:
        parts = [self.slices[z].read(own) for z, own in window.by_slice(self.slices[0].shape[0])]
        pixels, valid = np.concatenate([part.pixels for part in parts]), None
        if not all(part.is_solid for part in parts):
            solid = np.ones(parts[0].shape, bool)
            valid = np.concatenate([solid if part.valid is None else part.valid for part in parts])
        return ArrayImage(pixels, valid, self.range, replace(self.metadata, slices=len(parts)))


def extent(image: Image) -> tuple[int, ...]:
    """Height and width, after the number of slices if the image is a volume."""
    (height, width), slices = image.shape, image.metadata.slices
    return (slices, height // slices, width) if slices else (height, width)


def nodata(dtype: np.dtype[Any]) -> float:
    """What stands for a missing pixel in an output of this sample type."""
    return np.nan if dtype.kind == "f" else np.iinfo(dtype).min


def read_whole(image: Image) -> ArrayImage:
    return image.read(Window(0, 0, *image.shape))
