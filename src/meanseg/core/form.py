"""What kind of samples a source holds, and so which units they are in."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.core.source import Samples, Source
from meanseg.errors import InputError
from meanseg.picture import Range

_LARGEST_SAMPLE = 1e100


@dataclass(frozen=True)
class Form:
    """Forms add: the sum describes the parts together, once they are made to `conform`."""

    dtype: np.dtype[Any]
    channels: int
    declared: Range | None
    """The range that the samples' depth, or the user, gives."""
    pixels: int
    low: float
    high: float
    """Bounds on the samples: the type's for bytes, else the least and greatest met."""

    @classmethod
    def of(cls, samples: Samples) -> Form:
        values = samples.values
        if values.dtype == np.uint8:
            low, high = spaces.BYTE_RANGE
        elif len(values):
            low, high = float(values.min()), float(values.max())
        else:
            low, high = math.inf, -math.inf
        if len(values) and max(-low, high) > _LARGEST_SAMPLE:
            raise InputError(f"values beyond ±{_LARGEST_SAMPLE:g} are too large to cluster")
        return cls(values.dtype, values.shape[1], samples.range, len(values), low, high)

    @classmethod
    def of_all(cls, source: Source) -> Form:
        forms = [form for form in source.map(cls.of) if form.pixels]
        if not forms:
            raise InputError("it has no valid pixel")
        return reduce(add, forms)

    def __add__(self, other: Form) -> Form:
        fewer, channels = sorted((self.channels, other.channels))
        if fewer != channels and (fewer, channels) != (1, 3):
            raise InputError(
                f"pictures of {fewer} and of {channels} bands cannot share a palette: "
                "pick the same bands from each with --bands"
            )
        pixels = self.pixels + other.pixels
        if self.declared != other.declared:
            if not (self.range and other.range):
                raise InputError("the pictures are in different units: give them one with --range")
            return Form(np.dtype(float), channels, spaces.BYTE_RANGE, pixels, *spaces.BYTE_RANGE)
        dtype = np.promote_types(self.dtype, other.dtype)
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Form(dtype, channels, self.declared, pixels, low, high)

    def is_like(self, other: Form) -> bool:
        """Whether samples of both forms can be painted alike, as they are."""
        same_type = (self.dtype, self.channels) == (other.dtype, other.channels)
        return same_type and self.declared == other.declared

    def conform(self, samples: Samples) -> Samples:
        """One of the parts that add up to this form, in its type, channels and units."""
        values = samples.values
        if samples.range != self.declared:
            values = spaces.convert(values, "rgb", Form.of(samples).range)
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
    def is_compact(self) -> bool:
        """Whether there can be no more than 2**24 distinct colours."""
        return self.pixel_bytes <= 3

    @property
    def quantum(self) -> float:
        """The unit of `fixed`: 1 for most integers, else as fine as sums in 64 bits allow."""
        _, bits = math.frexp(max(-self.low, self.high) * self.pixels)
        if self.dtype.kind != "f" and bits <= 62:
            return 1.0
        return 2.0 ** max(bits - 62, -1000)

    def fixed(self, values: NDArray[Any]) -> NDArray[np.int64]:
        """Samples in fixed point, whose sums do not depend on their order."""
        if self.dtype.kind == "f" or self.quantum != 1:
            values = np.rint(np.multiply(values, 1 / self.quantum, dtype=np.float64))
        return values.astype(np.int64)

    def means(self, totals: NDArray[np.int64]) -> NDArray[np.float64]:
        """Mean samples, from rows of a pixel count and the sums of `fixed`."""
        means: NDArray[np.float64] = totals[:, 1 : 1 + self.channels] / totals[:, :1] * self.quantum
        return means

    def convert(self, values: NDArray[Any], space: str) -> NDArray[np.float64]:
        return spaces.convert(values, space, self.range)
