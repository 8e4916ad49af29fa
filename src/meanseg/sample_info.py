"""What kind of samples a source holds, and so which units they are in."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.errors import InputError, NoValidPixel
from meanseg.image import Image, Range
from meanseg.samples import Samples, SampleSource

COMPACT_BYTES = 3
"""Pixels of up to this size have few enough distinct colours to keep them all."""

_LARGEST_SAMPLE = 1e100
_COARSEST_EXPONENT = -20


@dataclass(frozen=True)
class SampleInfo:
    """The type, units and extent of samples. These add: the sum describes the parts
    together, once they are made to `conform`.
    """

    dtype: np.dtype[Any]
    channels: int
    declared: Range | None
    """The range that the samples' depth, or the user, gives."""
    pixels: int
    low: float
    high: float
    """Bounds on the samples: the type's for bytes, else the least and greatest met."""
    is_scene: bool = False

    @classmethod
    def of(cls, samples: Samples) -> SampleInfo:
        values = samples.values
        if values.dtype == np.uint8:
            low, high = spaces.BYTE_RANGE
        elif len(values):
            low, high = float(values.min()), float(values.max())
        else:
            low, high = math.inf, -math.inf
        info = cls(
            values.dtype, values.shape[1], samples.range, len(values), low, high, samples.is_scene
        )
        if len(values) and max(-low, high, 1) * max(info.unit, 1) > _LARGEST_SAMPLE:
            raise InputError(
                f"values beyond ±{_LARGEST_SAMPLE:g}, as they are or scaled, are too large"
            )
        return info

    @classmethod
    def of_all(cls, source: SampleSource) -> SampleInfo:
        infos = [info for info in source.map(cls.of) if info.pixels]
        if not infos:
            raise NoValidPixel("the picture has no valid pixel")
        return reduce(add, infos)

    @classmethod
    def of_image(cls, image: Image, source: SampleSource) -> SampleInfo:
        """Bytes that all take part are known from the header, without a pass over `source`."""
        if image.dtype == np.uint8 and image.is_solid:
            pixels = math.prod(image.shape)
            is_scene = bool(image.metadata.georeference)
            return cls(image.dtype, image.channels, image.range, pixels, 0, 255, is_scene)
        return cls.of_all(source)

    def __add__(self, other: SampleInfo) -> SampleInfo:
        fewer, channels = sorted((self.channels, other.channels))
        if fewer != channels and (fewer, channels) != (1, 3):
            raise InputError(
                f"pictures of {fewer} and of {channels} bands cannot share a palette: "
                "pick the same bands from each with `bands`"
            )
        pixels, is_scene = self.pixels + other.pixels, self.is_scene and other.is_scene
        if self.declared != other.declared:
            if not (self.range and other.range):
                raise InputError("pictures in different units cannot share a palette: give `range`")
            return SampleInfo(
                np.dtype(float), channels, spaces.BYTE_RANGE, pixels, 0, 255, is_scene
            )
        dtype = np.promote_types(self.dtype, other.dtype)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return SampleInfo(dtype, channels, self.declared, pixels, low, high, is_scene)

    def is_like(self, other: SampleInfo) -> bool:
        """Whether samples of both kinds can be labelled alike, as they are."""
        same_type = (self.dtype, self.channels) == (other.dtype, other.channels)
        return same_type and self.declared == other.declared

    def conform(self, samples: Samples) -> Samples:
        """One of the parts that add up to this, in its type, channels and units."""
        values = samples.values
        if samples.range != self.declared:
            values = spaces.convert(values, "rgb", SampleInfo.of(samples).range)
        if values.shape[1] != self.channels:
            values = values.repeat(self.channels, axis=1)
        return Samples(values.astype(self.dtype, copy=False), self.declared)

    @property
    def range(self) -> Range | None:
        """The sample values that count as 0 and 255; None for data in its own units."""
        if self.declared is None and self.dtype.kind == "f" and self.low >= 0 and self.high <= 1:
            return (0.0, 1.0)
        return self.declared

    @property
    def unit(self) -> float:
        """A difference of 1 between samples, in the units of a bandwidth."""
        low, high = self.range or spaces.BYTE_RANGE
        return 255 / (high - low)

    @property
    def pixel_bytes(self) -> int:
        return self.dtype.itemsize * self.channels

    @property
    def is_plain_bytes(self) -> bool:
        return self.dtype == np.uint8 and self.declared == spaces.BYTE_RANGE

    def is_bytes_in(self, space: spaces.Space) -> bool:
        """Whether each coordinate in `space` is one of 256 levels."""
        return (
            self.dtype == np.uint8
            if space == "rgb"
            else self.is_plain_bytes and space in ("yuv", "uv")
        )

    @property
    def is_compact(self) -> bool:
        return self.pixel_bytes <= COMPACT_BYTES

    @property
    def quanta(self) -> list[float]:
        """The units of `fixed`: 1 for most integers, else as fine as sums in 64 bits allow.

        Beside a huge value, such as an untagged fill value, the others need further, finer words.
        """
        _, bits = math.frexp(max(-self.low, self.high) * self.pixels)
        if self.dtype.kind != "f" and bits <= 62:
            return [1.0]
        exponents = [max(bits - 62, -1000)]
        while exponents[-1] > _COARSEST_EXPONENT:
            exponents.append(exponents[-1] - 62 + self.pixels.bit_length())
        return [2.0**exponent for exponent in exponents]

    @property
    def columns(self) -> int:
        """The width of a row of totals: the pixel count, and the sums of `fixed`."""
        return 1 + self.channels * len(self.quanta)

    def fixed(self, values: NDArray[Any]) -> list[NDArray[np.int64]]:
        """Samples in fixed point, a word for each quantum, whose sums do not depend on order."""
        quanta, words = self.quanta, []
        if self.dtype.kind != "f" and quanta == [1]:
            return [values.astype(np.int64)]
        for quantum in quanta:
            whole = np.rint(np.multiply(values, 1 / quantum, dtype=np.float64))
            words.append(whole.astype(np.int64))
            if quantum != quanta[-1]:
                values = values - whole * quantum
        return words

    def means(self, totals: NDArray[np.int64]) -> NDArray[np.float64]:
        """Mean samples, from rows of totals."""
        quanta, sums = self.quanta, totals[:, 1 : 1 + self.channels]
        if quanta != [1]:
            words = zip(itertools.count(1, self.channels), quanta)
            sums = reduce(add, (totals[:, i : i + self.channels] * unit for i, unit in words))
        means: NDArray[np.float64] = sums / totals[:, :1]
        return means

    def convert(self, values: NDArray[Any], space: spaces.Space) -> NDArray[np.float64]:
        return spaces.convert(values, space, self.range)
