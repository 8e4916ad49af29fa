# cython: infer_types=True
"""Colour conversions on n x 3 rows."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int32_t, uint8_t
from cython.cimports.libc.string import memcpy


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _byte(numerator: cython.int, denominator: cython.int) -> cython.int:
    """A fraction that is not negative, with halves rounded up, and at most 255."""
    return min((2 * numerator + denominator) // (2 * denominator), 255)


def yuv_of_bytes(rgb: cython.const[uint8_t][:, ::1]) -> np.ndarray:
    """Full-range BT.601 of 8-bit colours, in exact arithmetic."""
    result = np.empty((rgb.shape[0], 3))
    yuv: cython.double[:, ::1] = result
    luma: cython.int
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rgb.shape[0]):
            luma = 299 * rgb[i, 0] + 587 * rgb[i, 1] + 114 * rgb[i, 2]
            yuv[i, 0] = _byte(luma, 1000)
            yuv[i, 1] = _byte(1000 * rgb[i, 2] - luma + 128 * 1772, 1772)
            yuv[i, 2] = _byte(1000 * rgb[i, 0] - luma + 128 * 1402, 1402)
    return result


def to_yuv(colours: cython.double[:, ::1]) -> None:
    """Turn RGB in 8-bit units into full-range BT.601, in place and without rounding."""
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(colours.shape[0]):
            red, blue = colours[i, 0], colours[i, 2]
            luma = 0.299 * red + 0.587 * colours[i, 1] + 0.114 * blue
            colours[i, 0] = luma
            colours[i, 1] = (blue - luma) * (1 / 1.772) + 128
            colours[i, 2] = (red - luma) * (1 / 1.402) + 128


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _cube_root(x: cython.double) -> cython.double:
    """For positive x. Unlike the C library's, it vectorises, and is the same everywhere."""
    guess: cython.float = cython.cast(cython.float, x)
    bits: int32_t = 0
    memcpy(cython.address(bits), cython.address(guess), 4)
    # A third of the exponent is within 4% of the root; each of Halley's steps cubes the error.
    bits = cython.cast(int32_t, cython.cast(cython.float, bits) / 3) + 0x2A5137A0
    memcpy(cython.address(guess), cython.address(bits), 4)
    root: cython.double = guess
    for _ in range(2):
        cube = root * root * root
        root *= (cube + 2 * x) / (2 * cube + x)
    return root


def to_lab(colours: cython.double[:, ::1]) -> None:
    """Turn linear sRGB, with white at 1, into CIELAB under D65, in place."""
    value: cython.pointer[cython.double] = cython.address(colours[0, 0])
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(colours.shape[0]):
            red, green, blue = colours[i, 0], colours[i, 1], colours[i, 2]
            colours[i, 0] = (0.412453 * red + 0.357580 * green + 0.180423 * blue) * (1 / 0.95047)
            colours[i, 1] = 0.212671 * red + 0.715160 * green + 0.072169 * blue
            colours[i, 2] = (0.019334 * red + 0.119193 * green + 0.950227 * blue) * (1 / 1.08883)
        for i in range(3 * colours.shape[0]):
            root, line = _cube_root(value[i]), 7.787 * value[i] + 16.0 / 116.0
            value[i] = root if value[i] > 0.008856 else line
        for i in range(colours.shape[0]):
            x, y, z = colours[i, 0], colours[i, 1], colours[i, 2]
            colours[i, 0], colours[i, 1], colours[i, 2] = 116 * y - 16, 500 * (x - y), 200 * (y - z)


def snap(values: cython.double[::1], precision: cython.double) -> None:
    """Make whole, in place, the small values that miss a whole number by a relative `precision`."""
    rounder: cython.double = 6755399441055744.0  # Adding 1.5 * 2**52 drops any fraction.
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(values.shape[0]):
            whole = values[i] + rounder - rounder
            values[i] = whole if fabs(values[i] - whole) <= precision * whole else values[i]
