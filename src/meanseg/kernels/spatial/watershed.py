# cython: infer_types=True
"""A watershed on the cracks between pixels, with no basin under a given size.

A crack's level is a byte. At 0, between equal pixels, it always gives way. At 255, on the edge of
the picture or the mask, it never does.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int32_t, uint8_t

Nodes = cython.typedef(cython.pointer[int32_t])
Crack = cython.struct(one=int32_t, other=int32_t, level=int32_t)


def crack_levels(
    lab: cython.const[cython.float][:, :, ::1],
    smooth: cython.const[cython.float][:, :, ::1],
    slope: cython.const[cython.float][:, ::1],
    valid: cython.const[uint8_t][:, ::1],
) -> np.ndarray:
    """2 x (H + 1) x W, from row 1: the level of the crack right of each pixel, and below it.

    The level blends the `slope` on both sides with the step in `smooth` across the crack.
    """
    height, width = slope.shape[0], slope.shape[1]
    result = np.full((2, height + 1, width), 255, np.uint8)
    levels: uint8_t[:, :, ::1] = result
    lines: cython.float[:, ::1] = np.empty((2, width), np.float32)
    steps, changes = cython.address(lines[0, 0]), cython.address(lines[1, 0])
    scale: cython.float = 60
    blend: cython.float = 0.4  # From 0.6, the pixels along a sharp edge would form slivers.
    top: cython.float = 253
    down: cython.Py_ssize_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for down in range(2):
            reach, count = width if down else 1, width - 1 + down
            for y in range(height - down):
                _distances(cython.address(smooth[0, y, 0]), height * width, reach, count, steps)
                _distances(cython.address(lab[0, y, 0]), height * width, reach, count, changes)
                steep, inside = cython.address(slope[y, 0]), cython.address(valid[y, 0])
                out = cython.address(levels[down, y + 1, 0])
                for x in range(count):
                    rise = scale * sqrtf(
                        sqrtf(steep[x] + steep[x + reach] + blend * sqrtf(steps[x]))
                    )
                    out[x] = (1 + cython.cast(int32_t, min(rise, top))) * (changes[x] > 0)
                for x in range(count):
                    out[x] |= (inside[x] & inside[x + reach]) - 1
    return result


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _distances(
    row: cython.pointer[cython.const[cython.float]],
    plane: cython.Py_ssize_t,
    reach: cython.Py_ssize_t,
    count: cython.Py_ssize_t,
    squares: cython.pointer[cython.float],
) -> cython.void:
    """The squared distances, over three planes, from a row's pixels to those `reach` further on."""
    x: cython.Py_ssize_t
    for x in range(count):
        dl = row[x] - row[x + reach]
        da = row[plane + x] - row[plane + x + reach]
        db = row[2 * plane + x] - row[2 * plane + x + reach]
        squares[x] = dl * dl + da * da + db * db


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _drain(outlets: Nodes, sizes: Nodes, count: int32_t, basins: Nodes) -> int32_t:
    """Follow each node's outlet to the end, number the `basins` so made, and count them.

    Outlets end in a node that is its own, or in two that are each other's. `sizes` become those
    of the basins. Nodes of size 0 get basin 0.
    """
    found: int32_t = 1
    i: int32_t
    for i in range(count):
        outlets[i] = i if (outlets[outlets[i]] == i) & (i < outlets[i]) else outlets[i]
    for i in range(count - 1, -1, -1):  # Shortcuts, which make the loop below predictable.
        outlets[i] = outlets[outlets[i]]
    for i in range(count):
        root = outlets[outlets[outlets[i]]]
        while outlets[root] != root:
            root = outlets[root]
        outlets[i] = root
    for i in range(count):
        is_new: int32_t = (outlets[i] == i) & (sizes[i] > 0)
        basins[i] = found * is_new
        found += is_new
    for i in range(count):
        outlets[i] = basins[outlets[i]]
    for i in range(count):
        basins[i], outlets[i], sizes[i] = outlets[i], sizes[i], 0
    for i in range(count):
        sizes[basins[i]] += outlets[i]
    return found


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _spill(
    cracks: cython.pointer[Crack],
    length: int32_t,
    sizes: Nodes,
    count: int32_t,
    least: int32_t,
    outlets: Nodes,
) -> cython.void:
    """Find the neighbour that each basin spills into: over its lowest crack, if it is too small."""
    none: int32_t = 255 << 23
    i: int32_t
    for i in range(count):
        outlets[i] = none
    for i in range(length):
        key = cracks[i].level << 23 | i
        outlets[cracks[i].one] = min(outlets[cracks[i].one], key)
        outlets[cracks[i].other] = min(outlets[cracks[i].other], key)
    for i in range(count):
        lowest = cracks + (outlets[i] & 0x7FFFFF)
        spills: cython.bint = outlets[i] < (none if sizes[i] < least else 1 << 23)
        outlets[i] = lowest.one + lowest.other - i if spills else i


def flood(
    levels: cython.const[uint8_t][:, :, ::1], valid: cython.const[uint8_t][:, ::1], least: int32_t
) -> tuple:
    """In rounds, as Borůvka's algorithm does, join each basin under `least` pixels to another.

    Returns the H x W basins, from 1 and with 0 where masked, and their number. For up to 4 MP.
    """
    width: int32_t = valid.shape[1]
    size: int32_t = valid.shape[0] * width
    result = np.empty((valid.shape[0], width), np.int32)
    numbers: int32_t[::1] = result.reshape(-1)
    space: int32_t[:, ::1] = np.empty((4, size + 1), np.int32)
    outlets, sizes = cython.address(space[0, 0]), cython.address(space[1, 0])
    basins, final = cython.address(space[2, 0]), cython.address(space[3, 0])
    store: int32_t[:, ::1] = np.empty((2 * size + 1, 3), np.int32)
    cracks = cython.cast(cython.pointer[Crack], cython.address(store[0, 0]))
    right, below = cython.address(levels[0, 1, 0]), cython.address(levels[1, 1, 0])
    inside, first = cython.address(valid[0, 0]), cython.address(numbers[0])
    limit: int32_t = 255 << 2 if least > 1 else 1 << 2
    length: int32_t = 0
    kept: int32_t
    key: int32_t
    i: int32_t
    with cython.nogil:
        for i in range(size):  # The first round reads the grid. Ties go to the earlier crack.
            key = min(below[i - width] << 2, right[i - 1] << 2 | 1)
            key = min(key, right[i] << 2 | 2, below[i] << 2 | 3)
            reach: int32_t = 1 if (key + 1) & 2 else width
            outlets[i] = i + (reach if key & 2 else -reach) * (key < limit)
        for i in range(size):
            sizes[i] = inside[i]
        sizes[size] = 0
        count = firsts = _drain(outlets, sizes, size, first)
        for i in range(size):
            cracks[length] = Crack(first[i], first[min(i + 1, size - 1)], right[i])
            length += (cracks[length].one != cracks[length].other) & (right[i] < 255)
            cracks[length] = Crack(first[i], first[min(i + width, size - 1)], below[i])
            length += (cracks[length].one != cracks[length].other) & (below[i] < 255)
        for i in range(firsts):
            final[i] = i
        while length:
            _spill(cracks, length, sizes, count, least, outlets)
            count, kept = _drain(outlets, sizes, count, basins), 0
            for i in range(firsts):
                final[i] = basins[final[i]]
            for i in range(length):
                one, other, level = basins[cracks[i].one], basins[cracks[i].other], cracks[i].level
                cracks[kept] = Crack(one, other, level)
                kept += (one != other) & ((min(sizes[one], sizes[other]) < least) | (level == 0))
            length = kept
        for i in range(size):
            first[i] = final[first[i]]
    return result, count - 1
