# cython: infer_types=True
"""The steps of α-MeanShift++ on weighted cells.

A position is a cell and a fixed-point offset within it. Sums of positions are integers that may
wrap around, and are exact again once taken relative to a nearby cell. So no order of points and no
way of summing a window can change a result, and a point alone in its window stays put to the bit.
"""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY, exp, sqrt
from cython.cimports.libc.stdint import int32_t, int64_t, uint64_t
from cython.cimports.libc.string import memcpy, memset

Indices = cython.typedef(cython.pointer[int32_t])
Words = cython.typedef(cython.pointer[uint64_t])

TABLE_AXES = cython.declare(cython.const[cython.int], 4)
MOST_BITS = cython.declare(cython.const[cython.int], 1 << 14)
TABLE_WORDS = cython.declare(cython.const[cython.int], 1 << 19)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _sort(
    order: Indices,
    count: cython.Py_ssize_t,
    keys: cython.pointer[int64_t],
    stride: cython.Py_ssize_t,
    spare: Indices,
) -> cython.void:
    """Stable radix sort of `order` by `keys[index * stride]`."""
    starts = cython.declare(int32_t[257])
    low: int64_t = keys[order[0] * stride]
    high: int64_t = low
    shift: cython.int = 0
    i: cython.Py_ssize_t
    for i in range(count):
        low, high = min(low, keys[order[i] * stride]), max(high, keys[order[i] * stride])
    while high - low >> shift:
        digits: cython.Py_ssize_t = min(high - low >> shift, 255) + 1
        memset(starts, 0, (digits + 1) * 4)
        for i in range(count):
            starts[(keys[order[i] * stride] - low >> shift & 255) + 1] += 1
        for i in range(digits):
            starts[i + 1] += starts[i]
        for i in range(count):
            start = cython.address(starts[keys[order[i] * stride] - low >> shift & 255])
            spare[start[0]] = order[i]
            start[0] += 1
        memcpy(order, spare, count * 4)
        shift += 8


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(total: Words, part: Words, width: cython.Py_ssize_t, sign: int64_t = 1) -> cython.void:
    k: cython.Py_ssize_t
    if width == 4:  # A constant unrolls the loop for colours.
        for k in range(4):
            total[k] += sign * part[k]
    else:
        for k in range(width):
            total[k] += sign * part[k]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _lowest_bit(word: uint64_t) -> cython.int:
    """Its index, read from the exponent of the float that it makes."""
    power: cython.double = cython.cast(int64_t, word & -word)
    memcpy(cython.address(word), cython.address(power), 8)
    return (word >> 52 & 2047) - 1023


@cython.final
@cython.cclass
class Windows:
    """Sums the rows of `sums` over the window of each of the sorted, distinct `cells`.

    It splits the cells by one axis after another, passing on only those within reach. A part is
    finished by a summed-area table if it is dense, by bit sets if it is sparse, or pair by pair if
    it is small, so memory follows the occupied cells, not the possible ones.
    """

    cells: int64_t[:, ::1]
    sums: uint64_t[:, ::1]
    totals: uint64_t[:, ::1]
    lists: int32_t[:, ::1]
    table: uint64_t[::1]
    base: int64_t[::1]
    size: int64_t[::1]
    stride: int64_t[::1]
    axes: cython.Py_ssize_t
    r: int64_t

    def __init__(self, cells: np.ndarray, sums: np.ndarray, totals: np.ndarray, r: int64_t) -> None:
        self.cells, self.sums, self.totals, self.r = cells, sums, totals, r
        self.axes = self.cells.shape[1]
        self.lists = np.empty((self.axes + 1, self.cells.shape[0]), np.int32)
        self.table = np.empty(TABLE_WORDS, np.uint64)
        self.base, self.size, self.stride = np.empty((3, self.axes + 1), np.int64)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def visit(
        self,
        axis: cython.Py_ssize_t,
        asking: Indices,
        askers: cython.Py_ssize_t,
        near: Indices,
        count: cython.Py_ssize_t,
    ) -> cython.void:
        """The cells `asking` agree on the axes before `axis`, where all of `near` are in reach."""
        if askers <= 3 or askers * count <= 400:
            self._by_pairs(axis, asking, askers, near, count)
            return
        self._bound(axis, near, count)
        if self.axes - axis <= TABLE_AXES and self._by_table(axis, asking, askers, near, count):
            return
        is_wide: cython.bint = self.axes - axis > 3 and count <= MOST_BITS
        if is_wide and self._by_bits(axis, asking, askers, near, count):
            return
        ranked: Indices = near
        if axis:
            ranked = cython.address(self.lists[axis, 0])
            memcpy(ranked, near, count * 4)
            keys = cython.address(self.cells[0, axis])
            _sort(ranked, count, keys, self.axes, cython.address(self.lists[0, 0]))
        first: cython.Py_ssize_t = 0
        last: cython.Py_ssize_t = 0
        low: cython.Py_ssize_t = 0
        high: cython.Py_ssize_t = 0
        while first < askers:
            here = self.cells[asking[first], axis]
            while last < askers and self.cells[asking[last], axis] == here:
                last += 1
            while low < count and self.cells[ranked[low], axis] < here - self.r:
                low += 1
            while high < count and self.cells[ranked[high], axis] <= here + self.r:
                high += 1
            self.visit(axis + 1, asking + first, last - first, ranked + low, high - low)
            first = last

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _by_pairs(
        self,
        axis: cython.Py_ssize_t,
        asking: Indices,
        askers: cython.Py_ssize_t,
        near: Indices,
        count: cython.Py_ssize_t,
    ) -> cython.void:
        axes: cython.Py_ssize_t = self.axes
        cells: cython.pointer[int64_t] = cython.address(self.cells[0, 0])
        within: Indices = cython.address(self.lists[0, 0])
        reach: uint64_t = 2 * self.r
        left: cython.Py_ssize_t
        kept: cython.Py_ssize_t
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for i in range(askers):
            source, left = near, count
            for k in range(axis, axes):  # Sifting axis by axis has no branch to mispredict.
                low, kept = cells[asking[i] * axes + k] - self.r, 0
                for j in range(left):
                    other = source[j]
                    within[kept] = other
                    kept += cython.cast(uint64_t, cells[other * axes + k] - low) <= reach
                source, left = within, kept
            total = cython.address(self.totals[asking[i], 0])
            memset(total, 0, (axes + 1) * 8)
            for j in range(left):
                _add(total, cython.address(self.sums[source[j], 0]), axes + 1)

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _by_bits(
        self,
        axis: cython.Py_ssize_t,
        asking: Indices,
        askers: cython.Py_ssize_t,
        near: Indices,
        count: cython.Py_ssize_t,
    ) -> cython.bint:
        """Sift 64 cells at once, with the set of those up to each coordinate of each axis."""
        words: cython.Py_ssize_t = (count + 63) // 64
        within: Words = cython.address(self.table[0])
        used: cython.Py_ssize_t = words
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for k in range(axis, self.axes):
            self.stride[k] = used
            used += min(self.size[k], TABLE_WORDS) * words
        if used > min(TABLE_WORDS, askers * count):
            return False

        memset(within, 0, used * 8)
        for k in range(axis, self.axes):
            sets = within + self.stride[k]
            for j in range(count):
                row = self.cells[near[j], k] - self.base[k]
                sets[row * words + j // 64] |= cython.cast(uint64_t, 1) << j % 64
            for j in range(words, self.size[k] * words):
                sets[j] |= sets[j - words]
        for i in range(askers):
            memset(within, 255, words * 8)
            for k in range(axis, self.axes):
                here = self.cells[asking[i], k] - self.base[k]
                below = within + self.stride[k] + max(here - self.r - 1, 0) * words
                up_to = within + self.stride[k] + min(here + self.r, self.size[k] - 1) * words
                for j in range(words):
                    within[j] &= up_to[j] ^ below[j]
            total = cython.address(self.totals[asking[i], 0])
            memset(total, 0, (self.axes + 1) * 8)
            for j in range(words):
                word = within[j]
                while word:
                    other = near[64 * j + _lowest_bit(word)]
                    _add(total, cython.address(self.sums[other, 0]), self.axes + 1)
                    word &= word - 1
        return True

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _bound(
        self, axis: cython.Py_ssize_t, near: Indices, count: cython.Py_ssize_t
    ) -> cython.void:
        """Find the box around `near` on the remaining axes, with an empty first layer on each."""
        j: cython.Py_ssize_t
        k: cython.Py_ssize_t
        for k in range(axis, self.axes):
            low = high = self.cells[near[0], k]
            for j in range(count):
                low, high = min(low, self.cells[near[j], k]), max(high, self.cells[near[j], k])
            self.base[k], self.size[k] = low - 1, high - low + 2

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _by_table(
        self,
        axis: cython.Py_ssize_t,
        asking: Indices,
        askers: cython.Py_ssize_t,
        near: Indices,
        count: cython.Py_ssize_t,
    ) -> cython.bint:
        """Use a summed-area table over the remaining axes, unless that would not pay."""
        rest: cython.Py_ssize_t = self.axes - axis
        width: cython.Py_ssize_t = self.axes + 1
        table: Words = cython.address(self.table[0])
        base, size = cython.address(self.base[axis]), cython.address(self.size[axis])
        stride = cython.address(self.stride[0])
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        k: cython.Py_ssize_t
        corner: cython.Py_ssize_t
        sign: int64_t
        at: int64_t
        stride[0] = width
        for k in range(rest):
            stride[k + 1] = stride[k] * min(size[k], TABLE_WORDS)
            if stride[k + 1] > min(TABLE_WORDS, width * count * (2 * self.r + 1)):
                return False

        memset(table, 0, stride[rest] * 8)
        for j in range(count):
            at = 0
            for k in range(rest):
                at += (self.cells[near[j], axis + k] - base[k]) * stride[k]
            _add(table + at, cython.address(self.sums[near[j], 0]), width)
        for k in range(rest):
            at, back = 0, stride[k]
            while at < stride[rest]:
                for j in range(at + back, at + stride[k + 1]):
                    table[j] += table[j - back]
                at += stride[k + 1]
        for i in range(askers):
            total = cython.address(self.totals[asking[i], 0])
            memset(total, 0, width * 8)
            for corner in range(1 << rest):
                at, sign = 0, 1
                for k in range(rest):
                    here = self.cells[asking[i], axis + k] - base[k]
                    if corner >> k & 1:
                        at, sign = at + max(here - self.r - 1, 0) * stride[k], -sign
                    else:
                        at += min(here + self.r, size[k] - 1) * stride[k]
                _add(total, table + at, width, sign)
        return True


@cython.final
@cython.cclass
class Climber:
    """Weighted points on their way to the modes. It takes over `cells` and `offsets`."""

    steps = cython.declare(int64_t, visibility="readonly")
    moved = cython.declare(cython.double, visibility="readonly")
    """How far the last step moved all the weight, in cell sides."""
    count = cython.declare(cython.Py_ssize_t, visibility="readonly")
    """The number of occupied cells."""

    axes: cython.Py_ssize_t
    bits: cython.int
    kappa: cython.double
    gamma: cython.double
    # The points: where the cells of the step before have moved to.
    points: cython.Py_ssize_t
    homes: int64_t[:, ::1]
    offsets: int64_t[:, ::1]
    weights: int64_t[::1]
    names: int32_t[::1]
    order: int32_t[::1]
    # The occupied cells, sorted. Cell i holds the points order[starts[i] : starts[i + 1]].
    cells: int64_t[:, ::1]
    sums: uint64_t[:, ::1]
    totals: uint64_t[:, ::1]
    starts: int32_t[::1]
    everyone: int32_t[::1]
    spare: int32_t[::1]
    # A cell is named after one of the first points in it; the others have that name as parent.
    parents: int32_t[::1]
    cell_names: int32_t[::1]
    windows: Windows

    def __init__(
        self,
        cells: np.ndarray,
        offsets: np.ndarray,
        weights: np.ndarray,
        bits: cython.int,
        r: int64_t,
        kappa: cython.double,
        gamma: cython.double,
    ) -> None:
        self.points, self.axes = cells.shape
        self.bits, self.kappa, self.gamma, self.moved = bits, kappa, gamma, INFINITY
        self.homes, self.offsets, self.weights = cells, offsets, weights.copy()
        numbers = np.tile(np.arange(self.points + 1, dtype=np.int32), (7, 1))
        self.names, self.parents, self.cell_names, self.everyone = numbers[:4]
        self.order, self.starts, self.spare = numbers[4:]
        occupied = np.empty_like(cells)
        sums, totals = np.empty((2, self.points, self.axes + 1), np.uint64)
        self.cells, self.sums, self.totals = occupied, sums, totals
        self.windows = Windows(occupied, sums, totals, r)
        with cython.nogil:
            self._gather()

    def run(self, tolerance: cython.double, last_step: int64_t, effort: int64_t) -> None:
        """Step until one moves less than `tolerance`, or `last_step`, or `effort` cells moved."""
        everyone: Indices = cython.address(self.everyone[0])
        with cython.nogil:
            while effort > 0 and self.moved >= tolerance and self.steps < last_step:
                effort -= self.count
                self.windows.visit(0, everyone, self.count, everyone, self.count)
                self._move()

    def sum_windows(self, first: cython.Py_ssize_t, last: cython.Py_ssize_t) -> None:
        """The costly half of a step, for some of the cells. Threads can each take their own."""
        cells, reach = np.asarray(self.cells), self.windows.r
        windows: Windows = Windows(cells, np.asarray(self.sums), np.asarray(self.totals), reach)
        everyone: Indices = cython.address(self.everyone[0])
        low: cython.Py_ssize_t = first
        high: cython.Py_ssize_t = last
        with cython.nogil:
            while low and self.cells[low - 1, 0] >= self.cells[first, 0] - reach:
                low -= 1
            while high < self.count and self.cells[high, 0] <= self.cells[last - 1, 0] + reach:
                high += 1
            windows.visit(0, everyone + first, last - first, everyone + low, high - low)

    def finish_step(self) -> None:
        """The other half, once all windows are summed."""
        with cython.nogil:
            self._move()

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
        """Collect the points into cells."""
        axes: cython.Py_ssize_t = self.axes
        order: Indices = cython.address(self.order[0])
        cell: cython.Py_ssize_t = -1
        i: cython.Py_ssize_t
        k: cython.Py_ssize_t
        memcpy(order, cython.address(self.everyone[0]), self.points * 4)
        for k in range(axes - 1, -1, -1):
            keys = cython.address(self.homes[0, k])
            _sort(order, self.points, keys, axes, cython.address(self.spare[0]))
        for i in range(self.points):
            point = order[i]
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
    def _move(self) -> cython.void:
        """Move each cell's points to their target, where they become one point."""
        push: cython.double = self.kappa * exp(-self.gamma * self.steps)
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
            if self.steps == 0:  # The first step is measured from the cell's mean.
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
        self.points, self.moved = self.count, moved / one
        self.steps += 1
        self._gather()
