# cython: infer_types=True
"""Connected pieces of a label picture: finding, measuring and absorbing them."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint16_t, uint32_t

label_t = cython.fused_type(uint8_t, uint16_t, uint32_t, int32_t)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _root(parents: cython.pointer[int32_t], node: int32_t) -> int32_t:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


def connect(labels: label_t[:, ::1], walls: uint8_t[:, ::1] = None) -> tuple:
    """Number the 4-connected pieces of equal label from 1, in scan order; label 0 stays 0.

    `walls` part a pixel from its left neighbour (1), from the one above (2), or from both (3).
    Returns the H x W int32 pieces, and the label of each piece, with 0 first.
    """
    height: cython.Py_ssize_t = labels.shape[0]
    width: cython.Py_ssize_t = labels.shape[1]
    pieces = np.empty((height, width), np.int32)
    owners = np.zeros(height * width + 1, np.int32)
    piece: int32_t[:, ::1] = pieces
    owner: int32_t[::1] = owners
    forest: int32_t[::1] = np.zeros(height * width + 1, np.int32)
    parents: cython.pointer[int32_t] = cython.address(forest[0])
    opened: int32_t = 0
    count: int32_t = 0
    current: int32_t = 0
    i: int32_t
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            for x in range(width):
                label = labels[y, x]
                wall: uint8_t = 0 if walls is None else walls[y, x]
                as_above: cython.bint = y > 0 and labels[y - 1, x] == label and not wall & 2
                if x > 0 and labels[y, x - 1] == label and not wall & 1:
                    if as_above and piece[y - 1, x] != current:
                        one, other = _root(parents, current), _root(parents, piece[y - 1, x])
                        parents[max(one, other)] = min(one, other)
                        current = piece[y - 1, x]
                elif as_above:
                    current = piece[y - 1, x]
                elif label:
                    opened += 1
                    current, parents[opened], owner[opened] = opened, opened, label
                else:
                    current = 0
                piece[y, x] = current
        for i in range(1, opened + 1):  # A parent precedes its children, so it has its number.
            if parents[i] == i:
                count += 1
                parents[i], owner[count] = count, owner[i]
            else:
                parents[i] = parents[parents[i]]
        for y in range(height):
            for x in range(width):
                piece[y, x] = parents[piece[y, x]]
    return pieces, owners[: count + 1].copy()


def outline(pieces: cython.const[int32_t][:, ::1], count: cython.Py_ssize_t) -> tuple:
    """For pieces 0 to `count`: the sums of (1, x, y), and the boxes (left, top, right, bottom)."""
    moments = np.zeros((count + 1, 3), np.int64)
    boxes = np.zeros((count + 1, 4), np.int64)
    moment: int64_t[:, ::1] = moments
    box: int64_t[:, ::1] = boxes
    start: int64_t
    end: int64_t
    y: int64_t
    with cython.nogil:
        for y in range(pieces.shape[0]):
            end = 0
            while end < pieces.shape[1]:
                start, piece = end, pieces[y, end]
                while end < pieces.shape[1] and pieces[y, end] == piece:
                    end += 1
                if moment[piece, 0] == 0:
                    box[piece, 0], box[piece, 1] = start, y
                box[piece, 0], box[piece, 2] = min(box[piece, 0], start), max(box[piece, 2], end)
                box[piece, 3] = y + 1
                moment[piece, 0] += end - start
                moment[piece, 1] += (end - start) * (start + end - 1) // 2
                moment[piece, 2] += (end - start) * y
    return moments, boxes


def borders(
    pieces: cython.const[int32_t][:, ::1], wanted: cython.const[uint8_t][::1]
) -> np.ndarray:
    """The pairs of touching pieces of which at least one is `wanted`, m x 2; pairs may repeat."""
    height: cython.Py_ssize_t = pieces.shape[0]
    width: cython.Py_ssize_t = pieces.shape[1]
    pairs = np.empty((2 * height * width, 2), np.int32)  # Unused pages cost no memory.
    pair: int32_t[:, ::1] = pairs
    count: cython.Py_ssize_t = 0
    x: cython.Py_ssize_t
    y: cython.Py_ssize_t
    down: cython.Py_ssize_t
    with cython.nogil:
        for y in range(height):
            for x in range(width):
                here = pieces[y, x]
                for down in range(2):
                    other = pieces[min(y + down, height - 1), min(x + 1 - down, width - 1)]
                    if other != here and here and other and (wanted[here] or wanted[other]):
                        pair[count, 0], pair[count, 1] = here, other
                        count += 1
    return pairs[:count]


def absorb(
    pairs: cython.const[int32_t][:, ::1],
    sizes: int64_t[::1],
    sums: cython.double[:, ::1],
    least: int64_t,
) -> np.ndarray:
    """Merge each piece under `least` pixels into the neighbour of nearest mean colour.

    Smaller pieces go first, in rounds that double the size, and a merged piece that is still too
    small goes again. Turns and ties go by the size and colour at the start, and last by number.
    `sizes` and `sums` are used up. Returns the piece that each has ended in.
    """
    count: cython.Py_ssize_t = sizes.shape[0]
    shades = (np.asarray(sums) * np.sqrt(np.arange(sums.shape[1]) + np.pi)).sum(axis=1)
    turns: cython.Py_ssize_t[::1] = np.lexsort((shades, sizes))
    rank: cython.Py_ssize_t[::1] = np.argsort(turns)
    hosts = np.arange(count, dtype=np.int32)
    host: int32_t[::1] = hosts
    parents: cython.pointer[int32_t] = cython.address(host[0])
    live: int32_t[:, ::1] = np.array(pairs)
    choice: int32_t[::1] = np.zeros(count, np.int32)
    best: cython.double[::1] = np.full(count, INFINITY)
    edges: cython.Py_ssize_t = live.shape[0]
    limit: int64_t = 1
    kept: cython.Py_ssize_t
    distance: cython.double
    wins_tie: cython.bint
    turn: cython.Py_ssize_t
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        while edges:
            limit, kept = min(2 * limit, least), 0
            for i in range(edges):
                one, other = _root(parents, live[i, 0]), _root(parents, live[i, 1])
                if one == other or min(sizes[one], sizes[other]) >= least:
                    continue
                live[kept, 0], live[kept, 1] = one, other
                kept += 1
                if min(sizes[one], sizes[other]) >= limit:
                    continue
                distance = 0
                for k in range(sums.shape[1]):
                    gap = sums[one, k] / sizes[one] - sums[other, k] / sizes[other]
                    distance += gap * gap
                for k in range(2):
                    wins_tie = distance == best[one] and rank[other] > rank[choice[one]]
                    if sizes[one] < limit and (distance < best[one] or wins_tie):
                        best[one], choice[one] = distance, other
                    one, other = other, one
            edges = kept
            for turn in range(count):
                i = turns[turn]
                if not choice[i]:
                    continue
                target = _root(parents, choice[i])
                best[i], choice[i] = INFINITY, 0
                if target != i and sizes[i] < limit:
                    parents[i] = target
                    sizes[target] += sizes[i]
                    for k in range(sums.shape[1]):
                        sums[target, k] += sums[i, k]
        for i in range(count):
            parents[i] = _root(parents, i)
    return hosts
