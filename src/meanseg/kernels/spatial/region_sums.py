# cython: infer_types=True
"""Sums over each superpixel and along each border. They add when superpixels merge."""

import cython
import numpy as np
from cython.cimports.libc.math import sqrtf
from cython.cimports.libc.stdint import int32_t, uint8_t

MOMENTS = 7
"""A superpixel's sums: 1, x, y, x² + y², L, a, b."""
CUES = ("slope", "sharpness", "cleanness", "chroma_step", "orientation_step", "negative_pmi")
"""A border's sums after its length; see `Cracks`."""
DIRECTED = 4
"""The last of a border's sums, which change sign with the side that they are seen from."""


def sum_superpixels(
    superpixels: cython.const[int32_t][:, ::1],
    lab: cython.const[cython.float][:, :, ::1],
    textons: cython.const[uint8_t][:, ::1],
    textures: cython.const[uint8_t][:, ::1],
    unit: cython.float,
    moments: cython.float[:, ::1],
    texton_counts: cython.float[:, :],
    texture_counts: cython.float[:, :],
) -> None:
    """Add each pixel to its superpixel's rows. Places are from the centre, a pixel `unit` wide."""
    height, width = superpixels.shape[0], superpixels.shape[1]
    sums = cython.declare(cython.float[7])
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    i: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            x, down = 0, unit * (2 * y + 1 - height) / 2
            while x < width:
                superpixel, start = superpixels[y, x], x
                sums[:] = [0, 0, 0, 0, 0, 0, 0]
                texton_count = cython.address(texton_counts[superpixel, 0])
                texture_count = cython.address(texture_counts[superpixel, 0])
                while x < width and superpixels[y, x] == superpixel:
                    for i in range(3):
                        sums[4 + i] += lab[i, y, x]
                    texton_count[textons[y, x]] += 1
                    texture_count[textures[y >> 1, x >> 1]] += 1
                    x += 1
                sums[0], across = x - start, unit * (start + x - width) / 2
                sums[1], sums[2] = sums[0] * across, sums[0] * down
                sums[3] = sums[0] * (across * across + down * down + (sums[0] * unit) ** 2 / 12)
                for i in range(7):
                    moments[superpixel, i] += sums[i]


@cython.final
@cython.cclass
class Cracks:
    """What is measured where two pixels of different superpixels touch.

    `slope` is the gradient of the smoothed colours, and sharpness how much of it is `fine`, as it
    is where a picture is in focus. Cleanness nears 1 at a step between flat areas, as in a drawing.
    The steps are those of `coarse` across the crack.
    """

    slope: cython.const[cython.float][:, ::1]
    fine: cython.const[cython.float][:, ::1]
    coarse: cython.const[cython.float][:, :, ::1]
    textons: cython.const[uint8_t][:, ::1]
    negative_pmi: cython.const[cython.float][:, ::1]

    def __init__(self, slope, fine, coarse, textons, negative_pmi) -> None:
        """`coarse` is at a quarter of the size, with a margin of one: a, b and orientation."""
        self.slope, self.fine, self.coarse = slope, fine, coarse
        self.textons, self.negative_pmi = textons, negative_pmi

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _add_crack(
        self,
        y: cython.Py_ssize_t,
        x: cython.Py_ssize_t,
        down: cython.Py_ssize_t,
        sign: cython.float,
        sums: cython.pointer[cython.float],
    ) -> cython.void:
        """Add the crack below or to the right of a pixel. The last four sums have a direction."""
        right = 1 - down
        y2, x2 = y + down, x + right
        row, column = (y + 4 - down) >> 2, (x + 4 - right) >> 2
        near = cython.address(self.coarse[row, column, 0])
        far = cython.address(self.coarse[row + down, column + right, 0])
        da, db = far[0] - near[0], far[1] - near[1]
        turn, twist = far[2] - near[2], far[3] - near[3]
        y0, y3 = max(y - 2 * down, 0), min(y2 + 2 * down, self.textons.shape[0] - 1)
        x0, x3 = max(x - 2 * right, 0), min(x2 + 2 * right, self.textons.shape[1] - 1)
        clutter = self.fine[y0, x0] + self.fine[y3, x3]
        slope, fine = self.slope[y, x] + self.slope[y2, x2], self.fine[y, x] + self.fine[y2, x2]
        one: cython.float = 1
        sums[0] += one
        sums[1] += slope
        sums[2] += fine / (slope + one)
        sums[3] += slope / (slope + 30 * clutter + 2)
        sums[4] += sqrtf(da * da + db * db)
        sums[5] += sqrtf(turn * turn + twist * twist)
        sums[6] += self.negative_pmi[self.textons[y0, x0], self.textons[y3, x3]]
        sums[7] += sign * right
        sums[8] += sign * down
        sums[9] += sign * turn
        sums[10] += sign * twist

    def sum_borders(self, superpixels: cython.const[int32_t][:, ::1], count: int32_t) -> tuple:
        """The m x 2 pairs of superpixels that touch, lower first, and each border's sums."""
        height, width = superpixels.shape[0], superpixels.shape[1]
        # A planar graph has under three edges a node.
        pairs = np.empty((3 * count, 2), np.int32)
        table = np.zeros((3 * count, 1 + len(CUES) + DIRECTED), np.float32)
        ends: int32_t[:, ::1] = pairs
        sums: cython.float[:, ::1] = table
        latest: int32_t[::1] = np.full(count + 1, -1, np.int32)
        earlier: int32_t[::1] = np.empty(3 * count, np.int32)
        borders: int32_t = 0
        down: cython.Py_ssize_t
        x: cython.Py_ssize_t
        y: cython.Py_ssize_t
        with cython.nogil:
            for y in range(height):
                for down in range(2 if y + 1 < height else 1):
                    for x in range(width - 1 + down):
                        here, there = superpixels[y, x], superpixels[y + down, x + 1 - down]
                        if here == there or not here or not there:
                            continue
                        low, high = min(here, there), max(here, there)
                        border = latest[high]
                        while border >= 0 and ends[border, 0] != low:
                            border = earlier[border]
                        if border < 0:
                            border, earlier[borders] = borders, latest[high]
                            ends[border, 0], ends[border, 1], latest[high] = low, high, border
                            borders += 1
                        sign = 1 if here < there else -1
                        self._add_crack(y, x, down, sign, cython.address(sums[border, 0]))
        return pairs[:borders], table[:borders]
