# meanseg: wide vectors
"""Window sums for a group of queries at once.

The queries form a tree. Going down it, a point that is in the window of every query of a node is
summed once for them all, one that is in none is dropped, and only the shell between is passed on.
"""

import cython
import numpy as np
from cython.cimports.libc.math import exp
from cython.cimports.libc.string import memcpy
from cython.cimports.meanseg.kernels.clustering.ball_names import CHILD, END, FIRST, FLAT, GAUSSIAN

DEPTH = cython.declare(cython.int, 48)
"""Below this depth, which only contrived points reach, queries are answered one by one."""


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _square(
    a: cython.p_double, b: cython.p_double, d: cython.Py_ssize_t, limit: cython.double
) -> cython.double:
    """The squared distance between two points, or any number above `limit` if it is."""
    j: cython.Py_ssize_t = 0
    square: cython.double = 0
    while j + 4 <= d and square <= limit:
        first: cython.double = (a[j] - b[j]) ** 2 + (a[j + 2] - b[j + 2]) ** 2
        square += first + ((a[j + 1] - b[j + 1]) ** 2 + (a[j + 3] - b[j + 3]) ** 2)
        j += 4
    while j < d and square <= limit:
        square += (a[j] - b[j]) ** 2
        j += 1
    return square


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add(
    point: cython.p_double, d: cython.Py_ssize_t, weight: cython.double, total: cython.p_double
) -> cython.void:
    j: cython.Py_ssize_t
    for j in range(d):
        total[j] += weight * point[j]
    total[d] += weight


@cython.cclass
class Descent:
    """For any kernel and number of coordinates. Subclasses `sift` and `answer` faster for some.

    `group` is the tree of queries. `rows` lists the `points` that may lie in a window, and is
    shuffled. `total` sums any others, which lie in all of them.
    """

    SHRINK = 0.6
    """Sifting pays once a node's radius has fallen to this share of the last one sifted for."""

    def __init__(self, points, weights, rows, total, group, reach, kernel):
        self.points, self.weights, self.rows = points, weights, rows
        self.queries, self.order = group.points, group.order
        self.nodes, self.balls = group.nodes, group.balls()
        self.d, self.reach, self.kernel = self.points.shape[1], reach, kernel
        self.shrink = self.SHRINK
        self.shared = shared = np.empty((DEPTH + 1, self.d + 1))
        shared[0] = total
        self.sums = np.zeros((self.queries.shape[0], self.d + 1))

    def window_sums(self):
        """For each query, its window's weighted sum and then its weight."""
        with cython.nogil:
            self.descend(0, self.rows.shape[0], 1, 1e300)
        return self.sums

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def descend(
        self, node: cython.int, count: cython.Py_ssize_t, depth: cython.int, sifted: cython.double
    ) -> cython.void:
        """Answer a node, given the sum `shared[depth - 1]` and `count` undecided rows."""
        d: cython.Py_ssize_t = self.d
        total: cython.p_double = cython.address(self.shared[depth, 0])
        memcpy(total, total - (d + 1), (d + 1) * cython.sizeof(cython.double))
        first: cython.int = self.nodes[node, FIRST]
        end: cython.int = self.nodes[node, END]
        child: cython.int = self.nodes[node, CHILD]
        if self.balls[node, d] <= self.shrink * sifted and end - first > 3:
            sifted = self.balls[node, d]
            count = self.sift(node, count, total)
        if child and count > 4 and depth < DEPTH:
            self.descend(child, count, depth + 1, sifted)
            self.descend(child + 1, count, depth + 1, sifted)
            return
        while first < end:
            self.answer(first, min(end - first, 32), count, total)
            first += 32

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def sift(
        self, node: cython.int, count: cython.Py_ssize_t, total: cython.p_double
    ) -> cython.Py_ssize_t:
        """Sum the rows in all of a node's windows, and count those that are in only some.

        These move to the front. No row is lost, so the node's sibling can sift the same list.
        """
        d: cython.Py_ssize_t = self.d
        centre: cython.p_double = cython.address(self.balls[node, 0])
        outer: cython.double = (self.reach + centre[d]) ** 2
        summing: cython.bint = centre[d] < self.reach and self.kernel == FLAT
        inner: cython.double = (self.reach - centre[d]) ** 2 if summing else -1
        i: cython.Py_ssize_t
        kept: cython.Py_ssize_t = 0
        for i in range(count):
            row: cython.int = self.rows[i]
            square = _square(cython.address(self.points[row, 0]), centre, d, outer)
            if square <= inner:
                _add(cython.address(self.points[row, 0]), d, self.weights[row], total)
            elif square <= outer:
                self.rows[i], self.rows[kept] = self.rows[kept], row
                kept += 1
        return kept

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def answer(
        self, first: cython.int, size: cython.int, count: cython.Py_ssize_t, total: cython.p_double
    ) -> cython.void:
        """Try every undecided row on up to 32 queries."""
        end: cython.int = first + size
        d: cython.Py_ssize_t = self.d
        limit: cython.double = self.reach**2
        i: cython.Py_ssize_t
        q: cython.int
        for q in range(first, end):
            sums: cython.p_double = cython.address(self.sums[self.order[q], 0])
            memcpy(sums, total, (d + 1) * cython.sizeof(cython.double))
        for i in range(count):
            row: cython.int = self.rows[i]
            point: cython.p_double = cython.address(self.points[row, 0])
            for q in range(first, end):
                square = _square(point, cython.address(self.queries[q, 0]), d, limit)
                if square > limit:
                    continue
                weight: cython.double = self.weights[row]
                if self.kernel != FLAT:
                    u: cython.double = square / limit
                    weight *= exp(-2 * u) if self.kernel == GAUSSIAN else 1 - u
                _add(point, d, weight, cython.address(self.sums[self.order[q], 0]))


@cython.final
@cython.cclass
class FlatDescent(Descent):
    """For the flat kernel and three coordinates: without branches, and as vectors."""

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def sift(
        self, node: cython.int, count: cython.Py_ssize_t, total: cython.p_double
    ) -> cython.Py_ssize_t:
        centre: cython.p_double = cython.address(self.balls[node, 0])
        outer: cython.double = (self.reach + centre[3]) ** 2
        inner: cython.double = (self.reach - centre[3]) ** 2 if centre[3] < self.reach else -1
        i: cython.Py_ssize_t
        kept: cython.Py_ssize_t = 0
        cx, cy, cz = centre[0], centre[1], centre[2]
        sx, sy, sz, mass = total[0], total[1], total[2], total[3]
        for i in range(count):
            row: cython.int = self.rows[i]
            point: cython.p_double = cython.address(self.points[0, 0]) + 3 * cython.cast(
                cython.Py_ssize_t, row
            )
            x, y, z = point[0], point[1], point[2]
            square = (x - cx) ** 2 + (y - cy) ** 2 + (z - cz) ** 2
            inside: cython.int = square <= inner
            weight: cython.double = self.weights[row] * inside
            sx, sy, sz, mass = sx + weight * x, sy + weight * y, sz + weight * z, mass + weight
            self.rows[i], self.rows[kept] = self.rows[kept], row
            kept += (square <= outer) - inside
        total[0], total[1], total[2], total[3] = sx, sy, sz, mass
        return kept

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def answer(
        self, first: cython.int, size: cython.int, count: cython.Py_ssize_t, total: cython.p_double
    ) -> cython.void:
        at = cython.declare(cython.double[32][3])
        sums = cython.declare(cython.double[32][4])
        limit: cython.double = self.reach**2
        lanes: cython.Py_ssize_t = (size + 1) // 2 * 2
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        q: cython.Py_ssize_t
        for q in range(lanes):
            for j in range(3):
                at[j][q] = self.queries[first + min(q, size - 1), j]
            for j in range(4):
                sums[j][q] = total[j]
        for i in range(count):
            row: cython.int = self.rows[i]
            x, y, z = self.points[row, 0], self.points[row, 1], self.points[row, 2]
            mass = self.weights[row]
            for q in range(lanes):
                square = (x - at[0][q]) ** 2 + (y - at[1][q]) ** 2 + (z - at[2][q]) ** 2
                weight: cython.double = mass if square <= limit else 0
                sums[0][q] += weight * x
                sums[1][q] += weight * y
                sums[2][q] += weight * z
                sums[3][q] += weight
        for q in range(size):
            for j in range(4):
                self.sums[self.order[first + q], j] = sums[j][q]


def divide(
    sums: cython.double[:, ::1],
    queries: cython.double[:, ::1],
    members: cython.Py_ssize_t[::1],
    means: cython.double[:, ::1],
    weights: cython.double[::1],
) -> None:
    """Write each window's mean and weight to its row in `members`.

    Only rounding can leave a window empty. Its query then stays where it is.
    """
    d: cython.Py_ssize_t = queries.shape[1]
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    with cython.nogil:
        for i in range(queries.shape[0]):
            weights[members[i]] = sums[i, d]
            for j in range(d):
                means[members[i], j] = sums[i, j] / sums[i, d] if sums[i, d] > 0 else queries[i, j]
