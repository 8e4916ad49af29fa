# cython: infer_types=True
"""Graphs as m x 2 edges: their components, and one round of absorbing small regions."""

import cython
import numpy as np
from cython.cimports.libc.math import INFINITY
from cython.cimports.libc.stdint import int32_t, int64_t, uint8_t, uint64_t
from cython.cimports.meanseg.kernels.spatial.forest import root_of

GOLDEN = cython.declare(cython.const[uint64_t], 0x4F1BBCDCBFA53E0B)


def components(edges: cython.const[int32_t][:, ::1], count: cython.Py_ssize_t) -> np.ndarray:
    """For each of `count` nodes, the first node that it is connected to."""
    roots = np.arange(count, dtype=np.int32)
    root: int32_t[::1] = roots
    parents: cython.pointer[int32_t] = cython.address(root[0])
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(edges.shape[0]):
            one, other = root_of(parents, edges[i, 0]), root_of(parents, edges[i, 1])
            parents[max(one, other)] = min(one, other)
        for i in range(count):  # A parent precedes its children.
            parents[i] = parents[parents[i]]
    return roots


def renumber(
    edges: cython.const[int32_t][:, ::1],
    numbers: cython.const[int32_t][::1],
    wanted: cython.const[uint8_t][::1],
) -> np.ndarray:
    """The edges between new `numbers`, lower first, that have a `wanted` end and none at 0.

    Loops go, and so do most repeats, which come close together.
    """
    kept = np.empty((edges.shape[0], 2), np.int32)
    edge: int32_t[:, ::1] = kept
    recent: uint64_t[::1] = np.zeros(4096, np.uint64)
    count: cython.Py_ssize_t = 0
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(edges.shape[0]):
            one, other = numbers[edges[i, 0]], numbers[edges[i, 1]]
            low, high = min(one, other), max(one, other)
            key: uint64_t = cython.cast(uint64_t, low) << 32 | high
            slot: uint64_t = key * GOLDEN >> 52
            edge[count, 0], edge[count, 1] = low, high
            is_new: cython.bint = recent[slot] != key
            count += is_new & (low != 0) & (low != high) & (wanted[low] | wanted[high])
            recent[slot] = key
    return kept[:count].copy()


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _follows(
    one: cython.pointer[cython.const[cython.double]],
    other: cython.pointer[cython.const[cython.double]],
) -> cython.bint:
    """Whether one key of three numbers sorts after another."""
    k: cython.int = 0 if one[0] != other[0] else 1 if one[1] != other[1] else 2
    return one[k] > other[k]


def nearest(
    edges: cython.const[int32_t][:, ::1],
    is_small: cython.const[uint8_t][::1],
    colours: cython.const[cython.double][:, ::1],
    keys: cython.const[cython.double][:, ::1],
) -> np.ndarray:
    """Each small node's neighbour of nearest colour, or 0. The last by key wins a tie."""
    choices = np.zeros(is_small.shape[0], np.int32)
    choice: int32_t[::1] = choices
    best: cython.double[::1] = np.full(is_small.shape[0], INFINITY)
    i: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for i in range(edges.shape[0]):
            one: int32_t = edges[i, 0]
            other: int32_t = edges[i, 1]
            if not is_small[one] | is_small[other]:
                continue
            distance: cython.double = 0
            for k in range(colours.shape[1]):
                gap = colours[one, k] - colours[other, k]
                distance += gap * gap
            for k in range(2):
                if is_small[one] and distance <= best[one]:
                    rival = cython.address(keys[choice[one], 0])
                    if distance < best[one] or _follows(cython.address(keys[other, 0]), rival):
                        best[one], choice[one] = distance, other
                one, other = other, one
    return choices


def join(
    turns: cython.const[cython.Py_ssize_t][::1],
    choices: cython.const[int32_t][::1],
    sizes: int64_t[::1],
    limit: int64_t,
) -> np.ndarray:
    """Let nodes join their choice in turn, unless they have grown to `limit` by then.

    `sizes` are used up. Returns the node that each has ended in.
    """
    hosts = np.arange(sizes.shape[0], dtype=np.int32)
    host: int32_t[::1] = hosts
    parents: cython.pointer[int32_t] = cython.address(host[0])
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(turns.shape[0]):
            node, target = turns[i], root_of(parents, choices[turns[i]])
            if target != node and sizes[node] < limit:
                parents[node] = target
                sizes[target] += sizes[node]
        for i in range(sizes.shape[0]):
            parents[i] = root_of(parents, i)
    return hosts
