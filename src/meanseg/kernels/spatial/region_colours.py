# cython: infer_types=True
"""Each pixel's texton, and the co-occurrence of textons."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, uint8_t


def farthest_points(
    modes: cython.const[cython.double][:, ::1],
    weights: cython.const[cython.Py_ssize_t][::1],
    most: cython.Py_ssize_t,
) -> np.ndarray:
    """Pick modes one by one, each time the one whose pixels those so far describe worst."""
    picks = np.zeros(min(most, modes.shape[0]), np.intp)
    pick: cython.Py_ssize_t[::1] = picks
    gaps: cython.double[::1] = np.full(modes.shape[0], 1e9)
    gap: cython.double
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    c: cython.Py_ssize_t
    with cython.nogil:
        for k in range(pick.shape[0]):
            for i in range(modes.shape[0]):
                if gaps[i] * weights[i] > gaps[pick[k]] * weights[pick[k]]:
                    pick[k] = i
            for i in range(modes.shape[0]):
                gap = 0
                for c in range(3):
                    gap += (modes[i, c] - modes[pick[k], c]) * (modes[i, c] - modes[pick[k], c])
                gaps[i] = min(gaps[i], gap)
    return picks


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _nearest(
    modes: cython.pointer[cython.const[cython.float]], count: cython.int, cell: int32_t
) -> uint8_t:
    """The nearest of 3 x `count` modes to the middle of a cell of `classify`."""
    light: cython.float = 2 * (cell & 63) + 1
    a: cython.float = 3 * (cell >> 14) - 240
    b: cython.float = 3 * ((cell >> 6) & 255) - 240
    best: int32_t = 0x7FFFFFFF
    k: cython.int
    for k in range(count):
        dl, da, db = modes[k] - light, modes[count + k] - a, modes[2 * count + k] - b
        # With the mode's number in the low bits, a plain minimum finds it, and vectorises.
        best = min(best, cython.cast(int32_t, dl * dl + da * da + db * db) << 8 | k)
    return best & 255


def classify(
    lab: cython.const[cython.float][:, :, ::1],
    modes: cython.const[cython.float][:, ::1],
    roughness: cython.const[uint8_t][:, ::1],
    grades: cython.int,
) -> np.ndarray:
    """Each pixel's texton: `grades` x its nearest of the 3 x k `modes` + its half-size `roughness`.

    Colours are rounded to cells of 2 x 3 x 3, and each cell is searched for once.
    """
    width = lab.shape[2]
    result = np.empty((lab.shape[1], width), np.uint8)
    textons: uint8_t[:, ::1] = result
    known: uint8_t[::1] = np.zeros(160 << 14, np.uint8)
    cells: int32_t[::1] = np.empty(width, np.int32)
    third: cython.float = 1.0 / 3
    middle: cython.float = 80.5  # Doubled, a and b of sRGB lie within ±220.
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(lab.shape[1]):
            for x in range(width):
                a = cython.cast(int32_t, lab[1, y, x] * third + middle)
                b = cython.cast(int32_t, lab[2, y, x] * third + middle)
                cells[x] = a << 14 | b << 6 | cython.cast(int32_t, lab[0, y, x]) >> 1
            for x in range(width):
                cell = cells[x]
                if not known[cell]:
                    known[cell] = 1 + _nearest(cython.address(modes[0, 0]), modes.shape[1], cell)
                textons[y, x] = (known[cell] - 1) * grades + roughness[y >> 1, x >> 1]
    return result


def cooccurrence(
    textons: cython.const[uint8_t][:, ::1],
    valid: cython.const[uint8_t][:, ::1],
    count: cython.Py_ssize_t,
    reach: cython.Py_ssize_t,
) -> np.ndarray:
    """How often each two textons lie `reach` pixels apart, from a quarter of the pixels."""
    result = np.zeros((count, count), np.int32)
    pairs: int32_t[:, ::1] = result
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(0, textons.shape[0], 2):
            for x in range(0, textons.shape[1], 2):
                if x + reach < textons.shape[1]:
                    pairs[textons[y, x], textons[y, x + reach]] += valid[y, x] & valid[y, x + reach]
                if y + reach < textons.shape[0]:
                    pairs[textons[y, x], textons[y + reach, x]] += valid[y, x] & valid[y + reach, x]
    return result + result.T


def diffuse(
    counts: cython.const[cython.float][:, :],
    shares: cython.const[cython.float][:, ::1],
    out: cython.float[:, :],
) -> None:
    """Add `counts` @ `shares` to `out`, whose rows are contiguous. Most counts are 0."""
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for i in range(counts.shape[0]):
            row = cython.address(out[i, 0])
            for j in range(counts.shape[1]):
                count, share = counts[i, j], cython.address(shares[j, 0])
                if count:
                    for k in range(shares.shape[1]):
                        row[k] += count * share[k]
