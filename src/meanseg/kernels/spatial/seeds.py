# cython: infer_types=True
"""Where climbs in position and colour start: like pixels of a cell share one seed."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.meanseg.kernels.spatial.joint_levels import gap_of, level_t, nearest

Index = cython.typedef(cython.Py_ssize_t)
State = cython.typedef(cython.pointer[int32_t])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _enrol(seeds: State, shifts: State, count: Index, length: Index, reach: Index) -> Index:
    """The first of `count` seeds within `reach` of the state after them, or else that state.

    How far it lies from that seed goes into the seed's row of `shifts`, which ends in a count.
    """
    pixel = seeds + count * length
    seed: Index = 0
    i: Index
    while seed < count:
        square: Index = 0
        for i in range(2, length):
            gap = gap_of(pixel[i], seeds[seed * length + i])
            square += gap * gap
        if square <= reach * reach:
            break
        seed += 1
    for i in range(length):
        shifts[seed * (length + 1) + i] += pixel[i] - seeds[seed * length + i]
    shifts[seed * (length + 1) + length] += 1
    return seed


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _centre(seed: State, shift: State, length: Index) -> cython.void:
    """Move a seed to the mean of its pixels, and clear its `shift`."""
    share: cython.double = 1.0 / shift[length]
    i: Index
    for i in range(length):
        seed[i], shift[i] = seed[i] + nearest(shift[i] * share), 0
    shift[length] = 0


def group(
    levels: level_t[:, :, :],
    valid: cython.const[uint8_t][:, ::1],
    top: Index,
    left: Index,
    height: Index,
    width: Index,
    side: Index,
    reach: Index,
) -> tuple:
    """Cut a window of the rows x bands x columns `levels` into cells, and group each one's pixels.

    In scan order, a pixel joins the first group whose first pixel is within `reach` in colour.
    Returns each pixel's group, and each group's mean as a state: a row, a column and the levels.
    """
    length = 2 + levels.shape[1]
    owners, states = np.zeros((height, width), np.int32), np.empty((height * width, length), "i4")
    owner: int32_t[:, ::1] = owners
    state: int32_t[:, ::1] = states
    room: int32_t[::1] = np.zeros(side * side * (length + 1), np.int32)
    shifts, across = cython.address(room[0]), (width + side - 1) // side
    first: Index = 0
    cell: Index
    x: Index
    y: Index
    i: Index
    with cython.nogil:
        for cell in range((height + side - 1) // side * across):
            seeds, row, column = cython.address(state[first, 0]), cell // across, cell % across
            count: Index = 0
            for y in range(row * side, min(row * side + side, height)):
                for x in range(column * side, min(column * side + side, width)):
                    if not valid[top + y, left + x]:
                        continue
                    pixel = seeds + count * length
                    pixel[0], pixel[1] = top + y, left + x
                    for i in range(2, length):
                        pixel[i] = levels[top + y, i - 2, left + x]
                    if length == 5:  # As a constant, it unrolls the loops for three bands.
                        i = _enrol(seeds, shifts, count, 5, reach)
                    else:
                        i = _enrol(seeds, shifts, count, length, reach)
                    owner[y, x], count = first + i, max(count, i + 1)
            for i in range(count):
                _centre(seeds + i * length, shifts + i * (length + 1), length)
            first += count
    return owners, states[:first]
