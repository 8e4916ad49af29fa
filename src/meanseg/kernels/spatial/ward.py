# cython: infer_types=True
"""Superpixels by Ward's criterion: the merge that adds least to the squared error goes first."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import int16_t, int32_t, int64_t, uint8_t
from cython.cimports.libc.string import memchr, memcpy
from cython.cimports.meanseg.kernels.spatial.forest import root_of

colour_t = cython.fused_type(int16_t, int32_t, cython.double)
Row = cython.typedef(cython.pointer[cython.double])

_LAST_ROUND = cython.declare(cython.const[cython.int], 127)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _squared_gap(
    one: cython.pointer[colour_t], other: cython.pointer[colour_t], bands: cython.Py_ssize_t
) -> cython.double:
    square: cython.double = 0
    band: cython.Py_ssize_t
    for band in range(bands):
        gap: cython.double = one[band] - other[band]
        square += gap * gap
    return square


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _ward(one: Row, other: Row, columns: cython.Py_ssize_t) -> cython.double:
    """What merging adds to the squared error, for rows of a size and sums."""
    square: cython.double = 0
    column: cython.Py_ssize_t
    for column in range(1, columns):
        gap = one[column] * other[0] - other[column] * one[0]
        square += gap * gap
    return square / (one[0] * other[0] * (one[0] + other[0]))


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _round_of(cost: cython.double) -> cython.int:
    """The first round whose limit, 2 to its number, is above the cost."""
    bits: int64_t = 0
    memcpy(cython.address(bits), cython.address(cost), 8)
    return min(max((bits >> 52) - 1022, 0), _LAST_ROUND)


def plateaus(
    modes: colour_t[:, :, :], colours: colour_t[:, :, :], valid: cython.const[uint8_t][:, :]
) -> tuple:
    """The connected sets of pixels with equal modes.

    Returns their H x W numbers, of which some are unused, and -1 where a pixel takes no part; and
    for each number, a row of the size and the sums of `modes` plus `colours`.
    """
    height, width, bands = modes.shape[0], modes.shape[1], modes.shape[2]
    numbers, table = np.empty((height, width), np.int32), np.empty((height * width, 1 + bands))
    number: int32_t[:, ::1] = numbers
    sums: cython.double[:, ::1] = table
    forest: int32_t[::1] = np.empty(height * width, np.int32)
    parents = cython.address(forest[0])
    count: int32_t = 0
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    band: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            for x in range(width):
                mode = cython.address(modes[y, x, 0])
                own: int32_t = -1
                if valid[y, x]:
                    if x and valid[y, x - 1] and not _squared_gap(mode, mode - bands, bands):
                        own = number[y, x - 1]
                    above: int32_t = number[y - 1, x] if y else -1
                    is_open: cython.bint = above not in (own, -1)
                    if is_open and not _squared_gap(
                        mode, cython.address(modes[y - 1, x, 0]), bands
                    ):
                        one, other = (
                            root_of(parents, above),
                            root_of(parents, above if own < 0 else own),
                        )
                        parents[max(one, other)], own = min(one, other), above
                    if own < 0:
                        own = parents[count] = count
                        count += 1
                number[y, x] = own
        for own in range(count):  # A parent precedes its children.
            parents[own] = parents[parents[own]]
            for band in range(1 + bands):
                sums[own, band] = 0
        for y in range(height):
            for x in range(width):
                if valid[y, x]:
                    number[y, x] = own = parents[number[y, x]]
                    sums[own, 0] += 1
                    for band in range(bands):
                        sums[own, 1 + band] += modes[y, x, band] + colours[y, x, band]
    return numbers, table[:count]


def contacts(numbers: cython.const[int32_t][:, ::1]) -> np.ndarray:
    """The unlike numbers on the two sides of each straight stretch of border, in scan order."""
    pairs = np.empty((2 * numbers.shape[0] * numbers.shape[1], 2), np.int32)
    pair: int32_t[:, ::1] = pairs
    count: cython.Py_ssize_t = 0
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(numbers.shape[0]):
            row, before = cython.address(numbers[y, 0]), cython.address(numbers[max(y - 1, 0), 0])
            for x in range(numbers.shape[1]):
                back = max(x - 1, 0)
                here, left, above, corner = row[x], row[back], before[x], before[back]
                goes_on: cython.bint = (y > 0) & (above == here) & (corner == left)
                pair[count, 0], pair[count, 1] = left, here
                count += (left != here) & ((left | here) >= 0) & (not goes_on)
                goes_on = (x > 0) & (left == here) & (corner == above)
                pair[count, 0], pair[count, 1] = above, here
                count += (above != here) & ((above | here) >= 0) & (not goes_on)
    return pairs[:count]


def merge(
    pairs: cython.const[int32_t][:, ::1],
    sums: cython.double[:, ::1],
    max_cost: cython.double,
    min_size: cython.double,
    outlier_cost: cython.double,
) -> np.ndarray:
    """Merge pairs that cost under `max_cost`; or, under `min_size`, `outlier_cost` a pixel.

    A pair waits for the round that its cost had when it was last looked at, and within a round
    pairs keep their order. `sums` are used up. Returns the row that each row has ended in.
    """
    count, columns = pairs.shape[0], sums.shape[1]
    hosts = np.arange(sums.shape[0], dtype=np.int32)
    host: int32_t[::1] = hosts
    rounds: uint8_t[::1] = np.zeros(count + 1, np.uint8)
    parents, due = cython.address(host[0]), cython.address(rounds[0])
    now: cython.int
    i: cython.Py_ssize_t
    column: cython.Py_ssize_t
    with cython.nogil:
        for now in range(_LAST_ROUND + 1):
            i, due[count] = -1, now  # So that a search ends after the last pair.
            while True:
                i += 1
                if due[i] != now:
                    i = (
                        cython.cast(cython.pointer[uint8_t], memchr(due + i, now, count + 1 - i))
                        - due
                    )
                if i == count:
                    break
                one, other = root_of(parents, pairs[i, 0]), root_of(parents, pairs[i, 1])
                if one == other:
                    continue
                one, other = min(one, other), max(one, other)
                kept, gone = cython.address(sums[one, 0]), cython.address(sums[other, 0])
                cost = _ward(kept, gone, columns)
                due[i], size = _round_of(cost), min(kept[0], gone[0])
                limit = outlier_cost * size if size < min_size else max_cost
                if due[i] <= now and cost < limit:
                    parents[other] = one
                    for column in range(columns):
                        kept[column] += gone[column]
        for i in range(sums.shape[0]):
            parents[i] = parents[parents[i]]
    return hosts


def contrasts(
    modes: colour_t[:, :, :],
    numbers: cython.const[int32_t][:, ::1],
    hosts: cython.const[int32_t][::1],
    cap: cython.double,
) -> np.ndarray:
    """H x W x 2, towards the left and upwards: 0 within a superpixel or beside a pixel that takes
    no part, else 1 more than the distance between the two modes, rounded down and capped."""
    result = np.zeros((modes.shape[0], modes.shape[1], 2), np.uint8)
    contrast: uint8_t[:, :, ::1] = result
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    up: cython.int
    with cython.nogil:
        for y in range(modes.shape[0]):
            for x in range(modes.shape[1]):
                for up in range(2):
                    row, column = max(y - up, 0), max(x - 1 + up, 0)
                    one, other = numbers[y, x], numbers[row, column]
                    if one != other and (one | other) >= 0 and hosts[one] != hosts[other]:
                        here, there = (
                            cython.address(modes[y, x, 0]),
                            cython.address(modes[row, column, 0]),
                        )
                        gap = sqrt(_squared_gap(here, there, modes.shape[2]))
                        contrast[y, x, up] = 1 + cython.cast(uint8_t, min(gap, cap))
    return result
