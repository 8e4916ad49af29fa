# cython: infer_types=True
"""A label picture as runs: stretches of one value in a row.

Run i covers pixels `starts[i]` to `starts[i + 1]` in scan order, and never crosses a row's end.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t
from cython.cimports.libc.string import memcmp

label_t = cython.fused_type(uint8_t, uint16_t, uint32_t, int32_t)
sample_t = cython.fused_type(uint8_t, uint16_t)


def encode(
    labels: cython.const[label_t][:, ::1], walls: cython.const[uint8_t][:, ::1] = None
) -> tuple:
    """The starts and values of the runs. One also starts at each wall to the left, if any."""
    width: cython.Py_ssize_t = labels.shape[1]
    starts = np.empty(labels.shape[0] * width + 1, np.int64)  # Unused pages cost no memory.
    values = np.empty(labels.shape[0] * width, np.int32)
    start: int64_t[::1] = starts
    value: int32_t[::1] = values
    word: cython.Py_ssize_t = 8 // cython.sizeof(labels[0, 0])
    count: cython.Py_ssize_t = 0
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(labels.shape[0]):
            row, x = cython.address(labels[y, 0]), 0
            while x < width:
                start[count], value[count] = y * width + x, row[x]
                count += 1
                while walls is None and x + word < width and not memcmp(row + x, row + x + 1, 8):
                    x += word
                x += 1
                while x < width and row[x] == row[x - 1] and (walls is None or ~walls[y, x] & 1):
                    x += 1
        start[count] = labels.shape[0] * width
    return starts[: count + 1], values[:count]


def decode(
    starts: cython.const[int64_t][::1], values: cython.const[label_t][::1], out: label_t[::1]
) -> None:
    """Write runs into a flattened picture."""
    i: cython.Py_ssize_t
    at: int64_t
    with cython.nogil:
        for i in range(values.shape[0]):
            pixel, value = cython.address(out[starts[i]]), values[i]
            for at in range(starts[i + 1] - starts[i]):
                pixel[at] = value


def links(
    starts: cython.const[int64_t][::1],
    values: cython.const[int32_t][::1],
    shift: int64_t,
    walls: cython.const[uint8_t][::1] = None,
) -> np.ndarray:
    """The pairs of runs of one value that meet `shift` pixels apart, where no wall lies between."""
    pairs = np.empty((2 * values.shape[0], 2), np.int32)
    pair: int32_t[:, ::1] = pairs
    count: cython.Py_ssize_t = 0
    upper: cython.Py_ssize_t = 0
    at: int64_t = starts[0] + shift
    lower: cython.Py_ssize_t = np.searchsorted(starts, at)
    with cython.nogil:
        while lower < values.shape[0]:
            end: int64_t = min(starts[upper + 1] + shift, starts[lower + 1])
            while walls is not None and at < end and walls[at] & 2:
                at += 1
            pair[count, 0], pair[count, 1] = upper, lower
            count += (values[upper] == values[lower]) & (at < end)
            upper += starts[upper + 1] + shift == end
            lower += starts[lower + 1] == end
            at = end
    return pairs[:count]


def contacts(
    starts: cython.const[int64_t][::1],
    values: cython.const[int32_t][::1],
    other_starts: cython.const[int64_t][::1],
    other_values: cython.const[int32_t][::1],
    shift: int64_t,
) -> np.ndarray:
    """The pairs of unlike values that meet when a picture is laid `shift` pixels into another."""
    pairs = np.empty((values.shape[0] + other_values.shape[0], 2), np.int32)
    pair: int32_t[:, ::1] = pairs
    count: cython.Py_ssize_t = 0
    one: cython.Py_ssize_t = 0
    other: cython.Py_ssize_t = np.searchsorted(other_starts, starts[0] + shift)
    with cython.nogil:
        while other < other_values.shape[0]:
            end: int64_t = min(starts[one + 1] + shift, other_starts[other + 1])
            pair[count, 0], pair[count, 1] = values[one], other_values[other]
            count += values[one] != other_values[other]
            one += starts[one + 1] + shift == end
            other += other_starts[other + 1] == end
    return pairs[:count]


def add_samples(
    starts: cython.const[int64_t][::1],
    values: cython.const[int32_t][::1],
    samples: cython.const[sample_t][:, ::1],
    totals: int64_t[:, ::1],
) -> None:
    """Add each run's length and samples to the row of `totals` that its value names."""
    channels: cython.Py_ssize_t = samples.shape[1]
    i: cython.Py_ssize_t
    c: cython.Py_ssize_t
    at: int64_t
    red: int64_t
    green: int64_t
    blue: int64_t
    with cython.nogil:
        for i in range(values.shape[0]):
            total = cython.address(totals[values[i], 0])
            pixel = cython.address(samples[starts[i], 0])
            length: int64_t = starts[i + 1] - starts[i]
            total[0] += length
            if channels == 3:
                red = green = blue = 0
                for at in range(length):
                    red += pixel[3 * at]
                    green += pixel[3 * at + 1]
                    blue += pixel[3 * at + 2]
                total[1], total[2], total[3] = total[1] + red, total[2] + green, total[3] + blue
                continue
            for c in range(channels):
                red = 0
                for at in range(length):
                    red += pixel[channels * at + c]
                total[1 + c] += red


def add_places(
    starts: cython.const[int64_t][::1],
    values: cython.const[int32_t][::1],
    height: int64_t,
    width: int64_t,
    origin: cython.const[int64_t][::1],
    moments: int64_t[:, ::1],
    boxes: int64_t[:, :, ::1],
) -> None:
    """Add runs to their values' sums of 1, x, y and perhaps z, and to their least and end corners.

    `origin` is the place of the first pixel.
    """
    place = cython.declare(int64_t[3], [0, origin[1], origin[origin.shape[0] - 1]])
    row_start: int64_t = 0
    i: cython.Py_ssize_t
    axis: cython.Py_ssize_t
    with cython.nogil:
        for i in range(values.shape[0]):
            if starts[i] == row_start + width:
                row_start, place[1] = starts[i], place[1] + 1
                if place[1] == origin[1] + height:
                    place[1], place[2] = origin[1], place[2] + 1
            value, place[0] = values[i], origin[0] + starts[i] - row_start
            length: int64_t = starts[i + 1] - starts[i]
            moments[value, 0] += length
            moments[value, 1] += length * (length - 1) // 2
            for axis in range(origin.shape[0]):
                moments[value, 1 + axis] += length * place[axis]
                end: int64_t = place[axis] + (1 if axis else length)
                boxes[value, 0, axis] = min(boxes[value, 0, axis], place[axis])
                boxes[value, 1, axis] = max(boxes[value, 1, axis], end)
