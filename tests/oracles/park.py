"""Park's Algorithms 2 and 3, pixel by pixel, with dictionaries for the hash tables."""

import itertools
import math
from collections import defaultdict


def cell_of(point, h):
    # A mean that lies exactly on a border belongs to the upper cell, however it was rounded.
    return tuple(math.floor(x / h + 1e-9) for x in point)


def tables(points, h):
    """Park's C and S: the count and the sum of each cell."""
    counts, sums = defaultdict(int), defaultdict(lambda: [0.0] * len(points[0]))
    for point in points:
        cell = cell_of(point, h)
        counts[cell] += 1
        sums[cell] = [total + x for total, x in zip(sums[cell], point, strict=True)]
    return counts, sums


def window_mean(cell, r, counts, sums):
    if (2 * r + 1) ** len(cell) < len(counts):
        around = itertools.product(*(range(c - r, c + r + 1) for c in cell))
        window = [other for other in around if other in counts]
    else:
        window = [o for o in counts if all(abs(a - b) <= r for a, b in zip(o, cell, strict=True))]
    count = sum(counts[other] for other in window)
    return [sum(sums[other][k] for other in window) / count for k in range(len(cell))]


def mean_shift_pp(points, h, r, tol, kappa=0.0, gamma=1.0, use_table=True):
    """Each point's final cell as a number, and the steps taken.

    With `kappa` 0 and without `use_table` (Park's U), this is Algorithm 2; else Algorithm 3.
    """
    points = [[float(x) for x in point] for point in points]
    t, moved = 0, math.inf
    while moved >= tol:
        t += 1
        counts, sums = tables(points, h)
        alpha = 1 + kappa * math.exp(gamma * (1 - t))
        updates, moved, after = {}, 0.0, []
        for point in points:
            cell = cell_of(point, h)
            own = [total / counts[cell] for total in sums[cell]]
            if cell not in updates or not use_table:
                mean = window_mean(cell, r, counts, sums)
                updates[cell] = [m + (alpha - 1) * (m - c) for m, c in zip(mean, own, strict=True)]
            after.append(updates[cell])
            moved += math.dist(updates[cell], own if t == 1 else point)
        points = after
    numbers = {}
    return [numbers.setdefault(cell_of(point, h), len(numbers)) for point in points], t
