# cython: infer_types=True
# meanseg: wide vectors
"""Passes over n x d points in floating point."""

import math

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, sqrt
from cython.cimports.libc.stdint import int32_t, int64_t
from cython.cimports.libc.string import memcpy

FARTHEST_CELL = 2.0**50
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


def span(
    points: cython.const[cython.double][:, ::1], fence: cython.const[cython.double][:, ::1]
) -> np.ndarray:
    """The least and the greatest value on each axis, 2 x d, of those within a `fence` alike."""
    limits = np.empty((2, points.shape[1]))
    limit: cython.double[:, ::1] = limits
    low: cython.double
    high: cython.double
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for k in range(points.shape[1]):
            low, high = INFINITY, -INFINITY
            least, most = fence[0, k], fence[1, k]
            for i in range(points.shape[0]):
                if low > points[i, k] >= least:
                    low = points[i, k]
                if high < points[i, k] <= most:
                    high = points[i, k]
            limit[0, k], limit[1, k] = low, high
    return limits


def histogram(
    points: cython.const[cython.double][:, ::1],
    weights: cython.const[int64_t][::1] | None,
    span: cython.const[cython.double][:, ::1],
    width: cython.const[cython.double][::1],
) -> np.ndarray:
    """Each axis in 256 bins of `width`, within its `span`. Without weights each point counts 1."""
    counts = np.zeros((points.shape[1], 256), np.int64)
    count: int64_t[:, ::1] = counts
    weighted: cython.bint = weights is not None
    per_unit: cython.double
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for k in range(points.shape[1]):
            low, high, per_unit = span[0, k], span[1, k], 1 / width[k] if width[k] else 0
            for i in range(points.shape[0]):
                if low <= points[i, k] <= high:
                    # The slack keeps a value on a border in the same bin when all are scaled.
                    at = cython.cast(int64_t, (points[i, k] - low) * per_unit + 1e-9)
                    count[k, min(max(at, 0), 255)] += weights[i] if weighted else 1
    return counts


def trim(
    counts: np.ndarray,
    low: cython.const[cython.double][::1],
    width: cython.const[cython.double][::1],
    bulk: int64_t,
) -> tuple:
    """Clear the bins of d x 256 `counts` that lie far from the shortest run holding `bulk`.

    Far is half the widest such run of any axis, or up to three halves along an unbroken tail.
    Gives the counts, the 2 x d limits of the bins left, and the width of that run.
    """
    inliers, fences = counts.copy(), np.empty((2, len(counts)))
    count: int64_t[:, ::1] = inliers
    fence: cython.double[:, ::1] = fences
    margin: cython.double = 0
    held: int64_t
    bins: cython.Py_ssize_t
    start: cython.Py_ssize_t
    end: cython.Py_ssize_t
    last: cython.Py_ssize_t
    first: cython.Py_ssize_t
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    for k in range(count.shape[0]):
        fence[0, k], fence[1, k], first, held = 0, 256, 0, 0
        for i in range(256):
            held += count[k, i]
            while held - count[k, first] >= bulk:
                held, first = held - count[k, first], first + 1
            if held >= bulk and i + 1 - first < fence[1, k] - fence[0, k]:
                fence[0, k], fence[1, k] = first, i + 1
        margin = max(margin, (fence[1, k] - fence[0, k]) * width[k] / 2)
    for k in range(count.shape[0]):
        bins = int(min(margin / width[k] + 0.75, 256)) if width[k] else 256
        first, last = int(fence[0, k]), int(fence[1, k])
        start, end = max(first - bins, 0), min(last + bins, 256)
        while start > max(first - 3 * bins, 0) and count[k, start - 1]:
            start -= 1
        while end < min(last + 3 * bins, 256) and count[k, end]:
            end += 1
        for i in range(256):
            count[k, i] *= start <= i < end
        # The last bin holds its upper border too, wherever rounding has put that.
        fence[0, k], fence[1, k] = low[k] + start * width[k], low[k] + (end + 1e-6) * width[k]
    return inliers, fences, 2 * margin


def sigma(counts: cython.const[int64_t][:, ::1], width: cython.const[cython.double][::1]) -> float:
    """The root of the mean variance of d x 256 histograms.

    Counts are replaced by their roots, so that a plain backdrop does not decide it.
    """
    spreads = []
    total: cython.double
    first: cython.double
    second: cython.double
    origin: cython.Py_ssize_t
    i: cython.Py_ssize_t
    for k in range(counts.shape[0]):
        total, first, second, origin = 0, 0, 0, 0
        for i in range(256):
            root = sqrt(counts[k, i])
            origin = origin if total else i
            total, first = total + root, first + root * (i - origin)
            second += root * (i - origin) * (i - origin)
        spreads.append(sqrt((second - first * first / total) / total / counts.shape[0]) * width[k])
    return math.hypot(*spreads)


def outside(
    points: cython.const[cython.double][:, ::1],
    low: cython.const[cython.double][::1],
    high: cython.const[cython.double][::1],
) -> np.ndarray:
    """Which points lie outside a box."""
    result = np.zeros(points.shape[0], np.int8)
    beyond: cython.char[::1] = result
    with cython.nogil:
        for i in range(points.shape[0]):
            for k in range(points.shape[1]):
                if points[i, k] < low[k] or points[i, k] > high[k]:
                    beyond[i] = 1
    return result.view(bool)


def steps(
    points: cython.const[cython.double][:, ::1],
    low: cython.const[cython.double][::1],
    step: cython.double,
) -> np.ndarray:
    """For each point, a 1 and then the whole number of steps from `low` on each axis."""
    result = np.empty((points.shape[0], 1 + points.shape[1]))
    row: cython.double[:, ::1] = result
    per_step: cython.double = 1 / step
    with cython.nogil:
        for i in range(points.shape[0]):
            row[i, 0] = 1
            for k in range(points.shape[1]):
                row[i, 1 + k] = (points[i, k] - low[k]) * per_step + ROUNDER - ROUNDER
    return result


def project(
    points: cython.const[cython.double][:, ::1], axes: cython.const[cython.double][:, ::1]
) -> np.ndarray:
    """`points @ axes.T`. Unlike BLAS, it rounds a point alike wherever in the array it is."""
    result = np.empty((points.shape[0], axes.shape[0]))
    row: cython.double[:, ::1] = result
    total: cython.double
    with cython.nogil:
        for i in range(points.shape[0]):
            for j in range(axes.shape[0]):
                total = 0
                for k in range(points.shape[1]):
                    total += points[i, k] * axes[j, k]
                row[i, j] = total
    return result


def locate(
    points: cython.const[cython.double][:, ::1],
    side: cython.double,
    slack: cython.double,
    bits: cython.int,
) -> tuple:
    """The cell of each point, floor(y / side + slack), and its offset there in 2**-bits sides.

    The farthest cell takes all points beyond it.
    """
    cells = np.empty((points.shape[0], points.shape[1]), np.int64)
    offsets = np.empty_like(cells)
    cell: int64_t[:, ::1] = cells
    offset: int64_t[:, ::1] = offsets
    source: cython.pointer[cython.const[cython.double]] = cython.address(points[0, 0])
    to_cell: cython.pointer[int64_t] = cython.address(cell[0, 0])
    to_offset: cython.pointer[int64_t] = cython.address(offset[0, 0])
    one: cython.double = cython.cast(int64_t, 1) << bits
    per_side: cython.double = 1 / side
    last: cython.double = FARTHEST_CELL
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(points.shape[0] * points.shape[1]):
            place = min(max(source[i] * per_side + slack, -last), last)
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


def class_means(
    points: cython.const[cython.double][:, ::1],
    weights: cython.const[cython.double][::1],
    classes: cython.const[int32_t][::1],
    count: cython.Py_ssize_t,
) -> tuple:
    """The weighted mean of each of `count` classes, none of them empty, and its weight."""
    sums, totals = np.zeros((count, points.shape[1])), np.zeros(count)
    sum_: cython.double[:, ::1] = sums
    total: cython.double[::1] = totals
    with cython.nogil:
        for i in range(points.shape[0]):
            total[classes[i]] += weights[i]
            for k in range(points.shape[1]):
                sum_[classes[i], k] += weights[i] * points[i, k]
    return sums / totals[:, None], totals
