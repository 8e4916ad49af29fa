"""Mean shift in position and colour: Comaniciu and Meer (2002), with flat kernels.

Every pixel climbs until it rests, and neighbours whose modes are alike in colour form a region.
States are whole pixels and whole levels of colour. So sums are exact in any order, and paths that
meet go on as one. docs/joint.md has the full definition.
"""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from meanseg import spaces
from meanseg.clustering.base import MeanShiftMethod
from meanseg.errors import InputError
from meanseg.image import ArrayImage
from meanseg.kernels.spatial import joint as kernels
from meanseg.options import COUNT, Auto, Interval, option
from meanseg.parallel import Executor
from meanseg.spatial.base import Partition, SpatialMethod
from meanseg.spatial.runs import Pieces

Levels = NDArray[np.signedinteger[Any]]

_SLACK = 2.0**-20
"""Added before rounding, so that a colour halfway between levels goes up in any units."""
_SAMPLES_PER_CHUNK = 2**17
_SAMPLES_PER_JOB = 2**24
"""The size of a job's first windows together: a few hundredths of a second of climbing."""


@dataclass(frozen=True, kw_only=True)
class JointMeanShift(MeanShiftMethod, SpatialMethod):
    """The window is a disc of radius `spatial` in the image, and a ball in colour."""

    name = "joint"
    widening = 1.3

    spatial: float = option(10.0, Interval(1, 1000))
    min_size: int | Auto | None = option("auto", COUNT._replace(auto=True))

    def with_bandwidth(self, bandwidth: float, pixels: int, *, whole: bool = True) -> Self:
        method = super().with_bandwidth(bandwidth, pixels, whole=whole)
        if self.min_size != "auto":
            return method
        return replace(method, min_size=max(1, min(100, pixels // 500)))

    def partition(self, image: ArrayImage, executor: Executor) -> Partition:
        """The connected regions of pixels that climb to like colours."""
        valid = np.ones(image.shape, bool) if image.valid is None else image.valid
        modes, steps = _find_modes(image, valid, self, executor)
        walls = kernels.walls(modes)
        del modes
        executor.progress(1)
        regions = _number_outwards(Pieces.of(valid.view(np.uint8), walls), executor)
        return Partition(regions, min(steps, self.max_iter), steps <= self.max_iter)


def _number_outwards(pieces: Pieces, executor: Executor) -> NDArray[np.int32]:
    """Renumber from the picture's centre. Numbers settle the last ties when small regions are
    absorbed, and in scan order they would let a flip change the result."""
    runs, count = pieces.runs, len(pieces.labels) - 1
    (y, x), lengths = np.divmod(runs.starts[:-1], runs.shape[1]), np.diff(runs.starts)
    sums = lengths, lengths * (2 * x + lengths - 1) // 2, lengths * y
    moments = np.column_stack([np.bincount(runs.values, each)[1:] for each in sums])
    sizes, corner = moments[:, :1], np.array(runs.shape[::-1]) - 1
    offsets = (2 * moments[:, 1:] - sizes * corner) / sizes
    numbers = np.zeros(count + 1, np.int32)
    numbers[1 + np.argsort((offsets**2).sum(axis=1))] = np.arange(1, count + 1)
    return runs.paint(numbers, executor)


def _find_modes(
    image: ArrayImage, valid: NDArray[np.bool_], method: JointMeanShift, executor: Executor
) -> tuple[Levels, int]:
    """The H x W x bands levels of the modes, and the kernel's count of the most steps taken."""
    disc = _disc(method.spatial, image.shape)
    planes, within = _planes(image, valid, disc, method, executor)
    modes = np.zeros((*image.shape, planes.shape[1]), planes.dtype)
    share = max(1, _SAMPLES_PER_JOB // (max(len(disc), 100) * max(planes.shape[1], 3)))
    own = threading.local()

    def climb(first: int) -> int:
        if not hasattr(own, "climber"):
            own.climber = kernels.Climber(planes, disc)
        span = first, min(first + share, valid.size)
        return kernels.climb(
            own.climber, within, valid.view(np.uint8), modes, *span, method.max_iter
        )

    jobs, longest = range(0, valid.size, share), 0
    for done, steps in enumerate(executor.map(climb, jobs), 1):
        longest = max(longest, steps)
        executor.progress(done / len(jobs))
    return modes, longest


def _disc(radius: float, shape: tuple[int, int]) -> NDArray[np.int64]:
    """The (down, across) offsets within `radius`, in scan order, that the picture has room for."""
    reach = [min(int(radius), side - 1) for side in shape]
    down, across = np.ogrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1]
    return np.argwhere(down**2 + across**2 <= radius**2) - np.array(reach, np.int64)


def _planes(
    image: ArrayImage,
    valid: NDArray[np.bool_],
    disc: NDArray[np.int64],
    method: JointMeanShift,
    executor: Executor,
) -> tuple[Levels, Levels]:
    """Rows x bands x columns of levels with margins for `disc`, and the part that is the image.

    Margins and masked pixels lie far below every level. The type is the smallest in which any two
    of the values can be subtracted.
    """
    (height, width), (top, left) = image.shape, disc.max(axis=0)
    # Counting from any one pixel's level keeps the numbers small, and changes no difference.
    stand_in = image.pixels.reshape(-1, image.channels)[[valid.argmax()]]
    zero = _levels(stand_in, image, method)
    shape = height + 2 * top, zero.size, width + 2 * left + kernels.RUN
    step = max(1, _SAMPLES_PER_CHUNK // (width * image.channels))
    for dtype in (np.int16, np.int32):
        absent = np.iinfo(dtype).min // 2
        planes = np.full(shape, absent, dtype)
        within = planes[top : top + height, :, left : left + width]
        for rows in (slice(y, y + step) for y in range(0, height, step)):
            executor.progress(0)
            samples, taking_part = image.pixels[rows], valid[rows, None]
            if image.valid is not None:
                samples = np.where(valid[rows, :, None], samples, stand_in)
            levels = _levels(samples, image, method, zero)
            if not max(-levels.min(), levels.max()) < -absent - 2 * kernels.LEVELS:
                break
            np.copyto(within[rows], levels, "unsafe", where=taking_part)
        else:
            return planes, within
    raise InputError(
        f"a bandwidth of {method.bandwidth:g} is too small for values that lie this far apart: "
        "give a larger `bandwidth`, or mask the outliers"
    )


def _levels(
    samples: NDArray[Any], image: ArrayImage, method: JointMeanShift, zero: NDArray[Any] | int = 0
) -> NDArray[np.float64]:
    """Rows x columns x channels of samples as rows x bands x columns of levels above `zero`."""
    colours = spaces.convert(samples.reshape(-1, image.channels), method.space, image.range)
    levels = colours.reshape(len(samples), -1, colours.shape[1]).transpose(0, 2, 1).copy()
    with np.errstate(over="ignore", invalid="ignore"):  # The caller refuses what is not finite.
        levels *= kernels.LEVELS / float(method.bandwidth)
        levels += _SLACK
        np.rint(levels, out=levels)
        levels -= zero
    return levels
