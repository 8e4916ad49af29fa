# cython: infer_types=True
"""Colour conversions on n x 3 rows."""

import cython
import numpy as np
from cython.cimports.libc.math import fabs
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t
from cython.cimports.libc.string import memcpy


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _byte(numerator: cython.int, denominator: cython.int) -> cython.int:
    """A fraction that is not negative, with halves rounded up, and at most 255."""
    return min(cython.cast(cython.uint, 2 * numerator + denominator) // (2 * denominator), 255)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _chroma(red: cython.int, blue: cython.int, luma: cython.int) -> cython.int:
    """256 U + V, given the luma in thousandths."""
    u = _byte(1000 * blue - luma + 128 * 1772, 1772)
    return 256 * u + _byte(1000 * red - luma + 128 * 1402, 1402)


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
            place = _chroma(rgb[i, 0], rgb[i, 2], luma)
            yuv[i, 1], yuv[i, 2] = place >> 8, place & 255
    return result


def uv_places(rgb: cython.const[uint8_t][:, ::1]) -> np.ndarray:
    """256 U + V of 8-bit colours."""
    result = np.empty(rgb.shape[0], np.uint16)
    places: uint16_t[::1] = result
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rgb.shape[0]):
            luma: cython.int = 299 * rgb[i, 0] + 587 * rgb[i, 1] + 114 * rgb[i, 2]
            places[i] = _chroma(rgb[i, 0], rgb[i, 2], luma)
    return result


def tally_uv(rgb: cython.const[uint8_t][:, ::1]) -> tuple:
    """The `uv_places` that occur, m x 1, with their counts and channel sums, m x 4."""
    places: uint16_t[::1] = uv_places(rgb)
    keys = np.empty((min(rgb.shape[0], 2**16), 1), np.int64)
    totals = np.zeros((len(keys), 4), np.int64)
    key: int64_t[:, ::1] = keys
    total: int64_t[:, ::1] = totals
    ends: int32_t[::1] = np.zeros(2**16, np.int32)  # One past each place's row; 0 until it occurs.
    count: int32_t = 0
    i: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for i in range(rgb.shape[0]):
            if not ends[places[i]]:
                key[count, 0] = places[i]
                count += 1
                ends[places[i]] = count
            row: int32_t = ends[places[i]] - 1
            total[row, 0] += 1
            for c in range(3):
                total[row, 1 + c] += rgb[i, c]
    return keys[:count], totals[:count]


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
