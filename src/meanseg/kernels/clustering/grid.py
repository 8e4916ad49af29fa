# cython: infer_types=True
"""The steps of α-MeanShift++ on weighted cells.

A position is a cell and a fixed-point offset within it. Sums of positions are integers that may
wrap around, and are exact again once taken relative to a nearby cell. So no order of points and no
way of summing a window can change a result, and a point alone in its window stays put to the bit.
"""

import cython
import numpy as np
from cython.cimports.libc.math import sqrt
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t

FEW_CELLS = 200
"""So few cells are done sooner than the GIL could be handed to another thread and back."""
FEW = cython.declare(cython.Py_ssize_t, FEW_CELLS)


@cython.final
@cython.cclass
class Climber:
    """Weighted points on their way to the modes. It takes over `homes` and `offsets`."""

    to_sort = cython.declare(tuple, visibility="readonly")
    to_sum = cython.declare(tuple, visibility="readonly")
    """The arrays for a `Sorter` and for `Windows`, which do the other parts of a step."""

    axes: cython.Py_ssize_t
    bits: cython.int
    # The points: where the cells of the step before have moved to.
    points: cython.Py_ssize_t
    homes: int64_t[:, ::1]
    offsets: int64_t[:, ::1]
    weights: int64_t[::1]
    names: int32_t[::1]
    order: int32_t[::1]
    # The occupied cells, sorted. Cell i holds the points order[starts[i] : starts[i + 1]].
    count: cython.Py_ssize_t
    cells: int64_t[:, ::1]
    sums: uint64_t[:, ::1]
    totals: uint64_t[:, ::1]
    starts: int32_t[::1]
    # A cell is named after one of the first points in it; the others have that name as parent.
    parents: int32_t[::1]
    cell_names: int32_t[::1]

    def __init__(
        self, homes: np.ndarray, offsets: np.ndarray, weights: np.ndarray, bits: cython.int
    ) -> None:
        self.points, self.axes = homes.shape
        self.homes, self.offsets, self.weights, self.bits = homes, offsets, weights.copy(), bits
        numbers = np.empty((5, self.points + 1), np.int32)
        numbers[:] = np.arange(self.points + 1, dtype=np.int32)
        self.names, self.parents, self.cell_names, self.starts, self.order = numbers
        cells = np.empty_like(homes)
        sums, totals = np.empty((2, self.points, self.axes + 1), np.uint64)
        self.cells, self.sums, self.totals = cells, sums, totals
        self.to_sort, self.to_sum = (homes, numbers[4]), (cells, sums, totals)

    def gather(self) -> int:
        """Collect the sorted points into cells, and say how many those are."""
        if self.points <= FEW:
            self._gather()
        else:
            with cython.nogil:
                self._gather()
        return self.count

    def move(self, push: cython.double, from_means: cython.bint) -> float:
        """Move the points of each cell, whose window is summed, to m + push (m - c).

        They become one point. Returns how far all the weight went, in cell sides.
        """
        if self.points <= FEW:
            moved = self._move(push, from_means)
        else:
            with cython.nogil:
                moved = self._move(push, from_means)
        return moved

    def outcome(self) -> tuple:
        """The cell, from 0, that each of the first points is in, and each cell's mean in sides."""
        classes = np.empty(self.homes.shape[0], np.int32)
        means = np.empty((self.count, self.axes))
        found: int32_t[::1] = classes
        mean: cython.double[:, ::1] = means
        one: cython.double = cython.cast(int64_t, 1) << self.bits
        i: cython.Py_ssize_t
        k: cython.Py_ssize_t
        with cython.nogil:
            for i in range(self.count):
                found[self.cell_names[i]] = i
                for k in range(self.axes):
                    mean[i, k] = self.cells[i, k] + self._mean(self.sums, i, k) / one
            for i in range(found.shape[0]):
                name = cython.cast(int32_t, i)
                while self.parents[name] != name:
                    self.parents[name] = self.parents[self.parents[name]]
                    name = self.parents[name]
                found[i] = found[name]
        return classes, means

    @cython.cfunc
    @cython.inline
    @cython.nogil
    @cython.exceptval(check=False)
    def _mean(
        self, sums: uint64_t[:, ::1], i: cython.Py_ssize_t, k: cython.Py_ssize_t
    ) -> cython.double:
        """The mean on axis k that row i of `sums` stands for, as an offset from cell i."""
        corner: uint64_t = cython.cast(uint64_t, self.cells[i, k]) << self.bits
        total: cython.double = cython.cast(int64_t, sums[i, 1 + k] - sums[i, 0] * corner)
        return total / cython.cast(int64_t, sums[i, 0])

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _gather(self) -> cython.void:
        axes: cython.Py_ssize_t = self.axes
        cell: cython.Py_ssize_t = -1
        i: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for i in range(self.points):
            point = self.order[i]
            k = 0
            while i and k < axes and self.homes[point, k] == self.cells[cell, k]:
                k += 1
            if k < axes:
                cell += 1
                self.starts[cell], self.cell_names[cell] = i, self.names[point]
                self.sums[cell, 0] = 0
                for k in range(axes):
                    self.cells[cell, k], self.sums[cell, 1 + k] = self.homes[point, k], 0
            self.parents[self.names[point]] = self.cell_names[cell]
            self.sums[cell, 0] += self.weights[point]
            for k in range(axes):
                corner = cython.cast(uint64_t, self.homes[point, k]) << self.bits
                self.sums[cell, 1 + k] += self.weights[point] * (corner + self.offsets[point, k])
        self.count = cell + 1
        self.starts[self.count] = self.points

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _move(self, push: cython.double, from_means: cython.bint) -> cython.double:
        one: int64_t = cython.cast(int64_t, 1) << self.bits
        moved: cython.double = 0
        square: cython.double
        target: int64_t
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for i in range(self.count):
            square = 0
            for k in range(self.axes):
                window, own = self._mean(self.totals, i, k), self._mean(self.sums, i, k)
                exact = window + push * (window - own)
                square += (exact - own) * (exact - own)
                self.totals[i, 1 + k] = cython.cast(int64_t, exact + (0.5 if exact > 0 else -0.5))
            if from_means:
                moved += self.sums[i, 0] * sqrt(square)
                continue
            for j in range(self.starts[i], self.starts[i + 1]):
                square = 0
                for k in range(self.axes):
                    target = self.totals[i, 1 + k]
                    gap = cython.cast(cython.double, target - self.offsets[self.order[j], k])
                    square += gap * gap
                moved += self.weights[self.order[j]] * sqrt(square)
        for i in range(self.count):
            self.weights[i], self.names[i] = self.sums[i, 0], self.cell_names[i]
            for k in range(self.axes):
                target = self.totals[i, 1 + k]
                self.homes[i, k] = self.cells[i, k] + (target >> self.bits)
                self.offsets[i, k] = target & one - 1
        self.points = self.count
        return moved / one
