# cython: infer_types=True
"""The sums over one tile of labels from which region properties follow."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t, uint16_t, uint32_t

Label = cython.fused_type(uint8_t, uint16_t, uint32_t)
Sample = cython.fused_type(uint8_t, uint16_t, cython.float, cython.double)


def renumber(labels: cython.const[Label][:, :]) -> tuple:
    """Number the labels from 0 as they come. Returns H x W int32, and each number's label."""
    numbers = np.empty((labels.shape[0], labels.shape[1]), np.int32)
    present = np.empty(numbers.size, np.int64)
    number: int32_t[:, ::1] = numbers
    label_of: cython.longlong[::1] = present
    # A hash table, so that the time does not grow with the labels of other tiles.
    bits: cython.int = int(numbers.size).bit_length() + 1
    slots: int32_t[::1] = np.zeros(1 << bits, np.int32)
    last_slot: uint32_t = slots.shape[0] - 1
    golden_ratio: uint32_t = 0x9E3779B1
    count: int32_t = 0
    current: int32_t = 0
    slot: uint32_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                label: uint32_t = labels[y, x]
                if x == 0 or label != labels[y, x - 1]:
                    slot = (label * golden_ratio) >> (32 - bits)
                    while slots[slot] and label_of[slots[slot] - 1] != label:
                        slot = (slot + 1) & last_slot
                    if not slots[slot]:
                        label_of[count] = label
                        count += 1
                        slots[slot] = count
                    current = slots[slot] - 1
                number[y, x] = current
    return numbers, present[:count].copy()


def squared_deviations(
    numbers: cython.const[int32_t][:, :],
    pixels: cython.const[Sample][:, :, ::1],
    means: cython.const[cython.double][:, ::1],
) -> np.ndarray:
    """For each number and channel, the sum of the squared differences from its mean."""
    channels: cython.Py_ssize_t = means.shape[1]
    sums = np.zeros((means.shape[0], channels))
    total: cython.double[:, ::1] = sums
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for y in range(numbers.shape[0]):
            for x in range(numbers.shape[1]):
                number = numbers[y, x]
                for c in range(channels):
                    gap: cython.double = pixels[y, x, c] - means[number, c]
                    total[number, c] += gap * gap
    return sums


def moments(
    numbers: cython.const[int32_t][:, :], origins: cython.const[cython.double][:, ::1]
) -> np.ndarray:
    """For each number, the sums of x, y, xx, xy and yy, counted from its own origin."""
    sums = np.zeros((origins.shape[0], 5))
    total: cython.double[:, ::1] = sums
    row: cython.Py_ssize_t
    start: cython.Py_ssize_t
    end: cython.Py_ssize_t
    with cython.nogil:
        for row in range(numbers.shape[0]):
            end = 0
            while end < numbers.shape[1]:
                start, number = end, numbers[row, end]
                while end < numbers.shape[1] and numbers[row, end] == number:
                    end += 1
                n: cython.double = end - start
                x: cython.double = start + (n - 1) / 2 - origins[number, 0]
                y: cython.double = row - origins[number, 1]
                total[number, 0] += n * x
                total[number, 1] += n * y
                total[number, 2] += n * x * x + n * (n * n - 1) / 12
                total[number, 3] += n * x * y
                total[number, 4] += n * y * y
    return sums


def border_steps(
    numbers: cython.const[int32_t][:, ::1],
    steps: cython.const[cython.double][:, ::1],
    count: cython.Py_ssize_t,
) -> np.ndarray:
    """For each number, the sum of `steps` over its border pixels, within a halo of 2.

    A border pixel has another number beside, above or below it. Its row of `steps` is chosen by a
    bit for each of its eight neighbours, in reading order, that is on the same border.
    """
    height: cython.Py_ssize_t = numbers.shape[0]
    width: cython.Py_ssize_t = numbers.shape[1]
    sums = np.zeros((count, 3))
    total: cython.double[:, ::1] = sums
    border: int32_t[:, ::1] = np.empty((height, width), np.int32)
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for y in range(1, height - 1):
            for x in range(1, width - 1):
                here = numbers[y, x]
                across: int32_t = (numbers[y, x - 1] ^ here) | (numbers[y, x + 1] ^ here)
                down: int32_t = (numbers[y - 1, x] ^ here) | (numbers[y + 1, x] ^ here)
                border[y, x] = here if across | down else -1
        for y in range(2, height - 2):
            for x in range(2, width - 2):
                here = border[y, x]
                if here < 0:
                    continue
                pattern: cython.int = 0
                for k in range(9):
                    if k != 4:
                        is_same: cython.int = border[y + k // 3 - 1, x + k % 3 - 1] == here
                        pattern |= is_same << (k - (k > 4))
                for k in range(3):
                    total[here, k] += steps[pattern, k]
    return sums
