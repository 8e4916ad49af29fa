"""A large picture is analysed small; the borders found there are then placed at full size."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from meanseg.kernels.spatial import components as component_kernels
from meanseg.kernels.spatial import region_resize
from meanseg.parallel import Executor
from meanseg.spatial.regions.graph import MAX_SUPERPIXELS, Ends, Superpixels
from meanseg.spatial.regions.view import Mask, Rgb

ANALYSED = 481 * 321
"""The pixels that a picture of over `LARGE` shrinks to: the size that the costs were fitted at."""
LARGE = 200_000
_BAND = 1 << 19
"""The pixels placed at a time, between reports of progress."""
_NOISE = 200.0
"""A squared distance in RGB well under which a border follows the superpixels alone."""


class Placed(NamedTuple):
    """Connected superpixels at full size. Most small ones give one; some none, or several."""

    superpixels: Superpixels
    sources: NDArray[np.int32]
    """The small superpixel, from 0, that superpixels 1, 2, ... came from."""
    areas: NDArray[np.int64]
    ends: Ends


def shrink(rgb: Rgb, valid: Mask | None, executor: Executor) -> tuple[Rgb, Mask]:
    """The picture and its mask at the size for analysis. Masked pixels get a nearby colour."""
    shape = _small_shape(*rgb.shape[:2])
    if shape != rgb.shape[:2]:
        means = _means(rgb, shape, executor)
        if valid is not None:
            cover = _means(valid.view(np.uint8)[..., None], shape, executor)
            valid = cover[..., 0] > 0
            np.divide(means, cover, out=means, where=cover > 0)
        rgb = (means + 0.5).astype(np.uint8)
    if valid is None:
        return rgb, np.ones(shape, bool)
    rgb = rgb.copy()
    region_resize.fill_masked(rgb, valid.view(np.uint8))
    return rgb, valid


def _small_shape(height: int, width: int) -> tuple[int, int]:
    if height * width <= LARGE:
        return height, width
    scale = math.sqrt(ANALYSED / (height * width))
    rows, columns = (min(max(round(side * scale), 1), ANALYSED) for side in (height, width))
    return rows, columns


def _means(
    pixels: NDArray[np.uint8], shape: tuple[int, int], executor: Executor
) -> NDArray[np.float32]:
    small = np.empty((*shape, pixels.shape[2]), np.float32)
    executor.split(
        lambda rows: region_resize.shrink(pixels, rows.start, small[rows], len(small)),
        len(small),
        64,
    )
    return small


def place(
    superpixels: Superpixels, small: Rgb, rgb: Rgb, valid: Mask | None, executor: Executor
) -> Placed:
    """Let each pixel of `rgb` choose among the `superpixels` of `small` near it, and tidy up."""
    colours = _colours(superpixels, small)
    chosen = _enlarge(superpixels, colours.astype(np.float32), rgb, executor)
    if valid is not None:
        chosen *= valid
    parts, sources = component_kernels.connect(chosen)
    del chosen
    areas = component_kernels.outline(parts, len(sources) - 1)[0][:, 0]
    pairs = component_kernels.borders(parts, np.ones(len(sources), np.uint8))
    hosts = _absorb_specks(pairs, areas, sources, colours)
    is_kept = hosts == np.arange(len(hosts))
    numbers = (is_kept.cumsum(dtype=np.int32) - 1)[hosts]
    executor.split(lambda rows: region_resize.renumber(parts[rows], numbers), len(parts), 64)
    totals = np.bincount(numbers, areas).astype(np.int64)
    return Placed(parts, sources[is_kept][1:] - 1, totals[1:], _distinct(numbers[pairs] - 1))


def _enlarge(
    superpixels: Superpixels, colours: NDArray[np.float32], rgb: Rgb, executor: Executor
) -> Superpixels:
    rows, downs = _cells(superpixels.shape[0], rgb.shape[0])
    columns, acrosses = _cells(superpixels.shape[1], rgb.shape[1])
    padded = np.pad(superpixels, 2, "edge")
    chosen = np.empty(rgb.shape[:2], np.int32)

    def fill(span: slice) -> None:
        top, starts = span.start, rows[span.start : span.stop + 1]
        region_resize.enlarge(
            padded[top:], colours, rgb, starts, columns, downs, acrosses, _NOISE, chosen
        )

    cells = len(rows) - 1
    step = max(1, cells * _BAND // chosen.size)
    bands = [slice(top, top + step) for top in range(0, cells, step)]
    for done, _ in enumerate(executor.map(fill, bands), 1):
        executor.progress(0.1 + 0.5 * done / len(bands))
    return chosen


def _cells(small: int, full: int) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Along one axis: where each cell between small pixels starts, and how far in each pixel is."""
    places = (np.arange(full) + 0.5) * (small / full) + 0.5
    return np.searchsorted(places, np.arange(small + 2)), (places % 1).astype(np.float32)


def _colours(superpixels: Superpixels, small: Rgb) -> NDArray[np.float64]:
    """The mean colour of each superpixel, with a row for superpixel 0."""
    numbers = superpixels.reshape(-1)
    sums = np.column_stack([np.bincount(numbers, band) for band in small.reshape(-1, 3).T])
    means: NDArray[np.float64] = sums / np.bincount(numbers).clip(1)[:, None]
    return means


def _absorb_specks(
    pairs: NDArray[np.int32],
    areas: NDArray[np.int64],
    sources: NDArray[np.int32],
    colours: NDArray[np.float64],
) -> NDArray[np.int32]:
    """The part that each ends in: those under half a superpixel join a like neighbour."""
    least = int(areas[1:].sum()) // (2 * MAX_SUPERPIXELS)
    hosts: NDArray[np.int32] = component_kernels.absorb(
        pairs, areas.copy(), colours[sources] * areas[:, None], least
    )
    return hosts


def _distinct(pairs: NDArray[np.int32]) -> NDArray[np.int32]:
    one, other = pairs.compress(pairs[:, 0] != pairs[:, 1], axis=0).T
    keys = np.unique(np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other))
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF]).astype(np.int32)
