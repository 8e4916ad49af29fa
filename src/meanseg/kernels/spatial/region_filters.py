# cython: infer_types=True
"""Filters on float32 planes, C x H x W. Past its edges, a plane repeats its outermost values."""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf, sqrtf
from cython.cimports.libc.stdint import int32_t, uint8_t

Planes = cython.typedef(cython.const[cython.float][:, :, ::1])
Line = cython.typedef(cython.pointer[cython.const[cython.float]])


def to_lab(
    rgb: cython.const[uint8_t][:, :, ::1],
    linear: cython.const[int32_t][::1],
    matrix: cython.const[int32_t][:, ::1],
    curve: cython.const[cython.float][::1],
) -> np.ndarray:
    """CIELAB with a and b doubled, in fixed point.

    `linear` undoes sRGB, `matrix` gives XYZ, and that indexes `curve`, the cube root.
    """
    m = cython.declare(int32_t[9], np.ravel(matrix))
    result = np.empty((3, rgb.shape[0], rgb.shape[1]), np.float32)
    lab: cython.float[:, :, ::1] = result
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(rgb.shape[0]):
            for x in range(rgb.shape[1]):
                r, g, b = linear[rgb[y, x, 0]], linear[rgb[y, x, 1]], linear[rgb[y, x, 2]]
                # Each row of the matrix adds up to 4096, so that greys have no colour at all.
                fx = curve[(m[0] * r + m[1] * g + m[2] * b) >> 12]
                fy = curve[(m[3] * r + m[4] * g + m[5] * b) >> 12]
                fz = curve[(m[6] * r + m[7] * g + m[8] * b) >> 12]
                lab[0, y, x] = 116 * fy - 16
                lab[1, y, x] = 1000 * (fx - fy)
                lab[2, y, x] = 400 * (fy - fz)
    return result


def blur(planes: Planes) -> np.ndarray:
    """The binomial filter 1 4 6 4 1 both ways: nearly a Gaussian of σ = 1."""
    height, width = planes.shape[1], planes.shape[2]
    result = np.empty((planes.shape[0], height, width), np.float32)
    blurred: cython.float[:, :, ::1] = result
    padded: cython.float[::1] = np.empty(width + 4, np.float32)
    line = cython.address(padded[2])
    rows = cython.declare(Line[5])
    c: cython.Py_ssize_t
    i: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for c in range(planes.shape[0]):
            for y in range(height):
                for i in range(5):
                    rows[i] = cython.address(planes[c, min(max(y + i - 2, 0), height - 1), 0])
                for x in range(width):
                    line[x] = _binomial(rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x])
                padded[0] = padded[1] = line[0]
                line[width] = line[width + 1] = line[width - 1]
                out = cython.address(blurred[c, y, 0])
                for x in range(width):
                    out[x] = _binomial(line[x - 2], line[x - 1], line[x], line[x + 1], line[x + 2])
    return result


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _binomial(
    a: cython.float, b: cython.float, c: cython.float, d: cython.float, e: cython.float
) -> cython.float:
    outer: cython.float = 1.0 / 16  # A bare number would make the sum a double.
    inner: cython.float = 4.0 / 16
    return outer * (a + e) + inner * (b + d) + (outer + outer + inner) * c


def halve(planes: Planes) -> np.ndarray:
    """The means of blocks of 2 x 2; odd sizes are rounded up."""
    height, width = planes.shape[1], planes.shape[2]
    result = np.empty((planes.shape[0], (height + 1) // 2, (width + 1) // 2), np.float32)
    halved: cython.float[:, :, ::1] = result
    c: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for c in range(planes.shape[0]):
            for y in range(halved.shape[1]):
                upper = cython.address(planes[c, 2 * y, 0])
                lower = cython.address(planes[c, min(2 * y + 1, height - 1), 0])
                out = cython.address(halved[c, y, 0])
                out[halved.shape[2] - 1] = (upper[width - 1] + lower[width - 1]) / 2
                for x in range(width // 2):
                    out[x] = (upper[2 * x] + lower[2 * x] + upper[2 * x + 1] + lower[2 * x + 1]) / 4
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _slopes(
    plane: Line,
    height: cython.Py_ssize_t,
    width: cython.Py_ssize_t,
    y: cython.Py_ssize_t,
    across: cython.pointer[cython.float],
    down: cython.pointer[cython.float],
) -> cython.void:
    """Central differences along row `y`."""
    row = plane + y * width
    above, below = plane + max(y - 1, 0) * width, plane + min(y + 1, height - 1) * width
    x: cython.Py_ssize_t
    for x in range(width):
        down[x] = (below[x] - above[x]) / 2
    for x in range(1, width - 1):
        across[x] = (row[x + 1] - row[x - 1]) / 2
    across[0] = (row[min(1, width - 1)] - row[0]) / 2
    across[width - 1] = (row[width - 1] - row[max(width - 2, 0)]) / 2


def gradient(planes: Planes) -> np.ndarray:
    """The length of the gradient of all planes together, 1 x H x W."""
    height, width = planes.shape[1], planes.shape[2]
    result = np.zeros((1, height, width), np.float32)
    length: cython.float[:, :, ::1] = result
    lines: cython.float[:, ::1] = np.empty((2, width), np.float32)
    across, down = cython.address(lines[0, 0]), cython.address(lines[1, 0])
    c: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            out = cython.address(length[0, y, 0])
            for c in range(planes.shape[0]):
                _slopes(cython.address(planes[c, 0, 0]), height, width, y, across, down)
                for x in range(width):
                    out[x] += across[x] * across[x] + down[x] * down[x]
            for x in range(width):
                out[x] = sqrtf(out[x])
    return result


def structure(planes: Planes) -> np.ndarray:
    """The first plane's structure tensor, at a quarter of the size, summed over blocks of 4 x 4.

    With the gradient as a complex number g, the planes are |g|² and the two parts of g².
    """
    height, width = planes.shape[1], planes.shape[2]
    result = np.zeros((3, (height + 3) // 4, (width + 3) // 4), np.float32)
    tensor: cython.float[:, :, ::1] = result
    lines: cython.float[:, ::1] = np.empty((2, width), np.float32)
    sums: cython.float[:, ::1] = np.zeros((3, width + 3), np.float32)
    across, down = cython.address(lines[0, 0]), cython.address(lines[1, 0])
    c: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(4 * tensor.shape[1]):
            _slopes(
                cython.address(planes[0, 0, 0]), height, width, min(y, height - 1), across, down
            )
            for x in range(width):
                sums[0, x] += across[x] * across[x] + down[x] * down[x]
            for x in range(width):
                sums[1, x] += across[x] * across[x] - down[x] * down[x]
            for x in range(width):
                sums[2, x] += 2 * across[x] * down[x]
            if y & 3 == 3:
                for c in range(3):
                    for x in range(tensor.shape[2]):
                        block = cython.address(sums[c, 4 * x])
                        tensor[c, y >> 2, x] = block[0] + block[1] + block[2] + block[3]
                sums[:, :] = 0
    return result


TEXTURES = 24


def textures(planes: Planes) -> np.ndarray:
    """Sort the first plane's gradients into 6 octaves of steepness x 4 directions, H x W."""
    height, width = planes.shape[1], planes.shape[2]
    result = np.empty((height, width), np.uint8)
    kinds: uint8_t[:, ::1] = result
    lines: cython.float[:, ::1] = np.empty((2, width), np.float32)
    across, down = cython.address(lines[0, 0]), cython.address(lines[1, 0])
    slant: cython.float = 0.41421356  # tan(π / 8)
    octave: cython.int
    direction: cython.int
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            _slopes(cython.address(planes[0, 0, 0]), height, width, y, across, down)
            out = cython.address(kinds[y, 0])
            for x in range(width):
                dx, dy = across[x], down[x]
                power = 8 * (dx * dx + dy * dy)
                octave = (power > 1) + (power > 4) + (power > 16) + (power > 64) + (power > 256)
                direction = 1 if dx * dy > 0 else 3
                direction = 2 if fabsf(dx) < slant * fabsf(dy) else direction
                direction = 0 if fabsf(dy) <= slant * fabsf(dx) else direction
                out[x] = 4 * octave + direction
    return result
