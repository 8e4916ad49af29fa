"""A picture as every method sees it, wherever it came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Range = tuple[float, float]
TiffTag = tuple[int, int, int, Any, bool]
"""Code, type, count, value and write-once flag, as tifffile's `extratags` takes them."""


@dataclass(frozen=True)
class Picture:
    """Upright pixels in the file's own sample type, and what is known about them."""

    pixels: NDArray[Any]
    """H x W x C integers or floats: C-contiguous, native byte order, possibly read-only."""
    valid: NDArray[np.bool_] | None = None
    """H x W, C-contiguous, false where a pixel takes no part. None if all do."""
    range: Range | None = None
    """The sample values that count as 0 and 255. None leaves it to the data."""
    bands: tuple[int, ...] = ()
    """The file's bands that the channels are, from 1."""
    alpha_band: int | None = None
    page: int | None = None
    """The number, from 1, of a page or frame in a file that has several."""
    georeference: tuple[TiffTag, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def channels(self) -> int:
        return int(self.pixels.shape[2])
