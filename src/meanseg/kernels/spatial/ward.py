# cython: infer_types=True
"""Superpixels by Ward's criterion: the merge that adds least to the squared error goes first."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import int16_t, int32_t, int64_t, uint8_t
from cython.cimports.libc.string import memchr, memcpy
from cython.cimports.meanseg.kernels.spatial.forest import root_of

colour_t = cython.fused_type(int16_t, int32_t, cython.double)
Index = cython.typedef(cython.Py_ssize_t)
Row = cython.typedef(cython.pointer[cython.double])

_LAST_ROUND = cython.declare(cython.const[cython.int], 127)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _squared_gap(
    one: cython.pointer[colour_t], other: cython.pointer[colour_t], bands: Index
) -> cython.double:
    square: cython.double = 0
    band: Index
    for band in range(bands):
        gap: cython.double = one[band] - other[band]
        square += gap * gap
    return square


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _ward(one: Row, other: Row, columns: Index) -> cython.double:
    """What merging adds to the squared error, for rows of a size and sums."""
    square: cython.double = 0
    column: Index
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


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _differ(
    one: cython.pointer[colour_t], other: cython.pointer[colour_t], bands: Index
) -> cython.bint:
    band: Index = 0
    while band < bands and one[band] == other[band]:
        band += 1
    return band < bands


def plateaus(modes: colour_t[:, :, :], valid: cython.const[uint8_t][:, :]) -> tuple:
    """Number the connected sets of pixels with equal modes, in scan order and leaving some out.

    Returns H x W numbers, with -1 where a pixel takes no part, and one more than the greatest.
    """
    height, width, bands = modes.shape[0], modes.shape[1], modes.shape[2]
    numbers = np.empty((height, width), np.int32)
    number: int32_t[:, ::1] = numbers
    forest: int32_t[::1] = np.full(height * width + 1, -1, np.int32)
    parents = cython.address(forest[1])  # So that -1 leads to -1.
    count: int32_t = 0
    x: Index
    y: Index
    with cython.nogil:
        for y in range(height):
            own: int32_t = -1
            for x in range(width):
                mode = cython.address(modes[y, x, 0])
                above: int32_t = number[y - 1, x] if y else -1
                if not valid[y, x]:
                    own = number[y, x] = -1
                    continue
                if own >= 0 and _differ(mode, cython.address(modes[y, x - 1, 0]), bands):
                    own = -1
                is_other: cython.bint = above >= 0 and above != own
                if is_other and not _differ(mode, cython.address(modes[y - 1, x, 0]), bands):
                    if own >= 0:
                        one, other = root_of(parents, above), root_of(parents, own)
                        parents[max(one, other)] = min(one, other)
                    own = above
                elif own < 0:
                    own = parents[count] = count
                    count += 1
                number[y, x] = own
        for own in range(count):  # A parent precedes its children.
            parents[own] = parents[parents[own]]
        for y in range(height):
            for x in range(width):
                number[y, x] = parents[number[y, x]]
    return numbers, count


def add_up(
    numbers: cython.const[int32_t][:, ::1],
    count: Index,
    modes: colour_t[:, :, :],
    colours: colour_t[:, :, :],
) -> np.ndarray:
    """For each of `count` plateaus, a row of its size and the sums of `modes` plus `colours`."""
    table = np.zeros((count, 1 + modes.shape[2]))
    sums: cython.double[:, ::1] = table
    band: Index
    x: Index
    y: Index
    with cython.nogil:
        for y in range(numbers.shape[0]):
            end: Index = 0
            while end < numbers.shape[1]:
                start, own = end, numbers[y, end]
                while end < numbers.shape[1] and numbers[y, end] == own:
                    end += 1
                if own < 0:
                    continue
                sums[own, 0] += end - start
                for band in range(modes.shape[2]):
                    total: cython.double = modes[y, start, band] * (end - start)
                    for x in range(start, end):
                        total += colours[y, x, band]
                    sums[own, 1 + band] += total
    return table


def contacts(numbers: cython.const[int32_t][:, ::1]) -> np.ndarray:
    """The unlike numbers on the two sides of each straight stretch of border, in scan order."""
    pairs = np.empty((2 * numbers.shape[0] * numbers.shape[1], 2), np.int32)
    pair: int32_t[:, ::1] = pairs
    count: Index = 0
    x: Index
    y: Index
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
    pairs keep their order. `sums` are used up. Returns the row that each row has ended in, and
    then -1 for the pixels that take no part.
    """
    count, columns = pairs.shape[0], sums.shape[1]
    hosts = np.append(np.arange(sums.shape[0]), -1).astype(np.int32)
    host: int32_t[::1] = hosts
    rounds: uint8_t[::1] = np.zeros(count + 1, np.uint8)
    parents, due = cython.address(host[0]), cython.address(rounds[0])
    now: cython.int
    i: Index
    column: Index
    with cython.nogil:
        for now in range(_LAST_ROUND + 1):
            i, due[count] = -1, now  # So that a search ends after the last pair.
            while True:
                i += 1
                if due[i] != now:
                    found = memchr(due + i, now, count + 1 - i)
                    i = cython.cast(cython.pointer[uint8_t], found) - due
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
    modes: colour_t[:, :, :], superpixels: cython.const[int32_t][:, ::1], cap: cython.double
) -> np.ndarray:
    """H x W x 2, towards the left and upwards: 0 within a superpixel or beside the number -1, else
    1 more than the distance between the two modes, rounded down and capped."""
    result = np.zeros((modes.shape[0], modes.shape[1], 2), np.uint8)
    contrast: uint8_t[:, :, ::1] = result
    x: Index
    y: Index
    up: Index
    with cython.nogil:
        for y in range(modes.shape[0]):
            for up in range(2 if y else 1):
                left = 1 - up
                row, others = (
                    cython.address(superpixels[y, 0]),
                    cython.address(superpixels[y - up, 0]),
                )
                for x in range(left, modes.shape[1]):
                    if row[x] != others[x - left] and (row[x] | others[x - left]) >= 0:
                        here = cython.address(modes[y, x, 0])
                        there = cython.address(modes[y - up, x - left, 0])
                        gap = sqrt(_squared_gap(here, there, modes.shape[2]))
                        contrast[y, x, up] = 1 + cython.cast(uint8_t, min(gap, cap))
    return result
