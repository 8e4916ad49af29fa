"""Showing samples of any depth and any number of bands as 8-bit RGB."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.sample_info import SampleInfo
from meanseg.samples import chunks_of

Colours = NDArray[np.uint8]
"""RGB or RGBA along the last axis."""

_LOOKS_BLACK = 32
_OUTLIERS = 0.005


class Display(NamedTuple):
    """The sample values that are shown as black and as white."""

    black: float
    white: float

    @classmethod
    def fitting(
        cls, means: NDArray[np.float64], pixels: NDArray[np.int64], info: SampleInfo
    ) -> Display:
        """The data's own range, unless deep segments would look black in it or leave it."""
        if info.dtype == np.uint8:
            return cls(*spaces.BYTE_RANGE)
        # A few pixels far below the rest, such as fill values, must not turn the rest white.
        lows = means[:, :3].min(axis=1)
        darkest = float(np.quantile(lows, _OUTLIERS, weights=pixels, method="inverted_cdf"))
        brightest = float(means[:, :3].max())
        black, white = info.range or spaces.BYTE_RANGE
        fits = info.range is not None or (darkest >= 0 and brightest <= 255)
        if fits and (brightest - black) * info.unit >= _LOOKS_BLACK:
            return cls(black, white)
        low = max(info.low, darkest - (brightest - darkest) / 4)
        if low < brightest:
            return cls(low, brightest)
        return cls(black, white) if fits else cls(low - abs(low), low + abs(low))

    def to_rgb(self, samples: NDArray[Any]) -> Colours:
        """Samples with channels last: the first three bands, grey for one, no blue for two."""
        values = samples.reshape(-1, samples.shape[-1])
        shown = np.zeros((len(values), 3), np.uint8)
        for chunk in chunks_of(values):
            levels = values[chunk, :3]
            if values.dtype != np.uint8:
                # fmax, unlike clip, also turns the NaN of a missing pixel into 0.
                levels = np.fmin(np.fmax(spaces.convert(levels, "rgb", self), 0), 255) + 0.5
            shown[chunk, : 2 if values.shape[1] == 2 else 3] = levels
        return shown.reshape(*samples.shape[:-1], 3)


def hex_colours(colours: Colours) -> list[str]:
    """n x 3 bytes as `#rrggbb`."""
    return [f"#{digits}" for digits in colours.tobytes().hex(" ", 3).split()]


def parse_colours(names: Iterable[str]) -> Colours:
    """The reverse of `hex_colours`. Raises `ValueError` for any other text."""
    return np.array([[*bytes.fromhex(name.removeprefix("#"))] for name in names], np.uint8)
