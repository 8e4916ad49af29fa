"""What the mean shift methods have in common, and what a colour method is given and returns."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.clustering.bandwidth import Spread
from meanseg.errors import UsageError
from meanseg.measure.totals import Groups
from meanseg.options import COUNT, LENGTH, SPACES, Auto, Choice, Interval, Method, option
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import SampleSource

Points = NDArray[np.float64]
"""n x d coordinates, C-contiguous."""
Weights = NDArray[np.int64]
"""How many pixels each point stands for."""


@dataclass(frozen=True)
class Clustering:
    """The classes of weighted points."""

    classes: Groups
    """Each point's class, from 0. No class is empty."""
    modes: Points
    """Where each class came to rest."""
    iterations: int
    converged: bool
    cores: NDArray[np.bool_] | None = None
    """The points that give their class its colour, if not all do."""


@dataclass(frozen=True, kw_only=True)
class MeanShiftMethod(Method):
    """A method with a window in colour space. `h` and `bandwidth` both give its size."""

    space: str = option("rgb", Choice(SPACES))
    bandwidth: float | Auto = option("auto", LENGTH)
    h: float | Auto = option("auto", LENGTH)
    max_iter: int = option(100_000, Interval(1, 10**9, whole=True))

    def check(self) -> None:
        """Both may be given only as a record has them, where one follows from the other."""
        if self.h == "auto" or self.bandwidth == "auto":
            return
        derived = (self.h_for(self.bandwidth, whole) for whole in (False, True))
        if not any(math.isclose(self.h, h) for h in derived):
            raise UsageError("give `h` or `bandwidth`, not both")

    @property
    def is_automatic(self) -> bool:
        """Whether the size of the window is left to the data."""
        return self.h == self.bandwidth == "auto"

    def h_for(self, bandwidth: float, whole: bool) -> float:
        """The papers' h. A method with cells rounds it up if they should be `whole`."""
        return bandwidth

    def bandwidth_for(self, h: float) -> float:
        return h

    def resolved(self, source: SampleSource, info: SampleInfo, *, whole: bool = True) -> Self:
        """The method with every option filled in that is left to the data."""
        spaces.check_channels(self.space, info.channels)
        if self.bandwidth != "auto":
            bandwidth = self.bandwidth
        elif self.h != "auto":
            bandwidth = min(self.bandwidth_for(self.h), sys.float_info.max)
        else:
            bandwidth = Spread.of(source, info, self.space).bandwidth(info)
        return self.with_bandwidth(bandwidth, info.pixels, whole=whole)

    def with_bandwidth(self, bandwidth: float, pixels: int, *, whole: bool = True) -> Self:
        """The method with a bandwidth, and with what follows from it on so many pixels."""
        h = self.h_for(bandwidth, whole) if self.h == "auto" else self.h
        return self.with_options(bandwidth=bandwidth, h=h)


@dataclass(frozen=True, kw_only=True)
class ColourMethod(MeanShiftMethod, ABC):
    """A method that clusters weighted points, and never sees a pixel."""

    uses_cells: ClassVar[bool]
    """Whether it needs only the means of grid cells of side h, and not every distinct colour."""

    k: int | None = option(None, COUNT)
    min_share: float | Auto | None = option(None, Interval(0, 1, auto=True))
    components: int | None = option(None, COUNT)

    def check(self) -> None:
        super().check()
        if self.components and self.space != "rgb":
            raise UsageError("`components` are those of the bands: leave out `space`")

    @abstractmethod
    def cluster(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        """Cluster points, which may repeat and come in any order. The method must be resolved."""


def tolerance(tol: float | Auto, bandwidth: float, pixels: int) -> float:
    """A given tolerance, or Park's: 20 for 154,401 pixels at a bandwidth of 30."""
    if tol != "auto":
        return tol
    scaled = 20 * (pixels / 154_401) * (bandwidth / 30)
    return min(max(scaled, sys.float_info.min), sys.float_info.max)
