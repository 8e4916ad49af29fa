"""The ball methods, transcribed from their definitions with no thought for speed."""

import numpy as np

KERNELS = {
    "flat": np.ones_like,
    "gaussian": lambda u: np.exp(-2 * u),
    "epanechnikov": lambda u: 1 - u,
}
TINY = 1e-9


def distances(points, place):
    return np.linalg.norm(points - place, axis=1)


def window(points, weights, place, b, kernel):
    """The window's mean, its weight, and which points it holds."""
    gaps = distances(points, place)
    inside = gaps <= b * (1 + TINY)
    pull = weights[inside] * KERNELS[kernel]((gaps[inside] / b) ** 2)
    return pull @ points[inside] / pull.sum(), pull.sum(), inside


def ascend(points, weights, place, settings):
    """One climb's mode, its steps, whether it came to rest, and the points that it met."""
    b = settings.bandwidth
    met = np.zeros(len(points), bool)
    for step in range(1, settings.max_iter + 1):
        mean, _, inside = window(points, weights, place, b, settings.kernel)
        met |= inside
        moved, place = np.linalg.norm(mean - place), mean
        if moved < b / 1000:
            return place, step, True, met
    return place, settings.max_iter, False, met


def fuse(modes, points, weights, settings):
    """Each mode's class, and the modes kept."""
    b = settings.bandwidth
    mass = [window(points, weights, mode, b, settings.kernel)[1] for mode in modes]
    order = sorted(
        range(len(modes)), key=lambda i: (-float(f"{mass[i]:.10e}"), *np.round(modes[i] / b, 9))
    )
    kept, classes = [], np.empty(len(modes), int)
    for i in order:
        gaps = distances(np.array(kept), modes[i]) if kept else np.array([np.inf])
        if gaps.min() <= settings.fuse + b * TINY:
            classes[i] = np.flatnonzero(gaps <= gaps.min() + b * TINY)[0]
        else:
            classes[i] = len(kept)
            kept.append(modes[i])
    return classes, np.array(kept)


def gms(points, weights, settings):
    modes, steps, rested, _ = zip(
        *(ascend(points, weights, p, settings) for p in points), strict=True
    )
    return *fuse(modes, points, weights, settings), max(steps), all(rested)


def meanshift(points, weights, settings):
    steps, moved = 0, np.inf
    while moved >= settings.tol and steps < settings.max_iter:
        means = [window(points, weights, p, settings.bandwidth, settings.kernel)[0] for p in points]
        moved = weights @ distances(points, means)
        points, steps = np.array(means), steps + 1
    return *fuse(points, points, weights, settings), steps, moved < settings.tol


def by_frequency(points, weights):
    return sorted(range(len(points)), key=lambda i: (-weights[i], *points[i]))


def pams(points, weights, settings):
    paths, owner = [], np.full(len(points), -1)
    for i in by_frequency(points, weights):
        if owner[i] < 0:
            *path, met = ascend(points, weights, points[i], settings)
            owner[met & (owner < 0)] = len(paths)
            paths.append(path)
    modes, steps, rested = zip(*paths, strict=True)
    classes, kept = fuse(modes, points, weights, settings)
    return classes[owner], kept, max(steps), all(rested)


def zfms(points, weights, settings):
    centres, masses, owner = [], [], np.full(len(points), -1)
    for i in by_frequency(points, weights):
        if owner[i] < 0:
            near = distances(points, points[i]) <= settings.bandwidth * (0.25 + TINY)
            members = near & (owner < 0)
            owner[members] = len(centres)
            centres.append(np.average(points[members], axis=0, weights=weights[members]))
            masses.append(weights[members].sum())
    classes, *rest = gms(np.array(centres), np.array(masses), settings)
    return classes[owner], *rest
