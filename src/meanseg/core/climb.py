"""Running a colour method on weighted points, down to at most k classes if asked."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from meanseg.clustering.ordering import ascending
from meanseg.clustering.protocol import Classes, Clustering, ColourMethod, Points, Weights
from meanseg.parallel import Executor
from meanseg.settings import Settings

_GROWTH = 1.2
_FINEST_GROWTH = 1.0005


def climb(points: Points, weights: Weights, settings: Settings, executor: Executor) -> Clustering:
    """Cluster points, which may repeat and come in any order."""
    method: ColourMethod = settings.method.load()
    if settings.method.family == "grid":
        return method.find_modes(points, weights, settings, executor)
    distinct, index = _distinct(points, executor)
    found = method.find_modes(distinct, _weigh(index, weights), settings, executor)
    return replace(found, classes=found.classes[index])


def coarsen(
    found: Clustering, weights: Weights, k: int, settings: Settings, executor: Executor
) -> Clustering:
    """DeMenthon's hierarchy: cluster the modes again, at a growing bandwidth, until k remain.

    A bandwidth that leaves fewer than k is taken back and approached more slowly. Classes that
    only merge all at once can still leave fewer; then the most that was seen is returned.
    """
    best: Clustering | None = None
    scale, growth = 1.0, _GROWTH
    while len(found.modes) > k:
        wider = settings.scaled(scale * growth)
        level = climb(found.modes, _weigh(found.classes, weights), wider, executor)
        level = replace(found, classes=level.classes[found.classes], modes=level.modes)
        if len(level.modes) >= k:
            found, scale = level, scale * growth
            continue
        if best is None or len(level.modes) > len(best.modes):
            best = level
        growth = math.sqrt(growth)
        if growth < _FINEST_GROWTH:
            return best
    return found


def _weigh(groups: Classes, weights: Weights) -> Weights:
    return np.bincount(groups, weights).astype(np.int64)


def _distinct(points: Points, executor: Executor) -> tuple[Points, Classes]:
    """The distinct points in ascending order, and where each point is among them."""
    if points.shape[1] <= 6 and (points.clip(0, 255).astype(np.uint8) == points).all():
        keys = points @ 256.0 ** np.arange(points.shape[1])[::-1]  # One key sorts far faster.
        order = keys.argsort()
        tied = np.diff(keys[order]) == 0
    else:
        order, tied = ascending(points.T, executor)
    index = np.zeros(len(points), np.int32)
    index[order[1:]] = np.cumsum(~tied)
    return points.take(order[np.append(True, ~tied)], axis=0), index
