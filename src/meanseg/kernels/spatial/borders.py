# cython: infer_types=True
"""Borders between regions, as rows of two regions, a length, and the contrast summed along it."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint32_t, uint64_t

_GOLDEN = cython.declare(cython.const[uint64_t], 0x4F1BBCDCBFA53E0B)


def trace(
    regions: cython.const[uint32_t][:, :], contrasts: cython.const[uint8_t][:, :, :]
) -> np.ndarray:
    """A row for each side of a pixel that has a contrast, as `ward.contrasts` gives them.

    `regions` also hold the row above and the column to the left, where there are any.
    """
    height, width = contrasts.shape[0], contrasts.shape[1]
    top, left = regions.shape[0] - height, regions.shape[1] - width
    borders = np.empty((2 * height * width, 4), np.uint32)  # Unused pages cost no memory.
    border: uint32_t[:, ::1] = borders
    count: cython.Py_ssize_t = 0
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    up: cython.int
    with cython.nogil:
        for y in range(height):
            for x in range(width):
                for up in range(2):
                    if contrasts[y, x, up]:
                        border[count, 0] = regions[top + y, left + x]
                        border[count, 1] = regions[top + y - up, left + x - 1 + up]
                        border[count, 2], border[count, 3] = 1, contrasts[y, x, up] - 1
                        count += 1
    return borders[:count]


def combine(borders: uint32_t[:, ::1], hosts: cython.const[int32_t][::1]) -> np.ndarray:
    """One row for each two `hosts` that touch. It is the start of `borders`, which is used up."""
    bits: cython.int = (2 * len(borders) + 1).bit_length()
    rows: uint32_t[::1] = np.zeros(2 ** int(bits), np.uint32)  # A hash table of rows, from 1.
    count: cython.Py_ssize_t = 0
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(borders.shape[0]):
            one, other = hosts[borders[i, 0]], hosts[borders[i, 1]]
            if one == other:
                continue
            low: uint32_t = min(one, other)
            high: uint32_t = max(one, other)
            slot: uint64_t = (cython.cast(uint64_t, low) << 32 | high) * _GOLDEN >> (64 - bits)
            while rows[slot] and (
                borders[rows[slot] - 1, 0] != low or borders[rows[slot] - 1, 1] != high
            ):
                slot = (slot + 1) & (rows.shape[0] - 1)
            if rows[slot]:
                borders[rows[slot] - 1, 2] += borders[i, 2]
                borders[rows[slot] - 1, 3] += borders[i, 3]
            else:
                borders[count, 0], borders[count, 1] = low, high
                borders[count, 2], borders[count, 3] = borders[i, 2], borders[i, 3]
                rows[slot] = count = count + 1
    return np.asarray(borders)[:count]


def choose(
    borders: cython.const[uint32_t][:, ::1],
    sizes: cython.const[cython.double][::1],
    means: cython.const[cython.double][:, ::1],
    floor: cython.double,
    unit: cython.double,
    limit: cython.double,
) -> np.ndarray:
    """For each region, the larger neighbour that it costs least to join, if under `limit`; else 0.

    The cost is Ward's for each unit of the border, times the fourth power of its mean contrast
    over `unit`, plus `floor`. In a tie of size or cost, the lower number is joined.
    """
    choices = np.zeros(sizes.shape[0], np.uint32)
    choice: uint32_t[::1] = choices
    best: cython.double[::1] = np.full(sizes.shape[0], limit)
    i: cython.Py_ssize_t
    band: cython.Py_ssize_t
    with cython.nogil:
        for i in range(borders.shape[0]):
            large, small = borders[i, 0], borders[i, 1]
            if sizes[large] < sizes[small]:
                large, small = small, large
            square: cython.double = 0
            for band in range(means.shape[1]):
                gap = means[large, band] - means[small, band]
                square += gap * gap
            length: cython.double = borders[i, 2]
            contrast = floor + borders[i, 3] / (length * unit)
            ward = square * sizes[large] * sizes[small] / (sizes[large] + sizes[small])
            cost = ward / length * (contrast * contrast) * (contrast * contrast)
            if cost < best[small] or (cost == best[small] and large < choice[small]):
                best[small], choice[small] = cost, large
    return choices


def join(
    choices: uint32_t[::1],
    sizes: cython.double[::1],
    means: cython.double[:, ::1],
    hosts: int32_t[::1],
) -> int:
    """Let each region in turn join its choice, unless it has grown or that one has gone.

    All four arrays are changed. Returns the number of merges.
    """
    merges: cython.Py_ssize_t = 0
    small: int32_t
    band: cython.Py_ssize_t
    with cython.nogil:
        for small in range(choices.shape[0]):
            large: int32_t = choices[small]
            if large and hosts[large] == large:
                hosts[small], choices[large] = large, 0
                sizes[large] += sizes[small]
                share = sizes[small] / sizes[large]
                for band in range(means.shape[1]):
                    means[large, band] += (means[small, band] - means[large, band]) * share
                merges += 1
        for small in range(hosts.shape[0]):
            hosts[small] = hosts[hosts[small]]
    return merges
