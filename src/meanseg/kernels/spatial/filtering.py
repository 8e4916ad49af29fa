# cython: infer_types=True
"""The colours of modes in position and colour, in the samples' own units."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int16_t, int32_t, int64_t
from cython.cimports.meanseg.kernels.spatial.joint_levels import BANDWIDTH, gap_of, level_t


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _total(
    samples: cython.pointer[cython.const[cython.double]],
    members: cython.pointer[int64_t],
    count: cython.Py_ssize_t,
) -> cython.double:
    """Four separate sums need not wait for each other."""
    lanes = cython.declare(cython.double[4], [0, 0, 0, 0])
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    for i in range(count // 4):
        for k in range(4):
            lanes[k] += samples[members[4 * i + k]]
    total = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
    for i in range(count // 4 * 4, count):
        total += samples[members[i]]
    return total


def window_means(
    levels: level_t[:, :, :],
    samples: cython.const[cython.double][:, :, ::1],
    reaches: cython.const[int64_t][::1],
    states: cython.const[int32_t][:, ::1],
) -> np.ndarray:
    """The mean of the H x W x C `samples` in the window round each state; NaN if it is empty.

    `levels` are H x bands x W, and `reaches` say how far each row of the disc goes to either side.
    """
    height, width, channels = samples.shape[0], samples.shape[1], samples.shape[2]
    result = np.empty((states.shape[0], channels))
    means: cython.double[:, ::1] = result
    squares: int32_t[::1] = np.empty(width, np.int32)
    members: int64_t[::1] = np.empty(2 * np.sum(reaches) + len(reaches) + 1, np.int64)
    flat, radius = cython.address(samples[0, 0, 0]), reaches.shape[0] // 2
    state: cython.Py_ssize_t
    band: cython.Py_ssize_t
    i: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for state in range(states.shape[0]):
            top, middle = states[state, 0] - radius, states[state, 1]
            count: cython.Py_ssize_t = 0
            for y in range(max(top, 0), min(top + reaches.shape[0], height)):
                left: cython.Py_ssize_t = max(middle - reaches[y - top], 0)
                length: cython.Py_ssize_t = min(middle + reaches[y - top] + 1, width) - left
                for band in range(levels.shape[1]):
                    line, centre = cython.address(levels[y, band, left]), states[state, 2 + band]
                    for i in range(length):
                        gap: int16_t = gap_of(line[i], centre)
                        squares[i] = (squares[i] if band else 0) + gap * gap
                for i in range(length):
                    members[count] = (y * width + left + i) * channels
                    count += squares[i] <= BANDWIDTH * BANDWIDTH
            for band in range(channels):
                means[state, band] = _total(flat + band, cython.address(members[0]), count) / count
    return result
