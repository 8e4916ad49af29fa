# cython: infer_types=True
"""A watershed on the cracks between pixels, with no basin under a given size."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int32_t, uint8_t

FLAT = cython.declare(cython.int, 0)
"""The level of a crack between equal pixels, which always gives way."""
WALL = cython.declare(cython.int, 255)
"""The level of a crack at the picture's edge or the mask's, which never does."""


def crack_levels(
    lab: cython.const[cython.float][:, :, ::1],
    smooth: cython.const[cython.float][:, :, ::1],
    slope: cython.const[cython.float][:, ::1],
    valid: cython.const[uint8_t][:, ::1],
) -> np.ndarray:
    """2 x H x W: how high the crack to the right of each pixel is, and the one below it.

    The height blends the `slope` on both sides with the step in `smooth` across the crack.
    """
    height, width = slope.shape[0], slope.shape[1]
    size = height * width
    result = np.full((2, height, width), WALL, np.uint8)
    levels: uint8_t[:, :, ::1] = result
    raw, soft = cython.address(lab[0, 0, 0]), cython.address(smooth[0, 0, 0])
    steep, inside = cython.address(slope[0, 0]), cython.address(valid[0, 0])
    step: cython.float
    level: cython.int
    differs: cython.int
    down: cython.Py_ssize_t
    p: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for down in range(2):
            out, reach = cython.address(levels[down, 0, 0]), width if down else 1
            for p in range(size - reach):
                q, step, differs = p + reach, 0, 0
                for c in range(3):
                    gap = soft[c * size + p] - soft[c * size + q]
                    step += gap * gap
                    differs |= raw[c * size + p] != raw[c * size + q]
                level = cython.cast(cython.int, 24 * sqrtf(steep[p] + steep[q] + sqrtf(step)))
                level = min(level + 1, 254) if differs else 0
                out[p] = level if inside[p] & inside[q] else 255
        levels[0, :, width - 1] = WALL
    return result


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _basin(links: cython.pointer[int32_t], pixel: int32_t) -> int32_t:
    """The root of `pixel`. A root's link is minus the size of its basin."""
    root = pixel
    while links[root] >= 0:
        root = links[root]
    if root != pixel:
        links[pixel] = root
    return root


def flood(
    levels: cython.const[uint8_t][:, :, ::1], valid: cython.const[uint8_t][:, ::1], least: int32_t
) -> tuple:
    """Open the cracks from the lowest up, except between two basins of `least` pixels or more.

    Returns the H x W basins, from 1 and with 0 where masked, and their number.
    """
    width: int32_t = levels.shape[2]
    size: int32_t = levels.shape[1] * width
    result = np.zeros((levels.shape[1], width), np.int32)
    basins: int32_t[::1] = result.reshape(-1)
    forest: int32_t[::1] = np.full(size, -1, np.int32)
    order: int32_t[::1] = np.empty(2 * size, np.int32)
    ends: int32_t[::1] = np.zeros(WALL + 2, np.int32)
    links, level = cython.address(forest[0]), cython.address(levels[0, 0, 0])
    inside = cython.address(valid[0, 0])
    count: int32_t = 0
    i: int32_t
    down: int32_t
    with cython.nogil:
        for i in range(2 * size):
            ends[level[i] + 1] += 1
        for i in range(WALL):
            ends[i + 1] += ends[i]
        for i in range(size):
            for down in range(2):
                order[ends[level[down * size + i]]] = 2 * i + down
                ends[level[down * size + i]] += 1
        for i in range(ends[WALL - 1]):
            pixel = order[i] >> 1
            one, other = _basin(links, pixel), _basin(links, pixel + (width if order[i] & 1 else 1))
            if one != other and (max(links[one], links[other]) > -least or i < ends[FLAT]):
                if links[one] > links[other]:
                    one, other = other, one
                links[one] += links[other]
                links[other] = one
        for i in range(size):
            if inside[i]:
                root = _basin(links, i)
                if not basins[root]:
                    count += 1
                    basins[root] = count
                basins[i] = basins[root]
    return result, count
