"""The options of the methods whose window is a ball."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from meanseg.clustering.base import Clustering, ColourMethod, Points, Weights
from meanseg.clustering.ordering import distinct
from meanseg.errors import NotStreamable
from meanseg.options import KERNELS, Auto, Choice, Interval, option
from meanseg.parallel import Executor
from meanseg.sample_info import COMPACT_BYTES


@dataclass(frozen=True, kw_only=True)
class BallMethod(ColourMethod):
    """Distinct colours climb within balls of the bandwidth, and close modes are then fused."""

    uses_cells = False

    kernel: str = option("flat", Choice(KERNELS))
    fuse: float | Auto = option("auto", Interval(0, auto=True))

    def check_streamable(self, pixel_bytes: int) -> None:
        if pixel_bytes > COMPACT_BYTES:
            raise NotStreamable(
                f"{self.name} keeps every distinct colour, which past 24 bits have no bound"
            )

    def with_bandwidth(self, bandwidth: float, pixels: int, *, whole: bool = True) -> Self:
        method = super().with_bandwidth(bandwidth, pixels, whole=whole)
        return method.with_options(fuse=bandwidth) if self.fuse == "auto" else method

    def cluster(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        points, index = distinct(points, executor)
        found = self.find_modes(points, np.bincount(index, weights).astype(np.int64), executor)
        return replace(found, classes=found.classes[index])

    @abstractmethod
    def find_modes(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        """`cluster`, for distinct points in ascending order."""
