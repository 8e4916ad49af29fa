"""Pixel passes over 8-bit pictures of up to three channels, through dense tables."""

import cython
from cython.cimports.libc.stdint import int64_t, uint8_t


def count_levels(pixels: cython.const[uint8_t][:, ::1], counts: int64_t[:, ::1]) -> None:
    """Add each channel's values to its row of `counts`."""
    i: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for i in range(pixels.shape[0]):
            for c in range(pixels.shape[1]):
                counts[c, pixels[i, c]] += 1
