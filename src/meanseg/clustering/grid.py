"""α-MeanShift++ and MeanShift++: Park (2021), Algorithms 3 and 2.

All points of a cell move together, to m + (α − 1)(m − c), where m is the mean of the cell's window
and c the cell's own mean. Park takes c from the first pixel met, which depends on scan order.
"""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.bandwidth import ChannelHistograms
from meanseg.clustering.base import Clustering, ColourMethod, Points, Weights, tolerance
from meanseg.errors import InputError
from meanseg.kernels.clustering import points as point_kernels
from meanseg.kernels.clustering.grid import FEW_CELLS, Climber
from meanseg.kernels.clustering.grid_windows import Sorter, Windows
from meanseg.options import LENGTH, Auto, Interval, option
from meanseg.parallel import Executor
from meanseg.sample_info import SampleInfo
from meanseg.samples import SampleSource

SLACK = 2.0**-30
"""Cell borders lie this many sides below their nominal place. Whole-number colours, and many means
of them, sit exactly on a border, where rounding would otherwise choose their cell."""

FARTHEST_CELL: float = point_kernels.FARTHEST_CELL
_CELLS_AT_A_TIME = 50_000
"""The work between two reports of progress, and of one thread."""


def offset_bits(weight: int) -> int:
    """The fixed-point precision at which `weight` offsets add up within 64 bits."""
    return min(44, 62 - weight.bit_length())


def check_reach(largest: float, side: float) -> None:
    """Refuse cells so small that floating point could not tell them apart."""
    if not (side >= sys.float_info.min and largest / side <= FARTHEST_CELL):  # Or NaN.
        raise InputError(
            f"a cell side of {side:g} is too small for values as large as {largest:g}: "
            "give a larger `h` or `bandwidth`"
        )


def locate(points: Points, side: float, bits: int = 0) -> tuple[NDArray[np.int64], ...]:
    """Each point's cell, and its offset within the cell in units of 2**-bits sides."""
    return tuple(point_kernels.locate(points, side, SLACK, bits))


@dataclass(frozen=True, kw_only=True)
class MeanShiftPP(ColourMethod):
    """MeanShift++: the window is the (2r + 1)^d cells of side h around a point's own."""

    name = "mspp"
    uses_cells = True

    r: int = option(1, Interval(1, 1000, whole=True))
    tol: float | Auto = option("auto", LENGTH)
    kappa: float | Auto = 0.0
    gamma: float = 1.0

    def h_for(self, bandwidth: float, whole: bool) -> float:
        h = bandwidth / (self.r + 0.5)
        return float(math.ceil(h - 1e-9)) if whole and h > 1 else h

    def bandwidth_for(self, h: float) -> float:
        return h * (self.r + 0.5)

    def with_bandwidth(self, bandwidth: float, pixels: int, *, whole: bool = True) -> Self:
        method = super().with_bandwidth(bandwidth, pixels, whole=whole)
        return method.with_options(tol=tolerance(self.tol, bandwidth, pixels))

    def cluster(self, points: Points, weights: Weights, executor: Executor) -> Clustering:
        """Step until the points rest; the cells that they end in are the classes."""
        side, kappa, tol = float(self.h), float(self.kappa), float(self.tol)
        check_reach(float(np.abs(points).max()), side)
        bits = offset_bits(int(weights.sum()) * (self.r + 1))
        homes, offsets = locate(points, side, bits)
        climber = Climber(homes, offsets, weights, bits)
        sorter, windows = Sorter(*climber.to_sort), Windows(climber.to_sum, self.r)
        sorter.sort(len(points))
        count = climber.gather()
        for t in range(1, self.max_iter + 1):
            done = 1 - count / len(points)
            if count > _CELLS_AT_A_TIME:
                _sum_in_threads(climber, count, self.r, executor.stage(done, done))
            else:
                windows.sum(0, count, count)
            moved = side * climber.move(kappa * math.exp(self.gamma * (1 - t)), t == 1)
            sorter.sort(count)
            count = climber.gather()
            if moved < tol:
                break
            if count > FEW_CELLS or t % 1000 == 0:
                executor.progress(done)
        classes, means = climber.outcome()
        return Clustering(classes, (means - SLACK) * side, t, moved < tol)


@dataclass(frozen=True, kw_only=True)
class AlphaMeanShiftPP(MeanShiftPP):
    """α-MeanShift++: step t overshoots by α = 1 + κ exp(γ(1 − t))."""

    name = "alpha"

    kappa: float | Auto = option(1.0, Interval(0, 100, auto=True))
    gamma: float = option(1.0, Interval(0, above=True))

    def resolved(self, source: SampleSource, info: SampleInfo, *, whole: bool = True) -> Self:
        method = super().resolved(source, info, whole=whole)
        if self.kappa != "auto":
            return method
        return method.with_options(kappa=ChannelHistograms.of(source, info).kappa)


def _sum_in_threads(climber: Climber, count: int, r: int, executor: Executor) -> None:
    def sum_from(first: int) -> None:
        Windows(climber.to_sum, r).sum(first, min(first + _CELLS_AT_A_TIME, count), count)

    for _ in executor.map(sum_from, range(0, count, _CELLS_AT_A_TIME)):
        executor.progress(0)
