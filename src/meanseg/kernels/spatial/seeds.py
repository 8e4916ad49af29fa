# cython: infer_types=True
"""Where climbs in position and colour start: like pixels of a cell share one seed."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.meanseg.kernels.spatial.joint_levels import BANDWIDTH, gap_of, level_t, nearest

State = cython.typedef(cython.pointer[int32_t])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _alike(one: State, other: State, length: cython.Py_ssize_t) -> cython.bint:
    """Whether the colours of two states are within a quarter of the bandwidth."""
    square: cython.Py_ssize_t = 0
    i: cython.Py_ssize_t
    for i in range(2, length):
        gap = gap_of(one[i], other[i])
        square += gap * gap
    return square <= BANDWIDTH * BANDWIDTH // 16


def group(
    levels: level_t[:, :, :],
    valid: cython.const[uint8_t][:, ::1],
    top: cython.Py_ssize_t,
    left: cython.Py_ssize_t,
    height: cython.Py_ssize_t,
    width: cython.Py_ssize_t,
    side: cython.Py_ssize_t,
) -> tuple:
    """Cut a window of the rows x bands x columns `levels` into cells, and group each one's pixels.

    In scan order, a pixel joins the first group whose first pixel is like it. Returns each
    pixel's group, and each group's mean as a state: a row, a column and the levels.
    """
    length = 2 + levels.shape[1]
    owners, states = np.zeros((height, width), np.int32), np.empty((height * width, length), "i4")
    owner: int32_t[:, ::1] = owners
    state: int32_t[:, ::1] = states
    shifts: int32_t[:, ::1] = np.zeros((side * side, length + 1), np.int32)  # And then the count.
    count: cython.Py_ssize_t = 0
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    seed: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    i: cython.Py_ssize_t
    with cython.nogil:
        for row in range((height + side - 1) // side):
            for column in range((width + side - 1) // side):
                first = count
                for y in range(row * side, min(row * side + side, height)):
                    for x in range(column * side, min(column * side + side, width)):
                        if not valid[top + y, left + x]:
                            continue
                        pixel, seed = cython.address(state[count, 0]), first
                        pixel[0], pixel[1] = top + y, left + x
                        for i in range(2, length):
                            pixel[i] = levels[top + y, i - 2, left + x]
                        while seed < count and not _alike(
                            pixel, cython.address(state[seed, 0]), length
                        ):
                            seed += 1
                        for i in range(length):
                            shifts[seed - first, i] += pixel[i] - state[seed, i]
                        shifts[seed - first, length] += 1
                        owner[y, x], count = seed, max(count, seed + 1)
                for seed in range(first, count):
                    shift = cython.address(shifts[seed - first, 0])
                    share: cython.double = 1.0 / shift[length]
                    for i in range(length):
                        state[seed, i] += nearest(shift[i] * share)
                        shift[i] = 0
                    shift[length] = 0
    return owners, states[:count]
