# cython: infer_types=True
"""Passes over n x d points in floating point."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memcpy

ROUNDER = cython.declare(cython.const[cython.double], 6755399441055744.0)
"""Adding 1.5 * 2**52 drops any fraction, and leaves the whole number in the low bits."""


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _nearest_integer(value: cython.double) -> int64_t:
    """For values within 2**51. Unlike a cast, it vectorises on any processor."""
    bits: int64_t = 0
    value += ROUNDER
    memcpy(cython.address(bits), cython.address(value), 8)
    return bits - (cython.cast(int64_t, 0x4338) << 48)


def span(points: cython.const[cython.double][:, ::1]) -> np.ndarray:
    """The least and the greatest value on each axis: 2 x d."""
    limits = np.empty((2, points.shape[1]))
    limit: cython.double[:, ::1] = limits
    low: cython.double
    high: cython.double
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for k in range(points.shape[1]):
            low, high = INFINITY, -INFINITY
            for i in range(points.shape[0]):
                low, high = min(low, points[i, k]), max(high, points[i, k])
            limit[0, k], limit[1, k] = low, high
    return limits


def histogram(
    points: cython.const[cython.double][:, ::1],
    weights: cython.const[int64_t][::1] | None,
    low: cython.const[cython.double][::1],
    width: cython.const[cython.double][::1],
) -> np.ndarray:
    """Each axis in 256 bins of `width` from `low`. Without weights each point counts 1."""
    counts = np.zeros((points.shape[1], 256), np.int64)
    count: int64_t[:, ::1] = counts
    weighted: cython.bint = weights is not None
    per_unit: cython.double
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for k in range(points.shape[1]):
            per_unit = 1 / width[k] if width[k] else 0
            for i in range(points.shape[0]):
                # The slack keeps a value on a border in the same bin when all are scaled.
                at = cython.cast(int64_t, (points[i, k] - low[k]) * per_unit + 1e-9)
                count[k, min(max(at, 0), 255)] += weights[i] if weighted else 1
    return counts


def locate(
    points: cython.const[cython.double][:, ::1],
    side: cython.double,
    slack: cython.double,
    bits: cython.int,
) -> tuple:
    """The cell of each point, floor(y / side + slack), and its offset there in 2**-bits sides."""
    cells = np.empty((points.shape[0], points.shape[1]), np.int64)
    offsets = np.empty_like(cells)
    cell: int64_t[:, ::1] = cells
    offset: int64_t[:, ::1] = offsets
    source: cython.pointer[cython.const[cython.double]] = cython.address(points[0, 0])
    to_cell: cython.pointer[int64_t] = cython.address(cell[0, 0])
    to_offset: cython.pointer[int64_t] = cython.address(offset[0, 0])
    one: cython.double = cython.cast(int64_t, 1) << bits
    per_side: cython.double = 1 / side
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(points.shape[0] * points.shape[1]):
            place = source[i] * per_side + slack
            whole = place + ROUNDER - ROUNDER
            whole -= 1.0 if whole > place else 0.0
            to_cell[i] = _nearest_integer(whole)
            to_offset[i] = _nearest_integer((place - whole) * one - 0.5)
    return cells, offsets


def nearest(
    points: cython.const[cython.double][:, ::1], centres: cython.const[cython.double][:, ::1]
) -> np.ndarray:
    """The index of each point's nearest centre; ties go to the first."""
    indices = np.zeros(points.shape[0], np.int32)
    index: int32_t[::1] = indices
    best: cython.double
    distance: cython.double
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for i in range(points.shape[0]):
            best = INFINITY
            for j in range(centres.shape[0]):
                distance = 0
                for k in range(points.shape[1]):
                    gap = points[i, k] - centres[j, k]
                    distance += gap * gap
                if distance < best:
                    best, index[i] = distance, j
    return indices
