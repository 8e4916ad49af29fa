# cython: infer_types=True
"""A small soft mask as a sharp one at full size, by a guided filter (He, Sun and Tang, 2010)."""

import cython
import numpy as np
from cython.cimports.libc.math import fabsf
from cython.cimports.libc.stdint import uint8_t

REACH = cython.declare(cython.Py_ssize_t, 3)


def fit_rules(
    mask: cython.const[cython.float][:, ::1],
    rgb: cython.const[uint8_t][:, :, ::1],
    band: cython.const[uint8_t][:, ::1],
    noise: cython.float,
) -> np.ndarray:
    """H x W x 5: the mean of `mask` - 0.5 nearby, and a linear function of colour that tells it.

    The function, an offset and three slopes, is fitted in `band` only. It runs from -0.5 to 0.5
    between the mean colours of the two sides if they are flat, and less if they overlap.
    """
    height, width = mask.shape[0], mask.shape[1]
    result = np.zeros((height, width, 5), np.float32)
    result[..., 0] = np.subtract(mask, 0.5)
    rules: cython.float[:, :, ::1] = result
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            for x in range(width):
                if band[y, x]:
                    _fit_rule(mask, rgb, y, x, noise, cython.address(rules[y, x, 0]))
    return result


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _fit_rule(
    mask: cython.const[cython.float][:, ::1],
    rgb: cython.const[uint8_t][:, :, ::1],
    y: cython.Py_ssize_t,
    x: cython.Py_ssize_t,
    noise: cython.float,
    rule: cython.pointer[cython.float],
) -> cython.void:
    # Sums of 1, red, green, blue and their squares: over the window, and over its part in the mask.
    whole = cython.declare(cython.float[5], [0, 0, 0, 0, 0])
    part = cython.declare(cython.float[5], [0, 0, 0, 0, 0])
    pixel = cython.declare(cython.float[5], [1, 0, 0, 0, 0])
    row: cython.Py_ssize_t
    column: cython.Py_ssize_t
    c: cython.Py_ssize_t
    for row in range(max(y - REACH, 0), min(y + REACH + 1, mask.shape[0])):
        for column in range(max(x - REACH, 0), min(x + REACH + 1, mask.shape[1])):
            weight: cython.float = (REACH + 1 - fabsf(row - y)) * (REACH + 1 - fabsf(column - x))
            for c in range(3):
                pixel[1 + c] = rgb[row, column, c]
            pixel[4] = pixel[1] * pixel[1] + pixel[2] * pixel[2] + pixel[3] * pixel[3]
            for c in range(5):
                whole[c] += weight * pixel[c]
                part[c] += weight * mask[row, column] * pixel[c]
    inside, outside = part[0], whole[0] - part[0]
    rule[0] = inside / whole[0] - 0.5
    if min(inside, outside) < 0.5:
        return
    spread = noise + 2 * whole[4] / whole[0]
    for c in range(1, 4):
        near, far = part[c] / inside, (whole[c] - part[c]) / outside
        spread += (near - far) ** 2 - 2 * (inside * near * near + outside * far * far) / whole[0]
        rule[1] -= (near - far) * (near + far) / 2
        rule[1 + c] = near - far
    for c in range(1, 5):
        rule[c] /= spread


def apply_rules(
    rules: cython.const[cython.float][:, :, ::1],
    rgb: cython.const[uint8_t][:, :, :],
    row_starts: cython.const[cython.Py_ssize_t][::1],
    column_starts: cython.const[cython.Py_ssize_t][::1],
    downs: cython.const[cython.float][::1],
    acrosses: cython.const[cython.float][::1],
    trust: cython.float,
    mask: uint8_t[:, :],
) -> None:
    """Set each pixel of a cleared `mask` whose interpolated rule is positive.

    The cells are those of `region_resize.enlarge`. `trust` is the weight of colour against place.
    """
    rule = cython.declare(cython.float[5])
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for i in range(row_starts.shape[0] - 1):
            top, bottom = max(i - 1, 0), min(i, rules.shape[0] - 1)
            for j in range(column_starts.shape[0] - 1):
                left, right = max(j - 1, 0), min(j, rules.shape[1] - 1)
                nw, ne = cython.address(rules[top, left, 0]), cython.address(rules[top, right, 0])
                sw = cython.address(rules[bottom, left, 0])
                se = cython.address(rules[bottom, right, 0])
                level = nw[0] + ne[0] + sw[0] + se[0]
                if level < -1.99:
                    continue
                for y in range(row_starts[i], row_starts[i + 1]):
                    for x in range(column_starts[j], column_starts[j + 1]):
                        if level > 1.99:
                            mask[y, x] = 1
                            continue
                        for c in range(5):
                            west = nw[c] + downs[y] * (sw[c] - nw[c])
                            rule[c] = west + acrosses[x] * (
                                ne[c] + downs[y] * (se[c] - ne[c]) - west
                            )
                        for c in range(3):
                            rule[1] += rule[2 + c] * rgb[y, x, c]
                        colour = trust * rule[1]
                        if fabsf(colour) > 0.48:  # Colour never outweighs a place that is sure.
                            colour = 0.48 if colour > 0 else -0.48
                        mask[y, x] = rule[0] + colour > 0
