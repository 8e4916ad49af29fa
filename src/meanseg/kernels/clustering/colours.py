# cython: infer_types=True
"""A table with a place for each colour of a picture that has up to three bytes a pixel.

Colours that differ only in their first byte share a row, which reaches from the least such byte to
the greatest. For a photo, that is a small part of all 16 million colours, and it stays in cache.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t

label_t = cython.fused_type(uint8_t, uint16_t, uint32_t, int32_t)
Bytes = cython.typedef(cython.pointer[cython.const[uint8_t]])


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _row(pixel: Bytes, width: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """The bytes after the first, as one number."""
    if width == 3:
        return pixel[1] | pixel[2] << 8
    return pixel[1] if width == 2 else 0


def layout(samples: cython.const[uint8_t][:, ::1]) -> tuple:
    """For each row: the place of a first byte of 0, and its least and greatest. Then the size.

    Margins keep the place of any other colour inside the table.
    """
    width: cython.Py_ssize_t = samples.shape[1]
    origins = np.empty(1 << 8 * (width - 1), np.uint32)
    limits = np.full(len(origins), 255 if width == 3 else 255 << 8, "<u2").view("u1").reshape(-1, 2)
    origin: uint32_t[::1] = origins
    view: uint8_t[:, ::1] = limits
    first: cython.pointer[uint8_t] = cython.address(view[0, 0])
    at: Bytes = cython.address(samples[0, 0])
    size: uint32_t = 256
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(samples.shape[0] if width == 3 else 0):
            limit, level = first + 2 * _row(at + 3 * i, 3), at[3 * i]
            if cython.unlikely((level < limit[0]) | (level > limit[1])):
                limit[0], limit[1] = min(limit[0], level), max(limit[1], level)
        for i in range(origin.shape[0]):
            origin[i] = size - view[i, 0]
            size += max(view[i, 1] + 1 - view[i, 0], 0)
    return origins, limits, size + 256


def count(samples: cython.const[uint8_t][:, ::1]) -> tuple:
    """The distinct colours as ascending numbers, m x 1, and the pixels of each, m x 1."""
    origin: uint32_t[::1]
    limit: uint8_t[:, ::1]
    origin, limit, size = layout(samples)
    result = np.empty((2, min(size, samples.shape[0]) + 1), np.int64)
    found: int64_t[:, ::1] = result
    table: uint32_t[::1] = np.zeros(size, np.uint32)
    width: cython.Py_ssize_t = samples.shape[1]
    at: Bytes = cython.address(samples[0, 0])
    colours: cython.Py_ssize_t = 0
    level: cython.Py_ssize_t
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(samples.shape[0]):
            table[origin[_row(at + width * i, width)] + at[width * i]] += 1
        for i in range(origin.shape[0]):
            for level in range(limit[i, 0], limit[i, 1] + 1):
                found[0, colours], found[1, colours] = i << 8 | level, table[origin[i] + level]
                colours += table[origin[i] + level] != 0
    return result[0, :colours, None], result[1, :colours, None]


def look_up(
    origin: cython.const[uint32_t][::1],
    table: label_t[::1],
    samples: cython.const[uint8_t][:, ::1],
    labels: label_t[::1],
) -> None:
    """Give each pixel the label at its place in `table`."""
    width: cython.Py_ssize_t = samples.shape[1]
    at: Bytes = cython.address(samples[0, 0])
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(samples.shape[0]):
            labels[i] = table[origin[_row(at + width * i, width)] + at[width * i]]
