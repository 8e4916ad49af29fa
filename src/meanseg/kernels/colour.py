# cython: infer_types=True
# meanseg: wide vectors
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
    """A fraction that is not negative, with halves rounded up, and at most 255.

    A quarter keeps it further from a whole number than floats err, and floats vectorise.
    """
    per_unit: cython.float = 1.0 / denominator
    half: cython.float = denominator / 2.0 + 0.25
    return min(
        cython.cast(cython.int, (cython.cast(cython.float, numerator) + half) * per_unit), 255
    )


def yuv_of_bytes(rgb: cython.const[uint8_t][:, ::1]) -> np.ndarray:
    """Full-range BT.601 of 8-bit colours, exactly rounded to bytes."""
    result = np.empty((rgb.shape[0], 3), np.uint8)
    view: uint8_t[:, ::1] = result
    source: cython.pointer[cython.const[uint8_t]] = cython.address(rgb[0, 0])
    yuv: cython.pointer[uint8_t] = cython.address(view[0, 0])
    red: cython.int
    blue: cython.int
    luma: cython.int
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rgb.shape[0]):
            red, blue = source[3 * i], source[3 * i + 2]
            luma = 299 * red + 587 * source[3 * i + 1] + 114 * blue
            yuv[3 * i] = _byte(luma, 1000)
            yuv[3 * i + 1] = _byte(1000 * blue - luma + 128 * 1772, 1772)
            yuv[3 * i + 2] = _byte(1000 * red - luma + 128 * 1402, 1402)
    return result


def to_yuv(colours: cython.double[:, ::1]) -> None:
    """Turn RGB in 8-bit units into full-range BT.601, in place and without rounding."""
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(colours.shape[0]):
            red, green, blue = colours[i, 0], colours[i, 1], colours[i, 2]
            is_grey: cython.bint = (red == green) & (green == blue)  # Rounding must not tint it.
            luma = red if is_grey else 0.299 * red + 0.587 * green + 0.114 * blue
            colours[i, 0] = luma
            colours[i, 1] = (blue - luma) * (1 / 1.772) + 128
            colours[i, 2] = (red - luma) * (1 / 1.402) + 128


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _root(x: cython.double, n: cython.int) -> cython.double:
    """The nth root of a positive x. Unlike `pow` it vectorises, and is the same everywhere."""
    guess: cython.float = cython.cast(cython.float, x)
    one: int32_t = 0x3F800000
    bits: int32_t = 0
    memcpy(cython.address(bits), cython.address(guess), 4)
    # Dividing the exponent comes within 6% of the root; each of Halley's steps cubes the error.
    bits = cython.cast(int32_t, cython.cast(cython.float, bits - one) / n) + one - 0x40000
    memcpy(cython.address(guess), cython.address(bits), 4)
    root: cython.double = guess
    for _ in range(2):
        square = root * root
        power = root * square * (square if n == 5 else 1)
        root *= ((n - 1) * power + (n + 1) * x) / ((n + 1) * power + (n - 1) * x)
    return root


def linearise(values: cython.double[::1]) -> None:
    """Undo the sRGB curve in place, from 8-bit units to light with white at 1."""
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(values.shape[0]):
            share = values[i] * (1 / 255.0)
            base = (share + 0.055) * (1 / 1.055)
            curve, line = base * base * _root(base * base, 5), share * (1 / 12.92)
            values[i] = curve if share > 0.04045 else line


def to_lab(colours: cython.double[:, ::1]) -> None:
    """Turn linear sRGB, with white at 1, into CIELAB under D65, in place."""
    if not colours.shape[0]:
        return
    value: cython.pointer[cython.double] = cython.address(colours[0, 0])
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(colours.shape[0]):
            red, green, blue = colours[i, 0], colours[i, 1], colours[i, 2]
            colours[i, 0] = (0.412453 * red + 0.357580 * green + 0.180423 * blue) * (1 / 0.95047)
            colours[i, 1] = 0.212671 * red + 0.715160 * green + 0.072169 * blue
            colours[i, 2] = (0.019334 * red + 0.119193 * green + 0.950227 * blue) * (1 / 1.08883)
        for i in range(3 * colours.shape[0]):
            root, line = _root(value[i], 3), 7.787 * value[i] + 16.0 / 116.0
            value[i] = root if value[i] > 0.008856 else line
        for i in range(colours.shape[0]):
            x, y, z = colours[i, 0], colours[i, 1], colours[i, 2]
            colours[i, 0], colours[i, 1], colours[i, 2] = 116 * y - 16, 500 * (x - y), 200 * (y - z)


def rescale(
    values: cython.double[::1], low: cython.double, scale: cython.double, precision: cython.double
) -> None:
    """Shift and scale in place. What then misses a whole number by a relative `precision` is it."""
    rounder: cython.double = 6755399441055744.0  # Adding 1.5 * 2**52 drops any fraction.
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(values.shape[0]):
            value = (values[i] - low) * scale
            whole = value + rounder - rounder
            values[i] = whole if fabs(value - whole) <= precision * whole else value
