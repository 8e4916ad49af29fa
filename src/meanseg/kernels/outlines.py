# cython: infer_types=True
"""Outlines of labels, traced from their runs, so that no more than a strip of pixels is needed.

A run is a row of label, y, first x and last x + 1. Its left side is edge 2i and leads up; its right
side is edge 2i + 1 and leads down. With y taken as up, outer rings are thus anticlockwise.
"""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t

Index = cython.typedef(cython.Py_ssize_t)


def runs_and_nodes(strip: cython.const[uint32_t][:, ::1], top: int32_t, step: int32_t) -> tuple:
    """The runs and nodes of rows `top` onwards, given with the row above and a 0 at each side.

    A node is a run of no length, at a pixel corner where an outline goes straight on and yet needs
    a point: where two neighbours meet, and every `step` pixels unless that is 0.
    """
    size: Index = strip.shape[0] * strip.shape[1]  # Unused pages cost no memory.
    runs, nodes = np.empty((size, 4), np.int32), np.empty((2 * size, 4), np.int32)
    run: int32_t[:, ::1] = runs
    node: int32_t[:, ::1] = nodes
    run_count: Index = 0
    node_count: Index = 0
    start: int32_t = 0
    row: int32_t
    x: int32_t
    side: cython.int
    with cython.nogil:
        for row in range(1, strip.shape[0]):
            y: int32_t = top + row - 1
            is_grid_row: cython.bint = step and y % step == 0
            for x in range(strip.shape[1] - 1):
                a, b, c, d = (
                    strip[row - 1, x],
                    strip[row - 1, x + 1],
                    strip[row, x],
                    strip[row, x + 1],
                )
                if c != d:
                    if c:
                        _put(run, run_count, c, y, start, x)
                        run_count += 1
                    start = x
                first: uint32_t = 0
                second: uint32_t = 0
                if a != c and b != d and (a != b or c != d or (step and x % step == 0)):
                    first, second = a if a == b else 0, c if c == d else 0
                elif a != b and c != d and (a != c or b != d or is_grid_row):
                    first, second = a if a == c else 0, b if b == d else 0
                for side in range(2):
                    if first:
                        _put(node, node_count, first, y, x, x)
                        node_count += 1
                    first = second
    return runs[:run_count].copy(), nodes[:node_count].copy()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _put(
    table: int32_t[:, ::1], i: Index, label: int32_t, y: int32_t, start: int32_t, end: int32_t
) -> cython.void:
    table[i, 0], table[i, 1], table[i, 2], table[i, 3] = label, y, start, end


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _line(table: cython.const[int32_t][:, ::1], i: Index) -> int64_t:
    """Label and y as one number, which is 1 more for the same label's next row."""
    return (cython.cast(int64_t, table[i, 0]) << 32) + table[i, 1]


def links(runs: cython.const[int32_t][:, ::1]) -> np.ndarray:
    """For runs in order of label, y and x: the pairs of one label that touch across two rows."""
    pairs = np.empty((2 * runs.shape[0], 2), np.int32)
    pair: int32_t[:, ::1] = pairs
    count: Index = 0
    upper: Index = 0
    lower: Index = 0
    with cython.nogil:
        while lower < runs.shape[0]:
            gap: int64_t = _line(runs, lower) - _line(runs, upper)
            if gap == 1 and runs[upper, 2] < runs[lower, 3] and runs[lower, 2] < runs[upper, 3]:
                pair[count, 0], pair[count, 1] = upper, lower
                count += 1
            if gap > 1 or (gap == 1 and runs[upper, 3] < runs[lower, 3]):
                upper += 1
            else:
                lower += 1
    return pairs[:count]


def successors(
    runs: cython.const[int32_t][:, ::1], roots: cython.const[int32_t][::1]
) -> np.ndarray:
    """The edge that follows each edge on its ring. `roots` tell the runs' 4-connected parts apart.

    Along the line between two rows, the ends of their edges pair off from left to right. Where
    pixels of one part touch at a corner, the ring crosses over, so that it never touches itself.
    """
    count: Index = 2 * runs.shape[0]
    following = np.empty(count, np.int64)
    successor: int64_t[::1] = following
    upper: Index = 0
    lower: Index = 0
    arriving: Index = 0
    leaving: Index = 0
    taken: Index
    is_upper: cython.bint
    with cython.nogil:
        for taken in range(2 * count):
            is_upper = lower == count
            if not is_upper:
                gap: int64_t = _line(runs, lower >> 1) - _line(runs, upper >> 1) - 1
                gap = gap or runs[lower >> 1, 2 + (lower & 1)] - runs[upper >> 1, 2 + (upper & 1)]
                is_upper = gap > 0
                if gap == 0:
                    is_upper = (upper & 1) != (roots[upper >> 1] == roots[lower >> 1])
            edge: Index = upper if is_upper else lower
            upper, lower = upper + is_upper, lower + 1 - is_upper
            if (edge & 1) == is_upper:
                arriving = edge
            else:
                leaving = edge
            if taken & 1:
                successor[arriving] = leaving
    return following


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _first_node(
    nodes: cython.const[int32_t][:, ::1], low: Index, high: Index, y: int32_t, x: int32_t
) -> Index:
    """The first of the nodes from `low` to `high` that is not before a corner."""
    while low < high:
        middle: Index = (low + high) >> 1
        if nodes[middle, 1] < y or (nodes[middle, 1] == y and nodes[middle, 2] < x):
            low = middle + 1
        else:
            high = middle
    return low


def rings(
    runs: cython.const[int32_t][:, ::1],
    nodes: cython.const[int32_t][:, ::1],
    successor: int64_t[::1],
    order: cython.const[int64_t][::1],
) -> tuple:
    """Walk the rings, as the runs come in `order`, which keeps labels ascending.

    Returns their closed points, where each ring ends among them, and a run on each. `successor` is
    used up.
    """
    points = np.empty((5 * runs.shape[0] + nodes.shape[0], 2))
    ends, owners = np.empty((2, runs.shape[0]), np.int64)
    point: cython.double[:, ::1] = points
    end: int64_t[::1] = ends
    owner: int64_t[::1] = owners
    count: Index = 0
    ring_count: Index = 0
    low: Index = 0
    high: Index = 0
    i: Index
    k: Index
    with cython.nogil:
        for i in range(2 * runs.shape[0]):
            edge: int64_t = 2 * order[i >> 1] + (i & 1)
            if successor[edge] < 0:
                continue
            label, start = runs[edge >> 1, 0], count
            if high < nodes.shape[0] and nodes[high, 0] <= label:
                low = high
                while high < nodes.shape[0] and nodes[high, 0] == label:
                    high += 1
            if low < high and nodes[low, 0] != label:
                low = high
            while successor[edge] >= 0:
                following = successor[edge]
                x: int32_t = runs[edge >> 1, 2 + (edge & 1)]
                y: int32_t = runs[edge >> 1, 1] + (edge & 1)
                next_x: int32_t = runs[following >> 1, 2 + (following & 1)]
                if x != next_x:
                    point[count, 0], point[count, 1] = x, y
                    count += 1
                first = last = _first_node(nodes, low, high, y, min(x, next_x))
                while last < high and nodes[last, 1] == y and nodes[last, 2] <= max(x, next_x):
                    last += 1
                for k in range(first, last):
                    point[count, 0] = nodes[k if x < next_x else first + last - 1 - k, 2]
                    point[count, 1] = y
                    count += 1
                if x != next_x:
                    point[count, 0], point[count, 1] = next_x, y
                    count += 1
                successor[edge] = -1
                edge = following
            point[count, 0], point[count, 1] = point[start, 0], point[start, 1]
            count += 1
            end[ring_count], owner[ring_count] = count, edge >> 1
            ring_count += 1
    return points[:count], ends[:ring_count], owners[:ring_count]
