"""Mean shift in position and colour as docs/joint.md defines it, by comparing all pixels."""

import math
from fractions import Fraction

import numpy as np
from scipy.sparse.csgraph import connected_components

LEVELS = 32
HALF = Fraction(1, 2)


def level(value, bandwidth):
    return math.floor(Fraction(value) * LEVELS / Fraction(bandwidth) + HALF)


def shortest_nearest(shift):
    whole = math.ceil(abs(shift) - HALF)
    return whole if shift > 0 else -whole


def step(state, points, spatial):
    gaps = points - state
    squares = gaps.astype(float) ** 2
    near = (squares[:, :2].sum(axis=1) <= spatial**2) & (squares[:, 2:].sum(axis=1) <= LEVELS**2)
    window = gaps[near]
    if not len(window):
        return state
    shifts = [Fraction(total, len(window)) for total in window.sum(axis=0).tolist()]
    return tuple(at + shortest_nearest(shift) for at, shift in zip(state, shifts, strict=True))


def climb(start, points, spatial, max_iter):
    """The path from `start`, and whether it came to its end."""
    path = [start]
    for taken in range(1, max_iter + 1):
        path.append(step(path[-1], points, spatial))
        milestones = [path[2**power] for power in range(taken.bit_length()) if 2**power < taken]
        if path[-1] in [path[-2], *milestones[-1:]]:
            return path, True
    return path, False


def segment(colours, spatial, bandwidth, valid=None, max_iter=1000):
    """Labels from 1 for H x W x d colours, the most steps taken, and whether all climbs ended."""
    labels = np.zeros(colours.shape[:2], int)
    places = np.argwhere(np.ones_like(labels) if valid is None else valid)
    starts = [
        (y, x, *(level(value, bandwidth) for value in colours[y, x].tolist()))
        for y, x in places.tolist()
    ]
    points = np.array(starts)
    paths, ended = zip(*(climb(start, points, spatial, max_iter) for start in starts), strict=True)
    modes = np.array([path[-1][2:] for path in paths], float)
    touching = np.abs(places[:, None] - places).sum(axis=2) == 1
    alike = ((modes[:, None] - modes) ** 2).sum(axis=2) <= (LEVELS / 2) ** 2
    labels[tuple(places.T)] = connected_components(touching & alike)[1] + 1
    return labels, max(map(len, paths)) - 1, all(ended)
