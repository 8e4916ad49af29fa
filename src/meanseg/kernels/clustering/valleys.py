# cython: infer_types=True
"""The density at weighted points, and the joining of classes over its saddles."""

import cython
import numpy as np
from cython.cimports.libc.stdint import int32_t
from cython.cimports.meanseg.kernels.spatial.forest import root_of


def density_and_borders(
    axes: cython.const[cython.double][:, ::1],
    weights: cython.const[cython.double][::1],
    classes: cython.const[int32_t][::1],
) -> tuple:
    """The density at each point, and the m x 2 pairs of neighbours that differ in class.

    `axes` is d x n, in units of the kernel's radius, with its first row in ascending order.
    """
    size: cython.Py_ssize_t = axes.shape[1]
    first = np.asarray(axes[0])
    ends: cython.Py_ssize_t[::1] = first.searchsorted(first + 1)
    densities = np.array(weights)
    density: cython.double[::1] = densities
    pairs: int32_t[:, ::1] = np.empty((8 * size, 2), np.int32)
    near: int32_t[::1] = np.empty(size, np.int32)
    squares: cython.double[::1] = np.empty(size)
    square = cython.address(squares[0])
    found: cython.Py_ssize_t = 0
    count: cython.Py_ssize_t
    i: cython.Py_ssize_t
    j: cython.Py_ssize_t
    k: cython.Py_ssize_t
    with cython.nogil:
        for i in range(size):
            if found + size > pairs.shape[0]:
                with cython.gil:
                    pairs = np.concatenate([pairs, pairs])
            for j in range(i + 1, ends[i]):
                square[j] = 0
            for k in range(axes.shape[0]):
                row, own = cython.address(axes[k, 0]), axes[k, i]
                for j in range(i + 1, ends[i]):
                    square[j] += (row[j] - own) * (row[j] - own)
            count = 0
            for j in range(i + 1, ends[i]):
                near[count] = j
                count += square[j] < 1
            for k in range(count):
                j = near[k]
                kernel = (1 - square[j]) * (1 - square[j])
                density[i] += kernel * weights[j]
                density[j] += kernel * weights[i]
                pairs[found, 0], pairs[found, 1] = i, j
                found += classes[i] != classes[j]
    return densities, np.asarray(pairs)[:found]


def join(
    pairs: cython.const[int32_t][:, ::1],
    densities: np.ndarray,
    classes: cython.const[int32_t][::1],
    count: cython.Py_ssize_t,
    depth: cython.double,
) -> np.ndarray:
    """For each of `count` classes, the one with the highest peak among those joined to it.

    A pair is a saddle at its lower point. From the highest down, each joins its two sides if it is
    at least `depth` times the lower of their peaks.
    """
    density: cython.double[::1] = densities
    falling: cython.Py_ssize_t[::1] = (-densities).argsort(kind="stable")
    result = np.arange(count, dtype=np.int32)
    forest: int32_t[::1] = result
    parent = cython.address(forest[0])
    peak: cython.double[::1] = np.zeros(count)
    # Each point heads a linked list of the pairs in which it is the lower.
    head: cython.Py_ssize_t[::1] = np.full(density.shape[0], -1, np.intp)
    following: cython.Py_ssize_t[::1] = np.empty(pairs.shape[0], np.intp)
    i: cython.Py_ssize_t
    with cython.nogil:
        for i in range(pairs.shape[0]):
            point = pairs[i, 1] if density[pairs[i, 1]] < density[pairs[i, 0]] else pairs[i, 0]
            following[i], head[point] = head[point], i
        for i in range(density.shape[0]):
            peak[classes[i]] = max(peak[classes[i]], density[i])
        for i in range(density.shape[0]):
            pair = head[falling[i]]
            while pair >= 0:
                high = root_of(parent, classes[pairs[pair, 0]])
                low = root_of(parent, classes[pairs[pair, 1]])
                if peak[low] > peak[high]:
                    high, low = low, high
                if density[falling[i]] >= depth * peak[low]:
                    parent[low] = high
                pair = following[pair]
        for i in range(count):
            parent[i] = root_of(parent, i)
    return result
