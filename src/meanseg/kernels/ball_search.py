"""Searches of a `ball_tree.Tree`, and the two greedy passes that go one ball at a time."""

import cython
import numpy as np
from cython.cimports.libc.math import exp, sqrt
from cython.cimports.libc.stdint import int64_t, uint8_t

FIRST = cython.declare(cython.int, 0)
END = cython.declare(cython.int, 1)
CHILD = cython.declare(cython.int, 2)
FLAT = cython.declare(cython.int, 0)
GAUSSIAN = cython.declare(cython.int, 1)
TURN = cython.declare(cython.Py_ssize_t, 30_000_000)
"""How many coordinates a pass looks at before it returns."""


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _square(a: cython.p_double, b: cython.p_double, d: cython.Py_ssize_t) -> cython.double:
    """The squared distance between two points."""
    j: cython.Py_ssize_t
    square: cython.double = (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2
    for j in range(3, d):
        square += (a[j] - b[j]) ** 2
    return square


@cython.final
@cython.cclass
class Search:
    """Weighted points of three or more coordinates, by their rows in a tree. For one thread."""

    points: cython.double[:, ::1]
    weights: cython.double[::1]
    nodes: cython.int[:, ::1]
    boxes: cython.double[:, ::1]
    totals: cython.double[:, ::1]
    d: cython.Py_ssize_t
    # What the last `_find` found:
    queue: cython.int[::1]
    whole: cython.int[::1]
    whole_count: cython.Py_ssize_t
    rows: cython.int[::1]
    row_count: cython.Py_ssize_t
    work: cython.Py_ssize_t

    def __init__(self, tree, weights: cython.double[::1]):
        self.points, self.nodes, self.boxes = tree.points, tree.nodes, tree.boxes
        self.weights = weights
        self.totals = tree.totals(weights)
        self.d = self.points.shape[1]
        self.queue = np.empty(tree.size, np.intc)
        self.whole = np.empty(tree.size, np.intc)
        self.rows = np.empty(len(weights), np.intc)

    def near(self, box: cython.double[::1], reach: cython.double, summing: cython.bint):
        """The rows that may be within `reach` of some point of a box, and a sum.

        With `summing`, nodes that are within reach of the whole box go to the sum instead.
        """
        total: cython.double[::1] = np.zeros(self.d + 1)
        with cython.nogil:
            self._find(cython.address(box[0]), cython.address(box[self.d]), reach, summing)
            self._sum_whole(cython.address(total[0]))
        return np.array(self.rows[: self.row_count]), total

    def cover(
        self,
        turns: cython.const[cython.int][::1],
        turn: cython.Py_ssize_t,
        reach: cython.double,
        margin: cython.double,
        owners: cython.int[::1],
        gaps: cython.double[::1],
    ) -> int:
        """Let each row of `turns` that has no owner (-1) take the rows within `reach`.

        It also takes a row from another owner if it is nearer by over `margin`, unless that
        row's turn has passed. `gaps` holds each row's distance from its owner, and starts
        infinite. Goes on from `turn` for a fraction of a second, and returns the turn reached.
        """
        i: cython.Py_ssize_t
        self.work = 0
        with cython.nogil:
            while turn < turns.shape[0] and self.work < TURN:
                owner: cython.int = turns[turn]
                turn += 1
                gaps[owner] = 0
                if owners[owner] >= 0:
                    continue
                owners[owner] = owner
                centre: cython.p_double = cython.address(self.points[owner, 0])
                self._find(centre, centre, reach, False)
                for i in range(self.row_count):
                    row: cython.int = self.rows[i]
                    if gaps[row] > margin:
                        gap = sqrt(_square(cython.address(self.points[row, 0]), centre, self.d))
                        if gap <= reach and gap < gaps[row] - margin:
                            owners[row], gaps[row] = owner, gap
        return turn

    def follow(
        self,
        turns: cython.const[cython.int][::1],
        turn: cython.Py_ssize_t,
        reach: cython.double,
        kernel: cython.int,
        rest: cython.double,
        max_steps: int64_t,
        owners: cython.int[::1],
        taken: uint8_t[::1],
        ends: cython.double[:, ::1],
        steps: int64_t[::1],
        resting: uint8_t[::1],
    ) -> int:
        """Let each row of `turns` that has no owner (-1) climb, and take all ownerless rows met.

        A climb is `resting` once a step is shorter than `rest`. `ends` and `steps` hold where
        each has got to, and `taken` marks the nodes in which no row is left to take.
        Goes on from `turn` for a fraction of a second, and returns the turn reached.
        """
        j: cython.Py_ssize_t
        total: cython.double[::1] = np.empty(self.d + 1)
        self.work = 0
        with cython.nogil:
            while turn < turns.shape[0] and self.work < TURN:
                owner: cython.int = turns[turn]
                if 0 <= owners[owner] != owner or resting[owner] or steps[owner] == max_steps:
                    turn += 1
                    continue
                at: cython.p_double = cython.address(ends[owner, 0])
                self._find(at, at, reach, kernel == FLAT)
                self._sum_whole(cython.address(total[0]))
                self._take_whole(owner, cython.address(owners[0]), cython.address(taken[0]))
                self._keep_within(at, reach)
                self._sum_rows(at, reach, kernel, cython.address(total[0]))
                for j in range(self.row_count):
                    if owners[self.rows[j]] < 0:
                        owners[self.rows[j]] = owner
                moved: cython.double = 0
                if total[self.d] > 0:
                    for j in range(self.d):
                        moved += (total[j] / total[self.d] - at[j]) ** 2
                        at[j] = total[j] / total[self.d]
                steps[owner] += 1
                resting[owner] = moved < rest * rest
        return turn

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _find(
        self, low: cython.p_double, high: cython.p_double, reach: cython.double, whole: cython.bint
    ) -> cython.void:
        """List the `whole` nodes in reach of all of a box, and the other `rows` that may be."""
        d: cython.Py_ssize_t = self.d
        j: cython.Py_ssize_t
        row: cython.int
        seen: cython.Py_ssize_t = 0
        queued: cython.Py_ssize_t = 1
        self.queue[0] = self.whole_count = self.row_count = 0
        while seen < queued:
            node: cython.int = self.queue[seen]
            seen += 1
            box: cython.p_double = cython.address(self.boxes[node, 0])
            nearest: cython.double = 0
            farthest: cython.double = 0
            for j in range(d):
                gap: cython.double = max(box[j] - high[j], low[j] - box[d + j])
                nearest += (gap + abs(gap)) ** 2
                farthest += max(box[d + j] - low[j], high[j] - box[j]) ** 2
            if nearest > 4 * reach * reach:
                continue
            inside: cython.bint = farthest <= reach * reach
            if inside and whole:
                self.whole[self.whole_count] = node
                self.whole_count += 1
            elif inside or not self.nodes[node, CHILD]:
                rows: cython.p_int = cython.address(self.rows[self.row_count])
                first: cython.int = self.nodes[node, FIRST]
                count: cython.int = self.nodes[node, END] - first
                for row in range(count):
                    rows[row] = first + row
                self.row_count += count
            else:
                self.queue[queued] = self.nodes[node, CHILD]
                self.queue[queued + 1] = self.nodes[node, CHILD] + 1
                queued += 2
        self.work += (2 * seen + self.row_count) * d

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _sum_whole(self, total: cython.p_double) -> cython.void:
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        for j in range(self.d + 1):
            column: cython.double = 0
            for i in range(self.whole_count):
                column += self.totals[self.whole[i], j]
            total[j] = column

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _take_whole(
        self, owner: cython.int, owners: cython.p_int, taken: cython.pointer[uint8_t]
    ) -> cython.void:
        i: cython.Py_ssize_t
        row: cython.int
        for i in range(self.whole_count):
            node: cython.int = self.whole[i]
            if not taken[node]:
                taken[node] = True
                for row in range(self.nodes[node, FIRST], self.nodes[node, END]):
                    owners[row] = owner if owners[row] < 0 else owners[row]

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _keep_within(self, centre: cython.p_double, reach: cython.double) -> cython.void:
        """Drop the `rows` that are out of reach."""
        i: cython.Py_ssize_t
        kept: cython.Py_ssize_t = 0
        for i in range(self.row_count):
            row: cython.int = self.rows[i]
            self.rows[kept] = row
            kept += _square(cython.address(self.points[row, 0]), centre, self.d) <= reach * reach
        self.row_count = kept

    @cython.cfunc
    @cython.nogil
    @cython.exceptval(check=False)
    def _sum_rows(
        self,
        centre: cython.p_double,
        reach: cython.double,
        kernel: cython.int,
        total: cython.p_double,
    ) -> cython.void:
        """Add the `rows` to `total`, weighted by the kernel."""
        d: cython.Py_ssize_t = self.d
        i: cython.Py_ssize_t
        j: cython.Py_ssize_t
        x: cython.double = 0
        y: cython.double = 0
        z: cython.double = 0
        mass: cython.double = 0
        for i in range(self.row_count):
            point: cython.p_double = cython.address(self.points[self.rows[i], 0])
            weight: cython.double = self.weights[self.rows[i]]
            if kernel != FLAT:
                u: cython.double = _square(point, centre, d) / (reach * reach)
                weight *= exp(-2 * u) if kernel == GAUSSIAN else 1 - u
            x, y, z = x + weight * point[0], y + weight * point[1], z + weight * point[2]
            mass += weight
            for j in range(3, d):
                total[j] += weight * point[j]
        total[0], total[1], total[2] = total[0] + x, total[1] + y, total[2] + z
        total[d] += mass
