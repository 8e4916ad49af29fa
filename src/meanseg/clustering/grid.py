"""α-MeanShift++ and MeanShift++: Park (2021), Algorithms 3 and 2.

All points of a cell move together, to m + (α − 1)(m − c), where m is the mean of the cell's window
and c the cell's own mean. Park takes c from the first pixel met, which depends on scan order.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from meanseg.clustering.protocol import Clustering, Points, Weights
from meanseg.errors import InputError
from meanseg.kernels.clustering import points as point_kernels
from meanseg.kernels.clustering.grid import FEW_CELLS, Climber
from meanseg.kernels.clustering.grid_windows import Sorter, Windows
from meanseg.parallel import Executor
from meanseg.settings import Settings

SLACK = 2.0**-30
"""Cell borders lie this many sides below their nominal place. Whole-number colours, and many means
of them, sit exactly on a border, where rounding would otherwise choose their cell."""

_FARTHEST_CELL = 2.0**50
_CELLS_AT_A_TIME = 50_000
"""The work between two reports of progress, and of one thread."""


def offset_bits(weight: int) -> int:
    """The fixed-point precision at which `weight` offsets add up within 64 bits."""
    return min(44, 62 - weight.bit_length())


def check_reach(largest: float, side: float) -> None:
    """Refuse cells so small that floating point could not tell them apart."""
    if largest > side * _FARTHEST_CELL:
        raise InputError(
            f"a cell side of {side:g} is too small for values as large as {largest:g}: "
            "give a larger --h or --bandwidth"
        )


def locate(points: Points, side: float, bits: int = 0) -> tuple[NDArray[np.int64], ...]:
    """Each point's cell, and its offset within the cell in units of 2**-bits sides."""
    return tuple(point_kernels.locate(points, side, SLACK, bits))


def find_modes(
    points: Points, weights: Weights, settings: Settings, executor: Executor
) -> Clustering:
    """Step until the points rest; the cells that they end in are the classes."""
    side, kappa = settings.h, float(settings.kappa)
    check_reach(float(np.abs(points).max()), side)
    bits = offset_bits(int(weights.sum()) * (settings.r + 1))
    homes, offsets = locate(points, side, bits)
    climber = Climber(homes, offsets, weights, bits)
    sorter, windows = Sorter(*climber.to_sort), Windows(climber.to_sum, settings.r)
    sorter.sort(len(points))
    count = climber.gather()
    for t in range(1, settings.max_iter + 1):
        done = 1 - count / len(points)
        if count > _CELLS_AT_A_TIME:
            _sum_in_threads(climber, count, settings.r, executor.stage(done, done))
        else:
            windows.sum(0, count, count)
        moved = side * climber.move(kappa * math.exp(settings.gamma * (1 - t)), t == 1)
        sorter.sort(count)
        count = climber.gather()
        if moved < settings.tol:
            break
        if count > FEW_CELLS or t % 1000 == 0:
            executor.progress(done)
    classes, means = climber.outcome()
    return Clustering(classes, (means - SLACK) * side, t, moved < settings.tol)


def _sum_in_threads(climber: Climber, count: int, r: int, executor: Executor) -> None:
    def sum_from(first: int) -> None:
        Windows(climber.to_sum, r).sum(first, min(first + _CELLS_AT_A_TIME, count), count)

    for _ in executor.map(sum_from, range(0, count, _CELLS_AT_A_TIME)):
        executor.progress(0)
